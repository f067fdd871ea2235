/**
 * Strings have many hidden classes, so `value.length` would become a megamorphic load. The concatenation tells V8 that
 * the result is a string, and compiles to nothing.
 */
export function getLength(value: string): number {
  // biome-ignore lint/style/useTemplate: a template literal compiles to a call
  return ('' + value).length
}
