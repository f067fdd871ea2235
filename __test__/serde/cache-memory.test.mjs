import assert from 'node:assert/strict'
import { test } from 'node:test'
import { setImmediate } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { ConfluentSchemaRegistry } from 'schemawire'
import { SchemaRegistrySerializer } from 'schemawire/outbox'
import { consumeRecords, produceRecords } from '../support/hooks.mjs'
import { createMockUrl, createRecordSchema } from '../support/registries.mjs'

// V8's compilation cache retains generated source for some time after its last use.
setFlagsFromString('--no-compilation-cache')
setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

async function measureHeapUsed() {
  // Native objects are finalized in a later event loop iteration, which releases further objects.
  for (let round = 0; round < 3; round++) {
    collectGarbage()
    await setImmediate()
  }
  return process.memoryUsage().heapUsed
}

test('10,000 schemas and topics pass through the caches without heap growth', async () => {
  const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), autoRegister: false, cache: { max: 100 } })
  const useSchema = async (n) => {
    const schema = createRecordSchema(`R${n}`, { [`field${n}`]: 'int' })
    await registry.client.register(`t${n}-value`, { type: 'AVRO', schema })
    const value = { [`field${n}`]: n }
    const records = await produceRecords(registry, [{ topic: `t${n}`, value }])
    assert.deepEqual((await consumeRecords(registry, records))[0].value, value)
    if (n % 4 === 0) assert.deepEqual(await registry.decode(records[0].value, { readerSchema: schema }), value)
  }
  const useSchemas = async (from, to) => {
    for (let n = from; n < to; n += 50) await Promise.all(Array.from({ length: 50 }, (_, k) => useSchema(n + k)))
  }

  await useSchemas(0, 2000)
  const baselineBytes = await measureHeapUsed()
  await useSchemas(2000, 10_000)
  const growthBytes = (await measureHeapUsed()) - baselineBytes
  // A leaked schema would retain several kilobytes.
  assert.ok(growthBytes < 8000 * 250, `the heap grew by ${growthBytes} bytes`)
  assert.equal(registry.stats().cachedSchemas, 100)
})

test('a registry object retains nothing of the outbox serializers that shared it', async () => {
  const registry = new ConfluentSchemaRegistry({ url: createMockUrl() })
  const serializerCount = 50_000
  const baselineBytes = await measureHeapUsed()
  for (let index = 0; index < serializerCount; index++) new SchemaRegistrySerializer({ registry })
  const growthBytes = (await measureHeapUsed()) - baselineBytes
  // An empty Map takes about 200 bytes.
  assert.ok(growthBytes < serializerCount * 50, `the heap grew by ${growthBytes} bytes`)
  await registry.close()
})
