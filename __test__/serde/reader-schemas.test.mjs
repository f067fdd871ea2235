import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry, SchemaNotLoadedError } from 'schemawire'
import { withRegistry } from 'schemawire/kafkajs'
import { loadMigrationChain } from '../../dist/serde/migrations.js'
import { consumeRecords } from '../support/hooks.mjs'
import {
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
  waitUntil,
} from '../support/registries.mjs'

/** Version `number` of Order has the fields v1 to v`number`, each with its number as the default. */
function createOrderSchema(number) {
  const fields = Array.from({ length: number }, (_, index) => ({
    name: `v${index + 1}`,
    type: 'int',
    default: index + 1,
  }))
  return { type: 'record', name: 'Order', fields }
}

const V1_FRAME = createIdFrame(1, '0e')
const VALUES = { 1: { v1: 7 }, 2: { v1: 7, v2: 2 }, 3: { v1: 7, v2: 2, v3: 3 } }

/** Registers versions 1 to 3 under `orders-value`, each with the metadata property `major`. */
async function seedVersions() {
  const url = createMockUrl()
  for (const number of [1, 2, 3])
    await seedSchema(url, 'orders-value', {
      schema: createOrderSchema(number),
      metadata: { properties: { major: `${number}` } },
    })
  return url
}

async function consumeWithKafkajs(registry, topic, value) {
  const values = []
  const batch = { topic, partition: 0, messages: [0, 1].map((offset) => ({ key: null, value, offset: `${offset}` })) }
  const consumer = withRegistry({ run: ({ eachBatch }) => eachBatch({ batch, resolveOffset() {} }) }, registry)
  await consumer.run({ eachBatch: async ({ batch }) => values.push(...batch.messages.map(({ value }) => value)) })
  return values[1]
}

const DECODERS = {
  decode: (registry, topic) => registry.decode(V1_FRAME, { topic }),
  decodeBatch: async (registry, topic) => (await registry.decodeBatch([V1_FRAME, V1_FRAME], { topic }))[1],
  '@platformatic/kafka': async (registry, topic) =>
    (await consumeRecords(registry, [{ topic, value: V1_FRAME }]))[0].value,
  withRegistry: (registry, topic) => consumeWithKafkajs(registry, topic, V1_FRAME),
}

for (const [name, decodeOnTopic] of Object.entries(DECODERS)) {
  test(`${name} applies each form of readerSchemas to its topic only`, async () => {
    const url = await seedVersions()
    const cases = [
      ['latest', 3],
      [{ version: 2 }, 2],
      [{ metadata: { major: '2' } }, 2],
      [{ subject: 'orders-value' }, 3],
      [createOrderSchema(2), 2],
    ]
    for (const [orders, version] of cases) {
      const registry = new ConfluentSchemaRegistry({ url, readerSchemas: { orders } })
      for (const _ of ['cold', 'warm']) {
        assert.deepEqual(await decodeOnTopic(registry, 'orders'), VALUES[version])
        assert.deepEqual(await decodeOnTopic(registry, 'other'), VALUES[1])
      }
    }
  })
}

test('readerSchema selects a version or metadata of a subject, and overrides readerSchemas', async () => {
  const registry = new ConfluentSchemaRegistry({ url: await seedVersions(), readerSchemas: { orders: { version: 1 } } })
  const cases = [
    [{ subject: 'orders-value' }, 3],
    [{ subject: 'orders-value', version: 2 }, 2],
    [{ subject: 'orders-value', metadata: { major: '2' } }, 2],
  ]
  for (const [readerSchema, version] of cases) {
    for (const topic of ['orders', undefined]) {
      assert.deepEqual(await registry.decode(V1_FRAME, { topic, readerSchema }), VALUES[version])
      assert.deepEqual(registry.decodeSync(V1_FRAME, { topic, readerSchema: { ...readerSchema } }), VALUES[version])
    }
  }
  assert.deepEqual(await registry.decode(createIdFrame(3, '0e0406'), { topic: 'orders' }), VALUES[1])
  await assert.rejects(registry.decode(V1_FRAME, { readerSchema: { subject: 'missing' } }), { status: 404 })
})

test('readerSchemas does not apply to keys', async () => {
  const registry = new ConfluentSchemaRegistry({ url: await seedVersions(), readerSchemas: { orders: 'latest' } })
  assert.deepEqual(await registry.decode(V1_FRAME, { topic: 'orders', isKey: true }), VALUES[1])
})

test("readerSchemas: 'latest' follows a new version after cache.ttl", async () => {
  const url = await seedVersions()
  const registry = new ConfluentSchemaRegistry({ url, readerSchemas: { orders: 'latest' }, cache: { ttl: 1 } })
  assert.deepEqual(await registry.decode(V1_FRAME, { topic: 'orders' }), VALUES[3])
  await seedSchema(url, 'orders-value', createOrderSchema(4))
  await waitUntil(async () => (await registry.decode(V1_FRAME, { topic: 'orders' })).v4 === 4)
})

