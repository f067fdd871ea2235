import { startRegistry } from '../../registry/testing.js'
import { defineCommand } from '../command.js'
import { UsageError } from '../errors.js'
import { printLines } from '../output.js'

export const serve = defineCommand({
  summary: 'Run the embedded registry on 127.0.0.1, for development and tests',
  operands: { usage: '', min: 0, max: 0 },
  details:
    'Prints its URL once it listens. It keeps schemas in memory, and runs until it is interrupted.\nAn id is a hash of its schema, so the schema gets the same id after a restart.',
  options: { port: { short: 'p', value: 'N', help: 'the port, or 0 for a free one (default 8081)' } },
  async run(_, { port = '8081' }) {
    if (!/^\d+$/.test(port) || Number(port) > 65535) throw new UsageError('--port takes a number from 0 to 65535')
    const { url, close } = await startRegistry({ port: Number(port), stableIds: true })
    for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, close)
    await printLines([url])
  },
})
