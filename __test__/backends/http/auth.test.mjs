import assert from 'node:assert/strict'
import { describe, it } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import { ConfluentSchemaRegistry, TimeoutError } from 'schemawire'
import {
  captureRejection,
  getUnusedUrl,
  runScript,
  sendResponse,
  startHttpProxy,
  startHttpServer,
} from '../../support/http.mjs'
import { createClient, createRecordSchema } from '../../support/sources.mjs'

const encodeBasic = (pair) => `Basic ${Buffer.from(pair).toString('base64')}`
const listAuthorizations = ({ requests }) => requests.map(({ headers }) => headers.authorization)

describe('credentials and headers', () => {
  it('come from auth, then the URL, then headers', async (t) => {
    const server = await startHttpServer(t, () => [])
    const withUser = server.url.replace('//', '//m%C3%A9:p%40ss,word@')
    const headers = { Authorization: 'Custom', 'X-Team': 'payments', 'X-Unset': undefined }
    await createClient(withUser, {
      headers,
      auth: { type: 'basic', username: 'key', password: 'sé:cret' },
    }).listSubjects()
    await createClient(withUser, { headers }).listSubjects()
    await createClient(server.url, { headers }).listSubjects()
    await createClient(server.url, { auth: { token: 'from-a-file\r\n' } }).listSubjects()
    assert.deepEqual(listAuthorizations(server), [
      encodeBasic('key:sé:cret'),
      encodeBasic('mé:p@ss,word'),
      'Custom',
      'Bearer from-a-file',
    ])
    assert.equal(server.requests[0].headers['x-team'], 'payments')
    assert.equal(server.requests[0].headers['confluent-accept-unknown-properties'], 'true')
  })

  it('are requested from their callbacks on every attempt', async (t) => {
    const server = await startHttpServer(t, (_, response) =>
      server.requests.length === 1 ? sendResponse(response, 503) : [],
    )
    let [tokens, traces] = [0, 0]
    const auth = { token: async () => `token${++tokens}`, logicalCluster: 'lsrc-1', identityPoolId: 'pool-2' }
    const client = createClient(server.url, { retries: 1, auth, headers: () => ({ trace: `trace${++traces}` }) })
    await client.listSubjects()
    await client.listSubjects()
    assert.deepEqual(listAuthorizations(server), ['Bearer token1', 'Bearer token2', 'Bearer token3'])
    const { headers } = server.requests[2]
    assert.deepEqual(
      [headers.trace, headers['target-sr-cluster'], headers['confluent-identity-pool-id']],
      ['trace3', 'lsrc-1', 'pool-2'],
    )
  })

  it('fail a call, with the cause, when their function throws, hangs or returns an invalid value', async (t) => {
    const { url, requests } = await startHttpServer(t, () => [])
    const cause = new Error('the vault is sealed')
    const thrown = await captureRejection(
      createClient(url, { auth: { token: () => Promise.reject(cause) } }).listSubjects(),
    )
    assert.deepEqual([thrown.cause, thrown.canRetry], [cause, true])
    const hung = createClient(url, { timeout: 30, auth: { token: () => new Promise(() => {}) } }).listSubjects()
    assert.ok((await captureRejection(hung)) instanceof TimeoutError)
    await assert.rejects(hung, /waiting for the function in the auth/)
    const invalidCases = [
      [{ auth: { token: () => undefined } }, /auth\.token/],
      [{ headers: () => new Map([['a', 'b']]) }, /plain object/],
      [{ headers: () => ({ a: 'b\r\nInjected: yes' }) }, /The a header contains a line break/],
    ]
    for (const [options, message] of invalidCases) {
      await assert.rejects(createClient(url, { ...options, retries: 2 }).listSubjects(), { message, canRetry: false })
    }
    assert.equal(requests.length, 0)
  })

  it('are checked by the constructor, like the other connection options', () => {
    const cases = [
      [{ url: undefined }, /url/],
      [{ url: 'localhost:8081' }, /url/],
      [{ url: 'http://localhost?key=1' }, /query/],
      [{ auth: { username: 'a' } }, /auth\.password/],
      [{ auth: { token: 'a', username: 'b' } }, /auth\.username/],
      [{ auth: { type: 'digest' } }, /auth\.type/],
      [{ auth: { type: 'oauth2', tokenEndpoint: 'x', clientId: 'a', clientSecret: 'b' } }, /auth\.tokenEndpoint/],
      [{ headers: { 'a b': 'c' } }, /invalid name/],
      [{ headers: { a: 1 } }, /The a header/],
      [{ proxy: 'socks5://localhost' }, /proxy/],
      [{ timeout: -1 }, /timeout/],
      [{ retries: 1.5 }, /retries/],
      [{ retryDelay: '1s' }, /retryDelay/],
    ]
    for (const [options, message] of cases) {
      assert.throws(() => createClient('http://localhost', options), { name: 'UserError', message })
    }
  })
})

