// Encryption through the direct calls: ciphertexts, subjects, actions, and preloading.

import assert from 'node:assert/strict'
import { createDecipheriv } from 'node:crypto'
import { describe, test } from 'node:test'
import { ConfluentSchemaRegistry, RuleError, UserError } from 'schemawire'
import { createLocalKms } from 'schemawire/kms'
import {
  ALGORITHMS,
  CUSTOMER,
  CUSTOMER_SCHEMAS,
  collectFailures,
  createEncryptRule,
  createObservedKms,
  createPayloadRule,
  createRuleSet,
  openRegistry,
  registerContract,
  SECRET,
  SUBJECT,
  TOPIC as topic,
} from '../../support/contracts.mjs'
import { consumeRecords } from '../../support/hooks.mjs'
import { captureRejection } from '../../support/http.mjs'
import { createMockUrl } from '../../support/registries.mjs'

const WITHOUT_DECRYPTION = { overrides: { ENCRYPT: { disabled: true } } }

for (const type of Object.keys(CUSTOMER_SCHEMAS)) {
  describe(type, () => {
    for (const algorithm of ALGORITHMS) {
      test(`${algorithm} encrypts a field or the payload, with and without rotation`, async () => {
        for (const createRule of [createEncryptRule, createPayloadRule]) {
          for (const expiryDays of [0, 30]) {
            const { url } = await registerContract({ type, rules: [createRule({ algorithm, expiryDays })] })
            const [first, second] = await openRegistry(url).encodeBatch({ topic }, [CUSTOMER, CUSTOMER])
            assert.ok(!first.includes(CUSTOMER.ssn))
            assert.equal(first.includes(CUSTOMER.name), createRule === createEncryptRule)
            assert.equal(first.equals(second), algorithm === 'AES256_SIV')
            assert.deepEqual(await openRegistry(url).decodeBatch([first, second], { topic }), [CUSTOMER, CUSTOMER])
          }
        }
      })
    }

    test('a modified ciphertext never decodes to a different field value', async () => {
      for (const rule of [
        createEncryptRule({ expiryDays: 1 }),
        createEncryptRule({ algorithm: 'AES256_SIV' }),
        createPayloadRule(),
      ]) {
        const { url } = await registerContract({ type, rules: [rule] })
        const registry = openRegistry(url, {}, { unknownIdTimeout: 0 })
        const frame = await registry.encode({ topic }, CUSTOMER)
        const { ssn: ciphertext = '' } =
          rule.type === 'ENCRYPT' ? await openRegistry(url, WITHOUT_DECRYPTION).decode(frame) : {}
        const start = ciphertext ? frame.indexOf(ciphertext) : type === 'PROTOBUF' ? 6 : 5
        // The last group of base64 text has bits that carry no data.
        const end = ciphertext ? start + ciphertext.length - 4 : frame.length
        for (let offset = start; offset < end; offset++) {
          const modified = Buffer.from(frame)
          modified[offset] = modified[offset] === 0x42 ? 0x43 : 0x42
          const expected = { name: 'RuleError', rule: rule.name, phase: 'read', canRetry: false }
          await assert.rejects(registry.decode(modified, { topic }), expected, `offset ${offset}`)
        }
      }
    })
  })
}

test('node:crypto decrypts a field with the key that the registry stores', async () => {
  const { url, admin } = await registerContract()
  const frame = await openRegistry(url).encode({ topic }, CUSTOMER)
  const { encryptedKeyMaterial } = await admin.getDek('kek', SUBJECT)
  const material = await createLocalKms({ secret: SECRET }).unwrapKey(
    'key',
    Buffer.from(encryptedKeyMaterial, 'base64'),
  )
  const ciphertext = Buffer.from((await openRegistry(url, WITHOUT_DECRYPTION).decode(frame)).ssn, 'base64')
  const decipher = createDecipheriv('aes-256-gcm', material.subarray(2), ciphertext.subarray(0, 12))
  decipher.setAuthTag(ciphertext.subarray(-16))
  assert.equal(decipher.update(ciphertext.subarray(12, -16), undefined, 'utf8') + decipher.final('utf8'), CUSTOMER.ssn)
})

