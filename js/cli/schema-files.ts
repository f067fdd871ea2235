import { hash } from 'node:crypto'
import { existsSync } from 'node:fs'
import { basename, dirname, join, posix, relative, resolve } from 'node:path'
import type { SchemaType } from '../common/schema.js'
import { type Codec, Engine, type ValueOptions } from '../engine/index.js'
import { ReferenceResolver } from '../serde/local-schema.js'
import { findProvider, ProviderIndex } from '../serde/schema-names.js'
import type { Options, Values } from './command.js'
import { InputError, UsageError } from './errors.js'
import { JSON_DRAFT_FLAG } from './options.js'
import { isDirectory, listSchemaPaths, loadAvroFiles, loadSchemaFile, SchemaFile, toPosixPath } from './schema-file.js'

export const FILE_FLAGS = {
  type: {
    choices: ['avro', 'protobuf', 'json'],
    help: "the files' format (default: by .avsc, .avdl, .proto or .json)",
  },
  include: {
    short: 'I',
    value: 'DIRECTORY',
    multiple: true,
    help: 'another directory to search for referenced schemas',
  },
  ...JSON_DRAFT_FLAG,
} as const satisfies Options

interface LoadOptions {
  valueOptions?: ValueOptions
  /** Whether a directory may have no schema file. */
  allowsEmpty?: boolean
  /** Whether to compile every file, and to list those that fail in `errors` instead of throwing. */
  collectsErrors?: boolean
  /** Files with the same options. A schema that is identical in both sets of files has the same codec. */
  sharesCodecsWith?: SchemaFiles
}

/** The schema files on the command line, and the files that they reference. */
export class SchemaFiles {
  /** In the order of the command line. */
  readonly named: SchemaFile[]
  /** The named files, followed by the files that they reference. */
  readonly all: SchemaFile[] = []
  /** The named files that no other file references. */
  readonly roots: SchemaFile[]
  readonly namedDirectories: string[]
  readonly hasDirectories: boolean
  /** With `collectsErrors`, the error of each invalid file by its path. The lists of files omit those files. */
  readonly errors = new Map<string, InputError>()
  readonly #collectsErrors: boolean
  /** The directories on the command line, then the include directories. */
  readonly #directories: string[]
  readonly #linker: ReferenceResolver
  readonly #engine: Engine
  readonly #codecs = new Map<SchemaFile, Codec>()
  readonly #filesByPath = new Map<string, SchemaFile>()
  readonly #avroFilesByName = new Map<string, SchemaFile[]>()
  readonly #avroFilesByDirectory = new Map<string, (SchemaFile | InputError)[]>()
  #namedProviders: ProviderIndex<SchemaFile> | undefined
  /** By a digest of the format, the text and the texts of the references. */
  readonly #codecsByContent: Map<string, Codec>

