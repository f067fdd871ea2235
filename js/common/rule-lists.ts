// The facts about a registry's rule set that do not need the rule engine.

import type { RulePhase } from './rules.js'

export type RuleList = 'domainRules' | 'encodingRules' | 'migrationRules'

/** The rule types that run natively in each list. */
export const BUILT_IN_TYPES: Record<RuleList, string[]> = {
  domainRules: ['CEL', 'CEL_FIELD', 'ENCRYPT', 'JSONATA'],
  encodingRules: ['ENCRYPT_PAYLOAD'],
  migrationRules: ['JSONATA'],
}

const NON_CLIENT_ENVIRONMENTS = ['GATEWAY', 'SERVER', 'NONE']
/** A rule runs unless it has the opposite mode, so an unknown mode never disables encryption. */
const OPPOSITE_MODES = { write: 'READ', read: 'WRITE', upgrade: 'DOWNGRADE', downgrade: 'UPGRADE' }

export function isEncryptionRule({ type }: { type?: string }): boolean {
  return type === 'ENCRYPT' || type === 'ENCRYPT_PAYLOAD'
}

/** Lists the rules of `list` that a client runs in `phase`, in the order of `ruleSet`, disabled ones included. */
export function listClientRules<Rule extends { mode?: string | null }>(
  ruleSet: unknown,
  list: RuleList,
  phase: RulePhase,
): Rule[] {
  const lists = (ruleSet ?? {}) as Partial<Record<RuleList, Rule[] | null>> & { enableAt?: string | null }
  if (NON_CLIENT_ENVIRONMENTS.includes(lists.enableAt ?? 'ALL')) return []
  return (lists[list] ?? []).filter(({ mode }) => mode !== OPPOSITE_MODES[phase])
}
