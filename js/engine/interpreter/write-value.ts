// Validates a value and writes it to the tape, as the code from crates/codegen/src/js/write_value does.
//
// Each `write` function takes the slot `index`, the nesting levels `depth` that remain, and the string buffer `strings`,
// and returns the extended buffer. If `path` is undefined, the function returns false at the first error. Otherwise it
// reports each error as an issue at `path` and continues, and the slots that it writes have no use.

import { hasHiddenState, isProtobufjsMessage, isRecord } from '../../common/records.js'
import { FieldFlag, SlotTag, Threshold, TypeCode, TypeFlag } from '../../native/generated/layout.js'
import * as issues from '../issues.js'
import { ConversionError } from '../logical/converter.js'
import { convertGeneratedMessage, type MessageLayout } from '../protobuf-generated.js'
import { isOtherMemberSet, isUnsetProperty, UNKNOWN_FIELDS, writeUnknownFields } from '../protobuf-messages.js'
import { isInheritedName } from '../read.js'
import * as propertyRead from '../read-property.js'
import { getLength } from '../string-length.js'
import { sharedTape } from '../tape.js'
import {
  beginContainer,
  getOwnProperty,
  hasObjectPrototype,
  hasOnlyFields,
  inheritsField,
  parseMapKey,
  throwDepthExceeded,
  throwSizeExceeded,
  writeBase64,
  writeBytes,
  writeInlineString,
  writeInt64,
  writeLargeString,
} from '../write.js'
import { type FieldNode, PackedField, type TypeNode } from './type-table.js'
import { valueCounter } from './value-counter.js'
import { searchBranches, writeUnwrappedBranch, writeWrappedBranch } from './write-union.js'

const tape = sharedTape
const { readProperty } = propertyRead
const counter = valueCounter
/** Unlike `===`, it does not load the hidden classes of two identical strings, which are cache misses. */
const isSame = Object.is
const hasOwn = Object.prototype.hasOwnProperty

export type Path = issues.Path | undefined
export type Result = string | false
type Properties = Record<PropertyKey, unknown>

/** The smallest double that rounds to infinity as a float. */
const FLOAT_OVERFLOW = 3.4028235677973366e38

export function writeValue(
  type: TypeNode,
  value: unknown,
  index: number,
  depth: number,
  strings: string,
  path: Path,
): Result {
  const { flags } = type
  if ((value === null || value === undefined) && flags & TypeFlag.AcceptsNull)
    return writeSlot(index, 0, SlotTag.Null, strings)
  const code: TypeCode = flags & TypeFlag.CodeMask
  switch (code) {
    case TypeCode.String:
      if (typeof value !== 'string') break
      // A write with no `path` leaves the lone surrogates of short strings to the Rust encoder.
      if (path === undefined) return writeText(flags, value, index, strings)
      if (value.isWellFormed()) return strings
      break
    case TypeCode.Int64:
    case TypeCode.Uint64:
      if (writeScalar(flags, value, index) || writeInt64(value, index, code === TypeCode.Uint64)) return strings
      break
    case TypeCode.Bytes:
      if (writeBytes(value, index, type.size) || (flags & TypeFlag.AcceptsBase64 && writeBase64(value, index)))
        return strings
      break
    case TypeCode.Enum: {
      if (writeScalar(flags, value, index)) return strings
      const number = type.symbolNumbers.get(value)
      if (number !== undefined) return writeSlot(index, number | 0, 0, strings)
      break
    }
    case TypeCode.Logical:
      return writeLogical(type, value, index, depth, strings, path)
    case TypeCode.Array:
      if (Array.isArray(value)) return writeArray(type, value, index, enterContainer(depth), strings, path)
      break
    case TypeCode.Map:
      if (isPlainObject(value) || isClassInstance(value, undefined))
        return writeMap(type, value, index, enterContainer(depth), strings, path)
      break
    case TypeCode.Record: {
      const isPlain = isPlainObject(value)
      if (isPlain || isClassInstance(value, type.fieldIndexes))
        return writeRecord(type, value as Properties, isPlain, index, enterContainer(depth), strings, path)
      break
    }
    case TypeCode.Optional: {
      if (
        path !== undefined ||
        (!(flags & TypeFlag.Dispatched) && (value as Properties)[type.branches[0].name] !== undefined)
      )
        return searchBranches(type, value, index, depth, strings, path, undefined)
      const result = writeChild(type.innerFlags, type.inner, value, index, depth, strings)
      return result !== false ? result : searchBranches(type, value, index, depth, strings, undefined, 0)
    }
    case TypeCode.Union:
      if (path !== undefined) return searchBranches(type, value, index, depth, strings, path, undefined)
      return flags & TypeFlag.Wrapped
        ? writeWrappedBranch(type, value, index, depth, strings)
        : writeUnwrappedBranch(type, value, index, depth, strings)
    default:
      if (writeScalar(flags, value, index)) return strings
  }
  return rejectValue(type, value, strings, path)
}

