// The JavaScript side of the JSON codec. Reading and writing depend on the data alone; the schema only validates.

import type { NativePlan, NativeSchema } from '../../native/addon.js'
import {
  createRootIssue,
  createValidationError,
  type SchemaErrorContext,
  toPointerSegment,
  wrapSchemaErrors,
} from '../errors.js'
import type { GeneratedCodec, ReadValue, WriteValue } from '../generated-codec.js'
import { sharedTape } from '../tape.js'
import type { ValueOptions } from '../types.js'
import { type AjvCheck, copyJsonValue, createAjvCheck } from './ajv.js'
import type { JsonSettings } from './options.js'
import { toJsonValue } from './to-json-value.js'
import { JsonValueReader } from './value-reader.js'
import { JsonValueWriter } from './value-writer.js'

const tape = sharedTape

export function createJsonCodec(
  schema: NativeSchema,
  context: SchemaErrorContext,
  { json, options }: { json: JsonSettings; options: ValueOptions },
): GeneratedCodec {
  const { ajvOptions, validateSend, validateReceive } = json
  const check = ajvOptions && wrapSchemaErrors(context, () => createAjvCheck(schema, ajvOptions))
  return {
    createValueReader: (_root, plan) =>
      createValueReader(plan, context, options.int64 === 'string', validateReceive ? check : undefined),
    createValueWriter: (_root, plan) =>
      createValueWriter(
        new JsonValueWriter(schema.jsonPropertyNames(), plan),
        context,
        validateSend ? check : undefined,
      ),
    // The value writer throws its own errors, and Rust reports the schema violations.
    createIssueCollector: () => () => {},
  }
}

function createValueReader(
  plan: NativePlan,
  context: SchemaErrorContext,
  returnsDigitStrings: boolean,
  check: AjvCheck | undefined,
): ReadValue {
  const reader = new JsonValueReader(plan, returnsDigitStrings && !check)
  const readUnchecked: ReadValue = (chunks, index) => reader.readValue(chunks, tape.ints[2 * index])
  if (!check) return readUnchecked
  return (chunks, index) => {
    const holder = { value: readUnchecked(chunks, index) }
    const issues = check(holder, returnsDigitStrings ? String : BigInt)
    if (issues.length > 0) throw createValidationError(context, 'deserialization', holder.value, issues)
    return holder.value
  }
}

function createValueWriter(
  writer: JsonValueWriter,
  context: SchemaErrorContext,
  check: AjvCheck | undefined,
): WriteValue {
  const createError = (value: unknown, path: (string | number)[], message: string) => {
    const instancePath = path.map(toPointerSegment).join('')
    return createValidationError(context, 'serialization', value, [
      { ...createRootIssue('type', message), instancePath },
    ])
  }
  const validateCopy = (input: unknown, depth: number, validate: AjvCheck) => {
    const holder = { value: copyJsonValue(toJsonValue(input, ''), depth) }
    const issues = holder.value === undefined ? [] : validate(holder, BigInt)
    if (issues.length > 0) throw createValidationError(context, 'serialization', input, issues)
    return holder.value
  }
  return (input, index, depth) => {
    // A Buffer is most likely an encoded message already. As JSON it would be an object that lists the bytes.
    if (ArrayBuffer.isView(input)) throw createError(input, [], 'must be the value itself, not bytes')
    const first = tape.top
    tape.ints[2 * index] = first
    const error = writer.writeRoot(check ? validateCopy(input, depth, check) : input, depth)
    if (error !== undefined) throw createError(input, error.path, error.message)
    if (tape.top === first) throw createError(input, [], 'has no JSON form')
    return true
  }
}
