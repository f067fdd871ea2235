import type { DekRegistry } from '../../common/dek-registry.js'
import { isAccessDenied } from '../../common/not-found.js'
import type { RegisteredSchema } from '../../common/schema.js'
import { DEFAULT_CONTEXT, splitRegistryUrl, splitSubject } from '../../serde/qualified-subject.js'
import { parseConnectionOptions } from '../http/connection.js'
import type { ConnectionOptions } from '../http/options.js'
import { RestSource, type SourceSettings } from '../http/rest-source.js'
import { RegistryClient } from './client.js'

/** The source for a registry with Confluent's REST API. Its groups are contexts, and the default context is `.`. */
export class ConfluentSource extends RestSource {
  readonly client: RegistryClient
  readonly dekRegistry: DekRegistry
  readonly context: string

  constructor(options: ConnectionOptions, settings: SourceSettings) {
    const connection = parseConnectionOptions(options)
    const { context } = splitRegistryUrl(connection.urls[0])
    super(connection, settings, { confluent: { context } })
    this.context = context
    this.client = this.dekRegistry = new RegistryClient(this.native)
  }

  getSchemaByMetadata(subject: string, properties: Record<string, string>): Promise<RegisteredSchema> {
    return this.native.runOperation('getSchemaByMetadata', { subject, properties })
  }

  getAssociatedSubject(topic: string, isKey: boolean): Promise<string | undefined> {
    return this.client.getAssociatedSubject(topic, { isKey })
  }

  /** For an account that may not list contexts, these are the contexts of the subjects that it may read. */
  async listGroups(): Promise<string[]> {
    try {
      return await this.client.listContexts()
    } catch (error) {
      if (!isAccessDenied(error)) throw error
      const subjects = await this.client.listSubjects({ prefix: ':*:' })
      return [
        ...new Set([DEFAULT_CONTEXT, ...subjects.map((subject) => splitSubject(subject).context ?? DEFAULT_CONTEXT)]),
      ]
    }
  }

  listSubjects(context: string): Promise<string[]> {
    return this.native.runRead('listSubjectsInContext', { context })
  }
}
