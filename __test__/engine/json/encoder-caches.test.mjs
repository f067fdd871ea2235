// The JSON encoder caches names, key sequences and generated code. Its results must not depend on those caches.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { test } from 'node:test'
import { inspect } from 'node:util'
import { runInNewContext } from 'node:vm'
import { Random } from '../../../bench/workloads/random.mjs'
import { createJsonCodec, createJsonRegistry } from '../../support/json.mjs'

const KEYS = [
  'a',
  'b',
  'c',
  '7',
  '',
  'é',
  '"]',
  '\\',
  '\ud800',
  '__proto__',
  'constructor',
  'k'.repeat(31),
  'k'.repeat(70),
]
const CHARACTERS = [...'ab ,:[]{}"\\\\\n\0é😀', '\udc00']

class Secret {
  #value = 1
  get value() {
    return this.#value
  }
}
class NamedMap extends Map {
  name = 'cache'
}

const hideProperty = (object, key, value) => Object.defineProperty(object, key, { value })
const createCycle = (list = []) => Object.assign(list, { 0: { list } })

const PLAIN_SCALARS = [
  (random) => random.pick([null, true, false, undefined, 0, -0, 1, 2, 2 ** 53, -1e20, 1e21, 1.5e-7]),
  (random) => random.decimal(-5, 5, random.integer(0, 17)),
  (random) => random.list(0, random.pick([2, 40, 300]), () => random.pick(CHARACTERS)).join(''),
  (random) => random.pick(['a', 'b', 'null', '9007199254740993', '2024-05-01[u-ca=gregory]', 'x'.repeat(40)]),
]

/** Values that `JSON.stringify` alone would write differently, or would lose. */
const SPECIAL_VALUES = [
  ...[Number.NaN, Number.POSITIVE_INFINITY, Object(Number.NaN), Object('a'), Object(1n), 1n, 2n ** 64n + 1n],
  ...[new Map([[1, 2]]), new Set([1]), new NamedMap([[1, 2]]), Promise.resolve(), new Secret(), new Error('e')],
  ...[runInNewContext('new Set([1])'), Object.create({ inherited: 1 }), Object.create(null), Uint8Array.of(1)],
  ...[new Date(0), Temporal.PlainDate.from('2024-05-01[u-ca=gregory]'), JSON.rawJSON('1.10'), Symbol('s'), () => {}],
  ...[{ toJSON: () => Number.NaN }, hideProperty({ a: 1 }, 'toJSON', () => new Set([1]))],
  ...[hideProperty([1], 'toJSON', () => 2n), new Proxy({}, { get: (_, key) => key === 'toJSON' && (() => 3n) })],
  ...[new Proxy({ a: 1 }, {}), Array(3), createCycle(), Array(2 ** 31)],
  Object.defineProperty({}, 'a', { enumerable: true, get: () => 1 }),
  Object.defineProperty({}, 'a', { enumerable: true, get: () => Number.NaN }),
  Object.defineProperty({}, 'a', { enumerable: true, get: () => assert.fail('from a getter') }),
]

function randomValue(random, specialRate, depth = 4) {
  if (random.chance(specialRate)) return random.pick(SPECIAL_VALUES)
  if (depth === 0 || (depth < 4 && random.chance(0.55))) return random.pick(PLAIN_SCALARS)(random)
  const createChild = () => randomValue(random, specialRate, depth - 1)
  if (random.chance(0.3)) return random.list(0, 3, createChild)
  return Object.fromEntries(random.list(0, 4, () => [random.pick(KEYS), createChild()]))
}

