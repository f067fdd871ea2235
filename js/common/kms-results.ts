import type { KmsProvider } from './rules.js'

/** The `unwrapKey` functions that keep no reference to their results. A user's function may return a cached key. */
const unwrapsToNewBuffer = new WeakSet<KmsProvider['unwrapKey']>()

/** Declares that the caller of `provider.unwrapKey` may zero the result. */
export function markResultsOwned(provider: KmsProvider): KmsProvider {
  unwrapsToNewBuffer.add(provider.unwrapKey)
  return provider
}

/** Whether `markResultsOwned` was called for the `unwrapKey` function of `provider`. */
export function hasOwnedResults(provider: KmsProvider): boolean {
  return unwrapsToNewBuffer.has(provider.unwrapKey)
}
