import { isUtf8 } from 'node:buffer'
import { inflateSync } from 'node:zlib'
import { DecodeError, UserError } from '../../common/errors.js'
import type { SchemaType } from '../../common/schema.js'
import { Engine } from '../../engine/index.js'
import { NEEDS_LOAD } from '../../serde/deserializer.js'
import { EncodeCalls, getTopic } from '../../serde/encode-calls.js'
import { type Frame, FrameHeader, readSchemaId } from '../../serde/frame.js'
import { createFrame, extractDatum } from '../../serde/frame-calls.js'
import type { ReaderResolver } from '../../serde/reader-resolver.js'
import { SchemalessJson } from '../../serde/schemaless-json.js'
import type { Serializer } from '../../serde/serializer.js'
import { ValueSnapshot } from '../../serde/snapshot.js'
import type { Target } from '../../serde/types.js'
import type { WriterResolver } from '../../serde/writer-resolver.js'
import { createTooLargeError, MAX_REQUEST_BYTES, type Payload } from './entry.js'
import { FRAMES, getCachedTemplate, loadTemplate } from './frame-templates.js'
import type { RegistryLink } from './link.js'
import type { BusEvent, ContentType, DataEvent, SchemaEvent } from './types.js'

const JSON_TYPE = 'application/json'
const OPAQUE = 'application/octet-stream'
const CONTENT_TYPES: Record<SchemaType, ContentType> = {
  AVRO: 'application/avro',
  PROTOBUF: 'application/protobuf',
  JSON: JSON_TYPE,
}
const ALL_TYPES: readonly string[] = [...Object.values(CONTENT_TYPES), OPAQUE]
const ATTRIBUTES = ['metadata', 'deduplicationId', 'eventGroupId']
const DATA_PROPERTIES = ['data', 'contentType', 'headers', 'topic', ...ATTRIBUTES]
const VALUE_PROPERTIES = ['target', 'value', ...ATTRIBUTES]

/** @internal The resolvers of a registry object. */
export interface EventRegistry {
  writers: WriterResolver
  readers: ReaderResolver
}

/** @internal Turns events into the data and content type that EventBridge takes. */
export class Payloads {
  readonly #registry: EventRegistry | undefined
  readonly #encodeCalls: EncodeCalls | undefined
  readonly #frames: Frame[]
  readonly #json = new SchemalessJson(new Engine({}))
  /** The serializer for EventBridge's frame, by the serializer for Kafka's frame. */
  readonly #serializers = new WeakMap<Serializer, Serializer>()

  constructor(registry: EventRegistry | undefined, kind: RegistryLink['kind']) {
    this.#registry = registry
    this.#encodeCalls = registry && new EncodeCalls(registry.writers)
    this.#frames = registry ? [registry.readers.serde.frame] : kind ? [FRAMES[kind]] : Object.values(FRAMES)
  }

  encodeEvent(event: BusEvent): Payload | Promise<Payload> {
    const properties = 'data' in event ? DATA_PROPERTIES : VALUE_PROPERTIES
    const unknown = Object.entries(event).find(([name, value]) => value !== undefined && !properties.includes(name))
    if (unknown !== undefined) throw new UserError(`An event takes ${properties.join(', ')}, but not '${unknown[0]}'`)
    if ('data' in event) return this.#convertData(event)
    if (event.value === null || event.value === undefined) {
      throw new UserError('An event needs a value or data: EventBridge has no tombstones')
    }
    if ('target' in event) return this.#encodeValue(event)
    if (ArrayBuffer.isView(event.value)) throw new UserError("An event takes bytes as its 'data', not as its 'value'")
    return { data: this.#json.stringifyValue(event.value), contentType: JSON_TYPE }
  }

  #encodeValue({ target, value }: SchemaEvent): Payload | Promise<Payload> {
    const calls = this.#encodeCalls
    if (calls === undefined) throw new UserError("An event with a target needs the option 'registry'")
    const kafkaSerializer = calls.getCached(target, value, true)
    const serializer = kafkaSerializer && this.#getSerializer(calls.writers, kafkaSerializer)
    return serializer?.isReady()
      ? toPayload(serializer, value, getTopic(target))
      : this.#loadAndEncode(calls, target, value)
  }

