import {
  describeMagicByte,
  describeShortPayload,
  type Frame,
  type FramedSchema,
  type FrameHeader,
  type FrameTemplate,
  NO_HEADERS,
} from '../../serde/frame.js'
import { isUuid, UuidReader, uuidToBytes } from '../../serde/uuid.js'

const MAGIC = 3
const PLAIN = 0
const ZLIB = 5
const UUID_START = 2
const PREFIX_LENGTH = 18

/** `03`, a byte for the compression, and the UUID of a schema version. */
export class GlueFrame implements Frame {
  readonly headerNames = NO_HEADERS
  readonly #uuids = new UuidReader()
  readonly #compresses: boolean

  constructor(compresses: boolean) {
    this.#compresses = compresses
  }

  validateId(id: unknown): string | undefined {
    return isUuid(id) ? undefined : 'a Glue schema id is the UUID of a schema version'
  }

  readPrefix(payload: Uint8Array, frameHeader: FrameHeader): boolean {
    if (payload.length < PREFIX_LENGTH || payload[0] !== MAGIC) return false
    const compression = payload[1]
    if (compression !== PLAIN && compression !== ZLIB) return false
    return frameHeader.set(
      this.#uuids.read(payload, UUID_START),
      PREFIX_LENGTH,
      compression === ZLIB ? 'glue-zlib' : 'glue',
    )
  }

  describeInvalidPrefix(payload: Uint8Array): string {
    if (payload[0] !== MAGIC) return describeMagicByte(payload, String(MAGIC))
    if (payload.length < PREFIX_LENGTH) return describeShortPayload(payload, PREFIX_LENGTH)
    return `the frame's compression byte is ${payload[1]}, not ${PLAIN} (none) or ${ZLIB} (zlib)`
  }

  readHeaders(): boolean {
    return false
  }

  createTemplate({ id }: Pick<FramedSchema, 'id'>): FrameTemplate {
    const prefix = Buffer.concat([Buffer.of(MAGIC, this.#compresses ? ZLIB : PLAIN), uuidToBytes(id as string)])
    return { prefix, envelope: this.#compresses ? 'glue-zlib' : 'glue' }
  }
}
