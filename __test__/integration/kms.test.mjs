// Data keys that are wrapped by a real Vault server and by moto's KMS, and an encrypted topic on a real broker.

import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { CreateKeyCommand, KMSClient } from '@aws-sdk/client-kms'
import { createAwsKms, createVaultKms } from 'schemawire/kms'
import { startRegistry } from 'schemawire/testing'
import { CREDENTIALS, createLoopbackConfig, REGION } from '../support/aws.mjs'
import { runCommand } from '../support/cli.mjs'
import {
  assertRoundTripWithKms,
  CUSTOMER,
  CUSTOMER_SCHEMAS,
  createEncryptRule,
  openRegistry,
  registerContract,
  SUBJECT,
  TOPIC,
} from '../support/contracts.mjs'
import { kafkajs, platformatic } from './support/clients.mjs'
import { runJavaScriptPeer } from './support/confluent-rules-peer.mjs'
import { consumeMessages, createTopic } from './support/kafka.mjs'
import { startMoto } from './support/moto.mjs'
import { startVault } from './support/vault.mjs'

const vault = await startVault()
after(vault.stop)
const vaultKms = createVaultKms({ url: vault.url, token: vault.token })

async function createVaultKey(name) {
  await vault.post(`transit/keys/${name}`)
  return `${vault.url}/transit/keys/${name}`
}

async function startRegistryFor(t) {
  const { url, close } = await startRegistry()
  t.after(close)
  return url
}

async function assertCommandDecodes(frame, env) {
  const { stdout, stderr } = await runCommand('decode', { input: frame.toHex(), env })
  assert.deepEqual(stderr || JSON.parse(stdout), CUSTOMER)
}

test("Vault wraps a key that the command and Confluent's client can use, also after Vault rotates", async (t) => {
  const { url, admin, frame } = await assertRoundTripWithKms(
    'hcvault',
    await createVaultKey('orders'),
    vaultKms,
    await startRegistryFor(t),
  )
  assert.match(atob((await admin.getDek('kek', SUBJECT)).encryptedKeyMaterial), /^vault:v1:/)
  await vault.post('transit/keys/orders/rotate')
  await assertCommandDecodes(frame, { SCHEMA_REGISTRY_URL: url, VAULT_ADDR: vault.url, VAULT_TOKEN: vault.token })

  await registerContract({
    url,
    subject: 'peer-value',
    rules: [createEncryptRule({ kmsType: 'hcvault', kmsKeyId: `${vault.url}/transit/keys/orders` })],
  })
  const jobs = [
    { type: 'AVRO', topic: TOPIC, hex: frame.toHex() },
    { type: 'AVRO', topic: 'peer', value: CUSTOMER },
  ]
  const [decoded, hex] = await runJavaScriptPeer(url, { 'token.id': vault.token }, jobs)
  assert.deepEqual(decoded, CUSTOMER)
  assert.deepEqual(
    await openRegistry(url, { kms: { hcvault: vaultKms } }).decode(Buffer.from(hex, 'hex'), { topic: 'peer' }),
    CUSTOMER,
  )
})

test("Vault's errors are classified", async () => {
  const keyId = await createVaultKey('errors')
  const wrapped = await vaultKms.wrapKey(keyId, Buffer.from('key'))
  const unauthorized = createVaultKms({ url: vault.url, token: 'invalid' })
  await assert.rejects(unauthorized.unwrapKey(keyId, wrapped), {
    reason: 'denied',
    status: 403,
    message: /permission denied/,
  })
  await assert.rejects(vaultKms.unwrapKey(await createVaultKey('other'), wrapped), { reason: 'rejected' })
  await assert.rejects(vaultKms.unwrapKey(`${keyId}-missing`, wrapped), { reason: 'rejected' })
})

test("moto's KMS wraps keys for the library and the command", async (t) => {
  const moto = await startMoto()
  t.after(moto.stop)
  const client = new KMSClient(createLoopbackConfig(moto.url))
  t.after(() => client.destroy())
  const kms = createAwsKms(client)
  const { Arn } = (await client.send(new CreateKeyCommand({}))).KeyMetadata
  const { url, frame } = await assertRoundTripWithKms('aws-kms', Arn, kms, await startRegistryFor(t))
  await assert.rejects(kms.unwrapKey(Arn, Buffer.alloc(100)), { reason: 'denied', message: /AccessDenied/ })
  await assert.rejects(kms.wrapKey('alias/missing', Buffer.from('key')), {
    reason: 'rejected',
    message: /NotFoundException/,
  })
  await assertCommandDecodes(frame, {
    SCHEMA_REGISTRY_URL: url,
    AWS_ENDPOINT_URL: moto.url,
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
  })
})

for (const [producer, consumer] of [
  [platformatic, kafkajs],
  [kafkajs, platformatic],
]) {
  test(`an encrypted topic goes from ${producer.name} to ${consumer.name}, through a KMS outage`, async (t) => {
    const kmsKeyId = await createVaultKey('topics')
    const url = await startRegistryFor(t)
    for (const type of Object.keys(CUSTOMER_SCHEMAS)) {
      const topic = await createTopic('encrypted')
      const rules = [
        { name: 'count', type: 'COUNT', mode: 'WRITEREAD' },
        createEncryptRule({ kmsType: 'hcvault', kmsKeyId, expiryDays: 30 }),
      ]
      await registerContract({ url, type, subject: `${topic}-value`, rules })
      const counts = { write: 0, read: 0 }
      const executors = { COUNT: (value, { phase }) => ++counts[phase] && value }
      const values = Array.from({ length: 50 }, (_, index) => ({ ...CUSTOMER, age: index + 1 }))
      await producer.send(
        t,
        openRegistry(url, { kms: { hcvault: vaultKms }, executors }),
        topic,
        values.map((value) => ({ value })),
      )

      for (const { value } of await consumeMessages(t, topic, values.length))
        assert.ok(value.includes(CUSTOMER.name) && !value.includes(CUSTOMER.ssn))
      let requestCount = 0
      const fetchAfterOutage = (...args) =>
        requestCount++ < 2 ? Promise.reject(new Error('connection refused')) : fetch(...args)
      const hcvault = createVaultKms({ url: vault.url, token: vault.token, fetch: fetchAfterOutage })
      const messages = await consumer.receive(
        t,
        openRegistry(url, { kms: { hcvault }, executors }),
        topic,
        values.length,
      )
      assert.deepEqual(
        messages.map(({ value }) => value),
        values,
      )
      assert.deepEqual([counts, requestCount], [{ write: values.length, read: values.length }, 3])
    }
  })
}
