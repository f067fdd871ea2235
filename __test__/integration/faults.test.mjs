// A long stream with damaged records, read by consumers that skip them, while each registry fault is injected in turn.
// SCHEMAWIRE_FAULT_MESSAGES sets the length of the stream.
import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { ConfluentSchemaRegistry } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { kafkajs } from './support/clients.mjs'
import { FAULTS, startFaultInjectingProxy } from './support/fault-injecting-proxy.mjs'
import { consumeMessages, createTopic, openConsumer, openProducer, produceMessages } from './support/kafka.mjs'
import { createOrder, ORDER_SCHEMAS } from './support/orders.mjs'
import { replaceSchemaId } from './support/registry-fixture.mjs'

const MESSAGE_COUNT = Number(process.env.SCHEMAWIRE_FAULT_MESSAGES ?? 1_000_000)
const SEND_SIZE = 2000
const FIRST_UNKNOWN_ID = 1_000_000

// Each fault outlasts a request's own retries, so the consumer has to hold its records.
const SHORT_TIMEOUTS = { timeout: 400, retryDelay: 25, unknownIdTimeout: 500 }
const FAULT_DURATION_MS = 3500

const server = await startRegistry()
after(() => server.close())
const writer = new ConfluentSchemaRegistry({ url: server.url })

/** Registers the order schema of each format under a new name, and returns the ids. */
async function registerOrders(name) {
  const ids = []
  for (const { type, schema } of ORDER_SCHEMAS) {
    ids.push((await writer.register({ type, schema: schema.replace('Order', name) }, { subject: name + type })).id)
  }
  await writer.preload(...ids)
  return ids
}

// The first segment has no fault. Each later segment's fault starts when one of that segment's schemas is requested.
const segments = []
for (const [n, fault] of [undefined, ...FAULTS].entries())
  segments.push({ fault, ids: await registerOrders(`Order${n}`) })

const CORRUPTIONS = [
  (frame) => frame.subarray(0, -1),
  (frame) => frame.subarray(0, 3),
  (frame) => Buffer.concat([frame, Buffer.of(0xff)]),
  (frame) => Buffer.concat([Buffer.of(7), frame.subarray(1)]),
  (frame, n) => replaceSchemaId(frame, FIRST_UNKNOWN_ID + (n % 7)),
]

const isDamaged = (n) => n % 100 === 37

function createPayload(n) {
  const { ids } = segments[Math.floor((n * segments.length) / MESSAGE_COUNT)]
  const frame = writer.encodeSync(ids[n % ids.length], createOrder(n))
  return isDamaged(n) ? CORRUPTIONS[Math.floor(n / 100) % CORRUPTIONS.length](frame, n) : frame
}

// Each function reads the whole topic, and calls `onValue(offset, value)` or `onError(offset, bytes, error)`.
const READERS = {
  async '@platformatic/kafka'(t, registry, topic, { onValue, onError }) {
    function onDeserializationError({ offset, record, error }) {
      onError(Number(offset), record.value, error)
      return 'skip'
    }
    const consumer = openConsumer(t, { registry, maxBytes: 1 << 20 })
    for await (const { offset, value } of await consumer.consume({
      topics: [topic],
      mode: 'earliest',
      onDeserializationError,
    })) {
      onValue(Number(offset), value)
      if (Number(offset) === MESSAGE_COUNT - 1) break
    }
  },

  async KafkaJS(t, registry, topic, { onValue, onError }) {
    function onDecodeError({ message, error }) {
      onError(Number(message.offset), message.value, error)
      return 'skip'
    }
    const consumer = await kafkajs.openConsumer(t, registry, topic, { onDecodeError })
    const { promise, resolve, reject } = Promise.withResolvers()
    consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error))
    await consumer.run({
      async eachBatch({ batch }) {
        for (const { offset, value } of batch.messages) onValue(Number(offset), value)
        if (Number(batch.lastOffset()) === MESSAGE_COUNT - 1) resolve()
      },
    })
    return promise
  },
}

