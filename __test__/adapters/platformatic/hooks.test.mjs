import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry, DecodeError, NetworkError, SchemaNotLoadedError } from 'schemawire'
import { consumeRecords, getHeadersByName, produceRecords } from '../../support/hooks.mjs'
import { sendResponse, startHttpServer } from '../../support/http.mjs'
import {
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
  waitUntil,
} from '../../support/registries.mjs'

const R = createRecordSchema('R', { a: 'int' })
const fromText = (value) => Buffer.from(value)
const fromHex = (value) => Buffer.from(value, 'hex')
const getValues = (messages) => messages.map((message) => message.value)

async function setUpRegistry(options = {}, schema = R) {
  const url = createMockUrl()
  const id = await seedSchema(url, 'topic-value', schema)
  return { url, id, registry: new ConfluentSchemaRegistry({ url, unknownIdTimeout: 0, ...options }) }
}

test('metadata selects the schemas of keys and values, and a consumer receives their ids and sizes', async () => {
  const { registry, url, id } = await setUpRegistry()
  const key = await seedSchema(url, 'topic-key', 'string')
  const message = Object.freeze({
    topic: 'topic',
    key: 'k',
    value: { a: 1 },
    metadata: { schemas: { key, value: id } },
  })
  const [written] = await produceRecords(registry, [message])
  assert.deepEqual([written.key, written.value], [createIdFrame(key, '026b'), createIdFrame(id, '02')])
  const [read] = await consumeRecords(new ConfluentSchemaRegistry({ url }), [written])
  assert.deepEqual([read.key, read.value], ['k', { a: 1 }])
  assert.deepEqual(read.metadata, { schemas: { key, value: id }, lengths: { key: 7, value: 6 } })
})

test('a hook calls back synchronously when its schema is loaded, and does not modify the message', async () => {
  const { registry, id } = await setUpRegistry()
  await registry.preload(id)
  const { beforeSerialization, beforeDeserialization } = registry
  const message = { topic: 'topic', value: { a: 1 }, metadata: { schemas: { value: id } } }
  const before = structuredClone(message)
  const calls = []
  beforeSerialization(message.value, 'value', message, (error) => calls.push(error))
  beforeDeserialization(createIdFrame(id, '02'), 'value', { topic: 'topic', headers: [] }, (error) => calls.push(error))
  assert.deepEqual(calls, [null, null])
  assert.deepEqual(message, before)
})

test('the codecs work without the hooks once a schema is loaded', async () => {
  const { registry, id } = await setUpRegistry()
  const message = { topic: 'topic', metadata: { schemas: { value: id } } }
  assert.throws(() => registry.getSerializers().value({ a: 1 }, new Map(), message), SchemaNotLoadedError)
  assert.throws(() => registry.getDeserializers().value(createIdFrame(id, '02')), SchemaNotLoadedError)
  await registry.preload(id)
  assert.deepEqual(registry.getDeserializers().value(registry.getSerializers().value({ a: 1 }, new Map(), message)), {
    a: 1,
  })
})

test('with no schema, Buffers are unchanged, string keys and headers are text, and other payloads are JSON', async () => {
  const { registry } = await setUpRegistry()
  const records = await produceRecords(registry, [
    { topic: 't', key: 'k', value: { big: 2n ** 60n }, headers: { source: 'api', count: 2, none: null } },
    { topic: 't', key: { id: 1 }, value: 'text' },
    { topic: 't', key: fromHex('ff00'), value: fromText('[1]') },
  ])
  assert.deepEqual(
    records.map(({ key, value }) => [key, value]),
    [
      [fromText('k'), fromText('{"big":1152921504606846976}')],
      [fromText('{"id":1}'), fromText('"text"')],
      [fromHex('ff00'), fromText('[1]')],
    ],
  )
  assert.deepEqual(getHeadersByName(records[0]), { source: fromText('api'), count: fromText('2'), none: null })

  const read = await consumeRecords(registry, records)
  assert.deepEqual(
    read.map(({ key, value }) => [key, value]),
    [
      ['k', { big: 2n ** 60n }],
      ['{"id":1}', 'text'],
      [fromHex('ff00'), [1]],
    ],
  )
  assert.deepEqual(
    [...read[0].headers],
    [
      ['source', 'api'],
      ['count', '2'],
      ['none', null],
    ],
  )
  assert.equal(read[0].metadata.schemas, undefined)
})

