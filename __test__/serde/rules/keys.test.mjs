// The life cycle of data keys: creation, races, rotation, deletion and outages.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry, KmsError } from 'schemawire'
import { withRegistry } from 'schemawire/kafkajs'
import { createLocalKms } from 'schemawire/kms'
import {
  CUSTOMER,
  collectFailures,
  createEncryptRule,
  createObservedKms,
  createPayloadRule,
  inspectFully,
  openRegistry,
  registerContract,
  SECRET,
  SUBJECT,
  TOPIC as topic,
} from '../../support/contracts.mjs'
import { consumeRecords } from '../../support/hooks.mjs'
import { captureRejection } from '../../support/http.mjs'
import { startRegistryProxy, waitUntil } from '../../support/registries.mjs'

const DAY_MS = 86_400_000
const ROTATING = [createPayloadRule({ expiryDays: 1 })]

const openWithKms = (url, kms, rules, options) => openRegistry(url, { kms: { 'local-kms': kms }, ...rules }, options)
/** The key version of an Avro frame under a rotating ENCRYPT_PAYLOAD rule. */
const getKeyVersion = (frame) => frame.readUInt32BE(6)

/** Starts a registry behind a proxy. `ageKey(version)` makes the proxy report that version as two days old. */
async function startAgingRegistry(t) {
  const proxy = await startRegistryProxy(t)
  const contract = await registerContract({ url: proxy.direct, rules: ROTATING })
  const agedVersions = new Set()
  proxy.intercept = async (line) => {
    if (!/^GET .*\/deks\//.test(line)) return undefined
    const response = await fetch(proxy.direct + line.slice(4))
    const body = await response.json()
    return {
      status: response.status,
      body: agedVersions.has(body.version) ? { ...body, ts: body.ts - 2 * DAY_MS } : body,
    }
  }
  return { ...contract, url: proxy.url, ageKey: (version) => agedVersions.add(version) }
}

test('concurrent calls of one registry object create and unwrap the key once', async () => {
  const { url } = await registerContract()
  const [writerKms, readerKms] = [createObservedKms(), createObservedKms()]
  const [writer, reader] = [openWithKms(url, writerKms), openWithKms(url, readerKms)]
  const frames = await Promise.all(Array.from({ length: 20 }, () => writer.encode({ topic }, CUSTOMER)))
  await Promise.all(frames.map((frame) => reader.decode(frame, { topic })))
  assert.equal(writerKms.calls.filter((method) => method === 'wrapKey').length, 1)
  assert.deepEqual(readerKms.calls, ['unwrapKey'])
})

test('producers that race to create a key all use the one that the registry stores', async () => {
  const { url, admin } = await registerContract({ rules: ROTATING })
  const kms = createObservedKms()
  // Every producer has found no key before any of them stores one.
  kms.onCall = () => waitUntil(() => kms.calls.length >= 4)
  const frames = await Promise.all([0, 1, 2, 3].map(() => openWithKms(url, kms).encode({ topic }, CUSTOMER)))
  assert.equal(kms.calls.filter((method) => method === 'wrapKey').length, 4)
  assert.deepEqual(await admin.listDekVersions('kek', SUBJECT), [1])
  assert.deepEqual(await openRegistry(url).decodeBatch(frames, { topic }), Array(4).fill(CUSTOMER))
})

test('an expired key is replaced, and running consumers load the new version', async (t) => {
  const { url, ageKey } = await startAgingRegistry(t)
  const consumer = openRegistry(url)
  const frames = []
  for (const version of [1, 2, 3]) {
    frames.push(await openRegistry(url).encode({ topic }, CUSTOMER))
    assert.equal(getKeyVersion(frames.at(-1)), version)
    const messages = await consumeRecords(
      consumer,
      frames.map((value) => ({ topic, value })),
    )
    assert.deepEqual(
      messages.map(({ value, error }) => error ?? value),
      Array(version).fill(CUSTOMER),
    )
    ageKey(version)
  }
  const preloaded = openRegistry(url)
  await preloaded.preload({ topic })
  for (const frame of frames) assert.deepEqual(preloaded.decodeSync(frame, { topic }), CUSTOMER)
})

test('a running producer rotates at the expiry: an awaited call waits, and a synchronous call does not', async (t) => {
  const { url } = await registerContract({ rules: ROTATING })
  const [awaiting, synchronous] = [openRegistry(url), openRegistry(url)]
  await awaiting.preload({ topic })
  await synchronous.preload({ topic })
  t.mock.timers.enable({ apis: ['Date'], now: Date.now() + DAY_MS - 60_000 })
  assert.equal(getKeyVersion(await awaiting.encode({ topic }, CUSTOMER)), 1)
  t.mock.timers.tick(120_000)
  assert.equal(getKeyVersion(await awaiting.encode({ topic }, CUSTOMER)), 2)
  // The registry's clock is a day behind the mocked one, which must not cause a rotation for each message.
  assert.equal(getKeyVersion(await awaiting.encode({ topic }, CUSTOMER)), 2)
  assert.equal(getKeyVersion(synchronous.encodeSync({ topic }, CUSTOMER)), 1)
  await waitUntil(() => getKeyVersion(synchronous.encodeSync({ topic }, CUSTOMER)) > 1)
})

test('a failed rotation keeps the previous key, and is published', async (t) => {
  const failures = collectFailures(t)
  const { url, ageKey } = await startAgingRegistry(t)
  await openRegistry(url).preload({ topic })
  ageKey(1)
  const kms = createObservedKms()
  kms.onCall = (method) => method === 'wrapKey' && Promise.reject(new KmsError('decrypt only', 'denied'))
  const producer = openWithKms(url, kms)
  for (let index = 0; index < 3; index++) assert.equal(getKeyVersion(await producer.encode({ topic }, CUSTOMER)), 1)
  assert.deepEqual([failures[0].operation, failures[0].error.reason], ['refresh', 'denied'])
})

test('a shared KEK needs no KMS provider', async () => {
  const { url, admin } = await registerContract({ rules: [createEncryptRule({ kmsType: 'aws-kms' })] })
  await admin.createKek({ name: 'kek', kmsType: 'aws-kms', kmsKeyId: 'key', shared: true })
  const frame = await new ConfluentSchemaRegistry({ url }).encode({ topic }, CUSTOMER)
  assert.ok(!frame.includes(CUSTOMER.ssn))
  assert.deepEqual(await new ConfluentSchemaRegistry({ url }).decode(frame, { topic }), CUSTOMER)
})

test('a KEK that differs from the rule is rejected', async () => {
  const { url, admin } = await registerContract()
  await admin.createKek({ name: 'kek', kmsType: 'local-kms', kmsKeyId: 'another-key' })
  await assert.rejects(openRegistry(url).encode({ topic }, CUSTOMER), { name: 'RuleError', message: /'another-key'/ })
})

test("a KEK's alternate key ids are tried in order", async () => {
  const { url, admin } = await registerContract()
  const kmsProps = { 'encrypt.alternate.kms.key.ids': 'replica-1, replica-2' }
  await admin.createKek({ name: 'kek', kmsType: 'local-kms', kmsKeyId: 'key', kmsProps })
  const [kms, keyIds] = [createObservedKms(), []]
  kms.onCall = (_method, _key, keyId) =>
    keyIds.push(keyId) && keyId !== 'replica-2' && Promise.reject(new Error('down'))
  await openWithKms(url, kms).encode({ topic }, CUSTOMER)
  assert.deepEqual(keyIds.slice(0, 3), ['key', 'replica-1', 'replica-2'])
})

test('a key that does not unwrap to itself is never stored', async () => {
  const { url, admin } = await registerContract()
  const kms = { ...createLocalKms({ secret: SECRET }), unwrapKey: async () => Buffer.alloc(34) }
  await assert.rejects(openWithKms(url, kms).encode({ topic }, CUSTOMER), { name: 'RuleError', message: /unwrapKey/ })
  await assert.rejects(admin.getDek('kek', SUBJECT), { status: 404 })
})

test('a soft-deleted key decrypts but does not encrypt', async () => {
  for (const rules of [[createPayloadRule()], ROTATING]) {
    const { url, admin } = await registerContract({ rules })
    const frame = await openRegistry(url).encode({ topic }, CUSTOMER)
    await admin.deleteDek('kek', SUBJECT)
    assert.deepEqual(await openRegistry(url).decode(frame, { topic }), CUSTOMER)
    const encoding = openRegistry(url).encode({ topic }, CUSTOMER)
    if (rules === ROTATING) assert.equal(getKeyVersion(await encoding), 2)
    else await assert.rejects(encoding, { name: 'RuleError', message: /soft-deleted/ })
  }
})

test('running clients notice a permanently deleted key after cache.ttl', async () => {
  const { url, admin } = await registerContract()
  const options = { cache: { ttl: 20 }, unknownIdTimeout: 0 }
  const [producer, consumer] = [openRegistry(url, {}, options), openRegistry(url, {}, options)]
  const oldFrame = await producer.encode({ topic }, CUSTOMER)
  await consumer.decode(oldFrame, { topic })
  await admin.deleteDek('kek', SUBJECT)
  await admin.deleteDek('kek', SUBJECT, { permanent: true })
  const isReadable = (registry, frame) =>
    registry.decode(frame, { topic }).then(
      () => true,
      () => false,
    )
  await waitUntil(async () => !(await isReadable(consumer, oldFrame)))
  await waitUntil(async () => isReadable(openRegistry(url), await producer.encode({ topic }, CUSTOMER)))
})

/** Returns a reader that has loaded a data key, and a frame of the key that has replaced it under the same version. */
async function replaceLoadedKey(t, rules, ruleOptions) {
  const proxy = await startRegistryProxy(t)
  const { admin } = await registerContract({ url: proxy.direct, rules })
  const reader = openRegistry(proxy.url, ruleOptions, { retries: 0, outageTimeout: 60_000 })
  const oldFrame = await openRegistry(proxy.direct).encode({ topic }, CUSTOMER)
  await reader.decode(oldFrame, { topic })
  await admin.deleteDek('kek', SUBJECT)
  await admin.deleteDek('kek', SUBJECT, { permanent: true })
  return { proxy, reader, oldFrame, frame: await openRegistry(proxy.direct).encode({ topic }, CUSTOMER) }
}

const WAITING_READERS = {
  decode: (reader, frame) => reader.decode(frame, { topic }),
  decodeBatch: async (reader, frame) => (await reader.decodeBatch([frame, null, frame], { topic }))[2],
  'a @platformatic/kafka consumer': async (reader, value) =>
    (await consumeRecords(reader, [{ topic, value }]))[0].value,
  async 'a KafkaJS consumer'(reader, value) {
    let decoded
    const client = { run: ({ eachMessage }) => eachMessage({ topic, partition: 0, message: { value, offset: '0' } }) }
    await withRegistry(client, reader).run({ eachMessage: ({ message }) => (decoded = message.value) })
    return decoded
  },
}

for (const [name, readFrame] of Object.entries(WAITING_READERS)) {
  test(`${name} reads the first record of a key that has replaced a deleted one`, async (t) => {
    for (const rule of [
      createEncryptRule({ onFailure: 'DLQ' }),
      createEncryptRule({ onFailure: 'NONE' }),
      ...ROTATING,
    ]) {
      const deadLetters = []
      const { reader, frame } = await replaceLoadedKey(t, [rule], { onDeadLetter: (event) => deadLetters.push(event) })
      assert.deepEqual([await readFrame(reader, frame), deadLetters], [CUSTOMER, []])
    }
  })
}

test('a consumer holds a record of a replaced key through an outage, and the old records share one check', async (t) => {
  const { proxy, reader, oldFrame, frame } = await replaceLoadedKey(t)
  let requestCount = 0
  proxy.intercept = (line) => (line.includes('/deks/') && ++requestCount <= 2 ? { status: 503 } : undefined)
  const records = [frame, ...Array(20).fill(oldFrame)].map((value) => ({ topic, value }))
  const results = (await consumeRecords(reader, records)).map(({ value, error }) => error?.name ?? value)
  assert.deepEqual([results, requestCount], [[CUSTOMER, ...Array(20).fill('RuleError')], 3])
})

test('a synchronous call that fails with a replaced key starts to load the new key', async (t) => {
  const { reader, frame } = await replaceLoadedKey(t)
  assert.throws(() => reader.decodeSync(frame, { topic }), { code: 'SCHEMAWIRE_RULE' })
  await waitUntil(() => Promise.try(() => reader.decodeSync(frame, { topic })).catch(() => false))
})

test('a consumer holds its records while the KMS or the key registry fails', async (t) => {
  const proxy = await startRegistryProxy(t)
  await registerContract({ url: proxy.direct })
  const records = [{ topic, value: await openRegistry(proxy.direct).encode({ topic }, CUSTOMER) }]
  const failures = [
    { kmsError: new Error('connection refused') },
    { kmsError: new KmsError('the token has expired', 'denied') },
    { response: { status: 503 } },
    { response: { status: 401, body: { error_code: 401, message: 'Unauthorized' } } },
    // A node that has not replicated the key yet.
    { response: { status: 404, body: { error_code: 40470, message: 'Key not found' } } },
  ]
  for (const { kmsError, response } of failures) {
    let failureCount = 0
    const kms = createObservedKms()
    kms.onCall = () => kmsError && failureCount++ < 2 && Promise.reject(kmsError)
    proxy.intercept = (line) => (response && line.includes('/deks/') && failureCount++ < 2 ? response : undefined)
    const registry = openWithKms(proxy.url, kms, {}, { retries: 0, outageTimeout: 60_000 })
    const [{ value, error }] = await consumeRecords(registry, records)
    assert.deepEqual(error ?? value, CUSTOMER)
    assert.ok(failureCount > 2)
  }
})

test('a corrupt key version fails its own record and no other', async () => {
  const { url } = await registerContract({ rules: ROTATING })
  const frame = await openRegistry(url).encode({ topic }, CUSTOMER)
  const corrupt = Buffer.from(frame)
  corrupt.writeUInt32BE(70_000, 6)
  const messages = await consumeRecords(
    openRegistry(url),
    [frame, corrupt, frame].map((value) => ({ topic, value })),
  )
  assert.deepEqual(
    messages.map(({ value, error }) => error?.name ?? value),
    [CUSTOMER, 'RuleError', CUSTOMER],
  )
  assert.equal(messages[1].error.canRetry, false)
})

test('a KMS call is aborted by kmsTimeout and by close', async () => {
  const { url } = await registerContract()
  const signals = []
  const kms = createObservedKms()
  kms.onCall = (_method, _key, _keyId, { signal }) => new Promise(() => signals.push(signal))
  const expected = { code: 'SCHEMAWIRE_KMS', reason: 'unavailable', canRetry: true, message: /20 ms/ }
  await assert.rejects(openWithKms(url, kms, { kmsTimeout: 20 }).encode({ topic }, CUSTOMER), expected)

  const registry = openWithKms(url, kms, { kmsTimeout: 600_000 })
  const rejection = captureRejection(registry.encode({ topic }, CUSTOMER))
  await waitUntil(() => signals.length === 2)
  await registry.close()
  assert.match((await rejection).message, /closed/)
  assert.deepEqual(
    signals.map(({ aborted }) => aborted),
    [true, true],
  )
})

test('keys and secrets appear in no error, event or inspected object, and key buffers are zeroed', async (t) => {
  const failures = collectFailures(t)
  const { url } = await registerContract()
  const [kms, buffers, secrets] = [createObservedKms(), [], [SECRET]]
  let shouldFail = true
  kms.onCall = (method, key) => {
    if (method !== 'wrapKey') return
    const spellings = [key.toBase64(), key.toHex(), key.join(',')]
    buffers.push(key)
    secrets.push(...spellings, key.toHex().match(/../g).join(' '))
    if (shouldFail) throw Object.assign(new Error(`cannot wrap ${spellings.join(' ')}`), { request: spellings })
  }
  const registry = openWithKms(url, kms)
  const error = await captureRejection(registry.encode({ topic }, CUSTOMER))
  shouldFail = false
  await registry.encode({ topic }, CUSTOMER)

  const serializer = await registry.writers.load({ topic }, 'value', undefined)
  const text = inspectFully([
    error,
    failures,
    registry,
    registry.stats(),
    serializer,
    createLocalKms({ secret: SECRET }),
  ])
  for (const secret of secrets) assert.ok(!text.includes(secret))
  assert.deepEqual(buffers, [Buffer.alloc(34), Buffer.alloc(34)])
})

test('a producer stops using a key that was replaced, even if it cannot unwrap the new key', async (t) => {
  const failures = collectFailures(t)
  const { url, admin } = await registerContract()
  const kms = createObservedKms()
  const producer = openWithKms(url, kms, {}, { cache: { ttl: 20 } })
  await producer.encode({ topic }, CUSTOMER)
  await admin.deleteDek('kek', SUBJECT)
  await admin.deleteDek('kek', SUBJECT, { permanent: true })
  await openRegistry(url).encode({ topic }, CUSTOMER)
  kms.onCall = () => Promise.reject(new Error('connection refused'))
  await waitUntil(() =>
    producer.encode({ topic }, CUSTOMER).then(
      () => failures.length > 0,
      () => true,
    ),
  )
  await assert.rejects(producer.encode({ topic }, CUSTOMER), { name: 'KmsError' })
})

test('encodeSync starts loading the key of a version that was registered after preload', async () => {
  const { url } = await registerContract({ rules: [] })
  const producer = openRegistry(url, {}, { cache: { ttl: 5 } })
  await producer.preload({ topic })
  await registerContract({ url })
  let frame
  await waitUntil(() => {
    try {
      frame = producer.encodeSync({ topic }, CUSTOMER)
    } catch (error) {
      assert.equal(error.name, 'SchemaNotLoadedError')
    }
    return !frame.includes(CUSTOMER.ssn)
  })
  assert.deepEqual(await openRegistry(url).decode(frame, { topic }), CUSTOMER)
})
