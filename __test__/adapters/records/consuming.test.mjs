// How both Kafka adapters choose the way to read a payload, tested through the @platformatic/kafka hooks.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry, DecodeError } from 'schemawire'
import { consumeRecords, produceRecords } from '../../support/hooks.mjs'
import { sendResponse, startHttpServer } from '../../support/http.mjs'
import { startKarapace } from '../../support/karapace.mjs'
import {
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
  waitUntil,
} from '../../support/registries.mjs'

const SCHEMA = createRecordSchema('R', { a: 'int' })
const NOT_FOUND = { status: 404, body: { error_code: 40403, message: 'Schema not found' } }

const countIdRequests = (proxy) => proxy.requests.filter((request) => request.includes('/schemas/ids/')).length

function encodeLong(value) {
  const bytes = Buffer.alloc(8)
  bytes.writeBigInt64BE(BigInt(value))
  return bytes
}

test("Java's Long keys that start like a frame of a value schema stay bytes, and a framed 8-byte key is decoded", async () => {
  const url = createMockUrl()
  assert.equal(await seedSchema(url, 'topic-value', createRecordSchema('R', { a: 'int', b: 'int', c: 'int' })), 1)
  const keyId = await seedSchema(url, 'topic-key', 'string')
  const longKeys = [0, 2, 0xffffff].map((offset) => encodeLong(2 ** 24 + offset))
  const registry = new ConfluentSchemaRegistry({ url })
  await consumeRecords(registry, [{ value: longKeys[0] }])

  for (const _ of ['cold', 'warm']) {
    const messages = await consumeRecords(
      registry,
      [...longKeys, createIdFrame(keyId, '046f6b')].map((key) => ({ key })),
    )
    assert.deepEqual(
      messages.map(({ key }) => key),
      [...longKeys, 'ok'],
    )
  }
  const [otherTopic] = await consumeRecords(registry, [{ topic: 'other', key: createIdFrame(keyId, '046f6b') }])
  assert.deepEqual(otherTopic.key, createIdFrame(keyId, '046f6b'))
})

test('keySchemas and an explicit framed option tie a schema to the keys of a topic', async () => {
  const url = createMockUrl()
  const id = await seedSchema(url, 'shared-key-schema', 'string')
  for (const options of [{ keySchemas: { topic: 'string' } }, { framed: ['key'] }]) {
    const [{ key }] = await consumeRecords(new ConfluentSchemaRegistry({ url, ...options }), [
      { key: createIdFrame(id, '026b') },
    ])
    assert.equal(key, 'k')
  }
})

for (const body of ['"Not Found"', '']) {
  test(`a key that starts like a GUID frame is bytes on a server whose GUID route responds with 404 and '${body}'`, async (t) => {
    const server = await startHttpServer(t, ({ path }, response) => {
      sendResponse(response, 404, path[1] === 'ids' ? NOT_FOUND.body : body, { 'content-type': 'application/json' })
    })
    const key = Buffer.alloc(20, 1)
    // A hold would outlast the test's timeout.
    const registry = new ConfluentSchemaRegistry({ url: server.url, unknownIdTimeout: 1e9 })
    t.after(() => registry.close())
    assert.deepEqual((await consumeRecords(registry, [{ key }]))[0].key, key)
  })
}

test('a value with no frame fails on a topic that is listed in schemas, unless unframed.value is set', async () => {
  const options = { url: createMockUrl(), schemas: { topic: SCHEMA } }
  const value = Buffer.from('{"a":"x"}')
  const [listed, unlisted] = await consumeRecords(new ConfluentSchemaRegistry(options), [
    { value },
    { topic: 'other', value },
  ])
  assert.ok(listed.error instanceof DecodeError)
  assert.deepEqual(unlisted.value, { a: 'x' })
  const [allowed] = await consumeRecords(new ConfluentSchemaRegistry({ ...options, unframed: { value: 'json' } }), [
    { value },
  ])
  assert.deepEqual(allowed.value, { a: 'x' })
})

test('a key or value whose id gets a temporary 404 is decoded', async (t) => {
  const proxy = await startRegistryProxy(t)
  const id = await seedSchema(proxy.direct, 'topic-value', SCHEMA)
  await seedSchema(proxy.direct, 'topic-key', SCHEMA)
  for (const payloadType of ['key', 'value']) {
    const lastFailure = countIdRequests(proxy) + 2
    proxy.intercept = (request) =>
      request.includes('/schemas/ids/') && countIdRequests(proxy) <= lastFailure && NOT_FOUND
    const [message] = await consumeRecords(new ConfluentSchemaRegistry({ url: proxy.url }), [
      { [payloadType]: createIdFrame(id, '02') },
    ])
    assert.deepEqual(message[payloadType], { a: 1 })
  }
})