test('the unframed option sets the format of each payload type', async () => {
  const reversed = {
    encode: (value) => fromText(value).reverse(),
    decode: (bytes) => fromText(bytes).reverse().toString(),
  }
  const { registry } = await setUpRegistry({
    unframed: { key: 'json', value: 'string', headerKey: reversed, headerValue: 'bytes' },
  })
  const records = await produceRecords(registry, [
    { topic: 't', key: 'k', value: 'né', headers: { ab: fromText('x') } },
  ])
  assert.deepEqual(
    [records[0].key, records[0].value, getHeadersByName(records[0])],
    [fromText('"k"'), fromText('né'), { ba: fromText('x') }],
  )
  const [read, invalid] = await consumeRecords(registry, [...records, { value: fromHex('ff') }])
  assert.deepEqual([read.key, read.value, [...read.headers]], ['k', 'né', [['ab', fromText('x')]]])
  assert.match(invalid.error.message, /not UTF-8/)
  await assert.rejects(produceRecords(registry, [{ topic: 't', value: { a: 1 } }]), /unframed.value is 'string'/)
})

test('a missing key is a Kafka null, so that messages spread over partitions', async () => {
  const { registry, id } = await setUpRegistry()
  const metadata = { schemas: { key: 99, value: id } }
  const records = await produceRecords(registry, [
    { topic: 't', value: { a: 1 }, metadata },
    { topic: 't', key: null, value: null, metadata },
  ])
  assert.deepEqual(
    records.map(({ key, value }) => [key, value]),
    [
      [null, createIdFrame(id, '02')],
      [null, null],
    ],
  )
})

test('nulls, short values and text headers need no request', async () => {
  const { registry } = await setUpRegistry()
  const [tombstone, short, number, empty] = await consumeRecords(registry, [
    {
      headers: [
        [fromText('source'), fromText('api')],
        [fromText('é'), fromText('a\tb\n')],
        [fromText('empty'), fromText('')],
      ],
    },
    { value: fromHex('0000') },
    { key: fromText(''), value: fromText('7') },
    { value: fromText('') },
  ])
  assert.deepEqual([tombstone.key, tombstone.value, tombstone.metadata], [null, null, undefined])
  assert.deepEqual(
    [...tombstone.headers],
    [
      ['source', 'api'],
      ['é', 'a\tb\n'],
      ['empty', ''],
    ],
  )
  assert.match(short.error.message, /too short/)
  assert.deepEqual([number.key, number.value, number.metadata], ['', 7, { lengths: { key: 0, value: 1 } }])
  assert.match(empty.error.message, /empty/)
  assert.equal(registry.stats().requests, 0)
})

test('a bad record does not affect other records, and its error contains no payload bytes', async () => {
  const { registry, id } = await setUpRegistry()
  const bad = [
    fromText('secret text'),
    fromHex('0700000001'),
    fromHex(`0300${'11'.repeat(17)}`),
    createIdFrame(id),
    createIdFrame(99, '02'),
  ]
  const read = await consumeRecords(
    registry,
    [createIdFrame(id, '02'), ...bad, createIdFrame(id, '04')].map((value) => ({ value })),
  )
  assert.deepEqual([read[0].value, read[6].value], [{ a: 1 }, { a: 2 }])
  assert.ok(read[1].error instanceof DecodeError)
  assert.doesNotMatch(`${read[1].error.message} ${read[1].error.cause?.message}`, /secret/)
  assert.match(read[2].error.message, /magic byte 7/)
  assert.match(read[3].error.message, /Glue/)
  assert.equal(read[4].error.schemaId, id)
  assert.equal(read[5].error.status, 404)
  assert.deepEqual(read[5].metadata, { schemas: { value: 99 }, lengths: { value: 6 } })
})

test("Java's 8-byte keys and a timestamp in a header are bytes, with no request", async () => {
  const { registry } = await setUpRegistry()
  const timestamp = fromHex('0000018f3c2a1b00')
  const [read] = await consumeRecords(registry, [
    { key: fromHex('000000000000002a'), headers: [[fromText('original-timestamp'), timestamp]] },
  ])
  assert.deepEqual([read.key, read.headers.get('original-timestamp')], [fromHex('000000000000002a'), timestamp])
  assert.equal(registry.stats().requests, 0)
})

