// The parts of KafkaJS and of @confluentinc/kafka-javascript that the consumer adapter uses.
import type { RawMessage } from './types.js'

export interface TopicPartition {
  topic: string
  partition: number
}

export interface Batch<Message> extends TopicPartition {
  messages: Message[]
  lastOffset(): string
}

export interface MessagePayload<Message> extends TopicPartition {
  message: Message
  heartbeat?(): Promise<void>
  pause?(): unknown
}

export interface BatchPayload<Message> {
  batch: Batch<Message>
  /** Only Confluent's client reads `leaderEpoch`. */
  resolveOffset?(offset: string, leaderEpoch?: number): void
  heartbeat?(): Promise<void>
  pause?(): unknown
  commitOffsetsIfNecessary?(): Promise<void>
  isRunning?(): boolean
  isStale?(): boolean
  /** What `isStale` returns in Confluent's client, which sets it for a pause as well as for a seek. */
  _stale?: boolean
}

export interface RunConfig<Message> {
  eachMessage?(payload: MessagePayload<Message>): Promise<void>
  eachBatch?(payload: BatchPayload<Message>): Promise<void>
  eachBatchAutoResolve?: boolean
  autoCommit?: boolean
  autoCommitInterval?: number | null
  autoCommitThreshold?: number | null
}

export interface Consumer {
  run(config?: RunConfig<RawMessage>): Promise<void>
  stop(): Promise<void>
  disconnect(): Promise<void>
  paused?(): { topic: string; partitions: number[] }[]
  commitOffsets?(offsets: (TopicPartition & { offset: string })[]): Promise<void>
  /** Only Confluent's client has this method. */
  committed?(partitions: TopicPartition[], timeoutMs: number): Promise<{ offset?: string | null }[]>
}

export function formatPartitionKey({ topic, partition }: TopicPartition): string {
  return `${topic}:${partition}`
}
