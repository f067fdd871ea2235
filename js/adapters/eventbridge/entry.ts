import type { PutRawEventsRequestEntry } from '@aws-sdk/client-eventbridgev2'
import { UserError } from '../../common/errors.js'
import { isMap } from '../../common/type-guards.js'
import { isRecord } from '../../common/validation.js'
import type { ContentType, EventAttributes } from './types.js'

/** The size limit of one request, which counts the data and the metadata keys and values of its entries. */
export const MAX_REQUEST_BYTES = 1_048_576
const MAX_METADATA_PAIRS = 100
const MAX_NAME_LENGTH = 128

/** The encoded data of an event. */
export interface Payload {
  data: Uint8Array
  contentType: ContentType
}

/** @internal An event that is ready to send. */
export interface Entry {
  requestEntry: PutRawEventsRequestEntry
  size: number
  /** Whether EventBridge decodes the data with a schema registry. */
  hasSchema: boolean
  /** Whether the publisher, and not the caller, has chosen the `DeduplicationId`. */
  hasGeneratedId: boolean
}

/** Checks an event's attributes against the limits of EventBridge, and copies them. */
export function checkAttributes({ metadata, deduplicationId, eventGroupId }: EventAttributes): EventAttributes {
  if (deduplicationId !== undefined) checkName('deduplicationId', deduplicationId)
  if (eventGroupId !== undefined) checkName('eventGroupId', eventGroupId)
  if (metadata === undefined) return { deduplicationId, eventGroupId }
  if (!isRecord(metadata) || isMap(metadata)) throw new UserError("An event's metadata must be a plain object")
  const pairs = Object.entries(metadata).filter(([, value]) => value !== undefined)
  if (pairs.length > MAX_METADATA_PAIRS) {
    throw new UserError(`An event takes at most ${MAX_METADATA_PAIRS} metadata pairs, and this has ${pairs.length}`)
  }
  for (const [key, value] of pairs) {
    checkName('metadata key', key)
    if (key.includes('/')) throw new UserError(`The metadata key '${key}' has a '/', which EventBridge rejects`)
    if (typeof value !== 'string' || value === '')
      throw new UserError(`The metadata '${key}' must be a non-empty string`)
  }
  return { metadata: pairs.length > 0 ? Object.fromEntries(pairs) : undefined, deduplicationId, eventGroupId }
}

/** @internal */
export function createEntry(
  { data, contentType }: Payload,
  attributes: EventAttributes,
  hasGeneratedId: boolean,
): Entry {
  const { metadata, deduplicationId, eventGroupId } = attributes
  let size = data.length
  for (const [key, value] of Object.entries(metadata ?? {})) size += Buffer.byteLength(key) + Buffer.byteLength(value)
  if (size > MAX_REQUEST_BYTES) throw createTooLargeError()
  const SystemMetadata = { ContentType: contentType, DeduplicationId: deduplicationId, EventGroupId: eventGroupId }
  return {
    requestEntry: { Data: data, Metadata: metadata, SystemMetadata },
    size,
    hasSchema: needsSchema(contentType),
    hasGeneratedId,
  }
}

/** Whether EventBridge decodes `contentType` with a registry. */
export function needsSchema(contentType: ContentType | undefined): boolean {
  return contentType === 'application/avro' || contentType === 'application/protobuf'
}

/** Creates the error for an event that exceeds the request size limit. */
export function createTooLargeError(): UserError {
  return new UserError(`The event's data and metadata are over EventBridge's limit of ${MAX_REQUEST_BYTES} bytes`)
}

function checkName(fieldName: string, name: unknown): void {
  // EventBridge counts code points, each of which is one or two UTF-16 code units.
  if (
    typeof name === 'string' &&
    name !== '' &&
    name.length <= 2 * MAX_NAME_LENGTH &&
    [...name].length <= MAX_NAME_LENGTH
  )
    return
  throw new UserError(`An event's ${fieldName} must be a string of 1 to ${MAX_NAME_LENGTH} characters`)
}
