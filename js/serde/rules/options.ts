import { UserError } from '../../common/errors.js'
import { BUILT_IN_TYPES } from '../../common/rule-lists.js'
import type { RuleOptions } from '../../common/rules.js'
import {
  BOOLEAN,
  checkOptions,
  type Expectation,
  type Expectations,
  FUNCTION,
  isRecord,
  OBJECT,
} from '../../common/validation.js'

const RULE_OPTIONS: Expectations = {
  kms: OBJECT,
  kmsTimeout: [
    'a number of milliseconds from 1 to 2147483647',
    (value) => typeof value === 'number' && value >= 1 && value < 2 ** 31,
  ],
  executors: OBJECT,
  overrides: OBJECT,
  onDeadLetter: FUNCTION,
  allowUnmatchedTags: BOOLEAN,
  celFullMatch: BOOLEAN,
  wrapMigrationUnions: BOOLEAN,
}
const KMS_PROVIDER: Expectation = [
  'an object with wrapKey and unwrapKey functions',
  (value) => isRecord(value) && typeof value.wrapKey === 'function' && typeof value.unwrapKey === 'function',
]
const ACTION: Expectation = [
  "'ERROR', 'NONE', 'DLQ', or two of them separated by a comma",
  (value) => typeof value === 'string' && /^(ERROR|NONE|DLQ)(,(ERROR|NONE|DLQ))?$/.test(value),
]
const OVERRIDE_OPTIONS: Expectations = { disabled: BOOLEAN, onSuccess: ACTION, onFailure: ACTION }

/** Throws a `UserError` if the `rules` option is invalid. */
export function checkRuleOptions(options: RuleOptions): void {
  checkOptions(options, RULE_OPTIONS, [], 'rules.')
  const { kms = {}, executors = {}, overrides = {} } = options
  checkEntries(kms, KMS_PROVIDER, 'rules.kms.')
  checkEntries(executors, FUNCTION, 'rules.executors.')
  checkEntries(overrides, OBJECT, 'rules.overrides.')
  for (const [name, override] of Object.entries(overrides))
    checkOptions(override ?? {}, OVERRIDE_OPTIONS, [], `rules.overrides.${name}.`)
  const builtInType = Object.values(BUILT_IN_TYPES)
    .flat()
    .find((type) => executors[type] !== undefined)
  if (builtInType !== undefined)
    throw new UserError(`The option 'rules.executors' cannot replace the built-in type ${builtInType}`)
}

function checkEntries(entries: object, expectation: Expectation, prefix: string): void {
  checkOptions(entries, Object.fromEntries(Object.keys(entries).map((name) => [name, expectation])), [], prefix)
}
