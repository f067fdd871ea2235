import type { RuleError } from '../../common/rules.js'
import type { KeyOrValue } from '../../serde/frame.js'
import type { DeferredResult } from '../../serde/rules/deferred-result.js'
import type { ConsumedMessage } from '../records/types.js'
import { formatPartitionKey, type MessagesStream } from './client-events.js'

interface ResultEntry {
  readonly partitionKey: string
  readonly offset: bigint
  readonly result: DeferredResult
  /** Set until `onDeadLetter` has stored the record. Never rejects. */
  pendingDeadLetter?: Promise<void>
}

/**
 * The results of the hooks of one stream, for payloads whose decoding calls the user's code.
 *
 * The client may fetch a record again while a hook waits, so the results are shared by offset, and each rule still runs
 * once for each record.
 */
export class RuleResults {
  readonly #stream: MessagesStream
  readonly #entries = new Map<string, ResultEntry>()
  readonly #sentErrors = new WeakSet<RuleError>()

  constructor(stream: MessagesStream) {
    this.#stream = stream
  }

  /** A fetch response starts with a whole record batch, which can begin before the requested offset. */
  isPending(partitionKey: string, offset: bigint): boolean {
    return offset >= (this.#stream.offsetsToFetch.get(partitionKey) ?? Number.POSITIVE_INFINITY)
  }

  /**
   * Calls `decodePayload` unless the record has an undelivered result. Returns undefined if `decodePayload` does. A dead
   * letter is sent only if `isFinalPayload`, which means that the deserializer will receive the same bytes.
   */
  getOrDecode(
    { topic, partition }: ConsumedMessage,
    offset: bigint,
    payloadType: KeyOrValue,
    isFinalPayload: boolean,
    decodePayload: () => DeferredResult | undefined,
  ): ResultEntry | undefined {
    const partitionKey = formatPartitionKey(topic, partition)
    const key = `${partitionKey} ${offset} ${payloadType}`
    const existing = this.#entries.get(key)
    if (existing !== undefined && !existing.result.isTaken) return existing
    const result = decodePayload()
    if (result === undefined) return undefined
    const entry: ResultEntry = { partitionKey, offset, result }
    this.#entries.set(key, entry)
    if (isFinalPayload && result.hasDeadLetter) this.#sendDeadLetter(entry)
    return entry
  }

  /** Whether the hook has sent the dead letter of `error`, and has therefore waited for it. */
  isSentByHook(error: RuleError): boolean {
    return this.#sentErrors.has(error)
  }

  /** Frees the results of the records that were delivered, and of the partitions that were revoked. */
  removeObsoleteResults(): void {
    for (const [key, { partitionKey, offset }] of this.#entries)
      if (!this.isPending(partitionKey, offset)) this.#entries.delete(key)
  }

  /** The dead letter must be stored before the record's offset becomes committable. A failure ends the stream. */
  #sendDeadLetter(entry: ResultEntry): void {
    entry.result.publishOnce()
    const error = entry.result.failure?.error as RuleError
    this.#sentErrors.add(error)
    entry.pendingDeadLetter = error.deadLetter?.then(
      () => {
        entry.pendingDeadLetter = undefined
      },
      (cause) => {
        this.#stream.destroy(cause instanceof Error ? cause : error)
      },
    )
  }
}