  /** A directory in `paths` stands for all schema files below it. */
  constructor(
    paths: string[],
    { type, include = [], 'json-default-draft': jsonDefaultDraft }: Values<typeof FILE_FLAGS>,
    { valueOptions, allowsEmpty, collectsErrors = false, sharesCodecsWith }: LoadOptions = {},
  ) {
    this.#codecsByContent = sharesCodecsWith ? sharesCodecsWith.#codecsByContent : new Map()
    this.#collectsErrors = collectsErrors
    const directories = paths.filter(isDirectory)
    this.namedDirectories = directories
    this.hasDirectories = directories.length > 0
    this.#directories = [...directories, ...include]
    this.#engine = new Engine({ jsonDefaultDraft, ...valueOptions })
    const filePaths = paths.flatMap((path) => {
      const found = directories.includes(path) ? listSchemaPaths(path) : [path]
      if (found.length === 0 && !allowsEmpty) throw new InputError('the directory has no schema file', path)
      return found
    })
    const loadFile = (path: string) =>
      loadSchemaFile(path, this.#directories, type?.toUpperCase() as SchemaType | undefined).map((file) =>
        this.#addFile(file),
      )
    this.named = [...new Map(filePaths.map((path) => [resolve(path), path])).values()].flatMap(
      (path) => this.#collectError(path, () => loadFile(path)) ?? [],
    )
    // The loop appends the referenced files to the list.
    this.#forEachFile((file) => {
      for (const name of file.used) file.withErrorLocation(() => this.#linkReference(file, name))
    })
    this.#forEachFile((file) => file.type === 'AVRO' && this.#assertProvidersParse(file))
    this.#linker = new ReferenceResolver([...this.all])
    const used = new Set<unknown>()
    this.#forEachFile((file) => {
      for (const { local } of file.withErrorLocation(() => this.#linker.getDirectReferences(file))) used.add(local)
    })
    if (collectsErrors) this.#forEachFile((file) => this.getCodec(file))
    const isValid = ({ path }: SchemaFile) => !this.errors.has(path)
    this.named = this.named.filter(isValid)
    this.all = this.all.filter(isValid)
    this.roots = this.named.filter((file) => !used.has(file))
  }

  /** Returns the result of `action`. With `collectsErrors`, an input error becomes the error of the file at `path`. */
  #collectError<T>(path: string, action: () => T): T | undefined {
    try {
      return action()
    } catch (error) {
      if (!this.#collectsErrors || !(error instanceof InputError) || error instanceof UsageError) throw error
      this.errors.getOrInsert(path, error)
      return undefined
    }
  }

  #forEachFile(action: (file: SchemaFile) => unknown): void {
    for (const file of this.all) this.#collectError(file.path, () => action(file))
  }

  /** The only root, for a command that has one subject. */
  get root(): SchemaFile {
    const { roots } = this
    if (roots.length === 1) return roots[0]
    const paths = roots
      .map((file) => (file.path.endsWith('.avdl') ? `${file.path} (${file.names.defined[0]})` : file.path))
      .join(', ')
    throw new UsageError(
      `one subject takes one schema and those that it uses, but none of these uses the others: ${paths}`,
    )
  }

  /**
   * Assigns `rootSubject` to the root. Another file's subject is its type's full name for Avro, its import path for an
   * imported Protobuf file, and otherwise its path relative to an include directory or a root's directory.
   */
  assignSubjects(rootSubject: string | undefined): void {
    const imports = new Map(
      this.all.flatMap((file) => this.#linker.getDirectReferences(file).map(({ local, name }) => [local, name])),
    )
    if (rootSubject !== undefined) this.root.subject = rootSubject
    const filesBySubject = new Map<string, SchemaFile>()
    for (const file of this.all.filter(({ type, subject }) => type !== 'AVRO' || subject !== undefined)) {
      file.subject ??= (file.type === 'PROTOBUF' && imports.get(file)) || this.getRelativePath(file)
      const other = filesBySubject.get(file.subject) ?? file
      if (other.text !== file.text) {
        const remedy = file.topicPayload
          ? 'Register them one at a time, oldest first'
          : 'Name them by their paths from one --include directory'
        throw new UsageError(
          `${other.path} and ${file.path} would be versions of one subject, ${file.subject}. ${remedy}`,
        )
      }
      filesBySubject.set(file.subject, file)
    }
  }

  /** Returns the path of `file` below a named directory, an include directory or a root's directory. */
  getRelativePath({ path }: { path: string }): string {
    for (const directories of [this.#directories, this.roots.values().map((root) => dirname(root.path))]) {
      for (const directory of directories) {
        const relativePath = relative(directory, path)
        if (!relativePath.startsWith('..')) return toPosixPath(relativePath)
      }
    }
    return basename(path)
  }

  /** Compiles `file`. Referenced files are compiled first, so that an error names the file that contains it. */
  getCodec(file: SchemaFile): Codec {
    return this.#codecs.getOrInsertComputed(file, () => {
      const references = file.withErrorLocation(() => this.#linker.getTransitiveReferences(file))
      for (const { local } of references) this.getCodec(local as SchemaFile)
      const dependencies = references.map(({ name, local }) => ({ name, schema: local.text }))
      const bundle = { type: file.type, schema: file.text, dependencies }
      const contentKey = hash('sha256', JSON.stringify(bundle))
      return this.#codecsByContent.getOrInsertComputed(contentKey, () =>
        file.withErrorLocation(() => this.#engine.compile(bundle)),
      )
    })
  }

  /** Throws if a file does not compile. A specification violation is only a warning, because registries accept many. */
  printWarnings(): void {
    for (const file of this.all) {
      const warning = this.getCodec(file).findSpecificationViolation()
      if (warning !== undefined) process.stderr.write(`${file.path}: warning: ${warning}\n`)
    }
  }

  #addFile(file: SchemaFile): SchemaFile {
    file.withErrorLocation(() => file.used)
    this.all.push(file)
    this.#filesByPath.set(resolve(file.path), file)
    if (file.type === 'AVRO')
      for (const name of file.names.defined) this.#avroFilesByName.getOrInsert(name, []).push(file)
    return file
  }

  /** Links `name` to the file that provides it, which is loaded if necessary. The compiler reports a missing file. */
  #linkReference(referrer: SchemaFile, name: string): void {
    const provider =
      referrer.type === 'AVRO' ? this.#findAvroProvider(referrer, name) : this.#findImport(referrer, name)
    if (provider !== undefined && provider !== referrer) referrer.links.set(name, provider)
  }

  #findAvroProvider(referrer: SchemaFile, name: string): SchemaFile | undefined {
    const loaded = this.#avroFilesByName.get(name) ?? []
    if (loaded.length === 0) {
      const provider = findProvider(referrer, name, this.#loadNearbyAvroFiles(referrer).filter(isParsed))
      return provider && this.#addFile(provider)
    }
    // A tree can define a name several times. The type's own file is preferred, and then a file beside `referrer`.
    const narrowFiles = (files: SchemaFile[], test: (file: SchemaFile) => boolean) =>
      files.some(test) ? files.filter(test) : files
    const ownFiles = narrowFiles(loaded, ({ names }) => names.defined[0] === name)
    return findProvider(
      referrer,
      name,
      narrowFiles(ownFiles, ({ path }) => dirname(path) === dirname(referrer.path)),
    )
  }

  #findImport(referrer: SchemaFile, name: string): SchemaFile | undefined {
    const directories = [...this.#directories, dirname(referrer.path)]
    const findOnDisk = (candidates: string[]) =>
      candidates.map((directory) => join(directory, name)).find((path) => existsSync(path))
    let path = findOnDisk(referrer.type === 'JSON' ? directories.toReversed() : directories)
    if (path === undefined && referrer.type === 'PROTOBUF') {
      this.#namedProviders ??= new ProviderIndex(this.named)
      // Import paths are relative to the source root, which is often the working directory.
      path = this.#namedProviders.findProvider(referrer, name)?.path ?? findOnDisk(['.'])
    }
    if (path === undefined) return undefined
    const referenceName = referrer.type === 'JSON' ? posix.join(posix.dirname(referrer.name as string), name) : name
    return this.#filesByPath.get(resolve(path)) ?? this.#addFile(new SchemaFile(path, referrer.type, referenceName))
  }

  #loadNearbyAvroFiles(referrer: SchemaFile): (SchemaFile | InputError)[] {
    return [...this.#directories, dirname(referrer.path)].flatMap((directory) =>
      this.#avroFilesByDirectory.getOrInsertComputed(resolve(directory), () =>
        loadAvroFiles(directory, this.#directories),
      ),
    )
  }

  /** Throws if a type of `referrer` is undefined and a neighbouring file, which may define it, cannot be parsed. */
  #assertProvidersParse(referrer: SchemaFile): void {
    const name = referrer.used.find((used) => !referrer.links.has(used))
    const error = name && this.#loadNearbyAvroFiles(referrer).find((file) => file instanceof InputError)
    if (error)
      throw new InputError(
        `${error.message}. This file may define ${name}, which ${referrer.path} references`,
        error.location,
      )
  }
}

const isParsed = (file: SchemaFile | InputError) => file instanceof SchemaFile
