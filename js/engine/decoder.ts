import { isSharedArrayBuffer } from 'node:util/types'
import { DecodeError, SchemawireError } from '../common/errors.js'
import type { NativePlan } from '../native/addon.js'
import { Capacity, ControlWord, JobStatus, JobWord } from '../native/generated/layout.js'
import { createDecodeError, createValidationError, type SchemaErrorContext, wrapSchemaErrors } from './errors.js'
import {
  acquireTape,
  collectChunks,
  type DecodeResult,
  growTape,
  releaseTape,
  runDecodeJobs,
  runFirstDecodeJob,
  type StringChunks,
  takeCodecError,
} from './ffi.js'
import { isInterpreted, type ReadValue } from './generated-codec.js'
import { sharedTape, TapeSize } from './tape.js'
import type { Decoder, Limits, OnBatchError } from './types.js'

const tape = sharedTape

/** From this length, passing a message as an argument costs less than copying it to the input buffer. */
const MIN_ARGUMENT_BYTES = TapeSize.InputBytes / 2

export interface DecoderConfig {
  /** Called again after `dispose`, if the decoder is used. */
  compilePlan(): NativePlan
  createValueReader(messageTypeIndex: number, plan: NativePlan, onPromotion: () => void): ReadValue
  context: SchemaErrorContext
  limits: Limits
  messageTypes: string[]
  /** Whether creating a value may run user code, which may make a reentrant call. */
  callsUserCode: boolean
}

export class TapeDecoder implements Decoder {
  readonly needsTransform: boolean
  readonly callsUserCode: boolean
  private plan: NativePlan | undefined
  private handle!: number
  /** The fast path handles shorter messages. 0 while there is no plan. */
  private fastPathLimit!: number
  private readonly valueReaders: ReadValue[] = []
  /** The reader of the first message type, unless it is interpreted. */
  private firstValueReader: ReadValue | undefined = undefined

  constructor(private readonly config: DecoderConfig) {
    this.needsTransform = this.compilePlan().needsTransform
    this.callsUserCode = config.callsUserCode
  }

  private compilePlan(): NativePlan {
    const plan = this.config.compilePlan()
    this.plan = plan
    this.handle = plan.handle
    this.fastPathLimit = plan.needsTransform || this.config.callsUserCode ? 0 : MIN_ARGUMENT_BYTES
    return plan
  }

  getPlanHandle(): number {
    if (this.plan === undefined) this.compilePlan()
    return this.handle
  }

  /** Frees the plan. The next message compiles a new one, and new value readers, which may hold ids of the plan. */
  dispose(): void {
    this.plan?.dispose()
    this.plan = this.firstValueReader = undefined
    this.fastPathLimit = this.valueReaders.length = 0
  }

  /** The fast path. V8 limits the bytecode that it inlines into one caller, so other cases are in separate methods. */
  decode(bytes: Uint8Array, start: number): unknown {
    const length = bytes.length
    // A short message that runs no user code does not need `acquireTape`.
    if (length >= this.fastPathLimit || tape.isBusy === true) return this.decodeSlow(bytes, start)
    const control = tape.control
    tape.input.set(bytes)
    control[ControlWord.FirstJob + JobWord.PlanHandle] = this.handle
    control[ControlWord.FirstJob + JobWord.Start] = start | 0
    control[ControlWord.FirstJob + JobWord.End] = length
    const result = runFirstDecodeJob()
    const readValue = this.firstValueReader
    const slowPathBits =
      control[ControlWord.FirstJob + JobWord.Status] |
      control[ControlWord.OutputLength] |
      (control[ControlWord.ChunkCount] >> 1)
    return slowPathBits === 0 && readValue !== undefined
      ? readValue([(result ?? '') as string], 0)
      : this.finishDecode(result, bytes, start)
  }

  private finishDecode(result: DecodeResult, bytes: Uint8Array, start: number): unknown {
    const chunks = collectChunks(result, undefined)
    const status = tape.control[ControlWord.FirstJob + JobWord.Status]
    if (status >= 0) return this.readValue(status, chunks, 0)
    const error = this.takeError(chunks, status)
    if (error !== undefined) throw error
    return this.decodeSlow(bytes, start)
  }

  private decodeSlow(bytes: Uint8Array, start: number): unknown {
    const outer = acquireTape()
    try {
      for (;;) {
        const length = bytes.length
        const isArgument = length >= MIN_ARGUMENT_BYTES || this.needsTransform
        if (!isArgument) tape.input.set(bytes)
        setJob(0, this.getPlanHandle(), start, length)
        const chunks = runDecodeJobs(1, isArgument ? copyIfShared(bytes) : undefined)
        const status = tape.control[ControlWord.FirstJob + JobWord.Status]
        if (status >= 0) return this.readValue(status, chunks, 0)
        const error = this.takeError(chunks, status)
        if (error !== undefined) throw error
        growTape(this.config.limits.slots)
      }
    } finally {
      releaseTape(outer)
    }
  }

  readMessageType(bytes: Uint8Array, start: number): string | undefined {
    const { messageTypes, context } = this.config
    if (messageTypes.length === 0) return undefined
    const plan = this.plan ?? this.compilePlan()
    const messageTypeIndex = plan.readMessageTypeIndex(copyIfShared(bytes), start)
    if (messageTypeIndex === null)
      throw createDecodeError(context, 'the frame names a message type that the schema does not have', '', start)
    return messageTypes[messageTypeIndex]
  }

