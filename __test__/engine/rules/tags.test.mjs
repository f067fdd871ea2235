// Each case in which a tagged value could be written as plaintext is either encrypted or refused.

import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import {
  asAvro,
  asJson,
  asProtobuf,
  assertRuleError,
  createAvroRecord,
  createEncryptRule,
  createFieldTransform,
  createPayloadRule,
  MEMBER_SCHEMAS,
  PII,
  PROTOBUF_PII,
  setUpContract,
  tagAvroField,
} from '../../support/rule-schemas.mjs'

const TAGGED_STRING = { type: 'string', ...PII }
const MEMBER = { id: 'public', name: 'secret', age: 3 }

const withEncryption = (schema) => ({ rules: [createEncryptRule()], ...schema })

/** Asserts that each "secret" of `value` is encrypted, that each "public" is not, and that decoding gives `expected`. */
async function assertEncrypted(versions, value, expected = value) {
  const schemas = [versions].flat()
  const { encode, decode } = await setUpContract(schemas.with(-1, withEncryption(schemas.at(-1))))
  const countPublic = (text) => text.split('public').length
  const before = JSON.stringify(value)
  const frame = await encode(value)
  assert.equal(JSON.stringify(value), before)
  assert.ok(!frame.includes('secret'))
  assert.equal(countPublic(frame.toString('latin1')), countPublic(JSON.stringify(expected)))
  assert.deepEqual(await decode(frame), expected)
}

async function assertRefused(schema, value, message) {
  await assertRuleError((await setUpContract(withEncryption(schema))).encode(value), { ruleType: 'ENCRYPT', message })
}

for (const [format, schema] of Object.entries(MEMBER_SCHEMAS)) {
  describe(`${format} member`, () => {
    test('short, long, empty and non-ASCII strings round-trip', async () => {
      for (const name of [
        '',
        'secret',
        'secret "図書館" 📚\n',
        'secret'.repeat(50),
        'secreté'.repeat(2000),
        'secret'.repeat(400_000),
      ]) {
        await assertEncrypted(schema, { ...MEMBER, name })
      }
    })

    test('tags that match no field are refused, unless allowUnmatchedTags is set', async () => {
      const version = { ...schema, rules: [createEncryptRule({ tags: ['PPI'] })] }
      await assertRefused(version, MEMBER, /no field has any of the tags \["PPI"\]/)
      const { encode, decode } = await setUpContract(version, { rules: { allowUnmatchedTags: true } })
      assert.deepEqual(await decode(await encode(MEMBER)), MEMBER)
    })

    test('a failed encryption throws even with onFailure NONE', async () => {
      const { encode } = await setUpContract({ ...schema, rules: [createEncryptRule({ onFailure: 'NONE' })] })
      await assertRuleError(encode({ ...MEMBER, name: 'secret\ud800' }), {
        instancePath: '/name',
        message: /lone surrogate/,
      })
    })

    test('a KMS failure throws even with onFailure NONE', async () => {
      const reject = () => Promise.reject(new Error('the KMS is down'))
      const options = { rules: { kms: { 'local-kms': { wrapKey: reject, unwrapKey: reject } } } }
      await assert.rejects(
        (await setUpContract({ ...schema, rules: [createEncryptRule({ onFailure: 'NONE' })] }, options)).encode(MEMBER),
      )
    })

    test('an unknown rule type throws on write even with onFailure NONE', async () => {
      const { encode } = await setUpContract({
        ...schema,
        rules: [{ name: 'audit', type: 'AUDIT', onFailure: 'NONE' }, createEncryptRule()],
      })
      await assert.rejects(encode(MEMBER), { code: 'SCHEMAWIRE_UNSUPPORTED_RULE' })
    })

    test('an ignored unknown rule type does not skip decryption', async () => {
      await assertEncrypted(
        { ...schema, rules: [createEncryptRule(), { name: 'audit', type: 'AUDIT', mode: 'READ', onFailure: 'NONE' }] },
        MEMBER,
      )
    })

    test('of two rules with equal tags only the first runs', async () => {
      const measureFrame = async (rules) => (await (await setUpContract({ ...schema, rules })).encode(MEMBER)).length
      assert.equal(
        await measureFrame([createEncryptRule(), createEncryptRule({ name: 'again' })]),
        await measureFrame([createEncryptRule()]),
      )
    })

    test('a changed ciphertext is an error', async () => {
      const { encode, decode, decodeRaw } = await setUpContract(withEncryption(schema))
      const frame = Buffer.from(await encode(MEMBER))
      const offset = frame.indexOf((await decodeRaw(frame)).name) + 20
      frame[offset] = frame[offset] === 65 ? 66 : 65
      await assertRuleError(decode(frame), { instancePath: '/name' })
    })

    test('a payload rule encrypts the whole body after the field rules', async () => {
      const { encode, decode } = await setUpContract({
        ...schema,
        ruleSet: { domainRules: [createEncryptRule()], encodingRules: [createPayloadRule()] },
      })
      const frame = await encode(MEMBER)
      assert.ok(!frame.includes('public'))
      assert.deepEqual(await decode(frame), MEMBER)
      await assertRuleError(decode(frame.subarray(0, -1)), { ruleType: 'ENCRYPT_PAYLOAD' })
    })

    test("the writer's rules decrypt, whichever rules the reader's version has", async () => {
      const otherRule = createEncryptRule({
        name: 'other',
        expiryDays: 1,
      })
      const versions = [[], [createEncryptRule()], [otherRule]].map((rules, index) => ({
        ...schema,
        rules,
        metadata: { properties: { revision: `${index}` } },
      }))
      const { encode, decode } = await setUpContract(versions)
      for (const version of [1, 2, 3]) {
        const frame = await encode(MEMBER, { version })
        assert.equal(frame.includes('secret'), version === 1)
        for (const readerVersion of [1, 2, 3]) assert.deepEqual(await decode(frame, readerVersion), MEMBER)
      }
    })
  })
}

