// Applies the topic map that `schemawire types --topic` prints to a registry or a Kafka client. Types only: the client's
// own types are transformed structurally, so that neither Kafka package has to be installed.

import type { Argument, Item, Property, Replace, Result } from '../common/type-operators.js'
import type { DecodeBatchOptions, DecodeFailure, DecodeOptions, EncodedMessage, TopicTarget } from '../serde/types.js'

/** The decoded and the input types of one topic. */
export interface TopicTypes {
  key: unknown
  keyInput: unknown
  value: unknown
  valueInput: unknown
}

type TopicMap<Topics> = { [Name in keyof Topics]: TopicTypes }
type TopicName<Topics> = keyof Topics & string

type Input<Types extends TopicTypes, IsKey> = IsKey extends true ? Types['keyInput'] : Types['valueInput']
type Output<Types extends TopicTypes, IsKey> = IsKey extends true ? Types['key'] : Types['value']
type Payload = Uint8Array | null | undefined
/** Null if `Bytes` allows a tombstone. */
type Tombstone<Bytes> = Bytes extends Uint8Array ? never : null
type Selecting<Options, Name, IsKey> = Replace<Options, { topic: Name; isKey?: IsKey }>

/** A registry whose direct calls require a topic of `Topics`, and take or return that topic's types. */
export interface TopicCalls<Topics extends TopicMap<Topics>> {
  encode<Name extends TopicName<Topics>, IsKey extends boolean = false>(
    target: Selecting<TopicTarget, Name, IsKey>,
    value: NoInfer<Input<Topics[Name], IsKey>>,
  ): Promise<Buffer>
  encodeSync<Name extends TopicName<Topics>, IsKey extends boolean = false>(
    target: Selecting<TopicTarget, Name, IsKey>,
    value: NoInfer<Input<Topics[Name], IsKey>>,
  ): Buffer
  encodeBatch<Name extends TopicName<Topics>, IsKey extends boolean = false>(
    target: Selecting<TopicTarget, Name, IsKey>,
    values: readonly NoInfer<Input<Topics[Name], IsKey>>[],
  ): Promise<Buffer[]>
  encodeMessage<Name extends TopicName<Topics>, IsKey extends boolean = false, Header = never>(
    target: Selecting<TopicTarget, Name, IsKey>,
    value: NoInfer<Input<Topics[Name], IsKey>>,
    forwarded?: Map<string, Header> | Record<string, Header>,
  ): Promise<EncodedMessage<Buffer, Header | Buffer>>
  decode<Name extends TopicName<Topics>, IsKey extends boolean = false, Bytes extends Payload = Uint8Array>(
    bytes: Bytes,
    options: Selecting<DecodeOptions, Name, IsKey>,
  ): Promise<Output<Topics[Name], IsKey> | Tombstone<Bytes>>
  decodeSync<Name extends TopicName<Topics>, IsKey extends boolean = false, Bytes extends Payload = Uint8Array>(
    bytes: Bytes,
    options: Selecting<DecodeOptions, Name, IsKey>,
  ): Output<Topics[Name], IsKey> | Tombstone<Bytes>
  decodeBatch<
    Name extends TopicName<Topics>,
    IsKey extends boolean = false,
    Bytes extends Payload = Uint8Array,
    OnError extends 'throw' | 'keep' = 'throw',
  >(
    list: readonly Bytes[],
    options: Selecting<Omit<DecodeBatchOptions, 'onError'>, Name, IsKey> & { onError?: OnError },
  ): Promise<(Output<Topics[Name], IsKey> | Tombstone<Bytes> | (OnError extends 'keep' ? DecodeFailure : never))[]>
}

type Produced<Types extends TopicTypes> = { key?: Types['keyInput'] | null; value: Types['valueInput'] | null }
type Consumed<Types extends TopicTypes> = { key: Types['key'] | null; value: Types['value'] | null }

/** The union, over all topics, of `Message` with that topic's name and input types. */
type ProducedMessage<Message, Topics extends TopicMap<Topics>> = {
  [Name in TopicName<Topics>]: Replace<Message, { topic: Name } & Produced<Topics[Name]>>
}[TopicName<Topics>]

type ConsumedMessage<Message, Topics extends TopicMap<Topics>, Names extends TopicName<Topics>> = {
  [Name in Names]: Replace<Message, { topic: Name } & Consumed<Topics[Name]>>
}[Names]

type PlatformaticProducer<
  Client,
  Topics extends TopicMap<Topics>,
  Options = Argument<Property<Client, 'send'>>,
