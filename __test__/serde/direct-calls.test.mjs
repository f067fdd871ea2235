import assert from 'node:assert/strict'
import { test } from 'node:test'
import { runInNewContext } from 'node:vm'
import {
  ConfluentSchemaRegistry,
  DecodeError,
  DecodeFailure,
  SchemaNotLoadedError,
  SchemaValidationError,
  UserError,
} from 'schemawire'
import {
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
} from '../support/registries.mjs'

const R = createRecordSchema('R', { a: 'int' })
const PROTO = {
  type: 'PROTOBUF',
  schema: 'syntax = "proto3"; package p; message A { int32 x = 1; } message B { int32 y = 1; }',
}

async function createSeededRegistry(options = {}, schema = R) {
  const url = createMockUrl()
  const id = await seedSchema(url, 'r-value', schema)
  return { url, id, registry: new ConfluentSchemaRegistry({ url, ...options }) }
}

test('every form of target gives the same frame', async () => {
  const { registry, id } = await createSeededRegistry()
  for (const target of [id, { id }, { subject: 'r-value' }, { subject: 'r-value', version: 1 }, { topic: 'r' }]) {
    assert.deepEqual(await registry.encode(target, { a: 1 }), createIdFrame(id, '02'))
    assert.deepEqual(registry.encodeSync(target, { a: 1 }), createIdFrame(id, '02'))
    assert.deepEqual(await registry.encodeBatch(target, [{ a: 1 }, null, { a: 2 }]), [
      createIdFrame(id, '02'),
      null,
      createIdFrame(id, '04'),
    ])
  }
})

test('an invalid target is rejected, and the error omits its value', async () => {
  const { registry } = await createSeededRegistry()
  for (const target of [
    0,
    -1,
    1.5,
    2 ** 31,
    'secret',
    undefined,
    null,
    {},
    { subject: '' },
    { topic: 7 },
    { subject: 's', version: 0 },
  ]) {
    await assert.rejects(
      registry.encode(target, { a: 1 }),
      (error) => error instanceof UserError && !error.message.includes('secret'),
    )
    assert.throws(
      () => registry.encodeSync(target, { a: 1 }),
      (error) => error instanceof UserError && !error.message.includes('secret'),
    )
  }
  assert.equal(registry.stats().requests, 0)
})

test('the sync calls need a loaded schema', async () => {
  const { registry, id } = await createSeededRegistry()
  assert.throws(() => registry.encodeSync(id, { a: 1 }), SchemaNotLoadedError)
  assert.throws(() => registry.encodeSync({ topic: 'r' }, { a: 1 }), /topic 'r' is not loaded/)
  assert.throws(() => registry.decodeSync(createIdFrame(id, '02')), SchemaNotLoadedError)
  await registry.preload({ topic: 'r' })
  assert.deepEqual(registry.decodeSync(registry.encodeSync(id, { a: 1 })), { a: 1 })
})

test('null is a tombstone, and makes no request', async () => {
  const { registry } = await createSeededRegistry()
  assert.equal(await registry.encode(99, null), null)
  assert.equal(registry.encodeSync(99, undefined), null)
  assert.equal(await registry.decode(null), null)
  assert.equal(registry.decodeSync(null), null)
  assert.deepEqual(await registry.encodeBatch(99, [null]), [null])
  assert.deepEqual(await registry.decodeBatch([null, undefined]), [null, null])
  assert.deepEqual(await registry.encodeMessage(99, null), { value: null, headers: {} })
  assert.equal(registry.stats().requests, 0)
})

test("'', 0 and false are values", async () => {
  for (const [schema, value] of [
    ['string', ''],
    ['int', 0],
    ['boolean', false],
  ]) {
    const { registry, id } = await createSeededRegistry({}, schema)
    assert.deepEqual(await registry.encode(id, value), createIdFrame(id, '00'))
    assert.deepEqual(await registry.decodeBatch(await registry.encodeBatch(id, [value])), [value])
  }
})

