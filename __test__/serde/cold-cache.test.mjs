// A call that waits for a schema encodes the same bytes as a call that does not.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Producer } from '@platformatic/kafka'
import { ConfluentSchemaRegistry } from 'schemawire'
import { SchemaRegistry } from 'schemawire/kafkajs'
import { SchemaRegistrySerializer } from 'schemawire/outbox'
import { CONNECTION_ARN, startPublisher } from '../support/eventbridge.mjs'
import { getUnusedUrl } from '../support/http.mjs'
import { createIdFrame, createMockUrl, createRecordSchema, seedSchema } from '../support/registries.mjs'

const COUNTER = createRecordSchema('Counter', { n: 'int' })

/** Each creates a function that encodes one value for the topic `counts`, whose schema has id 1. */
const ENCODERS = {
  'encode by id': (registry) => (value) => registry.encode(1, value),
  'encode by subject': (registry) => (value) => registry.encode({ subject: 'counts-value' }, value),
  'encode by topic': (registry) => (value) => registry.encode({ topic: 'counts' }, value),
  encodeBatch: (registry) => async (value) => (await registry.encodeBatch(1, [value]))[0],
  'encodeBatch with a subject callback': (_, url) => {
    const registry = new ConfluentSchemaRegistry({ url, subject: (topic) => `${topic}-value` })
    return async (value) => (await registry.encodeBatch({ topic: 'counts' }, [null, value, value]))[2]
  },
  encodeMessage: (registry) => async (value) => (await registry.encodeMessage(1, value)).value,
  'the KafkaJS-compatible class': (_, host) => {
    const registry = new SchemaRegistry({ host })
    return (value) => registry.encode(1, value)
  },
  'the outbox serializer': (registry) => {
    const serializer = new SchemaRegistrySerializer({ registry })
    return (payload) => serializer.serialize({ topic: 'counts', payload })
  },
}

async function createRegistry(schema, options) {
  const url = createMockUrl()
  await seedSchema(url, 'counts-value', schema)
  return { url, registry: new ConfluentSchemaRegistry({ url, ...options }) }
}

/** Calls `action` with one object whose `n` is set to 1, 2 and 3, without waiting between the calls. */
function callWithReusedObject(action) {
  const value = {}
  return Promise.all([1, 2, 3].map((n) => action(Object.assign(value, { n }))))
}

for (const [name, createEncoder] of Object.entries(ENCODERS)) {
  test(`${name} encodes a reused object as it was at each call`, async () => {
    const { url, registry } = await createRegistry(COUNTER)
    const frames = await callWithReusedObject(createEncoder(registry, url))
    assert.deepEqual(frames, [createIdFrame(1, '02'), createIdFrame(1, '04'), createIdFrame(1, '06')])
  })
}

test('EventBridge publishes a reused object as it was at each call', async (t) => {
  const { registry } = await createRegistry(COUNTER)
  const link = { registry, registryUri: 'https://registry.example.test', connectionArn: CONNECTION_ARN }
  const { bus, publisher } = await startPublisher(t, link)
  await callWithReusedObject((value) => publisher.publish([{ target: { topic: 'counts' }, value, eventGroupId: 'g' }]))
  assert.deepEqual(
    bus.accepted.map(({ Data }) => Buffer.from(Data)),
    [createIdFrame(1, '02'), createIdFrame(1, '04'), createIdFrame(1, '06')],
  )
})

test('validate checks the value as it was at the call', async () => {
  const { registry } = await createRegistry(COUNTER)
  const value = { n: 'one' }
  const validation = registry.validate(1, value)
  value.n = 1
  assert.equal((await validation).length, 1)
})

test('the target and the forwarded headers are read at the call', async () => {
  const { registry } = await createRegistry(COUNTER)
  const [target, headers] = [{ topic: 'counts' }, { source: 'first' }]
  const encoding = registry.encodeMessage(target, { n: 1 }, headers)
  target.topic = 'other'
  headers.source = 'second'
  assert.deepEqual(await encoding, { value: createIdFrame(1, '02'), headers: { source: 'first' } })
})

class PrivateCounter {
  #n = 1
  label = 'counter'
  get n() {
    return this.#n
  }
  increment() {
    this.#n++
  }
}

