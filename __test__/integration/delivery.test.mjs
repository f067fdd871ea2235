// Consumers with a cold cache, on two brokers, while the registry is slow or failing.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { after, describe, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { Worker } from 'node:worker_threads'
import { withRegistry } from 'schemawire/kafkajs'
import { startRegistry } from 'schemawire/testing'
import { kafkajs as kafkajsClient } from './support/clients.mjs'
import { loadConfluentClient } from './support/confluent-client.mjs'
import { CLIENTS } from './support/group-members.mjs'
import {
  brokers,
  createTopic,
  createUniqueName,
  getCommittedOffsets,
  openAdmin,
  openConsumer,
  openProducer,
} from './support/kafka.mjs'
import { RegistryFixture, replaceSchemaId } from './support/registry-fixture.mjs'

const { platformatic, kafkajs, confluent } = CLIENTS
const CONCURRENT = { concurrency: 4 }

const server = await startRegistry()
after(() => server.close())

const range = (length, start = 0) => Array.from({ length }, (_, index) => start + index)
const waitUntil = (t, condition) =>
  t.waitFor(async () => assert.ok(await condition(), `Timed out waiting for ${condition}`), { timeout: 45_000 })

/** Creates a topic and a group, and returns the functions that write to the topic and start members of the group. */
async function setUpTopic(t, partitionCount) {
  const [topic, fixture] = await Promise.all([
    createTopic('delivery', partitionCount),
    RegistryFixture.start(t, server.url),
  ])
  const [producer, groupId] = [openProducer(t), createUniqueName('group')]
  const [handled, skipped] = [[], []]
  return {
    topic,
    groupId,
    fixture,
    /** The `n` of each record that a member handled. */
    handled,
    skipped,
    encode: await fixture.registerVersion(topic, 0),
    /** Sends `values` to the partitions in turn, starting at `firstPartition`. */
    send: (values, firstPartition = 0) =>
      producer.send({
        messages: values.map((value, index) => ({
          topic,
          value,
          partition: (firstPartition + index) % partitionCount,
        })),
      }),
    async startMember(client, options) {
      const member = await client.startMember({
        topic,
        groupId,
        registry: options?.registry ?? fixture.createRegistry(),
        onRecord: ({ value }) => void handled.push(value.n),
        onSkip: (record) => skipped.push(record),
        ...options,
      })
      t.after(member.stop)
      return member
    },
  }
}

/** Asserts that the records 0 to `count` - 1 are handled once each, in partition order. */
async function assertDeliveredOnce(t, { handled, skipped, send, encode }, count, partitionCount) {
  await waitUntil(t, () => new Set(handled).size + skipped.length >= count)
  assert.deepEqual(skipped, [])
  // A duplicate would arrive before these end markers.
  const markers = range(partitionCount, count)
  await send(markers.map(encode), count)
  await waitUntil(t, () => markers.every((n) => handled.includes(n)))
  const groupByPartition = (values) => Map.groupBy(values, (n) => n % partitionCount)
  assert.equal(handled.length, count + partitionCount)
  assert.deepEqual(groupByPartition(handled), groupByPartition(range(count + partitionCount)))
}