test('an invalid frame is a DecodeError that names the cause, and sends no request', async () => {
  const { registry } = await createSeededRegistry()
  const cases = [
    ['070000000102', /magic byte 7/],
    [`0300${'11'.repeat(16)}02`, /Glue/],
    ['000000', /too short/],
    ['0100000001', /too short/],
    ['', /empty/],
    ['000000000002', /schema 0/],
    ['00ffffffff02', /schema -1/],
  ]
  for (const [hex, message] of cases)
    await assert.rejects(registry.decode(Buffer.from(hex, 'hex')), { name: 'DecodeError', message })
  for (const input of ['text', 5, {}, [0, 0, 0, 0, 1, 2], new Uint16Array(6)])
    await assert.rejects(registry.decode(input), /must be a Buffer/)
  assert.equal(registry.stats().requests, 0)
})

test('any Uint8Array is read', async () => {
  const { registry, id } = await createSeededRegistry()
  const padded = new Uint8Array([9, ...createIdFrame(id, '02'), 9])
  assert.deepEqual(await registry.decode(padded.subarray(1, -1)), { a: 1 })
  assert.deepEqual(registry.decodeSync(runInNewContext(`new Uint8Array([0, 0, 0, 0, ${id}, 2])`)), { a: 1 })
})

test('a buffer may be reused while its schema is fetched', async () => {
  const { registry, id } = await createSeededRegistry()
  const bytes = createIdFrame(id, '02')
  const results = Promise.all([registry.decode(bytes), registry.decodeBatch([bytes])])
  bytes.fill(4)
  assert.deepEqual(await results, [{ a: 1 }, [{ a: 1 }]])
})

test('a batch mixes formats and schemas', async () => {
  const { registry, url, id } = await createSeededRegistry()
  const proto = await seedSchema(url, 'p', PROTO)
  const json = await seedSchema(url, 'j', { type: 'JSON', schema: { type: 'object' } })
  const list = [
    createIdFrame(proto, '02020805'),
    createIdFrame(id, '02'),
    null,
    createIdFrame(json, '7b7d'),
    createIdFrame(proto, '000805'),
  ]
  for (const _ of ['cold', 'warm'])
    assert.deepEqual(await registry.decodeBatch(list), [{ y: 5 }, { a: 1 }, null, {}, { x: 5 }])
})

test('a batch rejects with the index of its first failure, whether of the frame, the id or the body', async () => {
  const { registry, id } = await createSeededRegistry()
  const [valid, truncated, plain, unknown] = [
    createIdFrame(id, '02'),
    createIdFrame(id),
    Buffer.from('plain'),
    createIdFrame(99, '02'),
  ]
  await assert.rejects(registry.decodeBatch([valid, truncated, plain, unknown]), {
    name: 'DecodeError',
    index: 1,
    schemaId: id,
  })
  await assert.rejects(registry.decodeBatch([valid, valid, plain, truncated]), { name: 'DecodeError', index: 2 })
  await Promise.all([
    assert.rejects(registry.decodeBatch([unknown, plain]), { status: 404, index: 0 }),
    assert.rejects(registry.decodeBatch([valid, unknown]), { status: 404, index: 1 }),
  ])
  await assert.rejects(registry.encodeBatch(id, [{ a: 1 }, null, { a: 'x' }]), {
    name: 'SchemaValidationError',
    index: 2,
  })
})

test("onError: 'keep' returns a DecodeFailure at the index of each failure", async () => {
  const { registry, id } = await createSeededRegistry()
  const traceLimit = Error.stackTraceLimit
  const list = [
    createIdFrame(id, '02'),
    Buffer.from('plain'),
    createIdFrame(99, '02'),
    createIdFrame(id),
    createIdFrame(99, '04'),
    createIdFrame(id, '04'),
  ]
  const results = await registry.decodeBatch(list, { onError: 'keep' })
  assert.deepEqual([results[0], results[5]], [{ a: 1 }, { a: 2 }])
  for (const index of [1, 2, 3, 4]) {
    assert.ok(results[index] instanceof DecodeFailure)
    assert.deepEqual(
      [results[index].bytes, results[index].index, results[index].error.index],
      [list[index], index, index],
    )
  }
  assert.ok(results[1].error instanceof DecodeError)
  assert.equal(results[2].error.status, 404)
  assert.equal(Error.stackTraceLimit, traceLimit)
  await assert.rejects(registry.decodeBatch(list, { onError: 'skip' }), /'onError'/)
})

