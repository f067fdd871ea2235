import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type * as Sdk from '@aws-sdk/client-glue'
import { ConcurrencyLimiter } from '../../common/concurrency.js'
import { UserError } from '../../common/errors.js'
import type { SourceStats } from '../../common/schema.js'
import { type AwsClient, type CommandResult, createMissingSdkError, sendCommand } from '../aws-sdk.js'
import { channels, type RequestEvent } from '../http/events.js'

/** Bounds the calls for many unknown ids, because Glue throttles the whole account. */
const MAX_CONCURRENT_CALLS = 8

/** @internal */
export interface Operations {
  CreateSchema: [Sdk.CreateSchemaInput, Sdk.CreateSchemaResponse]
  GetRegistry: [Sdk.GetRegistryInput, Sdk.GetRegistryResponse]
  GetSchema: [Sdk.GetSchemaInput, Sdk.GetSchemaResponse]
  GetSchemaByDefinition: [Sdk.GetSchemaByDefinitionInput, Sdk.GetSchemaByDefinitionResponse]
  GetSchemaVersion: [Sdk.GetSchemaVersionInput, Sdk.GetSchemaVersionResponse]
  ListRegistries: [Sdk.ListRegistriesInput, Sdk.ListRegistriesResponse]
  ListSchemas: [Sdk.ListSchemasInput, Sdk.ListSchemasResponse]
  ListSchemaVersions: [Sdk.ListSchemaVersionsInput, Sdk.ListSchemaVersionsResponse]
  RegisterSchemaVersion: [Sdk.RegisterSchemaVersionInput, Sdk.RegisterSchemaVersionResponse]
}

type ListOperation = Extract<keyof Operations, `List${string}`>

function loadSdk(): Record<`${keyof Operations}Command`, new (input: object) => object> {
  // Bundlers ignore a missing package only if its `require` is inside a `try`.
  try {
    return require('@aws-sdk/client-glue')
  } catch (cause) {
    throw createMissingSdkError('@aws-sdk/client-glue', cause)
  }
}

/** @internal Glue's operations over the caller's client, which signs and retries them. */
export class GlueApi {
  readonly stats: SourceStats = { requests: 0, retries: 0, failures: 0 }
  readonly #sdk = loadSdk()
  readonly #client: AwsClient
  readonly #timeout: number
  readonly #calls = new ConcurrencyLimiter(MAX_CONCURRENT_CALLS)
  readonly #closing = new AbortController()

  constructor(client: AwsClient, timeout: number) {
    this.#client = client
    this.#timeout = timeout
    setMaxListeners(0, this.#closing.signal)
  }

  /** `resource` describes the target of the call in error messages. */
  callOperation<Name extends keyof Operations>(
    name: Name,
    input: Operations[Name][0],
    resource: string,
  ): Promise<Operations[Name][1]> {
    return this.#calls.runTask(() => {
      this.#closing.signal.throwIfAborted()
      const command = new this.#sdk[`${name}Command`](input)
      const start = performance.now()
      const onEnd = (result: CommandResult) => this.#recordResult(name, performance.now() - start, result)
      return sendCommand(this.#client, command, `Glue ${name} for ${resource}`, this.#timeout, onEnd)
    })
  }

  /** Fetches every page of a list operation. */
  async fetchAllPages<Name extends ListOperation>(
    name: Name,
    input: Operations[Name][0],
    resource: string,
  ): Promise<Operations[Name][1][]> {
    const pages: Operations[Name][1][] = []
    const seen = new Set<string | undefined>()
    let token: string | undefined
    while (!seen.has(token)) {
      seen.add(token)
      const page = await this.callOperation(name, { ...input, MaxResults: 100, NextToken: token }, resource)
      pages.push(page)
      token = page.NextToken || undefined
    }
    return pages
  }

  /** Resolves after `milliseconds`, or earlier on `close`. */
  async waitUnlessClosed(milliseconds: number): Promise<void> {
    await sleep(milliseconds, undefined, { signal: this.#closing.signal }).catch(() => {})
  }

  /** Fails the calls that have not been sent yet. */
  close(): void {
    this.#closing.abort(new UserError('The registry has been closed'))
  }

  #recordResult(name: string, duration: number, result: CommandResult): void {
    this.stats.requests += result.attempt
    this.stats.retries += result.attempt - 1
    if (result.error !== undefined) this.stats.failures++
    channels.request.publish({ method: 'POST', url: `glue:${name}`, duration, ...result } satisfies RequestEvent)
  }
}
