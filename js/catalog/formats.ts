import { UserError } from '../common/errors.js'
import type { SchemaType } from '../common/schema.js'
import type { DdlOptions } from './types.js'

/** The bytes that precede the datum in a topic's values. */
export type Framing =
  /** `00` and a 32-bit id that the Confluent API at `urls` knows. */
  | { kind: 'confluent'; urls: readonly string[] }
  /** Nothing, since the id travels in headers. */
  | { kind: 'none' }
  | { kind: 'other'; description: string }

/** A format, with the `WITH` entries and comment lines that it needs. */
export interface FormatChoice {
  /** The format, if it is a built-in one whose limits constrain the columns. */
  reader: string | null
  entries: Record<string, string>
  notes: string[]
}

const NAMES: Record<SchemaType, string> = { AVRO: 'Avro', JSON: 'JSON', PROTOBUF: 'Protobuf' }
const READERS: Record<SchemaType, string> = { AVRO: 'avro-confluent', JSON: 'json', PROTOBUF: 'protobuf' }
const MESSAGE_CLASS = 'protobuf.message-class-name'

/** Returns the Flink format that reads a topic. If there is none, the result has a note that says so. */
export function chooseFormat(type: SchemaType, framing: Framing, options: DdlOptions): FormatChoice {
  const isReadable = framing.kind === (type === 'AVRO' ? 'confluent' : 'none')
  const format = options.format ?? options.options?.format ?? (isReadable ? READERS[type] : undefined)
  if (format === undefined) return createUnreadableChoice(`${NAMES[type]} ${describeFraming(framing)}`)
  const choice: FormatChoice = { reader: format === READERS[type] ? format : null, entries: { format }, notes: [] }
  if (format === 'json') choice.entries['json.timestamp-format.standard'] = 'ISO-8601'
  if (format === 'protobuf' && options.options?.[MESSAGE_CLASS] === undefined) {
    choice.notes.push(`Add '${MESSAGE_CLASS}': this format reads with a Java class generated from the schema.`)
  }
  if (format === 'avro-confluent') addRegistryUrl(choice, framing, options.registryUrl)
  return choice
}

/** Returns the choice for data that Flink cannot read. `description` names that data. */
export function createUnreadableChoice(description: string): FormatChoice {
  const notes = [
    `Flink has no format for ${description}.`,
    "This table can be created, but not read until it is given a 'format' of your own.",
  ]
  return { reader: null, entries: {}, notes }
}

function addRegistryUrl(choice: FormatChoice, framing: Framing, registryUrl: string | undefined): void {
  const defaultUrls = framing.kind === 'confluent' ? framing.urls : []
  const urls = registryUrl === undefined ? defaultUrls : registryUrl.split(',').map(withoutCredentials)
  if (urls.length > 0 && urls.every((url) => /^https?:/.test(url)))
    choice.entries['avro-confluent.url'] = urls.join(',')
  else choice.notes.push("Add 'avro-confluent.url': Flink needs the registry's Confluent API over HTTP.")
}

function withoutCredentials(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new UserError("The option 'registryUrl' must be an http or https URL")
  }
  return url.origin + url.pathname.replace(/\/$/, '')
}

function describeFraming(framing: Framing): string {
  if (framing.kind === 'other') return `behind ${framing.description}`
  return framing.kind === 'none' ? 'whose schema id travels in headers' : 'behind a schema id'
}
