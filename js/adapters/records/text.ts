// The global `Buffer` is a getter, which is slower than this import.
import { Buffer, isUtf8 } from 'node:buffer'

import { generateFunction } from '../../engine/generate-function.js'
import { getLength } from '../../engine/string-length.js'

// Most keys and headers are short and ASCII. Up to these lengths, JavaScript is faster than Buffer's native calls.
const MAX_SHORT_ENCODE_LENGTH = 32
const MAX_SHORT_DECODE_LENGTH = 24
const MAX_CACHED_NAME_COUNT = 256
const MAX_CACHED_NAME_LENGTH = 128
const TAB = 0x09
const LINE_FEED = 0x0a
const CARRIAGE_RETURN = 0x0d
const SPACE = 0x20
const DELETE = 0x7f

const { charCodeAt } = String.prototype
const headerNames = new Map<string, Buffer>()

type ReadAscii = (bytes: Buffer) => string

/** By length. A call of `String.fromCharCode` with a fixed number of arguments takes half the time of a spread. */
const asciiReaders = new Array<ReadAscii | undefined>(MAX_SHORT_DECODE_LENGTH + 1).fill(undefined)

function compileAsciiReader(length: number): ReadAscii {
  const codes = Array.from({ length }, (_, index) => `bytes[${index}]`)
  asciiReaders[length] = generateFunction<ReadAscii>(`return (bytes) => String.fromCharCode(${codes})`, {})
  return asciiReaders[length]
}

/** Returns the UTF-8 bytes of a key or header. */
export function encodeText(text: string): Buffer {
  const length = getLength(text)
  if (length > MAX_SHORT_ENCODE_LENGTH) return Buffer.from(text)
  const bytes = Buffer.allocUnsafe(length)
  let combinedBits = 0
  for (let index = 0; index < length; index++) {
    const code = charCodeAt.call(text, index)
    bytes[index] = code
    combinedBits |= code
  }
  return combinedBits <= DELETE ? bytes : Buffer.from(text)
}

/** `encodeText` for a header name. Names repeat in every message, so the first few share their Buffers. */
export function encodeHeaderName(name: string): Buffer {
  let bytes = headerNames.get(name)
  if (bytes !== undefined) return bytes
  if (headerNames.size >= MAX_CACHED_NAME_COUNT || name.length > MAX_CACHED_NAME_LENGTH) return encodeText(name)
  // A pooled Buffer would retain its whole pool.
  bytes = Buffer.alloc(Buffer.byteLength(name), name)
  headerNames.set(name, bytes)
  return bytes
}

/** Returns undefined if `bytes` are not UTF-8, or contain a control byte other than a tab or a line break. */
export function decodeText(bytes: Buffer): string | undefined {
  const { length } = bytes
  let combinedBits = 0
  for (let index = 0; index < length; index++) {
    const byte = bytes[index]
    if (byte === DELETE || (byte < SPACE && byte !== TAB && byte !== LINE_FEED && byte !== CARRIAGE_RETURN))
      return undefined
    combinedBits |= byte
  }
  if (combinedBits > DELETE) return isUtf8(bytes) ? bytes.toString() : undefined
  return length > MAX_SHORT_DECODE_LENGTH
    ? bytes.toString()
    : (asciiReaders[length] ?? compileAsciiReader(length))(bytes)
}
