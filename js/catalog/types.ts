/** One field of a schema's root. */
export interface Column {
  /** As the schema spells it. */
  name: string
  /** The Flink SQL type, such as `ARRAY<INT NOT NULL>`, without the column's own `NOT NULL`. */
  type: string
  nullable: boolean
  comment?: string
}

/** A schema as a Flink table. */
export interface Table {
  columns: Column[]
  /** The registry's description of the schema, or else the schema's own. */
  comment?: string
}

/** Options of a `SchemaCatalog`. */
export interface CatalogOptions {
  /** The database of calls that name none. Default: the registry's own group or Glue registry, or else `'default'`. */
  defaultDatabase?: string
  cache?: {
    /** Milliseconds for which listings and tables are trusted. Default: the registry's `cache.ttl`. */
    ttl?: number
    /** Listings and tables to keep. Default: the registry's `cache.max`. */
    max?: number
  }
}

/** Options of `getTable`. */
export interface TableOptions {
  /** The full name of the Protobuf message. Default: the first in the schema. */
  messageType?: string
}

/** Options of `toDDL`. */
export interface DdlOptions extends TableOptions {
  /** Default: the table's name without `-value` or `-key`. */
  topic?: string
  /** Default `'localhost:9092'`. */
  bootstrapServers?: string | readonly string[]
  /** The name in `CREATE TABLE`. Default: the table's name in the catalog. */
  tableName?: string
  /** Where Flink finds the Confluent API, if not at the registry's own URL. */
  registryUrl?: string
  /** A format to use in place of the matching one, such as one of your own where Flink has none. */
  format?: string
  /**
   * Includes the unsigned Protobuf integers of arrays and maps, which Flink reads as negative from 2^31 or 2^63.
   * Default: they are left out.
   */
  signedItems?: boolean
  /** More entries for the `WITH` clause. They replace generated ones. */
  options?: Record<string, string>
}
