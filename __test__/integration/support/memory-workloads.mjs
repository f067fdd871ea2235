import assert from 'node:assert/strict'
import { ConfluentSchemaRegistry } from 'schemawire'
import { array, createAvroCodec, enumeration, field, record } from '../../support/avro.mjs'
import { consumeRecords, produceRecords } from '../../support/hooks.mjs'
import { parcels, SCHEMAS, TYPES } from '../../support/recursive-schemas.mjs'
import { createMockUrl } from '../../support/registries.mjs'
import { getPeakRssBytes, MB, measureCpuMs, measureMemoryGrowth, measureRetainedMemory } from './measurement.mjs'

const createArray = (length, create) => Array.from({ length }, (_, index) => create(index))

async function roundTripHooks({ registry, id }, values) {
  const messages = values.map((value) => ({ topic: 'parcels', value, metadata: { schemas: { value: id } } }))
  return (await consumeRecords(registry, await produceRecords(registry, messages))).map(({ value }) => value)
}

const roundTripBatch = async ({ registry, id }, values) => registry.decodeBatch(await registry.encodeBatch(id, values))
const roundTripEach = ({ roundTrip }, values) => values.map(roundTrip)

/** Encodes and decodes `count` messages. Rounds alternate between formats and APIs, and each includes two failures. */
export async function measureMessageLoop(count) {
  const codecs = await Promise.all(TYPES.map((type) => parcels(type)))
  const apis = [roundTripHooks, ...createArray(4, () => [roundTripBatch, roundTripEach]).flat(), roundTripEach]
  const bytes = Buffer.from('bytes')
  async function runRounds(from, to) {
    for (let round = from / 1000; round < to / 1000; round++) {
      const codec = codecs[round % codecs.length]
      const values = []
      for (let n = 0; n < 1000; n++) values.push(codec.parcel({ text: `message ${round}`, bytes, numbers: [n] }))
      assert.deepEqual((await apis[round % apis.length](codec, values)).at(-1), values.at(-1))
      assert.throws(() => codec.decode(codec.encode(values[1]).subarray(0, -1)), { name: 'DecodeError' })
      assert.throws(() => codec.encode(codec.parcel({ text: round })), { name: 'SchemaValidationError' })
    }
  }
  await runRounds(0, count / 10)
  return measureMemoryGrowth(() => runRounds(count / 10, count))
}

const registerSchemas = (registry, count) =>
  Promise.all(
    createArray(count, async (n) => {
      const type = TYPES[n % TYPES.length]
      return (await registry.client.register(`s${n}`, { type, schema: SCHEMAS[type](`Parcel${n}`) })).id
    }),
  )

async function useSchemas(registry, ids) {
  const value = { text: 'a', bytes: Buffer.of(1), words: [], numbers: [], more: [] }
  for (const id of ids) assert.equal((await registry.decode(await registry.encode(id, value))).text, 'a')
}

/** Registers all `count` schemas before measuring, because the embedded registry's store is in this process too. */
export async function measureSchemaLoop(count) {
  const registry = new ConfluentSchemaRegistry({ url: 'mock://schemas' })
  const ids = await registerSchemas(registry, count)
  await useSchemas(registry, ids.slice(0, count * 0.4))
  const growth = await measureMemoryGrowth(() => useSchemas(registry, ids.slice(count * 0.4)))
  return { ...growth, cached: registry.stats().cachedSchemas }
}

export const CONTENTS = {
  'a string': (size) => ({ text: 'a'.repeat(size) }),
  'a string with escapes and wide characters': (size) => ({ text: '語\n'.repeat(size / 4) }),
  bytes: (size) => ({ bytes: Buffer.alloc(size, 1) }),
  'many strings': (size) => ({ words: Array(size / 50).fill(`é${'a'.repeat(47)}`) }),
  'many numbers': (size) => ({ numbers: Array(size / 10).fill(-1e9) }),
}

