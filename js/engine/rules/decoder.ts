import { isEncryptionRule } from '../../common/rule-lists.js'
import type { Codec } from '../codec.js'
import { copyIfShared } from '../decoder.js'
import type { Decoder } from '../types.js'
import {
  type BodyFormat,
  consumeIntermediateFrame,
  getIntermediateFrame,
  type PlanRules,
  RulePlan,
  withCiphertext,
  withoutValidation,
} from './native-plan.js'
import { RuleStop, runExecutor } from './outcomes.js'
import { isBuiltInRule, selectRules, selectSupportedRules, splitAtExecutors } from './rule-set.js'
import type {
  ActiveRule,
  ContractSchema,
  MayBeReplaced,
  Migration,
  MissingKey,
  RuleDecoder,
  RuleHost,
} from './types.js'

export interface RuleDecoderOptions extends BodyFormat {
  /** With a reader schema that has no rule set, the writer's rules run. */
  reader?: ContractSchema
  /** In order of execution. */
  migrations?: Migration[]
}

/** The built-in rules between two of the user's executors. */
interface NativeStep {
  codec: Codec
  reader?: Codec
  rules: PlanRules
}

/** Returns undefined if no rule is enabled for reading `writer`'s messages. */
export function createRuleDecoder(
  writer: ContractSchema,
  options: RuleDecoderOptions,
  host: RuleHost,
): RuleDecoder | undefined {
  const isOwnReader = options.reader?.codec === writer.codec && options.reader.ruleSet === writer.ruleSet
  const reader = isOwnReader ? undefined : options.reader
  const payloadRules = selectSupportedRules(writer, 'encodingRules', 'read', host)
  const migrations = (options.migrations ?? []).flatMap(({ contract, direction }) =>
    selectSupportedRules(contract, 'migrationRules', direction, host),
  )
  const [writerRules, readerRules] = selectDomainRules(writer, reader, host)
  if (payloadRules.length + migrations.length + writerRules.length + readerRules.length === 0) return undefined

  const [before, after] = [splitAtExecutors(writerRules, host), splitAtExecutors(readerRules, host)]
  const finalSchema = reader ?? writer
  const steps: NativeStep[] = before.groups.map((rules) => ({
    codec: writer.codec,
    rules: { writer: { rules, contract: writer } },
  }))
  const [readerGroup, ...laterGroups] = after.groups.map((rules) => ({ rules, contract: finalSchema }))
  const resolvingStep = steps[steps.length - 1]
  resolvingStep.reader = reader?.codec
  resolvingStep.rules = { ...resolvingStep.rules, migrations, reader: readerGroup }
  steps.push(...laterGroups.map((group) => ({ codec: finalSchema.codec, rules: { reader: group } })))
  steps[0].rules.payloadRules = payloadRules
  return new RuleRunningDecoder(writer, options, steps, [...before.executorRules, ...after.executorRules], host)
}

/** Returns the rules that see the writer's schema, and those that see the reader's. */
function selectDomainRules(
  writer: ContractSchema,
  reader: ContractSchema | undefined,
  host: RuleHost,
): [ActiveRule[], ActiveRule[]] {
  const selectReadRules = (schema: ContractSchema) => selectSupportedRules(schema, 'domainRules', 'read', host)
  if (reader === undefined) return [[], selectReadRules(writer)]
  if (reader.ruleSet === undefined || reader.ruleSet === null) return [selectReadRules(writer), []]
  // Only the writer's rules know what is encrypted, whichever rules the reader's version has.
  const writerRules = selectDecryptionRules(writer, host)
  const hasRun = (rule: ActiveRule) => writerRules.some(({ name }) => name === rule.name)
  return [writerRules, selectReadRules(reader).filter((rule) => !isEncryptionRule(rule) && !hasRun(rule))]
}

/** Returns the ENCRYPT rules for reading, and the two-way transforms that must be reversed before them. */
function selectDecryptionRules(writer: ContractSchema, { overrides }: RuleHost): ActiveRule[] {
  const rules = selectRules(writer, 'domainRules', 'read', overrides)
  const writeRuleNames = selectRules(writer, 'domainRules', 'write', overrides).map(({ name }) => name)
  return rules
    .slice(0, rules.findLastIndex(isEncryptionRule) + 1)
    .filter((rule) => isEncryptionRule(rule) || (rule.kind === 'TRANSFORM' && writeRuleNames.includes(rule.name)))
}

function listDomainRules({ rules }: NativeStep): ActiveRule[] {
  return [...(rules.writer?.rules ?? []), ...(rules.reader?.rules ?? [])]
}

type ReadBody = RuleDecoder['readPlainBody']

/** A native plan passes a body only to an executor, so the reader appends a rule whose executor stores its input. */
function createBodyReader(codec: Codec, { envelope }: BodyFormat, rules: ActiveRule[], host: RuleHost): ReadBody {
  let body: Uint8Array | undefined
  const storeRule: ActiveRule = { ...rules[0], type: 'schemawire:body', kind: 'TRANSFORM', onSuccess: 'NONE' }
  const executors = { ...host.executors, [storeRule.type]: (input: unknown) => (body = input as Uint8Array) }
  const plan = RulePlan.createDecoder(
    codec,
    { envelope },
    { payloadRules: [...rules, storeRule] },
    { ...host, executors },
  )
  return (bytes, start) => {
    body = undefined
    plan.findMissingKey(bytes, start)
    return body
  }
}

