// Data contract rules through the three Kafka clients, with cold caches and a key service that fails at first.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { NetworkError } from 'schemawire'
import {
  AGE_RULE,
  CUSTOMER,
  createEncryptRule,
  createObservedKms,
  openRegistry,
  registerContract,
} from '../support/contracts.mjs'
import { kafkajs, loadConfluent, platformatic } from './support/clients.mjs'
import { CLIENTS } from './support/group-members.mjs'
import {
  consumeMessages,
  createTopic,
  createUniqueName,
  getCommittedOffsets,
  openAdmin,
  openConsumer,
  produceMessages,
} from './support/kafka.mjs'

const RECORD_COUNT = 40
const KMS_OUTAGE_MS = 1500
const COUNT_RULE = { name: 'countCalls', kind: 'TRANSFORM', mode: 'WRITEREAD', type: 'COUNT' }
const PRODUCERS = { platformatic, kafkajs, confluent: await loadConfluent() }

/** Returns a registry object, and the `age` of each value that its COUNT rule has received. */
function openCountingRegistry(url, rules) {
  const ages = []
  const COUNT = (value) => {
    ages.push(value.age)
    return value
  }
  return { ages, registry: openRegistry(url, { executors: { COUNT }, ...rules }) }
}

for (const [name, client] of Object.entries(CLIENTS)) {
  describe(client.name, { concurrency: true }, () => {
    for (const api of client.apis) {
      test(`${api}: each rule runs once for each record, and a KMS outage skips none`, async (t) => {
        const topic = await createTopic('rules', 2)
        const { url } = await registerContract({ subject: `${topic}-value`, rules: [COUNT_RULE, createEncryptRule()] })
        const expectedAges = Array.from({ length: RECORD_COUNT }, (_, age) => age)
        const writer = openCountingRegistry(url)
        const messages = expectedAges.map((age) => ({ value: { ...CUSTOMER, age }, partition: age % 2 }))
        await PRODUCERS[name].send(t, writer.registry, topic, messages)
        assert.deepEqual(writer.ages, expectedAges)

        // A replayed frame keeps its ciphertext, and runs no write rule.
        const [{ value: frame }] = await consumeMessages(t, topic, 1)
        assert.ok(!frame.includes(CUSTOMER.ssn))
        await PRODUCERS[name].send(t, writer.registry, topic, [{ value: frame, partition: 0 }])
        assert.equal(writer.ages.length, RECORD_COUNT)

        const kms = createObservedKms()
        let outageEndTime
        kms.onCall = () => {
          outageEndTime ??= performance.now() + KMS_OUTAGE_MS
          if (performance.now() < outageEndTime) throw new NetworkError('The KMS is unreachable')
        }
        const reader = openCountingRegistry(url, { kms: { 'local-kms': kms } })
        const [values, skipped] = [[], []]
        const member = await client.startMember({
          api,
          topic,
          groupId: createUniqueName('group'),
          registry: reader.registry,
          onRecord: ({ value }) => void values.push(value),
          onSkip: ({ error }) => skipped.push(error),
        })
        t.after(member.stop)
        await t.waitFor(() => assert.ok(values.length + skipped.length > RECORD_COUNT), { timeout: 45_000 })
        assert.deepEqual(skipped, [])
        assert.deepEqual(
          values.map(({ ssn }) => ssn),
          Array(RECORD_COUNT + 1).fill(CUSTOMER.ssn),
        )
        assert.deepEqual(reader.ages.toSorted(), values.map(({ age }) => age).toSorted())
      })
    }
  })
}

/** Creates a topic whose read rule dead-letters minors. `sendAges` writes one record batch to `partition`. */
async function setUpDeadLetterTopic(t, partitionCount) {
  const topic = await createTopic('dead-letters', partitionCount)
  const { url } = await registerContract({
    subject: `${topic}-value`,
    rules: [AGE_RULE, { ...COUNT_RULE, mode: 'READ' }], // Read rules run in reverse order.
  })
  const registry = openCountingRegistry(url).registry
  const sendAges = (partition, ages) =>
    produceMessages(
      t,
      topic,
      ages.map((age) => ({ value: { ...CUSTOMER, age }, partition })),
      { registry },
    )
  return { topic, url, groupId: createUniqueName('group'), sendAges }
}

describe('dead letters', { concurrency: true }, () => {
  for (const client of Object.values(CLIENTS)) {
    test(`${client.name}: no offset passes a skipped record before its dead letter is stored`, async (t) => {
      const { topic, url, groupId, sendAges } = await setUpDeadLetterTopic(t, 2)
      await sendAges(0, [20, 1, 21, 2, 22])
      const stored = Promise.withResolvers()
      const [deadLetters, handled] = [[], []]
      const reader = openCountingRegistry(url, { onDeadLetter: (event) => deadLetters.push(event) && stored.promise })
      const onRecord = ({ value }) => void handled.push(value.age)
      const member = await client.startMember({ topic, groupId, registry: reader.registry, onRecord })
      t.after(() => stored.resolve() ?? member.stop())
      await t.waitFor(() => assert.ok(deadLetters.length > 0), { timeout: 45_000 })
      // The other broker's responses make @platformatic/kafka fetch the held partition again.
      await sendAges(1, [30])
      await sleep(1000)
      assert.ok(((await getCommittedOffsets(openAdmin(t), groupId)).get(0) ?? 0) <= 1)

      stored.resolve()
      await t.waitFor(() => assert.ok(handled.length >= 4), { timeout: 45_000 })
      assert.deepEqual(
        handled.filter((age) => age < 30),
        [20, 21, 22],
      )
      assert.equal(deadLetters.length, 2)
      assert.deepEqual(reader.ages.toSorted(), [1, 2, 20, 21, 22, 30].toSorted())
    })
  }

  test('@platformatic/kafka: a failure of onDeadLetter ends the stream, and autocommit does not pass the record', async (t) => {
    const { topic, url, groupId, sendAges } = await setUpDeadLetterTopic(t, 1)
    await sendAges(0, [1, 20])
    const error = new Error('The dead-letter topic is unavailable')
    const { registry } = openCountingRegistry(url, { onDeadLetter: () => Promise.reject(error) })
    const consumer = openConsumer(t, { groupId, registry })
    const stream = await consumer.consume({ topics: [topic], mode: 'earliest', onDeserializationError: () => 'skip' })
    await assert.rejects(stream.take(1).toArray(), error)
    await consumer.close(true)
    assert.deepEqual(await getCommittedOffsets(openAdmin(t), groupId), new Map())
  })

  test('@platformatic/kafka: a start inside a record batch runs no rule on earlier records, and a seek runs rules again', async (t) => {
    const { topic, url, sendAges } = await setUpDeadLetterTopic(t, 1)
    await sendAges(0, [1, 20, 2, 21])
    const onDeadLetter = t.mock.fn()
    const { registry, ages } = openCountingRegistry(url, { onDeadLetter })
    const stream = await openConsumer(t, { registry }).consume({
      topics: [topic],
      mode: 'manual',
      offsets: [{ topic, partition: 0, offset: 1n }],
      onDeserializationError: () => 'skip',
    })
    const handled = []
    for await (const { value } of stream) {
      if (handled.push(value.age) === 4) break
      if (handled.length === 2) stream.offsetsToFetch.set(`${topic}:0`, 1n)
    }
    assert.deepEqual(handled, [20, 21, 20, 21])
    assert.deepEqual(ages, [20, 2, 21, 20, 2, 21])
    assert.equal(onDeadLetter.mock.callCount(), 2)
  })
})