/** `writeValue` with no `path`. For null and the usual values of primitives, it reads `flags` and not `type`. */
function writeChild(
  flags: number,
  type: TypeNode,
  value: unknown,
  index: number,
  depth: number,
  strings: string,
): Result {
  if (value === null && flags & TypeFlag.AcceptsNull) return writeSlot(index, 0, SlotTag.Null, strings)
  const code: TypeCode = flags & TypeFlag.CodeMask
  if (code === TypeCode.String) {
    if (typeof value === 'string') return writeText(flags, value, index, strings)
  } else if (code <= TypeCode.Enum && writeScalar(flags, value, index)) return strings
  return writeValue(type, value, index, depth, strings, undefined)
}

/** Returns false unless `value` is a boolean or a number that the type with `flags` accepts with no lookup. */
function writeScalar(flags: number, value: unknown, index: number): boolean {
  const code: TypeCode = flags & TypeFlag.CodeMask
  if (code === TypeCode.Boolean) return (value === true || value === false) && writeInteger(index, value ? 1 : 0)
  if (typeof value !== 'number') return false
  switch (code) {
    case TypeCode.Int32:
      return (value | 0) === value && writeInteger(index, value)
    case TypeCode.Uint32:
      return value >>> 0 === value && writeInteger(index, value)
    case TypeCode.Enum:
      return (flags & TypeFlag.AcceptsAnyNumber) !== 0 && (value | 0) === value && writeInteger(index, value)
    case TypeCode.Int64:
    case TypeCode.Uint64:
      if (!Number.isSafeInteger(value) || (code === TypeCode.Uint64 && value < 0)) return false
      break
    case TypeCode.Float:
      if (Math.abs(value) >= FLOAT_OVERFLOW && Number.isFinite(value)) return false
      break
    case TypeCode.Double:
      break
    default:
      return false
  }
  // A NaN with a payload could equal a slot tag.
  tape.doubles[index] = Number.isNaN(value) ? Number.NaN : value
  return true
}

function writeInteger(index: number, value: number): true {
  tape.ints[index << 1] = value
  tape.ints[(index << 1) + 1] = 0
  return true
}

/** Rejects every lone surrogate. */
function isValidScalar(type: TypeNode, value: unknown, index: number): boolean {
  if ((type.flags & TypeFlag.CodeMask) === TypeCode.String) return typeof value === 'string' && value.isWellFormed()
  return writeValue(type, value, index, 0, '', undefined) !== false
}

function rejectValue(type: TypeNode, value: unknown, strings: string, path: Path): Result {
  if (path === undefined) return false
  issues.reportWrongType(path, type.entry.expected, value)
  return strings
}

function rejectConversion(error: ConversionError, strings: string, path: Path): Result {
  if (path === undefined) return false
  issues.reportConversionError(path, error)
  return strings
}

function writeSlot(index: number, lo: number, hi: number, strings: string): string {
  tape.ints[index << 1] = lo
  tape.ints[(index << 1) + 1] = hi
  return strings
}

function writeText(flags: number, value: string, index: number, strings: string): Result {
  if (flags & TypeFlag.InlinesStrings && writeInlineString(value, index)) return strings
  const length = getLength(value)
  if (length >= Threshold.LargeStringUnits) return writeLargeString(value, index) && strings
  return writeSlot(index, getLength(strings), length, strings + value)
}

