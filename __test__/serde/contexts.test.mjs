// One id, and one subject and version, can mean different schemas in two contexts of a registry.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { SchemaCatalog } from 'schemawire/catalog'
import { CONNECTION_ARN, resultsOf, startPublisher } from '../support/eventbridge.mjs'
import { createMockUrl, createRecordSchema, seedSchema, startRegistryProxy } from '../support/registries.mjs'

const createRegistry = (url, options) => new ConfluentSchemaRegistry({ url, ...options })

const MONEY = createRecordSchema('Money', { cents: 'long', tax: 'long' })
const SWAPPED = createRecordSchema('Money', { tax: 'long', cents: 'long' })
const ORDER = { schema: createRecordSchema('Order', { total: 'Money' }), references: [{ schema: MONEY }] }
const order = { total: { cents: 100, tax: 7 } }

for (const ownPath of ['', '/contexts/.us']) {
  test(`the references of a GUID are fetched from its own context: ${ownPath || 'the default context'}`, async () => {
    const url = createMockUrl()
    const otherPaths = ['', '/contexts/.eu', '/contexts/.us'].filter((path) => path !== ownPath)
    for (const path of otherPaths) await seedSchema(url + path, 'Money', SWAPPED)
    const producer = createRegistry(url + ownPath, { schemaIdIn: 'headers', schemas: { orders: ORDER } })
    const message = await producer.encodeMessage({ topic: 'orders' }, order)
    for (const path of [ownPath, ...otherPaths])
      assert.deepEqual(await createRegistry(url + path).decode(message.value, message), order)
  })
}

test("a schema of another context does not replace the URL context's schema with the same GUID", async (t) => {
  const proxy = await startRegistryProxy(t)
  const producer = createRegistry(proxy.direct, { schemaIdIn: 'headers' })
  const { guid } = await producer.register(ORDER, { subject: 'orders-value' })
  const euOrder = { ...ORDER, references: [{ schema: SWAPPED }] }
  const { guid: euGuid } = await producer.register(euOrder, { subject: ':.eu:refunds-value' })
  // Confluent's GUID covers the subject and version of a reference, but not its content.
  proxy.intercept = async (line) => {
    const response = await fetch(proxy.direct + line.slice('GET '.length))
    return { status: response.status, body: JSON.parse((await response.text()).replaceAll(euGuid, guid)) }
  }
  const message = { topic: 'orders', ...(await producer.encodeMessage({ topic: 'orders' }, order)) }
  const euFrame = await createRegistry(proxy.direct).encode({ topic: 'refunds' }, order)

  for (const isEuFirst of [true, false]) {
    const consumer = createRegistry(proxy.url)
    if (!isEuFirst) await consumer.getSchema(guid)
    assert.deepEqual(await consumer.decode(euFrame, { topic: 'refunds' }), order)
    assert.deepEqual(await consumer.decode(message.value, message), order)
    assert.deepEqual(await consumer.decode(message.value, { headers: message.headers }), order)
  }
})

test('a preloaded subject of another context serves synchronous calls by its GUID', async () => {
  const url = createMockUrl()
  await seedSchema(url, ':.eu:orders-value', ORDER)
  const message = await createRegistry(url, { schemaIdIn: 'headers' }).encodeMessage({ topic: 'orders' }, order)
  const consumer = createRegistry(url, { subjectStrategy: 'TopicNameStrategy' })
  await consumer.preload({ subject: ':.eu:orders-value' })
  for (const topic of [undefined, 'orders'])
    assert.deepEqual(consumer.decodeSync(message.value, { topic, headers: message.headers }), order)
})

test('local references are registered in the context of their subject', async () => {
  const url = createMockUrl()
  await createRegistry(`${url}/contexts/.eu`).register(SWAPPED, { compatibility: 'NONE' })
  const registry = createRegistry(url, { schemas: { orders: ORDER }, subject: (topic) => `:.eu:${topic}-value` })
  const bytes = await registry.encode({ topic: 'orders' }, order)

  assert.deepEqual(bytes.subarray(5), Buffer.from('c8010e', 'hex'))
  assert.deepEqual(await registry.client.listSubjects(), [':.eu:Money', ':.eu:orders-value'])
  const { id } = await createRegistry(`${url}/contexts/.eu`).register(ORDER, { subject: 'orders-value' })
  assert.equal(id, bytes.readInt32BE(1))
})

