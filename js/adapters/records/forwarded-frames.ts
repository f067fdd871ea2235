import { AsyncCache } from '../../common/async-cache.js'
import { UserError } from '../../common/errors.js'
import type { SchemaId } from '../../common/schema.js'
import type { SerdeContext } from '../../serde/context.js'
import { FrameHeader, type KeyOrValue, readSchemaId } from '../../serde/frame.js'
import type { MessageHeaders } from '../../serde/headers.js'
import type { LoadedSchema } from '../../serde/loaded-schema.js'
import { findVersion } from '../../serde/migrations.js'
import type { Serializer } from '../../serde/serializer.js'

const bytesSchemas = new WeakMap<LoadedSchema, boolean>()

/**
 * Decides what a Buffer means where a schema applies. A frame of a version of the same subject is being replayed, and
 * is sent unchanged. Any other Buffer goes to the serializer, which rejects it unless the schema describes bytes.
 */
export class ForwardedFrames {
  readonly #serde: SerdeContext
  readonly #header = new FrameHeader()
  /** Has an entry for each pair of a schema id and a subject that contains that schema. */
  readonly #subjectVersions: AsyncCache<true>

  constructor(serde: SerdeContext) {
    this.#serde = serde
    this.#subjectVersions = new AsyncCache({ maxSize: serde.maxCacheSize, ttlMs: serde.cacheTtlMs })
  }

  /** Returns the schema id in `headers` or in the prefix of `bytes`, or undefined if there is none. */
  readSchemaId(bytes: Buffer, payloadType: KeyOrValue, headers: MessageHeaders | undefined): SchemaId | undefined {
    return readSchemaId(this.#serde.frame, bytes, headers, payloadType, this.#header) ? this.#header.id : undefined
  }

  /** `frameId` is the result of `readSchemaId`. Returns undefined if `loadStrategy` is needed. */
  getStrategy(frameId: SchemaId | undefined, serializer: Serializer): Serializer | 'bytes' | undefined {
    const { schema, subject } = serializer.spec
    if (frameId === undefined || bytesSchemas.getOrInsertComputed(schema, describesBytes)) return serializer
    if (frameId === schema.id || frameId === schema.guid) return 'bytes'
    if (subject === undefined) return serializer
    return this.#subjectVersions.findEntry(`${frameId} ${subject}`)?.getCached() && 'bytes'
  }

  async loadStrategy(frameId: SchemaId | undefined, serializer: Serializer): Promise<Serializer | 'bytes'> {
    const strategy = this.getStrategy(frameId, serializer)
    if (strategy !== undefined) return strategy
    const subject = serializer.spec.subject as string
    await this.#subjectVersions.load(`${frameId} ${subject}`, async () => {
      const { schema } = await this.#serde.cache.load(frameId as SchemaId, subject)
      if ((await findVersion(this.#serde.source, schema.registered, subject)) !== undefined) return true
      throw new UserError(
        `Cannot forward a frame of schema ${frameId}: that schema is not a version of subject '${subject}'`,
      )
    })
    return 'bytes'
  }
}

/** Whether a Buffer is a possible top-level value of `schema`. */
function describesBytes({ codec, registered }: LoadedSchema): boolean {
  if (codec.type !== 'AVRO') return false
  try {
    return [JSON.parse(registered.schema)].flat().some((type) => ['bytes', 'fixed'].includes(type.type ?? type))
  } catch {
    // The text has comments, which in practice only record schemas do.
    return false
  }
}
