// Callers that modify values or buffers, or exhaust the stack, during a call, in every format.

import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { ConfluentSchemaRegistry, SchemawireError } from 'schemawire'
import { array, createAvroCodec, logical } from '../support/avro.mjs'
import { consumeRecords, produceRecords } from '../support/hooks.mjs'
import { runScript } from '../support/http.mjs'
import { parcels, TYPES } from '../support/recursive-schemas.mjs'
import { createMockUrl } from '../support/registries.mjs'

const SIZES = [3, 5000]

/** Calls `onGet` whenever a property of `value`, at any depth, is read. */
const withGetterHook = (value, onGet) =>
  typeof value !== 'object' || Buffer.isBuffer(value)
    ? value
    : new Proxy(value, {
        get(target, key) {
          onGet()
          return withGetterHook(target[key], onGet)
        },
      })

/** The interfaces that encode values, and those that decode frames. */
const listEncodePaths = ({ registry, id, encode }) => [
  (values) => values.map(encode),
  (values) => registry.encodeBatch(id, values),
  async (values) => {
    const messages = values.map((value) => ({ topic: 'parcels', value, metadata: { schemas: { value: id } } }))
    return (await produceRecords(registry, messages)).map(({ value }) => value)
  },
]
const listDecodePaths = (registry) => [
  (frames) => Promise.all(frames.map((frame) => registry.decode(frame))),
  (frames) => registry.decodeBatch(frames),
  async (frames) => {
    const records = frames.map((value) => ({ value }))
    return (await consumeRecords(registry, records)).map(({ value, error }) => value ?? Promise.reject(error))
  },
]

function copyInto(buffer, frame) {
  new Uint8Array(buffer).set(frame, 3)
  return Buffer.from(buffer, 3, frame.length)
}

for (const type of TYPES) {
  describe(type, () => {
    test('reentrant calls of any format, successful or not, do not corrupt the outer call', async () => {
      const codec = await parcels(type)
      const others = [codec, ...(await Promise.all(TYPES.map((other) => parcels(other))))]
      let callCount = 0
      const reenter = () => {
        const { roundTrip, sample, parcel } = others[callCount++ % others.length]
        const value =
          callCount % 31 ? sample('inner', SIZES[callCount % 2]) : parcel({ numbers: Array(20_000).fill(callCount) })
        assert.deepEqual(roundTrip(value), value)
        if (callCount % 5 === 0) assert.throws(() => roundTrip(parcel({ text: 1 })), SchemawireError)
      }
      const values = ['a', 'b'].flatMap((label) => SIZES.map((size) => codec.sample(label, size)))
      for (const write of listEncodePaths(codec)) {
        const frames = await write(values.map((value) => withGetterHook(value, reenter)))
        assert.deepEqual(frames.map(codec.decode), values)
      }
      assert.ok(callCount > 100)
    })

    test('an array that a getter resizes gives a complete message or an error', async () => {
      const { parcel, encode, decode } = await parcels(type)
      for (const length of [0, 1, 50]) {
        const more = [parcel(), parcel({ text: 'second' })]
        const resize = () => {
          more.length = length
          return 'first'
        }
        Object.defineProperty(more[0], 'text', { get: resize, enumerable: true })
        let frame
        try {
          frame = encode(parcel({ more }))
        } catch (error) {
          assert.equal(error.name, 'SchemaValidationError', error.stack)
          continue
        }
        assert.deepEqual(decode(frame).more, [parcel({ text: 'first' }), parcel({ text: 'second' })])
      }
    })

    test('results stay valid after a shared, resizable or transferred input buffer changes', async () => {
      const { registry, sample, encode } = await parcels(type)
      const values = SIZES.flatMap((size) => [sample('a', size), sample('b', size)])
      const buffers = [
        [() => new SharedArrayBuffer(20_000), (buffer) => new Uint8Array(buffer).fill(0)],
        [() => new ArrayBuffer(20_000, { maxByteLength: 1 << 20 }), (buffer) => buffer.resize(0)],
        [() => new ArrayBuffer(20_000), (buffer) => structuredClone(buffer, { transfer: [buffer] })],
      ]
      for (const read of listDecodePaths(registry)) {
        for (const [allocate, invalidate] of buffers) {
          const frames = values.map((value) => copyInto(allocate(), encode(value)))
          const results = await read(frames)
          for (const { buffer } of frames) invalidate(buffer)
          assert.deepEqual(results, values)
          await assert.rejects(async () => Promise.all(await read(frames)), /DecodeError|detached/)
        }
      }
    })

    test('a frame may be overwritten while its schema is fetched', async () => {
      const url = createMockUrl()
      const { sample, encode } = await parcels(type, { url })
      for (const pathIndex of [0, 1]) {
        const frames = SIZES.map((size) => Buffer.from(encode(sample('a', size))))
        const pending = listDecodePaths(new ConfluentSchemaRegistry({ url }))[pathIndex](frames)
        for (const frame of frames) frame.fill(0)
        assert.deepEqual(await pending, [sample('a', SIZES[0]), sample('a', SIZES[1])])
      }
    })

    test('bytes in shared and resizable memory are copied by the time their frame is returned', async () => {
      const codec = await parcels(type)
      for (const write of listEncodePaths(codec)) {
        const buffers = [new SharedArrayBuffer(6000), new ArrayBuffer(6000, { maxByteLength: 1 << 20 })]
        const values = SIZES.flatMap((size) =>
          buffers.map((buffer) => codec.parcel({ bytes: copyInto(buffer, Buffer.alloc(size, 7)) })),
        )
        const frames = await write(values)
        new Uint8Array(buffers[0]).fill(0)
        buffers[1].resize(0)
        const expected = SIZES.flatMap((size) => Array(2).fill(codec.parcel({ bytes: Buffer.alloc(size, 7) })))
        assert.deepEqual(frames.map(codec.decode), expected)
      }
    })

    // Runs in a child process, because the result depends on which functions V8 has compiled.
    test('a stack overflow at any point of a call leaves the engine usable', async () => {
      const script = `import('./__test__/support/overflow.mjs').then(({ overflow }) => overflow('${type}'))`
      assert.equal(await runScript(script, {}, ['--stack-size=200']), 'intact')
    })
  })
}

test('a converter may return the same buffer each time', async () => {
  for (const size of SIZES) {
    const scratch = Buffer.alloc(size)
    const logicalTypes = { filled: { encode: (byte) => scratch.fill(byte), decode: (bytes) => bytes.at(-1) } }
    const { roundTrip } = await createAvroCodec(array(logical('bytes', 'filled')), { logicalTypes })
    assert.deepEqual(roundTrip([1, 2, 3]), [1, 2, 3])
  }
})
