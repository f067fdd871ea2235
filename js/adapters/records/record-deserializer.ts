import { DecodeError, NetworkError, type PayloadType, SchemawireError, UserError } from '../../common/errors.js'
import { isNotFound } from '../../common/not-found.js'
import { RuleError } from '../../common/rules.js'
import type { SchemaId } from '../../common/schema.js'
import type { SerdeContext } from '../../serde/context.js'
import { Deserializer } from '../../serde/deserializer.js'
import { FrameHeader, type KeyOrValue, readSchemaId } from '../../serde/frame.js'
import { type HeaderName, hasAnyHeader, type MessageHeaders } from '../../serde/headers.js'
import type { ResolvedSchema } from '../../serde/loaded-schema.js'
import type { RegistryOptions } from '../../serde/options.js'
import { isOutage, OutageRetry } from '../../serde/outage-retry.js'
import type { ReadContext, ReaderResolver } from '../../serde/reader-resolver.js'
import { type DecodeStrategy, DeferredError, type IncomingMessage, type LoadResult } from './decode-strategy.js'
import { FailedLoads, formatLoadKey } from './failed-loads.js'
import { getByPayloadType } from './payload-types.js'
import type { UnframedCodec } from './unframed.js'

const DEFAULT_OUTAGE_TIMEOUT_MS = 300_000

export type ConsumerOptions = Pick<RegistryOptions, 'framed' | 'outageTimeout'> & { retries?: number }

/** Chooses how to read each payload that a Kafka client has fetched, and reads it. */
export class RecordDeserializer {
  readonly serde: SerdeContext
  readonly unframed: UnframedCodec
  /** Whether the user has set a deadline, by `outageTimeout` or `retries`, after which held records are reported. */
  readonly hasOutageDeadline: boolean
  /** The schema id of the payload that was last passed to `getStrategy`. Undefined if the payload has none. */
  schemaId: SchemaId | undefined
  readonly #readers: ReaderResolver
  readonly #retry: OutageRetry
  readonly #unknownIdTimeoutMs: number
  readonly #framed: Record<PayloadType, boolean>
  /** Whether the user's own `framed` option lists keys. */
  readonly #trustsKeyFrames: boolean
  readonly #valueHeaderNames: readonly HeaderName[]
  readonly #header = new FrameHeader()
  readonly #failedLoads = new FailedLoads()
  /** The topics whose keys use each schema. A 404 from a restarting registry cannot revoke an entry. */
  readonly #keyTopics = new WeakMap<ResolvedSchema, Set<string>>()

