// Which schema an id names: by the topic's subject, its association, and the context that the registry reports.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { ConfluentSchemaRegistry, SchemaNotLoadedError } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { consumeRecords, produceRecords } from '../support/hooks.mjs'
import {
  associateSubject,
  createIdFrame,
  createMockUrl,
  createRecordSchema,
  seedSchema,
  startRegistryProxy,
  waitUntil,
} from '../support/registries.mjs'

const STOCK = createRecordSchema('Stock', { sku: 'int', count: 'int' })
const ORDER = createRecordSchema('Order', { qty: 'int', cents: 'int' })
const FRAME = createIdFrame(1, '04c801')
const STOCK_VALUE = { sku: 2, count: 100 }
const ORDER_VALUE = { qty: 2, cents: 100 }
const AMBIGUOUS = { code: 'SCHEMAWIRE_AMBIGUOUS_ID' }

const createRegistry = (url, options) => new ConfluentSchemaRegistry({ url, ...options })

/** Each gives id 1 to Order in the context `.dr`, so that the subject `orders-value` leads there. */
const ORDER_LOCATIONS = {
  'the same subject in another context': (url) => seedSchema(url, ':.dr:orders-value', ORDER),
  async 'an alias'(url) {
    await seedSchema(url, ':.dr:purchases', ORDER)
    await createRegistry(url).client.setConfig({ alias: ':.dr:purchases' }, 'orders-value')
  },
}

