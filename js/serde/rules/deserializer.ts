import { KmsError } from '../../common/rules.js'
import type { ActiveRule, MayBeReplaced, MissingKey, RuleDecoder } from '../../engine/rules/index.js'
import { Deserializer, type DeserializerSpec, NEEDS_LOAD } from '../deserializer.js'
import { KeyNotLoadedError, type RuleBinding, type RuleKey } from './binding.js'
import { DeferredResult } from './deferred-result.js'
import { KeyError } from './key-source.js'

/** Runs the read rules and the migrations of a payload, once for each payload. */
export class RuleDeserializer extends Deserializer {
  override readonly hasRules = true
  readonly #binding: RuleBinding<RuleDecoder>

  constructor(spec: DeserializerSpec, binding: RuleBinding<RuleDecoder>) {
    super(spec)
    this.#binding = binding
  }

  /** Whether a decode can end in a wait, for a data key or for `onDeadLetter`. */
  get mayWait(): boolean {
    return this.#binding.hasEncryption || this.#binding.hasDeadLetterCallback
  }

  /** Whether a decode can need a data key. */
  get hasEncryption(): boolean {
    return this.#binding.hasEncryption
  }

  /** Whether a decode can call an executor, a converter or `onDeadLetter`. */
  get callsUserCode(): boolean {
    const binding = this.#binding
    return binding.hasExecutors || binding.hasDeadLetterCallback || this.decoder.callsUserCode !== false
  }

  /** Once each rule has a key, the decode itself detects a payload that needs another version. */
  override isReady(bytes: Uint8Array, canWait = true): boolean {
    const binding = this.#binding
    if (!binding.hasKeyRings()) return false
    let hasAllKeys = true
    for (const { ring } of binding.keys) hasAllKeys = ring.canDecrypt() && hasAllKeys
    if (hasAllKeys) return true
    if (canWait) return !this.needsLoad(bytes)
    const missingKey = this.#findMissingKey(bytes)
    return missingKey === undefined || this.#handleMissingKey(missingKey)
  }

  override needsLoad(bytes: Uint8Array): boolean {
    return this.#findMissingKey(bytes, this.#mayBeReplaced) !== undefined
  }

  override async load(bytes: Uint8Array): Promise<void> {
    await this.#binding.loadKeyRings()
    const verifiedRules = new Set<ActiveRule>()
    const findNextKey = () =>
      this.#findMissingKey(bytes, (rule) => !verifiedRules.has(rule) && this.#mayBeReplaced(rule))
    // One payload can have several keys and versions. Each iteration loads or verifies one, or marks it as failed.
    for (let key = findNextKey(); key !== undefined; key = findNextKey()) {
      if (key.version === undefined) verifiedRules.add(key.rule)
      await this.#loadKey(key)
    }
  }

  override readPlainBody(bytes: Uint8Array): Uint8Array | undefined {
    return this.#binding.compiled?.readPlainBody(bytes, this.start)
  }

  /** Loads every stored version of the keys. */
  async loadAllKeys(): Promise<void> {
    await this.#binding.loadKeyRings()
    const loadVersions = (key: RuleKey) =>
      key.ring.loadAllReadKeys().catch((error) => this.#handleKeyError(key, undefined, error))
    await Promise.all(this.#binding.keys.map(loadVersions))
  }

  override tryDeserialize(bytes: Uint8Array, topic: string | undefined): unknown {
    try {
      const value = this.decodeValue(bytes, topic, this.#mayBeReplaced)
      return value === NEEDS_LOAD ? value : this.commitValue(value)
    } catch (error) {
      throw this.recordFailure(error, topic)
    }
  }

  /** Decodes a payload that may never be delivered. With `canWait`, it returns undefined instead of `NEEDS_LOAD`. */
  deserializeDeferred(bytes: Buffer, topic: string, canWait: boolean): DeferredResult | undefined {
    const result = new DeferredResult(this, bytes, topic)
    try {
      result.value = this.decodeValue(bytes, topic, canWait ? this.#mayBeReplaced : undefined, result)
    } catch (error) {
      result.failure = { error }
    }
    return result.value === NEEDS_LOAD ? undefined : result
  }

  protected override decodeValue(
    bytes: Uint8Array,
    topic: string | undefined,
    mayBeReplaced?: MayBeReplaced,
    deferredResult?: DeferredResult,
  ): unknown {
    const binding = this.#binding
    // An executor may decode another message.
    const { topic: outerTopic, deferredResult: outerResult } = binding
    binding.topic = topic
    binding.deferredResult = deferredResult
    try {
      return (binding.compiled as RuleDecoder).decode(bytes, this.start, mayBeReplaced)
    } catch (error) {
      if (error instanceof KeyNotLoadedError && mayBeReplaced !== undefined) return NEEDS_LOAD
      if (error instanceof KeyNotLoadedError && this.#handleMissingKey(error.getMissingKey()))
        return this.decodeValue(bytes, topic, undefined, deferredResult)
      throw binding.finishError(error)
    } finally {
      binding.topic = outerTopic
      binding.deferredResult = outerResult
    }
  }

  readonly #mayBeReplaced: MayBeReplaced = (rule) => this.#binding.findKey(rule)?.ring.mayBeReplaced() === true

  #findMissingKey(bytes: Uint8Array, mayBeReplaced?: MayBeReplaced): MissingKey | undefined {
    const { keys, compiled } = this.#binding
    return keys.length === 0 ? undefined : compiled?.findMissingKey(bytes, this.start, mayBeReplaced)
  }

  /** Starts a load for the later calls of a caller that cannot wait. Returns true if an earlier failure applies meanwhile. */
  #handleMissingKey(missingKey: MissingKey): boolean {
    this.#loadKey(missingKey).catch((error) => this.spec.serde.metrics.recordFailure('refresh', error))
    return this.#binding.findKey(missingKey.rule)?.ring.restoreFailure(missingKey.version as number) === true
  }

  async #loadKey({ rule, version }: MissingKey): Promise<void> {
    const key = this.#binding.findKey(rule) as RuleKey
    try {
      await (version === undefined ? key.ring.verifyKeys() : key.ring.loadReadKey(version))
    } catch (error) {
      this.#handleKeyError(key, version, error)
      if (version === undefined) key.ring.markVerified()
    }
  }

  /** With the action NONE, a reader that has no access to a key receives the ciphertext. An outage is still an error. */
  #handleKeyError({ rule, ring }: RuleKey, version: number | undefined, error: unknown): void {
    const isAccessFailure = error instanceof KeyError || (error instanceof KmsError && !error.canRetry)
    if (rule.onFailure !== 'NONE' || !isAccessFailure) throw this.#binding.convertKeyError(rule, error)
    ring.markFailed(version, error.message)
  }
}
