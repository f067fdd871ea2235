import assert from 'node:assert/strict'
import { once } from 'node:events'
import { test } from 'node:test'
import { startApicurioV3 } from '../support/apicurio.mjs'
import { record } from '../support/avro.mjs'
import { createSdkEnvironment } from '../support/aws.mjs'
import {
  createDirectory,
  createWorkspace,
  runCommand,
  startCommand,
  successResult,
  waitForFirstOutput,
} from '../support/cli.mjs'
import { startGlue } from '../support/glue.mjs'
import { getUnusedUrl, sendResponse, startHttpServer } from '../support/http.mjs'
import { proto3 } from '../support/protobuf.mjs'

const order = record('shop.Order', { n: 'int' })

test('help, the version, and an invalid command line', async () => {
  assert.match((await runCommand('--help')).stdout, /decode .*serve .*USERNAME.*Exit codes/s)
  assert.match((await runCommand('encode -h')).stdout, /^Usage: schemawire encode .*--subject NAME/s)
  assert.match((await runCommand('--version')).stdout, /^\d+\.\d+\.\d+\n$/)
  const misuses = {
    decod: /no command 'decod'/,
    'decode --frames octal': /--frames takes hex, base64, raw, sized/,
    'decode --nope': /Unknown option '--nope'\nSee 'schemawire decode --help'/,
    decode: /--url or SCHEMA_REGISTRY_URL/,
    'encode -u mock://a': /--id, or with --subject/,
    register: /needs FILE/,
    'types order.txt': /^order\.txt: .*--type/,
  }
  for (const [args, message] of Object.entries(misuses)) {
    const { status, stdout, stderr } = await runCommand(args)
    assert.deepEqual([status, stdout], [2, ''], args)
    assert.match(stderr, message)
  }
})

test('register, subjects, get and ddl', async (t) => {
  const { run } = await createWorkspace(t, { 'order.avsc': order })
  assert.deepEqual(await run('register order.avsc --topic orders'), successResult('orders-value\t1\t1\n'))
  assert.deepEqual(await run('register order.avsc'), successResult('shop.Order\t1\t1\n'))
  assert.deepEqual(await run('subjects'), successResult('orders-value\nshop.Order\n'))
  assert.deepEqual(await run('subjects shop'), successResult('shop.Order\n'))
  assert.deepEqual(JSON.parse((await run('get orders-value')).stdout), JSON.parse((await run('get --id 1')).stdout))
  const { id, version, type, schema } = JSON.parse((await run('get orders-value --version 1 --json')).stdout)
  assert.deepEqual([id, version, type, JSON.parse(schema).fields], [1, 1, 'AVRO', order.fields])
  assert.equal((await run('get nothing')).status, 1)
  assert.match(
    (await run('ddl orders-value -b kafka:9092 --with a=b=c')).stdout,
    /`n` INT NOT NULL.*kafka:9092.*'a' = 'b=c'/s,
  )
})

test('ddl --signed-items includes an unsigned array', async (t) => {
  const { run } = await createWorkspace(t, { 'm.proto': proto3('message M { int32 n = 1; repeated uint32 ids = 2; }') })
  await run('register m.proto --subject m')
  assert.doesNotMatch((await run('ddl m --with format=protobuf')).stdout, /`ids`/)
  assert.match((await run('ddl m --with format=protobuf --signed-items')).stdout, /`ids` ARRAY<INT/)
})

