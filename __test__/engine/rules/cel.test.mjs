import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import {
  asAvro,
  asJson,
  asProtobuf,
  assertConditionsHold,
  assertRuleError,
  createAvroRecord,
  createCondition,
  createFieldTransform,
  MEMBER,
  MEMBER_SCHEMAS,
  PII,
  PROTOBUF_PII,
  setUpContract,
  setUpRule,
  tagAvroField,
} from '../../support/rule-schemas.mjs'

for (const [format, schema] of Object.entries(MEMBER_SCHEMAS)) {
  describe(format, () => {
    test('a write condition accepts or rejects the value', async () => {
      const { encode, decode } = await setUpRule(
        schema,
        createCondition("message.age >= 18 && message.id.startsWith('m-')"),
      )
      assert.deepEqual(await decode(await encode(MEMBER)), MEMBER)
      await assertRuleError(encode({ ...MEMBER, age: 17 }), {
        rule: 'check',
        ruleType: 'CEL',
        message: /condition is false/,
      })
    })

    test('a read condition runs on decoding only', async () => {
      const { encode, decode } = await setUpRule(schema, createCondition('size(message.name) == 12', { mode: 'READ' }))
      assert.deepEqual(await decode(await encode(MEMBER)), MEMBER)
      await assertRuleError(decode(await encode({ ...MEMBER, name: 'secret' })), { rule: 'check' })
    })

    test('a false guard skips the body', async () => {
      const { encode } = await setUpRule(schema, createCondition('message.age > 50 ; false'))
      await encode(MEMBER)
      await assertRuleError(encode({ ...MEMBER, age: 51 }), { rule: 'check' })
    })

    test('a message transform replaces the message, and its result is validated', async () => {
      const expr = "{'id': message.id + '!', 'name': message.name, 'age': message.age < 100 ? message.age + 1 : 'old'}"
      const { encode, decode } = await setUpRule(schema, createCondition(expr, { kind: 'TRANSFORM' }))
      assert.deepEqual(await decode(await encode(MEMBER)), { ...MEMBER, id: 'm-1!', age: 42 })
      await assert.rejects(encode({ ...MEMBER, age: 100 }), /age/)
    })

    test('field transforms run in order on write and in reverse on read', async () => {
      const append = (name, suffix) =>
        createFieldTransform(`name == 'name' ; value + '${suffix}'`, { name, mode: 'WRITEREAD' })
      const { encode, decode, decodeRaw } = await setUpContract({
        ...schema,
        rules: [append('first', '1'), append('second', '2')],
      })
      const frame = await encode(MEMBER)
      assert.deepEqual(await decodeRaw(frame), { ...MEMBER, name: `${MEMBER.name}12` })
      assert.deepEqual(await decode(frame), { ...MEMBER, name: `${MEMBER.name}1221` })
    })

    test('a field rule sees the field and its enclosing record', async () => {
      const expr = "[name, fullName.split('.')[size(fullName.split('.')) - 1], typeName, tags[0], message.id].join(' ')"
      const { encode, decode } = await setUpRule(schema, createFieldTransform(expr, { tags: ['PII'] }))
      assert.equal((await decode(await encode(MEMBER))).name, 'name name STRING PII m-1')
    })

    test('a field condition names the field that fails', async () => {
      const { encode } = await setUpRule(
        schema,
        createFieldTransform("typeName == 'INT' ; value < 100", { kind: 'CONDITION' }),
      )
      await encode(MEMBER)
      await assertRuleError(encode({ ...MEMBER, age: 100 }), { ruleType: 'CEL_FIELD', instancePath: '/age' })
    })

    test('an expression that errors fails its rule without quoting the payload', async () => {
      const expressions = [
        'message.missing == 1',
        'int(message.name) > 0',
        'message.age / 0 == 1',
        'message.name + 1 == 2',
        "{'a': 1}[message.name] == 1",
        'timestamp(message.name) < now',
        "'x'.matches(message.name + '(')",
        'message.name',
        'message.missing == 1 ; true',
      ]
      for (const expr of expressions) {
        await assertRuleError((await setUpRule(schema, createCondition(expr))).encode(MEMBER), { rule: 'check' })
      }
    })
  })
}

