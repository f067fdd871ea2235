import { AsyncCache } from '../common/async-cache.js'
import { UserError } from '../common/errors.js'
import { checkOptions, NON_EMPTY_STRING, OBJECT } from '../common/validation.js'
import { BaseRegistry } from '../registry/base.js'
import { CACHE_OPTIONS } from '../serde/options.js'
import { type Dialect, getDialect } from './registries.js'
import { createTable, describeTable, type TableSource } from './tables.js'
import type { CatalogOptions, DdlOptions, Table, TableOptions } from './types.js'

export type * from './types.js'

type TableCall<Options> = [first: string | undefined, second?: string | Options, third?: Options]

/**
 * A registry as a Flink SQL catalog. Databases are Confluent contexts, Apicurio groups or Glue registries, and tables
 * are the latest versions of their subjects, artifacts or schemas.
 */
export class SchemaCatalog {
  /** The database of calls that name none. */
  readonly defaultDatabase: string
  readonly #registry: BaseRegistry
  readonly #dialect: Dialect
  readonly #responses: AsyncCache<unknown>

  constructor(registry: BaseRegistry, options: CatalogOptions = {}) {
    if (!(registry instanceof BaseRegistry)) {
      throw new UserError('A catalog needs a ConfluentSchemaRegistry, an ApicurioRegistry or a GlueSchemaRegistry')
    }
    checkOptions(options, { defaultDatabase: NON_EMPTY_STRING, cache: OBJECT })
    checkOptions(options.cache ?? {}, CACHE_OPTIONS, [], 'cache.')
    this.#registry = registry
    this.#dialect = getDialect(registry)
    const { serde } = registry.readers
    const { ttl = serde.cacheTtlMs, max = serde.maxCacheSize } = options.cache ?? {}
    this.#responses = new AsyncCache({ maxSize: max, ttlMs: ttl === 0 ? undefined : ttl })
    this.defaultDatabase = options.defaultDatabase ?? this.#dialect.defaultDatabase
  }

  /** Every database, sorted. */
  async listDatabases(): Promise<string[]> {
    const groups = await this.#loadCached([], () => this.#registry.source.listGroups())
    return groups.map(this.#dialect.getDatabaseName).sort()
  }

  /** Every table of a database, sorted. */
  async listTables(database?: string): Promise<string[]> {
    const group = this.#getGroup(database)
    return (await this.#loadCached([group], () => this.#registry.source.listSubjects(group))).toSorted()
  }

  /** A table's columns, in the types that say what the schema means. */
  getTable(name: string, options?: TableOptions): Promise<Table>
  getTable(database: string | undefined, name: string, options?: TableOptions): Promise<Table>
  async getTable(...call: TableCall<TableOptions>): Promise<Table> {
    const { source, options } = await this.#loadTable(call)
    return describeTable(source, options)
  }

  /** A `CREATE TABLE` that reads the table's topic. Comment lines before the statement list Flink's limitations. */
  toDDL(name: string, options?: DdlOptions): Promise<string>
  toDDL(database: string | undefined, name: string, options?: DdlOptions): Promise<string>
  async toDDL(...call: TableCall<DdlOptions>): Promise<string> {
    const { group, source, options } = await this.#loadTable(call)
    return createTable(source, this.#dialect.getFraming(group, source.codec), options)
  }

  /** Clears the cached listings and tables, so that the next calls query the registry. */
  clearCache(): void {
    this.#responses.clear()
    this.#registry.source.clearCache()
  }

  #loadCached<T>(key: readonly string[], fetchValue: () => Promise<T>): Promise<T> {
    return this.#responses.load(JSON.stringify(key), fetchValue) as Promise<T>
  }

  #getGroup(database = this.defaultDatabase): string {
    return this.#dialect.getGroupName(checkName('database', database))
  }

  async #loadTable<Options>([first, second, third]: TableCall<Options>) {
    const [database, table, options] = typeof second === 'string' ? [first, second, third] : [undefined, first, second]
    const [group, name] = [this.#getGroup(database), checkName('table', table)]
    const source = await this.#loadCached([group, name], async (): Promise<TableSource> => {
      const registered = await this.#registry.source.getLatestInGroup(group, name)
      return { name, codec: this.#registry.engine.compile(registered, registered.id), comment: registered.description }
    })
    return { group, source, options }
  }
}

function checkName(kind: string, name: unknown): string {
  if (typeof name === 'string' && name !== '') return name
  throw new UserError(`A ${kind}'s name must be a non-empty string`)
}
