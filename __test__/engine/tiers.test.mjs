// The interpreter and the generated code must give identical values, bytes and errors, also across the switch.

import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import protobufjs from 'protobufjs'
import { ConfluentSchemaRegistry, UNKNOWN_FIELDS } from 'schemawire'
import { Random } from '../../bench/workloads/random.mjs'
import { promotion } from '../../dist/engine/tuning.js'
import { addon } from '../../dist/native/addon.js'
import { array, field, logical, map, record } from '../support/avro.mjs'
import { proto2, proto3 } from '../support/protobuf.mjs'
import { ALL_TYPES_SCHEMAS, createSampler } from '../support/protobuf-samples.mjs'
import { generateFieldType } from '../support/random-avro.mjs'
import { createMockUrl } from '../support/registries.mjs'

const withThreshold = (threshold) => ({ readsPerField: threshold, writesPerField: threshold, polymorphicShapes: 16 })
const TUNINGS = {
  interpreter: withThreshold(Number.POSITIVE_INFINITY),
  generated: withThreshold(0),
  enumerating: { ...withThreshold(0), polymorphicShapes: 0 },
  switching: withThreshold(3),
}

/** Returns a codec whose promotion thresholds are `tuning`. */
async function createTier(tuning, type, schema, options) {
  const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), ...options })
  const { id } = await registry.register({ type, schema }, { subject: 'tiers' })
  const withTuning =
    (callback) =>
    (...parameters) => {
      Object.assign(promotion, tuning)
      return callback(...parameters)
    }
  await withTuning(() => registry.preload(id))()
  return {
    encode: withTuning((value) => registry.encodeSync(id, value)),
    decode: withTuning((frame) => registry.decodeSync(frame)),
    encodeBatch: withTuning((values) => registry.encodeBatch(id, values)),
    decodeBatch: withTuning((frames) => registry.decodeBatch(frames)),
  }
}

/** Returns what `deepEqual` does not compare: the order and the attributes of properties, and Temporal objects. */
function describeValue(value) {
  if (typeof value !== 'object' || value === null) return value
  if (ArrayBuffer.isView(value) || value instanceof Date) return value
  if (value[Symbol.toStringTag]) return `${value[Symbol.toStringTag]} ${value}`
  const prototype = Object.getPrototypeOf(value)
  const properties = Reflect.ownKeys(value).map((key) => {
    const { value: _, get, set, ...attributes } = Object.getOwnPropertyDescriptor(value, key)
    return [key, attributes, typeof get, typeof set, describeValue(value[key])]
  })
  const isBuiltIn = prototype === Object.prototype || prototype === Array.prototype
  return [isBuiltIn ? prototype.constructor.name : describeValue(prototype), properties]
}

function getOutcome(callback) {
  try {
    return { value: describeValue(callback()) }
  } catch ({ name, message, validationErrors }) {
    assert.match(name, /^(SchemaValidation|Decode|User)Error$/, message)
    return { name, message, validationErrors }
  }
}

class Instance {
  constructor(properties) {
    Object.assign(this, properties)
  }
}

const REPLACEMENTS = [
  ...[undefined, null, true, 0, -1, 1.5, 2 ** 31, 2 ** 53, 1e39, Number.NaN, 7n, 2n ** 64n],
  ...['', '12', 'S0', 'HIGH', 'AQ==', '\ud800', 'é'.repeat(5000), '2020-01-02T03:04:05Z'],
  ...[
    Buffer.of(1, 2),
    new Date(0),
    new Map(),
    [],
    [1],
    [null],
    {},
    { string: 'a' },
    { low: 1, high: 0, unsigned: false },
  ],
]

const toSnakeCase = (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)