test('an invalid expression is refused when the schema loads', async () => {
  const cases = [
    ['false && isPhone(message.id)', /unknown function 'isPhone'/],
    ['variants.type(1)', /unknown function 'variants.type'/],
    ['mesage.age > 1', /unknown variable 'mesage'/],
    ["message.id.matches('(')", /invalid pattern/],
    ['message.id.substring()', /no member form with 0 arguments/],
    [`message${'.a'.repeat(49_000)}`, /nested deeper|syntax error/],
    ['message.age >', /syntax error at 1:/],
    [`${'('.repeat(2000)}true${')'.repeat(2000)}`, /syntax error/],
    [Array(49_000).fill('1').join('+'), /nested deeper|syntax error/],
  ]
  for (const [expr, message] of cases) {
    await assertRuleError((await setUpRule(MEMBER_SCHEMAS.Avro, createCondition(expr))).encode(MEMBER), { message })
  }
})

test("Confluent's format functions accept valid strings and reject invalid ones", async () => {
  const examples = {
    isEmail: ['a.b+c@example.test', 'a..b@example.test'],
    isHostname: ['broker-1.example.test', '-broker.example.test'],
    isIpv4: ['192.0.2.1', '192.0.2.256'],
    isIpv6: ['2001:db8::1', '2001:db8:::1'],
    isUri: ['https://example.test/a?b#c', '/a'],
    isUriRef: ['../a', 'a b'],
    isUuid: ['123e4567-e89b-12d3-a456-426614174000', '123e4567e89b12d3a456426614174000'],
  }
  const expressions = Object.entries(examples).map(
    ([name, [valid, invalid]]) => `'${valid}'.${name}() && !'${invalid}'.${name}()`,
  )
  await assertConditionsHold(MEMBER_SCHEMAS.Avro, MEMBER, expressions)
})

test('matches finds a substring with ASCII classes, and celFullMatch tests the whole string', async () => {
  await assertConditionsHold(MEMBER_SCHEMAS.Avro, MEMBER, [
    String.raw`message.id.matches(r'\d')`,
    String.raw`!'٣'.matches(r'[\d]')`,
  ])
  const { encode } = await setUpRule(MEMBER_SCHEMAS.Avro, createCondition("message.id.matches('m|m-1')"), {
    rules: { celFullMatch: true },
  })
  await encode(MEMBER)
  await assertRuleError(encode({ ...MEMBER, id: 'm-12' }), { rule: 'check' })
})

test('the cost limit stops nested iteration and exponential growth, even under ||', async () => {
  const schema = asAvro(createAvroRecord('Series', { items: { type: 'array', items: 'int' }, text: 'string' }))
  const value = { items: Array(1000).fill(1), text: 'x'.repeat(100_000) }
  const expressions = [
    `message.items.all(a, message.items.all(b, message.items.all(c, [message.text] != [])))`,
    `size([message.text]${'.map(s, s + s)'.repeat(40)}) == 1`,
    "message.text.replace('x', message.text) != ''",
  ]
  for (const expr of expressions) {
    await assertRuleError((await setUpRule(schema, createCondition(`${expr} || true`))).encode(value), {
      message: /cost limit/,
    })
  }
})

test('CEL reads every Avro type, and the defaults of omitted fields', async () => {
  const line = createAvroRecord('Line', { quantity: { type: 'int', field: { default: 7 } } })
  const schema = createAvroRecord('Order', {
    id: 'long',
    ratio: 'float',
    status: { type: 'enum', name: 'Status', symbols: ['NEW', 'PAID'] },
    note: ['null', 'string'],
    choice: ['int', 'string'],
    blob: 'bytes',
    lines: { type: 'array', items: line },
    counts: { type: 'map', values: 'int' },
    labels: { type: { type: 'array', items: 'string' }, field: { default: ['a', 'é'] } },
  })
  const value = {
    id: 2n ** 63n - 1n,
    ratio: 0.5,
    status: 'PAID',
    note: null,
    choice: 'x',
    blob: Buffer.from('ab'),
    lines: [{}, { quantity: 2 }],
    counts: { a: 1, b: 2 },
  }
  await assertConditionsHold(asAvro(schema), value, [
    'message.id == 9223372036854775807 && message.id != 9223372036854775806',
    "message.ratio == 0.5 && message.status == 'PAID' && message.note == null && message.choice == 'x' && message.blob == b'ab'",
    'message.lines.map(line, line.quantity) == [7, 2]',
    "message.counts.all(key, message.counts[key] > 0) && 'a' in message.counts && message.counts.b == 2",
    "{'b': 2, 'a': 1} == message.counts && ['a', 'é'] == message.labels",
  ])
})

