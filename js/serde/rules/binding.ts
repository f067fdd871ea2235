import { DecodeError, SchemaNotLoadedError, SchemaValidationError } from '../../common/errors.js'
import { KmsError, type RuleContext, RuleError, type RuleOptions } from '../../common/rules.js'
import type { ActiveRule, MissingKey, RuleHost, RuleOutcome } from '../../engine/rules/index.js'
import { addon } from '../../native/addon.js'
import type { DeserializerSpec } from '../deserializer.js'
import type { SerializerSpec } from '../serializer.js'
import type { DeadLetterQueue } from './dead-letters.js'
import type { DeferredResult } from './deferred-result.js'
import type { KeyRing } from './key-ring.js'
import { KeyError, parseKeySpec } from './key-source.js'
import type { KeyStore } from './key-store.js'

/** What the rules of one registry object share. */
export interface RuleServices {
  options: RuleOptions
  keys: KeyStore
  deadLetters: DeadLetterQueue
}

/** An encryption rule and its data key. */
export interface RuleKey {
  rule: ActiveRule
  ring: KeyRing
}

/** A synchronous call needs a data key that is not loaded. */
export class KeyNotLoadedError extends SchemaNotLoadedError {
  readonly #missingKey: MissingKey

  constructor(missingKey: MissingKey) {
    super(
      `The data key of rule '${missingKey.rule.name}' is not loaded: await preload(target) first, or use the asynchronous call`,
    )
    this.#missingKey = missingKey
  }

  getMissingKey(): MissingKey {
    return this.#missingKey
  }
}

/** Connects the compiled rules of one serializer or deserializer to data keys, executors, errors and dead letters. */
export class RuleBinding<Compiled> {
  /** Undefined if no rule is enabled. */
  compiled: Compiled | undefined
  keys: RuleKey[] = []
  /** The topic of the message that is being processed. */
  topic: string | undefined = undefined
  /** If set, it receives the ignored failures and the dead letter of the message that is being processed. */
  deferredResult: DeferredResult | undefined = undefined
  /** Whether a rule encrypts or decrypts. Errors then carry no part of the value. */
  hasEncryption = false
  #subject: string | undefined
  readonly #spec: SerializerSpec | DeserializerSpec
  readonly #services: RuleServices
  readonly #compileRules: (host: RuleHost) => Compiled | undefined
  /** The outcomes of the errors whose dead letter has not been sent. */
  readonly #deadLetterOutcomes = new WeakMap<object, RuleOutcome>()

