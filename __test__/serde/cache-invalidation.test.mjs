// Cache invalidation after a schema is registered or deleted.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { SchemaCatalog } from 'schemawire/catalog'
import { produceRecords } from '../support/hooks.mjs'
import { createMockUrl, createRecordSchema, seedSchema, startRegistryProxy, waitUntil } from '../support/registries.mjs'

const createRegistry = (url, options) => new ConfluentSchemaRegistry({ url, ...options })

const V1 = createRecordSchema('Money', { cents: 'long' })
const V2 = { ...V1, fields: [...V1.fields, { name: 'currency', type: 'string', default: 'EUR' }] }
const money = { cents: 1, currency: 'USD' }

const REGISTRATION_METHODS = {
  'client.register': (registry) => registry.client.register('prices-value', { schema: V2 }),
  'the first message of a topic': (registry) => registry.encode({ topic: 'prices' }, money),
  'a local reference': (registry) =>
    registry.register({
      schema: createRecordSchema('Order', { total: 'Money' }),
      references: [{ schema: V2, subject: 'prices-value' }],
    }),
}

for (const [method, register] of Object.entries(REGISTRATION_METHODS)) {
  test(`a version that is registered by ${method} becomes the cached latest version immediately`, async () => {
    const url = createMockUrl()
    await seedSchema(url, 'prices-value', V1)
    const registry = createRegistry(url, { schemas: { prices: V2 } })
    await registry.preload({ subject: 'prices-value' })
    await register(registry)
    assert.deepEqual(await registry.decode(registry.encodeSync({ subject: 'prices-value' }, money)), money)
  })
}

test('a version that is deleted through the same object is no longer used for encoding', async () => {
  const url = createMockUrl()
  const first = await seedSchema(url, 'prices', V1)
  await seedSchema(url, 'prices', V2)
  const registry = createRegistry(url)
  await registry.preload({ subject: 'prices' })
  await registry.client.deleteVersion('prices', 2, { permanent: true })
  assert.equal(registry.getSchemaId(registry.encodeSync({ subject: 'prices' }, { cents: 1 })), first)
  await registry.client.deleteSubject('prices', { permanent: true })
  await assert.rejects(registry.encode({ subject: 'prices' }, { cents: 1 }), { status: 404 })
})

test('a local schema that is deleted through the same object is registered again on its next use', async () => {
  const url = createMockUrl()
  const orders = { schema: createRecordSchema('Order', { total: 'Money' }), references: [{ schema: V2 }] }
  const registry = createRegistry(url, { schemas: { orders } })
  await registry.encode({ topic: 'orders' }, { total: money })
  for (const subject of ['orders-value', 'Money']) await registry.client.deleteSubject(subject, { permanent: true })
  assert.deepEqual(await registry.client.listSubjects(), [])
  const bytes = await registry.encode({ topic: 'orders' }, { total: money })
  assert.deepEqual(await createRegistry(url).decode(bytes), { total: money })
})

test('a subject that another client deletes fails with 404 after its refresh', async () => {
  const url = createMockUrl()
  await seedSchema(url, 'prices', V2)
  const registry = createRegistry(url, { cache: { ttl: 1 } })
  const encode = () => registry.encode({ subject: 'prices' }, money)
  await encode()
  await createRegistry(url).client.deleteSubject('prices', { permanent: true })
  await waitUntil(async () => (await encode().catch((error) => error)).status === 404)
  await assert.rejects(encode(), { status: 404 })
})

test('a schema is compiled with its current references, not with cached references that were deleted', async () => {
  const url = createMockUrl()
  const [admin, consumer] = [createRegistry(url), createRegistry(url)]
  const order = { total: { cents: 100, tax: 7 } }
  for (const fields of [
    { cents: 'long', tax: 'long' },
    { tax: 'long', cents: 'long' },
  ]) {
    const schema = {
      schema: createRecordSchema('Order', { total: 'Money' }),
      references: [{ schema: createRecordSchema('Money', fields) }],
    }
    const { id } = await admin.register(schema)
    assert.deepEqual(await consumer.decode(await createRegistry(url).encode(id, order)), order)
    for (const subject of ['Order', 'Money']) await admin.client.deleteSubject(subject, { permanent: true })
  }
})

test("a catalog's clearCache also removes a cached 404", async () => {
  const url = createMockUrl()
  const catalog = new SchemaCatalog(createRegistry(url))
  await assert.rejects(catalog.getTable('prices'), { status: 404 })
  await seedSchema(url, 'prices', V1)
  catalog.clearCache()
  assert.equal((await catalog.getTable('prices')).columns[0].name, 'cents')
})

test('a preloaded topic stays loaded after another version is deleted, and after a failed deletion', async () => {
  const url = createMockUrl()
  await seedSchema(url, 'prices-value', V1)
  const registry = createRegistry(url, { schemas: { prices: V2 } })
  await registry.preload({ topic: 'prices' })
  await assert.rejects(registry.client.deleteVersion('prices-value', 99), { status: 404 })
  await registry.client.deleteVersion('prices-value', 1, { permanent: true })
  assert.deepEqual(await createRegistry(url).decode(registry.encodeSync({ topic: 'prices' }, money)), money)
})

test('the qualified and the unqualified name of a subject are invalidated together', async () => {
  const registry = createRegistry(`${createMockUrl()}/contexts/.eu`)
  await registry.register(V1, { subject: 'prices' })
  await registry.preload({ subject: 'prices' })
  await registry.register(V2, { subject: ':.eu:prices' })
  assert.deepEqual(await registry.decode(registry.encodeSync({ subject: 'prices' }, money)), money)
})

test("a gateway's 404 does not count as a deletion, and the next URL is tried", async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, 'prices', V2)
  const registry = createRegistry(proxy.url, { cache: { ttl: 1 } })
  await registry.preload({ subject: 'prices' })
  proxy.intercept = () => ({ status: 404, body: { message: 'no Route matched' } })
  await waitUntil(() => registry.encodeSync({ subject: 'prices' }, money) && registry.stats().failures > 2)
  await assert.rejects(registry.getSchema(9), { status: 404, canRetry: true })
  await assert.rejects(registry.client.testCompatibility('prices', { schema: '"int"' }), { canRetry: true })
  assert.equal(await createRegistry([proxy.url, proxy.direct]).getLatestSchemaId('prices'), 1)
})

test('a topic that had a subject does not fall back to JSON after its cache entries are evicted', async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, 'prices-value', V2)
  const registry = createRegistry(proxy.url, { cache: { max: 2 } })
  const sendMoney = (topic) => produceRecords(registry, [{ topic, value: money }])
  assert.equal((await sendMoney('prices'))[0].value[0], 0)
  for (let index = 0; index < 8; index++) await sendMoney(`unframed-${index}`)
  proxy.intercept = () => ({ status: 404, body: { error_code: 40401, message: 'Subject not found' } })
  await assert.rejects(sendMoney('prices'), { status: 404 })
})