test('CEL follows Protobuf presence, field names and well-known types', async () => {
  const schema = asProtobuf(`import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    message Order { string order_id = 1; optional int32 rank = 2; Order parent = 3; uint64 size = 4; Status status = 5;
      google.protobuf.Timestamp created = 6; google.protobuf.StringValue note = 7; repeated int32 codes = 8; map<int32, string> names = 9; }
    enum Status { NEW = 0; PAID = 1; }`)
  const value = {
    orderId: 'o',
    rank: 0,
    size: 2n ** 64n - 1n,
    status: 1,
    created: { seconds: 86400, nanos: 0 },
    names: { 5: 'five' },
  }
  await assertConditionsHold(schema, value, [
    "message.order_id == 'o' && message.orderId == 'o' && message.status == 1 && message.size == 18446744073709551615u",
    'has(message.rank) && !has(message.parent) && !has(message.codes) && size(message.codes) == 0',
    "message.parent.parent.order_id == '' && message.note == null && message.names[5] == 'five' && message == message",
    "message.created == timestamp('1970-01-02T00:00:00Z') && message.created + duration('1h') < now",
  ])
})

test('a JSON number without a fraction mixes with doubles, and large integers stay exact', async () => {
  await assertConditionsHold(
    asJson({ price: { type: 'number' } }),
    { price: 3, id: 2n ** 62n + 1n, 'a"b': 'line\nbreak' },
    [
      'message.price * 1.5 == 4.5',
      'message.id == 4611686018427387905 && message.id != 4611686018427387904',
      String.raw`message['a"b'] == 'line\nbreak' && !has(message.other)`,
    ],
  )
})

test('a field transform is narrowed to the type of the field', async () => {
  const schema = asAvro(createAvroRecord('Counter', { count: tagAvroField('int') }))
  const { encode, decode } = await setUpRule(schema, createFieldTransform('value * 1000'))
  assert.deepEqual(await decode(await encode({ count: 5 })), { count: 5000 })
  await assertRuleError(encode({ count: 5_000_000 }), { instancePath: '/count', message: /expected int/ })
  await assertRuleError((await setUpRule(schema, createFieldTransform('string(value)'))).encode({ count: 1 }), {
    message: /got string/,
  })
})

test('a field transform applies to an omitted Protobuf field only if the field has no presence', async () => {
  const schema = asProtobuf(
    `message Note { string title = 1 ${PROTOBUF_PII}; optional string body = 2 ${PROTOBUF_PII}; }`,
  )
  const { encode, decode } = await setUpRule(schema, createFieldTransform("value + '!'"))
  const { title, body } = await decode(await encode({}))
  assert.deepEqual([title, body ?? null], ['!', null])
})

test('JSON is validated after its transforms', async () => {
  const schema = asJson({ code: { type: 'string', pattern: '^[A-Z]+$', ...PII } })
  const { encode, decode } = await setUpRule(schema, createFieldTransform('value.upperAscii()'))
  assert.deepEqual(await decode(await encode({ code: 'abc' })), { code: 'ABC' })
  await assert.rejects(encode({ code: 'a1' }), { code: 'SCHEMAWIRE_SCHEMA_VALIDATION' })
})

test('fullName is the path of each use of a shared JSON subschema', async () => {
  const address = { $ref: '#/$defs/address' }
  const schema = asJson(
    { home: address, work: address },
    { $defs: { address: { properties: { city: { type: 'string' } } } } },
  )
  const { encode, decode } = await setUpRule(schema, createFieldTransform("fullName == '$.work.city' ; fullName"))
  assert.deepEqual(await decode(await encode({ home: { city: 'a' }, work: { city: 'b' } })), {
    home: { city: 'a' },
    work: { city: '$.work.city' },
  })
})

