import type { Deserializer } from '../deserializer.js'

/** The result of decoding a payload that may never be delivered. Nothing is counted or published before `publishOnce`. */
export class DeferredResult {
  /** The bytes that were decoded. */
  readonly payload: Buffer
  value: unknown = undefined
  failure: { error: unknown } | undefined = undefined
  /** Whether `publishOnce` calls `onDeadLetter`. */
  hasDeadLetter = false
  isTaken = false
  readonly #deserializer: Deserializer
  readonly #topic: string
  /** They publish the ignored failures and send the dead letter. */
  #effects: (() => void)[] | undefined
  #isPublished = false

  constructor(deserializer: Deserializer, payload: Buffer, topic: string) {
    this.#deserializer = deserializer
    this.payload = payload
    this.#topic = topic
  }

  addEffect(effect: () => void): void {
    this.#effects ??= []
    this.#effects.push(effect)
  }

  /** Has the side effects of `Deserializer.deserialize`, on the first call only. */
  publishOnce(): void {
    if (this.#isPublished) return
    this.#isPublished = true
    if (this.#effects !== undefined) for (const effect of this.#effects) effect()
    if (this.failure === undefined) this.#deserializer.commitValue(this.value)
    else this.#deserializer.recordFailure(this.failure.error, this.#topic)
  }

  /** Whether `takeValue` can replace a decode of `bytes`. */
  isAvailableFor(bytes: Buffer): boolean {
    return !this.isTaken && (bytes === this.payload || this.payload.equals(bytes))
  }

  /** Publishes the result, and returns its value or throws its error. */
  takeValue(): unknown {
    this.isTaken = true
    this.publishOnce()
    if (this.failure !== undefined) throw this.failure.error
    return this.value
  }
}
