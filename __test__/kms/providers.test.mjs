// Each provider with its real SDK and a stand-in for the service. __test__/integration has real Vault and moto's KMS.

import assert from 'node:assert/strict'
import { constants, generateKeyPairSync, privateDecrypt, publicEncrypt } from 'node:crypto'
import { createRequire } from 'node:module'
import { test } from 'node:test'
import { KMSClient } from '@aws-sdk/client-kms'
import { KeyClient } from '@azure/keyvault-keys'
import { KeyManagementServiceClient } from '@google-cloud/kms'
import { createAwsKms, createAzureKms, createGcpKms, createLocalKms, createVaultKms } from 'schemawire/kms'
import { ACCOUNT, createLoopbackConfig, REGION } from '../support/aws.mjs'
import { assertRoundTripWithKms, inspectFully, openRegistry } from '../support/contracts.mjs'
import { captureRejection, getUnusedUrl, sendResponse, startHttpServer } from '../support/http.mjs'

// Google's SDK must not look for a metadata server.
process.env.METADATA_SERVER_DETECTION = 'none'
const requireFromGcpSdk = createRequire(import.meta.resolve('@google-cloud/kms'))
const { OAuth2Client } = createRequire(requireFromGcpSdk.resolve('google-gax'))('google-auth-library')

const KEY = Buffer.from('a data key that no error may contain')
const reverseBase64 = (text) => Buffer.from(text, 'base64').reverse().toBase64()

async function assertFailure(promise, reason) {
  const error = await captureRejection(promise)
  assert.deepEqual(
    [error.name, error.reason, error.canRetry],
    ['KmsError', reason, reason === 'unavailable'],
    error.message,
  )
  for (const secret of [KEY.toBase64(), 'dummy']) assert.ok(!inspectFully(error).includes(secret))
}

test('a provider rejects invalid arguments', () => {
  delete process.env.LOCAL_SECRET
  const cases = [
    [() => createLocalKms(), /'secret'/],
    [() => createAwsKms({}), /KMSClient/],
    [() => createAwsKms([]), /KMSClient/],
    [() => createGcpKms({}), /KeyManagementServiceClient/],
    [() => createAzureKms([]), /KeyClient/],
    [() => createVaultKms({ url: 'vault:8200', token: 't' }), /url/],
    [() => createVaultKms({ url: 'http://127.0.0.1' }), /'token'/],
  ]
  for (const [createProvider, message] of cases) assert.throws(createProvider, { name: 'UserError', message })
})

test('local: the secret defaults to LOCAL_SECRET', async () => {
  process.env.LOCAL_SECRET = 'from the environment'
  const wrapped = await createLocalKms().wrapKey('', KEY)
  assert.deepEqual(await createLocalKms({ secret: 'from the environment' }).unwrapKey('', wrapped), KEY)
  await assertFailure(createLocalKms({ secret: 'other' }).unwrapKey('', wrapped), 'rejected')
})

test("the key that a built-in provider unwraps is zeroed, and a custom provider's cached key is not", async () => {
  const plaintexts = []
  const builtIn = createGcpKms({
    encrypt: async ({ plaintext }) => [{ ciphertext: plaintext.toReversed() }],
    decrypt: async ({ ciphertext }) => plaintexts.push(ciphertext.toReversed()) && [{ plaintext: plaintexts.at(-1) }],
  })
  const keyId = 'projects/p/locations/l/keyRings/r/cryptoKeys/k'
  await assertRoundTripWithKms('gcp-kms', keyId, builtIn)
  assert.deepEqual(new Set(plaintexts.flatMap((key) => [...key])), new Set([0]))

  let cachedKey
  await assertRoundTripWithKms('gcp-kms', keyId, {
    ...builtIn,
    unwrapKey: (...args) => (cachedKey ??= builtIn.unwrapKey(...args)),
  })
  assert.ok((await cachedKey).some(Boolean))
})

test('AWS: exceptions are classified by name', async (t) => {
  const { url } = await startHttpServer(t, ({ body }, response) => {
    const [__type, status] = JSON.parse(body).KeyId.split(' ')
    sendResponse(response, Number(status), { __type, message: 'failed' })
  })
  const createProvider = (endpoint) => createAwsKms(new KMSClient(createLoopbackConfig(endpoint)))
  const reasons = {
    'ThrottlingException 400': 'unavailable',
    'KMSInternalException 500': 'unavailable',
    'AccessDeniedException 400': 'denied',
    'DisabledException 400': 'denied',
    'NotFoundException 400': 'rejected',
    'InvalidCiphertextException 400': 'rejected',
  }
  for (const [exception, reason] of Object.entries(reasons))
    await assertFailure(createProvider(url).wrapKey(exception, KEY), reason)
  await assertFailure(createProvider(await getUnusedUrl(t)).unwrapKey('key', KEY), 'unavailable')
})

