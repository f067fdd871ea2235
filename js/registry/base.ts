import { trackClientEvents } from '../adapters/platformatic/client-events.js'
import type { ConsumerHooks } from '../adapters/platformatic/consumer.js'
import type { ProducerHooks } from '../adapters/platformatic/producer.js'
import type { RecordCodecs, RecordOptions } from '../adapters/records/index.js'
import type { RecordDeserializer } from '../adapters/records/record-deserializer.js'
import type { RecordSerializer } from '../adapters/records/record-serializer.js'
import type {
  BeforeDeserialization,
  BeforeSerialization,
  Deserializers,
  ProducedMessage,
  ProducedMetadata,
  Serializers,
} from '../adapters/records/types.js'
import { type PayloadType, UserError, type ValidationIssue } from '../common/errors.js'
import type { SchemaId, SchemaSource } from '../common/schema.js'
import {
  BOOLEAN,
  checkOptions,
  type Expectations,
  isRecord,
  NON_EMPTY_STRING,
  pickOptions,
} from '../common/validation.js'
import { Engine, VALUE_OPTIONS } from '../engine/index.js'
import { SchemaCache } from '../serde/cache.js'
import type { SerdeContext } from '../serde/context.js'
import { DecodeCalls } from '../serde/decode-calls.js'
import { describeSchema } from '../serde/describe.js'
import { EncodeCalls, expandTarget, getPayloadType } from '../serde/encode-calls.js'
import { type Frame, FrameHeader } from '../serde/frame.js'
import { encodeFrame, parseFrame } from '../serde/frame-calls.js'
import { BareIdConfidence } from '../serde/loaded-schema.js'
import { ParsedLocalSchema } from '../serde/local-schema.js'
import { Metrics } from '../serde/metrics.js'
import {
  checkRegistryOptions,
  type ProtobufTypeMapper,
  type RegistryOptions,
  SUBJECT_OPTIONS,
} from '../serde/options.js'
import { ReaderResolver } from '../serde/reader-resolver.js'
import { Registrar } from '../serde/registrar.js'
import { RuleAwareFactory } from '../serde/rules/factory.js'
import { SubjectResolver } from '../serde/subject-resolver.js'
import { SubjectCache } from '../serde/subjects.js'
import type {
  DecodeBatchOptions,
  DecodeFailure,
  DecodeOptions,
  EncodedMessage,
  ParsedFrame,
  PreloadTarget,
  ReaderSchema,
  RegisterOptions,
  Registration,
  RegistryStats,
  Schema,
  SchemaInput,
  Target,
} from '../serde/types.js'
import { WriterResolver } from '../serde/writer-resolver.js'

trackClientEvents()

/** The parts that differ between Confluent, Apicurio and Glue. */
export interface Backend {
  /** The names of the backend options that `createSource` validates. */
  optionNames: readonly string[]
  /** The backend options that the base class validates. */
  expectations?: Expectations
  /** Returns the subject of a topic under `TopicNameStrategy`. Default: Confluent's suffixes. */
  getTopicSubject?: SerdeContext['getTopicSubject']
  /** Called after the options have been validated. */
  createSource(settings: { cacheMax: number; schemaBytes: number }): { source: SchemaSource; frame: Frame }
}

/** The result of encoding a `T`. It includes null only if `T` includes null or undefined. */
export type Encoded<T> = unknown extends T ? Buffer : T extends null | undefined ? null : Buffer

type Payload = Uint8Array | null | undefined

const REGISTER_OPTIONS: Expectations = {
  subject: NON_EMPTY_STRING,
  separator: ['a string', (value) => typeof value === 'string'],
  compatibility: NON_EMPTY_STRING,
  normalize: BOOLEAN,
}

/**
 * The base class of `ConfluentSchemaRegistry`, `ApicurioRegistry` and `GlueSchemaRegistry`.
 * The first four type parameters are those of a @platformatic/kafka producer or consumer.
 */
export abstract class BaseRegistry<
  Key = unknown,
  Value = unknown,
  HeaderKey = unknown,
  HeaderValue = unknown,
  Id extends SchemaId = SchemaId,