function randomSchema(random, depth = 2) {
  const createChild = () => (depth === 0 ? true : randomSchema(random, depth - 1))
  const createProperties = () =>
    Object.fromEntries(random.list(1, 4, () => [random.pick(KEYS.toSpliced(8, 1)), createChild()]))
  const createBranch = (tag) => ({ properties: { ...createProperties(), a: { const: tag } }, required: ['a'] })
  const keywordSets = [
    () => ({ properties: createProperties() }),
    () => ({ properties: createProperties(), additionalProperties: createChild() }),
    () => ({ patternProperties: { '^[ak"]': createChild() } }),
    () => ({ prefixItems: [createChild()], items: createChild() }),
    () => ({ anyOf: [{ type: 'array' }, createBranch('a'), createBranch(true), { required: ['b'] }] }),
    () => ({ type: ['integer', 'object', 'array', 'null', random.pick(['string', 'boolean', 'number'])] }),
    () =>
      random.pick([{ maximum: 2 }, { maxLength: 39 }, { minLength: 2 }, { pattern: '^[^"]*$' }, { format: 'date' }]),
    () =>
      random.pick([{ uniqueItems: true }, { maxItems: 2 }, { maxProperties: 3 }, { propertyNames: { maxLength: 40 } }]),
  ]
  return Object.assign({}, ...random.list(1, 3, () => random.pick(keywordSets)()))
}

/** Returns the body that `codec` writes for `value`, or else the error without its schema id. */
function tryEncode(codec, value) {
  try {
    return codec.encode(value)
  } catch (error) {
    return { name: error.name, message: error.message.replaceAll(/\d+/g, ''), issues: error.validationErrors }
  }
}

const createTable = (random, size) => Object.fromEntries(random.list(size, size, () => [random.uuid(), 1]))

/** Uses up the name numbers of `codec`, so that it writes every other undeclared name as text. */
const exhaustNames = (codec, random) => tryEncode(codec, createTable(random, 1100))

test('an encoder that has no name numbers left gives the same bytes and the same errors', async () => {
  const random = new Random(15)
  const registries = [
    {},
    { int64: 'string' },
    { jsonValidateSend: false },
    { jsonAjvOptions: { validateFormats: true, allErrors: false } },
    { limits: { depth: 3 } },
  ].map(createJsonRegistry)
  const counts = { string: 0, object: 0 }
  for (let round = 0; round < 50; round++) {
    const [schema, registry] = [randomSchema(random), registries[round % registries.length]]
    const reference = await createJsonCodec(schema, { registry })
    const codec = await createJsonCodec({ ...schema, $comment: 'a second encoder' }, { registry })
    exhaustNames(codec, random)
    for (let sample = 0; sample < 120; sample++) {
      const isPlain = sample % 3 !== 0
      const value = randomValue(random, isPlain ? 0 : 0.1)
      const [expected, actual] = [tryEncode(reference, value), tryEncode(codec, value)]
      if (JSON.stringify(actual) !== JSON.stringify(expected))
        assert.deepEqual(actual, expected, `${inspect(value, { depth: 5 })} under ${JSON.stringify(schema)}`)
      if (isPlain && typeof actual === 'string' && round % registries.length !== 1)
        assert.equal(actual, JSON.stringify(value))
      counts[typeof actual]++
    }
  }
  assert.ok(counts.string > 3000 && counts.object > 800, inspect(counts))
})

test('a declared property is validated between ids, also if the ids have its length', async () => {
  const random = new Random(16)
  const [short, long] = ['total', 'n'.repeat(36)]
  const codec = await createJsonCodec({ properties: { [short]: { type: 'string' }, [long]: { type: 'string' } } })
  exhaustNames(codec, random)
  for (const name of [short, long]) {
    const createValue = (item) => ({ ...createTable(random, 3), [name]: item, ...createTable(random, 3) })
    const value = createValue('a')
    assert.equal(codec.encode(value), JSON.stringify(value))
    assert.equal(tryEncode(codec, createValue(1)).issues[0].instancePath, `/${name}`)
  }
})

test('more key sequences than a prefix tree holds encode in any order', async () => {
  const random = new Random(17)
  const codec = await createJsonCodec({ properties: { a: { type: 'integer' } }, required: ['a'] })
  for (let round = 0; round < 3000; round++) {
    const keys = random.shuffled([...'abcdef']).slice(0, 2 + (round >> 9))
    const value = Object.fromEntries(keys.map((key, index) => [key, index]))
    const result = tryEncode(codec, value)
    if (keys.includes('a')) assert.equal(result, JSON.stringify(value))
    else assert.equal(result.issues[0].keyword, 'required')
  }
})

