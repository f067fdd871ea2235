// The `rules` option: executors, overrides and dead letters.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import {
  CUSTOMER,
  collectFailures,
  createEncryptRule,
  inspectFully,
  openRegistry,
  registerContract,
  SUBJECT,
  TOPIC as topic,
} from '../../support/contracts.mjs'
import { captureRejection } from '../../support/http.mjs'

const MINOR = { ...CUSTOMER, age: 12 }
const createAgeRule = (properties) => ({
  name: 'isAdult',
  kind: 'CONDITION',
  mode: 'WRITE',
  type: 'CEL',
  expr: 'message.age >= 18',
  ...properties,
})

test('invalid rules options are rejected by the constructor', () => {
  const cases = [
    [{ kmss: {} }, /'rules\.kmss'/],
    [{ kms: { 'aws-kms': {} } }, /'rules\.kms\.aws-kms'/],
    [{ kmsTimeout: 0 }, /'rules\.kmsTimeout'/],
    [{ executors: { MINE: 1 } }, /'rules\.executors\.MINE'/],
    [{ executors: { ENCRYPT: (value) => value } }, /built-in type ENCRYPT/],
    [{ overrides: { a: { onFailure: 'IGNORE' } } }, /'rules\.overrides\.a\.onFailure'/],
    [{ overrides: { a: true } }, /'rules\.overrides\.a'/],
  ]
  for (const [rules, message] of cases)
    assert.throws(() => new ConfluentSchemaRegistry({ url: 'mock://options', rules }), { name: 'UserError', message })
})

test('an executor receives the rule and the message in its context', async () => {
  const rule = {
    name: 'audit',
    type: 'AUDIT',
    kind: 'TRANSFORM',
    mode: 'WRITEREAD',
    expr: 'text',
    params: { level: 'high' },
  }
  const { url, id } = await registerContract({ rules: [rule] })
  const contexts = []
  const registry = openRegistry(url, { executors: { AUDIT: (value, context) => contexts.push(context) && value } })
  await registry.decode(await registry.encode({ topic }, CUSTOMER), { topic })
  const expected = { rule: 'audit', ruleType: 'AUDIT', kind: 'TRANSFORM', expr: 'text', tags: [], params: rule.params }
  const message = { schemaId: id, subject: SUBJECT, topic, payloadType: 'value' }
  assert.deepEqual(
    contexts,
    ['write', 'read'].map((phase) => ({ ...expected, phase, ...message })),
  )
})

test("an executor's error is the cause, unless the schema has encrypted fields", async () => {
  const rule = { name: 'check', type: 'CHECK', mode: 'WRITE' }
  const CHECK = (value) => assert.fail(`invalid ${value.ssn}`)
  for (const rules of [[rule], [rule, createEncryptRule()]]) {
    const { url } = await registerContract({ rules })
    const error = await captureRejection(openRegistry(url, { executors: { CHECK } }).encode({ topic }, CUSTOMER))
    assert.equal(error.rule, 'check')
    assert.equal(inspectFully(error).includes(CUSTOMER.ssn), rules.length === 1)
  }
})

test('an override can enable a disabled rule, for preload too', async () => {
  const { url } = await registerContract({ rules: [createEncryptRule({ disabled: true })] })
  assert.ok((await openRegistry(url).encode({ topic }, CUSTOMER)).includes(CUSTOMER.ssn))
  const registry = openRegistry(url, { overrides: { encryptPii: { disabled: false } } })
  await registry.preload({ topic })
  assert.ok(!registry.encodeSync({ topic }, CUSTOMER).includes(CUSTOMER.ssn))
})

test('DLQ passes a redacted value on write and the received bytes on read, and still throws', async () => {
  const ageRule = createAgeRule({ mode: 'WRITEREAD', onFailure: 'DLQ', params: { 'dlq.topic': 'rejected' } })
  const { url } = await registerContract({ rules: [ageRule, createEncryptRule()] })
  const events = []
  const registry = openRegistry(url, { onDeadLetter: (event) => void events.push(event) })
  const writeError = await captureRejection(registry.encodeBatch({ topic }, [CUSTOMER, MINOR]))
  const frame = await openRegistry(url, { overrides: { isAdult: { disabled: true } } }).encode({ topic }, MINOR)
  const readError = await captureRejection(registry.decode(frame, { topic }))

  const [written, read] = events
  assert.equal(events.length, 2)
  assert.deepEqual(
    [written.error, written.phase, written.topic, written.params['dlq.topic']],
    [writeError, 'write', topic, 'rejected'],
  )
  assert.equal(writeError.index, 1)
  assert.deepEqual({ ...written.value, ssn: undefined }, { ...MINOR, ssn: undefined })
  assert.deepEqual([read.error, read.phase, read.bytes, 'value' in read], [readError, 'read', frame, false])
  assert.ok(!inspectFully(events).includes(MINOR.ssn))
})