function writeLogical(
  type: TypeNode,
  value: unknown,
  index: number,
  depth: number,
  strings: string,
  path: Path,
): Result {
  const { converter } = type
  const base = converter === null ? value : converter.encode(value)
  if (base instanceof ConversionError) return rejectConversion(base, strings, path)
  if (path === undefined || (type.innerFlags & TypeFlag.CodeMask) >= TypeCode.Array)
    return writeValue(type.inner, base, index, depth, strings, path)
  // The issue for a scalar names the logical type, and describes the value before its conversion.
  return isValidScalar(type.inner, base, index) ? strings : rejectValue(type, value, strings, path)
}

export function isPlainObject(value: unknown): value is Properties {
  return typeof value === 'object' && value !== null && value.constructor === Object
}

/** Whether `value` is an object whose state is in its properties. `fields` is undefined for a map. */
function isClassInstance(value: unknown, fields: Map<string, number> | undefined): value is Properties {
  return typeof value === 'object' && value !== null && isRecord(value) && !hasHiddenState(value, fields)
}

/** Returns the depth that remains for the children of a container. */
function enterContainer(depth: number): number {
  return depth > 0 ? depth - 1 : throwDepthExceeded()
}

function writeArray(
  type: TypeNode,
  items: unknown[],
  index: number,
  depth: number,
  strings: string,
  path: Path,
): Result {
  const { inner, innerFlags } = type
  const checksStringBuffer = (type.flags & TypeFlag.ChecksStringBuffer) !== 0
  const count = items.length
  const first = beginContainer(index, count, count)
  counter.count += count
  if ((innerFlags & TypeFlag.CodeMask) === TypeCode.Double && path === undefined)
    return writeDoubles(items, first, count) && strings
  for (let position = 0; position < count; position++) {
    const result =
      path === undefined
        ? writeChild(innerFlags, inner, items[position], first + position, depth, strings)
        : writeValue(inner, items[position], first + position, depth, strings, [path, position])
    if (result === false) return false
    strings = result
    if (checksStringBuffer && getLength(strings) > tape.stringBufferLimit) throwSizeExceeded()
  }
  return strings
}

/** Encoders do not test the items of a numeric array for slot tags, so NaN needs no normalization. */
function writeDoubles(items: unknown[], first: number, count: number): boolean {
  for (let position = 0; position < count; position++) {
    const item = items[position]
    if (typeof item !== 'number') return false
    tape.doubles[first + position] = item
  }
  return true
}

function writeMap(type: TypeNode, map: Properties, index: number, depth: number, strings: string, path: Path): Result {
  const { key: keyType, inner } = type
  const checksStringBuffer = (type.flags & TypeFlag.ChecksStringBuffer) !== 0
  const parsesKeys = (keyType.flags & TypeFlag.CodeMask) <= TypeCode.Uint32
  let capacity = 0
  for (const _ in map) capacity++
  const first = beginContainer(index, 2 * capacity, 0)
  let count = 0
  for (const name in map) {
    if (!hasOwn.call(map, name)) continue
    const child = readProperty(map, name)
    if (child === undefined) continue
    // Only a Proxy can have more keys in the second loop.
    if (count === capacity) return path !== undefined && strings
    const childPath: Path = path && [path, name]
    const slot = first + 2 * count++
    let result = writeValue(keyType, parsesKeys ? parseMapKey(name) : name, slot, depth, strings, childPath)
    if (result !== false) result = writeValue(inner, child, slot + 1, depth, result, childPath)
    if (result === false) return false
    strings = result
    if (checksStringBuffer && getLength(strings) > tape.stringBufferLimit) throwSizeExceeded()
  }
  counter.count += count
  return writeSlot(index, first, count, strings)
}

