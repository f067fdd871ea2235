// Generated code that writes the objects of one location. Keys appear in it only as string literals.

import { JsonEntryTag } from '../../native/generated/layout.js'
import { generateFunction } from '../generate-function.js'
import { sharedTape } from '../tape.js'
import { hasOwn, throwSizeExceeded } from '../write.js'
import { assertCapacity, StringThreshold, saveTop, writeText } from './entries.js'
import { type InlineCache, ScalarKind, type WriteFunction } from './writer-cache.js'

/** The generic writer, which generated code falls back on. */
export interface GenericWriter {
  writeValue: WriteFunction
  /** Writes a property of the current object, with its name. */
  writeProperty(value: unknown, key: string, depth: number, text: string): string | undefined
  /** Adds a `segment` to the path of the current error. */
  addErrorPathSegment(segment: string | number): undefined
}

// Generated code addresses the tape by `word`, which is twice `top`. `| 0` removes V8's overflow checks.
const SAVE = 'saveTop(word >> 1)'
const LOAD = 'word = tape.top << 1'
/** The inlined form of `getLength`. */
const LENGTH = "('' + value).length"
const CHECK_TEXT = 'if (text.length > tape.stringBufferLimit) throwSizeExceeded()'

/** Emits code that writes an entry's `hi`, and runs `fill` for the rest of the entry. */
function emitEntry(hi: number | string, slots = 1, fill = ''): string {
  return `ints[word | 1] = ${hi}; ${fill}; word = (word + ${2 * slots}) | 0`
}

/** Emits the `if` branches for a scalar `value`, ending in `else`. Unused branches would delay V8's optimization. */
function emitScalarBranches({ bits, scalarKinds }: InlineCache, buffersStrings: boolean): string {
  const bufferString = `ints[word] = ((word >> 1) + 2) | 0; ints[(word + 2) | 0] = text.length
    ints[(word + 3) | 0] = ${LENGTH}; text += value`
  const string = buffersStrings
    ? `if (typeof value === 'string' && ${LENGTH} < ${StringThreshold.MaxBufferedLength}) { ${emitEntry(bits | JsonEntryTag.String, 2, bufferString)} }`
    : `if (typeof value === 'string') { ${SAVE}; text = writeText(value, ${bits | JsonEntryTag.String}, text); ${LOAD} }`
  const number = `if (typeof value === 'number' && value - value === 0) {
    ${emitEntry(bits | JsonEntryTag.Number, 2, 'doubles[((word >> 1) + 1) | 0] = value')} }`
  const boolean = `if (typeof value === 'boolean') { ${emitEntry(`${bits | JsonEntryTag.False} + +(value === true)`)} }`
  const branches = [
    scalarKinds & ScalarKind.String && string,
    scalarKinds & ScalarKind.Number && number,
    scalarKinds & ScalarKind.Boolean && boolean,
    `if (value === null) { ${emitEntry(bits | JsonEntryTag.Null)} }`,
  ]
  return `${branches.filter(Boolean).join(' else ')} else`
}

/** Emits code that writes `value` with the inline cache `cache`, and leaves `text` undefined on an error. */
function emitCall(cache: string, key: string, depth: string): string {
  const args = `value, ${key}, ${cache}, ${depth}, text`
  return `${SAVE}
    text = ${cache}.compiledWriter === undefined ? generic.writeValue(${args}) : ${cache}.compiledWriter(${args})
    ${LOAD}`
}