describe('OAuth 2', () => {
  async function startIssuerAndRegistry(t, grant, handleRequest = () => []) {
    const issuer = await startHttpServer(t, (request, response) => grant(request, response, issuer.requests.length))
    const registry = await startHttpServer(t, handleRequest)
    const auth = {
      type: 'oauth2',
      tokenEndpoint: `${issuer.url}/token?realm=a`,
      clientId: 'my app',
      clientSecret: 's&cret',
    }
    return { issuer, registry, client: createClient(registry.url, { auth: { ...auth, scope: 'read write' } }) }
  }

  it('shares one token, and renews it before it expires', async (t) => {
    const grant = (_, __, count) => ({ access_token: `t${count}`, expires_in: count === 1 ? '1' : 3600 })
    const { issuer, registry, client } = await startIssuerAndRegistry(t, grant)
    await Promise.all([client.listSubjects(), client.listSubjects(), client.listSubjects()])
    await sleep(850)
    await client.listSubjects()
    await client.listSubjects()
    assert.deepEqual(listAuthorizations(registry), ['Bearer t1', 'Bearer t1', 'Bearer t1', 'Bearer t2', 'Bearer t2'])
    const [{ url, headers, body }] = issuer.requests
    assert.deepEqual(
      [url, headers.authorization, body],
      ['/token?realm=a', encodeBasic('my+app:s%26cret'), 'grant_type=client_credentials&scope=read+write'],
    )
  })

  it('names an issuer that hangs, and keeps its query out of errors', async (t) => {
    const { url } = await startHttpServer(t, ({ url }, response) =>
      url.startsWith('/hang') ? undefined : sendResponse(response, 500),
    )
    const getErrorMessage = async (path, timeout) => {
      const auth = { type: 'oauth2', tokenEndpoint: `${url}${path}?code=hunter22`, clientId: 'a', clientSecret: 'b' }
      return (await captureRejection(createClient(url, { auth, timeout }).listSubjects())).message
    }
    assert.match(await getErrorMessage('/hang', 30), /waiting for auth\.tokenEndpoint$/)
    assert.match(await getErrorMessage('/token', 0), /\/token failed with status 500/)
  })

  it('sends the secret in the body to a server that rejects it in the header', async (t) => {
    const { client, registry } = await startIssuerAndRegistry(t, ({ body }, response) =>
      new URLSearchParams(body).get('client_secret') === 's&cret'
        ? { access_token: 'ok' }
        : sendResponse(response, 401),
    )
    await client.listSubjects()
    assert.deepEqual(listAuthorizations(registry), ['Bearer ok'])
  })

  it('replaces a token that is revoked early, once', async (t) => {
    let valid = 'Bearer t1'
    const { client, registry } = await startIssuerAndRegistry(
      t,
      (_, __, count) => ({ access_token: `t${count}` }),
      ({ headers }, response) => (headers.authorization === valid ? [] : sendResponse(response, 401)),
    )
    await client.listSubjects()
    valid = 'Bearer t2'
    await client.listSubjects()
    valid = 'none'
    assert.equal((await captureRejection(client.listSubjects())).status, 401)
    assert.deepEqual(listAuthorizations(registry), ['Bearer t1', 'Bearer t1', 'Bearer t2', 'Bearer t2', 'Bearer t3'])
  })

  it("reports the issuer's failures, and never as a missing schema", async (t) => {
    const cases = [
      [401, { error: 'invalid_client' }, { status: 401, canRetry: false, message: /token request.*invalid_client/ }],
      [503, '', { status: 503, canRetry: true }],
      [404, '', (error) => error.status === undefined && /token request.*404/.test(error.message)],
      [200, { token: 'under another name' }, { name: 'NetworkError' }],
    ]
    for (const [status, body, expected] of cases) {
      const { client } = await startIssuerAndRegistry(t, (_, response) => sendResponse(response, status, body))
      await assert.rejects(client.listSubjects(), expected)
    }
  })
})

describe('redirects', () => {
  it('are followed within the origin, with the method, body and credentials', async (t) => {
    const server = await startHttpServer(t, ({ url }, response) =>
      url.startsWith('/new/') ? { id: 7 } : sendResponse(response, 301, '', { location: `/new${url}` }),
    )
    assert.deepEqual(await createClient(server.url, { auth: { token: 'a' } }).register('s', createRecordSchema('A')), {
      id: 7,
    })
    const [first, second] = server.requests
    assert.deepEqual([second.method, second.body, second.headers.authorization], ['POST', first.body, 'Bearer a'])
  })

  it('are not followed to another origin, or more than five times', async (t) => {
    const other = await startHttpServer(t, () => [])
    for (const location of [`${other.url}/subjects`, '/subjects']) {
      const { url, requests } = await startHttpServer(t, (_, response) => sendResponse(response, 307, '', { location }))
      await assert.rejects(createClient(url, { auth: { token: 'a' } }).listSubjects(), {
        status: 307,
        message: /redirect/,
      })
      assert.ok(requests.length <= 6)
    }
    assert.equal(other.requests.length, 0)
  })
})

