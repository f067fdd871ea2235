import type { PayloadType, SchemawireError } from '../common/errors.js'
import { decodeBatch, decodeSpeculatively } from '../engine/index.js'
import type { Decoder, Envelope } from '../engine/types.js'
import type { SerdeContext } from './context.js'
import { copyWithIndex } from './failures.js'
import type { LoadedSchema } from './loaded-schema.js'
import type { Metrics } from './metrics.js'
import type { MigrationStep } from './migrations.js'

/** The result of `tryDeserialize` for a payload that needs `load`. */
export const NEEDS_LOAD = Symbol('needsLoad')

/** Everything that determines a `Deserializer`. */
export interface DeserializerSpec {
  serde: SerdeContext
  /** The writer schema. */
  schema: LoadedSchema
  /** Undefined if neither a topic nor the reader schema names one. */
  subject: string | undefined
  payloadType: PayloadType
  envelope: Envelope
  /** The offset of the envelope in each payload. 0 if the schema id is in a header. */
  start: number
  /** The Protobuf message for envelopes that name none. It may be a suffix of the full name. */
  messageType: string | undefined
  /** The schema that results follow. It has the format of `schema`. The id of a local schema is 0. */
  readerSchema: LoadedSchema | undefined
  /** The steps from `schema` to `readerSchema` that have migration rules, in execution order. */
  migrations: readonly MigrationStep[]
}

/**
 * Turns payloads of one schema and frame format into values, counts them and publishes failures. No other code runs a
 * decoder. A subclass that runs rules overrides `hasRules`, `decodeValue`, `tryDeserialize`, `isReady`, `needsLoad`,
 * `load` and `readPlainBody`.
 */
export class Deserializer {
  /** False if the deserializer has no side effects, needs nothing loaded, and returns the value as written. */
  readonly hasRules: boolean = false
  readonly spec: DeserializerSpec
  readonly schema: LoadedSchema
  readonly start: number
  /** For subclasses and this module only. After migrations, it decodes to the writer schema. */
  readonly decoder: Decoder
  readonly #metrics: Metrics

  constructor(spec: DeserializerSpec) {
    this.spec = spec
    this.schema = spec.schema
    this.start = spec.start
    const readerSchema = spec.migrations.length === 0 ? spec.readerSchema : undefined
    this.decoder = spec.schema.getDecoder(spec.envelope, spec.messageType, readerSchema?.codec)
    this.#metrics = spec.serde.metrics
  }

  deserialize(bytes: Uint8Array, topic: string | undefined): unknown {
    try {
      const value = this.decodeValue(bytes, topic)
      this.#metrics.decoded++
      return value
    } catch (error) {
      throw this.recordFailure(error, topic)
    }
  }

  /**
   * `deserialize` for a caller that can wait. If `bytes` need a version of a data key that is not loaded, or fail with a
   * key that may have been replaced, it reports nothing and returns `NEEDS_LOAD`.
   */
  tryDeserialize(bytes: Uint8Array, topic: string | undefined): unknown {
    return this.deserialize(bytes, topic)
  }

  /** Completes a `tryDeserialize` that has returned `NEEDS_LOAD`. */
  async loadAndDeserialize(bytes: Uint8Array, topic: string | undefined): Promise<unknown> {
    try {
      await this.load(bytes)
    } catch (error) {
      throw this.recordFailure(error, topic)
    }
    return this.deserialize(bytes, topic)
  }

  /** Counts a value from `deserializeSpeculatively`, and returns it. */
  commitValue(value: unknown): unknown {
    this.#metrics.decoded++
    return value
  }

  /** Returns the full name of the Protobuf message in `bytes`, and undefined for other formats. */
  getMessageType(bytes: Uint8Array): string | undefined {
    if (!this.schema.isProtobuf) return undefined
    const { messageTypes } = this.schema.codec
    // A zero byte is the index of the first message, which is the most common case.
    const isFirstType = messageTypes.length === 1 || (this.spec.envelope === 'confluent' && bytes[this.start] === 0)
    return isFirstType ? messageTypes[0] : this.decoder.readMessageType(bytes, this.start)
  }

  /** Whether `tryDeserialize` is likely to complete without `load`. Resolvers return only deserializers that are ready. */
  isReady(_bytes: Uint8Array, _canWait = true): boolean {
    return true
  }

  /** Whether `tryDeserialize` would return `NEEDS_LOAD`. It decrypts `bytes`, so it costs almost as much as that call. */
  needsLoad(_bytes: Uint8Array): boolean {
    return false
  }

  /** Loads what the rules need for `bytes`, such as data keys. */
  async load(_bytes: Uint8Array): Promise<void> {}

  /** Returns the body of `bytes`, which have been deserialized, as the `encodingRules` leave it. Undefined without those. */
  readPlainBody(_bytes: Uint8Array): Uint8Array | undefined {
    return undefined
  }

  recordFailure(error: unknown, topic: string | undefined): unknown {
    return this.#metrics.recordFailure('decode', error, topic, this.spec.payloadType)
  }

  protected decodeValue(bytes: Uint8Array, _topic: string | undefined): unknown {
    return this.decoder.decode(bytes, this.start)
  }
}

/**
 * Decodes payloads from index `first` on that may never be delivered, in one native call, and returns the next index.
 * It has no side effects: pass each value that is delivered to `commitValue`. `results[i]` stays unset if payload `i`
 * fails, or if `strategies[i]` is not a `Deserializer`, has rules or runs user code.
 */
