import assert from 'node:assert/strict'
import { test } from 'node:test'
import { SchemaValidationError } from 'schemawire'
import { Random } from '../../../bench/workloads/random.mjs'
import { collectIssues, createJsonCodec, DRAFTS } from '../../support/json.mjs'

const INEXACT = 9007199254740993n
const LIMIT_CHECKS = {
  minimum: (value, limit) => value >= limit,
  maximum: (value, limit) => value <= limit,
  exclusiveMinimum: (value, limit) => value > limit,
  exclusiveMaximum: (value, limit) => value < limit,
  multipleOf: (value, limit) => value % limit === 0n,
}
const createBranch = (kind, n) => ({ properties: { kind: { const: kind }, n }, required: ['kind'] })
const listKeywords = (action) => collectIssues(action).map((issue) => issue.keyword)
const listPaths = (action) => collectIssues(action).map((issue) => issue.instancePath)

test('an integer past 2^53 is a bigint, past 64 bits too', async () => {
  const values = [INEXACT, 2n ** 53n, -(2n ** 63n), -(2n ** 63n) - 1n, 2n ** 64n - 1n, 2n ** 64n, -(10n ** 999n) - 1n]
  for (const items of [{}, { type: 'integer' }]) {
    const { decode, encode } = await createJsonCodec({ items })
    assert.equal(encode(values), `[${values}]`)
    assert.deepEqual(decode(`[${values}]`), values)
    assert.deepEqual(decode('[9007199254740991,1e18,1e30,18446744073709551616.0]'), [2 ** 53 - 1, 1e18, 1e30, 2 ** 64])
  }
})

test('an integer with more than 1,000 digits is rejected in both directions', async () => {
  const { decode, encode } = await createJsonCodec({})
  assert.deepEqual(
    listPaths(() => encode({ list: [1, 10n ** 1000n] })),
    ['/list/1'],
  )
  assert.throws(() => decode(`[${10n ** 1000n}]`), { name: 'DecodeError', offset: 6 })
})

test('an integer decodes to a double where the type is number', async () => {
  const branch = (kind) => ({ properties: { kind: { const: kind }, n: { type: 'number' }, i: { type: 'integer' } } })
  for (const schema of [branch('a'), { oneOf: [branch('a'), branch('b')] }]) {
    const { decode } = await createJsonCodec(schema)
    assert.deepEqual(decode(`{"kind":"a","n":${INEXACT},"i":${INEXACT}}`), { kind: 'a', n: 2 ** 53, i: INEXACT })
    assert.equal(decode(`{"kind":"a","n":${10n ** 20n}}`).n, 1e20)
  }
})

test('a bigint that a number would round is rejected with its path, even without validation', async () => {
  const schema = { properties: { 'a/b': { items: { additionalProperties: { type: 'number' } } } } }
  for (const options of [{}, { jsonValidateSend: false }, { jsonAjvOptions: { useDefaults: true } }]) {
    const { encode } = await createJsonCodec(schema, options)
    for (const n of [INEXACT, -INEXACT, 10n ** 30n, 10n ** 400n]) {
      const value = { text: '{"[,', id: INEXACT, 'a/b': [{}, { exact: 2n ** 70n, 'n"': n }] }
      assert.deepEqual(
        listPaths(() => encode(value)),
        ['/a~1b/1/n"'],
      )
    }
    assert.equal(encode({ 'a/b': [{ n: 2n ** 60n }] }), `{"a/b":[{"n":${2n ** 60n}}]}`)
  }
  const { encode } = await createJsonCodec({ type: 'number' })
  assert.equal(encode(JSON.rawJSON(String(INEXACT))), String(INEXACT))
})

