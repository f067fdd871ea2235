import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import { CreateSchemaCommand } from '@aws-sdk/client-glue'
import { GlueSchemaRegistry } from 'schemawire'
import { CREDENTIALS, ServiceException } from '../../support/aws.mjs'
import { getRegistryArn, startGlue, startGlueRegistry } from '../../support/glue.mjs'

const createRecord = (...names) => ({
  type: 'record',
  name: 'R',
  fields: names.map((name) => ({ name, type: 'int', default: 0 })),
})
const [V1, V2] = [createRecord('a'), createRecord('a', 'b')]
const SUBJECT = { subject: 'orders' }

/** Returns the names of the operations since the previous call. */
const takeOperations = (glue) => glue.calls.splice(0).map(({ operation }) => operation)
const createUnknownFrame = () => Buffer.concat([Buffer.of(3, 0), randomBytes(16), Buffer.of(0)])

test('registering creates the schema, adds versions, and only reads when nothing is new', async (t) => {
  const { glue, registry } = await startGlueRegistry(t)
  const first = await registry.register(V1, SUBJECT)
  assert.equal(glue.calls.at(-1).input.Compatibility, 'BACKWARD')
  assert.deepEqual(takeOperations(glue), ['GetSchemaByDefinition', 'RegisterSchemaVersion', 'CreateSchema'])
  const second = await registry.register(V2, SUBJECT)
  assert.deepEqual(takeOperations(glue), ['GetSchemaByDefinition', 'RegisterSchemaVersion'])
  assert.deepEqual(await registry.register(V1, SUBJECT), first)
  assert.deepEqual(takeOperations(glue), ['GetSchemaByDefinition'])

  assert.equal(await registry.getLatestSchemaId('orders'), second.id)
  assert.equal(await registry.getRegistryId('orders', 1), first.id)
  assert.equal(await registry.getRegistryIdBySchema('orders', V2), second.id)
  await assert.rejects(registry.getRegistryIdBySchema('orders', createRecord('c')), { name: 'UserError', status: 404 })
})

test('producers that race to create a schema all get its id', async (t) => {
  const { glue } = await startGlueRegistry(t)
  const arrived = []
  glue.before = (operation) =>
    operation === 'CreateSchema' &&
    new Promise((resolve) => {
      if (arrived.push(resolve) === 3) for (const release of arrived) release()
    })
  const register = () => new GlueSchemaRegistry({ client: glue.client }).register(V1, SUBJECT)
  const results = await Promise.all([register(), register(), register()])
  assert.equal(new Set(results.map(({ id }) => id)).size, 1)
})

test('a registration is repeated after a ConcurrentModificationException, until pendingTimeout', async (t) => {
  const { glue, registry } = await startGlueRegistry(t)
  const conflictingOperations = new Set(['CreateSchema', 'RegisterSchemaVersion'])
  const rejectConflict = () => Promise.reject(new ServiceException('ConcurrentModificationException'))
  glue.before = (operation) => conflictingOperations.delete(operation) && rejectConflict()
  const { id } = await registry.register(V1, SUBJECT)
  assert.deepEqual([await registry.getLatestSchemaId('orders'), conflictingOperations.size], [id, 0])

  glue.before = (operation) => operation === 'RegisterSchemaVersion' && rejectConflict()
  await assert.rejects(new GlueSchemaRegistry({ client: glue.client, pendingTimeout: 50 }).register(V2, SUBJECT), {
    message: /ConcurrentModificationException/,
    canRetry: true,
  })
})

test("a topic's schema is named after it, and registered on first use", async (t) => {
  const options = { schemas: { orders: V1 }, keySchemas: { orders: '"string"' }, compatibility: 'FULL_ALL' }
  const { glue, registry } = await startGlueRegistry(t, options)
  const values = await Promise.all([1, 2].map((a) => registry.encode({ topic: 'orders' }, { a })))
  await registry.encode({ topic: 'orders', isKey: true }, 'k')
  const created = glue.calls.filter(({ operation }) => operation === 'CreateSchema')
  assert.deepEqual(
    created.map(({ input }) => [input.SchemaName, input.Compatibility]),
    [
      ['orders', 'FULL_ALL'],
      ['orders-key', 'FULL_ALL'],
    ],
  )
  const latest = new GlueSchemaRegistry({ client: glue.client })
  assert.deepEqual(await latest.encode({ topic: 'orders' }, { a: 2 }), values[1])
})

