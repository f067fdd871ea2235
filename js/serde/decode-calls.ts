import { mapConcurrently } from '../common/concurrency.js'
import { type SchemawireError, UserError } from '../common/errors.js'
import type { SchemaId } from '../common/schema.js'
import { checkOptions, oneOf } from '../common/validation.js'
import { type Deserializer, DeserializerBatch, NEEDS_LOAD } from './deserializer.js'
import { copyWithIndex } from './failures.js'
import { FrameHeader, type KeyOrValue } from './frame.js'
import type { MessageHeaders } from './headers.js'
import type { ReadContext, ReaderResolver } from './reader-resolver.js'
import { type DecodeBatchOptions, DecodeFailure, type DecodeOptions } from './types.js'

type Payload = Uint8Array | null | undefined
type CallOptions = Omit<DecodeOptions, 'headers'> | undefined

/** The messages of a batch that need a fetch, by schema id. */
type PendingMessages = Map<SchemaId, { header: FrameHeader; index: number }[]>

const NO_OPTIONS: DecodeOptions & DecodeBatchOptions = {}
const DEFAULT_CONTEXT: ReadContext = { payloadType: 'value', topic: undefined, readerSelector: undefined }
const BATCH_OPTIONS = {
  onError: oneOf('throw', 'keep'),
  headers: ['a list, with the headers of each message', Array.isArray],
} as const
const CALL_OPTIONS = ['topic', 'isKey', 'readerSchema']

/** The direct calls that decode. A call that waits for a schema copies its payloads, so the caller may reuse them. */
export class DecodeCalls {
  readonly #readers: ReaderResolver
  readonly #header = new FrameHeader()

  constructor(readers: ReaderResolver) {
    this.#readers = readers
  }

  decodeSync(bytes: Payload, options: DecodeOptions | undefined): unknown {
    if (bytes === null || bytes === undefined) return null
    const recent = options === undefined ? this.#readers.recentSyncValue.findDeserializer(bytes, undefined) : undefined
    return (recent ?? (this.#findDeserializer(bytes, options, false) as Deserializer)).deserialize(
      bytes,
      options?.topic,
    )
  }

  decode(bytes: Payload, options: DecodeOptions | undefined): Promise<unknown> {
    if (bytes === null || bytes === undefined) return Promise.resolve(null)
    const recent = options === undefined ? this.#readers.recentValue.findDeserializer(bytes, undefined) : undefined
    if (recent === undefined) return this.#resolveAndDecode(bytes, options)
    try {
      return Promise.resolve(recent.deserialize(bytes, undefined))
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** Separate from `decode`, because V8 inlines a limited amount of bytecode into one caller. */
  #resolveAndDecode(bytes: Uint8Array, options: DecodeOptions | undefined): Promise<unknown> {
    try {
      const deserializer = this.#findDeserializer(bytes, options, true)
      if (deserializer !== undefined) return Promise.resolve(deserializeOrLoad(deserializer, bytes, options?.topic))
      return this.#loadAndDecode(Buffer.from(bytes), options)
    } catch (error) {
      return Promise.reject(error)
    }
  }

  async decodeBatch(list: readonly Payload[], options: DecodeBatchOptions = NO_OPTIONS): Promise<unknown[]> {
    if (!Array.isArray(list)) throw new UserError('decodeBatch takes an array of payloads')
    if (options !== NO_OPTIONS) checkOptions(options, BATCH_OPTIONS, CALL_OPTIONS)
    const readers = this.#readers
    const context = this.#createContext(options)
    const { headers, topic } = options
    const keepsFailures = options.onError === 'keep'
    const recentFrame = context.payloadType === 'key' ? readers.recentKey : readers.recentValue
    const usesRecent = headers === undefined && context.readerSelector === undefined

    let payloads: readonly Payload[] = list
    const batch = new DeserializerBatch(payloads.length)
    const failures = new Map<number, unknown>()
    let pending: PendingMessages | undefined
    const traceLimit = keepsFailures ? setStackTraceLimit(0) : 0
    for (let index = 0; index < payloads.length; index++) {
      const bytes = payloads[index]
      if (bytes === null || bytes === undefined) continue
      try {
        const deserializer =
          (usesRecent ? recentFrame.findDeserializer(bytes, topic) : undefined) ??
          readers.getCached(bytes, this.#parseHeader(bytes, headers?.[index], context), context, true)
        if (deserializer !== undefined) {
          batch.setDeserializer(index, deserializer)
          continue
        }
        const copy = this.#parseHeader(bytes, headers?.[index], context).copy()
        pending ??= new Map()
        pending.getOrInsert(copy.id, []).push({ header: copy, index })
      } catch (error) {
        failures.set(index, error)
      }
    }
    if (keepsFailures) setStackTraceLimit(traceLimit)

    if (pending !== undefined) {
      payloads = payloads.map((bytes) => (ArrayBuffer.isView(bytes) ? Buffer.from(bytes) : bytes))
      // An invalid reader schema fails the call, not each message.
      await context.readerSelector?.load()
      await this.#loadPending(pending, payloads, context, batch, failures)
    }
    return this.#deserializeBatch(payloads, batch, failures, context, keepsFailures)
  }

  #parseHeader(bytes: Uint8Array, headers: MessageHeaders | null | undefined, context: ReadContext): FrameHeader {
    return this.#readers.parseHeader(bytes, headers, context.payloadType as KeyOrValue, this.#header)
  }

  #createContext(options: CallOptions): ReadContext {
    if (options === undefined || options === null) return DEFAULT_CONTEXT
    // Unknown properties are allowed, so that a Kafka message can be passed as the options.
    if ((options as { AVRO?: unknown }).AVRO !== undefined)
      throw new UserError("Unknown option 'AVRO': pass readerSchema as a top-level option")
    const input = options.readerSchema ?? undefined
    const readerSelector = input === undefined ? undefined : this.#readers.readerSchemas.getSelector(input)
    return { payloadType: getPayloadType(options), topic: options.topic, readerSelector }
  }

  /** Returns undefined only if `canWait` is true. */
  #findDeserializer(bytes: Uint8Array, options: DecodeOptions | undefined, canWait: boolean): Deserializer | undefined {
    try {
      const context = this.#createContext(options)
      if (options?.headers === undefined && context.readerSelector === undefined) {
        const recent = this.#readers
          .getRecentFrame(context.payloadType, canWait)
          ?.findDeserializer(bytes, context.topic)
        if (recent !== undefined) return recent
      }
      const header = this.#parseHeader(bytes, options?.headers, context)
      const { id } = header
      const deserializer = this.#readers.getCached(bytes, header, context, canWait)
      if (deserializer === undefined && !canWait) throw this.#readers.createNotLoadedError(id, context)
      return deserializer
    } catch (error) {
      throw this.#readers.recordFailure(error, options?.topic, getPayloadType(options))
    }
  }

