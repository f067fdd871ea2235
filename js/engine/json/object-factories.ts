// Generated code that creates plain objects. Keys appear in the code only as string literals.

import { ChunkLayout, JsonConstant, JsonValueTag } from '../../native/generated/layout.js'
import type { StringChunks } from '../ffi.js'
import { generateFunction, toLiteralKey } from '../generate-function.js'
import { defineOwnProperty, isInheritedName, substr } from '../read.js'
import { sharedTape } from '../tape.js'

/** Reads the value at the tape slot `index`, and sets `tape.top` to the slot after the value. */
export interface ValueReader {
  readValue(chunks: StringChunks, index: number): unknown
  getFactory(layout: number): ObjectFactory
}

/** Creates the object whose values start at the slot `index`, and sets `tape.top` to the slot after them. */
export type ObjectFactory = (reader: ValueReader, chunks: StringChunks, index: number) => object

/** V8 stores an object with more properties as a hash table. */
export const MAX_COMPILED_KEYS = 128

/** For each type of value, a condition on the slot's `hi` and the statement that reads the value. */
const INLINE_READS = {
  string: [
    `hi >> ${JsonValueTag.Shift} === ${JsonValueTag.String}`,
    `value = substr.call(chunks[lo >>> ${ChunkLayout.OffsetBits}], lo & ${ChunkLayout.OffsetMask}, hi & ${JsonValueTag.DetailMask})`,
  ],
  int32: [`hi === ${JsonValueTag.Int32 << JsonValueTag.Shift}`, 'value = lo'],
  double: [`hi >= 0 || hi < ${JsonValueTag.Min << JsonValueTag.Shift}`, 'value = doubles[(index - 1) | 0]'],
  constant: [
    `hi === ${JsonValueTag.Constant << JsonValueTag.Shift}`,
    `value = lo === ${JsonConstant.Null} ? null : lo === ${JsonConstant.True}`,
  ],
  object: [
    `hi === ${JsonValueTag.Layout << JsonValueTag.Shift}`,
    'value = reader.getFactory(lo)(reader, chunks, index); index = tape.top',
  ],
}

type InlineType = keyof typeof INLINE_READS

/** The types that the values of one key have had. Generated code has a branch only for these. */
export class ValueProfile {
  private readonly types = new Set<InlineType>()
  /** For the items of arrays. Arrays of numbers have their own tag, and nested arrays go to the generic reader. */
  private items: ValueProfile | undefined

  addValue(value: unknown): void {
    if (!Array.isArray(value)) this.addItem(value)
    else if (value.length > 0 && typeof value[0] !== 'number') {
      this.items ??= new ValueProfile()
      this.items.addItem(value[0])
      this.items.addItem(value.at(-1))
    }
  }

  private addItem(value: unknown): void {
    if (typeof value === 'string') this.types.add('string')
    else if (typeof value === 'number') this.types.add(value === (value | 0) ? 'int32' : 'double')
    else if (typeof value === 'boolean' || value === null) this.types.add('constant')
    else if (typeof value === 'object' && !Array.isArray(value)) this.types.add('object')
  }

  /** Emits code that reads the slot at `index` into `value`, and moves `index` past the value. */
  emitRead(): string {
    const branches = [...this.types].map((type) => `if (${INLINE_READS[type][0]}) { ${INLINE_READS[type][1]} } else`)
    const array =
      this.items &&
      `if (hi === ${JsonValueTag.Array << JsonValueTag.Shift}) {
        const count = lo, items = new Array(count)
        for (let itemIndex = 0; itemIndex < count; itemIndex++) { ${this.items.emitRead()}; items[itemIndex] = value }
        value = items
      } else`
    return `hi = ints[index << 1 | 1]; lo = ints[index << 1]; index = (index + 1) | 0
      ${branches.join(' ')} ${array ?? ''} { value = reader.readValue(chunks, index - 1); index = tape.top }`
  }
}

/** Compiles a factory for objects with `keys` in this order, specialized for the profile of each key. */
export function compileLayout(keys: string[], profiles: ValueProfile[]): ObjectFactory {
  const reads = profiles.map((profile, keyIndex) => `${profile.emitRead()}; const value${keyIndex} = value`)
  const stores = keys.map((key, keyIndex) => {
    const name = JSON.stringify(key)
    return isInheritedName(key)
      ? `defineOwnProperty(this, ${name}, value${keyIndex})`
      : `this[${name}] = value${keyIndex}`
  })
  // The values are read first, so that V8 can allocate and fill the object with no calls in between.
  const values = keys.map((_, keyIndex) => `value${keyIndex}`)
  const source = `
    function Plain(${values}) { ${stores.join(';')} }
    Plain.prototype = Object.prototype
    return (reader, chunks, index) => {
      const { ints, doubles } = tape
      let hi, lo, value
      ${reads.join('\n')}
      tape.top = index
      return new Plain(${values})
    }`
  return generateFunction(source, { substr, defineOwnProperty, tape: sharedTape })
}

type PreallocatedConstructor = new (isFilled: boolean) => Record<string, unknown>

/** Indexed by the base-2 logarithm of the capacity. */
const preallocatedConstructors: (PreallocatedConstructor | undefined)[] = Array(8).fill(undefined)

/** V8 sizes an object by the assignments in its constructor, and then by the fullest of the first few. */
function compilePreallocatedConstructor(capacity: number): PreallocatedConstructor {
  const fill = Array.from({ length: capacity }, (_, index) => `this.p${index} = 0`).join(';')
  const Plain = new Function(`return function Plain(isFilled) { if (isFilled) { ${fill} } }`)()
  Plain.prototype = Object.prototype
  new Plain(true)
  return Plain
}

/** Creates an empty object with capacity for `count` properties. A literal becomes a hash table at about 20. */
export function createPreallocatedObject(count: number): Record<string, unknown> {
  if (count <= 4 || count > MAX_COMPILED_KEYS) return {}
  const log2Capacity = 32 - Math.clz32(count - 1)
  preallocatedConstructors[log2Capacity] ??= compilePreallocatedConstructor(1 << log2Capacity)
  return new preallocatedConstructors[log2Capacity](false)
}

/** Compiles a factory for objects that have all of `keys`. V8 clones a large literal faster than it constructs one. */
export function compileObjectLiteral(keys: string[]): () => Record<string, unknown> {
  const properties = keys.map((key) => `${toLiteralKey(key)}: null`)
  return generateFunction(`return () => ({ ${properties} })`, {})
}
