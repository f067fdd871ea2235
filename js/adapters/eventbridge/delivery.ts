import { setTimeout as sleep } from 'node:timers/promises'
import { MultipleErrors, SchemawireError, UserError } from '../../common/errors.js'
import { type Entry, MAX_REQUEST_BYTES } from './entry.js'
import type { PublishResult } from './types.js'

const MAX_REQUEST_ENTRIES = 100

/** The number of retries for a failed event, and the delay before each. */
export interface RetryPolicy {
  retries: number
  getDelayMs(attempt: number, error: SchemawireError): number
}

/** @internal An event of a `publish` call: its request entry, or the error from encoding it. */
export interface PreparedEvent {
  entry: Entry | SchemawireError
  group: string | undefined
}

interface Job extends PreparedEvent {
  index: number
  /** The next event of its group. */
  next: Job | undefined
  errors: SchemawireError[]
}

/** @internal Sends one request. It returns a result for each entry, and never rejects. */
export type PutEntries = (entries: Entry[]) => Promise<PublishResult[]>

/**
 * @internal Sends `events` and returns their results.
 *
 * The entries of a request succeed or fail one by one, so a later event could overtake one that must be retried.
 * An event is therefore sent only after the previous event of its group has been accepted.
 *
 * A request is retried before the next one is sent. A failed request may have been accepted, and the other requests
 * could take longer than the five minutes for which the service remembers a deduplication id.
 */
export async function deliverEvents(
  events: PreparedEvent[],
  putEntries: PutEntries,
  policy: RetryPolicy,
): Promise<PublishResult[]> {
  const results: PublishResult[] = new Array(events.length)
  const ready: Job[] = []

  const failJob = (job: Job, error: SchemawireError) => {
    results[job.index] = { status: 'failed', error }
    for (let later = job.next; later !== undefined; later = later.next) {
      const ownError = later.entry instanceof SchemawireError ? later.entry : undefined
      results[later.index] = { status: 'failed', error: ownError ?? createHeldBackError(job.index, error) }
    }
  }
  const enqueueJob = (job: Job) => (job.entry instanceof SchemawireError ? failJob(job, job.entry) : ready.push(job))

  /** Sends one request, and returns the jobs to retry. */
  const sendJobs = async (jobs: Job[]) => {
    const responses = await putEntries(jobs.map((job) => job.entry as Entry))
    const retriableJobs: Job[] = []
    for (const [entryIndex, job] of jobs.entries()) {
      const result = responses[entryIndex]
      if (result.status !== 'failed') {
        results[job.index] = result
        if (job.next !== undefined) enqueueJob(job.next)
        continue
      }
      const attemptCount = job.errors.push(result.error)
      if (result.error.canRetry && attemptCount <= policy.retries) retriableJobs.push(job)
      else failJob(job, combineErrors(job.errors))
    }
    return retriableJobs
  }

  for (const job of linkEventGroups(events)) enqueueJob(job)
  while (ready.length > 0) {
    for (const requestJobs of splitIntoRequests(ready.splice(0))) {
      for (let jobs = await sendJobs(requestJobs); jobs.length > 0; jobs = await sendJobs(jobs)) {
        const { errors } = jobs[0]
        try {
          await sleep(policy.getDelayMs(errors.length, errors.at(-1) as SchemawireError))
        } catch (cause) {
          // The caller still needs the results, to know which events were published.
          for (const job of jobs) failJob(job, new UserError('The retryDelay function failed', { cause }))
          break
        }
      }
    }
  }
  return results
}

function linkEventGroups(events: PreparedEvent[]): Job[] {
  const first: Job[] = []
  const last = new Map<string, Job>()
  for (const [index, { entry, group }] of events.entries()) {
    const job: Job = { entry, group, index, next: undefined, errors: [] }
    const previous = group === undefined ? undefined : last.get(group)
    if (previous === undefined) first.push(job)
    else previous.next = job
    if (group !== undefined) last.set(group, job)
  }
  return first
}

function* splitIntoRequests(jobs: Job[]): Generator<Job[]> {
  let start = 0
  let byteCount = 0
  for (const [index, job] of jobs.entries()) {
    const { size } = job.entry as Entry
    if (index - start === MAX_REQUEST_ENTRIES || byteCount + size > MAX_REQUEST_BYTES) {
      yield jobs.slice(start, index)
      start = index
      byteCount = 0
    }
    byteCount += size
  }
  yield jobs.slice(start)
}

function combineErrors(errors: SchemawireError[]): SchemawireError {
  if (errors.length === 1) return errors[0]
  return new MultipleErrors(`${errors.length} attempts failed. The last: ${errors.at(-1)?.message}`, errors)
}

function createHeldBackError(index: number, cause: SchemawireError): SchemawireError {
  const message = `The event was not sent, because event ${index} of its group failed before it`
  return new SchemawireError('SCHEMAWIRE_HELD_BACK', message, cause.canRetry, cause)
}
