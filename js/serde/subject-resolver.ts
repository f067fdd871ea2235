import type { AsyncCacheEntry } from '../common/async-cache.js'
import { UserError } from '../common/errors.js'
import type { RegisteredSchema } from '../common/schema.js'
import type { Codec } from '../engine/index.js'
import type { SerdeContext } from './context.js'
import type { ResolvedSchema } from './loaded-schema.js'
import { ParsedLocalSchema } from './local-schema.js'
import type { MessageContext, SubjectOptions } from './options.js'
import { Registrar } from './registrar.js'
import { assertEncryptionIsStored, listWriteRules } from './rule-set.js'
import type { Serializer } from './serializer.js'
import type { LocalSchemaResolver, SubjectCacheEntry } from './subjects.js'
import type { SchemaInput } from './types.js'

/** An entry of the `schemas` or `keySchemas` option. */
class TopicSchema implements LocalSchemaResolver {
  readonly local: ParsedLocalSchema
  readonly isRegistering: boolean
  readonly hasWriteRules: boolean
  /** Set once the schema has been compiled. A record name strategy takes the name from it. */
  codec: Codec | undefined
  readonly #registrar: Registrar
  /** The last argument that `assertRulesAreStored` accepted. */
  #checkedSchema: ResolvedSchema | undefined

  constructor(local: ParsedLocalSchema, registrar: Registrar, isRegistering: boolean) {
    this.local = local
    this.isRegistering = isRegistering
    this.hasWriteRules = listWriteRules(local.ruleSet).length > 0
    this.#registrar = registrar
  }

  async resolveSchema(subject: string): Promise<RegisteredSchema> {
    await this.#registrar.compileSchema(this.local, subject)
    if (!this.isRegistering) return this.#registrar.lookupSchema(this.local, subject)
    return this.#registrar.registerSchema(this.local, subject)
  }

  /** Throws if the registered schema lacks the write rules of the local one, which could publish plaintext. */
  assertRulesAreStored(resolved: ResolvedSchema): void {
    if (resolved === this.#checkedSchema) return
    const { schema, subject } = resolved
    assertEncryptionIsStored(this.local.ruleSet, schema.registered.ruleSet, subject)
    if (!schema.hasWriteRules) {
      const [{ name, type }] = listWriteRules(this.local.ruleSet)
      throw new UserError(
        `Cannot write to subject '${subject}': the local schema has the rule '${name}' (${type}), but the registered schema has no rules`,
        { code: 'SCHEMAWIRE_UNSUPPORTED_RULE' },
      )
    }
    this.#checkedSchema = resolved
  }

  /** Returns the full name of a Protobuf message, and undefined for other formats. `codec` must be set. */
  getFullName(messageType: string): string | undefined {
    const codec = this.codec as Codec
    return codec.messageTypes.includes(messageType)
      ? messageType
      : codec.messageTypes[codec.getMessageTypeIndex(messageType)]
  }
}

/** The subject of a record, and the Protobuf message that the `recordName` option may have named. */
export interface ResolvedSubject {
  readonly entry: SubjectCacheEntry
  readonly messageType: string | undefined
}

/** The cached results for the keys or the values of one topic. */
export class TopicEntry {
  readonly topic: string
  readonly isKey: boolean
  readonly schema: TopicSchema | undefined
  /** The subject under `TopicNameStrategy`. One string object, so that comparisons on the hot path are by pointer. */
  readonly defaultSubject: string
  /** The subject for id lookups, if it does not come from an association. Null if the topic has no single subject. */
  readSubject: string | null | undefined = undefined
  association: AsyncCacheEntry<string | null> | undefined = undefined
  /** Keyed by the subject, or by the record name under a record name strategy. */
  readonly resolvedSubjects = new Map<string | undefined, ResolvedSubject>()
  lastName: string | undefined = undefined
  lastResolved: ResolvedSubject | undefined = undefined
  /** Set by `WriterResolver`. `getSerializer` returns undefined once the lookup must be repeated. */
  recentLookup: { topic: string; getSerializer(): Serializer | undefined } | undefined = undefined
  /** The topics for which `hasHadSubject` is set. Unlike this entry, they are never evicted. */
  readonly #topicsWithSubject: Set<string>
  #isInTopicsWithSubject = false

