// A seeded property test: no tagged plaintext reaches a frame, an error, an event or a dead letter, through any
// interface. SCHEMAWIRE_SEEDS sets the number of random schemas for each format.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { withRegistry } from 'schemawire/kafkajs'
import { SchemaRegistrySerializer } from 'schemawire/outbox'
import { startRegistry } from 'schemawire/testing'
import { runCommand } from '../../support/cli.mjs'
import {
  ALGORITHMS,
  CUSTOMER,
  CUSTOMER_SCHEMAS,
  collectFailures,
  createEncryptRule,
  createObservedKms,
  createPayloadRule,
  openRegistry,
  registerContract,
  SECRET,
  SUBJECT,
  TOPIC as topic,
} from '../../support/contracts.mjs'
import { CONNECTION_ARN, startPublisher } from '../../support/eventbridge.mjs'
import { consumeRecords, produceRecords } from '../../support/hooks.mjs'
import { createRandomContract, findSecret, SECRET_MARKER } from '../../support/random-contracts.mjs'
import { createIdFrame } from '../../support/registries.mjs'

const SEED_COUNT = Number(process.env.SCHEMAWIRE_SEEDS ?? 15)
const TYPES = Object.keys(CUSTOMER_SCHEMAS)
const target = { topic }
const EVENT_BRIDGE_OPTIONS = { registryUri: 'https://registry.example', connectionArn: CONNECTION_ARN }

/** Values of the root field `id` that make a rule fail. */
const FailingId = { Condition: -1, Executor: -2, Evaluation: -3, ReadCondition: -4 }
const createCondition = (name, mode, expr) => ({ name, mode, expr, kind: 'CONDITION', type: 'CEL', onFailure: 'DLQ' })
const CONDITIONS = [
  createCondition('isAllowed', 'WRITE', `message.id != ${FailingId.Condition}`),
  // The conversion fails, and its error could quote the argument.
  createCondition('isNumeric', 'WRITE', `message.id != ${FailingId.Evaluation} || int(message.pin) > 0`),
  createCondition('isReadable', 'READ', `message.id != ${FailingId.ReadCondition}`),
]
const EXECUTOR_RULE = { name: 'count', type: 'COUNT', mode: 'WRITEREAD', onFailure: 'DLQ' }

/** Each function encodes one value through one interface, and returns its frame. */
async function createEncoders(t, registry, id) {
  const { bus, publisher } = await startPublisher(t, { registry, ...EVENT_BRIDGE_OPTIONS })
  const kafkaProducer = withRegistry({ send: async ({ messages }) => messages[0].value, sendBatch() {} }, registry)
  return {
    encode: (value) => registry.encode(target, value),
    encodeById: (value) => registry.encode(id, value),
    encodeSync: (value) => registry.preload(target).then(() => registry.encodeSync(target, value)),
    encodeBatch: async (value) => (await registry.encodeBatch(target, [null, value]))[1],
    encodeMessage: async (value) => (await registry.encodeMessage(target, value)).value,
    platformatic: async (value) => (await produceRecords(registry, [{ topic, value }]))[0].value,
    kafkajs: (value) => kafkaProducer.send({ topic, messages: [{ value }] }),
    outbox: (payload) => new SchemaRegistrySerializer({ registry, autoRegister: false }).serialize({ topic, payload }),
    async eventBridge(value) {
      await publisher.publish([{ target, value }])
      const { Data, SystemMetadata } = bus.accepted.at(-1)
      // JSON events have no frame.
      return SystemMetadata.ContentType === 'application/json' ? Buffer.concat([createIdFrame(id), Data]) : Data
    },
  }
}

/** Each function decodes one frame through one interface. */
const createDecoders = (registry) => ({
  decode: (frame) => registry.decode(frame, target),
  decodeSync: (frame) => registry.preload(target).then(() => registry.decodeSync(frame, target)),
  decodeBatch: async (frame) => (await registry.decodeBatch([null, frame], target))[1],
  async platformatic(frame) {
    const [{ value, error }] = await consumeRecords(registry, [{ topic, value: frame }])
    return error ? Promise.reject(error) : value
  },
  async kafkajs(frame) {
    const handlers = {}
    const consumer = withRegistry(
      { run: async (config) => void Object.assign(handlers, config), stop: async () => {} },
      registry,
    )
    const decoded = []
    await consumer.run({ eachMessage: async ({ message }) => void decoded.push(message.value) })
    await handlers.eachMessage({
      topic,
      partition: 0,
      heartbeat: async () => {},
      message: { key: null, offset: '0', value: frame },
    })
    return decoded[0]
  },
})

