// The three Kafka clients behind one interface: `send(t, registry, topic, messages)` and
// `receive(t, registry, topic, count)`, with messages as `{ key, value, headers }`.
import { Kafka, logLevel, Partitioners } from 'kafkajs'
import { withRegistry } from 'schemawire/kafkajs'
import { loadConfluentClient } from './confluent-client.mjs'
import { brokers, consumeMessages, createUniqueName, produceMessages } from './kafka.mjs'

export const platformatic = {
  name: '@platformatic/kafka',
  send: (t, registry, topic, messages) => produceMessages(t, topic, messages, { registry }),
  async receive(t, registry, topic, count) {
    const messages = await consumeMessages(t, topic, count, { registry })
    return messages.map(({ key, value, headers }) => ({ key, value, headers: Object.fromEntries(headers) }))
  },
}

const kafka = new Kafka({ brokers, logLevel: logLevel.NOTHING, retry: { retries: 10, maxRetryTime: 1000 } })

export const kafkajs = createWrappedClient('KafkaJS', {
  producer: (options) => kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, ...options }),
  consumer: (groupId) => kafka.consumer({ groupId, maxWaitTimeInMs: 100 }),
  subscription: { fromBeginning: true },
  onCrash: (consumer, listener) => consumer.on(consumer.events.CRASH, ({ payload }) => listener(payload.error)),
})

/** Returns Confluent's client, which is compiled on first use. */
export async function loadConfluent() {
  const { Kafka, logLevel } = await loadConfluentClient()
  const kafka = new Kafka({ kafkaJS: { brokers, logLevel: logLevel.NOTHING } })
  return createWrappedClient('@confluentinc/kafka-javascript', {
    producer: (options) => kafka.producer({ kafkaJS: { ...options } }),
    consumer: (groupId) => kafka.consumer({ kafkaJS: { groupId, fromBeginning: true, maxWaitTimeInMs: 100 } }),
  })
}

function createWrappedClient(name, { producer, consumer, subscription, onCrash }) {
  async function connect(t, client) {
    await client.connect()
    t.after(() => client.disconnect())
    return client
  }

  return {
    name,
    openProducer: (t, registry, options) => connect(t, withRegistry(producer(options), registry)),

    /** Returns a consumer that is subscribed to the topic from its beginning. */
    async openConsumer(t, registry, topic, { groupId = createUniqueName('group'), ...options } = {}) {
      const client = await connect(t, withRegistry(consumer(groupId), registry, options))
      await client.subscribe({ topics: [topic], ...subscription })
      return client
    },

    async send(t, registry, topic, messages) {
      await (await this.openProducer(t, registry)).send({ topic, messages })
    },

    async receive(t, registry, topic, count, options) {
      const client = await this.openConsumer(t, registry, topic, options)
      const messages = []
      const { promise, resolve, reject } = Promise.withResolvers()
      onCrash?.(client, reject)
      await client.run({
        async eachMessage({ message }) {
          if (messages.push(message) === count) resolve(messages)
        },
      })
      return promise
    },
  }
}
