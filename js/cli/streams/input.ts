import { isUtf8 } from 'node:buffer'
import { closeSync, openSync, readSync } from 'node:fs'
import { createFileError, InputError } from '../errors.js'

/** The size of the largest message in hex. Without a limit, a file with no line breaks would exhaust the memory. */
const MAX_ITEM_BYTES = 136 << 20

const CHUNK_BYTES = 64 << 10
const LINE_FEED = 0x0a
const SPACE = 0x20
const BYTE_ORDER_MARK = Buffer.from('\uFEFF')

/** The items from one read of the input. */
export interface Batch<Item> {
  items: Item[]
  /** Returns the file and line of the item at `index`, for error messages. */
  getLocation(index: number): string
}

export interface Input {
  name: string
  chunks: AsyncIterable<Buffer>
}

/** Opens the files at `paths`. An empty list or `-` means standard input. */
export function openInputs(paths: string[]): Input[] {
  return (paths.length > 0 ? paths : ['-']).map((path) => ({
    name: path === '-' ? 'stdin' : path,
    chunks: readChunks(path),
  }))
}

async function* readChunks(path: string): AsyncIterable<Buffer> {
  try {
    yield* path === '-' ? process.stdin : readFileChunks(path)
  } catch (error) {
    throw createFileError(error, path)
  }
}

/** Reads synchronously, because there is no concurrent work and a stream's thread pool round trips cost time. */
function* readFileChunks(path: string): Iterable<Buffer> {
  const file = openSync(path, 'r')
  try {
    for (;;) {
      const chunk = Buffer.allocUnsafe(CHUNK_BYTES)
      const length = readSync(file, chunk)
      if (length === 0) return
      yield chunk.subarray(0, length)
    }
  } finally {
    closeSync(file)
  }
}

/** Accumulates the bytes of an incomplete item. The parts are concatenated once, however many reads they span. */
export class PendingBytes {
  length = 0
  #parts: Buffer[] = []

  addPart(part: Buffer, location: string): void {
    this.#parts.push(part)
    this.length += part.length
    if (this.length > MAX_ITEM_BYTES)
      throw new InputError(`the message is larger than ${MAX_ITEM_BYTES >> 20} MiB`, location)
  }

  takeBytes(): Buffer {
    const whole = this.#parts.length === 1 ? this.#parts[0] : Buffer.concat(this.#parts)
    this.#parts = []
    this.length = 0
    return whole
  }
}

/** Yields the lines that are not blank, without a byte order mark or trailing white space. */
export async function* readLines({ name, chunks }: Input): AsyncIterable<Batch<Buffer>> {
  const pending = new PendingBytes()
  let line = 0
  const splitLines = (text: Buffer) => {
    const items: Buffer[] = []
    const lineNumbers: number[] = []
    for (let start = 0, next = 0; start < text.length; start = next) {
      next = text.indexOf(LINE_FEED, start) + 1 || text.length
      let end = next
      while (end > start && isBlank(text[end - 1])) end--
      // Files that were concatenated with `cat` have a byte order mark at the start of each part.
      if (text[start] === BYTE_ORDER_MARK[0] && BYTE_ORDER_MARK.equals(text.subarray(start, start + 3))) start += 3
      line++
      if (start >= end) continue
      items.push(text.subarray(start, end))
      lineNumbers.push(line)
    }
    return { items, getLocation: (index: number) => `${name}:${lineNumbers[index]}` }
  }
  for await (const chunk of chunks) {
    const end = chunk.lastIndexOf(LINE_FEED) + 1
    if (end > 0) {
      pending.addPart(chunk.subarray(0, end), `${name}:${line + 1}`)
      yield splitLines(pending.takeBytes())
    }
    if (end < chunk.length) pending.addPart(chunk.subarray(end), `${name}:${line + 1}`)
  }
  yield splitLines(pending.takeBytes())
}

function isBlank(byte: number): boolean {
  return byte === SPACE || (byte >= 0x09 && byte <= 0x0d)
}

/** Describes a text encoding or line ending that makes `line` unreadable. Zero bytes indicate UTF-16. */
export function describeEncodingError(line: Buffer): string | undefined {
  if (!isUtf8(line) || line.includes(0)) return 'the input is not UTF-8 text'
  return line.includes('\r') ? 'the lines end in CR alone, not in LF or CRLF' : undefined
}