/** Each takes the entries of a record or a map. */
const OBJECT_MUTATIONS = [
  (entries, random) => Object.fromEntries(random.shuffled(entries)),
  (entries, random) => Object.fromEntries(entries.filter(() => random.chance(0.8))),
  (entries) => Object.fromEntries([...entries, ['extra', 1]]),
  (entries) => Object.fromEntries([['extra', undefined], ...entries]),
  (entries) => Object.fromEntries(entries.map(([key, value]) => [toSnakeCase(key), value])),
  (entries) => Object.fromEntries([...entries, ...entries.map(([key, value]) => [toSnakeCase(key), value])]),
  (entries) => Object.fromEntries([...entries, [UNKNOWN_FIELDS, Buffer.from('f8ff0701', 'hex')]]),
  (entries) => Object.defineProperties({}, Object.fromEntries(entries.map(([key, value]) => [key, { value }]))),
  (entries) => new Instance(Object.fromEntries(entries)),
  (entries) => Object.create(Object.fromEntries(entries)),
  (entries) => Object.setPrototypeOf(Object.fromEntries(entries), null),
  // The value of a union's wrapper.
  (entries) => entries[0]?.[1],
]

/** Returns a copy of `value` with one change, which may leave it valid. */
function mutateValue(value, random) {
  const isArray = Array.isArray(value)
  if (!isArray && value?.constructor !== Object) return random.pick(REPLACEMENTS)
  const entries = Object.entries(value)
  if (entries.length === 0 || random.chance(0.25))
    return isArray || random.chance(0.2) ? random.pick(REPLACEMENTS) : random.pick(OBJECT_MUTATIONS)(entries, random)
  const [key, child] = random.pick(entries)
  return isArray ? value.with(key, mutateValue(child, random)) : { ...value, [key]: mutateValue(child, random) }
}

/** Compares the tiers on `values`, on their decoded forms, and on mutations of both. Counts the outcomes in `counts`. */
async function assertTiersAgree({ type, schema, options, values, random, mutationCount, counts }) {
  const tiers = []
  for (const tuning of Object.values(TUNINGS)) tiers.push(await createTier(tuning, type, schema, options))
  const compareTiers = (callback) => {
    const [expected, ...others] = tiers.map((tier) => getOutcome(() => callback(tier)))
    for (const actual of others) assert.deepEqual(actual, expected)
    return expected
  }
  const checkValue = (value) => {
    const { value: frame, message } = compareTiers((tier) => tier.encode(value))
    counts[frame ? 'accepted' : 'rejected']++
    // The traversal that reports paths must find the cause of every rejection.
    if (!frame) assert.doesNotMatch(message, /changed while/)
    else if (!compareTiers((tier) => tier.decode(frame)).name) {
      compareTiers((tier) => tier.encode(tier.decode(frame)))
      return tiers[0].decode(frame)
    }
  }
  for (const value of values) {
    const decoded = checkValue(value)
    for (let round = 0; round < mutationCount; round++)
      checkValue(mutateValue(round % 2 ? (decoded ?? value) : value, random) ?? {})
  }
}

const AVRO_OPTIONS = [
  {},
  { strict: false },
  { int64: 'bigint' },
  { int64: 'string' },
  { limits: { depth: 3, slots: 40 } },
]

test('the tiers agree on random Avro schemas', async () => {
  const counts = { accepted: 0, rejected: 0 }
  for (let seed = 1; seed <= 100; seed++) {
    const random = new Random(seed)
    const [a, b] = [0, 1000].map((next) => generateFieldType(random, 0, { next }))
    const schema = JSON.stringify(record('Root', { a: a.schema, b: b.schema }))
    const values = random.list(4, 4, () => ({ a: a.sample(random), b: b.sample(random) }))
    const options = AVRO_OPTIONS[seed % AVRO_OPTIONS.length]
    await assertTiersAgree({ type: 'AVRO', schema, options, values, random, mutationCount: 8, counts })
  }
  assert.ok(counts.accepted > 500 && counts.rejected > 500, JSON.stringify(counts))
})