  constructor(
    topic: string,
    isKey: boolean,
    schema: TopicSchema | undefined,
    defaultSubject: string,
    topicsWithSubject: Set<string>,
  ) {
    this.topic = topic
    this.defaultSubject = defaultSubject
    this.isKey = isKey
    this.schema = schema
    this.#topicsWithSubject = topicsWithSubject
  }

  /** Set once a Kafka producer has written with a schema of this topic. It then never falls back to plain JSON. */
  get hasHadSubject(): boolean {
    return this.#isInTopicsWithSubject || this.#topicsWithSubject.has(this.topic)
  }

  set hasHadSubject(value: true) {
    if (this.#isInTopicsWithSubject) return
    this.#isInTopicsWithSubject = value
    this.#topicsWithSubject.add(this.topic)
  }
}

/** The topic entries of keys, or of values. */
class TopicTable {
  readonly #entries = new Map<string, TopicEntry>()
  readonly #topicsWithSubject = new Set<string>()
  #lastEntry: TopicEntry | undefined
  readonly #schemas: Map<string, TopicSchema>
  readonly #isKey: boolean
  readonly #serde: SerdeContext

  constructor(schemas: Map<string, TopicSchema>, isKey: boolean, serde: SerdeContext) {
    this.#schemas = schemas
    this.#isKey = isKey
    this.#serde = serde
  }

  getEntry(topic: string): TopicEntry {
    const last = this.#lastEntry
    if (last !== undefined && last.topic === topic) return last
    this.#lastEntry = this.#entries.get(topic) ?? this.#addEntry(topic)
    return this.#lastEntry
  }

  #addEntry(topic: string): TopicEntry {
    if (typeof topic !== 'string' || topic === '') throw new UserError('A topic must be a non-empty string')
    // An entry is rebuilt without a request, so clearing the table is cheap.
    if (this.#entries.size >= this.#serde.maxCacheSize) this.#entries.clear()
    const entry = new TopicEntry(
      topic,
      this.#isKey,
      this.#schemas.get(topic),
      this.#serde.getTopicSubject(topic, this.#isKey),
      this.#topicsWithSubject,
    )
    this.#entries.set(topic, entry)
    return entry
  }
}

/** Maps a topic and a record to a subject, by the subject options and the registry's associations. */
export class SubjectResolver {
  readonly options: SubjectOptions
  /** Whether the user set an option that selects subjects for values. */
  readonly hasSubjectOptions: boolean
  /** Whether a callback option receives each record, so that two records of a topic can have different subjects. */
  readonly needsRecord: boolean
  /** Whether a record name strategy applies. */
  readonly usesRecordName: boolean
  readonly #serde: SerdeContext
  /** An association applies only if no option chooses the subject. */
  readonly #usesAssociations: boolean
  readonly #registrar: Registrar
  readonly #keyTopics: TopicTable
  readonly #valueTopics: TopicTable

