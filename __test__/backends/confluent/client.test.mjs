import assert from 'node:assert/strict'
import { describe, it } from 'node:test'
import { startRegistry } from 'schemawire/testing'
import { sendResponse, startHttpServer } from '../../support/http.mjs'
import { createClient, createRecordSchema } from '../../support/sources.mjs'

/** Starts a proxy for an embedded registry. `rewriteUrl` imitates another server: it changes a URL or returns 'absent'. */
async function startServerVariant(t, rewriteUrl) {
  const registry = await startRegistry()
  t.after(registry.close)
  const server = await startHttpServer(t, async ({ method, url, body }, response) => {
    const target = new URL(url, registry.url)
    if (rewriteUrl(target) === 'absent') return sendResponse(response, 404, { error_code: 404, message: 'Not Found' })
    const result = await fetch(target, { method, body: body || undefined })
    sendResponse(response, result.status, await result.json())
  })
  const client = createClient(server.url)
  for (const subject of ['a1', 'a2', 'a3', 'b1']) await client.register(subject, createRecordSchema('A'))
  await client.register('a1', createRecordSchema('A', { a: 'int', b: { type: 'int', default: 0 } }))
  return { client, requests: server.requests }
}

const formatVersions = (schemas) => schemas.map(({ subject, version }) => `${subject}@${version}`).join(' ')

describe('the client, with servers that differ from Confluent', () => {
  it('filters and pages lists when the server ignores those parameters', async (t) => {
    const { client } = await startServerVariant(t, (url) => {
      for (const name of ['offset', 'limit', 'subjectPrefix']) url.searchParams.delete(name)
    })
    assert.deepEqual(await client.listSubjects({ prefix: 'a', offset: 1, limit: 5 }), ['a2', 'a3'])
    assert.deepEqual(await client.listSubjects({ prefix: ':.eu:' }), [])
    assert.deepEqual(await client.listVersions('a1', { limit: 1 }), [1])
    assert.equal(formatVersions(await client.listSchemas({ prefix: 'a', offset: 1 })), 'a1@2 a2@1 a3@1')
    await assert.rejects(client.listSubjects({ limit: -1 }), { name: 'UserError', message: /limit/ })
  })

  it('reads every page when the server limits the list of schemas', async (t) => {
    const { client } = await startServerVariant(t, (url) => url.searchParams.set('limit', '2'))
    assert.equal(formatVersions(await client.listSchemas()), 'a1@1 a1@2 a2@1 a3@1 b1@1')
    assert.equal(formatVersions(await client.listSchemas({ latestOnly: true, limit: 3 })), 'a1@2 a2@1 a3@1')
  })

  it('falls back when a server lacks a route', async (t) => {
    const absent = /^\/(schemas|contexts|schemas\/ids\/\d+\/subjects|compatibility\/.*\/versions)$/
    const { client } = await startServerVariant(t, (url) => {
      url.searchParams.delete('defaultToGlobal')
      return absent.test(url.pathname) && 'absent'
    })
    assert.deepEqual(await client.listContexts(), ['.'])
    assert.deepEqual(await client.listSubjectsById(2), ['a1'])
    assert.equal(formatVersions(await client.listSchemas({ prefix: 'a' })), 'a1@1 a1@2 a2@1 a3@1')
    assert.deepEqual(await client.getConfig('a1'), { compatibility: 'BACKWARD' })

    const needsB = createRecordSchema('A', { a: 'int', b: 'int' })
    assert.equal((await client.testCompatibility('a1', needsB)).isCompatible, true)
    assert.equal((await client.testCompatibility('new', needsB)).isCompatible, true)
    await client.setConfig({ compatibility: 'BACKWARD_TRANSITIVE' })
    assert.match((await client.testCompatibility('a1', needsB)).messages.join(), /version 1/)
  })

  it('omits empty properties from a request', async (t) => {
    const { client, requests } = await startServerVariant(t, () => {})
    await client.register('c', { ...createRecordSchema('A'), references: [], metadata: null, ruleSet: undefined })
    assert.deepEqual(JSON.parse(requests.at(-1).body), { schema: createRecordSchema('A').schema })
    assert.equal(requests.at(-1).headers['content-type'], 'application/vnd.schemaregistry.v1+json')
  })
})

describe('the client, with a server that truncates lists or omits subjects', () => {
  it('lists every subject although the server has a default limit, as Apicurio has', async (t) => {
    const { client } = await startServerVariant(t, (url) => {
      if (url.pathname === '/subjects' && !url.searchParams.has('limit')) url.searchParams.set('limit', '1')
    })
    assert.ok((await client.listSubjects()).includes('a2'))
  })

  it('never lists a live subject with deletedOnly', async (t) => {
    const { client } = await startServerVariant(t, (url) => {
      url.searchParams.delete('deletedOnly')
      if (url.pathname === '/subjects' && !url.searchParams.has('deleted')) url.searchParams.set('limit', '1')
    })
    await client.deleteSubject('a2')
    assert.deepEqual(await client.listSubjects({ deletedOnly: true }), ['a2'])
  })

  it('lists schemas by subject if the items of /schemas have no subject, as in Apicurio 3', async (t) => {
    const responses = { schemas: [{ id: 1, schema: '"int"' }], subjects: ['s'], versions: [1] }
    const { url } = await startHttpServer(
      t,
      ({ path }) => responses[path.at(-1)] ?? { subject: 's', version: 1, id: 1, schema: '"int"' },
    )
    assert.equal(formatVersions(await createClient(url).listSchemas()), 's@1')
  })
})

describe('the client', () => {
  it('deletes the latest version by its number, so that a retry cannot delete another version', async (t) => {
    const { client, requests } = await startServerVariant(t, () => {})
    await client.deleteVersion('a1', 'latest')
    assert.equal(requests.at(-1).url, '/subjects/a1/versions/2')
  })

  it('rejects a name that would change the path', async (t) => {
    const { url, requests } = await startHttpServer(t, () => ({}))
    for (const subject of ['', '.', '..', undefined, '\uD800']) {
      await assert.rejects(createClient(url).deleteSubject(subject), { name: 'UserError' })
    }
    await assert.rejects(createClient(url).setConfig({ compatibility: 'NONE' }, ''), { name: 'UserError' })
    assert.equal(requests.length, 0)
  })
})
