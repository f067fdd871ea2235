import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ApicurioRegistry, ConfluentSchemaRegistry, GlueSchemaRegistry } from 'schemawire'
import { SchemaCatalog } from 'schemawire/catalog'
import { startApicurioV3 } from '../support/apicurio.mjs'
import { AWKWARD, catalogOf, logical } from '../support/catalog.mjs'
import { startGlue } from '../support/glue.mjs'
import { createMockUrl, createRecordSchema, seedSchema, startRegistryProxy, waitUntil } from '../support/registries.mjs'

const ORDER = createRecordSchema('Order', { id: 'long', note: ['null', 'string'] })
const JSON_ORDER = { type: 'JSON', schema: { properties: { id: { type: 'integer' } } } }
const PROTO_ORDER = { type: 'PROTOBUF', schema: 'syntax = "proto3"; message Order { uint64 id = 1; }' }
const getColumnNames = ({ columns }) => columns.map(({ name }) => name)
const getDdl = async (schema, registryOptions, options) =>
  (await catalogOf(schema, registryOptions)).toDDL('t-value', options)

test('Confluent contexts are databases, and subjects are tables', async () => {
  const url = createMockUrl()
  for (const subject of ['b-value', 'a-value']) await seedSchema(url, subject, ORDER)
  await seedSchema(url, ':.staging:a-value', createRecordSchema('Draft', { text: 'string' }))
  const registry = new ConfluentSchemaRegistry({ url })
  const catalog = new SchemaCatalog(registry)
  assert.deepEqual(await catalog.listDatabases(), ['.staging', 'default'])
  assert.deepEqual(await catalog.listTables(), ['a-value', 'b-value'])
  assert.deepEqual(await catalog.listTables('.staging'), ['a-value'])
  assert.deepEqual(getColumnNames(await catalog.getTable('default', 'a-value')), ['id', 'note'])
  assert.deepEqual(getColumnNames(await catalog.getTable('.staging', 'a-value')), ['text'])
  assert.deepEqual(
    getColumnNames(await new SchemaCatalog(registry, { defaultDatabase: '.staging' }).getTable('a-value')),
    ['text'],
  )
  await assert.rejects(catalog.getTable('.staging', 'b-value'), { name: 'UserError', status: 404 })
})

test('Glue registries are databases, and schemas are tables, on every page', async (t) => {
  const glue = await startGlue({ registries: ['c', 'a', 'b'], pageSize: 2 })
  t.after(glue.close)
  const registry = new GlueSchemaRegistry({ client: glue.client, registryName: 'b' })
  const tables = ['t1', 't2', 't3', 't4', 't5']
  for (const subject of tables) await registry.register(ORDER, { subject })
  const catalog = new SchemaCatalog(registry)
  assert.deepEqual(await catalog.listDatabases(), ['a', 'b', 'c'])
  assert.deepEqual([await catalog.listTables(), await catalog.listTables('a')], [tables, []])
  assert.deepEqual(getColumnNames(await catalog.getTable('b', 't5')), ['id', 'note'])
  assert.match(
    await catalog.toDDL('t5'),
    /^-- Flink has no format for Avro behind an AWS Glue frame.*until it is given a 'format' of your own/s,
  )
  await assert.rejects(catalog.listTables('d'), { status: 404 })
})

test('Apicurio groups are databases, and artifacts are tables, on every page', async (t) => {
  const { url } = await startApicurioV3(t)
  const shop = new ApicurioRegistry({ url, group: 'shop' })
  const tables = Array.from({ length: 45 }, (_, index) => `t${index + 10}`)
  for (const subject of tables) await shop.register(ORDER, { subject })
  await new ApicurioRegistry({ url }).register(JSON_ORDER, { subject: 'plain' })
  const catalog = new SchemaCatalog(shop)
  assert.deepEqual(await catalog.listDatabases(), ['default', 'shop'])
  assert.deepEqual([await catalog.listTables(), await catalog.listTables('default')], [tables, ['plain']])
  assert.deepEqual(getColumnNames(await catalog.getTable('default', 'plain')), ['id'])
})

