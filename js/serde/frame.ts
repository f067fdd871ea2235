import type { SchemaId } from '../common/schema.js'
import type { Codec } from '../engine/index.js'
import type { Envelope } from '../engine/types.js'
import type { HeaderName, MessageHeaders } from './headers.js'

/** The payload types whose schema id can be in a header. */
export type KeyOrValue = 'key' | 'value'

/** The parsed schema id of a payload. Parsers overwrite one reused instance, so that parsing allocates nothing. */
export class FrameHeader {
  id: SchemaId = 0
  /** The offset of the envelope in the payload. 0 if the id is in a header. */
  start = 0
  envelope: Envelope = 'plain'
  /** The name of the Protobuf message, if a header has it. */
  messageType: string | undefined = undefined
  /** The header value that has Confluent's message indexes at offset `indexesStart`. */
  indexes: Uint8Array | undefined = undefined
  indexesStart = 0

  /** Sets `id`, `start` and `envelope`, and clears the message type. */
  set(id: SchemaId, start: number, envelope: Envelope): true {
    this.id = id
    this.start = start
    this.envelope = envelope
    this.messageType = undefined
    this.indexes = undefined
    return true
  }

  copy(): FrameHeader {
    const copy = Object.assign(new FrameHeader(), this)
    if (this.indexes !== undefined) copy.indexes = new Uint8Array(this.indexes)
    return copy
  }
}

/** The schema that a frame template names. */
export interface FramedSchema {
  /** The GUID, if the registry returned no numeric id. */
  readonly id: SchemaId
  readonly guid: string | undefined
  readonly codec: Codec
}

/** The prefix, envelope and headers of every message of one schema. */
export interface FrameTemplate {
  /** The bytes before the envelope. */
  prefix: Uint8Array
  envelope: Envelope
  /** Present if the schema id is in headers. */
  headers?: Record<string, Buffer>
}

/** The wire format of one registry's schema ids. The engine handles the envelope, which follows the id. */
export interface Frame {
  /** The headers that describe the schema of a key or a value. Encoding that payload removes the forwarded ones. */
  readonly headerNames: Readonly<Record<KeyOrValue, readonly HeaderName[]>>
  /** Returns the reason why `id` is not a valid schema id of this registry, or undefined if it is valid. */
  validateId(id: unknown): string | undefined
  /** Parses the prefix of `payload` into `header`. Returns false if the payload has no valid prefix. */
  readPrefix(payload: Uint8Array, header: FrameHeader): boolean
  /** Returns the reason why `readPrefix` returned false. */
  describeInvalidPrefix(payload: Uint8Array): string
  /** Parses the schema id in `headers` into `header`. Returns false if there is none, and throws if it is malformed. */
  readHeaders(headers: MessageHeaders, payloadType: KeyOrValue, header: FrameHeader): boolean
  /** `messageType` is the full name of a Protobuf message. With no `payloadType`, the id must be in the payload. */
  createTemplate(
    schema: FramedSchema,
    messageType: string | undefined,
    payloadType: KeyOrValue | undefined,
  ): FrameTemplate
}

/** Parses the schema id in `headers`, or else in the prefix of `payload`, into `header`. Returns false if there is none. */
export function readSchemaId(
  frame: Frame,
  payload: Uint8Array,
  headers: MessageHeaders | null | undefined,
  payloadType: KeyOrValue,
  header: FrameHeader,
): boolean {
  return (headers && frame.readHeaders(headers, payloadType, header)) || frame.readPrefix(payload, header)
}

/** The `headerNames` of a frame that uses no headers. */
export const NO_HEADERS: Frame['headerNames'] = { key: [], value: [] }

/** The template of a bare body. */
export const NO_FRAME: FrameTemplate = { prefix: new Uint8Array(), envelope: 'plain' }

/** Reads a signed big-endian 32-bit integer from any `Uint8Array`. */
export function readInt32BE(bytes: Uint8Array, offset: number): number {
  return (bytes[offset] << 24) | (bytes[offset + 1] << 16) | (bytes[offset + 2] << 8) | bytes[offset + 3]
}

export function describeShortPayload(payload: Uint8Array, prefixLength: number): string {
  return `the payload is too short: its frame takes ${prefixLength} bytes, and it has ${payload.length}`
}

/** Describes a payload whose first byte is not the `expected` magic byte, and names the format that it may have. */
export function describeMagicByte(payload: Uint8Array, expected: string): string {
  if (payload.length === 0) return 'the payload is empty'
  const magicByte = payload[0]
  const mismatch = `the payload starts with magic byte ${magicByte}, not ${expected}`
  if (magicByte === 3) return `${mismatch}; 3 starts an AWS Glue frame, which GlueSchemaRegistry reads`
  if (magicByte === 0) return `${mismatch}; 0 starts Confluent and Apicurio frames`
  return `${mismatch}; it has no schema id, or the id is in its headers`
}