/** Returns the memory retained after each operation on a message of about 50 MB, with no later call that frees it. */
export async function measureLargeMessage(type, content) {
  const codec = await parcels(type)
  const createValue = (size) => codec.parcel(CONTENTS[content](size))
  await roundTripHooks(codec, [createValue(1000)])
  const steps = [
    () => void codec.encode(createValue(50 * MB)),
    () => assert.throws(() => codec.encode({ ...createValue(50 * MB), more: [1, codec.parcel({ text: 1 })] })),
    () => assert.throws(() => codec.decode(codec.encode(createValue(50 * MB)).subarray(0, -1))),
    async () => void (await roundTripBatch(codec, [createValue(50 * MB)])),
    async () => void (await roundTripHooks(codec, [createValue(50 * MB)])),
  ]
  const before = await measureRetainedMemory()
  const retained = []
  for (const step of steps) {
    await step()
    const { rss, js } = await measureRetainedMemory()
    retained.push({ rss: rss - before.rss, js: js - before.js })
  }
  return retained
}

/** Returns the memory retained after decoding a 1 KB message to which the reader schema's defaults add 50 MB. */
export async function measureLargeDefaults() {
  const { encode, decode } = await createAvroCodec(array(record('R', { a: 'int' })))
  const readerSchema = array(record('R', { b: field('string', { default: 'x'.repeat(50_000) }) }))
  const read = (count) => decode(encode(Array(count).fill({ a: 0 })), { readerSchema })
  read(1)
  return measureMemoryGrowth(() => assert.equal(read(1000).length, 1000))
}

/** Returns the bytes retained per string that is kept from a 30 KB message, or from a batch of that total size. */
export async function measureRetainedString(type, character, isBatch) {
  const { registry, parcel, encode } = await parcels(type)
  const word = character.repeat(30)
  const frames = isBatch
    ? createArray(60, () => encode(parcel({ words: Array(15).fill(word) })))
    : [encode(parcel({ words: Array(1000).fill(word) }))]
  const kept = []
  async function retainStrings(count) {
    for (let n = 0; n < count; n++) kept.push((await registry.decodeBatch(frames))[n % frames.length].words[n % 15])
  }
  await retainStrings(500)
  const { js } = await measureMemoryGrowth(() => retainStrings(2000))
  assert.equal(kept.at(-1), word)
  return js / 2000
}

/** Each schema has one field per name in `names`, whose type is an enum of all the names. */
const WIDE_SCHEMAS = {
  AVRO: (names) => {
    const fields = names.map((name, n) => ({ name, type: n ? 'E' : enumeration('E', names), default: names.at(-1) }))
    return { type: 'record', name: 'R', fields }
  },
  PROTOBUF: (names) => `syntax = "proto3"; enum E { ${names.map((name, n) => `${name} = ${n};`).join('')} }
    message M { ${names.map((name, n) => `E ${name} = ${n + 1};`).join('')} }`,
  JSON: (names) => ({
    $defs: { E: { enum: names } },
    properties: Object.fromEntries(names.map((name) => [name, { $ref: '#/$defs/E' }])),
  }),
}

/** Each function returns a workload of `scale` times the base size. */
export const WORKLOADS = {
  async message(type, scale) {
    const { parcel, sample, roundTrip } = await parcels(type)
    const value = parcel({ more: createArray(5000 * scale, (n) => sample(`n${n}`)) })
    return () => roundTrip(value)
  },
  async batch(type, scale) {
    const codec = await parcels(type)
    const values = createArray(5000 * scale, (n) => codec.sample(`n${n}`))
    return () => roundTripBatch(codec, values)
  },
  async fields(type, scale) {
    const schema = WIDE_SCHEMAS[type](createArray(1000 * scale, (n) => `f${n}`))
    return async () => {
      const registry = new ConfluentSchemaRegistry({ url: createMockUrl() })
      const { id } = await registry.client.register('s', { type, schema })
      await registry.decode(await registry.encode(id, {}))
    }
  },
  async schemas(type, scale) {
    const registry = new ConfluentSchemaRegistry({ url: 'mock://scale' })
    const register = (n) => registry.client.register(`s${n}`, { type, schema: SCHEMAS[type](`Parcel${n}`) })
    const ids = (await Promise.all(createArray(100 * scale, register))).map(({ id }) => id)
    return () => useSchemas(new ConfluentSchemaRegistry({ url: 'mock://scale' }), ids)
  },
}

/** Returns the minimum CPU time of two runs, and the peak memory of the first run. */
export async function measureCost(workload, type, scale) {
  const work = await WORKLOADS[workload](type, scale)
  const { rss } = await measureRetainedMemory()
  const runs = [await measureCpuMs(work)]
  const bytes = getPeakRssBytes() - rss
  runs.push(await measureCpuMs(work))
  return { milliseconds: Math.min(...runs), bytes }
}
