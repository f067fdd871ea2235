import assert from 'node:assert/strict'
import { test } from 'node:test'
import Batch from 'kafkajs/src/consumer/batch.js'
import { ConfluentSchemaRegistry } from 'schemawire'
import { withRegistry } from 'schemawire/kafkajs'
import { CUSTOMER, openRegistry, registerContract, TOPIC } from '../../support/contracts.mjs'
import {
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
  waitUntil,
} from '../../support/registries.mjs'

const R = createRecordSchema('R', { a: 'int' })
const UNFRAMED = Buffer.from('plain')

/** Has private fields, as the clients of @confluentinc/kafka-javascript do. */
class FakeProducer {
  #sent = []
  sent() {
    return this.#sent
  }
  async send(record) {
    return this.#sent.push(record)
  }
  async sendBatch({ topicMessages }) {
    return this.#sent.push(...topicMessages)
  }
  async transaction() {
    return this
  }
}

/** Returns a test double that calls a wrapped consumer's handlers as KafkaJS does, and records the resolved offsets. */
async function startConsumer(registry, options, config) {
  const double = { resolved: [], heartbeats: 0, heartbeat: async () => void double.heartbeats++ }
  const handlers = {}
  double.consumer = withRegistry(
    { run: async (clientConfig) => void Object.assign(handlers, clientConfig), stop: async () => {} },
    registry,
    options,
  )
  await double.consumer.run(config)
  const common = { heartbeat: () => double.heartbeat(), pause: () => 'paused', isStale: () => double.isStale }
  const createRawMessage = (message, offset) => ({
    key: null,
    headers: {},
    offset: String(offset),
    ...(Buffer.isBuffer(message) ? { value: message } : message),
  })
  double.deliverMessage = (message) =>
    handlers.eachMessage({ ...common, topic: 't', partition: 3, message: createRawMessage(message, 0) })
  double.deliverBatch = async (messages) => {
    const batch = new Batch('t', '0', { partition: 3, highWatermark: '100', messages: messages.map(createRawMessage) })
    await handlers.eachBatch({ ...common, batch, resolveOffset: (offset) => double.resolved.push(offset) })
    if (handlers.eachBatchAutoResolve !== false) double.resolved.push(batch.lastOffset())
  }
  return double
}

async function setUpRegistry(options) {
  const url = createMockUrl()
  const id = await seedSchema(url, 't-value', R)
  return {
    url,
    id,
    createFrame: (a) => createIdFrame(id, `0${a * 2}`),
    registry: new ConfluentSchemaRegistry({ url, unknownIdTimeout: 0, ...options }),
  }
}

test('send, sendBatch and transactions take objects, and do not modify them', async () => {
  const { registry, url, createFrame } = await setUpRegistry({ schemas: { t: R }, keySchemas: { t: 'int' } })
  const other = await seedSchema(url, 'other', 'string')
  const producer = withRegistry(new FakeProducer(), registry)
  const messages = [
    { key: 1, value: { a: 1 }, partition: 2 },
    { value: { a: 2 } },
    { key: 1, value: null },
    { value: '', metadata: { schemas: { value: other } } },
    { value: { a: 3 } },
  ]
  const before = structuredClone(messages)
  assert.equal(await producer.send({ topic: 't', acks: 1, messages }), 1)
  await producer.sendBatch({ topicMessages: [{ topic: 't', messages }] })
  await (await producer.transaction()).send({ topic: 't', messages })

  assert.deepEqual(messages, before)
  assert.equal(producer.sent()[0].acks, 1)
  const key = createIdFrame(3, '02')
  const expected = [
    { key, value: createFrame(1), partition: 2 },
    { value: createFrame(2) },
    { key, value: null },
    { ...messages[3], value: createIdFrame(other, '00') },
    { value: createFrame(3) },
  ]
  assert.deepEqual(
    producer.sent().map((sent) => sent.messages),
    [expected, expected, expected],
  )
})

