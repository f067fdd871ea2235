// Values that a migration must not change or lose.

import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import jsonata from 'jsonata'
import { DecodeError, UNKNOWN_FIELDS } from 'schemawire'
import {
  asAvro,
  asJson,
  asProtobuf,
  assertRuleError,
  createAvroRecord,
  createMigration,
  migrateJson,
  migrateValue,
  setUpContract,
  setUpMigration,
  withMigrations,
} from '../../support/rule-schemas.mjs'

test('transforms and computed fields agree with the reference implementation', async () => {
  const address = { city: 'Oslo', zip: 1 }
  const order = {
    billing: address,
    shipping: address,
    none: null,
    empty: [],
    single: [{ qty: 1 }],
    lines: [
      { sku: 'a', qty: 1, price: 2.5 },
      { sku: 'a', qty: 1, price: 2.5 },
      { sku: 'b', qty: 0, price: 0.125 },
    ],
    tree: { id: 1, tree: { id: 2, tree: { id: 3 } } },
    grid: [[{ id: 1 }], [{ id: 1 }, 7]],
  }
  const operands = [
    "billing|{'town': city}, ['city']",
    "$.billing|{'town': $uppercase(city)}, 'city'",
    "lines|{'cents': $round(price * 100), 'label': sku & '!', 'half': $round(price / 2, 1)}, ['price']",
    "lines|{'qty': missing, 'price': (qty - 1) * 2 + missing}",
    "lines|{'a': qty > 0 ? $uppercase(sku) : $lowercase('İΣ'), 'b': sku = 'a', 'c': price <= 2.5, 'd': qty != 1 ? 1 : missing}",
    "lines|{'a': qty ? 1 : 2, 'b': sku < 'b', 'c': qty = '1', 'd': $pad(sku, -3, '0'), 'e': sku ~> $pad(2), 'f': sku.$pad(2)}",
    "lines[0]|{'first': true}",
    "lines[qty > 0]|{'drop': 'sku'}, drop",
    "lines|{'from': $$.billing.city}",
    "**[id]|{'next': id + 1}",
    "tree.tree|{'id': id * 2}",
    "*[zip]|missing, ['zip']",
    "grid[1][0]|{'id': 2}",
    "missing|{'id': 2}",
    "empty|{'id': 2}",
    "$|{'a': billing} ~> |$|{'b': zip}|",
  ]
  const expressions = [
    ...operands.flatMap((text) => [`$ ~> |${text}|`, `($input := $; $input ~> |${text}|)`]),
    "{'a': billing, 'b': billing} ~> |a|{'zip': 2}|",
    "{'lines': lines ~> |$[1]|{'qty': 9}|, 'all': lines ~> |$|{'qty': 9}|, 'one': single ~> |$|{'qty': 9}|}",
    "($tax := 2; $add := |$|{'tax': price * $tax}|; {'lines': $map(lines, $add), 'none': missing ~> $add})",
    "{'a': [lines.{'n': qty}], 'b': lines.{'n': $.qty}}",
    ...['single', 'empty', 'billing', 'missing'].map((name) => `{'a': [${name}.{'n': qty}]}`),
    ...['single', 'billing', 'missing'].map((name) => `{'a': ${name}.{'n': qty}}`),
  ]
  for (const expr of expressions) {
    const expected = JSON.parse(JSON.stringify(await jsonata(expr).evaluate(JSON.parse(JSON.stringify(order)))))
    assert.deepEqual(await migrateJson(expr, order), expected, expr)
  }
  for (const [text, code] of [
    ['billing|5', /T2011/],
    ['billing|{}, 5', /T2012/],
  ])
    await assertRuleError(migrateJson(`$ ~> |${text}|`, order), { message: code })
})

test('a transform of many objects stays within the timeout', async () => {
  const lines = Array.from({ length: 30_000 }, (_, id) => ({ id }))
  const migrated = await migrateJson("$ ~> |lines|{'text': $string(id)}|", { lines })
  assert.deepEqual(migrated.lines.at(-1), { id: 29_999, text: '29999' })
})

