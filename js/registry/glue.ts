import { type AwsClient, checkClient, TIMEOUT } from '../backends/aws-sdk.js'
import type { GlueFrame } from '../backends/glue/frame.js'
import { isRegistryArn, RegistryRef } from '../backends/glue/names.js'
import type { GlueSource } from '../backends/glue/source.js'
import { UserError } from '../common/errors.js'
import { checkOptions, type Expectation, type Expectations, NON_EMPTY_STRING, oneOf } from '../common/validation.js'
import type { RegistryOptions } from '../serde/options.js'
import { BaseRegistry } from './base.js'

const LEVELS = ['NONE', 'DISABLED', 'BACKWARD', 'BACKWARD_ALL', 'FORWARD', 'FORWARD_ALL', 'FULL', 'FULL_ALL'] as const

/** Glue's compatibility levels. */
export type GlueCompatibility = (typeof LEVELS)[number]

/** Options of `GlueSchemaRegistry`. */
export interface GlueSchemaRegistryOptions<Client extends AwsClient = AwsClient>
  extends Omit<RegistryOptions<string>, 'normalize'> {
  /** Your `GlueClient`, which holds the region, the credentials and the retry policy. */
  client: Client
  /** The registry's name, or its ARN. Default `'default-registry'`. */
  registryName?: string
  /** The registry's ARN, in place of `registryName`. */
  registryArn?: string
  /** The compression of encoded messages. Both forms are always decoded. Default `'none'`. */
  compression?: 'none' | 'zlib'
  /** The compatibility level of new schemas. Default `'BACKWARD'`. */
  compatibility?: GlueCompatibility
  /** Milliseconds for one call to Glue, the SDK's retries included. 0 turns it off. Default 5,000. */
  timeout?: number
  /** Milliseconds to wait for a concurrent registration to end, and for a new version to leave PENDING. Default 30,000. */
  pendingTimeout?: number
}

const expectOnClient = (setting: string): Expectation => [
  `omitted: the GlueClient's '${setting}' option sets it`,
  () => false,
]

const OPTIONS: Expectations = {
  registryName: NON_EMPTY_STRING,
  registryArn: ['the ARN of a Glue registry', (value) => typeof value === 'string' && isRegistryArn(value)],
  compression: oneOf('none', 'zlib'),
  compatibility: oneOf(...LEVELS),
  timeout: TIMEOUT,
  pendingTimeout: TIMEOUT,
  normalize: ['false, since Glue has no such setting', (value) => value === false],
  url: expectOnClient('endpoint'),
  auth: expectOnClient('credentials'),
  retries: expectOnClient('maxAttempts'),
  retryDelay: expectOnClient('retryStrategy'),
  tls: expectOnClient('requestHandler'),
  proxy: expectOnClient('requestHandler'),
}

/**
 * Encodes and decodes Kafka messages with the AWS Glue Schema Registry. A subject is the name of a Glue schema, and an
 * id is the UUID of one of its versions.
 */
export class GlueSchemaRegistry<
  Key = unknown,
  Value = unknown,
  HeaderKey = unknown,
  HeaderValue = unknown,
  Client extends AwsClient = AwsClient,
> extends BaseRegistry<Key, Value, HeaderKey, HeaderValue, string> {
  /** The `client` option, for Glue's administration calls. */
  readonly client: Client

  constructor(options: GlueSchemaRegistryOptions<Client>) {
    super(options, {
      optionNames: ['client'],
      expectations: OPTIONS,
      // AWS's serializers use the topic name for both keys and values, which makes the two schemas collide.
      getTopicSubject: (topic, isKey) => (isKey ? `${topic}-key` : topic),
      createSource: () => createGlueBackend(options),
    })
    this.client = options.client
  }

  /** @internal */
  protected override withCompatibility<T>(subject: string, level: string, register: () => Promise<T>): Promise<T> {
    const compatibility = level.replace(/_TRANSITIVE$/, '_ALL') as GlueCompatibility
    checkOptions({ compatibility }, OPTIONS)
    return (this.source as GlueSource).withCompatibility(subject, compatibility, register)
  }
}

function createGlueBackend(options: GlueSchemaRegistryOptions): { source: GlueSource; frame: GlueFrame } {
  const {
    client,
    registryName,
    registryArn,
    compatibility = 'BACKWARD',
    timeout = 5000,
    pendingTimeout = 30_000,
  } = options
  checkClient(client, 'Glue')
  if (registryName !== undefined && registryArn !== undefined) {
    throw new UserError("Give the option 'registryName' or 'registryArn', not both")
  }
  const registry = new RegistryRef(registryArn ?? registryName ?? 'default-registry')
  // Loaded lazily, so that users of other registries do not pay its load time.
  const { GlueSource }: typeof import('../backends/glue/source.js') = require('../backends/glue/source.js')
  const { GlueFrame }: typeof import('../backends/glue/frame.js') = require('../backends/glue/frame.js')
  return {
    source: new GlueSource(client, { registry, compatibility, timeout, pendingTimeout }),
    frame: new GlueFrame(options.compression === 'zlib'),
  }
}
