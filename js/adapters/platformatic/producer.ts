import { type PayloadType, SchemaNotLoadedError, UserError } from '../../common/errors.js'
import type { KeyOrValue } from '../../serde/frame.js'
import type { HeaderName } from '../../serde/headers.js'
import { getByPayloadType } from '../records/payload-types.js'
import type { EncodeStrategy, OutgoingMessage, RecordSerializer } from '../records/record-serializer.js'
import type {
  BeforeSerialization,
  HookCallback,
  ProducedMessage,
  ProducedMetadata,
  Serializers,
} from '../records/types.js'
import { toBuffer } from '../records/unframed.js'
import { getCurrentSerializers, hasSameCodecs } from './client-events.js'
import { EncodeAhead } from './encode-ahead.js'
import { HeaderOverrides } from './header-overrides.js'
import { SelectedStrategies } from './selected-strategies.js'
import { SendQueue } from './send-queue.js'
import { SendSnapshot } from './send-snapshot.js'

type HeaderPayloadType = 'headerKey' | 'headerValue'

/** The hook and the serializers of a @platformatic/kafka producer. */
export class ProducerHooks {
  readonly #records: RecordSerializer
  readonly #overrides = new HeaderOverrides()
  readonly #encodeAhead = new EncodeAhead()
  readonly #queue = new SendQueue((options) => new SendSnapshot(options, this, this.#overrides))
  /** Keyed by `message.metadata`, which is the only part of the message that a header serializer receives. */
  readonly #headerStrategies = new WeakMap<object, Partial<Record<HeaderPayloadType, EncodeStrategy>>>()
  readonly #idHeaderNames: readonly HeaderName[]
  /** The client serializes a header's name directly before its value, which is the only link between the two. */
  #isInIdHeader = false

  constructor(records: RecordSerializer) {
    this.#records = records
    const { key, value } = records.serde.frame.headerNames
    this.#idHeaderNames = [...key, ...value]
  }

