import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { inspect } from 'node:util'
import { ConfluentSchemaRegistry, UNKNOWN_FIELDS, UNSET_FIELDS } from 'schemawire'
import { edition, fromHex, loadProtobuf, proto2, proto3, toHex } from '../../support/protobuf.mjs'
import { createMockUrl } from '../../support/registries.mjs'

describe('unknown fields', () => {
  const SCHEMA = proto3(`
    message M { int32 n = 1; M child = 2; repeated Empty list = 3; map<string, M> map = 4; }
    message Empty {}`)
  const EVERY_WIRE_TYPE = '7801 790000000000000000 7a02ffff 7d00000000 7b 0801 7b7c 7c'
  const cases = [
    ['of every wire type', `0802 ${EVERY_WIRE_TYPE}`],
    ['in nested messages', '1206 1202 7801 7802 7803'],
    ['in messages without fields', '1a02 7801 1a00 1a02 7802'],
    ['in map values', '2207 0a0161 1202 7801'],
    ['larger than the inline storage', `7a 80c801 ${'ab'.repeat(25_600)}`],
    ['before and between known fields', '7801 0802 7003', '0802 7801 7003'],
    ['in the parts of a merged message', '1202 7801 1202 7802', '1204 7801 7802'],
  ]
  for (const [title, body, expected = body] of cases) {
    test(`survive decoding and encoding ${title}`, async () => {
      const { encode, decode } = await loadProtobuf(SCHEMA)
      assert.equal(encode(decode(`00 ${body}`)), toHex(`00 ${expected}`))
    })
  }

  test('survive a batch', async () => {
    const { registry, id, createFrame } = await loadProtobuf(SCHEMA)
    const frames = ['00 0801 7801', '00 0802', '00 1202 7803'].map(createFrame)
    assert.deepEqual(await registry.encodeBatch(id, await registry.decodeBatch(frames)), frames)
  })

  test('survive a spread copy, are not in JSON, and can be removed', async () => {
    const { encode, decode } = await loadProtobuf(SCHEMA)
    const decoded = decode('00 0801 7801')
    assert.equal(encode({ ...decoded, n: 2 }), '0008027801')
    assert.equal(JSON.stringify(decoded), JSON.stringify(decode('00 0801')))
    assert.equal(encode({ ...decoded, [UNKNOWN_FIELDS]: undefined }), '000801')
  })

  test('add no property to a message that has none', async () => {
    const { decode } = await loadProtobuf(SCHEMA)
    assert.deepEqual(Reflect.ownKeys(decode('00 1202 7801')), ['n', 'child', 'list', 'map'])
  })

  test('that a newer schema declares are written, and never override a property', async () => {
    const { decode } = await loadProtobuf(SCHEMA)
    const newer = await loadProtobuf(proto3('message M { int32 n = 1; int32 added = 15; }'), { strict: false })
    assert.equal(newer.decode(newer.encode(decode('00 7807'))).added, 7)
    assert.equal(newer.decode(newer.encode({ ...decode('00 7807'), added: 8 })).added, 8)
  })

  test('that a newer schema declares are replaced by a property, even a zero, a list or a message', async () => {
    const older = await loadProtobuf(proto3('message M {}'))
    const { encode, decode } = await loadProtobuf(
      proto3('message M { string text = 1; repeated int32 list = 2; map<string, int32> map = 3; M child = 4; }'),
    )
    const original = { text: 'a', list: [1], map: { a: 1 }, child: { text: 'b', list: [], map: {}, child: null } }
    const forwarded = older.decode(encode(original))
    const changes = { text: '', list: [2], map: {}, child: { text: '', list: [3], map: {}, child: null } }
    for (const [name, value] of Object.entries(changes))
      assert.deepEqual(decode(encode({ ...forwarded, [name]: value })), { ...original, [name]: value })
  })

  test('are rejected if they are malformed, have another type in the schema, or belong to a tagged field', async () => {
    const { encode } = await loadProtobuf(
      proto3('message M { int32 n = 1; string ssn = 2 [(confluent.field_meta).tags = "PII"]; }'),
    )
    const invalidCases = [
      [fromHex('7a05'), /malformed/],
      [fromHex('0a00'), /wire type 2/],
      [fromHex('120161'), /bypass the rules/],
      ['7801', /UNKNOWN_FIELDS/],
    ]
    for (const [bytes, message] of invalidCases) {
      assert.throws(() => encode({ [UNKNOWN_FIELDS]: bytes }), { name: 'SchemaValidationError', message })
    }
  })
})

