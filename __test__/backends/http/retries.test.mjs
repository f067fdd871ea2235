import assert from 'node:assert/strict'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { describe, it } from 'node:test'
import { ConfluentSchemaRegistry, MultipleErrors, NetworkError, TimeoutError, UserError } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { CUSTOMER, openRegistry, registerContract, TOPIC } from '../../support/contracts.mjs'
import { captureRejection, getUnusedUrl, sendResponse, startHttpServer } from '../../support/http.mjs'
import { createClient, createConfluentSource } from '../../support/sources.mjs'

/** Starts a server that sends `responses` in order, and then a list of subjects. */
async function startScriptedServer(t, ...responses) {
  return startHttpServer(t, (_, response) =>
    responses.length > 0 ? sendResponse(response, ...responses.shift()) : ['ok'],
  )
}

/** Starts a proxy for an embedded registry. It forwards the first request that `isLost` selects, but responds with 504. */
async function startLossyProxy(t, isLost) {
  const registry = await startRegistry()
  t.after(registry.close)
  const proxy = await startHttpServer(t, async (request, response) => {
    const result = await fetch(registry.url + request.url, { method: request.method, body: request.body || undefined })
    const body = await result.text()
    if (proxy.hasLostResponse || !isLost(request)) return sendResponse(response, result.status, body)
    proxy.hasLostResponse = true
    sendResponse(response, 504)
  })
  return proxy
}

function collectEvents(t, channel, onEvent = () => {}) {
  const events = []
  const listener = (event) => onEvent(events[events.push(event) - 1])
  subscribe(channel, listener)
  t.after(() => unsubscribe(channel, listener))
  return events
}

describe('retries', () => {
  it('follow each retriable status, and no other', async (t) => {
    const retriable = await startScriptedServer(t, ...[408, 425, 429, 500, 502, 503, 504].map((status) => [status]))
    assert.deepEqual(await createClient(retriable.url, { retries: 7 }).listSubjects(), ['ok'])
    for (const status of [400, 401, 403, 404, 409, 422, 501]) {
      const response = { error_code: status * 100 + 1, message: 'Because' }
      const error = await captureRejection(
        createClient((await startScriptedServer(t, [status, response])).url, { retries: 3 }).listSubjects(),
      )
      assert.ok(error instanceof UserError)
      assert.deepEqual({ ...error }, { ...error, status, errorCode: response.error_code, response, canRetry: false })
      assert.match(error.message, /^GET http:\S+\/subjects\?limit=\d+ failed with status \d+: Because$/)
    }
  })

  it('end in one error for each attempt', async (t) => {
    const error = await captureRejection(createClient(await getUnusedUrl(t), { retries: 2 }).listSubjects())
    assert.ok(error instanceof MultipleErrors && error.canRetry)
    assert.equal(error.errors.length, 3)
    for (const each of error.errors) assert.ok(each instanceof NetworkError && each.canRetry && !('status' in each))
  })

  it('end in the unwrapped error of a response that is not retriable', async (t) => {
    for (const status of [403, 404, 409, 422]) {
      const { url } = await startScriptedServer(t, [503], [status, { error_code: status * 100 + 3 }])
      assert.equal((await captureRejection(createConfluentSource(url, { retries: 3 }).getSchemaById(1))).status, status)
    }
  })

  it('load the data key that an attempt with a lost response has created', async (t) => {
    const proxy = await startLossyProxy(t, ({ method, path }) => method === 'POST' && path.includes('deks'))
    await registerContract({ url: proxy.url })
    const registry = openRegistry(proxy.url, {}, { retryDelay: 0 })
    const frame = await registry.encode({ topic: TOPIC }, CUSTOMER)
    assert.deepEqual([await openRegistry(proxy.url).decode(frame), proxy.hasLostResponse], [CUSTOMER, true])
  })

  it('do not delete a second version of a data key', async (t) => {
    const proxy = await startLossyProxy(t, ({ query }) => query.permanent === 'true')
    const client = createClient(proxy.url, { retries: 1 })
    await client.createKek({ name: 'k', kmsType: 'local-kms', kmsKeyId: 'key' })
    for (const version of [1, 2]) await client.createDek('k', { subject: 's', version, encryptedKeyMaterial: 'YQ==' })
    await client.deleteDek('k', 's')
    await client.deleteDek('k', 's', { version: 'latest', permanent: true })
    assert.deepEqual([await client.listDekVersions('k', 's', { deleted: true }), proxy.hasLostResponse], [[1], true])

    // Confluent's server responds with 204 to a delete or an undelete of version -1, and changes nothing.
    await client.undeleteDek('k', 's', { version: 'latest' })
    assert.match(proxy.requests.at(-1).url, /\/versions\/1\/undelete$/)
  })

  it('treat a gateway page as an outage, with any status', async (t) => {
    const html = ['<html>Sign in</html>', { 'content-type': 'text/html; charset=utf-8' }]
    for (const scriptedResponse of [
      [200, ...html],
      [404, ...html],
      [200, { ok: true }],
      [200, '{"schema":'],
    ]) {
      const error = await captureRejection(
        createConfluentSource((await startScriptedServer(t, scriptedResponse)).url).getSchemaById(1),
      )
      assert.ok(error instanceof NetworkError && error.canRetry, error)
    }
  })

  it('call retryDelay with the attempt and its error', async (t) => {
    const calls = []
    const retryDelay = (attempt, retries, error) => calls.push([attempt, retries, error.status])
    await createClient((await startScriptedServer(t, [500], [503])).url, { retries: 5, retryDelay }).listSubjects()
    assert.deepEqual(calls, [
      [1, 5, 500],
      [2, 5, 503],
    ])
    const bad = createClient((await startScriptedServer(t, [500])).url, { retries: 1, retryDelay: () => 'soon' })
    await assert.rejects(bad.listSubjects(), { name: 'UserError', message: /retryDelay/ })
  })

  it('wait for the duration in Retry-After', async (t) => {
    const { url } = await startScriptedServer(t, [429, '', { 'retry-after': '1' }])
    const started = performance.now()
    await createClient(url, { retries: 1 }).listSubjects()
    assert.ok(performance.now() - started >= 990)
  })

  it('cap Retry-After, in seconds or as a date', async (t) => {
    let registry
    const events = collectEvents(t, 'schemawire:retry', () => registry.close())
    for (const value of ['86400', new Date(Date.now() + 3_600_000).toUTCString()]) {
      registry = new ConfluentSchemaRegistry({
        url: (await startScriptedServer(t, [503, '', { 'retry-after': value }])).url,
      })
      await assert.rejects(registry.client.listSubjects(), /closed/)
      assert.equal(events.pop().delay, 30_000)
    }
  })
})