test('a binary key that starts like a frame is delivered as bytes', async () => {
  const { registry, url, id } = await setUpRegistry()
  const keys = [createIdFrame(99, 'aabbcc'), createIdFrame(99, 'dd'), createIdFrame(id, 'aabbcc')].map((key) => ({
    key,
  }))
  const [unknown, again, known] = await consumeRecords(registry, keys)
  assert.deepEqual([unknown.key, unknown.metadata], [keys[0].key, { lengths: { key: 8 } }])
  assert.deepEqual([again.key, again.metadata], [keys[1].key, { lengths: { key: 6 } }])
  assert.deepEqual([known.key, known.metadata], [keys[2].key, { lengths: { key: 8 } }])

  const valuesOnly = new ConfluentSchemaRegistry({ url, framed: ['value'] })
  assert.deepEqual(
    (await consumeRecords(valuesOnly, keys)).map(({ key }) => key),
    keys.map(({ key }) => key),
  )
  assert.equal(valuesOnly.stats().requests, 0)
})

test('headers are written with a schema on request, and read as frames only when listed', async () => {
  const { registry, url, id } = await setUpRegistry({ schemaIdIn: 'headers' })
  const metadata = { schemas: { value: id, headerValue: id } }
  const records = await produceRecords(registry, [{ topic: 't', value: { a: 1 }, headers: { h: { a: 2 } }, metadata }])
  assert.deepEqual(getHeadersByName(records[0]).h, createIdFrame(id, '04'))
  assert.deepEqual((await consumeRecords(registry, records))[0].headers.get('h'), createIdFrame(id, '04'))

  const [read] = await consumeRecords(new ConfluentSchemaRegistry({ url, framed: ['value', 'headerValue'] }), records)
  assert.deepEqual(
    [read.value, Object.fromEntries(read.headers)],
    [{ a: 1 }, { ...getHeadersByName(records[0]), h: { a: 2 } }],
  )
})

test('an invalid payload fails the send, and the error names its payload type', async () => {
  const { registry, id } = await setUpRegistry()
  const send = (message) => produceRecords(registry, [{ topic: 't', value: null, ...message }])
  await assert.rejects(send({ value: fromText('raw'), metadata: { schemas: { value: id } } }), {
    name: 'SchemaValidationError',
    payloadType: 'value',
  })
  await assert.rejects(send({ key: { a: '' }, metadata: { schemas: { key: id } } }), {
    payloadType: 'key',
    phase: 'serialization',
  })
  await assert.rejects(send({ value: {}, metadata: { schemas: { value: 99 } } }), { status: 404 })
  await assert.rejects(send({ value: {}, metadata: { schemas: { value: 0 } } }), /Invalid schema id 0/)
})

test('metadata names the Protobuf message in both directions', async () => {
  const schema = {
    type: 'PROTOBUF',
    schema: 'syntax = "proto3"; package p; message A { int32 x = 1; } message B { int32 y = 1; }',
  }
  const { registry, url, id } = await setUpRegistry({ framed: ['key', 'value'] }, schema)
  const metadata = { schemas: { key: id, value: id }, messageTypes: { value: 'p.B' } }
  const records = await produceRecords(registry, [{ topic: 't', key: { x: 1 }, value: { y: 5 }, metadata }])
  const [read] = await consumeRecords(registry, records)
  assert.deepEqual(
    [read.key, read.value, read.metadata.messageTypes],
    [{ x: 1 }, { y: 5 }, { key: 'p.A', value: 'p.B' }],
  )
  assert.deepEqual((await produceRecords(registry, [read]))[0].value, records[0].value)

  const mapped = new ConfluentSchemaRegistry({ url, protobufTypeMapper: (_id, _payloadType, { topic }) => topic })
  const fetched = [
    { topic: 'p.B', value: createIdFrame(id, '0805') },
    { topic: 'other', value: createIdFrame(id, '000805') },
    { topic: 'other', value: createIdFrame(id, '0805') },
  ]
  const [bare, indexed, unnamed] = await consumeRecords(mapped, fetched)
  assert.deepEqual([bare.value, indexed.value], [{ y: 5 }, { x: 5 }])
  assert.match(unnamed.error.message, /message type other/)
})

