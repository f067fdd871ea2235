// Creates a value from the tape, as the code from crates/codegen/src/js/read_value.rs does.

import { FieldFlag, SlotTag, TypeCode, TypeFlag } from '../../native/generated/layout.js'
import type { StringChunks } from '../ffi.js'
import { convertStructToJson, readUint8Array, readUnknownFields } from '../protobuf-es.js'
import { addUnsetState, attachUnknownFields } from '../protobuf-messages.js'
import {
  createDictionaryObject,
  defineOwnProperty,
  isInheritedName,
  readBytes,
  readInt64,
  readMapKey,
  readString,
  readUint64,
} from '../read.js'
import { sharedTape } from '../tape.js'
import type { ProtobufEsField } from './table-entries.js'
import { PackedField, type TypeNode } from './type-table.js'
import { valueCounter } from './value-counter.js'

const tape = sharedTape
const counter = valueCounter

/** The flags of which a Protobuf enum has one, and an Avro enum has none. */
const ACCEPTS_NUMBERS = TypeFlag.AcceptsAnyNumber | TypeFlag.AcceptsDeclaredNumbers

type Properties = Record<string, unknown>

/** Returns the value of `type` in slot `index`. */
export function readValue(type: TypeNode, chunks: StringChunks, index: number): unknown {
  const lo = tape.ints[index << 1]
  const hi = tape.ints[(index << 1) + 1]
  let { flags } = type
  if ((flags & TypeFlag.CodeMask) === TypeCode.Optional) {
    if (hi === SlotTag.Null) return null
    flags = type.innerFlags
    type = type.inner
  }
  switch (flags & TypeFlag.CodeMask) {
    case TypeCode.Bytes:
      return flags & TypeFlag.ProtobufEs ? readUint8Array(chunks, lo, hi) : readBytes(chunks, lo, hi)
    case TypeCode.Enum:
      if (!(flags & TypeFlag.DecodesString)) return lo
      return flags & ACCEPTS_NUMBERS ? (type.symbolNames.get(lo) ?? lo) : type.symbols[lo]
    case TypeCode.Logical:
      return convertLogical(type, readValue(type.inner, chunks, index))
    case TypeCode.Array:
      return hi === 0 ? [] : readArray(type, chunks, lo, hi)
    case TypeCode.Map:
      return readMap(type, chunks, lo, hi)
    case TypeCode.Record:
      return flags & TypeFlag.ProtobufEs
        ? readProtobufEsMessage(type, chunks, lo, hi)
        : readRecord(type, chunks, lo, hi)
    case TypeCode.Union:
      return readUnion(type, chunks, lo, hi)
    default:
      return readPrimitive(flags, chunks, index)
  }
}

/** `readValue` that reads `flags` and not `type` for a primitive. */
function readChild(flags: number, type: TypeNode, chunks: StringChunks, index: number): unknown {
  return (flags & TypeFlag.CodeMask) <= TypeCode.String
    ? readPrimitive(flags, chunks, index)
    : readValue(type, chunks, index)
}

function readPrimitive(flags: number, chunks: StringChunks, index: number): unknown {
  const lo = tape.ints[index << 1]
  const hi = tape.ints[(index << 1) + 1]
  switch (flags & TypeFlag.CodeMask) {
    case TypeCode.Boolean:
      return lo !== 0
    case TypeCode.Int32:
      return lo
    case TypeCode.Uint32:
      return lo >>> 0
    case TypeCode.Int64:
      return convertInt64(flags, hi === SlotTag.Int64 ? readInt64(lo) : tape.doubles[index])
    case TypeCode.Uint64:
      return convertInt64(flags, hi === SlotTag.Int64 ? readUint64(lo) : tape.doubles[index])
    case TypeCode.Float:
    case TypeCode.Double:
      return tape.doubles[index]
    case TypeCode.String:
      return readString(chunks, lo, hi)
    default:
      return null
  }
}

function convertInt64(flags: number, value: number | bigint): unknown {
  if (flags & TypeFlag.DecodesBigint) return BigInt(value)
  return flags & TypeFlag.DecodesString ? `${value}` : value
}

function convertLogical(type: TypeNode, base: unknown): unknown {
  if (type.flags & TypeFlag.ProtobufEs) return convertStructToJson(base as never)
  return type.flags & TypeFlag.ConvertsDecoded ? type.converter?.decode(base as never) : base
}

function readArray({ inner, innerFlags }: TypeNode, chunks: StringChunks, first: number, count: number): unknown[] {
  counter.count += count
  const code = innerFlags & TypeFlag.CodeMask
  if (code === TypeCode.Double || code === TypeCode.Float) return readDoubles(first, count)
  const array = new Array(count)
  for (let index = 0; index < count; index++) array[index] = readChild(innerFlags, inner, chunks, first + index)
  return array
}

/** A separate allocation site, which lets V8 store the numbers unboxed. */
function readDoubles(first: number, count: number): number[] {
  const array = new Array(count)
  for (let index = 0; index < count; index++) array[index] = tape.doubles[first + index]
  return array
}

