// Functions that write one entry to the tape. `hi` is the entry's tag, combined with its name number if any.
//
// Writers keep the tape's `top` and `stringBuffer` in variables, because storing a new string in the tape object costs
// a write barrier. A typed array ignores a store past its end, so a writer checks `top` only when it saves `top`.

import { Capacity } from '../../native/generated/layout.js'
import { getLength } from '../string-length.js'
import { STRING_BUFFER_PREFIX, sharedTape, throwTapeOverflow } from '../tape.js'
import { writeBufferedString, writeString } from '../write.js'

const tape = sharedTape
const NO_TEXT_LENGTH = STRING_BUFFER_PREFIX.length

/** Stores `top` in the tape. Throws if the entries before `top` have exceeded the tape. */
export function saveTop(top: number): void {
  if (top > tape.end) throwTapeOverflow(top - tape.top)
  tape.top = top
}

/** Writes an entry of one slot at the index `top`, and returns the index of the next entry. */
export function putEntry(top: number, hi: number): number {
  tape.ints[(top << 1) | 1] = hi
  return (top + 1) | 0
}

export function writeEntry(hi: number): void {
  saveTop(putEntry(tape.top, hi))
}

/** Throws if the tape cannot hold `count` items, so that an oversized array is rejected before it is traversed. */
export function assertCapacity(count: number): void {
  if (count > tape.end - tape.top) throwTapeOverflow(count)
}

/** Like `putEntry`, for a number. */
export function putNumber(top: number, value: number, hi: number): number {
  tape.ints[(top << 1) | 1] = hi
  tape.doubles[(top + 1) | 0] = value
  return (top + 2) | 0
}

/** Like `putEntry`, for a string of `length` units that the caller appends to the string buffer at `offset`. */
export function putBufferedString(top: number, offset: number, length: number, hi: number): number {
  const { ints } = tape
  const word = top << 1
  const next = (top + 2) | 0
  ints[word] = next
  ints[word | 1] = hi
  ints[(word + 2) | 0] = offset
  ints[(word + 3) | 0] = length
  return next
}

/** Shorter strings go to the string buffer when `shouldBufferStrings` returns true. */
export const enum StringThreshold {
  MaxBufferedLength = 256,
}

/** Buffering strings is faster than copying each, once a native call has enough to amortize reading the buffer. */
export function shouldBufferStrings(top: number, stringBuffer: string): boolean {
  return stringBuffer.length > NO_TEXT_LENGTH || top > Capacity.MaxJobs + 32
}

/** Writes any string at `tape.top`, and returns the new string buffer. */
export function writeText(value: string, hi: number, stringBuffer: string): string {
  const index = tape.reserveSlots(2)
  const isBuffered = getLength(value) < StringThreshold.MaxBufferedLength && shouldBufferStrings(index, stringBuffer)
  tape.stringBuffer = stringBuffer
  // `writeString` rejects a long string with a lone surrogate, which JSON can hold.
  if (isBuffered || !writeString(value, index + 1)) writeBufferedString(value, index + 1)
  tape.ints[2 * index] = tape.top
  tape.ints[2 * index + 1] = hi
  return tape.stringBuffer
}
