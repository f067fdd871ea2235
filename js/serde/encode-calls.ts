import { UserError, type ValidationIssue } from '../common/errors.js'
import type { SchemaId } from '../common/schema.js'
import { getTypeName, isMap } from '../common/type-guards.js'
import type { SchemaCache } from './cache.js'
import { copyWithIndex } from './failures.js'
import type { KeyOrValue } from './frame.js'
import { type OutgoingHeaders, replaceHeaders } from './headers.js'
import { BareIdConfidence } from './loaded-schema.js'
import type { Serializer } from './serializer.js'
import { ValueSnapshot } from './snapshot.js'
import type { EncodedMessage, Target } from './types.js'
import type { WriterResolver, WriteTarget } from './writer-resolver.js'

/** The union of the object forms of `Target`. */
export interface ExpandedTarget extends WriteTarget {
  isKey?: boolean
  record?: object
}

/** The direct calls that encode. A call that waits for a schema encodes the value as it was at the time of the call. */
export class EncodeCalls {
  readonly writers: WriterResolver
  readonly #cache: SchemaCache
  /** The serializer of the last bare id. V8 inlines a limited amount of bytecode, and this lookup is the smallest. */
  #recentSerializer: Serializer | undefined
  #recentId: SchemaId = 0
  #recentGeneration = -1
  /** The serializers that `#recentSerializer` has held in any instance, by id. */
  readonly #bareIdSerializers: Map<SchemaId, Serializer>

  constructor(writers: WriterResolver) {
    this.writers = writers
    this.#cache = writers.serde.cache
    this.#bareIdSerializers = this.#cache.bareIdSerializers
  }

  encodeSync(target: Target, value: unknown): Buffer | null {
    if (value === null || value === undefined) return null
    const recent = this.#findRecent(target, value)
    return recent === undefined ? this.#resolveAndEncodeSync(target, value) : recent.serialize(value, getTopic(target))
  }

