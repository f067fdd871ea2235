// Glue and Apicurio messages through the broker, written and read with the hooks and with `withRegistry`.
// Apicurio is the real server; Glue is the real AWS SDK against a stand-in.
import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { ApicurioRegistry, GlueSchemaRegistry } from 'schemawire'
import { startGlue } from '../support/glue.mjs'
import { startApicurio } from './support/apicurio.mjs'
import { kafkajs, platformatic } from './support/clients.mjs'
import { consumeMessages, createTopic } from './support/kafka.mjs'
import { createOrders, ORDER_SCHEMAS } from './support/orders.mjs'

const glue = await startGlue()
after(glue.close)
const apicurio = await startApicurio(2)
after(apicurio.stop)

const glueWith = (settings) => (options) =>
  new GlueSchemaRegistry({ client: glue.client, registryName: 'default-registry', ...settings, ...options })
const apicurioWith = (settings) => (options) =>
  new ApicurioRegistry({ url: apicurio.nativeUrl, ...settings, ...options })

// Each has a way to connect, and what its messages look like on the wire: how they start, or the header with the id.
const SETUPS = {
  Glue: { connect: glueWith({}), start: '0300' },
  'Glue with zlib': { connect: glueWith({ compression: 'zlib' }), start: '0305' },
  'Apicurio with the id in a header': { connect: apicurioWith({}), header: 'apicurio.value.globalId' },
  'Apicurio with the id in the payload': {
    connect: apicurioWith({ schemaIdIn: 'payload' }),
    start: '0000000000000000',
  },
}

const CLIENTS = [platformatic, kafkajs]

for (const [name, { connect, start, header }] of Object.entries(SETUPS)) {
  for (const schema of ORDER_SCHEMAS) {
    test(`${name}, ${schema.type}`, async (t) => {
      const topic = await createTopic('registries')
      const batch = () => [...createOrders(20), null].map((value, n) => ({ key: `order-${n}`, value }))
      for (const writer of CLIENTS) await writer.send(t, connect({ schemas: { [topic]: schema } }), topic, batch())
      const sent = CLIENTS.flatMap(batch)

      const raw = await consumeMessages(t, topic, sent.length)
      for (const { value, headers } of raw.filter((message) => message.value)) {
        if (header) assert.equal([...headers].find(([key]) => String(key) === header)?.[1].length, 8)
        else assert.equal(value.toString('hex', 0, start.length / 2), start)
      }

      for (const reader of CLIENTS) {
        const received = await reader.receive(t, connect(), topic, sent.length)
        assert.deepEqual(
          received.map(({ key, value }) => ({ key: String(key), value })),
          sent,
          reader.name,
        )
      }
    })
  }
}
