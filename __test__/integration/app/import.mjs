import { ConfluentSchemaRegistry, SchemaValidationError } from 'schemawire'
import { startRegistry } from 'schemawire/testing'
import job from './job.cjs'

await job({ ConfluentSchemaRegistry, SchemaValidationError }, { startRegistry })
