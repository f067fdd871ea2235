// The JavaScript half of an Avro or Protobuf codec. A schema starts in the interpreter, which all schemas share and V8
// therefore optimizes early. Each direction switches to generated code once the schema's traffic can repay that code.

import * as records from '../common/records.js'
import type { NativeSchema } from '../native/addon.js'
import { generateFunction } from './generate-function.js'
import type { GeneratedCodec, ReadValue, WriteValue } from './generated-codec.js'
import { readValue } from './interpreter/read-value.js'
import { TypeTable } from './interpreter/type-table.js'
import { valueCounter } from './interpreter/value-counter.js'
import { writeValue } from './interpreter/write-value.js'
import { addIssue, ROOT_PATH } from './issues.js'
import { ConversionError, type CreateConverter } from './logical/converter.js'
import * as protobufEs from './protobuf-es.js'
import { convertGeneratedMessage } from './protobuf-generated.js'
import * as protobuf from './protobuf-messages.js'
import * as read from './read.js'
import { readProperty } from './read-property.js'
import { sharedTape } from './tape.js'
import { promotion } from './tuning.js'
import { replaceBranchWriters, writeUnion } from './unions.js'
import * as write from './write.js'

const tape = sharedTape
const counter = valueCounter

const runtime = {
  ...read,
  ...records,
  ...write,
  ...protobuf,
  ...protobufEs,
  convertGeneratedMessage,
  readProperty,
  tape,
  writeUnion,
  replaceBranchWriters,
  ConversionError,
}

/** The fixed cost of a message, and of a schema's generated code, as a number of fields. */
const OVERHEAD_FIELDS = 4
/** A message rarely uses all types of a larger schema, and V8 compiles only the functions that run. */
const MAX_COUNTED_FIELDS = 64

/**
 * After more than this many messages of other schemas, a writer's code is no longer in the processor's caches. Generated
 * code is then at most 25% faster than the interpreter, so the next message counts a quarter toward promotion.
 */
const MAX_REUSE_DISTANCE = 64
const DISTANT_WEIGHT_SHIFT = 2
/** A message with this many values runs its code often enough to count fully at any distance. */
const LARGE_MESSAGE_VALUES = 128
/** Numbers the messages that the interpreter writes, modulo the range of V8's small integers. */
const writeClock = { messageNumber: 0 }
const MESSAGE_NUMBER_MASK = 2 ** 30 - 1

/** The interpreter needs more stack for each level than generated code, so a larger `limits.depth` bypasses it. */
const MAX_INTERPRETED_DEPTH = 256

function markInterpreted<T extends ReadValue | WriteValue>(valueFunction: T): T {
  return Object.assign(valueFunction, { isInterpreted: true })
}

/** The tiers of one message type. */
class TieredType {
  private readonly table: TypeTable
  /** The factor of the promotion thresholds. */
  private readonly codeSize: number
  private generatedReader: ReadValue | undefined
  private generatedWriter: WriteValue | undefined

  constructor(
    private readonly getSchema: () => NativeSchema,
    private readonly messageTypeIndex: number,
    createConverter: CreateConverter,
    maxDepth: number,
  ) {
    this.table = new TypeTable(getSchema().buildTypeTable(messageTypeIndex), createConverter)
    this.codeSize =
      maxDepth > MAX_INTERPRETED_DEPTH ? 0 : Math.min(this.table.fieldCount, MAX_COUNTED_FIELDS) + OVERHEAD_FIELDS
  }

  createValueReader(onPromotion?: () => void): ReadValue {
    if (this.generatedReader !== undefined) return this.generatedReader
    const root = this.table.decodedRoot
    let remainingCount = promotion.readsPerField * this.codeSize
    return markInterpreted<ReadValue>((chunks, index) => {
      if (remainingCount > 0) {
        counter.count = OVERHEAD_FIELDS
        const value = readValue(root, chunks, index)
        remainingCount -= counter.count
        return value
      }
      this.generatedReader ??= this.compile<ReadValue>(this.getSchema().generateValueReader(this.messageTypeIndex))
      onPromotion?.()
      return this.generatedReader(chunks, index)
    })
  }

  createValueWriter(onPromotion?: () => void): WriteValue {
    if (this.generatedWriter !== undefined) return this.generatedWriter
    const { root } = this.table
    let remainingCount = promotion.writesPerField * this.codeSize
    let lastMessageNumber = 0
    return markInterpreted<WriteValue>((value, index, depth) => {
      if (remainingCount > 0) {
        const messageNumber = (writeClock.messageNumber + 1) & MESSAGE_NUMBER_MASK
        const isRecent = ((messageNumber - lastMessageNumber) & MESSAGE_NUMBER_MASK) <= MAX_REUSE_DISTANCE
        writeClock.messageNumber = lastMessageNumber = messageNumber
        counter.count = OVERHEAD_FIELDS
        const strings = writeValue(root, value, index, depth, tape.stringBuffer, undefined)
        const { count } = counter
        remainingCount -= isRecent || count >= LARGE_MESSAGE_VALUES ? count : (count >> DISTANT_WEIGHT_SHIFT) + 1
        if (strings !== false) tape.stringBuffer = strings
        return strings !== false
      }
      this.generatedWriter ??= this.generateWriter()
      onPromotion?.()
      return this.generatedWriter(value, index, depth)
    })
  }

  collectIssues(value: unknown, index: number, depth: number): void {
    try {
      writeValue(this.table.root, value, index, depth, '', ROOT_PATH)
    } catch (error) {
      const isStackOverflow = error instanceof RangeError && error.message.includes('call stack')
      if (!isStackOverflow || depth <= MAX_INTERPRETED_DEPTH) throw error
      addIssue(
        ROOT_PATH,
        'value',
        {},
        'has an invalid value, and is nested too deeply to report the path of that value',
      )
    }
  }

  private generateWriter(): WriteValue {
    const polymorphicIds = this.table.types.flatMap((type, id) => (type.isPolymorphic ? id : []))
    return this.compile(this.getSchema().generateValueWriter(this.messageTypeIndex, polymorphicIds))
  }

  private compile<T>(source: string): T {
    const { createConverter, types } = this.table
    return generateFunction(source, { runtime, createConverter, types })
  }
}

/** `getSchema` is called again at promotion, because the schema may have been disposed and recompiled by then. */
export function createTieredCodec(
  getSchema: () => NativeSchema,
  createConverter: CreateConverter,
  maxDepth: number,
): GeneratedCodec {
  const messageTypes: TieredType[] = []
  const getType = (index: number) =>
    (messageTypes[index] ??= new TieredType(getSchema, index, createConverter, maxDepth))
  return {
    createValueReader: (index, _plan, onPromotion) => getType(index).createValueReader(onPromotion),
    createValueWriter: (index, _plan, onPromotion) => getType(index).createValueWriter(onPromotion),
    createIssueCollector: (index) => (value, slot, depth) => getType(index).collectIssues(value, slot, depth),
  }
}
