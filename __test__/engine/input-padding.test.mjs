// The decoders load fixed-size windows that extend past a message, so those bytes must never affect its result.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry, DecodeError } from 'schemawire'
import { createMockUrl } from '../support/registries.mjs'

const VALUE = { name: 'sensor', count: 70_000, time: 1_700_000_000_000, ratio: 0.5, flag: true, note: 'last field' }
const SCHEMAS = {
  AVRO: JSON.stringify({
    type: 'record',
    name: 'Reading',
    fields: Object.entries({
      name: 'string',
      count: 'int',
      time: 'long',
      ratio: ['null', 'double'],
      flag: 'boolean',
      note: ['null', 'string'],
    }).map(([name, type]) => ({ name, type })),
  }),
  PROTOBUF: `syntax = "proto3"; message Reading {
    string name = 1; int32 count = 2; int64 time = 3; double ratio = 16; bool flag = 17; string note = 18; }`,
}

for (const [type, schema] of Object.entries(SCHEMAS)) {
  test(`a truncated ${type} message has one result, whichever message preceded it`, async () => {
    const registry = new ConfluentSchemaRegistry({ url: createMockUrl() })
    const { id } = await registry.register({ type, schema }, { subject: 'readings-value' })
    const frame = await registry.encode(id, VALUE)
    const decodeOrDescribe = (bytes) => {
      try {
        return registry.decodeSync(bytes)
      } catch (error) {
        assert.ok(error instanceof DecodeError)
        return error.message
      }
    }
    const fillers = [0x00, 0x01, 0x41, 0xff].map((byte) =>
      Buffer.concat([frame.subarray(0, 6), Buffer.alloc(200, byte)]),
    )
    await registry.preload(id)
    for (let length = 6; length <= frame.length; length++) {
      const [expected, ...others] = [frame, ...fillers].map((previous) => {
        decodeOrDescribe(previous)
        return decodeOrDescribe(frame.subarray(0, length))
      })
      for (const actual of others) assert.deepEqual(actual, expected, `length ${length}`)
      if (length === frame.length) assert.deepEqual(expected, VALUE)
      else assert.notDeepEqual(expected, VALUE)
    }
  })
}
