import assert from 'node:assert/strict'
import { test } from 'node:test'
import { logical, record } from '../support/avro.mjs'
import { createDirectory, createWorkspace, runCommand } from '../support/cli.mjs'
import { associateSubject } from '../support/registries.mjs'
import { getCompilerErrors } from '../support/typescript.mjs'

const ORDER = record('shop.Order', { id: 'int' })
const EQUAL = `type Equal<A, B> = [A, B] extends [B, A] ? true : false
const assertEqual = <A, B>(_: Equal<A, B>) => {}\n`

test('--topic maps each topic to its key, value and input types', async (t) => {
  const { run, registry } = await createWorkspace(t)
  const schemas = {
    'orders-key': '"string"',
    'orders-value': ORDER,
    'pets-value': [record('Cat', { lives: 'int' }), record('Topics', { tag: 'string' })],
    'pay.v1-value': {
      type: 'PROTOBUF',
      schema: 'syntax = "proto3"; message Payment { Card card = 1; } message Card {}',
    },
    'events-shop.Paid': record('shop.Paid', { cents: 'int' }),
    'events-shop.Sent': record('shop.Sent', { carrier: 'string' }),
    'events-dlq-value': record('Unrelated', {}),
  }
  for (const [subject, schema] of Object.entries(schemas))
    await registry.register(Array.isArray(schema) ? JSON.stringify(schema) : schema, { subject })
  const { stdout, stderr } = await run('types -t orders -t pets -t pay.v1 -t events')
  assert.match(stderr, /^schemawire: warning: the topic events has 2 value types.*--type-names.*\n$/)
  const checks = `assertEqual<Topics['orders'], { key: string; keyInput: string; value: Order; valueInput: OrderInput }>(true)
    assertEqual<Topics['pets']['value'], { Cat: Cat } | { Topics: { tag: string } }>(true)
    assertEqual<Topics['pay.v1']['valueInput'], PaymentInput>(true)
    assertEqual<Topics['events']['value'], Paid | Sent>(true)
    assertEqual<Topics['events']['key'], unknown>(true)`
  assert.equal(getCompilerErrors(t, { 'topics.ts': stdout + EQUAL + checks }), '')
  assert.match((await run('types -t absent')).stderr, /no subject absent-value/)
})

test('--topic uses local files without a registry, and the types follow --temporal and --connect-types', async (t) => {
  const fields = {
    at: logical('long', 'timestamp-nanos'),
    time: logical('int', 'time-millis'),
    day: { type: 'int', 'connect.name': 'io.debezium.time.Date' },
    doc: { type: 'string', 'connect.name': 'io.debezium.data.Json' },
  }
  const day = { type: 'integer', title: 'io.debezium.time.Date' }
  const cwd = createDirectory(t, {
    'rows-value.avsc': record('Row', fields),
    'rows-key.json': {
      title: 'RowKey',
      type: 'object',
      properties: { day },
      required: ['day'],
      additionalProperties: false,
    },
  })
  const expected = {
    '': ['{ at: number | bigint; time: number; day: number; doc: string }', 'number | bigint'],
    ' --connect-types': ['{ at: number | bigint; time: number; day: Date; doc: unknown }', 'Date'],
    ' --connect-types --temporal': [
      '{ at: Temporal.Instant; time: Temporal.PlainTime; day: Temporal.PlainDate; doc: unknown }',
      'Temporal.PlainDate',
    ],
  }
  const modules = {}
  for (const [index, [flags, [value, keyDay]]] of Object.entries(expected).entries()) {
    const { stdout } = await runCommand(`types . -t rows${flags}`, { cwd })
    assert.equal(stdout.includes('Temporal'), flags.includes('--temporal'))
    modules[`rows${index}.ts`] = `${stdout}${EQUAL}assertEqual<Topics['rows']['value'], ${value}>(true)
      assertEqual<Topics['rows']['key']['day'], ${keyDay}>(true)
      export const toInputs = (row: Row, key: RowKey): [RowInput, RowKeyInput] => [row, key]`
  }
  assert.equal(getCompilerErrors(t, modules), '')
})

