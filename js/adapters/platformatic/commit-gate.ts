import { promisify } from 'node:util'
import type { CommitCallback, CommitOptions, Consumer } from './client-events.js'

const gatesByConsumer = new WeakMap<Consumer, CommitGate>()

/** Intercepts the `commit` method of one consumer, and queues the calls while any of its streams holds the gate. */
export class CommitGate {
  readonly #commitOffsets: Consumer['commit']
  readonly #holders = new Set<object>()
  readonly #commits: [options: CommitOptions, callback: CommitCallback][] = []
  #permanentError: Error | undefined

  static getGate(consumer: Consumer): CommitGate {
    return gatesByConsumer.getOrInsertComputed(consumer, () => new CommitGate(consumer))
  }

  /** For offsets that are before every held record. */
  static commitWithoutHold(consumer: Consumer, options: CommitOptions): Promise<void> | undefined {
    const gate = gatesByConsumer.get(consumer)
    return gate === undefined ? consumer.commit(options) : gate.#commitOffsets(options)
  }

  private constructor(consumer: Consumer) {
    this.#commitOffsets = consumer.commit.bind(consumer)
    consumer.commit = (options, callback) => {
      if (this.#holders.size === 0 && this.#permanentError === undefined) return this.#commitOffsets(options, callback)
      if (callback === undefined) return promisify<CommitOptions>(consumer.commit)(options)
      if (this.#permanentError === undefined) this.#commits.push([options, callback])
      else callback(this.#permanentError)
    }
  }

  addHolder(holder: object): void {
    this.#holders.add(holder)
  }

  /** Sends the queued commits if `holder` is the last one. */
  removeHolder(holder: object): void {
    this.#holders.delete(holder)
    if (this.#holders.size > 0) return
    for (const [options, callback] of this.#commits.splice(0)) this.#commitOffsets(options, callback)
  }

  /** Fails every later commit of the consumer. */
  disableCommits(error: Error): void {
    this.#permanentError = error
  }

  /** Fails the queued commits, including those that their callbacks start. */
  rejectCommits(error: Error): void {
    for (let commit = this.#commits.shift(); commit !== undefined; commit = this.#commits.shift()) commit[1](error)
  }
}
