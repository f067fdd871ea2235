import type { NativePlan } from '../../native/addon.js'
import { ChunkLayout, JsonConstant, JsonValueTag } from '../../native/generated/layout.js'
import type { StringChunks } from '../ffi.js'
import {
  createDictionaryObject,
  defineOwnProperty,
  internKey,
  readInt64,
  readString,
  readUint64,
  substr as substrMethod,
} from '../read.js'
import { sharedTape } from '../tape.js'
import { setDense } from './dense-array.js'
import { KeySequences } from './key-sequences.js'
import {
  compileLayout,
  compileObjectLiteral,
  createPreallocatedObject,
  MAX_COMPILED_KEYS,
  type ObjectFactory,
  ValueProfile,
  type ValueReader,
} from './object-factories.js'
import { tiering } from './tuning.js'

const tape = sharedTape
const substr = substrMethod

/** The number of objects from which the value types of a layout are collected, before its factory is compiled. */
const SAMPLED_OBJECT_COUNT = 32

/** Reads the `String` slot with the halves `lo` and `hi`. */
function sliceString(chunks: StringChunks, lo: number, hi: number): string {
  return substr.call(chunks[lo >>> ChunkLayout.OffsetBits], lo & ChunkLayout.OffsetMask, hi & JsonValueTag.DetailMask)
}

/** Creates JavaScript values from the tape of one decoder. `plan` resolves the ids of cached keys and layouts. */
export class JsonValueReader implements ValueReader {
  private readonly keys: (string | undefined)[] = []
  private readonly factories: (ObjectFactory | undefined)[] = []
  private readonly keySequences = new KeySequences()

  constructor(
    private readonly plan: NativePlan,
    private readonly returnsDigitStrings: boolean,
  ) {}

  readValue(chunks: StringChunks, index: number): unknown {
    const lo = tape.ints[2 * index]
    const hi = tape.ints[2 * index + 1]
    const tag = hi >> JsonValueTag.Shift
    const next = index + 1
    tape.top = next
    if (tag === JsonValueTag.String) return readString(chunks, lo, hi & JsonValueTag.DetailMask)
    if (tag === JsonValueTag.Int32) return lo
    if (tag === JsonValueTag.Constant) return lo === JsonConstant.Null ? null : lo === JsonConstant.True
    if (tag === JsonValueTag.Layout) return this.getFactory(lo)(this, chunks, next)
    if (tag >= 0 || tag < JsonValueTag.Min) return tape.doubles[index]
    if (tag === JsonValueTag.Array) return this.readArray(chunks, next, lo)
    if (tag === JsonValueTag.Keyed) return this.readKeyedObject(chunks, next, lo)
    if (tag === JsonValueTag.Numbers) return (hi & 1 ? readNumberArray : readInt32Array)(next, lo)
    if (tag === JsonValueTag.BigInteger) {
      const digits = this.readValue(chunks, next) as string
      if (lo === 1) return JSON.rawJSON(digits)
      return this.returnsDigitStrings ? digits : BigInt(digits)
    }
    return tag === JsonValueTag.WholeChunk
      ? chunks[lo >>> ChunkLayout.OffsetBits]
      : this.readLargeInteger(next, lo === 1)
  }

  getFactory(layout: number): ObjectFactory {
    return this.factories[layout] ?? this.loadLayout(layout)
  }

  /** Reads the value at `tape.top`. Small enough for V8 to inline, which saves a call for most values. */
  private readNextValue(chunks: StringChunks): unknown {
    const { ints, top } = tape
    const lo = ints[top << 1]
    const hi = ints[(top << 1) | 1]
    const tag = hi >> JsonValueTag.Shift
    tape.top = top + 1
    if (tag === JsonValueTag.String) return sliceString(chunks, lo, hi)
    if (tag === JsonValueTag.Int32) return lo
    return tag === JsonValueTag.Layout ? this.getFactory(lo)(this, chunks, top + 1) : this.readValue(chunks, top)
  }