for (const [location, seedOrder] of Object.entries(ORDER_LOCATIONS)) {
  const seedContexts = async (url = createMockUrl()) => {
    await seedSchema(url, 'stock-value', STOCK)
    await seedOrder(url)
    return url
  }

  test(`${location}: an id is decoded with the schema of its topic, in either order`, async () => {
    const url = await seedContexts()
    const expected = { orders: ORDER_VALUE, stock: STOCK_VALUE }
    for (const topics of [
      ['orders', 'stock', 'orders', 'stock'],
      ['stock', 'orders', 'stock', 'orders'],
    ]) {
      const [direct, batched, consumer] = [createRegistry(url), createRegistry(url), createRegistry(url)]
      for (const topic of topics) {
        assert.deepEqual(await direct.decode(FRAME, { topic }), expected[topic])
        assert.deepEqual(direct.decodeSync(FRAME, { topic }), expected[topic])
        assert.deepEqual(await batched.decodeBatch([FRAME], { topic }), [expected[topic]])
        assert.deepEqual((await consumeRecords(consumer, [{ topic, value: FRAME }]))[0].value, expected[topic])
      }
    }
  })

  test(`${location}: encoding for a topic does not change what the id means elsewhere`, async () => {
    const url = await seedContexts()
    for (const options of [{ topic: 'stock' }, undefined]) {
      const registry = createRegistry(url)
      assert.deepEqual(await registry.encode({ topic: 'orders' }, ORDER_VALUE), FRAME)
      assert.throws(() => registry.decodeSync(FRAME, options), SchemaNotLoadedError)
      assert.deepEqual(await registry.decode(FRAME, options), STOCK_VALUE)
    }
  })

  test(`${location}: a bare id that is known in two contexts is an error`, async () => {
    const registry = createRegistry(await seedContexts())
    assert.deepEqual(await registry.decode(FRAME), STOCK_VALUE)
    assert.deepEqual(registry.decodeSync(FRAME), STOCK_VALUE)
    await registry.decode(FRAME, { topic: 'orders' })
    assert.throws(() => registry.decodeSync(FRAME), AMBIGUOUS)
    assert.throws(() => registry.encodeSync(1, STOCK_VALUE), AMBIGUOUS)
    await assert.rejects(registry.decode(FRAME), { ...AMBIGUOUS, message: /'\.' and '\.dr'/ })
    await assert.rejects(registry.decodeBatch([FRAME]), AMBIGUOUS)
    await assert.rejects(registry.encode(1, STOCK_VALUE), AMBIGUOUS)
    await assert.rejects(registry.getSchema(1), AMBIGUOUS)
    assert.deepEqual(await registry.encode({ id: 1, topic: 'stock' }, STOCK_VALUE), FRAME)
  })

  test(`${location}: alternating ids keep to their topic, and one of them can become ambiguous`, async () => {
    const url = await seedContexts()
    const id = await seedSchema(url, 'stock-value', { ...STOCK, fields: STOCK.fields.toReversed() })
    const [frame, value] = [createIdFrame(id, '04c801'), { count: 2, sku: 100 }]
    const registry = createRegistry(url)
    const assertAlternation = async (options) => {
      for (let round = 0; round < 3; round++) {
        assert.deepEqual(await registry.decode(FRAME, options), STOCK_VALUE)
        assert.deepEqual(await registry.decode(frame, options), value)
      }
    }
    await assertAlternation(undefined)
    for (let round = 0; round < 3; round++) {
      assert.deepEqual(registry.encodeSync(1, STOCK_VALUE), FRAME)
      assert.deepEqual(registry.encodeSync(id, value), frame)
    }
    await registry.preload({ id: 1, topic: 'orders' })
    await assert.rejects(registry.decode(FRAME), AMBIGUOUS)
    assert.throws(() => registry.encodeSync(1, STOCK_VALUE), AMBIGUOUS)
    await assertAlternation({ topic: 'stock' })
    assert.deepEqual(await registry.decode(FRAME, { topic: 'orders' }), ORDER_VALUE)
    await assertAlternation({ topic: 'stock' })
  })

  test(`${location}: a synchronous call with a topic does not use a preloaded id that contexts disagree on`, async () => {
    const registry = createRegistry(await seedContexts())
    await registry.preload(1)
    assert.throws(() => registry.decodeSync(FRAME, { topic: 'orders' }), SchemaNotLoadedError)
    assert.throws(() => registry.encodeSync({ id: 1, topic: 'orders' }, STOCK_VALUE), SchemaNotLoadedError)
    assert.deepEqual(registry.decodeSync(FRAME), STOCK_VALUE)
    await registry.preload({ id: 1, topic: 'orders' })
    assert.deepEqual(registry.decodeSync(FRAME, { topic: 'orders' }), ORDER_VALUE)
  })

  const isContextList = (line) => line === 'GET /contexts'
  const BARE_LOADS = {
    'preloading a subject': [(registry) => registry.preload({ subject: 'stock-value' })],
    'an asynchronous decode with no topic': [(registry) => registry.decode(FRAME)],
    'an asynchronous encode with no topic': [(registry) => registry.encode(1, STOCK_VALUE)],
    'a failure to list contexts': [(registry) => registry.preload(1), (line) => isContextList(line) && { status: 500 }],
    'a denied list of contexts': [(registry) => registry.preload(1), (line) => isContextList(line) && { status: 403 }],
    'denied lists of contexts and subjects': [
      (registry) => registry.preload(1),
      (line) => (isContextList(line) || line.startsWith('GET /subjects?')) && { status: 403 },
    ],
  }
  for (const [name, [loadBareId, intercept]] of Object.entries(BARE_LOADS)) {
    test(`${location}: a synchronous call with a topic does not use the bare id after ${name}`, async (t) => {
      const proxy = await startRegistryProxy(t)
      await seedContexts(proxy.direct)
      proxy.intercept = intercept
      const registry = createRegistry(proxy.url, { retries: 0 })
      await loadBareId(registry)
      assert.throws(() => registry.decodeSync(FRAME, { topic: 'orders' }), SchemaNotLoadedError)
      assert.throws(() => registry.encodeSync({ id: 1, topic: 'orders' }, STOCK_VALUE), SchemaNotLoadedError)
      assert.deepEqual(registry.decodeSync(FRAME), STOCK_VALUE)
      assert.deepEqual(await registry.decode(FRAME, { topic: 'orders' }), ORDER_VALUE)
    })
  }

  test(`${location}: a synchronous call does not use the schema of another topic`, async () => {
    const registry = createRegistry(await seedContexts())
    await registry.preload({ topic: 'stock' })
    assert.throws(() => registry.decodeSync(FRAME, { topic: 'orders' }), SchemaNotLoadedError)
    await registry.preload({ id: 1, topic: 'orders' })
    assert.deepEqual(registry.decodeSync(FRAME, { topic: 'orders' }), ORDER_VALUE)
  })
}

