import assert from 'node:assert/strict'
import { describe, it } from 'node:test'
import { ConfluentSchemaRegistry } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import { captureRejection } from '../support/http.mjs'
import { createClient, createMockUrl, createRecordSchema, createReference } from '../support/sources.mjs'

const assertErrorCode = async (call, errorCode) => {
  const error = await captureRejection(call)
  assert.deepEqual([error.errorCode, error.status], [errorCode, Number(String(errorCode).slice(0, 3))], error.message)
}
const withDefault = (type, value) => ({ type, default: value })

async function startRegistryUrl(t, options) {
  const registry = await startRegistry(options)
  t.after(registry.close)
  return registry.url
}

for (const [name, getUrl] of Object.entries({ 'mock://': createMockUrl, startRegistry: startRegistryUrl })) {
  describe(`the embedded registry behind ${name}, through the client`, () => {
    const createTestClient = async (t) => createClient(await getUrl(t))

    it('gives a schema one id and GUID, regardless of its whitespace and its subject', async (t) => {
      const client = await createTestClient(t)
      const subject = 'acme/géo 100%.proto?#'
      const { id, guid } = await client.register(subject, createRecordSchema('A'))
      const spaced = JSON.stringify(JSON.parse(createRecordSchema('A').schema), null, 2)
      assert.deepEqual(await client.register(subject, { schema: spaced }), { id, guid })
      assert.deepEqual(await client.register('other', { schema: JSON.parse(spaced) }), { id, guid })

      const stored = { ...createRecordSchema('A'), references: [], id, guid }
      assert.deepEqual(await client.getSchemaById(id), { ...stored, subject, version: 1 })
      assert.deepEqual(await client.getVersion(subject), { ...stored, subject, version: 1 })
      assert.deepEqual(await client.lookup(subject, { schema: spaced }), { ...stored, subject, version: 1 })
      assert.equal((await client.getSchemaByGuid(guid)).schema, stored.schema)
      assert.deepEqual(await client.listIdsByGuid(guid), [{ context: '.', id }])
      assert.deepEqual(await client.listSubjectsById(id), [subject, 'other'])
      assert.deepEqual(await client.listVersionsById(id, { offset: 1 }), [{ subject: 'other', version: 1 }])
      assert.deepEqual(await client.listSchemaTypes(), ['AVRO', 'JSON', 'PROTOBUF'])
    })

    it('normalizes on request', async (t) => {
      const client = await createTestClient(t)
      const pairs = {
        JSON: ['{"type":"object","title":"a"}', '{"title":"a","type":"object"}'],
        PROTOBUF: ['syntax="proto3";message A{int32 a=1;}', 'syntax = "proto3";\nmessage A {\n  int32 a = 1;\n}'],
      }
      for (const [type, [first, second]] of Object.entries(pairs)) {
        const { id } = await client.register(type, { type, schema: first })
        await assertErrorCode(client.lookup(type, { type, schema: second }), 40403)
        assert.equal((await client.register(type, { type, schema: second }, { normalize: true })).id, id)
      }
    })

    it("responds with Confluent's error codes", async (t) => {
      const client = await createTestClient(t)
      await client.register('s', createRecordSchema('A'))
      await assertErrorCode(client.listVersions('none'), 40401)
      await assertErrorCode(client.lookup('none', createRecordSchema('A')), 40401)
      await assertErrorCode(client.getVersion('s', 2), 40402)
      await assertErrorCode(client.getSchemaById(2), 40403)
      await assertErrorCode(client.getSchemaByGuid('00000000-0000-0000-0000-000000000000'), 40403)
      await assertErrorCode(client.getConfig('s', { inherit: false }), 40408)
      await assertErrorCode(client.getMode('s', { inherit: false }), 40409)
      for (const type of ['AVRO', 'JSON', 'PROTOBUF'])
        await assertErrorCode(client.register('t', { type, schema: '{' }), 42201)
      await assertErrorCode(client.register('t', createRecordSchema('B', { a: 'A' })), 42201)
      await assertErrorCode(
        client.register('t', createRecordSchema('B', { a: 'A' }, [createReference('A', 's', 2)])),
        42201,
      )
      await assertErrorCode(client.getVersion('s', 0), 42202)
      await assertErrorCode(client.setConfig({ compatibility: 'SIDEWAYS' }), 42203)
      await assertErrorCode(client.setMode('ASLEEP'), 42204)
      await assertErrorCode(client.register('a\nb', createRecordSchema('A')), 42208)
    })

    it('checks Avro at each level, with reasons', async (t) => {
      const client = await createTestClient(t)
      const history = [
        createRecordSchema('A', { a: 'int' }),
        createRecordSchema('A', { a: 'int', b: withDefault('int', 0) }),
      ]
      const candidates = [
        createRecordSchema('A', { a: 'long' }),
        createRecordSchema('A', { b: withDefault('int', 0) }),
        createRecordSchema('A', { a: 'int', b: 'int' }),
        createRecordSchema('A', { a: 'int', b: withDefault('string', '') }),
      ]
      const expectedResults = {
        NONE: 'y y y y',
        BACKWARD: 'y y y n',
        BACKWARD_TRANSITIVE: 'y y n n',
        FORWARD: 'n n y n',
        FULL: 'n n y n',
        FULL_TRANSITIVE: 'n n n n',
      }
      for (const [compatibility, expected] of Object.entries(expectedResults)) {
        await client.setConfig({ compatibility }, compatibility)
        for (const schema of history) await client.register(compatibility, schema)
        const results = await Promise.all(candidates.map((schema) => client.testCompatibility(compatibility, schema)))
        assert.equal(results.map(({ isCompatible }) => (isCompatible ? 'y' : 'n')).join(' '), expected, compatibility)
        for (const { isCompatible, messages } of results) assert.equal(messages.length === 0, isCompatible)
      }
      assert.equal((await client.testCompatibility('BACKWARD', candidates[2], { version: 1 })).isCompatible, false)
      assert.equal((await client.testCompatibility('new', candidates[0], { version: 'latest' })).isCompatible, true)
      await assertErrorCode(client.register('BACKWARD', candidates[3]), 409)
    })

    it('rejects an incompatible JSON Schema, and a change of format', async (t) => {
      const client = await createTestClient(t)
      const [first, second] = ['string', 'integer'].map((type) => ({ type: 'JSON', schema: { type } }))
      await client.register('s', first)
      assert.equal((await client.testCompatibility('s', second)).isCompatible, false)
      assert.equal((await client.testCompatibility('s', createRecordSchema('A'))).isCompatible, false)
      await assertErrorCode(client.register('s', second), 409)
    })

    it('deletes softly and then permanently, but not a referenced schema', async (t) => {
      const client = await createTestClient(t)
      await client.register('Money', createRecordSchema('Money'))
      const { id } = await client.register(
        'line',
        createRecordSchema('Line', { price: 'Money' }, [createReference('Money', 'Money', 'latest')]),
      )
      assert.deepEqual(await client.listReferencedBy('Money', 1), [id])
      await assertErrorCode(client.deleteSubject('Money'), 42206)

      assert.equal(await client.deleteVersion('line', 'latest'), 1)
      await assertErrorCode(client.deleteVersion('line', 1), 40406)
      await assertErrorCode(client.deleteSubject('line'), 40404)
      assert.deepEqual(await client.listSubjects(), ['Money'])
      assert.deepEqual(await client.listSubjects({ deletedOnly: true }), ['line'])
      assert.equal((await client.getVersion('line', 1, { deleted: true })).deleted, true)
      assert.deepEqual((await client.getSchemaById(id)).references, [createReference('Money')])

      assert.deepEqual(await client.deleteSubject('line', { permanent: true }), [1])
      assert.deepEqual(await client.deleteSubject('Money', { permanent: true }), [1])
      await assertErrorCode(client.getSchemaById(id), 40403)
      await assertErrorCode(client.deleteSubject('line', { permanent: true }), 40401)
      assert.equal((await client.register('line', createRecordSchema('Other'))).id, 3)
    })

    it('keeps config and mode for the registry, a context and a subject', async (t) => {
      const client = await createTestClient(t)
      assert.deepEqual(await client.getConfig('s'), { compatibility: 'BACKWARD' })
      await client.setConfig({ compatibility: 'FULL' })
      await client.setConfig({ compatibility: 'NONE' }, ':.eu:')
      await client.setConfig({ normalize: true }, 's')
      assert.deepEqual(await client.getConfig('s'), { compatibility: 'FULL', normalize: true })
      assert.deepEqual(await client.getConfig(':.eu:s'), { compatibility: 'NONE' })
      await client.deleteConfig('s')
      await client.deleteConfig()
      assert.deepEqual(await client.getConfig('s'), { compatibility: 'BACKWARD' })

      await client.register('s', createRecordSchema('A'))
      await client.setMode('READONLY', 's')
      assert.deepEqual([await client.getMode('s'), await client.getMode()], ['READONLY', 'READWRITE'])
      await assertErrorCode(client.register('s', createRecordSchema('A', { a: 'long' })), 42205)
      await assertErrorCode(client.deleteSubject('s'), 42205)
      await client.deleteMode('s')
      assert.deepEqual(await client.deleteSubject('s'), [1])
    })

    it('imports ids and versions', async (t) => {
      const client = await createTestClient(t)
      await client.register('s', createRecordSchema('A'))
      await assertErrorCode(client.register('t', createRecordSchema('B'), { id: 70 }), 42205)
      await assertErrorCode(client.setMode('IMPORT'), 42205)
      await client.setMode('IMPORT', 't')
      await assertErrorCode(client.register('t', createRecordSchema('B'), { id: 1 }), 42205)
      assert.equal((await client.register('t', createRecordSchema('B'), { id: 70, version: 4 })).id, 70)
      assert.deepEqual(await client.listVersions('t'), [4])
      assert.equal((await client.register('u', createRecordSchema('C'))).id, 71)
    })

    it('assigns ids separately in each context', async (t) => {
      const url = await getUrl(t)
      const [client, eu] = [createClient(url), createClient(`${url}/contexts/.eu`)]
      await client.register('a', createRecordSchema('A'))
      assert.equal((await eu.register('b', createRecordSchema('B'))).id, 1)
      assert.deepEqual(await client.listSubjects(), ['a', ':.eu:b'])
      assert.deepEqual(await eu.listSubjects(), [':.eu:b'])
      for (const subject of [':.eu:', 'b']) assert.match((await client.getSchemaById(1, { subject })).schema, /"B"/)
      assert.match((await client.getSchemaById(1, { subject: 'unknown' })).schema, /"A"/)
      await assertErrorCode(client.deleteContext('.eu'), 42211)
      await eu.deleteSubject('b', { permanent: true })
      await client.deleteContext('.eu')
      assert.deepEqual(await client.listContexts(), ['.'])
    })

    it('assigns a new id when only the rules and metadata change, and copies them to the next version', async (t) => {
      const client = await createTestClient(t)
      const contract = {
        metadata: { properties: { owner: 'a' } },
        ruleSet: { domainRules: [{ name: 'r', type: 'CEL', kind: 'CONDITION', mode: 'WRITE' }] },
      }
      const plain = await client.register('s', createRecordSchema('A'))
      const ruled = await client.register('s', { ...createRecordSchema('A'), ...contract })
      assert.notEqual(ruled.id, plain.id)
      const { metadata, ruleSet } = await client.getSchemaById(
        (await client.register('s', createRecordSchema('A', { a: 'long' }))).id,
      )
      assert.deepEqual({ metadata, ruleSet }, contract)
    })
  })
}

