// A cell for objects that are keyed by ids, in which no message and no id occurs twice.

import { randomUUID } from 'node:crypto'
import { CLOCKS, median } from '../../harness/timing.mjs'
import { verifyResults } from '../../harness/verification.mjs'
import { EDGE_CASE_WORKLOADS } from '../../workloads/edge-cases.mjs'
import { compareWithCodecs, createFixture } from '../setup.mjs'

const UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g
const MESSAGES_PER_ROUND = 300
/** A round is far shorter than in other cells. */
const ROUND_FACTOR = 5

/** Each function returns a copy of an input with new ids. A frame's ids are not yet property keys in this process. */
const RENEW_IDS = {
  encode({ id, counts }) {
    const table = {}
    for (const count of Object.values(counts)) table[randomUUID()] = count
    return { id, counts: table }
  },
  decode: (frame) =>
    Buffer.from(
      frame.toString('latin1').replaceAll(UUID, () => randomUUID()),
      'latin1',
    ),
}

/** V8 caches the hidden classes of a pool of messages, so this cell creates the inputs of each round and does its own timing. */
export async function measureNewIdKeys(format, direction, { clock, warmupRounds, rounds }) {
  const now = CLOCKS[clock]
  const workload = EDGE_CASE_WORKLOADS['id-keys'].create(format)
  const fixture = await createFixture({ ...workload, values: workload.values.slice(0, MESSAGES_PER_ROUND) })
  const comparison = compareWithCodecs(fixture, 'sync', direction)
  await verifyResults({ format, ...comparison })
  const runners = comparison.implementations.map((implementation) => ({ ...implementation, samples: [] }))
  for (let round = -warmupRounds * ROUND_FACTOR; round < rounds * ROUND_FACTOR; round++) {
    for (const { inputs, call, samples } of round % 2 ? runners.toReversed() : runners) {
      const newInputs = inputs.map(RENEW_IDS[direction])
      const start = now()
      for (const input of newInputs) call(input)
      if (round >= 0) samples.push((now() - start) / inputs.length)
    }
  }
  return { timings: runners.map(({ name, samples }) => ({ name, ns: median(samples) })) }
}
