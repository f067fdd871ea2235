import type { Serializer } from '../../serde/serializer.js'

/** Bounds the values that are retained for sends that fail before their serializers run. */
const MAX_PENDING_VALUES = 16384
const MAX_CHUNK_LENGTH = 256

/**
 * Every hook of a send runs before its first serializer, so that serializer can encode the following values in the same
 * native call. Interleaved sends, an invalid value or a schema with rules make each value be encoded separately.
 */
export class EncodeAhead {
  #values: unknown[] = []
  #serializers: Serializer[] = []
  #nextIndex = 0
  /** The frames of the values from `#chunkStart` on. */
  #chunk: (Buffer | null)[] = []
  #chunkStart = 0

  addValue(value: unknown, serializer: Serializer): void {
    // Frames of an earlier send must not be reused, because its values may have changed.
    if (this.#nextIndex > 0) this.#clearValues()
    if (this.#values.length >= MAX_PENDING_VALUES) return
    this.#values.push(value)
    this.#serializers.push(serializer)
  }

  /** Call this instead of `addValue` if a user's function may modify the value before its serializer runs. */
  discardValues(): void {
    if (this.#values.length > 0) this.#clearValues()
  }

  /** Returns undefined if the caller must serialize `value` itself. */
  takeFrame(value: unknown, serializer: Serializer): Buffer | undefined {
    const values = this.#values
    const index = this.#nextIndex
    if (index >= values.length) return undefined
    let frame: Buffer | null | undefined
    if (Object.is(values[index], value) && this.#serializers[index] === serializer) {
      this.#nextIndex++
      if (index - this.#chunkStart >= this.#chunk.length) this.#encodeChunk(index, serializer)
      if (values !== this.#values) return undefined
      frame = this.#chunk[index - this.#chunkStart]
      if (this.#nextIndex < values.length) return frame ?? undefined
    }
    this.#clearValues()
    return frame ?? undefined
  }

  #encodeChunk(start: number, serializer: Serializer): void {
    const values = this.#values
    let end = start + 1
    while (end < start + MAX_CHUNK_LENGTH && end < values.length && this.#serializers[end] === serializer) end++
    if (end === start + 1) return
    const chunk = serializer.serializeSpeculatively(values.slice(start, end))
    // A getter of a value may have started another send.
    if (values !== this.#values) return
    if (chunk === undefined) this.#clearValues()
    else {
      this.#chunk = chunk
      this.#chunkStart = start
    }
  }

  #clearValues(): void {
    this.#values = []
    this.#serializers = []
    this.#chunk = []
    this.#nextIndex = this.#chunkStart = 0
  }
}