class JsonCounter {
  #n = 1
  toJSON() {
    return { n: this.#n }
  }
  increment() {
    this.#n++
  }
}

class Money {
  #cents
  constructor(cents) {
    this.#cents = cents
  }
  get negated() {
    return new Money(-this.#cents)
  }
  static getCents(money) {
    return money.#cents
  }
}

const MUTATIONS = [
  {
    name: 'nested arrays, maps, bytes and dates',
    schema: createRecordSchema('Order', {
      lines: { type: 'array', items: COUNTER },
      tags: { type: 'map', values: 'int' },
      body: 'bytes',
      at: { type: 'long', logicalType: 'timestamp-millis' },
    }),
    createValue: () => ({ lines: [{ n: 1 }], tags: { a: 1 }, body: Buffer.of(1), at: new Date(1000) }),
    mutateValue(value) {
      value.lines[0].n = 2
      value.lines.push({ n: 3 })
      value.tags.b = 2
      value.body.fill(2)
      value.at.setTime(2000)
    },
  },
  {
    name: 'a deleted and an added property',
    schema: { type: 'JSON', schema: { type: 'object' } },
    createValue: () => ({ first: 1 }),
    mutateValue(value) {
      delete value.first
      value.second = 2
    },
  },
  {
    name: 'a getter of private state',
    schema: COUNTER,
    options: { strict: false },
    createValue: () => new PrivateCounter(),
    mutateValue: (value) => value.increment(),
  },
  {
    name: 'toJSON of private state',
    schema: { type: 'JSON', schema: { type: 'object' } },
    createValue: () => ({ counter: new JsonCounter() }),
    mutateValue: (value) => value.counter.increment(),
  },
  {
    name: 'the sibling of an instance that a converter reads',
    schema: createRecordSchema('Price', { n: 'int', amount: { type: 'int', logicalType: 'money' } }),
    options: { logicalTypes: { money: { encode: Money.getCents, decode: (cents) => new Money(cents) } } },
    createValue: () => ({ n: 1, amount: new Money(5) }),
    mutateValue: (value) => value.n++,
  },
]

for (const { name, schema, options, createValue, mutateValue } of MUTATIONS) {
  test(`a mutation of ${name} after a cold call does not change its frame`, async () => {
    const { registry } = await createRegistry(schema, options)
    const value = createValue()
    const coldEncoding = registry.encode(1, value)
    mutateValue(value)
    assert.deepEqual(await coldEncoding, registry.encodeSync(1, createValue()))
    assert.notDeepEqual(await coldEncoding, registry.encodeSync(1, value))
  })
}

test('a cyclic value and a throwing getter fail on a cold cache as on a warm one', async () => {
  const cyclic = {}
  cyclic.next = cyclic
  const throwing = {
    get next() {
      throw new RangeError('from the getter')
    },
  }
  for (const value of [cyclic, throwing]) {
    const { registry } = await createRegistry(createRecordSchema('Node', { next: ['null', 'Node'] }))
    const getError = () => registry.encode(1, value).then(assert.fail, ({ name, message }) => ({ name, message }))
    assert.deepEqual(await getError(), await getError())
  }
})

test('a @platformatic/kafka send writes a reused Map of headers as it was at each call', async (t) => {
  const { registry } = await createRegistry(COUNTER)
  const sequenceNumbers = []
  // The client serializes a send before it connects. The error of the value's serializer then ends the send.
  const serializers = {
    ...registry.getSerializers(),
    headerValue: (data) => sequenceNumbers.push(data) && Buffer.from(data),
    value: () => assert.fail(),
  }
  const bootstrapBrokers = [new URL(await getUnusedUrl(t)).host]
  const { beforeSerialization } = registry
  const producer = new Producer({ clientId: 'test', bootstrapBrokers, beforeSerialization, serializers })
  t.after(() => producer.close())
  const headers = new Map()
  const sendMessage = (sequenceNumber) =>
    producer.send({
      messages: [{ topic: 'counts', value: { n: 1 }, headers: headers.set('sequence', sequenceNumber) }],
    })
  await Promise.allSettled(['1', '2', '3'].map(sendMessage))
  assert.deepEqual(sequenceNumbers, ['1', '2', '3'])
})
