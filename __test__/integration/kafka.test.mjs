// @platformatic/kafka's Producer and Consumer, given our registry, through a real cluster.
// Each client gets a new registry object, so that its cache is cold and it fetches every schema over HTTP.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { after, describe, test } from 'node:test'
import { ConfluentSchemaRegistry as PlatformaticRegistry } from '@platformatic/kafka'
import avsc from 'avsc'
import { ConfluentSchemaRegistry, DecodeError, SchemaValidationError } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { startRegistryProxy } from '../support/registries.mjs'
import {
  consumeMessages,
  createTopic,
  createUniqueName,
  openConsumer,
  openProducer,
  produceMessages,
} from './support/kafka.mjs'
import { AVRO_ORDER, createOrder, createOrders, ORDER_SCHEMAS } from './support/orders.mjs'

const server = await startRegistry()
after(() => server.close())

const createClientOptions = (options) => ({ registry: new ConfluentSchemaRegistry({ url: server.url, ...options }) })
const { registry } = createClientOptions()

async function registerAvro(schema, subject = createUniqueName('subject')) {
  return (await registry.register({ type: 'AVRO', schema }, { subject })).id
}

const orderId = await registerAvro(AVRO_ORDER)
const createMessage = (value, id = orderId) => ({ value, metadata: { schemas: { value: id } } })
const getValues = (messages) => messages.map((message) => message.value)

for (const schema of ORDER_SCHEMAS) {
  test(`${schema.type} values arrive as they were sent`, async (t) => {
    const topic = await createTopic('values')
    const { id } = await registry.register(schema, { subject: `${topic}-value` })
    const sent = createOrders(200)
    await produceMessages(
      t,
      topic,
      sent.map((value) => createMessage(value, id)),
      createClientOptions(),
    )

    const received = await consumeMessages(t, topic, sent.length, createClientOptions())
    assert.deepEqual(getValues(received), sent)
    assert.ok(received.every((message) => message.metadata.schemas.value === id))
  })
}

test('functions that wrap a serializer and a deserializer can modify payloads in place', async (t) => {
  const topic = await createTopic('wrappers')
  const id = await registerAvro({ type: 'record', name: 'Counter', fields: [{ name: 'n', type: 'int' }] })
  await registry.preload({ id, topic })
  const { beforeSerialization, beforeDeserialization } = registry
  const [serializers, deserializers] = [registry.getSerializers(), registry.getDeserializers()]
  const doubleCounter = (data, ...rest) => serializers.value(Object.assign(data, { n: 2 * data.n }), ...rest)
  // The last byte is the zigzag varint of `n`.
  const incrementCounter = (data, ...rest) => deserializers.value(data.fill(data[5] + 2, 5), ...rest)
  const messages = [1, 2, 3].map((n) => createMessage({ n }, id))
  await produceMessages(t, topic, messages, {
    beforeSerialization,
    serializers: { ...serializers, value: doubleCounter },
  })
  const options = { beforeDeserialization, deserializers: { ...deserializers, value: incrementCounter } }
  assert.deepEqual(getValues(await consumeMessages(t, topic, 3, options)), [{ n: 3 }, { n: 5 }, { n: 7 }])
})

test('the broker holds the Confluent frame, and the metadata gives its size', async (t) => {
  const topic = await createTopic('frame')
  await produceMessages(t, topic, [createMessage(createOrder(5))], createClientOptions())

  const [[{ value: bytes }], [{ metadata }]] = await Promise.all([
    consumeMessages(t, topic, 1),
    consumeMessages(t, topic, 1, createClientOptions()),
  ])
  assert.deepEqual([bytes[0], bytes.readInt32BE(1)], [0, orderId])
  assert.deepEqual(bytes.subarray(5), avsc.Type.forSchema(AVRO_ORDER).toBuffer(createOrder(5)))
  assert.equal(metadata.lengths.value, bytes.length)
})

test("platformatic's own registry reads our Avro messages, and we read its messages", async (t) => {
  const topic = await createTopic('peer')
  const peer = { registry: new PlatformaticRegistry({ url: server.url }) }
  await produceMessages(t, topic, [createMessage(createOrder(1))], createClientOptions())
  await produceMessages(t, topic, [createMessage(createOrder(2))], peer)

  for (const reader of [createClientOptions(), peer]) {
    const values = getValues(await consumeMessages(t, topic, 2, reader))
    assert.deepEqual(structuredClone(values), [createOrder(1), createOrder(2)])
  }
})

test('keys round-trip with a schema, as text and as null', async (t) => {
  const topic = await createTopic('keys')
  const keyId = await registerAvro(
    { type: 'record', name: 'Key', fields: [{ name: 'id', type: 'long' }] },
    `${topic}-key`,
  )
  const messages = [
    { key: { id: 7 }, value: createOrder(1), metadata: { schemas: { key: keyId, value: orderId } } },
    { key: 'order-2', ...createMessage(createOrder(2)) },
    createMessage(createOrder(3)),
  ]
  await produceMessages(t, topic, messages, createClientOptions())

  const received = await consumeMessages(t, topic, 3, createClientOptions())
  assert.deepEqual(
    received.map(({ key }) => key ?? null),
    [{ id: 7 }, 'order-2', null],
  )
  assert.deepEqual(
    received.map(({ metadata }) => metadata.schemas.key),
    [keyId, undefined, undefined],
  )
  assert.deepEqual(getValues(received), [createOrder(1), createOrder(2), createOrder(3)])
})

