import type { SchemaValidationError, SchemawireError, ValidationIssue } from '../common/errors.js'
import type { LogicalTypeConverters } from './logical/converter.js'

export type { LogicalTypeAttributes, LogicalTypeCodec, LogicalTypeConverters } from './logical/converter.js'

/** Input that exceeds one of these limits is rejected immediately. */
export interface Limits {
  /** Bytes in one message, after decompression. Default 64 MiB. */
  messageBytes: number
  /** Levels of nesting. Default 256. */
  depth: number
  /** Values in one message. Default 16,777,216. */
  slots: number
  /** Array items that take no bytes on the wire, such as nulls, in one message. Default 1,048,576. */
  zeroWidthItems: number
  /** Bytes in one schema. Default 16 MiB. */
  schemaBytes: number
}

/** The options that determine the JavaScript representation of values. */
export interface ValueOptions {
  /** How 64-bit integers decode. `'auto'`, the default, gives a number when that is exact and a bigint otherwise. */
  int64?: 'auto' | 'bigint' | 'string'
  /** `true` gives Dates, decimal strings and the like; `'temporal'` uses Temporal objects; an object adds converters. */
  logicalTypes?: boolean | 'temporal' | LogicalTypeConverters
  /** Converts the dates, times, decimals and JSON of Kafka Connect and Debezium. Default false. */
  connectTypes?: boolean
  /** How Protobuf enums decode. Default `'number'`. */
  enums?: 'number' | 'string'
  /** Keeps Protobuf field names as the `.proto` file spells them. Default false: camelCase. */
  keepCase?: boolean
  /** `'protobuf-es'` decodes Protobuf to the message objects of @bufbuild/protobuf. Default `'plain'`. */
  protobufObjects?: 'plain' | 'protobuf-es'
  /** Adds the full name of its type to each decoded message as `$typeName`, which encoding accepts. Default false. */
  typeNames?: boolean
  /** Refuses Avro and Protobuf values with a property that the schema lacks. Default true. */
  strict?: boolean
  /** Ignores bytes after an Avro value, as Java does. Default false. */
  allowTrailingBytes?: boolean
  /** Decodes invalid UTF-8 in Avro and Protobuf strings to U+FFFD, as Java does. Default false. */
  replaceInvalidUtf8?: boolean
  /** Validates JSON before it is sent. Default true. */
  jsonValidateSend?: boolean
  /** Validates JSON when it is received. Default true. Java's default is false. */
  jsonValidateReceive?: boolean
  /** The draft of a JSON Schema that has no `$schema`. Default '2020-12'. Java's default is '07'. */
  jsonDefaultDraft?: '04' | '06' | '07' | '2019-09' | '2020-12'
  /** AJV's options. Those that the native validator lacks hand validation to the `ajv` package. */
  jsonAjvOptions?: Record<string, unknown>
  limits?: Partial<Limits>
  /** @internal Selects the fields that hold ciphertext, to which no converter applies. */
  encryptedFields?: { tags: string[]; metadataTags: Record<string, string[]> }
}

/**
 * What stands between a frame's schema id and the datum.
 * - `confluent`: Protobuf message indexes (optional on reading), and no length before a root Avro `bytes`.
 * - `confluent-bare`: the same without indexes, for when they travel in a header or are turned off.
 * - `apicurio`: the Protobuf `Ref` (optional on reading).
 * - `glue`, `glue-zlib`: Glue's message index; the second compresses it and the datum.
 * - `plain`: nothing.
 */
export type Envelope = 'confluent' | 'confluent-bare' | 'apicurio' | 'glue' | 'glue-zlib' | 'plain'

/** Writes values of one schema and message type behind one frame prefix. */
export interface Encoder {
  encode(value: unknown): Buffer
  /** Null and undefined values give null. A thrown error has the `index` of its value. */
  encodeBatch(values: readonly unknown[]): (Buffer | null)[]
  validate(value: unknown): ValidationIssue[]
}

/** Reads bodies that were written with one schema. */
export interface Decoder {
  /** False if `decode` never runs a function from the options, such as a logical type converter. */
  readonly callsUserCode?: boolean
  /** `start` is where the envelope begins, after the frame's schema id. */
  decode(bytes: Uint8Array, start: number): unknown
  /** Returns the full name of the Protobuf message that the envelope names, or of the default message. */
  readMessageType(bytes: Uint8Array, start: number): string | undefined
}

/** Called for each message of a batch that fails. Its return value becomes the result at `index`. It may throw. */
export type OnBatchError = (error: SchemawireError | SchemaValidationError, index: number) => unknown