test('a PENDING version is not used until Glue has passed it', async (t) => {
  const { glue, registry } = await startGlueRegistry(t)
  await registry.register(V1, SUBJECT)
  takeOperations(glue)
  glue.statuses = ['PENDING', 'PENDING', 'AVAILABLE']
  const { id } = await registry.register(V2, SUBJECT)
  assert.deepEqual(takeOperations(glue).slice(1), ['RegisterSchemaVersion', 'GetSchemaVersion', 'GetSchemaVersion'])
  assert.equal(await registry.getLatestSchemaId('orders'), id)
})

test('a schema whose only version is PENDING is awaited, and not reported as missing', async (t) => {
  const { glue, registry } = await startGlueRegistry(t)
  glue.statuses = ['PENDING', 'PENDING', 'PENDING', 'AVAILABLE']
  const input = { SchemaName: 'orders', DataFormat: 'AVRO', SchemaDefinition: '"int"' }
  const { SchemaVersionId } = await glue.client.send(new CreateSchemaCommand(input))
  assert.equal(await registry.getLatestSchemaId('orders'), SchemaVersionId)
})

test('a version that stays PENDING gives a timeout', async (t) => {
  const { glue, registry } = await startGlueRegistry(t, { pendingTimeout: 30 })
  glue.statuses = ['PENDING']
  await assert.rejects(registry.register(V1, SUBJECT), {
    name: 'TimeoutError',
    canRetry: true,
    message: /still checking/,
  })
})

test('close ends the wait for a PENDING version', async (t) => {
  const { glue, registry } = await startGlueRegistry(t, { pendingTimeout: 600_000 })
  glue.statuses = ['PENDING']
  const registering = registry.register(V1, SUBJECT)
  await t.waitFor(() => assert.ok(takeOperations(glue).includes('GetSchemaVersion')), { timeout: 20_000 })
  await registry.close()
  await assert.rejects(registering, /closed/)
})

test('a version that ends in FAILURE is an error each time, and is never the latest', async (t) => {
  const { glue, registry } = await startGlueRegistry(t, { schemas: { orders: V2 } })
  const { id } = await registry.register(V1, SUBJECT)
  glue.statuses = ['PENDING', 'FAILURE']
  const failure = { name: 'UserError', status: 409, canRetry: false, message: /"orders".*FAILURE.*incompatible/ }
  await assert.rejects(registry.encode({ topic: 'orders' }, { a: 1 }), failure)
  await assert.rejects(registry.register(V2, SUBJECT), failure)
  await assert.rejects(registry.encode({ subject: 'orders', version: 2 }, { a: 1 }), failure)
  assert.equal(await registry.getLatestSchemaId('orders'), id)
})

test("register's compatibility is the level of a new schema, and never changes that of an existing schema", async (t) => {
  const { glue, registry } = await startGlueRegistry(t)
  await registry.register(V1, { ...SUBJECT, compatibility: 'FORWARD_TRANSITIVE' })
  assert.equal(glue.calls.at(-1).input.Compatibility, 'FORWARD_ALL')
  await assert.rejects(registry.register(V2, { ...SUBJECT, compatibility: 'NONE' }), /level FORWARD_ALL, not NONE/)
})

test('a registry given by ARN is always named by ARN', async (t) => {
  const glue = await startGlue({ registries: ['events'] })
  t.after(glue.close)
  const arn = getRegistryArn('events')
  const { id } = await new GlueSchemaRegistry({ client: glue.client, registryArn: arn }).register(V1, SUBJECT)
  assert.equal(await new GlueSchemaRegistry({ client: glue.client, registryName: arn }).getLatestSchemaId('orders'), id)
  assert.doesNotMatch(JSON.stringify(glue.calls), /RegistryName/)
  assert.equal(
    await new GlueSchemaRegistry({ client: glue.client, registryName: 'events' }).getLatestSchemaId('orders'),
    id,
  )
  const elsewhere = new GlueSchemaRegistry({
    client: glue.client,
    registryArn: arn.replace('123456789012', '210987654321'),
  })
  await assert.rejects(elsewhere.register(V1, SUBJECT), { status: 404, message: /Registry is not found/ })
})