  #findRecent(target: Target, value: unknown): Serializer | undefined {
    const serializer = typeof target === 'object' ? this.#findRecentTopic(target) : this.#findRecentId(target)
    // A `$typeName` can select another message type, and under a record name strategy another subject.
    return serializer?.schema.isProtobuf && getTypeName(value) !== undefined ? undefined : serializer
  }

  #findRecentId(id: SchemaId): Serializer | undefined {
    if (id !== this.#recentId || this.#recentGeneration !== this.#cache.generation) return this.#findEarlierId(id)
    const serializer = this.#recentSerializer as Serializer
    serializer.schema.isUsed = true
    return serializer
  }

  #findEarlierId(id: SchemaId): Serializer | undefined {
    const serializer = this.#bareIdSerializers.get(id)
    return serializer && this.#setRecentId(id, serializer)
  }

  #setRecentId(id: SchemaId, serializer: Serializer): Serializer {
    this.#recentId = id
    this.#recentSerializer = serializer
    this.#recentGeneration = this.#cache.generation
    serializer.schema.isUsed = true
    return serializer
  }

  #findRecentTopic(target: ExpandedTarget | null): Serializer | undefined {
    if (target === null || target.isKey === true || target.id !== undefined) return undefined
    if (target.subject !== undefined || target.messageType !== undefined) return undefined
    return this.writers.findRecent(target.topic)
  }

  #resolveAndEncodeSync(target: Target, value: unknown): Buffer {
    let serializer: Serializer | undefined
    try {
      serializer = this.#findSerializer(target, value, false)
      if (serializer === undefined) throw this.writers.createNotLoadedError(expandTarget(target))
      if (serializer.headers !== undefined) throwHeadersError()
    } catch (error) {
      throw this.#recordFailure(error, target)
    }
    return serializer.serialize(value, getTopic(target))
  }

  encode(target: Target, value: unknown): Promise<Buffer | null> {
    if (value === null || value === undefined) return Promise.resolve(null)
    try {
      const serializer = this.#findRecent(target, value) ?? this.getCached(target, value, false)
      if (serializer === undefined) return this.#loadAndEncode(target, value)
      const bytes = serializer.serialize(value, getTopic(target))
      // Once V8 has seen the hidden class of the Buffer here, it does not search the prototypes for `then`.
      void bytes.length
      return Promise.resolve(bytes)
    } catch (error) {
      return Promise.reject(error)
    }
  }

  async encodeBatch(target: Target, values: readonly unknown[]): Promise<(Buffer | null)[]> {
    if (!Array.isArray(values)) throw this.#recordFailure(new UserError('encodeBatch takes an array of values'), target)
    const firstValue = values.find(isPresent)
    if (firstValue === undefined) return values.map(() => null)
    const topic = getTopic(target)
    const typeName = getTypeName(firstValue)
    if (
      (this.writers.subjects.needsRecord && topic !== undefined) ||
      (typeName !== undefined && hasOtherTypeName(values, typeName))
    )
      return this.#encodeIndividually(target, values)
    const cached = this.getCached(target, firstValue, false)
    if (cached !== undefined) return this.#serializeBatch(cached, target, values, typeName)
    const snapshot = new ValueSnapshot(values)
    const stableTarget = copyTarget(target)
    return this.#serializeBatch(await this.load(target, firstValue, false), stableTarget, snapshot.getValue(), typeName)
  }

  /** `serializer` is that of the first value, whose `$typeName` is `typeName`. */
  #serializeBatch(
    serializer: Serializer,
    target: Target,
    values: readonly unknown[],
    typeName: string | undefined,
  ): (Buffer | null)[] | Promise<(Buffer | null)[]> {
    if (typeName === undefined && serializer.schema.isProtobuf) {
      // The encoder refuses a `$typeName` of another message, so a batch that succeeds needs no search for one.
      const frames = serializer.serializeSpeculatively(values)
      if (frames !== undefined) return serializer.commitFrames(frames)
      if (hasOtherTypeName(values, undefined)) return this.#encodeIndividually(target, values)
    }
    return serializer.serializeBatch(values, getTopic(target))
  }

  async encodeMessage(target: Target, value: unknown, forwarded?: OutgoingHeaders): Promise<EncodedMessage> {
    const staleNames = this.writers.serde.frame.headerNames[getPayloadType(target)]
    const forwardedObject = isMap(forwarded) ? Object.fromEntries(forwarded) : forwarded
    const headers = replaceHeaders(forwardedObject, staleNames, undefined) as Record<string, Buffer>
    if (!isPresent(value)) return { value: null, headers }
    const topic = getTopic(target)
    const cached = this.getCached(target, value, true)
    const snapshot = cached === undefined ? new ValueSnapshot(value) : undefined
    const serializer = cached ?? (await this.load(target, value, true))
    for (const name in serializer.headers) headers[name] = Buffer.from(serializer.headers[name])
    return { value: serializer.serialize(snapshot === undefined ? value : snapshot.getValue(), topic), headers }
  }

  async validate(target: Target, value: unknown): Promise<ValidationIssue[]> {
    if (!isPresent(value)) return []
    const cached = this.#findSerializer(target, value, true)
    if (cached !== undefined) return cached.validateValue(value)
    const snapshot = new ValueSnapshot(value)
    return (await this.#loadSerializer(target, value, 'loadWithoutKeys')).validateValue(snapshot.getValue())
  }

  /** `WriterResolver.getCached` for a public target. It publishes failures. */
  getCached(target: Target, value: unknown, allowsHeaders: boolean): Serializer | undefined {
    try {
      const serializer = this.#findSerializer(target, value, true)
      if (serializer?.headers !== undefined && !allowsHeaders) throwHeadersError()
      return serializer
    } catch (error) {
      throw this.#recordFailure(error, target)
    }
  }

  /** `WriterResolver.load` for a public target. It publishes failures. */
  async load(
    target: Target,
    value: unknown,
    allowsHeaders: boolean,
    method: 'load' | 'loadWithoutKeys' = 'load',
  ): Promise<Serializer> {
    try {
      const serializer = await this.#loadSerializer(target, value, method)
      if (serializer.headers !== undefined && !allowsHeaders) throwHeadersError()
      return serializer
    } catch (error) {
      throw this.#recordFailure(error, target)
    }
  }

  #findSerializer(target: Target, value: unknown, canWait: boolean): Serializer | undefined {
    if (typeof target !== 'object' && getTypeName(value) === undefined) return this.#findByBareId(target, canWait)
    const expanded = expandTargetForValue(target, value)
    return this.writers.getCached(expanded, getPayloadType(target), this.#getRecord(expanded, value), canWait)
  }

  #findByBareId(id: SchemaId, canWait: boolean): Serializer | undefined {
    const serializer = this.#cache.getCached(id, undefined, BareIdConfidence.Registered)?.defaultSerializer
    if (serializer === undefined || serializer.headers !== undefined)
      return this.writers.getCachedById(id, undefined, 'value', undefined, undefined, canWait)
    this.#bareIdSerializers.set(id, serializer)
    return this.#setRecentId(id, serializer)
  }

  #loadSerializer(target: Target, value: unknown, method: 'load' | 'loadWithoutKeys'): Promise<Serializer> {
    const expanded = expandTargetForValue(target, value)
    return this.writers[method](expanded, getPayloadType(target), this.#getRecord(expanded, value))
  }

  #getRecord({ topic, isKey, record }: ExpandedTarget, value: unknown): object | undefined {
    if (!this.writers.subjects.needsRecord) return undefined
    return record ?? (isKey ? { topic, key: value } : { topic, value })
  }

  async #loadAndEncode(target: Target, value: unknown): Promise<Buffer> {
    const topic = getTopic(target)
    const snapshot = new ValueSnapshot(value)
    return (await this.load(target, value, false)).serialize(snapshot.getValue(), topic)
  }

  /** Encodes a batch in which each value can have a different subject or message type. */
  async #encodeIndividually(target: Target, values: readonly unknown[]): Promise<(Buffer | null)[]> {
    const topic = getTopic(target)
    const frames: (Buffer | null)[] = []
    let snapshots: ValueSnapshot<unknown>[] | undefined
    let stableTarget = target
    try {
      for (let index = 0; index < (snapshots ?? values).length; index++) {
        const value = snapshots === undefined ? values[index] : snapshots[index].getValue()
        const cached = isPresent(value) ? this.getCached(stableTarget, value, false) : null
        if (cached !== undefined) {
          frames.push(cached === null ? null : cached.serialize(value, topic))
          continue
        }
        if (snapshots === undefined) stableTarget = copyTarget(target)
        snapshots ??= Array.from(values, (item, itemIndex) => new ValueSnapshot(itemIndex < index ? null : item))
        const serializer = await this.load(stableTarget, value, false)
        frames.push(serializer.serialize(snapshots[index].getValue(), topic))
      }
    } catch (error) {
      throw copyWithIndex(error, frames.length)
    }
    return frames
  }

  #recordFailure(error: unknown, target: Target): unknown {
    return this.writers.recordFailure(error, getTopic(target), getPayloadType(target))
  }
}

