import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { logical, record } from '../support/avro.mjs'
import { createDirectory, createWorkspace, runCommand, successResult } from '../support/cli.mjs'
import { getCompilerErrors, toExpression } from '../support/typescript.mjs'

const BIG = 9007199254740993n

const avro = record('shop.Root', {
  id: 'long',
  ratio: 'float',
  raw: 'bytes',
  hash: { type: 'fixed', name: 'Hash', size: 2 },
  status: { type: 'enum', name: 'Status', symbols: ['NEW', 'PAID'] },
  note: ['null', 'string'],
  bare: ['null', 'long', 'string', { type: 'array', items: 'boolean' }],
  pet: [record('Cat', { lives: 'int' }), record('Dog', { tag: 'string' })],
  grid: { type: 'array', items: { type: 'array', items: ['null', 'double'] } },
  stock: { type: 'map', values: 'long' },
  at: logical('long', 'timestamp-millis'),
  fine: logical('long', 'timestamp-micros'),
  day: ['null', logical('int', 'date'), 'string'],
  total: logical('bytes', 'decimal', { precision: 6, scale: 2 }),
  uuid: logical('fixed', 'uuid', { name: 'Uuid', size: 16 }),
  nothing: record('Date', {}),
  next: ['null', 'Root'],
})
avro.fields.push({ name: 'count', type: 'int', default: 1 })

const minimalAvro = {
  id: '5',
  ratio: 0.5,
  raw: new Uint8Array([1]),
  hash: Buffer.of(1, 2),
  status: 'NEW',
  pet: { tag: 'x' },
  grid: [[1.5, null]],
  stock: { a: BIG, b: { low: 1, high: 0, unsigned: false } },
  at: new Date(1000),
  fine: '2020-01-01T00:00:00.000001Z',
  total: 1.25,
  uuid: 'b7b4a7f0-9c96-4e4a-a687-fb5de9ef0c63',
  nothing: {},
}

const protobuf = `syntax = "proto3";
package shop;
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
message Root {
  enum Status { NEW = 0; PAID = 1; }
  uint64 id = 1;
  Status status = 2;
  optional string gift_note = 3;
  repeated bytes parts = 4;
  map<int64, Root> children = 5;
  oneof payment { string card = 6; int32 points = 7; }
  google.protobuf.Timestamp at = 8;
  google.protobuf.Duration wait = 9;
  google.protobuf.Struct extra = 10;
  google.protobuf.Int64Value limit = 11;
}`

const json = {
  title: 'Root',
  type: 'object',
  required: ['id', 'kind'],
  additionalProperties: false,
  properties: {
    id: { type: 'integer' },
    kind: { enum: ['a', 1, null] },
    at: { type: 'string', format: 'date-time' },
    'odd key': { type: ['number', 'string'] },
    labels: { type: 'object', properties: { main: { type: 'boolean' } }, additionalProperties: { type: 'string' } },
    children: { type: 'array', items: { $ref: '#' } },
    anything: {},
  },
}

