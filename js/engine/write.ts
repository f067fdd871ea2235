// The functions that generated value writers call. Each `write` function returns false for a value of the wrong type.

import { isUint8Array } from 'node:util/types'
import { hasHiddenState, isProtobufjsMessage, isRecord } from '../common/records.js'
import { SlotTag, StorageFlag, Threshold } from '../native/generated/layout.js'
import { getLength } from './string-length.js'
import { defaultMemory, LimitExceeded, sharedTape, TapeSize, throwTapeOverflow } from './tape.js'

const tape = sharedTape
const defaultBytes = defaultMemory.bytes

/** Up to this length, a loop copies a string or bytes to the tape faster than a call does. */
const enum Inline {
  MaxLength = 16,
}

/** From this length, bytes count toward `limits.messageBytes` and not toward `limits.slots`. */
const MIN_UNCOUNTED_BYTES = 2048
/** From this length, a value is copied to the buffer that will hold its frame, so that it is written only once. */
const MIN_PADDED_VALUE_BYTES = 32768
/** The most free bytes on each side of such a value, for the other fields of its message. */
const MAX_MARGIN_BYTES = 8192

// Strings have many hidden classes, so a method lookup on each string would cost more than the call.
const { charCodeAt, isWellFormed } = String.prototype
/** `buffer.write` without its argument normalization, which costs more than writing a short string. */
const { utf8Write, latin1Write } = Buffer.prototype as Record<
  'utf8Write' | 'latin1Write',
  (this: Uint8Array, text: string, offset: number, maxBytes: number) => number
>

export function writeString(value: unknown, index: number): boolean {
  if (typeof value !== 'string') return false
  return value.length >= Threshold.LargeStringUnits
    ? writeLargeString(value, index)
    : writeShortAscii(value, index) || writeBufferedString(value, index)
}

/**
 * Writes a string that is shorter than `LargeStringUnits` to the tape, which avoids the fixed cost of the string
 * buffer. Returns false if the caller must write `value` in another way.
 */
export function writeInlineString(value: string, index: number): boolean {
  return writeShortAscii(value, index) || writeShortUtf8(value, index)
}

/** Copies `value` to the tape. Returns false unless it is short and ASCII. */
function writeShortAscii(value: string, index: number): boolean {
  const length = getLength(value)
  if (length > Inline.MaxLength) return false
  const { top, bytes } = tape
  if (top + Inline.MaxLength / 8 > tape.capacity) throwTapeOverflow(0)
  const start = top << 3
  let allBits = 0
  for (let index = 0; index < length; index++) {
    const code = charCodeAt.call(value, index)
    allBits |= code
    bytes[start + index] = code
  }
  if (allBits >= 0x80) return false
  tape.top = top + ((length + 7) >> 3)
  return writeSlot(index, start | StorageFlag.Tape, length)
}

function writeShortUtf8(value: string, index: number): boolean {
  const length = getLength(value)
  return length < Threshold.LargeStringUnits && fitsOnTape(3 * length) && writeUtf8(value, index)
}

/** Returns false if `value` has a lone surrogate. */
export function writeLargeString(value: string, index: number): boolean {
  countLargeBytes(value.length)
  const isPadded = shouldPadValue(value.length)
  if (!isPadded && fitsOnTape(3 * value.length)) return writeUtf8(value, index)
  if (!isWellFormed.call(value)) return false
  const length = Buffer.byteLength(value)
  // ASCII text needs only a copy.
  const write = length === value.length ? latin1Write : utf8Write
  write.call(allocateLargeValue(length, index, isPadded), value, isPadded ? tape.marginBytes : 0, length)
  return true
}

/** Writes `value`, which fits on the tape. Returns false if it has a lone surrogate. */
function writeUtf8(value: string, index: number): boolean {
  const unitCount = getLength(value)
  const length = utf8Write.call(tape.bytes, value, tape.top << 3, 3 * unitCount)
  if (length === unitCount) return writeSlot(index, reserveUncountedBytes(length) | StorageFlag.Tape, length)
  return isWellFormed.call(value) && writeSlot(index, reserveUncountedBytes(length) | StorageFlag.TapeUtf8, length)
}

