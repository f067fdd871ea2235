import assert from 'node:assert/strict'
import { after, before, describe, it } from 'node:test'
import { ApicurioRegistry, ConfluentSchemaRegistry } from 'schemawire'
import { defineApicurioSourceTests } from '../support/apicurio-source-suite.mjs'
import { captureRejection } from '../support/http.mjs'
import { createClient, createConfluentSource, createRecordSchema, createReference } from '../support/sources.mjs'
import { startApicurio } from './support/apicurio.mjs'

const TIMEOUT = 30_000

for (const majorVersion of [2, 3]) {
  describe(`Apicurio Registry ${majorVersion}`, () => {
    let apicurio
    before(async () => {
      apicurio = await startApicurio(majorVersion)
    })
    after(() => apicurio?.stop())

    describe('through its own API', () => {
      defineApicurioSourceTests(() => apicurio.nativeUrl)
      if (majorVersion === 3) defineSharedContentTest(() => apicurio.nativeUrl)
    })
    describe('through its Confluent-compatible API', () => defineConfluentTests(() => apicurio.confluentUrl))

    it('lists the subjects that follow 1,000 artifacts of another type', async () => {
      const client = createClient(apicurio.confluentUrl, { timeout: TIMEOUT })
      for (let index = 0; index < 1000; index++) {
        const headers = { 'x-registry-artifactid': `document${index}`, 'x-registry-artifacttype': 'XML' }
        const response = await fetch(`${apicurio.url}/apis/registry/v2/groups/default/artifacts`, {
          method: 'POST',
          headers: { ...headers, 'content-type': 'application/xml' },
          body: '<document/>',
        })
        assert.equal(response.status, 200, await response.text())
      }
      for (const subject of ['late_a', 'late_b']) await client.register(subject, createRecordSchema('Late'))
      await client.deleteSubject('late_a')
      assert.deepEqual(await client.listSubjects({ prefix: 'late_' }), ['late_b'])
    })
  })
}

describe('the server in SCHEMA_REGISTRY_URL', { skip: process.env.SCHEMA_REGISTRY_URL === undefined }, () => {
  defineConfluentTests(() => process.env.SCHEMA_REGISTRY_URL)
})

function defineSharedContentTest(getUrl) {
  it('decodes content that is registered as both AVRO and JSON by the type of the topic', async () => {
    const createRegistry = (options) => new ApicurioRegistry({ url: getUrl(), timeout: TIMEOUT, ...options })
    const schema = '{"type":"string"}'
    const producer = createRegistry({ schemas: { binary: { type: 'AVRO', schema }, text: { type: 'JSON', schema } } })
    const binary = await producer.encode({ topic: 'binary' }, 'hi')
    const text = await producer.encode({ topic: 'text' }, 'hi')
    assert.deepEqual(binary.subarray(0, 5), text.subarray(0, 5))
    assert.deepEqual([binary.toString('hex', 5), text.toString('utf8', 5)], ['046869', '"hi"'])

    for (const consumer of [producer, createRegistry()]) {
      assert.equal(await consumer.decode(text, { topic: 'text' }), 'hi')
      assert.equal(await consumer.decode(binary, { topic: 'binary' }), 'hi')
    }
    await assert.rejects(createRegistry().decode(text), { name: 'UserError', message: /Pass the topic/ })
  })
}

