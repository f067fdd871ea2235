// The option `protobufObjects: 'protobuf-es'`, compared with the library's `fromBinary`.

import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { create, equals, fromBinary, fromJson, getExtension, isFieldSet, isMessage, toBinary } from '@bufbuild/protobuf'
import protobufjs from 'protobufjs'
import { ConfluentSchemaRegistry } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { CUSTOMER, createEncryptRule, openRegistry, registerContract, TOPIC } from '../../support/contracts.mjs'
import { consumeRecords, produceRecords } from '../../support/hooks.mjs'
import { edition, fromHex, loadProtobuf, proto2, proto3 } from '../../support/protobuf.mjs'
import { loadDescriptors } from '../../support/protobuf-es.mjs'
import { ALL_TYPES_SCHEMAS, createSampler } from '../../support/protobuf-samples.mjs'
import { createMockUrl } from '../../support/registries.mjs'

const OPTIONS = { protobufObjects: 'protobuf-es' }
const server = await startRegistry()
after(server.close)

/** Replaces the prototype of each message with the defaults that the message inherits, which compare by value. */
function describeValue(value) {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value
  if (Array.isArray(value)) return value.map(describeValue)
  const inherited = {}
  for (const key in value) if (!Object.hasOwn(value, key)) inherited[key] = value[key]
  const own = new Map(Object.entries(value).map(([key, child]) => [key, describeValue(child)]))
  return { own, inherited }
}

/** Returns a function that decodes a body of the first message of `schema`, and compares it with `fromBinary`. */
async function createChecker(schema) {
  const descriptors = await loadDescriptors(server.url, schema)
  const [type] = descriptors.getFile('main.proto').messages
  const { decode, encode } = await loadProtobuf(schema, OPTIONS)
  const checkBody = (body) => {
    const bytes = new Uint8Array(typeof body === 'string' ? fromHex(body) : body)
    const [actual, expected] = [decode(Buffer.concat([Buffer.of(0), bytes])), fromBinary(type, bytes)]
    assert.deepEqual(describeValue(actual), describeValue(expected))
    assert.ok(isMessage(actual, type))
    assert.ok(equals(type, actual, expected, { unknown: true }))
    assert.deepEqual(toBinary(type, actual), toBinary(type, expected))
    for (const field of type.fields) assert.equal(isFieldSet(actual, field), isFieldSet(expected, field), field.name)
    assert.deepEqual(describeValue(decode(encode(actual))), describeValue(expected))
    return actual
  }
  return { checkBody, type, descriptors }
}

for (const [syntax, schema] of Object.entries(ALL_TYPES_SCHEMAS)) {
  test(`random ${syntax} messages decode as fromBinary decodes them`, async () => {
    const { checkBody } = await createChecker(schema)
    const { encode } = await loadProtobuf(schema)
    const sampleType = protobufjs.parse(schema).root.resolveAll().lookupType('All')
    const sample = createSampler(11)
    checkBody('')
    for (let round = 0; round < 10; round++) checkBody(encode(sample(sampleType)).slice(2))
  })
}

test('unset fields inherit their defaults in proto2 and editions', async () => {
  const fields = `
    optional int32 a = 1 [default = -3]; optional uint64 b = 2 [default = 18446744073709551615]; optional int64 c = 3;
    optional bytes d = 4 [default = "a\\377"]; optional bytes e = 5; optional string f = 6 [default = "é"];
    optional E g = 7; optional E h = 8 [default = TWO]; optional double i = 9 [default = -inf]; optional bool j = 10;
    optional M k = 11; oneof choice { int32 l = 12 [default = 4]; }`
  const schemas = [
    proto2(`message M { ${fields} } enum E { ONE = 1; TWO = 2; }`),
    edition(
      2023,
      `message M { ${fields.replaceAll('optional', '')} int32 m = 13 [features.field_presence = IMPLICIT]; }
       enum E { ZERO = 0; TWO = 2; }`,
    ),
  ]
  for (const schema of schemas) {
    const { checkBody } = await createChecker(schema)
    assert.equal(checkBody('').a, -3)
    checkBody('0800 1000 1800 2200 2a00 3200 3802 5000 5a00 6000')
  }
})

test('property names, groups and jstype', async () => {
  const { checkBody } = await createChecker(
    proto2(`message M {
      optional int32 line_1 = 1 [json_name = "other"]; optional int32 constructor = 2; optional int32 _first = 3;
      oneof to_string { int32 value_of = 4; } optional group LineItem = 5 { optional int32 Upper_case = 1; }
      optional int64 text = 6 [jstype = JS_STRING, default = 5]; repeated uint64 texts = 7 [jstype = JS_STRING];
    }`),
  )
  checkBody('')
  assert.equal(checkBody('0801 1002 1803 2004 2b08012c 3007 3808').text, '7')
})

test('fields with the same JSON name keep their declared names', async () => {
  const { decode } = await loadProtobuf(proto2('message M { optional int32 a_b = 1; optional int32 aB = 2; }'), OPTIONS)
  assert.deepEqual({ ...decode('00 0801 1002') }, { $typeName: 'M', a_b: 1, aB: 2 })
})

