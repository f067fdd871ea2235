import { AsyncCache, AsyncCacheEntry, type CachePolicy } from '../common/async-cache.js'
import { UserError } from '../common/errors.js'
import { Evictor } from '../common/evictor.js'
import { isNotFound } from '../common/not-found.js'
import type { RegisteredSchema } from '../common/schema.js'
import { isRecord } from '../common/validation.js'
import type { SerdeContext } from './context.js'
import { BareIdConfidence, type ResolvedSchema } from './loaded-schema.js'
import { qualifySubject, splitSubject } from './qualified-subject.js'

/** The longest time for which an asynchronous call waits for a stale entry to be checked before it uses the entry. */
const REVALIDATION_TIMEOUT_MS = 3000

type FetchSchema = (previous: ResolvedSchema | undefined) => Promise<ResolvedSchema>
type SubjectServices = Pick<SerdeContext, 'source' | 'cache' | 'metrics' | 'maxCacheSize' | 'cacheTtlMs'>

/** A local schema that can be found in a subject, or added to it. */
export interface LocalSchemaResolver {
  /** Whether `resolveSchema` registers the schema. Otherwise it only looks the schema up. */
  readonly isRegistering: boolean
  resolveSchema(subject: string): Promise<RegisteredSchema>
}

/** The schema that one selector of a subject resolves to: the latest version, a fixed version, metadata or a local schema. */
export class SubjectCacheEntry extends AsyncCacheEntry<ResolvedSchema> {
  readonly subject: string
  /** The version, the serialized metadata, or the `LocalSchemaResolver`. */
  readonly selector: unknown
  isPinned = false
  #revalidation: Promise<unknown> | undefined
  readonly #services: SubjectServices

  constructor(subject: string, selector: unknown, fetch: FetchSchema, policy: CachePolicy, services: SubjectServices) {
    super(fetch, policy)
    this.subject = subject
    this.selector = selector
    this.#services = services
  }

  /**
   * Whether a call that can wait must use `load` although the entry has a result. A stale local schema may have been
   * deleted permanently, and a subject that did not exist may exist now. Both would make the message unreadable.
   * During an outage, calls keep using the entry and it is refreshed in the background.
   */
  get needsRevalidation(): boolean {
    return this.isStale && !this.isFailing && (this.failure !== undefined || typeof this.selector === 'object')
  }

  override async load(): Promise<ResolvedSchema> {
    if (this.value === undefined && !this.isLoading) this.#services.metrics.recordCacheMiss({ subject: this.subject })
    if (this.value !== undefined && this.needsRevalidation) await this.revalidate()
    return super.load()
  }

  /** Waits for a refresh, but not through an outage. Never rejects. */
  revalidate(): Promise<unknown> {
    if (this.#revalidation !== undefined) return this.#revalidation
    const { promise, resolve } = Promise.withResolvers<void>()
    const timer = setTimeout(resolve, REVALIDATION_TIMEOUT_MS)
    this.#revalidation = promise
    void this.refreshValue().then(() => {
      clearTimeout(timer)
      this.#revalidation = undefined
      resolve()
    })
    return promise
  }
}

/** The subject entries and topic associations of one registry object. */
export class SubjectCache {
  /** The subject that is associated with each topic's keys or values, or null for none. */
  readonly associations: AsyncCache<string | null>
  readonly #entries = new Map<string, Map<unknown, SubjectCacheEntry>>()
  #lastEntry: SubjectCacheEntry | undefined
  #lastMetadata: { entry: SubjectCacheEntry; metadata: Record<string, string> } | undefined
  readonly #evictor: Evictor<SubjectCacheEntry>
  readonly #services: SubjectServices
  readonly #onRefreshError: (error: unknown) => void

  constructor(services: SubjectServices) {
    this.#services = services
    this.#evictor = new Evictor(services.maxCacheSize, (entry) => this.#removeEntry(entry))
    this.#onRefreshError = (error) => services.metrics.recordFailure('refresh', error)
    this.associations = new AsyncCache({
      maxSize: 2 * services.maxCacheSize,
      ttlMs: services.cacheTtlMs,
      isCacheableError: () => false,
      onRefreshError: this.#onRefreshError,
    })
  }