for (const client of Object.values(CLIENTS)) {
  describe(client.name, CONCURRENT, () => {
    for (const api of client.apis) {
      test(`${api}: a backlog with three schema versions is delivered once`, async (t) => {
        const context = await setUpTopic(t, 2)
        const { topic, fixture, send } = context
        const encoders = await Promise.all(range(3, 1).map((version) => fixture.registerVersion(topic, version)))
        // Partition 1 needs only one schema, so its fetch completes while the fetch from the other broker waits.
        await send(range(2000).map((n) => encoders[n % 2 ? 0 : Math.floor(n / 700)](n)))
        fixture.latencyMs = 100
        await context.startMember(client, { api })
        await assertDeliveredOnce(t, context, 2000, 2)
      })

      test(`${api}: a record with a new id is delivered once while the other broker keeps responding`, async (t) => {
        const context = await setUpTopic(t, 2)
        const { topic, fixture, send, encode, handled } = context
        await send(range(2).map(encode))
        await context.startMember(client, { api })
        await waitUntil(t, () => handled.length === 2)
        const encodeNewVersion = await fixture.registerVersion(topic, 1)
        fixture.latencyMs = 200
        await send([encodeNewVersion(2)])
        for (const index of range(20)) await send([encode(3 + 2 * index)], 1)
        for (const index of range(19)) await send([encode(4 + 2 * index)], 0)
        await assertDeliveredOnce(t, context, 42, 2)
      })

      test(`${api}: the schemas of one fetch load concurrently`, async (t) => {
        const context = await setUpTopic(t, 1)
        const { topic, fixture, send } = context
        const encoders = await Promise.all(range(100, 1).map((version) => fixture.registerVersion(topic, version)))
        await send(encoders.map((encode, n) => encode(n)))
        fixture.latencyMs = 50
        await context.startMember(client, { api })
        await assertDeliveredOnce(t, context, 100, 1)
        assert.ok(fixture.maxConcurrency >= 8 && fixture.maxConcurrency <= 64, `${fixture.maxConcurrency} requests`)
      })

      test(`${api}: distinct unknown ids are confirmed concurrently, and only their records are skipped`, async (t) => {
        const { fixture, send, encode, handled, skipped, startMember } = await setUpTopic(t, 1)
        // Confirming the ids one after another would take 90 s, twice the timeout of `waitUntil`.
        await send(range(60).map((n) => (n % 2 ? encode(n) : replaceSchemaId(encode(n), 1e6 + n))))
        await startMember(client, { api, registry: fixture.createRegistry({ unknownIdTimeout: 3000 }) })
        await waitUntil(t, () => handled.length >= 30)
        assert.deepEqual(
          handled,
          range(60).filter((n) => n % 2),
        )
        assert.deepEqual(
          skipped.map(({ offset, error }) => [offset, error.status]),
          range(30).map((index) => [index * 2, 404]),
        )
      })
    }

    for (const status of [401, 403, 404, 503]) {
      test(`a consumer that skips undecodable records loses none while the registry responds with ${status}`, async (t) => {
        const context = await setUpTopic(t, 2)
        const { fixture, send, encode } = context
        await send(range(100).map(encode))
        fixture.failWith(status)
        await context.startMember(client)
        await waitUntil(t, () => fixture.requestCount > 0)
        fixture.failWith(status, 1500)
        await assertDeliveredOnce(t, context, 100, 2)
      })
    }

    for (const autoCommit of client === platformatic ? [false] : [true, false]) {
      for (const api of client.apis) {
        test(`${api}, autoCommit ${autoCommit}: a new group that restarts loses no held record on any partition`, async (t) => {
          const { groupId, fixture, send, encode, handled, startMember } = await setUpTopic(t, 4)
          const options = { api, autoCommit, fromBeginning: false }
          const { promise: assigned, resolve: onAssignment } = Promise.withResolvers()
          fixture.failWith(503)
          const member = await startMember(client, { ...options, onAssignment })
          await assigned
          await waitForStartOffsets(t, client, member)
          // The other partitions receive records only after the consumer has started to hold the first one.
          await send([encode(0)])
          await waitUntil(t, () => fixture.requestCount > 0)
          await send(range(19, 1).map(encode), 1)
          await member.stop()
          const committedOffsets = await getCommittedOffsets(openAdmin(t), groupId)
          assert.deepEqual(committedOffsets, new Map(range(4).map((partition) => [partition, 0])))

          fixture.recover()
          await startMember(client, options)
          await waitUntil(t, () => handled.length >= 20)
          assert.deepEqual(
            handled.toSorted((a, b) => a - b),
            range(20),
          )
        })
      }
    }

    test('requests to the registry stop when the consumer closes during an outage', async (t) => {
      const { fixture, send, encode, startMember } = await setUpTopic(t, 1)
      await send([encode(0)])
      fixture.failWith(503)
      const member = await startMember(client, { registry: fixture.createRegistry({ retries: 0, outageTimeout: 1e6 }) })
      await waitUntil(t, () => fixture.requestCount > 0)
      await member.stop()
      await sleep(300)
      const { requestCount } = fixture
      await sleep(6500)
      assert.equal(fixture.requestCount, requestCount)
    })

    test('a seek replays records after a hold', async (t) => {
      const { topic, fixture, send, encode, handled, startMember } = await setUpTopic(t, 1)
      await send(range(5).map(encode))
      fixture.latencyMs = 700
      const { consumer, stream } = await startMember(client)
      await waitUntil(t, () => handled.length === 5)
      if (stream) stream.offsetsToFetch.set(`${topic}:0`, 2n)
      else consumer.seek({ topic, partition: 0, offset: '2' })
      await waitUntil(t, () => handled.length >= 8)
      assert.deepEqual(handled, [0, 1, 2, 3, 4, 2, 3, 4])
    })
  })
}

