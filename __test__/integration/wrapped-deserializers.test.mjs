// A user's function that wraps a deserializer of a @platformatic/kafka consumer decides which bytes the rules receive.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { describe, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { AGE_RULE, CUSTOMER, createEncryptRule, openRegistry, registerContract } from '../support/contracts.mjs'
import {
  createTopic,
  createUniqueName,
  getCommittedOffsets,
  openAdmin,
  openConsumer,
  produceMessages,
} from './support/kafka.mjs'

const PREFIX = Buffer.from('v1:')
const WAIT_OPTIONS = { timeout: 45_000 }

/** Creates a topic with one record for each of `ages`. `writeFrame` converts each frame to the stored payload. */
async function setUpTopic(t, ages, { rules = [AGE_RULE], writeFrame = (frame) => frame } = {}) {
  const topic = await createTopic('wrapped')
  const { url } = await registerContract({ subject: `${topic}-value`, rules })
  const writer = openRegistry(url)
  const encodeAge = (age) => writer.encode({ topic }, { ...CUSTOMER, age })
  const frames = await Promise.all(ages.map(encodeAge))
  if (frames.length > 0)
    await produceMessages(
      t,
      topic,
      frames.map((frame) => ({ value: writeFrame(frame) })),
    )
  return { topic, url, frames, encodeAge }
}

/** Starts a consumer whose value deserializer passes each payload through `repairPayload`. */
async function startConsumer(t, { topic, url, schemaTopic = topic }, onDeadLetter, options = {}) {
  const {
    repairPayload = (data) => data,
    groupId = createUniqueName('group'),
    groupOptions,
    isReading = true,
    ...streamOptions
  } = options
  const registry = openRegistry(url, { onDeadLetter })
  await registry.preload({ topic: schemaTopic })
  const codecs = registry.getDeserializers()
  const consumer = openConsumer(t, {
    groupId,
    ...groupOptions,
    beforeDeserialization: registry.beforeDeserialization,
    deserializers: { ...codecs, value: (data, ...rest) => codecs.value(repairPayload(data), ...rest) },
  })
  const stream = await consumer.consume({
    topics: [topic],
    mode: 'earliest',
    autocommit: true,
    onDeserializationError: () => 'skip',
    ...streamOptions,
  })
  const [ages, errors] = [[], []]
  if (isReading) stream.on('data', ({ value }) => ages.push(value.age))
  stream.on('error', (error) => errors.push(error))
  const admin = openAdmin(t)
  const getCommittedOffset = async () => (await getCommittedOffsets(admin, groupId)).get(0)
  return { consumer, stream, ages, errors, getCommittedOffset }
}

