// The types of a schema, as the objects that the interpreter traverses. Generated code takes its lookup tables,
// converters, prototypes and property descriptors from the same objects, so that both tiers create identical values.

import { FieldFlag, TypeFlag } from '../../native/generated/layout.js'
import type { Converter, CreateConverter } from '../logical/converter.js'
import type { MessageLayout } from '../protobuf-generated.js'
import { createUnsetProperty } from '../protobuf-messages.js'
import { internKey } from '../read.js'
import { promotion } from '../tuning.js'
import type { Union } from '../unions.js'
import type { BranchEntry, Constant, FieldEntry, TableEntry, TypeEntry } from './table-entries.js'
import { createUnion } from './write-union.js'

/** The offsets of the items that each field has in `TypeNode.packedFields`. */
export const enum PackedField {
  /** Null if the field has an inherited name, so that no key matches it. */
  Name,
  Flags,
  Type,
  Length,
}

const EMPTY: never[] = []

/** V8 optimizes a property load for at most this many hidden classes. */
const MAX_INLINE_CACHED_SHAPES = 4

export class TypeTable {
  readonly types: TypeNode[]
  readonly root: TypeNode
  readonly decodedRoot: TypeNode
  readonly fieldCount: number = 0

  constructor(
    json: string,
    readonly createConverter: CreateConverter,
  ) {
    const { types, rootId, decodedRootId }: TableEntry = JSON.parse(json)
    this.types = types.map((entry) => new TypeNode(this, entry))
    this.root = this.types[rootId]
    this.decodedRoot = this.types[decodedRootId]
    for (const type of this.types) {
      type.linkChildren()
      this.fieldCount += type.fieldCount
    }
  }
}

/**
 * One class describes every type, so that each property load of the interpreter is monomorphic. When many schemas
 * alternate, each object that a message visits is a cache miss. So the properties that most messages need come first,
 * and a type has the flags of its children, which are all that the interpreter needs for a primitive.
 */
export class TypeNode {
  readonly flags: number
  /** Of a record. See `PackedField`. */
  packedFields: (string | null | number | TypeNode)[] = EMPTY
  fieldCount = 0
  /** Over all written records, the number of present fields minus the number of absent ones. */
  propertySurplus = 0
  /** The constructor of a decoded record. The first read creates it. */
  Record: (new () => Record<string, unknown>) | undefined = undefined
  /** Of an array, a map, an optional or a logical type. See `TypeEntry.innerId`. */
  inner: TypeNode = this
  innerFlags = 0
  #symbols: string[] | undefined
  #symbolNumbers: Map<unknown, number> | undefined
  #fieldIndexes: Map<string, number> | undefined
  #shapeHashes: Set<number> | undefined
  key: TypeNode = this
  readonly size: number | undefined
  readonly branches: BranchEntry[]
  readonly oneofs: number[][]
  readonly layout: MessageLayout | undefined
  readonly table: TypeTable
  readonly entry: TypeEntry
  /** An object with the properties of a decoded record, which keeps its hidden classes alive. */
  template: object | undefined = undefined
  #converter: Converter | null | undefined
  #fields: FieldNode[] | undefined
  #prototype: object | undefined
  #symbolNames: Map<number, string> | undefined
  #union: Union | undefined

  constructor(table: TypeTable, entry: TypeEntry) {
    this.flags = entry.flags
    this.size = entry.size
    this.branches = entry.branches ?? EMPTY
    this.oneofs = entry.oneofs ?? EMPTY
    this.layout = entry.layout ?? undefined
    this.table = table
    this.entry = entry
  }

  /** A separate step, because types may form a cycle. */
  linkChildren(): void {
    const { types } = this.table
    const { innerId, keyId, fields } = this.entry
    if (innerId !== undefined) {
      this.inner = types[innerId]
      this.innerFlags = this.inner.flags
    }
    if (keyId !== undefined) this.key = types[keyId]
    if (fields === undefined) return
    this.fieldCount = fields.length
    const packed: TypeNode['packedFields'] = []
    for (const { name, flags, typeId } of fields)
      packed.push(flags & FieldFlag.HasInheritedName ? null : internKey(name), flags, types[typeId])
    // The copy has no spare capacity.
    this.packedFields = packed.slice()
  }

  get fields(): FieldNode[] {
    this.#fields ??= (this.entry.fields ?? EMPTY).map((field, index) => new FieldNode(this, index, field))
    return this.#fields
  }

