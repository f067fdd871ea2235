import assert from 'node:assert/strict'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { test } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { consumeRecords, produceRecords } from '../support/hooks.mjs'
import {
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
  waitUntil,
} from '../support/registries.mjs'

const R = createRecordSchema('R', { a: 'int' })

function collectEvents(t, name, registry) {
  const events = []
  const listener = ({ registry: from, ...event }) => from === registry && events.push(event)
  subscribe(name, listener)
  t.after(() => unsubscribe(name, listener))
  return events
}

test('stats and events count direct calls and hooks', async (t) => {
  const url = createMockUrl()
  const [id, otherId] = [await seedSchema(url, 't-value', R), await seedSchema(url, 'other', 'int')]
  const registry = new ConfluentSchemaRegistry({ url, cache: { max: 1 }, framed: ['key', 'value'] })
  const misses = collectEvents(t, 'schemawire:cache-miss', registry)
  const failures = collectEvents(t, 'schemawire:failure', registry)

  const [bytes] = await Promise.all([
    registry.encode({ topic: 't' }, { a: 1 }),
    registry.encode({ topic: 't' }, { a: 1 }),
  ])
  await registry.encodeBatch(id, [{ a: 1 }, null])
  await assert.rejects(registry.encode({ topic: 't' }, {}))
  await produceRecords(registry, [{ topic: 't', value: { a: 1 }, metadata: { schemas: { value: id } } }])
  await registry.decodeBatch([bytes, createIdFrame(id), Buffer.of(7), null], { onError: 'keep' })
  await consumeRecords(registry, [
    { value: bytes },
    { key: createIdFrame(id) },
    { value: createIdFrame(otherId, '02') },
  ])

  assert.deepEqual(misses, [{ subject: 't-value' }, { schemaId: id }, { schemaId: id }, { schemaId: otherId }])
  assert.deepEqual(
    failures.map(({ operation, error, topic, payloadType }) => [operation, error.name, topic, payloadType]),
    [
      ['encode', 'SchemaValidationError', 't', 'value'],
      ['decode', 'DecodeError', undefined, 'value'],
      ['decode', 'DecodeError', undefined, 'value'],
      ['decode', 'DecodeError', 'topic', 'key'],
    ],
  )
  assert.deepEqual(registry.stats(), {
    ...{ requests: registry.stats().requests, retries: 0, failures: 0 },
    ...{ encoded: 4, decoded: 3, encodeFailures: 1, decodeFailures: 3 },
    ...{ cacheMisses: 4, cacheEvictions: 1, cachedSchemas: 1 },
  })
})

test('a failed refresh and a retried consumer fetch are published as failure events', async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, 't-value', R)
  const otherId = await seedSchema(proxy.direct, 'other', 'int')
  const registry = new ConfluentSchemaRegistry({ url: proxy.url, retries: 0, outageTimeout: 60_000, cache: { ttl: 1 } })
  const failures = collectEvents(t, 'schemawire:failure', registry)
  await registry.preload({ topic: 't' })
  proxy.intercept = () => ({ status: 503 })
  const consumption = consumeRecords(registry, [{ value: createIdFrame(otherId, '02') }])
  await waitUntil(() => {
    registry.encodeSync({ topic: 't' }, { a: 1 })
    return ['hold', 'refresh'].every((name) =>
      failures.some(({ operation, error }) => operation === name && error.status === 503),
    )
  })
  proxy.intercept = undefined
  assert.equal((await consumption)[0].value, 1)
})