/** For each format: inputs that must encode and type-check under the options, and ones that must do neither. */
const FORMATS = {
  'root.avsc': {
    schema: { type: 'AVRO', schema: avro },
    inputs: () => [
      minimalAvro,
      {
        ...minimalAvro,
        id: BIG,
        note: 'n',
        bare: [true],
        pet: { 'shop.Cat': { lives: 9 } },
        next: minimalAvro,
        count: 2,
      },
      { ...minimalAvro, bare: 7, day: 'text', at: 5, total: '-1.29' },
      { ...minimalAvro, day: 20000, note: undefined },
    ],
    invalid: [
      { ...minimalAvro, status: 'LOST' },
      { ...minimalAvro, id: undefined },
      { ...minimalAvro, raw: 'AQ==' },
      { ...minimalAvro, count: null },
      { ...minimalAvro, cuont: 1 },
    ],
  },
  'root.proto': {
    schema: { type: 'PROTOBUF', schema: protobuf },
    inputs: ({ keepCase, logicalTypes }) => [
      {},
      { id: BIG, status: 'PAID', [keepCase ? 'gift_note' : 'giftNote']: 'g', parts: ['AQ==', Buffer.of(2)], card: 'c' },
      { status: 7, children: { 5: { points: 1, id: null } }, at: new Date(1000), wait: { seconds: 1 } },
      logicalTypes ? { wait: '1.5s', extra: { a: [1, null] }, limit: BIG } : { limit: { value: 1 }, extra: {} },
    ],
    invalid: [{ status: 'LOST' }, { parts: [1] }, { points: '1' }],
  },
  'root.json': {
    schema: { type: 'JSON', schema: json },
    inputs: () => [
      { id: 1, kind: null },
      { id: BIG, kind: 'a', at: new Date(0), 'odd key': 1.5, labels: { main: true, x: 'y' }, anything: [{}] },
      { id: 2, kind: 1, children: [{ id: 3, kind: 'a', at: undefined }] },
    ],
    invalid: [{ id: 1 }, { id: 1, kind: 'b' }, { id: 1, kind: 1, other: 1 }],
  },
}

const SETTINGS = [
  [[], {}],
  [['--int64', 'bigint', '--logical-types'], { int64: 'bigint', logicalTypes: true }],
  [['--int64', 'string', '--enums', 'string', '--keep-case'], { int64: 'string', enums: 'string', keepCase: true }],
]

test('encodable values match the input types, and decoded values match both types, under each set of options', async (t) => {
  const modules = {}
  for (const [file, { schema, inputs, invalid }] of Object.entries(FORMATS)) {
    const cwd = createDirectory(t, { [file]: schema.schema })
    for (const [index, [flags, options]] of SETTINGS.entries()) {
      const { stdout, stderr } = await runCommand(['types', file, ...flags], { cwd })
      assert.equal(stderr, '')
      const registry = new ConfluentSchemaRegistry({ url: 'mock://types', ...options })
      const { id } = await registry.register(schema, { subject: file })
      const decoded = await registry.decodeBatch(await registry.encodeBatch(id, inputs(options)))
      for (const value of invalid) await assert.rejects(registry.encode(id, value), { name: 'SchemaValidationError' })
      modules[`${file}-${index}.ts`] = [
        stdout,
        `export const inputs: RootInput[] = ${toExpression(inputs(options))}`,
        `export const decoded: Root[] = ${toExpression(decoded)}`,
        'export const again: RootInput[] = decoded',
        ...invalid.map(
          (value, n) => `// @ts-expect-error\nexport const invalid${n}: RootInput = ${toExpression(value)}`,
        ),
      ].join('\n')
    }
  }
  assert.equal(getCompilerErrors(t, modules), '')
})

test('decoded types are no wider than the values, and carry the docs', async (t) => {
  const order = {
    type: 'record',
    name: 'shop.Order',
    doc: 'An order.',
    fields: [
      { name: 'id', type: 'long', doc: 'Unique.\nNever reused.' },
      { name: 'at', type: ['null', logical('long', 'timestamp-millis')] },
      { name: 'amount', type: ['int', 'double'], default: 0 },
    ],
  }
  const { stdout } = await runCommand('types order.avsc --int64 bigint --logical-types', {
    cwd: createDirectory(t, { 'order.avsc': order }),
  })
  const expected = `/** An order. */
export interface Order {
  /**
   * Unique.
   * Never reused.
   */
  id: bigint
  at: Date | null
  amount: { int: number } | { double: number }
}
`
  assert.ok(stdout.includes(expected), stdout)
})

test("a schema's text stays text", async (t) => {
  const attack = '*/ export const leak = 1 /*'
  const schema = {
    title: 'x {} export const leak = 1; interface Y',
    description: `${attack}\u2028${attack}`,
    type: 'object',
    properties: { '": 1 }; //': { description: attack, enum: ['"\\\n\u2028'] }, new: { type: 'string' } },
  }
  const { stdout } = await runCommand('types odd.json', { cwd: createDirectory(t, { 'odd.json': schema }) })
  const use = `import * as odd from './odd.js'\n// @ts-expect-error\nodd.leak`
  assert.match(stdout, /export interface XExportConstLeak1InterfaceY /)
  assert.equal(getCompilerErrors(t, { 'odd.ts': stdout, 'use.ts': use }), '')
})

