import { SchemaCatalog } from '../../catalog/index.js'
import { defineCommand } from '../command.js'
import { CONNECTION_FLAGS, createRegistry } from '../connection.js'
import { UsageError } from '../errors.js'
import { MESSAGE_FLAG } from '../options.js'
import { printLines } from '../output.js'

function parseKeyValue(text: string): [string, string] {
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(text) ?? []
  if (key === undefined) throw new UsageError('--with takes KEY=VALUE')
  return [key, value]
}

export const ddl = defineCommand({
  summary: "Print a Flink SQL CREATE TABLE for a subject's latest version",
  operands: { usage: 'SUBJECT', min: 1, max: 1 },
  options: {
    ...CONNECTION_FLAGS,
    group: { value: 'NAME', help: 'the Confluent context or Apicurio group' },
    topic: { short: 't', value: 'NAME', help: 'the topic (default: the subject without -value or -key)' },
    brokers: { short: 'b', value: 'LIST', help: 'the bootstrap servers (default $KAFKA_BROKERS, or localhost:9092)' },
    table: { value: 'NAME', help: "the table's name (default: the subject)" },
    ...MESSAGE_FLAG,
    'signed-items': { help: 'include the unsigned Protobuf integers of arrays and maps, read as signed' },
    with: { value: 'KEY=VALUE', multiple: true, help: 'another entry for the WITH clause; may be repeated' },
  },
  async run([subject], values) {
    const statement = await new SchemaCatalog(createRegistry(values)).toDDL(values.group, subject, {
      topic: values.topic,
      bootstrapServers: values.brokers ?? (process.env.KAFKA_BROKERS || undefined),
      tableName: values.table,
      messageType: values.message,
      signedItems: values['signed-items'],
      options: Object.fromEntries((values.with ?? []).map(parseKeyValue)),
    })
    await printLines([statement.trimEnd()])
  },
})