function readMap(type: TypeNode, chunks: StringChunks, first: number, count: number): Properties {
  const { ints } = tape
  const end = first + 2 * count
  const hasStringKeys = (type.key.flags & TypeFlag.CodeMask) === TypeCode.String
  counter.count += count
  // If the first and last keys are not cached, the keys are probably ids. Each would create a hidden class.
  const hasIdKeys = hasStringKeys && count > 1 && ints[2 * first + 1] >= 0 && ints[2 * (end - 2) + 1] >= 0
  const map: Properties = hasIdKeys ? createDictionaryObject() : {}
  for (let index = first; index < end; index += 2) {
    const key = hasStringKeys
      ? readMapKey(chunks, ints[2 * index], ints[2 * index + 1])
      : (readValue(type.key, chunks, index) as string)
    const value = readChild(type.innerFlags, type.inner, chunks, index + 1)
    if (key === '__proto__') defineOwnProperty(map, key, value)
    else map[key] = value
  }
  return map
}

function readUnion(type: TypeNode, chunks: StringChunks, index: number, branchIndex: number): unknown {
  if (branchIndex === SlotTag.Null) return null
  // `branches` omits null, so the branches after null are at a lower index.
  const { branches } = type
  let position = Math.min(branchIndex, branches.length - 1)
  while (position >= 0 && branches[position].index > branchIndex) position--
  if (position < 0 || branches[position].index !== branchIndex) return null
  const { name, typeId } = branches[position]
  const value = readValue(type.table.types[typeId], chunks, index)
  return type.flags & TypeFlag.Wrapped ? { [name]: value } : value
}

/** `unknown` is 0, or 1 plus the slot index of the unknown Protobuf fields. */
function readRecord(type: TypeNode, chunks: StringChunks, first: number, unknown: number): Properties {
  const { packedFields, fieldCount } = type
  const record = new (type.Record ?? createRecordConstructor(type))()
  let hasUnset = false
  counter.count += fieldCount
  for (let position = 0; position < fieldCount; position++) {
    const offset = position * PackedField.Length
    const flags = packedFields[offset + PackedField.Flags] as number
    const isNull = tape.ints[2 * (first + position) + 1] === SlotTag.Null
    if (isNull && flags & FieldFlag.HasUnsetValue) {
      const { name, unsetProperty } = type.fields[position]
      Object.defineProperty(record, name, unsetProperty as PropertyDescriptor)
      hasUnset = true
      continue
    }
    const value =
      isNull && flags & FieldFlag.Optional
        ? null
        : readChild(flags, packedFields[offset + PackedField.Type] as TypeNode, chunks, first + position)
    if (flags & FieldFlag.HasInheritedName) defineOwnProperty(record, type.fields[position].name, value)
    else record[packedFields[offset] as string] = value
  }
  if (hasUnset) addUnsetState(record)
  if (unknown !== 0 && type.flags & TypeFlag.Message) attachUnknownFields(record, chunks, unknown - 1)
  return record
}

function readProtobufEsMessage(type: TypeNode, chunks: StringChunks, first: number, unknown: number): Properties {
  const fields = type.entry.protobufEsFields as ProtobufEsField[]
  const message = new (type.Record ?? createRecordConstructor(type))()
  message.$typeName = type.layout?.typeName
  counter.count += fields.length
  for (const { index, property, caseName, startsOneof, isOptional, typeId, conversion } of fields) {
    if (startsOneof) setOwnProperty(message, property, { case: undefined })
    if (isOptional && tape.ints[2 * (first + index) + 1] === SlotTag.Null) continue
    let value = readValue(type.table.types[typeId], chunks, first + index)
    if (conversion === 'unwrap') value = (value as Properties).value
    else if (conversion === 'string') value = String(value)
    else if (conversion === 'stringItems') value = (value as unknown[]).map(String)
    setOwnProperty(message, property, caseName === null ? value : { case: caseName, value })
  }
  if (unknown !== 0) message.$unknown = readUnknownFields(chunks, unknown - 1)
  return message
}

function setOwnProperty(object: Properties, name: string, value: unknown): void {
  if (isInheritedName(name)) defineOwnProperty(object, name, value)
  else object[name] = value
}

/** V8 stores an object with more properties as a hash table. */
const MAX_FAST_PROPERTIES = 128

/**
 * V8 sizes an object by the assignments in its constructor, even unreachable ones, and shrinks that size to the fullest
 * of the constructor's first few objects. Each call returns a constructor that has its own hidden classes.
 */
const createEmptyConstructor: () => new () => Properties = new Function(
  `return () => function Record() { if (false) { ${'this.p = 0;'.repeat(MAX_FAST_PROPERTIES)} } }`,
)()

function createRecordConstructor(type: TypeNode): new () => Properties {
  const Record = createEmptyConstructor()
  Record.prototype = type.prototype
  type.Record = Record
  if (type.flags & TypeFlag.ProtobufEs) return Record
  // Properties that start as null accept any later value with no new hidden class.
  const template = new Record()
  for (let position = 0; position < type.fieldCount; position++) {
    const name = type.packedFields[position * PackedField.Length] as string | null
    if (name === null) defineOwnProperty(template, type.fields[position].name, null)
    else template[name] = null
  }
  type.template = template
  return Record
}
