import type { RuleOptions } from '../../common/rules.js'
import type { SerdeContext } from '../context.js'
import { Deserializer, type DeserializerSpec } from '../deserializer.js'
import type { SerdeFactory } from '../factory.js'
import type { LoadedSchema, ResolvedSchema } from '../loaded-schema.js'
import { Serializer, type SerializerSpec } from '../serializer.js'
import type { RuleDeserializer } from './deserializer.js'
import { checkRuleOptions } from './options.js'
import type { RuleRuntime } from './runtime.js'

/** Unlike `instanceof`, this does not load the rule code. */
export function isRuleDeserializer(deserializer: Deserializer): deserializer is RuleDeserializer {
  return deserializer.hasRules
}

/** Creates the serializers and deserializers of one registry object. It loads the rule code for the first rule set. */
export class RuleAwareFactory implements SerdeFactory {
  readonly #options: RuleOptions
  #runtime: RuleRuntime | undefined

  constructor(options: RuleOptions = {}) {
    checkRuleOptions(options)
    this.#options = options
  }

  createSerializer(spec: SerializerSpec): Serializer {
    return spec.schema.registered.ruleSet ? this.#getRuntime(spec.serde).createSerializer(spec) : new Serializer(spec)
  }

  createDeserializer(spec: DeserializerSpec): Deserializer {
    const hasRules =
      spec.schema.registered.ruleSet || spec.readerSchema?.registered.ruleSet || spec.migrations.length > 0
    return hasRules ? this.#getRuntime(spec.serde).createDeserializer(spec) : new Deserializer(spec)
  }

  async preloadReadKeys(serde: SerdeContext, resolved: ResolvedSchema): Promise<void> {
    if (resolved.schema.registered.ruleSet) await this.#getRuntime(serde).preloadReadKeys(resolved)
  }

  hasOpaqueBody(serde: SerdeContext, schema: LoadedSchema): boolean {
    return Boolean(schema.registered.ruleSet) && this.#getRuntime(serde).hasOpaqueBody(schema)
  }

  close(): Promise<void> | undefined {
    return this.#runtime?.close()
  }

  #getRuntime(serde: SerdeContext): RuleRuntime {
    this.#runtime ??= new (require('./runtime.js') as typeof import('./runtime.js')).RuleRuntime(serde, this.#options)
    return this.#runtime
  }
}