test('an evaluation that exceeds the memory limit fails its rule', async () => {
  const expr = "{'text': $reduce([1..40], function($text, $index) { $text & $text }, 'secret')}"
  await assertRuleError(migrateJson(expr, {}), { message: /memory limit/ })
  for (const call of [
    "$pad('', width)",
    "($fill := $pad; $fill('', width))",
    "$map([width], $pad('', ?))",
    `$eval("$pad('', " & width & ")")`,
  ])
    await assertRuleError(migrateJson(`{'text': ${call}}`, { width: 2e7 }), { message: /D2015/ })
})

test('$eval fails for text that the library would evaluate incorrectly', async () => {
  const message = { items: [{ n: 1 }, { n: 1 }], word: 'é' }
  for (const call of ['$eval(text)', 'text ~> $eval', 'text ~> $eval()', '($run := $eval; $run(text))']) {
    const evaluate = (text) => migrateJson(`{'result': ${call}}`, { ...message, text })
    assert.deepEqual(await evaluate('$sum(items.n) / 2'), { result: 1 }, call)
    assert.deepEqual(await evaluate('$contains(word, /é/)'), { result: true }, call)
    for (const text of ["$ ~> |items[0]|{'n': 2}|", '$contains(word, /\\w/)', '$eval("1")'])
      await assertRuleError(evaluate(text), { message: /D3121/ })
  }
  assert.deepEqual(await migrateJson("{'result': $eval('n + 1', items[0])}", message), { result: 2 })
})

test('Avro bytes and strings convert as UTF-8', async () => {
  const createSchema = (fields) => asAvro(createAvroRecord('Note', fields))
  const writer = createSchema({ text: 'string', blob: 'bytes' })
  const reader = createSchema({ text: 'bytes', blob: 'string', literal: 'bytes', either: ['string', 'bytes'] })
  const migrate = (blob) =>
    migrateValue(writer, reader, "$merge([$, {'literal': 'é', 'either': blob}])", { text: 'é', blob })
  const bytes = Buffer.from('żé')
  assert.deepEqual(await migrate(bytes), {
    text: Buffer.from('é'),
    blob: 'żé',
    literal: Buffer.of(0xe9),
    either: bytes,
  })
  await assertRuleError(migrate(Buffer.of(0xff)), { message: /at \/blob/ })
})

test('unknown Protobuf fields stay with their message, unless it becomes another type', async () => {
  const createSchema = (name) =>
    asProtobuf(`message Order { string ${name} = 1; repeated Line lines = 2; Other other = 3; }
      message Line { string ${name} = 1; } message Other { string old = 1; }`)
  const unknown = (byte) => ({ [UNKNOWN_FIELDS]: Buffer.of(9 << 3, byte) })
  const order = { old: 'a', lines: [{ old: 'b', ...unknown(2) }, { old: 'c' }], ...unknown(1) }
  for (const input of ['$', '($copy := $; $copy)']) {
    const expr = `${input} ~> |$|{'new': old, 'other': lines[0]}, ['old']| ~> |lines|{'new': old}, ['old']|`
    assert.deepEqual(await migrateValue(createSchema('old'), createSchema('new'), expr, order), {
      new: 'a',
      lines: [{ new: 'b', ...unknown(2) }, { new: 'c' }],
      other: { old: 'b' },
      ...unknown(1),
    })
  }
})

const DECIMAL = {
  type: 'number',
  title: 'org.apache.kafka.connect.data.Decimal',
  'connect.type': 'bytes',
  'connect.parameters': { scale: '20' },
}
// These three decimals have the double 0.5.
const [HALF, LOW, HIGH] = ['0.50000000000000000000', '0.50000000000000000001', '0.50000000000000000002']

/** Migrates the JSON `text`. The reader has decimals at `a`, `b`, `c`, in `list`, and at `price` in `lines`. */
async function migrateJsonText(text, rule, options) {
  const lines = { type: 'array', items: { type: 'object', properties: { price: DECIMAL } } }
  const reader = asJson({ a: DECIMAL, b: DECIMAL, c: DECIMAL, list: { type: 'array', items: DECIMAL }, lines })
  const versions = [asJson({}), withMigrations(reader, createMigration('UPGRADE', undefined, rule))]
  const { encode, decode } = await setUpContract(versions, { connectTypes: true, ...options })
  const header = (await encode({}, { version: 1 })).subarray(0, 5)
  return decode(Buffer.concat([header, Buffer.from(text)]), 2)
}