  readonly beforeSerialization: BeforeSerialization = (payload, payloadType, message, callback) => {
    const { topic } = message
    try {
      const isNull = payload === null || payload === undefined
      const strategy = isNull ? 'unframed' : this.#records.getStrategy(payload, payloadType, message, topic)
      if (strategy === undefined) {
        this.#loadStrategy(payload, payloadType, message, callback)
        return
      }
      this.#storeStrategy(strategy, payloadType, message)
    } catch (error) {
      callback(this.#recordFailure(error, payloadType, topic))
      return
    }
    if (payloadType === 'value' && this.#queue.mustWait(topic))
      this.#queue.waitForOutcome(topic, Promise.resolve(null), callback)
    else callback(null)
  }

  readonly serializers: Serializers<unknown, unknown, unknown, unknown> = {
    key: (data, headers, message) => this.#serializePayload(data, 'key', headers, message),
    value: (data, headers, message) => {
      // The client has already read the headers.
      if (message !== undefined) this.#overrides.releaseOverride(message)
      return this.#serializePayload(data, 'value', headers, message)
    },
    headerKey: (data, metadata) => {
      this.#isInIdHeader = this.#isIdHeaderName(data)
      return this.#serializeHeader(data, 'headerKey', metadata)
    },
    headerValue: (data, metadata) => {
      const bytes = this.#serializeHeader(data, 'headerValue', metadata)
      this.#isInIdHeader = false
      return bytes
    },
  }

  #loadStrategy(payload: unknown, payloadType: PayloadType, message: ProducedMessage, callback: HookCallback): void {
    const { topic } = message
    let strategy: EncodeStrategy
    const outcome = this.#records.loadStrategy(payload, payloadType, message, topic).then(
      (loaded) => {
        strategy = loaded
        return null
      },
      (error) => this.#recordFailure(error, payloadType, topic),
    )
    // The strategy is stored in this callback, where `message` has its captured state.
    this.#queue.waitForOutcome(topic, outcome, (loadError) => {
      let error = loadError
      try {
        if (error === null) this.#storeStrategy(strategy, payloadType, message)
      } catch (thrown) {
        error = this.#recordFailure(thrown, payloadType, topic)
      }
      callback(error)
    })
  }

  #storeStrategy(strategy: EncodeStrategy, payloadType: PayloadType, message: ProducedMessage): void {
    if (payloadType === 'value' || payloadType === 'key') {
      SelectedStrategies.setStrategy(message, this, payloadType, strategy)
      if (payloadType === 'key') return
      // The headers for the key and the value change together, so that a failure in between leaves nothing to undo.
      const keyStrategy = SelectedStrategies.getStrategy(message, this, 'key') ?? 'unframed'
      const headers = this.#records.getHeaders(message, keyStrategy, strategy)
      if (headers !== message.headers) this.#overrides.applyOverride(message, { headers, useCount: 1 })
      else this.#overrides.retainOverride(message)
      if (!hasSameCodecs(getCurrentSerializers(), this.serializers)) this.#encodeAhead.discardValues()
      else if (typeof strategy !== 'string') this.#encodeAhead.addValue(message.value, strategy)
    } else if (typeof strategy !== 'string') {
      const metadata = message.metadata as object
      this.#headerStrategies.set(metadata, { ...this.#headerStrategies.get(metadata), [payloadType]: strategy })
    }
  }

  #serializePayload(
    data: unknown,
    payloadType: KeyOrValue,
    headers: Map<unknown, unknown> | undefined,
    message: ProducedMessage | undefined,
  ): Buffer | undefined {
    if (data === null || data === undefined) return undefined
    const topic = message?.topic
    const strategy =
      message === undefined
        ? 'unframed'
        : (SelectedStrategies.getStrategy(message, this, payloadType) ??
          this.#getLoadedStrategy(data, payloadType, message, topic))
    // Only values are checked for their header, because the client also serializes keys with no hook, to choose partitions.
    if (payloadType === 'value' && typeof strategy !== 'string') {
      if (strategy.headers !== undefined) this.#assertIdHeaders(strategy.headers, headers, topic)
      const frame = this.#encodeAhead.takeFrame(data, strategy)
      if (frame !== undefined) return strategy.commitFrame(frame)
    }
    return this.#records.serialize(strategy, data, payloadType, topic) ?? undefined
  }

  #serializeHeader(data: unknown, payloadType: HeaderPayloadType, metadata: unknown): Buffer | undefined {
    if (data === null || data === undefined) return undefined
    if (this.#isInIdHeader) return ArrayBuffer.isView(data) ? toBuffer(data) : Buffer.from(String(data))
    const id = getByPayloadType((metadata as ProducedMetadata | null | undefined)?.schemas, payloadType)
    const strategy =
      id === undefined
        ? 'unframed'
        : (this.#headerStrategies.get(metadata as object)?.[payloadType] ??
          this.#getLoadedStrategy(data, payloadType, { metadata }, undefined))
    return this.#records.serialize(strategy, data, payloadType, undefined) ?? undefined
  }

  /** Selects the strategy of a payload whose hook has not run. */
  #getLoadedStrategy(
    data: unknown,
    payloadType: PayloadType,
    message: OutgoingMessage,
    topic: string | undefined,
  ): EncodeStrategy {
    try {
      const strategy = this.#records.getStrategy(data, payloadType, message, topic, false)
      if (strategy !== undefined) return strategy
      throw new SchemaNotLoadedError(
        `The schema of this ${payloadType} is not loaded: preload the schema, use the beforeSerialization hook, or set unframed.${payloadType} to write no schema`,
      )
    } catch (error) {
      throw this.#recordFailure(error, payloadType, topic)
    }
  }

  /** A body that is sent without its schema id header could never be read. */
  #assertIdHeaders(
    expected: Record<string, Buffer>,
    headers: Map<unknown, unknown> | undefined,
    topic: string | undefined,
  ): void {
    for (const name in expected) {
      if (headers?.get(name) === expected[name]) continue
      const message = `The ${name} header is missing: use the beforeSerialization hook, and give each registry its own message objects`
      throw this.#recordFailure(new UserError(message), 'value', topic)
    }
  }

  #isIdHeaderName(name: unknown): boolean {
    const names = this.#idHeaderNames
    for (let index = 0; index < names.length; index++) if (names[index].matches(name)) return true
    return false
  }

  #recordFailure(thrown: unknown, payloadType: PayloadType, topic: string | undefined): Error {
    // A user's function can throw undefined, which the client would take for success.
    const error =
      thrown instanceof Error ? thrown : new UserError(`Cannot serialize the ${payloadType}`, { cause: thrown })
    return this.#records.recordFailure(error, topic, payloadType)
  }
}
