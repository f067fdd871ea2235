import type { PayloadType } from '../../common/errors.js'
import { RuleError } from '../../common/rules.js'
import type { SchemaId } from '../../common/schema.js'
import { Deserializer } from '../../serde/deserializer.js'
import type { KeyOrValue } from '../../serde/frame.js'
import type { HeaderName } from '../../serde/headers.js'
import type { DeferredResult } from '../../serde/rules/deferred-result.js'
import type { RuleDeserializer } from '../../serde/rules/deserializer.js'
import { isRuleDeserializer } from '../../serde/rules/factory.js'
import { type DecodeStrategy, DeferredError } from '../records/decode-strategy.js'
import type { RecordDeserializer } from '../records/record-deserializer.js'
import { LoadGroup, SchemaLoader } from '../records/schema-loader.js'
import type {
  BeforeDeserialization,
  ConsumedMessage,
  ConsumedMetadata,
  Deserializers,
  HookCallback,
} from '../records/types.js'
import { formatPartitionKey, getCurrentStream, hasSameCodecs, isDelayedHookCall } from './client-events.js'
import { createMetadata, setMessageTypeMetadata, setSchemaMetadata } from './metadata.js'
import { PayloadChunk } from './payload-chunk.js'
import { findFetch, type StreamState } from './stream-state.js'

// The hook stores what it has found on the record. Some client versions pass a shallow copy of the record to the
// deserializers, so a WeakMap would not work.
const KEY_CHUNK = Symbol('schemawire.keyChunk')
const KEY_INDEX = Symbol('schemawire.keyIndex')
const VALUE_CHUNK = Symbol('schemawire.valueChunk')
const VALUE_INDEX = Symbol('schemawire.valueIndex')
const HEADER_STRATEGIES = Symbol('schemawire.headers')
const KEY_RESULT = Symbol('schemawire.keyResult')
const VALUE_RESULT = Symbol('schemawire.valueResult')
const STREAM_STATE = Symbol('schemawire.streamState')

interface HookedMessage extends ConsumedMessage {
  key?: Buffer | null
  /** Null for a key with no frame, which is the most common kind. */
  [KEY_CHUNK]?: PayloadChunk | null
  [KEY_INDEX]?: number
  [VALUE_CHUNK]?: PayloadChunk
  [VALUE_INDEX]?: number
  [HEADER_STRATEGIES]?: Map<Buffer, DecodeStrategy>
  [KEY_RESULT]?: DeferredResult
  [VALUE_RESULT]?: DeferredResult
  [STREAM_STATE]?: StreamState
}

/** The hook and the deserializers of a @platformatic/kafka consumer. */
export class ConsumerHooks {
  readonly #records: RecordDeserializer
  readonly #idHeaderNames: readonly HeaderName[]
  /** For hook calls that belong to no known stream. */
  #defaultLoader: SchemaLoader | undefined
  /** The chunks that the next payloads are added to. The deserializers clear them, so that no payload is retained. */
  #keyChunk: PayloadChunk | undefined
  #valueChunk: PayloadChunk | undefined

  constructor(records: RecordDeserializer) {
    this.#records = records
    const { key, value } = records.serde.frame.headerNames
    this.#idHeaderNames = [...key, ...value]
  }

  /** Never passes an error to `callback`, which would discard the whole fetch. The record's deserializer throws it. */
  readonly beforeDeserialization: BeforeDeserialization = (payload, payloadType, message, callback) => {
    // Finding the fetch starts the filtering of its duplicates.
    if (isDelayedHookCall(message)) findFetch(message)
    if (payload === null || payload === undefined || this.#storeCommonStrategy(payload, payloadType, message))
      callback(null)
    else this.#findStrategy(payload, payloadType, message, callback)
  }

  readonly deserializers: Deserializers<unknown, unknown, unknown, unknown> = {
    key: (data, headers, message?: HookedMessage) => {
      if (data === undefined || data === null) return null
      const chunk = message?.[KEY_CHUNK]
      if (message === undefined || chunk === undefined)
        return this.#deserializeWithoutHook(data, 'key', headers, message)
      // If the key fails, the client may deliver the record without calling the value's deserializer.
      setRecordMetadata(message)
      if (chunk === null) {
        return data === message.key
          ? this.#records.deserialize('unframed', data, 'key', message.topic)
          : this.#deserializeWithoutHook(data, 'key', headers, message)
      }
      this.#keyChunk = undefined
      return this.#deserializePayload(data, 'key', chunk, message[KEY_INDEX] as number, message)
    },
    value: (data, headers, message?: HookedMessage) => {
      if (data === undefined || data === null) return null
      const chunk = message?.[VALUE_CHUNK]
      if (message === undefined || chunk === undefined)
        return this.#deserializeWithoutHook(data, 'value', headers, message)
      if ((message.metadata as ConsumedMetadata | undefined)?.lengths?.value === undefined) setRecordMetadata(message)
      this.#valueChunk = undefined
      return this.#deserializePayload(data, 'value', chunk, message[VALUE_INDEX] as number, message)
    },
    headerKey: (data, message) => this.#deserializeHeader(data, 'headerKey', message),
    headerValue: (data, message) => this.#deserializeHeader(data, 'headerValue', message),
  }

  /** Returns true for a payload that needs no lookup. V8 inlines this method into the hook. */
  #storeCommonStrategy(payload: Buffer, payloadType: PayloadType, message: HookedMessage): boolean {
    const records = this.#records
    if (payloadType === 'value') {
      const deserializer = records.findRecentValue(payload, message.headers, message.topic)
      if (deserializer !== undefined) this.#storeValue(deserializer, payload, records.recentValueId, message)
      return deserializer !== undefined
    }
    if (payloadType !== 'key') return !records.isFramed(payloadType) || this.#isIdHeader(payload, message)
    if (!records.isUnframedKey(payload, message.headers)) return false
    message[KEY_CHUNK] = null
    return true
  }

