// The public types and errors of data contract rules.

import { type PayloadType, UserError } from './errors.js'
import type { SchemaId } from './schema.js'

/** The operation during which a rule runs. */
export type RulePhase = 'write' | 'read' | 'upgrade' | 'downgrade'

/** The `rules` option. CEL, CEL_FIELD and JSONATA rules run without it. */
export interface RuleOptions {
  /** The provider for each KMS type, such as `aws-kms`. `schemawire/kms` has the built-in providers. */
  kms?: Record<string, KmsProvider>
  /** Milliseconds to wait for one call to a KMS provider. Default 10,000. */
  kmsTimeout?: number
  /** The implementation of each custom rule type. */
  executors?: Record<string, RuleExecutor>
  /** Replaces settings of the registered rules. A key is a rule name or a rule type, and a name takes precedence. */
  overrides?: Record<string, RuleOverride>
  /** Receives each message for which a rule's action is `DLQ`. The call that ran the rule still fails. */
  onDeadLetter?(event: DeadLetterEvent): void | Promise<void>
  /** Allows writing with an ENCRYPT rule whose tags match no field of the schema. Default false. */
  allowUnmatchedTags?: boolean
  /** Makes CEL's `matches` test the whole string, as Confluent's Java client does. Default false. */
  celFullMatch?: boolean
  /** Passes Avro unions to JSONata as `{ "string": "x" }`, as Confluent's Java client does. Default false. */
  wrapMigrationUnions?: boolean
}

export interface RuleOverride {
  disabled?: boolean
  /** `ERROR`, `NONE` or `DLQ`. `A,B` means A for writes and upgrades, and B for reads and downgrades. */
  onSuccess?: string
  onFailure?: string
}

/** Identifies a rule and the message on which it runs. */
export interface RuleContext {
  /** The name of the rule. */
  rule: string
  ruleType: string
  kind: 'TRANSFORM' | 'CONDITION'
  phase: RulePhase
  expr: string | undefined
  tags: readonly string[]
  /** The parameters of the rule, merged over the `metadata.properties` of its schema. */
  params: Readonly<Record<string, string>>
  /** The id in the frame. */
  schemaId: SchemaId
  subject: string | undefined
  topic: string | undefined
  payloadType: PayloadType
}

/**
 * Runs a custom rule synchronously, on a copy of the message, body or migration document. A TRANSFORM returns the new message. A CONDITION returns
 * whether the message passes. A thrown error fails the rule.
 */
// biome-ignore lint/suspicious/noExplicitAny: the executor declares the type of its messages.
export type RuleExecutor = (value: any, context: RuleContext) => unknown

/** A message for which a rule's action is `DLQ`. `params['dlq.topic']` is the topic that the rule names, if any. */
export interface DeadLetterEvent extends RuleContext {
  /** The error that the call throws. */
  error: RuleError
  /** On write: a copy of the value with its encrypted fields redacted. Absent if the schema has encoding rules. */
  value?: unknown
  /** On read: a copy of the payload as it was received, still encrypted. */
  bytes?: Buffer
}

/** Wraps and unwraps data keys with a key that stays in a key management service. */
export interface KmsProvider {
  /** `key` is zeroed after the returned promise settles. */
  wrapKey(keyId: string, key: Uint8Array, options?: KmsCallOptions): Promise<Uint8Array>
  unwrapKey(keyId: string, wrappedKey: Uint8Array, options?: KmsCallOptions): Promise<Uint8Array>
}

export interface KmsCallOptions {
  /** Aborted on `kmsTimeout`, and when the registry object is closed. */
  signal?: AbortSignal
}

export interface RuleErrorDetails {
  rule: string
  ruleType: string
  phase: RulePhase
  schemaId?: SchemaId
  instancePath?: string
  canRetry?: boolean
  cause?: unknown
}

/** A data contract rule failed, or cannot run. */
export class RuleError extends UserError {
  override name = 'RuleError'
  /** The name of the rule. */
  readonly rule: string
  readonly ruleType: string
  readonly phase: RulePhase
  readonly schemaId?: SchemaId
  /** For a field rule, a JSON Pointer to the field. */
  declare readonly instancePath?: string
  /** For the action `DLQ`, the result of `onDeadLetter`. Await it before committing the record. Not enumerable. */
  declare readonly deadLetter?: Promise<void>

  constructor(message: string, details: RuleErrorDetails) {
    super(message, { code: 'SCHEMAWIRE_RULE', canRetry: details.canRetry, cause: details.cause })
    this.rule = details.rule
    this.ruleType = details.ruleType
    this.phase = details.phase
    this.schemaId = details.schemaId
    if (details.instancePath !== undefined) this.instancePath = details.instancePath
  }
}

/**
 * Why a KMS call failed.
 * - `unavailable`: the KMS could not be reached or is overloaded. This is an outage.
 * - `denied`: the caller's credentials are invalid, or do not permit the operation.
 * - `rejected`: the key does not exist, or did not wrap the given bytes.
 */
export type KmsFailureReason = 'unavailable' | 'denied' | 'rejected'

/** A KMS call failed. It has no `cause`, because the errors of an SDK can contain the request, and so the key. */
export class KmsError extends UserError {
  override name = 'KmsError'
  readonly reason: KmsFailureReason

  constructor(message: string, reason: KmsFailureReason) {
    super(message, {
      code: 'SCHEMAWIRE_KMS',
      canRetry: reason === 'unavailable',
      ...(reason === 'denied' && { status: 403 }),
    })
    this.reason = reason
  }
}