test('JSON decimals that share a double keep their own digits', async () => {
  const lines = `[{"id":1,"price":${HIGH}},{"id":2,"price":${LOW}},{"id":3,"price":0.5}]`
  const text = `{"a":${LOW},"b":${HIGH},"c":0.5,"lines":${lines}}`
  for (const [expr, expected] of [
    ["$ ~> |$|{}, 'lines'|", { a: LOW, b: HIGH, c: HALF }],
    ["{'a': b, 'b': c, 'c': a}", { a: HIGH, b: HALF, c: LOW }],
    ["($swap := function($x, $y) { {'a': $y, 'b': $x} }; $swap(a, b))", { a: HIGH, b: LOW }],
    ["{'list': $reverse(lines.price)}", { list: [HALF, LOW, HIGH] }],
    ["{'list': lines^(>id).price, 'a': lines[id = 2].price}", { list: [HALF, LOW, HIGH], a: LOW }],
    ["{'a': a, 'isEqual': a = b, 'text': $string(b), 'sum': a + b}", { a: LOW, isEqual: true, text: '0.5', sum: 1 }],
  ])
    assert.deepEqual(await migrateJsonText(text, { expr }), expected, expr)
})

test('a computed number does not get the digits of a decimal with the same double', async () => {
  const expr = "{'a': a, 'b': $round(a, 2), 'c': 0.5}"
  assert.deepEqual(await migrateJsonText(`{"a":${LOW}}`, { expr }), { a: LOW, b: HALF, c: HALF })
})

test('a decimal whose double is an integer keeps its digits', async () => {
  const a = '1.00000000000000000001'
  assert.deepEqual(await migrateJsonText(`{"b":${a}}`, { expr: "{'a': b}" }), { a })
})

test('a rule fails if its result does not identify one of the decimals that share a double', async () => {
  const promise = migrateJsonText(`{"list":[${LOW},${HIGH}]}`, { expr: "{'list': [$distinct(list)]}" })
  await assertRuleError(promise, { message: /same double/ })
})

test('a decimal that a migration executor leaves unchanged keeps its digits', async () => {
  const rules = { executors: { EDIT: (row) => ({ ...row, c: row.c / 2 }) } }
  const migrated = await migrateJsonText(`{"a":${LOW},"b":${HIGH},"c":${LOW}}`, { type: 'EDIT' }, { rules })
  assert.deepEqual(migrated, { a: LOW, b: HIGH, c: '0.25000000000000000000' })
})

test('a migration keeps lone surrogates, and does not repair invalid UTF-8', async () => {
  const value = { text: 'a\ud800', '\udc00': 1, '\udc01': 2 }
  assert.deepEqual(await migrateJson("$merge([$, {'moved': text}])", value), { ...value, moved: value.text })
  await assert.rejects(migrateJsonText(Buffer.from('{"text":"\xff"}', 'latin1'), { expr: '$' }), DecodeError)
})

test('a Protobuf timestamp after the year 9999 is migrated unchanged', async () => {
  const [writer, reader] = ['', 'int32 count = 2;'].map((added) =>
    asProtobuf(`import "google/protobuf/timestamp.proto"; message Row { google.protobuf.Timestamp at = 1; ${added} }`),
  )
  const { encode, decode } = await setUpMigration(writer, reader, "{'at': at}")
  const frame = await encode({ at: { seconds: 1_700_000_000_000, nanos: 0 } }, { version: 1 })
  assert.deepEqual((await decode(frame, 2)).at, (await decode(frame, 1)).at)
})

