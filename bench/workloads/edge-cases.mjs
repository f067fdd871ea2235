// Messages of unusual sizes and types.

import { FORMATS } from './index.mjs'
import { columns, count, id, instant, nested, orderFields, price, text } from './messages.mjs'
import { Random } from './random.mjs'
import { bytes, createWorkload, double, list, map, record, string } from './types.mjs'

const MEGABYTE = 1 << 20

const defineWorkload = (formats, type, size) => ({
  formats,
  create: (format) => createWorkload(type, format, size),
})

const defineStringWorkload = (...args) => ({ ...defineWorkload(...args), group: 'strings' })

/** Orders, in which `convertRecord` has replaced each record. */
function defineOrderWorkload(convertRecord) {
  const convertValue = (value) => {
    if (Array.isArray(value)) return value.map(convertValue)
    if (typeof value !== 'object' || value === null) return value
    return convertRecord(Object.fromEntries(Object.entries(value).map(([key, item]) => [key, convertValue(item)])))
  }
  const create = (format) => {
    const workload = createWorkload(nested, format)
    return { ...workload, values: workload.values.map(convertValue) }
  }
  return { formats: FORMATS, create }
}

const classesByKeys = new Map()

/** Returns an instance of a class whose constructor assigns the properties of `properties`. */
function createInstance(properties) {
  const keys = Object.keys(properties)
  const source = `return class { constructor(from) { ${keys.map((key) => `this.${key} = from.${key}`).join(';')} } }`
  return new (classesByKeys.getOrInsertComputed(String(keys), new Function(source)))(properties)
}

const ACCENTED_WORDS = 'le client a reçu sa commande déjà payée après une brève étape à la société de livraison'.split(
  ' ',
)

const createLongText = (length) => string((random) => ''.padEnd(length, `${random.words(500, 600)}. `))
const longBytes = bytes((random) => Buffer.alloc(MEGABYTE, random.bytes(4096)))

const paragraphs = string((random) => random.list(2, 2, () => random.words(8, 24, ACCENTED_WORDS)).join('\n'))
const computedDouble = double((random) => random.fraction() * 100)
const attachment = bytes((random) => random.bytes(random.integer(2000, 9000)))
const mostlyEmptyLists = Array.from({ length: 12 }, (_, index) => [
  `list${index}`,
  list(text(1, 1), 0, index % 4 ? 0 : 1),
])
const createChain = (depth) =>
  record(`Level${depth}`, { value: count(99), ...(depth > 1 && { next: createChain(depth - 1) }) })

/** A map keyed by ids. */
const byId = (type) => ({
  ...map(type),
  sample(random, format) {
    const table = {}
    for (let remaining = random.integer(5, 15); remaining > 0; remaining--)
      table[random.uuid()] = type.sample(random, format)
    return table
  },
})

/** An Avro union whose branches share a JavaScript type, so that values name their branch. */
const wrapped = (branches) => ({
  avro: (defined) => Object.values(branches).map((type) => type.avro(defined)),
  sample(random, format) {
    const [name, type] = random.pick(Object.entries(branches))
    return { [name]: type.sample(random, format) }
  },
})

const change = record('Change', {
  at: instant,
  amount: wrapped({ int: count(1000), double: price, string: text(1, 1) }),
  event: wrapped({
    Added: record('Added', { sku: text(1, 1), qty: count(9) }),
    Removed: record('Removed', { sku: text(1, 1), reason: text(2, 5) }),
    Paid: record('Paid', { payment: id, total: price }),
  }),
})

export const EDGE_CASE_WORKLOADS = {
  'string-1mb': defineStringWorkload(FORMATS, record('Page', { id, body: createLongText(MEGABYTE) }), 4),
  'string-200kb': defineStringWorkload(FORMATS, record('Page', { id, body: createLongText(200_000) }), 10),
  'accented-2kb': defineStringWorkload(FORMATS, record('Page', { id, body: text(280, 320, ACCENTED_WORDS) })),
  'root-string': defineStringWorkload(['avro', 'json'], id),
  'id-keys': defineStringWorkload(FORMATS, record('Stock', { id, counts: byId(count(1000)) }), 3000),
  'bytes-1mb': defineWorkload(['avro', 'protobuf'], record('Blob', { id, body: longBytes }), 4),
  'bytes-5kb': defineWorkload(['avro', 'protobuf'], record('Mail', { id, attachment })),
  'one-accent': defineWorkload(FORMATS, record('Order', { ...orderFields, note: string(() => 'café') })),
  'multiline-text': defineWorkload(FORMATS, record('Thread', { id, posts: list(paragraphs, 2, 5) })),
  'long-decimals': defineWorkload(FORMATS, record('Samples', { id, values: list(computedDouble, 40, 60) })),
  'empty-lists': defineWorkload(FORMATS, record('Filter', Object.fromEntries(mostlyEmptyLists))),
  'deep-records': defineWorkload(FORMATS, createChain(12)),
  'class-instances': defineOrderWorkload(createInstance),
  'null-prototypes': defineOrderWorkload((properties) => Object.assign(Object.create(null), properties)),
  'fields-1000': defineWorkload(FORMATS, record('Row', columns(1000)), 20),
  'wrapped-unions': defineWorkload(['avro'], record('Cart', { id, changes: list(change, 2, 6) })),
}

/** Creates `size` different schemas, each with some of an order's fields and some columns under names of its own. */
export function createManyWorkloads(format, size, messages) {
  const random = new Random(size)
  return Array.from({ length: size }, (_, index) => {
    const fields = random.shuffled(Object.entries({ ...orderFields, ...columns(12) })).slice(0, random.integer(8, 16))
    const type = record(`Event${index}`, Object.fromEntries(fields.map(([name, type]) => [`${name}Of${index}`, type])))
    return createWorkload(type, format, messages)
  })
}
