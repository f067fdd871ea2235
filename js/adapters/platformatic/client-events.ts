// A hook receives one payload at a time. The diagnostics channels of @platformatic/kafka show the send or the fetch
// response that the payload belongs to, and the stream that requested the fetch.
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import type { PayloadType } from '../../common/errors.js'
import type { ConsumedMessage, ProducedMessage } from '../records/types.js'

const SEND_CHANNEL = 'tracing:plt:kafka:producer:sends'
const TRANSACTION_CHANNEL = 'tracing:plt:kafka:producer:transactions'
const CONSUME_CHANNEL = 'tracing:plt:kafka:consumer:consumes'
const COMMIT_CHANNEL = 'tracing:plt:kafka:consumer:commits'
const FETCH_CHANNEL = 'tracing:plt:kafka:consumer:fetches'

/** The description of the symbol under which a client stores the options of its constructor. */
const OPTIONS_SYMBOL_NAME = 'plt.kafka.base.options'
/** The description of the symbol of a stream's method that commits `offsetsToCommit`. */
const FLUSH_SYMBOL_NAME = 'plt.kafka.messagesStream.autocommit'

/** The serializers or the deserializers that a client calls. */
export type ClientCodecs = Partial<Record<PayloadType, unknown>>

interface ProducerOptions {
  registry?: { getSerializers(): ClientCodecs }
  serializers?: ClientCodecs
}

export interface Transaction {
  /** True once the broker has confirmed a commit or an abort. */
  readonly completed: boolean
}

/** The context that the client publishes for a send. */
export interface SendEvent {
  client?: { transaction?: Transaction }
  options?: { messages?: ProducedMessage[] }
}

export interface FetchedRecord extends ConsumedMessage {
  key?: Buffer | null
  value?: Buffer | null
  offsetDelta: number
}

interface RecordBatch {
  firstOffset: bigint
  records: FetchedRecord[]
}

export interface PartitionResponse {
  partitionIndex: number
  /** The client ignores a partition for which this is null. */
  records?: RecordBatch[] | null
}

/** The context that the client publishes for a fetch. */
export interface FetchEvent {
  options: {
    node: number
    connectionPool?: object
    topics: { topicId: string; partitions: { partition: number; fetchOffset: bigint }[] }[]
  }
  result?: { responses: { topicId: string; partitions: PartitionResponse[] }[] }
}

interface ConsumeOptions {
  autocommit?: boolean | number
  mode?: string
  fallbackMode?: string
  deserializers?: ClientCodecs
  beforeDeserialization?: unknown
  registry?: { getBeforeDeserializationHook?(): unknown }
}

export interface TopicPartitions {
  topic: string
  partitions: number[]
}

export type CommitCallback = (error: Error | null) => void

/** Without `callback`, the client skips the flush during a rejoin. An open stream flushes once the client has joined. */
export type FlushOffsets = (callback?: CommitCallback) => void

export interface CommitOptions {
  offsets: { topic: string; partition: number; offset: bigint; leaderEpoch: number }[]
}

/** The parts of the client's `Consumer` that the adapter uses. */
export interface Consumer extends NodeJS.EventEmitter {
  readonly assignments: TopicPartitions[] | null
  readonly currentMetadata?: { topics: Map<string, { id: string }> }
  /** False while the consumer rejoins its group. */
  isActive(): boolean
  listCommittedOffsets(options: { topics: TopicPartitions[] }): Promise<Map<string, bigint[]>>
  /** Returns a promise only if there is no `callback`. */
  commit(options: CommitOptions, callback?: CommitCallback): Promise<void> | undefined
}

/** A message, or with the stream's `batch` option, a batch of messages. */
export interface StreamItem {
  topic: string
  partition: number
  /** Undefined for a batch. */
  offset?: bigint
}

/** The parts of the client's `MessagesStream` that the adapter uses. */
export interface MessagesStream extends NodeJS.EventEmitter {
  readonly connections: object
  /** The next offset to fetch, by `topic:partition`. */
  readonly offsetsToFetch: Map<string, bigint>
  readonly offsetsToCommit: Map<string, unknown>
  readonly offsetsCommitted: Map<string, bigint>
  readonly destroyed: boolean
  readonly closed: boolean
  /** `ended` is true from `close()` on. `readableEnded` stays false until the buffered messages have been read. */
  readonly _readableState: { ended: boolean }
  readonly readableLength: number
  readonly readableHighWaterMark: number
  readonly consumer: Consumer
  /** False from `close()` on, and while the consumer rejoins its group. */
  isActive(): boolean
  push(item: StreamItem | null): boolean
  close(callback?: unknown): unknown
  destroy(error: unknown): void
  _read(size: number): void
}

/** The client would queue the offsets of a closed stream's records for a commit, although it cannot deliver them. */
export function isClosed(stream: MessagesStream): boolean {
  return stream.destroyed || stream._readableState.ended
}

