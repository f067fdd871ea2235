import { type PayloadType, SchemaNotLoadedError, UserError } from '../common/errors.js'
import { isNotFound } from '../common/not-found.js'
import type { SchemaId } from '../common/schema.js'
import type { SerdeContext } from './context.js'
import { createNotLoadedError } from './failures.js'
import type { FrameTemplate } from './frame.js'
import { BareIdConfidence, type ResolvedSchema } from './loaded-schema.js'
import type { MessageContext } from './options.js'
import type { Serializer } from './serializer.js'
import type { SubjectResolver, TopicEntry } from './subject-resolver.js'
import type { SubjectCacheEntry } from './subjects.js'

/** The union of the target forms. The first of `id`, `subject` and `topic` that is set selects the schema. */
export interface WriteTarget {
  id?: SchemaId
  subject?: string
  version?: number | string
  metadata?: Record<string, string>
  topic?: string
  messageType?: string
}

/** The result of a topic lookup that depends on no record. It holds while both of its cache entries are unchanged. */
class RecentTopic {
  readonly topic: string
  readonly #serializer: Serializer
  readonly #entry: SubjectCacheEntry
  readonly #resolved: ResolvedSchema | undefined
  readonly #association: TopicEntry['association']
  readonly #associatedSubject: string | null | undefined

  constructor({ topic, association }: TopicEntry, entry: SubjectCacheEntry, serializer: Serializer) {
    this.topic = topic
    this.#serializer = serializer
    this.#entry = entry
    this.#resolved = entry.value
    this.#association = association
    this.#associatedSubject = association?.value
  }

