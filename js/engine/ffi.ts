// The native calls that encode and decode, and the ownership of the tape and the slab around them.

import type { ValidationIssue } from '../common/errors.js'
import { addon, type RawFunctions } from '../native/addon.js'
import { ControlWord, JobStatus, JobWord, OutputOffset, Threshold } from '../native/generated/layout.js'
import { getLength } from './string-length.js'
import {
  allocateTapeMemory,
  defaultMemory,
  resetTape,
  STRING_BUFFER_PREFIX,
  sharedTape,
  type Tape,
  type TapeMemory,
  TapeSize,
} from './tape.js'

/** The string chunks and large bytes values of a decoding call, to which string and bytes slots refer. */
export type StringChunks = (string | Buffer)[]

/** `CodecError` of crates/codec. */
export interface CodecError {
  cause:
    | { kind: 'malformed'; message: string; offset: number }
    | { kind: 'invalid'; issues: ValidationIssue[] }
    | { kind: 'tapeFull' }
  path: string
}

export type DecodeResult = ReturnType<RawFunctions['decodeJobs']>

export const codecBinding = new addon.CodecBinding()
const { decodeJobs, decodeFirstJob, fetchChunk, encodeJobs, encodeFirstJob } = codecBinding.createRawFunctions()

/** Results are views of a shared slab, like small Node.js Buffers. A buffer for each would cost ten times as much. */
const SLAB_BYTES = 65536
const PREFIX_LENGTH = STRING_BUFFER_PREFIX.length
const NO_CHUNKS: StringChunks = ['']

const tape = sharedTape
/** An object, because V8 reads its properties faster than mutable module variables. */
const slab = { view: new Uint8Array(1) as Uint8Array, buffer: tape.output }
const nestedMemory: TapeMemory[] = []
let nestingDepth = 0

function bindMemory({ control, input, bytes }: TapeMemory): void {
  codecBinding.bindTape(new Uint8Array(control.buffer), input, bytes)
}
bindMemory(tape)

function switchMemory(memory: TapeMemory): void {
  Object.assign(tape, memory)
  bindMemory(memory)
}

/**
 * Marks the tape as in use. A reentrant call, such as one from a getter, gets separate memory, and receives the state
 * of the outer call to pass to `releaseTape`.
 */
export function acquireTape(): Tape | undefined {
  if (tape.isBusy === true) return acquireNestedTape()
  tape.isBusy = true
  return undefined
}

const STACK_FILLER = Array(8192).fill(0)

/**
 * Throws a stack overflow unless 64 KB of stack remain. An overflow during `switchMemory` would leave Rust and
 * JavaScript with different tapes. V8 needs 40 KB to compile a function on its first call.
 */
function assertStackSpace(): void {
  Reflect.apply(Math.max, undefined, STACK_FILLER)
}

let isRecoveryQueued = false

/** No call is in progress between microtasks, so a busy tape means that a stack overflow prevented its release. */
function recoverTape(): void {
  isRecoveryQueued = false
  if (!tape.isBusy) return
  resetTape()
  releaseTape(undefined)
}

function acquireNestedTape(): Tape {
  assertStackSpace()
  if (!isRecoveryQueued) queueMicrotask(recoverTape)
  isRecoveryQueued = true
  const outer = { ...tape }
  nestedMemory[nestingDepth] ??= allocateTapeMemory(TapeSize.NestedSlots)
  switchMemory(nestedMemory[nestingDepth++])
  tape.largeValues = []
  return outer
}

/** Reverses `acquireTape`, and releases the memory that a large message allocated. */
export function releaseTape(outer: Tape | undefined): void {
  if (outer !== undefined) releaseNestedTape(outer)
  else {
    tape.isBusy = false
    if (tape.output !== slab.buffer) tape.output = slab.buffer
    if (tape.capacity !== TapeSize.DefaultSlots) switchMemory(defaultMemory)
  }
}

function releaseNestedTape(outer: Tape): void {
  nestingDepth--
  nestedMemory.length = nestingDepth + 1
  switchMemory(outer)
}

/** The caller restarts its message. A growth factor of 8 keeps the repeated work a small part of the total. */
export function growTape(slotLimit: number): void {
  assertStackSpace()
  switchMemory(allocateTapeMemory(Math.min(tape.capacity * 8, slotLimit + TapeSize.NestedSlots)))
}

/** Rust must not write to a detached slab. */
function dropDetachedSlab(): void {
  if (slab.view.length === 0) codecBinding.dropSlab()
}