describe('Avro', () => {
  const address = createAvroRecord('Address', { street: tagAvroField('string'), city: 'string' })
  const addressValue = { street: 'secret', city: 'public' }

  test('tags apply through arrays, maps, unions and nested records', async () => {
    const schema = createAvroRecord('Household', {
      home: address,
      previous: { type: 'array', items: ['null', 'Address'] },
      byName: { type: 'map', values: 'Address' },
      answers: tagAvroField({ type: 'map', values: { type: 'array', items: 'string' } }),
      reference: tagAvroField(['null', 'int', 'string']),
      photo: tagAvroField(['bytes', 'null']),
    })
    const value = {
      home: addressValue,
      previous: [null, addressValue],
      byName: { public: addressValue },
      answers: { public: ['secret', 'secret'] },
      reference: 'secret',
      photo: Buffer.from('secret'.repeat(500)),
    }
    await assertEncrypted(asAvro(schema), value)
    await assertEncrypted(asAvro(schema), { ...value, reference: null, photo: null })
    await assertRefused(asAvro(schema), { ...value, reference: 7 }, /cannot encrypt a value of type int/)
  })

  test('the default of an omitted field is encrypted', async () => {
    const schema = createAvroRecord('Profile', {
      name: tagAvroField('string', { default: 'secret' }),
      home: { type: address, field: { default: addressValue } },
    })
    await assertEncrypted(asAvro(schema), {}, { name: 'secret', home: addressValue })
  })

  test('every level of a recursive record is encrypted', async () => {
    const schema = createAvroRecord('Node', { name: tagAvroField('string'), next: ['null', 'Node'] })
    await assertEncrypted(asAvro(schema), {
      name: 'secret',
      next: { name: 'secret', next: { name: 'secret', next: null } },
    })
  })

  test('a record name may start with the text of its namespace', async () => {
    await assertEncrypted(
      asAvro(createAvroRecord('shopper', { name: tagAvroField('string') }, { namespace: 'shop' })),
      { name: 'secret' },
    )
  })

  test('tags in a referenced schema apply', async () => {
    const schema = {
      ...asAvro(createAvroRecord('Profile', { home: 'Address' })),
      references: [{ name: 'Address', subject: 'address', version: 1 }],
    }
    await assertEncrypted([{ ...asAvro(address), subject: 'address' }, schema], { home: addressValue })
  })

  test('wildcards in metadata.tags stay within a name part, except for **', async () => {
    const schema = createAvroRecord(
      'Visitor',
      { passport: 'string', homePhone: 'string', pin1: 'string', pin10: 'string', purpose: 'string' },
      { namespace: 'a.b' },
    )
    const tags = {
      '**.passport': ['PII'],
      'a.*.Visitor.*Phone': ['PII'],
      '**.pin?': ['PII'],
      '*.purpose': ['PII'],
      '**': ['OTHER'],
    }
    await assertEncrypted(
      { ...asAvro(schema), metadata: { tags } },
      { passport: 'secret', homePhone: 'secret', pin1: 'secret', pin10: 'public', purpose: 'public' },
    )
  })

  test('a tag on a record, a type object or a type other than string and bytes is refused', async () => {
    const cases = [
      [
        tagAvroField(createAvroRecord('Inner', { text: 'string' })),
        { text: 'secret' },
        /Profile\.field: its type is record/,
      ],
      [{ type: 'string', ...PII }, 'secret', /Profile\.field: its tag is on the type/],
      [{ type: 'array', items: { type: 'string', ...PII } }, ['secret'], /its tag is on the type/],
      [tagAvroField(['null', 'long']), 5, /its type is long/],
      [tagAvroField({ type: 'fixed', name: 'Pin', size: 6 }), Buffer.from('secret'), /its type is fixed/],
      [tagAvroField({ type: 'enum', name: 'Kind', symbols: ['secret'] }), 'secret', /its type is enum/],
    ]
    for (const [field, value, message] of cases) {
      await assertRefused(
        asAvro(createAvroRecord('Profile', { name: tagAvroField('string'), field })),
        { name: 'secret', field: value },
        message,
      )
    }
  })

  test('a decimal is encrypted as its bytes', async () => {
    const schema = createAvroRecord('Account', {
      balance: tagAvroField({ type: 'bytes', logicalType: 'decimal', precision: 9, scale: 2 }),
    })
    const { encode, decode } = await setUpContract(withEncryption(asAvro(schema)), { logicalTypes: true })
    assert.deepEqual(await decode(await encode({ balance: '12.50' })), { balance: '12.50' })
  })

  test('decryption precedes schema resolution', async () => {
    const shared = { id: 'long', counts: { type: 'map', values: ['int', 'string'] } }
    const writer = createAvroRecord('Profile', { name: tagAvroField('string'), ...shared })
    const reader = createAvroRecord('Profile', {
      fullName: { type: 'bytes', field: { aliases: ['name'] } },
      added: tagAvroField('string', { default: 'none' }),
      ...shared,
    })
    const { encode, decode } = await setUpContract([withEncryption(asAvro(writer)), withEncryption(asAvro(reader))])
    const rest = { id: 2n ** 60n + 1n, counts: { a: 1, é: 'ü' } }
    const frame = await encode({ name: 'secret', ...rest }, { version: 1 })
    // The second message finds the map keys in the key cache.
    for (const _ of [1, 2])
      assert.deepEqual(await decode(frame, 2), { fullName: Buffer.from('secret'), added: 'none', ...rest })
  })

  test('a payload rule applies to a root of type bytes', async () => {
    const { encode, decode } = await setUpContract({
      ...asAvro('bytes'),
      ruleSet: { encodingRules: [createPayloadRule()] },
    })
    const frame = await encode(Buffer.from('secret'))
    assert.equal(frame.length, 5 + 12 + 6 + 16)
    assert.deepEqual(await decode(frame), Buffer.from('secret'))
  })
})

