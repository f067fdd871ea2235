import assert from 'node:assert/strict'
import { test } from 'node:test'
import { array, assertThrowsError, createAvroCodec, field, map, record } from '../../support/avro.mjs'

test('allowTrailingBytes ignores bytes after the value, and the default error names it', async () => {
  const schema = record('R', { a: 'int' })
  const strict = await createAvroCodec(schema)
  assertThrowsError(() => strict.decode('02ffff'), 'DecodeError', /2 trailing bytes.*allowTrailingBytes/)
  const { decode, registry, frame } = await createAvroCodec(schema, { allowTrailingBytes: true })
  assert.deepEqual(decode('02ffff'), { a: 1 })
  assert.deepEqual(decode('02ff', { readerSchema: record('R', { a: 'long' }) }), { a: 1 })
  assert.deepEqual(await registry.decodeBatch(['02ff', '04'].map(frame)), [{ a: 1 }, { a: 2 }])
  assertThrowsError(() => decode('80'), 'DecodeError', /unexpected end of input/)
})

test('replaceInvalidUtf8 decodes U+FFFD, and the default error names it', async () => {
  const strict = await createAvroCodec('string')
  assertThrowsError(() => strict.decode('0461ff'), 'DecodeError', /2 bytes is not valid UTF-8.*replaceInvalidUtf8/)
  const options = { replaceInvalidUtf8: true }
  const { decode } = await createAvroCodec(array('string'), options)
  // An invalid byte, a valid string, an encoded surrogate, a truncated sequence and an overlong one.
  const body = '0a 0461ff 04c3a9 06eda080 06e28261 04c080 00'
  assert.deepEqual(decode(body.replaceAll(' ', '')), ['a\ufffd', 'é', '\ufffd', '\ufffda', '\ufffd\ufffd'])
  assert.deepEqual((await createAvroCodec(map('int'), options)).decode('0202ff0200'), { '\ufffd': 1 })
})

test('a batch applies replaceInvalidUtf8 only to the registry that has it', async () => {
  const lenient = await createAvroCodec('string', { replaceInvalidUtf8: true })
  const strict = await createAvroCodec('string')
  assert.deepEqual(await lenient.registry.decodeBatch(['02ff', '0261'].map(lenient.frame)), ['\ufffd', 'a'])
  await assert.rejects(strict.registry.decodeBatch(['0261', '02ff'].map(strict.frame)), { name: 'DecodeError' })
})

test('a quoted float default and a collection default with no items have the values that Java reads', async () => {
  const emptyWriter = await createAvroCodec(record('R', {}))
  for (const [type, defaultValue, expected] of [
    ['double', '1.5', 1.5],
    ['float', '0', 0],
    ['double', '-Infinity', -Infinity],
    [['double', 'string'], '1.5', '1.5'],
    [array('int'), null, []],
    [array('int'), '[]', []],
    [array('int'), [1], [1]],
    [map('int'), [], {}],
    [map('int'), { key: 1 }, { key: 1 }],
    [record('S', { x: field('double', { default: '2.5' }) }), {}, { x: 2.5 }],
  ]) {
    const schema = record('R', { a: field(type, { default: defaultValue }) })
    assert.deepEqual(emptyWriter.decode('', { readerSchema: schema }), { a: expected })
    assert.deepEqual((await createAvroCodec(schema)).roundTrip({}), { a: expected })
  }
})
