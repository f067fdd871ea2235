// JSONata on integers that a double does not hold.

import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import jsonata from 'jsonata'
import {
  asAvro,
  asJson,
  asProtobuf,
  assertRuleError,
  createAvroRecord,
  migrateJson,
  migrateValue,
  setUpMigration,
} from '../../support/rule-schemas.mjs'

const WIDE = 2n ** 60n
const INTEGERS = [-(10n ** 18n), -(2n ** 53n) - 1n, -10n, -9n, 0n, 9n, 10n, 2n ** 53n, 2n ** 53n + 1n, 10n ** 16n]
INTEGERS.push(WIDE, WIDE + 1n, 2n ** 63n - 1n)

/** Each schema has the integers `a` and `b`, the integer list `ids`, and the string `text`. */
const SCHEMAS = {
  Avro: asAvro(
    createAvroRecord('Row', { a: 'long', b: 'long', ids: { type: 'array', items: 'long' }, text: 'string' }),
  ),
  Protobuf: asProtobuf('message Row { int64 a = 1; int64 b = 2; repeated int64 ids = 3; string text = 4; }'),
  JSON: asJson({ a: { type: 'integer' }, b: { type: 'integer' }, ids: { items: { type: 'integer' } } }),
}

for (const [format, schema] of Object.entries(SCHEMAS)) {
  /** Returns a function that migrates a row with the JSONata object `update`. */
  async function setUpUpdate(update) {
    const { encode, decode } = await setUpMigration(schema, schema, `$merge([$, ${update}])`)
    return async (row) => decode(await encode({ a: 0, b: 0, ids: [], text: '', ...row }, { version: 1 }), 2)
  }
  const evaluateText = async (expr, row) => (await (await setUpUpdate(`{'text': $string(${expr})}`))(row)).text

  describe(format, () => {
    test('comparisons of 64-bit integers agree with bigint comparisons', async () => {
      const migrate = await setUpUpdate("{'text': $string([a < b, a <= b, a = b, a != b, a >= b, a > b, a in [b]])}")
      for (const a of INTEGERS) {
        for (const b of INTEGERS) {
          const expected = [a < b, a <= b, a === b, a !== b, a >= b, a > b, a === b]
          assert.deepEqual(JSON.parse((await migrate({ a, b })).text), expected, `${a} and ${b}`)
        }
      }
    })

    test('sorting is numeric and exact', async () => {
      const ids = INTEGERS.map((_, index) => INTEGERS[(index * 12 + 5) % INTEGERS.length])
      for (const [expr, expected] of [
        ['$sort(ids)', INTEGERS],
        ['ids ~> $sort()', INTEGERS],
        ['ids^($)', INTEGERS],
        ["ids.{'id': $}^(>id).id", INTEGERS.toReversed()],
        ['$sort(ids, function($x, $y) { $x < $y })', INTEGERS.toReversed()],
        ['[$min(ids), $max(ids)]', [INTEGERS[0], INTEGERS.at(-1)]],
      ]) {
        const migrated = await (await setUpUpdate(`{'ids': ${expr}}`))({ ids })
        assert.deepEqual(migrated.ids.map(BigInt), expected, expr)
      }
    })

    test('literals, conversions and arithmetic use every digit', async () => {
      const row = { a: WIDE + 1n, b: WIDE, ids: [1_700_000_000_123_999_999n] }
      for (const [expr, expected] of [
        [
          `[a = ${WIDE + 1n}, a = ${WIDE}, a > ${WIDE}, a > -${WIDE}, b in [1, ${WIDE}]]`,
          '[true,false,true,true,true]',
        ],
        [`[a > 0, a > 1e18, a > '99', a = '${WIDE + 1n}', a = missing]`, '[true,true,true,true,false]'],
        ['[$number(a) = $number(b), $number($string(a)) > b]', '[false,true]'],
        ['[a - b, a % 16, $floor($number(ids[0]) / 1e6)]', '[1,1,1700000000123]'],
        ["'#' & a & a.$string()", `#${WIDE + 1n}${WIDE + 1n}`],
        ['$type(a)', format === 'Protobuf' ? 'string' : 'number'],
        ["$eval('[1]')", '[1]'],
      ])
        assert.equal(await evaluateText(expr, row), expected, expr)
    })

    test('an operation that cannot be exact fails the rule', async () => {
      for (const expr of [
        'a + 1',
        '-a',
        '$number(a) * 1',
        'a > $power(2, 60)',
        '$sum([a, b])',
        "$parseInteger($string(a), '0')",
        "$eval('a < b')",
      ])
        await assertRuleError(evaluateText(expr, { a: WIDE + 1n, b: WIDE }), { message: /beyond 2\^53/ })
    })
  })
}