for (const [syntax, schema] of Object.entries({
  proto2: proto2('message M { optional int32 id = 1; optional int32 retries = 2 [default = 3]; }'),
  editions: edition(2023, 'message M { int32 id = 1; int32 retries = 2 [default = 3]; }'),
})) {
  describe(`a field with a default in ${syntax}`, () => {
    test('reads as the default while it is unset, and keeps its presence', async () => {
      const { encode, decode } = await loadProtobuf(schema)
      for (const body of ['000805', '0008051003']) {
        const decoded = decode(body)
        const unsetFields = body === '000805' && { [UNSET_FIELDS]: { retries: 3 } }
        assert.deepEqual(decoded, { id: 5, retries: 3, ...unsetFields })
        assert.equal(JSON.stringify(decoded), '{"id":5,"retries":3}')
        assert.equal(inspect(decoded), '{ id: 5, retries: 3 }')
        assert.equal(encode(Object.freeze(decoded)), body)
      }
    })

    test('is set by an assignment, even of the default, and unset by null', async () => {
      const { encode, decode } = await loadProtobuf(schema)
      const [decoded, other] = [decode('000805'), decode('000805')]
      decoded.id = 6
      assert.equal(encode(decoded), '000806')
      decoded.retries = 3
      assert.deepEqual([encode(decoded), encode(other)], ['0008061003', '000805'])
      decoded.retries = null
      assert.equal(encode(decoded), '000806')
    })

    test('keeps its value and its presence in a copy, and in a copy of that copy', async () => {
      const { encode, decode } = await loadProtobuf(schema)
      const copyFunctions = [
        (message) => ({ ...message }),
        (message) => Object.assign({}, message),
        (message) => Object.assign(decode('00'), message),
        ({ id, ...rest }) => rest,
      ]
      for (const [copyMessage, retriesBody] of copyFunctions.flatMap((copy) => [
        [copy, ''],
        [copy, '1003'],
      ])) {
        const copy = { ...copyMessage(decode(`000805${retriesBody}`)), id: 6 }
        assert.deepEqual([copy.retries, encode(copy)], [3, `000806${retriesBody}`])
      }
    })

    test('is set in a copy by another value, by an assignment before the copy, and by removing UNSET_FIELDS', async () => {
      const { encode, decode } = await loadProtobuf(schema)
      const decoded = decode('00')
      const earlierCopy = { ...decoded }
      assert.equal(encode({ ...decoded, retries: 4 }), '001004')
      assert.equal(encode({ ...decoded, [UNSET_FIELDS]: undefined }), '001003')
      decoded.retries = 3
      assert.deepEqual([encode({ ...decoded }), encode(earlierCopy)], ['001003', '00'])
    })

    test('keeps its value if the encoding schema has another default', async () => {
      const decoded = (await loadProtobuf(schema)).decode('00')
      const { encode } = await loadProtobuf(schema.replace('default = 3', 'default = 4'))
      assert.deepEqual([encode(decoded), encode({ ...decoded })], ['001003', '001003'])
    })
  })
}

test('a call that waits for its schema keeps presence and unknown fields, even if the value then changes', async () => {
  const url = createMockUrl()
  const schema = proto2('message M { optional int32 n = 1 [default = 3]; optional bytes salt = 2 [default = "a"]; }')
  const { id, decode, createFrame } = await loadProtobuf(schema, { url })
  const decoded = decode('00 7801')
  const pendingFrame = new ConfluentSchemaRegistry({ url }).encode(id, decoded)
  decoded.n = 3
  assert.deepEqual(await pendingFrame, createFrame('00 7801'))
})

test('a copy sets a bytes field whose default was modified in place, and keeps the presence of nested fields', async () => {
  const schema = proto2('message M { optional bytes salt = 1 [default = "a"]; optional M next = 2; }')
  const { encode, decode } = await loadProtobuf(schema)
  const decoded = decode('00 1200')
  const copy = { ...decoded, next: { ...decoded.next } }
  assert.equal(encode(copy), '001200')
  copy.salt[0] = 0x62
  assert.equal(encode(copy), '000a01621200')
})

test('defaults of every type stay unset under every value option, in a wide message too', async () => {
  const padding = Array.from({ length: 120 }, (_, index) => `optional bool pad${index} = ${index + 20};`).join('')
  const fields = `
    optional int64 small = 1 [default = -5]; optional uint64 large = 2 [default = 0xffffffffffffffff];
    optional float real = 3 [default = 0.1]; optional double odd = 4 [default = nan]; optional double zero = 5 [default = -0];
    optional bytes salt = 6 [default = "\\377"]; optional string __proto__ = 7 [default = "');x"];
    optional E mode = 8 [default = ALIAS]; optional bool flag = 9 [default = true];`
  const common = { real: Math.fround(0.1), odd: NaN, zero: -0, salt: fromHex('ff'), ['__proto__']: "');x", flag: true }
  const cases = [
    [{}, { small: -5, large: 2n ** 64n - 1n, mode: 1 }],
    [{ int64: 'bigint' }, { small: -5n, large: 2n ** 64n - 1n, mode: 1 }],
    [
      { int64: 'string', enums: 'string' },
      { small: '-5', large: '18446744073709551615', mode: 'A' },
    ],
  ]
  for (const [options, expected] of cases) {
    for (const body of [fields, padding + fields]) {
      const schema = proto2(`message M { ${body} } enum E { option allow_alias = true; A = 1; ALIAS = 1; }`)
      const { encode, decode } = await loadProtobuf(schema, { ...options, keepCase: true })
      const entries = Object.entries(decode('00')).filter(([name]) => !name.startsWith('pad'))
      assert.deepEqual(Object.fromEntries(entries), { ...common, ...expected })
      assert.deepEqual([encode(decode('00')), encode({ ...decode('00') })], ['00', '00'])
    }
  }
})