test('AWS: an ARN selects the client of its region, so a replica is used while the primary key is down', async (t) => {
  const { url: replicaUrl, requests } = await startHttpServer(t, ({ body }) => {
    const { Plaintext, CiphertextBlob } = JSON.parse(body)
    return Plaintext ? { CiphertextBlob: reverseBase64(Plaintext) } : { Plaintext: reverseBase64(CiphertextBlob) }
  })
  const kms = createAwsKms([
    new KMSClient(createLoopbackConfig(await getUnusedUrl(t))),
    new KMSClient({ ...createLoopbackConfig(replicaUrl), region: 'eu-west-1' }),
  ])
  const [kmsKeyId, replicaId] = [REGION, 'eu-west-1'].map((region) => `arn:aws:kms:${region}:${ACCOUNT}:key/mrk-1`)
  const url = 'mock://aws-replicas'
  const kmsProps = { 'encrypt.alternate.kms.key.ids': replicaId }
  await openRegistry(url).client.createKek({ name: 'kek', kmsType: 'aws-kms', kmsKeyId, kmsProps })
  await assertRoundTripWithKms('aws-kms', kmsKeyId, kms, url)
  await assertFailure(kms.wrapKey('alias/orders', KEY), 'unavailable')
  assert.deepEqual(new Set(requests.map(({ body }) => JSON.parse(body).KeyId)), new Set([replicaId]))
})

test("Vault: a key id may omit its scheme, as in Confluent's Java client", async (t) => {
  const vault = await startHttpServer(t, () => ({ data: { ciphertext: 'vault:v1:abc' } }))
  const kms = createVaultKms({ url: vault.url, token: 'dummy-token' })
  for (const host of ['localhost', `localhost:${vault.port}`, `127.0.0.1:${vault.port}`]) {
    await kms.wrapKey(`${host}/transit/keys/orders`, KEY)
    assert.equal(vault.requests.pop().url, '/v1/transit/encrypt/orders')
  }
})

test('Vault: a key id selects neither the host nor another path, and redirects are not followed', async (t) => {
  const other = await startHttpServer(t, () => ({}))
  let status = 200
  const vault = await startHttpServer(t, (_request, response) =>
    sendResponse(response, status, { data: { ciphertext: 'vault:v1:abc' } }, { location: other.url }),
  )
  const kms = createVaultKms({ url: `${vault.url}/prefix/`, token: async () => 'dummy-token\n', namespace: 'team' })
  assert.equal((await kms.wrapKey(`${other.url}/transit/keys/orders`, KEY)).toString(), 'vault:v1:abc')
  const [{ url, headers }] = vault.requests
  assert.deepEqual(
    [url, headers['x-vault-token'], headers['x-vault-namespace']],
    ['/prefix/v1/transit/encrypt/orders', 'dummy-token', 'team'],
  )

  for (const path of [
    'secret/data/keys/a',
    'transit/keys/../../sys/seal',
    'transit/keys/a%2F..',
    'transit/keys/a/rotate',
  ])
    await assertFailure(kms.wrapKey(`${vault.url}/${path}`, KEY), 'rejected')
  assert.equal(vault.requests.length, 1)
  for (status of [307, 404, 503]) await assertFailure(kms.wrapKey(`${vault.url}/transit/keys/a`, KEY), 'unavailable')
  assert.deepEqual(other.requests, [])
  await assertFailure(
    createVaultKms({ url: vault.url, token: 'dummy\ntoken' }).wrapKey(`${vault.url}/transit/keys/a`, KEY),
    'denied',
  )
})

test('Google Cloud: wraps keys, and classifies errors', async (t) => {
  const prefix = 'projects/shop/locations/global/keyRings/ring/cryptoKeys'
  const statusNames = { 400: 'INVALID_ARGUMENT', 403: 'PERMISSION_DENIED', 404: 'NOT_FOUND', 429: 'RESOURCE_EXHAUSTED' }
  const { port, requests } = await startHttpServer(t, ({ path, body }, response) => {
    const [name, operation] = path.at(-1).split(':')
    const { plaintext, ciphertext } = JSON.parse(body)
    if (name in statusNames)
      return sendResponse(response, Number(name), {
        error: { code: Number(name), status: statusNames[name], message: 'failed' },
      })
    return operation === 'encrypt' ? { ciphertext: reverseBase64(plaintext) } : { plaintext: reverseBase64(ciphertext) }
  })
  const authClient = new OAuth2Client()
  authClient.setCredentials({ access_token: 'dummy-token' })
  const client = new KeyManagementServiceClient({
    apiEndpoint: '127.0.0.1',
    port,
    protocol: 'http',
    fallback: true,
    projectId: 'shop',
    authClient,
  })
  t.after(() => client.close())
  const kms = createGcpKms(client)

  await assertRoundTripWithKms('gcp-kms', `${prefix}/orders`, kms)
  assert.equal(requests[0].path.join('/'), `v1/${prefix}/orders:encrypt`)
  for (const [status, reason] of [
    [400, 'rejected'],
    [403, 'denied'],
    [404, 'rejected'],
    [429, 'unavailable'],
  ])
    await assertFailure(kms.wrapKey(`${prefix}/${status}`, KEY), reason)
  const requestCount = requests.length
  await assertFailure(kms.wrapKey(`${prefix}/../../other`, KEY), 'rejected')
  assert.equal(requests.length, requestCount)
})

