import { formatPartitionKey, type MessagesStream, subscribeToCommits } from './client-events.js'
import { CommitGate } from './commit-gate.js'

/**
 * Commits the offsets at which a new group started to read its partitions. With `fallbackMode: 'latest'`, a group with
 * no committed offset starts at the end of a partition after a restart, which would skip the records that were held.
 */
export class StartOffsetCommitter {
  readonly #stream: MessagesStream
  /** By `topic:partition`. Null once the group is known to have a committed offset. */
  readonly #startOffsets: Map<string, bigint | null>
  #isCommitting = false

  constructor(stream: MessagesStream, startOffsets: Map<string, bigint | null>) {
    this.#stream = stream
    this.#startOffsets = startOffsets
  }

  /** Whether the group may still lack a committed offset for `partitionKey`. */
  isUncommitted(partitionKey: string): boolean {
    return this.#startOffsets.get(partitionKey) !== null
  }

  /** Commits only on assigned partitions that have no committed offset. Never rejects: the next call tries again. */
  async commitStartOffsets(): Promise<void> {
    const { consumer } = this.#stream
    // During a rejoin, the commit would fail and start another rebalance.
    if (this.#isCommitting || !consumer.isActive()) return
    const topics = consumer.assignments ?? []
    const candidates = topics.flatMap(({ topic, partitions }) =>
      partitions.flatMap((partition) => {
        const key = formatPartitionKey(topic, partition)
        const offset = this.#startOffsets.get(key)
        return typeof offset === 'bigint' ? { key, topic, partition, offset } : []
      }),
    )
    if (candidates.length === 0) return

    this.#isCommitting = true
    // The start offset would overwrite a commit that follows the lookup, even one that is still in flight.
    const laterCommitKeys = new Set<string>()
    const unsubscribe = subscribeToCommits(consumer, ({ offsets }) => {
      for (const { topic, partition } of offsets) laterCommitKeys.add(formatPartitionKey(topic, partition))
    })
    try {
      const committedOffsets = await consumer.listCommittedOffsets({ topics })
      if (!consumer.isActive()) return
      const unchangedCandidates = candidates.filter(({ key }) => !laterCommitKeys.has(key))
      const offsets = unchangedCandidates
        .filter(({ topic, partition }) => (committedOffsets.get(topic)?.[partition] ?? 0n) < 0n)
        .map(({ topic, partition, offset }) => ({ topic, partition, offset, leaderEpoch: -1 }))
      if (offsets.length > 0) await CommitGate.commitWithoutHold(consumer, { offsets })
      for (const { key } of unchangedCandidates) this.#startOffsets.set(key, null)
    } catch {
      // The group is rebalancing or the consumer is closing, and the client reports that itself.
    } finally {
      unsubscribe()
      this.#isCommitting = false
    }
  }
}
