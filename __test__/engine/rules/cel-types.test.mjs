// How CEL reads JSON numbers, decimals and timestamps, and where a guard ends.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import {
  asAvro,
  asJson,
  asProtobuf,
  assertConditionsHold,
  assertRuleError,
  createAvroRecord,
  createCondition,
  createFieldTransform,
  MEMBER_SCHEMAS,
  setUpRule,
} from '../../support/rule-schemas.mjs'

const NUMBER = { type: 'number' }

async function encodeWithRule(schema, rule, value, options) {
  const { encode, decode } = await setUpRule(schema, rule, options)
  return decode(await encode(value))
}

test('a JSON number is a double with or without a fraction, and a JSON integer is an int', async () => {
  const schema = asJson(
    {
      price: NUMBER,
      count: { type: 'integer' },
      text: { type: 'string' },
      lines: { type: 'array', items: { $ref: '#/definitions/line' } },
      rates: { additionalProperties: { oneOf: [NUMBER, { type: 'null' }] } },
    },
    { definitions: { line: { properties: { price: NUMBER, qty: { type: 'integer' } } } } },
  )
  const value = { price: 5, count: 5, text: 'abcdefg', lines: [{ price: 3, qty: 3 }], rates: { eur: 1 } }
  await assertConditionsHold(schema, value, [
    'message.price / 2 == 2.5 && message.count / 2 == 2 && (message.price + 2) / 2 == 3.5',
    "message['price'] / message.count == 1 && message.lines[0].price / 2 == 1.5",
    'message.lines.all(line, line.price / 2 == 1.5 && line.qty / 2 == 1)',
    'message.lines.filter(line, line.qty > 0).map(line, line.price)[0] / 2 == 1.5',
    'message.rates.eur / 2 == 0.5 && message.rates.all(key, message.rates[key] / 2 == 0.5)',
    "message.price % 2 == 1 && message.text.substring(message.price) == 'fg' && message.price in [5]",
    "string(message.price) == '5' && int(message.price) / 2 == 2 && math.greatest(message.price, 1) == 5",
  ])
  const rule = createFieldTransform("name == 'qty' ; message.price / 2 * 4")
  assert.equal((await encodeWithRule(schema, rule, value)).lines[0].qty, 6)
})

test('has of a field that a Protobuf message does not declare is an error', async () => {
  const encoding = encodeWithRule(MEMBER_SCHEMAS.Protobuf, createCondition('!has(message.nmae)'), { name: 'secret' })
  await assertRuleError(encoding, { message: /no such field: nmae/ })
})

test('a semicolon in a string literal or a comment does not end the guard', async () => {
  const member = { id: 'a;b', name: 'secret', age: 1 }
  const conditions = [
    "message.id != 'a;b'",
    `message.id == "a;b" ; message.id != 'a;b'`,
    String.raw`'\';' == "';" ; false`,
    String.raw`r'\' == '\\' ; false`,
    `'''it's;''' != '' ; false`,
    "// it's; a comment\nfalse",
  ]
  for (const expr of conditions)
    await assertRuleError(encodeWithRule(MEMBER_SCHEMAS.Avro, createCondition(expr), member), {
      message: /the condition is false/,
    })
})

test('the parameter cel.regex.engine=pcre makes matches test the whole string', async () => {
  const rule = createCondition("!message.id.matches('b')", { params: { 'cel.regex.engine': 'pcre' } })
  await encodeWithRule(MEMBER_SCHEMAS.Avro, rule, { id: 'abc', name: '', age: 1 })
})

const DECIMAL = { logicalType: 'decimal', precision: 8, scale: 2 }
const INVOICE_SCHEMA = asAvro(
  createAvroRecord('Invoice', {
    total: { type: 'bytes', ...DECIMAL },
    credit: { type: 'fixed', name: 'Credit', size: 8, ...DECIMAL },
    created: { type: 'long', logicalType: 'timestamp-millis' },
    due: { type: 'array', items: { type: 'long', logicalType: 'timestamp-micros' } },
  }),
)
const INVOICE = { total: Buffer.of(4, 210), credit: Buffer.alloc(8, 255), created: 1500, due: [-1, 2, 3, 4, 5] }

test('Avro decimals and timestamps have CEL types', async () => {
  await assertConditionsHold(INVOICE_SCHEMA, INVOICE, [
    "message.total == decimal('12.340') && string(message.credit) == '-0.01' && double(message.total) == 12.34",
    'decimals.gt(message.total, decimal(12)) && decimals.sign(message.credit) == -1',
    "message.created == timestamp('1970-01-01T00:00:01.5Z') && message.created < now",
    'message.due[0] == timestamp(-1, 6) && message.due.all(time, time < message.created)',
  ])
})

test('a decimal equals a number of the same value', async () => {
  await assertConditionsHold(INVOICE_SCHEMA, INVOICE, [
    'message.total == 12.34 && -0.01 == message.credit && message.total in [1, 12.34]',
    'message.total != 12.35 && message.total != 12 && message.total != 0.0 / 0.0 && message.total != null',
    "decimal('0.00') == 0 && !(decimal('7.0') != 7u) && decimal('9007199254740993') != 9007199254740992",
  ])
})

