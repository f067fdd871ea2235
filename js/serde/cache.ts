import { AsyncCache } from '../common/async-cache.js'
import { UserError } from '../common/errors.js'
import { Evictor } from '../common/evictor.js'
import { isAccessDenied, isNotFound } from '../common/not-found.js'
import type { RegisteredSchema, SchemaId } from '../common/schema.js'
import type { SerdeContext } from './context.js'
import { BareIdConfidence, LoadedSchema, ResolvedSchema } from './loaded-schema.js'
import { DEFAULT_CONTEXT, splitSubject } from './qualified-subject.js'
import type { Serializer } from './serializer.js'

/** Where one of the schemas with an id was found. */
interface SchemaOrigin {
  /** Undefined if the registry did not name it. */
  context: string | undefined
  /** Whether the text is the one that was sent for registration. Registries reformat the text that they store. */
  isLocalText: boolean
}

/** Everything that is known about one id. In different contexts, the same id can name different schemas. */
class IdEntry {
  /** The schema for a lookup with no subject. Undefined if it is not loaded, or if the id is ambiguous. */
  bare: ResolvedSchema | undefined = undefined
  readonly bySubject = new Map<string, ResolvedSchema>()
  /** The schemas with this id. No two have the same content. */
  readonly origins = new Map<LoadedSchema, SchemaOrigin>()

  /** Returns the origins of two schemas that make the bare id ambiguous. */
  findConflict(): SchemaOrigin[] | undefined {
    const origins = [...this.origins.values()]
    for (const [index, first] of origins.entries()) {
      for (const second of origins.slice(index + 1)) {
        const areContextsKnown = first.context !== undefined && second.context !== undefined
        const isConflict = areContextsKnown
          ? first.context !== second.context
          : !first.isLocalText && !second.isLocalText
        if (isConflict) return [first, second]
      }
    }
    return undefined
  }
}

/** How long a list of contexts applies to later preloads, so that preloading ids in a loop does not request it for each. */
const CONTEXT_CHECK_TTL_SECONDS = 1

type CacheServices = Pick<SerdeContext, 'source' | 'engine' | 'frame' | 'metrics' | 'maxCacheSize'>

/**
 * Compiled schemas by id and subject. Eviction only removes a schema from this cache: a call or a hook that
 * references the schema keeps it alive, and the garbage collector frees it afterwards.
 */
export class SchemaCache {
  /** Incremented when an id may resolve differently than before, which invalidates memoized lookups. */
  generation = 0
  readonly #memos: Map<SchemaId, unknown>[] = []
  /** The default serializers of bare ids. Every `EncodeCalls` of the registry object shares this memo. */
  readonly bareIdSerializers = this.createMemo<Serializer>()
  readonly #entries = new Map<SchemaId, IdEntry>()
  #lastId: SchemaId | undefined
  #lastEntry: IdEntry | undefined
  /** The ids under which each schema is cached: its numeric id, its GUID and the id that was requested. */
  readonly #idsBySchema = new Map<LoadedSchema, Set<SchemaId>>()
  /** Schemas that `register` returned in the context of the URL. They are compiled on first use, and never fetched for encoding. */
  readonly #registrations = new Map<SchemaId, { subject: string; registered: RegisteredSchema }>()
  readonly #pendingLoads = new AsyncCache<ResolvedSchema>({ maxSize: Number.POSITIVE_INFINITY })
  /** The last request of `#listOtherContexts`. It does not expire while it is pending. */
  #contextCheck: { result: Promise<string[] | undefined>; expiresAtSeconds: number } | undefined
  readonly #evictor: Evictor<LoadedSchema>
  readonly #services: CacheServices

