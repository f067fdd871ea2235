import { type PayloadType, SchemawireError, type ValidationIssue } from '../common/errors.js'
import type { Encoder } from '../engine/types.js'
import type { SerdeContext } from './context.js'
import type { FrameTemplate } from './frame.js'
import type { LoadedSchema } from './loaded-schema.js'
import type { Metrics } from './metrics.js'

/** Everything that determines a `Serializer`. */
export interface SerializerSpec {
  serde: SerdeContext
  schema: LoadedSchema
  /** Undefined for a schema that was named by its id, with no topic. */
  subject: string | undefined
  payloadType: PayloadType
  /** The full name of the Protobuf message. */
  messageType: string | undefined
  template: FrameTemplate
}

/**
 * Turns values of one schema into frames, counts them and publishes failures. No other code runs an encoder.
 * A subclass that runs rules overrides `hasRules`, `encodeValue`, `encodeValues`, `isReady` and `load`.
 */
export class Serializer {
  /** False if the serializer has no side effects, needs nothing loaded, and writes the value as given. */
  readonly hasRules: boolean = false
  readonly spec: SerializerSpec
  readonly schema: LoadedSchema
  /** The headers that carry the schema id, if the payload does not. Every message shares this object. */
  readonly headers: Record<string, Buffer> | undefined
  protected readonly encoder: Encoder
  readonly #metrics: Metrics

  constructor(spec: SerializerSpec) {
    this.spec = spec
    this.schema = spec.schema
    this.headers = spec.template.headers
    this.encoder = spec.schema.getEncoder(spec.template, spec.messageType)
    this.#metrics = spec.serde.metrics
  }

  /** A null `value` is validated and framed like any other, so the caller handles tombstones. */
  serialize(value: unknown, topic: string | undefined): Buffer {
    try {
      const bytes = this.encodeValue(value, topic)
      this.#metrics.encoded++
      return bytes
    } catch (error) {
      throw this.#metrics.recordFailure('encode', error, topic, this.spec.payloadType)
    }
  }

  /** Null and undefined give null. The `index` of an error is that of its value plus `firstIndex`. */
  serializeBatch(values: readonly unknown[], topic: string | undefined, firstIndex = 0): (Buffer | null)[] {
    try {
      return this.commitFrames(this.encodeValues(values, topic))
    } catch (error) {
      if (error instanceof SchemawireError) error.index = firstIndex + (error.index ?? 0)
      throw this.#metrics.recordFailure('encode', error, topic, this.spec.payloadType)
    }
  }

  /**
   * Encodes values that may never be sent, so it counts nothing: pass each frame that is sent to `commitFrame`.
   * Returns undefined if a value is invalid, or if the serializer has rules, which must run once for each message.
   */
  serializeSpeculatively(values: readonly unknown[]): (Buffer | null)[] | undefined {
    if (this.hasRules) return undefined
    try {
      return this.encoder.encodeBatch(values)
    } catch {
      return undefined
    }
  }

  /** Counts a frame from `serializeSpeculatively`, and returns it. */
  commitFrame(frame: Buffer): Buffer {
    this.#metrics.encoded++
    return frame
  }

  /** Like `commitFrame`, for a whole batch. */
  commitFrames(frames: (Buffer | null)[]): (Buffer | null)[] {
    let frameCount = 0
    for (let index = 0; index < frames.length; index++) if (frames[index] !== null) frameCount++
    this.#metrics.encoded += frameCount
    return frames
  }

  validateValue(value: unknown): ValidationIssue[] {
    return this.encoder.validate(value)
  }

  /** Whether `serialize` can run without `load`. Resolvers return only serializers that are ready. */
  isReady(_canWait = true): boolean {
    return true
  }

  /** Loads what the rules need, such as data keys. */
  async load(): Promise<void> {}

  protected encodeValue(value: unknown, _topic: string | undefined): Buffer {
    return this.encoder.encode(value)
  }

  /** An error has the `index` of its value. */
  protected encodeValues(values: readonly unknown[], _topic: string | undefined): (Buffer | null)[] {
    return this.encoder.encodeBatch(values)
  }
}
