// Compiled, never run: the AWS SDK's clients must fit with no cast, though our declarations do not import them.
import type { EventBridgeV2Client } from '@aws-sdk/client-eventbridgev2'
import { type GlueClient, ListRegistriesCommand, type RegistryListItem } from '@aws-sdk/client-glue'
import { ConfluentSchemaRegistry, GlueSchemaRegistry } from 'schemawire'
import { SchemaCatalog } from 'schemawire/catalog'
import { EventBridgePublisher } from 'schemawire/eventbridge'

declare function expect<T>(value: T): void
declare const glue: GlueClient
declare const client: EventBridgeV2Client

const loose = new GlueSchemaRegistry({ client: glue })
expect<string>((await loose.register('"int"', { subject: 'n' })).id)
expect<RegistryListItem[] | undefined>((await loose.client.send(new ListRegistriesCommand())).Registries)

const typed = new GlueSchemaRegistry<string, { total: number }>({ client: glue })
for (const registry of [
  loose,
  typed,
  new ConfluentSchemaRegistry<string, { total: number }>({ url: 'mock://types' }),
]) {
  const [result] = await new EventBridgePublisher({ client, eventBusArn: '', registry }).publish([
    { target: 1, value: 2 },
  ])
  expect<'published' | 'deduplicated'>(result.status)
  expect<boolean>((await new SchemaCatalog(registry).getTable('db', 'name')).columns[0].nullable)
}
