import assert from 'node:assert/strict'
import { createServer } from 'node:http'
import { test } from 'node:test'
import { field, logical, record } from '../support/avro.mjs'
import { createDirectory, createWorkspace, runCommand, successResult } from '../support/cli.mjs'

const createOrder = (fields) => record('shop.Order', { id: 'long', ...fields })
const createMoney = (fields) => record('shop.Money', { cents: 'long', ...fields })
const createProto = (type) =>
  `syntax = "proto3";\nimport "shared/id.proto";\nmessage Payment { Id id = 1; ${type} cents = 2; }`
const ID_PROTO = 'syntax = "proto3";\nmessage Id { string value = 1; }'
const createJsonSchema = (type) => ({ type: 'object', properties: { name: { type } } })

/** Returns a function that runs the command, without a registry, in a directory of `files`. */
function createOfflineRunner(t, files) {
  const cwd = createDirectory(t, files)
  return (args) => runCommand(args, { cwd })
}

const getStatuses = ({ stdout }) =>
  Object.fromEntries(JSON.parse(stdout).results.map(({ file, status }) => [file, status]))

test('offline: two files are compared at the given level', async (t) => {
  const run = createOfflineRunner(t, { 'old.avsc': createOrder({ note: 'string' }), 'new.avsc': createOrder() })
  assert.deepEqual(
    await run('check new.avsc --against old.avsc'),
    successResult('new.avsc is compatible with old.avsc\n'),
  )
  const { status, stdout } = await run('check new.avsc --against old.avsc --level FULL')
  assert.equal(status, 1)
  assert.match(stdout, /^new\.avsc is not compatible with old\.avsc\n {2}.*cannot be read with.*shop\.Order\.note/)
  assert.equal((await run('check new.avsc --against old.avsc --topic orders')).status, 2)
  assert.match((await run('check new.avsc --against absent')).stderr, /^absent: /)
})

test('offline: a file without a record name is found in an older directory by its path', async (t) => {
  const run = createOfflineRunner(t, {
    'old/id.avsc': '"long"',
    'old/keys/id.avsc': '"string"',
    'new/keys/id.avsc': '"long"',
  })
  assert.match((await run('check new/keys/id.avsc --against old')).stdout, /not compatible with old\/keys\/id\.avsc/)
})

test('offline: a subdirectory is compared with the same subdirectory of the other tree', async (t) => {
  const run = createOfflineRunner(t, {
    'old/id.avsc': '"long"',
    'old/keys/id.avsc': '"string"',
    'old/keys/removed.avsc': '"int"',
    'old/values/user.json': createJsonSchema('string'),
    'new/id.avsc': '"long"',
    'new/keys/id.avsc': '"long"',
    'new/values/user.json': createJsonSchema('integer'),
  })
  const keyStatuses = { 'new/keys/id.avsc': 'incompatible', 'old/keys/removed.avsc': 'deleted' }
  const cases = {
    'new/keys --against old': keyStatuses,
    'new/keys --against old/keys': keyStatuses,
    'new/keys new/values --against old': { ...keyStatuses, 'new/values/user.json': 'incompatible' },
    'new/keys new/values/user.json --against old': { ...keyStatuses, 'new/values/user.json': 'incompatible' },
    'new --against old/keys': { ...keyStatuses, 'new/id.avsc': 'new', 'new/values/user.json': 'new' },
  }
  for (const [args, expected] of Object.entries(cases)) {
    const result = await run(`check ${args} --json`)
    assert.deepEqual([result.status, getStatuses(result)], [1, expected], args)
  }
})

test('offline: a file that takes the record name of another file is compared with its own subject', async (t) => {
  const run = createOfflineRunner(t, {
    'old/orders-value.avsc': createOrder(),
    'old/payments-value.avsc': createMoney(),
    'old/user.json': { title: 'User', ...createJsonSchema('string') },
    'old/group.json': { title: 'Group', ...createJsonSchema('integer') },
    'new/orders-value.avsc': createMoney(),
    'new/user.json': { title: 'Group', ...createJsonSchema('integer') },
  })
  for (const name of ['orders-value.avsc', 'user.json']) {
    const { status, stdout } = await run(`check new/${name} --against old`)
    assert.equal(status, 1)
    assert.ok(stdout.startsWith(`new/${name} is not compatible with old/${name}`), stdout)
  }
})

test('offline: moved files of topics that share a record name are found by their file names', async (t) => {
  const run = createOfflineRunner(t, {
    'old/orders-value.avsc': createOrder(),
    'old/returns-value.avsc': createOrder(),
    'new/shop/orders-value.avsc': createOrder(),
    'new/shop/returns-value.avsc': createOrder({ reason: 'string' }),
  })
  assert.deepEqual(getStatuses(await run('check new --against old --json')), {
    'new/shop/orders-value.avsc': 'compatible',
    'new/shop/returns-value.avsc': 'incompatible',
  })
})

