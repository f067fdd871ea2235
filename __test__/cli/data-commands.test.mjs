import assert from 'node:assert/strict'
import { once } from 'node:events'
import { test } from 'node:test'
import { record } from '../support/avro.mjs'
import { createWorkspace, runCommand, startCommand, successResult, waitForFirstOutput } from '../support/cli.mjs'
import { createEncryptRule, createPayloadRule, registerContract, SECRET, SUBJECT } from '../support/contracts.mjs'

const joinLines = (...items) => items.map((item) => `${item}\n`).join('')
const toHexLines = (frames) => joinLines(...frames.map((frame) => frame?.toString('hex') ?? 'null'))

/** A workspace whose subject `s` holds `schema`. */
async function createWorkspaceWithSchema(t, schema, files) {
  const workspace = await createWorkspace(t, files)
  return { ...workspace, ...(await workspace.registry.register(schema, { subject: 's' })) }
}

/** Each value must print as its line, and each line must encode to its value's frame. */
async function assertRoundTrip(t, schema, pairs, { flags = [], messageType } = {}) {
  const { registry, id, run } = await createWorkspaceWithSchema(t, schema)
  const frames = toHexLines(
    await registry.encodeBatch(
      { id, messageType },
      pairs.map(([value]) => value),
    ),
  )
  const json = joinLines(...pairs.map(([, line]) => line))
  assert.deepEqual(await run(['decode', ...flags], frames), successResult(json))
  const message = messageType ? ['--message', messageType] : []
  assert.deepEqual(await run(['encode', '--subject', 's', ...message, ...flags], json), successResult(frames))
}

const reading = record('Reading', { n: 'int' })
const FIRST = '000000000102'

test('Avro numbers and bytes round-trip exactly', async (t) => {
  const schema = record('R', { n: 'long', x: { type: 'array', items: 'double' }, b: ['null', 'bytes'] })
  await assertRoundTrip(t, schema, [
    [{ n: -(2n ** 63n), x: [], b: null }, '{"n":-9223372036854775808,"x":[],"b":null}'],
    [{ n: 9007199254740993n, x: [0.1], b: Buffer.of(0, 255) }, '{"n":9007199254740993,"x":[0.1],"b":"AP8="}'],
    [
      { n: 0, x: [NaN, Infinity, -Infinity, -0], b: Buffer.of() },
      '{"n":0,"x":["NaN","Infinity","-Infinity","-0"],"b":""}',
    ],
    [{ n: 1, x: [1e18, 1e300], b: null }, '{"n":1,"x":[1000000000000000000,1e+300],"b":null}'],
    [null, 'null'],
  ])
})

test('a union keeps its branch, and is wrapped where JSON would be ambiguous', async (t) => {
  const map = { type: 'map', values: 'bytes' }
  await assertRoundTrip(t, record('R', { u: ['null', 'string', 'bytes', 'double', map], v: ['long', 'bytes'] }), [
    [{ u: 'NaN', v: 2n ** 60n }, '{"u":{"string":"NaN"},"v":1152921504606846976}'],
    [{ u: NaN, v: Buffer.of(1) }, '{"u":{"double":"NaN"},"v":"AQ=="}'],
    [{ u: Buffer.of(1), v: 1 }, '{"u":{"bytes":"AQ=="},"v":1}'],
    [{ u: { bytes: Buffer.of(1) }, v: 1 }, '{"u":{"map":{"bytes":"AQ=="}},"v":1}'],
    [{ u: null, v: 1 }, '{"u":null,"v":1}'],
  ])
  const tree = record('Tree', { b: 'bytes', next: ['null', 'Tree', record('Leaf', { x: 'float' })] })
  const value = { b: Buffer.of(1), next: { Tree: { b: Buffer.of(2), next: { Leaf: { x: NaN } } } } }
  await assertRoundTrip(t, tree, [[value, '{"b":"AQ==","next":{"Tree":{"b":"Ag==","next":{"Leaf":{"x":"NaN"}}}}}']])
})

