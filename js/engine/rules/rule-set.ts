// Selects the rules of one phase from a registry's rule set.

import { UserError } from '../../common/errors.js'
import { BUILT_IN_TYPES, isEncryptionRule, listClientRules, type RuleList } from '../../common/rule-lists.js'
import type { RulePhase } from '../../common/rules.js'
import type { ActiveRule, Contract, RuleAction, RuleExecutor, RuleHost } from './types.js'

/** The registry omits a property, or sends null, for its default. */
type Nullable<T> = { [Key in keyof T]?: T[Key] | null }

type RuleDefinition = Nullable<{
  name: string
  type: string
  kind: string
  mode: string
  tags: string[]
  expr: string
  params: Record<string, string>
  onSuccess: string
  onFailure: string
  disabled: boolean
}>

type Metadata = Nullable<{ tags: Record<string, string[]>; properties: Record<string, string> }>

export function isBuiltInRule({ type }: ActiveRule, list: RuleList): boolean {
  return BUILT_IN_TYPES[list].includes(type)
}

function getOwn<T>(object: Record<string, T> | undefined, key: string): T | undefined {
  return object !== undefined && Object.hasOwn(object, key) ? object[key] : undefined
}

/** Returns the user's executor for `rule`. A built-in type cannot be replaced. */
export function findExecutor(rule: ActiveRule, host: RuleHost): RuleExecutor | undefined {
  return isBuiltInRule(rule, 'domainRules') || isEncryptionRule(rule) ? undefined : getOwn(host.executors, rule.type)
}

export function getMetadataTags({ metadata }: Contract): Record<string, string[]> {
  return (metadata as Metadata | undefined)?.tags ?? {}
}

/** `"A,B"` means A on write and upgrade, and B on read and downgrade. An unknown action is ERROR. */
function parseAction(text: string | null | undefined, isReversed: boolean, defaultAction: RuleAction): RuleAction {
  const action = (text?.split(',').at(isReversed ? -1 : 0) ?? '').trim() || defaultAction
  return action === 'NONE' || action === 'DLQ' ? action : 'ERROR'
}

/** Returns the enabled rules of `list` for `phase`, in order of execution. */
export function selectRules(
  contract: Contract,
  list: RuleList,
  phase: RulePhase,
  overrides: RuleHost['overrides'],
): ActiveRule[] {
  const isReversed = phase === 'read' || phase === 'downgrade'
  const fieldTransforms = new Set<string>()
  const rules: ActiveRule[] = []
  for (const definition of listClientRules<RuleDefinition>(contract.ruleSet, list, phase)) {
    const [name, type, tags] = [definition.name ?? '', definition.type ?? '', definition.tags ?? []]
    const getSetting = <Key extends 'disabled' | 'onSuccess' | 'onFailure'>(key: Key) =>
      getOwn(overrides, name)?.[key] ?? getOwn(overrides, type)?.[key] ?? definition[key]
    if (getSetting('disabled') === true) continue

    const isEncryption = isEncryptionRule({ type })
    const kind = definition.kind === 'CONDITION' && !isEncryption ? 'CONDITION' : 'TRANSFORM'
    // Of the field transforms with the same type, mode and tags, only the first runs.
    if (kind === 'TRANSFORM' && tags.length > 0 && (type === 'ENCRYPT' || type === 'CEL_FIELD')) {
      const identity = JSON.stringify([type, definition.mode ?? 'WRITEREAD', tags.toSorted()])
      if (fieldTransforms.has(identity)) continue
      fieldTransforms.add(identity)
    }
    const onFailure = parseAction(getSetting('onFailure'), isReversed, 'ERROR')
    rules.push({
      name,
      type,
      kind,
      phase,
      tags,
      expr: definition.expr ?? undefined,
      params: { ...(contract.metadata as Metadata | undefined)?.properties, ...definition.params },
      onSuccess: parseAction(getSetting('onSuccess'), isReversed, 'NONE'),
      // Ignoring a failed encryption would publish plaintext.
      onFailure: onFailure === 'NONE' && isEncryption && phase === 'write' ? 'ERROR' : onFailure,
    })
  }
  return isReversed ? rules.reverse() : rules
}

/** Like `selectRules`, and throws for a rule that has no executor, unless a reader may ignore its failure. */
export function selectSupportedRules(
  contract: Contract,
  list: RuleList,
  phase: RulePhase,
  host: RuleHost,
): ActiveRule[] {
  const rules = selectRules(contract, list, phase, host.overrides)
  for (const rule of rules) {
    const hasExecutor = isBuiltInRule(rule, list) || findExecutor(rule, host) !== undefined
    if (hasExecutor || (phase !== 'write' && rule.onFailure === 'NONE')) continue
    const isBuiltInType = isBuiltInRule(rule, 'domainRules') || isEncryptionRule(rule)
    const remedy = isBuiltInType ? 'Disable' : 'Add one to rules.executors, or disable'
    throw new UserError(
      `Cannot run the rule '${rule.name}': ${list} have no executor for the type ${rule.type}. ${remedy} the rule in rules.overrides`,
      { code: 'SCHEMAWIRE_UNSUPPORTED_RULE' },
    )
  }
  return rules
}

/** Splits `rules` at the user's executors. The result has one more group of built-in rules than it has executors. */
export function splitAtExecutors(
  rules: ActiveRule[],
  host: RuleHost,
): { groups: ActiveRule[][]; executorRules: ActiveRule[] } {
  const groups: ActiveRule[][] = [[]]
  const executorRules: ActiveRule[] = []
  for (const rule of rules) {
    if (findExecutor(rule, host) === undefined) groups[executorRules.length].push(rule)
    else groups[executorRules.push(rule)] = []
  }
  return { groups, executorRules }
}
