import { ConcurrencyLimiter } from '../common/concurrency.js'
import { NetworkError, SchemawireError } from '../common/errors.js'
import { isAccessDenied, isNotFound, isUnsupportedRoute } from '../common/not-found.js'
import type { Metrics } from './metrics.js'

const INITIAL_DELAY_MS = 100
const MAX_OUTAGE_DELAY_MS = 5000
const MAX_CONFIRMATION_DELAY_MS = 2000
/** After one load has timed out, loads that start within this period fail at once: their records have waited too. */
const FAIL_FAST_WINDOW_MS = 1000
const MAX_CONCURRENT_ATTEMPTS = 16

/** Whether `error` says that the registry or a key service is unavailable, and nothing about the record. */
export function isOutage(error: unknown): boolean {
  return (error instanceof SchemawireError && error.canRetry) || isAccessDenied(error)
}

/** Repeats the loads of consumers during an outage, on one shared backoff, and confirms 404 responses. */
export class OutageRetry {
  readonly #outageTimeoutMs: number
  readonly #metrics: Metrics
  #closeController: AbortController | undefined
  #outageDelayMs = INITIAL_DELAY_MS
  #nextAttemptTime = 0
  #lastTimeoutTime = Number.NEGATIVE_INFINITY
  readonly #attempts = new ConcurrencyLimiter(MAX_CONCURRENT_ATTEMPTS)

  constructor(outageTimeoutMs: number, metrics: Metrics) {
    this.#outageTimeoutMs = outageTimeoutMs
    this.#metrics = metrics
  }

  /**
   * Calls `attempt` until it succeeds, or `signal` aborts. Rejects with its last error after an outage has lasted for
   * the `outageTimeout` option, after only 404 responses for `notFoundTimeoutMs`, and at once for any other error.
   */
  async retryWithBackoff<Result>(
    attempt: (isRetry: boolean) => Promise<Result>,
    notFoundTimeoutMs: number,
    signal: AbortSignal,
  ): Promise<Result> {
    this.#closeController ??= new AbortController()
    const abortSignal = AbortSignal.any([signal, this.#closeController.signal])
    const startTime = performance.now()
    const isFailingFast = startTime - this.#lastTimeoutTime < FAIL_FAST_WINDOW_MS
    const outageDeadline = isFailingFast ? startTime : startTime + this.#outageTimeoutMs
    let firstNotFoundTime: number | undefined

    for (let isRetry = false; ; isRetry = true) {
      const attemptTime = performance.now()
      try {
        const result = await this.#attempts.runTask(() => {
          signal.throwIfAborted()
          return attempt(isRetry)
        })
        this.#outageDelayMs = INITIAL_DELAY_MS
        return result
      } catch (error) {
        const now = performance.now()
        let delayMs: number
        if (isOutage(error)) {
          // A registry that was down may be restarting, so the 404 responses before the outage confirm nothing.
          firstNotFoundTime = undefined
          if (now >= outageDeadline) {
            if (!isFailingFast) this.#lastTimeoutTime = now
            throw error
          }
          delayMs = Math.min(this.#scheduleNextAttempt(now), outageDeadline) - now
        } else if (isNotFound(error) && !isUnsupportedRoute(error) && notFoundTimeoutMs > 0) {
          firstNotFoundTime ??= now
          const deadline = firstNotFoundTime + notFoundTimeoutMs
          // Only a request that started after the deadline is conclusive.
          if (attemptTime >= deadline) throw error
          delayMs = Math.min(INITIAL_DELAY_MS + now - firstNotFoundTime, MAX_CONFIRMATION_DELAY_MS, deadline - now)
        } else throw error

        this.#metrics.recordFailure('hold', error)
        // An outage can last indefinitely, so its timer must not keep the process alive.
        if (!abortSignal.aborted) await waitForDelay(delayMs, firstNotFoundTime !== undefined, abortSignal)
        // An unconfirmed 404 must not be reported as the record's fault.
        if (abortSignal.aborted)
          throw new NetworkError('The consumer or the registry was closed while a record waited for its schema', {
            cause: error,
          })
      }
    }
  }

  /** Ends all pending retries. */
  abortRetries(): void {
    this.#closeController?.abort()
    this.#closeController = undefined
  }

  /** Returns the time at which all waiting loads make their next attempt. */
  #scheduleNextAttempt(now: number): number {
    if (now >= this.#nextAttemptTime) {
      this.#nextAttemptTime = now + this.#outageDelayMs * (0.75 + Math.random() / 2)
      this.#outageDelayMs = Math.min(this.#outageDelayMs * 2, MAX_OUTAGE_DELAY_MS)
    }
    return this.#nextAttemptTime
  }
}

/** Resolves after `delayMs`, or when `signal` aborts. */
function waitForDelay(delayMs: number, keepsProcessAlive: boolean, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const endWait = () => {
      clearTimeout(timer)
      signal.removeEventListener('abort', endWait)
      resolve()
    }
    const timer = setTimeout(endWait, Math.max(0, Math.ceil(delayMs)))
    if (!keepsProcessAlive) timer.unref()
    signal.addEventListener('abort', endWait)
  })
}
