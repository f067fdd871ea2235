import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { startRegistry } from 'schemawire/testing'
import { edition, fetchDescriptor, getFieldValues, loadProtobuf, proto2, proto3 } from '../../support/protobuf.mjs'

const MESSAGE = 'message M { int32 n = 1; }'
const withOption = (option) => proto3(`message M { int32 n = 1 [${option}]; }`)
const withMember = (member) => proto3(`message M { int32 n = 1; ${member} }`)

test('text that Wire or protoc accepts loads, also as a descriptor', async (t) => {
  const cases = [
    ['a BOM and CRLF', `\ufeffsyntax = "proto3";\r\n\r\n// A comment.\r\n${MESSAGE}\r\n`],
    ['no syntax statement', 'message M { optional int32 n = 1; }'],
    [
      'a package with a hyphen',
      proto3(`package my-server.public.orders; ${MESSAGE} message N { my-server.public.orders.M m = 1; }`),
    ],
    ['a package part that is a number', proto3(`package shop.2024; ${MESSAGE} message N { .shop.2024.M m = 1; }`)],
    ['whitespace and comments inside a name', proto3(`package a . b; ${MESSAGE} message N { . a/**/. b .M m = 1; }`)],
    ['a label directly before a qualified type', proto3(`${MESSAGE} message N { repeated.M m = 1; }`)],
    ['keywords as names', proto3(`${MESSAGE} message map { map message = 1; local enum = 2; } message local {}`)],
    ['adjacent strings', `syntax = 'pro' "to3"; ${MESSAGE}`],
    ['empty statements', proto3(`; message M { ; int32 n = 1;; }; enum E { ; A = 0; };`)],
    ['hexadecimal and octal numbers', proto3('message M { int32 n = 0x1; reserved 010, 09; }')],
    [
      "Confluent's options",
      proto3('import "confluent/meta.proto"; message M { int32 n = 1 [(confluent.field_meta) = { tags: ["PII"] }]; }'),
    ],
    [
      "Glue's options",
      proto3('import "metadata/metadata.proto"; message M { int32 n = 1 [(metadata.metadata_key) = "k"]; }'),
    ],
    [
      'undefined custom options',
      proto3('option (gogo.all) = true; message M { int32 n = 1 [(rules).int32.(gt) = 0]; }'),
    ],
    ['special floats in options', withOption('(floor) = -inf, (top) = 1e+5, (odd) = - 1.5e-3, (none) = nan')],
    ['a list as an option value', withOption('(labels) = ["a", "b",], (empty) = []')],
    [
      'text format in an option',
      withOption('(r) = { a <b: 1> c: [{ d: 1.5f }, {}]; [x.y] {} [type.googleapis.com/x.Y] {}, }'),
    ],
    ['an unknown escape in a string', withOption(String.raw`(pattern) = "^\d+\.\"$"`)],
    [
      'a custom option that is named like a built-in one',
      withOption('(default) = "x", (packed) = 3, (features).a = B'),
    ],
    [
      'options on an extension range',
      proto2('message M { optional int32 n = 1; extensions 500 [verification = UNVERIFIED]; }'),
    ],
    ['reserved numbers and names together', withMember('reserved 5, "old", 9 to max, "old-name";')],
    ['an empty oneof', withMember('oneof nothing {}')],
    [
      'a service',
      proto3(
        `${MESSAGE} service S { rpc Get (M) returns (stream M) { option (a).b = 1; }; rpc Put (.M) returns (M); }`,
      ),
    ],
    ['enums that share a value name', proto3(`${MESSAGE} enum A { UNKNOWN = 0; } enum B { UNKNOWN = 0; }`)],
    ['enum aliases without allow_alias', proto3(`${MESSAGE} enum A { X = 0; Y = 0; reserved -5 to -1; }`)],
    ['fields that differ only in case', proto3(`${MESSAGE} message N { int32 id = 1; int32 ID = 2; }`)],
    [
      'an option definition whose type has no reference',
      proto3(
        `import "google/protobuf/descriptor.proto"; import "x.proto"; ${MESSAGE} extend google.protobuf.FieldOptions { x.T t = 5000; }`,
      ),
    ],
    [
      'the visibility and option imports of edition 2024',
      edition(2024, `import option "o.proto"; export ${MESSAGE} local enum E { A = 0; reserved OLD; }`),
    ],
  ]
  const server = await startRegistry()
  t.after(server.close)
  for (const [title, schema] of cases) {
    await t.test(title, async () => {
      const descriptor = await fetchDescriptor(server.url, schema)
      for (const form of [schema, descriptor]) assert.deepEqual((await loadProtobuf(form)).decode('00 0805'), { n: 5 })
    })
  }
})

describe('declarations that only Wire accepts keep their meaning', () => {
  const cases = [
    ['field number 19000', proto3('message M { int32 n = 19000; }'), 'c0a30905', { n: 5 }],
    [
      'an unquoted bytes default',
      proto2('message M { optional bytes b = 2 [default = abc]; }'),
      '',
      { b: Buffer.from('abc') },
    ],
    ['a quoted number as a default', proto2('message M { optional int32 n = 2 [default = "7"]; }'), '', { n: 7 }],
    ['a default in proto3', proto3('message M { int32 n = 1 [default = 20]; }'), '', { n: 20 }],
    ['zero for a proto3 field with a default', proto3('message M { int32 n = 1 [default = 20]; }'), '0800', { n: 0 }],
    [
      'a field named like a synthetic oneof',
      proto3('message M { optional int32 a = 1; int32 _a = 2; }'),
      '1005',
      { a: null, _a: 5 },
    ],
    ['a field name with a hyphen', proto3('message M { int32 a-b = 1; }'), '0805', { 'a-b': 5 }],
  ]
  for (const [title, schema, body, expected] of cases) {
    test(title, async () => {
      const { encode, decode } = await loadProtobuf(schema)
      assert.deepEqual(getFieldValues(decode(`00${body}`)), expected)
      assert.equal(encode(decode(`00${body}`)), `00${body}`)
    })
  }
})