test('offline: a type that exists in several formats is compared with its own format', async (t) => {
  const createProtoOrder = (type) => `syntax = "proto3"; package shop; message Order { ${type} id = 1; }`
  const createTree = (name, type) => ({
    [`${name}/order.avsc`]: createOrder(),
    [`${name}/order.proto`]: createProtoOrder(type),
  })
  const files = { ...createTree('old', 'int64'), ...createTree('same', 'int64'), ...createTree('changed', 'string') }
  const run = createOfflineRunner(t, files)
  assert.deepEqual(await run('check same --against old'), successResult('2 compatible\n'))
  assert.match(
    (await run('check changed --against old')).stdout,
    /order\.proto is not compatible with old\/order\.proto/,
  )
})

test('offline: IDL types that contain each other are checked beside another root', async (t) => {
  const createProtocol = (extraField) =>
    `protocol P { record Other {} record Node { Link link; ${extraField} } record Link { Node? next; } }`
  const run = createOfflineRunner(t, { 'old/p.avdl': createProtocol(''), 'new/p.avdl': createProtocol('int added;') })
  const { status, stdout } = await run('check new --against old')
  assert.equal(status, 1)
  assert.match(stdout, /Node\.added/)
})

test('offline: a change of meaning in Protobuf is found by field number', async (t) => {
  const run = createOfflineRunner(t, {
    'old.proto': 'syntax = "proto3"; message M { int64 amount = 1; int32 a = 2; uint32 b = 3; }',
    'new.proto': 'syntax = "proto3"; message M { int32 cents = 1; int32 b = 2; uint32 a = 3; }',
  })
  assert.match(
    (await run('check new.proto --against old.proto')).stderr,
    /^(.*the field number .*\n){2}new\.proto: warning: at M\.cents, .*\n$/,
  )
})

test('offline: directories are searched recursively, in all formats', async (t) => {
  const createTree = (name, files) => Object.entries(files).map(([path, content]) => [`${name}/${path}`, content])
  const shared = {
    'orders/order.avsc': createOrder({ total: 'Money' }),
    'shared/id.proto': ID_PROTO,
    'package.json': { name: 'schemas', type: 'module' },
    'node_modules/broken.avsc': '{',
  }
  const run = createOfflineRunner(
    t,
    Object.fromEntries([
      ...createTree('old', {
        ...shared,
        'shared/money.avsc': createMoney(),
        'pay/payment.proto': createProto('int32'),
        'user.json': createJsonSchema('string'),
        'a.avsc': record('Moved', {}),
      }),
      ...createTree('new', {
        ...shared,
        'shared/money.avsc': createMoney({ currency: 'string' }),
        'pay/payment.proto': createProto('string'),
        'user.json': createJsonSchema('integer'),
        'b/c.avsc': record('Moved', {}),
        'added.avsc': record('Added', {}),
      }),
    ]),
  )
  const result = await run('check new --against old --json')
  assert.equal(result.status, 1, result.stderr)
  assert.deepEqual(getStatuses(result), {
    'new/added.avsc': 'new',
    'new/b/c.avsc': 'compatible',
    'new/orders/order.avsc': 'incompatible',
    'new/pay/payment.proto': 'incompatible',
    'new/shared/id.proto': 'compatible',
    'new/shared/money.avsc': 'incompatible',
    'new/user.json': 'incompatible',
  })
  const [{ path, against }] = JSON.parse(result.stdout).results[2].violations
  assert.deepEqual([path, against], ['shop.Money.currency', 'old/orders/order.avsc'])
  assert.match((await run('check new --against old')).stdout, /\n2 compatible, 4 incompatible, 1 new\n$/)
  assert.equal((await run('check new --against old --level NONE')).status, 0)
  assert.equal((await run('check new --against old --level NONE --require-subject')).status, 1)
})

test('offline: a transitive level checks every --against', async (t) => {
  const versions = [
    createOrder({ note: 'int' }),
    createOrder(),
    createOrder({ note: field('string', { default: '' }) }),
  ]
  const run = createOfflineRunner(
    t,
    Object.fromEntries(versions.map((schema, index) => [`v${index}/order.avsc`, schema])),
  )
  assert.equal((await run('check v2 --against v0 --against v1')).status, 0)
  const { status, stdout } = await run('check v2 --against v0 --against v1 --level BACKWARD_TRANSITIVE')
  assert.equal(status, 1)
  assert.match(stdout, /shop\.Order\.note.*\(v0\/order\.avsc\)/)
})

