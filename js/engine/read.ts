// The functions that generated value readers call to read a slot.

import { Capacity, ChunkLayout, SlotTag, Threshold } from '../native/generated/layout.js'
import { createBufferView, type StringChunks } from './ffi.js'
import { sharedTape } from './tape.js'

const tape = sharedTape
const createView = createBufferView
// Strings have many hidden classes, so a method lookup on each string would cost more than the call.
// V8 compiles `substr` to fewer range checks than `substring` or `slice`.
const substrMethod = String.prototype.substr

export { substrMethod as substr }

export const BOOLEANS = [false, true]

export function readString(chunks: StringChunks, lo: number, length: number): string {
  const chunk = chunks[lo >>> ChunkLayout.OffsetBits]
  if (typeof chunk === 'string' && chunk.length === length) return chunk
  return substrMethod.call(chunk, lo & ChunkLayout.OffsetMask, length)
}

const cachedKeys: string[] = Array(Capacity.KeyCacheEntries).fill('')
const cachedKeyVersions = new Float64Array(Capacity.KeyCacheEntries)

/** Reuses cached strings, because V8 must internalize a new string before it can use the string as a property key. */
export function readMapKey(chunks: StringChunks, lo: number, hi: number): string {
  if (hi >= 0) return readString(chunks, lo, hi)
  const cacheIndex = SlotTag.CachedKey - hi
  const version = tape.doubles[lo + 1]
  if (cachedKeyVersions[cacheIndex] !== version) {
    cachedKeyVersions[cacheIndex] = version
    cachedKeys[cacheIndex] = readString(chunks, tape.ints[2 * lo], tape.ints[2 * lo + 1])
  }
  return cachedKeys[cacheIndex]
}

export function readBytes(chunks: StringChunks, lo: number, length: number): Buffer {
  if (length >= Threshold.LargeBytes) return chunks[lo >>> ChunkLayout.OffsetBits] as Buffer
  return length === 0 ? Buffer.alloc(0) : createView(tape.output, tape.outputOffset + lo, length)
}

export function readInt64(index: number): bigint {
  return tape.bigints[index]
}

export function readUint64(index: number): bigint {
  return BigInt.asUintN(64, tape.bigints[index])
}

/** Returns the copy of `name` that V8 uses as a property key, and compares by address. It creates no hidden class. */
export function internKey(name: string): string {
  const dictionary = Object.create(null)
  dictionary[name] = true
  return Object.keys(dictionary)[0]
}

export function isInheritedName(name: string): boolean {
  return name in Object.prototype
}

/** Defines an own property, which an assignment would not do for `__proto__`. */
export function defineOwnProperty(object: object, key: string, value: unknown): void {
  Object.defineProperty(object, key, { value, writable: true, enumerable: true, configurable: true })
}

/** Returns an empty object in dictionary mode, so that new keys create no hidden classes. */
export function createDictionaryObject(): Record<string, unknown> {
  return Object.setPrototypeOf(Object.create(null), Object.prototype)
}
