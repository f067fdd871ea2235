import { DecodeError } from '../../common/errors.js'
import {
  describeMagicByte,
  describeShortPayload,
  type Frame,
  type FramedSchema,
  type FrameHeader,
  type FrameTemplate,
  type KeyOrValue,
  readInt32BE,
} from '../../serde/frame.js'
import { HeaderName, type MessageHeaders } from '../../serde/headers.js'
import { isUuid, UuidReader, uuidToBytes } from '../../serde/uuid.js'

const ID_MAGIC = 0
const GUID_MAGIC = 1
const ID_LENGTH = 5
const GUID_LENGTH = 17
const KEY_HEADER = new HeaderName('__key_schema_id')
const VALUE_HEADER = new HeaderName('__value_schema_id')

/** `00` and a 32-bit id, or `01` and a GUID; either may start the payload or fill a header. */
export class ConfluentFrame implements Frame {
  readonly headerNames = { key: [KEY_HEADER], value: [VALUE_HEADER] }
  readonly #guids = new UuidReader()
  readonly #inHeaders: boolean
  readonly #writesIndexes: boolean

  constructor(inHeaders: boolean, writesIndexes: boolean) {
    this.#inHeaders = inHeaders
    this.#writesIndexes = writesIndexes
  }

  validateId(id: unknown): string | undefined {
    if (isUuid(id) || (typeof id === 'number' && id > 0 && (id | 0) === id)) return undefined
    return 'a schema id is a positive 32-bit integer or a GUID'
  }

  readPrefix(payload: Uint8Array, frameHeader: FrameHeader): boolean {
    if (payload.length < ID_LENGTH) return false
    if (payload[0] === ID_MAGIC) {
      // No schema has id 0, which is what the start of a small 64-bit integer looks like.
      const id = readInt32BE(payload, 1)
      return id > 0 && frameHeader.set(id, ID_LENGTH, 'confluent')
    }
    if (payload[0] !== GUID_MAGIC || payload.length < GUID_LENGTH) return false
    return frameHeader.set(this.#guids.read(payload, 1), GUID_LENGTH, 'confluent')
  }

  describeInvalidPrefix(payload: Uint8Array): string {
    if (payload[0] !== ID_MAGIC && payload[0] !== GUID_MAGIC) return describeMagicByte(payload, '0')
    const prefixLength = payload[0] === ID_MAGIC ? ID_LENGTH : GUID_LENGTH
    if (payload.length < prefixLength) return describeShortPayload(payload, prefixLength)
    return `the payload names schema ${readInt32BE(payload, 1)}, but ids start at 1`
  }

  readHeaders(headers: MessageHeaders, payloadType: KeyOrValue, frameHeader: FrameHeader): boolean {
    const name = payloadType === 'key' ? KEY_HEADER : VALUE_HEADER
    const header = name.getLastValue(headers)
    if (header === undefined) return false
    if (!this.readPrefix(header, frameHeader))
      throw new DecodeError(`The ${name.text} header contains neither a schema id nor a GUID`)
    if (header.length > frameHeader.start) {
      frameHeader.indexes = header
      frameHeader.indexesStart = frameHeader.start
    }
    frameHeader.start = 0
    frameHeader.envelope = 'confluent-bare'
    return true
  }

  createTemplate(
    schema: FramedSchema,
    messageType: string | undefined,
    payloadType: KeyOrValue | undefined,
  ): FrameTemplate {
    if (!this.#inHeaders || payloadType === undefined) {
      return { prefix: encodeSchemaId(schema.id), envelope: this.#writesIndexes ? 'confluent' : 'confluent-bare' }
    }
    // If the registry has no GUIDs, the header contains the numeric id, which readers also accept.
    const header = Buffer.concat([
      encodeSchemaId(schema.guid ?? schema.id),
      schema.codec.encodeMessageIndexes(messageType),
    ])
    return {
      prefix: Buffer.alloc(0),
      envelope: 'confluent-bare',
      headers: { [this.headerNames[payloadType][0].text]: header },
    }
  }
}

function encodeSchemaId(id: number | string): Buffer {
  if (typeof id === 'string') return Buffer.concat([Buffer.of(GUID_MAGIC), uuidToBytes(id)])
  const block = Buffer.alloc(ID_LENGTH)
  block.writeInt32BE(id, 1)
  return block
}