test('regular expressions and times agree with the reference implementation', async () => {
  const value = { text: 'Straße\u00a0é ١2/x', micros: 1_700_000_000_123_456 }
  const patterns = String.raw`\w \W \d \D \s \S [\w.-]+ [^\d\s] e\b \Bé \/ [a&&b]`.split(' ')
  const picture = "'[H01]:[m01][Z]'"
  for (const operation of [
    ...patterns.map((pattern) => `$replace(text, /${pattern}/, '*')`),
    String.raw`$replace(text, /(\w)(\W)/i, '$2$1')`,
    '$fromMillis(micros / 1000)',
    '$fromMillis(-1.5)',
    'micros / 1000 ~> $fromMillis()',
    'micros / 1000 ~> $fromMillis',
    '$fromMillis(missing)',
    ...['-0330', '-0130', '-0500', '+0530'].map((zone) => `$fromMillis(0, ${picture}, '${zone}')`),
    "$now('[Z]', '-0930')",
    '(micros / 1000).$fromMillis()',
    `($format := $fromMillis; $format(1.5, ${picture}, '-0330'))`,
    "($format := $now; $format('[Z]', '-0930'))",
    '($fromMillis := function($time) { $time }; $fromMillis(1.5))',
    `$map([0, 1.5], $fromMillis(?, ${picture}, '-0330')) ~> $join(' ')`,
    "$map(['-0330'], $fromMillis(0, '[H01] [Z0]', ?))",
    '($format := $fromMillis; (micros / 1000).$format())',
    "($number ~> $fromMillis)('1.5')",
    "$fromMillis(0, missing, '-0330')",
    '$length($now())',
    `$eval("$fromMillis(1.5, ${picture}, '-0330')")`,
    `$map(["$now('[Z0]', '-0930')"], function($text) { $eval($text) })`,
    `$eval("$pad('a', 3)") & 'a'.$pad(-3, '0') & $fromMillis(0, ${picture}, '-0330') & $length($now())`,
    `$eval('1') & (micros / 1000).$fromMillis() & (0 ~> $fromMillis('[Z0]', '-0330')) & $map([0], $fromMillis(?, '[Y]'))`,
    `($pad := function($text) { $text & '!' }; $eval("$pad('a')"))`,
    `(micros / 1000).$fromMillis(${picture}, '-0330')`,
    "(micros / 1000).{'time': $fromMillis()}.time",
    `micros / 1000 ~> $fromMillis(${picture})`,
    ...['-0330', '-0500', '+0530', '0000'].flatMap((zone) => [
      `$fromMillis(0, '[H01] [Z0] [z00] [Z0t] [Z0000]', '${zone}')`,
      `0 ~> $fromMillis('[Z0]', '' & '${zone}')`,
    ]),
  ]) {
    const expr = `{'result': ${operation}}`
    assert.deepEqual(await migrateJson(expr, value), { ...(await jsonata(expr).evaluate(value)) }, expr)
  }
})

