import type { Kek } from '../../common/dek-registry.js'
import { hasOwnedResults } from '../../common/kms-results.js'
import { KmsError, type KmsProvider, type RuleOptions } from '../../common/rules.js'
import { isBytes } from '../../common/type-guards.js'

const DEFAULT_TIMEOUT_MS = 10_000
const MAX_MESSAGE_LENGTH = 500
/** The KEK property that lists replicas of its KMS key, separated by commas. */
const ALTERNATE_KEY_IDS = 'encrypt.alternate.kms.key.ids'

/** Calls the providers of the `rules.kms` option, with a timeout. Every failure is a `KmsError` without key material. */
export class KmsClient {
  readonly #providers: Map<string, KmsProvider>
  readonly #timeoutMs: number
  readonly #closeSignal: AbortSignal

  constructor({ kms = {}, kmsTimeout = DEFAULT_TIMEOUT_MS }: RuleOptions, closeSignal: AbortSignal) {
    this.#providers = new Map(Object.entries(kms))
    this.#timeoutMs = kmsTimeout
    this.#closeSignal = closeSignal
  }

  hasProvider(kmsType: string): boolean {
    return this.#providers.get(kmsType) !== undefined
  }

  wrapKey(kek: Kek, key: Uint8Array): Promise<Buffer> {
    return this.#callWithFailover('wrapKey', kek, key)
  }

  /** The caller zeroes the result after use. */
  unwrapKey(kek: Kek, wrappedKey: Uint8Array): Promise<Buffer> {
    return this.#callWithFailover('unwrapKey', kek, wrappedKey)
  }

  async #callWithFailover(method: keyof KmsProvider, kek: Kek, input: Uint8Array): Promise<Buffer> {
    const alternateIds = kek.kmsProps?.[ALTERNATE_KEY_IDS]?.split(',').map((id) => id.trim()) ?? []
    const errors: KmsError[] = []
    for (const keyId of [kek.kmsKeyId, ...alternateIds.filter(Boolean)]) {
      try {
        return await this.#callProvider(method, kek.kmsType, keyId, input)
      } catch (error) {
        const action = `Cannot ${method === 'wrapKey' ? 'wrap' : 'unwrap'} a data key with KEK '${kek.name}' (${kek.kmsType})`
        // The failure of a custom provider counts as an outage, so that no record is skipped because of it.
        const reason = error instanceof KmsError ? error.reason : 'unavailable'
        errors.push(new KmsError(`${action}: ${describeError(error, input)}`, reason))
      }
    }
    throw errors.find(({ canRetry }) => canRetry) ?? errors[0]
  }

  async #callProvider(method: keyof KmsProvider, kmsType: string, keyId: string, input: Uint8Array): Promise<Buffer> {
    this.#closeSignal.throwIfAborted()
    const controller = new AbortController()
    const signal = AbortSignal.any([controller.signal, this.#closeSignal])
    // A provider may ignore the signal, so the call is also raced against it.
    const aborted = Promise.withResolvers<never>()
    const onAbort = () => aborted.reject(signal.reason)
    signal.addEventListener('abort', onAbort)
    const timeoutMs = this.#timeoutMs
    const timer = setTimeout(() => controller.abort(new Error(`no response within ${timeoutMs} ms`)), timeoutMs)
    // The provider may modify or return its argument, so it receives a copy.
    const argument = copyToOwnBuffer(input)
    try {
      const provider = this.#providers.get(kmsType) as KmsProvider
      const result: unknown = await Promise.race([provider[method](keyId, argument, { signal }), aborted.promise])
      if (!isBytes(result) || result.length === 0)
        throw new KmsError(`${method} must resolve to a non-empty Uint8Array`, 'rejected')
      const copy = copyToOwnBuffer(result)
      if (method === 'unwrapKey' && hasOwnedResults(provider)) result.fill(0)
      return copy
    } finally {
      clearTimeout(timer)
      signal.removeEventListener('abort', onAbort)
      argument.fill(0)
    }
  }
}

/** `Buffer.from` would put key material in the pool whose memory every small Buffer exposes. */
function copyToOwnBuffer(bytes: Uint8Array): Buffer {
  const copy = Buffer.alloc(bytes.length)
  copy.set(bytes)
  return copy
}

/** Returns the first line of the message of `error`, without the common spellings of `secret`. */
function describeError(error: unknown, secret: Uint8Array): string {
  const { name, message } = (error ?? {}) as Partial<Error>
  let text = typeof message === 'string' ? message || String(name) : `the provider threw a ${typeof error}`
  const spellings = [
    secret.toBase64({ omitPadding: true }),
    secret.toBase64({ omitPadding: true, alphabet: 'base64url' }),
    secret.toHex(),
    secret.join(','),
    new TextDecoder().decode(secret),
  ]
  for (const spelling of spellings) text = text.replaceAll(spelling, '[redacted]')
  return text.split('\n', 1)[0].slice(0, MAX_MESSAGE_LENGTH)
}
