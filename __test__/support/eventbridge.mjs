import assert from 'node:assert/strict'
import { EventBridgeV2Client } from '@aws-sdk/client-eventbridgev2'
import { EventBridgePublisher } from 'schemawire/eventbridge'
import { ACCOUNT, CREDENTIALS, createLoopbackConfig, REGION, ServiceException, serveLoopback } from './aws.mjs'
import { decodeCbor, encodeCbor } from './cbor.mjs'

export const BUS_ARN = `arn:aws:events:${REGION}:${ACCOUNT}:event-busv2/orders/${'a1b2c'.repeat(5)}`
export const CONNECTION_ARN = `arn:aws:events:${REGION}:${ACCOUNT}:connection/confluent/0b1c2d3e`

const HEADERS = { 'smithy-protocol': 'rpc-v2-cbor', 'content-type': 'application/cbor' }
const DEDUPLICATION_WINDOW_MS = 300_000
const SCHEMA_TYPES = ['application/avro', 'application/protobuf']

/**
 * A stand-in for EventBridge's PutRawEvents on loopback. `close` throws if a request broke the API's rules.
 *
 * - `client` is a real `EventBridgeV2Client` that is bound to it.
 * - `requests` holds each decoded request, `bodies` its bytes, and `accepted` each entry that reached the bus.
 * - Set `before(request)` to delay a call, to answer in its place, or to fail it by throwing a `ServiceException`.
 * - Set `judge(entry)` to give an entry an `ErrorCode`.
 * - Advance `clockMs` to expire deduplication ids.
 */
async function startEventBridge() {
  const bus = { requests: [], bodies: [], accepted: [], before: undefined, judge: undefined, clockMs: 0 }
  const faults = []
  const expiryTimesById = new Map()

  function resultOf(entry) {
    const ErrorCode = bus.judge?.(entry)
    if (ErrorCode) return { ErrorCode, ErrorMessage: `cannot take ${entry.Data}` }
    const id = entry.SystemMetadata.DeduplicationId
    if (id !== undefined && bus.clockMs < expiryTimesById.get(id))
      return { EventId: `first-${id}`, SuccessCode: 'DEDUPLICATED' }
    expiryTimesById.set(id, bus.clockMs + DEDUPLICATION_WINDOW_MS)
    const number = String(bus.accepted.push(entry))
    return { EventId: `event-${number}`, SequenceNumber: number, SuccessCode: 'PUBLISHED' }
  }

  const server = await serveLoopback(async (http, body) => {
    try {
      checkHttp(http, server.url)
      const request = decodeCbor(body)
      bus.requests.push(request)
      bus.bodies.push(body)
      checkRequest(request)
      const answer = (await bus.before?.(request)) ?? { Entries: request.Entries.map(resultOf) }
      return { headers: HEADERS, body: encodeCbor(answer) }
    } catch (error) {
      if (!(error instanceof ServiceException)) faults.push(error)
      const refusal = { __type: `com.amazonaws.eventbridgev2#${error.name}`, Message: error.message }
      return { status: error.status ?? 400, headers: HEADERS, body: encodeCbor(refusal) }
    }
  })
  const client = new EventBridgeV2Client(createLoopbackConfig(server.url))
  const close = async () => {
    client.destroy()
    await server.close()
    assert.ifError(faults[0])
  }
  return Object.assign(bus, { url: server.url, client, close })
}

/** A stand-in that lasts for the test `t`, and a publisher to it that retries at once. */
export async function startPublisher(t, options) {
  const bus = await startEventBridge()
  t.after(bus.close)
  return {
    bus,
    publisher: new EventBridgePublisher({ client: bus.client, eventBusArn: BUS_ARN, retryDelay: 0, ...options }),
  }
}

/** The results of a call to `publish`, whether or not some failed. */
export function resultsOf(publishing) {
  return publishing.catch((error) => error.results ?? Promise.reject(error))
}

function checkHttp({ method, url, headers }, ownUrl) {
  assert.equal(`${method} ${url}`, 'POST /service/AWSEventsV2/operation/PutRawEvents')
  assert.equal(`http://${headers.host}`, ownUrl)
  for (const [name, value] of Object.entries(HEADERS)) assert.equal(headers[name], value)
  assert.match(headers.authorization, new RegExp(`Credential=${CREDENTIALS.accessKeyId}/\\d+/${REGION}/events/`))
}

function checkRequest({ EventBusArn, Entries, SchemaRegistryConfiguration, DeduplicationConfiguration, ...others }) {
  assert.deepEqual(others, {})
  assert.equal(EventBusArn, BUS_ARN)
  assert.ok(Entries.length >= 1 && Entries.length <= 100, `${Entries.length} entries`)
  let size = 0
  for (const { Data, Metadata = {}, SystemMetadata, ...others } of Entries) {
    assert.deepEqual(others, {})
    assert.ok(Buffer.isBuffer(Data), 'Data is a byte string')
    size += Data.length + Buffer.byteLength(Object.entries(Metadata).flat().join(''))
    const type = SystemMetadata.ContentType
    if (type === 'application/json') JSON.parse(Data)
    else if (type !== 'application/octet-stream') {
      assert.ok(SCHEMA_TYPES.includes(type), type)
      const { RegistryUri, ConfluentPublicRegistryConfiguration } = SchemaRegistryConfiguration
      const isGlue = RegistryUri.startsWith('arn:aws:glue:')
      if (!isGlue) assert.match(RegistryUri, /^https:\/\/[^/@]+$/)
      assert.deepEqual(ConfluentPublicRegistryConfiguration, isGlue ? undefined : { ConnectionArn: CONNECTION_ARN })
      assert.deepEqual([...Data.subarray(0, isGlue ? 2 : 1)], isGlue ? [3, 0] : [0])
    }
  }
  assert.ok(size <= 1_048_576, `${size} bytes`)
}