test('the files that a schema uses are found, and registered before it', async (t) => {
  const { run, registry } = await createWorkspace(t, {
    'avro/order.avsc': record('shop.Order', { line: 'Line' }),
    'avro/line.avsc': record('shop.Line', { price: 'Money' }),
    'avro/broken.avsc': '{',
    'common/m.avsc': record('shop.Money', { cents: 'int' }),
    'protos/acme/trip.proto': proto3(
      'import "acme/geo.proto"; import "google/protobuf/any.proto"; message T { P p = 1; }',
    ),
    'protos/acme/geo.proto': proto3('message P { int32 x = 1; }'),
    'json/user.json': { properties: { home: { $ref: 'parts/address.json' } } },
    'json/parts/address.json': { properties: { zip: { $ref: 'zip.json' } } },
    'json/parts/zip.json': { type: 'string' },
  })
  const listRegisteredSubjects = async (args) => {
    const { stdout, stderr } = await run(args)
    assert.equal(stderr, '')
    return stdout.match(/^\S+/gm)
  }
  assert.deepEqual(await listRegisteredSubjects('register avro/order.avsc -I common -s o'), [
    'o',
    'shop.Line',
    'shop.Money',
  ])
  assert.deepEqual(await listRegisteredSubjects('register protos/acme/trip.proto -I protos'), [
    'acme/trip.proto',
    'acme/geo.proto',
  ])
  assert.deepEqual(await listRegisteredSubjects('register protos/acme/geo.proto protos/acme/trip.proto -s t'), [
    'acme/geo.proto',
    't',
  ])
  assert.deepEqual(await listRegisteredSubjects('register json/user.json'), [
    'user.json',
    'parts/address.json',
    'parts/zip.json',
  ])

  assert.deepEqual(await registry.validate({ subject: 'o' }, { line: { price: { cents: 1 } } }), [])
  assert.deepEqual(await registry.validate({ subject: 't' }, { p: { x: 1 } }), [])
  assert.equal((await registry.validate({ subject: 'user.json' }, { home: { zip: 1 } }))[0].instancePath, '/home/zip')
  assert.equal((await run('register json/user.json protos/acme/geo.proto -s both')).status, 2)
})

test('a byte order mark and other line endings create no new version', async (t) => {
  const text = proto3('// A point.\nmessage P { int32 x = 1; }')
  const { run } = await createWorkspace(t, {
    'a.proto': text,
    'c.proto': text.replaceAll('\n', '\r'),
    'b.proto': `\uFEFF${text.replaceAll('\n', '\r\n')}`,
  })
  for (const name of 'abc') assert.deepEqual(await run(`register ${name}.proto -s p`), successResult('p\t1\t1\n'))
})

test('a schema that breaks the specification gets a warning, and is registered', async (t) => {
  const { run } = await createWorkspace(t, { 'a.avsc': record('my-team.R', { n: 'int' }) })
  const { status, stdout, stderr } = await run('register a.avsc -s a')
  assert.deepEqual([status, stdout], [0, 'a\t1\t1\n'])
  assert.match(stderr, /^a\.avsc: warning: .*my-team/)
})

test('an invalid file is reported, with its line and column, and nothing is registered', async (t) => {
  const { run } = await createWorkspace(t, {
    'good.avsc': order,
    'bad.avsc': '\uFEFF{\r\n  "type": record\r\n}',
    'bad.json': '{\n"a" 1}',
    'bad.proto': proto3('message A { int32 a 1; }'),
    'user.proto': proto3('import "undefined.proto";'),
    'undefined.proto': proto3('message A { B b = 1; }'),
    'avro.json': order,
    'empty.proto': '\n',
    'wide.avsc': Buffer.from('\uFEFF"int"', 'utf16le'),
  })
  const expectedErrors = {
    'bad.avsc': /^bad\.avsc:2:11: /,
    'bad.json': /^bad\.json:2:5: /,
    'bad.proto': /^bad\.proto:2:21: expected '='/,
    'user.proto': /^undefined\.proto:2:13: the type 'B'/,
    'avro.json': /^avro\.json: .*--type avro/,
    'wide.avsc': /^wide\.avsc: the file is not UTF-8 text/,
    'empty.proto': /^empty\.proto: the file is empty/,
    'missing.avsc': /^missing\.avsc: there is no such file/,
  }
  for (const [file, message] of Object.entries(expectedErrors)) {
    const { status, stderr } = await run(['register', 'good.avsc', file])
    assert.equal(status, 1, file)
    assert.match(stderr, message)
  }
  assert.deepEqual(await run('subjects'), successResult(''))
})