test('preload loads the reader schema of a topic for decodeSync', async () => {
  const registry = new ConfluentSchemaRegistry({ url: await seedVersions(), readerSchemas: { orders: { version: 2 } } })
  await registry.preload(1)
  assert.throws(() => registry.decodeSync(V1_FRAME, { topic: 'orders' }), SchemaNotLoadedError)
  await registry.preload({ id: 1, topic: 'orders' })
  assert.deepEqual(registry.decodeSync(V1_FRAME, { topic: 'orders' }), VALUES[2])
})

test('an encode target selects a version by metadata', async () => {
  const registry = new ConfluentSchemaRegistry({ url: await seedVersions() })
  const target = { subject: 'orders-value', metadata: { major: '2' } }
  assert.deepEqual(await registry.encode(target, VALUES[2]), createIdFrame(2, '0e04'))
  assert.deepEqual(registry.encodeSync(structuredClone(target), VALUES[2]), createIdFrame(2, '0e04'))
  const mutated = structuredClone(target)
  mutated.metadata.major = '1'
  assert.deepEqual(await registry.encode(mutated, VALUES[1]), V1_FRAME)
  await assert.rejects(registry.encode({ ...target, metadata: { major: '9' } }, {}), { status: 404 })
  await assert.rejects(registry.encode({ ...target, metadata: { major: 2 } }, {}), /must be a string/)
  await assert.rejects(registry.encode({ ...target, version: 1 }, {}), /not both/)
})

test('a Protobuf reader schema matches fields by number', async () => {
  const url = createMockUrl()
  const createSchema = (fields) => ({ type: 'PROTOBUF', schema: `syntax = "proto3"; message Order { ${fields} }` })
  const id = await seedSchema(url, 'orders-value', createSchema('int32 total = 1;'))
  const renamed = createSchema('int32 cents = 1; string currency = 2;')
  await seedSchema(url, 'orders-value', renamed)
  for (const orders of ['latest', renamed]) {
    const registry = new ConfluentSchemaRegistry({ url, readerSchemas: { orders } })
    assert.deepEqual(await registry.decode(createIdFrame(id, '000805'), { topic: 'orders' }), {
      cents: 5,
      currency: '',
    })
  }
})

test('an invalid entry of readerSchemas is rejected by name', () => {
  for (const orders of [
    '{',
    5,
    { version: 1, metadata: { major: '1' } },
    { version: 1, subjct: 's' },
    createRecordSchema('R', { a: 'X' }),
  ])
    assert.throws(
      () => new ConfluentSchemaRegistry({ url: createMockUrl(), readerSchemas: { orders } }),
      /readerSchemas\.orders/,
    )
})

test('a migration chain has the rules between two versions, in execution order', async () => {
  const registry = new ConfluentSchemaRegistry({ url: createMockUrl() })
  const createRule = (name, mode) => ({ name, mode, type: 'JSONATA', expr: '$' })
  const rulesByVersion = {
    1: [createRule('unused', 'UPDOWN')],
    2: [createRule('up2', 'UPGRADE'), createRule('down2', 'DOWNGRADE'), createRule('both2', 'UPDOWN')],
    3: [],
    4: [createRule('deleted4', 'UPDOWN')],
    5: [createRule('both5', 'UPDOWN')],
  }
  for (const [number, migrationRules] of Object.entries(rulesByVersion))
    await registry.register(
      { schema: createOrderSchema(Number(number)), ruleSet: { migrationRules } },
      { subject: 's' },
    )
  await registry.client.deleteVersion('s', 2)
  await registry.client.deleteVersion('s', 4, { permanent: true })

  const describeChain = async (from, to) =>
    (await loadMigrationChain(registry.source, 's', from, to)).map(
      ({ source, target, rules }) => `${source.version}>${target.version} ${rules.map(({ name }) => name)}`,
    )
  assert.deepEqual(await describeChain(1, 5), ['1>2 up2,both2', '3>5 both5'])
  assert.deepEqual(await describeChain(5, 1), ['5>3 both5', '2>1 both2,down2'])
  assert.deepEqual(await describeChain(2, 3), [])
  assert.deepEqual(await describeChain(3, 3), [])
})

