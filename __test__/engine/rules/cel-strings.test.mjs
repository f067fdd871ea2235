// CEL transforms on strings that are not valid Unicode.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { DecodeError } from 'schemawire'
import {
  asJson,
  assertRuleError,
  createFieldTransform,
  MEMBER,
  MEMBER_SCHEMAS,
  setUpRule,
} from '../../support/rule-schemas.mjs'

const SCHEMA = asJson({ text: { type: 'string' } })
const createTransform = (expr, mode = 'WRITE') => ({ name: 'transform', type: 'CEL', mode, expr })

test('a transform keeps the lone surrogates of the JSON strings that it moves or computes with', async () => {
  const value = { text: 'a\ud800', low: '\udc00', other: '\ufffd😀\u{40000}', keys: { '\udc00': 1, '\udc01': 2 } }
  for (const mode of ['WRITE', 'READ']) {
    for (const [expr, expected] of [
      ["{'text': message.text, 'other': message.other}", { text: value.text, other: value.other }],
      ["{'text': message.text.upperAscii() + '!', 'size': size(message.text)}", { text: 'A\ud800!', size: 2 }],
      ["{'list': message.keys.map(key, {key: message.keys[key]})}", { list: [{ '\udc00': 1 }, { '\udc01': 2 }] }],
      ["{'count': message.keys[message.low], 'isEqual': message.low == '\\ufffd'}", { count: 1, isEqual: false }],
    ]) {
      const { encode, decode } = await setUpRule(SCHEMA, createTransform(expr, mode))
      assert.deepEqual(await decode(await encode(value)), expected, expr)
    }
  }
  const { encode, decode } = await setUpRule(SCHEMA, createFieldTransform("value + '!'"))
  assert.deepEqual(await decode(await encode(value)), { ...value, text: 'a\ud800!' })
})

test('a transform fails if it converts a lone surrogate to bytes', async () => {
  const { encode } = await setUpRule(SCHEMA, createTransform("{'text': bytes(message.text)}"))
  await assertRuleError(encode({ text: '\ud800' }), { message: /lone surrogate/ })
})

test('a transform does not repair invalid UTF-8', async () => {
  const { encode, decode } = await setUpRule(SCHEMA, createTransform("{'text': message.text}", 'READ'))
  const frame = Buffer.concat([(await encode({})).subarray(0, 5), Buffer.from('{"text":"\xff"}', 'latin1')])
  await assert.rejects(decode(frame), DecodeError)
})

test('a transform does not hide a lone surrogate from the Avro and Protobuf encoders', async () => {
  for (const schema of [MEMBER_SCHEMAS.Avro, MEMBER_SCHEMAS.Protobuf]) {
    for (const rule of [
      createTransform("{'id': message.id, 'name': message.name, 'age': 1}"),
      createFieldTransform("name == 'name' ; value + '!'"),
      { ...createTransform('$'), type: 'JSONATA' },
    ]) {
      const { encode } = await setUpRule(schema, rule)
      await assertRuleError(encode({ ...MEMBER, name: 'secret\ud800' }), { message: /lone surrogate/ })
      await assert.doesNotReject(encode({ ...MEMBER, name: 'ż\ufffd' }))
    }
  }
})