  constructor(serde: SerdeContext, options: SubjectOptions) {
    const { schemas, keySchemas, autoRegister, subjectStrategy, subject, recordName } = options
    this.#serde = serde
    this.options = options
    this.usesRecordName = subject === undefined && (subjectStrategy ?? 'TopicNameStrategy') !== 'TopicNameStrategy'
    this.#usesAssociations =
      (subject ?? subjectStrategy) === undefined && serde.source.getAssociatedSubject !== undefined
    this.hasSubjectOptions = [schemas, autoRegister, subjectStrategy, subject].some((option) => option !== undefined)
    this.needsRecord = subject !== undefined || (this.usesRecordName && recordName !== undefined)

    const [values, keys] = [parseSchemas(schemas, 'schemas'), parseSchemas(keySchemas, 'keySchemas')]
    this.#registrar = new Registrar(serde, [...values.values(), ...keys.values()], options.normalize ?? false)
    const createTable = (locals: Map<string, ParsedLocalSchema>, isKey: boolean) => {
      const topicSchemas = new Map<string, TopicSchema>()
      for (const [topic, local] of locals)
        topicSchemas.set(topic, new TopicSchema(local, this.#registrar, autoRegister !== false))
      return new TopicTable(topicSchemas, isKey, serde)
    }
    this.#valueTopics = createTable(values, false)
    this.#keyTopics = createTable(keys, true)
  }

  getTopicEntry(topic: string, isKey: boolean): TopicEntry {
    return (isKey ? this.#keyTopics : this.#valueTopics).getEntry(topic)
  }

  /** Returns the subject to write to, or undefined if an association or a reference must be fetched first. */
  getCached(
    entry: TopicEntry,
    record: object | undefined,
    messageType: string | undefined,
  ): ResolvedSubject | undefined {
    if (this.#usesAssociations) {
      const subject = this.#getAssociation(entry)
      return subject === undefined ? undefined : this.#getResolvedSubject(entry, subject)
    }
    return this.#resolveName(entry, this.needsRecord ? this.#invokeCallback(entry, record) : undefined, messageType)
  }

  /** Like `getCached`, but fetches what is missing. It reads `record` before it returns. */
  async load(entry: TopicEntry, record: object | undefined, messageType: string | undefined): Promise<ResolvedSubject> {
    const name = this.needsRecord ? this.#invokeCallback(entry, record) : undefined
    if (this.#usesAssociations) return this.#findResolvedSubject(entry, await this.#loadAssociation(entry))
    const cached = this.#resolveName(entry, name, messageType)
    if (cached !== undefined) return cached
    const schema = entry.schema as TopicSchema
    schema.codec = await this.#registrar.compileSchema(schema.local)
    return this.#resolveName(entry, name, messageType) as ResolvedSubject
  }

  /**
   * Returns the subject under which the ids of a topic are looked up. It is null if the subject depends on the record,
   * and undefined if the association must be fetched first.
   */
  getReadSubject(entry: TopicEntry): string | null | undefined {
    if (this.#usesAssociations) return this.#getAssociation(entry)
    if (entry.readSubject === undefined) entry.readSubject = this.#computeReadSubject(entry)
    return entry.readSubject
  }

  async loadReadSubject(entry: TopicEntry): Promise<string | undefined> {
    return (this.#usesAssociations ? await this.#loadAssociation(entry) : this.getReadSubject(entry)) ?? undefined
  }

  /** Exempts the association of a preloaded topic from eviction. */
  pinAssociation(entry: TopicEntry): void {
    this.#serde.subjects.associations.pinEntry(getAssociationKey(entry))
  }

  /** Returns the subject of a schema named `recordName` under a record name strategy, and otherwise undefined. */
  getRecordSubject(topic: string, recordName: string | undefined): string | undefined {
    if (!this.usesRecordName || typeof recordName !== 'string' || recordName === '') return undefined
    return this.options.subjectStrategy === 'RecordNameStrategy' ? recordName : `${topic}-${recordName}`
  }

  #computeReadSubject(entry: TopicEntry): string | null {
    if (this.usesRecordName) return null
    if (this.options.subject === undefined) return entry.defaultSubject
    try {
      return this.#invokeCallback(entry, { topic: entry.topic }) as string
    } catch {
      // The callback needs the record, which does not exist before it has been decoded.
      return null
    }
  }

  #getAssociation(entry: TopicEntry): string | undefined {
    if (entry.association === undefined || entry.association.isEvicted) this.#findAssociation(entry)
    const subject = entry.association?.getCached()
    return subject === null ? entry.defaultSubject : subject
  }

  #findAssociation(entry: TopicEntry): void {
    entry.association = this.#serde.subjects.associations.findEntry(getAssociationKey(entry))
  }

  async #loadAssociation(entry: TopicEntry): Promise<string> {
    const { source, subjects } = this.#serde
    const fetchSubject = async () => (await source.getAssociatedSubject?.(entry.topic, entry.isKey)) ?? null
    return (await subjects.associations.load(getAssociationKey(entry), fetchSubject)) ?? entry.defaultSubject
  }

  #resolveName(
    entry: TopicEntry,
    callbackResult: string | undefined,
    messageType: string | undefined,
  ): ResolvedSubject | undefined {
    let name = callbackResult
    if (this.usesRecordName) {
      const { schema } = entry
      if (schema !== undefined) {
        schema.codec ??= this.#registrar.compileSchemaSync(schema.local)
        if (schema.codec === undefined) return undefined
      }
      name ??= schema === undefined || messageType === undefined ? messageType : schema.getFullName(messageType)
    }
    return this.#getResolvedSubject(entry, name)
  }

  #getResolvedSubject(entry: TopicEntry, name: string | undefined): ResolvedSubject {
    const last = entry.lastResolved
    if (last !== undefined && name === entry.lastName && !last.entry.isEvicted) return last
    return this.#findResolvedSubject(entry, name)
  }

