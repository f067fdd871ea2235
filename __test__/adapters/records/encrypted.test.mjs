// Both Kafka consumers decode an encrypted record once, and still wait for the data key that it needs.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { withRegistry } from 'schemawire/kafkajs'
import {
  CUSTOMER,
  CUSTOMER_SCHEMAS,
  collectFailures,
  createEncryptRule,
  createPayloadRule,
  openRegistry,
  registerContract,
  SUBJECT,
  TOPIC as topic,
} from '../../support/contracts.mjs'
import { consumeRecords, deserializeRecord, runFetchHooks } from '../../support/hooks.mjs'
import { startRegistryProxy } from '../../support/registries.mjs'

const COUNT_RULE = { name: 'count', type: 'COUNT' }
const createCustomer = (age) => ({ ...CUSTOMER, age })
const getAges = (messages) => messages.map(({ value }) => value.age)

/** Returns a `reader` that has loaded the data key. `calls.count` counts the decodes that reach the decryption. */
async function setUpReader(t, { rule = createEncryptRule(), rules, ...options } = {}) {
  const proxy = await startRegistryProxy(t)
  const encodingRules = rule.type === 'ENCRYPT' ? [COUNT_RULE] : [rule, COUNT_RULE]
  const ruleSet = { domainRules: rule.type === 'ENCRYPT' ? [rule] : [], encodingRules }
  const schemas = { [topic]: { schema: CUSTOMER_SCHEMAS.AVRO, ruleSet } }
  const openWriter = () => openRegistry(proxy.direct, { executors: { COUNT: (body) => body } }, { schemas })
  const encodeAges = (ages) => openWriter().encodeBatch({ topic }, ages.map(createCustomer))
  const calls = { count: 0 }
  const executors = { COUNT: (body) => ++calls.count && body }
  const reader = openRegistry(proxy.url, { executors, ...rules }, { retries: 0, outageTimeout: 60_000, ...options })
  await reader.decode((await encodeAges([0]))[0], { topic })
  calls.count = 0
  const deleteKey = async () => {
    const { client } = openWriter()
    await client.deleteDek('kek', SUBJECT)
    await client.deleteDek('kek', SUBJECT, { permanent: true })
  }
  return { proxy, reader, calls, encodeAges, deleteKey }
}

/** Delivers `records` as KafkaJS does, which fetches the unresolved ones again. Returns the handled messages. */
async function consumeWithKafkaJs(handlerName, registry, records) {
  const handled = []
  const handlers = {
    eachMessage: ({ message }) => void handled.push(message),
    eachBatch: ({ batch }) => void handled.push(...batch.messages),
  }
  const messages = records.map((record, offset) => ({ key: null, ...record, offset: String(offset) }))
  let nextOffset = 0
  const resolveOffset = (offset) => (nextOffset = Number(offset) + 1)
  const client = {
    commitOffsets() {},
    async run({ eachBatch }) {
      while (nextOffset < messages.length)
        await eachBatch({ batch: { topic, partition: 0, messages: messages.slice(nextOffset) }, resolveOffset })
    },
  }
  await withRegistry(client, registry).run({ [handlerName]: handlers[handlerName] })
  return handled
}

const CONSUMERS = {
  '@platformatic/kafka': consumeRecords,
  eachMessage: (registry, records) => consumeWithKafkaJs('eachMessage', registry, records),
  eachBatch: (registry, records) => consumeWithKafkaJs('eachBatch', registry, records),
}
const toRecords = (frames) => frames.map((value) => ({ topic, value }))