test('a change of meaning that the level allows is a warning', async (t) => {
  const createFields = (unit, scale, name) => ({
    at: ['null', logical('long', `timestamp-${unit}`)],
    price: logical('bytes', 'decimal', { precision: 9, scale }),
    seen: { type: 'long', 'connect.name': `io.debezium.time.${name}` },
  })
  const { run } = await createWorkspace(t, {
    'old.avsc': createOrder(createFields('millis', 2, 'Timestamp')),
    'new.avsc': createOrder(createFields('micros', -1, 'MicroTimestamp')),
  })
  await run('register old.avsc -t orders')
  for (const flags of ['--against old.avsc', '-t orders']) {
    const { status, stderr } = await run(`check new.avsc ${flags}`)
    assert.equal(status, 0, stderr)
    assert.match(stderr, /new\.avsc: warning: at shop\.Order\.at, timestamp-millis became timestamp-micros/)
    assert.match(stderr, /price, decimal\(9, 2\) became decimal\(9, -1\)/)
    assert.match(stderr, /seen, local-timestamp-millis became local-timestamp-micros/)
  }
})

test('renumbered Protobuf fields and enum values, and newly required JSON properties, are warnings', async (t) => {
  const createAccounts = (first, second) => `syntax = "proto3";
    message Transfer { string payer = ${first}; string payee = ${second}; State state = 3; }
    enum State { UNKNOWN = 0; PAID = ${first}; FAILED = ${second}; }`
  const user = { title: 'User', properties: { name: { type: 'string', default: '' } } }
  const run = createOfflineRunner(t, {
    'old/transfer.proto': createAccounts(1, 2),
    'new/transfer.proto': createAccounts(2, 1),
    'old/user.json': user,
    'new/user.json': { ...user, required: ['name'] },
    'old/state.avsc': { type: 'enum', name: 'State', symbols: ['PAID', 'FAILED'] },
    'new/state.avsc': { type: 'enum', name: 'State', symbols: ['FAILED', 'PAID'] },
  })
  const { isCompatible, results } = JSON.parse((await run('check new --against old --json')).stdout)
  assert.equal(isCompatible, true)
  assert.deepEqual(
    results.map(({ warnings }) => warnings.map(({ path }) => path)),
    [[], ['Transfer.payer', 'Transfer.payee', 'State.PAID', 'State.FAILED'], ['User.name']],
  )
})

test('online: a directory with an unregistered shared type is checked, and nothing is written', async (t) => {
  const { run, registry } = await createWorkspace(t, {
    'good/orders-value.avsc': createOrder({ total: field(['null', 'Money'], { default: null }) }),
    'good/shared/money.avsc': createMoney(),
    'bad/orders-value.avsc': createOrder({ total: 'Money' }),
    'bad/money.avsc': createMoney(),
    'other/refunds-value.avsc': record('Refund', {}),
  })
  await registry.register(createOrder(), { subject: 'orders-value' })
  const good = await run('check good --require-subject --json')
  assert.equal(good.status, 0, good.stderr)
  assert.deepEqual(getStatuses(good), { 'good/orders-value.avsc': 'compatible', 'good/shared/money.avsc': 'new' })
  const bad = await run('check bad')
  assert.equal(bad.status, 1)
  assert.match(bad.stdout, /orders-value\.avsc is not compatible with orders-value\n {2}.*shop\.Order\.total/)
  assert.equal((await run('check other')).status, 0)
  assert.match((await run('check other --require-subject')).stdout, /refunds-value does not exist/)
  assert.deepEqual(await registry.client.listSubjects(), ['orders-value'])
  assert.deepEqual(await registry.client.listVersions('orders-value'), [1])
})

test("online: a subject's transitive level applies to a local comparison, and --level overrides it", async (t) => {
  const { run, registry } = await createWorkspace(t, {
    'order.avsc': createOrder({ note: field(['null', 'Money'], { default: null }) }),
    'money.avsc': createMoney(),
  })
  for (const schema of [createOrder({ note: 'int' }), createOrder()]) await registry.register(schema, { subject: 'o' })
  assert.equal((await run('check order.avsc -s o')).status, 0)
  await registry.client.setConfig({ compatibility: 'BACKWARD_TRANSITIVE' }, 'o')
  assert.match((await run('check order.avsc -s o')).stdout, /not compatible.*\n.*note.*\(version 1\)/)
  assert.equal((await run('check order.avsc -s o --level BACKWARD')).status, 0)
})

test('online: an incompatible change of a referenced schema fails under its own subject', async (t) => {
  const { run, registry } = await createWorkspace(t, {
    'order.avsc': createOrder({ total: 'Money' }),
    'money.avsc': createMoney({ currency: 'string' }),
  })
  await registry.register(createMoney(), { subject: 'shop.Money' })
  const { status, stdout } = await run('check order.avsc -t orders')
  assert.equal(status, 1)
  assert.match(stdout, /money\.avsc is not compatible with shop\.Money/)
})