  constructor(readers: ReaderResolver, unframed: UnframedCodec, options: ConsumerOptions) {
    const { framed = ['key', 'value'], outageTimeout, retries } = options
    this.serde = readers.serde
    this.unframed = unframed
    this.hasOutageDeadline = (outageTimeout ?? retries) !== undefined
    this.#readers = readers
    const outageTimeoutMs = outageTimeout ?? (retries === undefined ? DEFAULT_OUTAGE_TIMEOUT_MS : 0)
    this.#retry = new OutageRetry(outageTimeoutMs, this.serde.metrics)
    this.#unknownIdTimeoutMs = readers.serde.unknownIdTimeoutMs
    this.#framed = {
      key: framed.includes('key'),
      value: framed.includes('value'),
      headerKey: framed.includes('headerKey'),
      headerValue: framed.includes('headerValue'),
    }
    this.#trustsKeyFrames = options.framed?.includes('key') === true
    this.#valueHeaderNames = this.serde.frame.headerNames.value
  }

  isFramed(payloadType: PayloadType): boolean {
    return getByPayloadType(this.#framed, payloadType) === true
  }

  /** A faster `getStrategy` for a value with the same topic and prefix as the previous one. Undefined for any other. */
  findRecentValue(bytes: Buffer, headers: MessageHeaders | undefined, topic: string): Deserializer | undefined {
    if (this.#framed.value === false || (headers && hasAnyHeader(headers, this.#valueHeaderNames))) return undefined
    return this.#readers.recentValue.findDeserializer(bytes, topic)
  }

  /** The schema id of the deserializer that `findRecentValue` has returned. */
  get recentValueId(): SchemaId {
    return this.#readers.recentValue.id
  }

  /** A faster `getStrategy` for a key with no schema id in its prefix or in `headers`, whose strategy is `'unframed'`. */
  isUnframedKey(bytes: Buffer, headers: MessageHeaders | undefined): boolean {
    const { frame } = this.serde
    return !frame.readPrefix(bytes, this.#header) && !(headers && hasAnyHeader(headers, frame.headerNames.key))
  }

  /**
   * Returns undefined if `loadStrategy` is needed. `canWait` is false for a caller that cannot load. Never throws.
   * Without `checksKeys`, which decrypts `bytes`, `tryDeserialize` of the result can return `NEEDS_LOAD`.
   */
  getStrategy(
    bytes: Buffer,
    payloadType: PayloadType,
    message: IncomingMessage | undefined,
    canWait = true,
    checksKeys = false,
  ): DecodeStrategy | undefined {
    this.schemaId = undefined
    if (!this.isFramed(payloadType)) return 'unframed'
    const { frame } = this.serde
    const isKeyOrValue = payloadType === 'value' || payloadType === 'key'
    const headers = isKeyOrValue ? message?.headers : undefined
    try {
      if (!headers || !frame.readHeaders(headers, payloadType as KeyOrValue, this.#header)) {
        if (isKeyOrValue) {
          const readers = this.#readers
          const recent =
            payloadType === 'key' ? readers.recentKey : canWait ? readers.recentValue : readers.recentSyncValue
          const deserializer = recent.findDeserializer(bytes, message?.topic)
          if (deserializer !== undefined) {
            this.schemaId = recent.id
            return deserializer
          }
        }
        if (!frame.readPrefix(bytes, this.#header))
          return payloadType === 'value' ? this.#getUnframedValueStrategy(bytes, message?.topic) : 'unframed'
      }
      return this.#getFramedStrategy(bytes, { payloadType, topic: message?.topic, message }, canWait, checksKeys)
    } catch (error) {
      return new DeferredError(error)
    }
  }

  /** `getStrategy` for a caller that cannot wait for a schema. */
  getLoadedStrategy(bytes: Buffer, payloadType: PayloadType, message: IncomingMessage | undefined): DecodeStrategy {
    return (
      this.getStrategy(bytes, payloadType, message, false) ??
      new DeferredError(this.#readers.createNotLoadedError(this.#header.id, { payloadType, topic: message?.topic }))
    )
  }

  /** Returns the schema id of `bytes`, or undefined if there is no valid one. Never throws. */
  findSchemaId(bytes: Buffer, payloadType: KeyOrValue, headers: MessageHeaders | undefined): SchemaId | undefined {
    try {
      const hasId =
        this.isFramed(payloadType) && readSchemaId(this.serde.frame, bytes, headers, payloadType, this.#header)
      return hasId ? this.#header.id : undefined
    } catch {
      return undefined
    }
  }

  /** Call this directly after `getStrategy` has returned undefined. It retries through an outage, and never rejects. */
  async loadStrategy(
    bytes: Buffer,
    payloadType: PayloadType,
    message: IncomingMessage,
    signal: AbortSignal,
  ): Promise<LoadResult> {
    const header = this.#header.copy()
    const { topic } = message
    const context = { payloadType, topic, message }
    const key = formatLoadKey(payloadType, topic, header.id)
    const needsKeyCheck = this.#needsKeyCheck(header, context)
    // Binary keys give a new id with almost every key, so one confirmation applies to the whole topic.
    const confirmationKey = needsKeyCheck ? formatLoadKey(payloadType, topic) : key
    const isConfirmed = this.#failedLoads.isConfirmed(confirmationKey)
    const readers = this.#readers
    /** Set once the payload is known to have this schema. A later 404 is not about the id. */
    let resolved: ResolvedSchema | undefined

    const attemptLoad = async (isRetry: boolean): Promise<DecodeStrategy> => {
      const schema = resolved ?? (await readers.loadSchema(header.id, context, isRetry || isConfirmed))
      if (needsKeyCheck && !this.#keyTopics.get(schema)?.has(topic)) {
        if (!(await readers.loadIsKeySchema(header, topic, isRetry))) return 'bytes'
        this.#addKeyTopic(schema, topic)
      }
      resolved = schema
      this.#failedLoads.setConfirmed(confirmationKey, false)
      const deserializer = await readers.loadDeserializer(resolved, bytes, header, context)
      if (deserializer.needsLoad(bytes)) await deserializer.load(bytes)
      return deserializer
    }

    let result: LoadResult
    try {
      const strategy = await this.#retry.retryWithBackoff(
        attemptLoad,
        isConfirmed ? 0 : this.#unknownIdTimeoutMs,
        signal,
      )
      result = { strategy, appliesToId: strategy === 'bytes' }
    } catch (error) {
      if (resolved !== undefined) {
        // A rule that cannot be compiled, or whose key cannot be unwrapped, fails every record alike.
        const isRegistryFault = isRequestError(error) || error instanceof RuleError
        result = { strategy: new DeferredError(error, isRegistryFault), appliesToId: isRegistryFault }
      } else if (isNotFound(error)) {
        this.#failedLoads.setConfirmed(confirmationKey, true)
        const mayBeBinary = payloadType !== 'value' && header.start > 0 && !this.#hasLocalSchema(context)
        result = { strategy: mayBeBinary ? 'bytes' : new DeferredError(error), appliesToId: true }
      } else {
        const isInvalidSchema = error instanceof SchemawireError && error.code === 'SCHEMAWIRE_INVALID_SCHEMA'
        result = { strategy: new DeferredError(error, !isInvalidSchema), appliesToId: true }
      }
    }
    if (result.appliesToId && !signal.aborted) this.#failedLoads.setFailure(key, result.strategy)
    return result
  }

  deserialize(strategy: DecodeStrategy, bytes: Buffer, payloadType: PayloadType, topic: string | undefined): unknown {
    if (strategy instanceof Deserializer) return strategy.deserialize(bytes, topic)
    try {
      if (strategy instanceof DeferredError) throw strategy.error
      // A user's own codec also reads the binary payloads that start like a frame.
      const isRaw = strategy === 'bytes' && typeof this.unframed.getFormat(payloadType) !== 'object'
      return isRaw ? bytes : this.unframed.decodePayload(bytes, payloadType)
    } catch (error) {
      throw this.#readers.recordFailure(error, topic, payloadType)
    }
  }

  /** Call this after a registration, so that the new id is fetched at once. */
  clearFailures(): void {
    this.#failedLoads.clearFailures()
  }

  /** Ends the retries of all consumers. */
  abortRetries(): void {
    this.#retry.abortRetries()
  }

  #getFramedStrategy(
    bytes: Buffer,
    context: ReadContext,
    canWait: boolean,
    checksKeys: boolean,
  ): DecodeStrategy | undefined {
    const header = this.#header
    const { id } = header
    this.schemaId = id
    const isOwnSchema = this.#needsKeyCheck(header, context) ? this.#isKeySchema(context, canWait) : true
    if (isOwnSchema === false) return 'bytes'
    const cached = isOwnSchema && this.#readers.getCached(bytes, header, context, canWait)
    const deserializer = checksKeys && cached?.needsLoad(bytes) ? undefined : cached
    // `protobufTypeMapper` may have called `getStrategy`.
    this.schemaId = id
    return deserializer ?? this.#failedLoads.getFailure(formatLoadKey(context.payloadType, context.topic, id))
  }

  #getUnframedValueStrategy(bytes: Buffer, topic: string | undefined): DecodeStrategy {
    if (this.unframed.getFormat('value') !== undefined || !this.#hasLocalSchema({ payloadType: 'value', topic }))
      return 'unframed'
    const message = `Topic '${topic}' is listed in the schemas option, but ${this.serde.frame.describeInvalidPrefix(bytes)}. Set unframed.value to read values with no schema`
    return new DeferredError(new DecodeError(message, { offset: 0 }))
  }

  /** A binary key can start like a frame by chance, so its schema must be tied to the keys of the topic. */
  #needsKeyCheck(header: FrameHeader, context: ReadContext): boolean {
    if (context.payloadType !== 'key' || header.start === 0 || context.topic === undefined) return false
    return !this.#trustsKeyFrames && !this.#hasLocalSchema(context)
  }

  /** Returns undefined if the registry must be asked. A caller that cannot wait gets the schemas that it has preloaded. */
  #isKeySchema(context: ReadContext, canWait: boolean): boolean | undefined {
    const topic = context.topic as string
    const resolved = this.#readers.getCachedSchema(this.#header.id, context, canWait)
    if (resolved === undefined) return undefined
    if (this.#keyTopics.get(resolved)?.has(topic)) return true
    const isKeySchema = this.#readers.isKeySchema(this.#header, topic)
    if (isKeySchema === true) this.#addKeyTopic(resolved, topic)
    return canWait ? isKeySchema : isKeySchema !== false
  }

  #addKeyTopic(resolved: ResolvedSchema, topic: string): void {
    this.#keyTopics.getOrInsertComputed(resolved, () => new Set()).add(topic)
  }

  #hasLocalSchema({ payloadType, topic }: ReadContext): boolean {
    if (topic === undefined || (payloadType !== 'value' && payloadType !== 'key')) return false
    return this.#readers.subjects.getTopicEntry(topic, payloadType === 'key').schema !== undefined
  }
}

/** Whether a request failed, such as one for a reader schema or a data key. */
function isRequestError(error: unknown): boolean {
  return isOutage(error) || error instanceof NetworkError || (error instanceof UserError && error.status !== undefined)
}