class RuleRunningDecoder implements RuleDecoder {
  /** Makes `decodeBatch` decode each message with its own call to `decode`. */
  readonly needsTransform = true
  /** By step: the codec of its result, if a later step decrypts fields of that result. */
  private readonly ciphertextCodecs: (Codec | undefined)[]
  private readonly firstPlan: RulePlan<Decoder>
  /** By message type: runs the steps after the first. */
  private readonly continuations = new Map<string | undefined, (value: unknown) => unknown>()
  private plainDecoder: Decoder | undefined
  private keyProbe: RulePlan<Decoder> | undefined
  private readBody: ReadBody | undefined

  /** Each of `executorRules` runs between the step with the same index and the next. */
  constructor(
    private readonly writer: ContractSchema,
    private readonly format: BodyFormat,
    private readonly steps: NativeStep[],
    private readonly executorRules: ActiveRule[],
    private readonly host: RuleHost,
  ) {
    this.ciphertextCodecs = steps.map((_, index) => {
      const laterRules = steps.slice(index + 1).flatMap(listDomainRules)
      return laterRules.some(isEncryptionRule) ? withCiphertext(writer, laterRules) : undefined
    })
    this.firstPlan = this.createPlan(0, format)
    if (executorRules.length > 0)
      this.getContinuation(writer.codec.messageTypes[writer.codec.getMessageTypeIndex(format.messageType)])
  }

  decode(bytes: Uint8Array, start: number, mayBeReplaced?: MayBeReplaced): unknown {
    try {
      return this.executorRules.length === 0
        ? this.firstPlan.decode(bytes, start, mayBeReplaced)
        : this.decodeWithExecutors(bytes, start, mayBeReplaced)
    } catch (error) {
      if (!(error instanceof RuleStop)) throw error
      throw this.host.createError(error.outcome.action === 'DLQ' ? { ...error.outcome, bytes } : error.outcome)
    }
  }

  readMessageType(bytes: Uint8Array, start: number): string | undefined {
    const { envelope, messageType } = this.format
    if (this.writer.codec.type !== 'PROTOBUF') return undefined
    this.plainDecoder ??= this.writer.codec.createDecoder({ envelope, messageType })
    return this.plainDecoder.readMessageType(bytes, start)
  }

  findMissingKey(bytes: Uint8Array, start: number, mayBeReplaced?: MayBeReplaced): MissingKey | undefined {
    const { writer, format, host } = this
    if (this.keyProbe === undefined) {
      const rules = selectDecryptionRules(writer, host).filter((rule) => isBuiltInRule(rule, 'domainRules'))
      let { payloadRules = [] } = this.steps[0].rules
      if (rules.length === 0) payloadRules = payloadRules.slice(0, payloadRules.findLastIndex(isEncryptionRule) + 1)
      const planRules = { payloadRules, writer: { rules, contract: writer } }
      this.keyProbe = RulePlan.createDecoder(writer.codec, { ...format, reader: undefined }, planRules, host)
    }
    return this.keyProbe.findMissingKey(copyIfShared(bytes), start, mayBeReplaced)
  }

  readPlainBody(bytes: Uint8Array, start: number): Uint8Array | undefined {
    const { payloadRules = [] } = this.steps[0].rules
    if (payloadRules.length === 0) return undefined
    this.readBody ??= createBodyReader(this.writer.codec, this.format, payloadRules, this.host)
    return this.readBody(bytes, start)
  }

  private createPlan(stepIndex: number, { envelope, messageType }: BodyFormat): RulePlan<Decoder> {
    const { codec, reader, rules } = this.steps[stepIndex]
    return RulePlan.createDecoder(
      this.ciphertextCodecs[stepIndex] ?? codec,
      { envelope, messageType, reader },
      rules,
      this.host,
    )
  }

  private decodeWithExecutors(bytes: Uint8Array, start: number, mayBeReplaced?: MayBeReplaced): unknown {
    // The caller repeats a message whose key is missing, which must not repeat an executor.
    const missingKey = this.ciphertextCodecs[0] && this.findMissingKey(bytes, start, mayBeReplaced)
    if (missingKey !== undefined) throw this.host.createMissingKeyError(missingKey.rule, missingKey.version)
    const value = this.firstPlan.decode(bytes, start, mayBeReplaced)
    return this.getContinuation(this.readMessageType(bytes, start))(value)
  }

  private getContinuation(messageType: string | undefined): (value: unknown) => unknown {
    return this.continuations.getOrInsertComputed(messageType, () => {
      const functions = this.executorRules.flatMap((rule, index) => {
        const runRule = (value: unknown) => runExecutor(rule, value, this.host)
        const step = this.steps[index + 1]
        if (step.reader === undefined && listDomainRules(step).length === 0) return [runRule]
        const frame = getIntermediateFrame(
          messageType !== undefined && step.codec.hasMessage(messageType) ? messageType : undefined,
        )
        const codec = this.ciphertextCodecs[index] ?? withoutValidation(step.codec)
        const [encoder, plan] = [codec.createEncoder(frame), this.createPlan(index + 1, frame)]
        return [runRule, (value: unknown) => consumeIntermediateFrame(plan, encoder.encode(value))]
      })
      return (value) => functions.reduce((current, runStep) => runStep(current), value)
    })
  }
}
