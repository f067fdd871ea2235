// The command's data keys. Stubs replace the SDKs of Google Cloud and Azure, whose default credentials use the network.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { ACCOUNT, createSdkEnvironment, REGION, serveLoopback } from '../support/aws.mjs'
import { createWorkspace, runCommand, startCommand, waitForFirstOutput } from '../support/cli.mjs'
import {
  CUSTOMER,
  createEncryptRule,
  createPayloadRule,
  registerContract,
  SECRET,
  SUBJECT,
} from '../support/contracts.mjs'

const SDK_STUBS = `
const Module = require('node:module')
const reverseBytes = (bytes) => Buffer.from(bytes).reverse()
class DefaultAzureCredential {}
class KeyClient {
  constructor(vaultUrl, credential) {
    require('node:assert').ok(credential instanceof DefaultAzureCredential)
    this.vaultUrl = vaultUrl
  }
  getKey = async () => ({ properties: { version: 'a'.repeat(32) } })
  getCryptographyClient = () => ({
    encrypt: async ({ plaintext }) => ({ result: reverseBytes(plaintext) }),
    decrypt: async ({ ciphertext }) => ({ result: reverseBytes(ciphertext) }),
  })
}
class KeyManagementServiceClient {
  encrypt = async ({ plaintext }) => [{ ciphertext: reverseBytes(plaintext) }]
  decrypt = async ({ ciphertext }) => [{ plaintext: reverseBytes(ciphertext) }]
}
const loadModule = Module.prototype.require
Module.prototype.require = function (name) {
  if (!/^@(azure|google-cloud)\\//.test(name)) return loadModule.call(this, name)
  return { DefaultAzureCredential, KeyClient, KeyManagementServiceClient }
}`

const KEY_IDS = {
  'azure-kms': 'https://127.0.0.1:2/keys/orders',
  'gcp-kms': 'projects/shop/locations/global/keyRings/ring/cryptoKeys/orders',
}

for (const [kmsType, kmsKeyId] of Object.entries(KEY_IDS)) {
  test(`the command encrypts and decrypts with ${kmsType}`, async (t) => {
    const { url, cwd, env } = await createWorkspace(t, { 'stubs.cjs': SDK_STUBS })
    await registerContract({ url, rules: [createEncryptRule({ kmsType, kmsKeyId })] })
    const run = (args, input, vaultUrls = 'https://127.0.0.1:1, https://127.0.0.1:2') =>
      runCommand(args, { cwd, input, env: { ...env, NODE_OPTIONS: '-r ./stubs.cjs', AZURE_KEYVAULT_URL: vaultUrls } })
    const encoded = await run('encode --subject customers-value', JSON.stringify(CUSTOMER))
    assert.equal(encoded.status, 0, encoded.stderr)
    assert.deepEqual(JSON.parse((await run('decode', encoded.bytes)).stdout), CUSTOMER)
    if (kmsType === 'azure-kms') assert.match((await run('decode', encoded.bytes, '')).stderr, /AZURE_KEYVAULT_URL/)
  })
}

for (const [kmsKeyId, expectedRegion] of [
  [`arn:aws:kms:eu-west-1:${ACCOUNT}:key/orders`, 'eu-west-1'],
  ['alias/orders', REGION],
]) {
  test(`aws-kms uses the region ${expectedRegion} for the key ${kmsKeyId}`, async (t) => {
    const regions = new Set()
    const kms = await serveLoopback(({ headers }, body) => {
      regions.add(/\/([^/]+)\/kms\/aws4_request/.exec(headers.authorization)[1])
      const { Plaintext, CiphertextBlob } = JSON.parse(body)
      return { body: JSON.stringify({ CiphertextBlob: Plaintext, Plaintext: CiphertextBlob }) }
    })
    t.after(kms.close)
    const { url, cwd, env } = await createWorkspace(t)
    await registerContract({ url, rules: [createEncryptRule({ kmsType: 'aws-kms', kmsKeyId })] })
    const run = (args, input) => runCommand(args, { input, env: { ...env, ...createSdkEnvironment(kms.url, cwd) } })
    const encoded = await run(`encode --subject ${SUBJECT}`, JSON.stringify(CUSTOMER))
    assert.equal(encoded.status, 0, encoded.stderr)
    assert.deepEqual(
      [JSON.parse((await run('decode', encoded.bytes)).stdout), [...regions]],
      [CUSTOMER, [expectedRegion]],
    )
  })
}

test('encode rotates a data key that expires while it reads standard input', async (t) => {
  const clockStub = `const { now } = Date; Date.now = () => now() + (require('node:fs').existsSync('expired') ? 2 * 86400000 : 0)`
  const { url, cwd, env } = await createWorkspace(t, { 'clock.cjs': clockStub })
  await registerContract({ url, rules: [createPayloadRule({ expiryDays: 1 })] })
  const options = { cwd, env: { ...env, NODE_OPTIONS: '-r ./clock.cjs', LOCAL_SECRET: SECRET } }
  const child = startCommand(['encode', '--subject', SUBJECT], options)
  t.after(() => child.kill())
  async function getNextKeyVersion() {
    child.stdin.write(`${JSON.stringify(CUSTOMER)}\n`)
    return Buffer.from(String(await waitForFirstOutput(child)).trim(), 'hex').readInt32BE(6)
  }
  assert.equal(await getNextKeyVersion(), 1)
  writeFileSync(join(cwd, 'expired'), '')
  assert.equal(await getNextKeyVersion(), 2)
  child.stdin.end()
  assert.deepEqual(await once(child, 'exit'), [0, null])
})