test('a batch of unknown ids sends at most 8 concurrent requests', async (t) => {
  const proxy = await startRegistryProxy(t)
  let inFlightCount = 0
  let maxInFlightCount = 0
  proxy.intercept = async () => {
    maxInFlightCount = Math.max(maxInFlightCount, ++inFlightCount)
    await new Promise((resolve) => setTimeout(resolve, 2))
    inFlightCount--
    return { status: 404, body: { error_code: 40403 } }
  }
  const list = Array.from({ length: 100 }, (_, index) => createIdFrame(index + 1, '02'))
  const results = await new ConfluentSchemaRegistry({ url: proxy.url }).decodeBatch(list, { onError: 'keep' })
  assert.ok(results.every(({ error }) => error.status === 404))
  assert.ok(maxInFlightCount <= 8, `${maxInFlightCount} concurrent requests`)
})

test('validate lists every issue, and an encode error has the payloadType', async () => {
  const { registry, id } = await createSeededRegistry({}, createRecordSchema('R', { a: 'int', b: 'string' }))
  assert.deepEqual(await registry.validate(id, { a: 1, b: '' }), [])
  assert.deepEqual(
    (await registry.validate({ topic: 'r' }, { a: '1', b: 2 })).map((issue) => issue.instancePath),
    ['/a', '/b'],
  )
  await assert.rejects(
    registry.encode({ id, isKey: true }, { a: '1', b: '' }),
    (error) => error instanceof SchemaValidationError && error.payloadType === 'key' && error.schemaId === id,
  )
})

test('a Protobuf message is selected by the target, then by protobufTypeMapper, then as the first message', async () => {
  const mapperCalls = []
  const protobufTypeMapper = (...args) => {
    mapperCalls.push(args)
    return 'B'
  }
  const { registry, url, id } = await createSeededRegistry({ protobufTypeMapper }, PROTO)
  assert.deepEqual(await registry.encode({ id, messageType: 'p.A' }, { x: 5 }), createIdFrame(id, '000805'))
  assert.deepEqual(await registry.encode({ topic: 'r' }, { y: 5 }), createIdFrame(id, '02020805'))
  assert.deepEqual(await registry.decode(createIdFrame(id, '000805'), { topic: 'r' }), { x: 5 })
  assert.deepEqual(await registry.decode(createIdFrame(id, '0805'), { topic: 'r', isKey: true }), { y: 5 })
  assert.deepEqual(mapperCalls, [
    [id, 'value', { topic: 'r' }],
    [id, 'key', { topic: 'r' }],
  ])
  await assert.rejects(registry.encode({ id, messageType: 'p.C' }, {}), /p.C.*p.A, p.B/)

  const bare = new ConfluentSchemaRegistry({ url, protobufIndexes: false })
  assert.deepEqual(await bare.encode(id, { x: 5 }), createIdFrame(id, '0805'))
  assert.deepEqual(await bare.decode(createIdFrame(id, '0805')), { x: 5 })
})

test('a reader schema may be text, an object, or have references', async () => {
  const { registry, url, id } = await createSeededRegistry()
  const reader = {
    type: 'record',
    name: 'R',
    fields: [
      { name: 'a', type: 'long' },
      { name: 'b', type: 'string', default: 'z' },
    ],
  }
  const bytes = createIdFrame(id, '02')
  for (const readerSchema of [reader, JSON.stringify(reader), { type: 'AVRO', schema: reader }]) {
    assert.deepEqual(await registry.decode(bytes, { readerSchema }), { a: 1, b: 'z' })
    assert.deepEqual(registry.decodeSync(bytes), { a: 1 })
    assert.deepEqual(await registry.decodeBatch([bytes], { readerSchema }), [{ a: 1, b: 'z' }])
  }

  await assert.rejects(registry.decode(bytes, { AVRO: { readerSchema: reader } }), /'AVRO'/)

  const money = createRecordSchema('Money', { cents: 'int' })
  const schema = { ...reader, fields: [{ name: 'price', type: 'Money', default: { cents: 7 } }] }
  assert.deepEqual(registry.decodeSync(bytes, { readerSchema: { schema, references: [{ schema: money }] } }), {
    price: { cents: 7 },
  })

  await seedSchema(url, 'money', money)
  const readerSchema = { schema, references: [{ name: 'Money', subject: 'money', version: 1 }] }
  assert.throws(() => registry.decodeSync(bytes, { readerSchema }), /preload\(\{ readerSchema \}\)/)
  await registry.preload({ readerSchema })
  assert.deepEqual(registry.decodeSync(bytes, { readerSchema: structuredClone(readerSchema) }), { price: { cents: 7 } })
  assert.deepEqual(await new ConfluentSchemaRegistry({ url }).decode(bytes, { readerSchema }), { price: { cents: 7 } })
  assert.deepEqual(await new ConfluentSchemaRegistry({ url }).decodeBatch([bytes], { readerSchema }), [
    { price: { cents: 7 } },
  ])
})

