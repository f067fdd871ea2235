import type { RuleError } from '../../common/rules.js'
import type { RecordDeserializer } from '../records/record-deserializer.js'
import { LoadGroup, SchemaLoader } from '../records/schema-loader.js'
import {
  type FetchEvent,
  type FetchedRecord,
  findFetchEvent,
  findTrackedStream,
  formatPartitionKey,
  isClosed,
  listRecordBatches,
  type MessagesStream,
  type PartitionResponse,
  runInFetch,
  type TrackedStream,
} from './client-events.js'
import { DeadLetterGate } from './dead-letter-gate.js'
import { RuleResults } from './rule-results.js'
import { StartOffsetCommitter } from './start-offsets.js'

const streamStates = new WeakMap<TrackedStream, StreamState>()
let heldFetchCount = 0

/** Returns the fetch that contains `record`, during a hook call. Undefined if the hook's caller is not the client. */
export function findFetch(record: object): HeldFetch | undefined {
  const event = findFetchEvent(record)
  const tracked = event && findTrackedStream(event)
  if (event === undefined || tracked === undefined) return undefined
  return streamStates.getOrInsertComputed(tracked, () => new StreamState(tracked)).getHeldFetch(event)
}

/** A fetch response whose hooks may wait: for a schema, for a dead letter, or in a user's function that wraps them. */
export class HeldFetch {
  /** Orders the responses by arrival. */
  readonly sequenceNumber = heldFetchCount++
  readonly event: FetchEvent
  readonly streamState: StreamState
  readonly #loadGroups = new Map<RecordDeserializer, LoadGroup>()
  #offsets: Map<object, bigint> | undefined

  constructor(event: FetchEvent, streamState: StreamState) {
    this.event = event
    this.streamState = streamState
  }

  /** Returns the loads of this response. The first call starts one for each unknown id, so that they overlap. */
  getLoads(records: RecordDeserializer): LoadGroup {
    return this.#loadGroups.getOrInsertComputed(records, () => {
      const loads = new LoadGroup(this.streamState.getLoader(records))
      for (const [record] of this.#iterateRecords()) {
        if (record.key) loads.resolveStrategy(record.key, 'key', record)
        if (record.value) loads.resolveStrategy(record.value, 'value', record)
      }
      return loads
    })
  }

  /** Returns undefined if the partition of `record` has been removed from the response. */
  getOffset(record: object): bigint | undefined {
    this.#offsets ??= new Map(this.#iterateRecords())
    return this.#offsets.get(record)
  }

  *#iterateRecords(): Generator<[record: FetchedRecord, offset: bigint]> {
    for (const { firstOffset, records } of listRecordBatches(this.event))
      for (const record of records) yield [record, firstOffset + BigInt(record.offsetDelta)]
  }
}

/** A hook call that waits for a schema or a dead letter. `resume` is cleared to discard the response. */
interface Wait {
  sequenceNumber: number
  resume: (() => void) | undefined
}

/**
 * Makes one stream deliver each record once, although its hooks wait.
 *
 * The client advances a partition's fetch offset only after all hooks of a response have finished. Meanwhile it fetches
 * from the old offset again whenever another broker responds, and it would deliver every copy. So a partition is
 * removed from a response once the offset that was requested is no longer the stream's fetch offset. That loses
 * nothing and permits any seek, because the client then fetches from its current offset.
 */
export class StreamState {
  readonly stream: MessagesStream
  readonly ruleResults: RuleResults
  readonly #isCommittedMode: boolean
  readonly #topicNames = new Map<string, string>()
  readonly #startOffsets: StartOffsetCommitter | undefined
  readonly #heldFetches = new WeakMap<FetchEvent, HeldFetch>()
  /** For each broker, the oldest and the newest response that wait. */
  readonly #waitsByNode = new Map<number, Wait[]>()
  readonly #loaders = new Map<RecordDeserializer, SchemaLoader>()
  #deadLetterGate: DeadLetterGate | undefined

  constructor(tracked: TrackedStream) {
    const { stream, startOffsets } = tracked
    this.stream = stream
    this.#isCommittedMode = tracked.isCommittedMode
    this.ruleResults = new RuleResults(stream)
    this.#startOffsets = startOffsets && new StartOffsetCommitter(stream, startOffsets)
    tracked.onResponse = (event) => {
      this.ruleResults.removeObsoleteResults()
      this.getHeldFetch(event)
    }
  }