describe('Protobuf', () => {
  const STOP = `message Stop { string street = 1 ${PROTOBUF_PII}; string city = 2; }`
  const stop = { street: 'secret', city: 'public' }

  test('tags apply in nested, repeated and map-valued messages', async () => {
    const schema = asProtobuf(
      `message Route { Stop origin = 1; repeated Stop stops = 2; map<string, Stop> named = 3; repeated string aliases = 4 ${PROTOBUF_PII}; } ${STOP}`,
    )
    await assertEncrypted(schema, {
      origin: stop,
      stops: [stop, stop],
      named: { public: stop },
      aliases: ['secret', ''],
    })
  })

  test('a message type without tags can be written beside one that has them', async () => {
    const { encode, decode } = await setUpContract(
      withEncryption(asProtobuf(`message Ping { string id = 1; } ${STOP}`)),
    )
    assert.deepEqual(await decode(await encode({ id: 'public' })), { id: 'public' })
    const frame = await encode(stop, { messageType: 'Stop' })
    assert.ok(!frame.includes('secret'))
    assert.deepEqual(await decode(frame), stop)
  })

  test('an unset proto2 field keeps its declared default', async () => {
    const { encode, decode } = await setUpContract(
      withEncryption(
        asProtobuf(
          `message Card { optional string holder = 1 [default = "nobody", (confluent.field_meta).tags = "PII"]; }`,
          'proto2',
        ),
      ),
    )
    const frame = await encode({})
    assert.equal(frame.length, 6)
    assert.equal((await decode(frame)).holder, 'nobody')
  })

  test('a tag on a map of scalars or on a message field is refused', async () => {
    await assertRefused(
      asProtobuf(`message Form { map<string, string> answers = 1 ${PROTOBUF_PII}; }`),
      { answers: { a: 'secret' } },
      /test\.Form\.answers: it is a map of scalars/,
    )
    await assertRefused(
      asProtobuf(`message Trip { Stop stop = 1 ${PROTOBUF_PII}; } ${STOP}`),
      { stop },
      /test\.Trip\.stop: its type is record/,
    )
  })
})

