import { UserError } from '../common/errors.js'
import { isEncryptionRule, listClientRules, type RuleList } from '../common/rule-lists.js'
import type { RulePhase } from '../common/rules.js'

/** The properties of a data contract rule that decide whether it runs. */
export interface Rule {
  name?: string
  type?: string
  mode?: string
  tags?: string[] | null
  disabled?: boolean
}

type RuleDirection = Uppercase<RulePhase>

/** `listClientRules` for several `lists`. */
export function listRules(ruleSet: unknown, lists: readonly RuleList[], direction: RuleDirection): Rule[] {
  return lists.flatMap((list) => listClientRules<Rule>(ruleSet, list, direction.toLowerCase() as RulePhase))
}

/** Like `listRules`, without the disabled rules. */
export function listEnabledRules(ruleSet: unknown, lists: readonly RuleList[], direction: RuleDirection): Rule[] {
  return listRules(ruleSet, lists, direction).filter(({ disabled }) => disabled !== true)
}

/** Lists the enabled rules that run on write. */
export function listWriteRules(ruleSet: unknown): Rule[] {
  return listEnabledRules(ruleSet, ['domainRules', 'encodingRules'], 'WRITE')
}

/**
 * Throws if an encryption rule of `localRuleSet` has no counterpart in `storedRuleSet`, which is the rule set that runs.
 * A registry that does not support rules drops them without an error, and the latest version may have other rules.
 */
export function assertEncryptionIsStored(localRuleSet: unknown, storedRuleSet: unknown, subject?: string): void {
  const storedRules = listWriteRules(storedRuleSet)
  // An undefined `tag` stands for a rule without tags, which applies to every field.
  const isStored = (type: string | undefined, tag?: string) =>
    storedRules.some((rule) => rule.type === type && (!rule.tags?.length || rule.tags.includes(tag as string)))
  for (const { name, type, tags } of listWriteRules(localRuleSet).filter(isEncryptionRule)) {
    if (tags?.length ? tags.every((tag) => isStored(type, tag)) : isStored(type)) continue
    throw new UserError(
      `Cannot write to subject '${subject}': the local schema has the rule '${name}' (${type}), but the registered schema has no such rule, so values would not be encrypted`,
      { code: 'SCHEMAWIRE_UNSUPPORTED_RULE' },
    )
  }
}