describe('a wrapped deserializer', { concurrency: true }, () => {
  for (const rules of [[AGE_RULE], [AGE_RULE, createEncryptRule()]]) {
    test(`a record that the wrapper repairs is not dead-lettered, with the rules ${rules.map(({ type }) => type)}`, async (t) => {
      const source = await setUpTopic(t, [20, 1, 2, 21], { rules })
      const repaired = await source.encodeAge(31)
      const repairPayload = (data) => (data.equals(source.frames[1]) ? repaired : data)
      const deadLetters = []
      const { ages } = await startConsumer(t, source, ({ bytes }) => void deadLetters.push(bytes), { repairPayload })
      await t.waitFor(() => assert.deepEqual(ages, [20, 31, 21]), WAIT_OPTIONS)
      assert.deepEqual(deadLetters, [source.frames[2]])
    })
  }

  for (const [name, writeFrame] of Object.entries({
    'a frame': undefined,
    'a frame behind a prefix': (frame) => Buffer.concat([PREFIX, frame]),
  })) {
    test(`${name}: no message and no commit passes a dead letter that is not stored`, async (t) => {
      const source = await setUpTopic(t, [20, 1, 21], { writeFrame })
      const stored = Promise.withResolvers()
      const onDeadLetter = t.mock.fn(() => stored.promise)
      const repairPayload = writeFrame && ((data) => data.subarray(PREFIX.length))
      const { ages, getCommittedOffset } = await startConsumer(t, source, onDeadLetter, { repairPayload })
      await t.waitFor(() => assert.equal(onDeadLetter.mock.callCount(), 1), WAIT_OPTIONS)
      await sleep(500)
      assert.deepEqual([ages.filter((age) => age !== 20), await getCommittedOffset()], [[], undefined])

      stored.resolve()
      await t.waitFor(async () => assert.equal(await getCommittedOffset(), 3), WAIT_OPTIONS)
      const frame = await source.encodeAge(22)
      await produceMessages(t, source.topic, [{ value: writeFrame?.(frame) ?? frame }])
      await t.waitFor(() => assert.deepEqual(ages, [20, 21, 22]), WAIT_OPTIONS)
      assert.equal(onDeadLetter.mock.callCount(), 1)
    })
  }

  test('a failure of onDeadLetter ends the stream, and rejects the commit of onDeserializationError', async (t) => {
    const source = await setUpTopic(t, [1, 20])
    const error = new Error('The dead-letter topic is unavailable')
    let commitResult
    const onDeserializationError = ({ commit }) => {
      commitResult = commit().catch((reason) => reason)
      return 'skip'
    }
    const options = { autocommit: false, onDeserializationError }
    const member = await startConsumer(t, source, () => Promise.reject(error), options)
    await t.waitFor(() => assert.deepEqual(member.errors, [error]), WAIT_OPTIONS)
    assert.equal(await commitResult, error)
    await member.stream.close()
    assert.deepEqual([member.ages, await member.getCommittedOffset()], [[], undefined])
  })

  test('onDeadLetter can await the close of the stream, which commits nothing past the record', async (t) => {
    const source = await setUpTopic(t, [1, 20])
    const closed = Promise.withResolvers()
    const member = await startConsumer(t, source, async () => {
      await sleep(100)
      closed.resolve(await member.stream.close())
    })
    await closed.promise
    await sleep(500)
    assert.deepEqual([member.ages, member.errors, await member.getCommittedOffset()], [[], [], undefined])
  })

  test('a commit that starts after onDeadLetter has failed is rejected', async (t) => {
    const source = await setUpTopic(t, [1])
    const error = new Error('The dead-letter topic is unavailable')
    const onDeserializationError = t.mock.fn(() => 'skip')
    const options = { autocommit: false, onDeserializationError }
    const member = await startConsumer(t, source, () => Promise.reject(error), options)
    await t.waitFor(() => assert.ok(member.stream.closed), WAIT_OPTIONS)
    await assert.rejects(onDeserializationError.mock.calls[0].arguments[0].commit(), error)
    assert.equal(await member.getCommittedOffset(), undefined)
  })

  for (const autocommit of [true, false]) {
    test(`autocommit ${autocommit}: a client without the expected flush method fails, and commits nothing`, async (t) => {
      const source = await setUpTopic(t, [])
      const onDeserializationError = t.mock.fn(() => 'skip')
      const options = { autocommit, onDeserializationError }
      const member = await startConsumer(t, source, () => Promise.reject(new Error('Not stored')), options)
      // The adapter looks for the method on the stream's own prototype.
      Object.setPrototypeOf(member.stream, Object.create(Object.getPrototypeOf(member.stream)))
      const frames = await Promise.all([1, 20].map(source.encodeAge))
      await produceMessages(
        t,
        source.topic,
        frames.map((value) => ({ value })),
      )
      await t.waitFor(() => assert.ok(member.stream.closed), WAIT_OPTIONS)
      const commitError = await Promise.try(onDeserializationError.mock.calls[0].arguments[0].commit).catch(
        (error) => error,
      )
      await member.consumer.close(true)
      assert.deepEqual([member.ages, await member.getCommittedOffset()], [[], undefined])
      assert.match(member.errors[0].message, /this version of @platformatic\/kafka/)
      if (!autocommit) assert.equal(commitError, member.errors[0])
    })
  }

  test('an exception of a data listener for a held message ends the stream', async (t) => {
    const source = await setUpTopic(t, [1, 20, 21])
    const error = new Error('The listener failed')
    const member = await startConsumer(t, source, () => sleep(100))
    member.stream.on('data', () => assert.fail(error))
    await t.waitFor(() => assert.equal(member.errors[0]?.cause, error), WAIT_OPTIONS)
    assert.deepEqual([member.ages, await member.getCommittedOffset()], [[20], undefined])
  })

  test('maxFetches ends the stream after the held messages', async (t) => {
    const source = await setUpTopic(t, [1, 20, 2, 21])
    const { stream, ages } = await startConsumer(t, source, () => sleep(100), { maxFetches: 1 })
    await t.waitFor(() => assert.ok(stream.readableEnded), WAIT_OPTIONS)
    assert.deepEqual(ages, [20, 21])
  })
})

