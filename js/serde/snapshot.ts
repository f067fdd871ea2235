import { isDeepStrictEqual } from 'node:util'
import { isAnyArrayBuffer, isDate } from 'node:util/types'
import { isBytes, isMap } from '../common/type-guards.js'
import { getUnsetGetter, isUnsetGetter } from '../engine/protobuf-messages.js'

/** Above the largest `limits.depth` and `limits.slots`. The encoder rejects a value that exceeds either. */
const MAX_DEPTH = 1100
const MAX_PROPERTY_COUNT = 64 * 1024 * 1024
/** Just below the capacity of a V8 Map. */
const MAX_OBJECT_COUNT = 2 ** 24 - 1

/** The captured state of one object. */
interface ObjectState {
  original: object
  /** The names of `values`: own enumerable properties, then prototype getters. Undefined for an array or a Map. */
  keys: string[] | undefined
  ownKeyCount: number
  /** For a Map, such as the headers of a message, its keys and values in alternation. */
  values: unknown[]
  /** A copy of a Date or of binary data. */
  copy?: object
  /** The result of `toJSON`, in a one-element array. */
  json?: unknown[]
}

/**
 * The state of a value at one time. A call that waits for a schema takes a snapshot first, so that it encodes the same
 * bytes as a call that does not wait, even if the caller then mutates the value.
 */
export class ValueSnapshot<Value> {
  readonly #value: Value
  readonly #states = new Map<unknown, ObjectState>()
  #remainingProperties = MAX_PROPERTY_COUNT

  constructor(value: Value) {
    this.#value = value
    this.#captureValue(value, 0, [])
  }

  /**
   * Returns the value as it was captured. Encode the result before the next `await`: objects that have not changed
   * are returned themselves, so that class instances keep their private state, and only the others are rebuilt.
   */
  getValue(): Value {
    const isUnchanged = this.#states.values().every((state) => this.#matchesState(state, state.values, state.json))
    return isUnchanged ? this.#value : (this.#restoreValue(this.#value, new Map()) as Value)
  }