test('with no schema, string keys and Buffers are unchanged, and objects are JSON', async () => {
  const producer = withRegistry(new FakeProducer(), (await setUpRegistry()).registry)
  await producer.send({
    topic: 'schemaless',
    messages: [
      { key: 'k', value: [1] },
      { key: { id: 1 }, value: UNFRAMED },
    ],
  })
  assert.deepEqual(producer.sent()[0].messages, [
    { key: 'k', value: Buffer.from('[1]') },
    { key: Buffer.from('{"id":1}'), value: UNFRAMED },
  ])
})

test('messages of any shape keep their properties, in either order', async () => {
  const { registry, createFrame, id } = await setUpRegistry({ schemas: { t: R } })
  class Event {
    value = { a: 1 }
    get key() {
      return 'k'
    }
    get partition() {
      return 4
    }
  }
  const plain = [
    { key: 'k', value: { a: 1 } },
    { key: 'k', value: { a: 1 }, shard: 'x' },
    { shard: 'x', value: { a: 1 } },
    { key: undefined, value: { a: 1 } },
    { key: 7, value: { a: 1 } },
    { key: 'k', value: { a: 1 } },
  ]
  const sent = plain.map((message) => ({
    ...message,
    value: createFrame(1),
    ...(message.key === 7 && { key: Buffer.from('7') }),
  }))
  for (const order of [(list) => list, (list) => list.toReversed()]) {
    const producer = withRegistry(new FakeProducer(), registry)
    await producer.send({ topic: 't', messages: order([...plain, new Event()]) })
    assert.deepEqual(producer.sent()[0].messages, order([...sent, { key: 'k', value: createFrame(1), partition: 4 }]))

    const extras = order([{}, { size: 3 }, { crc: 5 }, { headers: undefined }])
    let received
    const eachBatch = async ({ batch }) => {
      received = batch.messages
    }
    await (await startConsumer(registry, {}, { eachBatch })).deliverBatch(
      extras.map((extra) => ({ value: createFrame(1), ...extra })),
    )
    const common = { key: null, headers: {}, value: { a: 1 }, metadata: { schemas: { value: id } } }
    assert.deepEqual(
      received,
      extras.map((extra, offset) => ({ ...common, offset: String(offset), ...extra })),
    )
  }
})

test('a message may be reused while its send waits for the schema', async () => {
  const { registry, createFrame } = await setUpRegistry({ schemas: { t: R } })
  const producer = withRegistry(new FakeProducer(), registry)
  const message = {}
  const fields = (a) => ({ key: `k${a}`, partition: a, value: { a } })
  await Promise.all([1, 2, 3].map((a) => producer.send({ topic: 't', messages: [Object.assign(message, fields(a))] })))
  assert.deepEqual(
    producer.sent().flatMap(({ messages }) => messages),
    [1, 2, 3].map((a) => ({ ...fields(a), value: createFrame(a) })),
  )
})

test('headers and Buffers may be reused while their send waits for the schema of another topic or send', async () => {
  const { registry } = await setUpRegistry({ schemas: { t: R } })
  const producer = withRegistry(new FakeProducer(), registry)
  const [headers, key] = [{ index: '0' }, Buffer.of(0)]
  const tombstones = { topic: 'u', messages: [{ key, value: null, headers }] }
  const sends = [producer.sendBatch({ topicMessages: [{ topic: 't', messages: [{ value: { a: 1 } }] }, tombstones] })]
  headers.index = String(++key[0])
  sends.push(producer.send(tombstones))
  headers.index = String(++key[0])
  await Promise.all(sends)
  assert.deepEqual(
    producer
      .sent()
      .slice(1)
      .map(({ messages }) => messages[0]),
    [0, 1].map((index) => ({ key: Buffer.of(index), value: null, headers: { index: String(index) } })),
  )
})

test('each value of a batch counts as decoded once, null or not', async () => {
  const { registry, url, createFrame } = await setUpRegistry()
  const nullable = await seedSchema(url, 'nullable', ['null', 'int'])
  const consumer = await startConsumer(registry, {}, { eachBatch: async () => {} })
  await consumer.deliverBatch([
    createFrame(1),
    createIdFrame(nullable, '00'),
    { key: Buffer.from('k'), value: createFrame(2) },
  ])
  assert.equal(registry.stats().decoded, 3)
})