test('well-known types', async () => {
  const { checkBody, type } = await createChecker(
    proto3(`
      import "google/protobuf/struct.proto"; import "google/protobuf/wrappers.proto"; import "google/protobuf/timestamp.proto";
      message M {
        google.protobuf.Int64Value count = 1; google.protobuf.BytesValue data = 2; repeated google.protobuf.BoolValue flags = 3;
        google.protobuf.Struct object = 4; map<string, google.protobuf.Struct> objects = 5;
        repeated google.protobuf.Value values = 6; google.protobuf.Timestamp time = 7;
        oneof choice { google.protobuf.StringValue text = 8; google.protobuf.Struct other = 9; }
        optional google.protobuf.BoolValue flag = 10; repeated google.protobuf.Struct list = 11;
        map<int64, google.protobuf.Int32Value> counts = 12; google.protobuf.Value value = 13;
      }`),
  )
  const object = JSON.parse('{ "a": [1.5, null, { "b": "x" }], "fields": true, "__proto__": 1 }')
  const json = {
    count: '0',
    data: 'AQ==',
    flags: [false],
    object,
    objects: { k: object },
    values: [null, object, [1]],
    time: '2024-02-29T12:00:00.5Z',
    flag: false,
    list: [{}, object],
    counts: { '-9007199254740993': 1 },
    value: null,
  }
  checkBody('')
  for (const member of [{ text: '' }, { other: object }])
    checkBody(toBinary(type, fromJson(type, { ...json, ...member })))
})

test('unknown fields, extensions and undeclared numbers of a closed enum are in $unknown', async () => {
  const { checkBody, descriptors } = await createChecker(
    proto2(`message M { optional M child = 1; optional E e = 2; extensions 100 to 200; }
      enum E { ONE = 1; } extend M { optional string trace_id = 100; repeated int32 codes = 101; }`),
  )
  checkBody('1005')
  const unknown = '7a0161 8001ff01 7b0b08010c7c 190102030405060708 2501020304 f8ffffff0f01'
  const message = checkBody(`0a02 1807 a2060174 ${unknown} a80601`)
  assert.equal(getExtension(message, descriptors.getExtension('trace_id')), 't')
})

test('a reader schema determines $typeName and the fields, in single and batch calls', async () => {
  const { registry, createFrame } = await loadProtobuf(
    proto3('package v2; message M { int64 id = 1; string added = 2; }'),
    OPTIONS,
  )
  const schema = proto3('package v1; message M { int64 old_id = 1; }')
  const type = (await loadDescriptors(server.url, schema)).getMessage('v1.M')
  const [frame, options] = [createFrame('00 0801 120161'), { readerSchema: { type: 'PROTOBUF', schema } }]
  const expected = fromBinary(type, new Uint8Array(frame.subarray(6)))
  assert.deepEqual(await registry.decode(frame, options), expected)
  assert.deepEqual(await registry.decodeBatch([frame, frame], options), [expected, expected])
})

test('rules decrypt fields, and executors receive and return messages', async () => {
  const executorRule = { name: 'rename', kind: 'TRANSFORM', mode: 'READ', type: 'RENAME' }
  const { url } = await registerContract({ type: 'PROTOBUF', rules: [executorRule, createEncryptRule()] })
  const executors = { RENAME: (message) => ({ ...message, name: message.$typeName }) }
  const registry = openRegistry(url, { executors }, OPTIONS)
  const frame = await registry.encode({ topic: TOPIC }, CUSTOMER)
  assert.ok(!frame.includes(CUSTOMER.ssn))
  const message = await registry.decode(frame, { topic: TOPIC })
  assert.ok(isMessage(message))
  assert.deepEqual(message, { ...CUSTOMER, $typeName: message.$typeName, name: message.$typeName })
})

test('a schema with an encrypted extension is refused', async () => {
  const schema = proto2(`import "confluent/meta.proto"; message M { extensions 1 to 9; }
    extend M { optional string ssn = 1 [(confluent.field_meta).tags = "PII"]; }`)
  const { url } = await registerContract({ type: 'PROTOBUF', schema })
  const frame = await openRegistry(url).encode({ topic: TOPIC }, { '.ssn': CUSTOMER.ssn })
  await assert.rejects(openRegistry(url, {}, OPTIONS).decode(frame, { topic: TOPIC }), /the extension '\.ssn'/)
})

test('Avro values are unaffected', async () => {
  const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), ...OPTIONS })
  const fields = [
    { name: 'a_b', type: 'long' },
    { name: 'data', type: 'bytes' },
  ]
  const { id } = await registry.register({ type: 'record', name: 'R', fields })
  const value = { a_b: 1, data: Buffer.of(1) }
  assert.deepEqual(await registry.decode(await registry.encode(id, value)), value)
})

test("a consumer's hooks deliver the message that a producer's hooks received", async () => {
  const schema = proto3('message M { oneof payment { string card = 1; } int64 cents = 2; }')
  const message = create((await loadDescriptors(server.url, schema)).getMessage('M'), {
    payment: { case: 'card', value: '' },
  })
  const url = createMockUrl()
  const producer = new ConfluentSchemaRegistry({ url, schemas: { orders: { type: 'PROTOBUF', schema } } })
  const records = await produceRecords(producer, [{ topic: 'orders', value: message }])
  const [{ value }] = await consumeRecords(new ConfluentSchemaRegistry({ url, ...OPTIONS }), records)
  assert.deepEqual(value, message)
})

test('contradictory options are refused', () => {
  const createRegistry = (options) => new ConfluentSchemaRegistry({ url: createMockUrl(), ...OPTIONS, ...options })
  const contradictions = [
    { int64: 'auto' },
    { int64: 'string' },
    { enums: 'string' },
    { keepCase: true },
    { logicalTypes: true },
    { logicalTypes: {} },
    { connectTypes: true },
    { protobufObjects: 'ts-proto' },
  ]
  for (const options of contradictions)
    assert.throws(() => createRegistry(options), { name: 'UserError', message: RegExp(Object.keys(options)[0]) })
  createRegistry({ int64: 'bigint', enums: 'number', keepCase: false, logicalTypes: false })
})
