import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ApicurioRegistry, ConfluentSchemaRegistry } from 'schemawire'
import { SchemaCatalog } from 'schemawire/catalog'
import { startRegistry } from 'schemawire/testing'
import { AWKWARD, logical } from '../support/catalog.mjs'
import { createRecordSchema } from '../support/registries.mjs'
import { startApicurio } from './support/apicurio.mjs'
import { runFlink } from './support/flink.mjs'
import { brokers, createTopic, produceMessages } from './support/kafka.mjs'

const INSTANT = '2024-02-29T23:59:58.123Z'
const MILLIS = Date.parse(INSTANT)
const STATUS = { type: 'enum', name: 'shop.Status', symbols: ['NEW', 'PAID'] }
const LINE = createRecordSchema('shop.Line', { sku: 'string', qty: ['null', 'int'] })
const withFields = (schema, ...fields) => ({ ...schema, fields: [...schema.fields, ...fields] })
const size = (symbols) => ({ type: 'enum', name: 'Size', symbols, default: 'OTHER' })

/** Each has a schema, values that we write with it, and the rows that Flink must make of them. */
const CASES = {
  'Avro, with the reader schema that Flink derives': {
    schema: createRecordSchema('shop.Order', {
      id: 'long',
      note: ['null', 'string'],
      first: [LINE, 'null'],
      lines: { type: 'array', items: 'shop.Line' },
      tags: { type: 'map', values: 'double' },
      count: ['int', 'long'],
      nothing: 'null',
      either: ['int', 'string'],
      raw: 'bytes',
      total: logical('bytes', 'decimal', { precision: 6, scale: 2 }),
      tens: logical('bytes', 'decimal', { precision: 6, scale: -1 }),
    }),
    values: [
      {
        id: 2n ** 62n + 1n,
        note: 'żółć',
        first: { sku: 'a', qty: 1 },
        lines: [{ sku: 'b' }],
        tags: { t: 0.5 },
        count: { int: 3 },
        either: 'x',
        raw: Buffer.of(1),
        total: '-1.29',
        tens: '120',
      },
      null,
    ],
    rows: [
      {
        id: '4611686018427387905',
        note: 'żółć',
        first: { sku: 'a', qty: 1 },
        lines: [{ sku: 'b', qty: null }],
        tags: { t: 0.5 },
        count: '3',
        nothing: null,
        raw: '01',
        tens: '0c',
        total: '-1.29',
      },
    ],
  },
  'Avro enums, fixed, and times': {
    schema: createRecordSchema('Top', {
      status: STATUS,
      nested: [
        'null',
        createRecordSchema('shop.Nested', { before: ['null', 'shop.Status'], at: logical('long', 'timestamp-millis') }),
      ],
      hash: { type: 'fixed', name: 'Hash', size: 2 },
      price: logical('fixed', 'decimal', { name: 'Price', size: 4, precision: 8, scale: 3 }),
      day: logical('int', 'date'),
      time: logical('int', 'time-millis'),
      wall: logical('long', 'local-timestamp-millis'),
      at: logical('long', 'timestamp-millis'),
      micros: ['null', logical('long', 'timestamp-micros')],
      nanos: logical('long', 'timestamp-nanos'),
    }),
    values: [
      {
        status: 'PAID',
        nested: { before: 'NEW', at: 5 },
        hash: Buffer.of(0xca, 0xfe),
        price: '12.345',
        day: 19782,
        time: 1001,
        wall: MILLIS,
        at: MILLIS,
        micros: -1,
        nanos: BigInt(MILLIS) * 1_000_000n + 999_999n,
      },
    ],
    rows: [
      {
        status: 'PAID',
        nested: { before: 'NEW', at: '5' },
        hash: 'cafe',
        price: '12.345',
        day: '2024-02-29',
        time: 1001,
        wall: INSTANT.slice(0, -1),
        at: String(MILLIS),
        at_ltz: INSTANT,
        micros: '-1',
        micros_ltz: '1969-12-31T23:59:59.999Z',
        nanos: `${MILLIS}999999`,
        nanos_ltz: INSTANT,
      },
    ],
  },
  'Avro messages from before the schema changed': {
    schema: createRecordSchema('R', { id: 'int', old_name: 'string', size: size(['OTHER', 'XXL']) }),
    latest: withFields(
      createRecordSchema('R', { id: 'int', size: size(['S', 'OTHER']) }),
      { name: 'name', type: 'string', aliases: ['old_name'] },
      { name: 'region', type: 'string', default: "o'hare" },
      { name: 'score', type: ['int', 'null'], default: 7 },
      { name: 'status', type: STATUS, default: 'NEW' },
      { name: 'line', type: LINE, default: { sku: 'none', qty: null } },
      { name: 'note', type: ['null', 'string'], default: null },
    ),
    values: [{ id: 1, old_name: 'kept', size: 'XXL' }],
    rows: [
      {
        id: 1,
        name: 'kept',
        size: 'OTHER',
        region: "o'hare",
        score: 7,
        status: 'NEW',
        line: { sku: 'none', qty: null },
        note: null,
      },
    ],
  },
  'Avro in Apicurio, through its Confluent API': {
    apicurio: { group: 'shop', useId: 'contentId', idBytes: 4, schemaIdIn: 'payload' },
    schema: createRecordSchema('R', { status: STATUS }),
    values: [{ status: 'NEW' }],
    rows: [{ status: 'NEW' }],
  },
  'JSON with its id in a header': {
    schemaIdIn: 'headers',
    schema: {
      type: 'JSON',
      schema: {
        description: AWKWARD.comment,
        properties: {
          [AWKWARD.column]: { type: 'integer', description: AWKWARD.comment },
          at: { type: 'string', format: 'date-time' },
          day: { type: 'string', format: 'date' },
          time: { type: 'string', format: 'time' },
          any: {},
          absent: { type: 'boolean' },
          items: { type: 'array', items: { properties: { n: { type: 'number' } }, required: ['n'] } },
        },
        required: [AWKWARD.column],
      },
    },
    values: [
      {
        [AWKWARD.column]: 2n ** 60n,
        at: INSTANT,
        day: '2024-02-29',
        time: '10:00:00Z',
        any: { a: [1] },
        items: [{ n: 1.5 }],
      },
    ],
    rows: [
      {
        [AWKWARD.column]: String(2n ** 60n),
        at: INSTANT,
        day: '2024-02-29',
        time: '10:00:00Z',
        any: '{"a":[1]}',
        absent: null,
        items: [{ n: 1.5 }],
      },
    ],
    comment: AWKWARD.commentOnOneLine,
  },
  // The format needs a generated class, and protobuf-java ships one that has these fields.
  'Protobuf with its id in a header': {
    schemaIdIn: 'headers',
    options: { 'protobuf.message-class-name': 'com.google.protobuf.Api' },
    schema: {
      type: 'PROTOBUF',
      schema: `syntax = "proto3";
        message Api { string name = 1; repeated Method methods = 2; Context source_context = 5; Syntax syntax = 7; }
        message Method { string name = 1; bool request_streaming = 3; }
        message Context { string file_name = 1; }
        enum Syntax { SYNTAX_PROTO2 = 0; SYNTAX_PROTO3 = 1; }`,
    },
    values: [{ name: 'shop', methods: [{ name: 'Buy', requestStreaming: true }], syntax: 1 }],
    rows: [
      {
        name: 'shop',
        methods: [{ name: 'Buy', request_streaming: true }],
        source_context: null,
        syntax: 'SYNTAX_PROTO3',
      },
    ],
  },
  'Protobuf uint32': {
    schemaIdIn: 'headers',
    options: { 'protobuf.message-class-name': 'com.google.protobuf.UInt32Value' },
    schema: { type: 'PROTOBUF', schema: 'syntax = "proto3"; message Count { uint32 value = 1; }' },
    values: [{ value: 2 ** 32 - 1 }, { value: 7 }],
    rows: [
      { value: -1, value_unsigned: '4294967295' },
      { value: 7, value_unsigned: '7' },
    ],
  },
  'Protobuf uint64': {
    schemaIdIn: 'headers',
    options: { 'protobuf.message-class-name': 'com.google.protobuf.UInt64Value' },
    schema: { type: 'PROTOBUF', schema: 'syntax = "proto3"; message Count { uint64 value = 1; }' },
    values: [{ value: 2n ** 64n - 1n }, { value: 2n ** 63n - 1n }],
    rows: [
      { value: '-1', value_unsigned: '18446744073709551615' },
      { value: '9223372036854775807', value_unsigned: '9223372036854775807' },
    ],
  },
  'Protobuf uint64 in the messages of an array': {
    schemaIdIn: 'headers',
    options: { 'protobuf.message-class-name': 'com.google.protobuf.DescriptorProtos$FileOptions' },
    schema: {
      type: 'PROTOBUF',
      schema: `syntax = "proto2";
        message FileOptions { optional string java_package = 1; repeated Option uninterpreted_option = 999; }
        message Option { optional uint64 positive_int_value = 4; }`,
    },
    values: [{ javaPackage: 'shop', uninterpretedOption: [{ positiveIntValue: 2n ** 64n - 1n }] }],
    rows: [{ java_package: 'shop', uninterpreted_option: [{}] }],
  },
}

