/** The settings that tests change. */
export const tiering = {
  /**
   * Newly generated code is many times slower than the generic code, which V8 has already optimized, and breaks even
   * after thousands of calls.
   */
  usesBeforeCompiling: 20_000,
}