const createWideRecord = (createField) =>
  Object.fromEntries(Array.from({ length: 140 }, (_, i) => [`f${i}`, createField(i)]))
const AVRO_FEATURES = {
  type: 'AVRO',
  schema: JSON.stringify(
    record('Features', {
      day: ['null', logical('int', 'date')],
      time: logical('long', 'time-micros'),
      instant: [logical('long', 'timestamp-millis'), 'string'],
      price: logical('bytes', 'decimal', { precision: 9, scale: 2 }),
      id: logical('string', 'uuid'),
      custom: array(['int', logical('string', 'custom')]),
      number: ['float', 'null', 'long'],
      hash: { type: 'fixed', name: 'Hash', size: 2 },
      constructor: field('int', { default: 3 }),
      ['__proto__']: map(['null', 'Features']),
      wide: record(
        'Wide',
        createWideRecord(() => ['null', 'int']),
      ),
    }),
  ),
  values: [1, 2, 3].map((number) => ({
    day: number,
    time: number,
    instant: number === 1 ? 'now' : number,
    price: Buffer.of(number),
    id: '123e4567-e89b-12d3-a456-426614174000',
    custom: [{ int: number }, { string: 'a' }],
    number: { long: number },
    hash: Buffer.of(1, number),
    ['__proto__']: { ['__proto__']: null },
    wide: createWideRecord((index) => (index % number ? null : index)),
  })),
}

const PROTO2_DEFAULTS = {
  type: 'PROTOBUF',
  schema: proto2(`
    message Defaults {
      optional int32 retry_count = 1 [default = 3];
      optional uint64 large = 2 [default = 18446744073709551615];
      optional int64 text_id = 3 [jstype = JS_STRING, default = -5];
      repeated int64 text_ids = 4 [jstype = JS_STRING];
      optional double ratio = 5 [default = -inf];
      optional bytes data = 6 [default = "\\377a"];
      optional Level level = 7 [default = TOP];
      optional string to_string = 8 [default = "text"];
      optional Defaults child = 9;
      required bool is_set = 10;
      extensions 100 to 200;
    }
    extend Defaults { optional int32 extension = 100; }
    enum Level { option allow_alias = true; LOW = 0; HIGH = 1; TOP = 1; }`),
  values: [
    { isSet: true },
    { isSet: false, retryCount: 3, textId: 1, textIds: [2], data: Buffer.of(1), child: { isSet: true, toString: 'a' } },
  ],
}

const WELL_KNOWN_TYPES = {
  type: 'PROTOBUF',
  schema: proto3(`
    import "google/protobuf/struct.proto";
    import "google/protobuf/timestamp.proto";
    import "google/protobuf/wrappers.proto";
    message Known {
      google.protobuf.Timestamp created_at = 1;
      google.protobuf.Struct details = 2;
      google.protobuf.Value any_value = 3;
      google.protobuf.Int64Value wrapped = 4;
      oneof choice { google.protobuf.Value first = 5; google.protobuf.Value second = 6; string third = 7; }
    }`),
  values: [
    {},
    { createdAt: new Date(5), details: { fields: { a: { numberValue: 1 } } }, wrapped: { value: 2 }, third: 'a' },
    { createdAt: { seconds: 1 }, details: { a: [1, null] }, anyValue: null, wrapped: 2, second: null },
    { choice: { case: 'third', value: 'a' } },
  ],
}

function sampleAllTypes(schema) {
  const sample = createSampler(7)
  const type = protobufjs.parse(schema).root.resolveAll().lookupType('All')
  return { type: 'PROTOBUF', schema, values: [sample(type), sample(type), {}] }
}

const CUSTOM_TYPE = { decode: (text) => ({ text }), encode: (value) => value.text ?? value }
const PROTOBUF_OPTIONS = [
  {},
  { strict: false, keepCase: true, enums: 'string', int64: 'string' },
  { protobufObjects: 'protobuf-es' },
]
const LOGICAL_OPTIONS = [{ logicalTypes: true }, { logicalTypes: { builtIn: 'temporal', custom: CUSTOM_TYPE } }]