test('Flink reads what we wrote to Kafka, with the DDL of the catalog', async (t) => {
  const server = await startRegistry()
  t.after(() => server.close())
  const { nativeUrl, stop } = await startApicurio(2)
  t.after(stop)
  const jobs = []
  for (const { schema, latest, values, schemaIdIn, apicurio, options } of Object.values(CASES)) {
    const topic = await createTopic('flink')
    const subject = `${topic}-value`
    const registry = apicurio
      ? new ApicurioRegistry({ url: nativeUrl, timeout: 60_000, ...apicurio })
      : new ConfluentSchemaRegistry({ url: server.url, schemaIdIn })
    const { id } = await registry.register(schema, { subject })
    await produceMessages(
      t,
      topic,
      values.map((value) => ({ value, metadata: { schemas: { value: id } } })),
      { registry },
    )
    if (latest) await registry.register(latest, { subject })
    const catalog = new SchemaCatalog(registry)
    assert.ok((await catalog.listDatabases()).includes(catalog.defaultDatabase))
    assert.ok((await catalog.listTables()).includes(subject))
    const ddl = await catalog.toDDL(subject, {
      bootstrapServers: brokers,
      tableName: AWKWARD.table,
      options: { 'scan.bounded.mode': 'latest-offset', ...options },
    })
    jobs.push({ ddl, query: `SELECT * FROM \`${AWKWARD.table.replaceAll('`', '``')}\`` })
  }
  // A query of some columns must work with a reader schema, which Flink validates against the columns.
  jobs.push({ ddl: jobs[1].ddl, query: jobs[1].query.replace('*', 'status') })

  const results = await runFlink(jobs)
  for (const [index, [name, { rows, comment = '' }]] of Object.entries(CASES).entries()) {
    await t.test(name, () => {
      assert.ifError(results[index].error)
      assert.deepEqual(results[index].rows, rows)
      assert.deepEqual([results[index].name, results[index].comment], [AWKWARD.table, comment])
    })
  }
  assert.deepEqual(results.at(-1).error ?? results.at(-1).rows, [{ status: 'PAID' }])
})
