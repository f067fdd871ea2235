import { AsyncCache, REFRESH_RETRY_DELAY_MS } from '../common/async-cache.js'
import { DecodeError, type PayloadType, SchemaNotLoadedError, SchemawireError, UserError } from '../common/errors.js'
import type { SchemaId } from '../common/schema.js'
import { isBytes } from '../common/type-guards.js'
import { BackgroundLoad } from './background-load.js'
import type { SerdeContext } from './context.js'
import type { Deserializer } from './deserializer.js'
import { createNotLoadedError } from './failures.js'
import { FrameHeader, type KeyOrValue, readSchemaId } from './frame.js'
import type { MessageHeaders } from './headers.js'
import { BareIdConfidence, type LoadedSchema, type ResolvedSchema } from './loaded-schema.js'
import { findVersion } from './migrations.js'
import type { MessageContext } from './options.js'
import { ReaderSchemas, type ReaderSelector, type ResolvedReader } from './reader-schemas.js'
import { RecentFrame } from './recent-frame.js'
import type { SubjectResolver } from './subject-resolver.js'
import type { TopicReaderSchema } from './types.js'

/** The smallest first byte of a Protobuf body. A smaller byte starts the message indexes. */
const MIN_PROTOBUF_TAG = 8

/** What is known about a payload besides its bytes. */
export interface ReadContext {
  payloadType: PayloadType
  topic: string | undefined
  /** The argument of `protobufTypeMapper`. Default `{ topic }`. */
  message?: object
  /** Replaces the topic's entry of the `readerSchemas` option. */
  readerSelector?: ReaderSelector
}

/** The state of one writer schema under one reader selector. */
class ReaderState {
  /** The last reader schema whose migrations were loaded. */
  readyReader: ResolvedReader | undefined
  readonly backgroundLoad = new BackgroundLoad()
}

/**
 * Finds the `Deserializer` for a payload whose frame header has been parsed. With a topic, an id is looked up under the
 * topic's subject, which selects its context. The methods throw without publishing: pass their errors to `recordFailure`.
 */
export class ReaderResolver {
  readonly serde: SerdeContext
  readonly subjects: SubjectResolver
  readonly readerSchemas: ReaderSchemas
  /** For callers that pass `canWait: true`. Check it before the frame header is parsed. */
  readonly recentValue: RecentFrame
  readonly recentKey: RecentFrame
  /** For values, and callers that pass `canWait: false`. */
  readonly recentSyncValue: RecentFrame
  /** Whether a schema id belongs to the key subject of a topic. */
  readonly #keySchemas: AsyncCache<boolean>
  readonly #readerStates = new WeakMap<ResolvedSchema, WeakMap<ReaderSelector, ReaderState>>()

