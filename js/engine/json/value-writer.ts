import type { NativePlan } from '../../native/addon.js'
import { JsonEntryTag } from '../../native/generated/layout.js'
import * as propertyRead from '../read-property.js'
import * as stringLength from '../string-length.js'
import { sharedTape } from '../tape.js'
import * as tapeWrite from '../write.js'
import { setDense } from './dense-array.js'
import * as entries from './entries.js'
import { StringThreshold } from './entries.js'
import { compileOrderedWriter, compileUnorderedWriter, type GenericWriter } from './object-writers.js'
import { Node, NodeField, PropertyNames } from './property-names.js'
import { losesContent, TaggedText, toJsonValue } from './to-json-value.js'
import { tiering } from './tuning.js'
import { InlineCache, type ObjectSample, ScalarKind, type WriteFunction } from './writer-cache.js'

export interface WriteError {
  path: (string | number)[]
  message: string
}

type MaybeConvertible = { toJSON?: unknown }

/** Limits on the generated code of one encoder. */
const enum Limit {
  /** V8 does not optimize a function with many more. */
  PropertiesPerFunction = 150,
  /** More comparisons cost more than the generic writer's lookup. */
  ComparedKeys = 32,
  CompiledProperties = 4096,
}

/** The `confidence` from which the layout of an inline cache counts as stable. */
const STABLE_LAYOUT_THRESHOLD = 40
/** The number of objects from which the scalar kinds of a layout are collected, before its writer is compiled. */
const SAMPLED_OBJECT_COUNT = 64

const tape = sharedTape
const { get: getProperty, getPrototypeOf } = Reflect
const { getLength } = stringLength
const { readProperty } = propertyRead
const { hasOwn, throwDepthExceeded } = tapeWrite
const { assertCapacity, putBufferedString, putEntry, putNumber, saveTop, shouldBufferStrings, writeEntry, writeText } =
  entries

function canBufferString(length: number, top: number, text: string): boolean {
  return (
    length < StringThreshold.MaxBufferedLength &&
    text.length + length <= tape.stringBufferLimit &&
    shouldBufferStrings(top, text)
  )
}

/** Writes values to the tape, one entry after another, in the order in which `JSON.stringify` visits them. */
export class JsonValueWriter implements GenericWriter {
  private readonly names: PropertyNames
  private readonly nodes: PropertyNames['nodes']
  private readonly root = new InlineCache(0)
  /** Indexed by name number. The first cache is shared by all property names that have no number. */
  private readonly caches: (InlineCache | undefined)[] = []
  private errorPath: (string | number)[] = []
  private errorMessage = ''
  private remainingCompiledProperties: number = Limit.CompiledProperties

  /** `declaredNames` are the property names that the schema mentions. */
  constructor(declaredNames: string[], plan: NativePlan) {
    this.names = new PropertyNames(declaredNames, plan)
    this.nodes = this.names.nodes
  }

  /** Writes `value`, or nothing if it has no JSON form. Returns an error if JSON cannot represent a part of it. */
  writeRoot(value: unknown, depth: number): WriteError | undefined {
    const text = this.writeCached(value, '', this.root, depth, tape.stringBuffer)
    if (text !== undefined) {
      tape.stringBuffer = text
      return undefined
    }
    const path = this.errorPath.reverse()
    this.errorPath = []
    return { path, message: this.errorMessage }
  }

  private writeCached(value: unknown, key: string | number, cache: InlineCache, depth: number, text: string) {
    const { compiledWriter } = cache
    return compiledWriter === undefined
      ? this.writeValue(value, key, cache, depth, text)
      : compiledWriter(value, key, cache, depth, text)
  }

  writeValue(value: unknown, key: string | number, cache: InlineCache, depth: number, text: string) {
    if (typeof value === 'object' && value !== null) {
      // Arrays have few hidden classes, so they get their own property access.
      if (Array.isArray(value)) {
        if ((value as MaybeConvertible).toJSON === undefined) return this.writeArray(value, cache, depth, text)
      } else if (cache.hasUniqueKeys ? isPlainObjectUncached(value) : isPlainObject(value))
        return this.writeObject(value as Record<string, unknown>, true, cache, depth, text)
    }
    return this.writeResolved(toJsonValue(value, key), key, cache, depth, text)
  }

  writeProperty(value: unknown, key: string, depth: number, outerText: string): string | undefined {
    const bits = this.names.getBits(key)
    const propertyStart = tape.top
    const textWithName = bits === 0 ? writeText(key, JsonEntryTag.Name, outerText) : outerText
    const valueStart = tape.top
    const text = this.writeCached(value, key, this.getCache(bits), depth, textWithName)
    if (text === undefined) return this.addErrorPathSegment(key)
    // A property whose value has no JSON form is omitted, with its `Name` entry.
    if (tape.top === valueStart) tape.top = propertyStart
    return text
  }