test('a send or a fetch keeps its schemas when the cache evicts them', async () => {
  const { registry, url } = await setUpRegistry({ cache: { max: 1 } })
  const messages = []
  for (let n = 0; n < 6; n++) {
    const value = await seedSchema(url, `s${n}`, createRecordSchema('R', { [`f${n}`]: 'int' }))
    messages.push({
      topic: 't',
      value: { [`f${n}`]: n },
      headers: { h: { [`f${n}`]: n } },
      metadata: { schemas: { value, headerValue: value } },
    })
  }
  const records = await produceRecords(registry, messages)
  const reader = new ConfluentSchemaRegistry({ url, cache: { max: 1 }, framed: ['value', 'headerValue'] })
  const read = await consumeRecords(reader, records)
  assert.deepEqual(getValues(read), getValues(messages))
  assert.deepEqual(
    read.map(({ headers }) => headers.get('h')),
    getValues(messages),
  )
  assert.equal(reader.stats().cachedSchemas, 1)
})

test('1,000 messages with an unknown id make one request, and are read once it exists', async (t) => {
  const proxy = await startRegistryProxy(t)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, unknownIdTimeout: 0 })
  const read = await consumeRecords(registry, Array(1000).fill({ value: createIdFrame(1, '02') }))
  assert.ok(read.every(({ error }) => error.status === 404 && !error.canRetry))
  assert.equal(proxy.requests.filter((request) => request.includes('/schemas/ids/')).length, 1)
  assert.equal(await seedSchema(proxy.direct, 's', R), 1)
  await waitUntil(async () => (await consumeRecords(registry, [{ value: createIdFrame(1, '02') }]))[0].value?.a === 1)
})

test('a consumer holds its records through an outage, and loses none', async (t) => {
  const proxy = await startRegistryProxy(t)
  const id = await seedSchema(proxy.direct, 's', R)
  const other = await seedSchema(proxy.direct, 'other', 'int')
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, retryDelay: 1, framed: ['key', 'value'] })
  await consumeRecords(registry, [{ value: createIdFrame(other, '02') }])
  proxy.intercept = () => (proxy.requests.length % 2 ? 'drop' : { status: 503 })
  const fetches = Promise.all(
    [1, 2].map(() => consumeRecords(registry, [{ value: createIdFrame(id, '02') }, { key: createIdFrame(id, '04') }])),
  )
  await waitUntil(() => proxy.requests.length > 10)
  assert.deepEqual(getValues(await consumeRecords(registry, [{ value: createIdFrame(other, '02') }])), [1])
  proxy.intercept = undefined
  for (const [first, second] of await fetches) assert.deepEqual([first.value, second.key], [{ a: 1 }, { a: 2 }])
})

test('after outageTimeout, each held record gets a retriable error', async (t) => {
  const proxy = await startRegistryProxy(t)
  proxy.intercept = () => 'drop'
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, retries: 0, outageTimeout: 150 })
  const read = await consumeRecords(registry, [
    ...Array(500).fill({ value: createIdFrame(1, '02') }),
    { key: createIdFrame(2, '02') },
  ])
  assert.ok(read.every(({ error }) => error instanceof NetworkError && error.canRetry && error.status === undefined))
  assert.ok(proxy.requests.length > 2 && proxy.requests.length < 10, `${proxy.requests.length} requests`)
})

test('setting retries disables holding, and close ends a hold', async (t) => {
  const proxy = await startRegistryProxy(t)
  proxy.intercept = () => ({ status: 503 })
  const [read] = await consumeRecords(new ConfluentSchemaRegistry({ url: proxy.url, retries: 1, retryDelay: 0 }), [
    { value: createIdFrame(1, '02') },
  ])
  assert.deepEqual([read.error.name, read.error.canRetry, proxy.requests.length], ['MultipleErrors', true, 2])

  const registry = new ConfluentSchemaRegistry({ url: proxy.url, retryDelay: 0 })
  const held = consumeRecords(registry, [{ value: createIdFrame(1, '02') }])
  await waitUntil(() => proxy.requests.length > 6)
  await registry.close()
  assert.ok((await held)[0].error instanceof Error)
})

test('a token that expires is replaced on the next request', async (t) => {
  const proxy = await startRegistryProxy(t)
  const ids = [await seedSchema(proxy.direct, 'a', R), await seedSchema(proxy.direct, 'b', 'int')]
  let token = 'first'
  proxy.intercept = (_, { headers }) => headers.authorization !== `Bearer ${token}` && { status: 401 }
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, auth: { token: async () => token } })
  assert.deepEqual(getValues(await consumeRecords(registry, [{ value: createIdFrame(ids[0], '02') }])), [{ a: 1 }])
  token = 'second'
  assert.deepEqual(getValues(await consumeRecords(registry, [{ value: createIdFrame(ids[1], '02') }])), [1])
})

