// The `typeNames` option: adds `$typeName` to each decoded message, and removes it from a value that is encoded.

import type { SchemaBundle } from '../common/schema.js'
import { getTypeName } from '../common/type-guards.js'
import { isRecord } from '../common/validation.js'
import { addon, type NativeSchema } from '../native/addon.js'
import { createRootIssue, createValidationError, type SchemaErrorContext } from './errors.js'
import type { GeneratedCodec } from './generated-codec.js'
import { BranchSelector } from './json-branches.js'
import { sharedTape } from './tape.js'

interface NamedRoot {
  type: number
  name: string
  /** The JSON pointer of a branch of a JSON Schema's root. */
  pointer: string | null
}

interface TypeNamePlan {
  /** Empty if the values of the schema have no `$typeName`. */
  roots: NamedRoot[]
  /** Whether the root is an Avro union that decodes to `{ branchName: value }`. */
  isWrapped: boolean
  /** Whether a decoded Protobuf message can have accessors for unset fields. */
  hasAccessors: boolean
}

type Message = Record<string, unknown>

/** The name under which a schema is a reference of the schema for one of its branches. */
const ROOT_REFERENCE = 'schemawire-root.json'

/** Returns `codec`, wrapped so that its messages have a `$typeName`. */
export function withTypeNames(
  codec: GeneratedCodec,
  schema: NativeSchema,
  { bundle, nativeOptions, context }: { bundle: SchemaBundle; nativeOptions: string; context: SchemaErrorContext },
): GeneratedCodec {
  const plans: Record<number, TypeNamePlan> = {}
  const getPlan = (index: number): TypeNamePlan | undefined => {
    plans[index] ??= JSON.parse(schema.describeTypeNames(index) ?? 'null')
    return plans[index]?.roots.length ? plans[index] : undefined
  }
  const jsonRoots = bundle.type === 'JSON' ? (getPlan(0)?.roots ?? []) : []
  const listJsonRoots = jsonRoots.length > 1 ? createRootMatcher(jsonRoots, schema, bundle, nativeOptions) : undefined

  /** Returns a function that converts an input to the value that `codec` takes. */
  function createInputConverter({ roots, isWrapped, hasAccessors }: TypeNamePlan): (value: unknown) => unknown {
    const names = new Set(roots.map(({ name }) => name))
    const createError = (value: unknown, message: string) =>
      createValidationError(context, 'serialization', value, [
        { ...createRootIssue('discriminator', message), instancePath: '/$typeName' },
      ])
    return (value) => {
      const name = getTypeName(value)
      if (name === undefined) return value
      if (!names.has(name)) throw createError(value, `must be ${[...names].slice(0, 20).join(' or ')}`)
      const { toJSON } = value as Message
      const source = bundle.type === 'JSON' && typeof toJSON === 'function' ? toJSON.call(value) : value
      if (!isRecord(source)) return source
      const message = removeTypeName(source, hasAccessors)
      const matches = listJsonRoots?.(message) ?? []
      // If no branch matches, the validator reports why.
      if (matches.length > 0 && !matches.some((root) => root.name === name))
        throw createError(value, `is ${name}, but the other properties match only ${matches[0].name}`)
      return isWrapped ? { [name]: message } : message
    }
  }

  /** Wraps a value writer or an issue collector. */
  function withInputConverter<Rest extends unknown[], Result>(
    messageTypeIndex: number,
    visitValue: (value: unknown, ...rest: Rest) => Result,
  ): typeof visitValue {
    const plan = getPlan(messageTypeIndex)
    if (plan === undefined) return visitValue
    const convertInput = createInputConverter(plan)
    return (value, ...rest) => visitValue(convertInput(value), ...rest)
  }

  return {
    ...codec,
    createValueReader(messageTypeIndex, nativePlan, onPromotion) {
      const readValue = codec.createValueReader(messageTypeIndex, nativePlan, onPromotion)
      const plan = getPlan(messageTypeIndex)
      if (plan === undefined) return readValue
      const [{ name: firstName }] = plan.roots
      return (chunks, index) => {
        const value = readValue(chunks, index) as Message | null
        if (typeof value !== 'object' || value === null || Array.isArray(value)) return value
        const name = plan.isWrapped ? Object.keys(value)[0] : listJsonRoots ? listJsonRoots(value)[0]?.name : firstName
        const message = (plan.isWrapped ? value[name] : value) as Message
        if (name !== undefined) message.$typeName = name
        return message
      }
    },
    createValueWriter: (index, plan, onPromotion) =>
      withInputConverter(index, codec.createValueWriter(index, plan, onPromotion)),
    createIssueCollector(messageTypeIndex) {
      const collectIssues = withInputConverter(messageTypeIndex, codec.createIssueCollector(messageTypeIndex))
      if (!getPlan(messageTypeIndex)?.isWrapped) return collectIssues
      return (value, ...rest) => {
        try {
          collectIssues(value, ...rest)
        } finally {
          // The caller's value has no wrapper, so the branch name is not part of a path.
          if (getTypeName(value) !== undefined)
            for (const issue of sharedTape.issues) issue.instancePath = issue.instancePath.replace(/^\/[^/]*/, '')
        }
      }
    },
  }
}

/** Returns a copy of `message` without `$typeName`. */
function removeTypeName(message: Message, hasAccessors: boolean): Message {
  const prototype = Object.getPrototypeOf(message)
  if (prototype === Object.prototype && !hasAccessors) {
    const { $typeName: _, ...rest } = message
    return rest
  }
  // A getter of a class may read private fields, which only `message` has.
  const isPlain = prototype === Object.prototype || prototype === null
  const parent = isPlain ? prototype : new Proxy(prototype, { get: (_, key) => Reflect.get(message, key) })
  // Every value writer ignores an undefined property.
  const $typeName = { value: undefined, enumerable: true }
  return Object.create(parent, { ...Object.getOwnPropertyDescriptors(message), $typeName })
}

/** Returns a function that lists the branches of a JSON Schema's root that a message matches, the best match first. */
function createRootMatcher(
  roots: NamedRoot[],
  schema: NativeSchema,
  bundle: SchemaBundle,
  nativeOptions: string,
): (message: Message) => NamedRoot[] {
  const selector = new BranchSelector(schema)
  const rootsByType = Map.groupBy(roots, ({ type }) => type)
  const types = [...rootsByType.keys()]
  const branchSchemas = new Map<NamedRoot, NativeSchema>()
  const compileBranch = ({ pointer }: NamedRoot) => {
    const dependencies = [...bundle.dependencies, { name: ROOT_REFERENCE, schema: bundle.schema }]
    const text = JSON.stringify({ $ref: `${ROOT_REFERENCE}#${pointer}` })
    return new addon.NativeSchema('JSON', text, dependencies, nativeOptions)
  }
  return (message) => {
    const candidateTypes = selector.listCandidates(types, message, 'base')
    const candidates =
      candidateTypes.length === 1
        ? (rootsByType.get(candidateTypes[0]) as NamedRoot[])
        : candidateTypes.flatMap((type) => rootsByType.get(type) ?? [])
    if (candidates.length <= 1) return candidates
    // The branches can differ in a constraint, such as a pattern, which only the validator checks.
    const text = JSON.stringify(message, (_, value) =>
      typeof value === 'bigint' ? JSON.rawJSON(String(value)) : value,
    )
    const valid = candidates.filter((root) => branchSchemas.getOrInsertComputed(root, compileBranch).acceptsJson(text))
    return valid.length > 0 ? valid : candidates
  }
}
