import { AsyncResource } from 'node:async_hooks'
import { UserError } from '../../common/errors.js'
import { isOutage } from '../../serde/outage-retry.js'
import type { HookCallback } from '../records/types.js'
import { getCurrentSend, hasEnded, type SendEvent, type Transaction } from './client-events.js'
import { delayMethod } from './send-barrier.js'
import type { SendSnapshot } from './send-snapshot.js'

const TRANSACTION_ENDED = 'The transaction ended while this send waited for a schema, so none of its messages was sent'

type SendOptions = NonNullable<SendEvent['options']>

/** A send that waits, in the queue of each of its topics. */
interface PendingSend {
  topics: string[]
  /** Undefined if the hook's caller is not the client. */
  options: SendOptions | undefined
  transaction: Transaction | undefined
  /** Call this when the send leaves the queue. */
  resolveDispatched(): void
  callback: HookCallback
  /** Undefined while the schema is loading, then null or the error of the load. */
  outcome: Error | null | undefined
  /** The error of an earlier send's load that failed in an outage, if this send has waited for the whole of that load. */
  outageError?: Error
}

/** Keeps a send, such as a tombstone, from overtaking an earlier send to its topic that waits for a schema. */
export class SendQueue {
  readonly #queues = new Map<string, PendingSend[]>()
  readonly #captureSend: (options: SendOptions) => SendSnapshot
  /** The send whose callback is on the stack. The client runs the send's remaining hooks from that callback. */
  #resumedSend: PendingSend | undefined

  constructor(captureSend: (options: SendOptions) => SendSnapshot) {
    this.#captureSend = captureSend
  }

  /** Whether the current send is behind another send to `topic`. */
  mustWait(topic: string): boolean {
    if (this.#queues.size === 0) return false
    const queue = this.#queues.get(topic)
    return queue !== undefined && queue[0] !== this.#getResumedSend()
  }

  /** Calls `callback` with the result of `outcome`, which must not reject, after all earlier sends have continued. */
  waitForOutcome(topic: string, outcome: Promise<Error | null>, callback: HookCallback): void {
    const resumed = this.#getResumedSend()
    const queue = this.#queues.get(topic)
    const staysAtHead = resumed !== undefined && queue?.[0] === resumed
    const send = staysAtHead ? resumed : this.#enqueueSend(topic, resumed, callback)
    const snapshot = send.options && this.#captureSend(send.options)
    send.callback = AsyncResource.bind((error: Error | null) =>
      error === null && snapshot !== undefined ? snapshot.runWithCapturedState(() => callback(null)) : callback(error),
    )
    send.outcome = undefined
    // A send starts its second load only at the head of the queue. In an outage, those loads would time out in turn.
    const laterSends = staysAtHead && send.outageError === undefined ? queue.slice(1) : []
    void Promise.resolve(send.outageError ?? outcome).then((result) => {
      send.outcome = result
      if (result !== null && isOutage(result)) for (const laterSend of laterSends) laterSend.outageError = result
      // `nextTick` keeps an exception of the client from becoming a rejection.
      process.nextTick(this.#resumeSend, send)
    })
  }

  #getResumedSend(): PendingSend | undefined {
    return getCurrentSend() === undefined ? this.#resumedSend : undefined
  }

  /** `previous` is the queue entry that the same send had before. */
  #enqueueSend(topic: string, previous: PendingSend | undefined, callback: HookCallback): PendingSend {
    const event = getCurrentSend()
    const options = previous?.options ?? event?.options
    const otherTopics = previous?.topics ?? options?.messages?.map((message) => message.topic) ?? []
    const transaction = previous?.transaction ?? event?.client?.transaction
    const { promise: dispatched, resolve: resolveDispatched } = Promise.withResolvers<void>()
    if (event?.client !== undefined) delayMethod(event.client, 'close', dispatched)
    if (transaction !== undefined) delayMethod(transaction, 'commit', dispatched)
    const topics = [...new Set([topic, ...otherTopics])]
    const send = { topics, options, transaction, resolveDispatched, callback, outcome: undefined }
    for (const name of topics) this.#queues.getOrInsert(name, []).push(send)
    return send
  }

  readonly #resumeSend = (send: PendingSend): void => {
    const { topics, outcome, transaction } = send
    if (outcome === undefined || topics.some((topic) => this.#queues.get(topic)?.[0] !== send)) return
    this.#resumedSend = send
    try {
      // The client would send the messages in the next transaction or in none, where an abort does not hide them.
      send.callback(outcome ?? (transaction && hasEnded(transaction) ? new UserError(TRANSACTION_ENDED) : null))
    } finally {
      this.#resumedSend = undefined
      if (send.outcome !== undefined) {
        for (const topic of topics) this.#dequeueSend(topic)
        send.resolveDispatched()
      }
    }
  }

  #dequeueSend(topic: string): void {
    const queue = this.#queues.get(topic) as PendingSend[]
    queue.shift()
    if (queue.length === 0) this.#queues.delete(topic)
    else process.nextTick(this.#resumeSend, queue[0])
  }
}
