import assert from 'node:assert/strict'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import { GlueClient } from '@aws-sdk/client-glue'
import { MultipleErrors, TimeoutError, UserError } from 'schemawire'
import { EventBridgePublisher, PublishError } from 'schemawire/eventbridge'
import { createLoopbackConfig, ServiceException } from '../../support/aws.mjs'
import { BUS_ARN, resultsOf, startPublisher } from '../../support/eventbridge.mjs'

const MIB = 1_048_576
const parseEntryData = (entry) => JSON.parse(entry.Data)
const listStatuses = (results) => results.map(({ status }) => status)
const createGroupEvents = (eventGroupId, ...values) => values.map((value) => ({ value, eventGroupId }))

test('an event is sent with its attributes, and its result has the ids from the response', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  const event = { value: { a: 1 }, metadata: { tenant: 'é' }, deduplicationId: 'once', eventGroupId: 'g' }
  assert.deepEqual(await publisher.publish([event, event]), [
    { status: 'published', eventId: 'event-1', sequenceNumber: '1' },
    { status: 'deduplicated', eventId: 'first-once', sequenceNumber: undefined },
  ])
  const SystemMetadata = { ContentType: 'application/json', DeduplicationId: 'once', EventGroupId: 'g' }
  assert.deepEqual(bus.requests[0], {
    EventBusArn: BUS_ARN,
    Entries: [{ Data: Buffer.from('{"a":1}'), Metadata: { tenant: 'é' }, SystemMetadata }],
  })
  assert.deepEqual(await publisher.publish([]), [])
  assert.equal(bus.requests.length, 2)
})

test('a retry of an accepted request publishes no event twice, and equal events are all published', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  bus.judge = () => {
    // The bus has accepted the first entry when the request fails.
    if (bus.requests.length === 1 && bus.accepted.length === 1)
      throw new ServiceException('InternalException', 'Failed', 500)
  }
  const event = { value: 1 }
  assert.deepEqual(listStatuses(await publisher.publish([event, event])), ['published', 'published'])
  assert.deepEqual([bus.requests.length, bus.accepted.length], [2, 2])
})

test('a retry is within the deduplication window, although the whole call takes longer', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  bus.before = () => {
    bus.clockMs += 29_000
  }
  bus.judge = () => {
    if (bus.requests.length === 1 && bus.accepted.length === 99)
      throw new ServiceException('InternalException', 'Failed', 500)
  }
  const values = Array.from({ length: 1200 }, (_, index) => index)
  await publisher.publish(values.map((value) => ({ value })))
  assert.equal(bus.accepted.length, values.length)
  assert.deepEqual(bus.accepted.map(parseEntryData), values)
})

test('deduplication by content is set on the request, and excludes ids', async (t) => {
  const { bus, publisher } = await startPublisher(t, { deduplication: 'content' })
  const results = await resultsOf(publisher.publish([{ value: 1 }, { value: 2, deduplicationId: 'x' }]))
  assert.deepEqual(bus.requests[0].DeduplicationConfiguration, { DeduplicationType: 'CONTENT_BASED' })
  assert.match(results[1].error.message, /cannot have a deduplicationId/)
})

test('requests are split at 100 entries', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  const values = Array.from({ length: 201 }, (_, index) => index)
  const results = await publisher.publish(values.map((value) => ({ value })))
  assert.deepEqual(
    bus.requests.map(({ Entries }) => Entries.length),
    [100, 100, 1],
  )
  assert.deepEqual(bus.accepted.map(parseEntryData), values)
  assert.deepEqual(
    results.map(({ sequenceNumber }) => sequenceNumber - 1),
    values,
  )
})

test('requests are split at 1 MiB of data and metadata, counted in bytes', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  const sized = (size) => ({ data: Buffer.alloc(size - 4, 'x'), metadata: { é: 'ü' } })
  const results = await resultsOf(publisher.publish([MIB / 2, MIB / 2, MIB / 2, MIB / 2 + 1, MIB, MIB + 1].map(sized)))
  assert.deepEqual(
    bus.requests.map(({ Entries }) => Entries.length),
    [2, 1, 1, 1],
  )
  assert.deepEqual(listStatuses(results), [...Array(5).fill('published'), 'failed'])
  assert.match(results[5].error.message, /limit of 1048576 bytes/)
})

