// The line `null` is a tombstone, so a frame whose value is null is written as `{"$framed":null}`. A value that has that
// form itself, at any depth of nesting, gets one more wrapper.

const WRAPPED_NULL = /^\s*(?:\{\s*"\$framed"\s*:\s*)*null[\s}]*$/
const WRAPPER = /^\s*\{\s*"\$framed"\s*:(.*)\}\s*$/s
const SPACE = 0x20
const DOLLAR = 0x24
const LOWERCASE_N = 0x6e
const OPEN_BRACE = 0x7b

function skipWhitespace(line: Buffer, offset: number): number {
  while (offset < line.length && line[offset] <= SPACE) offset++
  return offset
}

/** Whether `line` is `null` inside zero or more wrappers. The first bytes exclude most lines without a copy. */
function isWrappedNull(line: Buffer): boolean {
  const start = skipWhitespace(line, 0)
  const isCandidate =
    line[start] === OPEN_BRACE ? line[skipWhitespace(line, start + 1) + 1] === DOLLAR : line[start] === LOWERCASE_N
  return isCandidate && WRAPPED_NULL.test(line.toString())
}

/** Returns the line for the JSON text of a frame's value. `json` is null for the value null. */
export function wrapFramedNull(json: Buffer | null): Buffer {
  return json === null || isWrappedNull(json) ? Buffer.from(`{"$framed":${json}}`) : json
}

/** The inverse of `wrapFramedNull`. Returns `line` itself if it has no wrapper. */
export function unwrapFramedNull(line: Buffer): Buffer {
  const match = isWrappedNull(line) ? WRAPPER.exec(line.toString()) : null
  return match === null ? line : Buffer.from(match[1])
}
