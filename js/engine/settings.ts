import { UserError } from '../common/errors.js'
import type { SchemaId } from '../common/schema.js'
import { type JsonSettings, parseJsonSettings } from './json/options.js'
import type { CreateConverter } from './logical/converter.js'
import { createConverterFactory } from './logical/index.js'
import type { Limits, LogicalTypeCodec, ValueOptions } from './types.js'

/** The names of the options in `ValueOptions`. */
export const VALUE_OPTIONS: readonly string[] = [
  'int64',
  'logicalTypes',
  'connectTypes',
  'enums',
  'keepCase',
  'protobufObjects',
  'typeNames',
  'strict',
  'allowTrailingBytes',
  'replaceInvalidUtf8',
  'jsonValidateSend',
  'jsonValidateReceive',
  'jsonDefaultDraft',
  'jsonAjvOptions',
  'limits',
] satisfies (keyof ValueOptions)[]

/** The validated value options. */
export interface Settings {
  options: ValueOptions
  limits: Limits
  json: JsonSettings
  /** JSON for `Options` in crates/codec/src/options.rs. */
  nativeOptions: string
  getConverterFactory(schemaId: SchemaId | undefined): CreateConverter
}

const MIB = 1024 * 1024

/** Each limit's default, and the maximum that the stack size, a slot's 32 bits or V8's string length allows. */
const LIMIT_RANGES: Record<keyof Limits, [defaultValue: number, maximum: number]> = {
  messageBytes: [64 * MIB, 500 * MIB],
  depth: [256, 1024],
  slots: [16 * MIB, 64 * MIB],
  zeroWidthItems: [MIB, 64 * MIB],
  schemaBytes: [16 * MIB, 500 * MIB],
}

export function resolveSettings(options: ValueOptions): Settings {
  const limits = resolveLimits(options.limits ?? {})
  const { builtIn, customCodecs } = resolveLogicalTypes(options.logicalTypes)
  const json = parseJsonSettings(options.jsonAjvOptions, {
    validateSend: resolveChoice(options, 'jsonValidateSend', [true, false]) === true,
    validateReceive: resolveChoice(options, 'jsonValidateReceive', [true, false]) === true,
    defaultDraft: resolveChoice(options, 'jsonDefaultDraft', ['2020-12', '2019-09', '07', '06', '04']),
  })
  const nativeOptions = JSON.stringify({
    int64: resolveChoice(options, 'int64', ['auto', 'bigint', 'string']),
    logicalTypes: builtIn !== false,
    temporal: builtIn === 'temporal',
    connectTypes: resolveChoice(options, 'connectTypes', [false, true]),
    customLogicalTypes: [...customCodecs.keys()],
    enumNames: resolveChoice(options, 'enums', ['number', 'string']) === 'string',
    keepCase: resolveChoice(options, 'keepCase', [false, true]),
    protobufEs: resolveProtobufEs(options),
    typeNames: resolveChoice(options, 'typeNames', [false, true]),
    dropUnknown: !resolveChoice(options, 'strict', [true, false]),
    allowTrailingBytes: resolveChoice(options, 'allowTrailingBytes', [false, true]),
    replaceInvalidUtf8: resolveChoice(options, 'replaceInvalidUtf8', [false, true]),
    encryptedFields: options.encryptedFields,
    json: json.native,
    limits,
  })
  return {
    options,
    limits,
    json,
    nativeOptions,
    getConverterFactory: (schemaId) => createConverterFactory(customCodecs, schemaId),
  }
}

/** Returns the option `name`, which must be one of `allowed`. The default is `allowed[0]`. */
function resolveChoice(options: ValueOptions, name: keyof ValueOptions, allowed: unknown[]): unknown {
  const value = options[name] ?? allowed[0]
  if (allowed.includes(value)) return value
  throw new UserError(`The option ${name} must be ${allowed.map((choice) => JSON.stringify(choice)).join(' or ')}`)
}

/** The only value that each of these options can have together with `protobufObjects: 'protobuf-es'`. */
const PROTOBUF_ES_OPTIONS: ValueOptions = {
  int64: 'bigint',
  enums: 'number',
  keepCase: false,
  logicalTypes: false,
  connectTypes: false,
}

/** Returns whether `protobufObjects` is `'protobuf-es'`. Throws if another option contradicts that value. */
function resolveProtobufEs(options: ValueOptions): boolean {
  if (resolveChoice(options, 'protobufObjects', ['plain', 'protobuf-es']) === 'plain') return false
  for (const [name, allowed] of Object.entries(PROTOBUF_ES_OPTIONS)) {
    if ((options[name as keyof ValueOptions] ?? allowed) === allowed) continue
    throw new UserError(
      `The option ${name} must be ${JSON.stringify(allowed)} or omitted with protobufObjects: 'protobuf-es', which determines the names and types of decoded fields`,
    )
  }
  return true
}

function resolveLimits(option: Partial<Limits>): Limits {
  const names = Object.keys(LIMIT_RANGES) as (keyof Limits)[]
  const unknown =
    typeof option === 'object' ? Object.keys(option).find((name) => !Object.hasOwn(LIMIT_RANGES, name)) : ''
  if (unknown !== undefined)
    throw new UserError(`The option limits takes ${names.join(', ')}${unknown && `, and not ${unknown}`}`)
  const entries = names.map((name) => {
    const [defaultValue, maximum] = LIMIT_RANGES[name]
    const limit = option[name] ?? defaultValue
    if (Number.isInteger(limit) && limit >= 1 && limit <= maximum) return [name, limit]
    throw new UserError(`The option limits.${name} must be an integer from 1 to ${maximum}`)
  })
  return Object.fromEntries(entries) as Limits
}

function resolveLogicalTypes(option: ValueOptions['logicalTypes'] = false) {
  const { builtIn = false, ...codecs } = typeof option === 'object' && option !== null ? option : { builtIn: option }
  const customCodecs = new Map(Object.entries(codecs as Record<string, LogicalTypeCodec>))
  const isCodec = (codec: LogicalTypeCodec) => typeof codec?.decode === 'function' && typeof codec.encode === 'function'
  if ([false, true, 'temporal'].includes(builtIn) && customCodecs.values().every(isCodec))
    return { builtIn, customCodecs }
  throw new UserError(
    "The option logicalTypes must be true, false, 'temporal' or { builtIn?, name: { decode, encode } }; avsc type classes do not carry over",
  )
}