test('messages without a key spread over the partitions', async (t) => {
  const topic = await createTopic('spread', 4)
  await produceMessages(
    t,
    topic,
    createOrders(12).map((value) => createMessage(value)),
    createClientOptions(),
  )

  const received = await consumeMessages(t, topic, 12, createClientOptions())
  assert.deepEqual(received.map((message) => message.partition).sort(), [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3])
})

test('plain headers stay text or bytes', async (t) => {
  const topic = await createTopic('headers')
  const timestamp = Buffer.from('0000019200000001', 'hex')
  await produceMessages(
    t,
    topic,
    [{ ...createMessage(createOrder(1)), headers: { source: 'api', failedAt: timestamp } }],
    createClientOptions(),
  )

  const [[raw], [decoded]] = await Promise.all([
    consumeMessages(t, topic, 1),
    consumeMessages(t, topic, 1, createClientOptions()),
  ])
  assert.deepEqual([...raw.headers.values()], [Buffer.from('api'), timestamp])
  assert.deepEqual(Object.fromEntries(decoded.headers), { source: 'api', failedAt: timestamp })
})

test('header values can have a schema', async (t) => {
  const topic = await createTopic('framed-headers')
  const traceId = await registerAvro({ type: 'record', name: 'Trace', fields: [{ name: 'span', type: 'int' }] })
  const metadata = { schemas: { value: orderId, headerValue: traceId } }
  await produceMessages(
    t,
    topic,
    [{ value: createOrder(1), headers: { trace: { span: 9 } }, metadata }],
    createClientOptions(),
  )

  const [message] = await consumeMessages(t, topic, 1, createClientOptions({ framed: ['value', 'headerValue'] }))
  assert.deepEqual(message.headers.get('trace'), { span: 9 })
})

test('a tombstone is a Kafka null, and arrives as null', async (t) => {
  const topic = await createTopic('tombstones')
  const sent = [createOrder(1), null, createOrder(2)]
  await produceMessages(
    t,
    topic,
    sent.map((value) => ({ key: 'order-1', ...createMessage(value) })),
    createClientOptions(),
  )

  const [raw, decoded] = await Promise.all([
    consumeMessages(t, topic, 3),
    consumeMessages(t, topic, 3, createClientOptions()),
  ])
  assert.equal(raw[1].value, undefined)
  assert.deepEqual(getValues(decoded), sent)
  assert.equal(decoded[1].key, 'order-1')
})

test('a running consumer loads a schema that is registered after it has started', async (t) => {
  const topic = await createTopic('evolution')
  const producer = openProducer(t, createClientOptions())
  const stream = await openConsumer(t, createClientOptions()).consume({ topics: [topic], mode: 'earliest' })
  const messages = stream[Symbol.asyncIterator]()
  async function roundTrip(value, id) {
    await producer.send({ messages: [{ topic, ...createMessage(value, id) }] })
    return (await messages.next()).value.value
  }

  const first = await registerAvro(AVRO_ORDER, `${topic}-value`)
  assert.deepEqual(await roundTrip(createOrder(1), first), createOrder(1))

  const fields = [...AVRO_ORDER.fields, { name: 'currency', type: 'string', default: 'EUR' }]
  const second = await registerAvro({ ...AVRO_ORDER, fields }, `${topic}-value`)
  assert.deepEqual(await roundTrip(createOrder(2), second), { ...createOrder(2), currency: 'EUR' })
  assert.deepEqual(await roundTrip(createOrder(3), first), createOrder(3))
})

for (const compression of ['gzip', 'snappy', 'lz4', 'zstd']) {
  test(`batches compressed with ${compression} are read`, async (t) => {
    const topic = await createTopic(compression)
    const sent = createOrders(500)
    await produceMessages(
      t,
      topic,
      sent.map((value) => createMessage(value)),
      { ...createClientOptions(), compression },
    )
    assert.deepEqual(getValues(await consumeMessages(t, topic, sent.length, createClientOptions())), sent)
  })
}

test('two members of a group share the partitions and see each message once', async (t) => {
  const topic = await createTopic('group', 4)
  const options = { groupId: createUniqueName('group'), heartbeatInterval: 200 }
  const members = [
    openConsumer(t, { ...options, ...createClientOptions() }),
    openConsumer(t, { ...options, ...createClientOptions() }),
  ]
  const streams = await Promise.all(members.map((member) => member.consume({ topics: [topic], mode: 'earliest' })))
  const isBalanced = () => members.every((member) => member.assignments?.[0]?.partitions.length === 2)
  await t.waitFor(() => assert.ok(isBalanced()), { timeout: 60_000 })

  const sent = Array.from({ length: 400 }, (_, n) => createOrder(n))
  const received = streams.map((stream) => {
    const values = []
    stream.on('data', (message) => values.push(message.value))
    return values
  })
  await produceMessages(
    t,
    topic,
    sent.map((value, n) => ({ ...createMessage(value), partition: n % 4 })),
    createClientOptions(),
  )
  await t.waitFor(
    () =>
      assert.deepEqual(
        received.map((values) => values.length),
        [200, 200],
      ),
    { timeout: 60_000 },
  )
  assert.deepEqual(
    received.flat().sort((a, b) => a.id - b.id),
    sent,
  )
})

