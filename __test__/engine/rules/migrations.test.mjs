import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import jsonata from 'jsonata'
import { ConfluentSchemaRegistry } from 'schemawire'
import { createMockUrl } from '../../support/registries.mjs'
import {
  asAvro,
  asJson,
  asProtobuf,
  assertRuleError,
  createAvroRecord,
  createCondition,
  createEncryptRule,
  createMigration,
  migrateJson,
  migrateValue,
  setUpContract,
  withMigrations,
} from '../../support/rule-schemas.mjs'

const createRename = (from, to) => `$merge([$sift($, function($v, $k) { $k != '${from}' }), {'${to}': ${from}}])`

/** For each format, creates a schema from field names and the types `string`, `int` and `long`. */
const SCHEMA_FACTORIES = {
  Avro: (fields) => asAvro(createAvroRecord('Shift', fields)),
  Protobuf(fields) {
    const types = { string: 'string', int: 'int32', long: 'int64' }
    return asProtobuf(
      `message Shift { ${Object.entries(fields)
        .map(([name, type], index) => `${types[type]} ${name} = ${index + 1};`)
        .join(' ')} }`,
    )
  },
  JSON: (fields) =>
    asJson(
      Object.fromEntries(
        Object.entries(fields).map(([name, type]) => [name, { type: type === 'string' ? type : 'integer' }]),
      ),
    ),
}

for (const [format, createSchema] of Object.entries(SCHEMA_FACTORIES)) {
  describe(format, () => {
    test('a message migrates up and down across several versions', async () => {
      const { encode, decode } = await setUpContract([
        createSchema({ who: 'string', hours: 'int' }),
        withMigrations(
          createSchema({ name: 'string', hours: 'int' }),
          createMigration('UPGRADE', createRename('who', 'name')),
          createMigration('DOWNGRADE', createRename('name', 'who')),
        ),
        withMigrations(
          createSchema({ minutes: 'int', name: 'string' }),
          createMigration('UPGRADE', "{'name': name, 'minutes': hours * 60}"),
          createMigration('DOWNGRADE', "{'name': name, 'hours': minutes / 60}"),
        ),
      ])
      const values = [
        { who: 'Żofie', hours: 3 },
        { name: 'Żofie', hours: 3 },
        { minutes: 180, name: 'Żofie' },
      ]
      for (const [index, value] of values.entries()) {
        const frame = await encode(value, { version: index + 1 })
        for (const [readerIndex, expected] of values.entries())
          assert.deepEqual(await decode(frame, readerIndex + 1), expected)
      }
    })

    test('a 64-bit integer is moved exactly, and is never rounded', async () => {
      const [writer, reader] = [createSchema({ id: 'long' }), createSchema({ key: 'long', text: 'string' })]
      for (const id of [2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)]) {
        assert.deepEqual(await migrateValue(writer, reader, "{'key': id, 'text': $string(id)}", { id }), {
          key: id,
          text: `${id}`,
        })
      }
      for (const key of ['id + 1', '$number(id) * 1']) {
        await assertRuleError(migrateValue(writer, reader, `{'key': ${key}, 'text': ''}`, { id: 2n ** 53n + 1n }), {
          ruleType: 'JSONATA',
        })
      }
    })

    test('the result is validated against the reader', async () => {
      const [writer, reader] = [createSchema({ name: 'string' }), createSchema({ count: 'int' })]
      for (const count of ['name', '1.5'])
        await assert.rejects(migrateValue(writer, reader, `{'count': ${count}}`, { name: 'secret' }), /count/)
    })

    test('an error does not quote the payload', async () => {
      const [writer, reader] = [createSchema({ name: 'string' }), createSchema({ count: 'int' })]
      for (const expr of [
        '$number(name)',
        '$error(name)',
        "$error('X1234: ' & name)",
        'name + 1',
        '($f := function($n) { 1 + $f($n) }; $f(1))',
      ]) {
        await assertRuleError(migrateValue(writer, reader, expr, { name: 'secret' }), {
          rule: 'upgrade',
          message: /JSONata error code/,
        })
      }
    })

    test("decryption precedes the migration, and the reader's rules follow it", async () => {
      const writer = {
        ...createSchema({ who: 'string' }),
        metadata: { tags: { '**.who': ['PII'] } },
        rules: [createEncryptRule()],
      }
      const ruleSet = {
        migrationRules: [createMigration('UPGRADE', "{'name': $uppercase(who)}")],
        domainRules: [createCondition("message.name != 'NOBODY'", { mode: 'READ' })],
      }
      const { encode, decode } = await setUpContract([writer, { ...createSchema({ name: 'string' }), ruleSet }])
      assert.deepEqual(await decode(await encode({ who: 'noor' }, { version: 1 }), 2), { name: 'NOOR' })
      await assertRuleError(decode(await encode({ who: 'nobody' }, { version: 1 }), 2), { rule: 'check' })
    })
  })
}