/** `isPlain` is the result of `isPlainObject`. */
function writeRecord(
  type: TypeNode,
  record: Properties,
  isPlain: boolean,
  index: number,
  depth: number,
  strings: string,
  path: Path,
): Result {
  const { flags, packedFields, fieldCount } = type
  const isMessage = (flags & TypeFlag.Message) !== 0
  if (isMessage && hasMarker(type, record, isPlain)) {
    const converted = convertGeneratedMessage(record, type.layout as MessageLayout, type.fieldIndexes)
    if (converted instanceof ConversionError) return rejectConversion(converted, strings, path)
    record = converted
    isPlain = isPlainObject(record)
  }
  const first = beginContainer(index, fieldCount, 0)
  counter.count += fieldCount
  const unknownFields = isMessage ? record[UNKNOWN_FIELDS] : undefined
  if (unknownFields !== undefined && !writeUnknownFields(unknownFields, index)) {
    if (path === undefined) return false
    issues.reportWrongType(path, 'bytes for UNKNOWN_FIELDS', unknownFields)
  }

  if (path !== undefined) return finishRecord(type, record, isPlain, first, 0, depth, strings, path)

  // `for…in` loads values by index, which is much faster than by name. This loop writes the leading properties that are
  // in schema order.
  let position = 0
  for (const key in record) {
    const offset = position * PackedField.Length
    const child = position < fieldCount && isSame(key, packedFields[offset]) ? readProperty(record, key) : undefined
    if (child === undefined) return finishRecord(type, record, isPlain, first, position, depth, strings, undefined)
    const fieldFlags = packedFields[offset + PackedField.Flags] as number
    const result =
      fieldFlags & FieldFlag.HasUnsetValue
        ? writeField(type.fields[position], record, child, first + position, depth, strings, undefined)
        : writeChild(
            fieldFlags,
            packedFields[offset + PackedField.Type] as TypeNode,
            child,
            first + position,
            depth,
            strings,
          )
    if (result === false) return false
    strings = result
    position++
  }
  if (position < fieldCount) return finishRecord(type, record, isPlain, first, position, depth, strings, undefined)
  type.propertySurplus += fieldCount
  return (!(flags & TypeFlag.HasOneofs) || checkOneofs(type, first, undefined)) && strings
}

/** Writes the fields from index `position` on, and checks the whole record. `first` is the slot of the first field. */
function finishRecord(
  type: TypeNode,
  record: Properties,
  isPlain: boolean,
  first: number,
  position: number,
  depth: number,
  strings: string,
  path: Path,
): Result {
  const { flags, packedFields, fieldCount } = type
  // The keys are stored by field index. No value is loaded before the previous one is written, because a getter may
  // change the bytes of an earlier field.
  let keyCount = 0
  let remainingKeys: (string | undefined)[] | undefined
  let hasBothNames = false
  let shapeHash = 0
  for (const key in record) {
    // The name is compared again, because a getter may have reordered the properties.
    const isWritten = keyCount < position && isSame(key, packedFields[keyCount * PackedField.Length])
    keyCount++
    const fieldIndex = isWritten ? undefined : type.fieldIndexes.get(key)
    if (fieldIndex === undefined) continue
    remainingKeys ??= new Array(fieldCount)
    hasBothNames ||= remainingKeys[fieldIndex] !== undefined
    remainingKeys[fieldIndex] = key
    shapeHash = (shapeHash * 31 + fieldIndex + 1) & 0xffffff
  }
  type.propertySurplus += 2 * keyCount - fieldCount
  if (position < fieldCount) type.addShape(shapeHash + position)
  const isEnumerated = position < fieldCount && !hasBothNames && hasOnlyEnumerableProperties(record, keyCount)

  let foundCount = position
  for (; position < fieldCount; position++) {
    const offset = position * PackedField.Length
    const fieldFlags = packedFields[offset + PackedField.Flags] as number
    const key = remainingKeys?.[position]
    const child = !isEnumerated ? loadField(type.fields[position], record) : key === undefined ? undefined : record[key]
    if (child !== undefined) {
      const result =
        path === undefined && !(fieldFlags & FieldFlag.HasUnsetValue)
          ? writeChild(
              fieldFlags,
              packedFields[offset + PackedField.Type] as TypeNode,
              child,
              first + position,
              depth,
              strings,
            )
          : writeField(type.fields[position], record, child, first + position, depth, strings, path)
      if (result === false) return false
      strings = result
      foundCount++
    } else if (!(fieldFlags & FieldFlag.Required)) {
      writeSlot(first + position, 0, fieldFlags & FieldFlag.HasDefault ? SlotTag.Absent : SlotTag.Null, strings)
    } else if (path === undefined) return false
    else issues.reportMissingProperty(path, type.fields[position].name)
  }

  if (flags & TypeFlag.HasOneofs && !checkOneofs(type, first, path)) return false
  if (!(flags & TypeFlag.Strict)) return strings
  if (path !== undefined) issues.reportUnknownProperties(path, record, type.fieldIndexes)
  // `for…in` counts no property that a class defines, so equal counts are inconclusive if a class defines a field.
  else if (keyCount !== foundCount || (!isPlain && inheritsField(record, type.fieldIndexes)))
    return hasOnlyFields(record, type.fieldIndexes) && strings
  return strings
}

