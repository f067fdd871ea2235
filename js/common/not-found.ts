import { UserError } from './errors.js'
import { isRecord } from './validation.js'

/** The `code` of the error for an optional route that the registry does not implement. */
export const UNSUPPORTED_ROUTE = 'SCHEMAWIRE_UNSUPPORTED_ROUTE'

/** The error codes with which an OAuth 2 token endpoint rejects the client, usually with status 400. */
const OAUTH_DENIALS = new Set<unknown>(['invalid_client', 'invalid_grant', 'invalid_scope', 'unauthorized_client'])

/** Whether the registry itself responded with 404. A gateway's 404 is an outage instead, and has `canRetry` set. */
export function isNotFound(error: unknown): boolean {
  return error instanceof UserError && error.status === 404 && !error.canRetry
}

/** A `catch` handler that returns undefined for the registry's 404, and rethrows any other error. */
export function ignoreNotFound(error: unknown): undefined {
  if (!isNotFound(error)) throw error
}

/** Whether the registry is reachable but lacks the route, as Karapace and Apicurio lack GUIDs. Retrying cannot help. */
export function isUnsupportedRoute(error: unknown): boolean {
  return error instanceof UserError && error.code === UNSUPPORTED_ROUTE
}

/** Whether the registry or its token endpoint rejected the credentials. */
export function isAccessDenied(error: unknown): boolean {
  if (!(error instanceof UserError)) return false
  const { status, response } = error
  if (status === 401 || status === 403) return true
  // AWS reports these exceptions with status 400.
  const isAwsDenial = (name: unknown) => /^(AccessDenied|UnrecognizedClient|InvalidSignature)/.test(String(name))
  return isRecord(response) && (OAUTH_DENIALS.has(response.error) || isAwsDenial(response.name))
}