test('a schema that Glue cannot store is rejected without a request', async (t) => {
  const { glue, registry } = await startGlueRegistry(t)
  const uses = { type: 'record', name: 'Outer', fields: [{ name: 'r', type: 'R' }] }
  for (const [schema, subject, message] of [
    [{ schema: uses, references: [{ name: 'R', subject: 'r', version: 1 }] }, 's', /no schema references/],
    [{ schema: uses, references: [{ schema: V1 }] }, 's', /no schema references/],
    [{ schema: V1, ruleSet: { domainRules: [] } }, 's', /ruleSet/],
    [{ ...V1, doc: 'x'.repeat(170_000) }, 's', /at most 170000 characters/],
    [V1, 'a/b', /not a Glue schema name/],
  ]) {
    await assert.rejects(registry.register(schema, { subject }), { name: 'UserError', message })
  }
  assert.deepEqual(glue.calls, [])
})

test('1,000 messages with an unknown id make one request', async (t) => {
  const { glue, registry } = await startGlueRegistry(t)
  const bytes = createUnknownFrame()
  const decode = () => registry.decode(bytes).catch((error) => error.status)
  assert.deepEqual(
    new Set([...(await Promise.all(Array.from({ length: 999 }, decode))), await decode()]),
    new Set([404]),
  )
  assert.deepEqual(takeOperations(glue), ['GetSchemaVersion'])
})

test('a schema that was missing is found as soon as it is registered', async (t) => {
  const { registry } = await startGlueRegistry(t)
  await assert.rejects(registry.encode(SUBJECT, { a: 1 }), { status: 404 })
  await registry.register(V1, SUBJECT)
  assert.deepEqual(await registry.decode(await registry.encode(SUBJECT, { a: 1 })), { a: 1 })
})

test('many unknown ids cause at most 8 calls at a time', async (t) => {
  const { glue, registry } = await startGlueRegistry(t)
  let [runningCount, maxRunningCount] = [0, 0]
  glue.before = async () => {
    maxRunningCount = Math.max(maxRunningCount, ++runningCount)
    await sleep(5)
    runningCount--
  }
  await Promise.allSettled(Array.from({ length: 40 }, () => registry.decode(createUnknownFrame())))
  assert.equal(glue.calls.length, 40)
  assert.ok(maxRunningCount <= 8, `${maxRunningCount} at once`)
})

test("the SDK's retries are the only ones, and are reported", async (t) => {
  const glue = await startGlue({ maxAttempts: 2 })
  t.after(glue.close)
  const registry = new GlueSchemaRegistry({ client: glue.client })
  glue.before = () => Promise.reject(new ServiceException('InternalServiceException', 'Oops.', 500))
  const events = []
  const listen = ({ url, attempt, status }) => events.push([url, attempt, status])
  subscribe('schemawire:request', listen)
  t.after(() => unsubscribe('schemawire:request', listen))
  await assert.rejects(registry.decode(createUnknownFrame()), { status: 500, canRetry: true })
  assert.deepEqual(events, [['glue:GetSchemaVersion', 2, 500]])
  const { requests, retries, failures } = registry.stats()
  assert.deepEqual([glue.calls.length, requests, retries, failures], [2, 2, 1, 1])
})

test('an error says whether it is retriable, and contains no credentials', async (t) => {
  const { glue, registry } = await startGlueRegistry(t)
  const quoting = `The signature does not match.\nx-amz-security-token:${CREDENTIALS.secretAccessKey}`
  for (const [name, canRetry] of [
    ['ThrottlingException', true],
    ['AccessDeniedException', false],
    ['InvalidSignatureException', false],
  ]) {
    glue.before = () => Promise.reject(new ServiceException(name, quoting))
    const error = await registry.decode(createUnknownFrame()).catch((error) => error)
    assert.deepEqual([error.name, error.response.name, error.canRetry], ['UserError', name, canRetry])
    assert.ok(!inspect([error, registry], { depth: 9 }).includes(CREDENTIALS.secretAccessKey))
  }
})

test('Glue hanging or being down is retriable', async () => {
  const glue = await startGlue()
  glue.before = () => new Promise(() => {})
  const decode = (timeout) => new GlueSchemaRegistry({ client: glue.client, timeout }).decode(createUnknownFrame())
  await assert.rejects(decode(50), { name: 'TimeoutError', canRetry: true })
  await glue.close()
  await assert.rejects(decode(), { name: 'NetworkError', canRetry: true })
})

test('the AWS SDKs are not loaded by the entries that may use them', () => {
  const program = `for (const entry of ['', '/eventbridge', '/catalog']) require('schemawire' + entry)
    console.log(Object.keys(require.cache).filter((path) => path.includes('@aws-sdk')).length)`
  assert.equal(
    execFileSync(process.execPath, ['-e', program], { cwd: import.meta.dirname, encoding: 'utf8' }).trim(),
    '0',
  )
})