/** Waits until a member that starts at the end of its partitions has looked up those offsets. */
async function waitForStartOffsets(t, client, { consumer, stream }) {
  if (client === platformatic) await waitUntil(t, () => stream.offsetsToFetch.size === 4)
  else if (client === kafkajs) {
    const nodeIds = new Set()
    consumer.on(consumer.events.FETCH, ({ payload }) => nodeIds.add(payload.nodeId))
    await waitUntil(t, () => nodeIds.size === brokers.length)
  } else {
    // The high watermark is set by the first fetch response.
    const internalClient = consumer._getInternalClient()
    const hasFetched = ({ topic, partition }) => internalClient.getWatermarkOffsets(topic, partition).highOffset >= 0
    await waitUntil(t, () => consumer.assignment().filter(hasFetched).length === 4)
  }
}

/** Returns a subscribed consumer of Confluent's client, whose batches contain all fetched records of a partition. */
async function connectConfluentConsumer(t, { groupId, topic, registry, ...options }) {
  const { Kafka, logLevel } = await loadConfluentClient()
  const client = new Kafka({ kafkaJS: { brokers, logLevel: logLevel.NOTHING } }).consumer({
    kafkaJS: { groupId, fromBeginning: true, maxWaitTimeInMs: 100 },
    'js.consumer.max.batch.size': -1,
  })
  const consumer = withRegistry(client, registry, options)
  await consumer.connect()
  t.after(() => consumer.disconnect())
  await consumer.subscribe({ topics: [topic] })
  return consumer
}

function connectKafkaJsConsumer(t, { topic, registry, ...options }) {
  return kafkajsClient.openConsumer(t, registry, topic, options)
}

test(`${confluent.name}: a batch that a pause made stale is not resolved past the last handled record`, async (t) => {
  const { topic, groupId, fixture, send, encode } = await setUpTopic(t, 1)
  await send(range(30).map((n) => (n === 20 ? encode(n).subarray(0, -1) : encode(n))))
  const consumer = await connectConfluentConsumer(t, { groupId, topic, registry: fixture.createRegistry() })
  const handled = []
  await consumer.run({
    async eachBatch({ batch, resolveOffset, pause, isStale }) {
      for (const { offset, value } of batch.messages) {
        if (isStale()) break
        handled.push(value.n)
        resolveOffset(offset)
        if (value.n === 16) setTimeout(pause(), 200)
      }
    },
  })
  await waitUntil(t, () => handled.length >= 20)
  assert.deepEqual(handled, range(20))
})

