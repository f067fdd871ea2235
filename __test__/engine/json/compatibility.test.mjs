// Confluent's compatibility rules for JSON Schema, as the embedded registry enforces them.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createJsonRegistry, DRAFTS, registerJson } from '../../support/json.mjs'

const registry = createJsonRegistry()
const $schema = DRAFTS['draft2020-12']
const string = { type: 'string' }
const integer = { type: 'integer' }
const createOpen = (properties, keywords) => ({ type: 'object', properties, ...keywords })
const createClosed = (properties, keywords) => createOpen(properties, { additionalProperties: false, ...keywords })

async function checkBackward(writer, reader) {
  const { subject } = await registerJson(registry, writer)
  return registry.client.testCompatibility(subject, { type: 'JSON', schema: JSON.stringify(reader) })
}

async function assertIncompatibleAt(path, writer, reader) {
  const { isCompatible, messages } = await checkBackward(writer, reader)
  const label = `${JSON.stringify([writer, reader])}: ${messages}`
  assert.ok(!isCompatible, label)
  assert.ok(messages[0].includes(`at ${path || 'the root'},`), label)
}

async function assertCompatible(writer, reader) {
  const { isCompatible, messages } = await checkBackward(writer, reader)
  assert.ok(isCompatible, `${JSON.stringify([writer, reader])}: ${messages}`)
}

test('a widening is compatible, and its reverse is reported with a path', async () => {
  const cases = [
    ['/type', integer, { type: 'number' }],
    ['', string, { type: ['null', 'string'] }],
    ['', string, {}],
    ['', { oneOf: [string, integer] }, { oneOf: [integer, { type: 'null' }, string] }],
    ['', { oneOf: [string, integer] }, { anyOf: [string, integer] }],
    ['/maxLength', { ...string, maxLength: 5 }, { ...string, maxLength: 6 }],
    ['/maxLength', { type: ['string', 'null'], maxLength: 5 }, { type: ['string', 'null'] }],
    ['/pattern', { ...string, pattern: '^a' }, string],
    ['/exclusiveMinimum', { exclusiveMinimum: 1 }, { exclusiveMinimum: 0 }],
    ['/multipleOf', { multipleOf: 0.3 }, { multipleOf: 0.1 }],
    ['/enum', { ...string, enum: ['a'] }, { ...string, enum: ['b', 'a'] }],
    ['/const', { const: 'a' }, { enum: ['a', 'b'] }],
    ['/not', { not: { type: 'number' } }, { not: integer }],
    ['/properties/a~1b', createClosed({}), createClosed({ 'a/b': string })],
    ['/properties/a', createOpen({ a: string }), createOpen({})],
    ['/required', createOpen({ a: string }, { required: ['a'] }), createOpen({ a: string })],
    ['/additionalProperties', createClosed({}), createOpen({})],
    ['/additionalProperties/type', { additionalProperties: integer }, { additionalProperties: { type: 'number' } }],
    [
      '/properties/a/type',
      createOpen({ a: integer }),
      createOpen({}, { patternProperties: { '^a': { type: 'number' } } }),
    ],
    ['/dependencies/a', { dependencies: { a: ['b', 'c'] } }, { dependencies: { a: ['b'] } }],
    ['/unevaluatedProperties', { $schema, type: 'object', unevaluatedProperties: false }, { $schema, type: 'object' }],
    [
      '/oneOf/1/properties/a/type',
      ...['integer', 'number'].map((type) => ({ oneOf: [string, createOpen({ a: { type } })] })),
    ],
    ['/items', { type: 'array', items: string }, { type: 'array' }],
    ['/items/1', { items: [string], additionalItems: false }, { items: [string, string], additionalItems: false }],
    ['/prefixItems/1', { $schema, prefixItems: [string, string] }, { $schema, prefixItems: [string] }],
    ['/uniqueItems', { type: 'array', uniqueItems: true }, { type: 'array' }],
  ]
  for (const [path, narrow, wide] of cases) {
    await assertCompatible(narrow, wide)
    await assertIncompatibleAt(path, wide, narrow)
  }
})

test('a required property can be added to a closed object only with a default', async () => {
  const createReader = (property) => createClosed({ a: property }, { required: ['a'] })
  await assertCompatible(createClosed({}), createReader({ ...string, default: '' }))
  await assertIncompatibleAt('/required', createClosed({}), createReader(string))
})

test('schemas are compared as Confluent reads them', async () => {
  await assertCompatible({ ...string, nullable: true }, { ...string, format: 'uuid', title: 'Id' })
  await assertCompatible({ type: 'array' }, { type: 'array', prefixItems: [string] })
  await assertCompatible({ type: 'number', 'connect.type': 'bytes' }, { ...string, 'connect.type': 'bytes' })
})

test('from 2019-09 on, the keywords of an inline branch count as branches, as in Confluent', async () => {
  const status = { ...string, enum: ['NEW'] }
  const createNullable = (branch) => ({ $schema, anyOf: [branch, { type: 'null' }], $defs: { status } })
  await assertCompatible({ $schema, ...status }, createNullable(status))
  await assertCompatible(createNullable(status), createNullable({ ...status, enum: ['NEW', 'PAID'] }))
  await assertIncompatibleAt('', createNullable(status), createNullable(string))
  await assertCompatible(createNullable({ $ref: '#/$defs/status' }), createNullable(string))
  await assertCompatible(...[status, string].map((branch) => ({ ...createNullable(branch), $schema: DRAFTS.draft7 })))
  // Confluent accepts this change, although the reader rejects old messages.
  await assertIncompatibleAt('/anyOf/0', createNullable(string), createNullable(status))
})

