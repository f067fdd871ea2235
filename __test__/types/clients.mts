// Compiled, never run: the registries and adapters must fit the clients' own declarations with no cast.
import { Consumer, type SchemaRegistry as PlatformaticRegistry, Producer } from '@platformatic/kafka'
import { CompressionTypes, Kafka } from 'kafkajs'
import { ApicurioRegistry, type BaseRegistry, ConfluentSchemaRegistry, DecodeFailure } from 'schemawire'
import { COMPATIBILITY, readAVSC, SchemaRegistry, SchemaType, withRegistry } from 'schemawire/kafkajs'
import { SchemaRegistrySerializer } from 'schemawire/outbox'

interface Order {
  total: number
}

declare function expect<T>(value: T): void

const url = 'mock://types'
const order: Order = { total: 1 }
const client = { clientId: 'types', bootstrapBrokers: ['localhost:9092'] }
const loose = new ConfluentSchemaRegistry({
  url,
  protobufTypeMapper: (id, slot, { topic }) => `${id.toFixed()}${slot}${topic}`,
})
const typed = new ConfluentSchemaRegistry<string, Order, string, string>({ url })

expect<PlatformaticRegistry<unknown, unknown, string, Order, string, string>>(typed)
expect<PlatformaticRegistry<unknown, unknown, string, Order, string, string>>(loose)
expect<BaseRegistry>(typed)
new Producer({ ...client, registry: new ApicurioRegistry({ url, idBytes: 8 }) })

await new Producer({ ...client, registry: loose }).send({
  messages: [{ topic: 't', key: 'k', value: order, headers: { a: 'b' } }],
})
await new Producer({ ...client, registry: typed }).send({ messages: [{ topic: 't', key: 'k', value: order }] })
// @ts-expect-error The registry's value type is the producer's.
await new Producer({ ...client, registry: typed }).send({ messages: [{ topic: 't', value: 'text' }] })
new Producer<string, Order, string, string>({
  ...client,
  serializers: typed.getSerializers(),
  beforeSerialization: typed.beforeSerialization,
})
new Consumer({
  ...client,
  groupId: 'g',
  deserializers: typed.getDeserializers(),
  beforeDeserialization: typed.beforeDeserialization,
})
for (const consumer of [
  new Consumer({ ...client, groupId: 'g', registry: typed }),
  new Consumer<string, Order, string, string>({ ...client, groupId: 'g', registry: loose }),
]) {
  for await (const { value } of await consumer.consume({ topics: ['t'] })) expect<number>(value.total)
}

const { id } = await loose.register({ type: 'AVRO', schema: '"int"' }, { subject: 's' })
const bytes = await loose.encode(id, order)
expect<number>(id)
expect<Buffer>(bytes)
expect<Buffer>(loose.encodeSync(id, JSON.parse('1')))
expect<null>(loose.encodeSync(id, null))
// @ts-expect-error A value that may be null may give null.
expect<Buffer>(loose.encodeSync(id, order as Order | null))
expect<Order>(await loose.decode<Order>(bytes))
expect<Order[]>(await loose.decodeBatch<Order>([bytes]))
for (const result of await loose.decodeBatch<Order>([bytes], { onError: 'keep' })) {
  expect<string | number>(result instanceof DecodeFailure ? result.error.code : result.total)
}

const kafka = new Kafka({ brokers: [] })
const producer = withRegistry(kafka.producer(), typed)
await producer.connect()
await producer.send({
  topic: 't',
  compression: CompressionTypes.GZIP,
  messages: [{ key: 'k', value: order, partition: 0 }],
})
await producer.sendBatch({ topicMessages: [{ topic: 't', messages: [{ value: null }] }] })
// @ts-expect-error The registry's value type is the producer's.
await producer.send({ topic: 't', messages: [{ value: 'text' }] })
const transaction = await producer.transaction()
await transaction.send({ topic: 't', messages: [{ value: order }] })
await transaction.commit()

const consumer = withRegistry(kafka.consumer({ groupId: 'g' }), typed, {
  onDecodeError: ({ error }) => (error.canRetry ? 'fail' : 'skip'),
})
consumer.on(consumer.events.HEARTBEAT, ({ payload }) => expect<string>(payload.groupId))
await consumer.run({
  autoCommit: false,
  async eachMessage({ message, heartbeat }) {
    expect<[Order | null, string]>([message.value, message.offset])
    await heartbeat()
  },
  async eachBatch({ batch, resolveOffset }) {
    expect<number | undefined>(batch.messages[0].value?.total)
    resolveOffset(batch.lastOffset())
  },
})

const standIn = new SchemaRegistry({ host: url, int64: 'string' }, { [SchemaType.PROTOBUF]: { messageName: 'A' } })
await standIn.register(
  { type: SchemaType.AVRO, schema: readAVSC('a.avsc') },
  { subject: 's', compatibility: COMPATIBILITY.FULL },
)
expect<Order>(
  await standIn.decode(await standIn.encode(1, order), { [SchemaType.AVRO]: { readerSchema: readAVSC('a.avsc') } }),
)
withRegistry(kafka.producer(), standIn)

// The shape that an outbox relay asks for.
interface Row {
  topic: string
  key: string | null
  payload: unknown
  aggregateType: string
}
expect<{ contentType: string; serialize(record: Row): Promise<Buffer> }>(new SchemaRegistrySerializer({ host: url }))
new SchemaRegistrySerializer<Row>({ registry: typed, recordName: (row) => row.aggregateType })
