// Decides which objects can be written as a record or a map without losing their content.

const NON_RECORD_CLASSES = [
  Date,
  Map,
  Set,
  WeakMap,
  WeakSet,
  Promise,
  RegExp,
  Error,
  ArrayBuffer,
  String,
  Number,
  Boolean,
  BigInt,
  Symbol,
  WeakRef,
]
/** Listed by name, because Node.js loads these classes on first use. */
const WEB_CLASSES = ['URL', 'URLSearchParams', 'Headers', 'FormData', 'Blob', 'File']
const NON_RECORD_TAGS = new Set(
  [...NON_RECORD_CLASSES.map(({ name }) => name), ...WEB_CLASSES].map((name) => `[object ${name}]`),
)

/** Instances of user classes are records. Built-in classes are not, because their state is in internal slots. */
export function isRecord(value: object): boolean {
  if (Array.isArray(value) || ArrayBuffer.isView(value)) return false
  const tag = Object.prototype.toString.call(value)
  return tag === '[object Object]' || !(NON_RECORD_TAGS.has(tag) || tag.startsWith('[object Temporal.'))
}

/** Whether `value` is a message of protobufjs, whose prototype holds the defaults of its unset fields. */
export function isProtobufjsMessage(value: object): boolean {
  const prototype = Object.getPrototypeOf(value)
  if (typeof prototype?.constructor?.encode !== 'function') return false
  // Unlike the members of a class, those defaults are enumerable.
  for (const _ in prototype) return true
  return false
}

/**
 * Whether `value` would be written as empty although it has state: in private fields, symbols, a closure or internal
 * slots. `fields` has the property names of a record; a map has none. An instance of a class with no members is empty.
 */
export function hasHiddenState(value: object, fields?: Map<string, number>): boolean {
  if (fields?.size === 0) return false
  // Enumerating is slow for an object in dictionary mode, such as one with no prototype.
  if (fields) for (const name of fields.keys()) if (name in value && !(name in Object.prototype)) return false
  if (!('toJSON' in value)) for (const _ in value) return false
  if (Object.keys(value).length > 0) return fields !== undefined && typeof (value as Date).toJSON === 'function'
  if (Reflect.ownKeys(value).length > 0) return true
  // The last prototype of a chain is the `Object.prototype` of some realm.
  for (
    let type = Object.getPrototypeOf(value);
    type && Object.getPrototypeOf(type);
    type = Object.getPrototypeOf(type)
  ) {
    if (Reflect.ownKeys(type).some((key) => key !== 'constructor')) return true
    if (/[\s{;.]#[\p{L}_$]/u.test(String(type.constructor))) return true
  }
  return false
}