  addErrorPathSegment(segment: string | number): undefined {
    this.errorPath.push(segment)
  }

  private setError(message: string): undefined {
    this.errorMessage = message
  }

  private getCache(bits: number): InlineCache {
    return this.caches[bits >> JsonEntryTag.Bits] ?? this.addCache(bits)
  }

  private addCache(bits: number): InlineCache {
    const cache = new InlineCache(bits)
    setDense(this.caches, bits >> JsonEntryTag.Bits, cache)
    return cache
  }

  /** Writes a result of `toJsonValue`. */
  private writeResolved(
    value: unknown,
    key: string | number,
    cache: InlineCache,
    depth: number,
    text: string,
  ): string | undefined {
    const { bits } = cache
    if (value === undefined && typeof key === 'string') return text
    if (typeof value === 'string') {
      cache.scalarKinds |= ScalarKind.String
      return writeText(value, bits | JsonEntryTag.String, text)
    }
    if (typeof value === 'number') {
      cache.scalarKinds |= ScalarKind.Number
      saveTop(putNumber(tape.top, value, bits | JsonEntryTag.Number))
      if (!Number.isFinite(value)) return this.setError('must be a finite number: JSON has no NaN or Infinity')
    } else if (typeof value === 'boolean') {
      cache.scalarKinds |= ScalarKind.Boolean
      writeEntry(bits | (value ? JsonEntryTag.True : JsonEntryTag.False))
    } else if (value === null || value === undefined) writeEntry(bits | JsonEntryTag.Null)
    else if (Array.isArray(value)) return this.writeArray(value, cache, depth, text)
    else if (typeof value === 'bigint') return writeText(String(value), bits | JsonEntryTag.Bigint, text)
    else if (value instanceof TaggedText) return writeText(value.text, bits | value.tag, text)
    else return this.writeObject(value as Record<string, unknown>, false, cache, depth, text)
    return text
  }

  private writeArray(list: unknown[], cache: InlineCache, depth: number, outerText: string): string | undefined {
    if (depth === 0) throwDepthExceeded()
    const { length } = list
    assertCapacity(length)
    const items = cache.items ?? cache.createItemCache()
    let text = outerText
    let top = putEntry(tape.top, cache.bits | JsonEntryTag.Array)
    for (let index = 0; index < length; index++) {
      const item = list[index]
      if (typeof item === 'number' && item - item === 0) {
        items.scalarKinds |= ScalarKind.Number
        top = putNumber(top, item, JsonEntryTag.Number)
      } else if (typeof item === 'string' && canBufferString(getLength(item), top, text)) {
        items.scalarKinds |= ScalarKind.String
        top = putBufferedString(top, text.length, getLength(item), JsonEntryTag.String)
        text += item
      } else {
        saveTop(top)
        const result = this.writeCached(item, index, items, depth - 1, text)
        if (result === undefined) return this.addErrorPathSegment(index)
        text = result
        top = tape.top
      }
    }
    saveTop(putEntry(top, JsonEntryTag.End))
    return text
  }

