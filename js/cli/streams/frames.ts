// The representations of frames in a file or a pipe. Null is a tombstone.

import type { Options } from '../command.js'
import { InputError } from '../errors.js'
import { type Batch, describeEncodingError, type Input, openInputs, PendingBytes, readLines } from './input.js'

export const FRAMES_FLAG = {
  frames: {
    short: 'f',
    choices: ['hex', 'base64', 'raw', 'sized'],
    help: 'the representation of the frames (default hex)',
  },
} as const satisfies Options

export const FRAMES_HELP = `With hex and base64 each frame is a line, and the line 'null' is a tombstone. With raw a whole file is one frame.
With sized each frame follows its length, in four big-endian bytes, and -1 is a tombstone.`

export type Framing = (typeof FRAMES_FLAG.frames.choices)[number]

/** An `InputError` represents a line that contains no frame. */
export type FrameBatch = Batch<Buffer | null | InputError>

const SIZE_BYTES = 4

export async function* readFrames(paths: string[], framing: Framing = 'hex'): AsyncIterable<FrameBatch> {
  for (const input of openInputs(paths)) {
    if (framing === 'raw') yield await readRawFrame(input)
    else if (framing === 'sized') yield* readSizedFrames(input)
    else
      for await (const { items, getLocation } of readLines(input))
        yield { items: items.map(LINE_PARSERS[framing]), getLocation }
  }
}

/** Returns undefined for invalid base64. `Buffer.from` skips invalid characters, so only the length reveals them. */
export function fromBase64(text: string): Buffer | undefined {
  const bytes = Buffer.from(text, 'base64')
  const digits = text.length - (text.endsWith('==') ? 2 : text.endsWith('=') ? 1 : 0)
  return digits % 4 !== 1 && bytes.length === Math.floor(digits * 0.75) ? bytes : undefined
}

function fromHex(text: string): Buffer | undefined {
  const bytes = Buffer.from(text, 'hex')
  return bytes.length * 2 === text.length ? bytes : undefined
}

function createLineParser(
  framing: Framing,
  parse: (text: string) => Buffer | undefined,
  normalize: (text: string) => string,
) {
  return (line: Buffer): Buffer | null | InputError => {
    const text = line.toString('latin1')
    if (text.length < 64 && text.trim() === 'null') return null
    const frame = parse(text) ?? parse(normalize(text))
    return (
      frame ??
      new InputError(
        `${describeEncodingError(line) ?? `this line is not ${framing}`}; --frames selects the representation`,
      )
    )
  }
}

export const LINE_PARSERS = {
  hex: createLineParser('hex', fromHex, (text) => text.replace(/[ \t]/g, '').replace(/^(0x|\\x)/i, '')),
  base64: createLineParser('base64', fromBase64, (text) => text.trim()),
}

async function readRawFrame({ name, chunks }: Input): Promise<FrameBatch> {
  const pending = new PendingBytes()
  for await (const chunk of chunks) pending.addPart(chunk, name)
  return { items: [pending.takeBytes()], getLocation: () => name }
}

async function* readSizedFrames({ name, chunks }: Input): AsyncIterable<FrameBatch> {
  const pending = new PendingBytes()
  let requiredBytes = SIZE_BYTES
  let count = 0
  const getLocation = (number: number) => `${name}: frame ${number}`
  for await (const chunk of chunks) {
    pending.addPart(chunk, getLocation(count + 1))
    if (pending.length < requiredBytes) continue
    let rest = pending.takeBytes()
    const items: (Buffer | null)[] = []
    for (;;) {
      const size = rest.length < SIZE_BYTES ? 0 : rest.readInt32BE(0)
      // Any other negative size exceeds the input, and is reported as a truncated frame.
      requiredBytes = SIZE_BYTES + (size === -1 ? 0 : size >>> 0)
      if (rest.length < requiredBytes) break
      items.push(size === -1 ? null : rest.subarray(SIZE_BYTES, requiredBytes))
      rest = rest.subarray(requiredBytes)
    }
    const first = count + 1
    count += items.length
    pending.addPart(rest, getLocation(count + 1))
    yield { items, getLocation: (index) => getLocation(first + index) }
  }
  if (pending.length > 0) throw new InputError('the input ends inside this frame', getLocation(count + 1))
}

/** Formats `frames` for output. */
export function formatFrames(frames: (Buffer | null)[], framing: Framing = 'hex'): string | Buffer {
  if (framing === 'hex' || framing === 'base64') {
    return frames.map((frame) => `${frame === null ? 'null' : frame.toString(framing)}\n`).join('')
  }
  const parts = frames.flatMap((frame) => {
    const size = Buffer.allocUnsafe(SIZE_BYTES)
    size.writeInt32BE(frame?.length ?? -1)
    return [...(framing === 'sized' ? [size] : []), ...(frame === null ? [] : [frame])]
  })
  return Buffer.concat(parts)
}
