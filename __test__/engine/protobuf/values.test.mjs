import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import protobufjs from 'protobufjs'
import { fromHex, getFieldValues, loadProtobuf, proto2, proto3, toHex } from '../../support/protobuf.mjs'

const ORDER = proto3(`
  message Order {
    string order_id = 1;
    int64 big = 2;
    Status status = 3;
    int32 count = 4;
    oneof payment { string card = 5; Line voucher = 6; }
    repeated Line lines = 7;
    map<int64, string> notes = 8;
    optional bool gift = 9;
    bytes token = 10;
    Line first_line = 11;
  }
  message Line { uint32 unit_count = 1; }
  enum Status { NEW = 0; PAID = 1; }`)

const UNSET = {
  orderId: '',
  big: 0,
  status: 0,
  count: 0,
  card: null,
  voucher: null,
  lines: [],
  notes: {},
  gift: null,
  token: Buffer.alloc(0),
  firstLine: null,
}

const loadSingleField = (type, options) => loadProtobuf(proto3(`message M { ${type} v = 1; }`), options)

describe('scalars', () => {
  const cases = [
    ['bool', true, '08 01'],
    ['int32', -1, '08 ffffffffffffffffff01'],
    ['int32', 2 ** 31 - 1, '08 ffffffff07'],
    ['uint32', 2 ** 32 - 1, '08 ffffffff0f'],
    ['sint32', -(2 ** 31), '08 ffffffff0f'],
    ['fixed32', 2 ** 32 - 1, '0d ffffffff'],
    ['sfixed32', -2, '0d feffffff'],
    ['int64', Number.MAX_SAFE_INTEGER, '08 ffffffffffffff0f'],
    ['int64', 2n ** 53n, '08 8080808080808010'],
    ['int64', -(2n ** 63n), '08 80808080808080808001'],
    ['uint64', 2n ** 64n - 1n, '08 ffffffffffffffffff01'],
    ['sint64', -4503599627370497, '08 8180808080808010'],
    ['fixed64', 2n ** 63n, '09 0000000000000080'],
    ['sfixed64', -1, '09 ffffffffffffffff'],
    ['float', 1.5, '0d 0000c03f'],
    ['float', -Infinity, '0d 000080ff'],
    ['double', -0, '09 0000000000000080'],
    ['double', NaN, '09 000000000000f87f'],
    ['string', 'Łš😀', '0a08 c581c5a1f09f9880'],
    ['bytes', fromHex('cafe'), '0a02 cafe'],
    ['optional int32', 0, '08 00'],
    ['optional string', '', '0a00'],
    ['repeated int32', [0, 300], '0a03 00ac02'],
    ['repeated string', ['', 'a'], '0a00 0a0161'],
    ['map<int32, bool>', { 0: false }, '0a04 0800 1000'],
    ['map<bool, int32>', { true: 1 }, '0a04 0801 1001'],
    ['map<uint64, int32>', { '18446744073709551615': 1 }, '0a0d 08ffffffffffffffffff01 1001'],
  ]
  for (const [type, v, body] of cases) {
    test(`${type} is ${body}`, async () => {
      const { encode, decode } = await loadSingleField(type)
      assert.equal(encode({ v }), toHex(`00 ${body}`))
      assert.deepEqual(decode(`00 ${body}`), { v })
    })
  }

  test('a NaN with any payload stays a NaN', async () => {
    assert.deepEqual((await loadSingleField('optional double')).decode('00 09 ffffffffffffffff'), { v: NaN })
  })

  test('long strings and bytes, and long messages inside others', async () => {
    const { registry, id } = await loadProtobuf(proto3('message M { string text = 1; bytes data = 2; M next = 3; }'))
    const createNode = (size, next) => ({ text: 'é'.repeat(size), data: Buffer.alloc(size, size % 251), next })
    const value = createNode(1 << 20, createNode(5000, createNode(200, createNode(1, null))))
    assert.deepEqual(registry.decodeSync(registry.encodeSync(id, value)), value)
  })
})