  async #loadAndDecode(bytes: Uint8Array, options: DecodeOptions | undefined): Promise<unknown> {
    const context = this.#createContext(options)
    const header = this.#parseHeader(bytes, options?.headers, context).copy()
    let deserializer: Deserializer
    try {
      deserializer = await this.#readers.load(bytes, header, context)
    } catch (error) {
      throw this.#readers.recordFailure(error, context.topic, context.payloadType)
    }
    return deserializeOrLoad(deserializer, bytes, context.topic)
  }

  async #loadPending(
    pending: PendingMessages,
    payloads: readonly Payload[],
    context: ReadContext,
    batch: DeserializerBatch,
    failures: Map<number, unknown>,
  ): Promise<void> {
    const readers = this.#readers
    await mapConcurrently([...pending], async ([id, messages]) => {
      let loadFailure: { error: unknown } | undefined
      const resolved = await readers.loadSchema(id, context).catch((error) => {
        loadFailure = { error }
      })
      for (const { header, index } of messages) {
        const bytes = payloads[index] as Uint8Array
        try {
          if (loadFailure !== undefined || !resolved) throw loadFailure?.error
          const deserializer =
            readers.getCached(bytes, header, context, true) ??
            (await readers.loadDeserializer(resolved, bytes, header, context))
          batch.setDeserializer(index, deserializer)
        } catch (error) {
          // After an outage, the remaining messages do not each wait for their own retries.
          if ((error as SchemawireError | undefined)?.canRetry) loadFailure = { error }
          failures.set(index, copyWithIndex(error, index))
        }
      }
    })
  }

  /** `failures` holds the errors of the messages that have no deserializer. */
  #deserializeBatch(
    payloads: readonly Payload[],
    batch: DeserializerBatch,
    failures: Map<number, unknown>,
    { topic, payloadType }: ReadContext,
    keepsFailures: boolean,
  ): unknown[] | Promise<unknown[]> {
    const failedIndexes = failures.size === 0 ? [] : [...failures.keys()].sort((first, second) => first - second)
    // The messages before the first failed one are decoded, because one of them may fail too.
    if (!keepsFailures && failures.size > 0) batch.removeFrom(failedIndexes[0])
    const results = new Array<unknown>(payloads.length)
    for (let index = 0; index < payloads.length; index++) results[index] = null
    const handleError = (error: unknown, index: number) => {
      if (error instanceof Error) Reflect.set(error, 'index', index)
      if (!keepsFailures) throw error
      return new DecodeFailure(error as SchemawireError, payloads[index] as Uint8Array, index)
    }
    const traceLimit = keepsFailures ? setStackTraceLimit(0) : 0
    let pendingLoad: Promise<void> | undefined
    try {
      pendingLoad = batch.deserializeAll(payloads, results, topic, handleError)
    } finally {
      if (keepsFailures) setStackTraceLimit(traceLimit)
    }
    const addFailures = () => {
      for (const index of failedIndexes)
        results[index] = handleError(this.#readers.recordFailure(failures.get(index), topic, payloadType), index)
      return results
    }
    return pendingLoad === undefined ? addFailures() : pendingLoad.then(addFailures)
  }
}

/** Returns the value of `bytes`, or a promise of that value if a data key must be checked first. */
function deserializeOrLoad(deserializer: Deserializer, bytes: Uint8Array, topic: string | undefined): unknown {
  const value = deserializer.tryDeserialize(bytes, topic)
  return value === NEEDS_LOAD ? deserializer.loadAndDeserialize(Buffer.from(bytes), topic) : value
}

/** Sets `Error.stackTraceLimit` and returns the previous value. Stack traces are most of the cost of a kept failure. */
function setStackTraceLimit(limit: number): number {
  const previousLimit = Error.stackTraceLimit
  Reflect.set(Error, 'stackTraceLimit', limit)
  return previousLimit
}

function getPayloadType(options: CallOptions): KeyOrValue {
  return options?.isKey === true ? 'key' : 'value'
}
