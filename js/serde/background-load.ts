import { REFRESH_RETRY_DELAY_MS } from '../common/async-cache.js'
import type { Metrics } from './metrics.js'

/** Loads what a synchronous call lacks, for the later calls. */
export class BackgroundLoad {
  #nextAttemptTime = 0

  /** Calls `load`, unless an earlier call is pending or has recently failed. A failure is published on `metrics`. */
  startIfIdle(load: () => Promise<void>, metrics: Metrics): void {
    if (performance.now() < this.#nextAttemptTime) return
    this.#nextAttemptTime = Number.POSITIVE_INFINITY
    load().then(
      () => {
        this.#nextAttemptTime = 0
      },
      (error) => {
        this.#nextAttemptTime = performance.now() + REFRESH_RETRY_DELAY_MS
        metrics.recordFailure('refresh', error)
      },
    )
  }
}
