// Checks schema files against older copies of themselves, without a registry.

import { InputError } from '../errors.js'
import type { SchemaFile } from '../schema-file.js'
import type { SchemaFiles } from '../schema-files.js'
import { listPaths, TreeAlignment } from './alignment.js'
import {
  type CheckResult,
  type CompatibilityConfig,
  compareVersions,
  createInvalidResult,
  createResult,
  type PreviousVersion,
  selectVersions,
} from './result.js'

/** Identifies the subject of a file named `TOPIC-key` or `TOPIC-value`, in any directory. */
const getTopicSubject = ({ topicPayload }: SchemaFile) => topicPayload && JSON.stringify(topicPayload)

/** Returns a function that finds the earlier version of a file of `current` in `previous`. */
function createMatcher(
  current: SchemaFiles,
  previous: SchemaFiles,
  alignment: TreeAlignment,
): (file: SchemaFile) => SchemaFile | undefined {
  const getName = (files: SchemaFiles, file: SchemaFile) => files.getCodec(file).recordName
  const byPath = Map.groupBy(previous.named, (file) => alignment.getPreviousPath(file))
  const byName = Map.groupBy(previous.named, (file) => getName(previous, file))
  const byTopicSubject = Map.groupBy(previous.named, getTopicSubject)
  const currentByPath = Map.groupBy(current.named, (file) => alignment.getCurrentPath(file))
  /** Whether `old` still has its path, format and name, and so is not the earlier version of another file. */
  const isRetained = (old: SchemaFile) =>
    currentByPath
      .get(alignment.getPreviousPath(old))
      ?.some((file) => file.type === old.type && getName(current, file) === getName(previous, old))
  const isSinglePair = [current, previous].every((files) => !files.hasDirectories && files.roots.length === 1)
  return (file) => {
    if (isSinglePair && file === current.root) return previous.root
    const name = getName(current, file)
    const samePath =
      alignment
        .listCandidates(file)
        .map((path) => byPath.get(path))
        .find(Boolean) ?? []
    // An IDL file can hold several schemas, and a file that was moved or renamed keeps its record name.
    const moved = (name && byName.get(name)?.filter((old) => old.type === file.type && !isRetained(old))) || []
    // A tree can hold one type in several formats.
    const sameFormat = samePath.filter((old) => old.type === file.type)
    // Where the file name or the path determines the subject, that subject outranks the record name.
    const topicSubject = getTopicSubject(file)
    const sameTopic = (topicSubject && byTopicSubject.get(topicSubject)?.filter((old) => !isRetained(old))) || []
    return (
      sameFormat.find((old) => getName(previous, old) === name) ??
      (topicSubject !== undefined || file.type !== 'AVRO' ? sameFormat[0] : undefined) ??
      (sameTopic.length === 1 ? sameTopic[0] : undefined) ??
      (moved.length === 1 ? moved[0] : undefined) ??
      [...sameFormat, ...samePath].find((old) => !isRetained(old))
    )
  }
}

/** Returns the error of the file of `previous` that is the earlier version of `file`, if that file is invalid. */
function findPreviousError(previous: SchemaFiles, alignment: TreeAlignment, file: SchemaFile): InputError | undefined {
  const candidates = alignment.listCandidates(file)
  for (const [path, { message, location }] of previous.errors) {
    if (!previous.hasDirectories || candidates.includes(alignment.getPreviousPath({ path })))
      return new InputError(`${message}. This is the earlier version of ${file.path}`, location)
  }
  return undefined
}

/** Lists the files of `previous` that have no successor. An invalid file of `current` is a successor at its path. */
function listDeletedPaths(
  current: SchemaFiles,
  previous: SchemaFiles,
  alignment: TreeAlignment,
  matched: Set<SchemaFile>,
): string[] {
  if (!current.hasDirectories || !previous.hasDirectories) return []
  const retainedPaths = new Set(listPaths(current).map((path) => alignment.getCurrentPath({ path })))
  const unmatchedPaths = previous.named.filter((file) => !matched.has(file)).map(({ path }) => path)
  return [...new Set([...unmatchedPaths, ...previous.errors.keys()])].filter(
    (path) => alignment.isChecked({ path }) && !retainedPaths.has(alignment.getPreviousPath({ path })),
  )
}

/** `history` has the earlier versions of the schemas, oldest first. */
export function checkOffline(
  files: SchemaFiles,
  history: SchemaFiles[],
  config: CompatibilityConfig,
  requiresPrevious: boolean,
): CheckResult[] {
  const matchers = history.map((previous) => {
    const alignment = new TreeAlignment(files, previous)
    return { previous, alignment, findMatch: createMatcher(files, previous, alignment) }
  })
  const roots = new Set(files.roots)
  const matched = new Set<SchemaFile>()
  const results = files.named.map((file) => {
    const candidates = matchers.flatMap(
      ({ previous, alignment, findMatch }): (PreviousVersion | InputError)[] | InputError => {
        const match = findMatch(file)
        if (match === undefined) return findPreviousError(previous, alignment, file) ?? []
        matched.add(match)
        return [{ label: match.path, codec: previous.getCodec(match) }]
      },
    )
    if (candidates.length === 0) return createResult(file.path, requiresPrevious && roots.has(file) ? 'missing' : 'new')
    const versions = selectVersions(candidates, config.level)
    const error = versions.find((version) => version instanceof InputError)
    if (error !== undefined) return createInvalidResult(file.path, error)
    return compareVersions(file, files.getCodec(file), versions as PreviousVersion[], config)
  })
  const { previous, alignment } = matchers[matchers.length - 1]
  const deletedPaths = listDeletedPaths(files, previous, alignment, matched)
  return [...results, ...deletedPaths.map((path) => createResult(path, 'deleted'))]
}
