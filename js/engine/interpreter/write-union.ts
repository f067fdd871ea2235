// Writes the branch of a union. write-value.ts documents the parameters.

import { TypeCode, TypeFlag } from '../../native/generated/layout.js'
import * as issues from '../issues.js'
import { type Union, writeUnion } from '../unions.js'
import { beginContainer } from '../write.js'
import type { BranchEntry } from './table-entries.js'
import type { TypeNode } from './type-table.js'
import { isPlainObject, type Path, type Result, writeValue } from './write-value.js'

export function writeWrappedBranch(
  type: TypeNode,
  value: unknown,
  index: number,
  depth: number,
  strings: string,
): Result {
  if (isPlainObject(value)) {
    let keyCount = 0
    let key: string | undefined
    for (key in value) if (++keyCount > 1) break
    const branch = keyCount === 1 ? findBranch(type, key as string) : undefined
    const result = branch !== undefined && writeBranch(type, branch, value[key as string], index, depth, strings)
    if (result !== false) return result
  }
  return searchBranches(type, value, index, depth, strings, undefined, undefined)
}

function findBranch({ branches }: TypeNode, name: string): BranchEntry | undefined {
  for (let position = 0; position < branches.length; position++)
    if (branches[position].name === name) return branches[position]
  return undefined
}

export function writeUnwrappedBranch(
  type: TypeNode,
  value: unknown,
  index: number,
  depth: number,
  strings: string,
): Result {
  const { branches } = type
  for (let position = 0; position < branches.length; position++) {
    const branch = branches[position]
    if (!branch.isDispatched || !hasKind(value, branch.kind)) continue
    if (branch.requiresExactFloat && Math.fround(value as number) !== value) continue
    const result = writeBranch(type, branch, value, index, depth, strings)
    return result !== false ? result : searchBranches(type, value, index, depth, strings, undefined, branch.index)
  }
  return searchBranches(type, value, index, depth, strings, undefined, undefined)
}

function writeBranch(
  { table }: TypeNode,
  branch: BranchEntry,
  value: unknown,
  index: number,
  depth: number,
  strings: string,
): Result {
  return writeValue(
    table.types[branch.typeId],
    value,
    beginContainer(index, 1, branch.index),
    depth,
    strings,
    undefined,
  )
}

/** Whether `value` is in the decoded form of a branch of `kind`. */
function hasKind(value: unknown, kind: string): boolean {
  if (typeof value !== 'object') return kind === 'unknown' || typeof value === kind
  switch (kind) {
    case 'object':
      return isPlainObject(value)
    case 'array':
      return Array.isArray(value)
    case 'bytes':
      return value instanceof Uint8Array
    case 'date':
      return value instanceof Date
    case 'unknown':
      return true
    default:
      return kind.startsWith('Temporal.') && value instanceof Reflect.get(Temporal, kind.slice('Temporal.'.length))
  }
}

/** Handles a value that is not in the decoded form of the union. `failedBranch` has rejected the unwrapped value. */
export function searchBranches(
  { union }: TypeNode,
  value: unknown,
  index: number,
  depth: number,
  strings: string,
  path: Path,
  failedBranch: number | undefined,
): Result {
  if (path === undefined) return writeUnion(union, value, index, depth, strings, failedBranch)
  issues.reportUnionMismatch(union, value, index, depth, path)
  return strings
}

export function createUnion({ flags, branches, table }: TypeNode): Union {
  return {
    isTagged: (flags & TypeFlag.CodeMask) === TypeCode.Union,
    isWrapped: (flags & TypeFlag.Wrapped) !== 0,
    branches: branches.map(({ name, index, kind, typeId }) => {
      const type = table.types[typeId]
      return {
        name,
        index,
        kind,
        isFloat: (type.flags & TypeFlag.CodeMask) === TypeCode.Float,
        fields: (type.flags & TypeFlag.CodeMask) === TypeCode.Record ? type.fieldIndexes : null,
        writeValue: (value, slot, depth, strings) => writeValue(type, value, slot, depth, strings, undefined),
        collectIssues: (value, slot, depth, path) => void writeValue(type, value, slot, depth, '', path),
      }
    }),
  }
}
