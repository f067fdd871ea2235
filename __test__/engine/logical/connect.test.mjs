import assert from 'node:assert/strict'
import { test } from 'node:test'
import { assertThrowsError, createAvroCodec, hex, logical, record } from '../../support/avro.mjs'
import { createCodec, describeTemporals } from '../../support/codecs.mjs'

const CONNECT = 'org.apache.kafka.connect.data.'
const TIME = 'io.debezium.time.'
const JSON_NAME = 'io.debezium.data.Json'
const VARIABLE_DECIMAL = 'io.debezium.data.VariableScaleDecimal'
const { Instant, PlainDate, PlainDateTime, PlainTime } = Temporal

// The Connect name, the Avro base type, a base value, its value with `connectTypes`, and its Temporal value.
const TYPES = [
  [`${CONNECT}Date`, 'int', 20000, new Date('2024-10-04'), PlainDate.from('2024-10-04')],
  [`${CONNECT}Time`, 'int', 1001, 1001, PlainTime.from('00:00:01.001')],
  [`${CONNECT}Timestamp`, 'long', 1001, new Date(1001), Instant.fromEpochMilliseconds(1001)],
  [`${TIME}Date`, 'int', -1, new Date('1969-12-31'), PlainDate.from('1969-12-31')],
  [`${TIME}Time`, 'int', 1, 1, PlainTime.from('00:00:00.001')],
  [`${TIME}MicroTime`, 'long', 1, 1, PlainTime.from('00:00:00.000001')],
  [`${TIME}NanoTime`, 'long', 1, 1, PlainTime.from('00:00:00.000000001')],
  ...[
    ['Timestamp', 1, '1970-01-01T00:00:00.001'],
    ['MicroTimestamp', 1529507596945104, '2018-06-20T15:13:16.945104'],
    ['NanoTimestamp', 1704067200123456789n, '2024-01-01T00:00:00.123456789'],
  ].map(([name, base, text]) => [TIME + name, 'long', base, text, PlainDateTime.from(text)]),
  [
    `${TIME}ZonedTimestamp`,
    'string',
    '2018-06-20T13:13:16.945104Z',
    '2018-06-20T13:13:16.945104Z',
    new Instant(1529500396945104000n),
  ],
  [JSON_NAME, 'string', '{"a":[1.5,9007199254740993]}', { a: [1.5, 9007199254740993n] }],
  [JSON_NAME, 'string', '"text"', 'text'],
  ['io.debezium.data.Enum', 'string', 'A', 'A'],
]

const toAvroType = (name, type, extra) => ({ type, 'connect.name': name, 'connect.version': 1, ...extra })
const toJsonType = (title, type, extra) => ({ type, title, 'connect.version': 1, ...extra })
const toNullable = (type) => ({ oneOf: [{ type: 'null' }, type] })

/** Asserts that `base` decodes to `converted`, and that `converted` encodes to the same frame as `base`. */
async function assertConversion(type, schema, options, base, converted) {
  const plain = await createCodec(type, schema)
  const { encode, decode } = await createCodec(type, schema, { connectTypes: true, ...options })
  const frame = plain.encode(base)
  assert.deepEqual(describeTemporals(decode(frame)), describeTemporals(converted))
  assert.deepEqual(encode(converted), frame)
}

for (const [name, baseType, base, converted, temporal = converted] of TYPES) {
  test(`${name} converts in Avro and JSON Schema`, async () => {
    const avroType = toAvroType(name, baseType)
    const jsonType = toJsonType(name, baseType === 'string' ? 'string' : 'integer')
    const schemas = {
      AVRO: record('R', { one: avroType, list: { type: 'array', items: ['null', avroType] }, other: baseType }),
      JSON: {
        type: 'object',
        properties: { one: jsonType, list: { type: 'array', items: toNullable(jsonType) }, other: {} },
      },
    }
    const wrap = (value) => ({ one: value, list: [null, value], other: base })
    for (const [type, schema] of Object.entries(schemas)) {
      await assertConversion(type, schema, {}, wrap(base), wrap(converted))
      await assertConversion(type, schema, { logicalTypes: 'temporal' }, wrap(base), wrap(temporal))
      assert.deepEqual((await createCodec(type, schema, { logicalTypes: true })).roundTrip(wrap(base)), wrap(base))
    }
  })
}