test('logical types are text on request', async (t) => {
  const instant = { type: 'long', logicalType: 'timestamp-millis' }
  const total = { type: 'bytes', logicalType: 'decimal', precision: 6, scale: 2 }
  const time = '1970-01-01T00:00:01.000Z'
  const pairs = [
    [{ at: 1000, total: '-1.29', u: 1000 }, `{"at":"${time}","total":"-1.29","u":{"long":"${time}"}}`],
    [{ at: 1000, total: '0.00', u: time }, `{"at":"${time}","total":"0.00","u":{"string":"${time}"}}`],
  ]
  const schema = record('R', { at: instant, total, u: [instant, 'string'] })
  await assertRoundTrip(t, schema, pairs, { flags: ['--logical-types'] })
})

test('Protobuf values round-trip for any message type of a file', async (t) => {
  const schema = `syntax = "proto3"; message A { string raw_data = 1; }
    message B { enum E { X = 0; Y = 1; } bytes raw_data = 1; uint64 n = 2; map<string, double> m = 3; E e = 4; }`
  const value = { rawData: Buffer.of(1), n: 2n ** 64n - 1n, m: JSON.parse('{"__proto__":-0}'), e: 1 }
  const line = '{"raw_data":"AQ==","n":"18446744073709551615","m":{"__proto__":"-0"},"e":"Y"}'
  const flags = ['--keep-case', '--enums', 'string', '--int64', 'string']
  await assertRoundTrip(t, { type: 'PROTOBUF', schema }, [[value, line]], { flags, messageType: 'B' })
})

test('a JSON message is validated and keeps its exact digits', async (t) => {
  const { run } = await createWorkspaceWithSchema(t, { type: 'JSON', schema: { type: 'object', required: ['n'] } })
  const frame = (body) => toHexLines([Buffer.from(`\0\0\0\0\x01${body}`)])
  const line = '{"n":123456789012345678901234567890,"x":0.10000000000000000001}'
  assert.deepEqual(await run('encode --id 1', line), successResult(frame(line)))
  assert.deepEqual(
    await run('decode', frame(line) + frame('{\r\n "n": 1\n}')),
    successResult(joinLines(line, '{ "n": 1}')),
  )
  assert.match((await run('encode --id 1', '{}')).stderr, /^stdin:1: .*required property 'n'/)
  assert.match((await run('decode', frame('{}'))).stderr, /^stdin:1: .*required property 'n'/)
})

test('every frame representation round-trips across many reads', async (t) => {
  const { run, registry, id } = await createWorkspaceWithSchema(t, record('R', { s: 'string' }))
  const values = Array.from({ length: 3000 }, (_, n) =>
    n % 500 ? { s: 'é'.repeat(n === 7 ? 100_000 : n % 90) } : null,
  )
  const json = joinLines(...values.map((value) => JSON.stringify(value)))
  for (const framing of ['hex', 'base64', 'sized']) {
    const { bytes } = await run(['encode', '--id', '1', '--frames', framing], json)
    assert.deepEqual(await run(['decode', '--frames', framing], bytes), successResult(json))
  }
  const frame = await registry.encode(id, { s: '\n' })
  assert.deepEqual((await run('encode --id 1 -f raw', '{"s":"\\n"}')).bytes, frame)
  assert.deepEqual(await run('decode -f raw', frame), successResult('{"s":"\\n"}\n'))
  assert.match((await run('encode --id 1 -f raw', json)).stderr, /holds one frame/)
  assert.match(
    (await run('decode -f sized', Buffer.from('0000000900', 'hex'))).stderr,
    /frame 1: the input ends inside/,
  )
})

test('byte order marks, CRLF, blank lines and spaced hex are accepted, and UTF-16 is reported', async (t) => {
  const { run } = await createWorkspaceWithSchema(t, reading, {
    'a.jsonl': '\uFEFF{"n":1}\r\n\r\n  {"n": 1} \r\n\t\r\n',
    'b.jsonl': '\uFEFF{"n":1}',
    'a.hex': `\uFEFF${FIRST}\r\n\r\n 00 00 00 00 01 02\r\n0x${FIRST}`,
    'wide.jsonl': Buffer.from('\uFEFF{"n":1}\r\n', 'utf16le'),
  })
  assert.deepEqual(await run('encode --id 1 a.jsonl b.jsonl'), successResult(joinLines(FIRST, FIRST, FIRST)))
  assert.deepEqual(await run('decode a.hex'), successResult('{"n":1}\n'.repeat(3)))
  assert.equal((await run('encode --id 1 wide.jsonl')).stderr, 'wide.jsonl:1:1: the input is not UTF-8 text\n')
  assert.match((await run('encode --id 1', '{"n":1}\r{"n":1}\r')).stderr, /end in CR alone/)
})