test('common types are declared once, and different versions of one name get different names', async (t) => {
  const cwd = createDirectory(t, {
    'money.avsc': record('Money', { cents: 'int' }),
    'order.avsc': record('Order', { total: 'Money' }),
    'refund.avsc': record('Refund', { total: 'Money' }),
    'v1/order.avsc': record('Order', { total: record('Money', { cents: 'int' }) }),
    'v2/order.avsc': record('Order', { total: record('Money', { cents: 'double', unit: 'string' }) }),
    'ids.avsc': { type: 'array', items: 'string' },
    'user-event.schema.json': { type: 'object', properties: { at: { type: 'string' } } },
    'two.proto': 'syntax = "proto3"; message A { map<string, int32> m = 1; } message B { message A {} }',
  })
  const names = async (files) => {
    const { stdout } = await runCommand(`types ${files}`, { cwd })
    return [...stdout.matchAll(/^export \w+ (\w+)(?<!Input) /gm)].map(([, name]) => name).join(' ')
  }
  assert.equal(await names('order.avsc refund.avsc'), 'Order Money Refund')
  assert.equal(await names('v1/order.avsc money.avsc v2/order.avsc'), 'Order Money Order2 Money2')
  assert.equal(await names('ids.avsc user-event.schema.json two.proto'), 'Ids UserEvent A B BA')
})

test('JSON objects that compete for one name keep their own types, and a union keeps its null', async (t) => {
  const createObject = (properties) => ({ type: 'object', properties, additionalProperties: false })
  const [street, city, zip] = ['street', 'city', 'zip'].map((name) => createObject({ [name]: { type: 'string' } }))
  const cwd = createDirectory(t, {
    'customer.json': { ...createObject({ customer: { $ref: '#/$defs/customer' } }), $defs: { customer: city } },
    'order.json': createObject({
      address: { anyOf: [street, city] },
      address2: zip,
      pickup: { type: ['object', 'null'], anyOf: [{ properties: street.properties }, city] },
      sender: { type: ['object', 'null'], anyOf: [street, city] },
    }),
  })
  const { stdout } = await runCommand('types customer.json order.json', { cwd })
  const usage = `
    export const customer: Customer = { customer: { city: 'Oslo' } }
    export const order: Order = { address: { city: 'Oslo' }, address2: { zip: '0150' }, pickup: null }
    // @ts-expect-error
    export const invalid: OrderInput = { sender: null }`
  assert.equal(getCompilerErrors(t, { 'types.ts': stdout + usage }), '')
})

test('a subject yields the same types as its file, and an error leaves the output file unchanged', async (t) => {
  const { run, cwd } = await createWorkspace(t, { 'root.proto': protobuf, 'bad.avsc': '{' })
  await run('register root.proto --topic orders')
  assert.deepEqual(await run('types --subject orders-value -o out.ts'), successResult(''))
  assert.equal((await run('types bad.avsc -o out.ts')).status, 1)
  assert.equal(readFileSync(join(cwd, 'out.ts'), 'utf8'), (await run('types root.proto')).stdout)
})

test('a JSON Schema whose type would double in length 60 times is refused', async (t) => {
  const $defs = { d0: { type: 'string' } }
  for (let level = 1; level <= 60; level++) {
    const below = { $ref: `#/$defs/d${level - 1}` }
    $defs[`d${level}`] = { type: ['array', 'object'], items: below, additionalProperties: below }
  }
  const cwd = createDirectory(t, { 'deep.json': { $defs, $ref: '#/$defs/d60' } })
  const { status, stderr } = await runCommand('types deep.json', { cwd })
  assert.equal(status, 1)
  assert.match(stderr, /too large to print/)
})