test('registered references are found in the context of their subject', async () => {
  const url = createMockUrl()
  await seedSchema(`${url}/contexts/.eu`, 'Money', MONEY)
  const references = [{ name: 'Money', subject: 'Money', version: 1 }]
  assert.equal((await createRegistry(url).register({ ...ORDER, references }, { subject: ':.eu:orders-value' })).id, 2)
})

test("the default context's ids are cached separately from the ids of the URL's context", async () => {
  const url = createMockUrl()
  await seedSchema(url, 'prices', MONEY)
  await seedSchema(`${url}/contexts/.eu`, 'prices', SWAPPED)
  const eu = createRegistry(`${url}/contexts/.eu`)
  const bodies = []
  for (const subject of ['prices', ':.:prices'])
    bodies.push((await eu.encode({ subject }, order.total)).toString('hex', 5))
  assert.deepEqual(bodies, ['0ec801', 'c8010e'])
})

test("EventBridge is not given an id of the URL's context", async (t) => {
  const url = createMockUrl()
  await seedSchema(url, 'prices', MONEY)
  await seedSchema(`${url}/contexts/.eu`, 'prices', SWAPPED)
  const registry = createRegistry(`${url}/contexts/.eu`)
  const link = { registry, registryUri: 'https://registry.example.test', connectionArn: CONNECTION_ARN }
  const { bus, publisher } = await startPublisher(t, link)
  const [{ error }] = await resultsOf(publisher.publish([{ target: { subject: 'prices' }, value: order.total }]))
  assert.match(error.message, /not in the registry's default context/)
  assert.deepEqual(bus.accepted, [])
})

test("EventBridge is given an id of another context only if the default context's schema has the same references", async (t) => {
  for (const [defaultMoney, expectedStatus] of [
    [MONEY, 'published'],
    [SWAPPED, 'failed'],
  ]) {
    const url = createMockUrl()
    await seedSchema(url, 'orders', { ...ORDER, references: [{ schema: defaultMoney }] })
    await seedSchema(`${url}/contexts/.eu`, 'orders', ORDER)
    const registry = createRegistry(`${url}/contexts/.eu`)
    const link = { registry, registryUri: 'https://registry.example.test', connectionArn: CONNECTION_ARN }
    const { bus, publisher } = await startPublisher(t, link)
    const [{ status }] = await resultsOf(publisher.publish([{ target: { subject: 'orders' }, value: order }]))
    assert.equal(status, expectedStatus)
    const values = await createRegistry(url).decodeBatch(bus.accepted.map(({ Data }) => Data))
    assert.deepEqual(values, status === 'published' ? [order] : [])
  }
})

test('a catalog defaults to the context of its URL, and can read other contexts', async (t) => {
  const { direct: url } = await startRegistryProxy(t)
  await seedSchema(url, 'prices', MONEY)
  await seedSchema(url, 'taxes', MONEY)
  await seedSchema(`${url}/contexts/.eu`, 'prices', SWAPPED)
  const catalog = new SchemaCatalog(createRegistry(`${url}/contexts/.eu`))

  assert.equal(catalog.defaultDatabase, '.eu')
  assert.deepEqual([await catalog.listTables(), await catalog.listTables('default')], [['prices'], ['prices', 'taxes']])
  for (const [database, first, path] of [
    ['.eu', 'tax', '/contexts/.eu'],
    ['default', 'cents', ''],
  ]) {
    assert.equal((await catalog.getTable(database, 'prices')).columns[0].name, first)
    assert.ok((await catalog.toDDL(database, 'prices')).includes(`'${url}${path}'`))
  }
})

test("a GUID is resolved in the URL's context if the account may not list its contexts", async (t) => {
  const proxy = await startRegistryProxy(t)
  const producer = createRegistry(proxy.direct, { schemaIdIn: 'headers', schemas: { orders: ORDER } })
  const message = await producer.encodeMessage({ topic: 'orders' }, order)
  proxy.intercept = (line) => line.endsWith('/ids') && { status: 403 }
  assert.deepEqual(await createRegistry(proxy.url).decode(message.value, message), order)
})