test('error.deadLetter and close wait for onDeadLetter, whose failure is published', async (t) => {
  const failures = collectFailures(t)
  const { url } = await registerContract({ rules: [createAgeRule({ onFailure: 'DLQ' })] })
  const delivery = Promise.withResolvers()
  const registry = openRegistry(url, { onDeadLetter: () => delivery.promise })
  const error = await captureRejection(registry.encode({ topic }, MINOR))
  const closing = registry.close()
  assert.equal(await Promise.race([closing, new Promise((resolve) => setImmediate(resolve, 'pending'))]), 'pending')

  const brokerError = new Error('the broker is unavailable')
  delivery.reject(brokerError)
  await closing
  await assert.rejects(error.deadLetter, brokerError)
  assert.deepEqual(
    failures.map(({ operation, error }) => [operation, error]),
    [
      ['encode', error],
      ['deadLetter', brokerError],
    ],
  )
})

test('DLQ without onDeadLetter throws, and NONE publishes the failure', async (t) => {
  const { url } = await registerContract({ rules: [createAgeRule({ onFailure: 'DLQ' })] })
  await assert.rejects(openRegistry(url).encode({ topic }, MINOR), { name: 'RuleError', rule: 'isAdult' })
  const failures = collectFailures(t)
  const registry = openRegistry(url, { overrides: { CEL: { onFailure: 'NONE' } } })
  assert.deepEqual(await registry.decode(await registry.encode({ topic }, MINOR)), MINOR)
  assert.deepEqual(
    failures.map(({ operation, topic, error }) => [operation, topic, error.rule]),
    [['rule', topic, 'isAdult']],
  )
  assert.equal(registry.stats().encodeFailures, 0)
})

test('onDeadLetter may await close, which still waits for the other callbacks', async () => {
  const rules = [{ name: 'reject', type: 'CEL', kind: 'CONDITION', expr: 'false', onFailure: 'DLQ' }]
  const { url } = await registerContract({ rules })
  const [events, release] = [[], Promise.withResolvers()]
  const registry = openRegistry(url, {
    async onDeadLetter({ value }) {
      await release.promise
      await (value.age === 0 ? new Promise(setImmediate) : registry.close())
      events.push(value.age)
    },
  })
  const errors = []
  for (const age of [1, 0, 2]) errors.push(await captureRejection(registry.encode({ topic }, { ...CUSTOMER, age })))
  release.resolve()
  await Promise.all(errors.map((error) => error.deadLetter))
  assert.deepEqual([events[0], events.length], [0, 3])
})

test('an executor leaves the JSON numbers that it does not change exact', async () => {
  const rules = [{ name: 'increment', type: 'INCREMENT', kind: 'TRANSFORM', mode: 'WRITE' }]
  const { url, id } = await registerContract({ type: 'JSON', schema: { type: 'object' }, rules })
  const executors = { INCREMENT: (value) => Object.freeze({ ...value, changed: value.changed + 1 }) }
  const fraction = JSON.rawJSON('0.50000000000000000001')
  const value = { changed: fraction, items: [{ fraction, id: 2n ** 60n }], text: '1152921504606846976' }
  for (const int64 of [undefined, 'string']) {
    const frame = await openRegistry(url, { executors }, { int64 }).encode(id, value)
    assert.equal(
      frame.toString('utf8', 5),
      '{"changed":1.5,"items":[{"fraction":0.50000000000000000001,"id":1152921504606846976}],"text":"1152921504606846976"}',
    )
  }
})

const NUMBERS_SCHEMA = { type: 'object', additionalProperties: { type: 'number' } }

test('an executor leaves an integer beyond 2^53 exact in a field of type number', async () => {
  const rules = [{ name: 'copy', type: 'COPY', kind: 'TRANSFORM', mode: 'WRITE' }]
  const { url, id } = await registerContract({ type: 'JSON', schema: NUMBERS_SCHEMA, rules })
  const value = { long: JSON.rawJSON('12345678901234567891'), double: 1e20 }
  const frame = await openRegistry(url, { executors: { COPY: (copy) => copy } }).encode(id, value)
  assert.equal(frame.toString('utf8', 5), JSON.stringify(value))
})

test('a dead letter has the digits of each JSON number', async (t) => {
  const rules = [createAgeRule({ onFailure: 'DLQ' })]
  const { url, id } = await registerContract({ type: 'JSON', schema: NUMBERS_SCHEMA, rules })
  const onDeadLetter = t.mock.fn()
  const [long, fraction] = ['12345678901234567891', '0.50000000000000000001'].map((text) => JSON.rawJSON(text))
  const value = { age: 12, long, fraction, double: 1e20 }
  await (await captureRejection(openRegistry(url, { onDeadLetter }).encode(id, value))).deadLetter
  assert.deepEqual(onDeadLetter.mock.calls[0].arguments[0].value, value)
})