describe('decoding', () => {
  test('a message of all defaults gives zero values, and null where a field has presence', async () => {
    const { encode, decode } = await loadProtobuf(ORDER)
    assert.deepEqual(decode('00'), UNSET)
    assert.equal(encode(UNSET), '00')
    assert.equal(encode({}), '00')
    assert.equal(encode({ orderId: null, count: undefined, lines: null, notes: null }), '00')
  })

  test('the keys of a map are strings', async () => {
    assert.deepEqual((await loadProtobuf(ORDER)).decode('00 4205 0805 120161').notes, { 5: 'a' })
  })

  test('a map key __proto__ is an own key', async () => {
    const { encode, decode } = await loadSingleField('map<string, int32>')
    const v = JSON.parse('{"__proto__":1}')
    assert.deepEqual(decode(encode({ v })), { v })
  })

  test('keepCase, enums and int64 select the decoded representation', async () => {
    const { decode } = await loadProtobuf(ORDER, { keepCase: true, enums: 'string', int64: 'string' })
    const { order_id, big, status, first_line } = decode('00 0a0141 1005 1801 5a02 0802')
    assert.deepEqual([order_id, big, status, first_line], ['A', '5', 'PAID', { unit_count: 2 }])
    assert.equal((await loadProtobuf(ORDER, { int64: 'bigint' })).decode('00').big, 0n)
  })

  test('an undeclared number of an open enum is kept', async () => {
    for (const enums of ['number', 'string']) {
      const { encode, decode } = await loadProtobuf(ORDER, { enums })
      assert.equal(decode('00 1809').status, 9)
      assert.equal(encode({ status: 9 }), '001809')
    }
  })

  test('enum aliases are both accepted, and decode to the first name', async () => {
    const schema = proto3('message M { E v = 1; } enum E { option allow_alias = true; A = 0; B = 1; C = 1; }')
    const { encode, decode } = await loadProtobuf(schema, { enums: 'string' })
    assert.deepEqual(decode(encode({ v: 'C' })), { v: 'B' })
  })

  test('property names equal those of protobufjs', async () => {
    const names = ['a_b', 'line_1', '_lead', '__two', 'x__y', 'Upper_Case', 'end_', 'constructor', 'to_string']
    const { decode } = await loadProtobuf(
      proto2(`message M { ${names.map((name, index) => `optional bool ${name} = ${index + 1};`).join('')} }`),
    )
    assert.deepEqual(Object.keys(decode('00')), names.map(protobufjs.util.camelCase))
  })

  test('a field keeps its declared name when its camelCase name collides', async () => {
    const { encode, decode } = await loadProtobuf(proto3('message M { int32 user_id = 1; int32 userId = 2; }'))
    assert.deepEqual(decode('00 0801 1002'), { user_id: 1, userId: 2 })
    assert.equal(encode({ user_id: 1, userId: 2 }), '0008011002')
  })
})

describe('encoding', () => {
  const accepted = [
    ['the declared field name', { order_id: 'A' }, '0a0141'],
    ['a bigint', { big: 5n }, '1005'],
    ['a digit string', { big: '-1' }, '10ffffffffffffffffff01'],
    ['a Long', { big: protobufjs.util.Long.fromString('9007199254740993') }, '108180808080808010'],
    ['the name of an enum', { status: 'PAID' }, '1801'],
    ['base64', { token: 'yv4=' }, '5202cafe'],
    ['a Uint8Array', { token: Uint8Array.of(0xca, 0xfe) }, '5202cafe'],
    ['an empty member of a oneof', { card: '', voucher: null }, '2a00'],
    ['an empty message', { firstLine: {} }, '5a00'],
    ['properties in any order', { count: 1, orderId: 'A' }, '0a0141 2001'],
  ]
  for (const [title, value, body] of accepted) {
    test(`accepts ${title}`, async () => assert.equal((await loadProtobuf(ORDER)).encode(value), toHex(`00 ${body}`)))
  }

  const rejected = [
    ['a string for an int32', { count: 'abc' }, /count/],
    ['an int32 out of range', { count: 4294967297 }, /count/],
    ['a fraction for an int32', { count: 1.5 }, /count/],
    ['a negative uint32', { lines: [{}, { unitCount: -1 }] }, /lines\[1\]\.unitCount/],
    ['an unsafe number for an int64', { big: 2 ** 53 }, /big/],
    ['an int64 out of range', { big: 2n ** 63n }, /big/],
    ['a number for a string', { orderId: 5 }, /orderId/],
    ['a lone surrogate', { orderId: 'a\ud800' }, /orderId/],
    ['a number for a bool', { gift: 1 }, /gift/],
    ['an unknown enum name', { status: 'LOST' }, /status/],
    ['text that is not base64', { token: 'no base64!' }, /token/],
    ['two members of a oneof', { card: 'x', voucher: {} }, /card|voucher/],
    ['both names of one field', { orderId: 'A', order_id: 'B' }, /order_?id/i],
    ['a null item', { lines: [null] }, /lines\[0\]/],
    ['a null map value', { notes: { 1: null } }, /notes/],
    ['a map key of the wrong type', { notes: { abc: 'x' } }, /notes/],
    ['an object for a repeated field', { lines: {} }, /lines/],
    ['an array for a message', { firstLine: [] }, /firstLine/],
    ['an undeclared property', { cuont: 1 }, /cuont.*strict/s],
  ]
  for (const [title, value, message] of rejected) {
    test(`rejects ${title}`, async () => {
      const { encode } = await loadProtobuf(ORDER)
      assert.throws(() => encode(value), { name: 'SchemaValidationError', schemaType: 'protobuf', message })
    })
  }

  test('rejects a number outside the float range', async () => {
    const { encode } = await loadSingleField('float')
    assert.throws(() => encode({ v: 1e39 }), { name: 'SchemaValidationError' })
  })

  test('drops unknown properties when strict is off', async () => {
    assert.equal((await loadProtobuf(ORDER, { strict: false })).encode({ count: 1, other: 2 }), '002001')
  })
})

