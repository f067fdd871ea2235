import type { PutRawEventsRequest, PutRawEventsResponse, PutRawEventsResultEntry } from '@aws-sdk/client-eventbridgev2'
import {
  type AwsClient,
  checkClient,
  createMissingSdkError,
  RETRIABLE_NAMES,
  sendCommand,
  TIMEOUT,
} from '../../backends/aws-sdk.js'
import { SchemawireError, UserError } from '../../common/errors.js'
import { checkOptions, type Expectations, isRecord, NON_EMPTY_STRING, oneOf } from '../../common/validation.js'
import { deliverEvents, type PreparedEvent, type RetryPolicy } from './delivery.js'
import { checkAttributes, createEntry, type Entry, needsSchema } from './entry.js'
import { createRegistryLink, type RegistryLink } from './link.js'
import { type EventRegistry, Payloads } from './payloads.js'
import { type BusEvent, PublishError, type PublishResult, type PublishSuccess } from './types.js'

/** The options of an `EventBridgePublisher`, except `registry`. */
export interface PublisherOptions {
  /** Your `EventBridgeV2Client`, which holds the region and the credentials. */
  client: AwsClient
  /** As `arn:aws:events:REGION:ACCOUNT:event-busv2/NAME/ID`. */
  eventBusArn: string
  /** Where EventBridge reads schemas: a Glue registry's ARN, or `https://host[:port]`. Default: the registry's. */
  registryUri?: string
  /** The EventBridge connection that holds the credentials of an https registry. */
  connectionArn?: string
  /** `'content'` has EventBridge drop events whose content it has seen. Default: by each event's `deduplicationId`. */
  deduplication?: 'content'
  /** How many times an event is sent again after a retriable failure. Default 3. */
  retries?: number
  /** Milliseconds before each retry, which `attempt` counts from 1. Default: about 200, doubling each time. */
  retryDelay?: number | ((attempt: number, retries: number, error: SchemawireError) => number)
  /** Milliseconds for one request, the SDK's own retries included. 0 turns it off. Default 30,000. */
  timeout?: number
}

const BUS_ARN = /^arn:aws[a-z-]*:events:[a-z\d-]+:\d{12}:event-busv2\/[^/\s]+\/[a-z\d]{25}$/
const MAX_BACKOFF_MS = 10_000
const OPTIONS: Expectations = {
  eventBusArn: [
    'the ARN of an event bus, as arn:aws:events:REGION:ACCOUNT:event-busv2/NAME/ID',
    (value) => typeof value === 'string' && BUS_ARN.test(value),
  ],
  registryUri: NON_EMPTY_STRING,
  connectionArn: NON_EMPTY_STRING,
  deduplication: oneOf('content'),
  retries: ['an integer, 0 or more', (value) => Number.isInteger(value) && (value as number) >= 0],
  retryDelay: [`a function or ${TIMEOUT[0]}`, (value) => typeof value === 'function' || TIMEOUT[1](value)],
  timeout: TIMEOUT,
}

function loadSdk(): { PutRawEventsCommand: new (input: object) => object } {
  // Bundlers tolerate a missing package only if its `require` is inside a `try` block.
  try {
    return require('@aws-sdk/client-eventbridgev2')
  } catch (cause) {
    throw createMissingSdkError('@aws-sdk/client-eventbridgev2', cause)
  }
}

/** Publishes events to an Amazon EventBridge event bus with `PutRawEvents`. */
export class Publisher {
  readonly #options: PublisherOptions
  readonly #sdk: ReturnType<typeof loadSdk>
  readonly #link: RegistryLink
  readonly #payloads: Payloads
  readonly #policy: RetryPolicy
  /** For each event group, the completion of the last `publish` call that has events in the group. */
  readonly #pendingByGroup = new Map<string, Promise<unknown>>()

  /** @internal */
  constructor(options: PublisherOptions, registry: EventRegistry | undefined) {
    checkOptions(options, OPTIONS, ['client', 'registry'])
    checkOptions({ eventBusArn: options.eventBusArn ?? null }, OPTIONS)
    checkClient(options.client, 'EventBridgeV2')
    const { retries = 3, retryDelay = getBackoffMs } = options
    this.#options = { ...options }
    this.#link = createRegistryLink(registry?.readers.serde.source, options)
    this.#payloads = new Payloads(registry, this.#link.kind)
    this.#sdk = loadSdk()
    const delay = typeof retryDelay === 'number' ? () => retryDelay : retryDelay
    this.#policy = { retries, getDelayMs: (attempt, error) => delay(attempt, retries, error) }
  }

