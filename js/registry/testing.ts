import { UserError } from '../common/errors.js'
import { checkMembers } from '../common/validation.js'
import { addon } from '../native/addon.js'

/** An embedded registry that is listening. */
export interface RunningRegistry extends AsyncDisposable {
  /** Its address on the loopback interface, such as `http://127.0.0.1:49152`. */
  url: string
  /** Closes the port and every connection, and discards the schemas. */
  close(): Promise<void>
}

/** Options of `startRegistry`. */
export interface StartRegistryOptions {
  /** Default: a free port. */
  port?: number
  /** Derives each id from a hash of its schema, for frames that outlive the registry. Default: ids count from 1. */
  stableIds?: boolean
}

/** Retains the listening servers. Otherwise the garbage collector would stop a server whose handle was dropped. */
const runningServers = new Set<object>()

/**
 * Starts an empty, Confluent-compatible registry over HTTP on 127.0.0.1, on a free port unless `port` names one.
 * Like any server, it keeps the process alive until it is closed.
 */
export async function startRegistry(options: StartRegistryOptions = {}): Promise<RunningRegistry> {
  checkMembers('options', options, ['port', 'stableIds'])
  const { port = 0, stableIds = false } = options
  if (!Number.isInteger(port) || port < 0 || port > 65535) throw new UserError('port must be from 0 to 65535')
  if (typeof stableIds !== 'boolean') throw new UserError('stableIds must be a boolean')

  const stopped = Promise.withResolvers<void>()
  try {
    const server = new addon.NativeRegistryServer(port, stableIds, () => stopped.resolve())
    runningServers.add(server)
    const close = () => {
      runningServers.delete(server)
      server.stop()
      return stopped.promise
    }
    return { url: `http://127.0.0.1:${server.port}`, close, [Symbol.asyncDispose]: close }
  } catch (error) {
    throw new UserError(`The registry cannot listen on port ${port}: ${(error as Error).message}`)
  }
}
