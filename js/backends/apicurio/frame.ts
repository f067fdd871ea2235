import { DecodeError, UserError } from '../../common/errors.js'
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
import { equalBytes, HeaderName, type MessageHeaders } from '../../serde/headers.js'

/** Which of Apicurio's two ids a frame contains. The payload does not identify the kind. */
export type IdKind = 'contentId' | 'globalId'

/** How an Apicurio frame is written and read. */
export interface ApicurioFraming {
  useId: IdKind
  idBytes: 4 | 8
  inHeaders: boolean
  /** Whether a Protobuf body has a `Ref` before it even when headers name its message, as from Apicurio 3 on. */
  refWithHeaders: boolean
}

const MAGIC = 0
const HEADER_ID_LENGTH = 8
const JSON_ENCODING = Buffer.from('JSON')
const STRING_ID = /^(contentId|globalId):[1-9]\d*$/

/** The names of the headers that describe a message's key or its value. */
class ApicurioHeaderNames {
  readonly contentId: HeaderName
  readonly globalId: HeaderName
  readonly artifactId: HeaderName
  readonly encoding: HeaderName
  readonly messageType: HeaderName
  readonly all: HeaderName[]

  constructor(payloadType: KeyOrValue) {
    const createName = (name: string) => new HeaderName(`apicurio.${payloadType}.${name}`)
    this.contentId = createName('contentId')
    this.globalId = createName('globalId')
    this.artifactId = createName('artifactId')
    this.encoding = createName('encoding')
    this.messageType = new HeaderName(payloadType === 'key' ? 'apicurio.protobuf.type.key' : 'apicurio.protobuf.type')
    const ignored = ['contentHash', 'groupId', 'version', 'msgType'].map(createName)
    this.all = [this.contentId, this.globalId, this.artifactId, this.encoding, this.messageType, ...ignored]
  }
}

const KEY_HEADERS = new ApicurioHeaderNames('key')
const VALUE_HEADERS = new ApicurioHeaderNames('value')

/**
 * `00` and an id of 4 or 8 bytes, or an 8-byte id in a header. A header's name identifies the kind of id,
 * so the kind other than `useId` is read too, as a string id such as `globalId:7`.
 */
export class ApicurioFrame implements Frame {
  readonly headerNames = { key: KEY_HEADERS.all, value: VALUE_HEADERS.all }
  readonly #framing: ApicurioFraming
  readonly #otherKind: IdKind
  #lastStringId = { id: 0, text: '' }
  #lastType = { bytes: new Uint8Array(), name: '' }

  constructor(framing: ApicurioFraming) {
    this.#framing = framing
    this.#otherKind = framing.useId === 'contentId' ? 'globalId' : 'contentId'
  }

  validateId(id: unknown): string | undefined {
    if (typeof id === 'string' ? STRING_ID.test(id) : Number.isSafeInteger(id) && (id as number) > 0) return undefined
    return `a ${this.#framing.useId} is a positive integer`
  }

  readPrefix(payload: Uint8Array, frameHeader: FrameHeader): boolean {
    const { idBytes } = this.#framing
    if (payload.length <= idBytes || payload[0] !== MAGIC) return false
    const id = idBytes === 4 ? readInt32BE(payload, 1) : readInt64BE(payload, 1)
    return id > 0 && frameHeader.set(id, idBytes + 1, 'apicurio')
  }

  describeInvalidPrefix(payload: Uint8Array): string {
    const { idBytes } = this.#framing
    if (payload[0] !== MAGIC) return describeMagicByte(payload, '0')
    if (payload.length <= idBytes) return describeShortPayload(payload, idBytes + 1)
    return `the payload does not start with a ${idBytes}-byte schema id; if its producer writes ${12 - idBytes}, set idBytes: ${12 - idBytes}`
  }

