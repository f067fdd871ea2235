// Decimals are strings of digits in JSON Lines under every option: "1234" would also be valid base64.

import type { LogicalTypeDescription } from '../../engine/logical/converter.js'
import { createDecimalConverter } from '../../engine/logical/decimal.js'
import { mayHaveInexactNumber } from '../../engine/logical/json-text.js'
import { InputError } from '../errors.js'
import type { Convert } from './json-form.js'

export interface DecimalStep {
  step: 'decimal'
  /** Set if the value options leave the decimal as bytes. */
  bytes: LogicalTypeDescription | null
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d[\d.]*(?:[eE][+-]?\d+)?)/g

export function decimalToJson({ bytes }: DecimalStep): Convert {
  const converter = bytes && createDecimalConverter(bytes)
  return (value) => (converter && Buffer.isBuffer(value) ? converter.decode(value as never) : value)
}

/** `getLine` returns the text that the value was parsed from. */
export function decimalFromJson({ bytes }: DecimalStep, getLine: () => Buffer): Convert {
  const converter = bytes && createDecimalConverter(bytes)
  return (value) => {
    if (typeof value === 'number' && findRoundedNumbers(getLine()).has(value)) {
      throw new InputError('a decimal of more than 15 digits must be in quotes, or it would be rounded')
    }
    const encoded = converter?.encode(value)
    return encoded instanceof Uint8Array ? Buffer.from(encoded) : value
  }
}

/** Whether `line` has a number that loses digits when it is parsed. An integer is parsed as a bigint, and loses none. */
export function hasRoundedNumber(line: Buffer): boolean {
  return listRoundedNumbers(line).some((text) => !/^-?\d+$/.test(text))
}

let cached = { line: Buffer.alloc(0) as Buffer, numbers: new Set<number>() }

/** Returns the doubles that result from the numbers in `line` that lose digits when they are parsed. */
function findRoundedNumbers(line: Buffer): Set<number> {
  if (line !== cached.line) cached = { line, numbers: new Set(listRoundedNumbers(line).map(Number)) }
  return cached.numbers
}

function listRoundedNumbers(line: Buffer): string[] {
  const text = line.toString('latin1')
  if (!mayHaveInexactNumber(text)) return []
  const numbers = [...text.matchAll(STRING_OR_NUMBER)].flatMap((match) => match[1] ?? [])
  const getSignificantDigits = (number: string) => number.replace(/e.*|\D/gi, '').replace(/^0+|(?<!0)0+$/g, '')
  return numbers.filter((number) => getSignificantDigits(number) !== getSignificantDigits(String(Number(number))))
}