  #invokeCallback({ topic, isKey }: TopicEntry, record: object | undefined): string | undefined {
    const options = this.options
    if (options.subject === undefined) return options.recordName?.(record as MessageContext, isKey)
    const subject = options.subject(topic, isKey, record as MessageContext)
    if (typeof subject === 'string') return subject
    throw new UserError(`The subject option must return a string, but returned ${typeof subject} for topic '${topic}'`)
  }

  #findResolvedSubject(entry: TopicEntry, name: string | undefined): ResolvedSubject {
    let resolved = entry.resolvedSubjects.get(name)
    if (resolved === undefined || resolved.entry.isEvicted) {
      const { subjects, maxCacheSize } = this.#serde
      const { schema } = entry
      const subject = this.#getSubjectName(entry, name)
      const isLocal = schema !== undefined && (schema.isRegistering || this.options.useLatestVersion === false)
      resolved = {
        entry: isLocal ? subjects.getLocalEntry(subject, schema) : subjects.getVersionEntry(subject),
        messageType: this.usesRecordName ? name : undefined,
      }
      if (entry.resolvedSubjects.size >= maxCacheSize) entry.resolvedSubjects.clear()
      entry.resolvedSubjects.set(name, resolved)
    }
    entry.lastName = name
    entry.lastResolved = resolved
    return resolved
  }

  #getSubjectName({ topic, defaultSubject, schema }: TopicEntry, name: string | undefined): string {
    if (!this.usesRecordName) return name ?? defaultSubject
    const subject = this.getRecordSubject(topic, name ?? schema?.codec?.recordName)
    if (subject !== undefined) return subject
    throw new UserError(
      `${this.options.subjectStrategy} needs a record name for topic '${topic}': have the recordName option return one, give the value a $typeName and set typeNames: true, or give the topic an Avro record, a Protobuf message or a JSON Schema with a title`,
    )
  }
}

function getAssociationKey({ topic, isKey }: TopicEntry): string {
  return `${isKey ? 'key' : 'value'} ${topic}`
}

function parseSchemas(
  schemas: Record<string, SchemaInput> | undefined,
  option: string,
): Map<string, ParsedLocalSchema> {
  const locals = new Map<string, ParsedLocalSchema>()
  for (const [topic, input] of Object.entries(schemas ?? {})) {
    try {
      locals.set(topic, new ParsedLocalSchema(input))
    } catch (cause) {
      throw new UserError(`The option '${option}.${topic}' is invalid: ${(cause as Error).message}`, { cause })
    }
  }
  return locals
}
