import { ApicurioSource } from '../backends/apicurio/source.js'
import type { ConfluentSource } from '../backends/confluent/source.js'
import { GlueSource } from '../backends/glue/source.js'
import type { Codec } from '../engine/index.js'
import type { BaseRegistry } from '../registry/base.js'
import { DEFAULT_CONTEXT, splitRegistryUrl } from '../serde/qualified-subject.js'
import type { Framing } from './formats.js'

const DEFAULT = 'default'
const CONFLUENT_PREFIX_LENGTH = 5

/** The catalog behaviour that differs between backends. */
export interface Dialect {
  defaultDatabase: string
  getDatabaseName(group: string): string
  getGroupName(database: string): string
  /** How the registry object writes values of this schema, which is taken to be how the topic holds them. */
  getFraming(group: string, codec: Codec): Framing
}

const SAME_NAMES = { getDatabaseName: (group: string) => group, getGroupName: (database: string) => database }

/** Returns the dialect of `registry`'s backend. */
export function getDialect(registry: BaseRegistry): Dialect {
  const { source } = registry
  if (source instanceof GlueSource) {
    const framing: Framing = { kind: 'other', description: 'an AWS Glue frame' }
    return { defaultDatabase: source.registry.name, ...SAME_NAMES, getFraming: () => framing }
  }
  return source instanceof ApicurioSource
    ? createApicurioDialect(registry, source)
    : createConfluentDialect(registry, source as ConfluentSource)
}

function createConfluentDialect(registry: BaseRegistry, source: ConfluentSource): Dialect {
  const getDatabaseName = (context: string) => (context === DEFAULT_CONTEXT ? DEFAULT : context)
  return {
    defaultDatabase: getDatabaseName(source.context),
    getDatabaseName,
    getGroupName: (database) => (database === DEFAULT ? DEFAULT_CONTEXT : `.${database.replace(/^\./, '')}`),
    getFraming(context, codec) {
      if (createValueTemplate(registry, codec).prefix.length === 0) return { kind: 'none' }
      const path = context === DEFAULT_CONTEXT ? '' : `/contexts/${encodeURIComponent(context)}`
      return { kind: 'confluent', urls: source.urls.map((url) => splitRegistryUrl(url).base + path) }
    },
  }
}

function createApicurioDialect(registry: BaseRegistry, { group, urls, useId, apiVersion }: ApicurioSource): Dialect {
  return {
    defaultDatabase: group,
    ...SAME_NAMES,
    getFraming(_, codec) {
      const { prefix, envelope } = createValueTemplate(registry, codec)
      if (codec.type === 'PROTOBUF' && envelope === 'apicurio') return { kind: 'other', description: "Apicurio's Ref" }
      if (prefix.length === 0) return { kind: 'none' }
      if (prefix.length !== CONFLUENT_PREFIX_LENGTH || useId !== 'contentId') {
        return { kind: 'other', description: `a ${useId} of ${prefix.length - 1} bytes` }
      }
      // This is Confluent's frame, and the ids of Apicurio's Confluent API are content ids.
      const api = `ccompat/${apiVersion === 3 ? 'v7' : 'v6'}`
      return { kind: 'confluent', urls: urls.map((url) => url.replace(/(registry\/)?v\d$/, api)) }
    },
  }
}

function createValueTemplate(registry: BaseRegistry, codec: Codec) {
  return registry.readers.serde.frame.createTemplate({ id: 1, guid: undefined, codec }, codec.messageTypes[0], 'value')
}