test('a server that does not name the context of an id cannot change what the bare id means', async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, 'stock-value', STOCK)
  proxy.intercept = (line) => line.endsWith('/1?subject=orders-value') && { body: { schema: JSON.stringify(ORDER) } }
  const registry = createRegistry(proxy.url)
  assert.deepEqual(await registry.decode(FRAME, { topic: 'orders' }), ORDER_VALUE)
  assert.deepEqual(await registry.decode(FRAME), STOCK_VALUE)
})

test('the same schema with the same id in two contexts is not ambiguous', async () => {
  const url = createMockUrl()
  await seedSchema(url, 'orders-value', ORDER)
  await seedSchema(url, ':.dr:mirror-value', ORDER)
  const registry = createRegistry(url)
  for (const options of [{ topic: 'orders' }, { topic: 'mirror' }, undefined])
    assert.deepEqual(await registry.decode(FRAME, options), ORDER_VALUE)
  assert.equal(registry.stats().cachedSchemas, 1)
})

test('a preloaded id serves synchronous calls on every topic if no other context gives it another schema', async () => {
  const url = createMockUrl()
  await seedSchema(url, 'stock-value', STOCK)
  await seedSchema(url, ':.dr:stock-value', STOCK)
  const orderId = await seedSchema(url, 'orders-value', ORDER)
  const registry = createRegistry(url)
  await registry.preload(1, orderId)
  assert.deepEqual(registry.decodeSync(FRAME, { topic: 'stock' }), STOCK_VALUE)
  assert.deepEqual(registry.decodeSync(createIdFrame(orderId, '04c801'), { topic: 'orders' }), ORDER_VALUE)
})

test('with one context, a preloaded id or subject serves every topic, even if listing contexts is denied', async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, 'stock-value', STOCK)
  for (const isDenied of [false, true]) {
    proxy.intercept = (line) => isDenied && line === 'GET /contexts' && { status: 403 }
    for (const target of [1, { subject: 'stock-value' }]) {
      const registry = createRegistry(proxy.url)
      proxy.requests.length = 0
      await registry.preload(target)
      assert.deepEqual(registry.decodeSync(FRAME, { topic: 'stock' }), STOCK_VALUE)
      assert.equal(proxy.requests.length, isDenied ? 3 : 2)
    }
  }
})

test('a preloaded id does not serve a topic if another context has the same schema with other rules', async () => {
  const url = createMockUrl()
  await seedSchema(url, 'stock-value', STOCK)
  const ruleSet = { domainRules: [{ name: 'reject', kind: 'CONDITION', type: 'CEL', mode: 'WRITE', expr: 'false' }] }
  await createRegistry(url).register({ type: 'AVRO', schema: STOCK, ruleSet }, { subject: ':.dr:orders-value' })
  const registry = createRegistry(url)
  await registry.preload(1)
  assert.throws(() => registry.encodeSync({ id: 1, topic: 'orders' }, STOCK_VALUE), SchemaNotLoadedError)
})

test('an id that was registered in another context is used, unless the default context has it too', async () => {
  const url = createMockUrl()
  const onlyEu = createRegistry(url)
  assert.equal((await onlyEu.register(ORDER, { subject: ':.eu:pay-value' })).id, 1)
  assert.deepEqual(await onlyEu.decode(await onlyEu.encode(1, ORDER_VALUE)), ORDER_VALUE)

  await seedSchema(url, 'swapped', createRecordSchema('Order', { cents: 'int', qty: 'int' }))
  for (const isPreloaded of [false, true]) {
    const registry = createRegistry(url)
    if (isPreloaded) await registry.preload(1)
    await registry.register(ORDER, { subject: ':.eu:pay-value' })
    await assert.rejects(registry.encode(1, ORDER_VALUE), AMBIGUOUS)
    assert.deepEqual(await registry.encode({ subject: ':.eu:pay-value' }, ORDER_VALUE), FRAME)
  }
})