describe('JSON', () => {
  test('tags apply to inferred strings, the siblings of $ref, and composed schemas', async () => {
    const properties = {
      inferred: { maxLength: 100, ...PII },
      nested: { items: { items: { type: ['string', 'null'] } }, ...PII },
      target: { $ref: '#/definitions/tagged' },
      sibling: { $ref: '#/definitions/plain', ...PII },
      nullable: { oneOf: [{ type: 'null' }, { type: 'string' }], ...PII },
    }
    const keywords = {
      $schema: 'http://json-schema.org/draft-07/schema#',
      definitions: { tagged: TAGGED_STRING, plain: { type: 'string' } },
      allOf: [{ properties: { target: TAGGED_STRING, extra: TAGGED_STRING } }],
    }
    await assertEncrypted(asJson(properties, keywords), {
      inferred: 'secret',
      nested: [['secret', null]],
      target: 'secret',
      sibling: 'secret',
      nullable: 'secret',
      extra: 'secret',
      other: 'public',
    })
  })

  test('only the matching branch of oneOf applies', async () => {
    const createBranch = (kind, text) => ({ properties: { kind: { const: kind }, text }, required: ['kind'] })
    const schema = asJson({
      events: { items: { oneOf: [createBranch('closed', TAGGED_STRING), createBranch('open', { type: 'string' })] } },
    })
    await assertEncrypted(schema, {
      events: [
        { kind: 'open', text: 'public' },
        { kind: 'closed', text: 'secret' },
      ],
    })
  })

  test('metadata paths follow recursion and arrays', async () => {
    const schema = asJson({
      pin: { type: 'string' },
      name: { type: 'string' },
      code: { type: 'string' },
      children: { items: { $ref: '#' } },
    })
    const tags = { '**.pin': ['PII'], '$.children.name': ['PII'], '$.children[*].children[*].code': ['PII'] }
    const grandchild = { pin: 'secret', name: 'public', code: 'secret' }
    await assertEncrypted(
      { ...schema, metadata: { tags } },
      {
        pin: 'secret',
        name: 'public',
        children: [{ pin: 'secret', name: 'secret', code: 'public', children: [grandchild] }],
      },
    )
  })

  test('tags in a referenced schema apply', async () => {
    const schema = {
      ...asJson({ home: { $ref: 'address.json' } }),
      references: [{ name: 'address.json', subject: 'address', version: 1 }],
    }
    await assertEncrypted([{ ...asJson({ street: TAGGED_STRING }), subject: 'address' }, schema], {
      home: { street: 'secret' },
    })
  })

  test('constraints apply to the plaintext', async () => {
    const schema = asJson({ code: { ...TAGGED_STRING, maxLength: 6, pattern: '^[a-z]+$' } })
    await assertEncrypted(schema, { code: 'secret' })
    await assert.rejects((await setUpContract(withEncryption(schema))).encode({ code: 'secrets' }), {
      code: 'SCHEMAWIRE_SCHEMA_VALIDATION',
    })
  })

  test('a tag that other clients ignore, or a value that is not a string, is refused', async () => {
    const cases = [
      [
        { type: 'object', additionalProperties: { type: 'string' }, ...PII },
        { a: 'secret' },
        /\$\.field: its type is object/,
      ],
      [{ additionalProperties: TAGGED_STRING }, { a: 'secret' }, /additionalProperties schema/],
      [{ items: TAGGED_STRING }, ['secret'], /\$\.field: the tag is on its items schema/],
      [{ contains: TAGGED_STRING }, ['secret'], /contains/],
      [PII, { a: 'secret' }, /type map/],
      [PII, 1234, /type int/],
    ]
    for (const [field, value, message] of cases)
      await assertRefused(asJson({ name: TAGGED_STRING, field }), { field: value }, message)
  })
})