test('an invalid line is reported after the preceding results, and --keep-going skips only that line', async (t) => {
  const { run } = await createWorkspaceWithSchema(t, reading, {
    'in.jsonl': joinLines('{"n":1}', '', '{"é":1,}', '{"n":"1"}', '{', '{"n":1}'),
    'in.hex': joinLines(FIRST, `${FIRST}z`, '0000000001', '000000000902', '07', FIRST),
  })
  const stopped = await run('encode --id 1 in.jsonl')
  assert.deepEqual([stopped.status, stopped.stdout], [1, joinLines(FIRST)])
  assert.match(stopped.stderr, /^in\.jsonl:3:8: .*\n$/)

  const encoded = await run('encode --id 1 -k in.jsonl')
  assert.deepEqual([encoded.status, encoded.stdout], [1, joinLines(FIRST, FIRST)])
  assert.match(encoded.stderr, /^in.jsonl:3:8: .*\nin.jsonl:4: .* n: .*int.*\nin.jsonl:5:2: .*on one line\n$/)

  const decoded = await run('decode -k in.hex')
  assert.deepEqual([decoded.status, decoded.stdout], [1, '{"n":1}\n{"n":1}\n'])
  assert.match(decoded.stderr, /^in.hex:2: .*not hex.*\nin.hex:3: .*\nin.hex:4: .*\nin.hex:5: .*magic byte 7.*\n$/)
})

test('decode streams each line, and exits with 0 when its output is closed', async (t) => {
  const child = startCommand(['decode'], await createWorkspaceWithSchema(t, reading))
  t.after(() => child.kill())
  child.stdin.write(joinLines(FIRST))
  assert.equal(String(await waitForFirstOutput(child)), '{"n":1}\n')
  child.stdout.destroy()
  await once(child.stdout, 'close')
  child.stdin.write(joinLines(FIRST))
  assert.deepEqual(await once(child, 'exit'), [0, null])
})

test('inspect explains frames with no registry, and decodes them with one', async (t) => {
  const offline = await runCommand('inspect', { input: joinLines(FIRST, `0305${'ab'.repeat(16)}78`, '7b7d') })
  assert.equal(offline.status, 1)
  assert.match(offline.stdout, /^stdin:1\n {2}size +6 bytes\n {2}frame +Confluent.*\n.*\n {2}schema +1\n {2}body +02\n/)
  assert.match(offline.stdout, /AWS Glue, compressed with zlib\n.*\n {2}schema +abababab-abab-/)
  assert.match(offline.stdout, /problem .*magic byte 123.*JSON with no frame/)

  const schema = 'syntax = "proto3"; package p; message A {} message B { int32 y = 1; }'
  const { run } = await createWorkspaceWithSchema(t, { type: 'PROTOBUF', schema })
  const online = await run('inspect', '000000000102020805')
  assert.equal(online.status, 0)
  assert.match(online.stdout, /format +PROTOBUF\n {2}type +p\.B\n {2}value +\{"y":5\}\n$/)
})

test('a decimal is a string of digits under every option, and is never rounded', async (t) => {
  const amount = { type: 'bytes', logicalType: 'decimal', precision: 38, scale: 18 }
  const whole = { type: 'fixed', name: 'Whole', size: 4, logicalType: 'decimal', precision: 6 }
  const schema = record('R', { d: ['null', amount], u: ['long', whole] })
  const line = '{"d":"1.000000000000000001","u":"1234"}'
  for (const flags of [[], ['--logical-types']]) {
    await assertRoundTrip(t, schema, [[{ d: '1.000000000000000001', u: { Whole: '1234' } }, line]], { flags })
    const { run } = await createWorkspaceWithSchema(t, schema)
    const encode = (d) => run(['encode', '-s', 's', ...flags], `{"d":${d},"u":1}`)
    assert.deepEqual(await encode('12.5000000000000000000'), await encode('"12.5"'))
    assert.match(
      (await encode('1.000000000000000001')).stderr,
      /:1: a decimal of more than 15 digits must be in quotes/,
    )
  }
})

