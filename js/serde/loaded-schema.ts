import type { PayloadType } from '../common/errors.js'
import { isEncryptionRule } from '../common/rule-lists.js'
import type { RegisteredSchema, SchemaId } from '../common/schema.js'
import type { Codec } from '../engine/index.js'
import type { Decoder, Encoder, Envelope } from '../engine/types.js'
import type { Deserializer } from './deserializer.js'
import type { FrameTemplate } from './frame.js'
import { equalBytes } from './headers.js'
import { listRules, listWriteRules } from './rule-set.js'
import type { Serializer } from './serializer.js'

/** A compiled schema. It caches the encoders and decoders that its serializers and deserializers share. */
export class LoadedSchema {
  /** The GUID for a schema whose numeric id is unknown, and 0 for a local reader schema. */
  readonly id: SchemaId
  readonly guid: string | undefined
  readonly codec: Codec
  readonly isProtobuf: boolean
  /** The text, dependencies, metadata and rule set. Its `subject` and `version` are those of the first response. */
  readonly registered: RegisteredSchema
  /** Whether the rule set has an enabled rule that runs on write. */
  readonly hasWriteRules: boolean
  /** Whether the rule set has an encryption rule for reading, which an override may enable or disable. */
  readonly hasEncryptionRules: boolean
  isUsed = false
  readonly #encoders = new Map<string, Encoder>()
  /** Keyed by reader codec, so that they are collected with it. `codec` is the key for no reader schema. */
  readonly #decoders = new WeakMap<Codec, Map<string, Decoder>>()
  #lastIndexHeader: { bytes: Uint8Array; messageType: string | undefined } | undefined

  constructor(id: SchemaId, registered: RegisteredSchema, codec: Codec) {
    this.id = id
    this.guid = registered.guid
    this.codec = codec
    this.isProtobuf = codec.type === 'PROTOBUF'
    this.registered = registered
    this.hasWriteRules = listWriteRules(registered.ruleSet).length > 0
    this.hasEncryptionRules = listRules(registered.ruleSet, ['domainRules', 'encodingRules'], 'READ').some(
      isEncryptionRule,
    )
  }

  /** Only a `Serializer` may run the result, because the encoder applies no rules. */
  getEncoder({ prefix, envelope }: FrameTemplate, messageType: string | undefined): Encoder {
    return this.#encoders.getOrInsertComputed(`${prefix.toHex()} ${envelope} ${messageType}`, () =>
      this.codec.createEncoder({ prefix, envelope, messageType }),
    )
  }

  /** Only a `Deserializer` may run the result, because the decoder applies no rules. */
  getDecoder(envelope: Envelope, messageType: string | undefined, readerCodec: Codec | undefined): Decoder {
    // JSON has no schema resolution. Its reader schema only selects rules.
    const reader = this.codec.type === 'JSON' ? undefined : readerCodec
    return this.#decoders
      .getOrInsertComputed(reader ?? this.codec, () => new Map())
      .getOrInsertComputed(`${envelope} ${messageType}`, () =>
        this.codec.createDecoder({ envelope, messageType, reader }),
      )
  }

  /** Returns the Protobuf message that the indexes at `offset` of a schema id header select. */
  getMessageTypeFromIndexes(header: Uint8Array, offset: number): string | undefined {
    if (this.#lastIndexHeader === undefined || !equalBytes(this.#lastIndexHeader.bytes, header)) {
      const messageType = this.getDecoder('confluent', undefined, undefined).readMessageType(header, offset)
      this.#lastIndexHeader = { bytes: new Uint8Array(header), messageType }
    }
    return this.#lastIndexHeader.messageType
  }
}

/** How certain it is that a schema is the one that its id names with no subject. */
export const enum BareIdConfidence {
  /** The registry did not name the context. Only synchronous calls, which cannot ask, use the schema. */
  Assumed,
  /** This registry object registered the schema, so a caller that encodes with the id means this schema. */
  Registered,
  Verified,
}

/** A schema under one subject, or under its bare id. It caches the serializers and deserializers of that pair. */
export class ResolvedSchema {
  readonly schema: LoadedSchema
  readonly subject: string | undefined
  confidence = BareIdConfidence.Verified
  /** Set by `preload`. */
  isPinned = false
  /** Whether it is confirmed that no context gives this bare id to another schema. Synchronous calls then use it for any topic. */
  servesAllTopics = false
  /** Whether the caller preloaded the bare id, and no other context can give that id to a topic. */
  isPreloadedById = false
  /** The serializer for values of the default message type, if it has no rules. */
  defaultSerializer: Serializer | undefined = undefined
  lastDeserializer: Deserializer | undefined = undefined
  /** The reader schema of `lastDeserializer`. */
  lastReader: object | undefined = undefined
  /** By payload type, then by the requested message type. */
  readonly serializers: Partial<Record<PayloadType, Map<string | undefined, Serializer>>> = {}
  /** Keyed by reader schema, so that they are collected with it. `schema` is the key for no reader schema. */
  readonly deserializers = new WeakMap<object, Deserializer[]>()

  constructor(schema: LoadedSchema, subject: string | undefined) {
    this.schema = schema
    this.subject = subject
  }
}
