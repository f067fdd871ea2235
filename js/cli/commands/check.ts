import { existsSync } from 'node:fs'
import { ConfluentSchemaRegistry } from '../../registry/confluent.js'
import { checkOffline } from '../check/offline.js'
import { checkOnline } from '../check/online.js'
import { type CheckResult, createInvalidResult, formatResult, LEVELS, POLICIES } from '../check/result.js'
import { defineCommand, type Options, type Values } from '../command.js'
import { CONNECTION_FLAGS, createRegistry } from '../connection.js'
import { ExitCode, InputError, UsageError } from '../errors.js'
import { fetchSubject, hasSubjectFlag, NORMALIZE_FLAG, parseIdentifier, SUBJECT_FLAGS } from '../options.js'
import { printLines } from '../output.js'
import { FILE_FLAGS, SchemaFiles } from '../schema-files.js'

const CHECK_FLAGS = {
  against: {
    value: 'OLD',
    multiple: true,
    help: 'an older file or directory to check against; repeat it oldest first',
  },
  level: { choices: LEVELS, help: "the level (default: the subject's, or BACKWARD with --against)" },
  policy: { choices: POLICIES, help: "the policy for JSON Schema (default: the subject's, or STRICT with --against)" },
  'forbid-deletion': { help: 'fail for a file in OLD that has no successor' },
  'require-subject': { help: 'fail for a schema that has no subject, or no file in OLD' },
  json: { help: 'print the results as JSON' },
  url: CONNECTION_FLAGS.url,
  ...SUBJECT_FLAGS,
  version: { value: 'N', help: "one version to check against (default: those that the subject's level asks for)" },
  ...NORMALIZE_FLAG,
  ...FILE_FLAGS,
} as const satisfies Options

type CheckValues = Values<typeof CHECK_FLAGS>

function runOffline(paths: string[], against: string[], values: CheckValues): [SchemaFiles, CheckResult[]] {
  const onlineFlag = (['url', 'subject', 'topic', 'version', 'normalize'] as const).find((name) => values[name])
  if (onlineFlag) throw new UsageError(`--against uses no registry, so it does not take --${onlineFlag}`)
  const missingPath = against.find((path) => !existsSync(path))
  if (missingPath !== undefined) throw new InputError('there is no such file or directory', missingPath)
  const files = new SchemaFiles(paths, values, { collectsErrors: true })
  files.printWarnings()
  const history = against.map(
    (path) => new SchemaFiles([path], values, { allowsEmpty: true, collectsErrors: true, sharesCodecsWith: files }),
  )
  const { level = 'BACKWARD', policy, 'require-subject': requiresSubject = false } = values
  return [files, checkOffline(files, history, { level, policy }, requiresSubject)]
}

async function runOnline(paths: string[], values: CheckValues): Promise<[SchemaFiles, CheckResult[]]> {
  if (values['forbid-deletion']) throw new UsageError('--forbid-deletion needs --against')
  const { level, policy, normalize = false, 'require-subject': requiresSubject = false } = values
  const version = values.version === undefined ? undefined : parseIdentifier(values.version)
  if (typeof version === 'string' && version !== 'latest') throw new UsageError("--version takes a number or 'latest'")
  if (!hasSubjectFlag(values) && version !== undefined) throw new UsageError('--version needs --subject or --topic')
  const registry = createRegistry(values)
  if (!(registry instanceof ConfluentSchemaRegistry))
    throw new UsageError("check needs Confluent's API, which Apicurio has at /apis/ccompat/v7, or --against")
  const files = new SchemaFiles(paths, values, { collectsErrors: true })
  files.printWarnings()
  // An invalid file may be the one that the subject belongs to.
  if (hasSubjectFlag(values) && files.errors.size > 0) return [files, []]
  const subject = await fetchSubject(registry, values)
  const options = {
    subject,
    version: version as number | 'latest' | undefined,
    level,
    policy,
    normalize,
    requiresSubject,
  }
  return [files, await checkOnline(registry, files, options)]
}

const isRejected = ({ status }: CheckResult) => status === 'incompatible' || status === 'missing'

/** For a directory, lists only the schemas that need attention. Otherwise omits only referenced files that pass. */
function formatReport(files: SchemaFiles, results: CheckResult[]): string[] {
  const rootPaths = new Set(files.roots.map(({ path }) => path))
  if (!files.hasDirectories)
    return results
      .filter((result) => (rootPaths.has(result.file) && !result.error) || isRejected(result))
      .flatMap(formatResult)
  const groups = Object.groupBy(results.map(({ status }) => status).sort(), (status) => status)
  const summary = Object.entries(groups).map(([status, { length }]) => `${length} ${status}`)
  return [...results.filter(({ status }) => status !== 'compatible').flatMap(formatResult), summary.join(', ')]
}

export const check = defineCommand({
  summary: 'Check schemas for compatibility with a registry, or with older files',
  operands: { usage: 'FILE|DIRECTORY...', min: 1, max: Number.POSITIVE_INFINITY },
  details: `Exits with 1 if a schema is incompatible or invalid. It writes nothing to the registry.
Without --subject or --topic, a file named TOPIC-value or TOPIC-key has that subject, and any other file has the subject
that register gives it.`,
  options: CHECK_FLAGS,
  async run(paths, values) {
    const [files, checked] = values.against ? runOffline(paths, values.against, values) : await runOnline(paths, values)
    const results = [...[...files.errors].map(([path, error]) => createInvalidResult(path, error)), ...checked]
    const isCompatible = !results.some(
      (result) => isRejected(result) || result.error || (result.status === 'deleted' && values['forbid-deletion']),
    )
    if (!isCompatible) process.exitCode = ExitCode.BadInput
    if (values.json) return printLines([JSON.stringify({ isCompatible, results }, null, 2)])
    // The files that reference an invalid file have its error too.
    for (const line of new Set(results.flatMap(({ error }) => (error ? `${error.location}: ${error.message}\n` : []))))
      process.stderr.write(line)
    for (const { file, warnings } of results)
      for (const message of new Set(warnings.map(({ message }) => message)))
        process.stderr.write(`${file}: warning: ${message}\n`)
    await printLines(formatReport(files, results))
  },
})
