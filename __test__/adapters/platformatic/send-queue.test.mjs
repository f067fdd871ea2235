import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { withRegistry } from 'schemawire/kafkajs'
import { createMockUrl, createRecordSchema, seedSchema, startRegistryProxy } from '../../support/registries.mjs'

const R = createRecordSchema('R', { a: 'int' })
const UNKNOWN = { schemas: { value: 999 } }

/** Each returns a function that sends one message, and pushes the message's `name` to `sent` when the client receives it. */
const CLIENTS = {
  hooks(registry, sent) {
    // Like the client, this calls the next hook from inside the callback.
    const run = (message, payloadTypes, resolve, reject) => {
      if (payloadTypes.length === 0) return resolve(sent.push(message.name))
      registry.beforeSerialization(message[payloadTypes[0]], payloadTypes[0], message, (error) =>
        error ? reject(error) : run(message, payloadTypes.slice(1), resolve, reject),
      )
    }
    return (topic, message) => new Promise((...settle) => run({ topic, ...message }, ['key', 'value'], ...settle))
  },
  send(registry, sent) {
    const producer = withRegistry({ send: async ({ messages }) => sent.push(messages[0].name) }, registry)
    return (topic, message) => producer.send({ topic, messages: [message] })
  },
  sendBatch(registry, sent) {
    const sendBatch = async ({ topicMessages }) => sent.push(topicMessages[0].messages[0].name)
    const producer = withRegistry({ send() {}, sendBatch }, registry)
    return (topic, message) => producer.sendBatch({ topicMessages: [{ topic, messages: [message] }] })
  },
}

for (const [client, createSender] of Object.entries(CLIENTS)) {
  test(`${client}: sends keep their order while schemas load, and other topics do not wait`, async () => {
    const url = createMockUrl()
    const loaded = { schemas: { value: await seedSchema(url, 'other', 'string') } }
    const registry = new ConfluentSchemaRegistry({ url, schemas: { t: R }, keySchemas: { t: 'int' } })
    await registry.preload(loaded.schemas.value)
    const sent = []
    const send = createSender(registry, sent)
    await Promise.all([
      send('t', { name: 'upsert', key: 1, value: { a: 1 } }),
      send('t', { name: 'tombstone', key: 1, value: null }),
      send('t', { name: 'loaded', value: 'x', metadata: loaded }),
      send('t', { name: 'no key', value: { a: 2 } }),
      send('u', { name: 'other topic', value: 'x', metadata: loaded }),
    ])
    assert.deepEqual(sent, ['other topic', 'upsert', 'tombstone', 'loaded', 'no key'])

    const later = send('t', { name: 'later', value: null })
    assert.equal(sent.at(-1), 'later')
    await later
  })

  test(`${client}: a failed schema load does not affect other sends`, async () => {
    const sent = []
    const send = createSender(new ConfluentSchemaRegistry({ url: createMockUrl(), schemas: { t: R } }), sent)
    const results = await Promise.allSettled([
      send('t', { name: 'first', value: { a: 1 } }),
      send('t', { name: 'unknown', value: { a: 1 }, metadata: UNKNOWN }),
      send('t', { name: 'tombstone', value: null }),
    ])
    assert.deepEqual(
      results.map(({ reason }) => reason?.status),
      [undefined, 404, undefined],
    )
    assert.deepEqual(sent, ['first', 'tombstone'])
  })

  test(`${client}: after a failed load, a send that needs two schemas is not overtaken`, async () => {
    const sent = []
    const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), schemas: { t: R }, keySchemas: { t: 'int' } })
    const send = createSender(registry, sent)
    await Promise.allSettled([
      send('t', { name: 'unknown', value: { a: 1 }, metadata: UNKNOWN }),
      send('t', { name: 'upsert', key: 1, value: { a: 1 } }),
      send('t', { name: 'tombstone', key: 1, value: null }),
    ])
    assert.deepEqual(sent, ['upsert', 'tombstone'])
  })

  test(`${client}: a send that waited keeps its caller's async context`, async () => {
    const storage = new AsyncLocalStorage()
    const contexts = []
    const sent = { push: () => contexts.push(storage.getStore()) }
    const send = createSender(new ConfluentSchemaRegistry({ url: createMockUrl(), schemas: { t: R } }), sent)
    await Promise.all([{ a: 1 }, null].map((value, index) => storage.run(index, send, 't', { value })))
    assert.deepEqual(contexts, [0, 1])
  })
}

test('hooks: in an outage, the queued sends that need a second schema do not time out in turn', async (t) => {
  const proxy = await startRegistryProxy(t)
  const keyId = await seedSchema(proxy.direct, 'key', 'int')
  proxy.intercept = (line) => {
    if (line.includes('/ids/998')) return { status: 503 }
    if (line.includes('/ids/999')) return new Promise(() => {})
  }
  const sent = []
  const send = CLIENTS.hooks(new ConfluentSchemaRegistry({ url: proxy.url, retries: 0 }), sent)
  const results = await Promise.allSettled([
    ...[998, 999].map((id) => send('t', { key: 1, value: 1, metadata: { schemas: { key: keyId, value: id } } })),
    send('t', { name: 'tombstone', value: null }),
  ])
  assert.deepEqual([results.map(({ reason }) => reason?.status), sent], [[503, 503, undefined], ['tombstone']])
})

for (const method of ['commit', 'abort', 'flush', 'disconnect']) {
  test(`${method} runs after a send that waits for its schema`, async () => {
    const calls = []
    const client = {
      send: async () => calls.push('send'),
      transaction: async () => client,
      [method]: async (argument) => calls.push(argument),
    }
    const producer = withRegistry(client, new ConfluentSchemaRegistry({ url: createMockUrl(), schemas: { t: R } }))
    const transaction = await producer.transaction()
    await Promise.all([transaction.send({ topic: 't', messages: [{ value: { a: 1 } }] }), producer[method](method)])
    assert.deepEqual(calls, ['send', method])
  })
}

test('a list of messages that is emptied while its schema loads is still sent in full', async () => {
  const client = { send: async ({ messages }) => messages.length }
  const producer = withRegistry(client, new ConfluentSchemaRegistry({ url: createMockUrl(), schemas: { t: R } }))
  const messages = [{ value: { a: 1 } }, { value: { a: 2 } }]
  const sending = producer.send({ topic: 't', messages })
  messages.length = 0
  assert.equal(await sending, 2)
})
