import { UserError } from '../common/errors.js'
import { ignoreNotFound } from '../common/not-found.js'
import type { RegisteredSchema } from '../common/schema.js'
import { ApicurioRegistry } from '../registry/apicurio.js'
import type { BaseRegistry } from '../registry/base.js'
import { ConfluentSchemaRegistry } from '../registry/confluent.js'

/** Fetches the versions of `subject` that are available, oldest first. `maxCount` keeps only the newest ones. */
export async function fetchVersions(
  registry: BaseRegistry,
  subject: string,
  maxCount = Number.POSITIVE_INFINITY,
): Promise<RegisteredSchema[]> {
  const schemas: RegisteredSchema[] = []
  for (const version of (await listVersionNames(registry, subject)).toReversed()) {
    if (schemas.length === maxCount) break
    const schema = await registry.source.getSchemaByVersion(subject, version).catch(ignoreUnavailableVersion)
    if (schema !== undefined) schemas.push(schema)
  }
  return schemas.reverse()
}

/** In Glue, a version that failed its compatibility check keeps its number, and fetching it gives status 409. */
function ignoreUnavailableVersion(error: unknown): undefined {
  return error instanceof UserError && error.status === 409 ? undefined : ignoreNotFound(error)
}

async function listVersionNames(registry: BaseRegistry, subject: string): Promise<(number | string)[]> {
  if (registry instanceof ConfluentSchemaRegistry) return registry.client.listVersions(subject)
  if (registry instanceof ApicurioRegistry)
    return (await registry.client.listVersions(subject)).map(({ version }) => version)
  // Glue numbers the versions from 1.
  const latest = await registry.source.getSchemaByVersion(subject, 'latest')
  return Array.from({ length: Number(latest.version) }, (_, index) => index + 1)
}
