import type { RecordDeserializer } from '../records/record-deserializer.js'
import { LoadGroup, SchemaLoader } from '../records/schema-loader.js'
import type { BatchDecoder } from './batch-decoder.js'
import { formatPartitionKey, type TopicPartition } from './client-types.js'

/** How long a consumer waits for schemas before it returns its held batches to the client, which fetches them again. */
const ROUND_DURATION_MS = 500
const DRAIN_TIMEOUT_MS = 3000
/** After this many fetches of one held partition, the client has also handed over every other partition with records. */
const DRAIN_FETCH_COUNT = 3

/**
 * Tracks the partitions of one consumer whose next record waits for a schema.
 *
 * A handler that blocked for a whole outage would stop the client from fetching other partitions, and from acting on a
 * seek, a pause or a rebalance. So the wait is divided into rounds: in each round, all held partitions share one
 * deadline, after which their batches return unresolved. The schema loads continue between rounds.
 */
export class PartitionHolds {
  readonly #records: RecordDeserializer
  #loader: SchemaLoader
  readonly #loadGroups = new Map<string, LoadGroup>()
  readonly #partitionsInRound = new Set<string>()
  #roundDeadline = 0
  /** Each function ends one pending wait. */
  readonly #waitResolvers = new Set<() => void>()
  #drain: { fetchCounts: Map<string, number>; resolve(): void } | undefined

  constructor(records: RecordDeserializer) {
    this.#records = records
    this.#loader = new SchemaLoader(records)
  }

  get isHolding(): boolean {
    return this.#loadGroups.size > 0
  }

  isHeld(partition: TopicPartition): boolean {
    return this.isHolding && this.#loadGroups.has(formatPartitionKey(partition))
  }

  /** Loads the schemas that `decoder` lacks. Returns false if the round ends, or the consumer stops, before that. */
  async waitForSchemas(partition: TopicPartition, decoder: BatchDecoder): Promise<boolean> {
    const key = formatPartitionKey(partition)
    const loads = new LoadGroup(this.#loader, this.#loadGroups.get(key))
    this.#loadGroups.set(key, loads)
    if (this.#partitionsInRound.size === 0 || this.#partitionsInRound.has(key)) {
      this.#partitionsInRound.clear()
      this.#roundDeadline = performance.now() + ROUND_DURATION_MS
    }
    this.#partitionsInRound.add(key)

    const { promise: interrupted, resolve } = Promise.withResolvers<true>()
    const endWait = () => resolve(true)
    const timer = setTimeout(endWait, Math.max(0, this.#roundDeadline - performance.now()))
    this.#waitResolvers.add(endWait)
    try {
      decoder.startLoads(loads)
      for (let load = decoder.resolveStrategies(loads); load !== undefined; load = decoder.resolveStrategies(loads)) {
        if (await Promise.race([interrupted, load])) return false
      }
      this.releasePartition(partition)
      return true
    } finally {
      clearTimeout(timer)
      this.#waitResolvers.delete(endWait)
    }
  }

  /** Call this when a whole batch of `partition` can be decoded. */
  releasePartition(partition: TopicPartition): void {
    const key = formatPartitionKey(partition)
    this.#loadGroups.delete(key)
    this.#partitionsInRound.delete(key)
  }

  /** Ends all waits, and resolves once the client has handed over the partitions that received records during them. */
  async drainPartitions(): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>()
    const timer = setTimeout(resolve, DRAIN_TIMEOUT_MS)
    this.#drain = { fetchCounts: new Map(), resolve }
    for (const endWait of this.#waitResolvers) endWait()
    await promise
    clearTimeout(timer)
  }

  /** Call this for each batch that arrives after `drainPartitions` was called. */
  countDrainedBatch(partition: TopicPartition): void {
    const key = formatPartitionKey(partition)
    const fetchCount = (this.#drain?.fetchCounts.get(key) ?? 0) + 1
    this.#drain?.fetchCounts.set(key, fetchCount)
    if (fetchCount >= DRAIN_FETCH_COUNT) this.#drain?.resolve()
  }

  /** Ends all waits and stops their requests to the registry. */
  abortLoads(): void {
    for (const endWait of this.#waitResolvers) endWait()
    this.#loader.abortLoads()
    this.#loader = new SchemaLoader(this.#records)
    this.#loadGroups.clear()
    this.#partitionsInRound.clear()
    this.#drain = undefined
  }
}
