import { AsyncCache } from '../../common/async-cache.js'
import { UserError } from '../../common/errors.js'
import type { RuleOptions } from '../../common/rules.js'
import type { SerdeContext } from '../context.js'
import type { LoadedSchema } from '../loaded-schema.js'
import { getContextPrefix } from '../qualified-subject.js'
import { KeyRing, type KeyRingSettings } from './key-ring.js'
import { KeyError, KeySource, type KeySpec } from './key-source.js'
import { KmsClient } from './kms-client.js'

const MAX_LISTED_SUBJECTS = 5

/** The data keys of one registry object, by KEK, subject and algorithm. A key lives as long as a schema that uses it. */
export class KeyStore {
  readonly #serde: SerdeContext
  readonly #closeController = new AbortController()
  readonly #kms: KmsClient
  readonly #settings: KeyRingSettings
  readonly #rings = new Map<string, WeakRef<KeyRing>>()
  readonly #ringsBySchema = new WeakMap<LoadedSchema, Set<KeyRing>>()
  readonly #finalizer = new FinalizationRegistry<string>((id) => this.#rings.get(id)?.deref() ?? this.#rings.delete(id))
  readonly #soleSubjects = new WeakMap<LoadedSchema, string>()
  readonly #subjectLoads = new AsyncCache<string[]>({ maxSize: Infinity })

  constructor(serde: SerdeContext, options: RuleOptions) {
    const closeSignal = this.#closeController.signal
    this.#serde = serde
    this.#kms = new KmsClient(options, closeSignal)
    this.#settings = {
      ttlMs: serde.cacheTtlMs,
      notFoundTimeoutMs: serde.unknownIdTimeoutMs,
      closeSignal,
      onRefreshError: (error) => closeSignal.aborted || serde.metrics.recordFailure('refresh', error),
    }
  }

  getKeyRing(schema: LoadedSchema, subject: string, spec: KeySpec): KeyRing {
    const { dekRegistry } = this.#serde.source
    if (dekRegistry === undefined) throw new KeyError('this kind of registry does not store data keys')
    const id = JSON.stringify([subject, spec])
    let ring = this.#rings.get(id)?.deref()
    if (ring === undefined) {
      ring = new KeyRing(new KeySource(spec, subject, dekRegistry, this.#kms), this.#settings)
      this.#rings.set(id, new WeakRef(ring))
      this.#finalizer.register(ring, id)
    }
    this.#ringsBySchema.getOrInsertComputed(schema, () => new Set()).add(ring)
    return ring
  }

  /** Returns the result of `loadSoleSubject`, if it has succeeded. */
  getSoleSubject(schema: LoadedSchema): string | undefined {
    return this.#soleSubjects.get(schema)
  }

  /** Finds the subject whose keys apply to a schema that was named by its id alone. */
  async loadSoleSubject(schema: LoadedSchema): Promise<void> {
    const { id, registered } = schema
    const subjects = await this.#subjectLoads.load(`${registered.context} ${id}`, async () => {
      const versions = await this.#serde.source.listVersionsById(
        registered.id ?? id,
        getContextPrefix(registered.context),
      )
      return [...new Set(versions.map(({ subject }) => subject))]
    })
    if (subjects.length === 1) {
      this.#soleSubjects.set(schema, subjects[0])
      return
    }
    const names = subjects.length === 0 ? '' : ` (${subjects.slice(0, MAX_LISTED_SUBJECTS).join(', ')})`
    throw new UserError(
      `Schema ${id} has an encryption rule, whose keys belong to a subject, but it is registered under ` +
        `${subjects.length} subjects${names}. Pass a topic, or encode for a subject`,
    )
  }

  /** Zeroes every key, and aborts the calls to KMS providers. */
  close(): void {
    this.#closeController.abort(new UserError('The registry has been closed'))
    for (const ring of this.#rings.values()) ring.deref()?.clearKeys()
  }
}