  private readLargeInteger(index: number, isUnsigned: boolean): bigint | string {
    const value = (isUnsigned ? readUint64 : readInt64)(index)
    tape.top = index + 1
    return this.returnsDigitStrings ? String(value) : value
  }

  private readArray(chunks: StringChunks, first: number, count: number): unknown[] {
    const items = new Array(count)
    tape.top = first
    for (let itemIndex = 0; itemIndex < count; itemIndex++) items[itemIndex] = this.readNextValue(chunks)
    return items
  }

  private readKeyedObject(chunks: StringChunks, first: number, keysIndex: number): object {
    const { ints } = tape
    const count = ints[2 * keysIndex]
    const object = this.keySequences.shouldUseHiddenClass(keysIndex + 1, count)
      ? createPreallocatedObject(count)
      : createDictionaryObject()
    tape.top = first
    for (let index = keysIndex + 1; index <= keysIndex + count; index++) {
      const value = this.readNextValue(chunks)
      const lo = ints[2 * index]
      const hi = ints[2 * index + 1]
      if (hi === 0) setProperty(object, this.keys[lo] ?? this.loadKey(lo), value)
      else
        setProperty(
          object,
          hi >> JsonValueTag.Shift === JsonValueTag.String
            ? readString(chunks, lo, hi & JsonValueTag.DetailMask)
            : (chunks[lo >>> ChunkLayout.OffsetBits] as string),
          value,
        )
    }
    tape.top = keysIndex + count + 1
    return object
  }

  private loadKey(id: number): string {
    const key = internKey(this.plan.jsonKey(id))
    setDense(this.keys, id, key)
    return key
  }

  private loadLayout(layout: number): ObjectFactory {
    const keys = this.plan.jsonLayout(layout).map((id) => this.keys[id] ?? this.loadKey(id))
    const isLarge = keys.length > MAX_COMPILED_KEYS
    const create = isLarge ? compileObjectLiteral(keys) : () => createPreallocatedObject(keys.length)
    let useCount = 0
    let profiles: ValueProfile[] | undefined
    const sampleObject = (object: Record<string, unknown>) => {
      profiles ??= keys.map(() => new ValueProfile())
      for (const [keyIndex, key] of keys.entries()) profiles[keyIndex].addValue(object[key])
      if (useCount >= tiering.usesBeforeCompiling && this.factories[layout] === factory)
        this.factories[layout] = compileLayout(keys, profiles)
    }
    const factory: ObjectFactory = (_, chunks, first) => {
      const object = create()
      tape.top = first
      for (let keyIndex = 0; keyIndex < keys.length; keyIndex++)
        setProperty(object, keys[keyIndex], this.readNextValue(chunks))
      if (!isLarge && ++useCount > tiering.usesBeforeCompiling - SAMPLED_OBJECT_COUNT) sampleObject(object)
      return object
    }
    setDense(this.factories, layout, factory)
    return factory
  }
}

function setProperty(object: Record<string, unknown>, key: string, value: unknown): void {
  if (key === '__proto__') defineOwnProperty(object, key, value)
  else object[key] = value
}

// Each array type has its own allocation site, from which V8 infers the element kind.

function readInt32Array(first: number, count: number): number[] {
  const { ints } = tape
  const items = new Array(count)
  for (let itemIndex = 0; itemIndex < count; itemIndex++) items[itemIndex] = ints[2 * (first + itemIndex)]
  tape.top = first + count
  return items
}

function readNumberArray(first: number, count: number): number[] {
  const { ints, doubles } = tape
  const items = new Array(count)
  for (let itemIndex = 0, index = first; itemIndex < count; itemIndex++, index++) {
    items[itemIndex] =
      ints[2 * index + 1] === JsonValueTag.Int32 << JsonValueTag.Shift ? ints[2 * index] : doubles[index]
  }
  tape.top = first + count
  return items
}
