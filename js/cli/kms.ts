import { createMissingSdkError } from '../backends/aws-sdk.js'
import { KmsError, type KmsProvider } from '../common/rules.js'
import { createAwsKms, loadKmsSdk, parseKeyRegion } from '../kms/aws.js'
import { createAzureKms } from '../kms/azure.js'
import { createGcpKms } from '../kms/gcp.js'
import { createLocalKms } from '../kms/local.js'
import { createVaultKms } from '../kms/vault.js'

/** Returns the KMS providers that the environment configures. Each is created when a rule first needs it. */
export function createKmsProviders(): Record<string, KmsProvider> {
  return {
    'local-kms': createLazyProvider(() => createLocalKms({ secret: requireVariable('LOCAL_SECRET') })),
    'aws-kms': createLazyProvider((region) => createAwsKms(new (loadKmsSdk().KMSClient)({ region })), parseKeyRegion),
    'azure-kms': createLazyProvider(() => {
      const vaultUrls = requireVariable('AZURE_KEYVAULT_URL').split(',')
      const { KeyClient } = loadSdk('@azure/keyvault-keys')
      const credential = new (loadSdk('@azure/identity').DefaultAzureCredential)()
      return createAzureKms(vaultUrls.map((url) => new KeyClient(url.trim(), credential)))
    }),
    // In REST mode, the client keeps no connection open that would delay the exit of the process.
    'gcp-kms': createLazyProvider(() =>
      createGcpKms(new (loadSdk('@google-cloud/kms').KeyManagementServiceClient)({ fallback: true })),
    ),
    hcvault: createLazyProvider(() =>
      createVaultKms({
        url: requireVariable('VAULT_ADDR'),
        token: requireVariable('VAULT_TOKEN'),
        namespace: process.env.VAULT_NAMESPACE || undefined,
      }),
    ),
  }
}

function loadSdk(name: string) {
  try {
    return require(name)
  } catch (error) {
    throw createMissingSdkError(name, error)
  }
}

function requireVariable(name: string): string {
  const value = process.env[name]
  if (!value) throw new Error(`set the environment variable ${name}`)
  return value
}

/** Creates one provider for each result of `getRegion`. An undefined region is the default one. */
function createLazyProvider(
  createProvider: (region: string | undefined) => KmsProvider,
  getRegion?: (keyId: string) => string | undefined,
): KmsProvider {
  const providers = new Map<string | undefined, KmsProvider>()
  const getProvider = (keyId: string) => {
    try {
      return providers.getOrInsertComputed(getRegion?.(keyId), createProvider)
    } catch (error) {
      throw new KmsError((error as Error).message, 'rejected')
    }
  }
  return {
    wrapKey: (keyId, ...args) => getProvider(keyId).wrapKey(keyId, ...args),
    unwrapKey: (keyId, ...args) => getProvider(keyId).unwrapKey(keyId, ...args),
  }
}
