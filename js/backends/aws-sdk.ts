import { NetworkError, SchemawireError, TimeoutError, UserError } from '../common/errors.js'
import type { Expectation } from '../common/validation.js'

/** A client of the AWS SDK for JavaScript v3. Declared here so that these types load without the SDK installed. */
export interface AwsClient {
  send(command: never, options?: never): unknown
}

/** The exception that an AWS service returned, as the `response` of a `UserError`. */
export interface AwsRefusal {
  /** The exception's name, such as `AccessDeniedException`. */
  name: string
  message: string
  requestId?: string
}

/** The result of a command's last attempt. */
export interface CommandResult {
  attempt: number
  status?: number
  error?: SchemawireError
}

interface SdkResult {
  $metadata?: { httpStatusCode?: number; requestId?: string; attempts?: number }
}

interface SdkError extends Error, SdkResult {
  code?: string
  $retryable?: object
}

interface Sender {
  send(command: object, options: { abortSignal: AbortSignal }): Promise<SdkResult>
}

const RETRIABLE_STATUSES = new Set([408, 425, 429, 500, 502, 503, 504])
const NOT_FOUND_NAMES = new Set(['EntityNotFoundException', 'ResourceNotFoundException'])

/** The names of transient exceptions. Most have status 400, so the status does not identify them. */
export const RETRIABLE_NAMES: ReadonlySet<string> = new Set([
  'ConcurrentModificationException',
  'ExpiredTokenException',
  'InternalException',
  'InternalFailure',
  'InternalServiceException',
  'OperationTimeoutException',
  'RequestLimitExceeded',
  'SchemaRegistryUnavailableException',
  'ServiceUnavailable',
  'ThrottlingException',
  'TooManyRequestsException',
])

/** The valid range of a `timeout` option. A longer timer would fire immediately. */
export const TIMEOUT: Expectation = [
  'a number of milliseconds from 0 to 2147483647',
  (value) => typeof value === 'number' && value >= 0 && value < 2 ** 31,
]

/** Checks the `client` option of a class that calls `service`, which is the SDK's id for it. */
export function checkClient(client: unknown, service: string): void {
  const { send, config } = (client ?? {}) as { send?: unknown; config?: { serviceId?: string } }
  if (typeof send !== 'function' || (config?.serviceId ?? service) !== service) {
    throw new UserError(`The option 'client' must be the AWS SDK's ${service}Client.`)
  }
}

/** The error for an optional peer that could not be loaded. */
export function createMissingSdkError(name: string, cause: unknown): UserError {
  return new UserError(`The package ${name} could not be loaded. Install it with "npm install ${name}".`, { cause })
}

/** Returns the name of the service's exception, if `error` wraps one. */
export function getExceptionName(error: unknown): string | undefined {
  return error instanceof UserError ? (error.response as AwsRefusal | undefined)?.name : undefined
}

/**
 * Sends one command, and rejects with this package's errors. The SDK signs and retries by its own configuration, but
 * by default it has no timeout, hence `timeout`. `action` is the prefix of an error message.
 */
export async function sendCommand<Output>(
  client: AwsClient,
  command: object,
  action: string,
  timeout: number,
  onEnd?: (end: CommandResult) => void,
): Promise<Output> {
  const abort = new AbortController()
  let timer: NodeJS.Timeout | undefined
  // The signal does not reach a credential provider or the delay between attempts, so the timer rejects as well.
  const expired = new Promise<never>((_, reject) => {
    if (timeout === 0) return
    timer = setTimeout(() => {
      reject(new TimeoutError(`${action} received no response within ${timeout} ms.`))
      abort.abort()
    }, timeout)
  })
  try {
    const output = await Promise.race([
      (client as unknown as Sender).send(command, { abortSignal: abort.signal }),
      expired,
    ])
    onEnd?.(toCommandResult(output))
    return output as Output
  } catch (thrown) {
    const error = thrown instanceof SchemawireError ? thrown : convertSdkError(thrown as SdkError, action)
    onEnd?.({ ...toCommandResult(thrown as SdkError), error })
    throw error
  } finally {
    clearTimeout(timer)
  }
}

function toCommandResult({ $metadata }: SdkResult): CommandResult {
  return { attempt: $metadata?.attempts ?? 1, status: $metadata?.httpStatusCode }
}

function convertSdkError(error: SdkError, action: string): SchemawireError {
  const { name } = error
  const status = error.$metadata?.httpStatusCode
  // The other lines of a signature error contain the session token, so neither they nor the error itself are passed on.
  const [message] = String(error.message).split('\n')
  if (status === undefined) {
    if (name === 'TimeoutError') return new TimeoutError(`${action} timed out: ${message}`)
    if (error.code !== undefined)
      return new NetworkError(`${action} failed: ${message || error.code}`, { cause: error })
    // Missing credentials or settings are not caused by the record, so a consumer must not skip it.
    return new UserError(`${action} could not be sent: ${message}`, { canRetry: true, cause: error })
  }
  if (status < 400) return new NetworkError(`${action} received a response that the AWS SDK could not parse.`)
  const response: AwsRefusal = { name, message, requestId: error.$metadata?.requestId }
  return new UserError(`${action} was refused with ${name}: ${message}`, {
    status: NOT_FOUND_NAMES.has(name) ? 404 : status,
    canRetry: RETRIABLE_NAMES.has(name) || RETRIABLE_STATUSES.has(status) || error.$retryable !== undefined,
    response,
  })
}