test("results equal those of npm's jsonata", async () => {
  const order = {
    id: 'o-17',
    customer: { first: 'Noor', last: 'Äbbot', tags: ['new'] },
    lines: [
      { sku: 'b', qty: 2, price: 1.1 },
      { sku: 'a', qty: 1, price: 20 },
      { sku: 'b', qty: 5, price: 0.3 },
    ],
    note: null,
    at: 1790000000123,
  }
  const expressions = [
    createRename('id', 'orderId'),
    "$ ~> |lines|{'total': qty * price}, ['price']|",
    "$ ~> |$|{'name': customer.first & ' ' & customer.last}, ['customer', 'note']|",
    "{'total': $round($sum(lines.(qty * price)), 2), 'count': $count(lines), 'max': $max(lines.qty)}",
    "{'one': lines[qty = 1].sku, 'list': [lines[qty = 1].sku], 'none': lines[qty = 9].sku, 'kept': customer.tags[]}",
    'lines{sku: $sum(qty)}',
    "{'sorted': lines^(>qty).sku, 'distinct': $distinct(lines.sku), 'keys': $keys(customer)}",
    "{'parts': $split(id, '-'), 'number': $number($substringAfter(id, '-')), 'masked': $replace(id, /\\d/, '#')}",
    "{'at': $fromMillis(at), 'text': $string(lines[0]), 'note': note ? note : 'none', 'exists': $exists(missing)}",
    "($double := function($n) { $n * 2 }; {'doubled': $map(lines, function($line, $index) { $double($line.qty) + $index })})",
    "{'all': **.sku, 'pairs': $each(customer, function($v, $k) { $k & '=' & $string($v) })}",
  ]
  for (const expr of expressions) {
    const expected = JSON.parse(JSON.stringify(await jsonata(expr).evaluate(order)))
    assert.deepEqual(await migrateJson(expr, order), expected, expr)
  }
})

test('every Avro type survives a migration, and the reader adds defaults and drops unknown fields', async () => {
  const fields = {
    blob: 'bytes',
    pin: { type: 'fixed', name: 'Pin', size: 2 },
    ratio: 'float',
    status: { type: 'enum', name: 'Status', symbols: ['NEW', 'PAID'] },
    note: ['null', 'string'],
    choice: ['string', 'long'],
    events: {
      type: 'array',
      items: [createAvroRecord('Opened', { id: 'int' }), createAvroRecord('Closed', { id: 'int' })],
    },
    counts: ['null', { type: 'map', values: 'double' }],
  }
  const writer = asAvro(createAvroRecord('Order', { ...fields, dropped: 'int' }))
  const reader = asAvro(createAvroRecord('Order', { ...fields, added: { type: 'string', field: { default: 'none' } } }))
  const value = {
    blob: Buffer.of(0, 255),
    pin: Buffer.of(1, 200),
    ratio: Math.fround(0.1),
    status: 'PAID',
    note: 'x',
    choice: 2n ** 60n + 1n,
    events: [{ Closed: { id: 1 } }, { Opened: { id: 2 } }],
    counts: { map: Number.NaN },
  }
  for (const wrapMigrationUnions of [false, true]) {
    assert.deepEqual(
      await migrateValue(writer, reader, '$', { ...value, dropped: 1 }, { rules: { wrapMigrationUnions } }),
      { ...value, added: 'none' },
    )
  }
})

test('wrapMigrationUnions gives the expression the unions of the Avro JSON encoding', async () => {
  const [writer, reader] = [{ note: ['null', 'string'] }, { text: 'string' }].map(SCHEMA_FACTORIES.Avro)
  assert.deepEqual(await migrateValue(writer, reader, "{'text': note}", { note: 'x' }), { text: 'x' })
  assert.deepEqual(
    await migrateValue(
      writer,
      reader,
      "{'text': note.string}",
      { note: 'x' },
      { rules: { wrapMigrationUnions: true } },
    ),
    { text: 'x' },
  )
})

