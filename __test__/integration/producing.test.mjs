// What each client's producer writes to the broker when the cache is cold, and when it forwards raw bytes.
import assert from 'node:assert/strict'
import { after, describe, test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { kafkajs, loadConfluent } from './support/clients.mjs'
import { consumeMessages, createTopic, openProducer, produceMessages } from './support/kafka.mjs'
import { RegistryFixture } from './support/registry-fixture.mjs'

const EVENT = { type: 'record', name: 'Event', fields: [{ name: 'n', type: 'int' }] }

const server = await startRegistry()
after(() => server.close())
const createRegistry = (options) => new ConfluentSchemaRegistry({ url: server.url, ...options })

/** Each function opens a producer, and returns `send(message)` for a message that has a `topic`. */
const PRODUCERS = {
  '@platformatic/kafka'(t, registry) {
    const producer = openProducer(t, { registry })
    const options = { messages: [] }
    return (message) => {
      options.messages[0] = message
      return producer.send(options)
    }
  },
}
for (const client of [kafkajs, await loadConfluent()]) {
  PRODUCERS[client.name] = async (t, registry) => {
    const producer = await client.openProducer(t, registry)
    return (message) => producer.send({ topic: message.topic, messages: [message] })
  }
}

for (const [name, openSender] of Object.entries(PRODUCERS)) {
  describe(name, { concurrency: 4 }, () => {
    for (const schemaIdIn of ['payload', 'headers']) {
      test(`a message that is modified after each send is written as it was, with ids in the ${schemaIdIn}`, async (t) => {
        const topic = await createTopic('reused')
        const send = await openSender(t, createRegistry({ schemas: { [topic]: EVENT }, schemaIdIn }))
        const message = { topic, key: '', value: { n: 0 }, headers: { index: '' } }
        const { value } = message
        for (const numbers of [
          [1, 2, 3],
          [4, 5, 6],
        ]) {
          await Promise.all(
            numbers.map((n) => {
              message.key = String(n)
              message.headers = { index: String(n) }
              value.n = n
              return send(message)
            }),
          )
          assert.equal(message.value, value)
          assert.deepEqual(message.headers, { index: message.key })
        }

        const received = await consumeMessages(t, topic, 6, { registry: createRegistry() })
        assert.deepEqual(
          received.map(({ key, value, headers }) => [key, value.n, headers.get('index')]).sort(),
          [1, 2, 3, 4, 5, 6].map((n) => [String(n), n, String(n)]),
        )
      })

      test(`a frame is replayed and damaged bytes are dead-lettered unchanged, with ids in the ${schemaIdIn}`, async (t) => {
        const [topic, deadLetterTopic] = await Promise.all([createTopic('replay'), createTopic('dead-letters')])
        const options = { schemas: { [topic]: EVENT }, schemaIdIn }
        await produceMessages(t, topic, [{ value: { n: 7 } }], { registry: createRegistry(options) })
        const [original] = await consumeMessages(t, topic, 1)
        const headers = Object.fromEntries(original.headers)
        const damaged = Buffer.concat([original.value, Buffer.of(0xff)])

        const send = await openSender(t, createRegistry(options))
        await send({ topic, value: original.value, headers })
        await send({ topic: deadLetterTopic, value: damaged, headers })
        await assert.rejects(send({ topic, value: Buffer.from('{"n":7}') }))

        const [[, replayed], [deadLetter]] = await Promise.all([
          consumeMessages(t, topic, 2),
          consumeMessages(t, deadLetterTopic, 1),
        ])
        assert.deepEqual([replayed.value, Object.fromEntries(replayed.headers)], [original.value, headers])
        assert.deepEqual([deadLetter.value, Object.fromEntries(deadLetter.headers)], [damaged, headers])
      })
    }
  })
}

test('@platformatic/kafka: an idempotent producer with a cold cache sends the schema id header', async (t) => {
  const topic = await createTopic('idempotent')
  const registry = createRegistry({ schemas: { [topic]: EVENT }, schemaIdIn: 'headers' })
  const messages = [1, 2].map((n) => ({ topic, value: { n } }))
  await openProducer(t, { registry, idempotent: true }).send({ messages })
  assert.ok(messages.every(({ headers }) => headers === undefined))
  const received = await consumeMessages(t, topic, 2, { registry: createRegistry() })
  assert.deepEqual(
    received.map(({ value }) => value.n),
    [1, 2],
  )
})

test('@platformatic/kafka: a function that wraps the hook can still set metadata after a wait', async (t) => {
  const topic = await createTopic('wrapped-hook')
  const { id } = await createRegistry().register(EVENT, { subject: `${topic}-other` })
  const registry = createRegistry()
  function beforeSerialization(payload, payloadType, message, callback) {
    message.metadata ??= { schemas: { value: id } }
    registry.beforeSerialization(payload, payloadType, message, callback)
  }
  const messages = [{ value: { n: 1 } }, { value: { n: 2 } }]
  await produceMessages(t, topic, messages, { beforeSerialization, serializers: registry.getSerializers() })
  const received = await consumeMessages(t, topic, 2, { registry })
  assert.deepEqual(
    received.map(({ metadata }) => metadata.schemas?.value),
    [id, id],
  )
})

/** Returns a @platformatic/kafka producer with `options`, whose registry is slow and has not loaded the schema of `topic`. */
async function setUpColdProducer(t, options) {
  const [topic, fixture] = await Promise.all([createTopic('cold'), RegistryFixture.start(t, server.url)])
  await fixture.registerVersion(topic, 0)
  fixture.latencyMs = 200
  const registry = fixture.createRegistry({ retries: 0 })
  return { topic, fixture, registry, producer: openProducer(t, { registry, ...options }) }
}

const CLOSE_CALLS = {
  'close()': (producer) => producer.close(),
  'close(true, callback)': (producer) => new Promise((resolve) => producer.close(true, resolve)),
}

for (const [name, closeProducer] of Object.entries(CLOSE_CALLS)) {
  test(`@platformatic/kafka: with linger, ${name} flushes the sends that wait for a schema`, async (t) => {
    const { topic, registry, producer } = await setUpColdProducer(t, { linger: 60_000 })
    const sends = [{ n: 1 }, null].map((value) => producer.send({ messages: [{ topic, value }] }))
    await Promise.all([...sends, closeProducer(producer)])
    const received = await consumeMessages(t, topic, 2, { registry })
    assert.deepEqual([received.map(({ value }) => value), producer.closed], [[{ n: 1 }, null], true])
  })
}

test('@platformatic/kafka: close() finishes if the schema of a send fails to load', async (t) => {
  const { topic, fixture, producer } = await setUpColdProducer(t)
  fixture.failWith(503)
  const send = producer.send({ messages: [{ topic, value: { n: 1 } }] })
  await Promise.all([assert.rejects(send, { status: 503 }), producer.close()])
  assert.equal(producer.closed, true)
})

test('@platformatic/kafka: commit() starts after the sends of its transaction that wait for a schema', async (t) => {
  const { topic, producer } = await setUpColdProducer(t, { idempotent: true })
  const transaction = await producer.beginTransaction()
  await transaction.send({ messages: [{ topic, value: null }] })
  // The client lets a produce request race with the commit, so the test checks only that the client serializes the message.
  const completedStates = []
  const partitioner = () => completedStates.push(transaction.completed) && 0
  const send = transaction.send({ messages: [{ topic, value: { n: 1 } }], partitioner })
  await Promise.all([send.catch(() => {}), transaction.commit()])
  assert.deepEqual([completedStates, transaction.completed], [[false], true])
})

test('@platformatic/kafka: a send whose schema arrives during abort() does not join the next transaction', async (t) => {
  const { topic, registry, producer } = await setUpColdProducer(t, { idempotent: true })
  const otherTopic = await createTopic('aborted')
  await producer.metadata({ topics: [topic] })
  const aborted = await producer.beginTransaction()
  await aborted.send({ messages: [{ topic: otherTopic, value: null }] })
  const outcome = aborted.send({ messages: [{ topic, value: { n: 1 } }] }).catch((error) => error)
  await registry.preload({ topic })
  await aborted.abort()

  const committed = await producer.beginTransaction()
  const { message } = await outcome
  await committed.send({ messages: [{ topic, value: { n: 2 } }] })
  await committed.commit()
  const [{ value }] = await consumeMessages(t, topic, 1, { registry })
  assert.deepEqual(value, { n: 2 })
  assert.match(message, /The transaction ended/)
})