  getSerializer(): Serializer | undefined {
    const association = this.#association
    if (association !== undefined && !association.isCurrent(this.#associatedSubject)) return undefined
    return this.#entry.isCurrent(this.#resolved) ? this.#serializer : undefined
  }
}

/**
 * Finds the `Serializer` for a target. `record` is the argument of the `subject`, `recordName` and `protobufTypeMapper`
 * options. `canWait` is false for a caller that cannot use `load`, which then accepts stale and unverified entries.
 * The methods throw without publishing: pass their errors to `recordFailure`.
 */
export class WriterResolver {
  readonly serde: SerdeContext
  readonly subjects: SubjectResolver
  #recentTopic: TopicEntry['recentLookup']
  #recentId: { id: SchemaId; topic: string; generation: number; serializer: Serializer } | undefined

  constructor(serde: SerdeContext, subjects: SubjectResolver) {
    this.serde = serde
    this.subjects = subjects
  }

  /** Returns the serializer for the values of `topic` if the previous topic lookup still applies. It writes no headers. */
  findRecent(topic: string | undefined): Serializer | undefined {
    const recent = this.#recentTopic
    return recent !== undefined && recent.topic === topic ? recent.getSerializer() : undefined
  }

  /** Returns the default serializer for the values of `id` on `topic` if the previous lookup by id still applies. */
  findRecentById(id: SchemaId | undefined, topic: string | undefined): Serializer | undefined {
    const recent = this.#recentId
    if (recent === undefined || recent.id !== id || recent.topic !== topic) return undefined
    recent.serializer.schema.isUsed = true
    return recent.generation === this.serde.cache.generation ? recent.serializer : undefined
  }

  /** Returns undefined if something must be fetched first. */
  getCached(
    target: WriteTarget,
    payloadType: PayloadType,
    record: object | undefined,
    canWait: boolean,
  ): Serializer | undefined {
    const { id, subject, topic, messageType } = target
    if (id !== undefined) return this.getCachedById(id, topic, payloadType, messageType, record, canWait)
    if (subject === undefined) {
      const entry = this.subjects.getTopicEntry(topic as string, payloadType === 'key')
      return this.getCachedByTopic(entry, messageType, record, canWait) ?? undefined
    }
    const resolved = this.#getSubjectEntry(target).getCached()
    return (
      resolved && ifReady(this.#getSerializer(resolved, payloadType, messageType, undefined, record ?? topic), canWait)
    )
  }

  getCachedById(
    id: SchemaId,
    topic: string | undefined,
    payloadType: PayloadType,
    messageType: string | undefined,
    record: object | undefined,
    canWait: boolean,
  ): Serializer | undefined {
    const entry = topic === undefined ? undefined : this.subjects.getTopicEntry(topic, payloadType === 'key')
    const subject = entry === undefined ? null : this.subjects.getReadSubject(entry)
    const minConfidence = canWait ? BareIdConfidence.Registered : BareIdConfidence.Assumed
    const resolved = this.serde.cache.getCachedForTopic(id, subject, minConfidence)
    if (resolved === undefined) return undefined
    const serializer = this.#getSerializer(resolved, payloadType, messageType, undefined, record ?? topic)
    if (canWait && topic !== undefined && serializer === resolved.defaultSerializer)
      this.#recentId = { id, topic, generation: this.serde.cache.generation, serializer }
    return ifReady(serializer, canWait)
  }

  /** Returns null if the subject of the topic does not exist. */
  getCachedByTopic(
    topicEntry: TopicEntry,
    messageType: string | undefined,
    record: object | undefined,
    canWait: boolean,
  ): Serializer | null | undefined {
    const isPlainLookup = !topicEntry.isKey && messageType === undefined
    const recent = isPlainLookup ? topicEntry.recentLookup?.getSerializer() : undefined
    if (recent !== undefined) {
      this.#recentTopic = topicEntry.recentLookup
      return recent
    }
    const subject = this.subjects.getCached(topicEntry, record, messageType)
    if (subject === undefined) return undefined
    const { entry } = subject
    if (entry.isStale && canWait && entry.needsRevalidation) return undefined
    const resolved = entry.getCached()
    if (resolved === undefined) return entry.failure === undefined ? undefined : null
    const serializer = this.#getTopicSerializer(resolved, topicEntry, messageType, subject.messageType, record)
    const isConstant = isPlainLookup && !this.subjects.needsRecord && serializer === resolved.defaultSerializer
    if (isConstant && serializer.headers === undefined)
      topicEntry.recentLookup = new RecentTopic(topicEntry, entry, serializer)
    return ifReady(serializer, canWait)
  }

  /** Fetches what is missing. It reads `target` and calls the subject options before it returns. */
  async load(target: WriteTarget, payloadType: PayloadType, record: object | undefined): Promise<Serializer> {
    const serializer = await this.loadWithoutKeys(target, payloadType, record)
    if (!serializer.isReady()) await serializer.load()
    return serializer
  }

  /** Like `load`, for a caller that only validates. The result may not be ready. */
  async loadWithoutKeys(
    target: WriteTarget,
    payloadType: PayloadType,
    record: object | undefined,
  ): Promise<Serializer> {
    const { id, subject, topic, messageType } = target
    let serializer: Serializer
    if (id === undefined && subject === undefined) {
      const topicEntry = this.subjects.getTopicEntry(topic as string, payloadType === 'key')
      const { entry, messageType: recordName } = await this.subjects.load(topicEntry, record, messageType)
      serializer = this.#getTopicSerializer(await entry.load(), topicEntry, messageType, recordName, record)
    } else {
      const resolved = await (id === undefined
        ? this.#getSubjectEntry(target).load()
        : this.#loadId(id, topic, payloadType))
      serializer = this.#getSerializer(resolved, payloadType, messageType, undefined, record ?? topic)
    }
    return serializer
  }

  /** Like `load` for a topic, but resolves to null if its subject does not exist. */
  async loadByTopic(
    topicEntry: TopicEntry,
    messageType: string | undefined,
    record: object | undefined,
  ): Promise<Serializer | null> {
    const { entry, messageType: recordName } = await this.subjects.load(topicEntry, record, messageType)
    let resolved: ResolvedSchema
    try {
      // A topic that is known to have no subject does not wait through an outage.
      if (entry.failure !== undefined && topicEntry.schema === undefined) {
        if (entry.needsRevalidation) await entry.revalidate()
        if (entry.failure !== undefined) return null
      }
      resolved = await entry.load()
    } catch (error) {
      if (isNotFound(error) && topicEntry.schema === undefined) return null
      throw error
    }
    const serializer = this.#getTopicSerializer(resolved, topicEntry, messageType, recordName, record)
    if (!serializer.isReady()) await serializer.load()
    return serializer
  }

  /** Loads the schema of `target`, and exempts it from eviction. */
  async preload(target: WriteTarget, payloadType: PayloadType, record: object | undefined): Promise<ResolvedSchema> {
    const { cache, subjects } = this.serde
    const { id, subject, topic, messageType } = target
    let resolved: ResolvedSchema
    if (id !== undefined) resolved = cache.pinSchema(await this.#loadId(id, topic, payloadType), id)
    else if (subject !== undefined) resolved = await subjects.preloadEntry(this.#getSubjectEntry(target))
    else {
      const topicEntry = this.subjects.getTopicEntry(topic as string, payloadType === 'key')
      const { entry } = await this.subjects.load(topicEntry, record ?? { topic }, messageType)
      this.subjects.pinAssociation(topicEntry)
      resolved = await subjects.preloadEntry(entry)
    }
    if (messageType !== undefined) this.#findSerializer(resolved, payloadType, messageType)
    return resolved
  }

  /**
   * Compiles the serializer of a preloaded schema, and loads what its rules need. Errors that no retry can fix are left
   * for `encode`.
   */
  async preloadSerializer(
    resolved: ResolvedSchema,
    payloadType: PayloadType,
    messageType: string | undefined,
  ): Promise<void> {
    try {
      const serializer = this.#findSerializer(resolved, payloadType, messageType)
      if (!serializer.isReady()) await serializer.load()
    } catch (error) {
      // A consumer may preload a schema that it is unable to write.
      if (!(error instanceof UserError) || error.canRetry) throw error
    }
  }

  /** Creates a serializer like `serializer` that writes another frame format. The caller caches and loads it. */
  createWithTemplate(serializer: Serializer, template: FrameTemplate): Serializer {
    return this.serde.factory.createSerializer({ ...serializer.spec, template })
  }

  /** Creates the error of a synchronous call for which `getCached` returned undefined. */
  createNotLoadedError({ id, subject, topic }: WriteTarget): Error {
    if (id !== undefined) {
      this.serde.cache.assertUnambiguous(id)
      return createNotLoadedError(id)
    }
    const name = subject === undefined ? `topic '${topic}'` : `subject '${subject}'`
    return new SchemaNotLoadedError(`The schema of ${name} is not loaded: await preload(target) first, or use encode`)
  }

  /** Counts and publishes an error that no `Serializer` has published, and returns it. */
  recordFailure<E>(error: E, topic: string | undefined, payloadType: PayloadType): E {
    return this.serde.metrics.recordFailure('encode', error, topic, payloadType)
  }

  #getSubjectEntry({ subject, version, metadata }: WriteTarget): SubjectCacheEntry {
    const { subjects } = this.serde
    if (metadata === undefined) return subjects.getVersionEntry(subject as string, version)
    if (version !== undefined) throw new UserError("A target takes 'version' or 'metadata', not both")
    return subjects.getMetadataEntry(subject as string, metadata)
  }

  async #loadId(id: SchemaId, topic: string | undefined, payloadType: PayloadType): Promise<ResolvedSchema> {
    const entry = topic === undefined ? undefined : this.subjects.getTopicEntry(topic, payloadType === 'key')
    return this.serde.cache.load(id, entry && (await this.subjects.loadReadSubject(entry)), BareIdConfidence.Registered)
  }

  #getTopicSerializer(
    resolved: ResolvedSchema,
    { topic, isKey, schema }: TopicEntry,
    messageType: string | undefined,
    recordName: string | undefined,
    record: object | undefined,
  ): Serializer {
    if (schema?.hasWriteRules === true) schema.assertRulesAreStored(resolved)
    return this.#getSerializer(resolved, isKey ? 'key' : 'value', messageType, recordName, record ?? topic)
  }

  /** The Protobuf message is `messageType`, else `recordName`, else the result of `protobufTypeMapper` for `context`. */
  #getSerializer(
    resolved: ResolvedSchema,
    payloadType: PayloadType,
    messageType: string | undefined,
    recordName: string | undefined,
    context: object | string | undefined,
  ): Serializer {
    const { schema } = resolved
    let name: string | undefined
    if (schema.isProtobuf) {
      name = messageType ?? (recordName !== undefined && schema.codec.hasMessage(recordName) ? recordName : undefined)
      const mapper = this.serde.typeMapper
      if (name === undefined && mapper !== undefined) {
        const message = (typeof context === 'object' ? context : { topic: context }) as MessageContext
        name = mapper(schema.id, payloadType, message) ?? undefined
      }
    }
    const isDefault = payloadType === 'value' && name === undefined
    return (isDefault ? resolved.defaultSerializer : undefined) ?? this.#findSerializer(resolved, payloadType, name)
  }

  #findSerializer(resolved: ResolvedSchema, payloadType: PayloadType, name: string | undefined): Serializer {
    resolved.serializers[payloadType] ??= new Map()
    const serializers = resolved.serializers[payloadType]
    let serializer = serializers.get(name)
    if (serializer !== undefined) return serializer

    const { serde } = this
    const { schema, subject } = resolved
    const messageType: string | undefined = schema.codec.messageTypes[schema.codec.getMessageTypeIndex(name)]
    const keyOrValue = payloadType === 'value' || payloadType === 'key' ? payloadType : undefined
    const template = serde.frame.createTemplate(schema, messageType, keyOrValue)
    serializer = serde.factory.createSerializer({ serde, schema, subject, payloadType, messageType, template })
    serializers.set(name, serializer)
    const isMapped = schema.isProtobuf && serde.typeMapper !== undefined
    if (payloadType === 'value' && name === undefined && !isMapped && !serializer.hasRules)
      resolved.defaultSerializer = serializer
    return serializer
  }
}

function ifReady(serializer: Serializer, canWait: boolean): Serializer | undefined {
  return serializer.hasRules === false || serializer.isReady(canWait) ? serializer : undefined
}
