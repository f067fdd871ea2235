import { markResultsOwned } from '../common/kms-results.js'
import { KmsError, type KmsProvider } from '../common/rules.js'
import { checkOptions, NON_EMPTY_STRING } from '../common/validation.js'
import { addon } from '../native/addon.js'

export interface LocalKmsOptions {
  /** Default: the environment variable `LOCAL_SECRET`, as in Confluent's clients. */
  secret?: string
}

/** Creates the provider for `local-kms`, which derives one wrapping key from a secret and ignores key ids. */
export function createLocalKms(options: LocalKmsOptions = {}): KmsProvider {
  checkOptions(options, { secret: NON_EMPTY_STRING })
  const secret = options.secret ?? process.env.LOCAL_SECRET ?? ''
  checkOptions({ secret }, { secret: NON_EMPTY_STRING })
  const kms = new addon.NativeLocalKms(secret)
  return markResultsOwned({
    wrapKey: async (_keyId, key) => kms.wrapKey(key),
    async unwrapKey(_keyId, wrappedKey) {
      try {
        return kms.unwrapKey(wrappedKey)
      } catch {
        throw new KmsError('the key was wrapped with a different secret, or has been modified', 'rejected')
      }
    },
  })
}