test('a RuleError identifies the rule and the field', async () => {
  const { url, id } = await registerContract()
  const frame = await openRegistry(url, WITHOUT_DECRYPTION).encode({ topic }, { ...CUSTOMER, ssn: 'A'.repeat(60) })
  await openRegistry(url).preload({ topic })
  const error = await captureRejection(openRegistry(url).decode(frame, { topic }))
  assert.ok(error instanceof RuleError && error instanceof UserError)
  const expected = { rule: 'encryptPii', ruleType: 'ENCRYPT', phase: 'read', schemaId: id, instancePath: '/ssn' }
  assert.deepEqual({ ...error }, { name: 'RuleError', code: 'SCHEMAWIRE_RULE', canRetry: false, ...expected })
})

test('a bare id uses its sole subject, and asks for a topic if it has several', async () => {
  const { url, id } = await registerContract()
  const frame = await openRegistry(url).encode(id, CUSTOMER)
  assert.deepEqual(await openRegistry(url).decode(frame), CUSTOMER)

  assert.equal((await registerContract({ url, subject: 'archive-value' })).id, id)
  const registry = openRegistry(url)
  await assert.rejects(registry.encode(id, CUSTOMER), { name: 'UserError', message: /2 subjects.*topic/ })
  await assert.rejects(registry.decode(frame), { name: 'UserError', message: /2 subjects.*topic/ })
  assert.deepEqual(await registry.decode(frame, { topic }), CUSTOMER)
  const archived = await registry.encode({ id, topic: 'archive' }, CUSTOMER)
  assert.deepEqual(await registry.decode(archived, { topic: 'archive' }), CUSTOMER)
  await assert.rejects(registry.decode(archived, { topic }), { name: 'RuleError', message: /authentication/ })
})

test('keys follow the subject under a record name strategy, and in a context', async () => {
  for (const type of ['AVRO', 'PROTOBUF']) {
    const schema = { type, schema: CUSTOMER_SCHEMAS[type], ruleSet: { ...createRuleSet([createEncryptRule()]) } }
    const options = { subjectStrategy: 'TopicRecordNameStrategy', schemas: { east: schema, west: schema } }
    const url = createMockUrl()
    const producer = openRegistry(url, {}, options)
    const records = []
    for (const topic of ['east', 'west']) records.push({ topic, value: await producer.encode({ topic }, CUSTOMER) })
    const messages = await consumeRecords(openRegistry(url, {}, { subjectStrategy: options.subjectStrategy }), records)
    assert.deepEqual(
      messages.map(({ value, error }) => error ?? value),
      [CUSTOMER, CUSTOMER],
    )
  }
  const { url, admin } = await registerContract({ subject: `:.eu:${SUBJECT}` })
  const frame = await openRegistry(url).encode({ subject: `:.eu:${SUBJECT}` }, CUSTOMER)
  assert.equal((await admin.getDek('kek', `:.eu:${SUBJECT}`)).version, 1)
  assert.deepEqual(await openRegistry(`${url}/contexts/.eu`).decode(frame, { topic }), CUSTOMER)
  assert.deepEqual(await openRegistry(`${url}/contexts/.eu`).decode(frame), CUSTOMER)
})

test('preload loads the keys for synchronous calls, and close removes them', async () => {
  const { url, id } = await registerContract()
  const registry = openRegistry(url)
  await registry.getSchema(id)
  assert.throws(() => registry.encodeSync(id, CUSTOMER), { name: 'SchemaNotLoadedError' })
  await registry.preload({ topic })
  const frame = registry.encodeSync({ topic }, CUSTOMER)
  for (const options of [{ topic }, undefined]) assert.deepEqual(registry.decodeSync(frame, options), CUSTOMER)
  const schema = registry.get(id)
  assert.deepEqual(schema.fromBuffer(schema.toBuffer(CUSTOMER)), CUSTOMER)
  assert.ok(!schema.toBuffer(CUSTOMER).includes(CUSTOMER.ssn))

  await registry.close()
  assert.throws(() => registry.encodeSync({ topic }, CUSTOMER), { name: 'SchemaNotLoadedError' })
  assert.throws(() => registry.decodeSync(frame, { topic }), { name: 'SchemaNotLoadedError' })
})

test('validate needs no key, and creates none', async () => {
  const { url, admin } = await registerContract()
  const registry = new ConfluentSchemaRegistry({ url })
  assert.deepEqual(await registry.validate({ topic }, CUSTOMER), [])
  assert.equal((await registry.validate({ topic }, { ...CUSTOMER, ssn: 1 }))[0].instancePath, '/ssn')
  assert.deepEqual(await admin.listKeks(), [])
})