test('nothing is sent if one value is invalid', async () => {
  const producer = withRegistry(new FakeProducer(), (await setUpRegistry({ schemas: { t: R } })).registry)
  const topicMessages = [
    { topic: 't', messages: [{ value: { a: 1 } }] },
    { topic: 't', messages: [{ value: null }, { value: { a: 1 } }, { value: { a: '' } }] },
  ]
  await assert.rejects(producer.sendBatch({ topicMessages }), {
    name: 'SchemaValidationError',
    index: 2,
    payloadType: 'value',
  })
  assert.deepEqual(producer.sent(), [])
})

test('GUID headers are written, read, and not forwarded', async () => {
  const { registry, url } = await setUpRegistry({ schemas: { t: R }, schemaIdIn: 'headers' })
  const producer = withRegistry(new FakeProducer(), registry)
  await producer.send({ topic: 't', messages: [{ value: { a: 1 }, headers: { trace: 'x' } }] })
  const [written] = producer.sent()[0].messages
  assert.deepEqual([written.value, Object.keys(written.headers)], [Buffer.of(2), ['trace', '__value_schema_id']])

  const plain = new ConfluentSchemaRegistry({ url, schemas: { t: R } })
  const forwarder = withRegistry(new FakeProducer(), plain)
  const consumer = await startConsumer(
    plain,
    {},
    {
      eachMessage: ({ message: { value, headers } }) => forwarder.send({ topic: 't', messages: [{ value, headers }] }),
    },
  )
  await consumer.deliverMessage(written)
  assert.deepEqual(forwarder.sent()[0].messages, [{ value: createIdFrame(1, '02'), headers: { trace: 'x' } }])
})

test("handlers receive objects, with the client's own properties and methods", async () => {
  const { registry, id, createFrame } = await setUpRegistry()
  const payloads = []
  const collectPayload = async (payload) => void payloads.push(payload)
  await (await startConsumer(registry, {}, { eachMessage: collectPayload })).deliverMessage({
    key: Buffer.from('k'),
    value: createFrame(1),
  })
  await (await startConsumer(registry, {}, { eachBatch: collectPayload })).deliverBatch([
    createFrame(1),
    { value: null },
    createFrame(2),
  ])
  const [{ message, partition, pause }, { batch }] = payloads
  const metadata = { schemas: { value: id } }
  assert.deepEqual(
    [message, partition, pause()],
    [{ key: 'k', value: { a: 1 }, offset: '0', headers: {}, metadata }, 3, 'paused'],
  )
  assert.deepEqual(
    [batch.messages.map(({ value }) => value), batch.lastOffset(), batch.offsetLag()],
    [[{ a: 1 }, null, { a: 2 }], '2', '97'],
  )
})

test('eachMessage: a bad record fails unless onDecodeError chooses another action', async () => {
  const { registry } = await setUpRegistry()
  for (const action of ['none', undefined, true, 'fail', 'skip', 'continue']) {
    const [delivered, contexts] = [[], []]
    const onDecodeError = async (context) => contexts.push(context) && action
    const consumer = await startConsumer(registry, action === 'none' ? {} : { onDecodeError }, {
      eachMessage: async ({ message }) => void delivered.push(message),
    })
    const handled = consumer.deliverMessage({ key: Buffer.from('k'), value: UNFRAMED })
    await (action === 'skip' || action === 'continue' ? handled : assert.rejects(handled, { name: 'DecodeError' }))
    assert.deepEqual(
      delivered.map(({ key, value, metadata }) => [key, value, metadata.deserializationError.payloadType]),
      action === 'continue' ? [['k', UNFRAMED, 'value']] : [],
    )
    if (action !== 'none')
      assert.deepEqual(
        contexts.map(({ topic, partition, message }) => [topic, partition, message.value]),
        [['t', 3, UNFRAMED]],
      )
  }
})