test("PostgreSQL's infinite timestamps convert in Avro and JSON Schema", async () => {
  const base = { from: -9223372036832400000n, to: 9223372036825200000n }
  const value = { from: '-infinity', to: 'infinity' }
  for (const name of [`${TIME}Timestamp`, `${TIME}MicroTimestamp`]) {
    const [avroType, jsonType] = [toAvroType(name, 'long'), toJsonType(name, 'integer')]
    for (const options of [{}, { int64: 'string' }]) {
      await assertConversion('AVRO', record('R', { from: avroType, to: avroType }), options, base, value)
      const schema = { type: 'object', properties: { from: jsonType, to: jsonType } }
      await assertConversion('JSON', schema, options, base, value)
    }
  }
})

test('decimals convert in Avro, with or without a logicalType', async () => {
  const parameters = { 'connect.parameters': { scale: '-1' } }
  const schema = record('R', {
    a: toAvroType(`${CONNECT}Decimal`, 'bytes', { logicalType: 'decimal', precision: 64, scale: 2 }),
    b: toAvroType(`${CONNECT}Decimal`, 'bytes', parameters),
    c: ['null', record(VARIABLE_DECIMAL, { scale: 'int', value: 'bytes' }, { 'connect.name': VARIABLE_DECIMAL })],
    d: VARIABLE_DECIMAL,
    plain: logical('int', 'date'),
  })
  const base = {
    a: hex('ff7f'),
    b: hex('0c'),
    c: { scale: 3, value: hex('04d2') },
    d: { scale: 0, value: hex('01') },
    plain: 1,
  }
  await assertConversion('AVRO', schema, {}, base, { a: '-1.29', b: '120', c: '1.234', d: '1', plain: 1 })
})

test('decimals convert in JSON Schema, from base64 or a number', async () => {
  const variable = toJsonType(VARIABLE_DECIMAL, 'object', {
    properties: {
      scale: { type: 'integer', 'connect.type': 'int32' },
      value: { type: 'string', 'connect.type': 'bytes' },
    },
  })
  const price = toJsonType(`${CONNECT}Decimal`, 'number', {
    'connect.type': 'bytes',
    'connect.parameters': { scale: '2' },
  })
  const schema = { type: 'object', properties: { price, rate: toNullable(variable) } }
  const value = Object.freeze({ price: '-1.29', rate: '1.234' })
  await assertConversion('JSON', schema, {}, { price: '/38=', rate: { scale: 3, value: 'BNI=' } }, value)
  const { encode, decode } = await createCodec('JSON', schema, { connectTypes: true })
  assert.deepEqual(decode((await createCodec('JSON', schema)).encode({ price: 1.5 })), { price: '1.50' })
  assertThrowsError(() => encode({ price: '1.234' }), 'SchemaValidationError', /price.*never rounded/)
})

test('a decimal that Connect writes as a JSON number keeps the digits that a double would round', async () => {
  const price = toJsonType(`${CONNECT}Decimal`, 'number', {
    'connect.type': 'bytes',
    'connect.parameters': { scale: '18' },
  })
  const schema = { type: 'object', properties: { price, prices: { type: 'array', items: toNullable(price) } } }
  const plain = await createCodec('JSON', schema)
  const cases = [
    ['1234567890123.456789', '1234567890123.456789000000000000'],
    ['0.100000000000000001'],
    ['-12345678901234567890.000000000000000000'],
    ['9007199254740993', '9007199254740993.000000000000000000'],
    ['1.500000000000000000'],
    ['1E+16', '10000000000000000.000000000000000000'],
  ]
  for (const options of [{}, { int64: 'string' }, { jsonAjvOptions: { useDefaults: true, strict: false } }]) {
    const { decode } = await createCodec('JSON', schema, { connectTypes: true, ...options })
    for (const [text, expected = text] of cases) {
      const frame = plain.encode({ price: JSON.rawJSON(text), prices: [JSON.rawJSON(text)] })
      assert.deepEqual(decode(frame), { price: expected, prices: [expected] })
      assert.equal(plain.decode(frame).price, Number(text))
    }
  }
})