test('check reports the reasons and the exit code, and registers nothing', async (t) => {
  const { run } = await createWorkspace(t, {
    'v1.avsc': order,
    'wider.avsc': record('shop.Order', { n: 'long' }),
    'more.avsc': record('shop.Order', { n: 'int', price: 'Money' }),
    'money.avsc': record('shop.Money', { cents: 'int' }),
  })
  assert.deepEqual(await run('check v1.avsc -s o'), successResult('v1.avsc would be the first version of o\n'))
  await run('register v1.avsc -s o')
  assert.deepEqual(await run('check wider.avsc -s o'), successResult('wider.avsc is compatible with o\n'))
  assert.equal((await run('check more.avsc -s o')).status, 1)
  assert.deepEqual(await run('subjects'), successResult('o\n'))
  await run('register money.avsc')
  const { status, stdout } = await run('check more.avsc -s o')
  assert.equal(status, 1)
  assert.match(stdout, /^more\.avsc is not compatible with o\n {2}.*price/)
})

test('credentials come from the environment and are never printed', async (t) => {
  const server = await startHttpServer(t, ({ headers }, response) =>
    headers.authorization === 'Bearer right' ? ['a'] : sendResponse(response, 401, { message: 'Unauthorized' }),
  )
  const subjects = (env) => runCommand(['subjects', '--url', server.url], { env })
  assert.deepEqual(
    await subjects({ SCHEMA_REGISTRY_TOKEN: 'right', SCHEMA_REGISTRY_USERNAME: '' }),
    successResult('a\n'),
  )
  const denied = await subjects({ SCHEMA_REGISTRY_USERNAME: 'me', SCHEMA_REGISTRY_PASSWORD: 'hunter2' })
  assert.equal(server.requests.at(-1).headers.authorization, `Basic ${btoa('me:hunter2')}`)
  assert.equal(denied.status, 3)
  assert.doesNotMatch(denied.stderr, /hunter2/)
  assert.match((await subjects({ SCHEMA_REGISTRY_USERNAME: 'me' })).stderr, /SCHEMA_REGISTRY_PASSWORD must be too/)
})

test('an unreachable registry is not reported as invalid messages', async (t) => {
  const input = '000000000102\n'.repeat(3)
  const { status, stderr } = await runCommand(['decode', '--keep-going', '--url', await getUnusedUrl(t)], { input })
  assert.equal(status, 3)
  assert.match(stderr, /^schemawire: [^\n]*\n$/)
})

test('the commands work with Apicurio and Glue', async (t) => {
  const cwd = createDirectory(t, { 'order.avsc': order })
  const [apicurio, glue] = [await startApicurioV3(t), await startGlue()]
  t.after(glue.close)
  const env = createSdkEnvironment(glue.url, cwd)
  for (const registry of [`--url ${apicurio.url}`, '--glue default-registry']) {
    const run = (args, input) => runCommand(`${args} ${registry}`, { cwd, env, input })
    assert.match((await run('register order.avsc -s orders')).stdout, /^orders\t1\t/)
    assert.deepEqual(await run('subjects'), successResult('orders\n'))
    assert.deepEqual(await run('decode', (await run('encode -s orders', '{"n":1}')).stdout), successResult('{"n":1}\n'))
  }
})

test('encode writes the id of an Apicurio 2 schema in the frame', async (t) => {
  const { url } = await startHttpServer(t, ({ path }) => {
    if (path.includes('search')) return { artifacts: [{ id: 'orders', type: 'AVRO' }], count: 1 }
    return path.at(-1) === 'references' ? [] : order
  })
  const run = (args, input) => runCommand(`${args} --url ${url}/apis/registry/v2`, { input })
  const encoded = await run('encode --id 7', '{"n":1}')
  assert.deepEqual(encoded, successResult('00000000000000000702\n'))
  assert.deepEqual(await run('decode', encoded.stdout), successResult('{"n":1}\n'))
})

