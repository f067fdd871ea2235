// Applies converters to the values of a JSON Schema, before they are written and after they are read.

import { hasHiddenState, isRecord } from '../common/records.js'
import { getTypeName } from '../common/type-guards.js'
import type { NativeSchema } from '../native/addon.js'
import { createRootIssue, createValidationError, type SchemaErrorContext, toPointerSegment } from './errors.js'
import type { GeneratedCodec } from './generated-codec.js'
import { BranchSelector } from './json-branches.js'
import { ConversionError, type Converter, type CreateConverter } from './logical/converter.js'

/** How to convert one type. Types are identified by id, and a type without a step is left unchanged. */
interface ConversionStep {
  converter?: Converter
  /** False if `converter` applies only on encoding. */
  decodes?: boolean
  /** The base type of a logical type, or the non-null type of an optional. */
  inner?: number
  /** The type of array items, or of the properties that are not in `declaredNames`. */
  item?: number
  fields?: [name: string, type: number][]
  declaredNames?: Set<string>
  /** All branches of a union. */
  branches?: number[]
  /** The `branches` that have no converter of their own. Set on first use. */
  containerBranches?: number[]
}

interface ConversionPlan {
  root: number
  steps: Record<number, ConversionStep | undefined>
}

type Container = Record<string, unknown>

/** A type id that has no step. */
const NO_TYPE = -1

/** Thrown while a value is encoded. Each level prepends its segment to `pointer`. */
class ConversionFailure {
  pointer = ''

  constructor(readonly cause: ConversionError) {}
}

/** Wraps `codec`. `source` is the result of `schema.generateJsonConversions`. */
export function withJsonConversions(
  codec: GeneratedCodec,
  schema: NativeSchema,
  source: string,
  context: SchemaErrorContext,
  createConverter: CreateConverter,
): GeneratedCodec {
  const { root, steps }: ConversionPlan = new Function('runtime', 'createConverter', source)({}, createConverter)

  let selector: BranchSelector | undefined
  const getSelector = () => (selector ??= new BranchSelector(schema))
  const namedRoots: { type: number; name: string }[] = steps[root]?.branches
    ? JSON.parse(schema.describeTypeNames(0) as string).roots
    : []

  /** A `$typeName` has already selected the branch of a root. */
  function selectBranch(type: number, branches: number[], value: unknown, isInput: boolean): number | undefined {
    const named = type === root ? namedRoots.find(({ name }) => name === getTypeName(value)) : undefined
    if (named !== undefined) return named.type
    return isInput
      ? getSelector().selectInputBranch(branches, value)
      : getSelector().listCandidates(branches, value, 'base')[0]
  }

  /** Converts in place, because the decoder owns `value`. */
  function decodeValue(type: number, value: unknown): unknown {
    const step = steps[type]
    if (step === undefined || value === null) return value
    if (step.inner !== undefined) {
      const base = decodeValue(step.inner, value)
      return step.decodes ? step.converter?.decode(base as never) : base
    }
    if (step.branches !== undefined)
      return decodeValue(selectBranch(type, step.branches, value, false) ?? NO_TYPE, value)
    if (typeof value === 'object') convertChildren(step, value as Container, decodeValue, 0)
    return value
  }

  /** Converts a copy. A value of an unexpected type or depth is left for the writer to report. */
  function encodeValue(type: number, value: unknown, depth: number): unknown {
    const step = steps[type]
    if (step === undefined || value === null || value === undefined || depth < 0) return value
    if (step.inner !== undefined) {
      const base = step.converter ? step.converter.encode(value) : value
      if (base instanceof ConversionError) throw new ConversionFailure(base)
      return encodeValue(step.inner, base, depth)
    }
    if (step.branches !== undefined && !isContainer(value)) return encodeScalarBranch(step.branches, value)
    const { toJSON } = value as { toJSON?: unknown }
    const json = typeof toJSON === 'function' ? toJSON.call(value) : value
    if (typeof json !== 'object' || json === null) return json
    const isPlain = json.constructor === Object || Array.isArray(json)
    if (!isPlain && (!isRecord(json) || hasHiddenState(json))) return value
    if (step.branches !== undefined) {
      step.containerBranches ??= step.branches.filter((branch) => steps[branch]?.converter === undefined)
      return encodeValue(selectBranch(type, step.containerBranches, json, true) ?? NO_TYPE, json, depth)
    }
    const copy = Array.isArray(json) ? [...json] : { ...json }
    convertChildren(step, copy, encodeValue, depth - 1)
    return copy
  }

  /** A primitive that an unconverted branch accepts is unchanged. Otherwise the first converter that accepts it applies. */
  function encodeScalarBranch(branches: number[], value: unknown): unknown {
    const matchesBranch = (branch: number, candidate: unknown) =>
      getSelector().matchesType(branch, candidate, 'base', 0)
    const isPlainMatch = (branch: number) => steps[branch]?.converter === undefined && matchesBranch(branch, value)
    if (typeof value !== 'object' && branches.some(isPlainMatch)) return value
    let firstError: ConversionError | undefined
    for (const branch of branches) {
      const base = steps[branch]?.converter?.encode(value)
      if (base instanceof ConversionError) firstError ??= base
      else if (base !== undefined && matchesBranch(branch, base)) return base
    }
    if (firstError !== undefined) throw new ConversionFailure(firstError)
    return value
  }

  function encodeRoot(value: unknown, depth: number): unknown {
    try {
      return encodeValue(root, value, depth)
    } catch (error) {
      if (!(error instanceof ConversionFailure)) throw error
      const issue = createRootIssue('format', `expected ${error.cause.logicalType}: ${error.cause.reason}`)
      throw createValidationError(context, 'serialization', value, [{ ...issue, instancePath: error.pointer }])
    }
  }

  return {
    ...codec,
    createValueReader(messageTypeIndex, plan) {
      const readValue = codec.createValueReader(messageTypeIndex, plan)
      return (chunks, index) => decodeValue(root, readValue(chunks, index))
    },
    createValueWriter(messageTypeIndex, plan) {
      const writeValue = codec.createValueWriter(messageTypeIndex, plan)
      return (value, index, depth) => writeValue(encodeRoot(value, depth), index, depth)
    },
  }
}

/** Replaces each property or item of `container` that `step` converts with the result of `convertValue`. */
function convertChildren(
  { item, fields, declaredNames }: ConversionStep,
  container: Container,
  convertValue: (type: number, value: unknown, depth: number) => unknown,
  depth: number,
): void {
  let key: string | number = ''
  try {
    if (Array.isArray(container)) {
      if (item === undefined) return
      for (key = 0; key < container.length; key++) container[key] = convertValue(item, container[key], depth)
      return
    }
    for (let index = 0; fields !== undefined && index < fields.length; index++) {
      key = fields[index][0]
      if (Object.hasOwn(container, key)) container[key] = convertValue(fields[index][1], container[key], depth)
    }
    if (item === undefined) return
    for (key of Object.keys(container))
      if (key !== '$typeName' && !declaredNames?.has(key)) container[key] = convertValue(item, container[key], depth)
  } catch (error) {
    if (error instanceof ConversionFailure) error.pointer = toPointerSegment(key) + error.pointer
    throw error
  }
}

function isContainer(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false
  return value.constructor === Object || Array.isArray(value) || isRecord(value)
}