/** Removes null properties, because Protobuf omits an unset field. */
function removeNulls(value) {
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return value
  if (Array.isArray(value)) return value.map(removeNulls)
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, child]) => (child === null ? [] : [[key, removeNulls(child)]])),
  )
}

/** Appends every frame, error and dead letter to `observed`. Rejects if a tagged value cannot be encrypted. */
async function checkContract(t, seed, type, observed) {
  const { schema, metadata, random, createValue } = createRandomContract(seed, type)
  const keyOptions = {
    algorithm: ALGORITHMS[random(3)],
    expiryDays: random(2),
    onFailure: ['ERROR', 'NONE', 'DLQ'][random(3)],
  }
  const hasExecutor = seed % 2 === 0
  const rules = [...CONDITIONS, ...(hasExecutor ? [EXECUTOR_RULE] : [])]
  rules.splice(random(2) * rules.length, 0, createEncryptRule(keyOptions))
  if (random(6) === 0) rules.push(createPayloadRule())
  const { url, id } = await registerContract({ type, schema, metadata, rules })

  const kms = createObservedKms()
  let [executionCount, deadLetterCount] = [0, 0]
  const COUNT = (value) =>
    ++executionCount && value.id === FailingId.Executor ? assert.fail(`invalid ${value.pin}`) : value
  const onDeadLetter = (event) => void observed.push(event, ++deadLetterCount)
  const registry = openRegistry(url, { kms: { 'local-kms': kms }, executors: { COUNT }, onDeadLetter })
  const encoders = Object.entries(await createEncoders(t, registry, id))
  const decoders = Object.entries(createDecoders(registry))
  const assertRejected = (promise, label) =>
    promise.then(
      () => assert.fail(`${label} succeeded`),
      (error) => observed.push(error),
    )

  kms.onCall = () => Promise.reject(new Error('the KMS is unavailable'))
  for (const [name, encode] of encoders) await assertRejected(encode(createValue()[0]), `${name} without a key`)
  kms.onCall = undefined

  for (const [index, [name, encode]] of encoders.entries()) {
    const [decoderName, decode] = decoders[(seed + index) % decoders.length]
    const label = `${type} seed ${seed}, ${name} and ${decoderName}`
    const [input, expected] = createValue()
    const inputCopy = removeNulls(input)
    executionCount = deadLetterCount = 0
    const frame = await encode(input)
    observed.push(frame)
    assert.deepEqual(removeNulls(input), inputCopy, label)
    assert.deepEqual(removeNulls(await decode(frame)), removeNulls(expected), label)
    assert.equal(executionCount, hasExecutor ? 2 : 0, label)

    const failingIds = [FailingId.Condition, FailingId.Evaluation, ...(hasExecutor ? [FailingId.Executor] : [])]
    for (const id of failingIds) await assertRejected(encode({ ...input, id }), `${label}, id ${id}`)
    await assertRejected(decode(await encode({ ...input, id: FailingId.ReadCondition })), `${label}, reading`)
    assert.equal(deadLetterCount, failingIds.length + 1, label)
    for (const invalid of [{ id: 'text' }, { pin: [input.pin] }, { pin: { nested: input.pin } }])
      await assertRejected(encode({ ...input, ...invalid }), `${label}, invalid ${Object.keys(invalid)}`)
  }
}

for (const type of TYPES) {
  test(`${type}: no tagged plaintext leaves the process, and each rule runs once`, async (t) => {
    const failures = collectFailures(t)
    let encryptableCount = 0
    for (let seed = 0; seed < SEED_COUNT; seed++) {
      const observed = []
      try {
        await checkContract(t, seed, type, observed)
        encryptableCount++
      } catch (error) {
        const { rule, phase } = error.name === 'PublishError' ? error.cause : error
        if (rule !== 'encryptPii' || phase !== 'write') throw error
        observed.push(error)
      }
      assert.equal(findSecret([observed, failures.splice(0)]), undefined, `seed ${seed}`)
    }
    t.diagnostic(`${encryptableCount} of ${SEED_COUNT} schemas were encryptable`)
    assert.ok(encryptableCount >= SEED_COUNT / 3, `only ${encryptableCount} schemas were encryptable`)
  })
}

test('the search finds plaintext in frames and in non-enumerable properties', async () => {
  const { url } = await registerContract()
  const registry = openRegistry(url, { overrides: { ENCRYPT: { disabled: true } } })
  const value = { ...CUSTOMER, ssn: SECRET_MARKER }
  assert.equal(findSecret({ frame: await registry.encode(target, value) }), 'value.frame')
  assert.equal(
    findSecret(await registry.encode(target, { ...value, age: '' }).catch((error) => error)),
    'value.data.ssn',
  )
})