test("Apicurio's frames get a format only where Flink reads them", async (t) => {
  const { url } = await startApicurioV3(t)
  const schemas = { avro: ORDER, json: JSON_ORDER, proto: PROTO_ORDER }
  for (const [subject, schema] of Object.entries(schemas))
    await new ApicurioRegistry({ url }).register(schema, { subject })
  for (const [name, options, expected] of [
    ['avro', {}, /'avro-confluent.url' = 'http:\/\/127.0.0.1:\d+\/apis\/ccompat\/v7'/],
    ['avro', { useId: 'globalId' }, /no format for Avro behind a globalId of 4 bytes/],
    ['avro', { idBytes: 8 }, /no format for Avro behind a contentId of 8 bytes/],
    ['json', { schemaIdIn: 'headers' }, /'format' = 'json'/],
    ['proto', { schemaIdIn: 'headers' }, /no format for Protobuf behind Apicurio's Ref/],
  ]) {
    assert.match(await new SchemaCatalog(new ApicurioRegistry({ url, ...options })).toDDL(name), expected)
  }
})

test('concurrent requests are merged, and responses are cached for the TTL', async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, 'a', ORDER)
  const catalog = new SchemaCatalog(new ConfluentSchemaRegistry({ url: proxy.url }))
  const queryCatalog = () => Promise.all([catalog.listTables(), catalog.getTable('a'), catalog.toDDL('a')])
  const [[tables]] = await Promise.all([queryCatalog(), queryCatalog()])
  tables.push('changed by the caller')
  await seedSchema(proxy.direct, 'b', ORDER)
  assert.deepEqual((await queryCatalog())[0], ['a'])
  assert.equal(proxy.requests.filter((line) => line.includes('/subjects/a/')).length, 1)
  catalog.clearCache()
  assert.deepEqual(await catalog.listTables(), ['a', 'b'])
})

test('after the TTL a response is refreshed, survives an outage, and is removed with its subject', async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, 'a', ORDER)
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, retries: 0, cache: { ttl: 1 } })
  const catalog = new SchemaCatalog(registry)
  const listColumnNames = async () => getColumnNames(await catalog.getTable('a')).join()
  assert.equal(await listColumnNames(), 'id,note')
  await seedSchema(proxy.direct, 'a', createRecordSchema('Order', { id: 'long' }))
  await waitUntil(async () => (await listColumnNames()) === 'id')

  proxy.intercept = () => ({ status: 503 })
  const before = proxy.requests.length
  await waitUntil(async () => assert.equal(await listColumnNames(), 'id') ?? proxy.requests.length > before + 2)
  proxy.intercept = undefined
  await registry.client.deleteSubject('a')
  await waitUntil(() =>
    listColumnNames().then(
      () => false,
      (error) => error.status === 404,
    ),
  )
})

test('Avro gets avro-confluent at the URL of its context, with no credentials', async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, ':.eu:orders-value', ORDER)
  const url = proxy.url.replace('//', '//reader:hunter2@')
  const catalog = new SchemaCatalog(new ConfluentSchemaRegistry({ url, headers: { 'x-key': 'hunter2' } }))
  assert.equal(
    await catalog.toDDL('.eu', 'orders-value', { bootstrapServers: ['a:1', 'b:2'] }),
    `CREATE TABLE \`orders-value\` (
  \`id\` BIGINT NOT NULL,
  \`note\` STRING
) WITH (
  'connector' = 'kafka',
  'topic' = 'orders',
  'properties.bootstrap.servers' = 'a:1,b:2',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'avro-confluent',
  'avro-confluent.url' = '${proxy.url}/contexts/.eu'
);`,
  )
  assert.match(
    await catalog.toDDL('.eu', 'orders-value', { registryUrl: 'https://u:hunter2@sr:8081/?k=hunter2' }),
    /url' = 'https:\/\/sr:8081'\n/,
  )
})

test('a format is named only where it reads the frame', async () => {
  const headers = { schemaIdIn: 'headers' }
  for (const [schema, options, format, note] of [
    [ORDER, {}, 'avro-confluent', /^-- Add 'avro-confluent.url'/],
    [
      createRecordSchema('R', { only: ['int', 'string'] }),
      {},
      undefined,
      /^-- Flink has no format for any field of this schema/,
    ],
    [ORDER, headers, undefined, /^-- Flink has no format for Avro whose schema id travels in headers/],
    [JSON_ORDER, {}, undefined, /^-- Flink has no format for JSON behind a schema id/],
    [JSON_ORDER, headers, 'json', /^CREATE/],
    [PROTO_ORDER, {}, undefined, /^-- Flink has no format for Protobuf behind a schema id/],
    [PROTO_ORDER, headers, 'protobuf', /^-- Add 'protobuf.message-class-name'/],
  ]) {
    const ddl = await getDdl(schema, options)
    assert.equal(/'format' = '(.*)'/.exec(ddl)?.[1], format)
    assert.match(ddl, note)
  }
})

test("a format of the caller's gets the schema's own types, and options replace generated ones", async () => {
  const schema = createRecordSchema('R', { at: logical('long', 'timestamp-micros') })
  const ddl = await getDdl(
    schema,
    {},
    { format: 'mine', options: { 'scan.startup.mode': 'latest-offset', 'mine.x': '1' } },
  )
  assert.match(ddl, /^CREATE TABLE `t-value` \(\n {2}`at` TIMESTAMP_LTZ\(6\) NOT NULL\n\)/)
  assert.match(ddl, /'scan.startup.mode' = 'latest-offset',\n {2}'format' = 'mine',\n {2}'mine.x' = '1'\n/)
})