test('a key of metadata.tags that matches no field is refused, although another field has the tag', async () => {
  const avro = asAvro(createAvroRecord('Member', { name: tagAvroField('string'), ssn: 'string' }, { namespace: 'hr' }))
  const json = asJson({
    name: TAGGED_STRING,
    phones: { additionalProperties: { type: 'string' } },
    children: { items: { properties: { ssn: { type: 'string' } } } },
  })
  const cases = [
    [avro, 'Member.ssn', { name: '', ssn: 'secret' }],
    [MEMBER_SCHEMAS.Protobuf, 'Member.id', { id: 'secret' }],
    [json, '$.ssn', { ssn: 'secret' }],
    [json, '$.phones.*', { phones: { home: 'secret' } }],
    [json, '$.children[0].ssn', { children: [{ ssn: 'secret' }] }],
  ]
  for (const [schema, key, value] of cases) {
    const version = withEncryption({ ...schema, metadata: { tags: { [key]: ['PII'] } } })
    await assertRefused(version, value, new RegExp(`the key '${RegExp.escape(key)}' of metadata.tags`))
    const { encode } = await setUpContract(version, { rules: { allowUnmatchedTags: true } })
    // The option allows the schema, but never a JSON value that the key matches.
    await assert.doesNotReject(encode(schema === json ? {} : value))
    if (schema === json && !key.includes('[')) await assert.rejects(encode(value), /does not declare/)
  }
})

test('a key of metadata.tags may name a field of another message type in the file', async () => {
  const schema = asProtobuf('message Member { string name = 1; } message Visitor { string name = 1; }')
  const tags = { 'test.Member.name': ['PII'], 'test.Visitor.name': ['PII'], 'test.Removed.name': ['OTHER'] }
  await assertEncrypted({ ...schema, metadata: { tags } }, { name: 'secret' })
})

test('an Avro tag applies without its list', async () => {
  const fields = { name: tagAvroField('string'), ssn: tagAvroField('string', { 'confluent:tags': 'PII' }) }
  await assertEncrypted(asAvro(createAvroRecord('Member', fields)), { name: 'secret', ssn: 'secret' })
})

