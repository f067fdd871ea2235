// Order, actions, the user's executors, and running each rule once for each message.

import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { promotion } from '../../../dist/engine/tuning.js'
import {
  asAvro,
  asJson,
  asProtobuf,
  assertRuleError,
  createAvroRecord,
  createCondition,
  createEncryptRule,
  createFieldTransform,
  createPayloadRule,
  MEMBER,
  MEMBER_SCHEMAS,
  PII,
  PROTOBUF_PII,
  SUBJECT,
  setUpContract,
  TOPIC,
  tagAvroField,
} from '../../support/rule-schemas.mjs'

const createAppendRule = (suffix) =>
  createFieldTransform(`name == 'id' ; value + '${suffix}'`, { name: `append${suffix}`, mode: 'WRITEREAD' })

for (const [format, schema] of Object.entries(MEMBER_SCHEMAS)) {
  describe(format, () => {
    test('an executor runs once between the built-in rules, on a copy, while the key loads', async () => {
      const calls = []
      const STAMP = (value) => {
        calls.push({ ...value })
        value.id += 'x'
        return value
      }
      const rules = [
        { name: 'first', type: 'STAMP' },
        createAppendRule('1'),
        createEncryptRule(),
        { name: 'last', type: 'STAMP' },
        createAppendRule('2'),
      ]
      const { encode, decode } = await setUpContract({ ...schema, rules }, { rules: { executors: { STAMP } } })
      assert.deepEqual(await decode(await encode(MEMBER)), { ...MEMBER, id: 'm-1x1x22x1x' })
      assert.deepEqual(
        calls.map(({ id, name }) => [id, name === MEMBER.name]),
        [
          ['m-1', true],
          ['m-1x1', false],
          ['m-1x1x22', false],
          ['m-1x1x22x1', true],
        ],
      )
    })

    test('a batch runs the rules of each message once, and reports the index of a failure', async () => {
      const seenAges = []
      const COUNT = ({ age }) => seenAges.push(age) > 0
      const rules = [
        { name: 'count', type: 'COUNT', kind: 'CONDITION', mode: 'WRITE' },
        createCondition('message.age < 150'),
        createEncryptRule(),
      ]
      const { registry } = await setUpContract({ ...schema, rules }, { rules: { executors: { COUNT } } })
      const values = Array.from({ length: 200 }, (_, age) => ({ ...MEMBER, age }))
      await assertRuleError(registry.encodeBatch({ subject: SUBJECT }, values), { rule: 'check', index: 150 })
      assert.deepEqual(
        seenAges,
        values.slice(0, 151).map(({ age }) => age),
      )
      const accepted = [...values.slice(0, 150), null]
      assert.deepEqual(
        await registry.decodeBatch(await registry.encodeBatch({ subject: SUBJECT }, accepted), { topic: TOPIC }),
        accepted,
      )
    })

    test('a dead letter has the original value with its encrypted fields redacted', async () => {
      const deadLetters = []
      const rules = [
        createAppendRule('1'),
        createCondition('message.age < 18', { onFailure: 'DLQ' }),
        createEncryptRule(),
      ]
      const { encode } = await setUpContract(
        { ...schema, rules },
        { rules: { onDeadLetter: async (event) => void deadLetters.push(event) } },
      )
      await assertRuleError(encode(MEMBER), { rule: 'check' })
      assert.deepEqual(
        deadLetters.map(({ value }) => value),
        [{ ...MEMBER, name: '<REDACTED>' }],
      )
    })

    test('a transform whose failure is ignored changes no field', async () => {
      const rules = [createFieldTransform("value + '!'", { onFailure: 'NONE' }), createAppendRule('1')]
      const { encode, decodeRaw } = await setUpContract({ ...schema, rules })
      assert.deepEqual(await decodeRaw(await encode(MEMBER)), { ...MEMBER, id: 'm-11' })
    })
  })
}

const schema = MEMBER_SCHEMAS.Avro

test('a dead letter has no value if the whole payload is encrypted', async () => {
  const deadLetters = []
  const ruleSet = {
    domainRules: [createCondition('false', { onFailure: 'DLQ' })],
    encodingRules: [createPayloadRule()],
  }
  const { encode } = await setUpContract(
    { ...schema, ruleSet },
    { rules: { onDeadLetter: async (event) => void deadLetters.push(event) } },
  )
  await assertRuleError(encode(MEMBER), { rule: 'check' })
  assert.deepEqual(
    deadLetters.map(({ value }) => value),
    [undefined],
  )
})