test('serve prints its URL, refuses a port in use, and ends on a signal', async (t) => {
  const child = startCommand(['serve', '--port', '0'])
  t.after(() => child.kill())
  const url = String(await waitForFirstOutput(child)).trim()
  assert.deepEqual(await runCommand(['subjects', '--url', url]), successResult(''))
  assert.match((await runCommand(['serve', '--port', new URL(url).port])).stderr, /cannot listen on port/)
  child.kill('SIGTERM')
  assert.deepEqual(await once(child, 'exit'), process.platform === 'win32' ? [null, 'SIGTERM'] : [0, null])
})

test('after a restart of serve, an earlier frame decodes with its own schema or is an error', async (t) => {
  const createSchema = (name) => ({ type: 'record', name: 'Order', fields: [{ name, type: 'int' }] })
  const cwd = createDirectory(t, { 'cents.avsc': createSchema('cents'), 'count.avsc': createSchema('count') })
  async function startServe() {
    const child = startCommand(['serve', '--port', '0'])
    t.after(() => child.kill())
    const env = { SCHEMA_REGISTRY_URL: String(await waitForFirstOutput(child)).trim() }
    return (args, input) => runCommand(args, { cwd, env, input })
  }
  const runFirst = await startServe()
  await runFirst('register cents.avsc --topic orders')
  const frame = (await runFirst('encode --topic orders', '{"cents":5}')).stdout

  const runSecond = await startServe()
  await runSecond('register count.avsc --topic stock')
  const { status, stdout, stderr } = await runSecond('decode', frame)
  assert.deepEqual([status > 0, stdout], [true, ''])
  assert.match(stderr, /not found/)
  await runSecond('register cents.avsc --topic orders')
  assert.deepEqual(await runSecond('decode', frame), successResult('{"cents":5}\n'))
})

test('files of one name in two directories get different subjects', async (t) => {
  const user = (title) => ({ title, properties: { id: { $ref: 'types.json' } } })
  const { run, registry } = await createWorkspace(t, {
    'orders/order.json': user('Order'),
    'orders/types.json': { type: 'string' },
    'C#/user.json': user('User'),
    'C#/types.json': { type: 'integer' },
    'both.json': { anyOf: [{ $ref: 'orders/order.json' }, { $ref: 'more/user.json' }] },
    'more/user.json': user('User'),
    'more/types.json': { type: 'integer' },
    'x/events.proto': proto3('message X {}'),
    'y/events.proto': proto3('message Y {}'),
  })
  for (const files of ['orders/order.json C#/user.json', 'x/events.proto y/events.proto']) {
    assert.match((await run(`register ${files}`)).stderr, /would be versions of one subject/)
  }
  assert.match((await run('register both.json')).stderr, /'types.json' names two different schemas/)
  assert.deepEqual(await registry.client.listSubjects(), [])

  assert.equal((await run('register orders/order.json C#/user.json -I .')).status, 0)
  assert.deepEqual(await registry.validate({ subject: 'orders/order.json' }, { id: 'a' }), [])
  assert.deepEqual(await registry.validate({ subject: 'C#/user.json' }, { id: 1 }), [])
})

test('a file that cannot be read is named when a type is missing', async (t) => {
  const { run } = await createWorkspace(t, {
    'o.avsc': record('O', { m: 'Money' }),
    'money.avsc': '{"name": "Money",}',
  })
  assert.match((await run('register o.avsc')).stderr, /^money\.avsc:1:18: .*may define Money, which o\.avsc references/)
})

test('check finds the JSON files that register has registered', async (t) => {
  const { run } = await createWorkspace(t, {
    'a/o.json': { items: { $ref: 'n.json' } },
    'a/n.json': { type: 'integer' },
  })
  await run('register a/o.json -s o')
  assert.doesNotMatch((await run('check a/o.json -s o')).stderr, /register/)
})

test('a comma in the password of --url does not separate two URLs', async (t) => {
  const { url, requests } = await startHttpServer(t, () => ['orders-value'])
  const urls = `${await getUnusedUrl(t)}, ${url.replace('//', '//user:pass,word@')}`
  assert.deepEqual(await runCommand(['subjects', '--url', urls]), successResult('orders-value\n'))
  assert.equal(requests[0].headers.authorization, `Basic ${btoa('user:pass,word')}`)
})