  async #loadAndEncode(calls: EncodeCalls, target: Target, value: unknown): Promise<Payload> {
    const topic = getTopic(target)
    const snapshot = new ValueSnapshot(value)
    const kafkaSerializer = await calls.load(target, value, true)
    await loadTemplate(calls.writers.serde, kafkaSerializer.schema)
    const serializer = this.#getSerializer(calls.writers, kafkaSerializer) as Serializer
    if (!serializer.isReady()) await serializer.load()
    return toPayload(serializer, snapshot.getValue(), topic)
  }

  #getSerializer(writers: WriterResolver, kafkaSerializer: Serializer): Serializer | undefined {
    if (hasOpaqueBody(kafkaSerializer.spec)) {
      assertIdInPayload(kafkaSerializer.headers === undefined)
      return kafkaSerializer
    }
    const template = getCachedTemplate(writers.serde, kafkaSerializer.schema)
    return (
      template &&
      this.#serializers.getOrInsertComputed(kafkaSerializer, () =>
        writers.createWithTemplate(kafkaSerializer, template),
      )
    )
  }

  #convertData({ data, contentType, headers, topic }: DataEvent): Payload | Promise<Payload> {
    if (contentType !== undefined && !ALL_TYPES.includes(contentType)) {
      throw new UserError(`An event's contentType must be one of ${ALL_TYPES.join(', ')}`)
    }
    if (typeof data === 'string' ? contentType !== JSON_TYPE && contentType !== OPAQUE : !ArrayBuffer.isView(data)) {
      throw new UserError(`An event's data must be bytes, or a string with the contentType ${JSON_TYPE} or ${OPAQUE}`)
    }
    // The bytes are copied, because the caller may reuse its buffer while the event is queued.
    const bytes = typeof data === 'string' ? Buffer.from(data) : Buffer.copyBytesFrom(data)
    if (contentType === OPAQUE) return { data: bytes, contentType }

    const header = new FrameHeader()
    const isFramed = this.#frames.some((frame) => readSchemaId(frame, bytes, headers, 'value', header))
    if (isFramed && this.#registry) return convertFrame(this.#registry.readers, bytes, header, contentType, topic)
    if (
      contentType === undefined &&
      (isFramed || Object.values(FRAMES).some((frame) => frame.readPrefix(bytes, header)))
    ) {
      throw new UserError(
        "The event's data starts like a schema frame: give it a contentType, or the publisher its registry",
      )
    }
    if (contentType === undefined) return { data: bytes, contentType: OPAQUE }
    if (isFramed) return convertUncheckedFrame(bytes, header, contentType)
    if (contentType === JSON_TYPE) return { data: checkJson(bytes), contentType }
    throw new DecodeError(`${contentType} needs a frame, but ${this.#frames[0].describeInvalidPrefix(bytes)}`)
  }
}

/** Validates the value of a Kafka message against its schema, and converts it to EventBridge's frame format. */
async function convertFrame(
  readers: ReaderResolver,
  bytes: Buffer,
  header: FrameHeader,
  declaredType: ContentType | undefined,
  topic: string | undefined,
): Promise<Payload> {
  const deserializer = await readers.load(bytes, header, { payloadType: 'value', topic })
  const { schema } = deserializer
  const contentType = getContentType(deserializer.spec)
  if (declaredType !== undefined && declaredType !== contentType) {
    throw new UserError(`The event is declared as ${declaredType}, but its schema makes it ${contentType}`)
  }
  // A payload that fails to decode here would also fail in EventBridge.
  if (deserializer.tryDeserialize(bytes, topic) === NEEDS_LOAD) await deserializer.loadAndDeserialize(bytes, topic)
  if (contentType === OPAQUE) {
    assertIdInPayload(header.start > 0)
    return { data: bytes, contentType }
  }
  const { messageType, body } = extractDatum(schema, bytes, header, deserializer.spec.messageType)
  return { data: createFrame(schema, await loadTemplate(readers.serde, schema), messageType, body), contentType }
}

type SerdeSpec = Pick<Serializer['spec'], 'serde' | 'schema'>

function hasOpaqueBody({ serde, schema }: SerdeSpec): boolean {
  return serde.factory.hasOpaqueBody(serde, schema)
}

/** EventBridge cannot parse an encrypted body, so that body is sent as opaque bytes in its Kafka frame. */
function getContentType(spec: SerdeSpec): ContentType {
  return hasOpaqueBody(spec) ? OPAQUE : CONTENT_TYPES[spec.schema.codec.type]
}

function assertIdInPayload(hasIdInPayload: boolean): void {
  if (!hasIdInPayload)
    throw new UserError('An event with an encrypted payload needs its schema id in the payload, not in a header')
}

function toPayload(serializer: Serializer, value: unknown, topic: string | undefined): Payload {
  return { data: serializer.serialize(value, topic), contentType: getContentType(serializer.spec) }
}

/** Converts a frame to the declared `contentType`, for a publisher that has no registry. */
function convertUncheckedFrame(bytes: Buffer, header: FrameHeader, contentType: ContentType): Payload {
  if (contentType === JSON_TYPE) return { data: checkJson(extractBody(bytes, header)), contentType }
  if (header.envelope === 'confluent' && typeof header.id === 'number') return { data: bytes, contentType }
  if (!header.envelope.startsWith('glue')) {
    throw new UserError(
      "The event names its schema by a GUID or in a header: converting its frame needs the option 'registry'",
    )
  }
  return {
    data: Buffer.concat([FRAMES.glue.createTemplate({ id: header.id }).prefix, extractBody(bytes, header)]),
    contentType,
  }
}

function extractBody(bytes: Buffer, { start, envelope }: FrameHeader): Buffer {
  if (envelope !== 'glue-zlib') return bytes.subarray(start)
  try {
    return inflateSync(bytes.subarray(start), { maxOutputLength: MAX_REQUEST_BYTES })
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') throw createTooLargeError()
    throw new DecodeError("The event's data is not a valid zlib stream", { offset: start, cause })
  }
}

function checkJson(bytes: Buffer): Buffer {
  if (bytes.length > MAX_REQUEST_BYTES) throw createTooLargeError()
  try {
    JSON.parse(bytes.toString())
    if (isUtf8(bytes)) return bytes
  } catch {
    // The message of the parser's error quotes the payload.
  }
  throw new DecodeError(`The event's data is not JSON in UTF-8, with no byte order mark, as ${JSON_TYPE} requires`)
}