test('a Protobuf message migrates as canonical JSON', async () => {
  const imports = ['timestamp', 'duration', 'wrappers', 'struct']
    .map((name) => `import "google/protobuf/${name}.proto";`)
    .join(' ')
  const createSchema = (extraField) =>
    asProtobuf(`${imports} message Order { int64 order_id = 1; bytes blob = 2; Status status = 3;
    google.protobuf.Timestamp at = 4; google.protobuf.Duration wait = 5; google.protobuf.Int32Value rank = 6; google.protobuf.Struct extra = 7;
    map<int32, bool> flags = 8; optional string note = 9; int32 zero = 10; ${extraField} } enum Status { NEW = 0; PAID = 1; }`)
  const value = {
    orderId: 5,
    blob: Buffer.of(251, 255),
    status: 1,
    at: { seconds: 86400, nanos: 5_000_000 },
    wait: { seconds: -1, nanos: -500_000_000 },
    rank: { value: 0 },
    extra: { fields: { a: { listValue: { values: [{ numberValue: 1 }, { nullValue: 0 }] } } } },
    flags: { 7: true },
  }
  const { json, ...migrated } = await migrateValue(
    createSchema(''),
    createSchema('string json = 11;'),
    "$merge([$, {'json': $string($)}])",
    value,
  )
  assert.deepEqual(JSON.parse(json), {
    orderId: '5',
    blob: '+/8=',
    status: 'PAID',
    at: '1970-01-02T00:00:00.005Z',
    wait: '-1.500s',
    rank: 0,
    extra: { a: [1, null] },
    flags: { 7: true },
    zero: 0,
  })
  const { encode, decode } = await setUpContract(createSchema(''))
  assert.deepEqual(migrated, await decode(await encode(value)))
})

test('a migration condition stops a message, and an invalid expression is refused at load', async () => {
  const [writer, reader] = [asJson({}), asJson({}, { title: 'Next' })]
  const { encode, decode } = await setUpContract([
    writer,
    withMigrations(reader, createMigration('UPGRADE', 'count > 0', { kind: 'CONDITION' })),
  ])
  assert.deepEqual(await decode(await encode({ count: 1 }, { version: 1 }), 2), { count: 1 })
  await assertRuleError(decode(await encode({ count: 0 }, { version: 1 }), 2), {
    rule: 'upgrade',
    message: /condition is false/,
  })
  await assertRuleError(migrateValue(writer, reader, "{'a': ", {}), { message: /syntax error/ })
})

test('fields that an expression does not name are kept, dropped or converted like any other', async () => {
  const lines = [
    { id: 2n ** 60n + 1n, title: 'é' },
    { id: 2, title: 'plain' },
  ]
  const createSchemas = {
    Avro: (name, idType) =>
      SCHEMA_FACTORIES.Avro({
        [name]: 'long',
        lines: { type: { type: 'array', items: createAvroRecord('Line', idType) }, field: { default: [] } },
      }),
    Protobuf: (name, fields) =>
      asProtobuf(
        `message Shift { int64 ${name} = 1; repeated Line lines = 2; } ${SCHEMA_FACTORIES.Protobuf(fields).schema.replace(/.*message Shift/, 'message Line')}`,
      ),
    JSON: (name, fields) =>
      asJson({ [name]: { type: 'integer' }, lines: { items: JSON.parse(SCHEMA_FACTORIES.JSON(fields).schema) } }),
  }
  const expressions = [
    [createRename('old', 'key'), lines],
    ["$ ~> |$|{'key': old}, ['old']|", lines],
    ["$merge([$, {'key': old, 'li' & 'nes': []}])", []],
    ["$ ~> |lines|{'title': 'x'}| ~> |$|{'key': old}|", lines.map(({ id }) => ({ id, title: 'x' }))],
  ]
  for (const createSchema of Object.values(createSchemas)) {
    // The second reader has another field order, so its lines cannot be copied.
    for (const readerFields of [
      { id: 'long', title: 'string' },
      { title: 'string', id: 'long' },
    ]) {
      const [writer, reader] = [createSchema('old', { id: 'long', title: 'string' }), createSchema('key', readerFields)]
      for (const [expr, expected] of expressions) {
        const migrated = await migrateValue(writer, reader, expr, { old: 2n ** 62n + 1n, lines })
        assert.deepEqual([migrated.key, migrated.lines], [2n ** 62n + 1n, expected], expr)
      }
    }
  }
})

