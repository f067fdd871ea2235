// Converts the messages of protobuf-es, protobufjs and ts-proto to the plain objects that value writers read.

import type { WireField } from '../common/protobuf-wire.js'
import { isProtobufjsMessage } from '../common/records.js'
import { ConversionError } from './logical/converter.js'
import { UNKNOWN_FIELDS } from './protobuf-messages.js'

type Message = Record<PropertyKey, unknown>

/** Describes one message type. It is part of the type table. */
export interface MessageLayout {
  typeName: string
  /** Each property name of each oneof, with the property names of the oneof's members. */
  oneofs: [name: string, memberNames: string[]][]
  /** The wrapper fields, which protobuf-es holds as their bare values. */
  wrappers: string[]
  /** The `Struct` fields, which protobuf-es holds as JSON objects. */
  structs: [name: string, isMap: boolean][]
}

/** protobuf-es appends `$` to a property name that a message object would otherwise inherit or need. */
const RESERVED_NAMES = ['constructor', 'toString', 'toJSON', 'valueOf'].map((name) => ({
  name,
  escapedName: `${name}$`,
}))

const isObject = (value: unknown): value is Message => typeof value === 'object' && value !== null

/**
 * Returns `message` as a plain object, or `message` itself if it has no `$typeName` and no oneof object. The keys of
 * `fields` are the property names of the message type's fields.
 */
export function convertGeneratedMessage(
  message: Message,
  layout: MessageLayout,
  fields: Map<string, number>,
): Message | ConversionError {
  if (message.constructor !== Object && isProtobufjsMessage(message)) return copyProtobufjsMessage(message)
  const { $typeName } = message
  if ($typeName === undefined && !layout.oneofs.some(([name]) => isObject(message[name]))) return message
  if ($typeName !== undefined && $typeName !== layout.typeName) {
    return new ConversionError(layout.typeName, 'the $typeName of the object names another message')
  }
  const { $typeName: _, $unknown, ...result } = message
  // protobuf-es keeps the values of unset fields on a prototype, so only its own properties count.
  if ($typeName === undefined && Object.getPrototypeOf(message) !== Object.prototype)
    copyInheritedFields(message, result, layout, fields)
  if (Array.isArray($unknown)) (result as Message)[UNKNOWN_FIELDS] = Buffer.concat($unknown.flatMap(encodeUnknownField))
  for (const { name, escapedName } of RESERVED_NAMES) {
    if (result[escapedName] === undefined) continue
    result[name] = result[escapedName]
    result[escapedName] = undefined
  }
  for (const [name, memberNames] of layout.oneofs) {
    const reason = flattenOneof(result, name, memberNames)
    if (reason !== undefined) return new ConversionError(layout.typeName, `the oneof '${name}' ${reason}`)
  }
  if ($typeName !== undefined) boxWellKnownTypes(result, layout)
  return result
}

/** Adds the oneof objects and the `fields` that `message` inherits, such as the getters of a class, to its `copy`. */
function copyInheritedFields(
  message: Message,
  copy: Message,
  layout: MessageLayout,
  fields: Map<string, number>,
): void {
  const isInherited = (name: string) => !(name in copy) && name in message
  const replacedNames: string[] = []
  for (const [name, memberNames] of layout.oneofs) {
    const oneof = isInherited(name) ? message[name] : copy[name]
    if (!isObject(oneof)) continue
    copy[name] = oneof
    // A getter for a member usually derives its value from the oneof object.
    replacedNames.push(...memberNames)
  }
  for (const name of fields.keys()) if (isInherited(name) && !replacedNames.includes(name)) copy[name] = message[name]
}

/** Copies only own properties, as the encoder of protobufjs reads only those. `$unknowns` is not enumerable. */
function copyProtobufjsMessage(message: Message): Message {
  const { $unknowns, ...result } = message
  return Array.isArray($unknowns) ? { ...result, [UNKNOWN_FIELDS]: Buffer.concat($unknowns) } : result
}

/** Replaces `{ case, value }` or ts-proto's `{ $case, value }` with the member's property. Returns why it cannot. */
function flattenOneof(message: Message, name: string, memberNames: string[]): string | undefined {
  const oneof = message[name]
  if (!isObject(oneof)) return undefined
  message[name] = undefined
  const caseName = oneof.case ?? oneof.$case
  if (caseName === undefined) {
    return Object.values(oneof).every((value) => value === undefined) ? undefined : "has a value and no 'case'"
  }
  const member = memberNames.includes(caseName as string)
    ? (caseName as string)
    : memberNames.find((memberName) => `${memberName}$` === caseName)
  if (member === undefined) return `has a case that is not one of ${[...new Set(memberNames)].join(', ')}`
  const value = Object.hasOwn(oneof, 'value') ? oneof.value : oneof[member]
  if (value === undefined || value === null) return `has the case '${member}' and no value`
  if (Object.hasOwn(message, member) && message[member] !== undefined && message[member] !== null) {
    return `has the case '${member}', which is also a property of the message`
  }
  message[member] = value
  return undefined
}

function boxWellKnownTypes(message: Message, { wrappers, structs }: MessageLayout): void {
  for (const name of wrappers) {
    const value = message[name]
    // A field can have the name of an inherited method, such as `valueOf`.
    if (value === undefined || !Object.hasOwn(message, name)) continue
    if (typeof value !== 'object' || ArrayBuffer.isView(value)) message[name] = { value }
  }
  for (const [name, isMap] of structs) {
    const value = message[name]
    if (!isObject(value)) continue
    if (Array.isArray(value)) message[name] = value.map(toStruct)
    else message[name] = isMap ? mapValues(value, toStruct) : toStruct(value)
  }
}

function mapValues(object: Message, convert: (value: unknown) => unknown): Message {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, convert(value)]))
}

function toStruct(json: unknown): unknown {
  return isObject(json) ? { fields: mapValues(json, toValue) } : json
}

function toValue(json: unknown): unknown {
  if (json === undefined) return undefined
  if (json === null) return { null_value: 0 }
  if (Array.isArray(json)) return { list_value: { values: json.map(toValue) } }
  if (typeof json === 'object') return { struct_value: toStruct(json) }
  if (typeof json === 'string') return { string_value: json }
  return typeof json === 'boolean' ? { bool_value: json } : { number_value: json }
}

function encodeUnknownField({ no, wireType, data }: WireField): Uint8Array[] {
  const tagBytes: number[] = []
  let tag = ((no << 3) | wireType) >>> 0
  for (; tag >= 0x80; tag >>>= 7) tagBytes.push(tag | 0x80)
  return [Uint8Array.of(...tagBytes, tag), data]
}