describe('a google.protobuf.Value with logicalTypes', () => {
  const SCHEMA = proto3(`import "google/protobuf/struct.proto";
    message M {
      google.protobuf.Value v = 1;
      oneof choice { google.protobuf.Value first = 2; google.protobuf.Value second = 3; int32 n = 4; }
    }`)

  test('keeps null and unset apart, although both read as null', async () => {
    const { encode, decode } = await loadProtobuf(SCHEMA, { logicalTypes: true })
    for (const body of ['00', '000a020800', '0012020800', '001a020800']) {
      assert.deepEqual(structuredClone(decode(body)), { v: null, first: null, second: null, n: null })
      assert.deepEqual([encode(decode(body)), encode({ ...decode(body) })], [body, body])
    }
    assert.deepEqual([encode({ v: null }), encode({ v: undefined })], ['000a020800', '00'])
  })

  test('is unset by null if another member of its oneof is set', async () => {
    const { encode } = await loadProtobuf(SCHEMA, { logicalTypes: true })
    assert.equal(encode({ first: null, second: null, n: 5 }), '002005')
    assert.equal(encode({ first: null, second: true, n: null }), '001a022001')
  })
})

describe('a reader schema', () => {
  const readWith = async (writer, reader, value, messageType) => {
    const { registry, id } = await loadProtobuf(writer)
    const frame = registry.encodeSync({ id, messageType }, value)
    return registry.decode(frame, { readerSchema: { type: 'PROTOBUF', schema: reader } })
  }

  test('matches fields by number, and keeps those that it lacks as unknown fields', async () => {
    const writer = proto3('message M { int32 old_name = 1; string removed = 2; repeated sint32 list = 3; }')
    const reader = proto3('message M { string added = 4; int64 new_name = 1; sint64 list = 3; }')
    assert.deepEqual(await readWith(writer, reader, { oldName: 5, removed: 'a', list: [1, -2] }), {
      added: '',
      newName: 5,
      list: -2,
      [UNKNOWN_FIELDS]: fromHex('120161'),
    })
  })

  test('fails for a value whose type changed within one wire type, and reads messages without it', async () => {
    const changes = [
      ['string', 'int32', 'abc'],
      ['string', 'repeated int32', 'abc'],
      ['repeated int32', 'string', [65]],
      ['sint32', 'int32', -3],
      ['float', 'fixed32', 1.5],
      ['string', 'M', '\b\x01'],
      ['map<string, sint64>', 'map<string, int64>', { a: -3 }],
      ['map<sint32, string>', 'map<int32, string>', { 1: 'a' }],
    ]
    const expected = { name: 'DecodeError', message: /field \d+ is \S+ for the writer and \S+ for the reader/ }
    for (const [from, to, f] of changes) {
      for (const number of [2, 5000]) {
        const writer = proto3(`message M { int32 n = 1; Old child = 3; } message Old { ${from} f = ${number}; }`)
        const reader = proto3(`message M { int32 n = 1; New child = 3; } message New { ${to} f = ${number}; }`)
        await assert.rejects(readWith(writer, reader, { child: { f } }), expected, `${from} to ${to}`)
        assert.equal((await readWith(writer, reader, { n: 1, child: {} })).n, 1)
      }
    }
  })

  test('reads a message as bytes, and bytes as a message', async () => {
    const [typed, opaque] = ['M', 'bytes'].map((type) => proto3(`message M { int32 n = 1; ${type} f = 2; }`))
    assert.deepEqual((await readWith(typed, opaque, { f: { n: 5 } })).f, fromHex('0805'))
    assert.deepEqual((await readWith(opaque, typed, { f: fromHex('0805') })).f, { n: 5, f: null })
  })

  test('matches the message by name, and fails for a message that it lacks', async () => {
    const writer = proto3('package v1; message A { int32 a = 1; } message B { int32 b = 1; } message C {}')
    const reader = proto3('package v2; message B { int32 y = 1; } message A { int32 x = 1; }')
    assert.deepEqual(await readWith(writer, reader, { a: 5 }, 'A'), { x: 5 })
    assert.deepEqual(await readWith(writer, reader, { b: 5 }, 'B'), { y: 5 })
    await assert.rejects(readWith(writer, reader, {}, 'C'), { name: 'DecodeError', message: /v1\.C/ })
  })

  test('reads a map that Karapace printed as a list of entries', async () => {
    const writer = proto3(
      'message M { repeated LabelsEntry labels = 1; message LabelsEntry { string key = 1; int32 value = 2; } }',
    )
    const labels = [
      { key: 'a', value: 1 },
      { key: '', value: 0 },
    ]
    assert.deepEqual(await readWith(writer, proto3('message M { map<string, int32> labels = 1; }'), { labels }), {
      labels: { a: 1, '': 0 },
    })
  })
})
