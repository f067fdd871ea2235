import { UserError } from '../../common/errors.js'
import {
  type FlushOffsets,
  findFlushSymbol,
  formatPartitionKey,
  isClosed,
  type MessagesStream,
  type StreamItem,
} from './client-events.js'
import { CommitGate } from './commit-gate.js'
import type { StartOffsetCommitter } from './start-offsets.js'

const UNSUPPORTED_CLIENT =
  'Cannot hold commits for onDeadLetter with this version of @platformatic/kafka: pass the registry option instead of a wrapped hook or deserializer, or update schemawire'

/**
 * Holds the messages of a stream and the commits of its consumer until the dead letters of its deserializers are stored.
 *
 * If a user's function wraps a deserializer, only the deserializer receives the final payload. The deserializer is
 * synchronous, so the client continues with the next records, and queues their offsets, while `onDeadLetter` runs.
 */
export class DeadLetterGate {
  readonly #stream: MessagesStream
  readonly #isCommittedMode: boolean
  readonly #startOffsets: StartOffsetCommitter | undefined
  readonly #commitGate: CommitGate
  readonly #pushItem: MessagesStream['push']
  readonly #flushOffsets: FlushOffsets | undefined
  #pendingCount = 0
  /** Stays set if the stream closes during a hold, so that no later commit passes the discarded messages. */
  #release: PromiseWithResolvers<void> | undefined
  /** Null is the end of the stream, after `maxFetches`. */
  #items: (StreamItem | null)[] = []
  /** The fetch offsets that follow the held messages, by `topic:partition`. */
  #fetchOffsets = new Map<string, bigint>()
  #isSaveScheduled = false
  #failure: Error | undefined