test('connect.type does not make the members of a type list interchangeable', async () => {
  const createDecimal = (multipleOf) => ({ type: ['number', 'null'], 'connect.type': 'bytes', multipleOf })
  await assertCompatible(createDecimal(0.1), createDecimal(0.01))
  await assertIncompatibleAt('/multipleOf', createDecimal(0.01), createDecimal(0.1))
})

test('a change inside a cycle of references is found from every branch', async () => {
  const createSchema = (type, first) => ({
    anyOf: [createOpen({ node: { $ref: '#/definitions/node' } }), first],
    properties: { list: { $ref: '#/definitions/list' } },
    definitions: {
      node: createOpen({ list: { $ref: '#/definitions/list' }, value: { type } }),
      list: { type: 'array', items: { $ref: '#/definitions/node' } },
    },
  })
  await assertCompatible(createSchema('integer', {}), createSchema('number', {}))
  assert.ok(!(await checkBackward(createSchema('number', string), createSchema('integer', string))).isCompatible)
  const createTree = (type) => createOpen({ children: { type: 'array', items: { $ref: '#' } }, value: { type } })
  await assertIncompatibleAt('/properties/value/type', createTree('number'), createTree('integer'))
})

test('referenced schemas are compared by content', async () => {
  const schema = JSON.stringify(createOpen({ price: { $ref: 'money.json' } }))
  const createReferences = async (money) => [
    { name: 'money.json', subject: (await registerJson(registry, money)).subject, version: 1 },
  ]
  const { subject } = await registerJson(registry, schema, await createReferences({ type: 'number' }))
  const references = await createReferences(integer)
  const { messages } = await registry.client.testCompatibility(subject, { type: 'JSON', schema, references })
  assert.match(messages[0], /at \/properties\/price\/type,/)
})

test('alternatives whose path count doubles at each level are compared once', async () => {
  const createSchema = (last) => {
    const createLevel = (_, index) => ({
      anyOf: [1, 2].map((maxItems) => ({ maxItems, items: { $ref: `#/definitions/${index + 1}` } })),
    })
    return { $ref: '#/definitions/0', definitions: { ...Array.from({ length: 60 }, createLevel), 60: last } }
  }
  await assertCompatible(createSchema(integer), createSchema({ type: 'number' }))
  assert.ok(!(await checkBackward(createSchema(integer), createSchema(string))).isCompatible)
})

test('a comparison that is nested past the limit is an error and not a result', async () => {
  const createSchema = (last) => {
    const levels = Array.from({ length: 450 }, (_, index) => ({ items: { $ref: `#/definitions/${index + 1}` } }))
    return { $ref: '#/definitions/0', definitions: { ...levels, 450: last } }
  }
  await assert.rejects(checkBackward(createSchema(integer), createSchema(string)), { status: 501 })
})

test('the embedded registry rejects an incompatible version', async () => {
  const register = (schema) => registry.register({ type: 'JSON', schema }, { subject: 'evolving-value' })
  await registry.client.setConfig({ compatibility: 'FULL' }, 'evolving-value')
  await register(createClosed({ id: integer }))
  await register(createClosed({ id: { ...integer, description: 'The id.' } }))
  await assert.rejects(register(createClosed({ id: string })), { status: 409, message: /\/properties\/id/ })
  await assert.rejects(register(createClosed({ id: integer, note: string })), { status: 409 })
})

test('the LENIENT policy allows adding, removing and closing properties, and no change of type', async () => {
  const withDefault = { ...string, default: '' }
  const cases = [
    [createOpen({}), createOpen({ a: string }), true],
    [createOpen({}), createOpen({ a: withDefault }, { required: ['a'] }), true],
    [createClosed({ a: string }), createClosed({}), true],
    [createOpen({ a: string }), createClosed({ a: string }), true],
    [createOpen({}), createOpen({}, { additionalProperties: string }), true],
    [createOpen({}, { $schema }), createOpen({}, { $schema, unevaluatedProperties: false }), true],
    [createOpen({}), createOpen({ a: string }, { required: ['a'] }), false],
    [createOpen({ a: integer }), createOpen({ a: string }), false],
    [
      createOpen({}, { additionalProperties: integer }),
      createOpen({ a: string }, { additionalProperties: integer }),
      false,
    ],
    [{ $schema, prefixItems: [string] }, { $schema, prefixItems: [string], items: false }, false],
  ]
  for (const [writer, reader, expected] of cases) {
    assert.equal((await checkBackward(writer, reader)).isCompatible, false)
    const { subject } = await registerJson(registry, writer)
    await registry.client.setConfig({ compatibilityPolicy: 'LENIENT' }, subject)
    const { isCompatible } = await registry.client.testCompatibility(subject, {
      type: 'JSON',
      schema: JSON.stringify(reader),
    })
    assert.equal(isCompatible, expected, JSON.stringify([writer, reader]))
  }
})
