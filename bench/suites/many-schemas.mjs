// Cells with many schemas, each of which handles few messages.

import { syncImplementation } from '../harness/implementation.mjs'
import { CLOCKS, median } from '../harness/timing.mjs'
import { verifyResults } from '../harness/verification.mjs'
import { convertInputs, STANDALONE_CODECS } from '../peers/bare.mjs'
import { createManyWorkloads } from '../workloads/edge-cases.mjs'
import { compareWithCodecs, createComparison, createFixture, createRegistry, OURS } from './setup.mjs'

export const COLD_MESSAGE_COUNT = 100

const createOurCodec = (registry, id) => ({
  name: OURS,
  encode: (value) => registry.encodeSync(id, value),
  decode: (frame) => registry.decodeSync(frame),
})

async function createFixtures(workloads) {
  const registry = await createRegistry()
  const all = []
  for (const [index, workload] of workloads.entries())
    all.push(await createFixture(workload, { registry, topic: `t${index}` }))
  return all
}

/** 200 schemas, a different one for each message. The peers look up their codec in a Map. */
export async function prepareInterleaved(format, direction) {
  const rounds = 5
  const all = await createFixtures(createManyWorkloads(format, 200, rounds))
  const messages = Array.from({ length: rounds }, (_, round) =>
    all.map(({ id, values, frames }) => ({ id, value: values[round], frame: frames[round] })),
  ).flat()
  const frames = messages.map(({ frame }) => frame)
  const peers = all[0].codecs.map(({ name }, index) => {
    const codecs = new Map(all.map(({ id, codecs }) => [id, codecs[index]]))
    const encode = ({ id, value }) => codecs.get(id).encode(value)
    return { name, encode, decode: (frame) => codecs.get(frame.readInt32BE(1)).decode(frame) }
  })
  const { registry } = all[0]
  const ours = {
    name: OURS,
    encode: ({ id, value }) => registry.encodeSync(id, value),
    decode: (frame) => registry.decodeSync(frame),
  }
  const inputs = direction === 'encode' ? messages : frames
  const implementations = [ours, ...peers].map((codec) => syncImplementation(codec.name, inputs, codec[direction]))
  return createComparison(
    { values: messages.map(({ value }) => value), frames, reference: peers[0] },
    direction,
    implementations,
  )
}

/**
 * Measures from a schema's text to its 100th message, including compilation. schemawire also fetches the text from the embedded
 * registry. A schema is new only once, which is why this cell does its own timing.
 */
export async function measureFirstMessages(format, direction, { clock, check }) {
  const now = CLOCKS[clock]
  const [first, ...rest] = createManyWorkloads(format, check ? 3 : 42, COLD_MESSAGE_COUNT)
  const fixture = await createFixture(first)
  await verifyResults({ format, ...compareWithCodecs(fixture, 'sync', direction) })

  const registry = await createRegistry()
  const ours = async (_, id) => {
    await registry.preload(id)
    return createOurCodec(registry, id)
  }
  const factories = [ours, ...STANDALONE_CODECS[format]]
  const samples = factories.map(() => [])
  for (const [index, { schema, values }] of rest.entries()) {
    const { id } = await fixture.registry.register({ type: format.toUpperCase(), schema }, { subject: `t${index}` })
    // Another registry writes the frames, and only when decoding is timed, so that V8 has seen none of the timed code.
    const inputs = direction === 'encode' ? values : await fixture.registry.encodeBatch(id, values)
    for (const [index, createCodec] of factories.entries()) {
      const start = now()
      const codec = await createCodec(schema, id)
      for (const input of inputs) codec[direction](input)
      samples[index].push((now() - start) / inputs.length)
    }
  }
  const names = [OURS, ...fixture.codecs.map(({ name }) => name)]
  return { timings: names.map((name, index) => ({ name, ns: median(samples[index]) })) }
}

/**
 * Measures the first messages of schemas that are loaded but unused, with a different schema for each message. The figure is the
 * mean time per message. The results are verified afterwards, because verification would warm the code.
 */
export async function measureColdSchemas(workloads, direction, { clock }) {
  const now = CLOCKS[clock]
  const registry = await createRegistry()
  const jobsBySchema = []
  for (const [index, { format, schema, values }] of workloads.entries()) {
    const { id } = await registry.register({ type: format.toUpperCase(), schema }, { subject: `t${index}-value` })
    await registry.preload(id)
    const peers = STANDALONE_CODECS[format].map((createCodec) => createCodec(schema, id))
    const writer = direction === 'decode' && STANDALONE_CODECS[format][0](schema, id)
    const frames = writer && convertInputs(writer, values).map((value) => writer.encode(value))
    jobsBySchema.push(
      [createOurCodec(registry, id), ...peers].map((codec) => ({
        name: codec.name,
        call: codec[direction],
        inputs: frames || convertInputs(codec, values),
      })),
    )
  }
  const timings = jobsBySchema[0].map(({ name }) => ({ name, ns: 0 }))
  for (let messageIndex = 0; messageIndex < COLD_MESSAGE_COUNT; messageIndex++) {
    // The codecs share their inputs, which the first of them loads into the CPU cache, so the order alternates.
    const entries = [...timings.entries()]
    for (const [codecIndex, timing] of messageIndex % 2 ? entries.toReversed() : entries) {
      const start = now()
      for (const jobs of jobsBySchema) jobs[codecIndex].call(jobs[codecIndex].inputs[messageIndex])
      timing.ns += (now() - start) / (COLD_MESSAGE_COUNT * workloads.length)
    }
  }
  for (const [index, workload] of workloads.entries()) {
    const fixture = await createFixture(workload, { registry, topic: `t${index}` })
    await verifyResults({ format: workload.format, ...compareWithCodecs(fixture, 'sync', direction) })
  }
  return { timings }
}
