// How both Kafka adapters choose the way to write a payload, tested through the @platformatic/kafka hooks.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { produceRecords } from '../../support/hooks.mjs'
import { startKarapace } from '../../support/karapace.mjs'
import {
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
  waitUntil,
} from '../../support/registries.mjs'

const PAYMENT = createRecordSchema('Payment', { cents: 'int' })

/** Sends `message` with a cold cache and again with a warm one, and returns the record that both sends wrote. */
async function produceTwice(options, message) {
  const registry = new ConfluentSchemaRegistry(options)
  const [[cold], [warm]] = [await produceRecords(registry, [message]), await produceRecords(registry, [message])]
  assert.deepEqual(warm, cold)
  return cold
}

test('a registry with only a url uses the subject of a topic, and writes JSON only if there is none', async () => {
  const url = createMockUrl()
  const id = await seedSchema(url, 'pay-value', PAYMENT)
  await assert.rejects(produceTwice({ url }, { topic: 'pay', value: { cents: 'x' } }), {
    name: 'SchemaValidationError',
  })
  assert.deepEqual((await produceTwice({ url }, { topic: 'pay', value: { cents: 1 } })).value, createIdFrame(id, '02'))
  assert.equal(`${(await produceTwice({ url }, { topic: 'other', value: { cents: 1 } })).value}`, '{"cents":1}')
  const unframed = { value: 'json' }
  assert.equal(`${(await produceTwice({ url, unframed }, { topic: 'pay', value: { cents: 1 } })).value}`, '{"cents":1}')
})

test('an object key uses the key subject of its topic, and a string key stays text', async () => {
  const url = createMockUrl()
  const id = await seedSchema(url, 'pay-key', PAYMENT)
  assert.deepEqual((await produceTwice({ url }, { topic: 'pay', key: { cents: 1 } })).key, createIdFrame(id, '02'))
  assert.equal(`${(await produceTwice({ url }, { topic: 'pay', key: 'k' })).key}`, 'k')
})

test('a send fails while the registry cannot say whether the subject exists', async (t) => {
  const proxy = await startRegistryProxy(t)
  for (const status of [401, 503]) {
    proxy.intercept = () => ({ status })
    await assert.rejects(produceTwice({ url: proxy.url, retries: 0 }, { topic: 'pay', value: {} }), { status })
  }
})

test('a topic that had a subject does not fall back to JSON when the registry responds with 404', async (t) => {
  const proxy = await startRegistryProxy(t)
  const id = await seedSchema(proxy.direct, 'pay-value', PAYMENT)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, cache: { ttl: 1 } })
  const sendPayment = async () => (await produceRecords(registry, [{ topic: 'pay', value: { cents: 1 } }]))[0].value
  await sendPayment()
  proxy.intercept = () => ({ status: 404, body: { error_code: 40401, message: 'Subject not found' } })
  await waitUntil(() =>
    sendPayment().then(
      (value) => assert.deepEqual(value, createIdFrame(id, '02')),
      ({ status }) => status === 404,
    ),
  )
})

test('a producer that starts while Karapace replays its log writes JSON only to a topic with no subject', async (t) => {
  const karapace = await startKarapace(t)
  const id = await seedSchema(karapace.directUrl, 'pay-value', PAYMENT)
  const endReplay = karapace.restart()
  const sendTo = async (topic) => (await produceTwice({ url: karapace.url }, { topic, value: { cents: 1 } })).value
  const values = Promise.all([sendTo('pay'), sendTo('other')])
  await waitUntil(() => karapace.requests.filter(({ url }) => url === '/_health').length >= 3)
  endReplay()
  assert.deepEqual(await values, [createIdFrame(id, '02'), Buffer.from('{"cents":1}')])
})

test('a producer keeps its schema while Karapace replays its log', async (t) => {
  const karapace = await startKarapace(t)
  const id = await seedSchema(karapace.directUrl, 'pay-value', PAYMENT)
  const registry = new ConfluentSchemaRegistry({ url: karapace.url, cache: { ttl: 1 } })
  t.after(() => registry.close())
  const sendPayment = async () => (await produceRecords(registry, [{ topic: 'pay', value: { cents: 1 } }]))[0].value
  await sendPayment()
  karapace.restart()
  await waitUntil(async () => {
    assert.deepEqual(await sendPayment(), createIdFrame(id, '02'))
    return karapace.requests.filter(({ url }) => url === '/_health').length >= 3
  })
})

test('a frame of any version of the subject is replayed unchanged, and other bytes are rejected', async () => {
  const url = createMockUrl()
  const oldId = await seedSchema(url, 'pay-value', PAYMENT)
  const newId = await seedSchema(url, 'pay-value', { ...PAYMENT, doc: 'Version 2' })
  const foreignId = await seedSchema(url, 'other-value', 'int')
  const sendValue = async (value) => (await produceTwice({ url }, { topic: 'pay', value })).value
  for (const id of [oldId, newId]) assert.deepEqual(await sendValue(createIdFrame(id, '02')), createIdFrame(id, '02'))
  await assert.rejects(sendValue(createIdFrame(foreignId, '02')), { code: 'SCHEMAWIRE_USER', message: /'pay-value'/ })
  await assert.rejects(sendValue(createIdFrame(99, '02')), { status: 404 })
  await assert.rejects(sendValue(Buffer.from('{"cents":1}')), { name: 'SchemaValidationError' })
})

test('a Buffer that starts like a frame is a value of a bytes schema', async () => {
  const options = { url: createMockUrl(), schemas: { blobs: ['null', 'bytes'] } }
  const { value } = await produceTwice(options, { topic: 'blobs', value: createIdFrame(1, '02') })
  assert.deepEqual(value, createIdFrame(1, '020c000000000102'))
})

test('raw bytes go to a topic with no subject under every subject strategy, and objects do not', async () => {
  const value = Buffer.from('damaged')
  for (const subjectStrategy of ['TopicNameStrategy', 'RecordNameStrategy']) {
    const options = { url: createMockUrl(), subjectStrategy, schemas: { pay: PAYMENT } }
    assert.deepEqual((await produceTwice(options, { topic: 'dead-letters', value })).value, value)
    await assert.rejects(produceTwice(options, { topic: 'dead-letters', value: { cents: 1 } }), { name: 'UserError' })
  }
})

test("a message that 'continue' delivered is forwarded unchanged, although its metadata names an unknown id", async () => {
  const metadata = { schemas: { value: 99 }, deserializationError: { error: new Error(), payloadType: 'value' } }
  const options = { url: createMockUrl(), schemas: { pay: PAYMENT } }
  const { value } = await produceTwice(options, { topic: 'pay', value: createIdFrame(99, '02'), metadata })
  assert.deepEqual(value, createIdFrame(99, '02'))
  await assert.rejects(produceTwice(options, { topic: 'pay', value: { cents: 1 }, metadata }), { status: 404 })
})
