import { Deserializer, DeserializerBatch, NEEDS_LOAD } from '../../serde/deserializer.js'
import type { KeyOrValue } from '../../serde/frame.js'
import { isOutage } from '../../serde/outage-retry.js'
import { type DecodeStrategy, DeferredError, type IncomingMessage } from '../records/decode-strategy.js'
import type { RecordDeserializer } from '../records/record-deserializer.js'
import type { LoadGroup } from '../records/schema-loader.js'
import { type CopyMessage, compileCopy } from './copy-message.js'
import { NO_METADATA, SharedMetadata } from './metadata.js'
import type { MessageMetadata, RawMessage } from './types.js'

/** A fetched message with its key and value decoded. */
export interface DecodedMessage extends Omit<RawMessage, 'key' | 'value'> {
  key: unknown
  value: unknown
  metadata: MessageMetadata
}

/** The reason that a message was not decoded. */
export interface RecordFailure {
  error: unknown
  payloadType: KeyOrValue
  /** True if the registry or a key service failed, in which case the record may be valid. */
  isRegistryFault: boolean
}

/** The state that all batches of one consumer share. */
export class ConsumerState {
  readonly records: RecordDeserializer
  readonly metadata = new SharedMetadata()
  #copyMessage: CopyMessage | undefined

  constructor(records: RecordDeserializer) {
    this.records = records
  }

  /** Handlers receive copies, because the client may deliver the same message object again. */
  getCopyFunction(sample: RawMessage): CopyMessage {
    this.#copyMessage ??= compileCopy(sample, ['key', 'value', 'metadata'], (message, key, value, metadata) => ({
      ...message,
      key,
      value,
      metadata,
    }))
    return this.#copyMessage
  }
}

/** Decodes the messages of one fetched batch. Resolving their strategies counts and publishes nothing. */
export class BatchDecoder {
  /** By message index. Undefined while no message has failed. */
  failures: Map<number, RecordFailure> | undefined
  /** The number of leading messages whose strategies are resolved. Only these can be decoded. */
  readyCount = 0
  readonly #state: ConsumerState
  readonly #records: RecordDeserializer
  readonly #topic: string
  readonly #messages: readonly RawMessage[]
  /** Undefined for a null payload. */
  readonly #keyStrategies: (DecodeStrategy | undefined)[]
  readonly #valueStrategies: (DecodeStrategy | undefined)[]
  readonly #context: IncomingMessage
  /** Whether resolving a strategy also loads the data keys of its payload, which costs a second decryption. */
  #checksKeys: boolean
  /** The last message that needed a data key, and its decoded record key, which may be `NEEDS_LOAD`. */
  #blockedMessage: { index: number; key: unknown } | undefined

  /** `isHeld` is true if the previous batch of the partition was returned to the client, to be fetched again. */
  constructor(state: ConsumerState, topic: string, messages: readonly RawMessage[], isHeld: boolean) {
    this.#checksKeys = isHeld
    this.#state = state
    this.#records = state.records
    this.#topic = topic
    this.#messages = messages
    this.#keyStrategies = new Array(messages.length)
    this.#valueStrategies = new Array(messages.length)
    this.#context = { topic, headers: undefined }
  }

