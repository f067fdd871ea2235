/**
 * Reads the property of a `for...in` loop. With `object[key]` in the loop itself, one object in dictionary mode or with
 * an integer key makes V8 deoptimize the function endlessly. V8 inlines this call, and still loads by the key's index.
 */
export function readProperty(object: Record<string, unknown>, key: string): unknown {
  return object[key]
}