const COOPERATIVE_PROTOCOLS = [{ name: 'cooperative-sticky', version: 1 }]

/**
 * Starts the leader of a new group at offset 1, the end of its topic. Its dead letters are pending until `storeDeadLetters`
 * is called. The leader assigns the partition to itself, or to the other member once `group.isReassigned` is set.
 */
async function setUpGroup(t, { protocols, ...streamOptions } = {}) {
  const source = await setUpTopic(t, [19])
  const { topic } = source
  const { promise: stored, resolve: storeDeadLetters } = Promise.withResolvers()
  const onDeadLetter = t.mock.fn(() => stored)
  const groupId = createUniqueName('group')
  const protocolOptions = protocols && { protocols }
  const partitionAssigner = (leaderId, members) =>
    Array.from(members.keys(), (memberId) => {
      // A cooperative rebalance assigns a partition only in the round after the one that revokes it.
      const isRevoking = protocols && group.isReassigned && group.leader.consumer.assignments.length > 0
      const isOwner = members.size === 1 || (!isRevoking && (memberId === leaderId) !== group.isReassigned)
      return { memberId, assignments: new Map(isOwner ? [[topic, { topic, partitions: [0] }]] : []) }
    })
  const startMember = (groupOptions, options) =>
    startConsumer(t, source, onDeadLetter, {
      groupId,
      groupOptions: { partitionAssigner, ...protocolOptions, ...groupOptions },
      mode: 'committed',
      ...options,
    })
  const group = {
    isReassigned: false,
    onDeadLetter,
    storeDeadLetters,
    startMember,
    async sendAges(...ages) {
      const frames = await Promise.all(ages.map(source.encodeAge))
      await produceMessages(
        t,
        topic,
        frames.map((value) => ({ value })),
      )
    },
    waitForDeadLetter: () => t.waitFor(() => assert.ok(onDeadLetter.mock.callCount() > 0), WAIT_OPTIONS),
    /** Makes the leader rejoin the group. Its rejoin lasts until the returned function is called. */
    async startRejoin() {
      const peer = openConsumer(t, { groupId, heartbeatInterval: 30_000 })
      await Promise.all([once(group.leader.stream, 'offsets'), peer.joinGroup({})])
      const rejoin = group.leader.consumer.joinGroup({})
      return () => Promise.all([rejoin, peer.joinGroup({})])
    },
  }
  group.leader = await startMember({ heartbeatInterval: 100 }, streamOptions)
  await t.waitFor(() => assert.equal(group.leader.stream.offsetsToFetch.size, 1), WAIT_OPTIONS)
  return group
}

