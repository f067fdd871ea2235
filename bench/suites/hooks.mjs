// Calls a registry as the clients of @platformatic/kafka 2.20 do, without the broker: every hook of a send or a fetch,
// through the client's own loop, and then the codecs. The pipeline suite includes the rest of the client's work.

import { runAsyncSeries } from '@platformatic/kafka'
import { createFetchScope, createSendScope } from '../../__test__/support/client-events.mjs'
import { batchImplementation } from '../harness/implementation.mjs'
import { withIndex, withLongs, withoutIndex } from '../peers/bare.mjs'
import { createPlatformaticRegistry } from '../peers/clients.mjs'
import { createComparison, createFixture, OURS, serveRegistry } from './setup.mjs'

const KEY = 'customer-1042'
const KEY_BYTES = Buffer.from(KEY)
const NO_HEADERS = new Map()

function runHooks(hook, messages) {
  const requests = []
  for (const message of messages) requests.push([message.key, 'key', message], [message.value, 'value', message])
  const callHook = ([payload, payloadType, message], callback) =>
    hook(payload, payloadType, message, callback)?.then(() => callback(null), callback)
  return new Promise((resolve, reject) =>
    runAsyncSeries(callHook, requests, 0, (error) => (error ? reject(error) : resolve())),
  )
}

export function createSender(registry, { topic, id }) {
  const hook = registry.getBeforeSerializationHook()
  const { key: writeKey, value: writeValue } = registry.getSerializers()
  const runInSend = createSendScope({ registry })
  const metadata = { schemas: { value: id } }
  return async (values) => {
    const messages = values.map((value) => ({ topic, key: KEY, value, metadata }))
    await runInSend(() => runHooks(hook, messages))
    return messages.map((message) => {
      writeKey(message.key, NO_HEADERS, message)
      return writeValue(message.value, NO_HEADERS, message)
    })
  }
}

export function createFetcher(registry, { topic }) {
  const hook = registry.getBeforeDeserializationHook()
  const { key: readKey, value: readValue } = registry.getDeserializers()
  const runInFetch = createFetchScope(registry.getDeserializers())
  return async (frames) => {
    const records = frames.map((value, offsetDelta) => ({ offsetDelta, key: KEY_BYTES, value, headers: [] }))
    // The client adds these properties to the records that it has parsed, and passes the same objects to the codecs.
    for (const record of records) {
      record.topic = topic
      record.partition = 0
    }
    await runInFetch(() => runHooks(hook, records))
    return records.map((record) => {
      readKey(record.key, NO_HEADERS, record)
      return readValue(record.value, NO_HEADERS, record)
    })
  }
}

/** Compares schemawire's hooks and codecs with those of platformatic's own registry. */
export async function compareWithPlatformatic(workload, direction) {
  const fixture = await createFixture(workload, { url: await serveRegistry() })
  const { registry, values, frames } = fixture
  const peer = await createPlatformaticRegistry(fixture)
  const isProtobuf = workload.format === 'protobuf'
  const implementations =
    direction === 'encode'
      ? [
          batchImplementation(OURS, values, createSender(registry, fixture)),
          batchImplementation(
            'platformatic',
            isProtobuf ? values.map(withLongs) : values,
            createSender(peer, fixture),
            {
              normalize: isProtobuf ? withIndex : undefined,
            },
          ),
        ]
      : [
          batchImplementation(OURS, frames, createFetcher(registry, fixture)),
          batchImplementation(
            'platformatic',
            isProtobuf ? frames.map(withoutIndex) : frames,
            createFetcher(peer, fixture),
          ),
        ]
  return createComparison(fixture, direction, implementations)
}