test('online: a reason is added when the registry gives only a field name', async (t) => {
  const { url, cwd, registry } = await createWorkspace(t, { 'order.avsc': createOrder({ total: 'int' }) })
  await registry.register(createOrder(), { subject: 'o' })
  const proxy = createServer(async (request, response) => {
    if (request.url.startsWith('/compatibility')) return response.end('{"is_compatible":false,"messages":["total"]}')
    const upstream = await fetch(url + request.url)
    response.writeHead(upstream.status).end(await upstream.text())
  })
  await new Promise((resolve) => proxy.listen(0, '127.0.0.1', resolve))
  t.after(() => proxy.close())
  const { stdout } = await runCommand(`check order.avsc -s o -u http://127.0.0.1:${proxy.address().port}`, { cwd })
  assert.match(stdout, /\n {2}total\n {2}.*shop\.Order\.total, the writer lacks this field/)
})

test('1,000 files with shared types are all checked', async (t) => {
  const files = ['old', 'new'].flatMap((tree) =>
    Array.from({ length: 1000 }, (_, index) => [
      `${tree}/d${index % 20}/t${index}.avsc`,
      record(
        `T${index}`,
        index < 10
          ? { id: 'long' }
          : { shared: `T${index % 10}`, ...(tree === 'new' && index === 999 && { added: 'int' }) },
      ),
    ]),
  )
  const { stdout } = await createOfflineRunner(t, Object.fromEntries(files))('check new --against old')
  assert.match(stdout, /^new\/d19\/t999\.avsc is not .*\n.*\n999 compatible, 1 incompatible\n$/)
})

test('every invalid file is reported, and the other files are still checked', async (t) => {
  const { run } = await createWorkspace(t, {
    'old/user.json': createJsonSchema('string'),
    'old/repaired.avsc': '{',
    'old/syntax.avsc': record('Syntax', {}),
    'new/user.json': createJsonSchema('integer'),
    'new/repaired.avsc': record('Repaired', {}),
    'new/syntax.avsc': '{\n"type": }',
    'new/empty.avdl': '',
    'new/utf16.json': Buffer.from('\ufeff{}', 'utf16le'),
    'new/shared/id.proto': 'syntax = "proto3";\nmessage Id { Absent value = 1; }',
    'new/payment.proto': createProto('int32'),
  })
  const invalidPaths = ['syntax.avsc', 'empty.avdl', 'utf16.json', 'shared/id.proto', 'payment.proto']
  const invalid = Object.fromEntries(invalidPaths.map((path) => [`new/${path}`, 'invalid']))
  const offline = await run('check new --against old --json')
  assert.deepEqual(getStatuses(offline), {
    ...invalid,
    'new/repaired.avsc': 'invalid',
    'new/user.json': 'incompatible',
  })
  const errors = Object.fromEntries(JSON.parse(offline.stdout).results.map(({ file, error }) => [file, error]))
  assert.match(errors['new/syntax.avsc'].location, /^new\/syntax\.avsc:2:/)
  assert.match(errors['new/payment.proto'].location, /^new\/shared\/id\.proto/)
  assert.match(errors['new/repaired.avsc'].location, /^old\/repaired\.avsc/)

  const online = await run('check new')
  assert.equal(online.status, 1)
  assert.equal(online.stderr.trimEnd().split('\n').length, 4)
  assert.match(online.stdout, /5 invalid, 2 new\n$/)
  assert.deepEqual(getStatuses(await run('check new/syntax.avsc --topic orders --json')), {
    'new/syntax.avsc': 'invalid',
  })
})

test('offline: a deleted file is reported, and fails with --forbid-deletion', async (t) => {
  const run = createOfflineRunner(t, {
    'old/a.avsc': createOrder(),
    'old/money.avsc': createMoney(),
    'new/b.avsc': createOrder(),
  })
  assert.deepEqual(
    await run('check new --against old'),
    successResult('old/money.avsc was deleted\n1 compatible, 1 deleted\n'),
  )
  assert.equal((await run('check new --against old --forbid-deletion')).status, 1)
  assert.equal((await run('check new/b.avsc --against old --forbid-deletion')).status, 0)
})

test("JSON Schemas are compared under --policy, or the subject's policy", async (t) => {
  const old = { type: 'object', properties: {} }
  const { run, registry } = await createWorkspace(t, { 'old.json': old, 'new.json': createJsonSchema('string') })
  assert.equal((await run('check new.json --against old.json')).status, 1)
  assert.equal((await run('check new.json --against old.json --policy LENIENT')).status, 0)
  await registry.register({ type: 'JSON', schema: old }, { subject: 's' })
  await registry.client.setConfig({ compatibilityPolicy: 'LENIENT' }, 's')
  assert.equal((await run('check new.json -s s --level FULL')).status, 0)
  assert.equal((await run('check new.json -s s --policy STRICT')).status, 1)
})
