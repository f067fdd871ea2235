/** How many requests one call sends to a registry at a time. */
const MAX_CONCURRENT_REQUESTS = 8

/** Like `Promise.all(items.map(convert))`, with a bounded number of pending calls. No call starts after a failure. */
export async function mapConcurrently<Item, Result>(
  items: readonly Item[],
  convert: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const results = new Array<Result>(items.length)
  let nextIndex = 0
  const runWorker = async () => {
    try {
      for (let index = nextIndex++; index < items.length; index = nextIndex++)
        results[index] = await convert(items[index], index)
    } finally {
      nextIndex = items.length
    }
  }
  await Promise.all(Array.from({ length: Math.min(MAX_CONCURRENT_REQUESTS, items.length) }, runWorker))
  return results
}

/** Bounds the number of pending tasks. The others start in the order in which they were added. */
export class ConcurrencyLimiter {
  #freeCount: number
  /** Each function starts one delayed task. A Set is a queue with a fast shift. */
  readonly #queue = new Set<() => void>()

  constructor(maxPendingCount: number) {
    this.#freeCount = maxPendingCount
  }

  async runTask<Result>(task: () => Promise<Result>): Promise<Result> {
    if (this.#freeCount > 0) this.#freeCount--
    else await new Promise<void>((resolve) => this.#queue.add(resolve))
    try {
      return await task()
    } finally {
      const [startNext] = this.#queue
      if (this.#queue.delete(startNext)) startNext()
      else this.#freeCount++
    }
  }
}