test('a transform writes decimals and timestamps', async () => {
  const applyRule = (rule) => encodeWithRule(INVOICE_SCHEMA, rule, INVOICE)
  const transformField = (expr) => applyRule(createFieldTransform(expr))
  assert.deepEqual((await transformField("name == 'total' ; decimals.round(value)")).total, Buffer.of(4, 176))
  assert.equal((await transformField("name == 'created' ; value + duration('1s')")).created, 2500)
  await assertRuleError(transformField("name == 'total' ; decimal('0.001')"), { message: /does not fit/ })
  assert.deepEqual((await transformField("name == 'total' ; 0.5")).total, Buffer.of(50))
  const expr = "{'total': message.credit, 'credit': decimal(-2), 'created': message.created, 'due': message.due}"
  const withString = createCondition(expr.replace('message.credit', "'1.25'"), { kind: 'TRANSFORM' })
  await assertRuleError(applyRule(withString), { message: /computed string/ })
  assert.deepEqual(await applyRule(createCondition(expr, { kind: 'TRANSFORM' })), {
    ...INVOICE,
    total: Buffer.of(255),
    credit: Buffer.from('ffffffffffffff38', 'hex'),
  })
})

test('a confluent.type.Decimal is a decimal', async () => {
  const schema = asProtobuf(
    'import "confluent/type/decimal.proto"; message Invoice { confluent.type.Decimal total = 1; }',
  )
  const rule = createCondition("{'total': decimals.add(message.total, decimal('0.005'))}", { kind: 'TRANSFORM' })
  const { total } = await encodeWithRule(schema, rule, { total: '12.34' }, { logicalTypes: true })
  assert.equal(total, '12.345')
})

test("the decimal functions give the results of Java's BigDecimal", async () => {
  const results = {
    'add(1.50, 1.5)': '3.00',
    'add(0.00, 1)': '1.00',
    'sub(1, 1.25)': '-0.25',
    'mul(1.0, 2.50)': '2.500',
    'div(1, 3)': `0.${'3'.repeat(38)}`,
    'div(-2, 3)': `-0.${'6'.repeat(37)}7`,
    'div(10.00, 4)': '2.50',
    'div(1, 8)': '0.125',
    'div(100, 0.1)': '1000',
    'mod(-7.5, 2)': '-1.5',
    'sqrt(2)': '1.4142135623730950488016887242096980786',
    'sqrt(6.25)': '2.5',
    'greatest(1.0, 1)': '1.0',
    'least(2, 1)': '1',
    'neg(1.10)': '-1.10',
    'abs(-1.10)': '1.10',
    'round(-2.5)': '-3',
    'trunc(-2.9)': '-2',
    'floor(-2.1)': '-3',
    'ceil(2.1)': '3',
  }
  await assertConditionsHold(asJson({}), {}, [
    ...Object.entries(results).map(
      ([call, result]) => `string(decimals.${call.replace(/-?[\d.]+/g, "decimal('$&')")}) == '${result}'`,
    ),
    "string(decimals.round(decimal(1250), -2)) == '1300' && string(decimals.trunc(decimal(1.5), 3)) == '1.5'",
    String.raw`decimal(b'\x04\xd2', 2) in [decimal(12.34)] && decimals.le(decimal(1), decimal(1u))`,
  ])
  for (const expr of ["decimal('secret')", "decimal('1e999999999')", 'decimals.div(decimal(1), decimal(0))'])
    await assertRuleError(encodeWithRule(asJson({}), createCondition(`${expr} == decimal(1)`), {}), {
      message: /invalid or out of range/,
    })
})

test('a JSON number that a transform copies has all of its digits', async () => {
  const rule = { name: 'copy', type: 'CEL', mode: 'WRITE', expr: "{'large': message.large, 'long': message.long}" }
  const { encode } = await setUpRule(asJson({ long: NUMBER }), rule)
  const value = { large: 10n ** 25n + 1n, long: JSON.rawJSON('1234567890.123456789012') }
  const text = (await encode(value)).subarray(5).toString()
  assert.equal(text, '{"large":10000000000000000000000001,"long":1234567890.123456789012}')
  await assertConditionsHold(asJson({ long: NUMBER }), value, [
    "decimals.eq(decimal(message.long), decimal('1234567890.123456789012'))",
    'message.long > 1234567890.1 && message.long < 1234567890.2',
  ])
})

test('a field transform that returns its value keeps a lone surrogate', async () => {
  const value = { text: 'a\ud800' }
  const schema = asJson({ text: { type: 'string' } })
  assert.deepEqual(await encodeWithRule(schema, createFieldTransform('value'), value), value)
})

test('JSON integers past 64 bits are compared with all of their digits', async () => {
  const value = { low: 10n ** 30n, high: 10n ** 30n + 1n, min: -(2n ** 63n), below: -(2n ** 63n) - 1n }
  await assertConditionsHold(asJson({}), value, [
    'message.low != message.high && message.low < message.high && message.high == message.high',
    'message.below < message.min && message.below < message.low && message.low > 1.5',
  ])
})

test("conversions and format tests give the results of Confluent's Java client", async () => {
  await assertConditionsHold(asAvro(createAvroRecord('Item', { price: 'double' })), { price: 2 }, [
    "string(message.price) == '2.0' && string(-0.0) == '-0.0' && string(1.0 / 0.0) == 'Infinity'",
    "string(1e7) == '1.0E7' && string(0.00012) == '1.2E-4'",
    "string(timestamp('2023-11-14T22:13:20.12Z')) == '2023-11-14T22:13:20.120Z'",
    "string(duration('-0.5s')) == '-0.500s' && string(duration('1000s')) == '1000s'",
    "duration('1.5s').getMilliseconds() == 500 && duration('-1.5s').getMilliseconds() == -500",
    "!'a@b'.isEmail() && 'é@c.com'.isEmail() && 'a@bücher.de'.isEmail() && 'bücher.de'.isHostname()",
    "!''.isUriRef()",
  ])
})
