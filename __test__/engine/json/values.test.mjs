import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { inspect } from 'node:util'
import { runInNewContext } from 'node:vm'
import { DecodeError, SchemaValidationError, UserError } from 'schemawire'
import { collectIssues, createFrame, createJsonCodec } from '../../support/json.mjs'

const anyCodec = await createJsonCodec({})

/** Enough repetitions to cache the keys and the layout, and to generate code for the layout. */
const ROUNDS_TO_COMPILE = 250

function assertParses(codec, text) {
  for (let round = 0; round < (text.length < 1000 ? ROUNDS_TO_COMPILE : 4); round++) {
    const value = codec.decode(text)
    assert.deepEqual(value, JSON.parse(text))
    assert.equal(JSON.stringify(value), JSON.stringify(JSON.parse(text)))
  }
}

describe('decoding', () => {
  test('gives what JSON.parse gives', () => {
    const texts = [
      ...['0', '-0', '-0.0', '1E2', '1e-400', '1e400', '-1e400', '2147483648', '-2147483648', '0.1', '5e-324'],
      ...['""', 'false', 'null', '[]', '{}', ' \t\r\n[ 1 , { } , [ ] ]\n', '{ "a" : 1 , "b" : { "c" : [ 1.5 , 2 ] } }'],
      ...[
        '"\\ud83d\\ude00"',
        '"\\ud83d"',
        '"a\\ude00\\ud83d\\n"',
        '"\\u0000\\/\\b\\f\\r\\t\\\\\\""',
        '"é\u2028😀\x7f"',
      ],
      ...['{"a":1,"b":2,"a":3}', '{"b":1,"2":2,"1":3}', '{"":1}', '{"\\u0061":1,"\\ud800":2,"\\n":3}'],
      ...['{"__proto__":{"a":1}}', '{"constructor":1,"toString":2}', '{"\\"];throw 1//":1,"\u2028":2}'],
      JSON.stringify(['x'.repeat(255), 'y'.repeat(256), 'z'.repeat(70_000), 'é'.repeat(70_000), '\n'.repeat(70_000)]),
      JSON.stringify(Object.fromEntries(Array.from({ length: 1500 }, (_, index) => [`key${index}`, index]))),
    ]
    for (const text of texts) assertParses(anyCodec, text)
  })

  test('a declared __proto__ is an ordinary key', async () => {
    const codec = await createJsonCodec('{"properties":{"__proto__":{"type":"object"}},"required":["__proto__"]}')
    assertParses(codec, '{"__proto__":{"a":1}}')
    assert.equal(codec.encode(JSON.parse('{"__proto__":{}}')), '{"__proto__":{}}')
    assert.ok(!codec.accepts('{}'))
  })

  test('only the last of a repeated key is validated, and it counts once', async () => {
    const codec = await createJsonCodec({ properties: { a: { type: 'integer' } }, required: ['a', 'b'] })
    assert.deepEqual(codec.decode('{"a":"x","b":1,"a":2}'), { a: 2, b: 1 })
    assert.ok(!codec.accepts('{"a":2,"b":1,"a":"x"}'))
    assert.ok(!codec.accepts('{"a":1,"a":2}'))
  })

  test('unique keys and key orders decode after the caches are full', async () => {
    const codec = await createJsonCodec({ additionalProperties: { type: 'object' } })
    for (let index = 0; index < 6000; index++) {
      const value = { [`k${index}`]: { [`a${index % 70}`]: 1, [`b${index % 90}`]: { [index]: null } } }
      assert.deepEqual(codec.decode(JSON.stringify(value)), value)
    }
  })

  test('objects in many key orders decode alike before and after an order recurs', async () => {
    const { decode } = await createJsonCodec({})
    const keys = ['a', '7', '__proto__', 'constructor', 'b', 'é', 'c']
    const texts = keys.flatMap((first, index) =>
      keys
        .flatMap((_, shift) => [keys, keys.toReversed()].map((order) => [first, ...order.slice(shift)]))
        .map((order) => `{${order.map((key, position) => `"${key}":${index + position}`)}}`),
    )
    for (let round = 0; round < 12; round++) {
      for (const text of texts) {
        const [actual, expected] = [decode(text), JSON.parse(text)]
        assert.deepEqual(actual, expected)
        assert.deepEqual(Object.keys(actual), Object.keys(expected))
      }
    }
  })

  test('key orders that share a prefix decode in any sequence', async () => {
    const codec = await createJsonCodec({ properties: { b: { type: 'integer' } }, required: ['a'] })
    const [long, longer] = ['k'.repeat(20), 'k'.repeat(40)]
    const orders = ['a', 'a b', 'a b c', 'a c b', 'b a', `a ${long}1`, `a ${long}2`, `a ${longer}1`, `a ${longer}2 b`]
    const values = orders.map((order) => Object.fromEntries(order.split(' ').map((key, index) => [key, index])))
    for (const previous of [...values, ...values]) {
      for (const value of values) {
        for (const text of [previous, value].map((item) => JSON.stringify(item)))
          assert.equal(JSON.stringify(codec.decode(text)), text)
        assert.throws(() => codec.decode(JSON.stringify(previous).slice(0, -1)), DecodeError)
        assert.ok(!codec.accepts('{"b":0}') && !codec.accepts('{"a":0,"b":"1"}'))
      }
    }
  })

  test('a byte order mark is skipped', () => {
    assert.deepEqual(anyCodec.decode('\ufeff{"a":1}'), { a: 1 })
  })

  test('malformed JSON is a DecodeError with its offset, and without the payload', () => {
    const cases = {
      '': 0,
      '{"secret":1,}': 12,
      '["secret" 1]': 10,
      '"secret\n"': 7,
      '01': 1,
      '1.': 2,
      '{} secret': 3,
      NaN: 0,
    }
    for (const [text, offset] of Object.entries(cases)) {
      assert.throws(
        () => anyCodec.decode(text),
        (error) => error instanceof DecodeError && error.offset === 5 + offset && !inspect(error).includes('secret'),
        text,
      )
    }
    assert.throws(() => anyCodec.decode(Buffer.from([0x22, 0xff, 0x22])), { name: 'DecodeError', message: /UTF-8/ })
  })

  test('a batch returns the valid messages next to invalid ones', async () => {
    const { registry, id } = await createJsonCodec({ properties: { a: { type: 'string' } } })
    const bodies = ['{"a":"é"}', '{"a":1,"b":"kept"}', '{"a"', '{"a":"z"}']
    const results = await registry.decodeBatch(
      bodies.map((body) => createFrame(id, body)),
      { onError: 'keep' },
    )
    assert.deepEqual([results[0], results[3]], [{ a: 'é' }, { a: 'z' }])
    assert.deepEqual(results[1].error.data, { a: 1, b: 'kept' })
    assert.ok(results[2].error instanceof DecodeError)
  })
})