describe('a union that differs between the versions', () => {
  const CARD = createAvroRecord('Card', { number: 'string' })
  const GIFT_CARD = createAvroRecord('GiftCard', { number: 'string' })
  const CASH = createAvroRecord('Cash', { note: { type: 'string', field: { default: '' } } })
  const migrateField = async (writerType, readerType, field) => {
    const [writer, reader] = [writerType, readerType].map((type) => asAvro(createAvroRecord('Sale', { field: type })))
    return (await migrateValue(writer, reader, '$', { field })).field
  }

  test('a record keeps its branch if the reader adds branches before it', async () => {
    const card = { number: '1' }
    assert.deepEqual(await migrateField(['null', CARD], ['null', CASH, GIFT_CARD, CARD], card), { Card: card })
  })

  test('a number takes a branch that holds it exactly', async () => {
    assert.deepEqual(await migrateField('long', ['float', 'long'], 2 ** 24 + 1), { long: 2 ** 24 + 1 })
    assert.deepEqual(await migrateField('double', ['float', 'double'], 0.1), { double: 0.1 })
    await assertRuleError(migrateField('double', 'float', 1e300), { message: /expected float/ })
  })

  test('a wrapped value is unwrapped for a reader without the union, or fails if its type differs', async () => {
    assert.deepEqual(await migrateField([CARD, CASH], CASH, { Cash: { note: 'tip' } }), { note: 'tip' })
    assert.equal(await migrateField(['int', 'long'], ['null', 'long'], { int: 7 }), 7)
    for (const readerType of [CASH, ['null', CASH]])
      await assertRuleError(migrateField([CARD, CASH], readerType, { Card: { number: '1' } }), { message: /\/field/ })
  })
})

test('a JSON integer outside the 64-bit range is moved exactly', async () => {
  const [large, negative] = [10n ** 29n + 1n, -(2n ** 63n) - 1n]
  const expr = createRename('large', 'moved')
  const migrated = await migrateValue(asJson({}), asJson({ moved: {} }), expr, { large, negative })
  assert.deepEqual(migrated, { moved: large, negative })
})

test('a JSON decimal that an expression keeps or moves has all of its digits', async () => {
  const decimal = { type: 'number', title: 'org.apache.kafka.connect.data.Decimal', 'connect.type': 'bytes' }
  const price = { ...decimal, 'connect.parameters': { scale: '20' } }
  const schema = { type: 'object', properties: { kept: price, moved: price, short: price } }
  const registry = new ConfluentSchemaRegistry({
    url: createMockUrl(),
    connectTypes: true,
    readerSchemas: { t: 'latest' },
  })
  await registry.client.setConfig({ compatibility: 'NONE' })
  const { id } = await registry.client.register('t-value', { type: 'JSON', schema: { type: 'object' } })
  const migration = createMigration('UPGRADE', "$ ~> |$|{'moved': old, 'isLarge': old > 1}, ['old', 'long']|")
  await registry.client.register('t-value', withMigrations({ type: 'JSON', schema }, migration))
  const frame = await registry.encode(id, {
    kept: JSON.rawJSON('1234567890.123456789'),
    old: JSON.rawJSON('9876543210.987654321'),
    long: JSON.rawJSON('0.50000000000000000001'),
    short: 0.5,
  })
  assert.deepEqual(await registry.decode(frame, { topic: 't' }), {
    kept: '1234567890.12345678900000000000',
    moved: '9876543210.98765432100000000000',
    short: '0.50000000000000000000',
    isLarge: true,
  })
})

test('a Protobuf null value survives, and a field that is set under both of its names fails', async () => {
  const [writer, reader] = ['', 'int32 count = 3;'].map((added) =>
    asProtobuf(`import "google/protobuf/struct.proto";
      message Row { google.protobuf.Value cell = 1; string row_name = 2; ${added} }`),
  )
  const migrated = await migrateValue(writer, reader, "{'cell': cell}", { cell: { nullValue: 0 } })
  assert.equal(migrated.cell?.nullValue, 0)
  await assertRuleError(migrateValue(writer, reader, "$merge([$, {'row_name': 'new'}])", { rowName: 'old' }), {
    message: /\/row_name: the field is set under both/,
  })
})