test('an event that exceeds a service limit fails before it is sent, and other events succeed', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  const many = Object.fromEntries(Array.from({ length: 101 }, (_, index) => [`k${index}`, 'v']))
  const cases = [
    [{ value: 1, metadata: many }, /at most 100 metadata pairs/],
    [{ value: 1, metadata: { 'a/b': 'v' } }, /has a '\/'/],
    [{ value: 1, metadata: { ['k'.repeat(129)]: 'v' } }, /metadata key must be a string of 1 to 128/],
    [{ value: 1, metadata: { k: '' } }, /'k' must be a non-empty string/],
    [{ value: 1, metadata: { k: 7 } }, /'k' must be a non-empty string/],
    [{ value: 1, metadata: new Map([['k', 'v']]) }, /plain object/],
    [{ value: 1, deduplicationId: '' }, /deduplicationId must be/],
    [{ value: 1, eventGroupId: 'g'.repeat(129) }, /eventGroupId must be/],
    [{ value: 1, eventGroupID: 'g' }, /not 'eventGroupID'/],
    [{ value: null }, /no tombstones/],
    [{ value: Buffer.of(1) }, /bytes as its 'data'/],
    [{ value: { n: Number.NaN } }, /NaN|finite/],
    [{ target: 1, value: {} }, /needs the option 'registry'/],
    [{ data: 'text' }, /must be bytes, or a string with the contentType/],
    [{ data: Buffer.of(1), contentType: 'text/plain' }, /must be one of/],
    [{ data: '{"secret":', contentType: 'application/json' }, /is not JSON/],
    [{ data: Buffer.of(0x22, 0xff, 0x22), contentType: 'application/json' }, /is not JSON in UTF-8/],
    [{ data: Buffer.of(2), contentType: 'application/avro' }, /needs a frame/],
    [
      { data: Buffer.of(0, 0, 0, 0, 1, 2), contentType: 'application/avro' },
      /need the option 'registry' or 'registryUri'/,
    ],
    [{ data: Buffer.of(0, 0, 0, 0, 1, 2) }, /give it a contentType/],
    [null, /An event must be/],
  ]
  const results = await resultsOf(
    publisher.publish([...cases.map(([event]) => event), ...createGroupEvents('😀'.repeat(128), 'fine')]),
  )
  for (const [index, [, message]] of cases.entries()) {
    assert.ok(results[index].error instanceof UserError, String(message))
    assert.match(results[index].error.message, message)
  }
  assert.doesNotMatch(inspect(results, { depth: 9 }), /secret/)
  assert.deepEqual(
    bus.requests.flatMap(({ Entries }) => Entries.map(parseEntryData)),
    ['fine'],
  )
})

test('only entries with a retriable failure are sent again', async (t) => {
  const delays = []
  const retryDelay = (attempt, retries, error) => delays.push([attempt, retries, error.response.name])
  const { bus, publisher } = await startPublisher(t, { retries: 2, retryDelay })
  const codes = { once: ['ThrottlingException'], never: Array(9).fill('InternalFailure'), bad: ['MalformedDetail'] }
  bus.judge = (entry) => codes[parseEntryData(entry)]?.shift()
  const error = await publisher
    .publish(['ok', 'once', 'bad', 'never'].map((value) => ({ value })))
    .catch((error) => error)

  assert.deepEqual(
    bus.requests.map(({ Entries }) => Entries.map(parseEntryData)),
    [['ok', 'once', 'bad', 'never'], ['once', 'never'], ['never']],
  )
  assert.deepEqual(delays, [
    [1, 2, 'ThrottlingException'],
    [2, 2, 'InternalFailure'],
  ])
  assert.ok(error instanceof PublishError)
  assert.equal(
    error.message,
    '2 of 4 events failed. The first is event 2: EventBridge refused the event with MalformedDetail',
  )
  assert.deepEqual([error.code, error.index, error.canRetry], ['SCHEMAWIRE_PUBLISH', 2, false])
  assert.deepEqual(listStatuses(error.results), ['published', 'published', 'failed', 'failed'])
  assert.deepEqual(error.results[2].error.response, { name: 'MalformedDetail', message: 'cannot take "bad"' })
  assert.ok(error.results[3].error instanceof MultipleErrors)
  assert.deepEqual([error.results[3].error.errors.length, error.results[3].error.canRetry], [3, true])
})

for (const [name, status, isRetried] of [
  ['ThrottlingException', 400, true],
  ['InternalException', 500, true],
  ['SchemaRegistryUnavailableException', 400, true],
  ['InvalidInputException', 400, false],
  ['AccessDeniedException', 403, false],
  ['ResourceNotFoundException', 404, false],
  ['InvalidStateException', 400, false],
]) {
  test(`a call that fails with ${name} is ${isRetried ? '' : 'not '}retried`, async (t) => {
    const { bus, publisher } = await startPublisher(t)
    bus.before = () => {
      if (bus.requests.length === 1) throw new ServiceException(name, 'Not now.', status)
    }
    const results = await resultsOf(publisher.publish([{ value: 1 }, { value: 2 }]))
    assert.deepEqual(listStatuses(results), Array(2).fill(isRetried ? 'published' : 'failed'))
    assert.equal(bus.requests.length, isRetried ? 2 : 1)
    if (!isRetried)
      assert.equal(results[1].error.message, `EventBridge PutRawEvents was refused with ${name}: Not now.`)
  })
}

