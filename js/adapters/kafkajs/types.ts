import type { SchemawireError } from '../../common/errors.js'
import type { Argument, Item, Property, Replace, Result } from '../../common/type-operators.js'
import type { ConsumedMetadata, ProducedMetadata } from '../records/types.js'

// The wrapped types are derived from the client's types, so that this package need not import either client.

/** The method that `withRegistry` requires of a producer. */
export interface ProducerLike {
  send(record: never): Promise<unknown>
}

/** The method that `withRegistry` requires of a consumer. */
export interface ConsumerLike {
  run(config?: never): Promise<unknown>
}

/** A message as the client fetched it. */
export interface RawMessage {
  key: Buffer | null
  value: Buffer | null
  offset: string
  headers?: Record<string, Buffer | string | (Buffer | string)[] | undefined>
}

/** The action for a record that cannot be decoded: throw its error, skip the record, or deliver its bytes. */
export type DecodeErrorAction = 'fail' | 'skip' | 'continue'

/** The argument of `onDecodeError`. */
export interface DecodeErrorContext {
  error: SchemawireError
  payloadType: 'key' | 'value'
  topic: string
  partition: number
  /** The message, with its key and value as bytes. */
  message: RawMessage
}

/** Options of `withRegistry` for a consumer. */
export interface ConsumerOptions {
  /**
   * Whether to commit the offset at which a new group started to read a partition, when a record of that partition is
   * held or fails. Default true. Set it to false for a group that must never have committed offsets.
   */
  commitStartOffsets?: boolean
  /** Chooses the action for each bad record. By default, or for any other result, the record fails and is not committed. */
  onDecodeError?(context: DecodeErrorContext): DecodeErrorAction | undefined | Promise<DecodeErrorAction | undefined>
}

/** The `metadata` of a decoded message. Consecutive messages with the same schemas share one frozen object. */
export interface MessageMetadata extends Readonly<Omit<ConsumedMetadata, 'lengths'>> {
  /** Set when `onDecodeError` returned `'continue'`. That payload, and the value after a bad key, are bytes. */
  readonly deserializationError?: { error: SchemawireError; payloadType: 'key' | 'value' }
}

type WithObjectMessages<Record, Key, Value> = Replace<
  Record,
  {
    messages: Replace<
      Item<Property<Record, 'messages'>>,
      { key?: Key | null; value: Value | null; metadata?: ProducedMetadata }
    >[]
  }
>

type WithObjectSends<Client, Key, Value> = Replace<
  Client,
  {
    send(record: WithObjectMessages<Argument<Property<Client, 'send'>>, Key, Value>): Result<Property<Client, 'send'>>
    sendBatch(
      batch: Replace<
        Argument<Property<Client, 'sendBatch'>>,
        {
          topicMessages?: WithObjectMessages<
            Item<Property<Argument<Property<Client, 'sendBatch'>>, 'topicMessages'>>,
            Key,
            Value
          >[]
        }
      >,
    ): Result<Property<Client, 'sendBatch'>>
  }
>

/** A producer whose keys and values are objects. */
export type RegistryProducer<Client, Key = unknown, Value = unknown> = Replace<
  WithObjectSends<Client, Key, Value>,
  { transaction(): Promise<WithObjectSends<Awaited<Result<Property<Client, 'transaction'>>>, Key, Value>> }
>

type DecodedMessage<Message, Key, Value> = Replace<
  Message,
  { key: Key | null; value: Value | null; metadata: MessageMetadata }
>

type MessagePayload<Payload, Key, Value> = Replace<
  Payload,
  { message: DecodedMessage<Property<Payload, 'message'>, Key, Value> }
>

type BatchPayload<Payload, Key, Value> = Replace<
  Payload,
  {
    batch: Replace<
      Property<Payload, 'batch'>,
      { messages: DecodedMessage<Item<Property<Property<Payload, 'batch'>, 'messages'>>, Key, Value>[] }
    >
  }
>

type RunConfig<Config, Key, Value> = Replace<
  Config,
  {
    eachMessage?: (payload: MessagePayload<Argument<Property<Config, 'eachMessage'>>, Key, Value>) => Promise<void>
    eachBatch?: (payload: BatchPayload<Argument<Property<Config, 'eachBatch'>>, Key, Value>) => Promise<void>
  }
>

/** A consumer whose keys and values are objects. */
export type RegistryConsumer<Client, Key = unknown, Value = unknown> = Replace<
  Client,
  { run(config?: RunConfig<Argument<Property<Client, 'run'>>, Key, Value>): Promise<void> }
>
