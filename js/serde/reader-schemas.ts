import { AsyncCache } from '../common/async-cache.js'
import { UserError } from '../common/errors.js'
import { Evictor } from '../common/evictor.js'
import { ignoreNotFound } from '../common/not-found.js'
import { isStandardSchema } from '../common/standard-schema.js'
import { checkOptions, isRecord, NON_EMPTY_STRING, OBJECT } from '../common/validation.js'
import type { Codec } from '../engine/index.js'
import type { SerdeContext } from './context.js'
import { LoadedSchema } from './loaded-schema.js'
import { ParsedLocalSchema } from './local-schema.js'
import { findConfirmedVersion, findVersion, loadMigrationChain, type MigrationStep } from './migrations.js'
import { Registrar } from './registrar.js'
import { listEnabledRules, type Rule } from './rule-set.js'
import type { SubjectResolver } from './subject-resolver.js'
import { hasSameProperties, type SubjectCacheEntry } from './subjects.js'
import type { ReaderSchema, SchemaInput, TopicReaderSchema } from './types.js'

const NO_MIGRATIONS: readonly MigrationStep[] = []
const SELECTOR_OPTIONS = { subject: NON_EMPTY_STRING, metadata: OBJECT }

/** A compiled reader schema. The same object is returned for as long as its selector resolves to the same schema. */
export class ResolvedReader {
  readonly schema: LoadedSchema
  /** The subject of a registered reader schema. */
  readonly subject: string | undefined
  /** Whether the registry is asked for migration rules even if neither schema is known to have any. */
  readonly checksMigrations: boolean
  /** Finds the version of a local reader schema in a subject. */
  readonly lookupVersion: ((subject: string) => Promise<number | string | undefined>) | undefined
  /** By writer schema, then by subject. */
  readonly migrations = new WeakMap<LoadedSchema, Map<string, readonly MigrationStep[]>>()

  constructor(
    schema: LoadedSchema,
    subject: string | undefined,
    checksMigrations: boolean,
    lookupVersion?: ResolvedReader['lookupVersion'],
  ) {
    this.schema = schema
    this.subject = subject
    this.checksMigrations = checksMigrations
    this.lookupVersion = lookupVersion
  }
}

/** One value of the `readerSchema` option, or one entry of `readerSchemas`. */
export interface ReaderSelector {
  /** Returns undefined if something must be fetched first. */
  getCached(): ResolvedReader | undefined
  load(isPinned?: boolean): Promise<ResolvedReader>
  /** Set if each record type has its own subject. Returns the selector for the records of one type. */
  selectRecordType?: (recordName: string | undefined) => ReaderSelector | undefined
}

/** Selects a schema that the user holds. */
class LocalSelector implements ReaderSelector {
  readonly text: string
  isUsed = false
  #reader: ResolvedReader | undefined
  readonly #local: ParsedLocalSchema
  readonly #registrar: Registrar
  readonly #checksMigrations: boolean

  constructor(serde: SerdeContext, local: ParsedLocalSchema, text: string, checksMigrations: boolean) {
    this.text = text
    this.#local = local
    this.#registrar = new Registrar(serde, [this.#local], true)
    this.#checksMigrations = checksMigrations
    const codec = this.#registrar.compileSchemaSync(this.#local)
    if (codec !== undefined) this.#setCodec(codec)
  }

  getCached(): ResolvedReader | undefined {
    this.isUsed = true
    return this.#reader
  }

  async load(): Promise<ResolvedReader> {
    return this.#reader ?? this.#setCodec(await this.#registrar.compileSchema(this.#local))
  }

  #setCodec(codec: Codec): ResolvedReader {
    const local = this.#local
    const { type, text: schema, references, metadata, ruleSet } = local
    const loaded = new LoadedSchema(0, { type, schema, references, metadata, ruleSet, dependencies: [] }, codec)
    const lookupVersion = async (subject: string) =>
      (await this.#registrar.lookupSchema(local, subject).catch(ignoreNotFound))?.version
    this.#reader ??= new ResolvedReader(loaded, undefined, this.#checksMigrations, lookupVersion)
    return this.#reader
  }
}

/** Selects a version of a subject. For an entry of `readerSchemas`, the subject defaults to that of the topic. */
class RegisteredSelector implements ReaderSelector {
  readonly selectRecordType: ReaderSelector['selectRecordType']
  #entry: SubjectCacheEntry | undefined
  readonly #serde: SerdeContext
  readonly #readers: WeakMap<object, ResolvedReader>
  readonly #selector: { subject?: string; version?: number | string; metadata?: Record<string, string> }
  readonly #topic: { name: string; subjects: SubjectResolver } | undefined