/** Accepts any string, including one with a lone surrogate, which the Rust encoder then handles. */
export function writeBufferedString(value: string, index: number): true {
  const { stringBuffer } = tape
  if (stringBuffer.length + value.length > tape.stringBufferLimit) throwSizeExceeded()
  tape.stringBuffer = stringBuffer + value
  return writeSlot(index, stringBuffer.length, value.length)
}

/** `size` is the required length, for an Avro `fixed`. */
export function writeBytes(value: unknown, index: number, size: number | undefined): boolean {
  if (!(value instanceof Uint8Array) && (typeof value !== 'object' || !isUint8Array(value))) return false
  const length = value.length
  if (size !== undefined && length !== size) return false
  if (length >= MIN_UNCOUNTED_BYTES) return writeLargeBytes(value, length, index)
  const start = tape.reserveSlots((length + 7) >> 3) << 3
  const bytes = tape.bytes
  if (length > Inline.MaxLength) bytes.set(value, start)
  else for (let index = 0; index < length; index++) bytes[start + index] = value[index]
  return writeSlot(index, start | StorageFlag.Tape, length)
}

/** Copies `value`, because a later getter may overwrite or detach it. */
function writeLargeBytes(value: Uint8Array, length: number, index: number): true {
  countLargeBytes(length)
  const isPadded = shouldPadValue(length)
  if (isPadded || !fitsOnTape(length)) {
    allocateLargeValue(length, index, isPadded).set(value, isPadded ? tape.marginBytes : 0)
    return true
  }
  const start = reserveUncountedBytes(length)
  tape.bytes.set(value, start)
  return writeSlot(index, start | StorageFlag.Tape, length)
}

const BASE64 = /^[\w+/-]*={0,2}$/

export function writeBase64(value: unknown, index: number): boolean {
  if (typeof value !== 'string' || value.length % 4 === 1 || !BASE64.test(value)) return false
  return writeBytes(Buffer.from(value, 'base64'), index, undefined)
}

/**
 * Returns true if a value of `byteCount` bytes may be written to the tape, of whose free space it may use half. A
 * message that then overflows the tape is retried on a larger tape, which holds no such values.
 */
function fitsOnTape(byteCount: number): boolean {
  return tape.bytes === defaultBytes && byteCount <= (TapeSize.DefaultSlots - tape.top) * 4
}

/** Reserves bytes that fit on the tape, and returns their offset. Their slots do not count toward `limits.slots`. */
function reserveUncountedBytes(byteCount: number): number {
  const { top } = tape
  const slotCount = (byteCount + 7) >> 3
  tape.top = top + slotCount
  tape.limit += slotCount
  tape.end = Math.min(tape.limit, TapeSize.DefaultSlots)
  return top << 3
}

/** Only the first large value of a native call can share a buffer with the output. */
function shouldPadValue(length: number): boolean {
  if (length < MIN_PADDED_VALUE_BYTES || tape.largeValues.length !== 0) return false
  if (tape.paddingBackoff === 0) return true
  tape.paddingBackoff--
  return false
}

/** Returns the buffer for the value in slot `index`. If `isPadded` is true, the value starts at `tape.marginBytes`. */
function allocateLargeValue(length: number, index: number, isPadded: boolean): Buffer {
  const marginBytes = isPadded ? Math.min(length >> 4, MAX_MARGIN_BYTES) : 0
  const buffer = isPadded ? Buffer.allocUnsafeSlow(length + 2 * marginBytes) : Buffer.allocUnsafe(length)
  // `frame.buffer` exposes the margins, and uninitialized memory can hold the freed plaintext of an encrypted field.
  if (isPadded) buffer.fill(0, 0, marginBytes).fill(0, marginBytes + length)
  if (tape.largeValues.length === 0) tape.marginBytes = marginBytes
  writeSlot(index, (tape.largeValues.push(buffer) - 1) | StorageFlag.LargeValue, length)
  return buffer
}

function countLargeBytes(bytes: number): void {
  if (bytes > tape.remainingBytes) throwSizeExceeded()
  tape.remainingBytes -= bytes
}

function writeSlot(index: number, lo: number, hi: number): true {
  const ints = tape.ints
  ints[index << 1] = lo
  ints[(index << 1) + 1] = hi
  return true
}

const DIGITS = /^-?\d{1,20}$/

