// Runs one cell and reports to the parent. Separate processes isolate the type feedback and heap of each cell.

import { importWithBaseline } from './baseline.mjs'
import { runBenchmark } from './timing.mjs'
import { verifyResults } from './verification.mjs'

const { suite, index, settings } = JSON.parse(process.argv[2])
const suiteUrl = new URL(`../suites/${suite}/index.mjs`, import.meta.url).href
const cell = (await import(suiteUrl)).cells[index]

async function prepareBaseline() {
  const { cells } = await importWithBaseline(suiteUrl, settings.baseline)
  const comparison = await cells[index].prepare(settings)
  const implementations = comparison.implementations.slice(0, 1)
  await verifyResults({ format: cell.format, ...comparison, implementations })
  return implementations
}

async function measureCell() {
  // The baseline comes first, because Confluent's rule executors are global and serve the client that was created last.
  const baseline = settings.baseline ? await prepareBaseline() : []
  const comparison = await cell.prepare(settings)
  await verifyResults({ format: cell.format, ...comparison })
  const schedule = settings.check ? settings : { ...settings, ...comparison.schedule }
  const implementations = comparison.implementations.slice(0, settings.alone ? 1 : undefined)
  const timings = await runBenchmark([...implementations, ...baseline], schedule)
  const baselineNs = settings.baseline && timings.pop().ns
  return { timings, baselineNs, bytes: comparison.bytes }
}

const result = await (cell.measure ? cell.measure(settings) : measureCell())
// The peers keep idle connections open, which would hold the process for seconds.
process.send(result, () => process.exit())