describe('a rebalance during a dead letter of a wrapped deserializer', { concurrency: 4, timeout: 120_000 }, () => {
  /** A duplicate would arrive before the record that this function sends. */
  async function assertAges(t, group, member, expectedAges) {
    await group.sendAges(99)
    await t.waitFor(() => assert.ok(member.ages.includes(99)), WAIT_OPTIONS)
    assert.deepEqual([member.ages, member.errors], [[...expectedAges, 99], []])
  }

  /** Commits the offset of the first record, to which the client returns after each rebalance. */
  async function commitFirstOffset({ leader: { consumer } }) {
    const [{ topic }] = consumer.assignments
    await consumer.commit({ offsets: [{ topic, partition: 0, offset: 1n, leaderEpoch: -1 }] })
  }

  for (const autocommit of [true, 50, false]) {
    test(`autocommit ${autocommit}: a member that keeps its partition repeats nothing`, async (t) => {
      const group = await setUpGroup(t, { autocommit })
      const { leader } = group
      await commitFirstOffset(group)
      await group.sendAges(20, 1, 21)
      await group.waitForDeadLetter()
      await Promise.all([once(leader.stream, 'offsets'), leader.consumer.joinGroup({})])
      group.storeDeadLetters()
      await assertAges(t, group, leader, [20, 21])
      assert.equal(group.onDeadLetter.mock.callCount(), 1)
    })
  }

  test('a dead letter that is stored during the rejoin repeats nothing', async (t) => {
    const group = await setUpGroup(t)
    const { leader } = group
    await commitFirstOffset(group)
    const finishRejoin = await group.startRejoin()
    await group.sendAges(20, 1, 21)
    await group.waitForDeadLetter()
    group.storeDeadLetters()
    await t.waitFor(() => assert.deepEqual(leader.ages, [20, 21]), WAIT_OPTIONS)
    await finishRejoin()
    await assertAges(t, group, leader, [20, 21])
  })

  test('a member that rejoins while a commit is held repeats nothing', async (t) => {
    const group = await setUpGroup(t)
    const { leader } = group
    await commitFirstOffset(group)
    await group.sendAges(20, 1, 21)
    await group.waitForDeadLetter()
    const finishRejoin = await group.startRejoin()
    group.storeDeadLetters()
    await t.waitFor(() => assert.deepEqual(leader.ages, [20, 21]), WAIT_OPTIONS)
    await finishRejoin()
    await assertAges(t, group, leader, [20, 21])
  })

  for (const autocommit of [true, false]) {
    test(`autocommit ${autocommit}: only the new owner of a partition delivers and commits its held records`, async (t) => {
      let commitResult
      const onDeserializationError = ({ commit }) => {
        commitResult = Promise.try(commit).catch((error) => error)
        return 'skip'
      }
      const group = await setUpGroup(t, { autocommit, onDeserializationError })
      const { leader } = group
      await group.sendAges(1, 20, 21)
      await group.waitForDeadLetter()
      group.isReassigned = true
      const owner = await group.startMember({}, { autocommit: false })
      await t.waitFor(() => assert.equal(owner.stream.offsetsToFetch.size, 1), WAIT_OPTIONS)
      group.storeDeadLetters()
      await assertAges(t, group, owner, [20, 21])
      assert.deepEqual([leader.ages, leader.errors], [[], []])
      if (!autocommit) assert.match((await commitResult).message, /was revoked/)
      await leader.stream.close()
      assert.equal(await leader.getCommittedOffset(), 1)
    })
  }

  test('a cooperative rebalance waits for the dead letter', async (t) => {
    const group = await setUpGroup(t, { protocols: COOPERATIVE_PROTOCOLS })
    const { leader } = group
    await group.sendAges(20, 1, 21)
    await group.waitForDeadLetter()
    group.isReassigned = true
    const [owner] = await Promise.all([
      group.startMember({ heartbeatInterval: 100 }),
      once(leader.stream, 'pause').then(group.storeDeadLetters),
    ])
    await t.waitFor(() => assert.equal(owner.stream.offsetsToFetch.size, 1), WAIT_OPTIONS)
    await assertAges(t, group, owner, [])
    assert.deepEqual([leader.ages, group.onDeadLetter.mock.callCount()], [[20, 21], 1])
  })

  test('with the consumer group protocol, two members deliver each held batch once', async (t) => {
    const { url, frames, topic: schemaTopic } = await setUpTopic(t, [1, 20, 21, 99])
    const source = { url, schemaTopic, topic: await createTopic('wrapped', 2) }
    const sendFrames = (partition, indexes) =>
      produceMessages(
        t,
        source.topic,
        indexes.map((index) => ({ partition, value: frames[index] })),
      )
    await Promise.all([sendFrames(0, [0, 1]), sendFrames(1, [0, 2])])
    const stored = Promise.withResolvers()
    const onDeadLetter = t.mock.fn(() => stored.promise)
    const ages = []
    const options = { groupId: createUniqueName('group'), mode: 'committed', fallbackMode: 'earliest', batch: true }
    async function startMember() {
      const groupOptions = { groupProtocol: 'consumer' }
      const { stream } = await startConsumer(t, source, onDeadLetter, { ...options, groupOptions, isReading: false })
      // Client 2.15 has no `batch` option, and delivers single messages.
      return stream.on('data', (item) => ages.push(...(item.messages ?? [item]).map(({ value }) => value.age)))
    }
    await startMember()
    await t.waitFor(() => assert.ok(onDeadLetter.mock.callCount() > 0), WAIT_OPTIONS)
    const second = await startMember()
    // Client 2.15 has fetch offsets for both partitions.
    await t.waitFor(() => assert.ok(second.offsetsToFetch.size > 0), WAIT_OPTIONS)
    stored.resolve()
    await Promise.all([sendFrames(0, [3]), sendFrames(1, [3])])
    await t.waitFor(() => assert.equal(ages.filter((age) => age === 99).length, 2), WAIT_OPTIONS)
    assert.deepEqual(ages.toSorted(), [20, 21, 99, 99])
  })

  test('maxFetches during a rejoin loses no held message, and a commit of the reader finishes', async (t) => {
    const group = await setUpGroup(t, { autocommit: false, maxFetches: 1, isReading: false })
    const { consumer, stream } = group.leader
    await group.sendAges(20, 21, 1, 22)
    const finishRejoin = await group.startRejoin()
    const ages = []
    const reading = (async () => {
      for await (const { value, commit } of stream) {
        ages.push(value.age)
        if (value.age === 20) await commit()
      }
    })()
    await group.waitForDeadLetter()
    assert.equal(consumer.isActive(), false)
    await finishRejoin()
    group.storeDeadLetters()
    await reading
    assert.deepEqual([ages, await group.leader.getCommittedOffset()], [[20, 21, 22], 2])
  })

  for (const isEndedFirst of [true, false]) {
    test(`a commit during a rejoin finishes if maxFetches ends the stream ${isEndedFirst ? 'before' : 'after'} it`, async (t) => {
      const source = await setUpTopic(t, [20, 21])
      const options = { autocommit: false, maxFetches: 1, isReading: false, groupId: createUniqueName('group') }
      const groupOptions = { heartbeatInterval: 100 }
      const { consumer, stream, getCommittedOffset } = await startConsumer(t, source, undefined, {
        ...options,
        groupOptions,
      })
      const messages = stream[Symbol.asyncIterator]()
      const { value: message } = await messages.next()
      const endStream = () => Promise.all([once(stream, 'close'), Array.fromAsync(messages)])
      if (isEndedFirst) await endStream()
      // The group waits for this member, so the next rejoin lasts until it joins again.
      const peer = openConsumer(t, { groupId: options.groupId, heartbeatInterval: 30_000 })
      await Promise.all([peer.joinGroup({}), once(consumer, 'consumer:group:join')])
      const rejoin = consumer.joinGroup({})
      await t.waitFor(() => assert.equal(consumer.isActive(), false), WAIT_OPTIONS)
      const commit = message.commit()
      if (!isEndedFirst) await endStream()
      await Promise.all([rejoin, peer.joinGroup({}), commit])
      assert.equal(await getCommittedOffset(), 1)
    })
  }

  test('a held commit finishes if the dead letter of the last fetch is stored during a rejoin', async (t) => {
    const commitResults = []
    const onDeserializationError = ({ commit }) => {
      commitResults.push(commit())
      return 'skip'
    }
    const options = { autocommit: false, maxFetches: 1, isReading: false, onDeserializationError }
    const group = await setUpGroup(t, options)
    await group.sendAges(1, 20)
    const reading = group.leader.stream.map(({ value }) => value.age).toArray()
    await group.waitForDeadLetter()
    const finishRejoin = await group.startRejoin()
    group.storeDeadLetters()
    await sleep(100)
    await finishRejoin()
    await Promise.all(commitResults)
    assert.deepEqual([await reading, await group.leader.getCommittedOffset()], [[20], 2])
  })

  test('a new group that restarts receives the held records', async (t) => {
    const group = await setUpGroup(t)
    await group.sendAges(1, 20)
    await group.waitForDeadLetter()
    await t.waitFor(async () => assert.equal(await group.leader.getCommittedOffset(), 1), WAIT_OPTIONS)
    await group.leader.consumer.close(true)
    group.storeDeadLetters()
    await assertAges(t, group, await group.startMember(), [20])
  })
})