describe('the timeout', () => {
  it('applies to a server that does not respond, and to one whose body stalls', async (t) => {
    for (const handle of [() => {}, (_, response) => void response.write('[')]) {
      const error = await captureRejection(
        createClient((await startHttpServer(t, handle)).url, { timeout: 40 }).listSubjects(),
      )
      assert.ok(error instanceof TimeoutError && error.canRetry)
      assert.match(error.message, /timed out after 40 ms/)
    }
  })

  it('is disabled by 0', async (t) => {
    const { url } = await startHttpServer(t, (_, response) => void setTimeout(sendResponse, 30, response, 200, []))
    assert.deepEqual(await createClient(url, { timeout: 0 }).listSubjects(), [])
  })
})

describe('several URLs', () => {
  it('are tried in order without a delay, and the one that works stays current', async (t) => {
    const [failing, healthy] = [await startScriptedServer(t, [503], [503]), await startScriptedServer(t)]
    const client = createClient(`${await getUnusedUrl(t)}, ${failing.url},${healthy.url}/base/`, {
      retryDelay: assert.fail,
    })
    await client.listSubjects()
    await client.listSubjects()
    assert.deepEqual(
      [failing.requests.length, healthy.requests.length, healthy.requests[0].url],
      [1, 2, '/base/subjects?limit=1000000'],
    )
  })

  it('each get every retry, and only their own credentials', async (t) => {
    const [a, b] = [await startScriptedServer(t, [500], [500]), await startScriptedServer(t, [502], [502])]
    const { errors } = await captureRejection(
      createClient([a.url.replace('//', '//me:pw@'), b.url], { retries: 1 }).listSubjects(),
    )
    assert.equal(errors.map(({ status }) => status).join(), '500,502,500,502')
    assert.ok(a.requests[0].headers.authorization && !b.requests[0].headers.authorization)
  })

  it('are not tried after a status that is not retriable', async (t) => {
    const [a, b] = [await startScriptedServer(t, [403]), await startScriptedServer(t)]
    assert.equal((await captureRejection(createClient([a.url, b.url]).listSubjects())).status, 403)
    assert.equal(b.requests.length, 0)
  })
})

describe('diagnostics', () => {
  it('publishes and counts each attempt and retry', async (t) => {
    const [requests, retries] = [collectEvents(t, 'schemawire:request'), collectEvents(t, 'schemawire:retry')]
    const server = await startScriptedServer(t, [503], [200, []], [403])
    const source = createConfluentSource(server.url.replace('//', '//me:pw@'), { retries: 1, retryDelay: 2 })
    await source.client.listSubjects()
    await captureRejection(source.client.listSubjects())

    const call = { method: 'GET', url: `${server.url}/subjects?limit=1000000` }
    const summarizeEvent = ({ duration, error, ...event }) => ({ ...event, error: error?.status })
    assert.deepEqual(requests.map(summarizeEvent), [
      { ...call, attempt: 1, status: 503, error: 503 },
      { ...call, attempt: 2, status: 200, error: undefined },
      { ...call, attempt: 1, status: 403, error: 403 },
    ])
    assert.ok(requests.every(({ duration }) => duration > 0))
    assert.deepEqual(retries.map(summarizeEvent), [{ ...call, attempt: 1, delay: 2, error: 503 }])
    await source.close()
    assert.deepEqual(source.stats(), { requests: 3, retries: 1, failures: 1 })
  })
})