  #findStrategy(payload: Buffer, payloadType: PayloadType, message: HookedMessage, callback: HookCallback): void {
    const strategy = this.#records.getStrategy(payload, payloadType, message)
    if (strategy === undefined || (strategy instanceof DeferredError && strategy.isRegistryFault))
      this.#resolveStrategy(payload, payloadType, message, callback, undefined)
    else this.#finishHook(strategy, payload, payloadType, message, callback, false)
  }

  /** The slow path of the hook. `previousLoads` is set after a wait. */
  #resolveStrategy(
    payload: Buffer,
    payloadType: PayloadType,
    message: HookedMessage,
    callback: HookCallback,
    previousLoads: LoadGroup | undefined,
  ): void {
    const records = this.#records
    const fetch = findFetch(message)
    const loads = previousLoads ?? fetch?.getLoads(records) ?? this.#createLoadGroup()
    const strategy = loads.resolveStrategy(payload, payloadType, message, true)
    if (strategy instanceof Promise) {
      const resumeHook = () => this.#resolveStrategy(payload, payloadType, message, callback, loads)
      if (fetch !== undefined) fetch.streamState.holdFetch(fetch, strategy, resumeHook)
      // `nextTick` keeps an exception of the caller from becoming a rejection.
      else void strategy.then(() => process.nextTick(resumeHook))
    } else if (fetch && strategy instanceof DeferredError && strategy.isRegistryFault && !records.hasOutageDeadline) {
      // The record may be valid, so `onDeserializationError` must not be able to skip it.
      fetch.streamState.stream.destroy(
        records.serde.metrics.recordFailure('decode', strategy.error, message.topic, payloadType),
      )
    } else this.#finishHook(strategy, payload, payloadType, message, callback, true)
  }

  /** `hasCheckedKeys` is true if the data keys of `payload` are loaded, or have failed to load. */
  #finishHook(
    strategy: DecodeStrategy,
    payload: Buffer,
    payloadType: PayloadType,
    message: HookedMessage,
    callback: HookCallback,
    hasCheckedKeys: boolean,
  ): void {
    this.#storeStrategy(strategy, payload, payloadType, message)
    if (!(strategy instanceof Deserializer && isRuleDeserializer(strategy) && strategy.mayWait)) callback(null)
    // The client does not deserialize the value after a key that failed, unless a wrapper catches the error.
    else if (payloadType === 'key' || (payloadType === 'value' && message[KEY_RESULT]?.failure === undefined))
      this.#decodeInHook(strategy, payload, payloadType, message, callback, hasCheckedKeys)
    else if (hasCheckedKeys) callback(null)
    else this.#resolveStrategy(payload, payloadType, message, callback, undefined)
  }

  /**
   * Decodes a key or value for its deserializer. The client's deserializers and its error handler are synchronous, so
   * only the hook can wait for a data key, or for `onDeadLetter`.
   */
  #decodeInHook(
    deserializer: RuleDeserializer,
    payload: Buffer,
    payloadType: KeyOrValue,
    message: HookedMessage,
    callback: HookCallback,
    hasCheckedKeys: boolean,
  ): void {
    const { topic, partition } = message
    // A user's function that wraps the hook or a deserializer may modify or replace the payload.
    const isStable = getCurrentStream()?.hook === this.beforeDeserialization && this.#isUnwrapped()
    const decodePayload = () =>
      deserializer.deserializeDeferred(isStable ? payload : Buffer.from(payload), topic, !hasCheckedKeys)
    // The user's code must run once for each record, and not for a record that the client skips.
    const fetch = deserializer.callsUserCode ? findFetch(message) : undefined
    if (fetch !== undefined && !isStable) {
      const { streamState } = fetch
      const { pendingDeadLetters } = streamState
      message[STREAM_STATE] = streamState
      // Without this wait, a stream that skips every record would start an unbounded number of dead letters.
      if (pendingDeadLetters !== undefined) {
        streamState.holdFetch(fetch, pendingDeadLetters, () =>
          this.#decodeInHook(deserializer, payload, payloadType, message, callback, hasCheckedKeys),
        )
        return
      }
      // Only a data key is a reason to run rules on bytes that the deserializer may never receive.
      if (!deserializer.hasEncryption) {
        callback(null)
        return
      }
    }
    let result: DeferredResult | undefined
    let pendingDeadLetter: Promise<void> | undefined
    if (fetch === undefined) result = decodePayload()
    else {
      const { ruleResults } = fetch.streamState
      const offset = fetch.getOffset(message)
      if (offset === undefined || !ruleResults.isPending(formatPartitionKey(topic, partition), offset)) {
        callback(null)
        return
      }
      const entry = ruleResults.getOrDecode(message, offset, payloadType, isStable, decodePayload)
      result = entry?.result
      pendingDeadLetter = entry?.pendingDeadLetter
    }
    if (payloadType === 'key') message[KEY_RESULT] = result
    else message[VALUE_RESULT] = result
    if (result === undefined) this.#resolveStrategy(payload, payloadType, message, callback, undefined)
    else if (pendingDeadLetter === undefined) callback(null)
    else fetch?.streamState.holdFetch(fetch, pendingDeadLetter, () => callback(null))
  }

  #createLoadGroup(): LoadGroup {
    this.#defaultLoader ??= new SchemaLoader(this.#records)
    return new LoadGroup(this.#defaultLoader)
  }

  /** Call this directly after `strategy` was resolved, because it reads `schemaId`. */
  #storeStrategy(strategy: DecodeStrategy, payload: Buffer, payloadType: PayloadType, message: HookedMessage): void {
    const schemaId = strategy === 'bytes' ? undefined : this.#records.schemaId
    if (payloadType === 'value') this.#storeValue(strategy, payload, schemaId, message)
    else if (payloadType === 'key' && strategy === 'unframed') message[KEY_CHUNK] = null
    else if (payloadType === 'key') {
      const chunk = this.#keyChunk ?? new PayloadChunk()
      message[KEY_CHUNK] = chunk
      message[KEY_INDEX] = chunk.addPayload(payload, strategy, schemaId, this.#isUnwrapped())
      this.#keyChunk = chunk.isFull ? undefined : chunk
    } else {
      message[HEADER_STRATEGIES] ??= new Map()
      message[HEADER_STRATEGIES].set(payload, strategy)
    }
  }

  #storeValue(strategy: DecodeStrategy, payload: Buffer, schemaId: SchemaId | undefined, message: HookedMessage): void {
    const chunk = this.#valueChunk ?? new PayloadChunk()
    message[VALUE_CHUNK] = chunk
    message[VALUE_INDEX] = chunk.addPayload(payload, strategy, schemaId, this.#isUnwrapped())
    this.#valueChunk = chunk.isFull ? undefined : chunk
  }

  #isUnwrapped(): boolean {
    return hasSameCodecs(getCurrentStream()?.deserializers, this.deserializers)
  }

  #deserializePayload(
    data: Buffer,
    payloadType: KeyOrValue,
    chunk: PayloadChunk,
    index: number,
    message: HookedMessage,
  ): unknown {
    const strategy = chunk.strategies[index]
    if (strategy instanceof Deserializer) {
      const value = chunk.takeValue(index, data)
      if (value !== undefined) {
        strategy.commitValue(value)
        setMessageTypeMetadata(message, payloadType, strategy.getMessageType(data))
        return value
      }
    }
    if (!chunk.mayHaveChanged(index, data)) return this.#deserializeWithStrategy(strategy, data, payloadType, message)
    return this.#deserializeUnverified(data, payloadType, chunk, index, message)
  }

  /** For a payload that a user's function may have changed since the hook chose its strategy. */
  #deserializeUnverified(
    data: Buffer,
    payloadType: KeyOrValue,
    chunk: PayloadChunk,
    index: number,
    message: HookedMessage,
  ): unknown {
    const records = this.#records
    let strategy = chunk.strategies[index]
    const isReplaced = data !== chunk.payloads[index] && !data.equals(chunk.payloads[index])
    // The hook stores no id for a binary payload that starts like a frame.
    const hasOtherId =
      strategy === 'bytes'
        ? isReplaced
        : records.findSchemaId(data, payloadType, message.headers) !== chunk.schemaIds[index]
    if (hasOtherId) return this.#deserializeWithoutHook(data, payloadType, undefined, message)
    // The Protobuf message type and the compression also select the deserializer.
    if (isReplaced) strategy = records.getStrategy(data, payloadType, message, false) ?? strategy
    return this.#deserializeWithStrategy(strategy, data, payloadType, message)
  }

  #deserializeWithStrategy(
    strategy: DecodeStrategy,
    data: Buffer,
    payloadType: KeyOrValue,
    message: HookedMessage,
  ): unknown {
    if (!(strategy instanceof Deserializer))
      return this.#records.deserialize(strategy, data, payloadType, message.topic)
    try {
      const result = payloadType === 'key' ? message[KEY_RESULT] : message[VALUE_RESULT]
      const value = result?.isAvailableFor(data) ? result.takeValue() : strategy.deserialize(data, message.topic)
      setMessageTypeMetadata(message, payloadType, strategy.getMessageType(data))
      return value
    } catch (error) {
      holdForDeadLetter(error, message)
      throw error
    }
  }

  #deserializeWithoutHook(
    data: Buffer,
    payloadType: KeyOrValue,
    headers: Map<unknown, unknown> | undefined,
    message: HookedMessage | undefined,
  ): unknown {
    const records = this.#records
    const strategy = records.getLoadedStrategy(data, payloadType, message ?? ({ headers } as unknown as HookedMessage))
    if (message === undefined) return records.deserialize(strategy, data, payloadType, undefined)
    setSchemaMetadata(message, payloadType, strategy === 'bytes' ? undefined : records.schemaId, data.length)
    return this.#deserializeWithStrategy(strategy, data, payloadType, message)
  }

  #deserializeHeader(data: Buffer | undefined, payloadType: PayloadType, message: HookedMessage | undefined): unknown {
    if (data === undefined || data === null) return null
    const records = this.#records
    if (!records.isFramed(payloadType) && records.unframed.getFormat(payloadType) === undefined)
      return records.unframed.decodePayload(data, payloadType)
    if (message !== undefined && this.#isIdHeader(data, message))
      return payloadType === 'headerKey' ? data.toString() : data
    const strategy = message?.[HEADER_STRATEGIES]?.get(data) ?? records.getLoadedStrategy(data, payloadType, message)
    try {
      return records.deserialize(strategy, data, payloadType, message?.topic)
    } catch (error) {
      // The client may deliver the record without calling any other deserializer.
      if (message !== undefined) {
        setRecordMetadata(message)
        holdForDeadLetter(error, message)
      }
      throw error
    }
  }

  /** Whether `payload` is the name or the value of a schema id header of `message`. */
  #isIdHeader(payload: Buffer, message: HookedMessage): boolean {
    if (payload.length === 0) return false
    const header = message.headers?.find(([name, value]) => name === payload || value === payload)
    return header !== undefined && this.#idHeaderNames.some((name) => name.matches(header[0]))
  }
}