test('eachBatch: the records before a bad one are delivered, and no offset past them is resolved', async () => {
  const { registry, createFrame, id } = await setUpRegistry({ framed: ['key', 'value'] })
  for (const eachBatchAutoResolve of [true, false]) {
    for (const bad of [UNFRAMED, createIdFrame(id), { key: createIdFrame(id), value: createFrame(1) }]) {
      const delivered = []
      const eachBatch = async ({ batch, resolveOffset }) => {
        delivered.push(...batch.messages.map(({ value }) => value))
        if (!eachBatchAutoResolve) resolveOffset(batch.lastOffset())
      }
      const consumer = await startConsumer(registry, {}, { eachBatch, eachBatchAutoResolve })
      await assert.rejects(consumer.deliverBatch([createFrame(1), createFrame(2), bad, createFrame(3)]), {
        name: 'DecodeError',
      })
      await assert.rejects(consumer.deliverBatch([bad, createFrame(3)]), { name: 'DecodeError' })
      assert.deepEqual([delivered, consumer.resolved], [[{ a: 1 }, { a: 2 }], ['1']])
    }
  }
})

test('eachBatch: skipped records are resolved with the one before them', async () => {
  const { registry, createFrame } = await setUpRegistry()
  const eachBatch = async ({ batch, resolveOffset }) => {
    for (const { offset } of batch.messages) resolveOffset(offset)
  }
  const consumer = await startConsumer(
    registry,
    { onDecodeError: () => 'skip' },
    { eachBatch, eachBatchAutoResolve: false },
  )
  await consumer.deliverBatch([UNFRAMED, createFrame(1), createFrame(2), UNFRAMED, createIdFrame(99, '02')])
  await consumer.deliverBatch([UNFRAMED, UNFRAMED])
  assert.deepEqual(consumer.resolved, ['0', '1', '4', '1'])
})

test('a consumer sends heartbeats during an outage, which never reaches onDecodeError', async (t) => {
  const proxy = await startRegistryProxy(t)
  const frame = createIdFrame(await seedSchema(proxy.direct, 's', R), '02')
  const delivered = []
  const start = (options) =>
    startConsumer(
      new ConfluentSchemaRegistry({ url: proxy.url, retryDelay: 0, ...options }),
      { onDecodeError: () => 'skip' },
      { eachBatch: async ({ batch }) => void delivered.push(batch.messages[0].value) },
    )

  for (const status of [401, 503]) {
    proxy.intercept = () => ({ status })
    const failing = await start({ retries: 0 })
    await assert.rejects(failing.deliverBatch([frame]), { status })
    assert.deepEqual(failing.resolved, [])
  }

  const [waiting, stopped, rebalanced] = [await start(), await start(), await start()]
  rebalanced.heartbeat = () => Promise.reject(new Error('rebalancing'))
  const held = waiting.deliverBatch([frame])
  const ended = [
    assert.rejects(stopped.deliverBatch([frame]), /stopped/),
    assert.rejects(rebalanced.deliverBatch([frame]), /rebalancing/),
  ]
  await waitUntil(() => waiting.heartbeats > 0)
  await stopped.consumer.stop()
  await Promise.all(ended)
  proxy.intercept = undefined
  await held
  assert.deepEqual([delivered, waiting.resolved, stopped.resolved, rebalanced.resolved], [[{ a: 1 }], ['0'], [], []])
})

test('invalid arguments are rejected', async () => {
  const { registry } = await setUpRegistry()
  assert.throws(() => withRegistry({}, registry), /producer or consumer/)
  assert.throws(() => withRegistry(new FakeProducer(), {}), /registry from schemawire/)
  assert.throws(() => withRegistry({ run() {} }, registry, { onError() {} }), /'onError'/)
})