describe('proxies', () => {
  it('forward plain HTTP', async (t) => {
    const server = await startHttpServer(t, () => ['a'])
    const proxy = await startHttpProxy(t, server.port)
    assert.deepEqual(await createClient(server.url, { proxy: proxy.url.replace('//', '//me:p%40w@') }).listSubjects(), [
      'a',
    ])
    const [{ url, headers }] = proxy.requests
    assert.deepEqual(
      [url, headers['proxy-authorization']],
      [`${server.url}/subjects?limit=1000000`, encodeBasic('me:p@w')],
    )
  })

  it('are not taken from the environment', async (t) => {
    const server = await startHttpServer(t, () => [])
    const proxy = await startHttpProxy(t, server.port)
    const script = `new (require('schemawire').ConfluentSchemaRegistry)({ url: '${server.url}' }).client.listSubjects()`
    await runScript(script, { http_proxy: proxy.url, HTTP_PROXY: proxy.url, no_proxy: '', NO_PROXY: '' })
    assert.deepEqual([server.requests.length, proxy.requests.length], [1, 0])
  })
})

describe('a secret', () => {
  const SECRET = 'hunter2hunter2'
  const assertHidden = (value) => {
    const shown = inspect(value, { depth: null, showHidden: true, getters: true }) + JSON.stringify(value)
    for (const form of [SECRET, btoa(`me:${SECRET}`)]) assert.ok(!shown.includes(form), shown)
  }
  const withSecret = (url) => url.replace('//', `//me:${SECRET}@`)

  it('appears neither in a registry object nor in its errors, even if the server echoes it', async (t) => {
    const echo = await startHttpServer(t, ({ headers, body }, response) =>
      sendResponse(response, 401, { message: `Bad ${headers.authorization} ${body}`, headers }),
    )
    for (const url of [echo.url, await getUnusedUrl(t)]) {
      const optionCases = [
        { url: withSecret(url) },
        { url, auth: { username: 'me', password: SECRET } },
        { url, auth: { token: () => SECRET } },
        { url, headers: { 'x-api-key': SECRET } },
        { url, proxy: withSecret(url) },
        { url, auth: { type: 'oauth2', tokenEndpoint: url, clientId: 'me', clientSecret: SECRET } },
      ]
      for (const options of optionCases) {
        const registry = new ConfluentSchemaRegistry({ retries: 1, retryDelay: 0, ...options })
        assertHidden([registry, registry.client, await captureRejection(registry.getSchema(1))])
      }
    }
  })

  it('is distinguished from a short header value that is not sensitive', async (t) => {
    const { url } = await startHttpServer(t, (_, response) =>
      sendResponse(response, 403, { message: 'No payments-value for abc123' }),
    )
    const client = createClient(url, { headers: { 'x-team': 'payments', 'x-api-key': 'abc123' } })
    await assert.rejects(client.listSubjects(), { message: /No payments-value for \[hidden\]$/ })
  })

  it('is hidden with the whole string that contains it if it is short', async (t) => {
    const echoes = { message: 'Bad password q7z', form: 'pair=me%3Aq7z', line: 'password:\\nq7z', other: 'aq7z q7za' }
    const { url } = await startHttpServer(t, (_, response) => sendResponse(response, 401, echoes))
    for (const options of [
      { auth: { username: 'me', password: 'q7z' } },
      { auth: { token: 'q7z' } },
      { headers: { 'x-api-key': 'q7z' } },
      { proxy: url.replace('//', '//me:q7z@') },
      { auth: { type: 'oauth2', tokenEndpoint: url, clientId: 'me', clientSecret: 'q7z' } },
    ]) {
      const error = await captureRejection(createClient(url, options).listSubjects())
      assert.match(error.message, /status 401: \[hidden\]$/)
      assert.deepEqual(error.response, { message: '[hidden]', form: '[hidden]', line: '[hidden]', other: echoes.other })
    }
    const client = createClient(url, { headers: { 'user-agent': 'order-service q7z' } })
    await assert.rejects(client.listSubjects(), { message: /Bad password q7z$/ })
  })

  it('does not appear in the error for an invalid option', () => {
    const optionCases = [
      { url: withSecret('ftp://localhost') },
      { url: `http://me:1/${SECRET}@localhost` },
      { url: `http://me:%${SECRET}@localhost` },
      { proxy: withSecret('http://localhost:port') },
      { headers: { [`Authorization: ${SECRET}`]: '' } },
      { auth: { token: `${SECRET}\n${SECRET}` } },
    ]
    for (const options of optionCases) {
      assert.throws(
        () => createClient('http://localhost', options),
        (error) => assertHidden(error) ?? true,
      )
    }
  })
})
