import { SchemawireError, UserError } from '../common/errors.js'
import { isAccessDenied } from '../common/not-found.js'

export const ExitCode = { Success: 0, BadInput: 1, Usage: 2, Registry: 3 } as const

/** An error in the user's input. `location` is a file path, optionally with a line and a column. */
export class InputError extends Error {
  constructor(
    message: string,
    readonly location?: string,
  ) {
    super(message)
  }
}

/** An error in the command line or the environment. */
export class UsageError extends InputError {}

/** Whether `error` comes from the registry or the connection, and not from the current message or schema. */
export function isRegistryError(error: unknown): boolean {
  if (!(error instanceof SchemawireError)) return false
  if (!(error instanceof UserError) || error.canRetry || isAccessDenied(error)) return true
  return error.status !== undefined && ![400, 404, 409, 422].includes(error.status)
}

const OPTION_ADVICE =
  /\b(strict|allowTrailingBytes|replaceInvalidUtf8|jsonValidateReceive|jsonDefaultDraft): '?([\w-]+)'?/g

/** JSON Lines has bytes as base64 strings, so the encoder receives only a string that is not valid base64. */
const STRING_FOR_BYTES = /(expected (?:bytes|\d+ bytes for [^\s,]+), got) string/g

/** Replaces each option that `message` recommends, such as `strict: false`, with the command's flag for it. */
function recommendFlags(message: string): string {
  return message.replace(OPTION_ADVICE, (_, name: string, value: string) => {
    const flag = name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)
    return value === 'true' ? `--${flag}` : value === 'false' ? `--no-${flag}` : `--${flag} ${value}`
  })
}

/** Converts `error` to an input error at `location`. Rethrows an error that the input did not cause. */
export function addErrorLocation(error: unknown, location: string): InputError {
  if (error instanceof InputError) return new InputError(error.message, location)
  if (error instanceof UserError && !isRegistryError(error))
    return new InputError(
      recommendFlags(error.message).replace(STRING_FOR_BYTES, '$1 a string that is not base64'),
      location,
    )
  throw error
}

/** Converts a file system error for `path` to an input error. */
export function createFileError(error: unknown, path: string): InputError {
  const { code, message } = error as NodeJS.ErrnoException
  const reasons: Record<string, string> = {
    ENOENT: 'there is no such file or directory',
    EISDIR: 'expected a file, got a directory',
    EACCES: 'permission denied',
  }
  return new InputError(reasons[code ?? ''] ?? message, path)
}

/** Prints `error` and returns its exit code. An unexpected error is rethrown, so that its stack trace is shown. */
export function reportError(error: unknown): number {
  if (!(error instanceof InputError || error instanceof SchemawireError)) throw error
  const hint = isAccessDenied(error) ? "\nCredentials come from the environment: see 'schemawire --help'." : ''
  process.stderr.write(`${(error instanceof InputError && error.location) || 'schemawire'}: ${error.message}${hint}\n`)
  if (error instanceof UsageError) return ExitCode.Usage
  return isRegistryError(error) ? ExitCode.Registry : ExitCode.BadInput
}