describe('proto2', () => {
  test('an unset field has its default', async () => {
    const { encode, decode } = await loadProtobuf(
      proto2(`
        message M {
          optional string city = 1 [default = "Malmö"];
          optional int64 floor = 2 [default = -9007199254740993];
          optional bytes salt = 3 [default = "\\001\\377"];
          optional E mode = 4 [default = B];
          optional double top = 5 [default = inf];
          optional int32 none = 6;
          oneof choice { int32 member = 7 [default = 3]; }
        }
        enum E { A = 1; B = 2; }`),
    )
    const defaults = { city: 'Malmö', floor: -9007199254740993n, salt: fromHex('01ff'), mode: 2, top: Infinity }
    assert.deepEqual(getFieldValues(decode('00')), { ...defaults, none: null, member: null })
    assert.equal(encode({}), '00')
    assert.equal(encode({ city: '', mode: 'B', none: 0 }), toHex('00 0a00 2002 3000'))
  })

  test('a missing required field fails encoding and decoding', async () => {
    const { encode, decode } = await loadProtobuf(
      proto2('message M { repeated P list = 1; map<int32, P> map = 2; } message P { required int32 the_id = 1; }'),
    )
    assert.equal(encode({ list: [{ theId: 0 }] }), toHex('00 0a02 0800'))
    assert.throws(() => encode({ list: [{}] }), { name: 'SchemaValidationError', message: /list\[0\].*theId/ })
    assert.throws(() => decode('00 0a020801 0a00'), { name: 'DecodeError', message: /list\[1\]\.theId/ })
    assert.throws(() => decode('00 1202 0801'), { name: 'DecodeError', message: /required/ })
  })

  test('a closed enum accepts only declared numbers', async () => {
    const { encode } = await loadProtobuf(proto2('message M { optional E v = 1; } enum E { A = 1; }'))
    assert.throws(() => encode({ v: 2 }), { name: 'SchemaValidationError' })
  })

  test('groups', async () => {
    const { encode, decode } = await loadProtobuf(
      proto2('message M { repeated group LineItem = 1 { optional int32 n = 2; optional group In = 3 {} } }'),
    )
    const value = {
      lineItem: [
        { n: 5, in: {} },
        { n: null, in: null },
      ],
    }
    assert.equal(encode(value), toHex('00 0b 1005 1b1c 0c 0b0c'))
    assert.deepEqual(decode(encode(value)), value)
    assert.equal(encode({ lineitem: [{}] }), '000b0c')
  })

  test('the property of an extension is its full name', async () => {
    const files = {
      'base.proto': proto2('package base; message Event { optional int32 id = 1; extensions 100 to max; }'),
    }
    const { encode, decode } = await loadProtobuf(
      proto2(`package app; import "base.proto";
        message M { optional base.Event event = 1; extend base.Event { repeated int32 id = 101; } }
        extend base.Event { optional string trace_id = 100; }`),
      { files },
    )
    const value = { event: { id: 1, '.app.traceId': 'a', '.app.M.id': [2] } }
    assert.equal(encode(value), toHex('00 0a09 0801 a2060161 a80602'))
    assert.deepEqual(decode(encode(value)), value)
  })
})

test('declared field names are accepted at any depth, in any call order, and from class getters', async () => {
  const schema = proto3('message M { int32 unit_count = 1; M next_one = 2; }')
  class Instance {
    get unit_count() {
      return 2
    }
  }
  for (const strict of [true, false]) {
    const { encode } = await loadProtobuf(schema, { strict })
    assert.equal(encode(new Instance()), '000802')
    assert.equal(encode({ unitCount: 1, nextOne: { unitCount: 2 } }), '00080112020802')
    assert.equal(encode({ unitCount: 1, nextOne: { unit_count: 2 } }), '00080112020802')
    assert.equal(encode({ unit_count: 1, next_one: { unitCount: 2 } }), '00080112020802')
  }
})

test('the first value with declared field names loses none of them in a recursive message', async () => {
  const { encode } = await loadProtobuf(proto3('message M { int32 unit_count = 1; M next = 2; }'))
  assert.equal(encode({ unit_count: 1, next: { unit_count: 2 } }), '00080112020802')
})