  constructor(
    serde: SerdeContext,
    readers: WeakMap<object, ResolvedReader>,
    selector: object,
    topic?: { name: string; subjects: SubjectResolver },
  ) {
    checkOptions(selector, SELECTOR_OPTIONS, ['version'], 'readerSchema.')
    this.#serde = serde
    this.#readers = readers
    this.#selector = structuredClone(selector)
    this.#topic = topic
    const { subject, version, metadata } = this.#selector
    if (version !== undefined && metadata !== undefined)
      throw new UserError("A reader schema takes 'version' or 'metadata', not both")
    if (subject === undefined && topic === undefined)
      throw new UserError("A reader schema that is selected by 'version' or 'metadata' needs a 'subject'")
    if (subject === undefined && topic?.subjects.usesRecordName) {
      const selectors = new Map<string | undefined, ReaderSelector | undefined>()
      const createSelector = (recordName: string | undefined) => {
        const recordSubject = topic.subjects.getRecordSubject(topic.name, recordName)
        if (recordSubject === undefined) return undefined
        return new RegisteredSelector(serde, readers, { ...this.#selector, subject: recordSubject })
      }
      this.selectRecordType = (recordName) => selectors.getOrInsertComputed(recordName, createSelector)
    }
  }

  /** Whether `input` selects the same version as the input of the constructor. */
  matchesInput({ subject, version, metadata }: Record<string, unknown>): boolean {
    const selector = this.#selector
    return (
      subject === selector.subject && version === selector.version && hasSameProperties(metadata, selector.metadata)
    )
  }

  getCached(): ResolvedReader | undefined {
    const topic = this.#topic
    const subject =
      this.#selector.subject ?? topic?.subjects.getReadSubject(topic.subjects.getTopicEntry(topic.name, false))
    const resolved = subject === undefined ? undefined : this.#getEntry(subject).getCached()
    return resolved && this.#getReader(resolved)
  }

  async load(isPinned = false): Promise<ResolvedReader> {
    const topic = this.#topic
    const subject =
      this.#selector.subject ?? (await topic?.subjects.loadReadSubject(topic.subjects.getTopicEntry(topic.name, false)))
    const entry = this.#getEntry(subject ?? null)
    return this.#getReader(await (isPinned ? this.#serde.subjects.preloadEntry(entry) : entry.load()))
  }

  #getEntry(subject: string | null): SubjectCacheEntry {
    if (this.#entry?.subject === subject && !this.#entry.isEvicted) return this.#entry
    if (subject === null) {
      throw new UserError(
        `The option 'readerSchemas.${this.#topic?.name}' needs a 'subject', because the subject options depend on the record`,
      )
    }
    const { subjects } = this.#serde
    const { version, metadata } = this.#selector
    this.#entry =
      metadata === undefined ? subjects.getVersionEntry(subject, version) : subjects.getMetadataEntry(subject, metadata)
    return this.#entry
  }

  #getReader(resolved: { schema: LoadedSchema; subject: string | undefined }): ResolvedReader {
    let reader = this.#readers.get(resolved)
    if (reader === undefined) {
      reader = new ResolvedReader(resolved.schema, resolved.subject, true)
      this.#readers.set(resolved, reader)
    }
    return reader
  }
}

/** Resolves the `readerSchema` and `readerSchemas` options, and the migrations from a writer schema to a reader schema. */
export class ReaderSchemas {
  readonly #serde: SerdeContext
  readonly #byTopic = new Map<string, ReaderSelector>()
  readonly #byObject = new WeakMap<object, ReaderSelector>()
  readonly #byText = new Map<string, LocalSelector>()
  readonly #evictor: Evictor<LocalSelector>
  readonly #registeredReaders = new WeakMap<object, ResolvedReader>()
  readonly #pendingChains = new WeakMap<ResolvedReader, AsyncCache<readonly MigrationStep[]>>()
  #lastInput: ReaderSchema | undefined
  #lastSelector: ReaderSelector | undefined
  #lastRegisteredSelector: RegisteredSelector | undefined