  /** Advances `readyCount` up to the first message whose schema is not loaded. Returns true if there is none. */
  resolveCachedStrategies(): boolean {
    const messages = this.#messages
    const records = this.#records
    const checksKeys = this.#checksKeys
    let index = 0
    for (; index < messages.length; index++) {
      const message = messages[index]
      const { key, value } = message
      if (key !== null && key !== undefined) {
        const strategy = records.getStrategy(key, 'key', this.#getContext(message), true, checksKeys)
        if (strategy === undefined) break
        this.#keyStrategies[index] = strategy
      }
      if (value === null || value === undefined) continue
      const strategy =
        records.findRecentValue(value, message.headers, this.#topic) ??
        records.getStrategy(value, 'value', this.#getContext(message), true, checksKeys)
      if (strategy === undefined) break
      this.#valueStrategies[index] = strategy
    }
    this.readyCount = index
    return index === messages.length
  }

  /** Starts the loads for all remaining messages, so that they overlap. */
  startLoads(loads: LoadGroup): void {
    for (let index = this.readyCount; index < this.#messages.length; index++) {
      this.#resolvePayload(loads, index, 'key')
      this.#resolvePayload(loads, index, 'value')
    }
  }

  /** Advances `readyCount`. Returns the load that the next message waits for, or undefined if all messages are ready. */
  resolveStrategies(loads: LoadGroup): Promise<void> | undefined {
    for (; this.readyCount < this.#messages.length; this.readyCount++) {
      const load =
        this.#resolvePayload(loads, this.readyCount, 'key') ?? this.#resolvePayload(loads, this.readyCount, 'value')
      if (load !== undefined) return load
    }
    return undefined
  }

  /** Makes the messages from `index` on wait for their data keys. Call it after `decodeMessage` has returned undefined. */
  resetStrategies(index: number): void {
    this.#checksKeys = true
    this.readyCount = index
    this.#keyStrategies.fill(undefined, index)
    this.#valueStrategies.fill(undefined, index)
  }

  /**
   * Returns a decoded copy of one message, or undefined if a data key must be loaded. A payload that fails, and the
   * value after a failed key, stay bytes.
   */
  decodeMessage(index: number): DecodedMessage | undefined {
    const message = this.#messages[index]
    const blocked = this.#blockedMessage
    if (blocked !== undefined && !this.#checksKeys) return undefined
    const key =
      blocked?.index === index && blocked.key !== NEEDS_LOAD
        ? blocked.key
        : this.#decodePayload(index, 'key', this.#keyStrategies[index], message.key)
    const value =
      key === NEEDS_LOAD || this.failures?.has(index)
        ? message.value
        : this.#decodePayload(index, 'value', this.#valueStrategies[index], message.value)
    if (key === NEEDS_LOAD || value === NEEDS_LOAD) {
      this.#blockedMessage = { index, key }
      return undefined
    }
    const metadata = this.failures?.has(index)
      ? NO_METADATA
      : this.#state.metadata.getMetadata(this.#keyStrategies[index], this.#valueStrategies[index], message)
    return this.#state.getCopyFunction(message)(message, key, value, metadata) as DecodedMessage
  }

  /**
   * `decodeMessage` for the ready messages. Rules have side effects, so with rules it stops after the first failure,
   * which may keep the later messages from being delivered. It also stops before a message that needs a data key.
   */
  decodeLeadingMessages(): DecodedMessage[] {
    const count = this.readyCount
    if (count > 1 && !hasRules(this.#valueStrategies) && !hasRules(this.#keyStrategies)) return this.#decodeAll(count)
    const messages: DecodedMessage[] = []
    while (messages.length < count && this.failures === undefined) {
      const message = this.decodeMessage(messages.length)
      if (message === undefined) break
      messages.push(message)
    }
    return messages
  }

  /** Decodes the first `count` messages. The values that have a schema share one native call. */
  #decodeAll(count: number): DecodedMessage[] {
    const messages = this.#messages
    const keyStrategies = this.#keyStrategies
    const valueStrategies = this.#valueStrategies
    let keys: unknown[] | undefined
    // Each element is first the decoded value, and then the decoded message.
    const results = new Array<unknown>(count)
    const payloads = new Array<Buffer | null>(count)
    const batch = new DeserializerBatch(count)
    let lastDeserializer: Deserializer | undefined
    for (let index = 0; index < count; index++) {
      const { key, value } = messages[index]
      const strategy = valueStrategies[index]
      payloads[index] = value
      if (keyStrategies[index] !== undefined) {
        keys ??= new Array(count)
        keys[index] = this.#decodePayload(index, 'key', keyStrategies[index], key)
        if (this.failures?.has(index)) {
          results[index] = value
          continue
        }
      }
      if (strategy !== lastDeserializer && strategy instanceof Deserializer) lastDeserializer = strategy
      if (strategy !== undefined && strategy === lastDeserializer) batch.setDeserializer(index, strategy)
      else results[index] = this.#decodePayload(index, 'value', strategy, value)
    }
    batch.deserializeAll(payloads, results, this.#topic, (error, index) => {
      this.#addFailure(index, 'value', error, undefined)
      return payloads[index]
    })

    const { failures } = this
    const sharedMetadata = this.#state.metadata
    const copyMessage = this.#state.getCopyFunction(messages[0])
    for (let index = 0; index < count; index++) {
      const message = messages[index]
      const keyStrategy = keyStrategies[index]
      const metadata = failures?.has(index)
        ? NO_METADATA
        : sharedMetadata.getMetadata(keyStrategy, valueStrategies[index], message)
      results[index] = copyMessage(
        message,
        keyStrategy === undefined ? message.key : keys?.[index],
        results[index],
        metadata,
      )
    }
    return results as DecodedMessage[]
  }

  #resolvePayload(loads: LoadGroup, index: number, payloadType: KeyOrValue): Promise<void> | undefined {
    const message = this.#messages[index]
    const bytes = message[payloadType]
    const strategies = payloadType === 'key' ? this.#keyStrategies : this.#valueStrategies
    if (bytes === null || bytes === undefined || strategies[index] !== undefined) return undefined
    const strategy = loads.resolveStrategy(bytes, payloadType, this.#getContext(message), this.#checksKeys)
    if (strategy instanceof Promise) return strategy
    strategies[index] = strategy
    return undefined
  }

  /** Returns `bytes` if they are null or fail to decode, and `NEEDS_LOAD` if they need a data key. */
  #decodePayload(
    index: number,
    payloadType: KeyOrValue,
    strategy: DecodeStrategy | undefined,
    bytes: Buffer | null,
  ): unknown {
    if (strategy === undefined) return bytes
    try {
      return strategy instanceof Deserializer && !this.#checksKeys
        ? strategy.tryDeserialize(bytes as Buffer, this.#topic)
        : this.#records.deserialize(strategy, bytes as Buffer, payloadType, this.#topic)
    } catch (error) {
      this.#addFailure(index, payloadType, error, strategy)
      return bytes
    }
  }

  #addFailure(index: number, payloadType: KeyOrValue, error: unknown, strategy: DecodeStrategy | undefined): void {
    const isRegistryFault = strategy instanceof DeferredError ? strategy.isRegistryFault : isOutage(error)
    this.failures ??= new Map()
    this.failures.set(index, { error, payloadType, isRegistryFault })
  }

  #getContext(message: RawMessage): IncomingMessage {
    if (this.#records.serde.typeMapper !== undefined) return { topic: this.#topic, ...message }
    this.#context.headers = message.headers
    return this.#context
  }
}

function hasRules(strategies: readonly (DecodeStrategy | undefined)[]): boolean {
  let previous: DecodeStrategy | undefined
  for (let index = 0; index < strategies.length; index++) {
    const strategy = strategies[index]
    if (strategy !== previous && strategy instanceof Deserializer && strategy.hasRules) return true
    previous = strategy
  }
  return false
}
