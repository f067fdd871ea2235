import assert from 'node:assert/strict'
import { describe, it } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { sendResponse, startHttpServer } from '../../support/http.mjs'
import {
  createClient,
  createConfluentSource,
  createMockUrl,
  createRecordSchema,
  createReference,
} from '../../support/sources.mjs'

const RULE_SET = {
  domainRules: [{ name: 'positive', kind: 'CONDITION', mode: 'WRITE', type: 'CEL', expr: 'message.a > 0' }],
}
const ORDER = createRecordSchema('Order')
const isRegistration = ({ method, path }) => method === 'POST' && path[2] === 'versions'

/** Starts a proxy for an embedded registry. `rewrite` receives each request and the registry's `[status, body]`. */
async function startRewritingProxy(t, rewrite = (_, result) => result) {
  const backend = await startRegistry()
  t.after(backend.close)
  const proxy = await startHttpServer(t, async (request, response) => {
    const { method, url, body } = request
    const result = await fetch(backend.url + url, { method, body: body || undefined })
    sendResponse(response, ...rewrite(request, [result.status, await result.json()]))
  })
  return { ...proxy, backendClient: createClient(backend.url) }
}

describe('registering a schema', () => {
  it("returns it with the subject's rules and its references, without fetching its id", async (t) => {
    const { url, requests, backendClient } = await startRewritingProxy(t)
    await backendClient.setConfig({ defaultRuleSet: RULE_SET }, 'line')
    await backendClient.register('Order', ORDER)
    const line = createRecordSchema('Line', { order: 'Order' }, [createReference('Order')])
    const { id, context, version, ruleSet, dependencies } = await createConfluentSource(url).register(
      'line',
      line,
      false,
    )
    assert.deepEqual([id, context, version, ruleSet], [2, '.', 1, RULE_SET])
    assert.deepEqual(dependencies, [{ name: 'Order', schema: ORDER.schema }])
    assert.deepEqual(
      requests.filter(({ path }) => path[0] === 'schemas'),
      [],
    )
  })

  it('finds the rules that a server added, if its response has only the id', async (t) => {
    const keepOnlyId = (request, [status, body]) => [status, isRegistration(request) ? { id: body.id } : body]
    const { url, backendClient } = await startRewritingProxy(t, keepOnlyId)
    await backendClient.setConfig({ defaultRuleSet: RULE_SET })
    assert.deepEqual((await createConfluentSource(url).register('s', ORDER, false)).ruleSet, RULE_SET)
  })

  it('never returns it without its inherited rules while a replica lacks its id', async (t) => {
    let staleReadCount = 2
    const { url, backendClient } = await startRewritingProxy(t, (request, [status, body]) => {
      if (isRegistration(request)) return [status, { id: body.id }]
      const isStale = request.path[0] === 'schemas' && staleReadCount-- > 0
      return isStale ? [404, { error_code: 40403, message: 'Schema not found' }] : [status, body]
    })
    await backendClient.setConfig({ compatibility: 'NONE' })
    await backendClient.register('s', { ...createRecordSchema('Stock'), ruleSet: RULE_SET })
    const source = createConfluentSource(url)
    assert.deepEqual((await source.register('s', ORDER, false)).ruleSet, RULE_SET)

    staleReadCount = Number.POSITIVE_INFINITY
    const [withoutRules] = await Promise.all([
      source.register('plain', ORDER, false),
      assert.rejects(source.register('s', createRecordSchema('Line'), false), {
        message: /may have inherited the rules of subject 's'/,
        canRetry: true,
      }),
    ])
    assert.equal(withoutRules.schema, ORDER.schema)
  })

  for (const [status, errorCode, expected] of [
    [404, 40403, { message: /may have inherited the rules/, canRetry: true }],
    [403, 40301, { status: 403 }],
  ]) {
    it(`fails if the config adds rules and the fetch by id gets ${status}`, async (t) => {
      const { url, backendClient } = await startRewritingProxy(t, (request, result) => {
        if (isRegistration(request)) return [result[0], { id: result[1].id }]
        return ['schemas', 'subjects'].includes(request.path[0]) ? [status, { error_code: errorCode }] : result
      })
      await backendClient.setConfig({ defaultRuleSet: RULE_SET }, 'default')
      await backendClient.setConfig({ overrideRuleSet: RULE_SET }, 'override')
      await backendClient.setConfig({ defaultRuleSet: { domainRules: [] } }, 'empty')
      const register = (subject) => createConfluentSource(url).register(subject, ORDER, false)
      await Promise.all([
        ...['default', 'override'].map((subject) => assert.rejects(register(subject), expected)),
        ...['empty', 'plain'].map(async (subject) => assert.equal((await register(subject)).schema, ORDER.schema)),
      ])
    })
  }

  it('succeeds for an account that may read nothing', async (t) => {
    const { url } = await startRewritingProxy(t, (request, [status, body]) =>
      isRegistration(request) ? [status, { id: body.id }] : [403, { error_code: 40301 }],
    )
    assert.equal((await createConfluentSource(url).register('s', ORDER, false)).schema, ORDER.schema)
  })

  it('returns the context of an alias, which the response does not name', async () => {
    const source = createConfluentSource(createMockUrl())
    await source.client.register('stock-value', createRecordSchema('Stock'))
    await source.client.setConfig({ alias: ':.dr:orders-value' }, 'orders-value')
    const { id, context, schema } = await source.register('orders-value', ORDER, false)
    assert.deepEqual([id, context, schema], [1, '.dr', ORDER.schema])
  })

  it('succeeds for an account that may only write', async (t) => {
    const { url } = await startRewritingProxy(t, (request, [status, { id }]) =>
      isRegistration(request) ? [status, { id }] : [403],
    )
    assert.equal((await createConfluentSource(url).register('s', ORDER, false)).schema, ORDER.schema)
  })

  it('succeeds with references on a replica that responds with 404 to the first reads after each write', async (t) => {
    let staleReadCount = 0
    const { url } = await startRewritingProxy(t, (request, [status, body]) => {
      if (isRegistration(request)) {
        staleReadCount = 2
        return [status, { id: body.id }]
      }
      const isStale = ['schemas', 'subjects'].includes(request.path[0]) && staleReadCount-- > 0
      return isStale ? [404, { error_code: 40403, message: 'Schema not found' }] : [status, body]
    })
    const lines = { ...createRecordSchema('Line', { order: 'Order' }), references: [ORDER] }
    const registry = new ConfluentSchemaRegistry({ url, schemas: { lines } })
    const bytes = await registry.encode({ topic: 'lines' }, { order: { a: 1 } })
    assert.deepEqual(await registry.decode(bytes, { topic: 'lines' }), { order: { a: 1 } })
  })
})

