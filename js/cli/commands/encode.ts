import { mayHaveInexactNumber } from '../../engine/logical/json-text.js'
import type { Serializer } from '../../serde/serializer.js'
import type { WriterResolver } from '../../serde/writer-resolver.js'
import { defineCommand } from '../command.js'
import { CONNECTION_FLAGS, createRegistry } from '../connection.js'
import { InputError, UsageError } from '../errors.js'
import {
  fetchSubject,
  getLineOptions,
  hasSubjectFlag,
  MESSAGE_FLAG,
  parseIdentifier,
  SUBJECT_FLAGS,
  VALUE_FLAGS,
  VERSION_FLAG,
} from '../options.js'
import { writeOutput } from '../output.js'
import { hasRoundedNumber } from '../streams/decimals.js'
import { unwrapFramedNull } from '../streams/framed-null.js'
import { FRAMES_FLAG, FRAMES_HELP, formatFrames } from '../streams/frames.js'
import { openInputs, readLines } from '../streams/input.js'
import { createJsonConverter, fromJson, hasJsonConversions } from '../streams/json-form.js'
import { JsonLinesCodec } from '../streams/json-lines.js'
import { KEEP_GOING_FLAG, transformItems, writeOutcomes } from '../streams/outcomes.js'

/** A string that `--int64 string` converts to an integer where a JSON Schema has that type. */
const DIGIT_STRING = /"-?\d{16,}"/

/** Returns a function that maps each line of JSON to its frame, null for a tombstone, or its error. */
function createLineEncoder(serializer: Serializer, readsDigitStrings: boolean) {
  const encodeJson = createJsonEncoder(serializer, readsDigitStrings)
  const encodeNull = () => transformItems([null], () => [serializer.serialize(null, undefined)], false)[0]
  return (lines: Buffer[]) => {
    const texts = lines.map(unwrapFramedNull)
    return encodeJson(texts).map((frame, index) =>
      frame === null && texts[index] !== lines[index] ? encodeNull() : frame,
    )
  }
}

/** Like `createLineEncoder`, but every null value gives null. */
function createJsonEncoder(serializer: Serializer, readsDigitStrings: boolean) {
  const json = new JsonLinesCodec()
  const { schema, messageType, template } = serializer.spec
  const encodeAll = (values: unknown[]) =>
    transformItems(values, (validValues) => serializer.serializeBatch(validValues, undefined), !serializer.hasRules)
  if (schema.codec.type !== 'JSON') {
    let line: Buffer
    const convert = createJsonConverter(
      schema.codec,
      messageType,
      fromJson(() => line),
    )
    const convertValue = (value: unknown, text: Buffer) => {
      line = text
      try {
        return value instanceof Error ? value : convert(value)
      } catch (error) {
        return error
      }
    }
    return (lines: Buffer[]) =>
      encodeAll(json.parseLines(lines).map((value, index) => convertValue(value, lines[index])))
  }
  if (hasJsonConversions(schema.codec)) {
    const rejectRounded = (value: unknown, line: Buffer) =>
      value instanceof Error || !hasRoundedNumber(line)
        ? value
        : new InputError('a number would be rounded to a double: a decimal of more than 15 digits must be in quotes')
    return (lines: Buffer[]) =>
      encodeAll(json.parseLines(lines).map((value, index) => rejectRounded(value, lines[index])))
  }
  // Rules may change the value, so the original text must not be sent.
  if (serializer.hasRules)
    return (lines: Buffer[]) => encodeAll(json.parseLines(lines).map((value, index) => keepDigits(value, lines[index])))
  // Encoding only validates a JSON value. The original text is sent, because parsing can round its numbers.
  const { prefix } = template
  return (lines: Buffer[]) => {
    const values = json.parseLines(lines)
    return encodeAll(values).map((result, index) => {
      const encodeWithDigits = () => encodeAll([keepDigits(values[index], lines[index])])[0]
      if (readsDigitStrings && DIGIT_STRING.test(lines[index].toString('latin1'))) return encodeWithDigits()
      // The encoder rejects a bigint where the type is `number`, but accepts its digits.
      const frame = result instanceof Error ? encodeWithDigits() : result
      return Buffer.isBuffer(frame) ? Buffer.concat([prefix, lines[index]]) : frame
    })
  }
}

/** Returns `value`, which was parsed from `line`, with raw JSON for each number that a double may round. */
function keepDigits(value: unknown, line: Buffer): unknown {
  const text = line.toString()
  if (value instanceof Error || !mayHaveInexactNumber(text)) return value
  return JSON.parse(text, (_key, item: unknown, { source = '' }: { source?: string } = {}) =>
    typeof item === 'number' && mayHaveInexactNumber(source) ? JSON.rawJSON(source) : item,
  )
}

/** The output has no headers, which is where the frames of Apicurio 2 have their id by default. */
function withIdInPayload(writers: WriterResolver, serializer: Serializer): Serializer {
  if (serializer.headers === undefined) return serializer
  const { schema, messageType } = serializer.spec
  return writers.createWithTemplate(serializer, writers.serde.frame.createTemplate(schema, messageType, undefined))
}

export const encode = defineCommand({
  summary: 'Encode JSON Lines to frames',
  operands: { usage: '[FILE...]', min: 0, max: Number.POSITIVE_INFINITY },
  details: `Reads standard input if no file is named. Name the schema with --subject, --topic or --id.\n${FRAMES_HELP}`,
  options: {
    ...CONNECTION_FLAGS,
    ...SUBJECT_FLAGS,
    ...VERSION_FLAG,
    id: { value: 'ID', help: "the schema's id" },
    ...MESSAGE_FLAG,
    ...FRAMES_FLAG,
    ...KEEP_GOING_FLAG,
    ...VALUE_FLAGS,
  },
  async run(paths, values) {
    const { id, version = 'latest', frames: framing } = values
    if ((id !== undefined) === hasSubjectFlag(values) || (id !== undefined && values.version !== undefined)) {
      throw new UsageError('name the schema with --id, or with --subject or --topic and optionally --version')
    }
    const registry = createRegistry(values, getLineOptions(values))
    const subject = await fetchSubject(registry, values)
    const target = id === undefined ? { subject, version: parseIdentifier(version) } : { id: parseIdentifier(id) }
    const serializer = await registry.writers.load({ ...target, messageType: values.message }, 'value', undefined)
    const encodeLines = createLineEncoder(withIdInPayload(registry.writers, serializer), values.int64 === 'string')

    let count = 0
    for (const input of openInputs(paths)) {
      for await (const { items, getLocation } of readLines(input)) {
        count += items.length
        if (framing === 'raw' && count > 1)
          throw new InputError('--frames raw holds one frame: use sized for more', input.name)
        // A data key can expire or be deleted while the command waits for input.
        if (!serializer.isReady()) await serializer.load()
        const writeFrames = (frames: (Buffer | null)[]) => writeOutput(formatFrames(frames, framing))
        await writeOutcomes({ items: encodeLines(items), getLocation }, values['keep-going'], writeFrames)
      }
    }
  },
})