test('a two-way action applies its first part on write and its second on read', async () => {
  const { encode, decode } = await setUpContract({
    ...schema,
    rules: [createCondition('false', { mode: 'WRITEREAD', onFailure: 'NONE,ERROR' })],
  })
  await assertRuleError(decode(await encode(MEMBER)), { rule: 'check' })
})

test('onSuccess ERROR rejects a message that satisfies the condition', async () => {
  const { encode } = await setUpContract({
    ...schema,
    rules: [createCondition('message.age > 40', { onSuccess: 'ERROR', onFailure: 'NONE' })],
  })
  await encode({ ...MEMBER, age: 40 })
  await assertRuleError(encode(MEMBER), { message: /onSuccess/ })
})

test('an override by name takes precedence over one by type', async () => {
  const rules = [createCondition('false', { name: 'first' }), createCondition('false', { name: 'second' })]
  const { encode } = await setUpContract(
    { ...schema, rules },
    { rules: { overrides: { CEL: { disabled: true }, second: { disabled: false } } } },
  )
  await assertRuleError(encode(MEMBER), { rule: 'second' })
})

test('an executor fails its rule if it throws, or returns a promise, null or a non-boolean condition', async () => {
  const cases = [
    ['TRANSFORM', () => assert.fail('broken'), /threw/],
    ['TRANSFORM', () => Promise.reject(new Error('late')), /must be synchronous/],
    ['TRANSFORM', () => null, /returned null/],
    ['CONDITION', () => 1, /got number/],
  ]
  for (const [kind, CUSTOM, message] of cases) {
    const { encode } = await setUpContract(
      { ...schema, rules: [{ name: 'custom', type: 'CUSTOM', kind }] },
      { rules: { executors: { CUSTOM } } },
    )
    await assertRuleError(encode(MEMBER), { rule: 'custom', message })
  }
})

test('a transform applies once to a message that makes the tape grow', async () => {
  const large = createAvroRecord('Series', { id: tagAvroField('string'), items: { type: 'array', items: 'int' } })
  const { encode, decode } = await setUpContract({
    ...asAvro(large),
    rules: [createAppendRule('1'), createEncryptRule()],
  })
  const { id, items } = await decode(await encode({ id: 'm', items: Array(1_200_000).fill(1) }))
  assert.deepEqual([id, items.length], ['m11', 1_200_000])
})

test('a write rule reads the items of an int array after a message with nulls at the same tape positions', async (t) => {
  // Only generated code leaves half of an item's slot unwritten.
  t.mock.property(promotion, 'writesPerField', 0)
  const createArray = (items) => ({ type: 'array', items })
  const schema = asAvro(createAvroRecord('Row', { optional: createArray(['null', 'int']), ids: createArray('int') }))
  for (const [rule, ids] of [
    [{ name: 'copy', type: 'JSONATA', mode: 'WRITE', expr: '$merge([$, {}])' }, [5, 6, 7]],
    [createCondition('message.ids.all(id, id > 0)'), [5, 6, 7]],
    [createFieldTransform("name == 'ids' ; value + 1"), [6, 7, 8]],
  ]) {
    const { encode, decode } = await setUpContract({ ...schema, rules: [rule] })
    await encode({ optional: [null, null, null, null], ids: [] })
    assert.deepEqual(await decode(await encode({ optional: [], ids: [5, 6, 7] })), { optional: [], ids }, rule.type)
  }
})

test('an executor after ENCRYPT passes on the ciphertext of a uuid, which is validated as plaintext', async () => {
  const schema = asAvro(createAvroRecord('Session', { id: tagAvroField({ type: 'string', logicalType: 'uuid' }) }))
  const rules = [createEncryptRule(), { name: 'audit', type: 'AUDIT', mode: 'WRITEREAD' }]
  const seenIds = new Set()
  const executors = { AUDIT: (value) => seenIds.add(value.id) && value }
  const { encode, decode } = await setUpContract({ ...schema, rules }, { rules: { executors } })
  const id = '123e4567-e89b-12d3-a456-426614174000'
  assert.deepEqual(await decode(await encode({ id })), { id })
  assert.deepEqual([seenIds.size, seenIds.has(id)], [1, false])
  await assert.rejects(encode({ id: 'other' }), { name: 'SchemaValidationError' })
})

