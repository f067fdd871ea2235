import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'node:test'
import { avdlToAVSC as referenceAvdlToAVSC } from '@kafkajs/confluent-schema-registry'
import avsc from 'avsc'
import { avdlToAVSC, avdlToAVSCAsync } from 'schemawire/kafkajs'
import { record } from '../support/avro.mjs'
import { createDirectory, createWorkspace, successResult } from '../support/cli.mjs'

const createProtocol = (extraField = '') => `@namespace("shop")
protocol Shop {
  enum Status { NEW, PAID }
  record Refund { long cents; ${extraField} }
  /** An order. */
  record Order { long id; union { null, Status } status = null; array<string> tags = []; }
}`
const MAIN_SCHEMA = `namespace shop;
schema Invoice;
import schema "money.avsc";
/**
 * An invoice,
 * with tax.
 */
record Invoice { Money total; decimal(6, 2) tax; }`

test('avdlToAVSC returns the same type as the function that it replaces', async (t) => {
  const path = join(createDirectory(t, { 'shop.avdl': createProtocol() }), 'shop.avdl')
  const toCanonicalForm = (schema) => avsc.Type.forSchema(schema).schema()
  assert.deepEqual(toCanonicalForm(avdlToAVSC(path)), toCanonicalForm(referenceAvdlToAVSC(path)))
  assert.equal((await avdlToAVSCAsync(path)).doc, 'An order.')
  assert.throws(() => avdlToAVSC(`${path}.absent`), { code: 'ENOENT' })
})

test('register, encode and types take an IDL file with imports, a byte order mark and CRLF', async (t) => {
  const { run } = await createWorkspace(t, {
    'invoice.avdl': `\ufeff${MAIN_SCHEMA.replaceAll('\n', '\r\n')}`,
    'unix.avdl': MAIN_SCHEMA,
    'lib/money.avsc': record('shop.Money', { cents: 'long' }),
  })
  for (const file of ['invoice.avdl', 'unix.avdl'])
    assert.deepEqual(await run(`register ${file} -I lib -t invoices`), successResult('invoices-value\t1\t1\n'))
  assert.equal((await run('encode -t invoices', '{"total":{"cents":1},"tax":"0.05"}')).stdout, '0000000001020205\n')
  assert.match((await run('types invoice.avdl -I lib')).stdout, /export interface Invoice \{\n {2}total: Money/)
})

test('the error for an imported JSON file with a byte order mark names that cause', async (t) => {
  const money = JSON.stringify(record('shop.Money', { cents: 'long' }))
  const { run } = await createWorkspace(t, {
    'invoice.avdl': MAIN_SCHEMA,
    'marked/money.avsc': `\ufeff${money}`,
    'malformed/money.avsc': `#${money}`,
  })
  const { stderr } = await run('types invoice.avdl -I marked')
  assert.match(stderr, /money\.avsc must be saved as UTF-8 without a byte order mark/)
  assert.match((await run('types invoice.avdl -I malformed')).stderr, /invalid JSON in .*money\.avsc/)
})

test('each type that no other type uses is a schema of its own', async (t) => {
  const { run } = await createWorkspace(t, {
    'old/shop.avdl': createProtocol(),
    'new/shop.avdl': createProtocol('int added;'),
  })
  assert.equal((await run('register old/shop.avdl')).stdout, 'shop.Refund\t1\t1\nshop.Order\t1\t2\n')
  assert.match((await run('register old/shop.avdl -t shop')).stderr, /shop\.Refund.*shop\.Order/)
  for (const flags of ['', ' --against old']) {
    const { status, stdout } = await run(`check new${flags}`)
    assert.equal(status, 1)
    assert.match(stdout, /shop\.Refund\.added.*\n1 compatible, 1 incompatible\n$/s)
  }
})

test('an .avsc file finds a type in an IDL file, and a syntax error has its position', async (t) => {
  const { run } = await createWorkspace(t, {
    'a/event.avsc': record('shop.Event', { refund: 'Refund' }),
    'a/shop.avdl': createProtocol(),
    'broken.avdl': 'protocol P {\n  record R { int a }\n}',
  })
  assert.match((await run('register a/event.avsc')).stdout, /^shop\.Event\t.*\nshop\.Refund\t/)
  const { status, stderr } = await run('types broken.avdl')
  assert.equal(status, 1)
  assert.match(stderr, /^broken\.avdl:2:\d+: /)
})