for (const [title, fixture, optionSets] of [
  ['Avro logical types and special names', AVRO_FEATURES, [{}, ...LOGICAL_OPTIONS]],
  ['every proto3 type', sampleAllTypes(ALL_TYPES_SCHEMAS.proto3), PROTOBUF_OPTIONS],
  ['every proto2 type', sampleAllTypes(ALL_TYPES_SCHEMAS.proto2), PROTOBUF_OPTIONS],
  ['proto2 defaults', PROTO2_DEFAULTS, PROTOBUF_OPTIONS],
  ['well-known types', WELL_KNOWN_TYPES, [...PROTOBUF_OPTIONS, ...LOGICAL_OPTIONS]],
]) {
  test(`the tiers agree on ${title}`, async () => {
    for (const [seed, options] of optionSets.entries()) {
      const counts = { accepted: 0, rejected: 0 }
      const mutationCount = fixture.schema.length > 10_000 ? 16 : 40
      await assertTiersAgree({ ...fixture, options, random: new Random(seed + 1), mutationCount, counts })
      assert.ok(counts.accepted >= 3 && counts.rejected >= 3, JSON.stringify({ options, counts }))
    }
  })
}

describe('promotion', () => {
  const SCHEMA = JSON.stringify(record('List', { items: array('int') }))

  /** Returns a function that counts the writers and the readers that have been generated. */
  function spyOnGenerators({ mock }) {
    const spies = ['Writer', 'Reader'].map((name) => mock.method(addon.NativeSchema.prototype, `generateValue${name}`))
    return () => spies.map((spy) => spy.mock.callCount())
  }

  test('generates no code before the threshold, and each direction once', async (context) => {
    const countGenerated = spyOnGenerators(context)
    const { encode, decode } = await createTier(withThreshold(100), 'AVRO', SCHEMA)
    const frame = encode({ items: [1] })
    decode(frame)
    assert.throws(() => encode({ items: ['1'] }), /items\[0\]/)
    assert.deepEqual(countGenerated(), [0, 0])
    for (let round = 0; round < 300; round++) assert.deepEqual(encode({ items: [1] }), frame)
    assert.deepEqual(countGenerated(), [1, 0])
    for (let round = 0; round < 300; round++) assert.deepEqual(decode(frame), { items: [1] })
    assert.deepEqual(countGenerated(), [1, 1])
  })

  test('of a writer is later while many schemas alternate', async (context) => {
    const countGenerated = spyOnGenerators(context)
    const tiers = []
    for (let index = 0; index < 80; index++) tiers.push(await createTier(withThreshold(20), 'AVRO', SCHEMA))
    const encodeRounds = (selected, roundCount) => {
      for (let round = 0; round < roundCount; round++) for (const { encode } of selected) encode({ items: [1] })
    }
    encodeRounds(tiers, 30)
    assert.deepEqual(countGenerated(), [0, 0])
    encodeRounds(tiers.slice(0, 10), 30)
    assert.deepEqual(countGenerated(), [10, 0])
    encodeRounds(tiers, 100)
    assert.deepEqual(countGenerated(), [80, 0])
  })

  test('follows one large message', async (context) => {
    const countGenerated = spyOnGenerators(context)
    const { encode, decode } = await createTier(withThreshold(100), 'AVRO', SCHEMA)
    const value = { items: Array(1000).fill(1) }
    for (let round = 0; round < 2; round++) assert.deepEqual(decode(encode(value)), value)
    assert.deepEqual(countGenerated(), [1, 1])
  })

  test('within a batch loses no message', async (context) => {
    const countGenerated = spyOnGenerators(context)
    const { encodeBatch, decodeBatch } = await createTier(withThreshold(20), 'AVRO', SCHEMA)
    const values = Array.from({ length: 60 }, (_, index) => ({ items: [index] }))
    assert.deepEqual(await decodeBatch(await encodeBatch(values)), values)
    assert.deepEqual(countGenerated(), [1, 1])
  })

  test('enumerates the properties of a sparse record, and still writes a field that is not enumerable', async (context) => {
    const { mock } = context.mock.method(addon.NativeSchema.prototype, 'generateValueWriter')
    const names = [...'abcdef']
    const sparse = record('Sparse', Object.fromEntries(names.map((name) => [name, ['null', 'int']])))
    const { encode, decode } = await createTier(withThreshold(20), 'AVRO', JSON.stringify(record('Root', { sparse })))
    for (let round = 0; round < 60; round++) encode({ sparse: { [names[round % 6]]: 1 } })
    assert.equal(mock.calls[0].arguments[1].length, 1)
    const properties = { b: { value: 2 } }
    for (const value of [
      Object.defineProperties({}, properties),
      Object.create(Object.defineProperties({}, properties)),
    ])
      assert.equal(decode(encode({ sparse: value })).sparse.b, 2)
  })

  test('keeps the prototype of protobuf-es messages', async () => {
    const { encode, decode } = await createTier(withThreshold(3), 'PROTOBUF', PROTO2_DEFAULTS.schema, {
      protobufObjects: 'protobuf-es',
    })
    const frame = encode({ isSet: true })
    const prototypes = new Set(Array.from({ length: 20 }, () => Object.getPrototypeOf(decode(frame))))
    assert.deepEqual(
      [...prototypes].map(({ retryCount }) => retryCount),
      [3],
    )
  })
})