  getHeldFetch(event: FetchEvent): HeldFetch {
    return this.#heldFetches.getOrInsertComputed(event, () => {
      this.#guardPartitions(event)
      return new HeldFetch(event, this)
    })
  }

  /** Returns a loader that stops its requests when the stream closes. */
  getLoader(records: RecordDeserializer): SchemaLoader {
    return this.#loaders.getOrInsertComputed(records, () => {
      const loader = new SchemaLoader(records)
      this.stream.once('close', () => loader.abortLoads())
      return loader
    })
  }

  /** Undefined unless a dead letter that a deserializer has sent is holding the stream. */
  get pendingDeadLetters(): Promise<void> | undefined {
    return this.#deadLetterGate?.released
  }

  /** Call this when a deserializer throws `error`. Nothing is held for a dead letter that the hook has waited for. */
  holdForDeadLetter(error: RuleError): void {
    if (error.deadLetter === undefined || this.ruleResults.isSentByHook(error)) return
    this.#deadLetterGate ??= new DeadLetterGate(this.stream, this.#isCommittedMode, this.#startOffsets)
    this.#deadLetterGate.holdUntilStored(error.deadLetter, error)
  }

  /** Calls `resume` after `load`, unless the stream closes or a newer response from the same broker replaces the fetch. */
  holdFetch({ event, sequenceNumber }: HeldFetch, load: Promise<void>, resume: () => void): void {
    void this.#startOffsets?.commitStartOffsets()
    const waits = this.#waitsByNode.getOrInsert(event.options.node, [])
    // Copies would accumulate during an outage. The oldest response guarantees progress. The newest is needed because
    // the client discards responses from before a rebalance, and does not fetch again when it does so.
    const wait: Wait = { sequenceNumber, resume: () => this.#resumeFetch(event, resume) }
    waits.push(wait)
    waits.sort((a, b) => a.sequenceNumber - b.sequenceNumber)
    if (waits.length > 2) waits.splice(1, 1)[0].resume = undefined
    resumeAfterLoad(load, wait, waits)
  }

  #resumeFetch(event: FetchEvent, resume: () => void): void {
    const { stream } = this
    if (isClosed(stream)) return
    runInFetch(event, resume)
    // If partitions were revoked during the wait, the client has discarded the response and has no fetch in flight.
    if (!this.#isWaiting() && !stream.destroyed && stream.readableLength < stream.readableHighWaterMark) stream._read(0)
  }

  #isWaiting(): boolean {
    return this.#waitsByNode.values().some((waits) => waits.length > 0)
  }

  #guardPartitions({ options, result }: FetchEvent): void {
    const requestedOffsets = new Map<string, bigint>()
    for (const { topicId, partitions } of options.topics) {
      const topic = this.#findTopicName(topicId)
      for (const { partition, fetchOffset } of partitions)
        requestedOffsets.set(formatPartitionKey(topic, partition), fetchOffset)
    }
    for (const { topicId, partitions } of result?.responses ?? []) {
      const topic = this.#findTopicName(topicId)
      if (topic === undefined) continue
      for (const response of partitions) {
        const key = formatPartitionKey(topic, response.partitionIndex)
        if (response.records?.length) guardPartition(response, this.stream, key, requestedOffsets.get(key))
      }
    }
  }

  #findTopicName(topicId: string): string | undefined {
    if (!this.#topicNames.has(topicId)) {
      for (const [name, { id }] of this.stream.consumer.currentMetadata?.topics ?? []) this.#topicNames.set(id, name)
    }
    return this.#topicNames.get(topicId)
  }
}

/** The client reads `response.records` just before it delivers them, so a getter covers a wait of any cause. */
function guardPartition(
  response: PartitionResponse,
  stream: MessagesStream,
  partitionKey: string,
  requestedOffset: bigint | undefined,
): void {
  let batches = response.records
  Object.defineProperty(response, 'records', {
    get() {
      if (stream.offsetsToFetch.get(partitionKey) !== requestedOffset || isClosed(stream)) batches = null
      return batches
    },
  })
}

/** The callback references only `wait`, so that a discarded response can be garbage collected during an outage. */
function resumeAfterLoad(load: Promise<void>, wait: Wait, waits: Wait[]): void {
  // `nextTick` keeps an exception of the client from becoming a rejection.
  void load.then(() =>
    process.nextTick(() => {
      if (wait.resume === undefined) return
      waits.splice(waits.indexOf(wait), 1)
      wait.resume()
    }),
  )
}