test('the value of an optional may be wrapped', async (t) => {
  const { run } = await createWorkspaceWithSchema(t, record('R', { b: ['null', 'bytes'] }))
  assert.deepEqual(await run('encode -s s', '{"b":{"bytes":"AP8="}}'), successResult('0000000001020400ff\n'))
})

test('a large number in a Struct round-trips', async (t) => {
  const schema = 'syntax = "proto3"; import "google/protobuf/struct.proto"; message E { google.protobuf.Struct s = 1; }'
  const pairs = [[{ s: { fields: { n: { numberValue: 2 ** 60 } } } }, '{"s":{"n":1152921504606847000}}']]
  await assertRoundTrip(t, { type: 'PROTOBUF', schema }, pairs, { flags: ['--logical-types'] })
})

test("a JSON message's byte order mark is not printed", async (t) => {
  const { run } = await createWorkspaceWithSchema(t, { type: 'JSON', schema: {} })
  assert.deepEqual(await run('decode', '0000000001efbbbf7b7d\n'), successResult('{}\n'))
})

test('every valid line is written when standard error is closed', async (t) => {
  const workspace = await createWorkspaceWithSchema(t, reading, { 'mixed.hex': joinLines(FIRST, 'zz').repeat(5000) })
  const child = startCommand(['decode', '--keep-going', 'mixed.hex'], workspace)
  child.stderr.destroy()
  assert.equal((await child.stdout.toArray()).join(''), '{"n":1}\n'.repeat(5000))
})

test('a frame whose value is null does not become a tombstone', async (t) => {
  const toJsonFrame = (text) => `0000000001${Buffer.from(text).toString('hex')}`
  const [framedNull, escaped] = ['{"$framed":null}', '{"$framed":{"$framed":null}}']
  const rule = { name: 'accept', kind: 'CONDITION', type: 'CEL', mode: 'WRITEREAD', expr: 'true' }
  const avro = { type: 'AVRO', schema: '["null", {"type": "map", "values": "null"}]' }
  const avroPairs = [
    ['000000000100', framedNull],
    ['000000000102020e246672616d656400', escaped],
  ]
  const json = { type: 'JSON', schema: '{}' }
  const jsonPairs = [
    [toJsonFrame('null'), framedNull],
    [toJsonFrame(framedNull), escaped],
    [toJsonFrame('{"$framed":1}'), '{"$framed":1}'],
  ]
  for (const [schema, pairs] of [
    [{ type: 'AVRO', schema: '"null"' }, [['0000000001', framedNull]]],
    [avro, avroPairs],
    [json, jsonPairs],
    [{ ...json, ruleSet: { domainRules: [rule] } }, jsonPairs],
  ]) {
    const { run } = await createWorkspaceWithSchema(t, schema)
    const frames = joinLines('null', ...pairs.map(([frame]) => frame))
    const lines = joinLines('null', ...pairs.map(([, line]) => line))
    assert.deepEqual(await run(['decode'], frames), successResult(lines))
    assert.deepEqual(await run(['encode', '--subject', 's'], lines), successResult(frames))
  }
})

test('a framed null is an error for a schema that does not allow null', async (t) => {
  for (const schema of [
    reading,
    { type: 'JSON', schema: '{"type": "object"}' },
    { type: 'PROTOBUF', schema: 'syntax = "proto3"; message M { int32 n = 1; }' },
  ]) {
    const { run } = await createWorkspaceWithSchema(t, schema)
    const { stdout, stderr } = await run(['encode', '--subject', 's'], 'null\n{ "$framed": null }\n')
    assert.equal(stdout, 'null\n')
    assert.match(stderr, /:2: .*(null|object)/)
  }
})