test('--type-names gives each event type of a topic a discriminant', async (t) => {
  const counts = {
    title: 'Counts',
    properties: { total: { type: 'number' } },
    additionalProperties: { type: 'number' },
  }
  const cwd = createDirectory(t, {
    'orders-value.avsc': ORDER,
    'pets-value.avsc': ['null', record('Cat', { lives: 'int' }), record('Ghost', {})],
    'pay-value.proto':
      'syntax = "proto3"; message Paid { Card card = 1; } message Card {} message Refund { message Line {} Refund next = 1; }',
    'counts.json': counts,
    'flags.json': { title: 'Flags', type: 'object', additionalProperties: { type: 'boolean' } },
    'logs-Login.avsc': record('Login', {}),
  })
  const command = 'types . --type-names -t orders -t pets -t pay -t refunds=Refund -t stats=Counts,Flags -t logs'
  const { stdout, stderr } = await runCommand(command, { cwd })
  assert.equal(stderr, '')
  assert.match(stdout, /^\/\/ For a registry object with the options \{ typeNames: true \}/)
  const checks = `type Names<Topic extends keyof Topics> = NonNullable<Topics[Topic]['value']>['$typeName']
    assertEqual<Names<'orders'>, 'shop.Order'>(true)
    assertEqual<Names<'pets'>, 'Cat' | 'Ghost'>(true)
    assertEqual<Names<'pay'>, 'Paid' | 'Refund'>(true)
    assertEqual<Names<'logs'>, 'Login'>(true)
    assertEqual<Names<'stats'>, 'Counts' | 'Flags'>(true)
    assertEqual<[Order['$typeName'], Paid['$typeName'], Counts['$typeName']], ['shop.Order', 'Paid', 'Counts']>(true)
    // A nested message has no type name.
    assertEqual<[Card['$typeName'], Refund['$typeName']], ['Card' | undefined, 'Refund' | undefined]>(true)
    export const order: OrderInput = { $typeName: 'shop.Order', id: 1 }
    type Inputs = { [Topic in keyof Topics]: Topics[Topic]['valueInput'][] }
    export const inputs: Inputs = {
      orders: [{ id: 1 }, { $typeName: 'shop.Order', id: 1 }],
      pets: [{ $typeName: 'Cat', lives: 9 }, { $typeName: 'Ghost' }, null],
      pay: [{ $typeName: 'Paid', card: {} }, { $typeName: 'Refund' }],
      // @ts-expect-error Without its name, the value would be encoded as the first message of the file.
      refunds: [{ next: null }],
      stats: [{ $typeName: 'Counts', total: 1, other: 2 }, { $typeName: 'Flags', isOn: true }],
      logs: [{}],
    }
    export const forward = (values: { [Topic in keyof Topics]: Topics[Topic]['value'][] }): Inputs => values`
  assert.equal(getCompilerErrors(t, { 'topics.ts': stdout + EQUAL + checks }), '')
  assert.equal((await runCommand('types . -t stats=', { cwd })).status, 2)
})

test('a Connect decimal in JSON is a number or base64, unless it is converted', async (t) => {
  const price = {
    type: 'number',
    title: 'org.apache.kafka.connect.data.Decimal',
    'connect.type': 'bytes',
    'connect.parameters': { scale: '2' },
  }
  const properties = {
    price,
    flag: { oneOf: [price, { type: 'boolean' }] },
    text: { oneOf: [price, { type: 'string' }] },
  }
  const cwd = createDirectory(t, { 'row.json': { type: 'object', properties } })
  assert.match((await runCommand('types row.json', { cwd })).stdout, /price\?: number \| string\n/)
  const { stdout } = await runCommand('types row.json --connect-types', { cwd })
  assert.match(stdout, /price\?: string\n {2}flag\?: string \| boolean\n {2}text\?: number \| string\n/)
})

test("register, check, encode and types agree on a topic's subject, which an association can select", async (t) => {
  const { run, url } = await createWorkspace(t, {
    'schemas/orders-value.avsc': ORDER,
    'schemas/orders-key.proto': 'syntax = "proto3"; message OrderKey {}',
    'schemas/pets-value.avsc': record('Cat', {}),
    'other/pets-value.avsc': record('Bird', {}),
    'changed.avsc': record('Dog', { tag: 'string' }),
  })
  await run('register schemas/pets-value.avsc --subject governed')
  await associateSubject(url, 'pets', 'governed')

  assert.match((await run('register schemas other')).stderr, /would be versions of one subject, governed/)
  const { stdout } = await run('register schemas')
  assert.deepEqual(stdout.match(/^\S+/gm), ['orders-key', 'orders-value', 'governed'])
  assert.equal((await run('check schemas --require-subject')).stdout, '3 compatible\n')
  assert.match((await run('check changed.avsc --topic pets')).stdout, /not compatible with governed/)
  assert.equal((await run('encode --topic pets', '{}')).stdout, '0000000001\n')
  assert.match((await run('types --topic pets')).stdout, /value: Cat\n/)
})
