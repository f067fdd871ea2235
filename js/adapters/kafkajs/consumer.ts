import { NetworkError, type SchemawireError } from '../../common/errors.js'
import { RuleError } from '../../common/rules.js'
import type { RecordDeserializer } from '../records/record-deserializer.js'
import { BatchDecoder, ConsumerState, type DecodedMessage, type RecordFailure } from './batch-decoder.js'
import {
  type Batch,
  type BatchPayload,
  type Consumer,
  formatPartitionKey,
  type MessagePayload,
  type RunConfig,
} from './client-types.js'
import { HandledFailures } from './handled-failures.js'
import { PartitionHolds } from './partition-holds.js'
import { StartOffsetCommitter } from './start-offsets.js'
import type { ConsumerOptions, DecodeErrorAction, RawMessage } from './types.js'
import { wrapClient } from './wrap-client.js'

type UserConfig = RunConfig<DecodedMessage>
type RawPayload = BatchPayload<RawMessage>

/** Returns a view of `consumer` whose handlers receive decoded messages. */
export function wrapConsumer(consumer: Consumer, records: RecordDeserializer, options: ConsumerOptions): Consumer {
  const dispatcher = new BatchDispatcher(consumer, records, options)
  return wrapClient(consumer, {
    run: (config: UserConfig = {}) => consumer.run(dispatcher.wrapConfig(config)),
    stop: () => dispatcher.stopConsumer(() => consumer.stop()),
    disconnect: () => dispatcher.stopConsumer(() => consumer.disconnect()),
  })
}

/**
 * Receives the client's batches and calls the user's handler. It resolves offsets itself, and never one whose record
 * was not handled or skipped. The client fetches unresolved records again.
 *
 * `eachMessage` also runs on the client's `eachBatch`, which alone shows all unknown ids of a fetch at once, and
 * alone lets a handler return without resolving its record.
 */
class BatchDispatcher {
  readonly #consumer: Consumer
  readonly #state: ConsumerState
  readonly #options: ConsumerOptions
  readonly #holds: PartitionHolds
  readonly #startOffsets: StartOffsetCommitter | undefined
  /** False for a consumer with no offsets of its own, such as a test double, which fetches nothing a second time. */
  readonly #canRefetch: boolean
  /** By partition. Most partitions have no entry. */
  readonly #handledFailures = new Map<string, HandledFailures>()
  #stopPromise: Promise<void> | undefined
  #stopCount = 0

  constructor(consumer: Consumer, records: RecordDeserializer, options: ConsumerOptions) {
    this.#consumer = consumer
    this.#state = new ConsumerState(records)
    this.#options = options
    this.#holds = new PartitionHolds(records)
    this.#canRefetch = typeof consumer.commitOffsets === 'function'
    this.#startOffsets = options.commitStartOffsets === false ? undefined : new StartOffsetCommitter(consumer)
  }