test('a response that omits an entry fails its events', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  for (const answer of [{}, { Entries: [{ EventId: 'whose?' }] }, { Entries: [{}, {}] }]) {
    bus.before = () => answer
    const results = await resultsOf(publisher.publish([{ value: 1 }, { value: 2 }]))
    assert.deepEqual(
      results.map(({ error }) => error.code),
      Array(2).fill('SCHEMAWIRE_NO_RESULT'),
    )
  }
})

test('a request with no response fails with a TimeoutError', async (t) => {
  const { bus, publisher } = await startPublisher(t, { timeout: 50, retries: 0 })
  bus.before = () => new Promise(() => {})
  const [{ error }] = await resultsOf(publisher.publish([{ value: 1 }]))
  assert.ok(error instanceof TimeoutError)
})

test('an event that is retried is not overtaken by its group', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  const throttled = new Set(['a1', 'a3', 'b2'])
  bus.judge = (entry) => throttled.delete(parseEntryData(entry)) && 'ThrottlingException'
  await publisher.publish([
    ...createGroupEvents('a', 'a1', 'a2', 'a3', 'a4'),
    ...createGroupEvents('b', 'b1', 'b2', 'b3'),
  ])
  const arrived = (group) => bus.accepted.map(parseEntryData).filter((value) => value.startsWith(group))
  assert.deepEqual(
    [arrived('a'), arrived('b')],
    [
      ['a1', 'a2', 'a3', 'a4'],
      ['b1', 'b2', 'b3'],
    ],
  )
})

test('a failed event stops the later events of its group only', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  bus.judge = (entry) => parseEntryData(entry) === 'a2' && 'MalformedDetail'
  const events = [
    ...createGroupEvents('a', 'a1', 'a2', 'a3'),
    ...createGroupEvents('b', 'b1', null, 'b3'),
    ...createGroupEvents('c', 'c1', 'c2'),
  ]
  const results = await resultsOf(publisher.publish(events))
  assert.deepEqual(bus.accepted.map(parseEntryData).sort(), ['a1', 'b1', 'c1', 'c2'])
  for (const index of [2, 5]) {
    assert.equal(results[index].error.code, 'SCHEMAWIRE_HELD_BACK')
    assert.equal(results[index].error.cause, results[index - 1].error)
  }
})

test('a group keeps its order across concurrent calls, and does not delay other groups', async (t) => {
  const { bus, publisher } = await startPublisher(t)
  let release
  const released = new Promise((resolve) => {
    release = resolve
  })
  bus.before = ({ Entries }) => (parseEntryData(Entries[0]) === 'a1' ? released : undefined)
  const calls = [publisher.publish(createGroupEvents('a', 'a1', 'a2')), publisher.publish(createGroupEvents('a', 'a3'))]
  await publisher.publish(createGroupEvents('b', 'b1'))
  await sleep(20)
  release()
  await Promise.all(calls)
  assert.deepEqual(bus.accepted.map(parseEntryData), ['b1', 'a1', 'a2', 'a3'])
})

test('a retryDelay function that throws loses no result', async (t) => {
  const { bus, publisher } = await startPublisher(t, { retryDelay: () => assert.fail('no delay') })
  bus.judge = (entry) => parseEntryData(entry) === 2 && 'ThrottlingException'
  assert.deepEqual(listStatuses(await resultsOf(publisher.publish([{ value: 1 }, { value: 2 }]))), [
    'published',
    'failed',
  ])
})

test('invalid options are rejected by name', async (t) => {
  const { bus } = await startPublisher(t)
  for (const [options, message] of [
    [{ client: undefined }, /'client' must be the AWS SDK's EventBridgeV2Client/],
    [{ client: new GlueClient(createLoopbackConfig(bus.url)) }, /EventBridgeV2Client/],
    [{ eventBusArn: undefined }, /'eventBusArn' must be/],
    [{ eventBusArn: 'arn:aws:events:us-east-1:123456789012:event-bus/classic' }, /event-busv2/],
    [{ registry: {} }, /'registry' must be/],
    [{ retries: -1 }, /'retries' must be/],
    [{ retry: 1 }, /Unknown option 'retry'/],
  ]) {
    assert.throws(() => new EventBridgePublisher({ client: bus.client, eventBusArn: BUS_ARN, ...options }), {
      name: 'UserError',
      message,
    })
  }
})