  /** `getterPrototypes` ends the recursion through getters that return new instances of their own class. */
  #captureValue(value: unknown, depth: number, getterPrototypes: readonly unknown[]): void {
    if (typeof value !== 'object' || value === null || depth > MAX_DEPTH || this.#states.has(value)) return
    const prototype = Object.getPrototypeOf(value)
    if (getterPrototypes.includes(prototype)) return
    if (Array.isArray(value) && value.length > this.#remainingProperties) return
    const state = this.#states.size < MAX_OBJECT_COUNT ? readState(value) : undefined
    if (state === undefined) return
    this.#states.set(value, state)
    this.#remainingProperties -= state.values.length
    if (this.#remainingProperties < 0) return
    const computedPrototypes =
      state.ownKeyCount < state.values.length || state.json ? [...getterPrototypes, prototype] : getterPrototypes
    for (let index = 0; index < state.values.length; index++)
      this.#captureValue(
        state.values[index],
        depth + 1,
        index < state.ownKeyCount ? getterPrototypes : computedPrototypes,
      )
    if (state.json !== undefined) this.#captureValue(state.json[0], depth + 1, computedPrototypes)
  }

  #restoreValue(value: unknown, restored: Map<unknown, unknown>): unknown {
    const state = typeof value === 'object' ? this.#states.get(value) : undefined
    if (state === undefined) return value
    if (restored.has(value)) return restored.get(value)
    // A cycle resolves to the original object, which the encoder rejects.
    restored.set(value, value)
    const values = state.values.map((child) => this.#restoreValue(child, restored))
    const json = state.json?.map((child) => this.#restoreValue(child, restored))
    const isUnchanged = this.#matchesState(state, values, json)
    if (!isUnchanged) restored.set(value, state.copy ?? rebuildObject(state, values, json))
    return restored.get(value)
  }

  #matchesState(state: ObjectState, values: unknown[], json: unknown[] | undefined): boolean {
    if (state.copy !== undefined) return isDeepStrictEqual(state.original, state.copy)
    const current = readState(state.original)
    if (current === undefined) return false
    // A getter or `toJSON` can return a new object on each call, so those results are compared by content.
    const isEqual = (child: unknown, index: number) =>
      Object.is(child, current.values[index]) ||
      (index >= state.ownKeyCount && isDeepStrictEqual(child, current.values[index]))
    return (
      values.length === current.values.length &&
      values.every(isEqual) &&
      (state.keys?.every((key, index) => key === current.keys?.[index]) ?? true) &&
      (json === current.json || isDeepStrictEqual(json, current.json))
    )
  }
}

/** Returns undefined if a getter throws. The encoder then reads the original object, and reports that error. */
function readState(original: object): ObjectState | undefined {
  const state: ObjectState = { original, keys: undefined, ownKeyCount: 0, values: [] }
  try {
    if (ArrayBuffer.isView(original) || isAnyArrayBuffer(original) || isDate(original)) {
      state.copy = isBytes(original) ? Buffer.from(original) : structuredClone(original)
      return state
    }
    if (Array.isArray(original)) state.values = [...original]
    else if (isMap(original)) state.values = [...original].flat()
    else {
      const ownKeys = Object.keys(original)
      const keys = original.constructor === Object ? ownKeys : [...ownKeys, ...listGetterNames(original)]
      const { toJSON } = original as { toJSON?: unknown }
      state.keys = keys
      // The getter of an unset Protobuf field stands for its state, because its value equals that of a set field.
      state.values = keys.map((key) => getUnsetGetter(original, key) ?? Reflect.get(original, key))
      state.ownKeyCount = ownKeys.length
      if (typeof toJSON === 'function') state.json = [toJSON.call(original, '')]
      return state
    }
    state.ownKeyCount = state.values.length
    return state
  } catch {
    return undefined
  }
}

/** Lists the getters that a user's class defines. Built-in and library value types set `Symbol.toStringTag`. */
function listGetterNames(object: object): string[] {
  const names: string[] = []
  if (Symbol.toStringTag in object) return names
  let prototype = Object.getPrototypeOf(object)
  for (
    ;
    prototype !== null && Object.getPrototypeOf(prototype) !== null;
    prototype = Object.getPrototypeOf(prototype)
  ) {
    for (const [name, { get }] of Object.entries(Object.getOwnPropertyDescriptors(prototype)))
      if (get !== undefined && !Object.hasOwn(object, name) && !names.includes(name)) names.push(name)
  }
  return names
}

function rebuildObject(
  { original, keys, ownKeyCount }: ObjectState,
  values: unknown[],
  json: unknown[] | undefined,
): object {
  if (isMap(original))
    return new Map(Array.from({ length: values.length / 2 }, (_, index) => [values[2 * index], values[2 * index + 1]]))
  if (keys === undefined) return values
  const copy = Object.create(Object.getPrototypeOf(original))
  const defineValue = (key: PropertyKey, value: unknown, enumerable: boolean) =>
    Object.defineProperty(copy, key, { value, enumerable, configurable: true, writable: true })
  // Symbols and non-enumerable properties hold state such as unknown Protobuf fields.
  for (const key of Reflect.ownKeys(original))
    if (typeof key === 'symbol' || !Object.prototype.propertyIsEnumerable.call(original, key))
      Object.defineProperty(copy, key, { ...Object.getOwnPropertyDescriptor(original, key), configurable: true })
  for (const [index, key] of keys.entries()) {
    const value = values[index]
    if (isUnsetGetter(value)) Object.defineProperty(copy, key, { get: value, enumerable: true })
    else defineValue(key, value, index < ownKeyCount)
  }
  if (json !== undefined) defineValue('toJSON', () => json[0], false)
  return copy
}