test('an executor after ENCRYPT receives converted values, and no converter rejects or modifies a ciphertext', async () => {
  const decimal = { type: 'bytes', logicalType: 'decimal', precision: 9, scale: 2 }
  const email = { type: 'string', logicalType: 'email' }
  const fields = { salary: tagAvroField(decimal), email: tagAvroField(email), bonus: ['null', decimal] }
  const rules = [
    { name: 'before', type: 'AUDIT', mode: 'WRITEREAD' },
    createEncryptRule(),
    { name: 'after', type: 'AUDIT', mode: 'WRITEREAD' },
  ]
  const bonuses = []
  const executors = { AUDIT: (value) => bonuses.push(value.bonus) && value }
  const logicalTypes = { builtIn: true, email: { encode: (text) => text.toLowerCase(), decode: (text) => text } }
  const schema = asAvro(createAvroRecord('Employee', fields))
  const { encode, decode } = await setUpContract({ ...schema, rules }, { rules: { executors }, logicalTypes })
  const employee = { salary: '12.50', email: 'ada@example.com', bonus: '0.07' }
  assert.deepEqual(await decode(await encode(employee)), employee)
  assert.deepEqual(bonuses, ['0.07', '0.07', '0.07', '0.07'])
})

const AUDIT_RULE = { name: 'audit', type: 'AUDIT', mode: 'WRITEREAD' }

/** Asserts that `value` round-trips, and returns the copies that the AUDIT rules receive on write and on read. */
async function collectAuditedValues(version, value, options) {
  const values = []
  const executors = { AUDIT: (copy) => values.push(copy) && copy }
  const { encode, decode } = await setUpContract(version, { rules: { executors }, ...options })
  assert.deepEqual(await decode(await encode(value)), value)
  assert.equal(values.length, 2)
  return values
}

test('a field is converted for an executor until its own ENCRYPT rule has run', async () => {
  const decimal = { type: 'bytes', logicalType: 'decimal', precision: 9, scale: 2 }
  const badge = createAvroRecord('Badge', { code: tagAvroField('string') }, { logicalType: 'badge' })
  const fields = { salaries: tagAvroField({ type: 'array', items: ['null', decimal] }), bonus: decimal, badge }
  const version = {
    ...asAvro(createAvroRecord('Employee', fields)),
    metadata: { tags: { 'Employee.bonus': ['LATER'] } },
    rules: [createEncryptRule(), AUDIT_RULE, createEncryptRule({ name: 'later', tags: ['LATER'] })],
  }
  const converter = { encode: (text) => ({ code: text.toLowerCase() }), decode: ({ code }) => code.toUpperCase() }
  const employee = { salaries: ['12.50', null], bonus: '0.07', badge: 'AB' }
  const logicalTypes = { builtIn: true, badge: converter }
  for (const { salaries, bonus, badge } of await collectAuditedValues(version, employee, { logicalTypes }))
    assert.deepEqual([Buffer.isBuffer(salaries[0]), bonus, typeof badge.code], [true, '0.07', 'string'])
})

test('an executor after ENCRYPT receives the converted well-known types of Protobuf', async () => {
  const schema = asProtobuf(`import "google/protobuf/timestamp.proto";
    message Visit { string name = 1 ${PROTOBUF_PII}; google.protobuf.Timestamp at = 2; }`)
  const [version, visit] = [
    { ...schema, rules: [createEncryptRule(), AUDIT_RULE] },
    { name: 'secret', at: '2020-01-02T03:04:05.678Z' },
  ]
  for (const { name, at } of await collectAuditedValues(version, visit, { logicalTypes: true }))
    assert.deepEqual([name === visit.name, at], [false, visit.at])
})

test('a Connect type of a JSON definition is converted at the paths where it is not encrypted', async () => {
  const document = { type: 'string', title: 'io.debezium.data.Json' }
  const row = { $ref: '#/$defs/Row' }
  const $defs = {
    Row: { type: 'object', properties: { data: document, notes: { type: 'array', items: document, ...PII } } },
  }
  const version = {
    ...asJson({ before: row, after: { oneOf: [{ type: 'null' }, row] } }, { $defs, title: 'Change' }),
    metadata: { tags: { '$.after.data': ['PII'] } },
    rules: [createEncryptRule(), AUDIT_RULE],
  }
  const change = { before: { data: { id: 1 }, notes: [{ id: 2 }] }, after: { data: { id: 3 } } }
  for (const typeNames of [false, true]) {
    const value = typeNames ? { $typeName: 'Change', ...change } : change
    for (const { before, after } of await collectAuditedValues(version, value, { connectTypes: true, typeNames }))
      assert.deepEqual([before.data, typeof before.notes[0], typeof after.data], [{ id: 1 }, 'string', 'string'])
  }
})