test('a tag under contains is refused, although a property shares the subschema', async () => {
  const person = { $ref: '#/$defs/Person' }
  const $defs = { Person: { properties: { name: TAGGED_STRING } } }
  const schema = asJson({ owner: person, guests: { contains: person } }, { $defs })
  await assertRefused(schema, { guests: [{ name: 'secret' }] }, /contains/)
})

test('a tag under a keyword that draft 7 ignores is refused', async () => {
  const keywords = { $schema: 'http://json-schema.org/draft-07/schema#', definitions: { Base: { type: 'object' } } }
  const properties = { ssn: TAGGED_STRING }
  for (const [owner, value] of [
    [{ $ref: '#/definitions/Base', properties }, { ssn: 'secret' }],
    [{ prefixItems: [{ properties }] }, [{ ssn: 'secret' }]],
  ]) {
    await assertRefused(asJson({ name: TAGGED_STRING, owner }, keywords), { owner: value }, /draft ignores/)
  }
})

test('a tag under contains is refused, although items has a schema too', async () => {
  const schema = asJson({ name: TAGGED_STRING, guests: { items: { type: 'object' }, contains: { $ref: '#' } } })
  await assertRefused(schema, { guests: [{ name: 'secret' }] }, /contains/)
  const guests = { prefixItems: [{}], items: { $ref: '#' }, contains: { $ref: '#' } }
  const keywords = { $schema: 'https://json-schema.org/draft/2020-12/schema' }
  await assertRefused(asJson({ name: TAGGED_STRING, guests }, keywords), { guests: [{ name: 'secret' }] }, /contains/)
})

test('a tag that only a $dynamicRef reaches is refused', async () => {
  const base = { $id: 'base', $dynamicAnchor: 'node', properties: { child: { $dynamicRef: '#node' } } }
  const keywords = { $id: 'https://schemas.invalid/member', $dynamicAnchor: 'node', $ref: 'base', $defs: { base } }
  await assertRefused(asJson({ name: TAGGED_STRING }, keywords), { child: { name: 'secret' } }, /dynamically/)
})

test('a tag in a definition that only has a $dynamicAnchor is refused', async () => {
  const all = { items: { $dynamicRef: '#item' } }
  const list = { $id: 'list', properties: { all }, $defs: { any: { $dynamicAnchor: 'item' } } }
  const person = { $dynamicAnchor: 'item', properties: { ssn: TAGGED_STRING } }
  const keywords = { $id: 'https://schemas.invalid/member', $ref: 'list', $defs: { list, person } }
  await assertRefused(asJson({ name: TAGGED_STRING }, keywords), { all: [{ ssn: 'secret' }] }, /dynamically/)
})

describe('a tagged definition under a keyword that only tests a value', () => {
  const [person, ssn] = [{ $ref: '#/$defs/Person' }, { $ref: '#/$defs/Ssn', ...PII }]
  const $defs = { Ssn: TAGGED_STRING, Person: { properties: { ssn }, required: ['ssn'] } }
  const createSchema = (properties, keywords) => asJson({ owner: person, ...properties }, { $defs, ...keywords })

  test('is refused at a position that nothing else tags', async () => {
    const guest = { ssn: 'secret' }
    const cases = [
      [createSchema({ guest: { if: person, else: false } }), { guest }],
      [createSchema({ guest: { not: { not: person } } }), { guest }],
      [createSchema({}, { if: { properties: { guests: { items: person } } } }), { guests: [guest] }],
      [createSchema({ guests: { contains: { if: person } } }), { guests: [guest] }],
      [createSchema({ guests: { items: { properties: { host: person } }, contains: person } }), { guests: [guest] }],
      [createSchema({}, { if: person, anyOf: [{ ...person, required: ['id'] }, {}] }), guest],
    ]
    for (const [schema, value] of cases) {
      await assertRefused(schema, value, /only through if, not or contains/)
      const { encode } = await setUpContract({ ...schema, rules: [createFieldTransform("'***'", { tags: ['PII'] })] })
      await assertRuleError(encode(value), { ruleType: 'CEL_FIELD', message: /only through if/ })
    }
    await assertRefused(createSchema({ alias: { if: ssn } }), {}, /\$\.alias: the value is tagged only through if/)
    await assertRefused(createSchema({ byId: { propertyNames: ssn } }), { byId: { secret: 1 } }, /propertyNames/)
  })

  test('is encrypted once at a position that properties also tags', async () => {
    const nullable = { oneOf: [{ type: 'null' }, person] }
    for (const keywords of [
      { if: { properties: { owner: person, ssn } }, else: { required: ['id'] } },
      { allOf: [{ if: { properties: { ssn: TAGGED_STRING, spouse: person } } }] },
      { not: { ...person, required: ['id'] } },
    ]) {
      const value = { owner: { ssn: 'secret' }, spouse: { ssn: 'secret' }, ssn: 'secret', note: 'public' }
      await assertEncrypted(createSchema({ ssn, spouse: nullable }, keywords), value)
    }
  })

  test('is read as plaintext, as Java writes it', async () => {
    const { encode, decode } = await setUpContract(withEncryption(createSchema({ guest: { if: person } })))
    const frame = Buffer.concat([(await encode({})).subarray(0, 5), Buffer.from('{"guest":{"ssn":"public"}}')])
    assert.deepEqual(await decode(frame), { guest: { ssn: 'public' } })
  })
})