test('a JSON message with rules keeps the digits of the numbers that no rule changes', async (t) => {
  const { url, env } = await createWorkspace(t)
  const properties = { ssn: { type: 'string', 'confluent:tags': ['PII'] }, rate: { type: 'number' } }
  const schema = {
    type: 'object',
    properties: { ...properties, salary: { type: 'number', 'confluent:tags': ['PAY'] } },
  }
  const maskRule = { name: 'mask', kind: 'TRANSFORM', type: 'CEL_FIELD', mode: 'READ', tags: ['PAY'], expr: '0.0' }
  await registerContract({ url, type: 'JSON', schema, rules: [createEncryptRule(), maskRule] })
  const run = (args, input) => runCommand(args, { input, env: { ...env, LOCAL_SECRET: SECRET } })
  const digits = '1234567.123456789012345678'
  const createLine = (salary) => `{"ssn":"078-05-1120","rate":${digits},"salary":${salary}}\n`
  const encoded = await run(`encode --subject ${SUBJECT} --frames raw`, createLine(digits))
  assert.ok(encoded.stdout.endsWith(`"rate":${digits},"salary":${digits}}`), encoded.stderr + encoded.stdout)
  assert.ok(!encoded.stdout.includes('078-05-1120'))
  assert.deepEqual(await run('decode --frames raw', encoded.bytes), successResult(createLine(0)))
})

for (const rule of [createEncryptRule(), createPayloadRule()]) {
  test(`decode keeps the digits of each JSON number under ${rule.type}`, async (t) => {
    const { url, env } = await createWorkspace(t)
    const properties = { ssn: { type: 'string', 'confluent:tags': ['PII'] }, n: { type: 'number' } }
    await registerContract({ url, type: 'JSON', schema: { type: 'object', properties }, rules: [rule] })
    const run = (args, input) => runCommand(args, { input, env: { ...env, LOCAL_SECRET: SECRET } })
    const numbers = ['12345678901234567891', '-9007199254740993', '0.12345678901234567891', '1']
    const lines = joinLines(...numbers.map((number) => `{"ssn":"078-05-1120","n":${number}}`))
    const encoded = await run(`encode --subject ${SUBJECT}`, lines)
    assert.deepEqual(await run('decode', encoded.stdout), successResult(lines))
  })
}

test('encode says that a string for bytes or a fixed is not base64', async (t) => {
  const fields = [
    { name: 'a', type: ['null', 'bytes'] },
    { name: 'b', type: { type: 'fixed', name: 'F', size: 1 } },
  ]
  const { run } = await createWorkspaceWithSchema(t, { type: 'record', name: 'R', fields })
  const { stderr } = await run('encode -s s', '{"a":"plain text!","b":"plain text!"}')
  assert.equal(stderr.match(/got a string that is not base64/g)?.length, 2, stderr)
})

test('encode accepts an integer past 2^53 where the JSON Schema type is number', async (t) => {
  const schema = { type: 'object', properties: { nanos: { type: 'number', minimum: 0 } } }
  const line = '{"nanos":1700000000123456789}'
  for (const rules of [[], [{ name: 'pass', kind: 'CONDITION', type: 'CEL', mode: 'WRITE', expr: 'true' }]]) {
    const { url, run } = await createWorkspace(t)
    await registerContract({ url, type: 'JSON', schema, rules })
    const { bytes, stderr } = await run(`encode -s ${SUBJECT} --frames raw`, line)
    assert.deepEqual([String(bytes.subarray(5)), stderr], [line, ''])
    assert.match((await run(`encode -s ${SUBJECT}`, '{"nanos":-1700000000123456789}')).stderr, /nanos: must be >= 0/)
  }
})

test('encode --int64 string writes a quoted JSON integer as an integer', async (t) => {
  const schema = { type: 'object', properties: { id: { type: 'integer' }, card: { type: 'string' } } }
  const { run } = await createWorkspaceWithSchema(t, { type: 'JSON', schema })
  const createLine = (id) => `{"id":${id},"card":"9007199254740995","rate":0.123456789012345678901}\n`
  const { stdout } = await run('encode -s s --int64 string', createLine('"9007199254740993"'))
  assert.deepEqual(await run('decode', stdout), successResult(createLine('9007199254740993')))
})
