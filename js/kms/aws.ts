import { type AwsClient, checkClient, createMissingSdkError, sendCommand } from '../backends/aws-sdk.js'
import type { UserError } from '../common/errors.js'
import { markResultsOwned } from '../common/kms-results.js'
import { KmsError, type KmsFailureReason, type KmsProvider } from '../common/rules.js'

/** AWS KMS sends these exceptions with status 400. A disabled key counts as denied, because it can be enabled again. */
const DENIED_EXCEPTIONS =
  /AccessDenied|Disabled|InvalidState|Signature|UnrecognizedClient|InvalidClientToken|NotAuthorized/
const UNAVAILABLE_EXCEPTIONS = /KeyUnavailable|DependencyTimeout|KMSInternal|LimitExceeded/

/**
 * Creates the provider for `aws-kms`, from one `KMSClient` for each region. A key's ARN selects the client of its region.
 * Any other key id uses the first client.
 */
export function createAwsKms(clients: AwsClient | readonly AwsClient[]): KmsProvider {
  const regionClients = [clients].flat()
  for (const client of regionClients.length > 0 ? regionClients : [undefined]) checkClient(client, 'KMS')
  const { EncryptCommand, DecryptCommand } = loadKmsSdk()
  const sendKmsCommand = async (keyId: string, command: object, action: string, signal: AbortSignal | undefined) => {
    try {
      const send = async () => {
        const client = (await findRegionClient(regionClients, keyId)) ?? regionClients[0]
        return client.send(command as never, { abortSignal: signal } as never)
      }
      return await sendCommand<Record<'CiphertextBlob' | 'Plaintext', Uint8Array>>({ send }, command, action, 0)
    } catch (error) {
      throw new KmsError((error as Error).message, classifyError(error as UserError))
    }
  }
  return markResultsOwned({
    async wrapKey(KeyId, Plaintext, { signal } = {}) {
      return (await sendKmsCommand(KeyId, new EncryptCommand({ KeyId, Plaintext }), 'Encrypt', signal)).CiphertextBlob
    },
    async unwrapKey(KeyId, CiphertextBlob, { signal } = {}) {
      return (await sendKmsCommand(KeyId, new DecryptCommand({ KeyId, CiphertextBlob }), 'Decrypt', signal)).Plaintext
    },
  })
}

/**
 * Returns the region of `keyId`, if that is an ARN.
 * @internal
 */
export function parseKeyRegion(keyId: string): string | undefined {
  return /^arn:[^:]+:kms:([a-z\d-]+):/.exec(keyId)?.[1]
}

/** Returns the client whose region is that of `keyId`, if `keyId` is an ARN. */
async function findRegionClient(clients: AwsClient[], keyId: string): Promise<AwsClient | undefined> {
  const region = parseKeyRegion(keyId)
  if (region === undefined) return undefined
  for (const client of clients as (AwsClient & { config?: { region(): Promise<string> } })[])
    if ((await client.config?.region()) === region) return client
  return undefined
}

/** @internal */
export function loadKmsSdk(): typeof import('@aws-sdk/client-kms') {
  try {
    return require('@aws-sdk/client-kms')
  } catch (error) {
    throw createMissingSdkError('@aws-sdk/client-kms', error)
  }
}

function classifyError({ canRetry, status, response }: UserError): KmsFailureReason {
  const { name = '' } = (response ?? {}) as { name?: string }
  if (canRetry || UNAVAILABLE_EXCEPTIONS.test(name)) return 'unavailable'
  return status === 401 || status === 403 || DENIED_EXCEPTIONS.test(name) ? 'denied' : 'rejected'
}
