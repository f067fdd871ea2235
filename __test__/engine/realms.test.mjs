import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { test } from 'node:test'
import { compileFunction, createContext, runInContext } from 'node:vm'
import { consumeRecords, produceRecords } from '../support/hooks.mjs'
import { createMockUrl, createRecordSchema } from '../support/registries.mjs'

/**
 * Loads the package as Jest does: in a new realm, in which Node.js Buffers and this file's objects are cross-realm
 * values.
 */
function loadInNewRealm() {
  const globals = { Buffer, process, URL, TextDecoder, performance, structuredClone, setTimeout, clearTimeout }
  const context = createContext(globals)
  const modules = new Map()
  const loadModule = (require, name) => {
    const path = require.resolve(name)
    if (!path.endsWith('.js')) return require(name)
    if (!modules.has(path)) {
      const module = runInContext('({ exports: {} })', context)
      modules.set(path, module)
      const evaluate = compileFunction(readFileSync(path, 'utf8'), ['module', 'exports', 'require'], {
        parsingContext: context,
      })
      evaluate(module, module.exports, (inner) => loadModule(createRequire(path), inner))
    }
    return modules.get(path).exports
  }
  return loadModule(createRequire(import.meta.url), 'schemawire')
}

const CASES = {
  AVRO: [
    createRecordSchema('R', { a: ['null', 'bytes', 'int'], b: { type: 'map', values: 'long' } }),
    { a: Buffer.of(1), b: { c: 2n ** 60n } },
  ],
  PROTOBUF: ['syntax = "proto3"; message M { bytes a = 1; repeated int32 b = 2; }', { a: Buffer.of(1), b: [2] }],
  JSON: [{ type: 'object' }, { a: 'x', b: [{ c: 2 }] }],
}

for (const [type, [schema, value]] of Object.entries(CASES)) {
  test(`${type} works in another realm, with its id in a Map of headers`, async () => {
    const { ConfluentSchemaRegistry } = loadInNewRealm()
    const schemas = { t: { type, schema } }
    const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), schemas, schemaIdIn: 'headers' })
    const expected = structuredClone(value)

    const message = await registry.encodeMessage({ topic: 't' }, value, new Map([['source', 'api']]))
    assert.deepEqual(Object.keys(message.headers), ['source', '__value_schema_id'])
    const headers = new Map(Object.entries(message.headers))
    assert.deepEqual(structuredClone(await registry.decode(message.value, { headers })), expected)

    const [consumed] = await consumeRecords(
      registry,
      await produceRecords(registry, [{ topic: 't', value, headers: { source: 'api' } }]),
    )
    assert.deepEqual(structuredClone(consumed.value), expected)
  })
}