  /**
   * Publishes `events` and returns one result for each, in order. If any event failed, it rejects with a `PublishError`
   * whose `results` show which were published. The events of a group keep their order, across calls too.
   */
  async publish(events: readonly BusEvent[]): Promise<PublishSuccess[]> {
    if (!Array.isArray(events)) throw new UserError('publish takes an array of events')
    const eventList: BusEvent[] = Array.from(events)
    const groups = new Set(eventList.map(getEventGroup).filter((group) => group !== undefined))
    const earlierCalls = [...groups].map((group) => this.#pendingByGroup.get(group))
    const delivery = this.#deliverAfter(earlierCalls, eventList)
    const completion = delivery.catch(() => {})
    for (const group of groups) this.#pendingByGroup.set(group, completion)
    try {
      const results = await delivery
      if (results.some(({ status }) => status === 'failed')) throw new PublishError(results)
      return results as PublishSuccess[]
    } finally {
      for (const group of groups) if (this.#pendingByGroup.get(group) === completion) this.#pendingByGroup.delete(group)
    }
  }

  async #deliverAfter(earlierCalls: unknown[], events: BusEvent[]): Promise<PublishResult[]> {
    const prepared = await Promise.all(events.map((event) => this.#prepareEvent(event)))
    await Promise.all(earlierCalls)
    return deliverEvents(prepared, (entries) => this.#putEntries(entries), this.#policy)
  }

  async #prepareEvent(event: BusEvent): Promise<PreparedEvent> {
    const group = getEventGroup(event)
    try {
      if (!isRecord(event)) throw new UserError('An event must be { target, value }, { value } or { data }')
      const attributes = checkAttributes(event)
      if (attributes.deduplicationId !== undefined && this.#options.deduplication !== undefined) {
        throw new UserError("An event cannot have a deduplicationId when the option 'deduplication' is 'content'")
      }
      // A request that fails may have been accepted, so its retry needs an id that the bus can recognize.
      const hasGeneratedId = attributes.deduplicationId === undefined && this.#options.deduplication === undefined
      if (hasGeneratedId) attributes.deduplicationId = crypto.randomUUID()
      const payload = await this.#payloads.encodeEvent(event)
      if (needsSchema(payload.contentType)) await this.#link.getConfiguration()
      return { group, entry: createEntry(payload, attributes, hasGeneratedId) }
    } catch (error) {
      return { group, entry: toSchemawireError(error) }
    }
  }

  async #putEntries(entries: Entry[]): Promise<PublishResult[]> {
    const { client, eventBusArn, deduplication, timeout = 30_000 } = this.#options
    try {
      const request: PutRawEventsRequest = {
        EventBusArn: eventBusArn,
        Entries: entries.map(({ requestEntry }) => requestEntry),
      }
      if (entries.some(({ hasSchema }) => hasSchema))
        request.SchemaRegistryConfiguration = await this.#link.getConfiguration()
      if (deduplication === 'content') request.DeduplicationConfiguration = { DeduplicationType: 'CONTENT_BASED' }
      const command = new this.#sdk.PutRawEventsCommand(request)
      const { Entries } = await sendCommand<PutRawEventsResponse>(client, command, 'EventBridge PutRawEvents', timeout)
      // Results are matched by index, so a list of a different length is unusable.
      return entries.map(({ hasGeneratedId }, index) =>
        toPublishResult(Entries?.length === entries.length ? Entries[index] : undefined, hasGeneratedId),
      )
    } catch (error) {
      return entries.map(() => ({ status: 'failed', error: toSchemawireError(error) }))
    }
  }
}

function getEventGroup(event: BusEvent | undefined): string | undefined {
  return event?.eventGroupId
}

function toPublishResult(entry: PutRawEventsResultEntry | undefined, hasGeneratedId: boolean): PublishResult {
  const { SuccessCode, ErrorCode: name, ErrorMessage: message = '', EventId, SequenceNumber } = entry ?? {}
  if (name) {
    // The text from EventBridge may quote the payload, so the error message omits it.
    const details = {
      code: 'SCHEMAWIRE_EVENT_REFUSED',
      canRetry: RETRIABLE_NAMES.has(name),
      response: { name, message },
    }
    return { status: 'failed', error: new UserError(`EventBridge refused the event with ${name}`, details) }
  }
  if (!SuccessCode && !EventId) {
    const error = new SchemawireError('SCHEMAWIRE_NO_RESULT', 'EventBridge gave no result for the event', false)
    return { status: 'failed', error }
  }
  // Only an earlier attempt of the same call can have sent a generated id.
  const status = SuccessCode === 'DEDUPLICATED' && !hasGeneratedId ? 'deduplicated' : 'published'
  return { status, eventId: EventId, sequenceNumber: SequenceNumber }
}

function getBackoffMs(attempt: number): number {
  return Math.min(100 * 2 ** attempt, MAX_BACKOFF_MS) * (0.5 + Math.random())
}

/** A getter or `toJSON` method of the caller can throw any value. */
function toSchemawireError(error: unknown): SchemawireError {
  return error instanceof SchemawireError ? error : new UserError('The event could not be encoded', { cause: error })
}