for (const [status, error_code] of [
  [403, 40301],
  [404, 40403],
]) {
  test(`a key whose schema is already loaded is decoded although the registry responds with ${status} for a while`, async (t) => {
    const proxy = await startRegistryProxy(t)
    const id = await seedSchema(proxy.direct, 'topic-key', SCHEMA)
    const registry = new ConfluentSchemaRegistry({ url: proxy.url })
    const [{ key }] = await produceRecords(registry, [{ topic: 'topic', key: { a: 1 } }])
    assert.deepEqual(key, createIdFrame(id, '02'))
    let failureCount = 0
    proxy.intercept = () => (failureCount++ < 5 ? { status, body: { error_code } } : undefined)
    assert.deepEqual((await consumeRecords(registry, [{ key }]))[0].key, { a: 1 })
  })
}

test('no record is reported while Karapace replays its log, even for longer than unknownIdTimeout', async (t) => {
  const karapace = await startKarapace(t)
  const id = await seedSchema(karapace.directUrl, 'topic-value', SCHEMA)
  await karapace.restart(1400)
  const messages = await consumeRecords(
    new ConfluentSchemaRegistry({ url: karapace.url, unknownIdTimeout: 100 }),
    Array(100).fill({ value: createIdFrame(id, '02') }),
  )
  assert.deepEqual(
    messages.map(({ value }) => value),
    Array(100).fill({ a: 1 }),
  )
})

test('a confirmed 404 is remembered, and the id is decoded once it exists', async (t) => {
  const proxy = await startRegistryProxy(t)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, unknownIdTimeout: 300 })
  const consumeRecord = async () => (await consumeRecords(registry, [{ value: createIdFrame(1, '02') }]))[0]
  assert.equal((await consumeRecord()).error.status, 404)
  const confirmationRequestCount = countIdRequests(proxy)
  assert.ok(confirmationRequestCount >= 2)

  await waitUntil(
    async () => (await consumeRecord()).error.status === 404 && countIdRequests(proxy) > confirmationRequestCount,
  )
  assert.equal(countIdRequests(proxy), confirmationRequestCount + 1)
  await seedSchema(proxy.direct, 'topic-value', SCHEMA)
  await waitUntil(async () => (await consumeRecord()).value?.a === 1)
})

test('an outage restarts the confirmation of a 404', async (t) => {
  const proxy = await startRegistryProxy(t)
  const id = await seedSchema(proxy.direct, 'topic-value', SCHEMA)
  const responses = [NOT_FOUND, { status: 503 }, NOT_FOUND]
  proxy.intercept = (request) => request.includes('/schemas/ids/') && responses.shift()
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, retries: 0, outageTimeout: 1e6, unknownIdTimeout: 1 })
  assert.deepEqual((await consumeRecords(registry, [{ value: createIdFrame(id, '02') }]))[0].value, { a: 1 })
})

test('closing the registry during a confirmation does not report the 404', async (t) => {
  const proxy = await startRegistryProxy(t)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, unknownIdTimeout: 1e9 })
  const pendingFetch = consumeRecords(registry, [{ value: createIdFrame(1, '02') }])
  await waitUntil(() => countIdRequests(proxy) >= 2)
  await registry.close()
  assert.notEqual((await pendingFetch)[0].error.status, 404)
})

test('a preloaded id is not used for a topic in another context', async () => {
  const url = createMockUrl()
  await seedSchema(url, 'stock-value', createRecordSchema('Stock', { sku: 'int', count: 'int' }))
  const id = await seedSchema(url, ':.dr:orders-value', createRecordSchema('Order', { qty: 'int', cents: 'int' }))
  const registry = new ConfluentSchemaRegistry({ url })
  await registry.preload(id)
  const messages = await consumeRecords(
    registry,
    ['orders', 'stock'].map((topic) => ({ topic, value: createIdFrame(id, '04c801') })),
  )
  assert.deepEqual(
    messages.map(({ value }) => value),
    [
      { qty: 2, cents: 100 },
      { sku: 2, count: 100 },
    ],
  )
})

test('a preloaded id needs no further request on a registry with one context', async (t) => {
  const proxy = await startRegistryProxy(t)
  const id = await seedSchema(proxy.direct, 'topic-value', SCHEMA)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, retries: 0 })
  await registry.preload(id)
  proxy.intercept = () => ({ status: 503 })
  assert.deepEqual((await consumeRecords(registry, [{ value: createIdFrame(id, '02') }]))[0].value, { a: 1 })
})

test('a binary key stays bytes after the schema that its first bytes name has been deleted', async () => {
  const url = createMockUrl()
  const id = await seedSchema(url, 'other-value', SCHEMA)
  const registry = new ConfluentSchemaRegistry({ url, unknownIdTimeout: 0 })
  await registry.decode(createIdFrame(id, '02'), { topic: 'topic', isKey: true })
  await new ConfluentSchemaRegistry({ url }).client.deleteSubject('other-value', { permanent: true })
  const key = createIdFrame(id, '000001')
  assert.deepEqual((await consumeRecords(registry, [{ key }]))[0].key, key)
})
