import { ValueSnapshot } from '../../serde/snapshot.js'
import { BatchEncoder, type ProducerState, type TopicMessages } from './batch-encoder.js'
import { wrapClient } from './wrap-client.js'

/** The methods that act on all earlier sends, and so must wait for the sends that are loading a schema. */
const BARRIER_METHODS = ['commit', 'abort', 'flush', 'disconnect'] as const
type BarrierMethod = (typeof BARRIER_METHODS)[number]

/** The methods of a producer or transaction that the adapter wraps. */
export interface Producer extends Partial<Record<BarrierMethod, (...args: unknown[]) => Promise<unknown>>> {
  send(record: TopicMessages): Promise<unknown>
  sendBatch(batch: { topicMessages?: TopicMessages[] }): Promise<unknown>
  transaction(): Promise<Producer>
}

type EncodeResult = TopicMessages | Promise<TopicMessages>

/** Passes each topic's sends to the client in call order, although only some of them wait for a schema. */
class SendQueue {
  /** For each topic with a pending send, a promise that resolves when its last send has reached the client or failed. */
  readonly #tails = new Map<string, Promise<unknown>>()

  /** True if no send is pending, so that a call can reach the client synchronously. */
  get isIdle(): boolean {
    return this.#tails.size === 0
  }

  waitUntilIdle(): Promise<unknown> {
    return Promise.all(this.#tails.values())
  }

  /** Calls `send` with the `results` of encoding `records`, after all earlier sends to the same topics. */
  async enqueueSend(
    records: TopicMessages[],
    results: EncodeResult[],
    send: (records: TopicMessages[]) => Promise<unknown>,
  ): Promise<unknown> {
    const topics = records.map((record) => record?.topic)
    const earlierSends = topics.flatMap((topic) => this.#tails.get(topic) ?? [])
    if (earlierSends.length === 0 && !results.some(isPending)) return send(results as TopicMessages[])

    // An encoded record still shares its headers and raw Buffers with the caller, who may modify them during the wait.
    const snapshots = results.map(async (result) => new ValueSnapshot(isPending(result) ? await result : result))
    // The response promise is wrapped in an object, so that the next send does not wait for the broker's response.
    const dispatched = Promise.allSettled([...earlierSends, ...snapshots]).then(async () => ({
      response: send((await Promise.all(snapshots)).map((snapshot) => snapshot.getValue())),
    }))
    const tail = Promise.allSettled([dispatched]).then(() => {
      for (const topic of topics) if (this.#tails.get(topic) === tail) this.#tails.delete(topic)
    })
    for (const topic of topics) this.#tails.set(topic, tail)
    return (await dispatched).response
  }
}

/** Returns a view of `producer` that encodes the messages that it and its transactions send. */
export function wrapProducer(producer: Producer, state: ProducerState, queue = new SendQueue()): Producer {
  const wrapBarrier =
    (name: BarrierMethod) =>
    (...args: unknown[]) =>
      queue.isIdle ? producer[name]?.(...args) : queue.waitUntilIdle().then(() => producer[name]?.(...args))
  return wrapClient(producer, {
    // An async function would add three microtasks to every send.
    send(record: TopicMessages) {
      try {
        const result = encodeRecord(record, state)
        if (queue.isIdle && !isPending(result)) return producer.send(result)
        return queue.enqueueSend([record], [result], ([encoded]) => producer.send(encoded))
      } catch (error) {
        return Promise.reject(error)
      }
    },
    async sendBatch(batch: { topicMessages?: TopicMessages[] }) {
      if (!Array.isArray(batch?.topicMessages)) return producer.sendBatch(batch)
      const results = batch.topicMessages.map((record) => {
        try {
          return encodeRecord(record, state)
        } catch (error) {
          // Throwing here would leave the rejections of earlier records unhandled.
          return Promise.reject(error)
        }
      })
      const options = { ...batch }
      return queue.enqueueSend(batch.topicMessages, results, (topicMessages) =>
        producer.sendBatch({ ...options, topicMessages }),
      )
    },
    transaction: async () => wrapProducer(await producer.transaction(), state, queue),
    ...Object.fromEntries(BARRIER_METHODS.map((name) => [name, wrapBarrier(name)])),
  })
}

function encodeRecord(record: TopicMessages, state: ProducerState): EncodeResult {
  // The client reports a malformed or empty record with its own error.
  if (!Array.isArray(record?.messages) || record.messages.length === 0 || !record.topic) return record
  return new BatchEncoder(record.topic, state).encodeRecord(record)
}

function isPending(result: EncodeResult): result is Promise<TopicMessages> {
  return result instanceof Promise
}
