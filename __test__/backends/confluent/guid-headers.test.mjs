import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { consumeRecords, getHeadersByName, produceRecords } from '../../support/hooks.mjs'
import {
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
} from '../../support/registries.mjs'

const R = createRecordSchema('R', { a: 'int' })
const fromHex = (value) => Buffer.from(value, 'hex')

async function createFixture(schema = R) {
  const url = createMockUrl()
  const id = await seedSchema(url, 't-value', schema)
  const { guid } = await new ConfluentSchemaRegistry({ url }).getSchema(id)
  return {
    id,
    guid,
    url,
    createGuidPrefix: (suffixHex = '') => fromHex(`01${guid.replaceAll('-', '')}${suffixHex}`),
    writer: new ConfluentSchemaRegistry({ url, schemaIdIn: 'headers' }),
    reader: new ConfluentSchemaRegistry({ url }),
  }
}

test('encodeMessage puts the GUID in a header, and encode throws an error that names encodeMessage', async () => {
  const { writer, reader, id, createGuidPrefix } = await createFixture()
  assert.deepEqual(await writer.encodeMessage(id, { a: 1 }), {
    value: fromHex('02'),
    headers: { __value_schema_id: createGuidPrefix() },
  })
  assert.deepEqual((await writer.encodeMessage({ id, isKey: true }, { a: 1 })).headers, {
    __key_schema_id: createGuidPrefix(),
  })
  assert.deepEqual(await reader.encodeMessage(id, { a: 1 }), { value: createIdFrame(id, '02'), headers: {} })
  await assert.rejects(writer.encode(id, { a: 1 }), /encodeMessage/)
  await assert.rejects(writer.encodeBatch(id, [{ a: 1 }]), /encodeMessage/)
  const forwarded = { trace: 'x', __value_schema_id: fromHex('00'), __key_schema_id: createGuidPrefix() }
  assert.deepEqual((await reader.encodeMessage(id, { a: 1 }, forwarded)).headers, {
    trace: 'x',
    __key_schema_id: createGuidPrefix(),
  })
})

test("headers are read in every client's form, and the last value is used", async () => {
  const { reader, createGuidPrefix, id } = await createFixture()
  const name = '__value_schema_id'
  const forms = [
    { [name]: createGuidPrefix() },
    { [name]: [fromHex('ff'), createGuidPrefix()] },
    new Map([[name, createGuidPrefix()]]),
    new Map([[Buffer.from(name), createGuidPrefix()]]),
    [
      [Buffer.from(name), fromHex('ff')],
      [Buffer.from(name), createGuidPrefix()],
    ],
    [{ [name]: createGuidPrefix() }, { other: 'x' }],
    { [name]: createIdFrame(id) },
  ]
  for (const headers of forms) assert.deepEqual(await reader.decode(fromHex('02'), { headers }), { a: 1 })
  assert.deepEqual(
    await reader.decode(fromHex('02'), { headers: { __key_schema_id: createGuidPrefix() }, isKey: true }),
    { a: 1 },
  )
  assert.deepEqual(
    await reader.decode(createIdFrame(id, '02'), {
      headers: [
        [name, createGuidPrefix()],
        [name, null],
      ],
    }),
    { a: 1 },
  )
  assert.deepEqual(await reader.decode(createGuidPrefix('02')), { a: 1 })
  assert.deepEqual(
    await reader.decodeBatch([fromHex('02'), createIdFrame(id, '04')], { headers: [forms[0], undefined] }),
    [{ a: 1 }, { a: 2 }],
  )
  await assert.rejects(
    reader.decode(createIdFrame(id, '02'), { headers: { [name]: fromHex('07') } }),
    /__value_schema_id header/,
  )
})

test('a schema preloaded by id is found by its GUID', async () => {
  const { reader, id, createGuidPrefix } = await createFixture()
  await reader.preload(id)
  assert.deepEqual(reader.decodeSync(fromHex('02'), { headers: { __value_schema_id: createGuidPrefix() } }), { a: 1 })
})