  /** Counts the key sequence of a written record whose keys are not the fields in schema order. */
  addShape(hash: number): void {
    this.#shapeHashes ??= new Set()
    if (this.#shapeHashes.size < promotion.polymorphicShapes) this.#shapeHashes.add(hash)
  }

  /** Whether generated code should enumerate the properties of this record type, and not load its fields by name. */
  get isPolymorphic(): boolean {
    const shapeCount = this.#shapeHashes?.size ?? 0
    return (
      shapeCount >= promotion.polymorphicShapes || (shapeCount > MAX_INLINE_CACHED_SHAPES && this.propertySurplus < 0)
    )
  }

  /** Of a logical type. Null if it has none. */
  get converter(): Converter | null {
    if (this.#converter !== undefined) return this.#converter
    const { description } = this.entry
    this.#converter = description ? this.table.createConverter(description) : null
    return this.#converter
  }

  /** The field index of each property name that encoding accepts. */
  get fieldIndexes(): Map<string, number> {
    if (this.#fieldIndexes !== undefined) return this.#fieldIndexes
    const indexes = new Map<string, number>()
    this.fields.forEach(({ name, alternateNames }, index) => {
      indexes.set(name, index)
      for (const alternateName of alternateNames) indexes.set(alternateName, index)
    })
    this.#fieldIndexes = indexes
    return indexes
  }

  /** The prototype of a decoded record. protobuf-es keeps the values of unset proto2 fields there. */
  get prototype(): object {
    if (this.#prototype !== undefined) return this.#prototype
    const entries = (this.entry.protobufEsFields ?? EMPTY).flatMap(({ property, prototypeValue }) =>
      prototypeValue === null ? [] : [[property, createConstant(prototypeValue)]],
    )
    this.#prototype = entries.length === 0 ? Object.prototype : Object.fromEntries(entries)
    return this.#prototype as object
  }

  /** The symbols of an Avro enum. */
  get symbols(): string[] {
    this.#symbols ??= (this.entry.symbols ?? EMPTY).map(([name]) => internKey(name))
    return this.#symbols
  }

  /** The first name of each number of a Protobuf enum. */
  get symbolNames(): Map<number, string> {
    this.#symbolNames ??= new Map(this.entry.symbols?.toReversed().map(([name, number]) => [number, internKey(name)]))
    return this.#symbolNames
  }

  /** The number of each name of an enum, and of each number of a closed enum. */
  get symbolNumbers(): Map<unknown, number> {
    if (this.#symbolNumbers !== undefined) return this.#symbolNumbers
    const numbers = new Map<unknown, number>()
    for (const [name, number] of this.entry.symbols ?? EMPTY) {
      numbers.getOrInsert(internKey(name), number)
      if (this.flags & TypeFlag.AcceptsDeclaredNumbers) numbers.set(number, number)
    }
    this.#symbolNumbers = numbers
    return numbers
  }

  /** Of an optional or a union. Its branches call the interpreter. */
  get union(): Union {
    this.#union ??= createUnion(this)
    return this.#union
  }
}

export class FieldNode {
  readonly name: string
  readonly type: TypeNode
  readonly flags: number
  readonly alternateNames: string[]
  /** The value and the descriptor of the property while the field is unset. See `FieldEntry.unsetValue`. */
  readonly unsetValue: unknown
  readonly unsetProperty: PropertyDescriptor | undefined
  #oneofMembers: [name: string, isValue: boolean][] | undefined

  constructor(
    private readonly record: TypeNode,
    private readonly index: number,
    { name, flags, typeId, alternateNames, unsetValue }: FieldEntry,
  ) {
    this.name = internKey(name)
    this.type = record.table.types[typeId]
    this.flags = flags
    this.alternateNames = alternateNames?.map(internKey) ?? EMPTY
    this.unsetValue = unsetValue && createConstant(unsetValue)
    this.unsetProperty = unsetValue && createUnsetProperty(name, () => createConstant(unsetValue))
  }

  /** Each accepted name of each member of the field's oneof, and whether null is a value of that member. */
  get oneofMembers(): [name: string, isValue: boolean][] {
    const { oneofs, fields } = this.record
    this.#oneofMembers ??= (oneofs.find((members) => members.includes(this.index)) ?? EMPTY)
      .map((index) => fields[index])
      .flatMap(({ name, alternateNames, unsetValue }) =>
        [name, ...alternateNames].map((key): [string, boolean] => [key, unsetValue === null]),
      )
    return this.#oneofMembers
  }
}

function createConstant({ kind, value }: Constant): unknown {
  switch (kind) {
    case 'json':
      return value
    case 'number':
      return Number(value)
    case 'bigint':
      return BigInt(value)
    case 'buffer':
      return Buffer.from(value, 'latin1')
    case 'uint8Array':
      return new Uint8Array(Buffer.from(value, 'latin1'))
  }
}