  constructor(
    spec: SerializerSpec | DeserializerSpec,
    services: RuleServices,
    compileRules: (host: RuleHost) => Compiled | undefined,
  ) {
    this.#spec = spec
    this.#services = services
    this.#compileRules = compileRules
    this.#subject = spec.subject ?? services.keys.getSoleSubject(spec.schema)
    this.compiled = compileRules(this.#createHost())
  }

  get hasDeadLetterCallback(): boolean {
    return this.#services.options.onDeadLetter !== undefined
  }

  get hasExecutors(): boolean {
    return this.#services.options.executors !== undefined
  }

  /** Whether the rules are bound to their keys. They are not while the subject of a bare id is unknown. */
  hasKeyRings(): boolean {
    if (this.#subject !== undefined || !this.hasEncryption) return true
    const subject = this.#services.keys.getSoleSubject(this.#spec.schema)
    if (subject === undefined) return false
    this.#subject = subject
    this.compiled = this.#compileRules(this.#createHost())
    return true
  }

  async loadKeyRings(): Promise<void> {
    if (!this.hasKeyRings()) await this.#services.keys.loadSoleSubject(this.#spec.schema)
    this.hasKeyRings()
  }

  findKey({ name }: ActiveRule): RuleKey | undefined {
    return this.keys.find(({ rule }) => rule.name === name)
  }

  /** Converts the failure to load a key to a `RuleError`, unless it is an outage or a denied request. */
  convertKeyError(rule: ActiveRule, error: unknown): unknown {
    if (!(error instanceof KeyError) && !(error instanceof KmsError && error.reason === 'rejected')) return error
    return this.#createError({ rule, message: error.message }, error.canRetry)
  }

  /** Call this with every error of the compiled rules. It sends the error's dead letter, and removes any plaintext. */
  finishError(error: unknown): unknown {
    const outcome = this.#deadLetterOutcomes.get(error as object)
    if (outcome !== undefined) {
      this.#deadLetterOutcomes.delete(error as object)
      const { rule, value, bytes } = outcome
      const content = bytes === undefined ? value !== undefined && { value } : { bytes: Buffer.from(bytes) }
      const event = { ...this.#createContext(rule), error: error as RuleError, ...content }
      if (this.deferredResult !== undefined) this.deferredResult.hasDeadLetter = this.hasDeadLetterCallback
      this.#runOrDefer(() => this.#services.deadLetters.sendEvent(event))
    }
    if (this.hasEncryption && error instanceof SchemaValidationError) Reflect.deleteProperty(error, 'data')
    if (this.hasEncryption && error instanceof DecodeError) Reflect.deleteProperty(error, 'cause')
    return error
  }

  #createHost(): RuleHost {
    const { overrides, executors = {}, allowUnmatchedTags, celFullMatch, wrapMigrationUnions } = this.#services.options
    const boundExecutors = Object.entries(executors).flatMap(([type, executor]) =>
      executor === undefined
        ? []
        : [[type, (value: unknown, rule: ActiveRule) => executor(value, this.#createContext(rule))]],
    )
    return {
      ...{ overrides, allowUnmatchedTags, celFullMatch, wrapMigrationUnions },
      executors: Object.fromEntries(boundExecutors),
      getCipher: (rule) => this.#getCipher(rule),
      createMissingKeyError: (rule, version) => new KeyNotLoadedError({ rule, version }),
      createError: (outcome) => {
        this.#verifyKeyAfterFailure(outcome)
        const error = this.#createError(outcome)
        if (outcome.action === 'DLQ') this.#deadLetterOutcomes.set(error, outcome)
        return error
      },
      reportIgnoredFailure: (outcome) => {
        this.#verifyKeyAfterFailure(outcome)
        const { serde, payloadType } = this.#spec
        const { topic } = this
        if (serde.metrics.hasFailureSubscribers())
          this.#runOrDefer(() => serde.metrics.recordFailure('rule', this.#createError(outcome), topic, payloadType))
      },
    }
  }

  #runOrDefer(effect: () => void): void {
    if (this.deferredResult === undefined) effect()
    else this.deferredResult.addEffect(effect)
  }

  #verifyKeyAfterFailure({ rule, hasSucceeded }: RuleOutcome): void {
    if (rule.phase === 'read' && !hasSucceeded) this.findKey(rule)?.ring.verifyInBackground()
  }

  #getCipher(rule: ActiveRule) {
    this.hasEncryption = true
    try {
      const keySpec = parseKeySpec(rule.params)
      // A cipher with no keys lets the rules compile, so that their errors do not depend on the subject.
      if (this.#subject === undefined) return new addon.NativeCipher(keySpec.algorithm, false)
      const ring = this.#services.keys.getKeyRing(this.#spec.schema, this.#subject, keySpec)
      if (this.findKey(rule) === undefined) this.keys.push({ rule, ring })
      return ring.cipher
    } catch (error) {
      throw this.convertKeyError(rule, error)
    }
  }

  #createContext({ name, type, kind, phase, expr, tags, params }: ActiveRule): RuleContext {
    const { schema, payloadType } = this.#spec
    const message = { schemaId: schema.id, subject: this.#subject, topic: this.topic, payloadType }
    return { rule: name, ruleType: type, kind, phase, expr, tags, params, ...message }
  }

  #createError(outcome: Pick<RuleOutcome, 'rule' | 'message'> & Partial<RuleOutcome>, canRetry = false): RuleError {
    const { rule, message, instancePath, hasSucceeded } = outcome
    const schemaId = this.#spec.schema.id
    const location = instancePath ? ` at ${instancePath}` : ''
    const summary = `Rule '${rule.name}' (${rule.type}) of schema ${schemaId} ${hasSucceeded ? 'stopped the message' : 'failed'}`
    // The error of an executor may quote the value.
    const cause = this.hasEncryption ? undefined : outcome.cause
    const details = { rule: rule.name, ruleType: rule.type, phase: rule.phase, schemaId, instancePath, canRetry, cause }
    return new RuleError(`${summary} on ${rule.phase}${location}: ${message}`, details)
  }
}