> = Replace<
  Client,
  {
    send(
      options: Replace<Options, { messages: ProducedMessage<Item<Property<Options, 'messages'>>, Topics>[] }>,
    ): Result<Property<Client, 'send'>>
  }
>

type PlatformaticStream<Stream, Topics extends TopicMap<Topics>, Names extends TopicName<Topics>> =
  Stream extends AsyncIterable<infer Message>
    ? { on(event: 'data', listener: (message: ConsumedMessage<Message, Topics, Names>) => void): Stream } & Replace<
        Stream,
        { [Symbol.asyncIterator](): AsyncIterator<ConsumedMessage<Message, Topics, Names>> }
      >
    : never

type PlatformaticConsumer<Client, Topics extends TopicMap<Topics>, Consume = Property<Client, 'consume'>> = Replace<
  Client,
  {
    consume<Name extends TopicName<Topics>>(
      options: Replace<Argument<Consume>, { topics: Name[] }>,
    ): Promise<PlatformaticStream<Awaited<Result<Consume>>, Topics, Name>>
  }
>

/** The union, over all topics, of a KafkaJS `{ topic, messages }` object with that topic's input types. */
type KafkaJsRecord<Record, Topics extends TopicMap<Topics>> = {
  [Name in TopicName<Topics>]: Replace<
    Record,
    { topic: Name; messages: Replace<Item<Property<Record, 'messages'>>, Produced<Topics[Name]>>[] }
  >
}[TopicName<Topics>]

type KafkaJsSender<Client, Topics extends TopicMap<Topics>, Batch = Argument<Property<Client, 'sendBatch'>>> = Replace<
  Client,
  {
    send(record: KafkaJsRecord<Argument<Property<Client, 'send'>>, Topics>): Result<Property<Client, 'send'>>
    sendBatch(
      batch: Replace<Batch, { topicMessages?: KafkaJsRecord<Item<Property<Batch, 'topicMessages'>>, Topics>[] }>,
    ): Result<Property<Client, 'sendBatch'>>
  }
>

type KafkaJsProducer<Client, Topics extends TopicMap<Topics>> = Replace<
  KafkaJsSender<Client, Topics>,
  { transaction(): Promise<KafkaJsSender<Awaited<Result<Property<Client, 'transaction'>>>, Topics>> }
>

type KafkaJsMessagePayload<Payload, Topics extends TopicMap<Topics>> = {
  [Name in TopicName<Topics>]: Replace<
    Payload,
    { topic: Name; message: Replace<Property<Payload, 'message'>, Consumed<Topics[Name]>> }
  >
}[TopicName<Topics>]

type KafkaJsBatch<Batch, Topics extends TopicMap<Topics>> = {
  [Name in TopicName<Topics>]: Replace<
    Batch,
    { topic: Name; messages: Replace<Item<Property<Batch, 'messages'>>, Consumed<Topics[Name]>>[] }
  >
}[TopicName<Topics>]

type KafkaJsRunConfig<
  Config,
  Topics extends TopicMap<Topics>,
  BatchPayload = Argument<Property<Config, 'eachBatch'>>,
> = Replace<
  Config,
  {
    eachMessage?: (payload: KafkaJsMessagePayload<Argument<Property<Config, 'eachMessage'>>, Topics>) => Promise<void>
    eachBatch?: (
      payload: Replace<BatchPayload, { batch: KafkaJsBatch<Property<BatchPayload, 'batch'>, Topics> }>,
    ) => Promise<void>
  }
>

/** A registry, a producer or a consumer whose keys and values are checked for each topic of `Topics`. */
export type WithTopics<Client, Topics extends TopicMap<Topics>> = Client extends { encodeSync: unknown }
  ? Replace<Client, TopicCalls<Topics>>
  : Client extends { sendBatch: unknown }
    ? KafkaJsProducer<Client, Topics>
    : Client extends { run: infer Run }
      ? Replace<Client, { run(config?: KafkaJsRunConfig<Argument<Run>, Topics>): Promise<void> }>
      : Client extends { consume: unknown }
        ? PlatformaticConsumer<Client, Topics>
        : PlatformaticProducer<Client, Topics>

type Typeable = { encodeSync: unknown } | { send: unknown } | { run: unknown } | { consume: unknown }

/**
 * Returns a function that gives a registry, a producer or a consumer the types of `Topics`. That function returns its
 * argument unchanged. It is separate because TypeScript cannot infer one type parameter while another is given.
 */
export function withTopics<Topics extends TopicMap<Topics>>(): <Client extends Typeable>(
  client: Client,
) => WithTopics<Client, Topics> {
  return (client) => client as never
}
