import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ApicurioRegistry } from 'schemawire'
import { startApicurioV3 } from '../../support/apicurio.mjs'
import { consumeRecords, getHeadersByName, produceRecords } from '../../support/hooks.mjs'
import { createRecordSchema } from '../../support/registries.mjs'

const PROTO = {
  type: 'PROTOBUF',
  schema:
    'syntax = "proto3"; package p; message Team { message User { string name = 1; } } message User { int32 id = 1; }',
}
const fromHex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex')
const encodeInt64 = (id) => fromHex(id.toString(16).padStart(16, '0'))

/** The fake server's first content id is 1, and its first global id 101. */
async function createFixture(t, schema) {
  const { url } = await startApicurioV3(t)
  const createRegistry = (options) => new ApicurioRegistry({ url, ...options })
  await createRegistry().register(schema, { subject: 't-value' })
  return createRegistry
}

test('each kind and width of id is written to and read from the payload', async (t) => {
  const createRegistry = await createFixture(t, 'string')
  const cases = [
    [{}, '00 00000001 046869'],
    [{ idBytes: 8 }, '00 0000000000000001 046869'],
    [{ useId: 'globalId' }, '00 00000065 046869'],
    [{ useId: 'globalId', idBytes: 8 }, '00 0000000000000065 046869'],
  ]
  for (const [options, frame] of cases) {
    assert.deepEqual(await createRegistry(options).encode({ topic: 't' }, 'hi'), fromHex(frame))
    assert.equal(await createRegistry(options).decode(fromHex(frame)), 'hi')
  }
  await assert.rejects(createRegistry().decode(fromHex(cases[1][1])), /set idBytes: 8/)
  await assert.rejects(createRegistry({ idBytes: 8 }).decode(fromHex(cases[0][1])), /too short/)
  await assert.rejects(createRegistry().decode(fromHex('03 00000001 00')), /Glue/)
})

test('a root bytes keeps its length', async (t) => {
  const createRegistry = await createFixture(t, 'bytes')
  assert.deepEqual(await createRegistry().encode(1, fromHex('cafe')), fromHex('00 00000001 04cafe'))
  assert.deepEqual(await createRegistry().decode(fromHex('00 00000001 04cafe')), fromHex('cafe'))
})

test('an id in headers is 8 bytes, and is read whichever kind it is', async (t) => {
  const createRegistry = await createFixture(t, 'string')
  for (const [useId, id] of [
    ['contentId', 1],
    ['globalId', 101],
  ]) {
    const { value, headers } = await createRegistry({ useId, schemaIdIn: 'headers' }).encodeMessage(
      { topic: 't' },
      'hi',
    )
    assert.deepEqual(
      { value, headers },
      {
        value: fromHex('046869'),
        headers: { [`apicurio.value.${useId}`]: encodeInt64(id), 'apicurio.value.encoding': Buffer.from('BINARY') },
      },
    )
    for (const reader of [createRegistry(), createRegistry({ useId: 'globalId' })])
      assert.equal(await reader.decode(value, { headers }), 'hi')
  }
  const decodeWith = (headers) => createRegistry().decode(fromHex('046869'), { headers })
  await assert.rejects(
    decodeWith({ 'apicurio.value.globalId': fromHex('00000065') }),
    /globalId header does not contain an 8-byte/,
  )
  await assert.rejects(
    decodeWith({ 'apicurio.value.contentId': encodeInt64(1), 'apicurio.value.encoding': 'JSON' }),
    /JSON encoding/,
  )
  await assert.rejects(decodeWith({ 'apicurio.value.artifactId': 't-value' }), /apicurio.value.artifactId.*no id/)
})

