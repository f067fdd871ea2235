// Checks schema files against the subjects of a registry, with read-only requests.

import { basename } from 'node:path'
import { mapConcurrently } from '../../common/concurrency.js'
import { ignoreNotFound, isAccessDenied } from '../../common/not-found.js'
import type { ConfluentSchemaRegistry } from '../../registry/confluent.js'
import { Registrar } from '../../serde/registrar.js'
import { InputError, isRegistryError } from '../errors.js'
import { fetchTopicSubject } from '../options.js'
import type { SchemaFile } from '../schema-file.js'
import type { SchemaFiles } from '../schema-files.js'
import { type CheckResult, compareVersions, createInvalidResult, createResult, selectVersions } from './result.js'

export interface OnlineOptions {
  /** The subject of the only root. Without it, each file's subject is derived from its name. */
  subject?: string
  version?: number | 'latest'
  /** Overrides the subjects' own levels. */
  level?: string
  /** Overrides the subjects' own policies. */
  policy?: string
  normalize: boolean
  requiresSubject: boolean
}

export async function checkOnline(
  registry: ConfluentSchemaRegistry,
  files: SchemaFiles,
  options: OnlineOptions,
): Promise<CheckResult[]> {
  const { client, source, engine } = registry
  const { version, normalize } = options
  const roots = new Set(files.roots)
  const registrar = new Registrar(registry, files.all, normalize)
  files.assignSubjects(options.subject)

  /** Sets the subject of `file`, and returns the versions that the subject has. */
  async function resolveSubject(file: SchemaFile): Promise<number[]> {
    const { topicPayload } = file
    const isExplicit = options.subject !== undefined && roots.has(file)
    if (topicPayload && !isExplicit)
      file.subject = await fetchTopicSubject(registry, topicPayload.topic, topicPayload.isKey)
    file.subject = file.getDefaultSubject(undefined) ?? basename(file.path)
    return (await client.listVersions(file.subject).catch(ignoreNotFound)) ?? []
  }

  async function compareLocally(file: SchemaFile, subject: string, versions: number[], only: typeof version) {
    const needsConfig = options.level === undefined || (options.policy === undefined && file.type === 'JSON')
    const config = needsConfig ? await client.getConfig(subject) : {}
    const { level = config.compatibility ?? 'BACKWARD', policy = config.compatibilityPolicy } = options
    const previous = await mapConcurrently(only ? [only] : selectVersions(versions, level), async (number) => {
      const registered = await source.getSchemaByVersion(subject, number)
      return { label: `version ${registered.version}`, codec: engine.compile(registered, registered.id) }
    })
    return compareVersions(file, files.getCodec(file), previous, { level, policy })
  }

  async function checkFile(file: SchemaFile, versions: number[]): Promise<CheckResult> {
    const subject = file.subject as string
    const only = roots.has(file) ? version : undefined
    if (versions.length === 0 && only === undefined)
      return { ...createResult(file.path, options.requiresSubject && roots.has(file) ? 'missing' : 'new'), subject }
    // The registry can decide only with its own settings, and only if it has every schema that the file references.
    const definition =
      (options.level ?? options.policy) ? undefined : await registrar.getDefinition(file, subject).catch(ignoreNotFound)
    if (definition === undefined) return { ...(await compareLocally(file, subject, versions, only)), subject }

    const { isCompatible, messages } = await client.testCompatibility(subject, definition, { version: only, normalize })
    // The local comparison only adds reasons and warnings, and needs permissions that the decision does not.
    const { error, ...local } = await compareLocally(file, subject, versions, only).catch((cause) => {
      if (isRegistryError(cause) && !isAccessDenied(cause)) throw cause
      return createInvalidResult(file.path, new InputError(`cannot read ${subject}: ${cause.message}`))
    })
    if (error) process.stderr.write(`${file.path}: warning: changes of meaning were not checked: ${error.message}\n`)
    if (isCompatible) return { ...local, subject, status: 'compatible', violations: [], registryMessages: [] }
    return { ...local, subject, status: 'incompatible', registryMessages: messages }
  }

  // All subjects are resolved first, because a definition contains the subjects of its references.
  const versions = await mapConcurrently(files.all, resolveSubject)
  return mapConcurrently(files.all, (file, index) => checkFile(file, versions[index]))
}