test('heartbeats are sent between the bad records of a batch', async () => {
  const { registry } = await setUpRegistry()
  const double = await startConsumer(registry, { onDecodeError: () => 'skip' }, { eachBatch: async () => {} })
  await double.deliverBatch([UNFRAMED, UNFRAMED, UNFRAMED])
  assert.equal(double.heartbeats, 3)
})

test('onDecodeError can skip the records of a schema that is too large', async () => {
  const url = createMockUrl()
  const bytes = createIdFrame(await seedSchema(url, 's', { ...R, doc: 'x'.repeat(3000) }), '02')
  const codes = []
  const onDecodeError = ({ error }) => codes.push(error.code) && 'skip'
  const registry = new ConfluentSchemaRegistry({ url, limits: { schemaBytes: 2000 } })
  await (await startConsumer(registry, { onDecodeError }, { eachMessage: assert.fail })).deliverMessage(bytes)
  assert.deepEqual(codes, ['SCHEMAWIRE_INVALID_SCHEMA'])
})

test('a string value with no schema is rejected unless unframed.value gives its format', async () => {
  const strings = ['123', 'null', 'hello']
  const record = { topic: 'schemaless', messages: strings.map((value) => ({ value })) }
  const defaultProducer = withRegistry(new FakeProducer(), (await setUpRegistry()).registry)
  await assert.rejects(defaultProducer.send(record), { code: 'SCHEMAWIRE_USER', index: 0, message: /unframed\.value/ })

  for (const format of ['string', 'json']) {
    const { registry } = await setUpRegistry({ unframed: { value: format } })
    const producer = withRegistry(new FakeProducer(), registry)
    await producer.send(record)
    const received = []
    const eachBatch = async ({ batch }) => void received.push(...batch.messages.map(({ value }) => value))
    await (await startConsumer(registry, {}, { eachBatch })).deliverBatch(producer.sent()[0].messages)
    assert.deepEqual(received, strings)
  }
})

test('one send can mix objects, replayed frames and tombstones', async () => {
  const { registry, createFrame } = await setUpRegistry()
  const producer = withRegistry(new FakeProducer(), registry)
  const messages = [{ a: 1 }, createFrame(2), null, { a: 3 }, createFrame(4)].map((value) => ({ value }))
  for (const _ of ['cold', 'warm']) await producer.send({ topic: 't', messages })
  const expected = [1, 2, null, 3, 4].map((a) => ({ value: a && createFrame(a) }))
  assert.deepEqual(
    producer.sent().map((sent) => sent.messages),
    [expected, expected],
  )
})

test('eachBatch: a stale batch is not resolved automatically', async () => {
  const { registry, createFrame } = await setUpRegistry()
  for (const lastValue of [createFrame(2), UNFRAMED]) {
    const double = await startConsumer(
      registry,
      {},
      { eachBatch: async () => Object.assign(double, { isStale: true }) },
    )
    await double.deliverBatch([createFrame(1), lastValue]).catch(() => {})
    assert.deepEqual(double.resolved, [])
  }
})

test('a record is skipped only after the DLQ action of its rule has succeeded', async () => {
  const rule = {
    name: 'checkAge',
    kind: 'CONDITION',
    mode: 'READ',
    type: 'CEL',
    expr: 'message.age > 99',
    onFailure: 'DLQ',
  }
  const { url } = await registerContract({ rules: [rule] })
  const frame = await openRegistry(url).encode({ topic: TOPIC }, CUSTOMER)
  const failure = new Error('The dead-letter topic is unavailable')
  const outcomes = [Promise.reject.bind(Promise, failure), async () => {}]
  const registry = openRegistry(url, { onDeadLetter: () => outcomes.shift()() })
  const double = await startConsumer(registry, { onDecodeError: () => 'skip' }, { eachBatch: assert.fail })
  await assert.rejects(double.deliverBatch([frame]), failure)
  assert.deepEqual(double.resolved, [])
  await double.deliverBatch([frame])
  assert.deepEqual(double.resolved, ['0'])
})

