import type { SchemaId } from '../../common/schema.js'
import { deserializeSpeculatively } from '../../serde/deserializer.js'
import type { DecodeStrategy } from '../records/decode-strategy.js'

// One native call accepts no more than this.
const MAX_PAYLOAD_COUNT = 64
const MAX_BYTE_COUNT = 32_768

/**
 * Consecutive keys or values that the hook has seen, with their strategies. Every hook of a fetch runs before its first
 * deserializer, so that deserializer can decode the following payloads in the same native call.
 *
 * Each record references its chunk and its index. A queue would not work, because the client skips records, interleaves
 * fetch responses and discards them. Decoding ahead has no side effects, so none of that needs to be detected.
 */
export class PayloadChunk {
  readonly payloads: Buffer[] = []
  /** These references also keep the schemas from being freed. */
  readonly strategies: DecodeStrategy[] = []
  /** Undefined for a payload with no frame. */
  readonly schemaIds: (SchemaId | undefined)[] = []
  /** False if a user's function may modify a payload before its deserializer runs. */
  #canDecodeAhead = true
  #byteCount = 0
  #values: unknown[] | undefined
  #decodedEndIndex = 0

  get isFull(): boolean {
    return this.payloads.length === MAX_PAYLOAD_COUNT || this.#byteCount >= MAX_BYTE_COUNT
  }

  /** Whether a user's function can have modified `payload`, or have replaced the payload at `index` with it. */
  mayHaveChanged(index: number, payload: Buffer): boolean {
    return this.#canDecodeAhead === false || payload !== this.payloads[index]
  }

  /** Returns the index of `payload`. `isUnwrapped` is true if the client calls this package's deserializers directly. */
  addPayload(payload: Buffer, strategy: DecodeStrategy, schemaId: SchemaId | undefined, isUnwrapped: boolean): number {
    if (isUnwrapped === false) this.#canDecodeAhead = false
    this.#byteCount += payload.length
    this.strategies.push(strategy)
    this.schemaIds.push(schemaId)
    return this.payloads.push(payload) - 1
  }

  /** Returns the value of `payload` at most once. Undefined means that the caller must deserialize `payload` itself. */
  takeValue(index: number, payload: Buffer): unknown {
    if (this.mayHaveChanged(index, payload)) return undefined
    if (index >= this.#decodedEndIndex) this.#decodeFrom(index)
    const values = this.#values
    if (values === undefined) return undefined
    const value = values[index]
    values[index] = undefined
    return value
  }

  #decodeFrom(index: number): void {
    const { payloads } = this
    if (index === payloads.length - 1) return
    this.#values ??= new Array(payloads.length)
    this.#decodedEndIndex = deserializeSpeculatively(this.strategies, payloads, this.#values, index)
  }
}
