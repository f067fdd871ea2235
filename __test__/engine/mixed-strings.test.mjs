// The strings of one native call share a buffer, from which the ASCII ones are copied even if others are not ASCII.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import avsc from 'avsc'
import protobuf from 'protobufjs'
import { ConfluentSchemaRegistry } from 'schemawire'
import { Random } from '../../bench/workloads/random.mjs'
import { array, record } from '../support/avro.mjs'
import { proto3 } from '../support/protobuf.mjs'
import { createMockUrl } from '../support/registries.mjs'

/** The low byte of each of the last three is ASCII, and the last two are negative as 16-bit integers. */
const CHARACTERS = ['"', '\n', '\x7f', '\x80', 'é', '😀', '\u0141', '\u8041', '\uff00']

const AVRO = record('Note', { lines: array('string') })
const PROTOBUF = proto3('message Note { repeated string lines = 1; }')
const avroType = avsc.Type.forSchema(AVRO)
const protobufType = protobuf.parse(PROTOBUF).root.lookupType('Note')
const FORMATS = [
  { type: 'AVRO', schema: JSON.stringify(AVRO), start: 5, encodeBody: (note) => avroType.toBuffer(note) },
  { type: 'PROTOBUF', schema: PROTOBUF, start: 6, encodeBody: (note) => protobufType.encode(note).finish() },
  { type: 'JSON', schema: '{}', start: 5, encodeBody: (note) => Buffer.from(JSON.stringify(note)) },
]

/** Returns ASCII text with up to two of `CHARACTERS` at any offset. */
function randomLine(random) {
  const characters = [...'x'.repeat(random.integer(0, random.pick([34, 70, 300, 1400])))]
  for (let count = random.pick([0, 0, 1, 2]); count > 0; count--)
    characters.splice(random.integer(0, characters.length), 0, random.pick(CHARACTERS))
  return characters.join('')
}

for (const { type, schema, start, encodeBody } of FORMATS) {
  test(`${type}: ASCII and other strings in one message or batch give the bytes of another codec`, async () => {
    const random = new Random(21)
    const registry = new ConfluentSchemaRegistry({ url: createMockUrl() })
    const { id } = await registry.register({ type, schema }, { subject: 'notes-value' })
    const notes = random.list(1500, 1500, () => ({ lines: random.list(1, 12, () => randomLine(random)) }))
    const batchFrames = await registry.encodeBatch(id, notes)
    for (const [index, note] of notes.entries()) {
      const frame = registry.encodeSync(id, note)
      assert.ok(frame.subarray(start).equals(encodeBody(note)), JSON.stringify(note))
      assert.ok(frame.equals(batchFrames[index]), JSON.stringify(note))
      assert.deepEqual(registry.decodeSync(frame), note)
    }
    assert.deepEqual(await registry.decodeBatch(batchFrames), notes)
  })
}