  constructor(serde: SerdeContext, subjects: SubjectResolver, byTopic: Record<string, TopicReaderSchema> = {}) {
    this.#serde = serde
    this.#evictor = new Evictor(serde.maxCacheSize, ({ text }) => this.#byText.delete(text))
    for (const [name, option] of Object.entries(byTopic)) {
      try {
        const input = option === 'latest' ? { version: 'latest' } : option
        const selector = isVersionSelector(input)
          ? new RegisteredSelector(serde, this.#registeredReaders, input, { name, subjects })
          : new LocalSelector(serde, new ParsedLocalSchema(input), '', true)
        this.#byTopic.set(name, selector)
      } catch (cause) {
        throw new UserError(`The option 'readerSchemas.${name}' is invalid: ${(cause as Error).message}`, { cause })
      }
    }
  }

  /** Returns the entry of the `readerSchemas` option for the values of `topic`. */
  getTopicSelector(topic: string | undefined): ReaderSelector | undefined {
    return this.#byTopic.size === 0 || topic === undefined ? undefined : this.#byTopic.get(topic)
  }

  /** Returns the selector for a `readerSchema` option, which is cached by object identity and by text. */
  getSelector(input: ReaderSchema): ReaderSelector {
    if (input === this.#lastInput) return this.#lastSelector as ReaderSelector
    if (isVersionSelector(input)) {
      if (!this.#lastRegisteredSelector?.matchesInput(input))
        this.#lastRegisteredSelector = new RegisteredSelector(this.#serde, this.#registeredReaders, input)
      return this.#lastRegisteredSelector
    }
    const isObject = typeof input === 'object'
    let selector = isObject ? this.#byObject.get(input) : undefined
    if (selector === undefined) {
      selector = (isObject ? undefined : this.#byText.get(input as string)) ?? this.#getLocalSelector(input)
      if (isObject) this.#byObject.set(input, selector)
    }
    this.#lastInput = input
    this.#lastSelector = selector
    return selector
  }

  async preload(selector: ReaderSelector): Promise<ResolvedReader> {
    if (selector instanceof LocalSelector) this.#evictor.removeEntry(selector)
    return selector.load(true)
  }

  /** Returns the migrations from `writer` to `reader` in `subject`, or undefined if they must be fetched first. */
  getCachedMigrations(
    writer: LoadedSchema,
    reader: ResolvedReader,
    subject: string | undefined,
  ): readonly MigrationStep[] | undefined {
    // Only registries with Confluent's API have rules.
    if (writer === reader.schema || this.#serde.source.context === undefined) return NO_MIGRATIONS
    const rule = findMigrationRule(writer) ?? findMigrationRule(reader.schema)
    if (rule === undefined && (!reader.checksMigrations || subject === undefined)) return NO_MIGRATIONS
    if (subject !== undefined) return reader.migrations.get(writer)?.get(subject)
    throw new UserError(
      `Cannot tell whether the migration rule '${rule?.name}' applies to schema ${writer.id}: pass a topic, or a readerSchema with a subject`,
      { code: 'SCHEMAWIRE_UNSUPPORTED_RULE' },
    )
  }

  async loadMigrations(writer: LoadedSchema, reader: ResolvedReader, subject: string | undefined): Promise<void> {
    if (subject === undefined || this.getCachedMigrations(writer, reader, subject) !== undefined) return
    const { source } = this.#serde
    const pending = this.#pendingChains.getOrInsertComputed(reader, () => new AsyncCache({ maxSize: Infinity }))
    const steps = await pending.load(`${writer.id} ${subject}`, async () => {
      // A registry without rules may not return a soft-deleted version.
      const hasRuleSet = Boolean(writer.registered.ruleSet || reader.schema.registered.ruleSet)
      const findSchemaVersion = hasRuleSet ? findConfirmedVersion : findVersion
      const [writerVersion, readerVersion] = await Promise.all([
        findSchemaVersion(source, writer.registered, subject),
        reader.lookupVersion === undefined
          ? findSchemaVersion(source, reader.schema.registered, subject)
          : reader.lookupVersion(subject),
      ])
      // No rule leads to or from a schema outside the subject, so schema resolution alone applies.
      if (writerVersion === undefined || readerVersion === undefined) return NO_MIGRATIONS
      return loadMigrationChain(source, subject, Number(writerVersion), Number(readerVersion), hasRuleSet)
    })
    reader.migrations.getOrInsertComputed(writer, () => new Map()).set(subject, steps)
  }

  #getLocalSelector(input: SchemaInput): LocalSelector {
    const local = new ParsedLocalSchema(input)
    const text = typeof input === 'string' ? input : JSON.stringify(local)
    const cached = this.#byText.get(text)
    if (cached !== undefined) return cached
    const selector = new LocalSelector(this.#serde, local, text, false)
    this.#evictor.addEntry(selector)
    this.#byText.set(text, selector)
    return selector
  }
}

/** A local schema has a `schema` property, and a bare Avro schema has a `type`. */
function isVersionSelector(input: unknown): input is Record<string, unknown> {
  if (!isRecord(input) || isStandardSchema(input) || input.schema !== undefined || input.type !== undefined)
    return false
  return (input.subject ?? input.version ?? input.metadata) !== undefined
}

function findMigrationRule({ registered: { ruleSet } }: LoadedSchema): Rule | undefined {
  return (['UPGRADE', 'DOWNGRADE'] as const).flatMap((mode) => listEnabledRules(ruleSet, ['migrationRules'], mode))[0]
}
