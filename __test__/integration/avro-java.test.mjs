// Apache Avro for Java and our hooks read each other's messages, through the broker.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { brokers, consumeMessages, createTopic, produceMessages } from './support/kafka.mjs'
import { resolveClasspath, runJava } from './support/maven.mjs'

const record = (name, types) => ({
  type: 'record',
  name,
  fields: Object.entries(types).map(([name, type]) => ({ name, type })),
})
const array = (items) => ({ type: 'array', items })
const map = (values) => ({ type: 'map', values })

const SUIT = { type: 'enum', name: 'Suit', symbols: ['HEARTS', 'SPADES'] }
const TAG = { type: 'fixed', name: 'Tag', size: 2 }
const PET = [record('zoo.Cat', { lives: 'int' }), record('zoo.Dog', { tag: 'string' })]
const LIST = record('Node', { value: 'int', next: ['null', 'Node'] })
const LOGICAL = record('Logical', {
  price: { type: 'bytes', logicalType: 'decimal', precision: 30, scale: 2 },
  rate: { type: 'fixed', name: 'Rate', size: 4, logicalType: 'decimal', precision: 6, scale: 4 },
  day: { type: 'int', logicalType: 'date' },
  at: { type: 'long', logicalType: 'timestamp-millis' },
  exactly: { type: 'long', logicalType: 'timestamp-micros' },
})
const EVERYTHING = record('Everything', {
  nothing: 'null',
  flag: 'boolean',
  small: 'int',
  large: 'long',
  single: 'float',
  double: 'double',
  blob: 'bytes',
  text: 'string',
  suit: SUIT,
  tag: TAG,
  pets: array(PET),
  matrix: array(array('double')),
  index: map(['null', 'long', 'string', array('Suit')]),
  number: ['int', 'long', 'float', 'double'],
  list: LIST,
})

// Each is a schema, our value, and the same datum in Avro's JSON encoding.
const WRITTEN = [
  ['int', -2147483648, '-2147483648'],
  ['long', -4503599627370497, '-4503599627370497'],
  ['long', 9007199254740993n, '9007199254740993'],
  ['long', -9223372036854775808n, '-9223372036854775808'],
  ['float', Math.fround(0.1), '0.1'],
  ['double', 5e-324, '4.9e-324'],
  ['boolean', false, 'false'],
  ['string', '', '""'],
  ['string', 'Łš 美咲 🛒', '"Łš 美咲 🛒"'],
  [SUIT, 'SPADES', '"SPADES"'],
  [
    record('Blobs', { tag: TAG, blob: 'bytes' }),
    { tag: Buffer.from([0xca, 0xfe]), blob: Buffer.from([0]) },
    '{"tag":"Êþ","blob":"\\u0000"}',
  ],
  [array('int'), Array.from({ length: 200 }, (_, n) => n), JSON.stringify(Array.from({ length: 200 }, (_, n) => n))],
  [map('long'), { a: 1, é: -1 }, '{"a":1,"é":-1}'],
  [PET, { 'zoo.Dog': { tag: 'x' } }, '{"zoo.Dog":{"tag":"x"}}'],
  [LIST, { value: 1, next: { value: 2, next: null } }, '{"value":1,"next":{"Node":{"value":2,"next":null}}}'],
  [
    LOGICAL,
    {
      price: '-1.29',
      rate: '0.0255',
      day: new Date('1969-12-31'),
      at: new Date('2026-03-01T09:30:00.250Z'),
      exactly: '1969-12-31T23:59:59.999999Z',
    },
    '{"price":"ÿ\\u007f","rate":"\\u0000\\u0000\\u0000ÿ","day":-1,"at":1772357400250,"exactly":-1}',
  ],
]

const registry = new ConfluentSchemaRegistry({ url: 'mock://avro-java', logicalTypes: true })
const classpath = await resolveClasspath('avro', [
  'org.apache.avro:avro:1.12.2',
  'org.apache.kafka:kafka-clients:4.1.2',
])

let subjects = 0
async function createCase(schema, datum) {
  const { id } = await registry.register(
    { type: 'AVRO', schema: JSON.stringify(schema) },
    { subject: `case-${subjects++}` },
  )
  return { id, schema, ...datum }
}

const everything = await createCase(EVERYTHING)
const cases = [
  ...(await Promise.all(WRITTEN.map(([schema, , json]) => createCase(schema, { json })))),
  ...Array.from({ length: 300 }, (_, seed) => ({ ...everything, seed })),
]
const ourValues = WRITTEN.map(([, value]) => value)

const runPeer = (verb, topic) =>
  runJava(new URL('java/AvroPeer.java', import.meta.url), {
    classpath,
    args: [verb, brokers.join(), topic],
    input: JSON.stringify(cases),
  })

test('Avro for Java', async (t) => {
  const [fromJava, toJava] = await Promise.all([createTopic('from-java'), createTopic('to-java')])
  await runPeer('write', fromJava)
  const decoded = (await consumeMessages(t, fromJava, cases.length, { registry })).map((message) => message.value)

  // Our own values go out for the written cases; Java's random ones go back as we decoded them.
  const messages = cases.map(({ id }, n) => ({
    value: ourValues[n] ?? decoded[n],
    metadata: { schemas: { value: id } },
  }))
  await produceMessages(t, toJava, messages, { registry })
  const results = JSON.parse(await runPeer('read', toJava))
  const filterUnequal = (list) => list.filter(({ equal }) => !equal)

  await t.test('decodes the records that Java writes', () => {
    assert.deepEqual(decoded.slice(0, WRITTEN.length), ourValues)
  })

  await t.test('Java decodes the records that the addon writes', () => {
    assert.equal(results.length, cases.length)
    assert.deepEqual(filterUnequal(results.slice(0, WRITTEN.length)), [])
  })

  await t.test('the Java conversions give the same logical values', () => {
    assert.deepEqual(JSON.parse(results[WRITTEN.findIndex(([schema]) => schema === LOGICAL)].text), {
      price: -1.29,
      rate: 0.0255,
      day: '1969-12-31',
      at: '2026-03-01T09:30:00.250Z',
      exactly: '1969-12-31T23:59:59.999999Z',
    })
  })

  await t.test('random Java records of every type round-trip', () => {
    assert.deepEqual(filterUnequal(results.slice(WRITTEN.length)), [])
  })
})
