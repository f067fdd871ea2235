import assert from 'node:assert/strict'
import { describe, it } from 'node:test'
import { isAccessDenied, isNotFound, isUnsupportedRoute } from '../../../dist/common/not-found.js'
import { captureRejection, getUnusedUrl, sendResponse, startHttpServer } from '../../support/http.mjs'
import { createClient, createConfluentSource } from '../../support/sources.mjs'

const GUID = '00112233-4455-6677-8899-aabbccddeeff'
const SCHEMA_NOT_FOUND = [404, { error_code: 40403, message: 'Schema not found' }]
/** The 404 responses that do not identify a registry as their source. */
const ANONYMOUS_404S = {
  'no body': [404, ''],
  'plain text': [404, '404 page not found'],
  'an HTML page': [404, '<html>Not Found</html>', { 'content-type': 'text/html' }],
  "a gateway's JSON": [404, { message: 'no Route matched with those values' }],
}

/** Starts a registry that has no schemas, and sends `fallback` for every route but `/schemas/ids`. */
function startRegistryWith(t, fallback) {
  return startHttpServer(t, ({ path }, response) =>
    sendResponse(response, ...(path[1] === 'ids' ? SCHEMA_NOT_FOUND : fallback)),
  )
}

const classifyError = (error) => [isNotFound(error), isUnsupportedRoute(error), error.canRetry]

describe('a 404 for an optional route', () => {
  const routeErrors = {
    ...ANONYMOUS_404S,
    "Confluent's generic code": [404, { error_code: 404, message: 'HTTP 404 Not Found' }],
    "Apicurio 2's code": [404, { error_code: 0, message: 'Could not find resource for full path' }],
  }
  for (const [name, notFound] of Object.entries(routeErrors)) {
    it(`with ${name} is a missing route if the registry is reachable`, async (t) => {
      const server = await startRegistryWith(t, notFound)
      const source = createConfluentSource(server.url, { retries: 3 })
      assert.deepEqual(classifyError(await captureRejection(source.getSchemaById(GUID))), [true, true, false])
      assert.equal(await source.getAssociatedSubject('orders', false), undefined)

      server.requests.length = 0
      await captureRejection(source.getSchemaById(GUID.replace('00', 'ff'), undefined, { refresh: true }))
      assert.equal(await source.getAssociatedSubject('payments', true), undefined)
      assert.deepEqual(server.requests, [])
    })
  }

  for (const [name, notFound] of Object.entries(ANONYMOUS_404S)) {
    it(`with ${name} is an outage if every route has it, and is not cached`, async (t) => {
      let isDown = true
      const { url } = await startHttpServer(t, ({ path }, response) => {
        if (isDown) return sendResponse(response, ...notFound)
        return path[0] === 'associations' ? [{ subject: 'governed' }] : { schema: '"int"' }
      })
      const source = createConfluentSource(url)
      for (const call of [
        source.getSchemaById(GUID),
        source.getAssociatedSubject('orders', false),
        source.getSchemaById(1),
      ].map(captureRejection)) {
        assert.deepEqual(classifyError(await call), [false, false, true])
      }
      isDown = false
      assert.equal((await source.getSchemaById(GUID)).schema, '"int"')
      assert.equal(await source.getAssociatedSubject('orders', false), 'governed')
    })
  }

  it('is not taken for a missing route when an outage ends before the check', async (t) => {
    const server = await startHttpServer(t, ({ path }, response) => {
      if (server.requests.length === 1) return sendResponse(response, 404)
      return path[1] === 'ids' ? sendResponse(response, ...SCHEMA_NOT_FOUND) : { schema: '"int"' }
    })
    assert.equal((await createConfluentSource(server.url).getSchemaById(GUID)).schema, '"int"')
  })

  it("with the registry's code for a schema is an unknown GUID", async (t) => {
    const source = createConfluentSource((await startRegistryWith(t, SCHEMA_NOT_FOUND)).url)
    assert.deepEqual(classifyError(await captureRejection(source.getSchemaById(GUID))), [true, false, false])
  })
})

describe('denied access', () => {
  it('to associations alone means that the topic has none', async (t) => {
    const source = createConfluentSource((await startRegistryWith(t, [403])).url)
    assert.equal(await source.getAssociatedSubject('orders', false), undefined)
  })

  it('to associations alone means the same after a failover', async (t) => {
    const source = createConfluentSource([await getUnusedUrl(t), (await startRegistryWith(t, [403])).url])
    assert.equal(await source.getAssociatedSubject('orders', false), undefined)
  })

  it('to every route is reported, also after an outage and from a token endpoint', async (t) => {
    for (const status of [401, 403]) {
      const server = await startHttpServer(t, (_, response) =>
        sendResponse(response, server.requests.length === 1 ? 503 : status),
      )
      const source = createConfluentSource(server.url, { retries: 1 })
      const afterOutage = await captureRejection(source.getSchemaById(1))
      assert.deepEqual([afterOutage.name, isAccessDenied(afterOutage)], ['UserError', true])
      assert.ok(isAccessDenied(await captureRejection(source.getAssociatedSubject('orders', false))))
    }
    const { url } = await startHttpServer(t, (_, response) => sendResponse(response, 400, { error: 'invalid_client' }))
    const auth = { type: 'oauth2', tokenEndpoint: url, clientId: 'a', clientSecret: 'b' }
    assert.ok(isAccessDenied(await captureRejection(createClient(url, { auth }).listSubjects())))
    const otherError = await captureRejection(
      createConfluentSource((await startRegistryWith(t, [500])).url).getSchemaById(1),
    )
    assert.ok(!isAccessDenied(otherError))
  })
})

describe('a listing of exactly 1,000 subjects', () => {
  const subjects = Array.from({ length: 1000 }, (_, index) => `s${index}`)
  const ROUTE_NOT_FOUND = [404, { error_code: 0, message: 'Could not find resource for full path' }]
  const createListingClient = async (t, schemasResponse, appliesLimit = false) => {
    const { url } = await startHttpServer(t, ({ path, query }, response) => {
      if (path[0] === 'subjects') return appliesLimit ? subjects.slice(0, Number(query.limit)) : subjects
      return sendResponse(response, ...(path[1] === 'ids' ? SCHEMA_NOT_FOUND : schemasResponse))
    })
    return createClient(url)
  }

  it('is an error from an Apicurio release that ignores limit and hides its own API, unless the requested page is complete', async (t) => {
    for (const schemasResponse of [ROUTE_NOT_FOUND, [200, [{ schema: '"int"' }]]]) {
      const client = await createListingClient(t, schemasResponse)
      for (const options of [undefined, { prefix: 's99' }, { offset: 999, limit: 2 }])
        await assert.rejects(client.listSubjects(options), { name: 'UserError', message: /probably truncated/ })
      assert.deepEqual(await client.listSubjects({ offset: 998, limit: 2 }), ['s998', 's999'])
    }
  })

  it('is complete from a server that applies limit, and from Karapace', async (t) => {
    const apicurio = await createListingClient(t, ROUTE_NOT_FOUND, true)
    assert.deepEqual(await apicurio.listSubjects(), subjects)
    const karapace = await createListingClient(t, [200, [{ subject: 's0', version: 1, id: 1, schema: '"int"' }]])
    assert.deepEqual(await karapace.listSubjects(), subjects)
  })
})
