import { randomUUID } from 'node:crypto'
import { Admin, Consumer, ListOffsetTimestamps, Producer } from '@platformatic/kafka'

if (!process.env.KAFKA_BROKERS) {
  throw new Error('These tests need a Kafka cluster: run them with `npm run test:integration`, or set KAFKA_BROKERS.')
}

export const brokers = process.env.KAFKA_BROKERS.split(',')

// The retries cover leader election and the creation of internal topics on a new cluster.
export const CLIENT_OPTIONS = { clientId: 'schemawire-test', bootstrapBrokers: brokers, retries: 40, retryDelay: 250 }

/** Returns a name that no other run uses, so that the tests can share a long-running cluster. */
export const createUniqueName = (name) => `schemawire-${name}-${randomUUID().slice(0, 8)}`

/**
 * Creates a topic with a unique name, and waits until every partition is available: a producer that gets an error for
 * one partition resends the whole request, which duplicates records on the others. Kafka assigns the partitions to the
 * brokers round-robin, so a topic with several partitions is on both brokers.
 */
export async function createTopic(name, partitions = 1) {
  const topic = createUniqueName(name)
  const admin = new Admin(CLIENT_OPTIONS)
  try {
    await admin.createTopics({ topics: [topic], partitions })
    const endOffsetQueries = Array.from({ length: partitions }, (_, index) => ({
      partitionIndex: index,
      timestamp: ListOffsetTimestamps.LATEST,
    }))
    await admin.listOffsets({ topics: [{ name: topic, partitions: endOffsetQueries }] })
    return topic
  } finally {
    await admin.close()
  }
}

/** Returns a @platformatic/kafka producer that is closed when the test ends. */
export function openProducer(t, options) {
  const producer = new Producer({ ...CLIENT_OPTIONS, ...options })
  t.after(() => producer.close())
  return producer
}

/** Returns a @platformatic/kafka consumer, in a new group unless `options` has `groupId`, that is closed when the test ends. */
export function openConsumer(t, options) {
  const consumer = new Consumer({ ...CLIENT_OPTIONS, groupId: createUniqueName('group'), maxWaitTime: 100, ...options })
  t.after(() => consumer.close(true))
  return consumer
}

/** Sends messages to a topic with a new producer. Without a registry, keys, values and headers are Buffers. */
export async function produceMessages(t, topic, messages, options) {
  await openProducer(t, options).send({ messages: messages.map((message) => ({ topic, ...message })) })
}

/** Returns the first `count` messages of a topic. Without a registry, keys, values and headers are Buffers. */
export async function consumeMessages(t, topic, count, { onDeserializationError, ...options } = {}) {
  const handler = onDeserializationError && { onDeserializationError }
  const stream = await openConsumer(t, options).consume({ topics: [topic], mode: 'earliest', ...handler })
  const messages = []
  for await (const message of stream) {
    if (messages.push(message) === count) break
  }
  return messages
}

/** Returns an admin client that is closed when the test ends. */
export function openAdmin(t) {
  const admin = new Admin(CLIENT_OPTIONS)
  t.after(() => admin.close())
  return admin
}

/** Returns the committed offsets of `groupId`, as a Map from partition to offset. The group must read a single topic. */
export async function getCommittedOffsets(admin, groupId) {
  const [{ topics }] = await admin.listConsumerGroupOffsets({ groups: [groupId] })
  const partitions = topics[0]?.partitions.filter(({ committedOffset }) => committedOffset >= 0n) ?? []
  return new Map(partitions.map(({ partitionIndex, committedOffset }) => [partitionIndex, Number(committedOffset)]))
}