  getVersionEntry(subject: string, version: number | string = 'latest'): SubjectCacheEntry {
    return this.#findEntry(subject, version) ?? this.#addVersionEntry(subject, version)
  }

  /** Returns the entry for the latest version of `subject` whose metadata properties include `metadata`. */
  getMetadataEntry(subject: string, metadata: Record<string, string>): SubjectCacheEntry {
    const last = this.#lastMetadata
    if (last?.entry.subject === subject && !last.entry.isEvicted && hasSameProperties(metadata, last.metadata))
      return last.entry
    const entry = this.#findMetadataEntry(subject, metadata)
    this.#lastMetadata = { entry, metadata: { ...metadata } }
    return entry
  }

  #findMetadataEntry(subject: string, metadata: Record<string, string>): SubjectCacheEntry {
    const { source, cache } = this.#services
    const properties = isRecord(metadata) ? Object.entries(metadata) : []
    const selector = `\0${JSON.stringify(properties)}`
    const entry = this.#findEntry(subject, selector)
    if (entry !== undefined) return entry
    if (properties.length === 0 || properties.some(([, value]) => typeof value !== 'string'))
      throw new UserError('metadata must be an object with at least one property, and every value must be a string')
    const fetchByMetadata = source.getSchemaByMetadata?.bind(source, subject, Object.fromEntries(properties))
    if (fetchByMetadata === undefined) throw new UserError('This registry cannot select a version by its metadata')
    return this.#addEntry(subject, selector, true, async () => cache.insertSchema(await fetchByMetadata(), subject))
  }

  /** Returns the entry for a local schema. After `cache.ttl`, a schema that was permanently deleted is resolved again. */
  getLocalEntry(subject: string, local: LocalSchemaResolver): SubjectCacheEntry {
    return (
      this.#findEntry(subject, local) ??
      this.#addEntry(subject, local, true, async (previous) => {
        if (previous !== undefined && (await this.#isReadable(previous, subject))) return previous
        const confidence = local.isRegistering ? BareIdConfidence.Registered : BareIdConfidence.Verified
        return this.#services.cache.insertSchema(await local.resolveSchema(subject), subject, confidence)
      })
    )
  }

  /** Loads `entry`, and exempts it and every schema that it resolves to from eviction. */
  async preloadEntry(entry: SubjectCacheEntry): Promise<ResolvedSchema> {
    this.#evictor.removeEntry(entry)
    entry.isPinned = true
    const resolved = await entry.load()
    const pinned = this.#services.cache.pinSchema(resolved)
    if (entry.value === resolved) entry.value = pinned
    return pinned
  }

