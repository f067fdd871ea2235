// The JSON that crates/codegen/src/js/type_table.rs writes. A type id is an index of `TableEntry.types`.
// type_flags.rs in the same directory documents the flags.

import type { LogicalTypeDescription } from '../logical/converter.js'
import type { MessageLayout } from '../protobuf-generated.js'

export interface TableEntry {
  types: TypeEntry[]
  rootId: number
  /** The type of a decoded message. It differs from `rootId` if the root has a conversion that only fields get. */
  decodedRootId: number
}

/** Each optional property belongs to the types that its comment names. */
export interface TypeEntry {
  /** A `TypeCode` and the bits of `TypeFlag`. */
  flags: number
  /** The words after "expected" in the issue for a value of another type. */
  expected: string
  /** Array: the items. Map: the values. Optional: the non-null type. Logical: the base type. */
  innerId?: number
  /** Map. */
  keyId?: number
  /** Bytes: the length of an Avro `fixed`. */
  size?: number
  /** Enum. */
  symbols?: [name: string, number: number][]
  /** Logical: null if the type has no converter. */
  description?: LogicalTypeDescription | null
  /** Record. */
  fields?: FieldEntry[]
  /** Record: the field indexes of each oneof that has several members. */
  oneofs?: number[][]
  /** Record: null unless it is a Protobuf message. */
  layout?: MessageLayout | null
  /** Record: null unless it decodes to an object of protobuf-es. */
  protobufEsFields?: ProtobufEsField[] | null
  /** Optional, union: every branch except null. */
  branches?: BranchEntry[]
}

export interface FieldEntry {
  /** The property to which the field decodes. */
  name: string
  /** A `TypeCode`, and the bits of `TypeFlag` and `FieldFlag`. */
  flags: number
  typeId: number
  /** The other property names that encoding accepts. */
  alternateNames?: string[]
  /** What the property reads as while the field is unset, if the field can also be set to that value. */
  unsetValue?: Constant
}

export interface BranchEntry {
  name: string
  index: number
  typeId: number
  kind: string
  /**
   * Whether an unwrapped value of `kind` is written to this branch with no search for the best branch. If not, an
   * optional still skips the search for a value that has no property `name`.
   */
  isDispatched: boolean
  /** Whether that applies only to the numbers that a float holds exactly. */
  requiresExactFloat: boolean
}

/** crates/codegen/src/js/read_protobuf_es.rs documents the properties. */
export interface ProtobufEsField {
  index: number
  property: string
  caseName: string | null
  startsOneof: boolean
  isOptional: boolean
  typeId: number
  conversion: 'unwrap' | 'string' | 'stringItems' | null
  prototypeValue: Constant | null
}

export type Constant =
  { kind: 'json'; value: unknown } | { kind: 'number' | 'bigint' | 'buffer' | 'uint8Array'; value: string }
