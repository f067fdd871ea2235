import assert from 'node:assert/strict'
import { once } from 'node:events'
import { test } from 'node:test'
import { setTimeout } from 'node:timers/promises'
import { Worker } from 'node:worker_threads'
import { runScript } from '../support/http.mjs'
import { parcels, TYPES } from '../support/recursive-schemas.mjs'

test('200 workers, four at a time, are terminated during native codec calls', async () => {
  const codecs = await Promise.all(TYPES.map((type) => parcels(type)))
  async function runRound(index) {
    const worker = new Worker(new URL('support/busy-worker.mjs', import.meta.url), { workerData: index })
    await once(worker, 'message')
    const { roundTrip, sample } = codecs[index % codecs.length]
    const [[exitCode]] = await Promise.all([
      once(worker, 'exit'),
      setTimeout(index % 11).then(() => worker.terminate()),
    ])
    assert.equal(exitCode, 1)
    assert.deepEqual(roundTrip(sample(`round ${index}`)), sample(`round ${index}`))
  }
  for (let first = 0; first < 200; first += 4) await Promise.all([0, 1, 2, 3].map((offset) => runRound(first + offset)))
})

test('a process that has used every format and the hooks exits without close', async () => {
  const script = `(async () => {
    const { parcels, TYPES } = await import('./__test__/support/recursive-schemas.mjs')
    const { produceRecords, consumeRecords } = await import('./__test__/support/hooks.mjs')
    globalThis.kept = await Promise.all(TYPES.map((type) => parcels(type, { autoRegister: false })))
    for (const { registry, sample } of kept) {
      const [{ value }] = await consumeRecords(registry, await produceRecords(registry, [{ topic: 'parcels', value: sample('a') }]))
      console.log(value.words[0])
    }
  })()`
  assert.equal(await runScript(script), 'a\na\na')
})
