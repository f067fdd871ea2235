import assert from 'node:assert/strict'
import { test } from 'node:test'
import { JsonDeserializer, JsonSerializer, SchemaRegistryClient, SerdeType } from '@confluentinc/schemaregistry'
import { Ajv } from 'ajv'
import { DecodeError } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { Random } from '../../../bench/workloads/random.mjs'
import { collectIssues, createJsonCodec, createJsonRegistry, DRAFTS, registerJson } from '../../support/json.mjs'

const KEYS = ['a', 'b', 'c', 'id', '0', '', 'é', 'a"b', 'a_rather_long_property_name']
const TAGS = ['x', 'y', 'é', '"', '2', 2, 3, true, false]
const CHARACTERS = [...'abc xyz/"\\\n\t\0\x1f\x7féЖ注😀', '\ud800', '\udfff']

function randomNumber(random) {
  return random.pick([
    () => random.integer(-3, 3),
    () => Math.trunc((random.fraction() - 0.5) * 10 ** random.integer(1, 15)) + 0,
    () => random.decimal(-1000, 1000, random.integer(1, 12)),
    () => random.fraction() * 10 ** random.integer(-9, 15),
    () => (1 + random.fraction()) * 10 ** random.pick([random.integer(-320, -9), random.integer(21, 307)]),
  ])()
}

function randomString(random) {
  const alphabet = CHARACTERS.slice(0, random.pick([8, 15, 19, 21]))
  return random.list(0, random.pick([3, 20, 70, 300]), () => random.pick(alphabet)).join('')
}

/** `scalars` makes the values at the leaves. */
function randomValue(random, scalars, depth = 3) {
  const child = () => randomValue(random, scalars, depth - 1)
  if (depth === 0 || random.chance(0.35)) return random.pick(scalars)(random)
  if (random.chance(0.4)) return random.list(0, 4, child)
  const keys = random.chance(0.5) ? KEYS.slice(0, 3) : random.list(0, 4, () => random.pick(KEYS))
  return Object.fromEntries(keys.map((key) => [key, child()]))
}

const VARIED_SCALARS = [
  randomNumber,
  randomNumber,
  randomString,
  randomString,
  (random) => random.pick([null, true, false]),
]
const SIMPLE_SCALARS = [(random) => random.pick([null, true, false, 0, 1, 2, 3, -1, 1.5, '', 'a', 'ab', 'é😀', 'b\n'])]

