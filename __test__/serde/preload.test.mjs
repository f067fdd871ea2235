// `preload` compiles what the first message needs, and leaves the errors of one direction to the calls of that direction.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { addon } from '../../dist/native/addon.js'
import { proto3 } from '../support/protobuf.mjs'
import { createMockUrl, createRecordSchema, seedSchema, startRegistryProxy } from '../support/registries.mjs'

const SCHEMAS = {
  AVRO: createRecordSchema('Counter', { n: 'int' }),
  PROTOBUF: proto3('message Counter { int32 n = 1; }'),
  JSON: JSON.stringify({ type: 'object', properties: { n: { type: 'integer' } } }),
}

async function createRegistry(type, options) {
  const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), ...options })
  const { id } = await registry.register({ type, schema: SCHEMAS[type] }, { subject: 'counts-value' })
  return { registry, id }
}

for (const type of Object.keys(SCHEMAS)) {
  test(`the first ${type} message after preload compiles no plan and no type table`, async ({ mock }) => {
    const spies = [
      mock.method(addon.CodecBinding.prototype, 'createEncoderPlan'),
      mock.method(addon.CodecBinding.prototype, 'createDecoderPlan'),
      mock.method(addon.NativeSchema.prototype, 'buildTypeTable'),
    ]
    const getCallCounts = () => spies.map((spy) => spy.mock.callCount())
    for (const topic of [undefined, 'counts']) {
      const { registry, id } = await createRegistry(type)
      const target = topic === undefined ? id : { topic }
      for (const spy of spies) spy.mock.resetCalls()
      await registry.preload(target)
      const expected = [1, 1, type === 'JSON' ? 0 : 1]
      assert.deepEqual(getCallCounts(), expected)
      assert.deepEqual(registry.decodeSync(registry.encodeSync(target, { n: 1 }), { topic }), { n: 1 })
      assert.deepEqual(getCallCounts(), expected)
    }
  })
}

test('a reader schema that cannot read the preloaded schema fails only decoding', async () => {
  const readerSchemas = { counts: createRecordSchema('Counter', { missing: 'string' }) }
  const { registry } = await createRegistry('AVRO', { readerSchemas })
  await registry.preload({ topic: 'counts' })
  const frame = registry.encodeSync({ topic: 'counts' }, { n: 1 })
  assert.throws(() => registry.decodeSync(frame, { topic: 'counts' }), /missing/)
})

test('preload does not call protobufTypeMapper', async ({ mock }) => {
  const protobufTypeMapper = mock.fn(() => 'Counter')
  const { registry, id } = await createRegistry('PROTOBUF', { protobufTypeMapper })
  await registry.preload(id)
  assert.equal(protobufTypeMapper.mock.callCount(), 0)
})

test('consecutive preloads share a list of contexts until a registration or its expiry', async (context) => {
  const proxy = await startRegistryProxy(context)
  const id = await seedSchema(proxy.direct, 'counts-value', SCHEMAS.AVRO)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url })
  const clock = context.mock.method(process, 'uptime', () => 1)
  const preloadAndCountLists = async () => {
    await registry.preload(id)
    return proxy.requests.filter((line) => line === 'GET /contexts').length
  }
  assert.equal(await preloadAndCountLists(), 1)
  assert.equal(await preloadAndCountLists(), 1)
  await registry.client.register(':.dr:counts-value', { schema: SCHEMAS.AVRO })
  assert.equal(await preloadAndCountLists(), 2)
  clock.mock.mockImplementation(() => 2)
  assert.equal(await preloadAndCountLists(), 3)
})

test('preload serves synchronous calls on a topic whose schema was evicted after an earlier call', async () => {
  const url = createMockUrl()
  await seedSchema(url, 'counts-value', SCHEMAS.AVRO)
  const fields = [...SCHEMAS.AVRO.fields, { name: 'step', type: 'int', default: 1 }]
  const readerSchemas = { counts: { ...SCHEMAS.AVRO, fields } }
  const registry = new ConfluentSchemaRegistry({ url, readerSchemas, cache: { max: 2 } })
  const target = { topic: 'counts' }
  await registry.encode(target, { n: 1 })
  for (const name of ['A', 'B', 'C'])
    await registry.getSchema(await seedSchema(url, name, createRecordSchema(name, {})))
  assert.equal(registry.get(1), undefined)

  await registry.preload(target)
  assert.deepEqual(registry.decodeSync(registry.encodeSync(target, { n: 7 }), target), { n: 7, step: 1 })
})

test('a preloaded id or subject serves a synchronous call with a topic and a GUID header', async () => {
  const url = createMockUrl()
  const id = await seedSchema(url, 'counts-value', SCHEMAS.AVRO)
  const producer = new ConfluentSchemaRegistry({ url, schemaIdIn: 'headers' })
  const message = { topic: 'counts', ...(await producer.encodeMessage(id, { n: 7 })) }
  for (const target of [id, { subject: 'counts-value' }]) {
    const consumer = new ConfluentSchemaRegistry({ url })
    await consumer.preload(target)
    assert.deepEqual(consumer.decodeSync(message.value, message), { n: 7 })
  }
})
