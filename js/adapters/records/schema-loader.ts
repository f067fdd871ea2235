import type { PayloadType } from '../../common/errors.js'
import { type DecodeStrategy, DeferredError, type IncomingMessage, type LoadResult } from './decode-strategy.js'
import { formatLoadKey } from './failed-loads.js'
import type { RecordDeserializer } from './record-deserializer.js'

/** The load that one payload started. */
interface SchemaLoad {
  bytes: Buffer
  message: IncomingMessage
  /** Resolves once `result` is set. Never rejects. */
  promise: Promise<void>
  result?: LoadResult
}

/** Runs the schema loads of one consumer: at most one for each payload type, topic and schema id. */
export class SchemaLoader {
  readonly records: RecordDeserializer
  readonly #abortController = new AbortController()
  readonly #pendingLoads = new Map<string, SchemaLoad>()

  constructor(records: RecordDeserializer) {
    this.records = records
  }

  /** Call this directly after `records.getStrategy` has returned undefined for `bytes`. */
  startLoad(key: string, bytes: Buffer, payloadType: PayloadType, message: IncomingMessage): SchemaLoad {
    return this.#pendingLoads.getOrInsertComputed(key, () => {
      const messageCopy = { ...message }
      const result = this.records.loadStrategy(bytes, payloadType, messageCopy, this.#abortController.signal)
      const load: SchemaLoad = {
        bytes,
        message: messageCopy,
        promise: result.then((result) => {
          load.result = result
          this.#pendingLoads.delete(key)
        }),
      }
      return load
    })
  }

  /** Stops the requests of all loads, which then fail. */
  abortLoads(): void {
    this.#abortController.abort()
  }
}

/** Keeps the load results of one fetch, which the bounded caches could evict before they are used. */
export class LoadGroup {
  readonly #loader: SchemaLoader
  readonly #loads = new Map<string, SchemaLoad>()
  readonly #previousLoads: Map<string, SchemaLoad> | undefined

  /** `previous` is the group of the same partition's last fetch. Only the loads that are still needed carry over. */
  constructor(loader: SchemaLoader, previous?: LoadGroup) {
    this.#loader = loader
    this.#previousLoads = previous === undefined ? undefined : previous.#loads
  }

  /** Returns the strategy for `bytes`, or a promise after which to call this method again. `checksKeys` is as in `getStrategy`. */
  resolveStrategy(
    bytes: Buffer,
    payloadType: PayloadType,
    message: IncomingMessage,
    checksKeys = false,
  ): DecodeStrategy | Promise<void> {
    const { records } = this.#loader
    const strategy = records.getStrategy(bytes, payloadType, message, true, checksKeys)
    if (strategy !== undefined) return strategy

    const key = formatLoadKey(payloadType, message.topic, records.schemaId)
    let load = this.#loads.get(key) ?? this.#previousLoads?.get(key)
    // A payload can need more than an earlier one with the same id did, such as another data key.
    if (load === undefined || (load.result !== undefined && !isResultFor(load, load.result, bytes, message)))
      load = this.#loader.startLoad(key, bytes, payloadType, message)
    this.#loads.set(key, load)
    return load.result?.strategy ?? load.promise
  }
}

function isResultFor(load: SchemaLoad, result: LoadResult, bytes: Buffer, message: IncomingMessage): boolean {
  if (result.appliesToId) return true
  // A held record may have been fetched again since its load started.
  if (result.strategy instanceof DeferredError) return load.bytes.equals(bytes)
  return load.bytes === bytes && load.message.headers === message.headers
}
