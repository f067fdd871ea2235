// The fields that `transformMessage` of Confluent's Java client selects, where they differ from the tagged subschemas.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import {
  asJson,
  asProtobuf,
  assertRuleError,
  createEncryptRule,
  createFieldTransform,
  PII,
  setUpContract,
  setUpRule,
} from '../../support/rule-schemas.mjs'

const STRING = { type: 'string' }
const TAGGED_STRING = { ...STRING, ...PII }
/** A plaintext that is also valid base64, and is longer than the shortest ciphertext. */
const DIGEST = 'ab'.repeat(32)

/** Registers `schema` after a version with the same data key, which `encryptText` uses. `decodeBody` decodes as `schema`. */
async function setUpEncryption(schema, ruleOptions) {
  const rules = [createEncryptRule(ruleOptions)]
  const contract = await setUpContract([
    { ...asJson({ text: TAGGED_STRING }), rules },
    { ...schema, rules },
  ])
  const prefix = Buffer.of(0, 0, 0, 0, contract.ids[1])
  return {
    ...contract,
    encryptText: async (text) => (await contract.decodeRaw(await contract.encode({ text }, { version: 1 }))).text,
    decodeBody: (body) => contract.decode(Buffer.concat([prefix, Buffer.from(JSON.stringify(body))])),
  }
}

for (const [name, ssn] of Object.entries({
  $ref: { $ref: '#/definitions/Ssn' },
  allOf: { allOf: [TAGGED_STRING] },
  oneOf: { oneOf: [{ type: 'null' }, TAGGED_STRING] },
})) {
  const createSchema = (ssn) => asJson({ ssn }, { definitions: { Ssn: TAGGED_STRING } })

  test(`a tag only under ${name}: encryption is refused, and both plaintext and ciphertext are read`, async () => {
    for (const ruleOptions of [{}, { expiryDays: 1 }]) {
      const { encode, encryptText, decodeBody } = await setUpEncryption(createSchema(ssn), ruleOptions)
      await assertRuleError(encode({ ssn: 'secret' }), { message: /\$\.ssn: the tag is only in the target of a \$ref/ })
      assert.deepEqual(await decodeBody({ ssn: await encryptText('secret') }), { ssn: 'secret' })
      for (const text of ['', 'abcd', '078-05-1120', DIGEST.slice(0, 24), DIGEST])
        assert.deepEqual(await decodeBody({ ssn: text }), { ssn: text })
    }
  })

  test(`a tag beside ${name} encrypts, and plaintext is an error`, async () => {
    const { encode, decode, decodeBody } = await setUpEncryption(createSchema({ ...ssn, ...PII }))
    const frame = await encode({ ssn: 'secret' })
    assert.ok(!frame.includes('secret'))
    assert.deepEqual(await decode(frame), { ssn: 'secret' })
    await assertRuleError(decodeBody({ ssn: DIGEST }), { message: /failed authentication/ })
  })
}

test('the scalar and $ref properties of a tagged JSON object inherit its tag', async () => {
  const properties = {
    street: STRING,
    region: { $ref: '#/definitions/Region' },
    nullable: { type: ['string', 'null'] },
    nested: { type: 'object', properties: { name: STRING } },
  }
  const schema = asJson(
    { home: { type: 'object', properties, ...PII } },
    { definitions: { Region: { type: 'object', properties: { name: STRING } } } },
  )
  const createValue = (text) => ({
    home: { street: text, region: { name: text }, nullable: 'public', nested: { name: 'public' } },
  })
  const { encryptText, decodeBody } = await setUpEncryption(schema)
  assert.deepEqual(await decodeBody(createValue(await encryptText('secret'))), createValue('secret'))
  const { encode, decode } = await setUpRule(schema, createFieldTransform("'***'", { tags: ['PII'] }))
  assert.deepEqual(await decode(await encode(createValue('secret'))), createValue('***'))
})

test('plaintext is read for a JSON path that lacks the array index, and for no other path', async () => {
  const schema = asJson({ lines: { type: 'array', items: { type: 'object', properties: { name: STRING } } } })
  const value = { lines: [{ name: 'secret' }] }
  for (const key of ['$.lines.name', '$.lines[*].name', '$.*.name', '**.name']) {
    const { encode, decode, decodeBody } = await setUpEncryption({ ...schema, metadata: { tags: { [key]: ['PII'] } } })
    const frame = await encode(value)
    assert.ok(!frame.includes('secret'))
    assert.deepEqual(await decode(frame), value)
    if (key === '$.lines.name') assert.deepEqual(await decodeBody(value), value)
    else await assertRuleError(decodeBody(value), { message: /not a ciphertext/ })
  }
})

test('a modified ciphertext is an error for a JSON path that lacks the array index', async () => {
  const schema = asJson({ lines: { type: 'array', items: { type: 'object', properties: { name: STRING } } } })
  const { encryptText, decodeBody } = await setUpEncryption({
    ...schema,
    metadata: { tags: { '$.lines.name': ['PII'] } },
  })
  const ciphertext = Buffer.from(await encryptText('secret'), 'base64')
  ciphertext[ciphertext.length - 1] ^= 1
  await assertRuleError(decodeBody({ lines: [{ name: ciphertext.toBase64() }] }), { message: /failed authentication/ })
})

test('a property that two subschemas tag is read with one or two layers of encryption', async () => {
  const createBranch = () => ({ type: 'object', properties: { ssn: TAGGED_STRING } })
  for (const keyword of ['allOf', 'anyOf']) {
    const { encryptText, decodeBody } = await setUpEncryption(
      asJson({ note: TAGGED_STRING }, { [keyword]: [createBranch(), createBranch()] }),
    )
    const once = await encryptText(DIGEST)
    const twice = await encryptText(once)
    assert.deepEqual(await decodeBody({ ssn: once }), { ssn: DIGEST })
    assert.deepEqual(await decodeBody({ ssn: twice, note: twice }), { ssn: DIGEST, note: once })
  }
})

test('a branch does not apply to an object with a property that its additionalProperties forbids', async () => {
  const person = { properties: { name: TAGGED_STRING }, additionalProperties: false }
  const company = { properties: { name: STRING, vat: STRING }, required: ['vat'] }
  const { encode, decodeRaw, decodeBody } = await setUpEncryption(asJson({}, { oneOf: [person, company] }))
  const value = { name: 'public', vat: 'public' }
  assert.deepEqual(await decodeRaw(await encode(value)), value)
  assert.deepEqual(await decodeBody(value), value)
  assert.ok(!(await encode({ name: 'secret' })).includes('secret'))
})

test('a key of metadata.tags that matches the value field of a map entry encrypts the values of a Protobuf map', async () => {
  const schema = asProtobuf('message Form { map<string, string> answers = 1; map<string, bytes> file_data = 2; }')
  const value = { answers: { public: 'secret' }, fileData: { public: Buffer.from('secret') } }
  for (const keys of [['**.value'], ['test.**'], ['test.Form.answersEntry.value', 'test.Form.FileDataEntry.value']]) {
    const metadata = { tags: Object.fromEntries(keys.map((key) => [key, ['PII']])) }
    const { encode, decode } = await setUpRule({ ...schema, metadata }, createEncryptRule())
    const frame = await encode(value)
    assert.ok(!frame.includes('secret') && frame.includes('public'))
    assert.deepEqual(await decode(frame), value)
  }
})