test('Protobuf message indexes are sent in the header', async () => {
  const schema = 'syntax = "proto3"; message A { int32 x = 1; } message B { int32 y = 1; }'
  const { writer, reader, id, createGuidPrefix } = await createFixture({ type: 'PROTOBUF', schema })
  const second = await writer.encodeMessage({ id, messageType: 'B' }, { y: 150 })
  assert.deepEqual(second, { value: fromHex('089601'), headers: { __value_schema_id: createGuidPrefix('0202') } })
  const first = await writer.encodeMessage(id, {})
  assert.deepEqual(first, { value: fromHex(''), headers: { __value_schema_id: createGuidPrefix('00') } })
  const headers = [second.headers, first.headers, second.headers]
  assert.deepEqual(await reader.decodeBatch([second.value, first.value, second.value], { headers }), [
    { y: 150 },
    { x: 0 },
    { y: 150 },
  ])
  await assert.rejects(reader.decode(fromHex(''), { headers: { __value_schema_id: createGuidPrefix('0208') } }), {
    name: 'DecodeError',
  })
})

test('with a registry that has no GUIDs, the header contains the id', async (t) => {
  const proxy = await startRegistryProxy(t)
  proxy.intercept = () => ({ body: { schema: JSON.stringify(R) } })
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, schemaIdIn: 'headers' })
  assert.deepEqual((await registry.encodeMessage(7, { a: 1 })).headers, { __value_schema_id: createIdFrame(7) })
})

test("the hooks add the headers, and leave none on the user's message", async () => {
  const { writer, reader, id, guid, createGuidPrefix } = await createFixture()
  const metadata = { schemas: { key: id, value: id } }
  for (const headers of [undefined, { trace: 'x' }, new Map([['trace', 'x']])]) {
    const message = { topic: 't', key: { a: 1 }, value: { a: 2 }, metadata, ...(headers && { headers }) }
    const before = structuredClone(message)
    const records = (
      await Promise.all([produceRecords(writer, [message, message]), produceRecords(writer, [message])])
    ).flat()
    assert.deepEqual(message, before)
    assert.equal(message.headers, headers)
    for (const written of records) {
      assert.deepEqual(getHeadersByName(written), {
        ...(headers && { trace: Buffer.from('x') }),
        __key_schema_id: createGuidPrefix(),
        __value_schema_id: createGuidPrefix(),
      })
    }
    const [read] = await consumeRecords(reader, records)
    assert.deepEqual([read.key, read.value, read.metadata.schemas], [{ a: 1 }, { a: 2 }, { key: guid, value: guid }])
  }
  await assert.rejects(produceRecords(writer, [Object.freeze({ topic: 't', value: { a: 1 }, metadata })]), /frozen/)
})

test('a body is never written without its header', async () => {
  const { writer, id } = await createFixture()
  await writer.preload(id)
  const message = { topic: 't', metadata: { schemas: { value: id } } }
  assert.throws(() => writer.getSerializers().value({ a: 1 }, new Map(), message), /header is missing/)
})

test('a forwarded message has no stale header', async () => {
  const { writer, reader, url, id, createGuidPrefix } = await createFixture()
  const other = await seedSchema(url, 'other', 'string')
  const [written] = await produceRecords(writer, [
    { topic: 't', value: { a: 1 }, headers: { trace: 'x' }, metadata: { schemas: { value: id } } },
  ])
  const [{ headers, metadata }] = await consumeRecords(reader, [written])

  const changes = [
    { value: 'x', metadata: { schemas: { value: other } } },
    { topic: 'schemaless', value: { plain: true } },
    { value: null },
    { value: { a: 1 }, metadata },
  ]
  for (const registry of [reader, writer]) {
    for (const change of changes) {
      const records = await produceRecords(registry, [{ topic: 't', headers, ...change }])
      assert.deepEqual((await consumeRecords(reader, records))[0].value, change.value)
      assert.equal('__value_schema_id' in getHeadersByName(records[0]), registry === writer && 'metadata' in change)
    }
  }
  assert.deepEqual(headers.get('__value_schema_id'), createGuidPrefix())

  // Raw bytes, as for a dead-letter topic, cannot be decoded without the header.
  const deadLetters = await produceRecords(reader, [
    { topic: 'dead', value: written.value, headers: new Map(written.headers) },
  ])
  assert.deepEqual((await consumeRecords(reader, deadLetters))[0].value, { a: 1 })
})

test('a schema that is known only by its GUID is written with the GUID', async () => {
  const { reader, guid, createGuidPrefix } = await createFixture()
  assert.deepEqual(await reader.encode(guid, { a: 1 }), createGuidPrefix('02'))
})
