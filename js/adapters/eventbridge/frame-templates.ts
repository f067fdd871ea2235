import { ConfluentFrame } from '../../backends/confluent/frame.js'
import type { ConfluentSource } from '../../backends/confluent/source.js'
import { GlueFrame } from '../../backends/glue/frame.js'
import { UserError } from '../../common/errors.js'
import { ignoreNotFound } from '../../common/not-found.js'
import type { RegisteredSchema } from '../../common/schema.js'
import type { SerdeContext } from '../../serde/context.js'
import { type FrameTemplate, NO_FRAME } from '../../serde/frame.js'
import type { LoadedSchema } from '../../serde/loaded-schema.js'
import { DEFAULT_CONTEXT } from '../../serde/qualified-subject.js'

/**
 * The frames that EventBridge is documented to read: the id in the payload, Protobuf indexes, and no compression.
 * Events use them regardless of the registry object's options for Kafka messages.
 */
export const FRAMES = { glue: new GlueFrame(false), confluent: new ConfluentFrame(false, true) }

const templates = new WeakMap<LoadedSchema, FrameTemplate>()

/** @internal Returns the template for the events of `schema`, or undefined if `loadTemplate` must ask the registry. */
export function getCachedTemplate(serde: SerdeContext, schema: LoadedSchema): FrameTemplate | undefined {
  if (schema.codec.type === 'JSON') return NO_FRAME
  if (!templates.has(schema)) {
    const { id, registered } = schema
    if (serde.frame instanceof GlueFrame) templates.set(schema, FRAMES.glue.createTemplate(schema))
    else if (typeof id === 'number' && registered.context === DEFAULT_CONTEXT) setConfluentTemplate(schema, id)
  }
  return templates.get(schema)
}

/** @internal EventBridge takes a numeric id, and looks it up in the default context, where it can name another schema. */
export async function loadTemplate(serde: SerdeContext, schema: LoadedSchema): Promise<FrameTemplate> {
  const cached = getCachedTemplate(serde, schema)
  if (cached !== undefined) return cached
  const source = serde.source as ConfluentSource
  const idsByContext = typeof schema.id === 'string' ? await source.client.listIdsByGuid(schema.id) : []
  const id =
    typeof schema.id === 'number' ? schema.id : idsByContext.find(({ context }) => context === DEFAULT_CONTEXT)?.id
  const registered = id && (await source.getSchemaById(id, `:${DEFAULT_CONTEXT}:`).catch(ignoreNotFound))
  if (registered && joinSchemaTexts(registered) === joinSchemaTexts(schema.registered))
    return setConfluentTemplate(schema, id)
  throw new UserError(
    `Schema ${schema.id} is not in the registry's default context, the only one that EventBridge reads`,
  )
}

/** Two contexts can have the same schema text, with different schemas under the same references. */
function joinSchemaTexts({ schema, dependencies }: RegisteredSchema): string {
  return JSON.stringify([schema, dependencies.map((dependency) => [dependency.name, dependency.schema])])
}

function setConfluentTemplate(schema: LoadedSchema, id: number): FrameTemplate {
  const template = FRAMES.confluent.createTemplate({ id, guid: undefined, codec: schema.codec }, undefined, undefined)
  templates.set(schema, template)
  return template
}