describe('encoding', () => {
  test('gives what JSON.stringify gives', () => {
    class Point {
      x = 1
      get y() {
        return 2
      }
    }
    const values = [
      ...[0, -0, false, '', 1e21, 1e-7, 2 ** 53, -(2 ** 31), 123456789012345, 0.00001, 0.000001, 1e15 + 0.5],
      ...['\0\x1f"\\\x7f\u2028', '\ud800', 'é\udc00😀', 'x'.repeat(100_000), `${'é\n'.repeat(50_000)}\ud800`],
      [undefined, () => {}, Symbol('s'), Array(2), { toJSON() {} }],
      { a: undefined, b: () => {}, c: Symbol('s'), [Symbol('k')]: 1, d: { toJSON() {} }, e: 1, '\ud800': 2 },
      [new Date(0), new Date(Number.NaN), Buffer.from('a'), Uint8Array.of(1), new Point()],
      [Object(1), Object('ab'), Object(false), Object.create(null), Object.create({ inherited: 1 })],
      { a: { toJSON: (key) => key }, b: [{ toJSON: (key) => [key] }], c: Object.assign(() => {}, { toJSON: () => 1 }) },
      { toJSON: (key) => ({ key, toJSON: 1 }) },
      [new Proxy([1], {}), new Proxy({ a: 1 }, {}), Object.assign([1], { extra: 2, toJSON: () => 3 })],
      [JSON.rawJSON('1.10'), JSON.rawJSON('"é"')],
    ]
    for (const value of values) assert.equal(anyCodec.encode(value), JSON.stringify(value))
  })

  test('code that was generated for one layout writes every other value as the generic code does', async () => {
    const { encode } = await createJsonCodec({ properties: { id: {}, lines: {} } })
    const createSample = () => ({
      id: 1,
      lines: [{ qty: 1, '"\u2028': 'a', ['__proto__']: null }],
      tags: ['a'],
      inner: { a: true },
    })
    for (let round = 0; round < ROUNDS_TO_COMPILE; round++)
      assert.equal(encode(createSample()), JSON.stringify(createSample()))
    const toJSON = (key) => `at ${key}`
    const hidden = (object) => Object.defineProperty(object, 'toJSON', { value: toJSON })
    const others = [
      undefined,
      null,
      false,
      1.5,
      'é',
      () => {},
      new Date(0),
      Object('ab'),
      {},
      [],
      [[undefined]],
      { toJSON },
    ]
    others.push(
      { a: 1, b: 2 },
      { b: 2 },
      hidden({ a: 1 }),
      hidden([1]),
      Object.create({ a: 1 }),
      Object.assign([], { a: 1 }),
    )
    for (const other of others) {
      const values = Object.keys(createSample()).map((key) => ({ ...createSample(), [key]: other }))
      values.push(
        { ...createSample(), lines: [other], tags: [other] },
        { ...createSample(), extra: other },
        { extra: other, ...createSample() },
      )
      for (const value of values) assert.equal(encode(value), JSON.stringify(value))
    }
    const line = { ...createSample().lines[0], qty: Number.NaN }
    assert.throws(() => encode({ ...createSample(), lines: [null, line] }), { message: /lines\[1\]\.qty/ })
    const cyclic = createSample()
    cyclic.lines.push(cyclic)
    assert.throws(() => encode(cyclic), { message: /limits\.depth/ })
  })

  test('unique and long property names encode after the caches are full', async () => {
    const { encode } = await createJsonCodec({ additionalProperties: { type: 'object' }, required: ['id'] })
    for (let index = 0; index < 3000; index++) {
      const value = { id: {}, ['k'.repeat(index % 200) + index]: { [index]: [index], gone: undefined, '': null } }
      assert.equal(encode(value), JSON.stringify(value))
    }
    assert.throws(() => encode({ id: {}, unseen: 1 }), SchemaValidationError)
  })

  test('NaN and the infinities are errors with their path, even without validation', async () => {
    const { encode } = await createJsonCodec({}, { jsonValidateSend: false })
    for (const price of [Number.NaN, Number.POSITIVE_INFINITY]) {
      const value = { lines: [{}, { price }] }
      assert.throws(() => encode(value), { name: 'SchemaValidationError', message: /lines\[1\]\.price/ })
      assert.equal(collectIssues(() => encode(value))[0].instancePath, '/lines/1/price')
    }
  })

  test('a value with no JSON form is an error', () => {
    for (const value of [() => {}, Symbol('s'), { toJSON() {} }]) assert.throws(() => anyCodec.encode(value), UserError)
  })

  test('a cycle is an error', () => {
    const value = { list: [] }
    value.list.push(value, value)
    assert.throws(() => anyCodec.encode(value), { message: /limits\.depth/ })
    assert.equal(anyCodec.encode({ a: 1 }), '{"a":1}')
  })

  test('an exception from toJSON reaches the caller', () => {
    const failure = new RangeError('mine')
    const toJSON = () => {
      throw failure
    }
    assert.throws(
      () => anyCodec.encode({ a: [{ toJSON }] }),
      (error) => error === failure || error.cause === failure,
    )
  })

  test('toJSON and getters may use the same codec', async () => {
    const { encode, decode } = await createJsonCodec({})
    const inner = { text: 'inner é', list: ['abc'] }
    const value = {
      before: 'outer é',
      nested: { toJSON: () => encode(inner).length },
      get decoded() {
        return decode('{"x":"decoded é"}')
      },
      get encoded() {
        return encode(['x'.repeat(20)])
      },
      after: 'short',
    }
    const alone = { before: 'a'.repeat(20), get: 1, after: 'é' }
    Object.defineProperty(alone, 'get', { get: () => anyCodec.encode(inner) })
    for (const sample of [alone, value]) {
      const codec = sample === alone ? await createJsonCodec({}) : { encode }
      for (let round = 0; round < ROUNDS_TO_COMPILE; round++) assert.equal(codec.encode(sample), JSON.stringify(sample))
    }
    inner.list = Array(50_000).fill('abc')
    assert.equal(encode(value), JSON.stringify(value))
  })

  test('validation applies to the result of toJSON', async () => {
    const { encode } = await createJsonCodec({ properties: { at: { type: 'string' } }, required: ['at'] })
    assert.equal(encode({ at: new Date(0) }), '{"at":"1970-01-01T00:00:00.000Z"}')
    assert.throws(() => encode({ at: undefined }), SchemaValidationError)
  })

  test('jsonValidateSend: false encodes a value that decoding rejects', async () => {
    const codec = await createJsonCodec({ type: 'string' }, { jsonValidateSend: false })
    assert.equal(codec.encode(1), '1')
    assert.ok(!codec.accepts('1'))
    assert.equal((await codec.registry.validate(codec.id, 1)).length, 1)
  })

  test('values larger than the tape, alone and in a batch', async () => {
    const values = [Array.from({ length: 150_000 }, (_, index) => ({ index, text: `é${index}` })), { a: 1 }]
    const frames = await anyCodec.registry.encodeBatch(anyCodec.id, values)
    assert.deepEqual(
      frames.map((bytes) => bytes.toString('utf8', 5)),
      values.map((value) => JSON.stringify(value)),
    )
    assert.deepEqual(await anyCodec.registry.decodeBatch(frames), values)
  })
})

