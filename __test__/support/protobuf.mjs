import { randomUUID } from 'node:crypto'
import { ConfluentSchemaRegistry } from 'schemawire'
import { createIdFrame, createMockUrl } from './registries.mjs'

/** `.proto` text in proto3. */
export const proto3 = (body) => `syntax = "proto3";\n${body}`
/** `.proto` text in proto2. */
export const proto2 = (body) => `syntax = "proto2";\n${body}`
/** `.proto` text in the edition `year`. */
export const edition = (year, body) => `edition = "${year}";\n${body}`

/**
 * Registers `schema` in a new embedded registry. `encode` returns and `decode` takes the hex after the schema id.
 *
 * @param {string} schema
 * @param {{ files?: Record<string, string>, descriptor?: string }} [settings] the files that it may import, a base64
 * descriptor to register in its place, and the registry's options
 */
export async function loadProtobuf(
  schema,
  { files = {}, descriptor, subject: schemaSubject = 'test-value', ...options } = {},
) {
  const registry = new ConfluentSchemaRegistry({ url: createMockUrl(), ...options })
  const register = async (subject, text, registeredText = text) => {
    const references = []
    for (const [, name] of text.matchAll(/import\s+(?:public\s+)?"(.+?)"/g)) {
      if (files[name] === undefined) continue
      await register(name, files[name])
      references.push({ name, subject: name, version: 1 })
    }
    return registry.register({ type: 'PROTOBUF', schema: registeredText, references }, { subject })
  }
  const { id } = await register(schemaSubject, schema, descriptor)
  await registry.preload(id)
  const createFrame = (body) => Buffer.concat([createIdFrame(id), typeof body === 'string' ? fromHex(body) : body])
  return {
    registry,
    id,
    createFrame,
    encode: (value, messageType) => registry.encodeSync({ id, messageType }, value).toString('hex', 5),
    decode: (body) => registry.decodeSync(createFrame(body)),
  }
}

/** Returns the string-keyed properties of a decoded `message`, without its presence and unknown fields. */
export const getFieldValues = (message) => Object.fromEntries(Object.entries(message))

/** Decodes `hex`, ignoring the spaces that separate its fields. */
export const fromHex = (hex) => Buffer.from(hex.replaceAll(' ', ''), 'hex')

/** Removes the spaces from `hex`. */
export const toHex = (hex) => fromHex(hex).toString('hex')

/** Registers `schema` in the registry at `url`, and returns the base64 descriptor that the registry serves for it. */
export async function fetchDescriptor(url, schema, files) {
  const { id } = await loadProtobuf(schema, { url, files, subject: randomUUID() })
  return (await (await fetch(`${url}/schemas/ids/${id}?format=serialized`)).json()).schema
}