/** Returns a registry client that meets each segment's fault, and the faults during which cached schemas worked. */
async function connectWithFaults(t) {
  const remainingSegments = segments.slice(1)
  const toleratedFaults = []
  const proxy = await startFaultInjectingProxy(server.url, {
    beforeForwarding(path) {
      const id = Number(path.match(/\/schemas\/ids\/(\d+)/)?.[1])
      const index = remainingSegments.findIndex(({ ids }) => ids.includes(id))
      if (index < 0) return
      const [{ fault }] = remainingSegments.splice(index, 1)
      proxy.injectFault(fault, async () => {
        await sleep(FAULT_DURATION_MS)
        for (const id of segments[0].ids)
          assert.deepEqual(await registry.decode(await registry.encode(id, createOrder(1))), createOrder(1))
        toleratedFaults.push(fault)
      })
    },
  })
  t.after(proxy.close)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, ...SHORT_TIMEOUTS })
  for (const id of segments[0].ids) await registry.encode(id, createOrder(0))
  return { registry, toleratedFaults }
}

test(`${MESSAGE_COUNT} messages, 1% of them damaged`, async (t) => {
  const topic = await createTopic('faults')
  const producer = openProducer(t)
  for (let start = 0; start < MESSAGE_COUNT; start += SEND_SIZE) {
    const length = Math.min(SEND_SIZE, MESSAGE_COUNT - start)
    await producer.send({ messages: Array.from({ length }, (_, n) => ({ topic, value: createPayload(start + n) })) })
  }

  for (const [client, read] of Object.entries(READERS)) {
    await t.test(`${client} delivers every valid record in order, and reports every damaged record once`, async (t) => {
      const { registry, toleratedFaults } = await connectWithFaults(t)
      const reports = []
      let next = 0
      await read(t, registry, topic, {
        onValue(offset, value) {
          if (isDamaged(next)) next++
          assert.equal(offset, next++)
          assert.deepEqual(value, createOrder(offset))
        },
        onError: (offset, bytes, error) => reports.push({ offset, bytes: Buffer.from(bytes), code: error.code }),
      })

      assert.equal(next, MESSAGE_COUNT)
      const damaged = Array.from({ length: MESSAGE_COUNT }, (_, n) => n).filter(isDamaged)
      assert.deepEqual(
        reports.map(({ offset }) => offset),
        damaged,
      )
      for (const { offset, bytes, code } of reports) {
        assert.deepEqual(bytes, createPayload(offset))
        assert.match(code, /^SCHEMAWIRE_/)
      }
      assert.deepEqual(toleratedFaults.toSorted(), FAULTS.toSorted())
    })
  }
})

test('1,000 distinct unknown ids make a bounded number of concurrent requests', async (t) => {
  const topic = await createTopic('unknown-ids')
  const frame = createPayload(0)
  const unknownFrames = Array.from({ length: 1000 }, (_, n) => replaceSchemaId(frame, FIRST_UNKNOWN_ID + n))
  await produceMessages(
    t,
    topic,
    [...unknownFrames, frame].map((value) => ({ value })),
  )

  const readers = {
    '@platformatic/kafka': (t, registry, skip) =>
      consumeMessages(t, topic, 1, { registry, onDeserializationError: skip }),
    KafkaJS: (t, registry, skip) => kafkajs.receive(t, registry, topic, 1, { onDecodeError: skip }),
  }
  for (const [client, read] of Object.entries(readers)) {
    await t.test(client, async (t) => {
      const proxy = await startFaultInjectingProxy(server.url, { latency: 2 })
      t.after(proxy.close)
      const statuses = []
      const [{ value }] = await read(
        t,
        new ConfluentSchemaRegistry({ url: proxy.url, unknownIdTimeout: 500 }),
        ({ error }) => {
          statuses.push(error.status)
          return 'skip'
        },
      )
      assert.deepEqual(value, createOrder(0))
      assert.deepEqual(
        statuses,
        unknownFrames.map(() => 404),
      )
      assert.ok(proxy.maxConcurrency <= 64, `${proxy.maxConcurrency} requests were open concurrently`)
      t.diagnostic(`at most ${proxy.maxConcurrency} concurrent requests`)
    })
  }
})
