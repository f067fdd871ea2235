import { addon } from '../native/addon.js'

export const DEFAULT_CONTEXT = '.'

export const { splitSubject, qualifySubject, splitRegistryUrl } = addon

/** Returns the `subject` parameter that looks up an id in `context`, or undefined for the default context. */
export function getContextPrefix(context: string | undefined): string | undefined {
  return context && context !== DEFAULT_CONTEXT ? `:${context}:` : undefined
}
