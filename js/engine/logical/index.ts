import { DecodeError } from '../../common/errors.js'
import type { SchemaId } from '../../common/schema.js'
import {
  ConversionError,
  type Converter,
  type CreateConverter,
  type LogicalTypeAttributes,
  type LogicalTypeCodec,
  type LogicalTypeDescription,
} from './converter.js'

/** Returns the converter factory of one schema. A converter in `customCodecs` overrides the built-in one. */
export function createConverterFactory(
  customCodecs: Map<string, LogicalTypeCodec>,
  schemaId: SchemaId | undefined,
): CreateConverter {
  return (description) => {
    const { name, attributes } = description
    const codec = attributes && customCodecs.get(name)
    const { decode, encode } = codec ? wrapCustomCodec(name, codec, attributes) : createBuiltInConverter(description)
    return {
      encode,
      decode(base) {
        try {
          return decode(base)
        } catch (cause) {
          const reason = codec ? 'its decode function threw' : (cause as Error).message
          throw new DecodeError(`Cannot convert a ${name}: ${reason}`, { schemaId, cause })
        }
      },
    }
  }
}

/** The converters are loaded lazily, because many programs have no schema with a logical type. */
function createBuiltInConverter(description: LogicalTypeDescription): Converter {
  return (require('./built-in.js') as typeof import('./built-in.js')).createBuiltInConverter(description)
}

function wrapCustomCodec(name: string, codec: LogicalTypeCodec, attributes: LogicalTypeAttributes): Converter {
  return {
    decode: (base) => codec.decode(base, attributes),
    encode(value) {
      try {
        return codec.encode(value as never, attributes)
      } catch (error) {
        // The error's message may contain the value.
        return new ConversionError(name, `its encode function threw ${Error.isError(error) ? error.name : 'an error'}`)
      }
    },
  }
}
