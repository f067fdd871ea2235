// A deserializer decodes the following payloads of its fetch too. None of that may be observable.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry, DecodeError } from 'schemawire'
import { consumeRecords, deserializeRecord, runFetchHooks } from '../../support/hooks.mjs'
import { createIdFrame, createMockUrl, createRecordSchema, seedSchema } from '../../support/registries.mjs'

const range = (length, start = 0) => Array.from({ length }, (_, index) => start + index)

/** Runs the hooks of a stream that calls the registry's deserializers with no wrapper. */
const runDirectFetch = (registry, fetched) => runFetchHooks(registry, fetched, registry.getDeserializers())

async function setUpRegistry(schemas, options) {
  const url = createMockUrl()
  const ids = []
  for (const schema of schemas) ids.push(await seedSchema(url, `subject-${ids.length}`, schema))
  return { ids, registry: new ConfluentSchemaRegistry({ url, unknownIdTimeout: 0, ...options }) }
}

test('interleaved fetches of mixed schemas, sizes and damage give each record its own key, value and error', async () => {
  const schemas = [createRecordSchema('R', { n: 'int', text: 'string' }), ['null', 'long'], 'int']
  const { registry, ids } = await setUpRegistry(schemas, { framed: ['key', 'value'] })
  async function createCase(n) {
    const id = ids[n % 5 === 0 ? 1 : 0]
    const value = id === ids[1] ? n : { n, text: 'é'.repeat(n % 97 === 0 ? 40_000 : (n * 37) % 1200) }
    const record = { key: await registry.encode(ids[2], n), value: await registry.encode(id, value) }
    if (n % 13 === 0) return { record: { ...record, value: null }, expected: [n, null] }
    if (n % 17 === 0) return { record: { ...record, value: record.value.subarray(0, -1) } }
    if (n % 19 === 0) return { record: { ...record, key: createIdFrame(ids[2]) } }
    if (n % 23 === 0) return { record: { ...record, value: createIdFrame(ids[1], '00') }, expected: [n, null] }
    return { record, expected: [n, value] }
  }
  const cases = await Promise.all(range(900).map(createCase))
  const records = []
  for (const start of [0, 300, 600]) {
    const fetched = cases.slice(start, start + 300).map(({ record }) => record)
    records.push(...(await runDirectFetch(registry, fetched)))
  }

  // The client skips the records before its fetch offset, and can deliver responses in any order.
  const codecs = registry.getDeserializers()
  for (const n of [...range(290, 610), ...range(250, 50), ...range(300, 300)]) {
    const { key, value, error } = deserializeRecord(codecs, records[n])
    if (cases[n].expected === undefined) assert.ok(error instanceof DecodeError, `record ${n}`)
    else assert.deepEqual([key, value], cases[n].expected)
  }
})

test('only the records that reach a deserializer are counted', async () => {
  const { registry, ids } = await setUpRegistry(['int'])
  const values = range(50).map((n) => createIdFrame(ids[0], n % 10 === 5 ? '' : '02'))
  const records = await runDirectFetch(
    registry,
    values.map((value) => ({ value })),
  )
  for (const record of records.slice(0, 8)) deserializeRecord(registry.getDeserializers(), record)
  const { decoded, decodeFailures } = registry.stats()
  assert.deepEqual({ decoded, decodeFailures }, { decoded: 7, decodeFailures: 1 })
})

test("a user's converter runs once for each record that reaches a deserializer, and for no other", async () => {
  const converted = []
  const logicalTypes = { tracked: { encode: (value) => value, decode: (value) => converted.push(value) } }
  const { registry, ids } = await setUpRegistry([{ type: 'int', logicalType: 'tracked' }], { logicalTypes })
  const fetched = ['02', '04', '06', '08'].map((body) => ({ value: createIdFrame(ids[0], body) }))
  const records = await runDirectFetch(registry, fetched)
  for (const record of records.slice(0, 2)) deserializeRecord(registry.getDeserializers(), record)
  assert.deepEqual(converted, [1, 2])
})

test('records that share one empty Buffer keep the schemas in their headers when some are skipped', async () => {
  const schemas = ['a', 'b'].map((name) => createRecordSchema(name, { [name]: 'null' }))
  const { registry, ids } = await setUpRegistry(schemas)
  const value = Buffer.alloc(0)
  const fetched = [0, 1, 0].map((n) => ({
    value,
    headers: [[Buffer.from('__value_schema_id'), createIdFrame(ids[n])]],
  }))
  const [, ...records] = await runDirectFetch(registry, fetched)
  assert.deepEqual(
    records.map((record) => deserializeRecord(registry.getDeserializers(), record).value),
    [{ b: null }, { a: null }],
  )
})