test('the command encrypts and decrypts, and prints no plaintext when it fails', async (t) => {
  const { url, close } = await startRegistry()
  t.after(close)
  await registerContract({ url })
  const value = { ...CUSTOMER, ssn: SECRET_MARKER }
  const run = (args, input, env) =>
    runCommand(args, { input, env: { SCHEMA_REGISTRY_URL: url, LOCAL_SECRET: SECRET, ...env } })
  const encode = (value, env) => run(`encode --subject ${SUBJECT}`, `${JSON.stringify(value)}\n`, env)

  const [encoded, ...failed] = [
    await encode(value),
    await encode(value, { LOCAL_SECRET: '' }),
    await encode({ ...value, age: '' }),
  ]
  assert.equal(encoded.status, 0, encoded.stderr)
  assert.deepEqual(JSON.parse((await run('decode', encoded.bytes)).stdout), value)
  assert.match(failed[0].stderr, /LOCAL_SECRET/)
  assert.ok(failed.every(({ status, stdout }) => status !== 0 && stdout === ''))
  assert.equal(findSecret([encoded, Buffer.from(encoded.stdout.trim(), 'hex'), failed]), undefined)
})

test('EventBridge receives an encrypted payload as opaque bytes in its Kafka frame', async (t) => {
  for (const [type, disabled] of TYPES.flatMap((type) => [
    [type, false],
    [type, true],
  ])) {
    const { url } = await registerContract({ type, rules: [createPayloadRule({ disabled })] })
    const registry = openRegistry(url, disabled && { overrides: { ENCRYPT_PAYLOAD: { disabled: false } } })
    const { bus, publisher } = await startPublisher(t, { registry, ...EVENT_BRIDGE_OPTIONS })
    await publisher.publish([
      { target, value: CUSTOMER },
      { data: await registry.encode(target, CUSTOMER), topic },
    ])
    assert.deepEqual(
      bus.accepted.map(({ SystemMetadata }) => SystemMetadata.ContentType),
      Array(2).fill('application/octet-stream'),
    )
    assert.deepEqual(
      await registry.decodeBatch(
        bus.accepted.map(({ Data }) => Data),
        target,
      ),
      [CUSTOMER, CUSTOMER],
    )
  }
})

test('the ArrayBuffer of a later frame holds no plaintext of an encrypted, validated or rejected value', async () => {
  for (const type of TYPES) {
    for (const rule of [createEncryptRule(), createPayloadRule()]) {
      const { url } = await registerContract({ type, rules: [rule] })
      const { id: plainId } = await registerContract({ url, type, rules: [], subject: 'plain' })
      const registry = openRegistry(url)
      const plainValue = { name: 'a', ssn: 'b', age: 1 }
      await registry.preload(plainId)
      for (const count of [1, 10, 100, 3000]) {
        const value = { ...CUSTOMER, ssn: 'UNENCRYPTED_'.repeat(count) }
        for (const useValue of [
          () => registry.encode(target, value),
          () => registry.validate(target, value),
          () => registry.validate(target, { ...value, age: 'old' }),
        ]) {
          // A slab starts with the contents of freed memory, so it is cleared first.
          const { buffer } = registry.encodeSync(plainId, plainValue)
          Buffer.from(buffer).fill(0)
          await useValue()
          registry.encodeSync(plainId, plainValue)
          assert.ok(!Buffer.from(buffer).includes('CRYPTED'), `${type}, ${rule.type}, ${count} repetitions`)
        }
      }
    }
  }
})

test('the ArrayBuffer of a frame holds no plaintext of the value that an executor received', async () => {
  const audit = { name: 'audit', type: 'AUDIT', kind: 'CONDITION', mode: 'WRITEREAD' }
  const isAdult = { name: 'isAdult', type: 'CEL', kind: 'CONDITION', mode: 'WRITEREAD', expr: 'message.age >= 18' }
  const value = { ...CUSTOMER, ssn: 'PASSED_TO_AN_EXECUTOR' }
  for (const type of TYPES) {
    const { url } = await registerContract({ type, rules: [isAdult, audit, createEncryptRule()] })
    const registry = openRegistry(url, { executors: { AUDIT: () => true } })
    // A slab starts with the contents of freed memory, so it is cleared first.
    const { buffer } = await registry.encode(target, CUSTOMER)
    Buffer.from(buffer).fill(0)
    const frame = await registry.encode(target, value)
    assert.ok(!Buffer.from(buffer).includes(value.ssn), `${type}, after encode`)
    assert.deepEqual(await registry.decode(frame, target), value)
    assert.ok(!Buffer.from(buffer).includes(value.ssn), `${type}, after decode`)
  }
})
