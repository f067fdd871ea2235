// The inline caches of the JSON writer: what it has seen at each location in a value.

import type { KeyTree } from './property-names.js'

/**
 * Writes what `JSON.stringify` would for the `value` under `key`. `text` is the string buffer. Returns the new string
 * buffer, or undefined on an error.
 */
export type WriteFunction = (
  value: unknown,
  key: string | number,
  cache: InlineCache,
  depth: number,
  text: string,
) => string | undefined

export const enum ScalarKind {
  String = 1,
  Number = 2,
  Boolean = 4,
}

/** What the last objects before the compilation of a writer had. */
export interface ObjectSample {
  keyCounts: Map<string, number>
  /** The number of objects that ended with the string buffer in use. */
  bufferedCount: number
}

/** The inline cache for the values under one property name, or for the items of the arrays under that name. */
export class InlineCache implements KeyTree {
  compiledWriter: WriteFunction | undefined = undefined
  root = -1
  branchCount = 0
  /** Whether the last object had a key with no number, as objects that are keyed by ids do. */
  hasUniqueKeys = false
  /** A hash of the keys of the last object. */
  layoutHash = 0
  /** Incremented for each object that has the keys of the previous object, and halved for each other object. */
  confidence = 0
  /** The number of objects, not counting those with `hasUniqueKeys`. */
  useCount = 0
  /** Defined only while the caches of the properties are collecting `scalarKinds`. */
  sample: ObjectSample | undefined = undefined
  items: InlineCache | undefined = undefined
  /** The set of `ScalarKind`s that the generic writer has seen. Generated code has a branch only for these. */
  scalarKinds = 0

  /** `bits` is the name's part of an entry's `hi`. */
  constructor(readonly bits: number) {}

  createItemCache(): InlineCache {
    const items = new InlineCache(0)
    // Nested arrays share a cache, so that the cache count does not grow with the depth of the data.
    items.items = items
    this.items = items
    return items
  }
}
