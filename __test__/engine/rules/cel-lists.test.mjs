// Macros over a list in the message compare blocks of items at once. The results must be those of one item at a time.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import {
  asAvro,
  asJson,
  asProtobuf,
  assertConditionsHold,
  assertRuleError,
  createAvroRecord,
  createCondition,
  setUpContract,
  setUpRule,
} from '../../support/rule-schemas.mjs'

const LINE = createAvroRecord('Line', {
  qty: 'int',
  id: 'long',
  price: 'double',
  sku: 'string',
  gift: 'boolean',
  rank: ['null', 'int'],
})
const LINE_PROPERTIES = Object.fromEntries(LINE.fields.map(({ name }) => [name, {}]))
const SCHEMAS = {
  Avro: asAvro(
    createAvroRecord('Order', { lines: { type: 'array', items: LINE }, sizes: { type: 'array', items: 'int' } }),
  ),
  Protobuf: asProtobuf(`message Order { repeated Line lines = 1; repeated int32 sizes = 2; }
    message Line { int32 qty = 1; int64 id = 2; double price = 3; string sku = 4; bool gift = 5; optional int32 rank = 6; }`),
  JSON: asJson({ lines: { items: { properties: LINE_PROPERTIES } }, sizes: { type: 'array' } }),
}

function createOrder(lineCount, changeLine = () => {}) {
  const lines = Array.from({ length: lineCount }, (_, index) => ({
    qty: ((index * 7) % 11) - 3,
    id: index,
    price: (index % 13) / 4,
    sku: ['', 'a', 'é', 'b"'][index % 4],
    gift: index % 3 === 0,
    rank: index % 5,
    ...changeLine(index),
  }))
  return { lines, sizes: lines.map(({ qty }) => qty) }
}

/** The list, the CEL predicate on `x`, and the same predicate in JavaScript. */
const PREDICATES = [
  ['lines', 'x.qty > 0', (x) => x.qty > 0],
  ['lines', 'x.qty >= -3', (x) => x.qty >= -3],
  ['lines', 'x.qty <= 1.5', (x) => x.qty <= 1.5],
  ['lines', 'x.qty != 2u', (x) => x.qty !== 2],
  ['lines', 'x.id == 63', (x) => x.id === 63],
  ['lines', 'x.id > 1152921504606846984', (x) => x.id > 1152921504606846984n],
  ['lines', 'x.price < 2', (x) => x.price < 2],
  ['lines', '!(x.price >= 0.75)', (x) => !(x.price >= 0.75)],
  ['lines', 'x.price != 0.5', (x) => x.price !== 0.5],
  ['lines', "x.sku == 'é' || x.gift == true && x.rank < 2", (x) => x.sku === 'é' || (x.gift && x.rank < 2)],
  ['lines', "x.sku > 'a'", (x) => x.sku > 'a'],
  ['lines', 'x.sku != 1', () => true],
  ['sizes', 'x < 7', (x) => x < 7],
]

async function assertMacroResults(schema, order) {
  const expressions = PREDICATES.flatMap(([list, source, predicate]) => {
    const matchCount = order[list].filter(predicate).length
    return [
      `size(message.${list}.filter(x, ${source})) == ${matchCount}`,
      `message.${list}.all(x, ${source}) == ${matchCount === order[list].length}`,
      `message.${list}.exists(x, ${source}) == ${matchCount > 0}`,
      `message.${list}.exists_one(x, ${source}) == ${matchCount === 1}`,
    ]
  })
  await assertConditionsHold(schema, order, expressions)
}

const setUpCondition = (schema, expr) => setUpRule(schema, createCondition(expr))

for (const [format, schema] of Object.entries(SCHEMAS)) {
  test(`${format}: macros agree with JavaScript for lists of any length`, async () => {
    for (const lineCount of [0, 3, 4, 5, 64, 65, 128, 200]) await assertMacroResults(schema, createOrder(lineCount))
    const wideOrder = createOrder(100, (index) => index % 9 === 8 && { id: 2n ** 60n + BigInt(index) })
    await assertMacroResults(schema, wideOrder)
    const unusual = { sku: 'z'.repeat(40), price: format === 'JSON' ? 1e-7 : Number.NaN }
    await assertMacroResults(
      schema,
      createOrder(200, (index) => index === 150 && unusual),
    )
  })

  test(`${format}: all finds a single counterexample at any index`, async () => {
    const { encode } = await setUpCondition(schema, 'message.lines.all(x, x.qty < 100)')
    for (let invalidIndex = 0; invalidIndex < 200; invalidIndex++) {
      const order = createOrder(200, (index) => index === invalidIndex && { qty: 100 })
      await assertRuleError(encode(order), { message: /is false/ })
    }
  })

  test(`${format}: each compared item is charged to the cost limit`, async () => {
    // The inner predicate has four nodes, so 1,500 items cost 9 million units, and 1,600 items over 10 million.
    const { encode } = await setUpCondition(schema, 'message.lines.all(a, message.lines.all(b, b.qty < 100))')
    await assert.doesNotReject(encode(createOrder(1500)))
    await assertRuleError(encode(createOrder(1600)), { message: /cost limit/ })
  })
}

test('an item that cannot be compared fails the rule', async () => {
  const cases = [
    [SCHEMAS.Avro, null, /ordering is not defined/],
    [SCHEMAS.JSON, 'text', /ordering is not defined/],
    [SCHEMAS.JSON, undefined, /no such field/],
  ]
  for (const [schema, rank, message] of cases) {
    const { encode } = await setUpCondition(schema, 'message.lines.all(x, x.rank >= 0)')
    await assertRuleError(encode(createOrder(100, (index) => index === 70 && { rank })), { message })
  }
})

test('a JSON write condition reads each value as a read condition does', async () => {
  const cases = [
    [3, 'type(x) == int && x == 3'],
    [2.5, 'type(x) == double && x == 2.5'],
    [1e-7, 'type(x) == double && x > 0'],
    [-0, 'x == 0'],
    [2 ** 53 - 1, 'x == 9007199254740991'],
    [1e21, 'type(x) == double'],
    [2n ** 63n, 'type(x) == uint'],
    [JSON.rawJSON('1.0'), 'type(x) == double'],
    [new Date(0), "x.startsWith('1970-01-01T')"],
    ['é"\n', String.raw`x == 'é"\n'`],
    ['x'.repeat(100_000), 'size(x) == 100000'],
    [null, 'x == null'],
    [false, 'x == false'],
    [[[], [1, [true]], undefined], 'x == [[], [1, [true]], null]'],
    [{ known: { known: 1 }, values: undefined }, "x == {'known': {'known': 1}} && !has(x.values)"],
    [{ known: 1, undeclared: 2 }, "x.map(key, key) == ['known', 'undeclared']"],
  ]
  for (const [value, predicate] of cases) {
    const rule = createCondition(`size(message.values) == 1 && message.values.all(x, ${predicate})`, {
      mode: 'WRITEREAD',
    })
    const { encode, decode } = await setUpContract({ ...asJson({ values: {}, known: {} }), rules: [rule] })
    await assert.doesNotReject(decode(await encode({ values: [value] })), predicate)
  }
})