describe('limits', () => {
  const createNestedArrays = (depth) => '['.repeat(depth) + ']'.repeat(depth)

  test('depth', () => {
    assert.equal(anyCodec.encode(anyCodec.decode(createNestedArrays(256))), createNestedArrays(256))
    for (const text of [createNestedArrays(257), '['.repeat(1_000_000), '{"a":'.repeat(1_000_000)]) {
      assert.throws(() => anyCodec.decode(text), { name: 'DecodeError', message: /limits\.depth/ })
    }
    assert.throws(() => anyCodec.encode(JSON.parse(createNestedArrays(257))), { message: /limits\.depth/ })
  })

  test('slots and bytes', async () => {
    const codec = await createJsonCodec({}, { limits: { slots: 1000, messageBytes: 10_000 } })
    const many = Array(2000).fill(1)
    assert.throws(() => codec.decode(JSON.stringify(many)), { name: 'DecodeError', message: /limits\.slots/ })
    assert.throws(() => codec.encode(many), { message: /limits\.slots/ })
    assert.throws(() => codec.decode(`"${'a'.repeat(10_000)}"`), {
      name: 'DecodeError',
      message: /limits\.messageBytes/,
    })
    assert.throws(() => codec.encode('a'.repeat(10_000)), { message: /limits\.messageBytes/ })
  })

  test('generated code enforces the limits', async () => {
    const { encode } = await createJsonCodec({}, { limits: { slots: 1000, messageBytes: 10_000 } })
    const text = 'a'.repeat(200)
    for (let round = 0; round < ROUNDS_TO_COMPILE; round++) encode({ list: [text] })
    assert.throws(() => encode({ list: Array(2000).fill(1) }), { message: /limits\.slots/ })
    assert.throws(() => encode({ list: Array(100).fill(text) }), { message: /limits\.messageBytes/ })
  })

  test('a value with exponentially many shared references reaches limits.slots', async () => {
    const { encode } = await createJsonCodec({}, { limits: { slots: 100_000 } })
    let value = []
    for (let level = 0; level < 100; level++) value = [value, value]
    assert.throws(() => encode(value), { message: /limits\.slots/ })
  })
})

