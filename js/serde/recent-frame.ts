import type { SchemaId } from '../common/schema.js'
import type { SchemaCache } from './cache.js'
import type { Deserializer } from './deserializer.js'
import { readInt32BE } from './frame.js'

/** The length of Confluent's prefix: a magic byte and a 32-bit id. */
const SHORT_PREFIX_LENGTH = 5

/**
 * The deserializer of the previous payload. It applies to any payload of that topic with the same prefix. While only the
 * id of a short prefix changes, as on a topic with several record types, the earlier deserializers are kept too.
 */
export class RecentFrame {
  /** The id in the prefix. */
  id: SchemaId = 0
  #deserializer: Deserializer | undefined
  #topic: string | undefined
  #prefix = new Uint8Array()
  #magicByte = 0
  #lastFourBytes = 0
  #generation = 0
  readonly #cache: SchemaCache
  /** By id. Each has the topic, the magic byte and the generation of `#deserializer`, and a short prefix. */
  readonly #earlierDeserializers: Map<SchemaId, Deserializer>

  constructor(cache: SchemaCache) {
    this.#cache = cache
    this.#earlierDeserializers = cache.createMemo()
  }

  /** Headers are not considered: the caller checks that they hold no schema id. */
  findDeserializer(bytes: Uint8Array, topic: string | undefined): Deserializer | undefined {
    const deserializer = this.#deserializer
    // V8 folds the `BYTES_PER_ELEMENT` test into its hidden class check, which it does not do for `instanceof`.
    if (deserializer === undefined || bytes.BYTES_PER_ELEMENT !== 1 || topic !== this.#topic) return undefined
    const { start } = deserializer
    // Ids differ in the last four bytes. With the magic byte, those are the whole of a short prefix.
    if (bytes.length < start || bytes[0] !== this.#magicByte) return undefined
    if (readInt32BE(bytes, start - 4) !== this.#lastFourBytes) return this.#findEarlierDeserializer(bytes)
    if (start > SHORT_PREFIX_LENGTH && !this.#hasPrefix(bytes)) return undefined
    deserializer.schema.isUsed = true
    return this.#generation === this.#cache.generation ? deserializer : undefined
  }

  setDeserializer(deserializer: Deserializer, id: SchemaId, bytes: Uint8Array, topic: string | undefined): void {
    const { start } = deserializer
    const earlier = this.#earlierDeserializers
    const previous = this.#deserializer
    const hasSameContext =
      topic === this.#topic && bytes[0] === this.#magicByte && this.#generation === this.#cache.generation
    if (hasSameContext && start === SHORT_PREFIX_LENGTH && previous?.start === start) {
      if (this.id === this.#lastFourBytes) earlier.set(this.id, previous)
      if (id === readInt32BE(bytes, 1)) earlier.set(id, deserializer)
    } else if (earlier.size > 0) earlier.clear()
    if (this.#prefix.length !== start) this.#prefix = new Uint8Array(start)
    if (start > SHORT_PREFIX_LENGTH) for (let index = 0; index < start; index++) this.#prefix[index] = bytes[index]
    this.id = id
    this.#deserializer = deserializer
    this.#topic = topic
    this.#magicByte = bytes[0]
    this.#lastFourBytes = readInt32BE(bytes, start - 4)
    this.#generation = this.#cache.generation
  }

  #findEarlierDeserializer(bytes: Uint8Array): Deserializer | undefined {
    const id = readInt32BE(bytes, 1)
    const deserializer = this.#earlierDeserializers.get(id)
    if (deserializer === undefined) return undefined
    this.id = this.#lastFourBytes = id
    this.#deserializer = deserializer
    deserializer.schema.isUsed = true
    return deserializer
  }

  #hasPrefix(bytes: Uint8Array): boolean {
    const prefix = this.#prefix
    for (let index = prefix.length - 5; index > 0; index--) if (bytes[index] !== prefix[index]) return false
    return true
  }
}