test('getters that return one reused buffer give the same bytes in every tier and key order', async () => {
  const schema = JSON.stringify(record('Pair', { omitted: ['null', 'int'], first: 'bytes', second: 'bytes' }))
  const buffer = Buffer.alloc(1)
  const getters = [
    ['first', { get: () => buffer.fill(1), enumerable: true }],
    ['second', { get: () => buffer.fill(2), enumerable: true }],
  ]
  for (const tuning of Object.values(TUNINGS)) {
    const { encode, decode } = await createTier(tuning, 'AVRO', schema)
    for (const entries of [getters, getters.toReversed()]) {
      const frame = encode(Object.defineProperties({}, Object.fromEntries(entries)))
      assert.deepEqual(decode(frame), { omitted: null, first: Buffer.of(1), second: Buffer.of(2) })
    }
  }
})

test('a getter that replaces itself with a data property loses no later field', async () => {
  const optional = ['null', 'int']
  const schema = JSON.stringify(record('Lazy', { first: 'int', omitted: optional, last: optional }))
  for (const tuning of Object.values(TUNINGS)) {
    const { encode, decode } = await createTier(tuning, 'AVRO', schema)
    const value = {
      get first() {
        delete this.first
        this.first = 1
        return 1
      },
      last: 2,
    }
    assert.deepEqual(decode(encode(value)), { first: 1, omitted: null, last: 2 })
  }
})

test('an invalid value at the maximum depth is a validation error', async () => {
  const schema = JSON.stringify(record('Node', { next: ['null', 'Node'] }))
  for (const depth of [256, 1024]) {
    const { encode } = await createTier(TUNINGS.interpreter, 'AVRO', schema, { limits: { depth } })
    let value = { next: 1 }
    for (let level = 1; level < depth; level++) value = { next: value }
    assert.throws(() => encode(value), { name: 'SchemaValidationError' })
  }
})