/** Keeps the stream of `message` from passing the record before the dead letter of `error`, if any, is stored. */
function holdForDeadLetter(error: unknown, message: HookedMessage): void {
  if (error instanceof RuleError) (message[STREAM_STATE] ?? findFetch(message)?.streamState)?.holdForDeadLetter(error)
}

/**
 * Sets the sizes and schema ids that the hook has found in `message.metadata`. The deserializers call this, because
 * objects that the hook created would live as long as the whole fetch, and the garbage collector would copy them.
 */
function setRecordMetadata(message: HookedMessage): void {
  const keyChunk = message[KEY_CHUNK]
  const valueChunk = message[VALUE_CHUNK]
  const valueIndex = message[VALUE_INDEX] as number
  const keyLength = keyChunk === undefined ? undefined : message.key?.length
  const valueLength = valueChunk?.payloads[valueIndex].length
  const keyId = keyChunk?.schemaIds[message[KEY_INDEX] as number]
  const valueId = valueChunk?.schemaIds[valueIndex]
  if (message.metadata === undefined && keyId === undefined && valueId !== undefined) {
    message.metadata = createMetadata(keyLength, valueLength as number, valueId)
    return
  }
  if (keyLength !== undefined) setSchemaMetadata(message, 'key', keyId, keyLength)
  if (valueLength !== undefined) setSchemaMetadata(message, 'value', valueId, valueLength)
}
