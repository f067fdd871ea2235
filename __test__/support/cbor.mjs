// As much of RFC 8949 as EventBridge's messages use, so that requests are not checked with the SDK's own codec.
const [UNSIGNED, BYTES, TEXT, ARRAY, MAP] = [0, 2, 3, 4, 5]
const INDEFINITE = 31
const BREAK = 0xff

/** Throws on anything else, null included, and on bytes left over. */
export function decodeCbor(bytes) {
  let offset = 0
  const take = (length) => {
    offset += length
    return bytes.subarray(offset - length, offset)
  }
  const repeat = (count, read) => {
    const items = []
    while (count === undefined ? bytes[offset] !== BREAK : items.length < count) items.push(read())
    if (count === undefined) offset++
    return items
  }
  const item = () => {
    const [initial] = take(1)
    const [major, info] = [initial >> 5, initial & 31]
    let argument = info === INDEFINITE ? undefined : info
    if (info >= 24 && info <= 26) argument = take(2 ** (info - 24)).readUIntBE(0, 2 ** (info - 24))
    if (major === UNSIGNED) return argument
    if (major === BYTES) return take(argument)
    if (major === TEXT) return take(argument).toString()
    if (major === ARRAY) return repeat(argument, item)
    if (major === MAP) return Object.fromEntries(repeat(argument, () => [item(), item()]))
    throw new Error(`unexpected CBOR byte ${initial} at ${offset - 1}`)
  }
  const value = item()
  if (offset !== bytes.length) throw new Error('bytes left over after the CBOR item')
  return value
}

/** Writes whole numbers, strings, arrays and objects, leaving out undefined members. */
export function encodeCbor(value) {
  const head = (major, argument) =>
    argument < 24 ? Buffer.of((major << 5) | argument) : Buffer.of((major << 5) | 25, argument >> 8, argument)
  if (typeof value === 'number') return head(UNSIGNED, value)
  if (typeof value === 'string') return Buffer.concat([head(TEXT, Buffer.byteLength(value)), Buffer.from(value)])
  if (Array.isArray(value)) return Buffer.concat([head(ARRAY, value.length), ...value.map(encodeCbor)])
  const entries = Object.entries(value).filter(([, member]) => member !== undefined)
  return Buffer.concat([head(MAP, entries.length), ...entries.flat().map(encodeCbor)])
}
