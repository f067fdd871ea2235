// Schemas with encryption rules, and registry objects that can run them.

import assert from 'node:assert/strict'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { inspect } from 'node:util'
import { ConfluentSchemaRegistry } from 'schemawire'
import { createLocalKms } from 'schemawire/kms'
import { createMockUrl } from './registries.mjs'

export const SECRET = 'test-secret'
export const ALGORITHMS = ['AES128_GCM', 'AES256_GCM', 'AES256_SIV']
export const TOPIC = 'customers'
export const SUBJECT = 'customers-value'
export const CUSTOMER = Object.freeze({ name: 'Ada', ssn: '078-05-1120', age: 36 })

const PII = { 'confluent:tags': ['PII'] }

/** One record in each format. Its field `ssn` has the tag PII. */
export const CUSTOMER_SCHEMAS = {
  AVRO: {
    type: 'record',
    name: 'Customer',
    fields: [
      { name: 'name', type: 'string' },
      { name: 'ssn', type: 'string', ...PII },
      { name: 'age', type: 'int' },
    ],
  },
  PROTOBUF: `syntax = "proto3"; package shop; import "confluent/meta.proto";
    message Customer { string name = 1; string ssn = 2 [(confluent.field_meta).tags = "PII"]; int32 age = 3; }`,
  JSON: {
    title: 'Customer',
    type: 'object',
    properties: { name: { type: 'string' }, ssn: { type: 'string', ...PII }, age: { type: 'integer' } },
  },
}

/** Returns an ENCRYPT rule for the tag PII. The named options become `params`, and the others properties of the rule. */
export function createEncryptRule({
  algorithm,
  expiryDays,
  kekName = 'kek',
  kmsType = 'local-kms',
  kmsKeyId = 'key',
  ...properties
} = {}) {
  const params = {
    'encrypt.kek.name': kekName,
    'encrypt.kms.type': kmsType,
    'encrypt.kms.key.id': kmsKeyId,
    ...(algorithm && { 'encrypt.dek.algorithm': algorithm }),
    ...(expiryDays && { 'encrypt.dek.expiry.days': String(expiryDays) }),
  }
  return {
    name: 'encryptPii',
    kind: 'TRANSFORM',
    mode: 'WRITEREAD',
    type: 'ENCRYPT',
    tags: ['PII'],
    params,
    ...properties,
  }
}

export const createPayloadRule = (options) =>
  createEncryptRule({ name: 'encryptPayload', type: 'ENCRYPT_PAYLOAD', tags: undefined, ...options })

/** Returns a rule set with each of `rules` in the list for its type. */
export const createRuleSet = (rules) =>
  Object.groupBy(rules, ({ type }) => (type === 'ENCRYPT_PAYLOAD' ? 'encodingRules' : 'domainRules'))

/** Returns a registry object with the local KMS, unless `rules.kms` replaces it. */
export function openRegistry(url, rules, options) {
  return new ConfluentSchemaRegistry({
    url,
    rules: { kms: { 'local-kms': createLocalKms({ secret: SECRET }) }, ...rules },
    ...options,
  })
}

/** Registers a schema with `rules` through a separate registry object. `admin` is that object's REST client. */
export async function registerContract({
  url = createMockUrl(),
  type = 'AVRO',
  schema = CUSTOMER_SCHEMAS[type],
  rules = [createEncryptRule()],
  subject = SUBJECT,
  metadata,
} = {}) {
  const admin = new ConfluentSchemaRegistry({ url }).client
  const { id } = await admin.register(subject, { type, schema, metadata, ruleSet: { ...createRuleSet(rules) } })
  return { url, id, admin }
}

/** Returns the local KMS with a list of its `calls`. Set `onCall(method, key)` to delay or fail a call. */
export function createObservedKms() {
  const local = createLocalKms({ secret: SECRET })
  const kms = { calls: [], onCall: undefined }
  for (const method of ['wrapKey', 'unwrapKey']) {
    kms[method] = async (keyId, key, options) => {
      kms.calls.push(method)
      await kms.onCall?.(method, key, keyId, options)
      return local[method](keyId, key)
    }
  }
  return kms
}

/** Collects the `schemawire:failure` events of the test `t`, without their registry objects. */
export function collectFailures(t) {
  const events = []
  const onFailure = ({ registry: _, ...event }) => events.push(event)
  subscribe('schemawire:failure', onFailure)
  t.after(() => unsubscribe('schemawire:failure', onFailure))
  return events
}

/** Returns everything that logging `value` could show, including non-enumerable properties. */
export const inspectFully = (value) =>
  inspect(value, { depth: 12, showHidden: true, maxArrayLength: null, maxStringLength: null, breakLength: Infinity })

/** Encrypts and decrypts `CUSTOMER` with two registry objects that use `provider`, and returns the contract and frame. */
export async function assertRoundTripWithKms(kmsType, kmsKeyId, provider, url) {
  const contract = await registerContract({ url, rules: [createEncryptRule({ kmsType, kmsKeyId })] })
  const [producer, consumer] = [0, 1].map(() => openRegistry(contract.url, { kms: { [kmsType]: provider } }))
  const frame = await producer.encode({ topic: TOPIC }, CUSTOMER)
  assert.ok(!frame.includes(CUSTOMER.ssn))
  assert.deepEqual(await consumer.decode(frame, { topic: TOPIC }), CUSTOMER)
  return { ...contract, frame }
}

/** A read rule that dead-letters a customer whose `age` is below 18. */
export const AGE_RULE = {
  name: 'isAdult',
  kind: 'CONDITION',
  mode: 'READ',
  type: 'CEL',
  expr: 'message.age >= 18',
  onFailure: 'DLQ',
}
