import { SchemawireError, type ValidationIssue } from '../../common/errors.js'
import { isEncryptionRule } from '../../common/rule-lists.js'
import type { Decoder, Encoder } from '../types.js'
import { createNumberRestorer, restoreDigits } from './exact-numbers.js'
import {
  type BodyFormat,
  consumeIntermediateFrame,
  getIntermediateFrame,
  RulePlan,
  withCiphertext,
  withoutValidation,
} from './native-plan.js'
import { RuleStop, runExecutor } from './outcomes.js'
import { findExecutor, selectSupportedRules, splitAtExecutors } from './rule-set.js'
import type { ActiveRule, ContractSchema, RuleHost } from './types.js'

type Frame = BodyFormat & { prefix: Uint8Array }

/** Built-in rules that precede an executor. Decoding their result gives the executor a copy of the caller's value. */
interface ExecutorStep {
  plan: RulePlan<Encoder>
  decoder: Decoder
  executorRule: ActiveRule
}

/** Returns undefined if `schema` has no enabled rule for writing. */
export function createRuleEncoder(schema: ContractSchema, frame: Frame, host: RuleHost): Encoder | undefined {
  const domainRules = selectSupportedRules(schema, 'domainRules', 'write', host)
  const payloadRules = selectSupportedRules(schema, 'encodingRules', 'write', host)
  return domainRules.length + payloadRules.length === 0
    ? undefined
    : new RuleEncoder(schema, frame, domainRules, payloadRules, host)
}

class RuleEncoder implements Encoder {
  private readonly executorSteps: ExecutorStep[]
  private readonly finalPlan: RulePlan<Encoder>
  private readonly hasExecutors: boolean
  private validator: Encoder | undefined
  private redactValue: ((value: unknown) => unknown) | undefined

  constructor(
    private readonly schema: ContractSchema,
    private readonly frame: Frame,
    private readonly domainRules: ActiveRule[],
    private readonly payloadRules: ActiveRule[],
    private readonly host: RuleHost,
  ) {
    const { groups, executorRules } = splitAtExecutors(domainRules, host)
    this.hasExecutors = [...domainRules, ...payloadRules].some((rule) => findExecutor(rule, host) !== undefined)
    const lenientCodec = executorRules.length > 0 ? withoutValidation(schema.codec) : schema.codec
    // JSON is validated once, as the last plaintext.
    const encryptionIndex = groups.findIndex((rules) => rules.some(isEncryptionRule))
    const validationIndex = encryptionIndex === -1 ? executorRules.length : encryptionIndex
    // By group: the codec of the value that the group receives.
    const inputCodecs = groups.map((_, index) =>
      index > validationIndex ? withCiphertext(schema, groups.slice(0, index).flat()) : lenientCodec,
    )
    const createPlan = (index: number, frame: Frame, payloadRules: ActiveRule[]) => {
      const codec = index === validationIndex ? schema.codec : inputCodecs[index]
      const writer = { rules: groups[index], contract: schema }
      return RulePlan.createEncoder(codec, frame, { writer, payloadRules }, host)
    }
    const intermediateFrame = getIntermediateFrame(frame.messageType)
    this.executorSteps = executorRules.map((executorRule, index) => ({
      plan: createPlan(index, intermediateFrame, []),
      decoder: inputCodecs[index + 1].createDecoder(intermediateFrame),
      executorRule,
    }))
    this.finalPlan = createPlan(executorRules.length, frame, payloadRules)
  }

  encode(value: unknown): Buffer {
    try {
      return this.finalPlan.encode(this.hasExecutors ? this.runExecutorSteps(value) : value)
    } catch (error) {
      if (!(error instanceof RuleStop)) throw error
      const { outcome } = error
      throw this.host.createError(
        outcome.action === 'DLQ' ? { ...outcome, value: this.createDeadLetter(value) } : outcome,
      )
    }
  }

  encodeBatch(values: readonly unknown[]): (Buffer | null)[] {
    return Array.from(values, (value, index) => {
      try {
        return value === null || value === undefined ? null : this.encode(value)
      } catch (error) {
        if (error instanceof SchemawireError) error.index = index
        throw error
      }
    })
  }

  validate(value: unknown): ValidationIssue[] {
    this.validator ??= this.schema.codec.createEncoder(this.frame)
    return this.validator.validate(value)
  }

  private runExecutorSteps(value: unknown): unknown {
    // The caller repeats a message whose key is missing, which must not repeat an executor.
    for (const plan of [...this.executorSteps.map((step) => step.plan), this.finalPlan]) {
      const missingKey = plan.findMissingKey(this.frame.prefix)
      if (missingKey !== undefined) throw this.host.createMissingKeyError(missingKey.rule, missingKey.version)
    }
    return this.executorSteps.reduce((current, step) => this.runExecutorStep(step, current), value)
  }

  private runExecutorStep({ plan, decoder, executorRule }: ExecutorStep, value: unknown): unknown {
    const frame = plan.encode(value)
    const jsonText = this.schema.codec.type === 'JSON' ? frame.toString() : undefined
    const copy = consumeIntermediateFrame(decoder, frame)
    const restoreNumbers = jsonText === undefined ? undefined : createNumberRestorer(jsonText, copy)
    const result = runExecutor(executorRule, copy, this.host)
    return restoreNumbers === undefined ? result : restoreNumbers(result)
  }

  /** Returns a copy of `value` with the encrypted fields redacted, or undefined if there is no safe copy. */
  private createDeadLetter(value: unknown): unknown {
    if (this.payloadRules.length > 0) return undefined
    try {
      this.redactValue ??= this.createRedactor()
      return this.redactValue(value)
    } catch {
      // For example, a tagged value is not a string, or a logical type rejects the placeholder.
      return undefined
    }
  }

  private createRedactor(): (value: unknown) => unknown {
    const codec = withoutValidation(this.schema.codec)
    const frame = getIntermediateFrame(this.frame.messageType)
    const writer = { rules: this.domainRules.filter(isEncryptionRule), contract: this.schema }
    const plan = RulePlan.createEncoder(codec, frame, { writer, isRedacting: true }, this.host)
    const decoder = codec.createDecoder(frame)
    return (value) => {
      const redacted = plan.encode(value)
      const copy = decoder.decode(redacted, 0)
      return codec.type === 'JSON' ? restoreDigits(copy, redacted.toString()) : copy
    }
  }
}