/** Whether `for…in`, which found `keyCount` keys, has found every property from which a field can be loaded. */
function hasOnlyEnumerableProperties(record: Properties, keyCount: number): boolean {
  return hasObjectPrototype(record) && Object.getOwnPropertyNames(record).length === keyCount
}

/** Whether `message` may be an object of protobuf-es, protobufjs or ts-proto. */
function hasMarker(type: TypeNode, message: Properties, isPlain: boolean): boolean {
  if (message.$typeName !== undefined) return true
  if (type.flags & TypeFlag.HasOneofs) {
    const { oneofs } = type.layout as MessageLayout
    for (let index = 0; index < oneofs.length; index++) if (message[oneofs[index][0]] !== undefined) return true
  }
  return !isPlain && isProtobufjsMessage(message)
}

/** Returns the first defined property of `record` among the names of the field. */
function loadField({ name, alternateNames, flags }: FieldNode, record: Properties): unknown {
  const hasInheritedName = (flags & FieldFlag.HasInheritedName) !== 0
  let child = hasInheritedName ? loadUninheritedProperty(record, name) : record[name]
  for (let index = 0; child === undefined && index < alternateNames.length; index++) {
    const alternateName = alternateNames[index]
    child = hasInheritedName ? loadUninheritedProperty(record, alternateName) : record[alternateName]
  }
  return child
}

function loadUninheritedProperty(record: Properties, name: string): unknown {
  return isInheritedName(name) ? getOwnProperty(record, name) : record[name]
}

/** `child` is the defined property of `field` in `record`, and `path` is the path of `record`. */
function writeField(
  field: FieldNode,
  record: Properties,
  child: unknown,
  index: number,
  depth: number,
  strings: string,
  path: Path,
): Result {
  if (field.flags & FieldFlag.Unsettable) {
    const isUnset = field.unsetProperty === undefined ? child === null : isUnsetField(field, record, child)
    // `checkOneofs` reads the slot, which an invalid `child` leaves as it is.
    tape.ints[(index << 1) + 1] = isUnset ? SlotTag.Null : 0
    if (isUnset) return strings
  }
  return writeValue(field.type, child, index, depth, strings, path && [path, field.name])
}

/** For a field that has an `unsetValue`. */
function isUnsetField(field: FieldNode, record: Properties, child: unknown): boolean {
  const { name, unsetValue } = field
  // A message that was decoded with another schema can have another default.
  const mayBeDefault = typeof unsetValue === 'object' || Object.is(child, unsetValue)
  if (unsetValue !== null) return child === null || (mayBeDefault && isUnsetProperty(record, name))
  return child === null && (isUnsetProperty(record, name) || isOtherMemberSet(record, field.oneofMembers, name))
}

/** Rejects a oneof in which more than one field has a non-null slot. `first` is the index of the first field's slot. */
function checkOneofs(type: TypeNode, first: number, path: Path): boolean {
  const { oneofs } = type
  for (let oneofIndex = 0; oneofIndex < oneofs.length; oneofIndex++) {
    const members = oneofs[oneofIndex]
    let setCount = 0
    for (let member = 0; member < members.length; member++) if (!isNullSlot(first + members[member])) setCount++
    if (setCount <= 1) continue
    if (path === undefined) return false
    issues.reportOneofConflict(path, listSetFields(type, members, first))
  }
  return true
}

function listSetFields({ fields }: TypeNode, members: number[], first: number): string[] {
  return members.filter((position) => !isNullSlot(first + position)).map((position) => fields[position].name)
}

function isNullSlot(index: number): boolean {
  return tape.ints[(index << 1) + 1] === SlotTag.Null
}