/** Emits code that writes `value` as the property `name`. */
function emitProperty(name: string, property: InlineCache, index: number, buffersStrings: boolean): string {
  const { bits, items } = property
  const [key, cache] = [JSON.stringify(name), `cache${index}`]
  const list =
    items &&
    `if (depth > 1 && Array.isArray(value) && value.toJSON === undefined) {
      ${emitEntry(bits | JsonEntryTag.Array)}
      ${SAVE}; assertCapacity(value.length)
      for (let list = value, { length } = list, index = 0; index < length; index++) {
        const value = list[index]
        ${emitScalarBranches(items, buffersStrings)} {
          ${emitCall(`items${index}`, 'index', 'depth - 2')}
          if (text === undefined) return generic.addErrorPathSegment(index) ?? generic.addErrorPathSegment(${key})
        }
        ${CHECK_TEXT}
      }
      ${emitEntry(JsonEntryTag.End)}
    } else`
  return `${emitScalarBranches(property, buffersStrings)} ${list ?? ''} {
      ${emitCall(cache, key, 'depth - 1')}
      if (text === undefined) return generic.addErrorPathSegment(${key})
    }`
}

const FALLBACK = 'return generic.writeValue(object, key, cache, depth, text)'

/** What a generated writer is specialized for. */
export interface WriterProfile {
  /** Each must have a name number. */
  keys: string[]
  /** The inline cache of each key. */
  caches: InlineCache[]
  /** The constructor of the objects. */
  type: unknown
  buffersStrings: boolean
}

/** Compiles a writer for the objects that have exactly the keys of `profile`, in order. */
export function compileOrderedWriter(profile: WriterProfile, generic: GenericWriter): WriteFunction {
  const { keys, caches, buffersStrings } = profile
  const guard = `let count = 0
    for (const name in object) {
      if (count === ${keys.length} || name !== keys[count] || !hasOwn.call(object, name)) ${FALLBACK}
      count++
    }
    if (count !== ${keys.length}) ${FALLBACK}`
  const properties = keys.map(
    (key, index) =>
      `value = object[${JSON.stringify(key)}]\n${emitProperty(key, caches[index], index, buffersStrings)}`,
  )
  return compileWriter(profile, generic, guard, properties.join('\n'))
}

/**
 * Compiles a writer for objects with any keys in any order, which compares each key with those of `profile`.
 *
 * Its loop also has its own type feedback. One object in dictionary mode, anywhere in the process, permanently slows the
 * loop of the generic writer.
 */
export function compileUnorderedWriter(profile: WriterProfile, generic: GenericWriter): WriteFunction {
  const { keys, caches, buffersStrings } = profile
  const branches = keys.map(
    (key, index) =>
      `if (name === ${JSON.stringify(key)}) { ${emitProperty(key, caches[index], index, buffersStrings)} } else`,
  )
  const loop = `for (const name in object) {
      if (!hasOwn.call(object, name)) continue
      value = readProperty(object, name)
      ${branches.join(' ')} {
        ${SAVE}; text = generic.writeProperty(value, name, depth - 1, text); ${LOAD}
        if (text === undefined) return undefined
      }
    }`
  // A copy of js/engine/read-property.ts, whose type feedback all loops would otherwise share.
  return compileWriter(profile, generic, '', loop, 'function readProperty(object, name) { return object[name] }')
}

function compileWriter(
  { keys, caches, type }: WriterProfile,
  generic: GenericWriter,
  guard: string,
  properties: string,
  declarations = '',
): WriteFunction {
  const source = `
    const [${keys.map((_, index) => `cache${index}`)}] = caches
    const [${keys.map((_, index) => `items${index}`)}] = caches.map(({ items }) => items)
    ${declarations}
    return function (object, key, cache, depth, text) {
      if (typeof object !== 'object' || object === null || depth === 0) ${FALLBACK}
      if (object.toJSON !== undefined || object.constructor !== type || Array.isArray(object)) ${FALLBACK}
      ${guard}
      const { ints, doubles } = tape
      let value, word; ${LOAD}
      ${emitEntry(`cache.bits | ${JsonEntryTag.Object}`)}
      ${properties}
      ${emitEntry(JsonEntryTag.End)}
      ${CHECK_TEXT}; ${SAVE}
      return text
    }`
  return generateFunction(source, {
    keys,
    caches,
    type,
    generic,
    assertCapacity,
    hasOwn,
    writeText,
    saveTop,
    throwSizeExceeded,
    tape: sharedTape,
  })
}