test('comment lines name each column that avro-confluent cannot read as the schema means it', async () => {
  const inner = createRecordSchema('Inner', { either: ['int', 'string'], at: logical('long', 'timestamp-millis') })
  const ddl = await getDdl(createRecordSchema('R', { at: logical('long', 'timestamp-millis'), at_ltz: 'int', inner }))
  assert.match(ddl, /^-- Left out, since .* union of several types: inner\.either$/m)
  assert.match(ddl, /^-- BIGINT .* cannot read TIMESTAMP_LTZ: at, inner\.at$/m)
  assert.match(ddl, /`at_ltz_` AS TO_TIMESTAMP_LTZ\(`at`, 3\)/)
})

test('names and comments stay text', async () => {
  const schema = { description: AWKWARD.comment, properties: { [AWKWARD.column]: { type: 'string' } } }
  const ddl = await getDdl(
    { type: 'JSON', schema },
    { schemaIdIn: 'headers' },
    { tableName: AWKWARD.table, topic: "o'clock" },
  )
  assert.deepEqual(ddl.split('\n').slice(0, 5), [
    "CREATE TABLE `a``b.c'; DROP TABLE x; --` (",
    '  `select``, ``b` STRING',
    ") COMMENT 'it''s */ 日本 \\''; DROP TABLE x; --' WITH (",
    "  'connector' = 'kafka',",
    "  'topic' = 'o''clock',",
  ])
})

test('an invalid argument is rejected by name', async () => {
  const catalog = await catalogOf(ORDER)
  assert.throws(() => new SchemaCatalog({}), { name: 'UserError' })
  assert.throws(
    () => new SchemaCatalog(new ConfluentSchemaRegistry({ url: createMockUrl() }), { cache: { ttl: -1 } }),
    /'cache.ttl'/,
  )
  await assert.rejects(catalog.getTable(), /table's name/)
  await assert.rejects(catalog.listTables(''), /database's name/)
  await assert.rejects(catalog.toDDL('t-value', { brokers: 'x' }), /Unknown option 'brokers'/)
  await assert.rejects(catalog.toDDL('t-value', { registryUrl: 'sr:8081' }), /'registryUrl' must be an http/)
})

test("the statement's reader schema keeps the former names of types", async () => {
  const ddl = await getDdl(
    createRecordSchema('R', { e: { type: 'enum', name: 'New', aliases: ['Old'], symbols: ['A'] } }),
  )
  assert.match(ddl, /"name":"New","aliases":\["Old"\]/)
})

test('the protobuf format gets a computed column for each unsigned integer outside arrays and maps', async () => {
  const schema = `syntax = "proto3";
    message M { uint32 a = 1; Inner b = 2; int32 a_unsigned = 4; }
    message Inner { fixed64 n = 1; }`
  const lines = (await getDdl({ type: 'PROTOBUF', schema }, { schemaIdIn: 'headers' })).split('\n')
  assert.deepEqual(
    lines.filter((line) => /^ .* AS |^-- .*unsigned/i.test(line)),
    [
      '-- Select the computed _unsigned column, since the protobuf format reads these as signed: a, b.n',
      "  `a_unsigned_` AS CAST(CASE WHEN `a` < 0 THEN `a` + CAST('4294967296' AS BIGINT) ELSE `a` END AS BIGINT),",
      "  `b_n_unsigned` AS CAST(CASE WHEN `b`.`n` < 0 THEN `b`.`n` + CAST('18446744073709551616' AS DECIMAL(20, 0)) ELSE `b`.`n` END AS DECIMAL(20, 0))",
    ],
  )
})

test('the protobuf format leaves out the unsigned integers of arrays and maps, unless signedItems is set', async () => {
  const schema = `syntax = "proto3";
    message M { repeated uint32 a = 1; map<uint64, string> b = 2; map<string, fixed32> c = 3; repeated Inner d = 4; }
    message Inner { fixed64 n = 1; int32 m = 2; }`
  const getProtobufDdl = (options) => getDdl({ type: 'PROTOBUF', schema }, { schemaIdIn: 'headers' }, options)
  const getColumns = (ddl) => ddl.match(/^ {2}`.*/gm).map((line) => line.trim().replaceAll(/`| NOT NULL|,$/g, ''))

  const defaultDdl = await getProtobufDdl()
  assert.deepEqual(getColumns(defaultDdl), ['d ARRAY<ROW<m INT>>'])
  assert.match(defaultDdl, /^-- Left out, .*signedItems.*: a, b, c, d\.n$/m)

  const signedDdl = await getProtobufDdl({ signedItems: true })
  assert.deepEqual(getColumns(signedDdl), [
    'a ARRAY<INT>',
    'b MAP<BIGINT, STRING>',
    'c MAP<STRING, INT>',
    'd ARRAY<ROW<n BIGINT, m INT>>',
  ])
  assert.match(signedDdl, /^-- Unsigned, .* negative: a, b, c, d\.n$/m)
})