test("the messages of Connect's Protobuf converter convert", async () => {
  const schema = `syntax = "proto3";
    import "confluent/type/decimal.proto";
    import "google/protobuf/timestamp.proto";
    import "google/type/date.proto";
    import "google/type/timeofday.proto";
    message Value {
      google.type.Date day = 1; google.type.TimeOfDay time = 2; google.protobuf.Timestamp at = 3;
      confluent.type.Decimal price = 4; VariableScaleDecimal rate = 5;
      message VariableScaleDecimal { int32 scale = 1; bytes value = 2; }
    }`
  const base = {
    day: { year: 2024, month: 10, day: 4 },
    time: { hours: 1, minutes: 2, seconds: 3, nanos: 4 },
    at: { seconds: 1, nanos: 1e6 },
    price: { value: hex('ff7f'), scale: 2 },
    rate: { scale: 3, value: hex('04d2') },
  }
  const decimals = { price: '-1.29', rate: '1.234' }
  await assertConversion('PROTOBUF', schema, {}, base, {
    day: new Date('2024-10-04'),
    time: base.time,
    at: '1970-01-01T00:00:01.001Z',
    ...decimals,
  })
  const temporals = {
    day: PlainDate.from('2024-10-04'),
    time: PlainTime.from('01:02:03.000000004'),
    at: Instant.fromEpochMilliseconds(1001),
  }
  await assertConversion('PROTOBUF', schema, { logicalTypes: 'temporal' }, base, { ...temporals, ...decimals })
  const { roundTrip } = await createCodec('PROTOBUF', schema, { connectTypes: true })
  assert.equal(roundTrip({ price: { value: hex('0c'), scale: -1 } }).price, '120')
  assert.throws(() => roundTrip({ day: { month: 10, day: 4 } }), { name: 'DecodeError' })
})

test('a reader schema resolves Connect types, and does not read one unit as another', async () => {
  const variable = record(VARIABLE_DECIMAL, { scale: 'int', value: 'bytes' }, { 'connect.name': VARIABLE_DECIMAL })
  const createSchema = (name, extra) =>
    record('R', { at: ['null', toAvroType(TIME + name, 'long')], rate: variable, ...extra })
  const { encode, decode } = await createAvroCodec(createSchema('Timestamp', { dropped: 'int' }), {
    connectTypes: true,
  })
  const value = { at: '1970-01-01T00:00:00.001', rate: '1.5' }
  const body = encode({ ...value, dropped: 1 })
  assert.deepEqual(decode(body, { readerSchema: createSchema('Timestamp') }), value)
  const readMicros = () => decode(body, { readerSchema: createSchema('MicroTimestamp') })
  assertThrowsError(readMicros, 'DecodeError', /no branch for local-timestamp-millis/)
})

test('a JSON column keeps every digit, and its null document differs from a null column', async () => {
  const schema = record('R', { f: ['null', toAvroType(JSON_NAME, 'string')] })
  const plain = await createAvroCodec(schema)
  const { encode, decode } = await createAvroCodec(schema, { connectTypes: true })
  for (const f of [null, 'null', '[0.12345678901234567890123,1e400,-12345678901234567890123]'])
    assert.deepEqual(plain.decode(encode(decode(plain.encode({ f })))), { f })
  assertThrowsError(() => decode(plain.encode({ f: '{secret' })), 'DecodeError', /length 7 is not JSON$/)
  for (const f of [{ a: new Map([[1, 2]]) }, [Number.NaN]])
    assertThrowsError(() => encode({ f }), 'SchemaValidationError', /f: expected JSON/)
})

test("a JSON column passes through Debezium's placeholder for an unchanged large value", async () => {
  const schema = record('R', { f: toAvroType(JSON_NAME, 'string') })
  const plain = await createAvroCodec(schema)
  const { encode, decode } = await createAvroCodec(schema, { connectTypes: true })
  const placeholder = '__debezium_unavailable_value'
  assert.deepEqual(decode(plain.encode({ f: placeholder })), { f: placeholder })
  for (const f of [placeholder, JSON.stringify(placeholder)])
    assert.deepEqual(plain.decode(encode(decode(plain.encode({ f })))), { f })
})

