import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSdkEnvironment, ServiceException } from '../support/aws.mjs'
import { createDirectory, runCommand, successResult } from '../support/cli.mjs'
import { startGlueRegistry } from '../support/glue.mjs'

const SUBJECT = { subject: 'orders' }

/** Starts a fake of Glue. `run(args, input)` runs the command with it. */
async function createGlueWorkspace(t, options) {
  const { glue, registry } = await startGlueRegistry(t, options)
  const env = createSdkEnvironment(glue.url, createDirectory(t))
  return { glue, registry, run: (args, input) => runCommand(`${args} --glue default-registry`, { env, input }) }
}

test('versions and diff skip a version that failed its compatibility check', async (t) => {
  const { glue, registry, run } = await createGlueWorkspace(t)
  const first = await registry.register('"int"', SUBJECT)
  glue.statuses = ['FAILURE']
  await assert.rejects(registry.register('"string"', SUBJECT), { status: 409 })
  const third = await registry.register('"long"', SUBJECT)
  assert.deepEqual(await run('versions orders'), successResult(`1\t${first.id}\tAVRO\n3\t${third.id}\tAVRO\n`))
  assert.match((await run('diff orders')).stdout, /^-"int"\n\+"long"$/m)
})

test('decode keeps the digits of a compressed JSON message', async (t) => {
  const { registry, run } = await createGlueWorkspace(t, { compression: 'zlib' })
  const { id } = await registry.register({ type: 'JSON', schema: { type: 'object' } }, SUBJECT)
  const frame = await registry.encode(id, { amount: JSON.rawJSON('1234567.123456789012345678') })
  assert.deepEqual(await run('decode', frame.toHex()), successResult('{"amount":1234567.123456789012345678}\n'))
})

test('denied access stops decode with exit code 3, although its status is 400', async (t) => {
  const { glue, registry, run } = await createGlueWorkspace(t)
  const frame = await registry.encode((await registry.register('"int"', SUBJECT)).id, 1)
  glue.before = () => Promise.reject(new ServiceException('AccessDeniedException'))
  const { status, stderr } = await run('decode --keep-going', `${frame.toHex()}\n`.repeat(2))
  assert.deepEqual([status, stderr.match(/was refused/g).length], [3, 1])
})