test('an id that was registered in another context is ambiguous once the default context has loaded it', async () => {
  const loaders = [
    (registry) => registry.decode(FRAME, { topic: 'stock' }),
    (registry) => registry.register(STOCK, { subject: 'stock-value' }),
  ]
  for (const loadStock of loaders) {
    const url = createMockUrl()
    await seedSchema(url, 'stock-value', STOCK)
    const registry = createRegistry(url)
    await registry.register(ORDER, { subject: ':.eu:pay-value' })
    await loadStock(registry)
    await assert.rejects(registry.encode(1, ORDER_VALUE), AMBIGUOUS)
  }
})

test('the associated subject of a topic is used for registering, encoding and decoding', async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, 'stock-value', STOCK)
  await seedSchema(proxy.direct, ':.gov:governed', ORDER)
  await associateSubject(proxy.direct, 'orders', ':.gov:governed')

  const producer = createRegistry(proxy.url, { schemas: { orders: ORDER } })
  assert.deepEqual((await produceRecords(producer, [{ topic: 'orders', value: ORDER_VALUE }]))[0].value, FRAME)
  assert.deepEqual(await createRegistry(proxy.url).encode({ topic: 'orders' }, ORDER_VALUE), FRAME)
  assert.deepEqual(await createRegistry(proxy.url).decode(FRAME, { topic: 'orders' }), ORDER_VALUE)
  assert.ok(!proxy.requests.some((line) => line.includes('orders-value')), proxy.requests.join('\n'))

  const explicit = createRegistry(proxy.url, { schemas: { orders: ORDER }, subjectStrategy: 'TopicNameStrategy' })
  await explicit.preload({ topic: 'orders' })
  assert.ok(proxy.requests.includes('POST /subjects/orders-value/versions'))
})

test('an association that is created later takes effect after cache.ttl', async (t) => {
  const { direct: url } = await startRegistryProxy(t)
  await seedSchema(url, 'orders-value', ORDER)
  const governedId = await seedSchema(url, 'governed', { ...ORDER, name: 'Governed' })
  const registry = createRegistry(url, { cache: { ttl: 10 } })
  for (let count = 0; count < 3; count++)
    assert.deepEqual(await registry.encode({ topic: 'orders' }, ORDER_VALUE), FRAME)
  await associateSubject(url, 'orders', 'governed')
  await waitUntil(async () => (await registry.encode({ topic: 'orders' }, ORDER_VALUE)).readInt32BE(1) === governedId)
})

test('a server with no associations route is asked for associations once', async (t) => {
  const proxy = await startRegistryProxy(t)
  proxy.intercept = (line) => line.includes('/associations') && { status: 404, body: 'Not Found' }
  const registry = createRegistry(proxy.url, { schemas: { first: ORDER, second: ORDER, third: ORDER } })
  for (const topic of ['first', 'second', 'third']) await registry.encode({ topic }, ORDER_VALUE)
  assert.equal(proxy.requests.filter((line) => line.includes('/associations')).length, 1)
})

test('a failed association request fails the call, and is not taken for a topic with no association', async (t) => {
  const proxy = await startRegistryProxy(t)
  await seedSchema(proxy.direct, 'governed', ORDER)
  await associateSubject(proxy.direct, 'orders', 'governed')
  const registry = createRegistry(proxy.url, { schemas: { orders: ORDER }, retries: 0 })
  proxy.intercept = (line) => line.includes('/associations') && { status: 503 }
  await assert.rejects(registry.encode({ topic: 'orders' }, ORDER_VALUE), { canRetry: true })
  proxy.intercept = undefined
  await registry.encode({ topic: 'orders' }, ORDER_VALUE)
  assert.deepEqual(await registry.client.listSubjects(), ['governed'])
})