/** Converts a bare id to `{ id }`, and validates the object forms. */
export function expandTarget(target: Target): ExpandedTarget {
  const expanded: ExpandedTarget | null = typeof target === 'object' ? target : { id: target }
  if (
    expanded !== null &&
    (expanded.topic !== undefined || expanded.id !== undefined || expanded.subject !== undefined)
  )
    return expanded
  throw new UserError('A target must be a schema id, { id }, { subject } or { topic }')
}

/** Like `expandTarget`. The `$typeName` of `value` is the default of `messageType`. */
function expandTargetForValue(target: Target, value: unknown): ExpandedTarget {
  const expanded = expandTarget(target)
  const typeName = expanded.messageType === undefined ? getTypeName(value) : undefined
  return typeName === undefined ? expanded : { ...expanded, messageType: typeName }
}

/** Returns a target that a caller cannot modify while a schema loads. */
function copyTarget(target: Target): Target {
  return typeof target === 'object' ? { ...target } : target
}

function hasOtherTypeName(values: readonly unknown[], typeName: string | undefined): boolean {
  return values.some((value) => isPresent(value) && getTypeName(value) !== typeName)
}

export function getPayloadType(target: Target): KeyOrValue {
  return (target as ExpandedTarget | null)?.isKey === true ? 'key' : 'value'
}

export function getTopic(target: Target): string | undefined {
  return typeof target === 'object' ? (target as ExpandedTarget | null)?.topic : undefined
}

function isPresent(value: unknown): boolean {
  return value !== null && value !== undefined
}

function throwHeadersError(): never {
  throw new UserError('The schema id is written to headers, which this call cannot return: use encodeMessage')
}