test('string escapes in a default', async () => {
  const literal = String.raw`"\a\n\x41\101\u00e9\ud83d\ude00\U0001F600\'\\" '"é'`
  const { decode } = await loadProtobuf(
    proto2(`message M { optional string s = 1 [default = ${literal}]; optional bytes b = 2 [default = ${literal}]; }`),
  )
  const expected = '\x07\nAAé😀😀\'\\"é'
  assert.deepEqual(getFieldValues(decode('00')), { s: expected, b: Buffer.from(expected) })
})

test('a type name resolves from the innermost scope outwards', async () => {
  const { decode } = await loadProtobuf(
    proto3(`package a.b;
      message M { message T { int32 inner = 1; } T near = 1; b.T far = 2; .a.b.T absolute = 3; }
      message T { int32 outer = 1; }`),
  )
  assert.deepEqual(decode('00 0a00 1200 1a00'), { near: { inner: 0 }, far: { outer: 0 }, absolute: { outer: 0 } })
})

test('two enums may declare the same value name', async () => {
  const schema = proto3('message M { B v = 1; } enum A { UNKNOWN = 0; } enum B { UNKNOWN = 0; }')
  assert.deepEqual((await loadProtobuf(schema, { enums: 'string' })).decode('00'), { v: 'UNKNOWN' })
})

test('a long chain of messages', async () => {
  const declarations = Array.from({ length: 5000 }, (_, index) => `message M${index} { M${index + 1} next = 1; }`)
  const { encode, decode } = await loadProtobuf(proto3(`${declarations.join('\n')} message M5000 {}`))
  assert.deepEqual(decode(encode({ next: {} })), { next: { next: null } })
})

describe('invalid schemas', () => {
  const cases = [
    ['a syntax error', proto3('message M {\n  int32 n 1;\n}'), /expected '=', found '1' at line 3, column 11/],
    ['an unterminated message', proto3('message M {'), /expected '}', found the end of the file/],
    ['an unterminated string', proto3('import "a.proto;'), /unterminated string at line 2, column 8/],
    ['an unterminated comment', proto3('/* message M {}'), /unterminated comment/],
    ['an undefined type', proto3('message M {\n  Missing n = 1;\n}'), /Missing.*line 3, column 3/],
    [
      'a type from an import with no reference',
      proto3('import "acme/money.proto"; message M { acme.Money m = 1; }'),
      /acme\/money\.proto/,
    ],
    ['a duplicate field number', withMember('int32 b = 1;'), /number 1 .*line 2/],
    ['a duplicate field name', withMember('string n = 2;'), /'n' is declared twice/],
    ['a duplicate message', proto3(`${MESSAGE} ${MESSAGE}`), /'M' is declared twice/],
    ['field number 0', withMember('int32 b = 0;'), /outside 1\.\.=536870911/],
    ['a field number over the maximum', withMember('int32 b = 536870912;'), /outside 1\.\.=536870911/],
    ['a proto2 field without a label', proto2(MESSAGE), /expected 'optional'/],
    ['a required field in proto3', withMember('required int32 b = 2;'), /'required'/],
    [
      'a default of another type',
      proto2('message M { optional uint32 n = 1 [default = -1]; }'),
      /default of the field 'n'/,
    ],
    ['an empty enum', proto3('enum E {} message M {}'), /no values/],
    ['a map with a float key', withMember('map<float, int32> m = 2;'), /map entry/],
    ['a map entry with no value', proto3('message M { option map_entry = true; string key = 1; }'), /map entry/],
    ['an unknown edition', edition(1999, MESSAGE), /unknown edition '1999'/],
    ['an unknown feature value', edition(2023, `option features.enum_type = AJAR; ${MESSAGE}`), /AJAR.*enum_type/],
    ['text that is neither .proto nor a descriptor', 'nonsense', /neither \.proto text nor/],
    ['a package name over the limit', proto3(`package ${'a.'.repeat(100_000)}a; message M {}`), /1024 bytes/],
    ['a message name over the limit', proto3(`message ${'M'.repeat(1025)} {}`), /1025 bytes, more than 1024/],
    ['an enum over the value limit', proto3(`enum E { ${'A = 0;'.repeat(65_537)} }`), /more than 65536 values/],
    ['messages over the nesting limit', proto3('message M {'.repeat(100_000)), /more than 64 levels/],
    ['an option value over the nesting limit', withOption(`(a) = ${'{ a '.repeat(100_000)}`), /more than 100 levels/],
    ['an option name over the nesting limit', withOption(`(a)${'.a'.repeat(100_000)} = 1`), /more than 100 levels/],
  ]
  for (const [title, schema, message] of cases) {
    test(title, () => assert.rejects(loadProtobuf(schema), { name: 'UserError', message }))
  }
})
