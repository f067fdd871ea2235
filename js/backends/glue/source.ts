import type { Compatibility, GetRegistryResponse, GetSchemaVersionInput } from '@aws-sdk/client-glue'
import { AsyncCache } from '../../common/async-cache.js'
import { NetworkError, TimeoutError, UserError } from '../../common/errors.js'
import { ignoreNotFound } from '../../common/not-found.js'
import type {
  ChangeListener,
  Dependency,
  RegisteredSchema,
  SchemaDefinition,
  SchemaId,
  SchemaReference,
  SchemaSource,
  SourceStats,
} from '../../common/schema.js'
import { type AwsClient, getExceptionName } from '../aws-sdk.js'
import { GlueApi } from './api.js'
import { RegistryRef } from './names.js'

const MAX_DEFINITION_CHARS = 170_000
const INITIAL_POLL_DELAY_MS = 100
const MAX_POLL_DELAY_MS = 2000
/** Merges concurrent lookups and caches a 404. The caller caches the schemas. */
const LOOKUP_POLICY = { maxSize: 1000, errorTtlMs: 3000 }
const NO_REFERENCES = 'Glue has no schema references: put the types that a schema uses in its own text'

/** @internal */
export interface GlueSettings {
  registry: RegistryRef
  /** The level of the schemas that get created. */
  compatibility: Compatibility
  timeout: number
  pendingTimeout: number
}

interface Version extends RegisteredSchema {
  id: string
  status: string | undefined
}

interface VersionStatus {
  SchemaVersionId?: string
  Status?: string
}

/** @internal The source for Glue. A subject is the name of a schema, and an id is the UUID of one of its versions. */
export class GlueSource implements SchemaSource {
  readonly noReferences = NO_REFERENCES
  readonly registry: RegistryRef
  readonly #api: GlueApi
  readonly #settings: GlueSettings
  readonly #versions = new AsyncCache<Version>(LOOKUP_POLICY)
  readonly #arns = new AsyncCache<GetRegistryResponse>(LOOKUP_POLICY)
  readonly #levels = new Map<string, Compatibility>()
  #arn: string | undefined
  #listener: ChangeListener | undefined

  constructor(client: AwsClient, settings: GlueSettings) {
    this.registry = settings.registry
    this.#api = new GlueApi(client, settings.timeout)
    this.#settings = settings
    this.#arn = settings.registry.arn
  }

  watch(listener: ChangeListener): void {
    this.#listener = listener
  }

  getSchemaById(schemaId: SchemaId, _subject?: string, options?: { refresh?: boolean }): Promise<Version> {
    const id = String(schemaId).toLowerCase()
    if (options?.refresh && !this.#versions.findEntry(id)?.isLoading) this.#versions.deleteEntry(id)
    return this.#versions.load(id, () => this.#fetchVersion({ SchemaVersionId: id }, `schema version ${id}`))
  }

  getSchemaByVersion(subject: string, version: number | string): Promise<RegisteredSchema> {
    return this.#versions.load(`${subject}/${version}`, () =>
      version === 'latest' ? this.#fetchLatest(this.registry, subject) : this.#fetchByNumber(subject, Number(version)),
    )
  }

  async listVersionsById(id: SchemaId): Promise<{ subject: string; version: number | string }[]> {
    const { subject, version } = await this.getSchemaById(id)
    return subject === undefined || version === undefined ? [] : [{ subject, version }]
  }

  async register(
    subject: string,
    definition: SchemaDefinition,
    normalize: boolean,
  ): Promise<RegisteredSchema & { id: string }> {
    const id = await this.#waitUntilAvailable(subject, await this.#findOrAddVersion(subject, definition, normalize))
    this.clearCache()
    await this.#listener?.registered(subject)
    return { id, type: definition.type, schema: definition.schema, subject, dependencies: [] }
  }

  async lookup(subject: string, definition: SchemaDefinition, normalize: boolean): Promise<RegisteredSchema> {
    return this.getSchemaById(
      await this.#waitUntilAvailable(subject, await this.#findByDefinition(subject, definition, normalize)),
    )
  }

  async fetchDependencies(references: SchemaReference[]): Promise<Dependency[]> {
    if (references.length > 0) throw new UserError(NO_REFERENCES)
    return []
  }

  async listGroups(): Promise<string[]> {
    const pages = await this.#api.fetchAllPages('ListRegistries', {}, 'the account')
    const registries = pages.flatMap((page) => page.Registries ?? [])
    return registries.filter(({ Status }) => Status !== 'DELETING').map(({ RegistryName }) => RegistryName as string)
  }