describe('fetching an id', () => {
  async function createSourceWithTwoContexts() {
    const url = createMockUrl()
    await createClient(url).register('stock-value', createRecordSchema('Stock'))
    await createClient(url).register(':.dr:orders-value', ORDER)
    return { url, source: createConfluentSource(url) }
  }
  const describeSchema = ({ context, subject, schema }) => [context, subject, JSON.parse(schema).name]

  it("uses the subject, and reports the response's context", async () => {
    const { source } = await createSourceWithTwoContexts()
    const order = ['.dr', ':.dr:orders-value', 'Order']
    assert.deepEqual(describeSchema(await source.getSchemaById(1, 'orders-value')), order)
    assert.deepEqual(describeSchema(await source.getSchemaByVersion('orders-value', 'latest')), order)
    assert.deepEqual(describeSchema(await source.lookup('orders-value', ORDER, false)), order)
    assert.deepEqual(describeSchema(await source.getSchemaById(1, 'unknown-value')), ['.', 'stock-value', 'Stock'])
    assert.deepEqual(describeSchema(await source.getSchemaById(1)), ['.', 'stock-value', 'Stock'])
  })

  it('falls back to the other subjects of a named context, as for a dead-letter topic', async () => {
    const { url } = await createSourceWithTwoContexts()
    const source = createConfluentSource(`${url}/contexts/.dr`)
    assert.deepEqual(describeSchema(await source.getSchemaById(1, 'dead-value')), ['.dr', ':.dr:orders-value', 'Order'])
    assert.deepEqual(await source.listVersionsById(1, 'dead-value'), [{ subject: ':.dr:orders-value', version: 1 }])
  })

  it('with refresh notices that another client deleted it permanently', async () => {
    const { url, source } = await createSourceWithTwoContexts()
    const { guid } = await source.getSchemaById(1)
    await createClient(url).deleteSubject('stock-value')
    assert.deepEqual(await source.listVersionsById(guid), [{ subject: 'stock-value', version: 1 }])
    await createClient(url).deleteSubject('stock-value', { permanent: true })
    assert.equal((await source.getSchemaById(1)).guid, guid)
    await assert.rejects(source.getSchemaById(1, undefined, { refresh: true }), { status: 404, canRetry: false })
  })
})
