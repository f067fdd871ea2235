import { UserError } from '../common/errors.js'
import { markResultsOwned } from '../common/kms-results.js'
import { KmsError, type KmsProvider } from '../common/rules.js'
import { BOOLEAN, checkOptions } from '../common/validation.js'
import { classifyStatus } from './errors.js'

const ALGORITHM = 'RSA-OAEP-256'
/** Confluent's Java client can put this prefix, with the version of the Key Vault key, before a wrapped key. */
const VERSION_PREFIX = /^azure:v1:([\da-f]{32}):/i
const KEY_PATH = /^\/keys\/([\w-]+)(?:\/([\da-f]{32}))?\/?$/i

type RequestOptions = { abortSignal?: AbortSignal }

/** The members of `KeyClient` in `@azure/keyvault-keys` that the provider uses. */
export interface AzureKeyClient {
  readonly vaultUrl: string
  getKey(name: string, options?: RequestOptions): Promise<{ properties: { version?: string } }>
  getCryptographyClient(
    name: string,
    options?: { keyVersion?: string },
  ): {
    encrypt(
      parameters: { algorithm: typeof ALGORITHM; plaintext: Uint8Array },
      options?: RequestOptions,
    ): Promise<{ result: Uint8Array }>
    decrypt(
      parameters: { algorithm: typeof ALGORITHM; ciphertext: Uint8Array },
      options?: RequestOptions,
    ): Promise<{ result: Uint8Array }>
  }
}

export interface AzureKmsOptions {
  /**
   * For a key id with no version, stores the current version with each wrapped key, so that the key still unwraps after
   * Key Vault rotates. Set it to false if a client that cannot read the prefix shares the keys. Default true.
   */
  saveKeyVersion?: boolean
}

/**
 * Creates the provider for `azure-kms`, from one `KeyClient` for each vault. A key id is a URL, but it only selects
 * among `clients`: no request goes to any other host.
 */
export function createAzureKms(
  clients: AzureKeyClient | readonly AzureKeyClient[],
  options: AzureKmsOptions = {},
): KmsProvider {
  checkOptions(options, { saveKeyVersion: BOOLEAN })
  const vaults = [clients].flat()
  if (vaults.length === 0 || !vaults.every((client) => typeof client?.getCryptographyClient === 'function'))
    throw new UserError('createAzureKms takes a KeyClient from @azure/keyvault-keys, or an array of them')
  return markResultsOwned({
    async wrapKey(keyId, plaintext, { signal: abortSignal } = {}) {
      const { client, name, version } = parseKeyId(vaults, keyId)
      const savesVersion = version === undefined && options.saveKeyVersion !== false
      return translateErrors(async () => {
        const keyVersion = savesVersion ? (await client.getKey(name, { abortSignal })).properties.version : version
        const cryptography = client.getCryptographyClient(name, { keyVersion })
        const { result } = await cryptography.encrypt({ algorithm: ALGORITHM, plaintext }, { abortSignal })
        return savesVersion ? Buffer.concat([Buffer.from(`azure:v1:${keyVersion}:`), result]) : result
      })
    },
    async unwrapKey(keyId, wrappedKey, { signal: abortSignal } = {}) {
      const { client, name, version } = parseKeyId(vaults, keyId)
      const [prefix = '', keyVersion = version] = VERSION_PREFIX.exec(Buffer.from(wrappedKey).toString('latin1')) ?? []
      const parameters = { algorithm: ALGORITHM, ciphertext: wrappedKey.subarray(prefix.length) } as const
      return translateErrors(
        async () =>
          (await client.getCryptographyClient(name, { keyVersion }).decrypt(parameters, { abortSignal })).result,
      )
    },
  })
}

function parseKeyId(clients: AzureKeyClient[], keyId: string) {
  const url = URL.parse(keyId)
  const [, name, version] = KEY_PATH.exec(url?.pathname ?? '') ?? []
  if (url === null || name === undefined)
    throw new KmsError(`expected a key id of the form https://VAULT/keys/NAME[/VERSION], got '${keyId}'`, 'rejected')
  const client = clients.find(({ vaultUrl }) => URL.parse(vaultUrl)?.origin === url.origin)
  if (client === undefined) throw new KmsError(`createAzureKms was given no KeyClient for ${url.origin}`, 'rejected')
  return { client, name, version: version as string | undefined }
}

async function translateErrors(sendRequests: () => Promise<Uint8Array>): Promise<Uint8Array> {
  try {
    return await sendRequests()
  } catch (error) {
    const { message, statusCode } = error as Error & { statusCode?: number }
    throw new KmsError(message, classifyStatus(statusCode))
  }
}
