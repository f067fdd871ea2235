// One native plan with rules: compiles it, and converts its outcomes.

import { isEncryptionRule, type RuleList } from '../../common/rule-lists.js'
import type { NativeCipher, NativePlan } from '../../native/addon.js'
import type { Codec } from '../codec.js'
import { codecBinding, enableSlabZeroing } from '../ffi.js'
import type { Decoder, Encoder, Envelope } from '../types.js'
import { createSuccessStop, handleFailure, RuleStop, runExecutor, runMigrationExecutor } from './outcomes.js'
import { findExecutor, getMetadataTags, isBuiltInRule } from './rule-set.js'
import type { ActiveRule, ContractSchema, MayBeReplaced, MissingKey, RuleHost } from './types.js'

export interface DomainRules {
  rules: ActiveRule[]
  contract: ContractSchema
}

/** The rules of one plan, in order of execution for a reader. */
export interface PlanRules {
  payloadRules?: ActiveRule[]
  /** The rules that see the message in the writer's schema. */
  writer?: DomainRules
  migrations?: ActiveRule[]
  reader?: DomainRules
  /** Makes the ENCRYPT rules replace their fields with a placeholder. */
  isRedacting?: boolean
}

export interface BodyFormat {
  envelope: Envelope
  messageType?: string
}

type NativeOutcome = { ruleId: number } & (
  | { status: 'succeeded' }
  | { status: 'failed'; message: string; instancePath: string | null; isUnauthenticated: boolean }
  | { status: 'missingKey'; version: number | null }
  | { status: 'needsExecutor' }
  | { status: 'invalid'; message: string }
)

const NO_OUTCOMES: NativeOutcome[] = []
const NO_VALIDATION_OPTIONS = { jsonValidateSend: false, jsonValidateReceive: false, jsonAjvOptions: undefined }

/** A codec's encoder or decoder whose native plan runs rules. */
export class RulePlan<Coder extends Encoder | Decoder> {
  readonly coder: Coder
  /** By rule id. */
  private readonly rules: ActiveRule[] = []
  /** Whether a message that succeeds can have outcomes. */
  private readonly ignoresFailures: boolean
  /** Whether an encoding or migration rule has a user's executor. */
  private hasExecutors = false
  /** The results of those executors for the current message, as pairs of a rule id and bytes. */
  private executorResults: [number, Uint8Array][] = []
  private plan!: NativePlan
  private compilePlan!: () => NativePlan