/** Points `tape.output` and `tape.outputOffset` at the output of the last native call. `isShared` is true if it may hold several results. */
function locateOutput(length: number, isShared: boolean): void {
  const offset = tape.control[ControlWord.OutputOffset]
  if (offset < 0) drainOutput(length, isShared, offset === OutputOffset.Overflow && length <= SLAB_BYTES / 4)
  else {
    if (tape.output !== slab.buffer) tape.output = slab.buffer
    tape.outputOffset = offset
  }
}

let zeroesSlabs = false

/** Makes each new slab start zeroed. Uninitialized memory can hold freed plaintext, which `frame.buffer` would expose. */
export function enableSlabZeroing(): void {
  zeroesSlabs = true
}

/** Copies the output from Rust's buffer to a new slab if `isSlab` is true, and otherwise to a dedicated buffer. */
function drainOutput(length: number, isShared: boolean, isSlab: boolean): void {
  const target = Buffer.allocUnsafeSlow(isSlab ? SLAB_BYTES : length)
  if (isSlab && zeroesSlabs) target.fill(0)
  const { buffer } = target
  if (isSlab || isShared) preventTransfer(buffer)
  // No call may follow: a stack overflow in it would leave Rust writing to a slab that JavaScript does not read.
  codecBinding.drainOutput(target, isSlab)
  tape.output = buffer
  tape.outputOffset = 0
  if (!isSlab) return
  slab.view = target
  slab.buffer = buffer
}

/** Rust passes the chunks as arguments, which costs far less than setting each array element through Node-API. */
const toArray = <T>(...items: T[]): T[] => items

/** Runs `jobCount` decoding jobs, on `message` if it is given and otherwise on `tape.input`. */
export function runDecodeJobs(jobCount: number, message: Uint8Array | undefined): StringChunks {
  dropDetachedSlab()
  const control = tape.control
  control[ControlWord.JobCount] = jobCount
  control[ControlWord.ArgumentCount] = message === undefined ? 0 : 1
  return collectChunks(decodeJobs(message, toArray), message)
}

/** Runs the first decoding job on `tape.input`. */
export function runFirstDecodeJob(): DecodeResult {
  dropDetachedSlab()
  return decodeFirstJob(undefined, toArray)
}

/** Returns all chunks of the decoding call that returned `result`, and locates its decoded bytes. */
export function collectChunks(result: DecodeResult, message: Uint8Array | undefined): StringChunks {
  const control = tape.control
  if (control[ControlWord.OutputLength] !== 0) locateOutput(control[ControlWord.OutputLength], true)
  const count = control[ControlWord.ChunkCount]
  if (count === 1) return [result as string]
  if (count === 0) return NO_CHUNKS
  if (message === undefined && count <= Threshold.MaxFetchedChunks) {
    const first = result as string
    return count === 2 ? [first, getChunk(1)] : [first, getChunk(1), getChunk(2)]
  }
  return message !== undefined && message.length >= Threshold.ExternalStringBytes
    ? createExternalStrings(result as StringChunks, message)
    : (result as StringChunks)
}

function getChunk(index: number): string {
  tape.control[ControlWord.ChunkIndex] = index
  return fetchChunk()
}

/** Replaces each bigint `start << 32 | end` with that range of `message`, which Node.js decodes faster than Node-API. */
function createExternalStrings(chunks: (StringChunks[number] | bigint)[], message: Uint8Array): StringChunks {
  const bytes = Buffer.from(message.buffer, message.byteOffset, message.length)
  return chunks.map((chunk) =>
    typeof chunk === 'bigint' ? bytes.toString('latin1', Number(chunk >> 32n), Number(chunk & 0xffffffffn)) : chunk,
  )
}

/** Above this length, V8 flattens and copies a string buffer faster than it copies each of its parts. */
const MAX_UNFLATTENED_LENGTH = 640
const flattened = { firstUnit: 0 }
const { charCodeAt } = String.prototype

/** Stores the sizes of the tape and of `stringBuffer` in the control block. */
function describeTape(control: Int32Array, stringBuffer: string): void {
  control[ControlWord.SlotCount] = tape.top
  const length = getLength(stringBuffer) > PREFIX_LENGTH ? getLength(stringBuffer) : 0
  control[ControlWord.StringBufferLength] = length
  if (length === 0) return
  // Reading a character flattens the string. The result is stored so that V8 does not eliminate the call.
  if (length > MAX_UNFLATTENED_LENGTH) flattened.firstUnit = charCodeAt.call(stringBuffer, 0)
  const { isOneByte } = oneByteTest
  if (isOneByte === undefined) countCopiedCharacters(length)
  control[ControlWord.IsOneByte] = isOneByte?.(stringBuffer) ? 1 : 0
}