  /** `isCommittedMode` is true if the client moves its fetch offsets to the committed offsets after a rebalance. */
  constructor(stream: MessagesStream, isCommittedMode: boolean, startOffsets: StartOffsetCommitter | undefined) {
    this.#stream = stream
    this.#isCommittedMode = isCommittedMode
    this.#startOffsets = startOffsets
    this.#commitGate = CommitGate.getGate(stream.consumer)
    this.#pushItem = stream.push.bind(stream)
    stream.push = (item) => (this.#release === undefined ? this.#pushItem(item) : this.#holdItem(item))

    const closeStream = stream.close.bind(stream)
    stream.close = (callback) => {
      // `close()` pushes the end of the stream. It must not wait for `onDeadLetter`, which may be its caller.
      stream.push = (item) => (item === null || this.#release === undefined ? this.#pushItem(item) : false)
      return closeStream(callback)
    }

    const flushSymbol = findFlushSymbol(stream)
    if (flushSymbol !== undefined) {
      this.#flushOffsets = Reflect.get(stream, flushSymbol).bind(stream)
      Reflect.set(stream, flushSymbol, this.#flushAfterRelease)
    } else {
      // The client could commit its queued offsets at any time, even after the stream has closed.
      this.#failure = new UserError(UNSUPPORTED_CLIENT)
      this.#commitGate.disableCommits(this.#failure)
      stream.destroy(this.#failure)
    }

    stream.once('close', () => {
      this.#release?.resolve()
      if (this.#release !== undefined) this.#cancelCommits()
    })
    if (isCommittedMode) stream.on('offsets', () => this.#release && this.#handleRebalance())
  }

  /** Undefined unless the gate is holding. Also resolves if the stream closes. */
  get released(): Promise<void> | undefined {
    return this.#release?.promise
  }

  /** Holds until `deadLetter` resolves. A rejection ends the stream with its reason, or else with `ruleError`. */
  holdUntilStored(deadLetter: Promise<void>, ruleError: Error): void {
    this.#pendingCount++
    this.#release ??= Promise.withResolvers()
    this.#commitGate.addHolder(this)
    this.#saveFetchOffsets()
    void this.#startOffsets?.commitStartOffsets()
    deadLetter.then(
      // `nextTick` keeps an exception of the client from becoming a rejection.
      () => process.nextTick(() => --this.#pendingCount === 0 && this.#releaseAll()),
      (cause) => {
        this.#failure ??= cause instanceof Error ? cause : ruleError
        this.#stream.destroy(this.#failure)
      },
    )
  }

  #holdItem(item: StreamItem | null): false {
    this.#items.push(item)
    this.#saveFetchOffsets()
    return false
  }

  /** Waits until the client has handled the whole response, because it advances an offset at the last record batch. */
  #saveFetchOffsets(): void {
    if (this.#isSaveScheduled) return
    this.#isSaveScheduled = true
    queueMicrotask(() => {
      this.#isSaveScheduled = false
      this.#fetchOffsets = this.#getOwnedOffsets()
    })
  }

  /** Returns the fetch offsets of the assigned partitions. Client 2.15 also has offsets for the other partitions. */
  #getOwnedOffsets(): Map<string, bigint> {
    const { offsetsToFetch, consumer } = this.#stream
    // In the other modes, the client continues from its own offset if a partition is assigned again.
    if (!this.#isCommittedMode) return new Map(offsetsToFetch)
    const assignedKeys = new Set(
      consumer.assignments?.flatMap(({ topic, partitions }) =>
        partitions.map((index) => formatPartitionKey(topic, index)),
      ),
    )
    return new Map(offsetsToFetch.entries().filter(([key]) => assignedKeys.has(key)))
  }

  /**
   * Leaves the offsets in the client's queue. A commit that was queued in `CommitGate` could be released during a rejoin,
   * where it would fail and start another rebalance.
   */
  readonly #flushAfterRelease: FlushOffsets = (callback) => {
    if (this.#release === undefined) this.#flushOffsets?.(callback)
    else if (!this.#stream.closed) void this.#release.promise.then(() => this.#flushAfterRelease(callback))
    else {
      this.#cancelCommits()
      callback?.(null)
    }
  }

  /** The committed offsets are before the held messages, so the client would fetch those again. */
  #handleRebalance(): void {
    this.#discardRevokedPartitions()
    const { offsetsToFetch } = this.#stream
    for (const [key, offset] of this.#fetchOffsets)
      if ((offsetsToFetch.get(key) ?? offset) < offset) offsetsToFetch.set(key, offset)
    void this.#startOffsets?.commitStartOffsets()
  }

  /** The new owner of a partition reads its held records, unless it starts at the end for lack of a committed offset. */
  #discardRevokedPartitions(): void {
    const { offsetsToFetch, offsetsToCommit } = this.#stream
    const ownedOffsets = this.#getOwnedOffsets()
    for (const key of this.#fetchOffsets.keys()) {
      if (ownedOffsets.has(key) || this.#startOffsets?.isUncommitted(key)) continue
      this.#fetchOffsets.delete(key)
      const isRevoked = (item: StreamItem | null) => item && formatPartitionKey(item.topic, item.partition) === key
      // Client 2.15 continues from its fetch offset if it regains a partition that has no committed offset.
      const firstOffset = this.#items.find(isRevoked)?.offset
      if (firstOffset !== undefined && offsetsToFetch.has(key)) offsetsToFetch.set(key, firstOffset)
      this.#items = this.#items.filter((item) => !isRevoked(item))
      const error = new UserError(`The commit was cancelled: partition ${key} was revoked before onDeadLetter finished`)
      if (offsetsToCommit.has(key)) this.#flushOffsets?.(() => {})
      this.#commitGate.rejectCommits(error)
      // The client queues the offsets of a failed commit again.
      offsetsToCommit.delete(key)
    }
  }

  #releaseAll(): void {
    const stream = this.#stream
    if (isClosed(stream)) return
    this.#discardRevokedPartitions()
    for (const item of this.#items.splice(0)) {
      // A `data` listener can close the stream.
      if (isClosed(stream)) return
      if (item === null) this.#pushEnd()
      else this.#deliverItem(item)
    }
    if (stream.destroyed) return
    this.#release?.resolve()
    this.#release = undefined
    this.#commitGate.removeHolder(this)
  }

  /** Handles an exception of a `data` listener as the client does. */
  #deliverItem(item: StreamItem): void {
    try {
      this.#pushItem(item)
    } catch (cause) {
      this.#stream.destroy(new UserError('Failed to process a message.', { cause }))
    }
  }

  /** A stream that ended during a rejoin would never flush the offsets that autocommit has queued. */
  #pushEnd(): void {
    const stream = this.#stream
    if (stream.isActive()) this.#pushItem(null)
    else stream.once('offsets', () => isClosed(stream) || this.#pushItem(null))
  }

  /** For a stream that closed during a hold. The group reads the held records again, from its committed offsets. */
  #cancelCommits(): void {
    // `close()` would report the error as its own if it were emitted while `close()` waits for an earlier commit.
    process.nextTick(() => {
      this.#items = []
      this.#commitGate.addHolder(this)
      // The callback forces the flush during a rejoin.
      this.#flushOffsets?.(() => {})
      this.#commitGate.rejectCommits(
        this.#failure ?? new UserError('The commit was cancelled: the stream closed before onDeadLetter finished'),
      )
      this.#commitGate.removeHolder(this)
    })
  }
}
