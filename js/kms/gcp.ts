import { UserError } from '../common/errors.js'
import { markResultsOwned } from '../common/kms-results.js'
import { KmsError, type KmsFailureReason, type KmsProvider } from '../common/rules.js'

type GcpBytes = Uint8Array | string | null | undefined

/** The methods of `KeyManagementServiceClient` in `@google-cloud/kms` that the provider calls. */
export interface GcpKmsClient {
  encrypt(request: { name: string; plaintext: Uint8Array }): Promise<[{ ciphertext?: GcpBytes }, ...unknown[]]>
  decrypt(request: { name: string; ciphertext: Uint8Array }): Promise<[{ plaintext?: GcpBytes }, ...unknown[]]>
}

/** The SDK puts a key id in the request path in REST mode, so it must be a resource name and nothing else. */
const KEY_NAME = /^projects\/\w[\w.:-]*\/locations\/[\w-]+\/keyRings\/[\w-]+\/cryptoKeys\/[\w-]+$/

/** By gRPC status code. FAILED_PRECONDITION means that the key is disabled. */
const FAILURE_REASONS = new Map<unknown, KmsFailureReason>([
  [3, 'rejected'], // INVALID_ARGUMENT
  [5, 'rejected'], // NOT_FOUND
  [7, 'denied'], // PERMISSION_DENIED
  [9, 'denied'], // FAILED_PRECONDITION
  [16, 'denied'], // UNAUTHENTICATED
])

/** Creates the provider for `gcp-kms`. `client` determines the endpoint and the credentials. */
export function createGcpKms(client: GcpKmsClient): KmsProvider {
  if (typeof client?.encrypt !== 'function' || typeof client.decrypt !== 'function')
    throw new UserError('createGcpKms takes a KeyManagementServiceClient from @google-cloud/kms')
  return markResultsOwned({
    wrapKey: (name, plaintext) => callKms(name, async () => (await client.encrypt({ name, plaintext }))[0].ciphertext),
    unwrapKey: (name, ciphertext) =>
      callKms(name, async () => (await client.decrypt({ name, ciphertext }))[0].plaintext),
  })
}

async function callKms(keyId: string, sendRequest: () => Promise<GcpBytes>): Promise<Uint8Array> {
  if (!KEY_NAME.test(keyId))
    throw new KmsError(
      `expected a key id of the form projects/P/locations/L/keyRings/R/cryptoKeys/K, got '${keyId}'`,
      'rejected',
    )
  try {
    const bytes = await sendRequest()
    return typeof bytes === 'string' ? Uint8Array.fromBase64(bytes) : (bytes as Uint8Array)
  } catch (error) {
    const { message, code } = error as Error & { code?: unknown }
    throw new KmsError(message, FAILURE_REASONS.get(code) ?? 'unavailable')
  }
}