test('a rule of an unknown type is rejected in the direction of the rule', async (t) => {
  const proxy = await startRegistryProxy(t)
  const rule = (mode, more) => ({ name: 'hideSsn', type: 'UNKNOWN', mode, ...more })
  const cases = [
    [{ domainRules: [rule(undefined)] }, 'write read migrate'],
    [{ domainRules: [rule('WRITE')] }, 'write'],
    [{ encodingRules: [rule('READ')] }, 'read migrate'],
    [{ migrationRules: [rule('UPGRADE')] }, 'migrate'],
    [{ domainRules: [rule('WRITEREAD', { disabled: true })] }, ''],
    [{ domainRules: [rule('WRITEREAD')], enableAt: 'GATEWAY' }, ''],
  ]
  for (const [ruleSet, refused] of cases) {
    // The registry adds the rules, as a subject's default rule set does.
    proxy.intercept = (line) =>
      /^(GET \/schemas\/ids|POST .*\/versions)/.test(line) && { body: { id: 1, schema: JSON.stringify(R), ruleSet } }
    const registry = new ConfluentSchemaRegistry({ url: proxy.url, schemas: { r: R } })
    const calls = {
      write: () => registry.encode({ topic: 'r' }, { a: 1 }),
      read: () => registry.decode(createIdFrame(1, '02')),
      migrate: () => registry.decode(createIdFrame(1, '02'), { readerSchema: R }),
    }
    for (const [direction, call] of Object.entries(calls)) {
      if (refused.includes(direction))
        await assert.rejects(call, { code: 'SCHEMAWIRE_UNSUPPORTED_RULE', message: /'hideSsn'/ })
      else await call()
    }
  }
})

test('the lookup methods return ids, and getSchema can encode and decode bare bodies', async () => {
  const { registry, id } = await createSeededRegistry()
  assert.equal(registry.get(id), undefined)
  assert.equal(await registry.getLatestSchemaId('r-value'), id)
  assert.equal(await registry.getRegistryId('r-value', 1), id)
  assert.equal(await registry.getRegistryIdBySchema('r-value', R), id)
  await assert.rejects(registry.getRegistryIdBySchema('r-value', createRecordSchema('R', {})), { status: 404 })

  const schema = await registry.getSchema(id)
  assert.deepEqual([schema.id, schema.type, JSON.parse(schema.schema)], [id, 'AVRO', R])
  assert.deepEqual(schema.fromBuffer(schema.toBuffer({ a: 1 })), { a: 1 })
  const paths = []
  assert.equal(schema.isValid({ a: '' }, { errorHook: (path) => paths.push(path) }), false)
  assert.deepEqual(paths, [['a']])

  assert.equal(registry.get(id).id, id)
  assert.equal(registry.getSchemaId(createIdFrame(id, '02')), id)
  assert.equal(registry.getSchemaId(Buffer.from('x')), undefined)
  assert.equal(registry.getSchemaId({ topic: 't', metadata: { schemas: { key: 4 } } }, 'key'), 4)
  assert.equal((await new Promise((resolve) => registry.fetch(99, resolve))).status, 404)
  assert.equal(await registry.fetch(id), undefined)
})

test('an unknown or invalid option is rejected by name', () => {
  const cases = [
    [{ retrys: 1 }, 'retrys'],
    [{ cache: { size: 1 } }, 'cache.size'],
    [{ cache: { max: 0 } }, 'cache.max'],
    [{ cache: { ttl: Number.NaN } }, 'cache.ttl'],
    [{ outageTimeout: -1 }, 'outageTimeout'],
    [{ subjectStrategy: 'topic' }, 'subjectStrategy'],
    [{ subject: 'orders' }, 'subject'],
    [{ schemas: new Map() }, 'schemas'],
    [{ schemas: { orders: { type: 'avro', schema: '"int"' } } }, 'schemas.orders'],
    [{ keySchemas: { orders: 5 } }, 'keySchemas.orders'],
    [{ unframed: { keys: 'string' } }, 'unframed.keys'],
    [{ unframed: { key: 'text' } }, 'unframed.key'],
    [{ framed: ['headers'] }, 'framed'],
    [{ schemaIdIn: 'header' }, 'schemaIdIn'],
    [{ protobufIndexes: 'no' }, 'protobufIndexes'],
    [{ int64: 'long' }, 'int64'],
  ]
  for (const [options, name] of cases) {
    assert.throws(
      () => new ConfluentSchemaRegistry({ url: createMockUrl(), ...options }),
      (error) => error instanceof UserError && error.message.includes(name),
      name,
    )
  }
  assert.throws(() => new ConfluentSchemaRegistry(), UserError)
  assert.throws(() => new ConfluentSchemaRegistry({}), /url/)
})

