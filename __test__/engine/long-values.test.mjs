// Strings and bytes around each length at which they take another path to or from the tape, compared with other codecs.

import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import avsc from 'avsc'
import protobuf from 'protobufjs'
import { ConfluentSchemaRegistry, SchemaValidationError } from 'schemawire'
import { createMockUrl } from '../support/registries.mjs'

const LENGTHS = [0, 8, 9, 48, 49, 63, 64, 127, 128, 255, 256, 2047, 2048, 4095, 4096, 16_370, 16_384, 32_768, 300_000]
const ALPHABETS = ['plain text ', 'déjà payée ', 'заказ 注文 ', 'ok 👍']

const AVRO = {
  type: 'record',
  name: 'Page',
  fields: [
    { name: 'head', type: 'string' },
    {
      name: 'body',
      type: {
        type: 'record',
        name: 'Body',
        fields: [
          { name: 'text', type: 'string' },
          { name: 'blob', type: 'bytes' },
        ],
      },
    },
    { name: 'tail', type: 'string' },
  ],
}
const PROTOBUF = `syntax = "proto3";
  message Page { optional string head = 1; Body body = 2; optional string tail = 3; }
  message Body { optional string text = 1; optional bytes blob = 2; }`

const avroType = avsc.Type.forSchema(AVRO)
const protobufType = protobuf.parse(PROTOBUF).root.lookupType('Page')
const FORMATS = [
  { type: 'AVRO', schema: JSON.stringify(AVRO), start: 5, encodeBody: (page) => avroType.toBuffer(page) },
  { type: 'PROTOBUF', schema: PROTOBUF, start: 6, encodeBody: (page) => protobufType.encode(page).finish() },
]

/** Returns `length` UTF-16 units of `alphabet`, or one less if the last would be half of a surrogate pair. */
const createText = (length, alphabet = ALPHABETS[0]) => ''.padEnd(length, alphabet).replace(/[\ud800-\udbff]$/, '')
const createBytes = (length) => Buffer.alloc(length, 'ff0001fe80', 'hex')
const createPage = ({ head = 'h', text = 't', blob = createBytes(1), tail = 'z' }) => ({
  head,
  body: { text, blob },
  tail,
})

for (const { type, schema, start, encodeBody } of FORMATS) {
  const createFixture = async (options) => {
    const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), ...options })
    const { id } = await registry.register({ type, schema }, { subject: 'pages-value' })
    await registry.preload(id)
    const assertFrame = (frame, page) => {
      assert.ok(frame.subarray(start).equals(encodeBody(page)), "the frame differs from the other codec's")
      assert.deepEqual(registry.decodeSync(frame), page)
    }
    return { registry, id, assertFrame, encode: (page) => registry.encodeSync(id, page) }
  }

  describe(type, () => {
    test('strings and bytes of every length round-trip, individually and in a batch', async () => {
      const { registry, id, encode, assertFrame } = await createFixture()
      const pages = LENGTHS.flatMap((length) => [
        ...ALPHABETS.map((alphabet) => createPage({ text: createText(length, alphabet) })),
        createPage({ blob: createBytes(length) }),
      ])
      // All frames are created first, so that a frame that overwrites an earlier one is detected.
      for (const frames of [pages.map(encode), await registry.encodeBatch(id, pages)]) {
        for (const [index, frame] of frames.entries()) assertFrame(frame, pages[index])
        assert.deepEqual(await registry.decodeBatch(frames), pages)
      }
    })

    test('decoded bytes of at least 64 bytes are aligned for any typed array', async () => {
      const { registry, encode } = await createFixture()
      const lengths = [3, 64, 65, 3072, 1, 16_383, 16_384]
      const pages = await registry.decodeBatch(
        lengths.map((length) => encode(createPage({ blob: createBytes(length) }))),
      )
      for (const [index, { body }] of pages.entries()) {
        assert.deepEqual(body.blob, createBytes(lengths[index]))
        if (lengths[index] >= 64) assert.equal(body.blob.byteOffset % 8, 0, `${lengths[index]} bytes`)
      }
    })

    test('a long value may have fields of any size before and after it', async () => {
      const { encode, assertFrame } = await createFixture()
      const blob = createBytes(32_768)
      // The value has margins of 2,048 bytes. After a frame that exceeds them, 32 long values get no margins.
      for (const length of [...Array.from({ length: 20 }, (_, index) => 2028 + index), 5000, 40_000]) {
        for (const field of ['head', 'text', 'tail']) {
          const page = createPage({ blob, [field]: createText(length) })
          assertFrame(encode(page), page)
          for (let count = 0; count < 32; count++) encode(createPage({ blob }))
        }
      }
    })

    test('a getter cannot change long bytes that were already read, or the frame of a nested call', async () => {
      const { encode, assertFrame } = await createFixture()
      for (const length of [3000, 100_000]) {
        const [blob, inner] = [createBytes(length), createPage({ text: createText(length) })]
        let innerFrame
        const page = Object.defineProperty(createPage({ blob }), 'tail', {
          get() {
            blob.fill(0)
            innerFrame = encode(inner)
            return 'z'
          },
        })
        assertFrame(encode(page), createPage({ blob: createBytes(length) }))
        assertFrame(innerFrame, inner)
      }
    })

    test('transferring a frame with a long value detaches no other frame', async () => {
      const { registry, id, encode, assertFrame } = await createFixture()
      const [small, large] = [createPage({}), createPage({ blob: createBytes(100_000) })]
      const [first, second] = [encode(small), encode(large)]
      structuredClone(second, { transfer: [second.buffer] })
      assertFrame(first, small)
      assertFrame(encode(large), large)
      const frames = await registry.encodeBatch(id, [small, large])
      assert.throws(() => structuredClone(frames[1], { transfer: [frames[1].buffer] }), { name: 'DataCloneError' })
      assertFrame(frames[0], small)
    })

    test('a lone surrogate is rejected at every length, and halves in adjacent fields do not form a pair', async () => {
      const { encode } = await createFixture()
      for (const length of LENGTHS) {
        const text = createText(length)
        for (const fields of [
          { text: `${text}\ud83d` },
          { text: `\udc4d${text}` },
          { head: `${text}\ud83d`, text: `\udc4d${text}` },
        ])
          assert.throws(() => encode(createPage(fields)), SchemaValidationError)
      }
    })

    test('short strings are unchanged by the switch to one-byte copies, after 32 million characters', async () => {
      const { encode, assertFrame } = await createFixture()
      const text = createText(255)
      for (let count = 0; count < 35_000; count++) encode(createPage({ head: text, text, tail: text }))
      // The low byte of U+0141 is ASCII. A slice of two-byte text can be ASCII, and still have two bytes for each unit.
      const texts = ['\u0141', `\u0141${text}`.slice(1), '\x80', '\xff', '\0']
      for (let length = 0; length < 70; length++) texts.push(`${createText(length)}é`, createText(length))
      for (const tail of texts) assertFrame(encode(createPage({ tail })), createPage({ tail }))
      assert.throws(() => encode(createPage({ tail: '\ud841' })), SchemaValidationError)
    })

    test('long strings count toward limits.messageBytes, and not toward limits.slots', async () => {
      const { encode, assertFrame } = await createFixture({ limits: { slots: 32, messageBytes: 50_000 } })
      for (const length of [200, 300, 5000, 40_000]) {
        const page = createPage({ text: createText(length) })
        assertFrame(encode(page), page)
      }
      for (const text of [createText(50_001), 'é'.repeat(40_000)])
        assert.throws(() => encode(createPage({ text })), /messageBytes/)
    })
  })
}