test('a regular expression with a lookahead is refused by name', async () => {
  await assertRuleError(migrateJson("{'card': $replace(card, /.(?=.{4})/, '*')}", { card: 'secret' }), {
    message: /unsupported regular expression \/\.\(\?=/,
  })
})

test("a Protobuf field converts between the scalar types that Java's JSON parser converts", async () => {
  const createSchema = (type) => asProtobuf(`message Reading { ${type} value = 1; }`)
  const migrate = (writer, reader, value) => migrateValue(createSchema(writer), createSchema(reader), '$', { value })
  for (const [writer, reader, value, expected] of [
    ['int64', 'double', 5, 5],
    ['uint64', 'float', 0, 0],
    ['int64', 'double', 2n ** 60n, 2 ** 60],
    ['string', 'double', '-1.5e3', -1500],
    ['string', 'bool', 'true', true],
    ['int32', 'string', -5, '-5'],
    ['bool', 'string', false, 'false'],
    ['string', 'int64', '1e3', 1000],
    ['string', 'uint32', '12.00', 12],
    ['string', 'int64', '9007199254740993.0', 2n ** 53n + 1n],
    ['double', 'string', 1.5, '1.5'],
    ['double', 'string', -0.0001, '-1.0E-4'],
    ['double', 'string', 12345678.5, '1.23456785E7'],
    ['double', 'string', 3, '3.0'],
    ['double', 'string', 0, '0.0'],
    ['double', 'string', -0, '-0.0'],
    ['double', 'string', 1e21, '1.0E21'],
    ['double', 'string', Number.NaN, 'NaN'],
    ['double', 'string', -Infinity, '-Infinity'],
    ['float', 'string', 1e10, '1.0E10'],
    ['repeated int32', 'int32', [7], 7],
    ['repeated int32', 'optional string', [7], '7'],
    ['int64', 'enum Level { LOW = 0; HIGH = 1; } Level', 1, 1],
  ]) {
    assert.deepEqual(await migrate(writer, reader, value), { value: expected }, `${writer} to ${reader}`)
  }
  for (const [reader, value] of [
    ['double', ''],
    ['double', 'inf'],
    ['double', '1e999'],
    ['bool', 'yes'],
    ['int32', '1.5'],
    ['int32', '1_0'],
    ['int64', '1e999'],
  ]) {
    await assertRuleError(migrate('string', reader, value), { message: /does not convert/ })
  }
})

test('a Protobuf string has a fraction only for a double that the expression moves, as in Java', async () => {
  const [writer, reader] = [
    'double level = 1; int32 count = 2;',
    'repeated string texts = 1; google.protobuf.StringValue wrapped = 2; double copy = 3;',
  ].map((fields) => asProtobuf(`import "google/protobuf/wrappers.proto"; message Reading { ${fields} }`))
  const expr = "{'texts': [level, count, 3, $round(level), level * 2], 'wrapped': level, 'copy': level}"
  assert.deepEqual(await migrateValue(writer, reader, expr, { level: 3, count: 3 }), {
    texts: ['3.0', '3', '3', '3', '6'],
    wrapped: { value: '3.0' },
    copy: 3,
  })
})

test('the key of a Protobuf field is its json_name', async () => {
  for (const key of ['uid', 'user_id']) {
    const schemas = ['int32 old = 2;', 'int32 total = 3;'].map((field) =>
      asProtobuf(`message User { int32 user_id = 1 [json_name = "${key}"]; ${field} }`),
    )
    const migrate = (changes) => migrateValue(...schemas, `$merge([$, ${changes}])`, { userId: 5, old: 7 })
    assert.deepEqual(await migrate(`{'total': ${key} + old}`), { userId: 5, total: 12 })
    assert.deepEqual(await migrate(`{'${key}': old}`), { userId: 7, total: 0 })
    await assert.rejects(migrate("{'userId': old}"), /is set under both/)
  }
})

describe('an Avro field that changes its logical type', () => {
  const PRICE = { type: 'bytes', logicalType: 'decimal', precision: 20, scale: 2 }
  const createSchema = (name, type) => asAvro(createAvroRecord('Sale', { [name]: type }))
  const createTimestamp = (unit) => ({ type: 'long', logicalType: `timestamp-${unit}` })

  /** Migrates `value` from the field `a` of type `writer` to the field `b` of type `reader`, with `operation`. */
  async function migrateField(writer, reader, value, operation = 'a', options = { logicalTypes: true }) {
    const schemas = [createSchema('a', writer), createSchema('b', reader)]
    return (await migrateValue(...schemas, `{'b': ${operation}}`, { a: value }, options)).b
  }

  /** Migrates `value` from the record with the fields `writer` to the one with the fields `reader`, with `executor`. */
  async function migrateWithExecutor(writer, reader, value, executor) {
    const [first, second] = [writer, reader].map((fields) => asAvro(createAvroRecord('Sale', fields)))
    const { encode, decode } = await setUpContract(
      [first, withMigrations(second, createMigration('UPGRADE', undefined, { type: 'EDIT' }))],
      { logicalTypes: true, rules: { executors: { EDIT: executor } } },
    )
    return decode(await encode(value, { version: 1 }), 2)
  }

  test('a string or a number becomes the decimal with its value', async () => {
    for (const [writer, value, expected, operation] of [
      ['string', '1.25', '1.25'],
      ['string', '-7', '-7.00'],
      ['string', '123456789012345678.9', '123456789012345678.90'],
      ['double', 0.1, '0.10'],
      ['long', 2n ** 53n + 1n, '9007199254740993.00'],
      ['long', 1999, '19.99', 'a / 100'],
    ])
      for (const reader of [PRICE, ['null', { ...PRICE, type: 'fixed', name: 'Price', size: 9 }]])
        assert.equal(await migrateField(writer, reader, value, operation), expected)
  })

  test('a wrapped string becomes the decimal with its value', async () => {
    assert.equal(await migrateField(['string', 'bytes'], PRICE, { string: '5' }), '5.00')
  })

  test('a value that has no exact decimal fails the rule', async () => {
    for (const [writer, value, message, operation] of [
      ['string', 'free', /\/b: expected a decimal, got a string that is not a number/],
      ['string', '', /not a number/],
      ['string', '1.255', /does not fit precision 20 and scale 2/],
      ['string', ' 1.25', /computed string/, '$trim(a)'],
      ['int', 5, /computed string/, '$string(a)'],
      ['string', '123456789012345.67', /may have been rounded/, '$number(a)'],
      ['double', 1e17, /may have been rounded/],
    ])
      await assertRuleError(migrateField(writer, PRICE, value, operation), { message })
  })

  test('a decimal whose bytes are ASCII digits keeps its value', async () => {
    // The bytes of these decimals are the strings '1' and '1.2'.
    for (const value of ['0.49', '32230.90']) {
      for (const operation of ['a', '$eval($string($)).a'])
        assert.equal(await migrateField(PRICE, PRICE, value, operation), value)
    }
  })

  test('an executor receives and returns a decimal as its digits', async () => {
    // The bytes of 0.53 are the string '5'.
    const migrate = (reader, executor) => migrateWithExecutor({ a: PRICE }, reader, { a: '0.53' }, executor)
    assert.deepEqual(await migrate({ b: PRICE }, () => ({ b: '5' })), { b: '5.00' })
    const reader = { b: { ...PRICE, scale: 3 }, text: 'string' }
    assert.deepEqual(await migrate(reader, ({ a }) => ({ b: a, text: `${a}!` })), { b: '0.530', text: '0.53!' })
    assert.deepEqual(await migrate({ a: 'bytes' }, (row) => row), { a: Buffer.of(53) })
    await assertRuleError(
      migrate({ b: PRICE }, () => ({ b: 'free' })),
      { message: /not a number/ },
    )
  })

  test('bytes and strings that an executor leaves unchanged keep their type', async () => {
    const [writer, reader] = [
      { a: 'bytes', text: 'string' },
      { a: PRICE, text: 'bytes' },
    ]
    const migrate = (executor) => migrateWithExecutor(writer, reader, { a: Buffer.of(53), text: 'é' }, executor)
    assert.deepEqual(await migrate((row) => row), { a: '0.53', text: Buffer.from('é') })
    const promise = migrateWithExecutor({ old: 'bytes' }, { a: PRICE }, { old: Buffer.of(53) }, ({ old }) => ({
      a: old,
    }))
    await assertRuleError(promise, { message: /could be its digits or its bytes/ })
  })

  test('a number or a string prefers a union branch of its own type to a decimal', async () => {
    const reader = [PRICE, 'double', 'string']
    assert.equal(await migrateField('double', reader, 1.5, 'a', {}), 1.5)
    assert.equal(await migrateField('string', reader, '1.5', 'a', {}), '1.5')
  })

  test('a timestamp in another unit fails the rule, unless the expression converts it', async () => {
    const [millis, micros] = ['millis', 'micros'].map(createTimestamp)
    const time = '2024-10-04T12:00:00.123Z'
    const message = /\/b: expected timestamp-\w+, got a date or time of the message in another unit/
    await assertRuleError(migrateField(millis, ['null', micros], time), { message })
    await assertRuleError(migrateField(createTimestamp('nanos'), micros, time), { message })
    assert.equal(await migrateField(millis, micros, 1_700_000_000_000, 'a * 1000', {}), 1_700_000_000_000_000)
    assert.equal(await migrateField(millis, micros, 0, 'a', {}), 0)
    assert.deepEqual(await migrateField(millis, millis, time), new Date(time))
  })

  const DATE = { type: 'int', logicalType: 'date' }
  const TIME_MILLIS = { type: 'int', logicalType: 'time-millis' }
  const TIME_MICROS = { type: 'long', logicalType: 'time-micros' }
  const UNIT_ERROR = { message: /got a date or time of the message in another unit/ }

  test('a small count in another unit fails the rule, unless the expression converts it', async () => {
    for (const [writer, reader, conversion, expected] of [
      [TIME_MILLIS, TIME_MICROS, 'a * 1000', 5_000_000],
      [TIME_MICROS, ['null', TIME_MILLIS], 'a / 1000', 5],
      [DATE, createTimestamp('millis'), 'a * 86400000', 432_000_000_000],
      [createTimestamp('millis'), DATE, '$floor(a / 86400000)', 0],
      [createTimestamp('millis'), createTimestamp('micros'), 'a * 1000', 5_000_000],
    ]) {
      for (const operation of ['a', '($copy := a; [$copy][0])'])
        await assertRuleError(migrateField(writer, reader, 5000, operation, {}), UNIT_ERROR)
      assert.equal(await migrateField(writer, reader, 5000, conversion, {}), expected)
    }
    const [writer, reader] = [TIME_MILLIS, TIME_MICROS].map((items) => createSchema('a', { type: 'array', items }))
    await assertRuleError(migrateValue(writer, reader, '$', { a: [0, 7] }), UNIT_ERROR)
  })

  test('a count that only equals a count in another unit is accepted', async () => {
    const writer = asAvro(createAvroRecord('Sale', { a: TIME_MILLIS, b: TIME_MILLIS, day: DATE }))
    const reader = asAvro(createAvroRecord('Sale', { a: TIME_MICROS, b: TIME_MICROS, c: TIME_MICROS, day: DATE }))
    const expr = "$merge([$, {'a': a * 1000, 'b': b * 1000, 'c': 1000}])"
    const expected = { a: 1_000_000, b: 1000, c: 1000, day: 1000 }
    assert.deepEqual(await migrateValue(writer, reader, expr, { a: 1000, b: 1, day: 1000 }), expected)
  })

  test('a converted date may equal a time of day beyond 2^32, which must still be converted', async () => {
    const noon = 43_200_000_000
    const [writer, reader] = [DATE, createTimestamp('millis')].map((day) =>
      asAvro(createAvroRecord('Sale', { day, time: TIME_MICROS })),
    )
    const migrate = (operation) =>
      migrateValue(writer, reader, `{'day': ${operation}, 'time': time}`, { day: 500, time: noon })
    assert.deepEqual(await migrate('day * 86400000'), { day: noon, time: noon })
    await assertRuleError(migrate('time'), UNIT_ERROR)
  })

  test('an expression may leave the count -1 of an unknown time unconverted', async () => {
    const [millis, micros] = ['millis', 'micros'].map(createTimestamp)
    assert.equal(await migrateField(millis, micros, -1, 'a > 0 ? a * 1000 : a', {}), -1)
  })

  test('a count that an executor leaves in another unit fails the rule, and the executor runs once', async (t) => {
    const [writer, reader] = [TIME_MILLIS, TIME_MICROS].map((type) => ({ a: type, b: type }))
    const migrate = (executor) => migrateWithExecutor(writer, reader, { a: 1000, b: 1 }, executor)
    await assertRuleError(
      migrate((row) => row),
      UNIT_ERROR,
    )
    const convertTimes = t.mock.fn(({ a, b }) => ({ a: a * 1000, b: b * 1000 }))
    assert.deepEqual([await migrate(convertTimes), convertTimes.mock.callCount()], [{ a: 1_000_000, b: 1000 }, 1])
  })

  test('a UUID converts between its string and fixed forms', async () => {
    const text = { type: 'string', logicalType: 'uuid' }
    const fixed = { type: 'fixed', name: 'Id', size: 16, logicalType: 'uuid' }
    for (const id of ['41414141-4141-4141-4141-414141414141', '003e4567-e89b-12d3-a456-426614174000']) {
      assert.equal(await migrateField(fixed, text, id), id)
      assert.equal(await migrateField(text, fixed, id), id)
    }
  })
})
