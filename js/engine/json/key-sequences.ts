// Detects the key sequences that recur, among the objects that have no cached layout.
//
// V8 creates a hidden class for each new key of a sequence, which takes ten times as long as adding the key to a hash
// table. An object is therefore created in dictionary mode until its sequence has recurred.

import { sharedTape } from '../tape.js'

const tape = sharedTape

const enum Table {
  IndexBits = 14,
  /** The low bits of an entry count the objects, and the other bits are from the hash of their keys. */
  CountMask = 3,
}

/** A direct-mapped table that all decoders share. A collision affects only speed. */
const sequences = new Int32Array(1 << Table.IndexBits)

let instanceCount = 0

/** The key sequences of one decoder. */
export class KeySequences {
  /** Each decoder has its own key ids. */
  private readonly hashSeed = ++instanceCount << 16
  /** The first objects have no layout only because the decoder is new. */
  private remainingExemptObjects = 256

  /** Counts an object whose `count` keys are in the tape slots from `first` on. */
  shouldUseHiddenClass(first: number, count: number): boolean {
    const { ints } = tape
    let hash = this.hashSeed
    for (let index = first; index < first + count; index++) {
      // A key that is not cached is most likely an id.
      if (ints[2 * index + 1] !== 0) return false
      hash = Math.imul((hash ^ (hash >>> 15)) + ints[2 * index], 0x9e3779b1)
    }
    if (this.remainingExemptObjects === 0) return recordSequence(hash)
    this.remainingExemptObjects--
    return true
  }
}

/** Returns true if the sequence with `hash` recurs. */
function recordSequence(hash: number): boolean {
  const index = hash >>> (32 - Table.IndexBits)
  const entry = sequences[index]
  if (entry === (hash | Table.CountMask)) return true
  if ((entry | Table.CountMask) === (hash | Table.CountMask)) sequences[index] = entry + 1
  // A colliding sequence replaces the entry only after it has counted the entry down to 0.
  else sequences[index] = entry & Table.CountMask ? entry - 1 : hash & ~Table.CountMask
  return false
}
