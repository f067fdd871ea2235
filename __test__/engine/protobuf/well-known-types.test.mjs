import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { fromHex, getFieldValues, loadProtobuf, proto3 } from '../../support/protobuf.mjs'

const IMPORTS = ['timestamp', 'duration', 'struct', 'wrappers'].map((name) => `import "google/protobuf/${name}.proto";`)

const loadWithField = (type, options) =>
  loadProtobuf(
    proto3(
      `package google.protobuf.test; ${IMPORTS.join('')} import "confluent/type/decimal.proto"; message M { ${type} v = 1; }`,
    ),
    options,
  )

describe('with logicalTypes', () => {
  const cases = [
    ['Timestamp', '1970-01-01T00:00:01.500Z', '0801 1080cab5ee01'],
    ['Timestamp', '1969-12-31T23:59:59.000000001Z', '08ffffffffffffffffff01 1001'],
    ['Duration', '-0.000000001s', '10ffffffffffffffffff01'],
    ['Duration', '90s', '085a'],
    ['Int32Value', 0, ''],
    ['UInt64Value', 2n ** 64n - 1n, '08ffffffffffffffffff01'],
    ['BoolValue', false, ''],
    ['StringValue', 'a', '0a0161'],
    ['BytesValue', fromHex('cafe'), '0a02cafe'],
    ['Struct', { a: null }, '0a07 0a0161 12020800'],
    ['Struct', { fields: [true] }, '0a10 0a066669656c6473 1206 3204 0a022001'],
    ['ListValue', [null, '', {}], '0a020800 0a021a00 0a022a00'],
    ['Value', 0, '110000000000000000'],
    ['confluent.type.Decimal', '12.34', '0a0204d2 1802'],
    ['confluent.type.Decimal', '-1.29', '0a02ff7f 1802'],
  ]
  for (const [type, v, contents] of cases) {
    test(`${type} ${contents}`, async () => {
      const { encode, decode } = await loadWithField(type, { logicalTypes: true })
      const message = fromHex(contents)
      const body = Buffer.concat([Buffer.of(0, 0x0a, message.length), message])
      assert.equal(encode({ v }), body.toString('hex'))
      assert.deepEqual(decode(body), { v })
      assert.equal(encode({}), '00')
      assert.deepEqual(getFieldValues(decode('00')), { v: null })
    })
  }

  test('in repeated fields and maps, with keepCase, enums and int64 set', async () => {
    const options = { logicalTypes: true, keepCase: true, enums: 'string', int64: 'string' }
    const values = [
      ['repeated Timestamp', ['2024-02-29T12:00:00.000Z']],
      ['repeated Value', [null, 1.5, { deep: [{ deeper: null }] }]],
      ['map<string, Value>', { a: null, b: false }],
      ['map<int32, Duration>', { 1: '1.500s' }],
    ]
    for (const [type, v] of values) {
      const { encode, decode } = await loadWithField(type, options)
      assert.deepEqual(decode(encode({ v })), { v })
    }
  })

  test('an invalid Timestamp fails encoding and decoding', async () => {
    const { encode, decode } = await loadWithField('Timestamp', { logicalTypes: true })
    assert.throws(() => encode({ v: 'yesterday' }), { name: 'SchemaValidationError' })
    assert.throws(() => decode('00 0a0a 08ffffffffffffffff7f'), { name: 'DecodeError' })
  })
})

describe('by default', () => {
  test('well-known types are plain messages', async () => {
    const values = [
      ['Timestamp', { seconds: 1, nanos: 2 }],
      ['Int32Value', { value: 3 }],
      ['Struct', { fields: {} }],
    ]
    for (const [type, v] of values) {
      const { encode, decode } = await loadWithField(type)
      assert.deepEqual(decode(encode({ v })), { v })
    }
  })

  test('a Timestamp also accepts a Date', async () => {
    const { encode, decode } = await loadWithField('Timestamp')
    assert.deepEqual(decode(encode({ v: new Date(-1) })), { v: { seconds: -1, nanos: 999_000_000 } })
  })
})

test('rejects null for a wrapper item, and an unsafe integer for a Decimal', async () => {
  const cases = [
    ['repeated DoubleValue', [1.5, null]],
    ['map<string, Int32Value>', { a: null }],
    ['.confluent.type.Decimal', 2 ** 60],
  ]
  for (const [type, v] of cases) {
    const { encode } = await loadWithField(type, { logicalTypes: true })
    assert.throws(() => encode({ v }), { name: 'SchemaValidationError', message: /: v\b/ })
  }
})
