import { UserError } from '../common/errors.js'
import { BOOLEAN, checkOptions, type Expectations, isRecord, NON_EMPTY_STRING } from '../common/validation.js'
import type { Codec } from '../engine/index.js'
import type { NativeSchema } from '../native/addon.js'
import { chooseFormat, createUnreadableChoice, type FormatChoice, type Framing } from './formats.js'
import type { DdlOptions, Table, TableOptions } from './types.js'

/** A compiled schema, with its name and description in the registry. */
export interface TableSource {
  name: string
  codec: Codec
  comment?: string
}

const [, isText] = NON_EMPTY_STRING
const TABLE_OPTIONS: Expectations = { messageType: NON_EMPTY_STRING }
const DDL_OPTIONS: Expectations = {
  ...TABLE_OPTIONS,
  topic: NON_EMPTY_STRING,
  bootstrapServers: [
    'a non-empty string, or a list of them',
    (value) => isText(value) || (Array.isArray(value) && value.length > 0 && value.every(isText)),
  ],
  tableName: NON_EMPTY_STRING,
  registryUrl: NON_EMPTY_STRING,
  format: NON_EMPTY_STRING,
  signedItems: BOOLEAN,
  options: [
    'an object of strings',
    (value) => isRecord(value) && Object.values(value).every((entry) => typeof entry === 'string'),
  ],
}

/** Returns the columns of a compiled schema. */
export function describeTable(source: TableSource, options: TableOptions = {}): Table {
  checkOptions(options, TABLE_OPTIONS)
  const table = callGenerator(source, options, (native, root) => native.toFlinkTable(root))
  return source.comment ? { ...table, comment: source.comment } : table
}

/** Returns the `CREATE TABLE` statement for a topic whose values have this schema and framing. */
export function createTable(source: TableSource, framing: Framing, options: DdlOptions = {}): string {
  checkOptions(options, DDL_OPTIONS)
  const buildWithFormat = (choice: FormatChoice) => buildStatement(source, choice, options)
  return (
    buildWithFormat(chooseFormat(source.codec.type, framing, options)) ??
    (buildWithFormat(createUnreadableChoice('any field of this schema')) as string)
  )
}

/** Returns null if the format can read none of the fields. */
function buildStatement(
  source: TableSource,
  { reader, entries, notes }: FormatChoice,
  options: DdlOptions,
): string | null {
  if (source.name.endsWith('-key'))
    notes.push("This table reads the topic's values, but its schema is named as a key's.")
  const withClause = {
    connector: 'kafka',
    topic: options.topic ?? source.name.replace(/-(value|key)$/, ''),
    'properties.bootstrap.servers': [options.bootstrapServers ?? 'localhost:9092'].flat().join(','),
    // Flink's default takes a consumer group's offsets, and fails without a group.
    'scan.startup.mode': 'earliest-offset',
    ...entries,
    ...options.options,
  }
  const name = options.tableName ?? source.name
  const statement = {
    name,
    comment: source.comment || null,
    reader,
    signedItems: options.signedItems ?? false,
    options: Object.entries(withClause),
    notes,
  }
  return callGenerator(source, options, (native, root) => native.generateFlinkDdl(root, statement))
}

function callGenerator<T>(
  { name, codec }: TableSource,
  options: TableOptions,
  call: (native: NativeSchema, root: number) => T,
): T {
  const { messageType } = options
  const root = messageType === undefined ? 0 : codec.messageTypes.indexOf(messageType)
  if (root < 0)
    throw new UserError(`The schema of '${name}' has no Protobuf message with the full name '${messageType}'`)
  try {
    return call(codec.native, root)
  } catch (cause) {
    const message = `The schema of '${name}' cannot be a Flink table: ${(cause as Error).message}`
    throw new UserError(message, { code: 'SCHEMAWIRE_NOT_A_TABLE' })
  }
}
