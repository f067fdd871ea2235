// Publishes the diagnostics events of @platformatic/kafka, from which the hooks learn which codecs the client calls.

import { tracingChannel } from 'node:diagnostics_channel'
import { EventEmitter } from 'node:events'

const sendChannel = tracingChannel('plt:kafka:producer:sends')
const consumeChannel = tracingChannel('plt:kafka:consumer:consumes')
const fetchChannel = tracingChannel('plt:kafka:consumer:fetches')

/** Returns a function that calls `run` during a send of a producer that was constructed with `producerOptions`. */
export function createSendScope(producerOptions) {
  const client = { [Symbol('plt.kafka.base.options')]: producerOptions }
  return (run) => sendChannel.traceSync(run, { client })
}

/** Returns a function that calls `run` during a fetch of a stream with `deserializers`. */
export function createFetchScope(deserializers) {
  const properties = { connections: {}, offsetsToFetch: new Map(), _readableState: { ended: false } }
  const stream = Object.assign(new EventEmitter(), properties)
  consumeChannel.asyncStart.publish({ options: { deserializers }, result: stream })
  return (run) => {
    const event = { options: { connectionPool: stream.connections, topics: [] } }
    fetchChannel.asyncStart.publish(event)
    try {
      return run()
    } finally {
      fetchChannel.asyncEnd.publish(event)
    }
  }
}
