import { mapConcurrently } from '../common/concurrency.js'
import { UserError } from '../common/errors.js'
import { ignoreNotFound } from '../common/not-found.js'
import type { RegisteredSchema, SchemaSource } from '../common/schema.js'
import { getContextPrefix, splitSubject } from './qualified-subject.js'
import { listRules, type Rule } from './rule-set.js'

/** The most versions that are fetched for one chain. */
const MAX_VERSION_DISTANCE = 1000
/** The `error_code` with which a registry reports an unknown schema id. */
const SCHEMA_NOT_FOUND = 40403

/** The migration rules between two consecutive versions of a subject. */
export interface MigrationStep {
  direction: 'UPGRADE' | 'DOWNGRADE'
  /** The version that the input of the step follows. */
  source: RegisteredSchema
  /** The version that the output of the step follows. */
  target: RegisteredSchema
  /** The newer of `source` and `target`, which holds the rules and their metadata. */
  owner: RegisteredSchema
  /** The rules for `direction` in execution order, which is reversed for a downgrade. Disabled rules are included. */
  rules: Rule[]
}

/**
 * Returns the version under which `subject` holds `schema`, soft-deleted versions included, or undefined.
 * `onListError` receives an error that has left the versions of the schema's id unknown.
 */
export async function findVersion(
  source: SchemaSource,
  schema: RegisteredSchema,
  subject: string,
  onListError: (error: unknown) => undefined = ignoreClientError,
): Promise<number | string | undefined> {
  const getName = (qualified: string) => (source.context === undefined ? qualified : splitSubject(qualified).name)
  const versions =
    typeof schema.id === 'number' ? await source.listVersionsById(schema.id, subject).catch(onListError) : undefined
  const match = versions?.findLast((version) => getName(version.subject) === getName(subject))
  if (match !== undefined) return match.version
  // A lookup also follows aliases, and works for a schema that is known only by its GUID. After a complete list of
  // versions it is optional, so a subject that the account may not read, or that has another format, is no error.
  const { type, schema: text, references, metadata, ruleSet } = schema
  const lookup = source.lookup(subject, { type, schema: text, references, metadata, ruleSet }, false)
  return (await lookup.catch(versions === undefined ? ignoreNotFound : ignoreClientError))?.version
}

/**
 * Like `findVersion`. A registry that is restarting or lagging also finds no version, which would skip the migration
 * rules. So the result is undefined only after the registry has shown that it has the schema.
 */
export async function findConfirmedVersion(
  source: SchemaSource,
  schema: RegisteredSchema,
  subject: string,
): Promise<number | string | undefined> {
  const version = await findVersion(source, schema, subject)
  const id = schema.id ?? schema.guid
  if (version !== undefined || id === undefined) return version
  await source.getSchemaById(id, getContextPrefix(schema.context), { refresh: true })
  // Another replica may serve the next requests. If it has the id in the context of `subject`, it lists its versions.
  const isSameContext = schema.context === (splitSubject(subject).context ?? source.context)
  let listError: unknown
  const confirmed = await findVersion(source, schema, subject, (error) => {
    if (isSameContext && error instanceof UserError && error.errorCode === SCHEMA_NOT_FOUND) listError = error
    return ignoreClientError(error)
  })
  if (confirmed === undefined && listError !== undefined) throw listError
  return confirmed
}

/** A `catch` handler that returns undefined for a 4xx response that neither a retry nor new credentials can change. */
function ignoreClientError(error: unknown): undefined {
  if (!(error instanceof UserError) || error.canRetry || error.status === undefined || error.status === 401) throw error
}

/**
 * Fetches the steps from `writerVersion` to `readerVersion` of `subject`, and returns those that have rules.
 * With `requiresBothVersions`, a 404 for one of those two versions is an error: it comes from a lagging replica.
 */
export async function loadMigrationChain(
  source: SchemaSource,
  subject: string,
  writerVersion: number,
  readerVersion: number,
  requiresBothVersions = false,
): Promise<MigrationStep[]> {
  const distance = Math.abs(readerVersion - writerVersion)
  if (distance === 0) return []
  if (distance > MAX_VERSION_DISTANCE) {
    throw new UserError(
      `Cannot migrate from version ${writerVersion} to version ${readerVersion} of subject '${subject}': the limit is ${MAX_VERSION_DISTANCE} versions`,
    )
  }
  const oldestVersion = Math.min(writerVersion, readerVersion)
  const fetched = await mapConcurrently(
    Array.from({ length: distance + 1 }, (_, index) => oldestVersion + index),
    (version) => {
      const request = source.getSchemaByVersion(subject, version, { deleted: true })
      const isRequired = requiresBothVersions && (version === writerVersion || version === readerVersion)
      return isRequired ? request : request.catch(ignoreNotFound)
    },
  )
  // A permanently deleted version leaves a gap in the numbers.
  const versions = fetched.filter((version) => version !== undefined)

  const isUpgrade = readerVersion > writerVersion
  const direction = isUpgrade ? 'UPGRADE' : 'DOWNGRADE'
  const steps = versions.slice(1).map((owner, index): MigrationStep => {
    const rules = listRules(owner.ruleSet, ['migrationRules'], direction)
    return isUpgrade
      ? { direction, source: versions[index], target: owner, owner, rules }
      : { direction, source: owner, target: versions[index], owner, rules: rules.toReversed() }
  })
  return (isUpgrade ? steps : steps.toReversed()).filter(({ rules }) => rules.length > 0)
}
