// Calls a registry's hooks and codecs in the order, and with the arguments, that @platformatic/kafka does.

import { createFetchScope, createSendScope } from './client-events.mjs'

const toHeaderMap = (headers) => (headers instanceof Map ? headers : new Map(Object.entries(headers ?? {})))

async function runHooks(hook, calls, runInScope = (run) => run()) {
  for (const call of calls) {
    let outcome
    let settle = (error) => {
      outcome = { error }
    }
    if (runInScope(() => hook(...call, (error) => settle(error))) !== undefined)
      throw new Error('A hook with a callback returned something')
    outcome ??= await new Promise((resolve) => {
      settle = (error) => resolve({ error })
    })
    if (outcome.error) throw outcome.error
  }
}

const listHookCalls = (message, headers) => [
  [message.key, 'key', message],
  [message.value, 'value', message],
  ...[...headers].flatMap(([name, value]) => [
    [name, 'headerKey', message],
    [value, 'headerValue', message],
  ]),
]

/** Returns the records that one `send` would write. With `serializers`, the client's events show the producer. */
export async function produceRecords(registry, messages, serializers) {
  const codecs = serializers ?? registry.getSerializers()
  await runHooks(
    registry.getBeforeSerializationHook(),
    messages.flatMap((message) => listHookCalls(message, toHeaderMap(message.headers))),
    serializers && createSendScope({ serializers }),
  )
  return messages.map((message) => {
    const headers = toHeaderMap(message.headers)
    const { topic, metadata } = message
    return {
      topic,
      headers: [...headers].map(([name, value]) => [
        codecs.headerKey(name, metadata),
        codecs.headerValue(value, metadata) ?? null,
      ]),
      key: codecs.key(message.key, headers, message) ?? null,
      value: codecs.value(message.value, headers, message) ?? null,
    }
  })
}

/**
 * Runs the hooks of one fetch, and returns its records for `deserializeRecord`.
 * With `deserializers`, the client's events show the stream.
 */
export async function runFetchHooks(registry, fetched, deserializers) {
  const records = fetched.map((record) => ({
    topic: 'topic',
    partition: 0,
    key: null,
    value: null,
    headers: [],
    ...record,
  }))
  await runHooks(
    registry.getBeforeDeserializationHook(),
    records.flatMap((record) => listHookCalls(record, record.headers)),
    deserializers && createFetchScope(deserializers),
  )
  return records
}

/** Returns the message that `record` would be delivered as. A failure has `error` and `record` instead of payloads. */
export function deserializeRecord(codecs, record) {
  // Older clients pass a copy.
  const copy = { ...record }
  try {
    const headers = new Map()
    for (const [name, value] of record.headers) {
      headers.set(codecs.headerKey(name ?? undefined, copy), codecs.headerValue(value ?? undefined, copy))
    }
    const key = codecs.key(record.key ?? undefined, headers, copy)
    const value = codecs.value(record.value ?? undefined, headers, copy)
    return { topic: record.topic, key, value, headers, metadata: copy.metadata }
  } catch (error) {
    return { error, record, metadata: copy.metadata }
  }
}

/** Returns the messages that one fetch would deliver. */
export async function consumeRecords(registry, fetched) {
  const codecs = registry.getDeserializers()
  return (await runFetchHooks(registry, fetched)).map((record) => deserializeRecord(codecs, record))
}

/** Returns the headers of `record` as an object. */
export const getHeadersByName = (record) =>
  Object.fromEntries(record.headers.map(([name, value]) => [name.toString(), value]))
