import { inflateSync } from 'node:zlib'
import { isNotFound, isUnsupportedRoute } from '../../common/not-found.js'
import { restoreDigits } from '../../engine/rules/exact-numbers.js'
import type { BaseRegistry } from '../../registry/base.js'
import type { Deserializer } from '../../serde/deserializer.js'
import { FrameHeader, type KeyOrValue, readSchemaId } from '../../serde/frame.js'
import type { MessageHeaders } from '../../serde/headers.js'
import type { LoadedSchema } from '../../serde/loaded-schema.js'
import { DecodeFailure } from '../../serde/types.js'
import { wrapFramedNull } from './framed-null.js'
import { createJsonConverter, hasJsonConversions, TO_JSON } from './json-form.js'
import { JsonLinesCodec } from './json-lines.js'
import { transformItems } from './outcomes.js'

type FrameContext = { payloadType: KeyOrValue; topic: string | undefined }
type FrameOptions = { topic?: string; isKey?: boolean; headers?: MessageHeaders[] }

const VALUE_CONTEXT: FrameContext = { payloadType: 'value', topic: undefined }
const TEXT_DECODER = new TextDecoder()
const LINE_BREAKS = /[\r\n]/g

/** Decodes frames to lines of JSON. */
export class FrameReader {
  readonly #registry: BaseRegistry
  readonly #json = new JsonLinesCodec()
  readonly #header = new FrameHeader()
  readonly #converters = new WeakMap<LoadedSchema, Map<string | undefined, (value: unknown) => unknown>>()

  constructor(registry: BaseRegistry) {
    this.#registry = registry
  }

  /** Returns for each frame its JSON, null for a tombstone, or its error. */
  async decodeToLines(
    frames: (Buffer | null | Error)[],
    options: FrameOptions = {},
  ): Promise<(Buffer | null | Error)[]> {
    const context: FrameContext = { payloadType: options.isKey ? 'key' : 'value', topic: options.topic }
    const payloads = frames.map((frame) => (frame instanceof Error ? null : frame))
    const values = await this.#registry.decodeBatch(payloads, { ...options, onError: 'keep' })
    const verbatim = new Map<number, Buffer>()
    for (let index = 0; index < frames.length; index++) {
      const [frame, value] = [frames[index], values[index]]
      if (frame === null || frame instanceof Error) values[index] = frame
      else if (value instanceof DecodeFailure) values[index] = value.error
      else {
        const headers = options.headers?.[index]
        const deserializer =
          this.#getCached(frame, context, headers) ?? (await this.getDeserializer(frame, context, headers))
        const { schema, start, spec, hasRules } = deserializer
        if (schema.codec.type !== 'JSON')
          values[index] = this.#getConverter(schema, deserializer.getMessageType(frame))(value)
        else if (!hasJsonConversions(schema.codec)) {
          // The numbers of the body may have more digits than a JavaScript value can hold.
          const body = spec.envelope === 'glue-zlib' ? inflateSync(frame.subarray(start)) : frame.subarray(start)
          if (hasRules)
            values[index] = restoreDigits(value, TEXT_DECODER.decode(deserializer.readPlainBody(frame) ?? body))
          else {
            verbatim.set(index, toSingleLine(body))
            values[index] = null
          }
        }
      }
    }
    const lines = transformItems(values, (validValues) => this.#json.printValues(validValues))
    for (const [index, line] of verbatim) lines[index] = line
    return lines.map((line, index) => (frames[index] === null || line instanceof Error ? line : wrapFramedNull(line)))
  }

  async getDeserializer(frame: Buffer, context = VALUE_CONTEXT, headers?: MessageHeaders): Promise<Deserializer> {
    return this.#getCached(frame, context, headers) ?? this.#registry.readers.load(frame, this.#header.copy(), context)
  }

  /** Whether `key` names a schema that the registry ties to the keys of `topic`. A binary key can resemble a frame. */
  async isFramedKey(key: Buffer, topic: string, headers: MessageHeaders): Promise<boolean> {
    const { readers } = this.#registry
    try {
      if (!this.#parseHeader(key, 'key', headers)) return false
    } catch {
      // Decoding the key reports its malformed schema id header.
      return true
    }
    const header = this.#header.copy()
    if (header.start === 0) return true
    return (await readers.loadIsKeySchema(header, topic).catch(ignoreUnknownSchema)) ?? false
  }

  #parseHeader(bytes: Buffer, payloadType: KeyOrValue, headers: MessageHeaders | undefined): boolean {
    return readSchemaId(this.#registry.readers.serde.frame, bytes, headers, payloadType, this.#header)
  }

  #getCached(frame: Buffer, context: FrameContext, headers: MessageHeaders | undefined): Deserializer | undefined {
    this.#parseHeader(frame, context.payloadType, headers)
    return this.#registry.readers.getCached(frame, this.#header, context, true)
  }

  #getConverter(schema: LoadedSchema, messageType: string | undefined): (value: unknown) => unknown {
    let converter = this.#converters.get(schema)?.get(messageType)
    if (converter === undefined) {
      converter = createJsonConverter(schema.codec, messageType, TO_JSON)
      this.#converters.set(schema, (this.#converters.get(schema) ?? new Map()).set(messageType, converter))
    }
    return converter
  }
}

/** JSON has line breaks only between its tokens. The decoder drops a byte order mark. */
function toSingleLine(json: Buffer): Buffer {
  const isClean = json[0] !== 0xef && !json.includes(0x0a) && !json.includes(0x0d)
  return isClean ? json : Buffer.from(TEXT_DECODER.decode(json).replace(LINE_BREAKS, ''))
}

function ignoreUnknownSchema(error: unknown): undefined {
  if (!isNotFound(error) && !isUnsupportedRoute(error)) throw error
}
