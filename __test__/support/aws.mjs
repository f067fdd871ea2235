import { once } from 'node:events'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'

export const REGION = 'us-east-1'
export const ACCOUNT = '123456789012'
export const CREDENTIALS = { accessKeyId: 'AKIDEXAMPLE', secretAccessKey: 'dummy-secret-key' }

/**
 * The configuration of an AWS SDK client that can reach `endpoint` and nothing else: no credential chain, no instance
 * metadata, and no host derived from an account. It makes one attempt, so that tests can count requests.
 */
export function createLoopbackConfig(endpoint, { maxAttempts = 1 } = {}) {
  if (new URL(endpoint).hostname !== '127.0.0.1') throw new Error(`${endpoint} is not on loopback`)
  return {
    endpoint,
    maxAttempts,
    region: REGION,
    credentials: { ...CREDENTIALS },
    defaultsMode: 'standard',
    accountIdEndpointMode: 'disabled',
    disableHostPrefix: true,
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
  }
}

/** The variables with which the SDK of a child process contacts only `endpoint`. `directory` has no AWS configuration. */
export function createSdkEnvironment(endpoint, directory) {
  return {
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: join(directory, 'none'),
    AWS_SHARED_CREDENTIALS_FILE: join(directory, 'none'),
    NODE_NO_WARNINGS: '1',
  }
}

/** Serves `handleRequest(request, body)`, which returns `{ status, headers, body }`, on a free loopback port. */
export async function serveLoopback(handleRequest) {
  const server = createServer(async (request, response) => {
    const { status = 200, headers, body } = await handleRequest(request, await buffer(request))
    response.writeHead(status, headers).end(body)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    async close() {
      server.close().closeAllConnections()
      await once(server, 'close')
    },
  }
}

/** Thrown by a fake service to respond with one of its exceptions. */
export class ServiceException extends Error {
  constructor(name, message = name, status = 400) {
    super(message)
    Object.assign(this, { name, status })
  }
}