test('JSON integers are compared exactly past 64 bits, and in any notation', async () => {
  const value = { a: 10n ** 30n + 1n, b: 10n ** 30n, c: JSON.rawJSON('1.0e18'), d: 10n ** 18n }
  assert.deepEqual(await migrateJson("{'results': [a > b, a = b, b > d, c < d]}", value), {
    results: [true, false, true, false],
  })
  assert.deepEqual(await migrateJson("{'count': $count([1, 2][$$.d])}", value), { count: 0 })
  assert.deepEqual(await migrateJson("{'isEqual': c = d}", value), { isEqual: true })
  for (const expr of ['$string($)', '$string()', '[a] ~> $string(true)', '$map([$], $string)', "'' & [a]"])
    await assertRuleError(migrateJson(`{'text': ${expr}}`, value), { message: /cannot be converted to a string/ })
})

test('$number moves a wide Protobuf integer to a double field', async () => {
  const [writer, reader] = ['int64', 'double'].map((type) => asProtobuf(`message Row { ${type} a = 1; }`))
  assert.deepEqual(await migrateValue(writer, reader, "{'a': $number(a)}", { a: WIDE }), { a: 2 ** 60 })
})

test('a wide integer does not change the result for the other values', async () => {
  const lines = [
    { sku: 'b', qty: 2, tags: ['x'] },
    { sku: '10', qty: 1, tags: [] },
    { sku: '9', qty: 2 },
  ]
  const order = { limit: 1, large: 1e30, text: '12', lines }
  for (const operand of [
    'lines[qty > $$.limit].sku',
    'lines[qty > %.limit].(sku & %.text)',
    'lines@$line.$$.lines@$other[$line.qty = $other.qty].($line.sku & $other.sku)',
    'lines#$index[$index >= $$.limit].(-qty)',
    'lines^(>qty, sku).sku',
    'lines^(tags[0]).sku',
    'lines^(sku)[0].qty',
    'lines[$$.limit - 2].sku',
    "[lines[tags].sku, lines[$$.limit].sku, lines[[0..1]].sku, lines[$exists(tags)].sku, $parseInteger(text, '0')]",
    'lines{$string(qty): $count(sku) * 2}',
    '[$sort(lines.sku), $sort(lines.qty), $sort(limit), $max(lines.qty), $min(missing)]',
    '[$map(lines.qty, $string), $map([text], $number), text.$number(), text ~> $number(), $string(missing)]',
    '[$string(lines[0], true), limit ~> $string, $type(lines), $type(missing), $number(true)]',
    "[large = 1e30, large > 1e29, large / 1e30, 1e30, text = 1e30, lines[0] = lines[0], 'b' in lines.sku]",
    '[missing < limit, missing + limit, limit != missing, text & missing & lines.qty]',
    '($count := function($n) { $n <= $$.limit ? $n : $count($n - 1) }; $count(2000))',
    "$ ~> |lines[qty > $$.limit]|{'qty': qty / 4}, 'tags'| ~> $lookup('lines')",
  ]) {
    // The first test rewrites the comparisons of the expression, and the second one its arithmetic too.
    for (const isOrdered of ['limit < large', 'id > 0']) {
      const expr = `($input := $; {'result': ${operand}, 'isOrdered': ${isOrdered}})`
      const expected = JSON.parse(JSON.stringify(await jsonata(expr).evaluate({ ...order, id: 1 })))
      assert.deepEqual(await migrateJson(expr, { ...order, id: WIDE }), expected, expr)
    }
  }
})
