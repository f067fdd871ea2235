import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry, SchemaNotLoadedError } from 'schemawire'
import { SchemaRegistrySerializer } from 'schemawire/outbox'
import { consumeRecords, produceRecords } from '../support/hooks.mjs'
import {
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
  waitUntil,
} from '../support/registries.mjs'

const ORDER = createRecordSchema('shop.Order', { a: 'int' })
const ORDER_2 = { ...ORDER, fields: [...ORDER.fields, { name: 'b', type: 'int', default: 0 }] }
const PROTO = {
  type: 'PROTOBUF',
  schema: 'syntax = "proto3"; package p; message A { int32 x = 1; } message B { int32 y = 1; }',
}
const readSchemaId = (bytes) => bytes.readInt32BE(1)
const createRegistry = (options) => new ConfluentSchemaRegistry({ url: createMockUrl(), ...options })

test('a local schema is registered once, on first use, and the config is not accessed', async (t) => {
  const proxy = await startRegistryProxy(t)
  const registry = new ConfluentSchemaRegistry({
    url: proxy.url,
    schemas: { orders: ORDER },
    keySchemas: { orders: 'string' },
    normalize: true,
  })
  assert.deepEqual(proxy.requests, [])
  const encoded = await Promise.all(Array.from({ length: 50 }, () => registry.encode({ topic: 'orders' }, { a: 1 })))
  assert.deepEqual(encoded, Array(50).fill(createIdFrame(1, '02')))
  const [written] = await produceRecords(registry, [{ topic: 'orders', key: 'k', value: { a: 1 } }])
  assert.deepEqual([written.key, written.value], [createIdFrame(2, '026b'), createIdFrame(1, '02')])
  assert.deepEqual(
    proxy.requests.filter((line) => !/^GET \/(associations|contexts)/.test(line)),
    ['POST /subjects/orders-value/versions?normalize=true', 'POST /subjects/orders-key/versions?normalize=true'],
  )
})

test('each strategy names its subject', async () => {
  const cases = [
    ['TopicNameStrategy', ORDER, 't-value'],
    ['RecordNameStrategy', ORDER, 'shop.Order'],
    ['TopicRecordNameStrategy', ORDER, 't-shop.Order'],
    ['RecordNameStrategy', PROTO, 'p.A'],
    ['TopicRecordNameStrategy', { type: 'JSON', schema: { title: 'Event' } }, 't-Event'],
  ]
  for (const [subjectStrategy, schema, subject] of cases) {
    const registry = createRegistry({ subjectStrategy, schemas: { t: schema } })
    await registry.preload({ topic: 't' })
    assert.deepEqual(await registry.client.listSubjects(), [subject])
  }
  await assert.rejects(
    createRegistry({ subjectStrategy: 'RecordNameStrategy', schemas: { t: 'string' } }).encode({ topic: 't' }, ''),
    /needs a record name for topic 't'/,
  )
})

test('under a record strategy, a Protobuf message uses the subject of its own name', async () => {
  const registry = createRegistry({ subjectStrategy: 'RecordNameStrategy', schemas: { t: PROTO } })
  assert.deepEqual(await registry.encode({ topic: 't', messageType: 'B' }, { y: 5 }), createIdFrame(1, '02020805'))
  await produceRecords(registry, [{ topic: 't', value: { y: 5 }, metadata: { messageTypes: { value: 'p.B' } } }])
  assert.deepEqual(await registry.client.listSubjects(), ['p.B'])

  const named = createRegistry({
    subjectStrategy: 'RecordNameStrategy',
    schemas: { t: PROTO },
    recordName: () => 'p.B',
  })
  assert.deepEqual(await named.encode({ topic: 't' }, { y: 5 }), createIdFrame(1, '02020805'))
})

test('two record types on one topic get their own ids', async () => {
  const url = createMockUrl()
  const ids = {
    Paid: await seedSchema(url, 'events-Paid', createRecordSchema('Paid', { cents: 'int' })),
    Lost: await seedSchema(url, 'events-Lost', createRecordSchema('Lost', {})),
  }
  const values = [{ cents: 1 }, {}, null, { cents: 2 }]
  const expected = [createIdFrame(ids.Paid, '02'), createIdFrame(ids.Lost), null, createIdFrame(ids.Paid, '04')]
  const name = ({ value }) => ('cents' in value ? 'Paid' : 'Lost')
  for (const options of [
    { subjectStrategy: 'TopicRecordNameStrategy', recordName: name },
    { subject: (topic, _, message) => `${topic}-${name(message)}` },
  ]) {
    const registry = new ConfluentSchemaRegistry({ url, ...options })
    assert.deepEqual(await registry.encodeBatch({ topic: 'events' }, values), expected)
    assert.deepEqual(
      (
        await produceRecords(
          registry,
          values.map((value) => ({ topic: 'events', value })),
        )
      ).map(({ value }) => value),
      expected,
    )
    await assert.rejects(registry.encodeBatch({ topic: 'events' }, [{}, { cents: '' }]), { index: 1 })
    assert.equal(registry.stats().requests, 2)
  }
})