/** Returns frames of customers, and a registry whose read rule dead-letters minors into `deadLetters`. */
async function setUpAgeRule(ages) {
  const rule = { name: 'isAdult', kind: 'CONDITION', mode: 'READ', type: 'CEL', expr: 'message.age >= 18' }
  const { url } = await registerContract({ rules: [{ ...rule, onFailure: 'DLQ' }] })
  const frames = await openRegistry(url).encodeBatch(
    { topic: TOPIC },
    ages.map((age) => ({ ...CUSTOMER, age })),
  )
  const deadLetters = []
  return {
    frames,
    deadLetters,
    registry: openRegistry(url, { onDeadLetter: (letter) => void deadLetters.push(letter) }),
  }
}

test('eachBatch: no rule runs on the records after one that fails the batch', async () => {
  const { frames, deadLetters, registry } = await setUpAgeRule([30, 10, 40])
  const ages = []
  const eachBatch = ({ batch }) => ages.push(...batch.messages.map(({ value }) => value.age))
  const double = await startConsumer(registry, {}, { eachBatch })
  await assert.rejects(double.deliverBatch([frames[0], UNFRAMED, frames[1], frames[2]]), { name: 'DecodeError' })
  assert.deepEqual([ages, deadLetters, registry.stats().decoded], [[30], [], 1])
})

for (const action of ['skip', 'continue']) {
  test(`eachBatch: '${action}' is chosen once for a record that is fetched again, and again after a seek`, async () => {
    const { frames, deadLetters, registry } = await setUpAgeRule([30, 40, 10, 50])
    const [failedOffsets, batches] = [[], []]
    function onDecodeError({ message }) {
      failedOffsets.push(message.offset)
      return action
    }
    function eachBatch({ batch, resolveOffset }) {
      batches.push(batch.messages.map(({ value, metadata }) => value.age ?? metadata.deserializationError.error.name))
      resolveOffset('0')
      if (batches.length < 3) throw new Error('The handler failed')
    }
    const double = await startConsumer(registry, { onDecodeError }, { eachBatch })
    await assert.rejects(double.deliverBatch(frames), /The handler failed/)
    await assert.rejects(double.deliverBatch(frames), /The handler failed/)
    await double.deliverBatch(frames)
    assert.deepEqual(batches, Array(3).fill(action === 'skip' ? [30, 40, 50] : [30, 40, 'RuleError', 50]))
    assert.deepEqual([failedOffsets, deadLetters.length, double.resolved.at(-1)], [['2'], 1, '3'])

    await double.deliverBatch(frames)
    assert.deepEqual([failedOffsets, deadLetters.length], [['2', '2'], 2])
  })
}

test('eachBatch: a skipped offset that holds another record in the next fetch is delivered', async () => {
  const { registry, createFrame } = await setUpRegistry()
  const delivered = []
  const eachBatch = ({ batch }) => delivered.push(batch.messages.map(({ value }) => value.a))
  const double = await startConsumer(
    registry,
    { onDecodeError: () => 'skip' },
    { eachBatch, eachBatchAutoResolve: false },
  )
  await double.deliverBatch([createFrame(1), UNFRAMED])
  await double.deliverBatch([createFrame(1), createFrame(2)])
  assert.deepEqual(delivered, [[1], [1, 2]])
})

test('eachBatch: a heartbeat that throws does not repeat the rules of a bad record', async () => {
  const { frames, deadLetters, registry } = await setUpAgeRule([30, 10, 40])
  const [failedOffsets, ages] = [[], []]
  const double = await startConsumer(
    registry,
    { onDecodeError: ({ message }) => failedOffsets.push(message.offset) && 'skip' },
    { eachBatch: ({ batch }) => ages.push(batch.messages.map(({ value }) => value.age)), eachBatchAutoResolve: false },
  )
  double.heartbeat = () => Promise.reject(new Error('The group is rebalancing'))
  await assert.rejects(double.deliverBatch(frames), /rebalancing/)
  double.heartbeat = async () => {}
  await double.deliverBatch(frames)
  assert.deepEqual([failedOffsets, deadLetters.length, ages.at(-1)], [['1'], 1, [30, 40]])
})