test('writing fails without a usable key, even if the action is NONE', async () => {
  const cases = [
    [{ kmsType: 'aws-kms' }, /'aws-kms'.*rules\.kms/],
    [{ algorithm: 'ROT13' }, /encrypt\.dek\.algorithm/],
    [{ expiryDays: -1 }, /encrypt\.dek\.expiry\.days/],
    [{ kekName: '../other' }, /encrypt\.kek\.name/],
    [{ kmsKeyId: '' }, /does not exist/],
  ]
  for (const [options, message] of cases) {
    const { url, admin } = await registerContract({ rules: [createEncryptRule({ ...options, onFailure: 'NONE' })] })
    const registry = openRegistry(url)
    const expected = { name: 'RuleError', phase: 'write', canRetry: false, message }
    await assert.rejects(registry.encode({ topic }, CUSTOMER), expected)
    await registry.preload({ topic })
    assert.throws(() => registry.encodeSync({ topic }, CUSTOMER), expected)
    assert.deepEqual(await admin.listKeks(), [])
  }
})

test('a reader without access to the key fails, or with the action NONE receives the ciphertext', async (t) => {
  const failures = collectFailures(t)
  const { url } = await registerContract()
  const frame = await openRegistry(url).encode({ topic }, CUSTOMER)
  const wireValue = await openRegistry(url, WITHOUT_DECRYPTION).decode(frame)
  const overrides = { encryptPii: { onFailure: 'ERROR,NONE' } }
  for (const kms of [{}, { 'local-kms': createLocalKms({ secret: 'another secret' }) }]) {
    await assert.rejects(openRegistry(url, { kms }).decode(frame, { topic }), { name: 'RuleError', canRetry: false })
    failures.length = 0
    assert.deepEqual(await openRegistry(url, { kms, overrides }).decode(frame, { topic }), wireValue)
    assert.deepEqual(
      failures.map(({ operation, error }) => [operation, error.rule]),
      [['rule', 'encryptPii']],
    )

    const preloaded = openRegistry(url, { kms, overrides })
    await preloaded.preload({ topic })
    assert.deepEqual(preloaded.decodeSync(frame, { topic }), wireValue)
  }

  const unreachable = Object.assign(createObservedKms(), { onCall: () => Promise.reject(new Error('no route')) })
  const registry = openRegistry(url, { kms: { 'local-kms': unreachable }, overrides })
  await assert.rejects(registry.decode(frame, { topic }), { name: 'KmsError', canRetry: true })
})

test('a payload whose tagged fields are all null needs no key', async () => {
  const schema = {
    type: 'record',
    name: 'R',
    fields: [{ name: 'ssn', type: ['null', 'string'], 'confluent:tags': ['PII'] }],
  }
  const { url } = await registerContract({ schema })
  const frame = await openRegistry(url, WITHOUT_DECRYPTION).encode({ topic }, { ssn: null })
  assert.deepEqual(await new ConfluentSchemaRegistry({ url }).decode(frame, { topic }), { ssn: null })
})

test('decrypted bytes do not share a buffer with later frames', async () => {
  const fields = [{ name: 'ssn', type: 'bytes', 'confluent:tags': ['PII'] }]
  const { url, id } = await registerContract({ schema: { type: 'record', name: 'Customer', fields } })
  const registry = openRegistry(url)
  const ssn = Buffer.alloc(CUSTOMER.ssn.length, CUSTOMER.ssn)
  const frame = await registry.encode(id, { ssn })
  assert.deepEqual(await registry.decode(frame), { ssn })
  const laterFrame = await registry.encode(id, { ssn: Buffer.of(1) })
  for (const { buffer } of [frame, laterFrame]) assert.equal(Buffer.from(buffer).includes(ssn), false)
})

test('a new slab exposes no freed memory after a frame', async () => {
  const { url, id } = await registerContract({ type: 'JSON' })
  const registry = openRegistry(url)
  const slabs = new Set([(await registry.encode(id, CUSTOMER)).buffer])
  while (slabs.size < 20) {
    await registry.decode(await registry.encode(id, { ssn: CUSTOMER.ssn.repeat(20_000) }))
    const { buffer, byteOffset, length } = await registry.encode(id, { ...CUSTOMER, name: 'x'.repeat(12_000) })
    if (slabs.has(buffer)) continue
    slabs.add(buffer)
    assert.ok(new Uint8Array(buffer, byteOffset + length).every((byte) => byte === 0))
  }
})