/** Returns a real `KeyClient` whose transport is an in-process vault with one RSA key, so it opens no connection. */
function createAzureVault() {
  const vault = { url: 'https://127.0.0.1', versions: new Map(), status: undefined }
  vault.rotateKey = () =>
    vault.versions.set(
      String(vault.versions.size).padStart(32, 'a'),
      generateKeyPairSync('rsa', { modulusLength: 2048 }),
    )

  function handleRequest({ url, body }) {
    const [, , name, requestedVersion, operation] = new URL(url).pathname.split('/')
    const version = requestedVersion || [...vault.versions.keys()].at(-1)
    const { publicKey, privateKey } = vault.versions.get(version)
    const kid = `${vault.url}/keys/${name}/${version}`
    if (operation === undefined)
      return {
        key: { ...publicKey.export({ format: 'jwk' }), kid, key_ops: ['encrypt', 'decrypt'] },
        attributes: { enabled: true },
      }
    const { alg, value } = JSON.parse(body)
    assert.equal(alg, 'RSA-OAEP-256')
    const [transform, key] = operation === 'encrypt' ? [publicEncrypt, publicKey] : [privateDecrypt, privateKey]
    const result = transform(
      { key, padding: constants.RSA_PKCS1_OAEP_PADDING, oaepHash: 'sha256' },
      Buffer.from(value, 'base64url'),
    )
    return { kid, value: result.toString('base64url') }
  }

  async function sendRequest(request) {
    const respond = (status, body) => {
      const headers = Object.assign(new Map([['content-type', 'application/json']]), { toJSON: () => ({}) })
      return { request, status, headers, bodyAsText: JSON.stringify(body) }
    }
    if (!request.headers.has('authorization')) {
      const challenge = respond(401, {})
      challenge.headers.set(
        'WWW-Authenticate',
        'Bearer authorization="https://127.0.0.1/tenant", resource="https://127.0.0.1"',
      )
      return challenge
    }
    try {
      return vault.status
        ? respond(vault.status, { error: { code: 'Failed', message: 'failed' } })
        : respond(200, handleRequest(request))
    } catch {
      return respond(400, { error: { code: 'BadParameter', message: 'The parameter is incorrect.' } })
    }
  }

  const credential = { getToken: async () => ({ token: 'dummy-token', expiresOnTimestamp: Date.now() + 3_600_000 }) }
  const options = {
    httpClient: { sendRequest },
    retryOptions: { maxRetries: 0 },
    disableChallengeResourceVerification: true,
  }
  vault.rotateKey()
  return Object.assign(vault, { client: new KeyClient(vault.url, credential, options) })
}

test('Azure: wraps keys, and unwraps them after the vault key has rotated', async () => {
  const vault = createAzureVault()
  const [kms, keyId, firstVersion] = [
    createAzureKms(vault.client),
    `${vault.url}/keys/orders`,
    [...vault.versions.keys()][0],
  ]
  await assertRoundTripWithKms('azure-kms', keyId, kms)
  const prefixed = await kms.wrapKey(keyId, KEY)
  const unprefixed = await createAzureKms([vault.client], { saveKeyVersion: false }).wrapKey(keyId, KEY)
  assert.equal(prefixed.toString('latin1', 0, 42), `azure:v1:${firstVersion}:`)
  assert.deepEqual([unprefixed.length, (await kms.wrapKey(`${keyId}/${firstVersion}`, KEY)).length], [256, 256])

  vault.rotateKey()
  assert.deepEqual(Buffer.from(await kms.unwrapKey(keyId, prefixed)), KEY)
  assert.deepEqual(Buffer.from(await kms.unwrapKey(`${keyId}/${firstVersion}`, unprefixed)), KEY)
  await assertFailure(kms.unwrapKey(keyId, unprefixed), 'rejected')
})

test('Azure: a key id cannot name another vault, and errors are classified', async () => {
  const vault = createAzureVault()
  const kms = createAzureKms(vault.client)
  for (const keyId of ['https://127.0.0.1:9/keys/orders', `${vault.url}/secrets/orders`, 'orders'])
    await assertFailure(kms.wrapKey(keyId, KEY), 'rejected')
  for (const [status, reason] of [
    [403, 'denied'],
    [404, 'rejected'],
    [429, 'unavailable'],
    [503, 'unavailable'],
  ]) {
    vault.status = status
    await assertFailure(kms.wrapKey(`${vault.url}/keys/orders`, KEY), reason)
  }
})