test('a getter is read once, for regular objects and for objects that are keyed by ids', async () => {
  const random = new Random(18)
  for (const createValue of [() => ({ id: 1 }), () => createTable(random, 10)]) {
    const codec = await createJsonCodec({})
    for (let round = 0; round < 1500; round++) {
      const results = [1, round % 2 ? Number.NaN : new Map([[1, 2]])]
      const value = createValue()
      const expected = JSON.stringify({ ...value, changing: 1 })
      Object.defineProperty(value, 'changing', { enumerable: true, get: () => results.shift() })
      assert.equal(codec.encode(value), expected)
      assert.equal(results.length, 1)
    }
  }
})

test('one object in dictionary mode does not start a deoptimization loop', () => {
  const script = `
    import { createJsonCodec } from ${JSON.stringify(import.meta.resolve('../../support/json.mjs'))}
    const { encode } = await createJsonCodec({})
    const values = Array.from({ length: 200 }, (_, index) => ({ ['a' + (index % 9)]: 1, b: 2 }))
    values[7] = Object.assign(Object.create(null), { a: 1 })
    for (let round = 0; round < 500; round++) values.forEach((value) => encode(value))`
  const flags = ['--trace-deopt', '--no-concurrent-recompilation', '--input-type=module']
  const trace = execFileSync(process.execPath, [...flags, '--eval', script], { encoding: 'utf8' })
  const count = trace.match(/^\[bailout .*writeObject/gm)?.length ?? 0
  assert.ok(count < 20, `${count} deoptimizations`)
})

test('the generated writer for varying key orders gives the same bytes and the same errors', async () => {
  const random = new Random(19)
  const counts = { string: 0, object: 0 }
  for (let round = 0; round < 30; round++) {
    const [schema, registry] = [randomSchema(random), createJsonRegistry(round % 5 ? {} : { limits: { depth: 3 } })]
    const reference = await createJsonCodec(schema, { registry })
    const codec = await createJsonCodec({ ...schema, $comment: 'a second encoder' }, { registry })
    // Some keys are left out of the samples, and in odd rounds they cannot get a number.
    const sampledKeys = random.shuffled(KEYS.filter((key) => key.isWellFormed() && key !== 'constructor')).slice(0, 6)
    const createItem = () => (random.chance(0.3) ? [1, 'a'] : random.pick([1, 'a', true, 'x'.repeat(round)]))
    for (let sample = 0; sample < 200; sample++)
      tryEncode(codec, Object.fromEntries(random.list(1, 4, () => [random.pick(sampledKeys), createItem()])))
    if (round % 2) exhaustNames(codec, random)
    for (let sample = 0; sample < 80; sample++) {
      const value = randomValue(random, sample % 2 ? 0 : 0.1)
      const [expected, actual] = [tryEncode(reference, value), tryEncode(codec, value)]
      assert.deepEqual(actual, expected, `${inspect(value, { depth: 5 })} under ${JSON.stringify(schema)}`)
      counts[typeof actual]++
    }
  }
  assert.ok(counts.string > 1000 && counts.object > 300, inspect(counts))
})

test('objects whose key order varies get generated code, which reads each getter once', async () => {
  const random = new Random(20)
  const codec = await createJsonCodec({})
  const callers = []
  for (let round = 0; round < 300; round++) {
    const value = Object.fromEntries(random.shuffled([...'abcd']).map((key) => [key, round]))
    const expected = JSON.stringify({ ...value, last: 1 })
    const get = () => callers.push(new Error().stack.includes('writeObject') ? 'generic' : 'generated') && 1
    assert.equal(codec.encode(Object.defineProperty(value, 'last', { enumerable: true, get })), expected)
  }
  assert.deepEqual([callers.length, callers[0], callers.at(-1)], [300, 'generic', 'generated'])
})
