// The state of a Protobuf message that its property values cannot express: unknown fields and unset defaults.

import { isBytes } from '../common/type-guards.js'
import type { StringChunks } from './ffi.js'
import { defineOwnProperty, readBytes } from './read.js'
import { sharedTape as tape } from './tape.js'
import { writeBytes } from './write.js'

/**
 * The key under which a decoded Protobuf message holds the encoded fields that its schema does not declare. The
 * property exists only if there are such fields. Encoding writes them again.
 */
export const UNKNOWN_FIELDS: unique symbol = Symbol.for('schemawire.unknownFields')

/**
 * The key under which a decoded Protobuf message lists its unset fields that read as a default, with those defaults. The
 * property exists only if there were such fields. A copy that has the property keeps those fields unset on encoding.
 */
export const UNSET_FIELDS: unique symbol = Symbol.for('schemawire.unsetFields')

type Message = Record<PropertyKey, unknown>

/** Stores the bytes in slot `index` as the unknown fields of `message`. */
export function attachUnknownFields(message: Message, chunks: StringChunks, index: number): void {
  message[UNKNOWN_FIELDS] = readBytes(chunks, tape.ints[2 * index], tape.ints[2 * index + 1])
}

/** Writes `bytes` as the unknown fields of the record in slot `recordIndex`. Returns false if it is not bytes. */
export function writeUnknownFields(bytes: unknown, recordIndex: number): boolean {
  const index = tape.reserveSlots(1)
  tape.ints[2 * recordIndex + 1] = index + 1
  return writeBytes(bytes, index, undefined)
}

const INSPECT = Symbol.for('nodejs.util.inspect.custom')
const lookupGetter = (Object.prototype as { __lookupGetter__(key: PropertyKey): object | undefined }).__lookupGetter__
const defaultGetters = new WeakSet<object>()

/** Makes `console.log` print the default of an unset field in place of `[Getter/Setter]`. */
const INSPECT_PROPERTY: PropertyDescriptor = {
  value(this: Message) {
    const { [UNSET_FIELDS]: _, ...fields } = this
    return fields
  },
  configurable: true,
}

/** A spread copies the values of accessors, so this getter computes the presence at the time of the copy. */
const UNSET_FIELDS_PROPERTY = createAccessor(UNSET_FIELDS, getUnsetFields)

function getUnsetFields(this: Message): Message {
  const defaults = {}
  for (const name of Object.keys(this)) {
    const getDefault = getUnsetGetter(this, name)
    if (getDefault !== undefined) defineOwnProperty(defaults, name, getDefault())
  }
  return defaults
}

/**
 * Returns the descriptor of the property `name` while its field is unset. Reading the property calls `getDefault`.
 * Assigning any value, even the default, makes it a data property, which sets the field.
 */
export function createUnsetProperty(name: string, getDefault: () => unknown): PropertyDescriptor {
  defaultGetters.add(getDefault)
  return createAccessor(name, getDefault)
}

/** Returns the descriptor of an accessor that an assignment replaces with a data property. */
function createAccessor(key: PropertyKey, getValue: () => unknown): PropertyDescriptor {
  return {
    get: getValue,
    set(this: Message, value: unknown) {
      Object.defineProperty(this, key, { value, writable: true, enumerable: true, configurable: true })
    },
    enumerable: true,
    configurable: true,
  }
}

/** Adds `UNSET_FIELDS` and the inspect method to a decoded message that has unset properties. */
export function addUnsetState(message: Message): void {
  Object.defineProperty(message, INSPECT, INSPECT_PROPERTY)
  Object.defineProperty(message, UNSET_FIELDS, UNSET_FIELDS_PROPERTY)
}

/**
 * Whether the property `name` was unset when its message was decoded, and has not been assigned since. In a copy of the
 * message an assignment cannot be detected, so the property is unset while it has the value in `UNSET_FIELDS`.
 */
export function isUnsetProperty(message: object, name: string): boolean {
  if (getUnsetGetter(message, name) !== undefined) return true
  if (!(UNSET_FIELDS in message) || lookupGetter.call(message, UNSET_FIELDS) === getUnsetFields) return false
  const defaults = message[UNSET_FIELDS]
  if (typeof defaults !== 'object' || defaults === null || !Object.hasOwn(defaults, name)) return false
  const value = Reflect.get(message, name)
  const defaultValue = Reflect.get(defaults, name)
  return isBytes(value) && isBytes(defaultValue)
    ? Buffer.compare(value, defaultValue) === 0
    : Object.is(value, defaultValue)
}

/** Returns the getter of the property `name` if the property is unset. */
export function getUnsetGetter(message: object, name: string): (() => unknown) | undefined {
  const getter = lookupGetter.call(message, name)
  return isUnsetGetter(getter) ? getter : undefined
}

export function isUnsetGetter(value: unknown): value is () => unknown {
  return typeof value === 'function' && defaultGetters.has(value)
}

/**
 * Whether a member of a oneof takes precedence over the null in its `Value` member `name`. In a clone of a decoded message
 * every unset member is null, so a null counts only if no member has another value and no earlier `Value` is null.
 */
export function isOtherMemberSet(message: Message, members: [name: string, isValue: boolean][], name: string): boolean {
  let isEarlier = true
  return members.some(([member, isValue]) => {
    isEarlier &&= member !== name
    if (message[member] === null) return isEarlier && isValue && !isUnsetProperty(message, member)
    return message[member] !== undefined
  })
}