  /** `isPlain` is true if the constructor of `object` is known to be `Object`. */
  private writeObject(
    object: Record<string, unknown>,
    isPlain: boolean,
    cache: InlineCache,
    depth: number,
    outerText: string,
  ): string | undefined {
    if (depth === 0) throwDepthExceeded()
    const { nodes } = this
    const { sample } = cache
    let text = outerText
    let top = putEntry(tape.top, cache.bits | JsonEntryTag.Object)
    let node = cache.root < 0 ? this.names.createRoot(cache) : cache.root
    let count = 0
    let layoutHash = 0
    let unnumberedCount = 0
    for (const key in object) {
      if (!hasOwn.call(object, key)) continue
      const value = readProperty(object, key)
      let bits: number
      if (node === Node.Null) {
        // An id is usually followed by more ids, for which a lookup would be wasted.
        bits = unnumberedCount === 0 || this.names.mayBeDeclared(key) ? this.names.getBits(key) : 0
      } else {
        const parent = node
        node = nodes[parent + NodeField.FirstChild] as number
        while (node !== Node.Null && nodes[node] !== key) node = nodes[node + NodeField.NextSibling] as number
        if (node !== Node.Null) bits = nodes[node + NodeField.Bits] as number
        else {
          bits = this.names.getBits(key)
          node = this.names.addChild(cache, parent, key, bits)
        }
      }
      count++
      layoutHash = (Math.imul(layoutHash, 31) + bits) & 0x3fffffff
      const propertyStart = top
      if (bits === 0) {
        unnumberedCount++
        if (canBufferString(key.length, top, text)) {
          top = putBufferedString(top, text.length, key.length, JsonEntryTag.Name)
          text += key
        } else {
          saveTop(top)
          text = writeText(key, JsonEntryTag.Name, text)
          top = tape.top
        }
      }
      if (sample === undefined) {
        if (typeof value === 'string') {
          if (canBufferString(getLength(value), top, text)) {
            top = putBufferedString(top, text.length, getLength(value), bits | JsonEntryTag.String)
            text += value
          } else {
            saveTop(top)
            text = writeText(value, bits | JsonEntryTag.String, text)
            top = tape.top
          }
          continue
        }
        if (typeof value === 'number' && value - value === 0) {
          top = putNumber(top, value, bits | JsonEntryTag.Number)
          continue
        }
        if (value === null || typeof value === 'boolean') {
          top = putEntry(top, bits | (value === null ? JsonEntryTag.Null : JsonEntryTag.False + +(value === true)))
          continue
        }
      } else if (bits !== 0) sample.keyCounts.set(key, (sample.keyCounts.get(key) ?? 0) + 1)
      saveTop(top)
      const result = this.writeCached(value, key, this.getCache(bits), depth - 1, text)
      if (result === undefined) return this.addErrorPathSegment(key)
      text = result
      // A property whose value has no JSON form is omitted, with its `Name` entry.
      top = tape.top === top ? propertyStart : tape.top
    }
    if (!isPlain && losesContent(object, count)) return this.setLostContentError(object)
    saveTop(putEntry(top, JsonEntryTag.End))
    cache.hasUniqueKeys = unnumberedCount > 0
    cache.confidence =
      layoutHash === cache.layoutHash && unnumberedCount === 0 ? cache.confidence + 1 : cache.confidence >> 1
    cache.layoutHash = layoutHash
    if (unnumberedCount === 0 && ++cache.useCount >= tiering.usesBeforeCompiling - SAMPLED_OBJECT_COUNT)
      this.promoteCache(cache, object, shouldBufferStrings(top, text))
    return text
  }

  private setLostContentError(object: object): undefined {
    const type = Object.getPrototypeOf(object)?.constructor?.name || 'object'
    return this.setError(
      `must be JSON data or have a toJSON method: the content of this ${type} is not in its properties`,
    )
  }

  /** Starts sampling the objects of `cache`, or compiles its writer after the last sample, which is `object`. */
  private promoteCache(cache: InlineCache, object: object, isBuffered: boolean): void {
    if (cache.compiledWriter === undefined) {
      cache.sample ??= { keyCounts: new Map(), bufferedCount: 0 }
      if (isBuffered) cache.sample.bufferedCount++
      if (cache.useCount < tiering.usesBeforeCompiling) return
      cache.compiledWriter = this.compileWriter(cache.sample, object, cache.confidence >= STABLE_LAYOUT_THRESHOLD)
    }
    cache.sample = undefined
    cache.useCount = cache.confidence = 0
  }

  private compileWriter(sample: ObjectSample, lastObject: object, isStable: boolean): WriteFunction | undefined {
    const keys = isStable ? Object.keys(lastObject) : listByFrequency(sample.keyCounts)
    const type = lastObject.constructor
    const maxKeyCount = isStable ? Limit.PropertiesPerFunction : Limit.ComparedKeys
    if (keys.length === 0 || keys.length > Math.min(maxKeyCount, this.remainingCompiledProperties)) return undefined
    // With no prototype, an object may be one from `JSON.rawJSON`. With no key, an instance of a class may lose content.
    if (isStable ? typeof type !== 'function' : type !== Object) return undefined
    const caches = keys.map((key) => this.getCache(this.names.getBits(key)))
    if (caches.some(({ bits }) => bits === 0)) return undefined
    this.remainingCompiledProperties -= keys.length
    const profile = { keys, caches, type, buffersStrings: sample.bufferedCount > SAMPLED_OBJECT_COUNT / 4 }
    return (isStable ? compileOrderedWriter : compileUnorderedWriter)(profile, this)
  }
}

function listByFrequency(counts: Map<string, number>): string[] {
  return [...counts].sort(([, first], [, second]) => second - first).map(([key]) => key)
}

function isPlainObject(object: object): boolean {
  return object.constructor === Object && (object as MaybeConvertible).toJSON === undefined
}

/** A property access would miss V8's inline caches for each new set of keys, which costs far more than these calls. */
function isPlainObjectUncached(object: object): boolean {
  return getPrototypeOf(object) === Object.prototype && getProperty(object, 'toJSON') === undefined
}