/** Returns the key of a partition in the offset maps of a `MessagesStream`. */
export function formatPartitionKey(topic: string | undefined, partition: number | undefined): string {
  return `${topic}:${partition}`
}

/** What is known about a stream, which may not use schemawire at all. */
export interface TrackedStream {
  readonly stream: MessagesStream
  readonly deserializers: ClientCodecs
  readonly hook: unknown
  readonly isCommittedMode: boolean
  /** The first fetch offset of each partition. Undefined unless a group with no committed offset starts at the end. */
  readonly startOffsets: Map<string, bigint | null> | undefined
  /** Called just before the client handles a fetch response. */
  onResponse?(event: FetchEvent): void
}

/** By the connection pool of each stream, which is all that a fetch request says about its stream. */
const trackedStreams = new WeakMap<object, TrackedStream>()
/** By each record of the responses whose hooks did not finish synchronously. Undefined until there is one. */
let pendingFetches: WeakMap<object, FetchEvent> | undefined
/** The fetch response whose hooks are on the stack. */
let currentFetch: FetchEvent | undefined
let currentStream: TrackedStream | undefined
let currentSend: SendEvent | undefined
/** The result of `getCurrentSerializers`, once it has been called during `currentSend`. */
let currentSerializers: ClientCodecs | undefined
const serializersByClient = new WeakMap<object, ClientCodecs>()
/** The transactions whose commit or abort has started, and has not failed. */
const endingTransactions = new WeakSet<Transaction>()

/** Call this once, when the package loads: a program may first access a hook during a send or a fetch. */
export function trackClientEvents(): void {
  subscribe(`${SEND_CHANNEL}:start`, (event) => {
    currentSend = event as SendEvent
    currentSerializers = undefined
  })
  subscribe(`${SEND_CHANNEL}:end`, () => {
    currentSend = currentSerializers = undefined
  })
  subscribe(`${TRANSACTION_CHANNEL}:start`, (event) => {
    if (isEndEvent(event)) endingTransactions.add(event.transaction)
  })
  subscribe(`${TRANSACTION_CHANNEL}:error`, (event) => {
    if (isEndEvent(event)) endingTransactions.delete(event.transaction)
  })
  subscribe(`${CONSUME_CHANNEL}:asyncStart`, (event) => {
    const { options, result } = event as { options: ConsumeOptions; result?: MessagesStream }
    if (result?.connections !== undefined && result.offsetsToFetch !== undefined) trackStream(result, options)
  })
  subscribe(`${FETCH_CHANNEL}:asyncStart`, (event) => {
    setCurrentFetch(event as FetchEvent)
    currentStream?.onResponse?.(event as FetchEvent)
  })
  subscribe(`${FETCH_CHANNEL}:asyncEnd`, (event) => {
    setCurrentFetch(undefined)
    trackPendingRecords(event as FetchEvent)
  })
}

function isEndEvent(event: unknown): event is { transaction: Transaction } {
  const { operation } = event as { operation?: string }
  return operation === 'commit' || operation === 'abort'
}

/** Whether it is too late to add messages to `transaction`. */
export function hasEnded(transaction: Transaction): boolean {
  return transaction.completed || endingTransactions.has(transaction)
}

/** Calls `listener` when `consumer` starts a commit, until the returned function is called. */
export function subscribeToCommits(consumer: Consumer, listener: (options: CommitOptions) => void): () => void {
  const onCommit = (event: unknown) => {
    const { client, options } = event as { client: Consumer; options: CommitOptions }
    if (client === consumer) listener(options)
  }
  subscribe(`${COMMIT_CHANNEL}:start`, onCommit)
  return () => unsubscribe(`${COMMIT_CHANNEL}:start`, onCommit)
}

/** Returns the send whose `send()` call is on the stack, which is the case for every hook up to the first that waits. */
export function getCurrentSend(): SendEvent | undefined {
  return currentSend
}

/** Returns the serializers of the producer of `getCurrentSend`, or undefined if there is no such send. */
export function getCurrentSerializers(): ClientCodecs | undefined {
  if (currentSerializers === undefined && currentSend?.client !== undefined)
    currentSerializers = serializersByClient.getOrInsertComputed(currentSend.client, findSerializers)
  return currentSerializers
}

function findSerializers(client: object): ClientCodecs {
  const key = findSymbol(client, OPTIONS_SYMBOL_NAME)
  const options: ProducerOptions | undefined = key && Reflect.get(client, key)
  return { ...(options?.registry?.getSerializers() ?? options?.serializers) }
}

/** Returns the own symbol of `target` whose description is `name`. The client does not export its symbols. */
function findSymbol(target: object, name: string): symbol | undefined {
  return Object.getOwnPropertySymbols(target).find(({ description }) => description === name)
}

/** Returns the key of the `FlushOffsets` method of `stream`, or undefined for an unsupported client version. */
export function findFlushSymbol(stream: MessagesStream): symbol | undefined {
  return findSymbol(Object.getPrototypeOf(stream), FLUSH_SYMBOL_NAME)
}