test('a bigint is decoded exactly or rejected on encoding, under any alternatives', async () => {
  const random = new Random(11)
  const types = [{}, { type: 'number' }, { type: 'integer' }, { type: ['integer', 'number'] }]
  const counts = { exact: 0, rejected: 0 }
  for (const [first, second] of types.flatMap((one) => types.map((other) => [one, other]))) {
    const schemas = [
      { properties: { n: { anyOf: [first, second] } } },
      { anyOf: [{ properties: { n: first } }, { properties: { n: second } }] },
      { oneOf: [createBranch(1, first), createBranch(2, second)] },
    ]
    for (const schema of schemas) {
      const { encode, decode } = await createJsonCodec(schema)
      for (let round = 0; round < 12; round++) {
        // The padding puts the discriminator beyond the lookahead of the decoder, of the encoder, or of neither.
        const padding = random.pick(['', 'x'.repeat(9000), Array(1500).fill(1)])
        const value = { padding, n: random.pick([INEXACT, 10n ** 30n + 1n]), kind: random.pick([1, 2, 1n]) }
        let text
        const paths = listPaths(() => {
          text = encode(value)
        })
        if (text === undefined) assert.deepEqual(paths, ['/n'])
        else assert.equal(decode(text).n, value.n, JSON.stringify(schema))
        counts[text === undefined ? 'rejected' : 'exact']++
      }
    }
  }
  assert.ok(counts.exact > 100 && counts.rejected > 100)
})

test('a large integer is validated exactly', async () => {
  const codec = await createJsonCodec('{"type":"integer","maximum":9007199254740992}')
  assert.ok(codec.accepts('9007199254740992'))
  assert.ok(!codec.accepts(String(INEXACT)))
  assert.throws(() => codec.encode(INEXACT), SchemaValidationError)
})

test('bounds and multipleOf are exact past 64 bits, as in bigint arithmetic', async () => {
  const magnitudes = [3n, 2500n, 2n ** 63n, 2n ** 64n - 1n, 2n ** 64n + 1n, 10n ** 20n, 10n ** 36n - 1n]
  for (const [keyword, check] of Object.entries(LIMIT_CHECKS)) {
    const limits = keyword === 'multipleOf' ? magnitudes : [0n, 2n ** 128n - 1n, ...magnitudes.flatMap((n) => [n, -n])]
    for (const limit of limits) {
      const codec = await createJsonCodec(`{"items":{"${keyword}":${limit}}}`)
      const centers = [limit, -limit, limit * 10n ** 25n, -limit * 7n ** 40n, 10n ** 400n]
      const values = centers.flatMap((n) => [n - 1n, n, n + 1n]).filter((n) => n >= 2n ** 64n || n < -(2n ** 63n))
      for (const value of values) {
        const expected = check(value, limit) ? [] : [keyword]
        for (const action of [() => codec.encode([value]), () => codec.decode(`[${value}]`)])
          assert.deepEqual(listKeywords(action), expected, `${value} under ${keyword} ${limit}`)
      }
    }
  }
})

test('an integer past 64 bits leaves the issues of the other numbers unchanged', async () => {
  const prefixItems = [{ minimum: 1 }, { exclusiveMaximum: 0.5 }, { multipleOf: 0.01 }, { multipleOf: 0.01 }]
  prefixItems.push({ const: true }, { enum: ['a', null] })
  const { encode } = await createJsonCodec({ prefixItems })
  const expected = collectIssues(() => encode([0, 0.5, 19.99, 19.999, false, 'b']))
  assert.equal(expected.length, 5)
  assert.deepEqual(
    collectIssues(() => encode([0, 0.5, 19.99, 19.999, false, 'b', 10n ** 30n])),
    expected,
  )
})

test('draft 4 bounds, const, enum and uniqueItems are exact past 64 bits', async () => {
  const limit = 10n ** 30n
  const bounded = await createJsonCodec(`{"$schema":"${DRAFTS.draft4}","maximum":1e30,"exclusiveMaximum":true}`)
  assert.deepEqual([limit - 1n, limit].map(String).map(bounded.accepts), [true, false])
  const listed = await createJsonCodec(`{"prefixItems":[{"enum":[true,${limit + 1n}]},{"const":{"a":[1e30]}}]}`)
  assert.ok(listed.accepts(`[${limit + 1n},{"a":[${limit}]}]`))
  assert.deepEqual(
    listKeywords(() => listed.encode([limit + 2n, { a: [limit - 1n] }])),
    ['enum', 'const'],
  )
  const { accepts } = await createJsonCodec({ uniqueItems: true })
  assert.deepEqual([`[${limit},${limit + 1n}]`, `[${limit},1.0e30]`].map(accepts), [true, false])
})

