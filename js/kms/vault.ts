import { markResultsOwned } from '../common/kms-results.js'
import { KmsError, type KmsProvider } from '../common/rules.js'
import {
  checkOptions,
  type Expectation,
  type Expectations,
  FUNCTION,
  NON_EMPTY_STRING,
  parseUrl,
} from '../common/validation.js'
import { classifyStatus } from './errors.js'

export interface VaultKmsOptions {
  /** The address of Vault. The host in a key id is ignored. */
  url: string | URL
  /** A token, or a function that returns the current token before each request. */
  token: string | (() => string | Promise<string>)
  /** A Vault Enterprise namespace. */
  namespace?: string
  /** The mount paths of the transit engines that a key id may name. Default `['transit']`. */
  mounts?: readonly string[]
  /** Replaces the global `fetch`, for example to use a client certificate. */
  fetch?: typeof fetch
}

const [, isNonEmptyString] = NON_EMPTY_STRING
const TOKEN: Expectation = [
  'a non-empty string or a function',
  (value) => isNonEmptyString(value) || typeof value === 'function',
]
const VAULT_OPTIONS: Expectations = {
  token: TOKEN,
  namespace: NON_EMPTY_STRING,
  mounts: ['an array of non-empty strings', (value) => Array.isArray(value) && value.every(isNonEmptyString)],
  fetch: FUNCTION,
}
/** The path of a key id. */
const KEY_PATH = /^\/(.+)\/keys\/(\w[\w.-]*)$/

/** Creates the provider for `hcvault`, which uses the transit engine. A key id is `https://HOST/MOUNT/keys/NAME`. */
export function createVaultKms(options: VaultKmsOptions): KmsProvider {
  checkOptions(options, VAULT_OPTIONS, ['url'])
  checkOptions({ token: options.token ?? null }, { token: TOKEN })
  const baseUrl = parseUrl('url', options.url, ['http:', 'https:'])
  const { token, namespace, mounts = ['transit'] } = options

  /** The key id comes from the registry, so it selects only a key name and one of `mounts`. */
  const getOperationUrl = (keyId: string, operation: string) => {
    // Confluent's Java client accepts a key id with no scheme.
    const keyUrl = URL.parse(keyId.includes('://') ? keyId : `https://${keyId}`)
    const [, mount, name] = KEY_PATH.exec(keyUrl?.pathname ?? '') ?? []
    if (!mounts.includes(mount))
      throw new KmsError(
        `expected a key id of the form https://HOST/${mounts.join('|')}/keys/NAME, got '${keyId}'`,
        'rejected',
      )
    return `${baseUrl.origin}${baseUrl.pathname.replace(/\/+$/, '')}/v1/${mount}/${operation}/${name}`
  }

  const sendRequest = async (url: string, body: object, resultName: string, signal: AbortSignal | undefined) => {
    const currentToken = (typeof token === 'function' ? await token() : token).trim()
    // The error for an invalid header value would quote the token.
    if (!/^[\x21-\x7e]+$/.test(currentToken))
      throw new KmsError('the Vault token must be printable ASCII with no spaces', 'denied')
    const headers = { 'x-vault-token': currentToken, ...(namespace && { 'x-vault-namespace': namespace }) }
    // A redirect would send the token and the key to another address.
    const request = { method: 'POST', headers, body: JSON.stringify(body), redirect: 'manual', signal } as const
    const response = await (options.fetch ?? fetch)(url, request).catch((error: Error) => {
      const { message } = (error.cause ?? error) as Error
      throw new KmsError(`Vault at ${baseUrl.origin} is unreachable: ${message}`, 'unavailable')
    })
    const content = (await response.json().catch(() => null)) as {
      data?: Record<string, unknown>
      errors?: unknown
    } | null
    const result = content?.data?.[resultName]
    if (response.ok && typeof result === 'string') return result
    // A response with no `errors` comes from a proxy, and says nothing about the key.
    const errors = Array.isArray(content?.errors) ? content.errors.join('; ').replace(/\s+/g, ' ').trim() : undefined
    throw new KmsError(
      `Vault responded with status ${response.status}: ${errors ?? `the body has no ${resultName}`}`,
      errors === undefined ? 'unavailable' : classifyStatus(response.status),
    )
  }

  return markResultsOwned({
    async wrapKey(keyId, key, { signal } = {}) {
      return Buffer.from(
        await sendRequest(getOperationUrl(keyId, 'encrypt'), { plaintext: key.toBase64() }, 'ciphertext', signal),
      )
    },
    async unwrapKey(keyId, wrappedKey, { signal } = {}) {
      const body = { ciphertext: new TextDecoder().decode(wrappedKey) }
      return Uint8Array.fromBase64(await sendRequest(getOperationUrl(keyId, 'decrypt'), body, 'plaintext', signal))
    },
  })
}