describe('onDecodeError interrupts a batch', CONCURRENT, () => {
  const pausePartition = (consumer, topic) => consumer.pause([{ topic }])
  const resumePartition = (consumer, topic) => consumer.resume([{ topic }])
  const HANDLERS = {
    'pauses and skips'(consumer, { topic }) {
      pausePartition(consumer, topic)
      setTimeout(resumePartition, 100, consumer, topic)
      return 'skip'
    },
    async 'pauses, resumes and skips'(consumer, { topic }) {
      pausePartition(consumer, topic)
      await sleep(20)
      resumePartition(consumer, topic)
      return 'skip'
    },
    'pauses and fails once'(consumer, context, isFirstCall) {
      return isFirstCall ? HANDLERS['pauses and skips'](consumer, context) && 'fail' : 'skip'
    },
    'seeks past the record'(consumer, { topic, partition, message }) {
      consumer.seek({ topic, partition, offset: String(+message.offset + 1) })
      return 'skip'
    },
  }

  for (const client of [kafkajs, confluent]) {
    for (const [name, handleError] of Object.entries(HANDLERS)) {
      for (const checksStale of [false, true]) {
        test(`${client.name}: ${name}, and eachBatch ${checksStale ? 'checks' : 'ignores'} isStale`, async (t) => {
          const { topic, groupId, fixture, send, encode, handled } = await setUpTopic(t, 1)
          const badOffsets = [10, 20]
          await send(range(30).map((n) => (badOffsets.includes(n) ? encode(n).subarray(0, -1) : encode(n))))
          const failedOffsets = new Set()
          function onDecodeError(context) {
            const isFirstCall = !failedOffsets.has(context.message.offset)
            failedOffsets.add(context.message.offset)
            return handleError(consumer, context, isFirstCall)
          }
          const connectConsumer = client === confluent ? connectConfluentConsumer : connectKafkaJsConsumer
          const consumer = await connectConsumer(t, {
            groupId,
            topic,
            registry: fixture.createRegistry(),
            onDecodeError,
          })
          await consumer.run({
            async eachBatch({ batch, isStale }) {
              for (const { value } of batch.messages) if (!checksStale || !isStale()) handled.push(value.n)
            },
          })
          await waitUntil(t, () => handled.includes(29))
          await send([encode(30)])
          await waitUntil(t, () => handled.includes(30))
          assert.deepEqual(
            handled,
            range(31).filter((n) => !badOffsets.includes(n)),
          )
        })
      }
    }
  }

  for (const client of [kafkajs, confluent]) {
    test(`${client.name}: a seek to the bad record calls onDecodeError for it again`, async (t) => {
      const { topic, groupId, fixture, send, encode, handled } = await setUpTopic(t, 1)
      await send(range(30).map((n) => (n === 20 ? encode(n).subarray(0, -1) : encode(n))))
      const failedOffsets = []
      function onDecodeError({ partition, message: { offset } }) {
        if (failedOffsets.push(offset) === 1) consumer.seek({ topic, partition, offset })
        return 'skip'
      }
      const connectConsumer = client === confluent ? connectConfluentConsumer : connectKafkaJsConsumer
      const consumer = await connectConsumer(t, { groupId, topic, registry: fixture.createRegistry(), onDecodeError })
      await consumer.run({
        eachBatch: async ({ batch }) => void handled.push(...batch.messages.map(({ value }) => value.n)),
      })
      await waitUntil(t, () => handled.includes(29))
      assert.deepEqual([handled, failedOffsets], [range(30).toSpliced(20, 1), ['20', '20']])
    })
  }

  test(`${confluent.name}: a second pause, in eachBatch, leaves the unhandled records unresolved`, async (t) => {
    const { topic, groupId, fixture, send, encode, handled } = await setUpTopic(t, 1)
    await send(range(30).map((n) => (n === 20 ? encode(n).subarray(0, -1) : encode(n))))
    const onDecodeError = (context) => HANDLERS['pauses, resumes and skips'](consumer, context)
    const registry = fixture.createRegistry()
    const consumer = await connectConfluentConsumer(t, { groupId, topic, registry, onDecodeError })
    await consumer.run({
      async eachBatch({ batch, resolveOffset, pause }) {
        for (const { offset, value } of batch.messages) {
          handled.push(value.n)
          resolveOffset(offset)
          if (value.n === 16) return void setTimeout(pause(), 100)
        }
      },
    })
    await waitUntil(t, () => handled.includes(29))
    assert.deepEqual(handled, range(30).toSpliced(20, 1))
  })
})

test(`${confluent.name}: with an unlimited batch size, the unknown ids of a backlog are confirmed concurrently`, async (t) => {
  const { groupId, topic, fixture, send, encode, handled } = await setUpTopic(t, 1)
  // In batches of 32 records, the 40 confirmations would take 80 seconds.
  await send(range(2000).map((n) => (n % 50 === 0 ? replaceSchemaId(encode(n), 3e6 + n) : encode(n))))
  const registry = fixture.createRegistry({ unknownIdTimeout: 2000 })
  const consumer = await connectConfluentConsumer(t, { groupId, topic, registry, onDecodeError: () => 'skip' })
  await consumer.run({ eachMessage: async ({ message }) => void handled.push(message.value.n) })
  await waitUntil(t, () => handled.length === 1960)
})