test('bytes are refused as a value, and not written as an object that lists them', async () => {
  const { encode } = await createJsonCodec({ type: 'object' })
  for (const bytes of [Buffer.from('{"a":1}'), new Uint8Array(2)])
    assert.throws(() => encode(bytes), { name: 'SchemaValidationError', message: /not bytes/ })
})

test('an object whose content is not in its properties is an error with its path', async () => {
  class Secret {
    #value = 1
    get value() {
      return this.#value
    }
  }
  const objects = [Promise.resolve(1), new Map([[1, 2]]), new Set([1]), Object.assign(new Map([[1, 2]]), { size2: 1 })]
  objects.push(new WeakMap(), /a/, new Error('e'), new ArrayBuffer(1), new Headers({ a: 'b' }), new Secret())
  objects.push([1].values(), { toJSON: () => new Set([1]) }, runInNewContext('new Map([[1, 2]])'))
  for (const options of [{}, { jsonValidateSend: false }, { jsonAjvOptions: { useDefaults: true } }]) {
    const { encode } = await createJsonCodec({}, options)
    for (let round = 0; round < ROUNDS_TO_COMPILE; round++) encode({ lines: [{ tags: {} }] })
    for (const tags of objects) {
      assert.equal(collectIssues(() => encode({ lines: [{ tags }] }))[0]?.instancePath, '/lines/0/tags', inspect(tags))
      assert.equal(collectIssues(() => encode(tags))[0]?.instancePath, '')
    }
    assert.equal(encode([new (class {})(), Object.create(null), runInNewContext('({})')]), '[{},{},{}]')
  }
})

test('a Temporal object is its ISO text, without annotations where the format is RFC 3339', async () => {
  const schema = { properties: { time: { type: 'string', format: 'date-time' }, day: { format: 'date' } } }
  const { encode } = await createJsonCodec(schema, { jsonAjvOptions: { validateFormats: true } })
  const instant = Temporal.Instant.from('2024-05-01T10:00:00.000000001Z')
  const zoned = instant.toZonedDateTimeISO('Europe/Oslo')
  const day = Temporal.PlainDate.from('2024-05-01[u-ca=gregory]')
  assert.equal(encode({ time: instant }), '{"time":"2024-05-01T10:00:00.000000001Z"}')
  assert.deepEqual(JSON.parse(encode({ time: zoned, day, other: [zoned, Temporal.Duration.from('PT1H30M')] })), {
    time: '2024-05-01T12:00:00.000000001+02:00',
    day: '2024-05-01',
    other: ['2024-05-01T12:00:00.000000001+02:00[Europe/Oslo]', 'PT1H30M'],
  })
})