export function deserializeSpeculatively(
  strategies: readonly unknown[],
  payloads: Uint8Array[],
  results: unknown[],
  first: number,
): number {
  const decoders = new Array<Decoder | undefined>(payloads.length)
  const starts = new Array<number>(payloads.length)
  let decoder: Decoder | undefined
  let start = 0
  for (let index = first; index < payloads.length; index++) {
    const strategy = strategies[index]
    if (index === first || strategy !== strategies[index - 1]) {
      const isPure = strategy instanceof Deserializer && !strategy.hasRules && strategy.decoder.callsUserCode === false
      decoder = isPure ? strategy.decoder : undefined
      start = isPure ? strategy.start : 0
    }
    decoders[index] = decoder
    starts[index] = start
  }
  return decodeSpeculatively(decoders, payloads, starts, results, first)
}

/** Deserializes many payloads. Those with no rules share native calls. */
export class DeserializerBatch {
  readonly #decoders: (Decoder | undefined)[]
  readonly #starts: number[]
  /** The deserializers that have rules, by payload index. The engine would repeat their work after a failure. */
  #ruleDeserializers: Map<number, Deserializer> | undefined
  #firstDeserializer: Deserializer | undefined
  #decoderCount = 0
  /** After an outage, the remaining payloads that need a key do not each wait for their own retries. */
  #outageErrors: Map<Deserializer, unknown> | undefined

  constructor(length: number) {
    this.#decoders = new Array(length)
    this.#starts = new Array(length)
  }

  /** Call it once for each index. Every deserializer of a batch must belong to one registry object and payload type. */
  setDeserializer(index: number, deserializer: Deserializer): void {
    this.#firstDeserializer ??= deserializer
    if (deserializer.hasRules === false) {
      this.#decoders[index] = deserializer.decoder
      this.#starts[index] = deserializer.start
      this.#decoderCount++
    } else {
      this.#ruleDeserializers ??= new Map()
      this.#ruleDeserializers.set(index, deserializer)
    }
  }

  /** Excludes the payloads from `startIndex` on. */
  removeFrom(startIndex: number): void {
    for (let index = startIndex; index < this.#decoders.length; index++) {
      if (this.#decoders[index] !== undefined) this.#decoderCount--
      this.#decoders[index] = undefined
      this.#ruleDeserializers?.delete(index)
    }
  }

  /**
   * Stores the value of each payload that has a deserializer in `results`. For a payload that fails, it stores the
   * result of `onError`, which is called in index order after the failure has been published, and may throw.
   * Returns a promise only if a data key must be loaded, which cannot happen without rules.
   */
  deserializeAll(
    payloads: readonly (Uint8Array | null | undefined)[],
    results: unknown[],
    topic: string | undefined,
    onError: (error: unknown, index: number) => unknown,
  ): Promise<void> | undefined {
    const first = this.#firstDeserializer
    if (first === undefined) return
    const decoders = this.#decoders
    const { metrics } = first.spec.serde
    if (this.#ruleDeserializers !== undefined) return this.#deserializeInOrder(first, payloads, results, topic, onError)
    let decodedCount = this.#decoderCount
    decodeBatch(decoders, payloads, this.#starts, results, (error, index) => {
      decodedCount--
      return onError(first.recordFailure(error, topic), index)
    })
    metrics.decoded += decodedCount
  }

  #deserializeInOrder(
    first: Deserializer,
    payloads: readonly (Uint8Array | null | undefined)[],
    results: unknown[],
    topic: string | undefined,
    onError: (error: unknown, index: number) => unknown,
    startIndex = 0,
  ): Promise<void> | undefined {
    for (let index = startIndex; index < payloads.length; index++) {
      const bytes = payloads[index] as Uint8Array
      const decoder = this.#decoders[index]
      const deserializer = this.#ruleDeserializers?.get(index)
      try {
        if (deserializer !== undefined) results[index] = deserializer.tryDeserialize(bytes, topic)
        else if (decoder !== undefined) {
          results[index] = decoder.decode(bytes, this.#starts[index])
          first.spec.serde.metrics.decoded++
        }
      } catch (error) {
        results[index] = onError(deserializer === undefined ? first.recordFailure(error, topic) : error, index)
      }
      if (deserializer === undefined || results[index] !== NEEDS_LOAD) continue
      const outageError = this.#outageErrors?.get(deserializer)
      if (outageError !== undefined) {
        results[index] = onError(deserializer.recordFailure(copyWithIndex(outageError, index), topic), index)
        continue
      }
      // The caller may reuse its buffers during the first wait.
      const copies =
        startIndex > 0 ? payloads : payloads.map((item) => (ArrayBuffer.isView(item) ? Buffer.from(item) : item))
      return deserializer
        .loadAndDeserialize(copies[index] as Uint8Array, topic)
        .catch((error) => {
          if ((error as SchemawireError | undefined)?.canRetry !== true) return onError(error, index)
          this.#outageErrors ??= new Map()
          this.#outageErrors.set(deserializer, error)
          return onError(copyWithIndex(error, index), index)
        })
        .then((result) => {
          results[index] = result
          return this.#deserializeInOrder(first, copies, results, topic, onError, index + 1)
        })
    }
  }
}