function defineConfluentTests(getUrl) {
  const createSource = () => createConfluentSource(getUrl(), { timeout: TIMEOUT })
  // The registry may be shared, so the subjects have a unique prefix and are deleted afterwards.
  const prefix = `schemawire_${Date.now()}_`
  after(async () => {
    const { client } = createSource()
    const subjects = await client.listSubjects({ prefix, deleted: true })
    for (const subject of subjects.sort().reverse()) await client.deleteSubject(subject, { permanent: true })
  })

  it('encodes and decodes by topic, and reports an unknown GUID as a 404 that is not an outage', async () => {
    const topic = `${prefix}topic`
    const createRegistry = (options) => new ConfluentSchemaRegistry({ url: getUrl(), timeout: TIMEOUT, ...options })
    const bytes = await createRegistry({ schemas: { [topic]: createRecordSchema(topic) } }).encode({ topic }, { a: 1 })
    const consumer = createRegistry()
    assert.deepEqual(await consumer.decode(bytes, { topic }), { a: 1 })
    assert.deepEqual(await createRegistry().encode({ topic }, { a: 1 }), bytes)
    await assert.rejects(consumer.decode(Buffer.alloc(20, 1), { topic }), { status: 404, canRetry: false })
  })

  it('registers, looks up and fetches all three formats', async () => {
    const source = createSource()
    const definitions = [
      createRecordSchema(`${prefix}Plain`),
      {
        type: 'JSON',
        schema: `{"$schema":"http://json-schema.org/draft-07/schema#","title":"${prefix}","type":"object"}`,
      },
      { type: 'PROTOBUF', schema: `syntax = "proto3";\n\nmessage ${prefix}M {\n  int32 a = 1;\n}\n` },
    ]
    for (const definition of definitions) {
      const subject = `${prefix}acme/${definition.type}`
      const { id } = await source.register(subject, definition, false)
      assert.equal((await source.register(subject, definition, false)).id, id)
      const coldSource = createSource()
      for (const schema of [
        await coldSource.getSchemaById(id),
        await coldSource.getSchemaByVersion(subject, 'latest'),
      ]) {
        assert.deepEqual([schema.id, schema.type, schema.schema], [id, definition.type, definition.schema])
      }
      assert.equal((await coldSource.lookup(subject, definition, false)).version, 1)
      assert.deepEqual(await coldSource.client.listSubjectsById(id), [subject])
    }
  })

  it('follows references of references', async () => {
    const source = createSource()
    // The subjects are deleted in reverse order, so each is deleted before the one that it references.
    const [money, line, order] = ['ref1', 'ref2', 'ref3'].map((name) => prefix + name)
    await source.register(money, createRecordSchema(money), false)
    await source.register(line, createRecordSchema(line, { price: money }, [createReference(money)]), false)
    const { id } = await source.register(order, createRecordSchema(order, { line }, [createReference(line)]), false)
    const { dependencies } = await createSource().getSchemaById(id)
    assert.deepEqual(
      dependencies.map(({ name }) => name),
      [money, line],
    )
  })

  it('sets a level, and tests and rejects an incompatible schema', async () => {
    const { client } = createSource()
    const subject = `${prefix}levels`
    await client.register(subject, createRecordSchema(subject))
    await client.setConfig({ compatibility: 'BACKWARD' }, subject)
    assert.equal((await client.getConfig(subject)).compatibility, 'BACKWARD')
    const [wider, other] = [createRecordSchema(subject, { a: 'long' }), createRecordSchema(subject, { a: 'string' })]
    assert.equal((await client.testCompatibility(subject, wider)).isCompatible, true)
    assert.equal((await client.testCompatibility(subject, other)).isCompatible, false)
    assert.equal((await client.testCompatibility(subject, other, { version: 1 })).isCompatible, false)
    assert.equal((await captureRejection(client.register(subject, other))).status, 409)
  })

  it('lists and deletes subjects and versions', async () => {
    const { client } = createSource()
    const subject = `${prefix}listed`
    await client.register(subject, createRecordSchema(subject))
    await client.register(subject, createRecordSchema(subject, { a: 'long' }))
    assert.deepEqual(await client.listSubjects({ prefix: subject }), [subject])
    assert.deepEqual(await client.listVersions(subject), [1, 2])
    assert.deepEqual(
      (await client.listSchemas({ prefix: subject })).map(({ version }) => version),
      [1, 2],
    )
    assert.ok(
      (await client.listSchemas({ prefix, latestOnly: true })).some((it) => it.subject === subject && it.version === 2),
    )
    assert.deepEqual(await client.listSubjects({ prefix, deletedOnly: true }), [])
    assert.ok((await client.listContexts()).includes('.'))
    assert.equal(await client.deleteVersion(subject, 'latest', { permanent: true }), 2)
    assert.deepEqual(await client.deleteSubject(subject, { permanent: true }), [1])
    assert.equal((await captureRejection(client.getVersion(subject))).status, 404)
    assert.equal((await captureRejection(createSource().getSchemaById(2 ** 31 - 1))).status, 404)
  })
}