test('a read condition sees the last of duplicate JSON keys, and malformed JSON is a DecodeError', async () => {
  const { encode, decode } = await setUpRule(MEMBER_SCHEMAS.JSON, createCondition('message.age > 0', { mode: 'READ' }))
  const header = (await encode(MEMBER)).subarray(0, 5)
  const decodeText = (text) => decode(Buffer.concat([header, Buffer.from(text)]))
  assert.deepEqual(await decodeText(' { "age" : -1 , "\\u0061ge" : 2 } '), { age: 2 })
  await assertRuleError(decodeText('{"age":2,"age":-1}'), { rule: 'check' })
  for (const text of ['', '{"age":1', '{"age":1,}', '{"age":1}x', '{"age":1,"b":01}', '['.repeat(100_000)]) {
    await assert.rejects(decodeText(text), { code: 'SCHEMAWIRE_DECODE' })
  }
})

test('matches reads RE2 syntax where the regex crate differs', async () => {
  const cases = [
    ['Żofie', String.raw`^[\p{L} ]{1,100}$`, true],
    ['a.b', String.raw`^\Qa.b\E$`, true],
    ['axb', String.raw`^\Qa.b\E$`, false],
    ['{id}', '^{id}$', true],
    ['aa', String.raw`^\x{61}{1,2}$`, true],
    ['[', '^[[]$', true],
    [']-', '^[]a-]+$', true],
    ['&~', '^[a&&b~~c]+$', true],
    [',', '^[+--]$', true],
    ['a-b.c', String.raw`^[\w-.]+$`, true],
    ['a1', '^[[:alpha:]][^[:alpha:]]$', true],
  ]
  const expressions = cases.map(([text, pattern, expected]) => `'${text}'.matches(r'${pattern}') == ${expected}`)
  await assertConditionsHold(MEMBER_SCHEMAS.Avro, MEMBER, expressions)
})

test('a timestamp that is written with an offset has UTC fields', async () => {
  await assertConditionsHold(MEMBER_SCHEMAS.Avro, MEMBER, [
    "timestamp('2020-01-01T00:00:00+02:00').getHours() == 22",
    "timestamp('2020-01-01T00:00:00+02:00').getFullYear() == 2019",
    'type(now) == google.protobuf.Timestamp',
  ])
})

test('proto2 defaults have the type of their field, and enum values have names', async () => {
  const schema = asProtobuf(
    `message Limits {
       enum Level { LOW = 3; HIGH = 4; }
       optional uint32 count = 1 [default = 3];
       optional double ceiling = 2 [default = inf];
       optional Level level = 3;
     }`,
    'proto2',
  )
  await assertConditionsHold(schema, {}, [
    'message.count + 1u == 4u',
    'math.isInf(message.ceiling)',
    'message.level == 3',
    'message.level == test.Limits.Level.LOW && message.level != test.Limits.Level.HIGH',
  ])
})

test('a JSON number without a fraction is a double to math functions and field transforms', async () => {
  const schema = asJson({ price: { type: 'number' }, count: { type: 'integer' } })
  await assertConditionsHold(schema, { price: 5 }, ['math.round(message.price) == 5', '!math.isNaN(message.price)'])
  const { encode, decode } = await setUpRule(schema, createFieldTransform('value / 2'))
  assert.deepEqual(await decode(await encode({ price: 5, count: 5 })), { price: 2.5, count: 2 })
})

test('a field transform that returns a large integer unchanged keeps every digit', async () => {
  for (const [schema, id] of [
    [asJson({ id: {} }), 10n ** 29n + 1n],
    [asProtobuf('message Row { uint64 id = 1; }'), 2n ** 64n - 1n],
  ]) {
    const { encode, decode } = await setUpRule(schema, createFieldTransform("typeName == 'STRING' ? '' : value"))
    assert.deepEqual(await decode(await encode({ id })), { id })
  }
})

test('a transform that copies a record keeps its union branch', async () => {
  const events = [createAvroRecord('Created', { id: 'int' }), createAvroRecord('Deleted', { id: 'int' })]
  const schema = asAvro(createAvroRecord('Change', { event: events, copy: 'Deleted' }))
  const rule = createCondition("{'event': message.event, 'copy': message.event}", { kind: 'TRANSFORM' })
  const { encode, decode } = await setUpRule(schema, rule)
  const event = { Deleted: { id: 1 } }
  assert.deepEqual(await decode(await encode({ event, copy: { id: 0 } })), { event, copy: { id: 1 } })
})