  private constructor(
    rules: PlanRules,
    private readonly host: RuleHost,
    createCoder: (
      compile: (createPlan: (definition: string, ciphers: (NativeCipher | null)[]) => NativePlan) => NativePlan,
    ) => Coder,
  ) {
    const definition = this.serializeRules(rules)
    const needsCipher = (rule: ActiveRule) => isEncryptionRule(rule) && !rules.isRedacting
    const ciphers = this.rules.map((rule) => (needsCipher(rule) ? host.getCipher(rule) : null))
    if (this.rules.some(needsCipher)) enableSlabZeroing()
    this.ignoresFailures = this.rules.some((rule) => rule.onFailure === 'NONE')
    let ruleError: [ruleId: number, message: string] | undefined
    try {
      this.coder = createCoder((createPlan) => {
        this.compilePlan = () => (this.plan = createPlan(definition, ciphers))
        try {
          return this.compilePlan()
        } catch (error) {
          const { message } = error as Error
          if (/^\[\d+,"/.test(message)) ruleError = JSON.parse(message)
          throw error
        }
      })
    } catch (error) {
      throw ruleError === undefined ? error : host.createError(this.createInvalidStop(...ruleError).outcome)
    }
  }

  static createEncoder(
    codec: Codec,
    frame: BodyFormat & { prefix: Uint8Array },
    rules: PlanRules,
    host: RuleHost,
  ): RulePlan<Encoder> {
    const { prefix, envelope } = frame
    return new RulePlan(rules, host, (compile) =>
      codec.createEncoder(frame, (messageTypeIndex) =>
        compile((definition, ciphers) =>
          codecBinding.createRuleEncoderPlan(codec.native, prefix, { definition, ciphers, envelope, messageTypeIndex }),
        ),
      ),
    )
  }

  static createDecoder(
    codec: Codec,
    format: BodyFormat & { reader?: Codec },
    rules: PlanRules,
    host: RuleHost,
  ): RulePlan<Decoder> {
    const { reader, envelope } = format
    return new RulePlan(rules, host, (compile) =>
      codec.createDecoder(format, (messageTypeIndex) =>
        compile((definition, ciphers) =>
          codecBinding.createRuleDecoderPlan(codec.native, reader?.native, {
            definition,
            ciphers,
            envelope,
            messageTypeIndex,
          }),
        ),
      ),
    )
  }

  encode(this: RulePlan<Encoder>, value: unknown): Buffer {
    if (this.hasExecutors) return this.runWithExecutors(() => this.coder.encode(value))
    let frame: Buffer
    try {
      frame = this.coder.encode(value)
    } catch (error) {
      this.handleOutcomes()
      throw error
    }
    if (this.ignoresFailures) this.handleOutcomes()
    return frame
  }

  decode(this: RulePlan<Decoder>, bytes: Uint8Array, start: number, mayBeReplaced?: MayBeReplaced): unknown {
    if (this.hasExecutors) return this.runWithExecutors(() => this.coder.decode(bytes, start), mayBeReplaced)
    let value: unknown
    try {
      value = this.coder.decode(bytes, start)
    } catch (error) {
      this.handleOutcomes(this.takeOutcomes(), mayBeReplaced)
      throw error
    }
    if (this.ignoresFailures) this.handleOutcomes(this.takeOutcomes(), mayBeReplaced)
    return value
  }

  /** An encoder ignores `bytes`. A decoder checks only its payload rules and its writer's rules. */
  findMissingKey(bytes: Uint8Array, start = 0, mayBeReplaced?: MayBeReplaced): MissingKey | undefined {
    const probeKeys = () => this.plan.probeRuleKeys(bytes, start) ?? this.compilePlan().probeRuleKeys(bytes, start)
    if (!this.hasExecutors)
      return probeKeys() === 0 ? undefined : this.getMissingKey(this.takeOutcomes(), mayBeReplaced)
    try {
      const { outcomes } = this.repeatForExecutors(probeKeys, { ...this.host, reportIgnoredFailure() {} })
      return this.getMissingKey(outcomes, mayBeReplaced)
    } catch (error) {
      // Decoding reports the failure of the executor.
      if (!(error instanceof RuleStop)) throw error
    }
  }

  private runWithExecutors<Result>(runPlan: () => Result, mayBeReplaced?: MayBeReplaced): Result {
    const { outcomes, getResult } = this.repeatForExecutors(runPlan, this.host)
    this.handleOutcomes(outcomes, mayBeReplaced)
    return getResult()
  }

  /** The plan stops at each executor that has no result. Runs that executor, and calls `runPlan` again. */
  private repeatForExecutors<Result>(runPlan: () => Result, host: RuleHost) {
    // An executor or a getter may use this plan for another message.
    const outerResults = this.executorResults
    const results: [number, Uint8Array][] = []
    this.executorResults = results
    try {
      for (;;) {
        this.plan.setExecutorResults(results)
        const getResult = captureResult(runPlan)
        const outcomes = this.takeOutcomes()
        const last = outcomes.at(-1)
        if (last?.status !== 'needsExecutor') return { outcomes, getResult }
        const [rule, input] = [this.rules[last.ruleId], this.plan.takeExecutorInput()]
        // A plan that was compiled again has lost its results.
        if (results.some(([ruleId]) => ruleId === last.ruleId)) continue
        const isMigration = rule.phase === 'upgrade' || rule.phase === 'downgrade'
        const result = isMigration ? runMigrationExecutor(rule, input, host) : runExecutor(rule, input, host, true)
        results.push([last.ruleId, result as Uint8Array])
      }
    } finally {
      this.executorResults = outerResults
      this.plan.setExecutorResults(outerResults)
    }
  }

  private takeOutcomes(): NativeOutcome[] {
    const text = this.plan.takeRuleOutcomes()
    return text === null ? NO_OUTCOMES : JSON.parse(text)
  }

  private getMissingKey(outcomes: NativeOutcome[], mayBeReplaced?: MayBeReplaced): MissingKey | undefined {
    for (const outcome of outcomes) {
      const rule = this.rules[outcome.ruleId]
      if (outcome.status === 'missingKey') return { rule, version: outcome.version ?? undefined }
      if (outcome.status === 'failed' && outcome.isUnauthenticated && mayBeReplaced?.(rule))
        return { rule, version: undefined }
    }
    return undefined
  }

  /** Reports the ignored failures of the last message, and throws if a rule stopped it. */
  private handleOutcomes(outcomes = this.takeOutcomes(), mayBeReplaced?: MayBeReplaced): void {
    // The caller repeats the message after it has loaded the key, so nothing is reported yet.
    const missingKey = this.getMissingKey(outcomes, mayBeReplaced)
    if (missingKey !== undefined) throw this.host.createMissingKeyError(missingKey.rule, missingKey.version)
    for (const outcome of outcomes) {
      const rule = this.rules[outcome.ruleId]
      if (outcome.status === 'succeeded') throw createSuccessStop(rule)
      if (outcome.status === 'invalid') throw this.createInvalidStop(outcome.ruleId, outcome.message)
      if (outcome.status === 'failed')
        handleFailure(rule, { message: outcome.message, instancePath: outcome.instancePath ?? undefined }, this.host)
    }
  }

  private createInvalidStop(ruleId: number, message: string): RuleStop {
    return new RuleStop({ rule: this.rules[ruleId], action: 'ERROR', hasSucceeded: false, message })
  }

  /** Returns the JSON of Rust's `Contract`, and assigns the rule ids. */
  private serializeRules({ payloadRules = [], writer, migrations = [], reader, isRedacting }: PlanRules): string {
    const { allowUnmatchedTags, celFullMatch, wrapMigrationUnions } = this.host
    const getNativeType = (rule: ActiveRule, list: RuleList) => {
      if (isRedacting) return 'REDACT'
      if (isBuiltInRule(rule, list)) return rule.type
      if (list === 'domainRules' || findExecutor(rule, this.host) === undefined) return 'UNSUPPORTED'
      this.hasExecutors = true
      return 'CUSTOM'
    }
    const convertList = (rules: ActiveRule[], list: RuleList) =>
      rules.map((rule) => ({
        id: this.rules.push(rule) - 1,
        type: getNativeType(rule, list),
        isCondition: rule.kind === 'CONDITION',
        tags: rule.tags,
        expr: rule.expr ?? '',
        ignoresGuardSeparator: rule.params['cel.ignore.guard.separator'] === 'true',
        hasUnsignedType: rule.params['cel.unsigned.field.type'] === 'uint',
        isFullMatch: celFullMatch === true || rule.params['cel.regex.engine']?.toLowerCase() === 'pcre',
        stopsOnFailure: rule.onFailure !== 'NONE',
        stopsOnSuccess: rule.onSuccess !== 'NONE' && !isRedacting,
      }))
    const convertDomainRules = (domain: DomainRules | undefined) =>
      domain && {
        rules: convertList(domain.rules, 'domainRules'),
        metadataTags: getMetadataTags(domain.contract),
        format: domain.contract.codec.type,
        dependencies: domain.contract.dependencies.some(({ tags }) => tags) ? domain.contract.dependencies : [],
      }
    return JSON.stringify({
      payloadRules: convertList(payloadRules, 'encodingRules'),
      writer: convertDomainRules(writer),
      migrations: convertList(migrations, 'migrationRules'),
      reader: convertDomainRules(reader),
      options: { allowUnmatchedTags, wrapMigrationUnions },
    })
  }
}

/** Calls `run`, and returns a function that returns its result or throws its error. */
function captureResult<Result>(run: () => Result): () => Result {
  try {
    const result = run()
    return () => result
  } catch (error) {
    return () => {
      throw error
    }
  }
}

/** The frame of a value that passes between a native plan and a user's executor. */
export function getIntermediateFrame(messageType: string | undefined): BodyFormat & { prefix: Uint8Array } {
  return { prefix: new Uint8Array(0), envelope: 'plain', messageType }
}

/** Decodes `frame` and then zeroes it, because it may hold plaintext and later frames expose its slab. */
export function consumeIntermediateFrame(decoder: Pick<Decoder, 'decode'>, frame: Buffer): unknown {
  try {
    return decoder.decode(frame, 0)
  } finally {
    frame.fill(0)
  }
}

/** Returns a codec like `codec` that does not validate JSON, for values that rules have not finished with. */
export function withoutValidation(codec: Codec): Codec {
  return codec.type === 'JSON' ? codec.withOptions(NO_VALIDATION_OPTIONS) : codec
}

/**
 * Like `withoutValidation`, for values on which the ENCRYPT rules among `rules` have run. Their fields have no converters,
 * because a converter would reject a ciphertext, or change it so that it can never be decrypted.
 */
export function withCiphertext(schema: ContractSchema, rules: ActiveRule[]): Codec {
  const tagLists = rules.filter(isEncryptionRule).map(({ tags }) => tags)
  // A rule without tags encrypts every field.
  const tags = tagLists.some((list) => list.length === 0) ? [] : tagLists.flat()
  const encryptedFields = { tags, metadataTags: getMetadataTags(schema) }
  return schema.codec.withOptions({ encryptedFields, ...(schema.codec.type === 'JSON' && NO_VALIDATION_OPTIONS) })
}