test('a schema that was just registered is not fetched, so a lagging node cannot fail the first send', async (t) => {
  const proxy = await startRegistryProxy(t)
  proxy.intercept = (line) => line.startsWith('GET /schemas/') && { status: 404, body: { error_code: 40403 } }
  const registry = createRegistry(proxy.url, { schemas: { orders: ORDER } })
  assert.deepEqual((await produceRecords(registry, [{ topic: 'orders', value: ORDER_VALUE }]))[0].value, FRAME)
  const { id } = await registry.register(STOCK, { subject: 'stock-value' })
  assert.deepEqual(await registry.encode(id, STOCK_VALUE), createIdFrame(id, '04c801'))
  const messages = [{ topic: 'stock', value: STOCK_VALUE, metadata: { schemas: { value: id } } }]
  assert.deepEqual((await produceRecords(registry, messages))[0].value, createIdFrame(id, '04c801'))
  assert.deepEqual(
    proxy.requests.filter((line) => line.startsWith('GET /schemas/')),
    [],
  )
})

test('a local schema that another client deletes permanently is registered again after cache.ttl', async () => {
  const url = createMockUrl()
  const registry = createRegistry(url, { schemas: { orders: ORDER }, cache: { ttl: 10 } })
  const sendOrder = async () => (await produceRecords(registry, [{ topic: 'orders', value: ORDER_VALUE }]))[0].value
  await sendOrder()
  await createRegistry(url).client.deleteSubject('orders-value', { permanent: true })
  await sleep(20)
  assert.deepEqual(await createRegistry(url).decode(await sendOrder()), ORDER_VALUE)
})

test('a local schema is registered again if a rebuilt registry has given its id to another schema', async (t) => {
  const original = await startRegistry()
  const { url } = original
  const registry = createRegistry(url, { schemas: { orders: ORDER }, cache: { ttl: 10 } })
  assert.deepEqual(await registry.encode({ topic: 'orders' }, ORDER_VALUE), FRAME)
  await original.close()
  const rebuilt = await startRegistry({ port: Number(new URL(url).port) })
  t.after(() => rebuilt.close())
  assert.equal(await seedSchema(url, 'notes-value', '"bytes"'), 1)
  await sleep(20)
  const frame = await registry.encode({ topic: 'orders' }, ORDER_VALUE)
  assert.deepEqual(await createRegistry(url).decode(frame, { topic: 'orders' }), ORDER_VALUE)
})

test('a local schema is not registered again after a soft delete, or because of an outage', async (t) => {
  const proxy = await startRegistryProxy(t)
  const registry = createRegistry(proxy.url, { schemas: { orders: ORDER }, cache: { ttl: 10 }, retries: 0 })
  await registry.encode({ topic: 'orders' }, ORDER_VALUE)
  await createRegistry(proxy.direct).client.deleteSubject('orders-value')
  for (const intercept of [undefined, () => ({ status: 503 })]) {
    proxy.intercept = intercept
    await sleep(20)
    assert.deepEqual(await registry.encode({ topic: 'orders' }, ORDER_VALUE), FRAME)
  }
  assert.equal(proxy.requests.filter((line) => line.startsWith('POST')).length, 1)
})

test('useLatestVersion: false writes the id of the local schema, and registers nothing', async () => {
  const url = createMockUrl()
  await seedSchema(url, 'orders-value', ORDER)
  await seedSchema(url, 'orders-value', {
    ...ORDER,
    fields: [...ORDER.fields, { name: 'tax', type: 'int', default: 0 }],
  })
  const options = { schemas: { orders: ORDER, stock: STOCK }, autoRegister: false }
  assert.deepEqual(
    await createRegistry(url, options).encode({ topic: 'orders' }, ORDER_VALUE),
    createIdFrame(2, '04c80100'),
  )
  const registry = createRegistry(url, { ...options, useLatestVersion: false })
  assert.deepEqual(await registry.encode({ topic: 'orders' }, ORDER_VALUE), FRAME)
  await assert.rejects(registry.encode({ topic: 'stock' }, STOCK_VALUE), { status: 404 })
  assert.deepEqual(await registry.client.listSubjects(), ['orders-value'])
})