  readHeaders(headers: MessageHeaders, payloadType: KeyOrValue, frameHeader: FrameHeader): boolean {
    const names = payloadType === 'key' ? KEY_HEADERS : VALUE_HEADERS
    const { useId, refWithHeaders } = this.#framing
    const useIdHeader = names[useId].getLastValue(headers)
    const header = useIdHeader ?? names[this.#otherKind].getLastValue(headers)
    if (header === undefined) {
      if (names.artifactId.getLastValue(headers) === undefined) return false
      throw new DecodeError(`The ${names.artifactId.text} header names an artifact, but no id, which is needed`)
    }
    const id = header.length === HEADER_ID_LENGTH ? readInt64BE(header, 0) : 0
    if (id <= 0)
      throw new DecodeError(
        `The ${names[useIdHeader ? useId : this.#otherKind].text} header does not contain an 8-byte schema id`,
      )

    const encoding = names.encoding.getLastValue(headers)
    if (encoding !== undefined && equalBytes(encoding, JSON_ENCODING)) {
      throw new DecodeError(`The ${payloadType} is in Avro's JSON encoding, and only the binary one is supported`)
    }
    frameHeader.set(useIdHeader === undefined ? this.#getStringId(id) : id, 0, refWithHeaders ? 'apicurio' : 'plain')
    const messageType = names.messageType.getLastValue(headers)
    if (messageType !== undefined) frameHeader.messageType = this.#decodeTypeName(messageType)
    return true
  }

  createTemplate(
    schema: FramedSchema,
    messageType: string | undefined,
    payloadType: KeyOrValue | undefined,
  ): FrameTemplate {
    const { useId, idBytes, inHeaders, refWithHeaders } = this.#framing
    if (typeof schema.id !== 'number') throw new UserError(`Cannot write with ${schema.id}, since useId is '${useId}'`)
    const id = Buffer.alloc(HEADER_ID_LENGTH)
    id.writeBigInt64BE(BigInt(schema.id))
    if (!inHeaders || payloadType === undefined) {
      if (idBytes === 4 && (schema.id | 0) !== schema.id) throw new UserError(`Schema id ${schema.id} needs idBytes: 8`)
      return { prefix: Buffer.concat([Buffer.of(MAGIC), id.subarray(-idBytes)]), envelope: 'apicurio' }
    }
    const names = payloadType === 'key' ? KEY_HEADERS : VALUE_HEADERS
    const headers: Record<string, Buffer> = { [names[useId].text]: id }
    if (schema.codec.type === 'AVRO') headers[names.encoding.text] = Buffer.from('BINARY')
    if (messageType !== undefined)
      headers[names.messageType.text] = Buffer.from(getHeaderTypeName(messageType, schema.codec.messageTypes))
    return { prefix: Buffer.alloc(0), envelope: refWithHeaders ? 'apicurio' : 'plain', headers }
  }

  #getStringId(id: number): string {
    if (id !== this.#lastStringId.id) this.#lastStringId = { id, text: `${this.#otherKind}:${id}` }
    return this.#lastStringId.text
  }

  #decodeTypeName(bytes: Uint8Array): string {
    if (!equalBytes(bytes, this.#lastType.bytes))
      this.#lastType = { bytes: new Uint8Array(bytes), name: Buffer.from(bytes).toString() }
    return this.#lastType.name
  }
}

/** Returns 0 for a value that is negative or above 2^53, which no registry assigns. */
function readInt64BE(bytes: Uint8Array, offset: number): number {
  const high = readInt32BE(bytes, offset)
  const low = readInt32BE(bytes, offset + 4)
  if (high === 0 && low >= 0) return low
  return high < 0 || high >= 2 ** 21 ? 0 : high * 2 ** 32 + (low >>> 0)
}

/** Returns a top-level message's simple name, as Apicurio's serializers write it, or a nested message's full name. */
function getHeaderTypeName(fullName: string, messageTypes: readonly string[]): string {
  const dot = fullName.lastIndexOf('.')
  return dot >= 0 && messageTypes.includes(fullName.slice(0, dot)) ? fullName : fullName.slice(dot + 1)
}