> {
  readonly #serde: SerdeContext
  readonly #writers: WriterResolver
  readonly #readers: ReaderResolver
  readonly #encodeCalls: EncodeCalls
  readonly #decodeCalls: DecodeCalls
  readonly #recordOptions: RecordOptions
  #recordCodecs: RecordCodecs | undefined
  #producerHooks: ProducerHooks | undefined
  #consumerHooks: ConsumerHooks | undefined
  readonly #normalize: boolean

  protected constructor(options: RegistryOptions<Id> & { retries?: number }, backend: Backend) {
    checkRegistryOptions(options, backend.expectations ?? {}, [...VALUE_OPTIONS, ...backend.optionNames])
    const maxCacheSize = options.cache?.max ?? 1000
    const cacheTtlMs = options.cache?.ttl ?? 300_000
    this.#normalize = options.normalize ?? false

    const factory = new RuleAwareFactory(options.rules)
    const engine = new Engine(pickOptions(options, VALUE_OPTIONS))
    const { source, frame } = backend.createSource({
      cacheMax: Math.min(maxCacheSize, 2 ** 31 - 1),
      schemaBytes: engine.limits.schemaBytes,
    })
    const metrics = new Metrics(this)
    const cache = new SchemaCache({ source, engine, frame, metrics, maxCacheSize })
    const subjects = new SubjectCache({ source, cache, metrics, maxCacheSize, cacheTtlMs })
    const serde: SerdeContext = {
      ...{ source, engine, frame, cache, subjects, metrics, maxCacheSize, cacheTtlMs },
      factory,
      unknownIdTimeoutMs: options.unknownIdTimeout ?? 10_000,
      typeMapper: options.protobufTypeMapper as ProtobufTypeMapper | undefined,
      getTopicSubject: backend.getTopicSubject ?? ((topic, isKey) => `${topic}-${isKey ? 'key' : 'value'}`),
    }
    const subjectResolver = new SubjectResolver(serde, pickOptions(options, Object.keys(SUBJECT_OPTIONS)))

    this.#serde = serde
    this.#writers = new WriterResolver(serde, subjectResolver)
    this.#readers = new ReaderResolver(serde, subjectResolver, options.readerSchemas)
    this.#encodeCalls = new EncodeCalls(this.#writers)
    this.#decodeCalls = new DecodeCalls(this.#readers)
    this.#recordOptions = pickOptions(options, ['framed', 'unframed', 'outageTimeout', 'retries', 'rules'])
    source.watch({
      registered: (subject) => {
        this.#recordCodecs?.deserializer.clearFailures()
        this.#readers.clearKeySchemas()
        cache.clearContextCheck()
        return subjects.handleRegistration(subject)
      },
      deleted: (subject) => subjects.handleDeletion(subject),
    })
  }

  /** The producer's hook, for passing beside `getSerializers()`. */
  get beforeSerialization(): BeforeSerialization {
    return this.#getProducerHooks().beforeSerialization
  }

  /** The consumer's hook, for passing beside `getDeserializers()`. */
  get beforeDeserialization(): BeforeDeserialization {
    return this.#getConsumerHooks().beforeDeserialization
  }

  // Only the Kafka clients use the record codecs and the hooks, so their modules are loaded on first use.
  #getRecordCodecs(): RecordCodecs {
    if (this.#recordCodecs !== undefined) return this.#recordCodecs
    const adapter: typeof import('../adapters/records/index.js') = require('../adapters/records/index.js')
    this.#recordCodecs = adapter.createRecordCodecs(this.#writers, this.#readers, this.#recordOptions)
    return this.#recordCodecs
  }

  #getProducerHooks(): ProducerHooks {
    if (this.#producerHooks !== undefined) return this.#producerHooks
    const adapter =
      require('../adapters/platformatic/producer.js') as typeof import('../adapters/platformatic/producer.js')
    this.#producerHooks = new adapter.ProducerHooks(this.recordSerializer)
    return this.#producerHooks
  }

  #getConsumerHooks(): ConsumerHooks {
    if (this.#consumerHooks !== undefined) return this.#consumerHooks
    const adapter =
      require('../adapters/platformatic/consumer.js') as typeof import('../adapters/platformatic/consumer.js')
    this.#consumerHooks = new adapter.ConsumerHooks(this.recordDeserializer)
    return this.#consumerHooks
  }

  /** @internal */
  get source(): SchemaSource {
    return this.#serde.source
  }

  /** @internal */
  get engine(): Engine {
    return this.#serde.engine
  }

  /** @internal */
  get writers(): WriterResolver {
    return this.#writers
  }

  /** @internal */
  get readers(): ReaderResolver {
    return this.#readers
  }

  /** @internal */
  get recordSerializer(): RecordSerializer {
    return this.#getRecordCodecs().serializer
  }

  /** @internal */
  get recordDeserializer(): RecordDeserializer {
    return this.#getRecordCodecs().deserializer
  }

  /** Encodes `value` as a frame with its schema id, and fetches the schema if necessary. Null encodes to null. */
  encode<T>(target: Target, value: T): Promise<Encoded<T>> {
    return this.#encodeCalls.encode(target, value) as Promise<Encoded<T>>
  }

  /** Like `encode`, for a schema that is loaded. Otherwise it throws `SchemaNotLoadedError`. */
  encodeSync<T>(target: Target, value: T): Encoded<T> {
    return this.#encodeCalls.encodeSync(target, value) as Encoded<T>
  }

  /** Encodes many values in one call. It rejects with the `index` of the first that fails. */
  encodeBatch<T>(target: Target, values: readonly T[]): Promise<Encoded<T>[]> {
    return this.#encodeCalls.encodeBatch(target, values) as Promise<Encoded<T>[]>
  }

  /** Returns the payload and its headers: `forwarded` without old schema id headers, plus the new schema id header, if any. */
  encodeMessage<T>(target: Target, value: T): Promise<EncodedMessage<Encoded<T>>>
  encodeMessage<T, Header>(
    target: Target,
    value: T,
    forwarded: Map<string, Header> | Record<string, Header> | undefined,
  ): Promise<EncodedMessage<Encoded<T>, Header | Buffer>>
  encodeMessage(
    target: Target,
    value: unknown,
    forwarded?: Map<string, unknown> | Record<string, unknown>,
  ): Promise<unknown> {
    return this.#encodeCalls.encodeMessage(target, value, forwarded)
  }

  /** Decodes a payload with the schema that its frame names, and fetches the schema if necessary. Null decodes to null. */
  decode<T = unknown>(bytes: Uint8Array, options?: DecodeOptions): Promise<T>
  decode<T = unknown>(bytes: Payload, options?: DecodeOptions): Promise<T | null>
  decode(bytes: Payload, options?: DecodeOptions): Promise<unknown> {
    return this.#decodeCalls.decode(bytes, options)
  }

  /** Like `decode`, for a schema that is loaded. Otherwise it throws `SchemaNotLoadedError`. */
  decodeSync<T = unknown>(bytes: Uint8Array, options?: DecodeOptions): T
  decodeSync<T = unknown>(bytes: Payload, options?: DecodeOptions): T | null
  decodeSync(bytes: Payload, options?: DecodeOptions): unknown {
    return this.#decodeCalls.decodeSync(bytes, options)
  }

  /** Decodes many payloads, of any schemas, in one call. It rejects with the `index` of the first that fails. */
  decodeBatch<T = unknown>(
    list: readonly Uint8Array[],
    options?: DecodeBatchOptions & { onError?: 'throw' },
  ): Promise<T[]>
  decodeBatch<T = unknown>(
    list: readonly Payload[],
    options?: DecodeBatchOptions & { onError?: 'throw' },
  ): Promise<(T | null)[]>
  /** With `onError: 'keep'`, the result for each payload that fails is a `DecodeFailure`. */
  decodeBatch<T = unknown>(list: readonly Uint8Array[], options: DecodeBatchOptions): Promise<(T | DecodeFailure)[]>
  decodeBatch<T = unknown>(list: readonly Payload[], options: DecodeBatchOptions): Promise<(T | DecodeFailure | null)[]>
  decodeBatch(list: readonly Payload[], options?: DecodeBatchOptions): Promise<unknown[]> {
    return this.#decodeCalls.decodeBatch(list, options)
  }

  /** Frames a body that your own codec encoded. The body is not validated. A schema with write rules is an error. */
  encodeFrame(target: Target, body: Uint8Array): Promise<Buffer>
  encodeFrame(target: Target, body: Payload): Promise<Buffer | null>
  async encodeFrame(target: Target, body: Payload): Promise<Buffer | null> {
    return body === null || body === undefined ? null : encodeFrame(this.#encodeCalls, target, body)
  }

  /** Splits a frame into its schema and its body, for your own codec. No rule runs. */
  parseFrame(bytes: Uint8Array, options?: Omit<DecodeOptions, 'readerSchema'>): Promise<ParsedFrame<Id>>
  parseFrame(bytes: Payload, options?: Omit<DecodeOptions, 'readerSchema'>): Promise<ParsedFrame<Id> | null>
  async parseFrame(bytes: Payload, options?: DecodeOptions): Promise<ParsedFrame | null> {
    return bytes === null || bytes === undefined ? null : parseFrame(this.#readers, bytes, options ?? {})
  }

  /** Loads schemas for the synchronous calls. They are never evicted. */
  async preload(...targets: PreloadTarget[]): Promise<void> {
    await Promise.all(targets.map((target) => this.#preloadTarget(target)))
  }

  async #preloadTarget(target: PreloadTarget): Promise<void> {
    const { readerSchemas } = this.#readers
    if (isRecord(target) && 'readerSchema' in target) {
      await readerSchemas.preload(readerSchemas.getSelector(target.readerSchema as ReaderSchema))
      return
    }
    const expanded = expandTarget(target as Target)
    const payloadType = getPayloadType(target as Target)
    const resolved = await this.#writers.preload(expanded, payloadType, expanded.record)
    const isLoadedForTopic =
      expanded.topic !== undefined && (expanded.id !== undefined || expanded.subject === undefined)
    if (!isLoadedForTopic) await this.#serde.cache.confirmForAllTopics(resolved.schema, expanded.id)
    await this.#writers.preloadSerializer(resolved, payloadType, expanded.messageType)
    await this.#readers.preloadReader(resolved, { payloadType, topic: expanded.topic })
  }

  /** Lists every validation issue of `value`. The list is empty if `value` is valid. */
  validate(target: Target, value: unknown): Promise<ValidationIssue[]> {
    return this.#encodeCalls.validate(target, value)
  }

  /** Validates and registers `schema`, after the local schemas in its references. A repeated call returns the same id. */
  async register(schema: SchemaInput, options: RegisterOptions = {}): Promise<{ id: Id; guid?: string }> {
    checkOptions(options, REGISTER_OPTIONS)
    const local = new ParsedLocalSchema(schema)
    const registrar = new Registrar(this.#serde, [local], options.normalize ?? this.#normalize)
    const { recordName } = await registrar.compileSchema(local, options.subject)
    const defaultSubject =
      local.type === 'AVRO' ? recordName?.replace(/\.(?=[^.]*$)/, () => options.separator ?? '.') : undefined
    const subject = options.subject ?? local.subject ?? defaultSubject
    if (subject === undefined) throw new UserError('register needs a subject for any schema but an Avro record')

    const register = () => registrar.registerSchema(local, subject)
    const { compatibility } = options
    const registered = await (compatibility === undefined
      ? register()
      : this.withCompatibility(subject, compatibility, register))
    this.#serde.cache.addRegistration(subject, registered)
    const { id, guid } = registered
    return { id: id as Id, ...(guid === undefined ? {} : { guid }) }
  }

  /** Registers `schemas`, which may reference each other, in dependency order. */
  async registerAll(
    schemas: readonly SchemaInput[],
    options: Pick<RegisterOptions, 'normalize'> = {},
  ): Promise<Registration<Id>[]> {
    checkOptions(options, { normalize: BOOLEAN })
    if (!Array.isArray(schemas)) throw new UserError('registerAll takes an array of schemas')
    const locals = schemas.map((schema) => new ParsedLocalSchema(schema))
    const registrations = await new Registrar(this.#serde, locals, options.normalize ?? this.#normalize).registerAll(
      locals,
    )
    return registrations as Registration<Id>[]
  }

  /** Returns the schema with `id`. */
  async getSchema(id: Id | string): Promise<Schema<Id>> {
    return describeSchema(this.#serde, await this.#serde.cache.load(id, undefined))
  }

  /** Asks the registry for the id of a subject's latest version. */
  getLatestSchemaId(subject: string): Promise<Id> {
    return this.getRegistryId(subject, 'latest')
  }

  /** Asks the registry for the id of a subject's version. */
  async getRegistryId(subject: string, version: number | string): Promise<Id> {
    checkOptions({ subject: subject ?? null }, { subject: NON_EMPTY_STRING })
    return (await this.#serde.source.getSchemaByVersion(subject, version ?? 'latest')).id as Id
  }

  /** Asks the registry for the id under which a subject holds this schema. */
  async getRegistryIdBySchema(subject: string, schema: SchemaInput): Promise<Id> {
    checkOptions({ subject: subject ?? null }, { subject: NON_EMPTY_STRING })
    const local = new ParsedLocalSchema(schema)
    return (await new Registrar(this.#serde, [local], this.#normalize).lookupSchema(local, subject)).id as Id
  }

  /** The serializers of a @platformatic/kafka producer. */
  getSerializers(): NoInfer<Serializers<Key, Value, HeaderKey, HeaderValue>> {
    return { ...this.#getProducerHooks().serializers }
  }

  /** The deserializers of a @platformatic/kafka consumer, which may name narrower types than the registry's. */
  getDeserializers<
    K extends Key = Key,
    V extends Value = Value,
    HK extends HeaderKey = HeaderKey,
    HV extends HeaderValue = HeaderValue,
  >(): Deserializers<K, V, HK, HV>
  // A consumer that names no types infers them from the last signature.
  getDeserializers(): NoInfer<Deserializers<Key, Value, HeaderKey, HeaderValue>>
  getDeserializers(): unknown {
    return { ...this.#getConsumerHooks().deserializers }
  }

  /** The same function as `beforeSerialization`. */
  getBeforeSerializationHook(): BeforeSerialization {
    return this.beforeSerialization
  }

  /** The same function as `beforeDeserialization`. */
  getBeforeDeserializationHook(): BeforeDeserialization {
    return this.beforeDeserialization
  }

  /** Returns the schema with `id` if it is loaded. */
  get(id: Id | string | undefined): Schema<Id> | undefined {
    const loaded = id === undefined ? undefined : this.#serde.cache.getCached(id, undefined, BareIdConfidence.Assumed)
    return loaded === undefined ? undefined : describeSchema(this.#serde, loaded)
  }

  /** Loads the schema with `id`. It calls the callback if there is one, and otherwise returns a promise. */
  fetch(id: Id | string | undefined): Promise<void>
  fetch(id: Id | string | undefined, callback?: (error?: Error) => void): void
  fetch(id: Id | string | undefined, callback?: (error?: Error) => void): Promise<void> | undefined {
    const loading = this.#serde.cache.load(id as SchemaId, undefined).then(() => {})
    if (callback === undefined) return loading
    loading.then(
      () => process.nextTick(callback),
      (error) => process.nextTick(callback, error),
    )
    return undefined
  }

  /** Returns the id in the frame of a payload, or the id for `payloadType` in the metadata of a message. */
  getSchemaId(
    payload: Uint8Array | Pick<ProducedMessage, 'topic' | 'metadata'> | null | undefined,
    payloadType: PayloadType = 'value',
  ): Id | undefined {
    if (!ArrayBuffer.isView(payload))
      return (payload?.metadata as ProducedMetadata<Id> | undefined)?.schemas?.[payloadType]
    const header = new FrameHeader()
    return this.recordDeserializer.isFramed(payloadType) && this.#serde.frame.readPrefix(payload, header)
      ? (header.id as Id)
      : undefined
  }

  /** Counters of requests, payloads and the cache. */
  stats(): RegistryStats {
    const { source, metrics, cache } = this.#serde
    return { ...source.stats(), ...metrics, cachedSchemas: cache.size }
  }

  /**
   * Waits for pending dead letters, zeroes data keys, frees native memory, closes connections and stops holding
   * records. The process can exit without it.
   */
  async close(): Promise<void> {
    this.recordDeserializer.abortRetries()
    const deadLetters = this.#serde.factory.close()
    if (deadLetters !== undefined) await deadLetters
    this.#serde.engine.dispose()
    await this.#serde.source.close()
  }

  /** Calls `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  /** @internal Runs `register` under a compatibility level that the caller asked for. */
  protected abstract withCompatibility<T>(subject: string, level: string, register: () => Promise<T>): Promise<T>
}