test('values that are encoded ahead keep their order, and are never used for a later send', async () => {
  const { registry, url, id } = await setUpRegistry()
  const other = await seedSchema(url, 'other', 'int')
  const send = (messages) => produceRecords(registry, messages, registry.getSerializers())
  const message = (n) => {
    const [value, schema] = n % 100 < 90 ? [{ a: n }, id] : [n, other]
    return { topic: 't', value: n % 7 === 0 ? null : value, metadata: { schemas: { value: schema } } }
  }
  const sends = [0, 1000, 2000].map((from) => Array.from({ length: 700 }, (_, n) => message(from + n)))
  for (const _ of ['cold', 'warm']) {
    const written = await Promise.all(sends.map(send))
    for (const [n, records] of written.entries())
      assert.deepEqual(getValues(await consumeRecords(registry, records)), getValues(sends[n]))
  }

  const retried = [1, 2, 3].map(message)
  retried[1].key = { a: 'bad' }
  retried[1].metadata.schemas.key = id
  await assert.rejects(send(retried), { payloadType: 'key' })
  retried[1].key = null
  retried[1].value.a = 20
  assert.deepEqual(getValues(await consumeRecords(registry, await send(retried.slice(1)))), [{ a: 20 }, { a: 3 }])
})

test('a wrapper that modifies each value in place is not bypassed', async () => {
  const { registry } = await setUpRegistry()
  await registry.preload({ topic: 'topic' })
  const codecs = registry.getSerializers()
  const wrapped = { ...codecs, value: (data, ...rest) => codecs.value(Object.assign(data, { a: 7 }), ...rest) }
  const messages = [1, 2, 3].map((a) => ({ topic: 'topic', value: { a } }))
  const received = await consumeRecords(registry, await produceRecords(registry, messages, wrapped))
  assert.deepEqual(getValues(received), Array(3).fill({ a: 7 }))
})

test('string keys of any length and script round-trip', async () => {
  const { registry } = await setUpRegistry()
  const asciiKeys = Array.from({ length: 37 }, (_, length) => 'abcdefghijklmnopqrstuvwxyz0123456789'.slice(0, length))
  const keys = [...asciiKeys, 'é', 'Łš', '😀', `${'k'.repeat(50)}é`]
  const records = await produceRecords(
    registry,
    keys.map((key) => ({ topic: 't', key, value: null })),
  )
  assert.deepEqual(
    records.map(({ key }) => key),
    keys.map(fromText),
  )
  assert.deepEqual(
    (await consumeRecords(registry, records)).map(({ key }) => key),
    keys,
  )
})

test('any number of header names round-trip, in two sends of the same message', async () => {
  const { registry } = await setUpRegistry()
  const names = ['', 'é😀', 'n'.repeat(200), ...Array.from({ length: 300 }, (_, n) => `name-${n}`)]
  const message = { topic: 't', value: null, headers: new Map(names.map((name) => [name, name])) }
  for (const _ of ['first', 'second']) {
    const [{ headers }] = await consumeRecords(registry, await produceRecords(registry, [message]))
    assert.deepEqual(headers, message.headers)
  }
})

test('a key that only starts like a frame is passed to the codec for unframed keys', async () => {
  const codec = { encode: assert.fail, decode: (bytes) => bytes.readBigInt64BE() }
  const { registry } = await setUpRegistry({ unframed: { key: codec } })
  const [{ key, metadata }] = await consumeRecords(registry, [{ key: fromHex('0000018cc251f400') }])
  assert.equal(key, 1704067200000n)
  assert.equal(metadata.schemas, undefined)
})

test("a gateway's 404 in plain text is an outage, and not a missing schema or subject", async (t) => {
  let isUnavailable = true
  const gateway = await startHttpServer(t, (_, response) =>
    isUnavailable ? sendResponse(response, 404, '404 page not found') : { schema: '"int"' },
  )
  const registry = new ConfluentSchemaRegistry({
    url: gateway.url,
    subjectStrategy: 'TopicNameStrategy',
    unframed: { value: 'json' },
    framed: ['key', 'value'],
  })
  await assert.rejects(produceRecords(registry, [{ topic: 'topic', value: 1 }]), { status: 404, canRetry: true })

  const pendingFetch = consumeRecords(registry, [{ key: createIdFrame(1, '02'), value: createIdFrame(1, '04') }])
  await waitUntil(() => gateway.requests.some(({ path }) => path[1] === 'ids'))
  isUnavailable = false
  const [{ key, value }] = await pendingFetch
  assert.deepEqual([key, value], [1, 2])
})
