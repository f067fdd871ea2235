import type { RuleOverride, RulePhase } from '../../common/rules.js'
import type { SchemaBundle } from '../../common/schema.js'
import type { NativeCipher } from '../../native/addon.js'
import type { Codec } from '../codec.js'
import type { Decoder } from '../types.js'

/** The rules and tags of a schema version, as the registry returns them. */
export interface Contract {
  ruleSet?: unknown
  metadata?: unknown
}

export interface ContractSchema extends Contract, Pick<SchemaBundle, 'dependencies'> {
  codec: Codec
}

/** One step between two adjacent versions. `contract` is that of the newer version. */
export interface Migration {
  direction: 'upgrade' | 'downgrade'
  contract: Contract
}

export type RuleAction = 'ERROR' | 'NONE' | 'DLQ'

/** An enabled rule in one phase, after the overrides. */
export interface ActiveRule {
  name: string
  type: string
  kind: 'TRANSFORM' | 'CONDITION'
  phase: RulePhase
  tags: string[]
  expr?: string
  /** The rule's parameters, merged over the properties of the schema's metadata. */
  params: Record<string, string>
  onSuccess: RuleAction
  onFailure: RuleAction
}

export interface RuleOutcome {
  rule: ActiveRule
  action: RuleAction
  /** True if the `onSuccess` action stops the message. */
  hasSucceeded: boolean
  /** The reason. It contains no payload value. */
  message: string
  /** The JSON Pointer of the field, for a field rule. */
  instancePath?: string
  /** What a user's executor threw. */
  cause?: unknown
  /** For DLQ on write: a copy of the value with its encrypted fields redacted. Undefined if the whole payload is encrypted. */
  value?: unknown
  /** For DLQ on read: the payload as it was received. */
  bytes?: Uint8Array
}

export type RuleExecutor = (value: unknown, rule: ActiveRule) => unknown

/** The settings and services that rules need from the layer above. */
export interface RuleHost {
  /** By rule name, and then by rule type. */
  overrides?: Record<string, RuleOverride>
  /** By rule type. */
  executors?: Record<string, RuleExecutor>
  allowUnmatchedTags?: boolean
  celFullMatch?: boolean
  wrapMigrationUnions?: boolean
  /** Called at compile time, at least once for each encryption rule. */
  getCipher(rule: ActiveRule): NativeCipher
  /** An undefined `version` means the current key for writing. */
  createMissingKeyError(rule: ActiveRule, version: number | undefined): Error
  /** Called once for a message that an ERROR or DLQ action stops, and for a rule that cannot be compiled. */
  createError(outcome: RuleOutcome): Error
  /** Called once for each failure whose action is NONE, in rule order. */
  reportIgnoredFailure(outcome: RuleOutcome): void
}

export interface MissingKey {
  rule: ActiveRule
  /** Undefined on write, and for a loaded key that may have been replaced. */
  version: number | undefined
}

/** Whether the loaded key of `rule` counts as missing when a ciphertext fails authentication with it. */
export type MayBeReplaced = (rule: ActiveRule) => boolean

export interface RuleDecoder extends Decoder {
  decode(bytes: Uint8Array, start: number, mayBeReplaced?: MayBeReplaced): unknown
  /** Returns the first data key that decoding `bytes` needs and lacks. Reports no outcome. */
  findMissingKey(bytes: Uint8Array, start: number, mayBeReplaced?: MayBeReplaced): MissingKey | undefined
  /** Runs only the `encodingRules` on `bytes`, which `decode` has accepted. Undefined if no such rule is enabled. */
  readPlainBody(bytes: Uint8Array, start: number): Uint8Array | undefined
}
