// Apicurio before 3.2 lists only the subjects among its oldest `ccompat.max-subjects` artifacts.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { sendResponse, startHttpServer } from '../../support/http.mjs'
import { createClient } from '../../support/sources.mjs'

const ARTIFACTS = [
  { id: 'api', type: 'OPENAPI' },
  { id: 'a', type: 'AVRO' },
  { id: 'b', type: 'JSON' },
  { id: 'deleted', type: 'AVRO', isDeleted: true },
  { id: 'c', type: 'PROTOBUF' },
  ...['a', 'x', 'y', 'z'].map((id) => ({ groupId: 'shop', id, type: 'AVRO' })),
]

/** Returns a client of a server that truncates at `maxSubjects`, and the paths that the server has received. */
async function startApicurio(t, { maxSubjects, separator, ignoresGroup, appliesLimit, searchStatus, ...options }) {
  const paths = []
  const { url } = await startHttpServer(t, ({ path, query, headers }, response) => {
    paths.push(path.join('/'))
    if (paths.at(-1) === 'apis/registry/v2/search/artifacts') {
      if (searchStatus) return sendResponse(response, searchStatus, { error_code: searchStatus, message: 'Failed' })
      const artifacts = ARTIFACTS.map(({ isDeleted, ...artifact }) => artifact)
      return { artifacts: artifacts.slice(Number(query.offset)).slice(0, 4), count: artifacts.length }
    }
    const group = ignoresGroup ? undefined : headers['x-registry-groupid']
    const artifacts = ARTIFACTS.filter(({ groupId }) => separator || groupId === group)
    const listNames = (items) =>
      items
        .filter(({ type, isDeleted }) => type !== 'OPENAPI' && (!isDeleted || query.deleted))
        .map(({ groupId = '', id }) => (separator ? groupId + separator + id : id))
    const [collection, subject] = path.slice(3)
    if (collection === 'subjects' && subject === undefined)
      return listNames(artifacts.slice(0, appliesLimit ? Number(query.limit) : maxSubjects))
    if (listNames(artifacts).includes(subject)) return [1]
    return sendResponse(response, 404, { error_code: 40401, message: 'Not found' })
  })
  return { client: createClient(`${url}/apis/ccompat/v7/`, options), paths }
}

test('the list is complete for any max-subjects, also if the server omits some of those artifacts', async (t) => {
  for (const maxSubjects of [1, 2, 3, 4, 1000]) {
    const { client } = await startApicurio(t, { maxSubjects })
    assert.deepEqual(await client.listSubjects(), ['a', 'b', 'c'])
    assert.deepEqual(await client.listSubjects({ deleted: true }), ['a', 'b', 'deleted', 'c'])
    assert.deepEqual(await client.listSubjects({ deletedOnly: true }), ['deleted'])
    assert.deepEqual(await client.listSubjects({ prefix: 'c' }), ['c'])
    assert.deepEqual(await client.listSubjects({ offset: 1, limit: 2 }), ['b', 'c'])
  }
})

test('the list has the group of X-Registry-GroupId, unless the server ignores that header', async (t) => {
  const groupHeader = { 'X-Registry-GroupId': 'shop' }
  for (const headers of [groupHeader, async () => groupHeader]) {
    const { client } = await startApicurio(t, { maxSubjects: 2, headers })
    assert.deepEqual(await client.listSubjects(), ['a', 'x', 'y', 'z'])
  }
  const { client } = await startApicurio(t, { maxSubjects: 3, headers: groupHeader, ignoresGroup: true })
  assert.deepEqual(await client.listSubjects(), ['a', 'b', 'c'])
})

test('the list has every group if the server concatenates groups and ids', async (t) => {
  const { client } = await startApicurio(t, { maxSubjects: 2, separator: '::' })
  assert.deepEqual(await client.listSubjects(), ['::a', '::b', '::c', 'shop::a', 'shop::x', 'shop::y', 'shop::z'])
})

test('the artifacts are not searched if the server applies limit, or if the requested page is complete', async (t) => {
  for (const [server, page, expected] of [
    [{ appliesLimit: true }, undefined, ['a', 'b', 'c']],
    [{ maxSubjects: 3 }, { limit: 2 }, ['a', 'b']],
  ]) {
    const { client, paths } = await startApicurio(t, server)
    assert.deepEqual(await client.listSubjects(page), expected)
    assert.deepEqual(new Set(paths), new Set(['apis/ccompat/v7/subjects']))
  }
})

test('a failed search fails the listing, unless the route is denied or missing', async (t) => {
  const { client } = await startApicurio(t, { maxSubjects: 3, searchStatus: 500 })
  await assert.rejects(client.listSubjects(), { status: 500 })
  for (const searchStatus of [401, 403, 404]) {
    const { client } = await startApicurio(t, { maxSubjects: 1000, searchStatus })
    assert.deepEqual(await client.listSubjects(), ['a', 'b', 'c'])
  }
})