/** Writes a bigint, a string of digits or a `Long`. Generated code writes safe integers itself. */
export function writeInt64(value: unknown, index: number, isUnsigned: boolean): boolean {
  const bigint = toBigInt(value)
  if (bigint === undefined || bigint !== (isUnsigned ? BigInt.asUintN(64, bigint) : BigInt.asIntN(64, bigint)))
    return false
  const bits = tape.reserveSlots(1)
  tape.bigints[bits] = bigint
  return writeSlot(index, bits, SlotTag.Int64)
}

function toBigInt(value: unknown): bigint | undefined {
  if (typeof value === 'bigint') return value
  if (typeof value === 'string') return DIGITS.test(value) ? BigInt(value) : undefined
  if (typeof value !== 'object' || value === null) return undefined
  const { low, high, unsigned } = value as { low?: unknown; high?: unknown; unsigned?: unknown }
  if (!Number.isInteger(low) || !Number.isInteger(high) || typeof unsigned !== 'boolean') return undefined
  return (BigInt(unsigned ? (high as number) >>> 0 : (high as number) | 0) << 32n) | BigInt((low as number) >>> 0)
}

/** Reserves `slots` child slots for the container at `index`, whose `hi` is `count`. Returns the first child index. */
export function beginContainer(index: number, slots: number, count: number): number {
  const first = tape.reserveSlots(slots)
  writeSlot(index, first, count)
  return first
}

/** V8 can eliminate this call in a `for...in` loop, but not a call to `Object.hasOwn`. */
export const hasOwn = Object.prototype.hasOwnProperty

export function hasObjectPrototype(value: unknown): boolean {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype
}

export function getOwnProperty(object: Record<string, unknown>, key: string): unknown {
  return Object.hasOwn(object, key) ? object[key] : undefined
}

/** Parses the property name of a Protobuf map with integer or boolean keys. */
export function parseMapKey(key: string): unknown {
  if (key === 'true' || key === 'false') return key === 'true'
  return DIGITS.test(key) ? Number(key) : key
}

/** Returns the properties that are not in `fields`, and the second name of a field that is given under both names. */
export function findUnknownKeys(record: Record<string, unknown>, fields: Map<string, number>): string[] {
  const seen = new Set<number | undefined>([undefined])
  return Object.keys(record).filter((key) => record[key] !== undefined && seen.size === seen.add(fields.get(key)).size)
}

/** For each record type, the last prototype that had none of its fields. */
const fieldlessPrototypes = new WeakMap<Map<string, number>, object>()

/** Whether the prototype of `record` has one of `fields`, such as a getter. A property count is then inconclusive. */
export function inheritsField(record: object, fields: Map<string, number>): boolean {
  const prototype = Object.getPrototypeOf(record)
  if (prototype === null || prototype === Object.prototype || fieldlessPrototypes.get(fields) === prototype)
    return false
  if (hasAnyProperty(prototype, fields.keys())) return true
  fieldlessPrototypes.set(fields, prototype)
  return false
}

/** The last class of one record type whose instances can be written like plain objects. */
interface KnownClass {
  prototype: object
  /** The properties that make a Protobuf message need a conversion: `$typeName` and the names of the oneofs. */
  markerNames: string[]
}

/**
 * Whether `value`, which is not a plain object, can be written as a record with `fields`. If its class adds nothing to
 * a plain object, `knownClass` gets its prototype.
 */
export function checkInstance(value: object, fields: Map<string, number>, knownClass: KnownClass): boolean {
  if (!isRecord(value) || hasHiddenState(value, fields)) return false
  const prototype = Object.getPrototypeOf(value)
  if (prototype === null || inheritsField(value, fields) || isProtobufjsMessage(value)) return true
  if (!hasAnyProperty(prototype, knownClass.markerNames)) knownClass.prototype = prototype
  return true
}

/** Returns 0 if the `foundCount` defined `fields` of `instance` are certainly all of its properties. */
export function countSurplus(instance: object, fields: Map<string, number>, foundCount: number): number {
  return inheritsField(instance, fields) ? 1 : Object.keys(instance).length - foundCount
}

export function hasOnlyFields(record: Record<string, unknown>, fields: Map<string, number>): boolean {
  return findUnknownKeys(record, fields).length === 0
}

export function hasAnyProperty(record: object, keys: Iterable<string>): boolean {
  for (const key of keys) if (key in record) return true
  return false
}

export function throwDepthExceeded(): never {
  throw new LimitExceeded('depth')
}

export function throwSizeExceeded(): never {
  throw new LimitExceeded('messageBytes')
}