test('a Protobuf body follows a Ref, which is optional for a reader', async (t) => {
  const createRegistry = await createFixture(t, PROTO)
  const frame = fromHex('00 00000001 06 0a04 55736572 089601')
  assert.deepEqual(await createRegistry().encode({ id: 1, messageType: 'p.User' }, { id: 150 }), frame)
  assert.deepEqual(await createRegistry().decode(frame), { id: 150 })
  assert.deepEqual(await createRegistry({ protobufTypeMapper: () => 'p.User' }).decode(fromHex('00 00000001 089601')), {
    id: 150,
  })

  for (const [messageType, value, named] of [
    ['p.User', { id: 150 }, 'User'],
    ['p.Team.User', { name: 'n' }, 'p.Team.User'],
  ]) {
    const message = await createRegistry({ schemaIdIn: 'headers' }).encodeMessage({ id: 1, messageType }, value)
    assert.equal(message.headers['apicurio.protobuf.type'].toString(), named)
    assert.deepEqual(await createRegistry().decode(message.value, { headers: message.headers }), value)
  }
})

test('message indexes are read after a Ref and without one', async (t) => {
  const registry = (await createFixture(t, PROTO))()
  const userRef = '06 0a04 55736572'
  const cases = [
    [`${userRef} 0202 089601`, { id: 150 }],
    ['0202 089601', { id: 150 }],
    ['0200', {}],
    // The indexes select the nested message with the same simple name.
    [`${userRef} 040000 0a016e`, { name: 'n' }],
    // The producer's file has its messages in another order than the registered schema.
    [`${userRef} 0200 089601`, { id: 150 }],
    [`${userRef} 020e 089601`, { id: 150 }],
  ]
  for (const [body, expected] of cases)
    assert.deepEqual(await registry.decode(fromHex(`00 00000001 ${body}`)), expected, body)
  for (const body of ['020e 089601', `${userRef} 04`]) {
    await assert.rejects(registry.decode(fromHex(`00 00000001 ${body}`)), { name: 'DecodeError' })
  }
})

test('the hooks register in the group, and drop every forwarded header that describes the old value', async (t) => {
  const createRegistry = await createFixture(t, 'string')
  const registry = createRegistry({
    group: 'shop',
    schemaIdIn: 'headers',
    schemas: { t: createRecordSchema('R', { a: 'int' }) },
    keySchemas: { t: 'int' },
  })
  const headers = { trace: 'x', 'apicurio.value.globalId': encodeInt64(101), 'apicurio.value.msgType': 'com.acme.Old' }
  const [written] = await produceRecords(registry, [{ topic: 't', key: 1, value: { a: 2 }, headers }])
  assert.deepEqual(Object.keys(getHeadersByName(written)).sort(), [
    'apicurio.key.contentId',
    'apicurio.key.encoding',
    'apicurio.value.contentId',
    'apicurio.value.encoding',
    'trace',
  ])
  const [read] = await consumeRecords(createRegistry(), [written])
  assert.deepEqual([read.key, read.value, read.metadata.schemas], [1, { a: 2 }, { key: 2, value: 3 }])
  assert.deepEqual((await registry.client.listArtifacts()).map(({ artifactId }) => artifactId).sort(), [
    't-key',
    't-value',
  ])
})

test('local schemas register with their references, and a compatibility rule on request', async (t) => {
  const createRegistry = await createFixture(t, 'string')
  const registry = createRegistry()
  const line = {
    schema: createRecordSchema('Line', { price: 'Money' }),
    references: [{ schema: createRecordSchema('Money', { cents: 'int' }) }],
  }
  const { id } = await registry.register(line, { compatibility: 'FULL' })
  assert.deepEqual(await createRegistry().decode(await registry.encode(id, { price: { cents: 1 } })), {
    price: { cents: 1 },
  })
  assert.equal(await registry.client.getRule('Line', 'COMPATIBILITY'), 'FULL')
  await assert.rejects(registry.register(line, { compatibility: 'NONE' }), { code: 'SCHEMAWIRE_COMPATIBILITY_LEVEL' })
})

test('an option that is unknown or invalid is rejected by name', () => {
  const url = 'http://127.0.0.1/apis/registry/v3'
  for (const options of [
    { idBytes: 2 },
    { useId: 'id' },
    { group: '' },
    { protobufIndexes: true },
    { url: 'http://127.0.0.1' },
  ]) {
    assert.throws(() => new ApicurioRegistry({ url, ...options }), {
      name: 'UserError',
      message: new RegExp(Object.keys(options)[0]),
    })
  }
})