  constructor(services: CacheServices) {
    this.#services = services
    this.#evictor = new Evictor(services.maxCacheSize, (schema) => {
      services.metrics.cacheEvictions++
      this.#removeSchema(schema)
      schema.codec.dispose()
    })
  }

  get size(): number {
    return this.#idsBySchema.size
  }

  /** Returns a map for the results of lookups by id. The cache retains the map, and clears it with each `generation`. */
  createMemo<Result>(): Map<SchemaId, Result> {
    const memo = new Map<SchemaId, Result>()
    this.#memos.push(memo)
    return memo
  }

  /** Returns the schema that `id` names under `subject`, or with no subject at `minConfidence` or above. */
  getCached(
    id: SchemaId,
    subject: string | undefined,
    minConfidence = BareIdConfidence.Verified,
  ): ResolvedSchema | undefined {
    if (id !== this.#lastId) {
      this.#lastEntry = this.#entries.get(id)
      this.#lastId = id
    }
    const entry = this.#lastEntry
    if (entry === undefined) return undefined
    const resolved =
      subject === undefined ? entry.bare : (entry.bySubject.get(subject) ?? this.#bindGuid(id, subject, minConfidence))
    if (resolved === undefined || resolved.confidence < minConfidence) return undefined
    resolved.schema.isUsed = true
    return resolved
  }

  /**
   * Returns the schema for `id` on a topic. `subject` is null if the topic has no single subject, and undefined if its
   * association is not loaded. A caller that cannot wait also gets a bare id that no topic can resolve differently.
   */
  getCachedForTopic(
    id: SchemaId,
    subject: string | null | undefined,
    minConfidence: BareIdConfidence,
  ): ResolvedSchema | undefined {
    const resolved = typeof subject === 'string' ? this.getCached(id, subject, minConfidence) : undefined
    if (resolved !== undefined) return resolved
    const bare = this.getCached(id, undefined, minConfidence)
    if (bare === undefined || subject === null) return bare
    if (minConfidence === BareIdConfidence.Assumed) return bare.servesAllTopics ? bare : undefined
    // Rules need the subject.
    return bare.isPreloadedById && !bare.schema.registered.ruleSet ? bare : undefined
  }

  /** Like `getCached`, but fetches the schema if necessary. `isRetry` bypasses the source's negative cache. */
  async load(
    id: SchemaId,
    subject: string | undefined,
    minConfidence = BareIdConfidence.Verified,
    isRetry = false,
  ): Promise<ResolvedSchema> {
    const cached = this.getCached(id, subject, minConfidence)
    if (cached !== undefined) return cached
    const problem = this.#services.frame.validateId(id)
    if (problem !== undefined) throw new UserError(`Invalid schema id ${describeId(id)}: ${problem}`)
    if (subject === undefined) this.assertUnambiguous(id)

    const registration = this.#registrations.get(id)
    const acceptsRegistration =
      subject === undefined ? minConfidence <= BareIdConfidence.Registered : subject === registration?.subject
    let resolved: ResolvedSchema
    if (registration !== undefined && acceptsRegistration) {
      resolved = this.insertSchema(registration.registered, registration.subject, BareIdConfidence.Registered)
      if (subject === undefined) resolved = this.getCached(id, undefined, minConfidence) ?? resolved
    } else {
      const key = `${typeof id} ${id} ${subject ?? ''}`
      resolved = await this.#pendingLoads.load(key, () => this.#fetchSchema(id, subject, isRetry))
    }
    // A caller that encodes may have the id from another context, such as from `register`.
    if (subject === undefined && minConfidence < BareIdConfidence.Verified) this.assertUnambiguous(id)
    return resolved
  }

  /** Throws a `UserError` if `id` is known to name different schemas in different contexts. */
  assertUnambiguous(id: SchemaId): void {
    const conflict = this.#entries.get(id)?.findConflict()
    if (conflict === undefined) return
    const contexts = conflict.map(({ context }) => (context === undefined ? '(unnamed)' : `'${context}'`))
    throw new UserError(
      `Schema id ${id} names different schemas in the contexts ${contexts.join(' and ')}. Pass a topic or a subject, or use one registry object for each context`,
      { code: 'SCHEMAWIRE_AMBIGUOUS_ID' },
    )
  }

  /**
   * Compiles and caches a schema that the registry returned for `subject`. If the schema is in the context of the
   * registry URL, it also becomes the result for its bare id, with `confidence`.
   */
  insertSchema(
    registered: RegisteredSchema,
    subject: string | undefined,
    confidence = BareIdConfidence.Verified,
    requestedId = registered.id as SchemaId,
  ): ResolvedSchema {
    const id = registered.id ?? requestedId
    const origin = {
      context: confidence === BareIdConfidence.Assumed ? undefined : (registered.context ?? ''),
      isLocalText: confidence === BareIdConfidence.Registered,
    }
    const candidates = this.#entries.get(id)?.origins.keys()
    const schema =
      candidates?.find((candidate) => isSameContent(candidate.registered, registered)) ??
      new LoadedSchema(id, registered, this.#services.engine.compile(registered, id))
    let result: ResolvedSchema | undefined
    for (const key of new Set([requestedId, id, registered.guid ?? id])) {
      const entry = this.#addToEntry(key, schema, origin)
      if (typeof key === 'string') this.#setBareGuid(entry, schema, registered, confidence, key === requestedId)
      else if (entry.findConflict() !== undefined) this.#replaceBare(entry, undefined)
      else if (this.#isUrlContext(registered) || (subject === undefined && key === requestedId))
        this.#setBare(entry, schema, confidence)
      const resolved = subject === undefined ? entry.bare : this.#setSubject(entry, schema, subject)
      if (key === requestedId) result = resolved
    }
    return result ?? new ResolvedSchema(schema, undefined)
  }

  /** Records the result of a registration, so that encoding with its id needs no request. */
  addRegistration(subject: string, registered: RegisteredSchema): void {
    // A schema in another context is cached now, so that a conflict with the context of the URL is detected.
    if (!this.#isUrlContext(registered)) {
      this.insertSchema(registered, subject, BareIdConfidence.Registered)
      return
    }
    if (this.#registrations.size >= this.#services.maxCacheSize)
      this.#registrations.delete(this.#registrations.keys().next().value as SchemaId)
    this.#registrations.set(registered.id as SchemaId, { subject, registered })
  }

  /** Exempts a schema from eviction, and returns the pinned object, which differs from an argument that was evicted. */
  pinSchema({ schema, subject }: ResolvedSchema, id = schema.id): ResolvedSchema {
    const resolved =
      this.getCached(id, subject, BareIdConfidence.Assumed) ??
      this.insertSchema(schema.registered, subject, BareIdConfidence.Assumed, id)
    this.#markPinned(resolved)
    const bare = this.getCached(id, undefined, BareIdConfidence.Assumed)
    if (bare?.schema === resolved.schema) this.#markPinned(bare)
    return resolved
  }

  /**
   * Lets synchronous calls use a pinned bare id on every topic, if the registry confirms that no other context has another
   * schema with that id. With `preloadedId`, asynchronous calls use it too, unless a topic could be in another context.
   */
  async confirmForAllTopics(schema: LoadedSchema, preloadedId: SchemaId | undefined): Promise<void> {
    const id = preloadedId ?? schema.id
    const contexts = this.#canDependOnTopic(id) ? await this.#listOtherContexts() : []
    if (contexts === undefined) return
    const otherSchemas = await Promise.all(contexts.map((context) => this.#findInContext(id, context)))
    const bare = this.getCached(id, undefined, BareIdConfidence.Assumed)
    if (!bare?.isPinned) return
    const wasConfirmed = bare.servesAllTopics
    bare.servesAllTopics = otherSchemas.every((other) => !other || isSameContent(other, bare.schema.registered))
    bare.isPreloadedById = contexts.length === 0 && (bare.isPreloadedById || preloadedId !== undefined)
    if (wasConfirmed && contexts.length > 0) this.#startGeneration()
  }

  /** Makes the next `confirmForAllTopics` list the contexts again, after a registration, which can create one. */
  clearContextCheck(): void {
    this.#contextCheck = undefined
  }

  /** Discards the results of `addRegistration`, after a deletion. */
  clearRegistrations(): void {
    this.#registrations.clear()
  }

  clear(): void {
    for (const schema of this.#idsBySchema.keys()) this.#removeSchema(schema)
    this.#registrations.clear()
  }

  async #fetchSchema(id: SchemaId, subject: string | undefined, refresh: boolean): Promise<ResolvedSchema> {
    const { source, metrics } = this.#services
    metrics.recordCacheMiss({ schemaId: id })
    let registered: RegisteredSchema
    try {
      registered = await source.getSchemaById(id, subject, { refresh })
    } catch (error) {
      // The id may belong to another context, or to a registration that has not reached this node. The context of
      // the URL can still get that id later, so an asynchronous decode asks again.
      const known = this.#entries.get(id)?.origins.keys().next().value?.registered
      const fallback = subject === undefined ? (known ?? this.#registrations.get(id)?.registered) : undefined
      if (fallback === undefined || !isNotFound(error)) throw error
      return this.insertSchema(fallback, undefined, BareIdConfidence.Registered, id)
    }
    // For an unqualified subject, the registry searches every context, and older versions do not name the result.
    const isContextKnown =
      subject === undefined ||
      source.context === undefined ||
      registered.subject !== undefined ||
      splitSubject(subject).context !== undefined
    const confidence = isContextKnown ? BareIdConfidence.Verified : BareIdConfidence.Assumed
    const resolved = this.insertSchema(registered, subject, confidence, id)
    if (subject === undefined && !this.#canDependOnTopic(id)) resolved.servesAllTopics = true
    return resolved
  }

  /** A GUID is unique across contexts, and the server searches other contexts only from the default one. */
  #canDependOnTopic(id: SchemaId): boolean {
    return typeof id === 'number' && this.#services.source.context === DEFAULT_CONTEXT
  }

  /** Returns undefined if `context` has no schema with `id` that this account may read. */
  async #findInContext(id: SchemaId, context: string): Promise<RegisteredSchema | undefined> {
    try {
      return await this.#services.source.getSchemaById(id, `:${context}:`)
    } catch (error) {
      if (isNotFound(error) || isAccessDenied(error)) return undefined
      throw error
    }
  }

  /** Lists the other contexts in which the registry may find the subject of a topic. Undefined if the request fails. */
  async #listOtherContexts(): Promise<string[] | undefined> {
    if (this.#contextCheck !== undefined && process.uptime() < this.#contextCheck.expiresAtSeconds)
      return this.#contextCheck.result
    const result = this.#services.source.listGroups().then(
      (contexts) => contexts.filter((context) => context !== DEFAULT_CONTEXT),
      () => undefined,
    )
    const check = { result, expiresAtSeconds: Number.POSITIVE_INFINITY }
    this.#contextCheck = check
    result.then(
      () => (check.expiresAtSeconds = process.uptime() + CONTEXT_CHECK_TTL_SECONDS),
      () => (check.expiresAtSeconds = 0),
    )
    return result
  }

  #isUrlContext({ context }: RegisteredSchema): boolean {
    return context === undefined || context === this.#services.source.context
  }

  #addToEntry(id: SchemaId, schema: LoadedSchema, origin: SchemaOrigin): IdEntry {
    if (!this.#idsBySchema.has(schema)) this.#evictor.addEntry(schema)
    this.#idsBySchema.getOrInsertComputed(schema, () => new Set()).add(id)
    const entry = this.#entries.getOrInsertComputed(id, () => new IdEntry())
    this.#lastId = this.#lastEntry = undefined
    if (entry.origins.get(schema)?.context === undefined) entry.origins.set(schema, origin)
    return entry
  }

  #setBare(entry: IdEntry, schema: LoadedSchema, confidence: BareIdConfidence): void {
    const previous = entry.bare
    if (previous !== undefined && previous.confidence > confidence) return
    const resolved = previous?.schema === schema ? previous : new ResolvedSchema(schema, undefined)
    resolved.confidence = confidence
    resolved.servesAllTopics = previous?.servesAllTopics ?? false
    resolved.isPreloadedById = previous?.isPreloadedById ?? false
    if (previous?.isPinned) this.#markPinned(resolved)
    this.#replaceBare(entry, resolved)
  }

  /**
   * A GUID is unique across contexts, but does not cover the content of references. So the schema of another context is
   * only assumed to be the one that the registry would return for its GUID, if it has references.
   */
  #setBareGuid(
    entry: IdEntry,
    schema: LoadedSchema,
    registered: RegisteredSchema,
    confidence: BareIdConfidence,
    isRequestedId: boolean,
  ): void {
    if (!isRequestedId && registered.dependencies.length > 0 && !this.#isUrlContext(registered)) {
      this.#setBare(entry, schema, BareIdConfidence.Assumed)
      return
    }
    this.#setBare(entry, schema, confidence === BareIdConfidence.Registered ? confidence : BareIdConfidence.Verified)
    if (entry.bare !== undefined) entry.bare.servesAllTopics = true
  }

  #replaceBare(entry: IdEntry, resolved: ResolvedSchema | undefined): void {
    if (entry.bare !== undefined && entry.bare !== resolved) this.#startGeneration()
    entry.bare = resolved
  }

  #markPinned(resolved: ResolvedSchema): void {
    resolved.isPinned = true
    this.#evictor.removeEntry(resolved.schema)
  }

  #setSubject({ bySubject }: IdEntry, schema: LoadedSchema, subject: string): ResolvedSchema {
    let resolved = bySubject.get(subject)
    if (resolved?.schema === schema) return resolved
    if (bySubject.size >= this.#services.maxCacheSize)
      for (const [name, { isPinned }] of bySubject) if (!isPinned) bySubject.delete(name)
    if (resolved !== undefined) this.#startGeneration()
    const wasPinned = resolved?.isPinned
    resolved = new ResolvedSchema(schema, subject)
    if (wasPinned) this.#markPinned(resolved)
    bySubject.set(subject, resolved)
    return resolved
  }

  /** A GUID or UUID names the same schema under every subject, so it needs no further request. */
  #bindGuid(id: SchemaId, subject: string, minConfidence: BareIdConfidence): ResolvedSchema | undefined {
    const entry = this.#lastEntry as IdEntry
    if (typeof id !== 'string' || entry.bare === undefined) return undefined
    if (entry.bare.confidence === BareIdConfidence.Assumed && minConfidence > BareIdConfidence.Assumed) return undefined
    return this.#setSubject(entry, entry.bare.schema, subject)
  }

  #startGeneration(): void {
    this.generation++
    for (const memo of this.#memos) if (memo.size > 0) memo.clear()
  }

  #removeSchema(schema: LoadedSchema): void {
    for (const id of this.#idsBySchema.get(schema) ?? []) {
      const entry = this.#entries.get(id)
      if (entry === undefined) continue
      entry.origins.delete(schema)
      if (entry.bare?.schema === schema) entry.bare = undefined
      for (const [subject, resolved] of entry.bySubject) if (resolved.schema === schema) entry.bySubject.delete(subject)
      if (entry.origins.size === 0 && entry.bySubject.size === 0) this.#entries.delete(id)
    }
    this.#idsBySchema.delete(schema)
    this.#evictor.removeEntry(schema)
    this.#lastId = this.#lastEntry = undefined
    this.#startGeneration()
  }
}

function isSameContent(first: RegisteredSchema, second: RegisteredSchema): boolean {
  const serialize = ({ type, schema, dependencies, metadata, ruleSet }: RegisteredSchema) =>
    JSON.stringify([type, schema, dependencies, metadata ?? null, ruleSet ?? null])
  return first === second || serialize(first) === serialize(second)
}

/** A caller that swaps two arguments passes a payload as the id, which an error must not contain. */
function describeId(id: unknown): string {
  return typeof id === 'number' ? String(id) : `of type ${typeof id}`
}
