import type { Encoder } from '../../engine/types.js'
import { BackgroundLoad } from '../background-load.js'
import { Serializer, type SerializerSpec } from '../serializer.js'
import type { RuleBinding } from './binding.js'

/** Runs the write rules of a schema, once for each value. */
export class RuleSerializer extends Serializer {
  override readonly hasRules = true
  readonly #binding: RuleBinding<Encoder>
  /** Why the last `load` failed. `preload` does not throw every such error, so a synchronous call throws it. */
  #loadError: unknown
  readonly #backgroundLoad = new BackgroundLoad()

  constructor(spec: SerializerSpec, binding: RuleBinding<Encoder>) {
    super(spec)
    this.#binding = binding
  }

  override isReady(canWait = true): boolean {
    const binding = this.#binding
    let isReady = binding.hasKeyRings()
    for (const { ring } of binding.keys) isReady &&= ring.canEncrypt(canWait)
    if (isReady || canWait) return isReady
    // After `preload`, a new version of the subject can need another key, and a key can be deleted.
    this.#backgroundLoad.startIfIdle(() => this.load(), this.spec.serde.metrics)
    if (this.#loadError !== undefined) throw this.#loadError
    return false
  }

  override async load(): Promise<void> {
    const binding = this.#binding
    try {
      await binding.loadKeyRings()
      await Promise.all(
        binding.keys.map(({ rule, ring }) =>
          ring.loadWriteKey().catch((error) => Promise.reject(binding.convertKeyError(rule, error))),
        ),
      )
      this.#loadError = undefined
    } catch (error) {
      this.#loadError = error
      throw error
    }
  }

  protected override encodeValue(value: unknown, topic: string | undefined): Buffer {
    const binding = this.#binding
    const outerTopic = binding.topic
    binding.topic = topic
    try {
      return (binding.compiled as Encoder).encode(value)
    } catch (error) {
      throw binding.finishError(error)
    } finally {
      binding.topic = outerTopic
    }
  }

  protected override encodeValues(values: readonly unknown[], topic: string | undefined): (Buffer | null)[] {
    const binding = this.#binding
    const outerTopic = binding.topic
    binding.topic = topic
    try {
      return (binding.compiled as Encoder).encodeBatch(values)
    } catch (error) {
      throw binding.finishError(error)
    } finally {
      binding.topic = outerTopic
    }
  }
}
