export type { ConsumedMetadata, ProducedMetadata } from './adapters/records/types.js'
export type * from './backends/apicurio/types.js'
export type { AwsClient, AwsRefusal } from './backends/aws-sdk.js'
export type { ApicurioClient, RegistryClient } from './backends/clients.js'
export type * from './backends/confluent/types.js'
export type { RequestEvent, RetryEvent } from './backends/http/events.js'
export type { Auth, BasicAuth, BearerAuth, ConnectionOptions, OAuth2Auth, TlsOptions } from './backends/http/options.js'
export type { Dek, DekAlgorithm, DekOptions, Kek, KekOptions, NewDek, NewKek } from './common/dek-registry.js'
export * from './common/errors.js'
export * from './common/rules.js'
export type { SchemaId, SchemaId as SchemaKey, SchemaReference, SchemaType } from './common/schema.js'
export { UNKNOWN_FIELDS, UNSET_FIELDS } from './engine/protobuf-messages.js'
export type {
  Limits,
  LogicalTypeAttributes,
  LogicalTypeCodec,
  LogicalTypeConverters,
  ValueOptions,
} from './engine/types.js'
export { ApicurioRegistry, type ApicurioRegistryOptions } from './registry/apicurio.js'
export type { BaseRegistry, Encoded } from './registry/base.js'
export { ConfluentSchemaRegistry, type ConfluentSchemaRegistryOptions } from './registry/confluent.js'
export { type GlueCompatibility, GlueSchemaRegistry, type GlueSchemaRegistryOptions } from './registry/glue.js'
export { type TopicTypes, type WithTopics, withTopics } from './registry/topic-types.js'
export type { MessageHeaders } from './serde/headers.js'
export type { CacheMissEvent, FailureEvent } from './serde/metrics.js'
export type {
  MessageContext,
  ProtobufTypeMapper,
  RegistryOptions,
  SubjectOptions,
  SubjectStrategy,
  UnframedCodec,
  UnframedFormat,
} from './serde/options.js'
export * from './serde/types.js'