test('custom converters add to the built-in ones, match connect.name, and receive the attributes', async () => {
  const bitsName = 'io.debezium.data.Bits'
  const parameters = { 'connect.parameters': { length: '4' } }
  const logicalTypes = {
    builtIn: true,
    decimal: {
      decode: (bytes, { scale, precision }) => [bytes[0] / 10 ** scale, precision],
      encode: ([value], { scale }) => Buffer.of(value * 10 ** scale),
    },
    [bitsName]: {
      decode: (bits, attributes) => bits.toString(2).padStart(attributes['connect.parameters'].length, '0'),
      encode: (text) => Number.parseInt(text, 2),
    },
  }
  const schema = record('R', {
    price: toAvroType(`${CONNECT}Decimal`, 'bytes', { logicalType: 'decimal', precision: 4, scale: 1 }),
    bits: toAvroType(bitsName, 'int', parameters),
    day: logical('int', 'date'),
  })
  await assertConversion(
    'AVRO',
    schema,
    { logicalTypes },
    { price: hex('0f'), bits: 5, day: 0 },
    { price: [1.5, 4], bits: '0101', day: new Date(0) },
  )
  const jsonSchema = { type: 'object', properties: { bits: toJsonType(bitsName, 'integer', parameters) } }
  await assertConversion('JSON', jsonSchema, { logicalTypes, connectTypes: false }, { bits: 5 }, { bits: '0101' })
})

test('Connect types convert in the branch of a JSON union that the value has', async () => {
  const [date, millis, micros] = ['Date', 'Timestamp', 'MicroTimestamp'].map((name) =>
    toJsonType(TIME + name, 'integer'),
  )
  const createEvent = (kind, at) => ({ type: 'object', properties: { kind: { const: kind }, at }, required: ['kind'] })
  const properties = {
    event: {
      oneOf: [{ type: 'null' }, createEvent('a', millis), createEvent('b', micros), { type: 'array', items: date }],
    },
    // Connect's own structs have no `required`, so that only their property names distinguish them.
    struct: {
      anyOf: [
        { type: 'object', properties: { day: date } },
        { type: 'object', properties: { day: millis, id: {} } },
      ],
    },
    scalar: { oneOf: [date, { type: 'string' }, { type: 'boolean' }] },
    ambiguous: { anyOf: [date, millis] },
  }
  const schema = { type: 'object', properties, additionalProperties: date }
  const [day, firstMillisecond] = [new Date('1970-01-02'), '1970-01-01T00:00:00.001']
  for (const [base, converted] of [
    [{ event: { kind: 'a', at: 1 } }, { event: { kind: 'a', at: firstMillisecond } }],
    [{ event: { kind: 'b', at: 1 } }, { event: { kind: 'b', at: '1970-01-01T00:00:00.000001' } }],
    [
      { event: [1], struct: { day: 1 } },
      { event: [day], struct: { day } },
    ],
    [
      { event: null, struct: { day: 1, id: 2 } },
      { event: null, struct: { day: firstMillisecond, id: 2 } },
    ],
    [
      { scalar: 1, ambiguous: 1, undeclared: 1 },
      { scalar: day, ambiguous: 1, undeclared: day },
    ],
    [{ scalar: '1970-01-02' }, { scalar: '1970-01-02' }],
  ]) {
    await assertConversion('JSON', schema, {}, base, converted)
  }
  const { encode } = await createCodec('JSON', schema, { connectTypes: true })
  assertThrowsError(() => encode({ scalar: new Date(1) }), 'SchemaValidationError', /scalar.*midnight/)
  assertThrowsError(() => encode({ event: [day, new Date(1)] }), 'SchemaValidationError', /event\[1\].*midnight/)
})

test('a decoded value keeps its branch of a JSON union whose branches have the same property names', async () => {
  const types = [toJsonType(`${CONNECT}Timestamp`, 'integer'), { type: 'string' }]
  const containers = [
    [(type) => ({ type: 'object', properties: { at: toNullable(type) } }), (at) => ({ at })],
    [(items) => ({ type: 'array', items }), (item) => [item]],
  ]
  for (const [createType, createValue] of containers)
    for (const branches of [types, types.toReversed()]) {
      const schema = { anyOf: branches.map(createType) }
      await assertConversion('JSON', schema, {}, createValue(1), createValue(new Date(1)))
      await assertConversion(
        'JSON',
        schema,
        { logicalTypes: 'temporal' },
        createValue(1),
        createValue(new Instant(1_000_000n)),
      )
      for (const text of ['unknown', '2024-10-04T00:00:00Z'])
        await assertConversion('JSON', schema, {}, createValue(text), createValue(text))
    }
})