  async listSubjects(group: string): Promise<string[]> {
    const pages = await this.#api.fetchAllPages(
      'ListSchemas',
      { RegistryId: this.#resolveRegistry(group).id },
      `registry "${group}"`,
    )
    const schemas = pages.flatMap((page) => page.Schemas ?? [])
    return schemas
      .filter(({ SchemaStatus }) => SchemaStatus !== 'DELETING')
      .map(({ SchemaName }) => SchemaName as string)
  }

  async getLatestInGroup(group: string, subject: string): Promise<RegisteredSchema> {
    const registry = this.#resolveRegistry(group)
    const [latest, { Description }] = await Promise.all([
      this.#fetchLatest(registry, subject),
      this.#api.callOperation(
        'GetSchema',
        { SchemaId: registry.getSchemaId(subject) },
        registry.describeSchema(subject),
      ),
    ])
    return { ...latest, description: Description || undefined }
  }

  /** Runs a registration that creates its schema with `level`, or finds it at that level already. */
  async withCompatibility<T>(subject: string, level: Compatibility, register: () => Promise<T>): Promise<T> {
    const resource = this.registry.describeSchema(subject)
    const schema = await this.#api
      .callOperation('GetSchema', { SchemaId: this.registry.getSchemaId(subject) }, resource)
      .catch(ignoreNotFound)
    if (schema !== undefined && schema.Compatibility !== level) {
      const message = `Glue has ${resource} at the compatibility level ${schema.Compatibility}, not ${level}. UpdateSchema changes it`
      throw new UserError(message, { code: 'SCHEMAWIRE_COMPATIBILITY_LEVEL' })
    }
    this.#levels.set(subject, level)
    return register().finally(() => this.#levels.delete(subject))
  }

  async getRegistryArn(): Promise<string> {
    const { id, name } = this.registry
    const fetchRegistry = () => this.#api.callOperation('GetRegistry', { RegistryId: id }, `registry "${name}"`)
    this.#arn ??= (await this.#arns.load(name, fetchRegistry)).RegistryArn
    return this.#arn as string
  }

  stats(): SourceStats {
    return { ...this.#api.stats }
  }

  clearCache(): void {
    this.#versions.clear()
  }

  /** The caller owns the SDK client, so it is not destroyed here. */
  async close(): Promise<void> {
    this.#api.close()
  }

  #resolveRegistry(group: string): RegistryRef {
    return group === this.registry.name ? this.registry : new RegistryRef(group)
  }

  async #fetchVersion(input: GetSchemaVersionInput, resource: string): Promise<Version> {
    const found = await this.#api.callOperation('GetSchemaVersion', input, resource)
    const { SchemaVersionId: id, DataFormat: type, SchemaDefinition: schema } = found
    if (id === undefined || type === undefined || schema === undefined) {
      throw new NetworkError(`Glue GetSchemaVersion for ${resource} received a response with no schema.`)
    }
    const subject = found.SchemaArn?.split('/').at(-1)
    return { id, type, schema, subject, version: found.VersionNumber, status: found.Status, dependencies: [] }
  }

  async #fetchByNumber(subject: string, VersionNumber: number): Promise<Version> {
    if (!Number.isInteger(VersionNumber) || VersionNumber < 1) {
      throw new UserError("A version in Glue is a positive integer or 'latest'")
    }
    const input = { SchemaId: this.registry.getSchemaId(subject), SchemaVersionNumber: { VersionNumber } }
    const version = await this.#fetchVersion(
      input,
      `version ${VersionNumber} of ${this.registry.describeSchema(subject)}`,
    )
    await this.#waitUntilAvailable(subject, { SchemaVersionId: version.id, Status: version.status })
    return version
  }

  /** A version that failed its compatibility check keeps its number, so the highest version may be unusable. */
  async #fetchLatest(registry: RegistryRef, subject: string): Promise<Version> {
    const [SchemaId, resource] = [registry.getSchemaId(subject), registry.describeSchema(subject)]
    const highest = await this.#fetchVersion({ SchemaId, SchemaVersionNumber: { LatestVersion: true } }, resource)
    if (highest.status === 'AVAILABLE') return highest
    const pages = await this.#api.fetchAllPages('ListSchemaVersions', { SchemaId }, resource)
    const [latest] = pages
      .flatMap((page) => page.Schemas ?? [])
      .filter(({ Status }) => Status === 'AVAILABLE')
      .sort((a, b) => Number(b.VersionNumber) - Number(a.VersionNumber))
    if (latest !== undefined) return this.getSchemaById(latest.SchemaVersionId as string)
    if (highest.status !== 'PENDING')
      throw new UserError(`Glue has no available version of ${resource}`, { status: 404 })
    // After a 404, a Kafka producer would write without a schema.
    await this.#waitUntilAvailable(subject, { SchemaVersionId: highest.id, Status: highest.status })
    return highest
  }

  #findByDefinition(subject: string, definition: SchemaDefinition, normalize: boolean): Promise<VersionStatus> {
    checkDefinition(definition, normalize)
    const input = { SchemaId: this.registry.getSchemaId(subject), SchemaDefinition: definition.schema }
    return this.#api.callOperation('GetSchemaByDefinition', input, this.registry.describeSchema(subject))
  }

  async #findOrAddVersion(subject: string, definition: SchemaDefinition, normalize: boolean): Promise<VersionStatus> {
    const waitForNextAttempt = this.#createBackoff()
    for (;;) {
      // The lookup comes first, so that a read-only role can use a schema that is already registered.
      const existing = await this.#findByDefinition(subject, definition, normalize).catch(ignoreNotFound)
      if (existing?.Status === 'AVAILABLE' || existing?.Status === 'PENDING') return existing
      try {
        return await this.#addVersion(subject, definition)
      } catch (error) {
        // Another producer is changing the schema. The SDK does not retry this exception.
        if (getExceptionName(error) !== 'ConcurrentModificationException' || !(await waitForNextAttempt())) throw error
      }
    }
  }

  /** Returns a function that waits longer on each call. It resolves to false once `pendingTimeout` has elapsed. */
  #createBackoff(): () => Promise<boolean> {
    const deadline = performance.now() + this.#settings.pendingTimeout
    let delayMs = INITIAL_POLL_DELAY_MS
    return async () => {
      const remainingMs = deadline - performance.now()
      if (remainingMs <= 0) return false
      // The jitter separates producers that started together.
      await this.#api.waitUnlessClosed(Math.min(delayMs * (0.75 + Math.random() / 2), remainingMs))
      delayMs = Math.min(2 * delayMs, MAX_POLL_DELAY_MS)
      return true
    }
  }

  async #addVersion(subject: string, { type, schema }: SchemaDefinition): Promise<VersionStatus> {
    const resource = this.registry.describeSchema(subject)
    const input = { SchemaId: this.registry.getSchemaId(subject), SchemaDefinition: schema }
    const addVersion = () => this.#api.callOperation('RegisterSchemaVersion', input, resource)
    const added = await addVersion().catch(ignoreNotFound)
    if (added !== undefined) return added
    try {
      const naming = { RegistryId: this.registry.id, SchemaName: subject }
      const Compatibility = this.#levels.get(subject) ?? this.#settings.compatibility
      const content = { DataFormat: type, SchemaDefinition: schema, Compatibility }
      const created = await this.#api.callOperation('CreateSchema', { ...naming, ...content }, resource)
      return { SchemaVersionId: created.SchemaVersionId, Status: created.SchemaVersionStatus }
    } catch (error) {
      // Another producer created it in the meantime.
      if (getExceptionName(error) === 'AlreadyExistsException') return addVersion()
      throw error
    }
  }

  /** Glue accepts a version first and checks its compatibility afterwards. Returns its id once the check has passed. */
  async #waitUntilAvailable(subject: string, versionStatus: VersionStatus): Promise<string> {
    const id = versionStatus.SchemaVersionId as string
    const resource = `version ${id} of ${this.registry.describeSchema(subject)}`
    const { pendingTimeout } = this.#settings
    const waitForNextPoll = this.#createBackoff()
    let status = versionStatus.Status
    while (status === 'PENDING') {
      if (!(await waitForNextPoll()))
        throw new TimeoutError(`Glue was still checking ${resource} after ${pendingTimeout} ms`)
      status = (await this.#fetchVersion({ SchemaVersionId: id }, resource)).status
    }
    if (status === 'AVAILABLE') return id
    if (status !== 'FAILURE') throw new UserError(`Glue gives ${resource} the status ${status}`, { status: 404 })
    throw new UserError(`Glue gives ${resource} the status FAILURE: it is incompatible with the earlier versions`, {
      status: 409,
    })
  }
}

function checkDefinition({ schema, references, metadata, ruleSet }: SchemaDefinition, normalize: boolean): void {
  if (references !== undefined && references.length > 0) throw new UserError(NO_REFERENCES)
  if ((metadata ?? ruleSet ?? null) !== null) throw new UserError("Glue cannot store a schema's metadata or ruleSet")
  if (normalize) throw new UserError("Glue has no 'normalize' option")
  if (schema.length > MAX_DEFINITION_CHARS && [...schema].length > MAX_DEFINITION_CHARS) {
    throw new UserError(`Glue takes schemas of at most ${MAX_DEFINITION_CHARS} characters`)
  }
}
