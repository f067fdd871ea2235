// The main job, as an application would do it with an installed package: over HTTP, in all three formats.
const assert = require('node:assert/strict')

const SCHEMAS = {
  AVRO: '{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"customer","type":"string"}]}',
  PROTOBUF: 'syntax = "proto3"; message Order { int64 id = 1; string customer = 2; }',
  JSON: '{"type":"object","properties":{"id":{"type":"integer"},"customer":{"type":"string"}}}',
}

module.exports = async function job({ ConfluentSchemaRegistry, SchemaValidationError }, { startRegistry }) {
  const server = await startRegistry()
  const writer = new ConfluentSchemaRegistry({ url: server.url })
  const reader = new ConfluentSchemaRegistry({ url: server.url })
  const order = { id: 9007199254740993n, customer: 'Łucja' }
  for (const [type, schema] of Object.entries(SCHEMAS)) {
    const { id } = await writer.register({ type, schema }, { subject: type })
    assert.deepEqual(await reader.decode(await writer.encode(id, order)), order)
    assert.deepEqual(await reader.decodeBatch(await writer.encodeBatch(id, [order, order])), [order, order])
    await assert.rejects(writer.encode(id, { ...order, customer: 1 }), SchemaValidationError)
    console.log(`${type} works`)
  }
  await server.close()
}