test('the deserializer of the previous payload is reused only for the same prefix', async () => {
  const { registry, url, id } = await createSeededRegistry({ cache: { max: 1 } })
  const other = await seedSchema(url, 'other', 'int')
  assert.deepEqual(await registry.decode(createIdFrame(id, '02')), { a: 1 })
  assert.throws(() => registry.decodeSync(Buffer.from([7, 0, 0, 0, id, 2])), /magic byte 7/)
  assert.throws(() => registry.decodeSync(createIdFrame(id).subarray(0, 4)), /too short/)
  assert.throws(() => registry.decodeSync(createIdFrame(id + 2 ** 24, '02')), SchemaNotLoadedError)
  await registry.encode(other, 1)
  assert.throws(() => registry.decodeSync(createIdFrame(id, '02')), SchemaNotLoadedError)
})

test('fromBuffer takes only bytes', async () => {
  const url = createMockUrl()
  const schema = await new ConfluentSchemaRegistry({ url }).getSchema(await seedSchema(url, 's', 'int'))
  assert.equal(schema.fromBuffer(Buffer.of(2)), 1)
  for (const body of ['2', [2], undefined]) assert.throws(() => schema.fromBuffer(body), UserError)
})

test('decode takes a record of an AWS Lambda Kafka event as its options', async () => {
  const { registry, id } = await createSeededRegistry({ schemaIdIn: 'headers' })
  const { value, headers } = await registry.encodeMessage(id, { a: 1 })
  for (const toNumbers of [(bytes) => [...bytes], (bytes) => [...new Int8Array(bytes)]]) {
    const lambdaRecord = {
      topic: 'r',
      value: value.toString('base64'),
      headers: [{ source: [97, 112, 105] }, { __value_schema_id: toNumbers(headers.__value_schema_id) }],
    }
    assert.deepEqual(await registry.decode(Buffer.from(lambdaRecord.value, 'base64'), lambdaRecord), { a: 1 })
  }
})

test('a registry object is closed at the end of an await using block', async (t) => {
  const { url } = await startRegistryProxy(t)
  let escaped
  {
    await using registry = new ConfluentSchemaRegistry({ url })
    assert.deepEqual(await registry.client.listSubjects(), [])
    escaped = registry
  }
  await assert.rejects(escaped.client.listSubjects(), /closed/)
})

test('encodeBatch selects the message of a $typeName that follows a value without one', async () => {
  const schema = 'syntax = "proto3"; message A { string a = 1; } message B { string a = 2; }'
  const rules = [{ name: 'count', type: 'COUNT', kind: 'CONDITION', mode: 'WRITE' }]
  const values = [{ a: 'x' }, null, { $typeName: 'B', a: 'y' }]
  for (const options of [{}, { strict: false }, { typeNames: true }]) {
    for (const ruleSet of [undefined, { domainRules: rules }]) {
      let ruleCallCount = 0
      const executors = { COUNT: () => ++ruleCallCount > 0 }
      const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), rules: { executors }, ...options })
      await registry.client.register('t-value', { type: 'PROTOBUF', schema, ruleSet })
      const target = { topic: 't' }
      const batches = [await registry.encodeBatch(target, values), await registry.encodeBatch(target, values)]
      assert.deepEqual([registry.stats().encoded, ruleCallCount], [4, ruleSet ? 4 : 0])
      const expected = await Promise.all(values.map((value) => registry.encode(target, value)))
      assert.deepEqual(batches, [expected, expected])
      await assert.rejects(registry.encodeBatch(target, [...values, { a: 1 }]), { index: 3 })
    }
  }
})