describe('mock:// URLs', () => {
  it('share a registry when they are the same', async () => {
    const url = createMockUrl()
    const [writer, reader] = [url, `${url}/`].map((url) => new ConfluentSchemaRegistry({ url }))
    const { id } = await writer.register(createRecordSchema('A'), { subject: 's' })
    assert.deepEqual(await reader.decode(await writer.encode(id, { a: 1 })), { a: 1 })
    for (const other of [`${url}x`, `${url}/x`]) assert.deepEqual(await createClient(other).listSubjects(), [])
  })
})

describe('startRegistry', () => {
  it('takes a port, and frees it on close', async (t) => {
    const first = await startRegistry()
    const port = Number(new URL(first.url).port)
    const client = createClient(first.url)
    await client.register('s', createRecordSchema('A'))
    await assert.rejects(startRegistry({ port }), { name: 'UserError', message: new RegExp(`port ${port}`) })
    await Promise.all([first.close(), first.close()])
    await assert.rejects(client.listSubjects(), { name: 'NetworkError' })
    assert.equal(await startRegistryUrl(t, { port }), first.url)
    assert.deepEqual(await client.listSubjects(), [])
  })

  it('with stableIds, gives a schema the same id in any order, and rejects a schema whose id is taken', async (t) => {
    const startClient = async () => createClient(await startRegistryUrl(t, { stableIds: true }))
    const withMetadata = { ...createRecordSchema('A'), metadata: { properties: { owner: 'shop' } } }
    const schemas = [createRecordSchema('A'), createRecordSchema('B'), withMetadata]
    async function registerAll(definitions) {
      const [client, ids] = [await startClient(), []]
      for (const definition of definitions) ids.push((await client.register(`s${ids.length}`, definition)).id)
      return ids
    }
    const ids = await registerAll(schemas)
    assert.deepEqual(await registerAll(schemas.toReversed()), ids.toReversed())
    assert.equal(new Set(ids.filter((id) => id > 0 && id < 2 ** 31)).size, schemas.length)

    const client = await startClient()
    await client.setMode('IMPORT', 'imported')
    await client.register('imported', schemas[1], { id: ids[0], version: 1 })
    await assert.rejects(client.register('s', schemas[0]), { errorCode: 42205, message: /belongs to another schema/ })
    assert.equal((await client.register('s', withMetadata)).id, ids[2])
    await assert.rejects(startRegistry({ stableIds: 'yes' }), { name: 'UserError', message: /stableIds/ })
  })

  it('closes at the end of an await using block', async () => {
    let url
    {
      await using server = await startRegistry()
      url = server.url
      assert.deepEqual(await createClient(url).listSubjects(), [])
    }
    await assert.rejects(createClient(url).listSubjects(), { name: 'NetworkError' })
  })

  it('serves the routes that our client does not call', async (t) => {
    const url = await startRegistryUrl(t)
    for (const subject of ['a', 'b', 'c']) await createClient(url).register(subject, createRecordSchema('A'))
    const cases = [
      ['GET', '/subjects?offset=1&limit=1', ['b']],
      ['GET', '/schemas/ids/1/subjects?limit=-1', ['a', 'b', 'c']],
      ['GET', '/schemas/ids/1/schema', JSON.parse(createRecordSchema('A').schema)],
      ['GET', '/subjects/a/versions/-1/schema', JSON.parse(createRecordSchema('A').schema)],
      ['DELETE', '/subjects/a?permanent=true', 40405],
      ['DELETE', '/subjects/a/versions/1?permanent=true', 40407],
      ['POST', '/subjects/a/versions', 42201],
      ['GET', '/nowhere', 404],
    ]
    for (const [method, path, expected] of cases) {
      const body = await (await fetch(url + path, { method })).json()
      assert.deepEqual(body.error_code ?? body, expected, path)
    }
  })
})