test("with autoRegister off, the subject's latest version is used", async () => {
  const url = createMockUrl()
  const registry = new ConfluentSchemaRegistry({ url, schemas: { t: ORDER, none: ORDER }, autoRegister: false })
  const id = await seedSchema(url, 't-value', ORDER_2)
  assert.deepEqual(await registry.encode({ topic: 't' }, { a: 1 }), createIdFrame(id, '0200'))
  await assert.rejects(registry.encode({ topic: 'none' }, { a: 1 }), { status: 404 })
  assert.deepEqual(await registry.client.listSubjects(), ['t-value'])
})

test('once a subject option is given, a value goes out unframed only if unframed.value allows it', async () => {
  const url = createMockUrl()
  const id = await seedSchema(url, 'known-value', ORDER)
  const messages = [
    { topic: 'known', key: 'k', value: { a: 1 } },
    { topic: 'other', value: 'plain' },
  ]
  const written = async (options) =>
    (await produceRecords(new ConfluentSchemaRegistry({ url, ...options }), messages)).map(({ value }) => value)
  assert.deepEqual(await written({}), [createIdFrame(id, '02'), Buffer.from('"plain"')])
  for (const options of [{ schemas: {} }, { autoRegister: false }, { subjectStrategy: 'TopicNameStrategy' }]) {
    await assert.rejects(written(options), { status: 404 })
    assert.deepEqual(await written({ ...options, unframed: { value: 'string' } }), [
      createIdFrame(id, '02'),
      Buffer.from('plain'),
    ])
  }
})

test('the latest version is refreshed in the background, and kept if that fails', async (t) => {
  const proxy = await startRegistryProxy(t)
  const first = await seedSchema(proxy.direct, 't-value', ORDER)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, cache: { ttl: 10 }, retries: 0 })
  const getCurrentId = () => readSchemaId(registry.encodeSync({ topic: 't' }, { a: 1 }))
  await registry.preload({ topic: 't' }, { subject: 't-value', version: 1 })

  proxy.intercept = () => ({ status: 503 })
  const second = await seedSchema(proxy.direct, 't-value', ORDER_2)
  await waitUntil(() => {
    assert.equal(getCurrentId(), first)
    return registry.stats().failures > 1
  })
  proxy.intercept = undefined
  await waitUntil(() => getCurrentId() === second)
  assert.equal(readSchemaId(registry.encodeSync({ subject: 't-value', version: 1 }, { a: 1 })), first)
})

test('within the TTL no request is made, and a registration takes effect immediately', async () => {
  const registry = createRegistry()
  await assert.rejects(registry.encode({ subject: 's' }, { a: 1 }), { status: 404 })
  for (const schema of [ORDER, ORDER_2]) {
    const { id } = await registry.register(schema, { subject: 's' })
    const { requests } = registry.stats()
    assert.equal(readSchemaId(await registry.encode({ subject: 's' }, { a: 1 })), id)
    assert.equal(registry.stats().requests, requests)
  }
})

test('a registration that failed is retried on the next call', async (t) => {
  const proxy = await startRegistryProxy(t)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, schemas: { t: ORDER }, retries: 0 })
  proxy.intercept = () => ({ status: 503 })
  await assert.rejects(registry.encode({ topic: 't' }, { a: 1 }), { canRetry: true })
  proxy.intercept = undefined
  assert.deepEqual(await registry.encode({ topic: 't' }, { a: 1 }), createIdFrame(1, '02'))
})

test('the same id in two contexts names two schemas', async () => {
  const url = createMockUrl()
  const ids = [await seedSchema(url, 'plain-value', 'int'), await seedSchema(url, ':.team:ours-value', ORDER)]
  assert.deepEqual(ids, [1, 1])
  const subject = (topic) => (topic === 'ours' ? ':.team:ours-value' : `${topic}-value`)
  const writer = new ConfluentSchemaRegistry({ url, subject })
  const records = await produceRecords(writer, [
    { topic: 'ours', value: { a: 1 } },
    { topic: 'plain', value: 1 },
  ])
  for (const reader of [writer, new ConfluentSchemaRegistry({ url, subject })]) {
    assert.deepEqual(
      (await consumeRecords(reader, records)).map(({ value }) => value),
      [{ a: 1 }, 1],
    )
    assert.deepEqual(
      [
        await reader.decode(records[0].value, { topic: 'ours' }),
        await reader.decode(records[1].value, { topic: 'plain' }),
      ],
      [{ a: 1 }, 1],
    )
  }
})

