// Selects the branch of a JSON Schema's `oneOf` or `anyOf` that a value has, from the structure of the value.

import type { NativeSchema } from '../native/addon.js'
import { getValueKind } from './unions.js'

type Field = { name: string; type: number; isRequired: boolean }

/** A type of the schema's model. It omits constraints such as `pattern`, so it can match more than its subschema. */
type Shape = { isConverted?: boolean; decodedKind?: string | null } & (
  | { kind: 'any' | 'null' | 'boolean' | 'integer' | 'number' | 'decimal' | 'string' }
  | { kind: 'literals'; values: unknown[] }
  | { kind: 'array'; item: number }
  | { kind: 'object'; fields: Field[]; rest: number | null }
  | { kind: 'union'; branches: number[]; isNullable?: boolean }
  | { kind: 'logical'; base: number }
)

/**
 * What a converted type matches: a value of its base type, a value of the `decodedKind` that its converter returns, or
 * any input.
 */
type Form = 'base' | 'decoded' | 'input'

type JsonObject = Record<string, unknown>

/** The levels of nesting that are compared if several branches match at the first level. */
const MAX_DEPTH = 4
/** With `int64: 'string'`, an integer that a number cannot hold. */
const LARGE_INTEGER_PATTERN = /^-?\d{16,}$/

export class BranchSelector {
  readonly #shapes: Shape[]

  constructor(schema: NativeSchema) {
    this.#shapes = JSON.parse(schema.describeJsonShapes())
    // Most branches differ in a constant or a required property, so those are compared first.
    const getPriority = ({ type, isRequired }: Field) =>
      this.#shapes[type].kind === 'literals' ? 2 : Number(isRequired)
    for (const shape of this.#shapes)
      if (shape.kind === 'object') shape.fields.sort((first, second) => getPriority(second) - getPriority(first))
  }

  /**
   * Returns the `branches` that `value` can have, the one that declares most of its properties first. That is the
   * branch that Kafka Connect selects.
   */
  listCandidates(branches: number[], value: unknown, form: Form): number[] {
    let candidates = this.#filterBranches(branches, value, form, 1)
    if (candidates.length > 1) candidates = this.#filterBranches(candidates, value, form, MAX_DEPTH)
    if (candidates.length <= 1) return candidates
    return candidates.sort((first, second) => this.#countDeclared(second, value) - this.#countDeclared(first, value))
  }

  /**
   * Returns the first candidate for a `value` to encode. Among those that declare equally many of its properties, one
   * that can decode to `value` takes precedence, so that a round trip keeps the branch.
   */
  selectInputBranch(branches: number[], value: unknown): number | undefined {
    const candidates = this.listCandidates(branches, value, 'input')
    if (candidates.length <= 1) return candidates[0]
    const maxCount = this.#countDeclared(candidates[0], value)
    const tied = candidates.filter((branch) => this.#countDeclared(branch, value) === maxCount)
    if (tied.length === 1) return tied[0]
    return tied.find((branch) => this.matchesType(branch, value, 'decoded', MAX_DEPTH)) ?? tied[0]
  }

  /** Returns the number of properties of `value` that `branch` declares. */
  #countDeclared(branch: number, value: unknown): number {
    const shape = this.#shapes[branch]
    if (shape.kind !== 'object') return 0
    const object = value as JsonObject
    return shape.fields.filter(({ name }) => Object.hasOwn(object, name) && object[name] !== undefined).length
  }

  #filterBranches(branches: number[], value: unknown, form: Form, depth: number): number[] {
    const matches: number[] = []
    for (const branch of branches) if (this.matchesType(branch, value, form, depth)) matches.push(branch)
    return matches
  }

  /** Compares `depth` levels of nested values. */
  matchesType(type: number, value: unknown, form: Form, depth: number): boolean {
    const shape = this.#shapes[type]
    if (form === 'input' && shape.isConverted) return true
    if (form === 'decoded' && shape.decodedKind)
      return shape.decodedKind === 'unknown' || shape.decodedKind === getValueKind(value)
    switch (shape.kind) {
      case 'any':
        return true
      case 'null':
        return value === null
      case 'boolean':
      case 'string':
        return typeof value === shape.kind
      case 'integer':
        return Number.isInteger(value) || isLargeInteger(value)
      case 'number':
        return typeof value === 'number' || isLargeInteger(value)
      case 'decimal':
        return (
          typeof value === 'number' || typeof value === 'bigint' || typeof value === 'string' || JSON.isRawJSON(value)
        )
      case 'literals':
        return shape.values.includes(value) || (isLargeInteger(value) && shape.values.includes(Number(value)))
      case 'logical':
        return this.matchesType(shape.base, value, form, depth)
      case 'union':
        if (value === null && shape.isNullable) return true
        return shape.branches.some((branch) => this.matchesType(branch, value, form, depth))
      case 'array':
        return (
          Array.isArray(value) &&
          (depth <= 1 || value.every((item) => this.#matchesChild(shape.item, item, form, depth)))
        )
      case 'object':
        if (typeof value !== 'object' || value === null || Array.isArray(value)) return false
        if (form === 'decoded' && getValueKind(value) !== 'object') return false
        return depth === 0 || this.#matchesProperties(shape, value as JsonObject, form, depth)
    }
  }

  #matchesProperties(
    { fields, rest }: Shape & { kind: 'object' },
    object: JsonObject,
    form: Form,
    depth: number,
  ): boolean {
    let declaredCount = 0
    for (let index = 0; index < fields.length; index++) {
      const { name, type, isRequired } = fields[index]
      const child = object[name]
      const isPresent = child !== undefined && Object.hasOwn(object, name)
      if (isPresent ? !this.#matchesChild(type, child, form, depth) : isRequired) return false
      if (isPresent && name !== '$typeName') declaredCount++
    }
    if (rest !== null) return true
    return (
      Object.keys(object).filter((name) => name !== '$typeName' && object[name] !== undefined).length === declaredCount
    )
  }

  #matchesChild(type: number, child: unknown, form: Form, parentDepth: number): boolean {
    const hasToJson = typeof child === 'object' && typeof (child as { toJSON?: unknown } | null)?.toJSON === 'function'
    return (hasToJson && form !== 'decoded') || this.matchesType(type, child, form, parentDepth - 1)
  }
}

function isLargeInteger(value: unknown): boolean {
  return (
    typeof value === 'bigint' || (typeof value === 'string' && value.length >= 16 && LARGE_INTEGER_PATTERN.test(value))
  )
}