test("a large integer decodes to a string and encodes from a string with int64: 'string'", async () => {
  const schema = { prefixItems: [{ type: 'string' }], items: { type: 'integer' } }
  const codec = await createJsonCodec(schema, { int64: 'string' })
  const text = `["${INEXACT}",${-INEXACT},7,${10n ** 30n}]`
  assert.deepEqual(codec.decode(text), [`${INEXACT}`, `${-INEXACT}`, 7, `${10n ** 30n}`])
  assert.equal(codec.encode(codec.decode(text)), text)
  for (const item of ['7', '1e30'])
    assert.deepEqual(
      listPaths(() => codec.encode(['', item])),
      ['/1'],
    )
})

test('the discriminator determines the type of a large integer, with escapes in the discriminator too', async () => {
  const { decode } = await createJsonCodec({ oneOf: [createBranch('é', {}), createBranch(2, { type: 'number' })] })
  assert.equal(decode(`{"caf\\u00e9":1,"k\\u0069nd":"\\u00e9","n":${INEXACT}}`).n, INEXACT)
  assert.equal(decode(`{"kind":2,"n":${INEXACT}}`).n, 2 ** 53)
})

test('number types are unchanged when discriminator cases exceed the planning budget', async () => {
  const names = Array.from({ length: 300 }, (_, index) => `f${index}`)
  const properties = Object.fromEntries(names.map((name) => [name, { type: 'string' }]))
  properties.a = { properties: { b: { properties: { n: { type: 'number' } } } } }
  const allOf = names.map((name, code) =>
    JSON.parse(`{"if":{"properties":{"code":{"const":${code}}}},"then":{"required":["${name}"]}}`),
  )
  const { decode } = await createJsonCodec({ properties, allOf })
  for (const code of [-1, 0, 299])
    assert.equal(decode(`{"code":${code},"f0":"","f299":"","a":{"b":{"n":${INEXACT}}}}`).a.b.n, 2 ** 53)
})

test('each limit is exact near the 53-bit and 64-bit boundaries, in any notation', async () => {
  const centers = [2n ** 53n, -(2n ** 63n), 2n ** 63n, 2n ** 64n, 10n ** 45n]
  const listNeighbors = (center) => [center - 1n, center, center + 1n]
  for (const [keyword, check] of Object.entries({ ...LIMIT_CHECKS, const: (value, limit) => value === limit })) {
    for (const center of centers.filter((center) => keyword !== 'multipleOf' || center > 0n)) {
      const limits = [...listNeighbors(center), 3n].flatMap((limit) => ['', '.0'].map((suffix) => [limit, suffix]))
      // The limits share one schema, in which several of them round to the same double.
      const properties = limits.map(([limit, suffix], index) => `"p${index}":{"${keyword}":${limit}${suffix}}`)
      const { accepts } = await createJsonCodec(`{"properties":{${properties}}}`)
      for (const [index, [limit, suffix]] of limits.entries()) {
        for (const value of [...listNeighbors(center), limit * 3n, 0n, 5n]) {
          for (const text of [`${value}`, `${value}.0`, `${value}e0`])
            assert.equal(accepts(`{"p${index}":${text}}`), check(value, limit), `${text}, ${keyword} ${limit}${suffix}`)
        }
      }
    }
  }
})

test('enum, alternatives and name patterns use the exact numbers of their own subschema', async () => {
  const [first, second, third] = [1n, 2n, 3n].map((offset) => 10n ** 30n + offset)
  const { accepts } = await createJsonCodec(`{
    "properties": {
      "listed": {"enum": [${first}, ${second}, {"a": [${first}, 0.5, "b"]}], "default": ${third}},
      "either": {"oneOf": [{"$ref": "#/$defs/first"}, {"const": ${second}}]},
      "other": {"not": {"const": ${-(2n ** 63n) - 1n}}}
    },
    "patternProperties": {"^(?=x)": {"maximum": ${first}}},
    "$defs": {"first": {"const": ${first}}}
  }`)
  for (const [name, valid, invalid] of [
    ['listed', second, third],
    ['listed', `{"a":[${first},0.50,"b"]}`, `{"a":[${second},0.5,"b"]}`],
    ['either', first, third],
    ['other', -(2n ** 63n), -(2n ** 63n) - 1n],
    ['x', first, second],
  ])
    assert.deepEqual([accepts(`{"${name}":${valid}}`), accepts(`{"${name}":${invalid}}`)], [true, false], name)
})
