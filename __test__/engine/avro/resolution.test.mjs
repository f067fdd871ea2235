import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import {
  array,
  assertThrowsError,
  createAvroCodec,
  enumeration,
  field,
  hex,
  logical,
  map,
  record,
} from '../../support/avro.mjs'

const R = (fields, extra) => record('R', fields, extra)
const withField = (type) => R({ a: type })
const abc = enumeration('E', ['A', 'B', 'C'])
const list = (value) => record('List', { value, next: ['null', 'List'] })
const defaults = {
  m: field(map(['int', 'string']), { default: { k: 'é' } }),
  n: field('long', { default: 5 }),
  z: field('bytes', { default: 'a' }),
}

// The writer, the reader, a value, and what the reader gets or the error that it gets.
const CASES = [
  [
    ...[-1, 0].map((scale) => withField(logical('bytes', 'decimal', { precision: 9, scale }))),
    { a: '10' },
    /decimal\(9, -1\) cannot be read/,
  ],
  [withField('int'), R({ a: 'long', b: field('string', { default: 'z' }) }), { a: 1 }, { a: 1, b: 'z' }],
  [withField('int'), R(defaults), { a: 1 }, { m: { k: 'é' }, n: 5, z: hex('61') }],
  [
    R({ x: array(map('string')), a: 'int', y: list('bytes') }),
    withField('int'),
    { x: [{ k: 'v' }], a: 1, y: { value: hex('ff') } },
    { a: 1 },
  ],
  [withField('int'), record('S', { b: field('int', { aliases: ['a'] }) }, { aliases: ['R'] }), { a: 1 }, { b: 1 }],
  [withField('int'), record('other.R', { a: 'double' }), { a: 1 }, { a: 1 }],
  [withField('long'), withField('float'), { a: 16777217 }, { a: 16777216 }],
  [withField('string'), withField('bytes'), { a: 'a' }, { a: hex('61') }],
  ['bytes', 'string', hex('61'), 'a'],
  [withField('int'), withField(['null', 'double', 'int']), { a: 1 }, { a: { int: 1 } }],
  [withField(['null', 'int']), withField(['long', 'string', 'null']), { a: 1 }, { a: 1 }],
  [withField(['int', 'string']), withField('int'), { a: 1 }, { a: 1 }],
  [withField(['int', 'string']), withField('int'), { a: 'x' }, /at R\.a, the writer's string cannot be read as int/],
  [withField(['null', 'int']), withField(['int', 'string']), { a: null }, /no branch for null/],
  [withField(abc), withField(enumeration('E', ['C', 'A'])), { a: 'C' }, { a: 'C' }],
  [withField(abc), withField(enumeration('E', ['C', 'A'])), { a: 'B' }, /neither B nor a default/],
  [withField(abc), withField(enumeration('E', ['C', 'A'], { default: 'A' })), { a: 'B' }, { a: 'A' }],
  [list('int'), list('double'), { value: 1, next: { value: 2 } }, { value: 1, next: { value: 2, next: null } }],
  [withField('int'), R({ b: 'int' }), { a: 1 }, /R\.b, the writer lacks this field/],
  [withField('int'), R({ b: field('int', { default: 'x' }) }), { a: 1 }, /no valid default/],
  [withField('int'), record('S', { a: 'int' }), { a: 1 }, /R cannot be read as S/],
  [withField('long'), withField('int'), { a: 1 }, /long cannot be read as int/],
  [
    withField(logical('long', 'timestamp-millis')),
    withField(logical('long', 'timestamp-micros')),
    { a: 1 },
    /timestamp-millis cannot be read as/,
  ],
  [
    ...[2, 3].map((scale) => withField(logical('bytes', 'decimal', { precision: 9, scale }))),
    { a: '1' },
    /decimal\(9, 2\) cannot be read/,
  ],
]

for (const [index, [writer, reader, value, expected]] of CASES.entries()) {
  test(`${index}: ${JSON.stringify(reader).slice(0, 80)}`, async () => {
    const { encode, decode } = await createAvroCodec(writer)
    const read = () => decode(encode(value), { readerSchema: JSON.stringify(reader) })
    if (expected instanceof RegExp) assertThrowsError(read, 'DecodeError', expected)
    else assert.deepEqual(read(), expected)
  })
}

test('resolves transitive and shared references, in writer and reader schemas', async () => {
  const registry = new ConfluentSchemaRegistry({ url: 'mock://references' })
  const add = async (schema, ...names) => {
    const references = names.map((name) => ({ name, subject: name, version: 1 }))
    return (await registry.register({ type: 'AVRO', schema, references }, { subject: schema.name })).id
  }
  await add(record('shop.Money', { cents: 'long' }))
  await add(record('shop.Line', { price: 'Money' }), 'shop.Money')
  await add(record('shop.Tax', { due: 'shop.Money' }), 'shop.Money')
  const id = await add(record('shop.Order', { lines: array('Line'), tax: 'Tax' }), 'shop.Line', 'shop.Tax')
  const value = { lines: [{ price: { cents: 1 } }], tax: { due: { cents: 2 } } }
  const bytes = await registry.encode(id, value)

  const fresh = new ConfluentSchemaRegistry({ url: 'mock://references' })
  assert.deepEqual(await fresh.decode(bytes), value)
  const references = [{ name: 'shop.Tax', subject: 'shop.Tax', version: 1 }]
  const readerSchema = { type: 'AVRO', schema: record('shop.Order', { tax: 'Tax' }), references }
  assert.deepEqual(await fresh.decode(bytes, { readerSchema }), { tax: value.tax })
})

test('one client reads two versions of one record name', async () => {
  const [first, second] = [await createAvroCodec(withField('int')), await createAvroCodec(withField('string'))]
  assert.deepEqual(await first.registry.decodeBatch([first.frame('02'), second.frame('0261')]), [{ a: 1 }, { a: 'a' }])
})

test('rejects a schema with an ambiguous wire format, and gives the location', async () => {
  const cases = [
    [withField('Missing'), /in R\.a: the type Missing/],
    ['{"type":\n"record",}', /line 2 column 10/],
    [
      {
        type: 'record',
        name: 'R',
        fields: [
          { name: 'a', type: 'int' },
          { name: 'a', type: 'int' },
        ],
      },
      /two fields named a/,
    ],
    [['int', ['string']], /another union/],
  ]
  for (const [schema, message] of cases) await assert.rejects(createAvroCodec(schema), { name: 'UserError', message })
})

test('a decimal and a string do not read as each other', async () => {
  const types = [logical('string', 'money'), logical('bytes', 'decimal', { precision: 10, scale: 2 })]
  for (const [written, read] of [types, types.toReversed()]) {
    const { encode, decode } = await createAvroCodec(withField(written))
    assert.throws(() => decode(encode({ a: '0.65' }), { readerSchema: withField(read) }), /decimal/)
  }
})

test("a branch's alias takes precedence over a simple name match in another namespace", async () => {
  const { encode, decode } = await createAvroCodec(withField(record('a.T', { x: 'int' })))
  const branches = [
    record('b.T', { y: field('int', { default: 0 }) }),
    record('c.U', { x: 'int' }, { aliases: ['a.T'] }),
  ]
  assert.deepEqual(decode(encode({ a: { x: 1 } }), { readerSchema: withField(branches) }), { a: { 'c.U': { x: 1 } } })
})

test('an alias renames a field whose old name the reader reuses', async () => {
  const renamed = field('int', { aliases: ['a'], default: -1 })
  for (const [writer, value, reader, expected] of [
    [{ a: 'int' }, { a: 1 }, { a: field('int', { default: 0 }), b: renamed }, { a: 0, b: 1 }],
    [{ a: 'int' }, { a: 1 }, { b: renamed, a: field('string', { default: '' }) }, { b: 1, a: '' }],
    [
      { a: 'int', b: 'int' },
      { a: 1, b: 2 },
      { b: renamed, c: field('int', { aliases: ['b'] }) },
      { b: 1, c: 2 },
    ],
    // These writers already reuse the name.
    [
      { a: 'int', b: 'int' },
      { a: 1, b: 2 },
      { a: 'int', c: field('int', { aliases: ['a', 'b'] }) },
      { a: 1, c: 2 },
    ],
    [
      { a: 'int', b: 'int' },
      { a: 1, b: 2 },
      { a: 'long', b: renamed },
      { a: 1, b: 2 },
    ],
  ]) {
    const { encode, decode } = await createAvroCodec(R(writer))
    assert.deepEqual(decode(encode(value), { readerSchema: R(reader) }), expected)
  }
})

test('a registry compares the type of a field that reuses the old name of a renamed field', async () => {
  const registry = new ConfluentSchemaRegistry({ url: 'mock://reused-field-name' })
  const register = (fields) => registry.register({ type: 'AVRO', schema: R(fields) }, { subject: 'values' })
  const renamed = field('int', { aliases: ['a'] })
  await register({ a: 'int' })
  await assert.rejects(register({ b: renamed, a: field('string', { default: '' }) }), /int cannot be read as string/)
  await register({ b: renamed, a: field('long', { default: 0 }) })
})

test("a registry resolves an alias in the namespace of the reader's type", async () => {
  const registry = new ConfluentSchemaRegistry({ url: 'mock://alias-namespace' })
  const register = (subject, name, aliases) =>
    registry.register({ type: 'AVRO', schema: { type: 'record', name, aliases, fields: [] } }, { subject })
  await register('moved', 'old.Order')
  await assert.rejects(register('moved', 'shop.Purchase', ['Order']), /old\.Order cannot be read as shop\.Purchase/)
  await register('moved', 'shop.Purchase', ['old.Order'])
  await register('qualified', 'Order')
  await assert.rejects(register('qualified', 'shop.Purchase', ['.Order']), /cannot be read as/)
  await register('qualified', 'Purchase', ['.Order'])
})

test("a registry refuses a field whose name and alias match two of the writer's fields", async () => {
  const registry = new ConfluentSchemaRegistry({ url: 'mock://ambiguous-alias' })
  const register = (fields) => registry.register({ type: 'AVRO', schema: R(fields) }, { subject: 'values' })
  await register({ a: 'int', b: 'int' })
  await assert.rejects(register({ b: field('int', { aliases: ['a'] }) }), /match several of the writer's fields/)
  await register({ b: field('int', { aliases: ['c'] }) })
})

test("a decimal keeps its value if the reader's precision is lower", async () => {
  const [writer, reader] = [12, 4].map((precision) => logical('bytes', 'decimal', { precision, scale: 2 }))
  const { encode, decode } = await createAvroCodec(withField(writer), { logicalTypes: true })
  for (const a of ['1.25', '-1234567890.12'])
    for (const type of [reader, ['null', reader]])
      assert.deepEqual(decode(encode({ a }), { readerSchema: withField(type) }), { a })
})