  constructor(serde: SerdeContext, subjects: SubjectResolver, readerSchemas?: Record<string, TopicReaderSchema>) {
    this.serde = serde
    this.subjects = subjects
    this.readerSchemas = new ReaderSchemas(serde, subjects, readerSchemas)
    this.recentValue = new RecentFrame(serde.cache)
    this.recentKey = new RecentFrame(serde.cache)
    this.recentSyncValue = new RecentFrame(serde.cache)
    this.#keySchemas = new AsyncCache({
      maxSize: serde.maxCacheSize,
      ttlMs: serde.cacheTtlMs,
      onRefreshError: (error) => serde.metrics.recordFailure('refresh', error),
    })
  }

  /** Parses the schema id in `headers`, or else in the prefix of `bytes`, into `header`. Throws if there is none. */
  parseHeader(
    bytes: Uint8Array,
    headers: MessageHeaders | null | undefined,
    payloadType: KeyOrValue,
    header: FrameHeader,
  ): FrameHeader {
    if (!isBytes(bytes)) throw new UserError('A payload must be a Buffer or a Uint8Array')
    const { frame } = this.serde
    if (readSchemaId(frame, bytes, headers, payloadType, header)) return header
    throw new DecodeError(`Cannot decode: ${frame.describeInvalidPrefix(bytes)}`, { offset: 0 })
  }

  /**
   * Returns undefined if something must be fetched first. `canWait` is false for a caller that cannot use `load`. It then
   * gets a schema that was loaded by its bare id if no other context has another schema with that id.
   */
  getCached(bytes: Uint8Array, header: FrameHeader, context: ReadContext, canWait: boolean): Deserializer | undefined {
    const resolved = this.getCachedSchema(header.id, context, canWait)
    if (resolved === undefined) return undefined
    const selector = this.#getReaderSelector(context)
    // `protobufTypeMapper` may call this registry object, which overwrites a shared `header`.
    if (selector?.selectRecordType !== undefined && this.serde.typeMapper !== undefined) header = header.copy()
    const recordSelector = selector && this.#getRecordSelector(selector, resolved.schema, bytes, header, context)
    const reader = recordSelector && this.#getReadyReader(resolved, recordSelector, canWait)
    if (recordSelector !== undefined && reader === undefined) return undefined
    const { id, start } = header
    const deserializer = this.#getDeserializer(resolved, reader, bytes, header, context)
    if (deserializer === undefined) return undefined
    if (deserializer.hasRules) {
      const keySubject = this.#getRecordSubject(deserializer, bytes, context)
      const rebound = keySubject === undefined ? resolved : this.serde.cache.getCached(id, keySubject)
      const bound =
        rebound === resolved ? deserializer : rebound && this.#getDeserializer(rebound, reader, bytes, header, context)
      return bound?.isReady(bytes, canWait) ? bound : undefined
    }
    const isMapped = resolved.schema.isProtobuf && this.serde.typeMapper !== undefined
    if (start > 0 && selector === undefined && !isMapped)
      this.getRecentFrame(context.payloadType, canWait)?.setDeserializer(deserializer, id, bytes, context.topic)
    return deserializer
  }

  /**
   * Fetches what is missing. `bytes`, `header` and `context` must not change until it settles.
   * `isRetry` bypasses the negative cache of the source.
   */
  async load(bytes: Uint8Array, header: FrameHeader, context: ReadContext, isRetry = false): Promise<Deserializer> {
    return this.loadDeserializer(await this.loadSchema(header.id, context, isRetry), bytes, header, context)
  }

  getCachedSchema(id: SchemaId, { topic, payloadType }: ReadContext, canWait: boolean): ResolvedSchema | undefined {
    const entry = topic === undefined ? undefined : this.subjects.getTopicEntry(topic, payloadType === 'key')
    const subject = entry === undefined ? null : this.subjects.getReadSubject(entry)
    // Migrations need the subject, which a schema that was loaded by its bare id lacks.
    if (subject !== null && payloadType === 'value' && this.readerSchemas.getTopicSelector(topic) !== undefined)
      return subject === undefined ? undefined : this.serde.cache.getCached(id, subject)
    return this.serde.cache.getCachedForTopic(
      id,
      subject,
      canWait ? BareIdConfidence.Verified : BareIdConfidence.Assumed,
    )
  }

  /** The first step of `load`. A not-found error from this step is about `id`. */
  async loadSchema(id: SchemaId, { topic, payloadType }: ReadContext, isRetry = false): Promise<ResolvedSchema> {
    const entry = topic === undefined ? undefined : this.subjects.getTopicEntry(topic, payloadType === 'key')
    const subject = entry && (this.subjects.getReadSubject(entry) ?? (await this.subjects.loadReadSubject(entry)))
    return this.serde.cache.load(id, subject, BareIdConfidence.Verified, isRetry)
  }

  /** The second step of `load`: the reader schema, the migrations and what the rules need. */
  async loadDeserializer(
    resolved: ResolvedSchema,
    bytes: Uint8Array,
    header: FrameHeader,
    context: ReadContext,
  ): Promise<Deserializer> {
    const topicSelector = this.#getReaderSelector(context)
    const selector = topicSelector && this.#getRecordSelector(topicSelector, resolved.schema, bytes, header, context)
    const reader = selector && (selector.getCached() ?? (await selector.load()))
    if (selector && reader) await this.#loadMigrations(resolved, selector, reader)
    const deserializer = this.#getDeserializer(resolved, reader, bytes, header, context) as Deserializer
    const keySubject = this.#getRecordSubject(deserializer, bytes, context)
    if (keySubject !== undefined)
      return this.loadDeserializer(await this.serde.cache.load(header.id, keySubject), bytes, header, context)
    if (!deserializer.isReady(bytes)) await deserializer.load(bytes)
    return deserializer
  }

  /** Loads the reader schema of `context`, and the migrations, data keys and deserializer of a preloaded writer schema. */
  async preloadReader(resolved: ResolvedSchema, context: ReadContext): Promise<void> {
    let selector = this.#getReaderSelector(context)
    if (selector?.selectRecordType !== undefined) {
      const { messageTypes, recordName } = resolved.schema.codec
      const hasSubject = (name: string) =>
        this.subjects.getRecordSubject(context.topic as string, name) === resolved.subject
      selector = selector.selectRecordType(messageTypes.find(hasSubject) ?? recordName)
    }
    const reader = selector && (await this.readerSchemas.preload(selector))
    if (selector && reader) await this.#loadMigrations(resolved, selector, reader)
    await this.serde.factory.preloadReadKeys(this.serde, resolved)
    this.#compileDeserializer(resolved, reader, context)
  }

  /** Compiles the deserializer for frames like those that this registry object writes. Errors are left for `decode`. */
  #compileDeserializer(resolved: ResolvedSchema, reader: ResolvedReader | undefined, context: ReadContext): void {
    const { frame, typeMapper } = this.serde
    // Only a payload may cause a call of `protobufTypeMapper`.
    if (resolved.schema.isProtobuf && typeMapper !== undefined) return
    const payloadType = context.payloadType as KeyOrValue
    const header = new FrameHeader()
    try {
      const { prefix, headers } = frame.createTemplate(resolved.schema, undefined, payloadType)
      if (readSchemaId(frame, prefix, headers, payloadType, header))
        this.#getDeserializer(resolved, reader, prefix, header, context)
    } catch (error) {
      // A producer may preload a schema that its reader schema is unable to read.
      if (!(error instanceof SchemawireError)) throw error
    }
  }

  /**
   * Whether the registry or the options tie the schema in `header` to the keys of `topic`. A binary key can start like
   * a frame by chance. Returns undefined if `loadIsKeySchema` must ask the registry.
   */
  isKeySchema(header: FrameHeader, topic: string): boolean | undefined {
    // A header, a GUID or a UUID that the registry knows is not a coincidence.
    if (header.start === 0 || typeof header.id === 'string') return true
    return this.#keySchemas.findEntry(`${header.id} ${topic}`)?.getCached()
  }

  /** Rejects with the error of `loadSchema` if the id is unknown. */
  async loadIsKeySchema(header: FrameHeader, topic: string, isRetry = false): Promise<boolean> {
    const { id, start } = header
    const { schema, subject } = await this.loadSchema(id, { topic, payloadType: 'key' }, isRetry)
    if (start === 0 || typeof id === 'string') return true
    return this.#keySchemas.load(`${id} ${topic}`, async () => {
      // A registry that is restarting or denies access lists no versions, as for a binary key. This request fails instead.
      await this.serde.source.getSchemaById(id, subject, { refresh: true })
      const { messageTypes, recordName } = schema.codec
      const recordSubjects = [recordName, ...messageTypes].map((name) => this.subjects.getRecordSubject(topic, name))
      for (const candidate of new Set(subject === undefined ? recordSubjects : [subject])) {
        if (
          candidate !== undefined &&
          (await findVersion(this.serde.source, schema.registered, candidate)) !== undefined
        )
          return true
      }
      // A `subject` callback that needs the record gives no subject to check.
      if (subject === undefined && this.subjects.options.subject !== undefined) return true
      this.#expireKeySchema(`${id} ${topic}`)
      return false
    })
  }

  /** Discards the results of `isKeySchema`, after a registration. */
  clearKeySchemas(): void {
    this.#keySchemas.clear()
  }

  /** Creates the error of a synchronous call for which `getCached` returned undefined. */
  createNotLoadedError(id: SchemaId, context: ReadContext): Error {
    const selector = this.#getReaderSelector(context)
    if (selector !== undefined && !selector.selectRecordType && selector.getCached() === undefined) {
      const target = context.readerSelector === undefined ? '{ topic }' : '{ readerSchema }'
      return new SchemaNotLoadedError(
        `The reader schema or its references are not loaded: await preload(${target}) first`,
      )
    }
    try {
      if (context.topic === undefined) this.serde.cache.assertUnambiguous(id)
    } catch (error) {
      return error as Error
    }
    return createNotLoadedError(id, context.topic)
  }

  /** Counts and publishes an error that no `Deserializer` has published, and returns it. */
  recordFailure<E>(error: E, topic: string | undefined, payloadType: PayloadType): E {
    return this.serde.metrics.recordFailure('decode', error, topic, payloadType)
  }

  /** A schema can be added to the key subject at any time, so a negative result is kept only briefly. */
  #expireKeySchema(key: string): void {
    setTimeout(deleteEntry, REFRESH_RETRY_DELAY_MS, new WeakRef(this.#keySchemas), key).unref()
  }

  getRecentFrame(payloadType: PayloadType, canWait: boolean): RecentFrame | undefined {
    if (payloadType === 'value') return canWait ? this.recentValue : this.recentSyncValue
    return payloadType === 'key' && canWait ? this.recentKey : undefined
  }

  #getReaderSelector({ readerSelector, payloadType, topic }: ReadContext): ReaderSelector | undefined {
    return readerSelector ?? (payloadType === 'value' ? this.readerSchemas.getTopicSelector(topic) : undefined)
  }

  /** Under a record name strategy, each record type of a topic has its own reader schema. */
  #getRecordSelector(
    selector: ReaderSelector,
    schema: LoadedSchema,
    bytes: Uint8Array,
    header: FrameHeader,
    context: ReadContext,
  ): ReaderSelector | undefined {
    if (selector.selectRecordType === undefined) return selector
    if (!schema.isProtobuf) return selector.selectRecordType(schema.codec.recordName)
    const decoder = schema.getDecoder(header.envelope, this.getMessageType(schema, bytes, header, context), undefined)
    return selector.selectRecordType(decoder.readMessageType(bytes, header.start))
  }

  /** Data keys belong to a subject, which a record name strategy gives only once the schema is known. */
  #getRecordSubject(deserializer: Deserializer, bytes: Uint8Array, { topic }: ReadContext): string | undefined {
    const { schema, spec } = deserializer
    if (!schema.hasEncryptionRules || spec.subject !== undefined || topic === undefined) return undefined
    return this.subjects.getRecordSubject(topic, deserializer.getMessageType(bytes) ?? schema.codec.recordName)
  }

  /**
   * Returns the reader schema of `selector` if its migrations from `resolved` are loaded. Otherwise a caller that cannot
   * wait starts loading them, and gets the previous reader schema of `selector`, if there is one.
   */
  #getReadyReader(resolved: ResolvedSchema, selector: ReaderSelector, canWait: boolean): ResolvedReader | undefined {
    const reader = selector.getCached()
    if (reader === undefined || reader === resolved.lastReader) return reader
    const { schema, subject } = resolved
    if (reader.schema.codec.type !== schema.codec.type) return reader
    const state = this.#getReaderState(resolved, selector)
    if (state.readyReader === reader) return reader
    if (this.readerSchemas.getCachedMigrations(schema, reader, reader.subject ?? subject) !== undefined)
      state.readyReader = reader
    else if (canWait) return undefined
    else state.backgroundLoad.startIfIdle(() => this.#loadMigrations(resolved, selector, reader), this.serde.metrics)
    return state.readyReader
  }

  #getReaderState(resolved: ResolvedSchema, selector: ReaderSelector): ReaderState {
    return this.#readerStates
      .getOrInsertComputed(resolved, () => new WeakMap())
      .getOrInsertComputed(selector, () => new ReaderState())
  }

  async #loadMigrations(resolved: ResolvedSchema, selector: ReaderSelector, reader: ResolvedReader): Promise<void> {
    const { schema, subject } = resolved
    if (reader.schema.codec.type !== schema.codec.type) return
    await this.readerSchemas.loadMigrations(schema, reader, reader.subject ?? subject)
    this.#getReaderState(resolved, selector).readyReader = reader
  }

  /** Returns undefined if the migrations must be fetched first. */
  #getDeserializer(
    resolved: ResolvedSchema,
    selectedReader: ResolvedReader | undefined,
    bytes: Uint8Array,
    header: FrameHeader,
    context: ReadContext,
  ): Deserializer | undefined {
    const { schema } = resolved
    // `protobufTypeMapper` may call this registry object, which overwrites a shared `header`.
    const { start, envelope } = header
    const { payloadType } = context
    const messageType = schema.isProtobuf ? this.getMessageType(schema, bytes, header, context) : undefined
    // A reader schema does not apply to payloads of another format.
    const reader = selectedReader?.schema.codec.type === schema.codec.type ? selectedReader : undefined
    const last = resolved.lastDeserializer
    if (
      last !== undefined &&
      resolved.lastReader === reader &&
      matchesFrame(last, start, envelope, messageType, payloadType)
    )
      return last

    const deserializers = resolved.deserializers.get(reader ?? schema) ?? []
    let deserializer: Deserializer | undefined
    for (const candidate of deserializers)
      if (matchesFrame(candidate, start, envelope, messageType, payloadType)) deserializer = candidate
    if (deserializer === undefined) {
      const { serde, readerSchemas } = this
      const migrations = reader
        ? readerSchemas.getCachedMigrations(schema, reader, reader.subject ?? resolved.subject)
        : []
      if (migrations === undefined) return undefined
      const subject = resolved.subject ?? reader?.subject
      const readerSchema = reader?.schema === schema ? undefined : reader?.schema
      const spec = { serde, schema, subject, payloadType, envelope, start, messageType, readerSchema, migrations }
      deserializer = serde.factory.createDeserializer(spec)
      resolved.deserializers.set(reader ?? schema, [...deserializers, deserializer])
    }
    resolved.lastReader = reader
    resolved.lastDeserializer = deserializer
    return deserializer
  }

  /** Returns the Protobuf message that a header names, or else the one that `protobufTypeMapper` names. */
  getMessageType(
    schema: LoadedSchema,
    bytes: Uint8Array,
    header: FrameHeader,
    { payloadType, topic, message }: ReadContext,
  ): string | undefined {
    const { indexes, indexesStart, messageType } = header
    const headerType = indexes === undefined ? messageType : schema.getMessageTypeFromIndexes(indexes, indexesStart)
    const mapper = this.serde.typeMapper
    if (headerType !== undefined || mapper === undefined || hasMessageIndex(header, bytes)) return headerType
    return mapper(schema.id, payloadType, (message ?? { topic }) as MessageContext) ?? undefined
  }
}

function matchesFrame(
  { spec }: Deserializer,
  start: number,
  envelope: string,
  messageType: string | undefined,
  payloadType: PayloadType,
): boolean {
  return (
    spec.start === start &&
    spec.envelope === envelope &&
    spec.messageType === messageType &&
    spec.payloadType === payloadType
  )
}

function deleteEntry(cache: WeakRef<AsyncCache<boolean>>, key: string): void {
  cache.deref()?.deleteEntry(key)
}

function hasMessageIndex({ envelope, start }: FrameHeader, bytes: Uint8Array): boolean {
  return envelope === 'confluent' ? bytes[start] < MIN_PROTOBUF_TAG : envelope === 'glue' || envelope === 'glue-zlib'
}
