// Builds tagged schemas and rules, and registers them in an embedded registry.

import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { inspect } from 'node:util'
import { RuleError } from 'schemawire'
import { openRegistry, SUBJECT, TOPIC } from './contracts.mjs'

export { createEncryptRule, createPayloadRule, SUBJECT, TOPIC } from './contracts.mjs'

export const PII = { 'confluent:tags': ['PII'] }
export const PROTOBUF_PII = '[(confluent.field_meta).tags = "PII"]'

export const createCondition = (expr, rule) => ({
  name: 'check',
  type: 'CEL',
  kind: 'CONDITION',
  mode: 'WRITE',
  expr,
  ...rule,
})
export const createFieldTransform = (expr, rule) => ({
  name: 'transform',
  type: 'CEL_FIELD',
  mode: 'WRITE',
  expr,
  ...rule,
})

/** An Avro record. Each of `fields` is a type, or an object with a `type` and the field's other attributes under `field`. */
export function createAvroRecord(name, fields, attributes) {
  const toField = ([name, type]) => (type.field ? { name, type: type.type, ...type.field } : { name, type })
  return { type: 'record', name, ...attributes, fields: Object.entries(fields).map(toField) }
}

/** A field of `createAvroRecord` with the tag PII. */
export const tagAvroField = (type, attributes) => ({ type, field: { ...PII, ...attributes } })

export const asAvro = (schema) => ({ type: 'AVRO', schema: JSON.stringify(schema) })
export const asJson = (properties, keywords) => ({
  type: 'JSON',
  schema: JSON.stringify({ type: 'object', properties, ...keywords }),
})
export const asProtobuf = (body, syntax = 'proto3') => ({
  type: 'PROTOBUF',
  schema: `syntax = "${syntax}"; package test; import "confluent/meta.proto"; ${body}`,
})

/** One message, `{ id, name, age }` with the tag PII on `name`, in each format. */
export const MEMBER_SCHEMAS = {
  Avro: asAvro(createAvroRecord('Member', { id: 'string', name: tagAvroField('string'), age: 'int' })),
  Protobuf: asProtobuf(`message Member { string id = 1; string name = 2 ${PROTOBUF_PII}; int32 age = 3; }`),
  JSON: asJson({ id: { type: 'string' }, name: { type: 'string', ...PII }, age: { type: 'integer' } }),
}

export const MEMBER = Object.freeze({ id: 'm-1', name: 'Secret Żofie', age: 41 })

/**
 * Registers each of `versions` under `SUBJECT`, or under its own `subject`. A version's `rules` are its domain rules.
 * `decodeRaw` decodes a frame without running rules.
 */
export async function setUpContract(versions, { rules, ...options } = {}) {
  const url = `mock://contract-${randomUUID()}`
  const registry = openRegistry(url, rules, options)
  await registry.client.setConfig({ compatibility: 'NONE' })
  const ids = []
  for (const { subject = SUBJECT, rules: domainRules, ...version } of [versions].flat()) {
    ids.push(
      (await registry.client.register(subject, { ...(domainRules && { ruleSet: { domainRules } }), ...version })).id,
    )
  }
  const disabled = { disabled: true }
  const rawRegistry = openRegistry(url, { overrides: { ENCRYPT: disabled, CEL: disabled, CEL_FIELD: disabled } })
  return {
    registry,
    ids,
    encode: (value, target) => registry.encode({ subject: SUBJECT, ...target }, value),
    decode: (frame, version) =>
      registry.decode(frame, { topic: TOPIC, ...(version && { readerSchema: { subject: SUBJECT, version } }) }),
    decodeRaw: (frame) => rawRegistry.decode(frame),
  }
}

/** Asserts that `promise` rejects with a `RuleError` that has the `expected` properties and does not contain "secret". */
export async function assertRuleError(promise, expected) {
  await assert.rejects(promise, RuleError)
  await assert.rejects(promise, expected)
  await assert.rejects(promise, (error) => !/secret/i.test(error.message + inspect({ ...error }, { depth: 9 })))
}

/** Asserts that each of the CEL `expressions` is true for `value`, on write and on read. */
export async function assertConditionsHold(schema, value, expressions) {
  const rules = expressions.map((expr, index) => createCondition(expr, { name: `check${index}`, mode: 'WRITEREAD' }))
  const { encode, decode } = await setUpContract({ ...schema, rules })
  await assert.doesNotReject(decode(await encode(value)))
}

/** `setUpContract` for one schema with one domain rule. */
export const setUpRule = (schema, rule, options) => setUpContract({ ...schema, rules: [rule] }, options)

export const createMigration = (mode, expr, rule) => ({
  name: mode.toLowerCase(),
  type: 'JSONATA',
  mode,
  expr,
  ...rule,
})
export const withMigrations = (schema, ...migrationRules) => ({ ...schema, ruleSet: { migrationRules } })

/** `setUpContract` for the versions `writer` and `reader`, whose upgrade rule is `expr`. */
export const setUpMigration = (writer, reader, expr, options) =>
  setUpContract([writer, withMigrations(reader, createMigration('UPGRADE', expr))], options)

/** Writes `value` with `writer`, and reads it with `reader`, whose upgrade rule is `expr`. */
export async function migrateValue(writer, reader, expr, value, options) {
  const { encode, decode } = await setUpMigration(writer, reader, expr, options)
  return decode(await encode(value, { version: 1 }), 2)
}

/** `migrateValue` between two JSON Schemas that accept any object. */
export const migrateJson = (expr, value) => migrateValue(asJson({}), asJson({}, { title: 'Next' }), expr, value)