test("under a record name strategy, 'latest' is the latest version of each record type", async () => {
  const options = { url: createMockUrl(), subjectStrategy: 'TopicRecordNameStrategy', typeNames: true }
  const producer = new ConfluentSchemaRegistry(options)
  const createProtobuf = (extraField) => ({
    type: 'PROTOBUF',
    schema: `syntax = "proto3"; message Other {} message Sent { int32 id = 1; ${extraField} }`,
  })
  await producer.register(createOrderSchema(1), { subject: 'events-Order' })
  await producer.register(createProtobuf(''), { subject: 'events-Sent' })
  const events = [
    { $typeName: 'Order', v1: 7 },
    { $typeName: 'Sent', id: 1 },
  ]
  const frames = await producer.encodeBatch({ topic: 'events' }, events)
  await producer.register(createOrderSchema(2), { subject: 'events-Order' })
  await producer.register(createProtobuf('string carrier = 2;'), { subject: 'events-Sent' })

  const expected = [
    { ...events[0], v2: 2 },
    { ...events[1], carrier: '' },
  ]
  const consumer = new ConfluentSchemaRegistry({ ...options, readerSchemas: { events: 'latest' } })
  assert.throws(() => consumer.decodeSync(frames[1], { topic: 'events' }), SchemaNotLoadedError)
  await consumer.preload({ topic: 'events', messageType: 'Sent' })
  assert.deepEqual(await consumer.decodeBatch(frames, { topic: 'events' }), expected)
  assert.deepEqual(
    frames.map((frame) => consumer.decodeSync(frame, { topic: 'events' })),
    expected,
  )

  const readerSchemas = { events: [createOrderSchema(3), createRecordSchema('Cancelled', {})] }
  const unionConsumer = new ConfluentSchemaRegistry({ ...options, readerSchemas })
  assert.deepEqual(await unionConsumer.decode(frames[0], { topic: 'events' }), { $typeName: 'Order', ...VALUES[3] })
})

/** Registers version 1 of `rooms-value`. `registerRename` adds version 2, whose migration renames its field. */
async function setUpRename(url) {
  const producer = new ConfluentSchemaRegistry({ url })
  await producer.client.setConfig({ compatibility: 'NONE' })
  const createSchema = (name) => ({ type: 'record', name: 'Room', fields: [{ name, type: 'int', default: 0 }] })
  const register = (schema) => producer.register(schema, { subject: 'rooms-value' })
  const { id } = await register(createSchema('seats'))
  const migrationRules = [{ name: 'rename', mode: 'UPGRADE', type: 'JSONATA', expr: '{"capacity": seats}' }]
  return {
    frame: await producer.encode(id, { seats: 120 }),
    registerRename: () => register({ schema: createSchema('capacity'), ruleSet: { migrationRules } }),
  }
}

test("decodeSync keeps decoding a preloaded schema while 'latest' changes", async () => {
  const url = createMockUrl()
  const { frame, registerRename } = await setUpRename(url)
  const consumer = new ConfluentSchemaRegistry({ url, readerSchemas: { rooms: 'latest' }, cache: { ttl: 5 } })
  await consumer.preload({ topic: 'rooms' })
  await registerRename()
  await waitUntil(() => consumer.decodeSync(frame, { topic: 'rooms' }).seats !== 120)
  assert.deepEqual(consumer.decodeSync(frame, { topic: 'rooms' }), { capacity: 120 })
})

for (const [name, laggingRequests] of Object.entries({
  'the version': /^GET \/subjects\/rooms-value\/versions\/2/,
  'the id': /^GET \/schemas\/ids\/2|^POST \/subjects\/rooms-value/,
  'the version list': /^GET \/schemas\/ids\/2\/versions|^POST \/subjects\/rooms-value/,
  'the version list of the writer': /^GET \/schemas\/ids\/1\/versions|^POST \/subjects\/rooms-value/,
})) {
  test(`a migration is not skipped if a replica lacks ${name} of its schema`, async (t) => {
    const proxy = await startRegistryProxy(t)
    const { frame, registerRename } = await setUpRename(proxy.direct)
    await registerRename()
    const consumer = new ConfluentSchemaRegistry({ url: proxy.url, readerSchemas: { rooms: 'latest' } })
    proxy.intercept = (line) => laggingRequests.test(line) && { status: 404, body: { error_code: 40403 } }
    await assert.rejects(consumer.decode(frame, { topic: 'rooms' }), { status: 404 })
    proxy.intercept = undefined
    // The client caches a 404 for a few seconds.
    const decodeFrame = () => consumer.decode(frame, { topic: 'rooms' })
    await waitUntil(() => decodeFrame().catch(() => false))
    assert.deepEqual(await decodeFrame(), { capacity: 120 })
  })
}

test('schema resolution applies to a writer schema of another subject or context', async () => {
  const registry = new ConfluentSchemaRegistry({ url: createMockUrl() })
  const ruleSet = { migrationRules: [{ name: 'reset', mode: 'UPGRADE', type: 'JSONATA', expr: '{"v1": 0}' }] }
  await registry.register(createOrderSchema(3), { subject: 'other' })
  const { id } = await registry.register(createOrderSchema(1), { subject: 'writer' })
  const frame = await registry.encode(id, { v1: 7 })
  for (const subject of ['reader', ':.eu:reader']) {
    await registry.client.register(subject, { type: 'AVRO', schema: createOrderSchema(2), ruleSet })
    assert.deepEqual(await registry.decode(frame, { readerSchema: { subject } }), { v1: 7, v2: 2 }, subject)
  }
})