for (const [name, consumeWithClient] of Object.entries(CONSUMERS)) {
  test(`${name}: an executor before the decryption runs once for each record`, async (t) => {
    for (const rule of [createEncryptRule(), createEncryptRule({ expiryDays: 1 }), createPayloadRule()]) {
      const { reader, calls, encodeAges } = await setUpReader(t, { rule })
      const messages = await consumeWithClient(reader, toRecords(await encodeAges([1, 2, 3])))
      assert.deepEqual([getAges(messages), calls.count, reader.stats().decoded], [[1, 2, 3], 3, 4])
    }
  })

  for (const outageMs of [0, 700]) {
    test(`${name}: a key that is replaced within a fetch loses and repeats no record, with an outage of ${outageMs} ms`, async (t) => {
      const { proxy, reader, encodeAges, deleteKey } = await setUpReader(t)
      const oldFrames = await encodeAges([1, 2])
      await deleteKey()
      const records = toRecords([...oldFrames, ...(await encodeAges([3, 4]))])
      const outageEnd = performance.now() + outageMs
      proxy.intercept = (line) =>
        line.includes('/deks/') && performance.now() < outageEnd ? { status: 503 } : undefined
      assert.deepEqual(getAges(await consumeWithClient(reader, records)), [1, 2, 3, 4])
      const { decoded, decodeFailures } = reader.stats()
      assert.deepEqual([decoded, decodeFailures], [5, 0])
    })
  }

  test(`${name}: the key of a record is decoded once although its value waits for a data key`, async (t) => {
    const { reader, encodeAges, deleteKey } = await setUpReader(t, { keySchemas: { [topic]: 'int' } })
    const key = await reader.encode({ topic, isKey: true }, 7)
    await deleteKey()
    const [value] = await encodeAges([1])
    const [message] = await consumeWithClient(reader, [{ topic, key, value }])
    assert.deepEqual([message.key, message.value.age, reader.stats().decoded], [7, 1, 3])
  })
}

test('a result of the hook is counted, published and dead-lettered only by its deserializer', async (t) => {
  const failures = collectFailures(t)
  for (const [onFailure, operation, deadLetterCount] of [
    ['ERROR,NONE', 'rule', 0],
    ['DLQ', 'decode', 1],
  ]) {
    const onDeadLetter = t.mock.fn()
    const rule = createEncryptRule({ onFailure })
    const { reader, encodeAges, deleteKey } = await setUpReader(t, { rule, rules: { onDeadLetter } })
    const oldFrames = await encodeAges([1, 2])
    await deleteKey()
    const records = await runFetchHooks(reader, toRecords([...(await encodeAges([3])), ...oldFrames]))
    assert.deepEqual([failures, reader.stats().decoded, onDeadLetter.mock.callCount()], [[], 1, 0])
    deserializeRecord(reader.getDeserializers(), records[2])
    const events = failures.splice(0).map((event) => [event.operation, event.topic])
    assert.deepEqual([events, onDeadLetter.mock.callCount()], [[[operation, topic]], deadLetterCount])
  }
})

test('a wrapper can modify or replace a payload that the hook has decoded', async (t) => {
  const { reader, encodeAges } = await setUpReader(t)
  const codecs = reader.getDeserializers()
  const [other] = await encodeAges([9])
  for (const changePayload of [(data) => data.fill(other), () => other]) {
    const wrapped = { ...codecs, value: (data, ...rest) => codecs.value(changePayload(data), ...rest) }
    const [record] = await runFetchHooks(reader, toRecords(await encodeAges([1])))
    assert.equal(deserializeRecord(wrapped, record).value.age, 9)
  }
})

test("a user's hook can modify a payload after the registry's hook has decoded it", async () => {
  const registry = openRegistry((await registerContract()).url)
  const [value, other] = await registry.encodeBatch({ topic }, [1, 9].map(createCustomer))
  await registry.decode(other, { topic })
  const codecs = registry.getDeserializers()
  const [record] = await runFetchHooks(registry, [{ topic, value }], codecs)
  value.set(other)
  assert.equal(deserializeRecord(codecs, record).value.age, 9)
})

test('in an outage, the payloads of a batch share one failed load of a replaced key', async (t) => {
  const { proxy, reader, encodeAges, deleteKey } = await setUpReader(t)
  await deleteKey()
  const frames = await encodeAges([1, 2, 3])
  let requestCount = 0
  proxy.intercept = (line) => (line.includes('/deks/') && ++requestCount ? { status: 503 } : undefined)
  const results = await reader.decodeBatch(frames, { topic, onError: 'keep' })
  assert.deepEqual([results.map(({ error }) => error.canRetry && error.index), requestCount], [[0, 1, 2], 1])
})