test('a decimal takes the scale of its new field, unless it would lose a digit', async () => {
  const createSchema = (name, scale) =>
    asAvro(
      createAvroRecord('Sale', { [name]: ['null', { type: 'bytes', logicalType: 'decimal', precision: 9, scale }] }),
    )
  const migratePrice = (scale) =>
    migrateValue(
      createSchema('cost', 2),
      createSchema('price', scale),
      "{'price': cost}",
      { cost: '-1.23' },
      { logicalTypes: true },
    )
  assert.deepEqual(await migratePrice(2), { price: '-1.23' })
  assert.deepEqual(await migratePrice(4), { price: '-1.2300' })
  await assertRuleError(migratePrice(1), { message: /\/price: the decimal does not fit precision 9 and scale 1/ })
})

describe('a JSON property that the expression does not name', () => {
  async function setUpDecoder(expr) {
    const versions = [asJson({ old: {} }), withMigrations(asJson({ key: {} }), createMigration('UPGRADE', expr))]
    const { encode, decode } = await setUpContract(versions)
    const header = (await encode({}, { version: 1 })).subarray(0, 5)
    return (text) => decode(Buffer.concat([header, Buffer.from(text)]), 2)
  }

  test('is kept whole, with brackets and escapes at any offset in its strings', async () => {
    const decodeText = await setUpDecoder(createRename('old', 'key'))
    for (let length = 0; length < 130; length++) {
      const texts = ['x'.repeat(length), '\\', ']}', '"]}', '\\"[{', '\\'.repeat(length), 'é]']
      const kept = { list: [texts, [[]], { texts }], object: { [texts.join('')]: { texts }, empty: {} }, empty: [] }
      assert.deepEqual(await decodeText(JSON.stringify({ ...kept, old: 1 }, null, length % 2)), { ...kept, key: 1 })
    }
  })

  test('is a DecodeError with the original offset if it is malformed, whatever the expression does', async () => {
    for (const expr of [createRename('old', 'key'), "{'key': old}", "{'key': old + 'text'}"]) {
      const decodeText = await setUpDecoder(expr)
      for (const rest of ['[1 2]}', '[1 }]}', '[1 2],"list":[]}', '[1 "]}', '[1 2],}']) {
        await assert.rejects(decodeText(`{"old":1,"list":${rest}`), {
          code: 'SCHEMAWIRE_DECODE',
          message: /offset 19\b/,
        })
      }
    }
  })
})

test("an expression that only moves fields has the interpreter's result", async () => {
  const siftKeys = (predicate) => `$sift($, function($v, $k) { ${predicate} })`
  const expressions = [
    '$',
    createRename('a', 'z'),
    createRename('a', 'b'),
    "{'x': a, 'y': b.c, 'z': {'missing': b.d.e, 'text': 'a', 'number': 1.5, 'flag': true, 'none': null}}",
    "$merge([{'a': 0, 'z': a}, $, {'b': b.c}])",
    siftKeys("$k = 'a' or $k in ['b', 'c']"),
    siftKeys("$k != 'a' and ($k != 'c')"),
    siftKeys("$k != 'a' or $k = 'a'"),
    siftKeys("$not($k in ['a', 'b'])"),
    siftKeys("$k in 'b'"),
    "$ ~> |$|{'a': b, 'b': a}|",
    "$ ~> |$|{'z': a, 'c': 1}, ['a', 'c']| ~> |$|{'y': z}, 'z'|",
  ]
  const values = [
    {},
    { a: 1 },
    { b: 'text', a: null, c: false },
    { a: { c: 1 }, b: { c: { d: 2 }, d: { e: 3 } }, c: [1] },
    { a: [1], b: [{ c: 1 }, { c: 2 }] },
    { a: [], b: { c: [[1]], d: null } },
    { a: {}, b: null },
  ]
  const migrateAll = async (expr) => {
    const reader = withMigrations(asJson({}, { title: 'Next' }), createMigration('UPGRADE', expr))
    const { encode, decode } = await setUpContract([asJson({}), reader])
    const frames = await Promise.all(values.map((value) => encode(value, { version: 1 })))
    return Promise.all(frames.map((frame) => decode(frame, 2).then(JSON.stringify, ({ code }) => code)))
  }
  for (const expr of expressions) {
    // A variable binding makes the interpreter evaluate the whole expression.
    assert.deepEqual(await migrateAll(expr), await migrateAll(`($unused := 0; ${expr})`), expr)
  }
})