  /** Refreshes the entries of `subject` that a new version can change. */
  async handleRegistration(subject: string): Promise<void> {
    const entries = this.#listEntries(subject).filter(
      ({ selector }) => selector === 'latest' || (typeof selector === 'string' && selector.startsWith('\0')),
    )
    await Promise.all(entries.map(refreshAfterPendingLoad))
  }

  /** Refreshes the entries of `subject`, or all entries. A deleted local schema is registered again only when it is used. */
  async handleDeletion(subject?: string): Promise<void> {
    this.#services.cache.clearRegistrations()
    const entries = this.#listEntries(subject)
    await Promise.all(
      entries.map((entry) =>
        typeof entry.selector === 'object' ? this.#resetIfDeleted(entry) : refreshAfterPendingLoad(entry),
      ),
    )
  }

  clear(): void {
    for (const entry of this.#listEntries(undefined)) this.#removeEntry(entry)
    this.associations.clear()
  }

  /** A subject in the context of the registry URL has a qualified name and an unqualified name. */
  #listEntries(subject: string | undefined): SubjectCacheEntry[] {
    const urlContext = this.#services.source.context
    let names = subject === undefined ? [...this.#entries.keys()] : [subject]
    if (subject !== undefined && urlContext !== undefined) {
      const { context = urlContext, name } = splitSubject(subject)
      if (context === urlContext) names = [name, qualifySubject(name, urlContext)]
    }
    return names.flatMap((name) => [...(this.#entries.get(name)?.values() ?? [])])
  }

  /** Whether consumers can still fetch the schema by its id. They can after a soft delete. */
  async #isReadable({ schema }: ResolvedSchema, subject: string): Promise<boolean> {
    try {
      const { guid } = await this.#services.source.getSchemaById(schema.id, subject, { refresh: true })
      // A registry that has lost its data gives the id to another schema.
      return !guid || !schema.guid || guid === schema.guid
    } catch (error) {
      if (isNotFound(error)) return false
      throw error
    }
  }

  /** A failed lookup counts as a deletion, because registering a schema again is idempotent. */
  async #resetIfDeleted(entry: SubjectCacheEntry): Promise<void> {
    await entry.waitUntilIdle()
    const resolved = entry.value
    if (resolved === undefined) return
    const { type, schema, references } = resolved.schema.registered
    const lookup = this.#services.source.lookup(entry.subject, { type, schema, references }, false)
    const currentId = (await lookup.catch(() => undefined))?.id
    if (currentId !== resolved.schema.id && entry.value === resolved) entry.value = undefined
  }

  #findEntry(subject: string, selector: unknown): SubjectCacheEntry | undefined {
    const last = this.#lastEntry
    if (last !== undefined && last.subject === subject && last.selector === selector) return last
    this.#lastEntry = this.#entries.get(subject)?.get(selector)
    return this.#lastEntry
  }

  #addVersionEntry(subject: string, version: number | string): SubjectCacheEntry {
    if (version === -1 || version === '-1') return this.getVersionEntry(subject)
    if (typeof version !== 'string' && !(Number.isInteger(version) && version > 0)) {
      throw new UserError("A version must be a positive integer, a string or 'latest'")
    }
    const { source, cache } = this.#services
    return this.#addEntry(subject, version, version === 'latest', async () =>
      cache.insertSchema(await source.getSchemaByVersion(subject, version), subject),
    )
  }

  #addEntry(subject: string, selector: unknown, canExpire: boolean, fetchSchema: FetchSchema): SubjectCacheEntry {
    if (typeof subject !== 'string' || subject === '') throw new UserError('A subject must be a non-empty string')
    const { cache, cacheTtlMs } = this.#services
    const fetchAndPin: FetchSchema = async (previous) => {
      const resolved = await fetchSchema(previous)
      return entry.isPinned ? cache.pinSchema(resolved) : resolved
    }
    const policy = { ttlMs: canExpire ? cacheTtlMs : Number.POSITIVE_INFINITY, onRefreshError: this.#onRefreshError }
    const entry: SubjectCacheEntry = new SubjectCacheEntry(subject, selector, fetchAndPin, policy, this.#services)
    this.#evictor.addEntry(entry)
    this.#entries.getOrInsertComputed(subject, () => new Map()).set(selector, entry)
    return entry
  }

  #removeEntry(entry: SubjectCacheEntry): void {
    entry.markEvicted()
    this.#evictor.removeEntry(entry)
    this.#lastEntry = undefined
    const entries = this.#entries.get(entry.subject)
    entries?.delete(entry.selector)
    if (entries?.size === 0) this.#entries.delete(entry.subject)
  }
}

/** A pending response may predate the change, so the refresh starts after it. */
async function refreshAfterPendingLoad(entry: SubjectCacheEntry): Promise<void> {
  await entry.waitUntilIdle()
  await entry.refreshValue()
}

/** Whether `actual` has the same enumerable properties as `expected`. Both may be undefined. */
export function hasSameProperties(actual: unknown, expected: Record<string, unknown> | undefined): boolean {
  if (expected === undefined || !isRecord(actual)) return actual === expected
  for (const name in expected) if (actual[name] !== expected[name]) return false
  for (const name in actual) if (actual[name] !== expected[name]) return false
  return true
}