test('a deserializer decodes the bytes that it is given, to a new object each time', async () => {
  const { registry, ids } = await setUpRegistry([createRecordSchema('R', { n: 'int' })])
  const records = await runDirectFetch(registry, Array(3).fill({ value: createIdFrame(ids[0], '02') }))
  const decodeValue = (index, bytes = records[index].value) =>
    registry.getDeserializers().value(bytes, new Map(), records[index])
  const [first, repeated] = [decodeValue(0), decodeValue(0)]
  assert.deepEqual([first, repeated], [{ n: 1 }, { n: 1 }])
  assert.notEqual(first, repeated)
  assert.deepEqual(decodeValue(1, createIdFrame(ids[0], '0e')), { n: 7 })
})

test('the metadata describes the value of a record whose key or header fails', async () => {
  const { registry, ids } = await setUpRegistry(['int'], { unframed: { key: 'json', headerValue: 'json' } })
  const [value, invalid] = [createIdFrame(ids[0], '02'), Buffer.from('{')]
  const messages = await consumeRecords(registry, [
    { key: invalid, value },
    { key: Buffer.from('1'), value, headers: [[Buffer.from('name'), invalid]] },
  ])
  for (const { error, metadata } of messages) {
    assert.ok(error instanceof DecodeError)
    assert.deepEqual(metadata, { lengths: { key: 1, value: 6 }, schemas: { value: ids[0] } })
  }
})

test('a fetch of short payloads with huge values is not decoded all at once', async () => {
  const { registry, ids } = await setUpRegistry([{ type: 'array', items: 'null' }])
  const value = await registry.encode(ids[0], Array(900_000).fill(null))
  const [first] = await runDirectFetch(registry, Array(64).fill({ value }))
  const { heapUsed } = process.memoryUsage()
  assert.equal(deserializeRecord(registry.getDeserializers(), first).value.length, 900_000)
  // All 64 values would take 460 MB.
  assert.ok(process.memoryUsage().heapUsed - heapUsed < 100e6)
})

for (const payloadType of ['key', 'value']) {
  test(`a wrapper that modifies each ${payloadType} in place is not bypassed`, async () => {
    const { registry, ids } = await setUpRegistry(['int'], { framed: ['key', 'value'] })
    const codecs = registry.getDeserializers()
    const wrapped = { ...codecs, [payloadType]: (data, ...rest) => codecs[payloadType](data.fill(14, 5), ...rest) }
    // A hook that is called outside the client's events cannot know the deserializers.
    for (const knownDeserializers of [wrapped, undefined]) {
      const fetched = range(3).map(() => ({ [payloadType]: createIdFrame(ids[0], '02') }))
      const records = await runFetchHooks(registry, fetched, knownDeserializers)
      assert.deepEqual(
        records.map((record) => deserializeRecord(wrapped, record)[payloadType]),
        [7, 7, 7],
      )
    }
  })
}

test('a payload that a wrapper has changed is decoded with the schema that the changed payload names', async () => {
  const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), framed: ['key', 'value'] })
  const [intId, stringId] = await Promise.all(
    ['int', 'string'].map(
      async (type) => (await registry.register({ type: 'AVRO', schema: `"${type}"` }, { subject: type })).id,
    ),
  )
  await registry.preload(stringId)
  const stringFrame = await registry.encode(stringId, '')
  const codecs = registry.getDeserializers()
  const cases = [
    ['value', await registry.encode(intId, 0), () => stringFrame],
    ['value', await registry.encode(intId, 0), (data) => data.fill(stringFrame)],
    ['value', Buffer.concat([Buffer.from('v1'), stringFrame]), (data) => data.subarray(2)],
    ['key', Buffer.concat([Buffer.from('v1'), stringFrame]), (data) => data.subarray(2)],
  ]
  for (const [payloadType, payload, changePayload] of cases) {
    const wrapped = { ...codecs, [payloadType]: (data, ...rest) => codecs[payloadType](changePayload(data), ...rest) }
    const [fetched] = await runFetchHooks(registry, [{ [payloadType]: payload }], wrapped)
    const message = deserializeRecord(wrapped, fetched)
    assert.ifError(message.error)
    assert.deepEqual([message[payloadType], message.metadata.schemas], ['', { [payloadType]: stringId }])
  }
})