describe(`${platformatic.name} streams`, CONCURRENT, () => {
  test('two streams that share one hook each deliver held records once', async (t) => {
    const { topic, fixture, send, encode } = await setUpTopic(t, 1)
    await send(range(2).map(encode))
    fixture.failWith(503)
    const registry = fixture.createRegistry()
    const hooks = { beforeDeserialization: registry.beforeDeserialization, deserializers: registry.getDeserializers() }
    async function startStream() {
      const received = []
      const stream = await openConsumer(t, hooks).consume({ topics: [topic], mode: 'earliest' })
      stream.on('data', ({ value }) => received.push(value.n))
      await once(stream, 'fetch')
      // Resuming makes the client fetch again, as a response from another broker does.
      for (const _ of range(5)) await once(stream.pause().resume(), 'fetch')
      return received
    }
    const streams = await Promise.all([startStream(), startStream()])
    fixture.recover()
    await waitUntil(t, () => streams.every(({ length }) => length >= 2))
    await send([encode(2)])
    await waitUntil(t, () => streams.every((received) => received.includes(2)))
    assert.deepEqual(streams, [range(3), range(3)])
  })

  test('a program that first accesses the hook inside a running stream delivers held records once', async (t) => {
    const context = await setUpTopic(t, 1)
    const { topic, fixture, send, encode, handled } = context
    await send(range(2).map(encode))
    fixture.failWith(503)
    // A new thread has not used any hook yet.
    const workerData = { topic, url: fixture.url }
    const worker = new Worker(new URL('support/late-hook-consumer.mjs', import.meta.url), { workerData })
    t.after(() => worker.terminate())
    await once(worker, 'message')
    worker.on('message', (n) => handled.push(n))
    fixture.recover()
    await assertDeliveredOnce(t, context, 2, 1)
  })

  test('a stream that closes with unread messages does not commit a held record', async (t) => {
    const { topic, groupId, fixture, send, encode } = await setUpTopic(t, 1)
    await send([encode(0)])
    const registry = fixture.createRegistry()
    const stream = await openConsumer(t, { groupId, registry }).consume({ topics: [topic], mode: 'earliest' })
    // The listener starts the fetches, and leaves the messages in the stream's buffer.
    stream.on('readable', () => {})
    await waitUntil(t, () => stream.readableLength === 1)
    const frame = (await fixture.registerVersion(topic, 1))(1)
    const { requestCount } = fixture
    fixture.failWith(503)
    await send([frame])
    await waitUntil(t, () => fixture.requestCount > requestCount)

    // `close` starts to discard the buffer, and the pause delays that until the schema has loaded.
    const closed = stream.close()
    stream.pause()
    fixture.recover()
    await registry.decode(frame, { topic })
    await sleep(1000)
    stream.resume()
    await closed
    assert.deepEqual(await getCommittedOffsets(openAdmin(t), groupId), new Map([[0, 1]]))
  })

  test('the start offset of a new group does not overwrite a commit that is in flight', async (t) => {
    const { topic, groupId, fixture, send, encode } = await setUpTopic(t, 1)
    const consumer = openConsumer(t, { groupId, registry: fixture.createRegistry() })
    const stream = await consumer.consume({ topics: [topic], mode: 'committed' })
    await once(stream.resume(), 'offsets')
    // The response to the lookup of the committed offsets arrives directly after the autocommit has started.
    const delivery = once(stream, 'data')
    const listCommittedOffsets = consumer.listCommittedOffsets.bind(consumer)
    const lookup = t.mock.method(consumer, 'listCommittedOffsets', async (options) => {
      const [offsets] = await Promise.all([listCommittedOffsets(options), delivery])
      return offsets
    })
    fixture.latencyMs = 200
    await Promise.all([once(stream, 'autocommit'), send([encode(0)])])
    await consumer.close(true)
    assert.equal(lookup.mock.callCount(), 1)
    assert.deepEqual(await getCommittedOffsets(openAdmin(t), groupId), new Map([[0, 1]]))
  })

  test('records flow while every fetch brings another unknown id', async (t) => {
    const { fixture, send, encode, handled, startMember } = await setUpTopic(t, 2)
    await startMember(platformatic, { registry: fixture.createRegistry({ unknownIdTimeout: 1000 }) })
    let count = 0
    await waitUntil(t, async () => {
      await send([replaceSchemaId(encode(0), 2e6 + count++), encode(1), encode(0)])
      return handled.includes(0)
    })
  })

  test('a registry error that cannot be retried ends the stream, and is never offered for skipping', async (t) => {
    const { fixture, send, encode, skipped, startMember } = await setUpTopic(t, 1)
    await send([encode(0)])
    fixture.failWith(400)
    const errors = []
    await startMember(platformatic, { onCrash: (error) => errors.push(error) })
    await waitUntil(t, () => errors.length + skipped.length > 0)
    assert.deepEqual([errors.map(({ status }) => status), skipped], [[400], []])
  })
})