/**
 * Node-API copies a string fastest as Latin-1, which is correct only if V8 stores it with one byte for each character.
 * `node:v8` has that test, but takes milliseconds to load, so it is loaded once enough characters have been copied.
 */
const oneByteTest = {
  isOneByte: undefined as ((text: string) => boolean) | undefined,
  remainingCharacters: 32_000_000,
}
/** The fixed cost of copying a string buffer, as a number of characters. */
const CALL_COST_CHARACTERS = 200

function countCopiedCharacters(count: number): void {
  oneByteTest.remainingCharacters -= count + CALL_COST_CHARACTERS
  if (oneByteTest.remainingCharacters < 0)
    oneByteTest.isOneByte = process.getBuiltinModule('node:v8').isStringOneByteRepresentation
}

/** Returns the frame of the value in slot 0, or undefined if the plan with `planHandle` fails. */
export function encodeFirstFrame(planHandle: number): Buffer | undefined {
  const { control, stringBuffer } = tape
  control[ControlWord.FirstJob + JobWord.PlanHandle] = planHandle
  if (tape.largeValues.length !== 0 || slab.view.length === 0) runEncodeJobs(1)
  else {
    describeTape(control, stringBuffer)
    encodeFirstJob(stringBuffer)
    const offset = control[ControlWord.OutputOffset]
    if ((offset | control[ControlWord.FirstJob + JobWord.Status]) >= 0)
      return createBufferView(slab.buffer, offset, control[ControlWord.OutputLength])
    locateOutput(control[ControlWord.OutputLength], false)
  }
  return takeFirstFrame()
}

/** Also releases the references to the large values and to the output. */
function takeFirstFrame(): Buffer | undefined {
  const { control, output } = tape
  tape.output = slab.buffer
  tape.largeValues = []
  if (control[ControlWord.FirstJob + JobWord.Status] !== JobStatus.Ok) return undefined
  return createBufferView(output, tape.outputOffset, control[ControlWord.OutputLength])
}

/** A buffer with margins that Rust cannot use costs an extra allocation, so this many large values then get none. */
const PADDING_BACKOFF_COUNT = 32

/** Runs `jobCount` encoding jobs, and points `tape.output` and `tape.outputOffset` at their frames. */
export function runEncodeJobs(jobCount: number): void {
  dropDetachedSlab()
  const { control, stringBuffer, largeValues } = tape
  const marginBytes = largeValues.length === 0 ? 0 : tape.marginBytes
  control[ControlWord.JobCount] = jobCount
  control[ControlWord.ArgumentCount] = largeValues.length
  control[ControlWord.MarginBytes] = marginBytes
  describeTape(control, stringBuffer)
  encodeJobs(stringBuffer, largeValues)
  if (control[ControlWord.MarginBytes] === 0) {
    if (marginBytes !== 0) tape.paddingBackoff = PADDING_BACKOFF_COUNT
    locateOutput(control[ControlWord.OutputLength], jobCount > 1)
    return
  }
  tape.output = largeValues[0].buffer
  tape.outputOffset = control[ControlWord.OutputOffset]
  if (jobCount > 1) preventTransfer(tape.output)
}

/** Transferring one result to a worker would otherwise detach the other results in `buffer`. */
function preventTransfer(buffer: ArrayBufferLike): void {
  process.getBuiltinModule('node:worker_threads').markAsUntransferable(buffer)
}

export function takeCodecError(): CodecError {
  const [cause, path] = JSON.parse(codecBinding.takeError())
  return { cause, path }
}

const FastBuffer = (Buffer as unknown as Record<symbol, Uint8ArrayConstructor>)[Symbol.species]

/**
 * Returns a Buffer over a range of an ArrayBuffer, without the argument checks of `Buffer.from`. V8 compiles this form
 * to one call of its typed array constructor, and `new FastBuffer` to three more.
 */
export function createBufferView(...range: [buffer: ArrayBufferLike, offset: number, length: number]): Buffer {
  return Reflect.construct(Uint8Array, range, FastBuffer)
}