/** Returns the stream whose hooks are on the stack, or undefined if that stream is unknown. */
export function getCurrentStream(): TrackedStream | undefined {
  return currentStream
}

/**
 * Whether `clientCodecs` are known to be `ownCodecs`. A user's function that wraps or replaces one could modify a
 * payload in place, after an earlier call has already encoded or decoded that payload.
 */
export function hasSameCodecs(clientCodecs: ClientCodecs | undefined, ownCodecs: ClientCodecs): boolean {
  return (
    clientCodecs !== undefined &&
    clientCodecs.value === ownCodecs.value &&
    clientCodecs.key === ownCodecs.key &&
    clientCodecs.headerKey === ownCodecs.headerKey &&
    clientCodecs.headerValue === ownCodecs.headerValue
  )
}

/** Returns the response that contains `record`, during a hook call. Undefined if the hook's caller is not the client. */
export function findFetchEvent(record: object): FetchEvent | undefined {
  return pendingFetches?.get(record) ?? currentFetch
}

/** Whether a hook is being called after a wait in a user's function that wraps it. */
export function isDelayedHookCall(record: object): boolean {
  return currentFetch === undefined && pendingFetches?.has(record) === true
}

/** Calls `resume`, from which the client runs the remaining hooks of `event`. */
export function runInFetch(event: FetchEvent, resume: () => void): void {
  setCurrentFetch(event)
  try {
    resume()
  } finally {
    setCurrentFetch(undefined)
  }
}

function setCurrentFetch(event: FetchEvent | undefined): void {
  currentFetch = event
  currentStream = event && findTrackedStream(event)
}

export function findTrackedStream({ options }: FetchEvent): TrackedStream | undefined {
  return trackedStreams.get(options?.connectionPool as object)
}

/** Returns the record batches of a response that the client passes to the hook. */
export function listRecordBatches(event: FetchEvent): RecordBatch[] {
  return listPartitions(event)
    .flatMap((partition) => partition.records ?? [])
    .filter(isPassedToHook)
}

function listPartitions({ result }: FetchEvent): PartitionResponse[] {
  return result?.responses.flatMap((topic) => topic.partitions) ?? []
}

/** The client sets `topic` on every record that it passes to the hook, and not on transaction markers. */
function isPassedToHook({ records }: RecordBatch): boolean {
  return records[0]?.topic !== undefined
}

function trackStream(stream: MessagesStream, options: ConsumeOptions): void {
  const { mode, fallbackMode = 'latest' } = options
  const isCommittedMode = mode === 'committed'
  const startOffsets = isCommittedMode && fallbackMode === 'latest' ? new Map() : undefined
  const hook = options.registry?.getBeforeDeserializationHook?.() ?? options.beforeDeserialization
  const deserializers = { ...options.deserializers }
  trackedStreams.set(stream.connections, { stream, isCommittedMode, startOffsets, hook, deserializers })
  // With autocommit, the queued offsets can be those of records that a closed stream has not delivered.
  if (hook !== undefined && options.autocommit === false) stream.once('close', () => flushAfterRejoin(stream))
  if (startOffsets === undefined) return
  stream.on('offsets', () => {
    for (const [key, offset] of stream.offsetsToFetch) startOffsets.getOrInsert(key, offset)
  })
}

/**
 * Makes a closed `stream` flush its offsets after a rejoin. The client does that only for an open stream, so the `commit()`
 * of a message would never settle if `maxFetches` had ended the stream.
 */
function flushAfterRejoin(stream: MessagesStream): void {
  const { consumer } = stream
  const flushSymbol = findFlushSymbol(stream)
  if (flushSymbol === undefined) return
  const flushOffsets: FlushOffsets = Reflect.get(stream, flushSymbol).bind(stream)
  const flushAfterJoin = () => flushOrWait()
  const flushOrWait: FlushOffsets = (callback) => {
    flushOffsets(callback)
    consumer.off('consumer:group:join', flushAfterJoin)
    if (stream.offsetsToCommit.size > 0 && !consumer.isActive()) consumer.on('consumer:group:join', flushAfterJoin)
  }
  Reflect.set(stream, flushSymbol, flushOrWait)
  if (stream.offsetsToCommit.size > 0) flushOrWait()
}

/** The client advances its fetch offsets when it delivers a response, so a response that has not done so is pending. */
function trackPendingRecords(event: FetchEvent): void {
  const offsets = findTrackedStream(event)?.stream.offsetsToFetch
  if (offsets === undefined) return
  const isPending = listPartitions(event).some(({ records }) => {
    const batch = records?.findLast(isPassedToHook)
    if (batch === undefined) return false
    const { topic, partition, offsetDelta } = batch.records.at(-1) as FetchedRecord
    return (offsets.get(formatPartitionKey(topic, partition)) ?? 0n) <= batch.firstOffset + BigInt(offsetDelta)
  })
  if (!isPending) return
  pendingFetches ??= new WeakMap()
  for (const { records } of listRecordBatches(event)) for (const record of records) pendingFetches.set(record, event)
}