  wrapConfig(config: UserConfig): RunConfig<RawMessage> {
    const { eachMessage, eachBatch, ...clientConfig } = config
    if (!eachMessage && !eachBatch) return clientConfig
    if (eachMessage && !this.#canRefetch) {
      return { ...clientConfig, eachMessage: (payload) => this.#handleBatch(toBatchPayload(payload), config) }
    }
    return { ...clientConfig, eachBatchAutoResolve: false, eachBatch: (payload) => this.#handleBatch(payload, config) }
  }

  /** Calls `stopClient`, which waits for the running handlers. No handler is called after this. */
  async stopConsumer(stopClient: () => Promise<void>): Promise<void> {
    this.#stopCount++
    try {
      if (this.#holds.isHolding && this.#canRefetch && this.#startOffsets !== undefined) {
        this.#stopPromise ??= this.#holds.drainPartitions()
        await this.#stopPromise
      }
      this.#holds.abortLoads()
      await stopClient()
    } finally {
      this.#stopPromise = undefined
      this.#stopCount--
    }
  }

  async #handleBatch(payload: RawPayload, config: UserConfig): Promise<void> {
    const { batch } = payload
    if (batch.messages.length === 0) return
    if (this.#stopCount > 0) {
      if (this.#stopPromise !== undefined) await this.#commitStartOffset(batch, config)
      this.#holds.countDrainedBatch(batch)
      return
    }

    const decoder = new BatchDecoder(this.#state, batch.topic, batch.messages, this.#holds.isHeld(batch))
    if (!decoder.resolveCachedStrategies()) {
      await this.#waitForSchemas(payload, decoder, config)
      if (decoder.readyCount === 0 || this.#isInterrupted(payload)) return
    } else if (this.#holds.isHolding) this.#holds.releasePartition(batch)

    if (config.eachMessage) await this.#deliverMessages(payload, decoder, config)
    else await this.#deliverBatch(payload, decoder, config)
  }

  async #waitForSchemas(payload: RawPayload, decoder: BatchDecoder, config: UserConfig): Promise<void> {
    while (!(await this.#holds.waitForSchemas(payload.batch, decoder))) {
      if (this.#canRefetch) return this.#commitStartOffset(payload.batch, config)
      if (!this.#holds.isHolding) throw new NetworkError('The consumer was stopped while it waited for a schema')
      await payload.heartbeat?.()
    }
  }

  /** Completes a `decodeMessage` that needs a data key. Returns undefined if the message must be fetched again. */
  async #decodeAfterKeyLoad(
    payload: RawPayload,
    decoder: BatchDecoder,
    index: number,
    config: UserConfig,
  ): Promise<DecodedMessage | undefined> {
    decoder.resetStrategies(index)
    await this.#waitForSchemas(payload, decoder, config)
    return index < decoder.readyCount && !this.#isInterrupted(payload) ? decoder.decodeMessage(index) : undefined
  }

  #isInterrupted(payload: RawPayload): boolean {
    return this.#stopCount > 0 || payload.isStale?.() === true
  }

  /** Follows the client's own `eachMessage` loop. Each message is decoded just before its handler runs. */
  async #deliverMessages(payload: RawPayload, decoder: BatchDecoder, config: UserConfig): Promise<void> {
    const { batch, heartbeat, pause } = payload
    const { topic, partition } = batch
    const commitsWithinBatch =
      config.autoCommit !== false && (config.autoCommitInterval ?? config.autoCommitThreshold ?? null) !== null
    for (let index = 0; index < decoder.readyCount; index++) {
      if (this.#isInterrupted(payload) || payload.isRunning?.() === false) return
      const message = decoder.decodeMessage(index) ?? (await this.#decodeAfterKeyLoad(payload, decoder, index, config))
      if (message === undefined) return
      const failure = decoder.failures?.get(index)
      const action =
        failure === undefined ? 'continue' : await this.#chooseAction(failure, batch, index, message, config)
      if (index === 0) this.#startOffsets?.markDelivered(batch)
      if (action !== 'skip') await config.eachMessage?.({ topic, partition, message, heartbeat, pause })
      resolveMessage(payload, batch.messages[index])
      await heartbeat?.()
      if (commitsWithinBatch) await payload.commitOffsetsIfNecessary?.()
      if (this.#isPaused(topic, partition)) return
    }
  }

  /** Delivers the records before the first one that is held or fails, as one batch. */
  async #deliverBatch(payload: RawPayload, decoder: BatchDecoder, config: UserConfig): Promise<void> {
    const partitionKey = formatPartitionKey(payload.batch)
    const earlierFailures = this.#handledFailures.get(partitionKey)
    const messages = earlierFailures === undefined ? decoder.decodeLeadingMessages() : []
    if (messages.length === decoder.readyCount && decoder.failures === undefined)
      return this.#callBatchHandler(payload, messages, messages.length, config)

    if (payload.isStale?.()) return
    const handledFailures = earlierFailures ?? new HandledFailures()
    try {
      await this.#deliverBatchWithFailures(payload, decoder, messages, handledFailures, config)
    } finally {
      if (handledFailures.isEmpty) this.#handledFailures.delete(partitionKey)
      else this.#handledFailures.set(partitionKey, handledFailures)
    }
  }

  /** `decodedMessages` are the leading messages of the batch. The others are decoded only if they can be delivered. */
  async #deliverBatchWithFailures(
    payload: RawPayload,
    decoder: BatchDecoder,
    decodedMessages: DecodedMessage[],
    handledFailures: HandledFailures,
    config: UserConfig,
  ): Promise<void> {
    const { batch } = payload
    const messages: DecodedMessage[] = []
    /** Maps each delivered offset to the last of the skipped messages that directly follow it. */
    const skippedAfter = new Map<string | undefined, RawMessage>()
    let rejection: { error: unknown } | undefined
    let endIndex = 0
    try {
      for (let index = 0; index < decoder.readyCount; index++) {
        const raw = batch.messages[index]
        const handled = handledFailures.findFailure(raw)
        let message = handled
          ? handled.message && { ...handled.message }
          : (decodedMessages[index] ?? decoder.decodeMessage(index))
        if (!handled && message === undefined) {
          message = await this.#decodeAfterKeyLoad(payload, decoder, index, config)
          if (message === undefined && (index === 0 || this.#isInterrupted(payload))) return
          if (message === undefined) break
        }
        const failure = decoder.failures?.get(index)
        if (message !== undefined && failure !== undefined) {
          if ((await this.#chooseAction(failure, batch, index, message, config)) === 'skip') message = undefined
          handledFailures.addFailure(raw, message)
        }
        if (message === undefined) skippedAfter.set(messages.at(-1)?.offset, raw)
        else messages.push(message)
        endIndex = index + 1
        // Many slow calls of `onDecodeError` could exceed the session timeout. A heartbeat can throw, so it comes after
        // the action has been stored.
        if (failure === undefined) continue
        await payload.heartbeat?.()
        if (payload.isStale?.()) break
      }
    } catch (error) {
      rejection = { error }
    }

    // The handler never sees a skipped record, so its offset is resolved together with the record before it.
    let resolvedOffset = -1
    const resolveOffset: RawPayload['resolveOffset'] = (offset, leaderEpoch) => {
      const last = skippedAfter.get(String(offset)) ?? { offset, leaderEpoch }
      resolveMessage(payload, last)
      resolvedOffset = Math.max(resolvedOffset, Number(last.offset))
    }
    const isStale = resetStaleState(payload)
    // Only a seek is still stale here. The client may return to a bad record, which is then handled again.
    if (payload.isStale?.()) handledFailures.removeResolved(Number.POSITIVE_INFINITY)
    const resolvingPayload = { ...payload, resolveOffset }
    const leadingSkipped = skippedAfter.get(undefined)
    if (leadingSkipped !== undefined) resolveMessage(resolvingPayload, leadingSkipped)
    try {
      await this.#callBatchHandler(resolvingPayload, messages, endIndex, config, isStale)
    } finally {
      handledFailures.removeResolved(resolvedOffset)
    }
    if (rejection !== undefined) throw rejection.error
  }

  /** `messages` are the records before `endIndex` that are not skipped. The handler receives `isStale`. */
  async #callBatchHandler(
    payload: RawPayload,
    messages: DecodedMessage[],
    endIndex: number,
    config: UserConfig,
    isStale = payload.isStale,
  ): Promise<void> {
    const { batch } = payload
    this.#startOffsets?.markDelivered(batch)
    if (messages.length === 0) return
    const lastMessage = batch.messages[endIndex - 1]
    const isTruncated = endIndex < batch.messages.length
    const changes = isTruncated ? { messages, lastOffset: () => lastMessage.offset } : { messages }
    await config.eachBatch?.({ ...payload, isStale, batch: deriveBatch(batch, changes) })
    // A handler may leave a stale batch early, so only the offsets that it resolved itself are safe.
    if (config.eachBatchAutoResolve !== false && !payload.isStale?.()) resolveMessage(payload, lastMessage)
  }

  /** Returns what `onDecodeError` chooses for a record, or throws if the record must stay unresolved. */
  async #chooseAction(
    { error, payloadType, isRegistryFault }: RecordFailure,
    batch: Batch<RawMessage>,
    index: number,
    message: DecodedMessage,
    config: UserConfig,
  ): Promise<Exclude<DecodeErrorAction, 'fail'>> {
    try {
      // The record may be valid, so `onDecodeError` must not be able to skip it.
      if (isRegistryFault) throw error
      const { topic, partition } = batch
      const deserializationError = { error: error as SchemawireError, payloadType }
      const context = { ...deserializationError, topic, partition, message: batch.messages[index] }
      const action = await this.#options.onDecodeError?.(context)
      if (action === 'continue') message.metadata = { ...message.metadata, deserializationError }
      else if (action !== 'skip') throw error
      // The offset must not be resolved before a rule's DLQ action has stored the record.
      if (error instanceof RuleError) await error.deadLetter
      return action
    } catch (thrown) {
      await this.#commitStartOffset(batch, config)
      throw thrown
    }
  }

  async #commitStartOffset(batch: Batch<RawMessage>, config: UserConfig): Promise<void> {
    await this.#startOffsets?.commitStartOffset(batch, config.autoCommit !== false)
  }

  #isPaused(topic: string, partition: number): boolean {
    const paused = this.#consumer.paused?.()
    return paused?.some((entry) => entry.topic === topic && entry.partitions.includes(partition)) === true
  }
}

function resolveMessage(payload: RawPayload, message: { offset: string; leaderEpoch?: number }): void {
  payload.resolveOffset?.(message.offset, message.leaderEpoch)
}

/**
 * Returns the handler's `isStale`. A pause or a seek in `onDecodeError` applies from the bad record on. If the batch
 * stayed stale, the records before that one would be repeated after a pause, and lost after a seek.
 */
function resetStaleState(payload: RawPayload): RawPayload['isStale'] {
  // With the flag cleared, Confluent's client can still report a pause or a seek of the handler.
  if (payload._stale) payload._stale = false
  return payload.isStale?.() ? () => false : payload.isStale
}

/** Returns a batch of one message, whose offset the client resolves when the handler returns. */
function toBatchPayload({ topic, partition, message, heartbeat, pause }: MessagePayload<RawMessage>): RawPayload {
  const batch = { topic, partition, messages: [message], lastOffset: () => message.offset }
  return { batch, heartbeat, pause }
}

/** Returns a copy of `batch` with `changes`, which keeps the methods of its prototype. */
function deriveBatch(batch: Batch<RawMessage>, changes: { messages: DecodedMessage[] }): Batch<DecodedMessage> {
  return Object.assign(Object.create(Object.getPrototypeOf(batch)), batch, changes)
}