test('values encode as JSON.stringify does and decode as JSON.parse does', async () => {
  const random = new Random(1)
  const codec = await createJsonCodec({ properties: { a: { $ref: '#' }, 'a"b': {}, é: {} } })
  for (let round = 0; round < 5000; round++) {
    const sample = [randomValue(random, VARIED_SCALARS)]
    const text = JSON.stringify(sample)
    assert.equal(codec.encode(sample), text)
    const spaced = JSON.stringify(sample, null, random.pick([0, 0, 1, '\t']))
    const escaped = spaced.replace(/[^\0-\x7f]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    const decoded = codec.decode(random.chance(0.8) ? spaced : escaped)
    assert.deepEqual(decoded, JSON.parse(text))
    assert.equal(JSON.stringify(decoded), text)
  }
})

test('numbers in every notation are read as JSON.parse reads them', async () => {
  const random = new Random(2)
  const { decode, encode } = await createJsonCodec({ items: { type: 'number' } })
  const digits = (low, high) => random.list(low, high, () => random.integer(0, 9)).join('')
  const randomNumberText = () =>
    random.pick(['', '-']) +
    random.pick(['0', random.integer(1, 9) + digits(0, 8), random.integer(1, 9) + digits(0, 24)]) +
    random.pick(['', `.${digits(1, 8)}`, `.${digits(1, 24)}`]) +
    random.pick(['', '', `${random.pick(['e', 'E', 'e+', 'e-'])}${digits(1, 2)}`])
  const text = `[${random.list(40_000, 40_000, randomNumberText)}]`
  assert.deepEqual(decode(text), JSON.parse(text))
  assert.equal(encode(JSON.parse(text)), JSON.stringify(JSON.parse(text)))
})

test('a truncated or mutated message fails exactly when JSON.parse does', async () => {
  const random = new Random(3)
  const { decode } = await createJsonCodec({ type: ['number', 'object', 'array', 'string', 'boolean', 'null'] })
  const utf8 = new TextDecoder('utf-8', { fatal: true })
  const rounded = (_, item) => (typeof item === 'bigint' ? Number(item) : item)
  const outcomes = { read: 0, rejected: 0 }
  for (let round = 0; round < 1500; round++) {
    const original = Buffer.from(JSON.stringify(randomValue(random, round % 2 ? VARIED_SCALARS : SIMPLE_SCALARS)))
    decode(original)
    for (let change = 0; change < 6; change++) {
      const offset = random.integer(0, original.length - 1)
      const byte = random.pick([random.bytes(1), Buffer.from(random.pick([...'{}[]",:\\ 0-.eu']))])
      const rest = random.pick([
        [],
        [original.subarray(offset + 1)],
        [byte, original.subarray(offset)],
        [byte, original.subarray(offset + 1)],
      ])
      const bytes = Buffer.concat([original.subarray(0, offset), ...rest])
      let expected
      try {
        expected = JSON.stringify(JSON.parse(utf8.decode(bytes)))
      } catch {
        assert.throws(() => decode(bytes), DecodeError, bytes.toString('hex'))
        outcomes.rejected++
        continue
      }
      assert.equal(JSON.stringify(decode(bytes), rounded), expected)
      outcomes.read++
    }
  }
  assert.ok(outcomes.read > 500 && outcomes.rejected > 500)
})

/** References point into `$defs`, whose schemas have none, or to the root from a child value, so none is cyclic. */
function randomSchema(random, depth, references) {
  if (random.chance(0.08)) return random.chance(0.7)
  const sameValueSubschema = () =>
    randomSchema(
      random,
      depth - 1,
      references.filter((target) => target !== '#'),
    )
  const childSubschema = () => randomSchema(random, depth - 1, references.length > 0 ? [...references, '#'] : [])
  const pickSome = (items) => random.shuffled(items).slice(0, random.integer(1, 3))
  const size = () => random.integer(0, 3)
  const checks = {
    type: () => pickSome(['null', 'boolean', 'integer', 'number', 'string', 'array', 'object']),
    enum: () => pickSome([null, true, 1, 1.5, 'a', 'é😀', [], {}]),
    const: () => randomValue(random, SIMPLE_SCALARS, 1),
    required: () => pickSome(KEYS.slice(0, 4)),
    pattern: () => random.pick(['^a', 'b$', '^(?!a)']),
    multipleOf: () => random.pick([2, 0.5]),
    uniqueItems: () => random.chance(0.7),
    ...Object.fromEntries(['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum'].map((name) => [name, size])),
    ...Object.fromEntries(
      ['minLength', 'maxLength', 'minItems', 'maxItems', 'minProperties', 'maxProperties'].map((name) => [name, size]),
    ),
    ...(references.length > 0 && { $ref: () => random.pick(references) }),
  }
  const applicators = {
    properties: () => Object.fromEntries(pickSome(KEYS.slice(0, 4)).map((key) => [key, childSubschema()])),
    patternProperties: () =>
      Object.fromEntries(pickSome(['^[ai]', '^.$', 'b', '(?!a)b']).map((name) => [name, childSubschema()])),
    propertyNames: () => random.pick([{ maxLength: 1 }, { pattern: '^[a-c]' }, { not: { const: 'b' } }]),
    additionalProperties: childSubschema,
    items: () => (random.chance(0.5) ? childSubschema() : random.list(1, 2, childSubschema)),
    additionalItems: childSubschema,
    not: sameValueSubschema,
    ...Object.fromEntries(
      ['allOf', 'anyOf', 'oneOf'].map((name) => [name, () => random.list(1, 3, sameValueSubschema)]),
    ),
  }
  const pick = () => random.pick(Object.entries(depth > 0 && random.chance(0.6) ? applicators : checks))
  const keywords = [...random.list(1, 3, pick), ...(random.chance(0.3) ? [['type', checks.type]] : [])]
  return Object.fromEntries(keywords.map(([name, make]) => [name, make()]))
}

/** Generates alternatives for which the property `a` is a discriminator, or almost one. */
function randomDiscriminatedSchema(random, depth) {
  const tag = () =>
    random.pick([
      { const: random.pick(TAGS) },
      { enum: random.shuffled([...TAGS, 1.5]).slice(0, 2) },
      { type: random.pick(['string', 'integer', 'boolean']) },
    ])
  const rest = () =>
    depth > 0 && random.chance(0.2)
      ? randomDiscriminatedSchema(random, depth - 1)
      : { properties: { b: randomSchema(random, 0, []) } }
  const test = () => ({
    properties: { a: random.chance(0.8) ? tag() : { [random.pick(['allOf', 'anyOf', 'oneOf'])]: [tag(), tag()] } },
    ...random.pick([{}, {}, { type: 'object' }, { required: [random.pick(['a', 'a', 'c'])] }, { maxProperties: 2 }]),
  })
  const condition = () =>
    Object.fromEntries(
      [
        ['if', test()],
        ['then', rest()],
        ['else', rest()],
      ].slice(0, random.integer(2, 3)),
    )
  const choice = () => ({ [random.pick(['anyOf', 'oneOf'])]: random.list(1, 3, () => ({ allOf: [test(), rest()] })) })
  const excepting = () => ({ ...choice(), not: test() })
  return random.pick([condition, choice, choice, excepting, () => ({ allOf: [condition(), condition()] })])()
}

const NAMES = ['a', 'b', 'c', 'id']

/** Combines the subschemas from `leaf` with random applicators. */
function randomCombinedSchema(random, depth, leaf, moreCombinators = () => []) {
  const part = () => randomCombinedSchema(random, depth - 1, leaf, moreCombinators)
  if (depth === 0 || random.chance(0.2)) return leaf(random)
  const combinators = [
    ...['allOf', 'anyOf', 'oneOf'].map((name) => () => ({ [name]: random.list(1, 3, part) })),
    () => ({ not: part() }),
    () =>
      Object.fromEntries(['if', ...random.pick([['then'], ['else'], ['then', 'else']])].map((name) => [name, part()])),
    ...moreCombinators(part),
  ]
  return { ...(random.chance(0.3) && leaf(random)), ...random.pick(combinators)() }
}

/** Conditions on which properties an object has, among some on their values. */
function randomPresenceSchema(random) {
  const pickSome = () => random.shuffled(NAMES).slice(0, random.integer(1, 2))
  const propertySchema = () => random.pick([{}, true, true, false, { type: 'integer' }, { const: 'x' }])
  const properties = () => Object.fromEntries(pickSome().map((name) => [name, propertySchema()]))
  const leaf = () =>
    random.pick([
      () => ({ required: pickSome() }),
      () => ({ required: pickSome(), properties: properties() }),
      () => ({ properties: properties(), additionalProperties: random.pick([false, false, { type: 'string' }]) }),
      () => ({ dependencies: { [random.pick(NAMES)]: pickSome() } }),
      () => random.pick([{ maxProperties: 1 }, { type: 'array' }, { const: {} }, { propertyNames: { maxLength: 1 } }]),
    ])()
  return randomCombinedSchema(random, 3, leaf, (part) => [() => ({ dependencies: { [random.pick(NAMES)]: part() } })])
}

async function assertAgreementWithAjv(seed, makeSchema, makeValue) {
  const random = new Random(seed)
  const registry = createJsonRegistry()
  const counts = { true: 0, false: 0 }
  for (let round = 0; round < 400; round++) {
    const root = makeSchema(random)
    const validate = new Ajv({ strict: false, validateSchema: false, meta: false, allErrors: true }).compile(root)
    const codec = await createJsonCodec({ $schema: DRAFTS['draft2019-09'], ...root }, { registry })
    for (let sample = 0; sample < 30; sample++) {
      const data = makeValue(random) ?? 0
      const expected = validate(data)
      let text = JSON.stringify(data, null, random.pick([0, 0, 1]))
      // The last occurrence of a duplicate key takes effect.
      if (Object.hasOwn(data, 'a') && random.chance(0.2))
        text = `{"a":${JSON.stringify(random.pick(TAGS))},${text.slice(1)}`
      if (random.chance(0.1)) text = text.replace('"a":', '"\\u0061":')
      const label = `${text} under ${JSON.stringify(root)}`
      assert.equal(codec.accepts(text), expected, label)
      assert.equal(collectIssues(() => codec.encode(data)).length === 0, expected, label)
      counts[expected]++
    }
  }
  assert.ok(counts.true > 2000 && counts.false > 2000)
}

test('validation agrees with AJV, on receiving and on sending', () =>
  assertAgreementWithAjv(
    4,
    (random) => ({ ...randomSchema(random, 3, ['#/$defs/shared']), $defs: { shared: randomSchema(random, 2, []) } }),
    (random) => randomValue(random, SIMPLE_SCALARS, 2),
  ))

test('validation agrees with AJV where a discriminator selects an alternative', () =>
  assertAgreementWithAjv(
    6,
    (random) => randomDiscriminatedSchema(random, 2),
    (random) => {
      const properties = {
        a: random.pick([...TAGS, 'other', 1, 1.5, null]),
        b: randomValue(random, SIMPLE_SCALARS, 0),
        c: { a: random.pick(TAGS) },
      }
      return Object.fromEntries(random.shuffled(Object.entries(properties)).slice(random.pick([0, 0, 1])))
    },
  ))

test('validation agrees with AJV where the result depends on the presence of properties', () =>
  assertAgreementWithAjv(7, randomPresenceSchema, (random) =>
    Object.fromEntries(random.list(0, 4, () => [random.pick([...NAMES, 'other']), random.pick([1, 1, 'x', null])])),
  ))

test('validation agrees with AJV where the alternatives for a string overlap', () => {
  const leaves = [{ pattern: '^a' }, { pattern: '^(?!b)' }, { maxLength: 1 }, { enum: ['a', 'b', 1] }, { type: 'null' }]
  return assertAgreementWithAjv(
    8,
    (random) => ({ type: 'string', allOf: [randomCombinedSchema(random, 3, () => random.pick(leaves))] }),
    (random) => random.pick(['', 'a', 'b', 'ab', 'ba', 'é', '\n']),
  )
})

test('frames are interoperable in both directions with @confluentinc/schemaregistry', async (t) => {
  const server = await startRegistry()
  t.after(() => server.close())
  const registry = createJsonRegistry({ url: server.url })
  const line = { $schema: DRAFTS.draft7, type: 'object', properties: { qty: { type: 'integer' } } }
  const references = [{ name: 'line.json', subject: (await registerJson(registry, line)).subject, version: 1 }]
  const properties = { lines: { type: 'array', items: { $ref: 'line.json' } }, note: {} }
  const order = { type: 'JSON', schema: { $schema: DRAFTS.draft7, type: 'object', properties }, references }
  const { id } = await registry.register(order, { subject: 'orders-value' })
  const client = new SchemaRegistryClient({ baseURLs: [server.url] })
  const serializer = new JsonSerializer(client, SerdeType.VALUE, { useLatestVersion: true, validate: true })
  const deserializer = new JsonDeserializer(client, SerdeType.VALUE, { validate: true })
  const random = new Random(5)
  for (let round = 0; round < 50; round++) {
    const message = JSON.parse(JSON.stringify({ lines: [{ qty: round }], note: randomValue(random, VARIED_SCALARS) }))
    const [theirs, ours] = [await serializer.serialize('orders', message), await registry.encode(id, message)]
    assert.deepEqual(ours, theirs)
    assert.deepEqual(await registry.decode(theirs), message)
    assert.deepEqual(await deserializer.deserialize('orders', ours), message)
  }
})

test('no prefix of a message is completed by the bytes of the previous message', async () => {
  const { decode } = await createJsonCodec({})
  const text = JSON.stringify({ a: 'x', b: [12, -1.5, 0.1 + 0.2, 1.25e-30, true, null, 'y'], c: false, d: 1 / 3 })
  for (let length = 0; length < text.length; length++) {
    assert.deepEqual(decode(text), JSON.parse(text))
    assert.throws(() => decode(text.slice(0, length)), DecodeError, text.slice(0, length))
  }
})
