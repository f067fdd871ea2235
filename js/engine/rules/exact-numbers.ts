// An executor receives a decoded JSON message, in which a long value of type `number` is rounded and, with
// `int64: 'string'`, a large integer is a string. Encoding those forms would change numbers that the executor has not touched.

import { mayHaveInexactNumber, parseExactJson } from '../logical/json-text.js'

type Container = Record<string, unknown>
type RestoreNumbers = (result: unknown) => unknown

const isPlainContainer = (value: unknown): value is Container =>
  Array.isArray(value) ||
  (typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype)

/**
 * `decoded` is the decoded form of the JSON `text`. Returns a function that copies an executor's result, with the
 * numbers of `text` at each path where the result still has the decoded form. Undefined if decoding changed no number.
 */
export function createNumberRestorer(text: string, decoded: unknown): RestoreNumbers | undefined {
  return mayHaveInexactNumber(text) ? compareValues(parseExactJson(text), decoded) : undefined
}

/** Returns the decoded `value` with raw JSON for each number that is still the rounded form of its number in `text`. */
export function restoreDigits(value: unknown, text: string): unknown {
  return mayHaveInexactNumber(text) ? (compareValues(parseExactJson(text), JSON.parse(text))?.(value) ?? value) : value
}

/** Returns a value that is encoded as the bigint or raw JSON `exact`, or undefined if `decoded` needs no replacement. */
function findReplacement(exact: unknown, decoded: unknown): unknown {
  if (typeof exact !== 'bigint') return typeof decoded === 'number' ? exact : undefined
  const digits = String(exact)
  if (typeof decoded !== 'number') return decoded === digits ? exact : undefined
  // The encoder rejects a bigint where the type is `number`, but accepts its digits.
  return String(decoded) === digits ? undefined : JSON.rawJSON(digits)
}

function compareValues(exact: unknown, decoded: unknown): RestoreNumbers | undefined {
  if (typeof exact === 'bigint' || JSON.isRawJSON(exact)) {
    const replacement = findReplacement(exact, decoded)
    return replacement === undefined ? undefined : (result) => (result === decoded ? replacement : result)
  }
  if (!isPlainContainer(exact) || !isPlainContainer(decoded)) return undefined
  const restorers: [key: string, restoreNumbers: RestoreNumbers][] = []
  for (const key of Object.keys(exact)) {
    const restoreNumbers = compareValues(exact[key], decoded[key])
    if (restoreNumbers !== undefined) restorers.push([key, restoreNumbers])
  }
  if (restorers.length === 0) return undefined
  return (result) => {
    if (!isPlainContainer(result)) return result
    const copy = (Array.isArray(result) ? [...result] : { ...result }) as Container
    for (const [key, restoreNumbers] of restorers) if (Object.hasOwn(copy, key)) copy[key] = restoreNumbers(copy[key])
    return copy
  }
}
