// The three Kafka clients, each with our registry, read each other's messages through the broker.
import assert from 'node:assert/strict'
import { after, describe, test } from 'node:test'
import { ConfluentSchemaRegistry, DecodeError } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { kafkajs, loadConfluent, platformatic } from './support/clients.mjs'
import { consumeMessages, createTopic, createUniqueName, produceMessages } from './support/kafka.mjs'
import { createOrder, createOrders, ORDER_SCHEMAS } from './support/orders.mjs'

const server = await startRegistry()
after(() => server.close())
const createRegistry = (options) => new ConfluentSchemaRegistry({ url: server.url, ...options })

const wrappedClients = [kafkajs, await loadConfluent()]
const clients = [platformatic, ...wrappedClients]

const KEY = { type: 'AVRO', schema: '{"type":"record","name":"Key","fields":[{"name":"shop","type":"string"}]}' }
const [AVRO] = ORDER_SCHEMAS
const getValues = (messages) => messages.map((message) => message.value)

for (const schema of ORDER_SCHEMAS) {
  for (const schemaIdIn of ['payload', 'headers']) {
    test(`${schema.type}, with the schema's id in the ${schemaIdIn}`, async (t) => {
      const topic = await createTopic('clients')
      const sent = []
      for (const { name } of clients) {
        sent.push(
          [...createOrders(20), null].map((value) => ({ key: { shop: name }, value, headers: { source: name } })),
        )
      }
      for (const [n, writer] of clients.entries()) {
        const registry = createRegistry({ schemas: { [topic]: schema }, keySchemas: { [topic]: KEY }, schemaIdIn })
        await writer.send(t, registry, topic, structuredClone(sent[n]))
      }

      const raw = await consumeMessages(t, topic, sent.flat().length)
      for (const { value, headers } of raw.filter((message) => message.value)) {
        assert.equal([...headers.keys()].map(String).includes('__value_schema_id'), schemaIdIn === 'headers')
        if (schemaIdIn === 'payload') assert.equal(value[0], 0)
      }

      for (const reader of clients) {
        await t.test(`${reader.name} reads what each client wrote`, async (t) => {
          const received = await reader.receive(t, createRegistry(), topic, raw.length)
          const actual = received.map(({ key, value, headers }) => ({
            key,
            value,
            headers: { source: String(headers.source) },
          }))
          assert.deepEqual(actual, sent.flat())
        })
      }
    })
  }
}

for (const client of wrappedClients) {
  describe(`withRegistry around ${client.name}`, () => {
    test('sendBatch encodes each topic with its own schema', async (t) => {
      const topics = await Promise.all(ORDER_SCHEMAS.map(() => createTopic('batch')))
      const schemas = Object.fromEntries(topics.map((topic, n) => [topic, ORDER_SCHEMAS[n]]))
      const producer = await client.openProducer(t, createRegistry({ schemas }))
      await producer.sendBatch({
        topicMessages: topics.map((topic, n) => ({ topic, messages: [{ value: createOrder(n) }] })),
      })

      const registry = createRegistry()
      for (const [n, topic] of topics.entries()) {
        const [{ value, metadata }] = await consumeMessages(t, topic, 1, { registry })
        assert.deepEqual(value, createOrder(n))
        assert.equal(metadata.schemas.value, await registry.getLatestSchemaId(`${topic}-value`))
      }
    })

    test('a committed transaction is delivered, and an aborted one is not', async (t) => {
      const topic = await createTopic('transactions')
      const options = { transactionalId: createUniqueName('transaction'), idempotent: true, maxInFlightRequests: 1 }
      const producer = await client.openProducer(t, createRegistry({ schemas: { [topic]: AVRO } }), options)
      for (const [n, method] of ['commit', 'abort', 'commit'].entries()) {
        const transaction = await producer.transaction()
        await transaction.send({ topic, messages: [{ value: createOrder(n) }] })
        await transaction[method]()
      }
      assert.deepEqual(getValues(await client.receive(t, createRegistry(), topic, 2)), [createOrder(0), createOrder(2)])
    })

    test('eachBatch gets objects, and pause, resume and heartbeat work', async (t) => {
      const topic = await createTopic('batches')
      const send = (value) => client.send(t, createRegistry({ schemas: { [topic]: AVRO } }), topic, [{ value }])
      const consumer = await client.openConsumer(t, createRegistry(), topic)
      const values = []
      let resume
      await send(createOrder(1))
      await consumer.run({
        async eachBatch({ batch, heartbeat, pause, resolveOffset }) {
          await heartbeat()
          resolveOffset(batch.lastOffset())
          resume ??= pause()
          values.push(...getValues(batch.messages))
        },
      })

      await t.waitFor(() => assert.deepEqual(values, [createOrder(1)]), { timeout: 30_000 })
      await send(createOrder(2))
      assert.deepEqual(
        consumer.paused().map((paused) => paused.topic),
        [topic],
      )
      assert.deepEqual(values, [createOrder(1)])
      resume()
      await t.waitFor(() => assert.deepEqual(values, [createOrder(1), createOrder(2)]), { timeout: 30_000 })
    })

    test('a record that cannot be decoded is not committed until onDecodeError skips it', async (t) => {
      const topic = await createTopic('damaged')
      const groupId = createUniqueName('group')
      const [first, last] = await createRegistry({ schemas: { [topic]: AVRO } }).encodeBatch({ topic }, [
        createOrder(1),
        createOrder(2),
      ])
      const damaged = first.subarray(0, -1)
      await produceMessages(
        t,
        topic,
        [first, damaged, last].map((value) => ({ value })),
      )

      const values = []
      const failures = []
      function failRecord({ error }) {
        failures.push(error)
        return 'fail'
      }
      const blockedConsumer = await client.openConsumer(t, createRegistry(), topic, {
        groupId,
        onDecodeError: failRecord,
      })
      await blockedConsumer.run({ eachMessage: async ({ message }) => void values.push(message.value) })
      await t.waitFor(() => assert.ok(failures[0] instanceof DecodeError && values.length > 0), { timeout: 30_000 })
      await blockedConsumer.disconnect()
      assert.deepEqual(values, [createOrder(1)])

      const skipped = []
      function skipRecord({ message }) {
        skipped.push(message.value)
        return 'skip'
      }
      const remaining = await client.receive(t, createRegistry(), topic, 1, { groupId, onDecodeError: skipRecord })
      assert.deepEqual([skipped, getValues(remaining)], [[damaged], [createOrder(2)]])
    })
  })
}
