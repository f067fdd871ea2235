import { readFileSync } from 'node:fs'
import { type AwsClient, createMissingSdkError } from '../backends/aws-sdk.js'
import type { Auth, ConnectionOptions } from '../backends/http/options.js'
import { UserError } from '../common/errors.js'
import type { ValueOptions } from '../engine/index.js'
import { ApicurioRegistry } from '../registry/apicurio.js'
import type { BaseRegistry } from '../registry/base.js'
import { ConfluentSchemaRegistry } from '../registry/confluent.js'
import { GlueSchemaRegistry } from '../registry/glue.js'
import type { Options, Values } from './command.js'
import { createFileError, UsageError } from './errors.js'
import { createKmsProviders } from './kms.js'

export const CONNECTION_FLAGS = {
  url: { short: 'u', value: 'URL', help: 'the registry (default $SCHEMA_REGISTRY_URL)' },
  glue: { value: 'REGISTRY', help: 'an AWS Glue registry instead, by name or ARN' },
} as const satisfies Options

export type Connection = Values<typeof CONNECTION_FLAGS>

export const ENVIRONMENT_HELP = `Environment, each name beginning with SCHEMA_REGISTRY_
  URL                            the registry; several with commas. /apis/registry/v2 or v3 means Apicurio's own API
  USERNAME, PASSWORD             basic authentication
  TOKEN                          a bearer token
  TOKEN_ENDPOINT, CLIENT_ID, CLIENT_SECRET, SCOPE
                                 OAuth 2 client credentials
  LOGICAL_CLUSTER, IDENTITY_POOL_ID
                                 required by Confluent Cloud together with a token
  CA_FILE, CERT_FILE, KEY_FILE   PEM files for TLS
  PROXY                          the URL of an HTTP proxy
  With --glue, the AWS SDK resolves its region and credentials from its default sources.

Environment for encryption rules
  LOCAL_SECRET                   the secret of local-kms
  VAULT_ADDR, VAULT_TOKEN, VAULT_NAMESPACE
                                 HashiCorp Vault, for hcvault
  AZURE_KEYVAULT_URL             the vaults for azure-kms; several with commas
  For aws-kms, azure-kms and gcp-kms, the SDK resolves its credentials from its default sources.`

const PREFIX = 'SCHEMA_REGISTRY_'

/** A variable that is set but empty, as an unset secret is in CI, counts as not set. */
const getVariable = (name: string) => process.env[PREFIX + name] || undefined

function requireVariable(name: string, requiredBy: string): string {
  const value = getVariable(name)
  if (value === undefined) throw new UsageError(`${PREFIX}${requiredBy} is set, so ${PREFIX}${name} must be too`)
  return value
}

function readAuth(): Auth | undefined {
  const [kind, other] = [['USERNAME', 'PASSWORD'], ['TOKEN'], ['TOKEN_ENDPOINT', 'CLIENT_ID', 'CLIENT_SECRET']]
    .map((names) => names.find(getVariable))
    .filter((name) => name !== undefined)
  if (kind === undefined) return undefined
  if (other !== undefined) throw new UsageError(`set ${PREFIX}${kind} or ${PREFIX}${other}, not both`)
  if (kind === 'USERNAME' || kind === 'PASSWORD') {
    return { username: requireVariable('USERNAME', kind), password: requireVariable('PASSWORD', kind) }
  }
  const identity = { logicalCluster: getVariable('LOGICAL_CLUSTER'), identityPoolId: getVariable('IDENTITY_POOL_ID') }
  if (kind === 'TOKEN') return { token: requireVariable('TOKEN', kind), ...identity }
  return {
    type: 'oauth2',
    tokenEndpoint: requireVariable('TOKEN_ENDPOINT', kind),
    clientId: requireVariable('CLIENT_ID', kind),
    clientSecret: requireVariable('CLIENT_SECRET', kind),
    scope: getVariable('SCOPE'),
    ...identity,
  }
}

function readPemFile(name: string): Buffer | undefined {
  const path = getVariable(name)
  try {
    return path === undefined ? undefined : readFileSync(path)
  } catch (error) {
    throw new UsageError(`${PREFIX}${name} is set to ${path}: ${createFileError(error, name).message}`)
  }
}

function readConnectionOptions(url: string): ConnectionOptions {
  const tls = { ca: readPemFile('CA_FILE'), cert: readPemFile('CERT_FILE'), key: readPemFile('KEY_FILE') }
  return {
    url,
    auth: readAuth(),
    tls: Object.values(tls).some(Boolean) ? tls : undefined,
    proxy: getVariable('PROXY'),
    // The command is interactive, so an unreachable registry should be reported quickly.
    retryDelay: 200,
  }
}

function createGlueClient(): AwsClient {
  try {
    return new (require('@aws-sdk/client-glue').GlueClient)({})
  } catch (error) {
    throw createMissingSdkError('@aws-sdk/client-glue', error)
  }
}

export function isConfigured({ url, glue }: Connection): boolean {
  return (url ?? glue ?? getVariable('URL')) !== undefined
}

/** Creates the registry object that the flags or the environment specify. */
export function createRegistry(flags: Connection, values: ValueOptions = {}): BaseRegistry {
  if (flags.glue !== undefined && flags.url !== undefined) throw new UsageError('give --url or --glue, not both')
  const url = flags.url ?? getVariable('URL')
  try {
    if (flags.glue !== undefined)
      return new GlueSchemaRegistry({ client: createGlueClient(), registryName: flags.glue, ...values })
    if (url === undefined) throw new UsageError(`name the registry with --url or ${PREFIX}URL`)
    const Registry = /\/apis\/registry\/v[23]\b/.test(url) ? ApicurioRegistry : ConfluentSchemaRegistry
    return new Registry({ ...readConnectionOptions(url), rules: { kms: createKmsProviders() }, ...values })
  } catch (error) {
    throw error instanceof UserError ? new UsageError(error.message) : error
  }
}