test('every tier rejects a function whose constructor property is Object as a record', async () => {
  const functionValue = Object.assign(() => {}, { cents: 5 })
  Object.defineProperty(functionValue, 'constructor', { value: Object })
  const price = record('Price', { cents: 'int' })
  const protobufSchema = proto3('message Order { Price price = 1; } message Price { int32 cents = 1; }')
  const cases = [
    ['AVRO', price, functionValue],
    ['AVRO', record('Order', { price }), { price: functionValue }],
    ['AVRO', array(price), [functionValue]],
    ['PROTOBUF', proto3('message Price { int32 cents = 1; }'), functionValue],
    ['PROTOBUF', protobufSchema, { price: functionValue }],
  ]
  for (const [type, schema, value] of cases) {
    for (const [name, tuning] of Object.entries(TUNINGS)) {
      const { encode } = await createTier(tuning, type, schema)
      assert.throws(() => encode(value), { name: 'SchemaValidationError', message: /got function/ }, `${type}, ${name}`)
    }
  }
})

test('an accepted class does not exempt its other instances, or other classes, from the checks', async () => {
  class Price {
    #cents = 5
    constructor(properties) {
      Object.assign(this, properties)
    }
    getCents() {
      return this.#cents
    }
  }
  class InheritedPrice extends Price {
    get unit() {
      return 'USD'
    }
  }
  const price = record('Price', { cents: field('int', { default: 0 }), unit: field('string', { default: 'EUR' }) })
  for (const [name, tuning] of Object.entries(TUNINGS)) {
    const { encode, decode } = await createTier(tuning, 'AVRO', price)
    const roundTrip = (value) => decode(encode(value))
    for (let round = 0; round < 3; round++) {
      assert.deepEqual(roundTrip(new Price({ cents: 1 })), { cents: 1, unit: 'EUR' }, name)
      assert.throws(() => encode(new Price({})), { name: 'SchemaValidationError' }, name)
      assert.throws(() => encode(new Price({ cents: 1, other: 2 })), { message: /other/ }, name)
      assert.throws(() => encode(Object.assign(new Map(), { cents: 1 })), { name: 'SchemaValidationError' }, name)
      assert.deepEqual(roundTrip(new InheritedPrice({ cents: 1 })), { cents: 1, unit: 'USD' }, name)
      assert.throws(() => encode(new InheritedPrice({ cents: 1, other: 2 })), { message: /other/ }, name)
    }
  }
})

test('every tier reads the getters of a class that has a oneof object', async () => {
  const schema = proto3(`message Order {
    int32 id = 1; string user_name = 2; oneof payment { string card = 3; string voucher = 4; } }`)
  class OneofGetter {
    id = 1
    userName = 'Ada'
    #payment = { case: 'card', value: 'visa' }
    get payment() {
      return this.#payment
    }
  }
  class FieldGetters {
    id = 1
    payment = { case: 'card', value: 'visa' }
    #userName = 'Ada'
    get userName() {
      return this.#userName
    }
    get card() {
      return this.payment.value
    }
    get summary() {
      return 'This property is not a field'
    }
  }
  const expected = { id: 1, userName: 'Ada', card: 'visa', voucher: null }
  for (const [name, tuning] of Object.entries(TUNINGS)) {
    for (const Order of [OneofGetter, FieldGetters]) {
      const { encode, decode } = await createTier(tuning, 'PROTOBUF', schema)
      for (let round = 0; round < 8; round++)
        assert.deepEqual(decode(encode(new Order())), expected, `${name}, ${Order.name}`)
    }
  }
})

test('an empty array counts toward limits.depth in every tier', async () => {
  const schema = record('Order', { tags: array('string') })
  for (const [name, tuning] of Object.entries(TUNINGS)) {
    const deep = await createTier(tuning, 'AVRO', schema, { limits: { depth: 2 } })
    const shallow = await createTier(tuning, 'AVRO', schema, { limits: { depth: 1 } })
    const frame = deep.encode({ tags: [] })
    assert.deepEqual(deep.decode(frame), { tags: [] }, name)
    assert.throws(() => shallow.encode({ tags: [] }), { message: /limits\.depth/ }, name)
    assert.throws(() => shallow.decode(frame), { message: /limits\.depth/ }, name)
  }
})