describe("a tag under a keyword that Confluent's clients do not follow", () => {
  const person = { properties: { ssn: TAGGED_STRING } }
  const guest = { ssn: 'secret' }
  const CONDITIONAL = /only through then, else or a dependent schema/
  const CONTAINER = /only through additionalProperties, patternProperties, unevaluatedProperties, a tuple or/
  // A schema is built from JSON text, because an object literal with a `then` property fails a lint rule.
  const createThen = (subschema) => JSON.parse(`{"if":true,"then":${JSON.stringify(subschema)}}`)
  const CASES = {
    'then of if': [createThen(person), guest, CONDITIONAL],
    'else of if': [{ if: false, else: person }, guest, CONDITIONAL],
    'a nested object of else': [{ if: false, else: { properties: { guest: person } } }, { guest }, CONDITIONAL],
    dependentSchemas: [{ dependentSchemas: { ssn: person } }, guest, CONDITIONAL],
    dependencies: [{ dependencies: { ssn: person } }, guest, CONDITIONAL],
    additionalProperties: [{ additionalProperties: person }, { a: guest }, CONTAINER],
    patternProperties: [{ patternProperties: { '^a': person } }, { a: guest }, CONTAINER],
    unevaluatedProperties: [{ unevaluatedProperties: person }, { a: guest }, CONTAINER],
    prefixItems: [{ prefixItems: [person] }, [guest], CONTAINER],
    'items after prefixItems': [{ prefixItems: [{}], items: person }, [1, guest], CONTAINER],
  }

  for (const [name, [field, value, message]] of Object.entries(CASES)) {
    test(`${name}: encryption is refused, and the plaintext that Java writes is read`, async () => {
      await assertRefused(asJson({ name: TAGGED_STRING, field }), {}, message)

      // Another tagged property of the same name defers the error to the messages that have the value.
      const { encode, decode } = await setUpContract(withEncryption(asJson({ ssn: TAGGED_STRING, field })))
      await assertRuleError(encode({ field: value }), { ruleType: 'ENCRYPT', message })
      const frame = await encode(guest)
      const body = JSON.stringify({ ...JSON.parse(frame.subarray(5)), field: value })
      const javaFrame = Buffer.concat([frame.subarray(0, 5), Buffer.from(body)])
      assert.deepEqual(await decode(javaFrame), { ...guest, field: value })
    })

    test(`${name}: a CEL_FIELD transform masks the value`, async () => {
      const rules = [createFieldTransform("'***'", { tags: ['PII'] })]
      const { encode } = await setUpContract({ ...asJson({ field }), rules })
      const frame = await encode({ field: value })
      assert.equal(frame.toString('utf8', 5), JSON.stringify({ field: value }).replace('secret', '***'))
    })
  }

  for (const [name, field] of Object.entries({
    'an array without items': { type: 'array', ...PII },
    'an untyped property': PII,
    'a reference to a tuple': { $ref: '#/$defs/tuple', ...PII },
  })) {
    test(`${name}: encryption is refused, and plaintext items are read`, async () => {
      const $defs = { tuple: { prefixItems: [{ type: 'string' }] } }
      const schema = asJson({ field }, { $schema: 'https://json-schema.org/draft/2020-12/schema', $defs })
      const { encode, decode } = await setUpContract(withEncryption(schema))
      await assertRuleError(encode({ field: ['secret'] }), { ruleType: 'ENCRYPT', message: CONTAINER })
      const prefix = (await encode({ field: [] })).subarray(0, 5)
      assert.deepEqual(await decode(Buffer.concat([prefix, Buffer.from('{"field":["a"]}')])), { field: ['a'] })
    })
  }

  test('a string without a type: encryption is refused, and plaintext is read', async () => {
    for (const field of [PII, { enum: ['secret', null], ...PII }, { anyOf: [{}, { type: 'null' }], ...PII }]) {
      const { encode, decode } = await setUpContract(withEncryption(asJson({ field })))
      await assertRuleError(encode({ field: 'secret' }), { ruleType: 'ENCRYPT', message: /declare the type string/ })
      const prefix = (await encode({ field: null })).subarray(0, 5)
      assert.deepEqual(await decode(Buffer.concat([prefix, Buffer.from('{"field":"secret"}')])), { field: 'secret' })
    }
  })

  test('a tag beside a reference to an array covers its items', async () => {
    const $defs = { list: { type: 'array', items: { type: 'string' } } }
    const $schema = 'https://json-schema.org/draft/2020-12/schema'
    const { encode, decode } = await setUpContract(
      withEncryption(asJson({ field: { $ref: '#/$defs/list', ...PII } }, { $schema, $defs })),
    )
    const frame = await encode({ field: ['secret'] })
    assert.ok(!frame.includes('secret'))
    assert.deepEqual(await decode(frame), { field: ['secret'] })
  })

  test('is refused if the tag is in metadata.tags, or if the rule has no tags', async () => {
    const schema = asJson({ name: TAGGED_STRING }, createThen({ properties: { ssn: { type: 'string' } } }))
    for (const key of ['$.ssn', '**.ssn'])
      await assertRefused({ ...schema, metadata: { tags: { [key]: ['PII'] } } }, guest, CONDITIONAL)
    await assertRefused({ ...schema, rules: [{ ...createEncryptRule(), tags: [] }] }, guest, CONDITIONAL)
  })

  test('is encrypted once if properties also tags the value', async () => {
    await assertEncrypted(asJson(person.properties, createThen(person)), guest)
    await assertEncrypted(asJson({}, { ...createThen(person), oneOf: [person] }), guest)
    await assertEncrypted(asJson({ ssn: { ...TAGGED_STRING, ...createThen({ maxLength: 6 }) } }), guest)
  })
})

describe('a JSON discriminator that another rule encrypts', () => {
  const kind = { type: 'string', const: 'card', 'confluent:tags': ['KIND'] }
  const card = { properties: { kind, number: TAGGED_STRING } }
  const schema = asJson({}, { oneOf: [card, { properties: { kind: { not: { const: 'card' } } } }] })
  const encryptKind = createEncryptRule({ name: 'encryptKind', tags: ['KIND'] })
  const value = { kind: 'card', number: 'secret' }

  for (const rule of [createEncryptRule(), createFieldTransform("'***'", { tags: ['PII'] })]) {
    test(`is refused before a ${rule.type} rule for the fields of its branch`, async () => {
      const { encode } = await setUpContract({ ...schema, rules: [encryptKind, rule] })
      await assertRuleError(encode(value), { rule: rule.name, message: /'kind' selects.*put this rule first/ })
    })
  }

  test('is encrypted after the fields of its branch', async () => {
    await assertEncrypted({ ...schema, rules: [createEncryptRule(), encryptKind] }, value)
  })
})
