// Maps the paths of the checked files to paths in an older directory, which may be rooted at another level of the tree.

import { posix, relative, resolve } from 'node:path'
import { toPosixPath } from '../schema-file.js'
import type { SchemaFiles } from '../schema-files.js'

/** `currentPrefix` in a checked directory corresponds to `previousPrefix` in the older one. At least one is empty. */
interface Alignment {
  currentPrefix: string
  previousPrefix: string
}

const stripExtension = (path: string) => path.replace(/\.\w+$/, '')

/** Lists the paths of the named files, the invalid ones included. */
export const listPaths = (files: SchemaFiles): string[] => [
  ...files.named.map(({ path }) => path),
  ...files.errors.keys(),
]

const getPathBelow = (directory: string, path: string) => stripExtension(toPosixPath(relative(directory, path)))

const isInside = (relativePath: string) => !relativePath.startsWith('../')

/** Returns `a/b/c`, `b/c` and `c` for a `path` whose absolute form is `/a/b/c`. */
function listSuffixes(path: string): string[] {
  const segments = toPosixPath(resolve(path)).split('/').filter(Boolean)
  return segments.map((_, start) => segments.slice(start).join('/'))
}

function mapPath({ currentPrefix, previousPrefix }: Alignment, path: string): string {
  return posix.join(previousPrefix, posix.relative(`/${currentPrefix}`, `/${path}`))
}

/** The paths that it returns are relative to the older directory, and have no extension. */
export class TreeAlignment {
  readonly #current: SchemaFiles
  readonly #previous: SchemaFiles
  /** By checked directory. */
  readonly #alignments: Map<string, Alignment>

  constructor(current: SchemaFiles, previous: SchemaFiles) {
    this.#current = current
    this.#previous = previous
    this.#alignments = new Map(
      current.namedDirectories.map((directory) => [directory, this.#alignDirectory(directory)]),
    )
  }

  /** Returns the relative path of an older file. */
  getPreviousPath(file: { path: string }): string {
    return stripExtension(this.#previous.getRelativePath(file))
  }

  /** Returns the paths that the earlier version of a checked file can have, the most specific one first. */
  listCandidates({ path }: { path: string }): string[] {
    for (const [directory, alignment] of this.#alignments) {
      const relativePath = getPathBelow(directory, path)
      if (isInside(relativePath)) return [mapPath(alignment, relativePath)]
    }
    // A file that is named without its directory has no relative path.
    return listSuffixes(path).map(stripExtension)
  }

  /** Returns the relative path of a checked file. */
  getCurrentPath(file: { path: string }): string {
    return this.#current.hasDirectories
      ? this.listCandidates(file)[0]
      : stripExtension(this.#current.getRelativePath(file))
  }

  /** Whether an older `file` is in a part of the tree that is being checked. */
  isChecked(file: { path: string }): boolean {
    const path = this.getPreviousPath(file)
    return this.#alignments.values().some(({ previousPrefix }) => path.startsWith(previousPrefix))
  }

  /** Selects the alignment that leaves the fewest files without a counterpart, and among those the most specific one. */
  #alignDirectory(directory: string): Alignment {
    const identity = { currentPrefix: '', previousPrefix: '' }
    const [previousDirectory] = this.#previous.namedDirectories
    if (previousDirectory === undefined) return identity
    const currentPaths = listPaths(this.#current)
      .map((path) => getPathBelow(directory, path))
      .filter(isInside)
    const previousPaths = listPaths(this.#previous).map((path) => this.getPreviousPath({ path }))
    const listPrefixes = (ownDirectory: string, otherPaths: string[]) =>
      listSuffixes(ownDirectory)
        .map((suffix) => `${suffix}/`)
        .filter((prefix) => otherPaths.some((path) => path.startsWith(prefix)))
    const candidates = [
      ...listPrefixes(directory, previousPaths).map((previousPrefix) => ({ ...identity, previousPrefix })),
      ...listPrefixes(previousDirectory, currentPaths).map((currentPrefix) => ({ ...identity, currentPrefix })),
      identity,
    ]
    const selectPaths = (paths: string[], prefix: string) =>
      new Set(paths.flatMap((path) => (path.startsWith(prefix) ? path.slice(prefix.length) : [])))
    const unmatchedCounts = candidates.map(
      ({ currentPrefix, previousPrefix }) =>
        selectPaths(currentPaths, currentPrefix).symmetricDifference(selectPaths(previousPaths, previousPrefix)).size,
    )
    return candidates[unmatchedCounts.indexOf(Math.min(...unmatchedCounts))]
  }
}