  /** Creates the value in slot `index`. */
  readValue(messageTypeIndex: number, chunks: StringChunks, index: number): unknown {
    const { firstValueReader } = this
    if (messageTypeIndex === 0 && firstValueReader !== undefined) return firstValueReader(chunks, index)
    return (this.valueReaders[messageTypeIndex] ?? this.compileValueReader(messageTypeIndex))(chunks, index)
  }

  private compileValueReader(messageTypeIndex: number): ReadValue {
    const readValue = wrapSchemaErrors(this.config.context, () =>
      this.config.createValueReader(messageTypeIndex, this.plan as NativePlan, () =>
        this.compileValueReader(messageTypeIndex),
      ),
    )
    this.valueReaders[messageTypeIndex] = readValue
    if (messageTypeIndex === 0 && !isInterpreted(readValue)) this.firstValueReader = readValue
    return readValue
  }

  /**
   * Returns undefined if the message needs a larger tape. It does not throw, because V8 never optimizes a function that
   * always throws.
   */
  private takeError(chunks: StringChunks, status: number): SchemawireError | undefined {
    const { cause, path } = takeCodecError()
    const { context } = this.config
    if (cause.kind === 'tapeFull') return undefined
    if (cause.kind === 'malformed') return createDecodeError(context, cause.message, path, cause.offset)
    const data = status === JobStatus.Invalid ? this.readValue(0, chunks, 0) : undefined
    return createValidationError(context, 'deserialization', data, cause.issues)
  }
}

/** Another thread could modify a SharedArrayBuffer while Rust reads it. */
export function copyIfShared(bytes: Uint8Array): Uint8Array {
  return isSharedArrayBuffer(bytes.buffer) ? new Uint8Array(bytes) : bytes
}

function setJob(job: number, handle: number, start: number, end: number): void {
  const control = tape.control
  const word = ControlWord.FirstJob + job * JobWord.Count
  control[word + JobWord.PlanHandle] = handle
  control[word + JobWord.Start] = start
  control[word + JobWord.End] = end
}

/** Sets `results[i]` for each `i` that has a decoder, with one native call for many messages. */
export function decodeBatch(
  decoders: (Decoder | undefined)[],
  payloads: readonly (Uint8Array | null | undefined)[],
  starts: number[],
  results: unknown[],
  onError: OnBatchError,
): void {
  for (let next = 0; next < payloads.length;) {
    next = decodeChunk(
      decoders as (TapeDecoder | undefined)[],
      payloads as Uint8Array[],
      starts,
      results,
      onError,
      next,
    )
  }
}

/**
 * `decodeBatch` for one native call from index `first`, so that the values fit one tape. Returns the next index.
 * `results[i]` stays unset for a message that fails, or that needs a call of its own.
 */
export function decodeSpeculatively(
  decoders: (Decoder | undefined)[],
  payloads: Uint8Array[],
  starts: number[],
  results: unknown[],
  first: number,
): number {
  return decodeChunk(decoders as (TapeDecoder | undefined)[], payloads, starts, results, undefined, first)
}

/** Decodes as many messages from index `first` as one native call accepts, and returns the next index. */
function decodeChunk(
  decoders: (TapeDecoder | undefined)[],
  payloads: Uint8Array[],
  starts: number[],
  results: unknown[],
  onError: OnBatchError | undefined,
  first: number,
): number {
  let end = first
  let jobCount = 0
  // Messages that failed or cannot be batched are decoded individually, which gives the error of each.
  let retryIndexes: number[] | undefined
  const outer = acquireTape()
  try {
    for (let inputLength = 0; end < payloads.length && jobCount < Capacity.MaxJobs; end++) {
      const decoder = decoders[end]
      if (decoder === undefined) continue
      const length = payloads[end].length
      if (length >= MIN_ARGUMENT_BYTES || inputLength + length > TapeSize.InputBytes || decoder.needsTransform) break
      tape.input.set(payloads[end], inputLength)
      setJob(jobCount++, decoder.getPlanHandle(), inputLength + starts[end], inputLength + length)
      inputLength += length
    }

    if (end === first) retryIndexes = [end++]
    if (jobCount > 0) {
      const chunks = runDecodeJobs(jobCount, undefined)
      for (let index = first, job = 0; index < end; index++) {
        const decoder = decoders[index]
        if (decoder === undefined) continue
        const slotIndex = job++
        const status = tape.control[ControlWord.FirstJob + slotIndex * JobWord.Count + JobWord.Status]
        try {
          if (status >= 0) {
            results[index] = decoder.readValue(status, chunks, slotIndex)
            continue
          }
        } catch {
          // A converter threw. The individual retry throws the same error.
        }
        retryIndexes ??= []
        retryIndexes.push(index)
      }
    }
  } finally {
    releaseTape(outer)
  }

  if (onError === undefined) return end
  for (const index of retryIndexes ?? []) {
    try {
      results[index] = decoders[index]?.decode(payloads[index], starts[index])
    } catch (error) {
      results[index] = onError(
        error instanceof SchemawireError ? error : new DecodeError('Cannot decode the message', { cause: error }),
        index,
      )
    }
  }
  return end
}