test('a value that does not match its schema fails the send, and nothing of that send is written', async (t) => {
  const topic = await createTopic('invalid')
  const producer = openProducer(t, createClientOptions())
  const send = (...values) => producer.send({ messages: values.map((value) => ({ topic, ...createMessage(value) })) })

  await assert.rejects(send(createOrder(1), { ...createOrder(2), lines: [{ sku: 'a', qty: '2' }] }), ({ cause }) => {
    assert.ok(cause instanceof SchemaValidationError)
    assert.match(cause.message, /lines\[0\]\.qty/)
    return true
  })
  await send(createOrder(3))
  assert.deepEqual(getValues(await consumeMessages(t, topic, 1, createClientOptions())), [createOrder(3)])
})

describe('a damaged record between two valid records', async () => {
  const [first, intact, last] = await registry.encodeBatch(orderId, [createOrder(1), createOrder(2), createOrder(3)])
  const damaged = intact.subarray(0, -4)

  async function createDamagedTopic(t) {
    const topic = await createTopic('damaged')
    await produceMessages(
      t,
      topic,
      [first, damaged, last].map((value) => ({ value })),
    )
    return topic
  }

  test("'fail' ends the stream with our error as the cause", async (t) => {
    const topics = [await createDamagedTopic(t)]
    const consumer = openConsumer(t, createClientOptions())
    const stream = await consumer.consume({ topics, mode: 'earliest', onDeserializationError: () => 'fail' })
    const [error] = await once(stream.resume(), 'error')
    assert.ok(error.cause instanceof DecodeError)
    assert.equal(error.cause.schemaId, orderId)
  })

  test("'skip' reports it once, with its bytes, and delivers the others", async (t) => {
    const reports = []
    function onDeserializationError({ error, offset, payloadType, record }) {
      reports.push({ name: error.name, offset, payloadType, bytes: record.value })
      return 'skip'
    }
    const received = await consumeMessages(t, await createDamagedTopic(t), 2, {
      ...createClientOptions(),
      onDeserializationError,
    })
    assert.deepEqual(getValues(received), [createOrder(1), createOrder(3)])
    assert.deepEqual(reports, [{ name: 'DecodeError', offset: 1n, payloadType: 'value', bytes: damaged }])
  })

  test("'continue' delivers its bytes and the error", async (t) => {
    const options = { ...createClientOptions(), onDeserializationError: () => 'continue' }
    const received = await consumeMessages(t, await createDamagedTopic(t), 3, options)
    assert.deepEqual(getValues(received), [createOrder(1), damaged, createOrder(3)])
    const errors = received.map(({ metadata }) => metadata.deserializationError?.error.name)
    assert.deepEqual(errors, [undefined, 'DecodeError', undefined])
  })
})

/** Returns a producer for two new topics: the schema of `warm` is loaded, and the schema of `cold` is not. */
async function openProducerWithColdTopic(t, options) {
  const [cold, warm] = await Promise.all([createTopic('cold'), createTopic('warm')])
  const proxy = await startRegistryProxy(t)
  const schemas = { [cold]: '"string"', [warm]: '"int"' }
  const { registry } = createClientOptions({ url: proxy.url, schemas, timeout: 0 })
  await registry.preload({ topic: warm })
  const producer = openProducer(t, { registry, ...options })
  return { cold, warm, proxy, producer }
}

test('a tombstone does not overtake a send that waits for the schema of another topic', async (t) => {
  const partitionedValues = []
  const partitioner = ({ value }) => partitionedValues.push(value) && 0
  const { cold, warm, producer } = await openProducerWithColdTopic(t, { partitioner })
  const send = (...messages) => producer.send({ messages })
  await Promise.all([send({ topic: cold, value: 'a' }, { topic: warm, value: 1 }), send({ topic: warm, value: null })])
  assert.deepEqual(partitionedValues, ['a', 1, null])
})

test('a send that waited for its schema does not outlive its aborted transaction', async (t) => {
  const { cold, warm, proxy, producer } = await openProducerWithColdTopic(t, {
    idempotent: true,
    transactionalId: createUniqueName('transaction'),
  })
  const { promise: aborted, resolve } = Promise.withResolvers()
  proxy.intercept = () => aborted
  const transaction = await producer.beginTransaction()
  await transaction.send({ messages: [{ topic: warm, value: 1 }] })
  const late = transaction.send({ messages: [{ topic: cold, value: 'a' }] })
  await transaction.abort()
  resolve()
  await assert.rejects(late, /transaction ended/)
})
