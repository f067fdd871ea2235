// Tags in `metadata.tags` that other clients ignore: encoding refuses the value instead of writing plaintext.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import {
  asAvro,
  asJson,
  asProtobuf,
  assertRuleError,
  createAvroRecord,
  createCondition,
  createEncryptRule,
  createFieldTransform,
  PII,
  PROTOBUF_PII,
  setUpContract,
  tagAvroField,
} from '../../support/rule-schemas.mjs'

const STRING = { type: 'string' }

test('a tagged JSON property that the schema does not declare is refused on write, and kept on read', async () => {
  const schema = asJson({
    ssn: STRING,
    people: { type: 'array', items: { properties: { ssn: STRING } } },
    pet: { oneOf: [{ required: ['owner'], properties: { ssn: STRING } }, { required: ['name'] }] },
    extra: { type: 'object' },
  })
  const metadata = { tags: { '**.ssn': ['PII'], '**.card.*': ['PII'], '**.phone': ['OTHER'] } }
  const { encode, decode, ids } = await setUpContract({ ...schema, metadata, rules: [createEncryptRule()] })
  const allowed = { ssn: 'secret', people: [{ ssn: 'secret' }, {}], extra: { ssn: null, phone: '1', assn: '2' } }
  const frame = await encode(allowed)
  assert.ok(!frame.includes('secret'))
  assert.deepEqual(await decode(frame), allowed)

  const refused = [
    { extra: { ssn: 'secret' } },
    { other: [[{ deep: { ssn: ['secret'] } }]] },
    { people: [{ ssn: 'secret' }, { child: { ssn: 'secret' } }] },
    { pet: { name: 'Rex', ssn: 'secret' } },
    { extra: { ssn: { digits: 'secret' } } },
    { extra: { ssn: 78051120 } },
    { 'spouse.ssn': 'secret' },
    { card: { żółć: 'secret' } },
  ]
  for (const value of refused)
    await assertRuleError(encode({ ssn: 'secret', ...value }), { message: /does not declare/ })

  const prefix = Buffer.of(0, 0, 0, 0, ids[0])
  assert.deepEqual(await decode(Buffer.concat([prefix, Buffer.from(JSON.stringify(refused[0]))])), refused[0])
})

test('a transform that could mask a value also refuses an undeclared property', async () => {
  const rule = createFieldTransform("name == 'ssn' ; '***'", { tags: ['PII'] })
  const metadata = { tags: { '**.ssn': ['PII'], '**.phone': ['PII'] } }
  const { encode, decode } = await setUpContract({ ...asJson({ ssn: STRING, phone: STRING }), metadata, rules: [rule] })
  assert.deepEqual(await decode(await encode({ ssn: 'secret', phone: '1' })), { ssn: '***', phone: '1' })
  await assertRuleError(encode({ spouse: { ssn: 'secret' } }), { message: /does not declare/ })
})

/** Both schemas have a field `name`. Only that of the referenced schema is sensitive. */
const REFERENCES = {
  Avro: {
    name: 'Person',
    referenced: asAvro(createAvroRecord('Person', { name: 'string' })),
    root: asAvro(createAvroRecord('Order', { name: 'string', note: tagAvroField('string'), buyer: 'Person' })),
    keys: ['**.name', 'Person.name'],
    ownKey: 'Person.name',
  },
  Protobuf: {
    name: 'person.proto',
    referenced: asProtobuf('message Other {} message Person { string name = 1; }'),
    root: asProtobuf(
      `import "person.proto"; message Order { string name = 1; string note = 2 ${PROTOBUF_PII}; Person buyer = 3; }`,
    ),
    keys: ['**.name', 'test.Person.name'],
    ownKey: 'test.Person.name',
  },
  JSON: {
    name: 'person.json',
    referenced: asJson({ name: STRING }),
    root: asJson({ name: STRING, note: { ...STRING, ...PII }, buyer: { $ref: 'person.json' } }),
    keys: ['**.name', '$.name'],
    ownKey: '$.buyer.name',
  },
}

for (const [format, { name, referenced, root, keys, ownKey }] of Object.entries(REFERENCES)) {
  test(`${format}: a field that only a referenced schema's metadata tags is refused`, async () => {
    const order = { name: 'public', note: 'secret', buyer: { name: 'secret' } }
    const setUpOrders = (tags, metadata) =>
      setUpContract([
        { ...referenced, subject: 'people', metadata: { tags } },
        { ...root, references: [{ name, subject: 'people', version: 1 }], metadata, rules: [createEncryptRule()] },
      ])
    for (const key of keys) {
      const tags = { [key]: ['PII'] }
      await assertRuleError((await setUpOrders(tags)).encode(order), { message: /of the referenced schema/ })
      const { encode, decode } = await setUpOrders(tags, { tags: { [ownKey]: ['PII'] } })
      const frame = await encode(order)
      assert.deepEqual([frame.includes('public'), frame.includes('secret')], [true, false])
      assert.deepEqual(await decode(frame), order)
      await (await setUpOrders({ [key]: ['OTHER'] })).encode(order)
    }
  })
}

test('a wildcard key of a referenced JSON schema also covers its definitions', async () => {
  const definitions = { Person: { properties: { ssn: STRING } } }
  const { encode } = await setUpContract([
    { ...asJson({}, { definitions }), subject: 'types', metadata: { tags: { '**.ssn': ['PII'] } } },
    {
      ...asJson({ note: { ...STRING, ...PII }, buyer: { $ref: 'types.json#/definitions/Person' } }),
      references: [{ name: 'types.json', subject: 'types', version: 1 }],
      rules: [createEncryptRule()],
    },
  ])
  await assertRuleError(encode({ buyer: { ssn: 'secret' } }), { message: /\$\.buyer\.ssn/ })
})

test('rules also apply after the JSON encoder has switched to its text path for id keys', async () => {
  const schema = asJson({ pin: STRING, users: { additionalProperties: { properties: { ssn: STRING } } } })
  const condition = createCondition("message.users.all(id, message.users[id].ssn != '')")
  const createUsers = (index, user) => ({ pin: 'secret', users: { [`a${index}`]: user, [`b${index}`]: user } })
  for (const rules of [[condition], [condition, createEncryptRule()]]) {
    const { encode, decode } = await setUpContract({ ...schema, metadata: { tags: { '**.pin': ['PII'] } }, rules })
    const isEncrypted = rules.length > 1
    for (let index = 0; index < 3000; index++) {
      const value = createUsers(index, { ssn: 'public' })
      const frame = await encode(value)
      assert.equal(frame.includes('secret'), !isEncrypted)
      if (index % 500 > 0) continue
      assert.deepEqual(await decode(frame), value)
      await assertRuleError(encode(createUsers(index, { ssn: '' })), { rule: 'check' })
      if (isEncrypted)
        await assertRuleError(encode(createUsers(index, { ssn: 'public', pin: 'secret' })), {
          message: /does not declare/,
        })
    }
  }
})