test('above cache.max, recently used and preloaded schemas are not evicted', async () => {
  const url = createMockUrl()
  const registry = new ConfluentSchemaRegistry({ url, cache: { max: 3 } })
  const ids = []
  for (let n = 0; n < 20; n++) ids.push(await seedSchema(url, `t${n}-value`, createRecordSchema(`R${n}`, {})))
  await registry.preload(ids[0], { topic: 't1' })
  await registry.encode(ids[2], {})
  for (let n = 3; n < 20; n++) {
    registry.encodeSync(ids[2], {})
    await registry.encode({ topic: `t${n}` }, {})
  }
  for (const target of [ids[0], ids[1], { topic: 't1' }, ids[2], { topic: 't19' }]) registry.encodeSync(target, {})
  for (const target of [ids[3], { topic: 't3' }])
    assert.throws(() => registry.encodeSync(target, {}), SchemaNotLoadedError)
  assert.deepEqual(await registry.encode({ topic: 't3' }, {}), createIdFrame(ids[3]))
  assert.equal(registry.stats().cachedSchemas, 5)
})

test('the outbox serializer accepts payloads from a JSON column', async () => {
  const host = createMockUrl()
  const schema = createRecordSchema('Paid', { at: { type: 'long', logicalType: 'timestamp-millis' }, cents: 'long' })
  const serializer = new SchemaRegistrySerializer({
    host,
    schemas: { payments: { type: 'AVRO', schema } },
    keySchemas: { payments: 'string' },
  })
  const row = { topic: 'payments', key: 'k', payload: { at: new Date(1000).toISOString(), cents: '9007199254740993' } }
  const reader = new ConfluentSchemaRegistry({ url: host })
  assert.deepEqual(await reader.decode(await serializer.serialize(row)), { at: 1000, cents: 9007199254740993n })
  assert.equal(await reader.decode(await serializer.serializeKey(row)), 'k')
  assert.equal(await serializer.serializeKey({ ...row, key: null }), null)
  assert.equal(await serializer.serialize({ ...row, payload: null }), null)
  assert.equal(serializer.contentType, 'application/vnd.confluent.avro')
})

test('the outbox serializer shares a registry, and caches by subject', async () => {
  const registry = createRegistry({ subjectStrategy: 'RecordNameStrategy' })
  const paid = await registry.register(createRecordSchema('Paid', {}))
  const lost = await registry.register(createRecordSchema('Lost', {}))
  const serializer = new SchemaRegistrySerializer({
    registry,
    recordName: (row) => row.aggregateType,
    contentType: 'avro/binary',
  })
  for (const [aggregateType, { id }] of [
    ['Paid', paid],
    ['Lost', lost],
    ['Paid', paid],
  ]) {
    assert.deepEqual(await serializer.serialize({ topic: 'events', aggregateType, payload: {} }), createIdFrame(id))
  }
  assert.equal(serializer.contentType, 'avro/binary')

  const invalidOptions = [
    [{}, /'host' or 'registry'/],
    [{ registry: {} }, /'registry' must be/],
    [{ registry, auth: {} }, /'auth'/],
    [{ host: createMockUrl(), schema: {} }, /'schema'/],
  ]
  for (const [options, message] of invalidOptions) assert.throws(() => new SchemaRegistrySerializer(options), message)
})

test("a local schema's rule fails encoding if the registry drops rules", async (t) => {
  const proxy = await startRegistryProxy(t)
  proxy.intercept = () => ({ body: { id: 1, schema: JSON.stringify(ORDER) } })
  const ruleSet = { domainRules: [{ name: 'hideSsn', type: 'ENCRYPT', mode: 'WRITEREAD' }] }
  for (const autoRegister of [true, false]) {
    const schemas = { t: { schema: ORDER, ruleSet } }
    const registry = new ConfluentSchemaRegistry({ url: proxy.url, schemas, autoRegister })
    await assert.rejects(registry.encode({ topic: 't' }, { a: 1 }), { code: 'SCHEMAWIRE_UNSUPPORTED_RULE' })
  }
})

test('a list that is emptied while its schema loads is still encoded completely', async () => {
  for (const subject of [undefined, () => 's']) {
    const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), schemas: { t: ORDER }, subject })
    const values = [{ a: 1 }, { a: 2 }]
    const encoding = registry.encodeBatch({ topic: 't' }, values)
    values.length = 0
    assert.deepEqual(await encoding, [createIdFrame(1, '02'), createIdFrame(1, '04')])
  }
})

test('recordName may name a Protobuf message without its package', async () => {
  const schema =
    'syntax = "proto3"; package acme; message Charge { int32 cents = 1; } message Refund { int32 cents = 2; }'
  const registry = new ConfluentSchemaRegistry({
    url: createMockUrl(),
    schemas: { events: { type: 'PROTOBUF', schema } },
    subjectStrategy: 'TopicRecordNameStrategy',
    recordName: () => 'Refund',
  })
  assert.equal((await registry.encode({ topic: 'events' }, { cents: 5 })).toString('hex', 5), '02021005')
})
