import { AsyncCache, REFRESH_RETRY_DELAY_MS } from '../../common/async-cache.js'
import { mapConcurrently } from '../../common/concurrency.js'
import type { Dek, Kek } from '../../common/dek-registry.js'
import { addon, type NativeCipher } from '../../native/addon.js'
import { KeyError, type KeySource } from './key-source.js'

const DAY_MS = 86_400_000
const FIRST_VERSION = 1
const MAX_REMEMBERED_FAILURES = 1000
/** Without this interval, each record of a deleted key would make its own request. */
const VERIFICATION_INTERVAL_MS = 1000

export interface KeyRingSettings {
  /** How long a loaded key is used before the registry is asked whether it still exists. */
  ttlMs: number
  /** How long a reader treats a 404 for a plausible version as replication lag. */
  notFoundTimeoutMs: number
  closeSignal: AbortSignal
  onRefreshError(error: unknown): void
}

/** The loaded versions of one data key. The key material is in `cipher`, in native memory, and nowhere else. */
export class KeyRing {
  readonly cipher: NativeCipher
  readonly isRotating: boolean
  readonly #source: KeySource
  readonly #settings: KeyRingSettings
  /** Merges concurrent loads, and caches nothing. */
  readonly #loads = new AsyncCache<unknown>({ maxSize: Infinity })
  /** The wrapped form of each loaded version, which shows whether a version was deleted and created again. */
  readonly #wrappedKeys = new Map<number, string | undefined>()
  /** Why each version last failed to load. `cipher` holds a reason only for a few seconds. */
  readonly #failures = new Map<number | undefined, string>()
  /** The time of the first 404 for each plausible version. */
  readonly #notFoundTimes = new Map<number, number>()
  #writeVersion: number | undefined
  #expiresAt = Infinity
  /** The local time of the last creation. By the registry's timestamp alone, a fast clock would rotate continuously. */
  #lastCreation: { version: number; time: number } | undefined
  #hasRotationFailed = false
  #refreshAt = Infinity
  #nextBackgroundVerificationAt = 0
  #verifiedUntil = 0

  constructor(source: KeySource, settings: KeyRingSettings) {
    this.#source = source
    this.#settings = settings
    this.isRotating = source.spec.expiryDays > 0
    this.cipher = new addon.NativeCipher(source.spec.algorithm, this.isRotating)
  }

  /** A caller that can wait does not get an expired key, unless its rotation has already failed. */
  canEncrypt(canWait: boolean): boolean {
    if (this.#writeVersion === undefined) return false
    const now = Date.now()
    if (canWait && now >= this.#expiresAt && !this.#hasRotationFailed) return false
    if (now >= this.#refreshAt) void this.#refreshKeys()
    return true
  }

  /** Whether any version is loaded. A ciphertext can still need another version, or a key that has replaced this one. */
  canDecrypt(): boolean {
    if (Date.now() >= this.#refreshAt) void this.#refreshKeys()
    return this.#wrappedKeys.size > 0
  }

  /** Whether a ciphertext that does not decrypt may belong to a key that has replaced a loaded one of its version. */
  mayBeReplaced(): boolean {
    return this.#wrappedKeys.size > 0 && performance.now() >= this.#verifiedUntil
  }

  /** Drops or replaces the loaded versions that were deleted in the registry. It never creates a key. */
  async verifyKeys(): Promise<void> {
    await this.#loads.load('verify', async () => {
      await this.#reloadVersions([...this.#wrappedKeys.keys()])
      this.markVerified()
      return true
    })
  }

  markVerified(): void {
    this.#verifiedUntil = performance.now() + VERIFICATION_INTERVAL_MS
  }

  /** Starts `verifyKeys` after a failed decryption, for a caller that cannot wait. */
  verifyInBackground(): void {
    const now = performance.now()
    if (now < this.#nextBackgroundVerificationAt || !this.mayBeReplaced()) return
    this.#nextBackgroundVerificationAt = now + REFRESH_RETRY_DELAY_MS
    this.verifyKeys().catch(this.#settings.onRefreshError)
  }

  /** Loads the key for encryption, and creates it if it does not exist or has expired. */
  async loadWriteKey(): Promise<void> {
    await this.#loads.load('write', async () => {
      try {
        await this.#selectWriteKey()
      } catch (error) {
        if (this.#writeVersion === undefined) throw error
        // As in Confluent's clients, the previous key stays in use until a new one can be stored.
        this.#hasRotationFailed = true
        this.#refreshAt = Date.now() + REFRESH_RETRY_DELAY_MS
        this.#settings.onRefreshError(error)
      }
      return true
    })
  }

  /** Loads `version` for decryption. If the registry confirms that it does not exist, decryption with it fails. */
  async loadReadKey(version: number): Promise<void> {
    await this.#loads.load(String(version), async () => {
      const dek = await this.#source.findDek(version, true)
      if (dek !== undefined) await this.#insertKey(dek)
      else {
        const reason = `the registry has no ${this.#source.describeKey(version)}`
        if (await this.#mayBeLagging(version)) throw new KeyError(reason, true)
        this.markFailed(version, reason)
      }
      return true
    })
  }

  /** Loads every stored version for decryption. */
  async loadAllReadKeys(): Promise<void> {
    const latest = await this.#source.findDek(this.isRotating ? 'latest' : FIRST_VERSION, true)
    if (latest === undefined) return
    await this.#insertKey(latest)
    const olderVersions = Array.from({ length: latest.version - FIRST_VERSION }, (_, index) => FIRST_VERSION + index)
    await this.#reloadVersions(olderVersions.filter((version) => !this.#wrappedKeys.has(version)))
  }

  /**
   * For a few seconds, decryption with `version` fails with `reason` and runs the rule's `onFailure` action.
   * With no `version`, `restoreFailure` applies `reason` to every version that is not loaded.
   */
  markFailed(version: number | undefined, reason: string): void {
    if (version === undefined) {
      this.#failures.set(undefined, reason)
      return
    }
    if (this.#wrappedKeys.has(version)) return
    if (this.#failures.size >= MAX_REMEMBERED_FAILURES) this.#failures.clear()
    this.#failures.set(version, reason)
    this.cipher.insertFailure(version, reason)
    setTimeout(() => this.#wrappedKeys.has(version) || this.cipher.removeKey(version), REFRESH_RETRY_DELAY_MS).unref()
  }

  /** Repeats the last `markFailed` of `version`, for a caller that cannot wait for another attempt. */
  restoreFailure(version: number): boolean {
    const reason = this.#failures.get(version) ?? this.#failures.get(undefined)
    if (reason !== undefined) this.markFailed(version, reason)
    return reason !== undefined
  }

  /** Zeroes every loaded key. */
  clearKeys(): void {
    this.cipher.clear()
    this.#wrappedKeys.clear()
    this.#writeVersion = undefined
    this.#refreshAt = Infinity
  }

  async #selectWriteKey(): Promise<void> {
    const source = this.#source
    let dek = await source.findDek(this.isRotating ? 'latest' : FIRST_VERSION, false)
    // Readers could not decrypt with a key that has been deleted or replaced, so that key is no fallback.
    if (dek === undefined || (!this.#isLoaded(dek) && dek.version <= (this.#writeVersion ?? 0)))
      this.#setWriteKey(undefined)
    if (dek !== undefined && !this.#isLoaded(dek)) await this.#insertKey(dek, await source.getOrCreateKek())
    if (dek !== undefined) this.#setWriteKey(dek)
    if (dek !== undefined && Date.now() < this.#expiresAt) return

    const kek = await source.getOrCreateKek()
    // A soft-deleted key keeps its version number.
    const latest = this.isRotating ? await source.findDek('latest', true) : undefined
    const isUsable = latest !== undefined && !latest.deleted && Date.now() < this.#getExpiry(latest)
    const version = Math.max(latest?.version ?? 0, dek?.version ?? 0) + 1
    dek = isUsable ? latest : await source.createDek(kek, version, () => this.cipher.generateKeyMaterial())
    if (!isUsable) this.#lastCreation = { version, time: Date.now() }
    await this.#insertKey(dek, kek)
    this.#setWriteKey(dek)
  }

  #setWriteKey(dek: Dek | undefined): void {
    this.#writeVersion = dek?.version
    this.cipher.setWriteVersion(dek?.version)
    this.#expiresAt = dek === undefined ? Infinity : this.#getExpiry(dek)
    const now = Date.now()
    if (now < this.#expiresAt) this.#hasRotationFailed = false
    this.#refreshAt = Math.min(now + this.#settings.ttlMs, Math.max(this.#expiresAt, now + REFRESH_RETRY_DELAY_MS))
  }

  #getExpiry({ ts, version }: Dek): number {
    if (!this.isRotating || ts === undefined) return Infinity
    const createdAt = version === this.#lastCreation?.version ? Math.max(ts, this.#lastCreation.time) : ts
    return createdAt + this.#source.spec.expiryDays * DAY_MS
  }

  #isLoaded({ version, encryptedKeyMaterial }: Dek): boolean {
    return this.#wrappedKeys.has(version) && this.#wrappedKeys.get(version) === encryptedKeyMaterial
  }

  async #insertKey(dek: Dek, knownKek?: Kek): Promise<void> {
    if (this.#isLoaded(dek)) return
    const { version } = dek
    const source = this.#source
    await this.#loads.load(`${version} ${dek.encryptedKeyMaterial}`, async () => {
      const kek = knownKek ?? ((await this.#loads.load('kek', () => source.getKekForReading())) as Kek)
      const material = await source.unwrapDek(kek, dek)
      try {
        this.#settings.closeSignal.throwIfAborted()
        this.#insertMaterial(version, material)
      } finally {
        material.fill(0)
      }
      this.#wrappedKeys.set(version, dek.encryptedKeyMaterial)
      this.#failures.delete(version)
      this.#failures.delete(undefined)
      this.#notFoundTimes.clear()
      this.#refreshAt = Math.min(this.#refreshAt, Date.now() + this.#settings.ttlMs)
      return true
    })
  }

  #insertMaterial(version: number, material: Uint8Array): void {
    try {
      this.cipher.insertKey(version, material)
    } catch (error) {
      throw new KeyError(`the ${this.#source.describeKey(version)} is invalid: ${(error as Error).message}`)
    }
  }

  /** Versions are consecutive, so a version far above the latest one comes from a corrupt ciphertext. */
  async #mayBeLagging(version: number): Promise<boolean> {
    const latest = this.isRotating ? await this.#source.findDek('latest', true) : undefined
    if (latest !== undefined && version > latest.version + 1) return false
    const firstTime = this.#notFoundTimes.getOrInsert(latest === undefined ? 0 : version, performance.now())
    return performance.now() - firstTime < this.#settings.notFoundTimeoutMs
  }

  /** Loads each of `versions` as the registry stores it now, and drops those that the registry lacks. */
  async #reloadVersions(versions: number[]): Promise<void> {
    await mapConcurrently(versions, async (version) => {
      const dek = await this.#source.findDek(version, true)
      if (dek !== undefined) await this.#insertKey(dek)
      else if (version !== this.#writeVersion && this.#wrappedKeys.delete(version)) this.cipher.removeKey(version)
    })
  }

  /** Rotates the key for encryption, and drops or replaces the versions that were deleted in the registry. */
  async #refreshKeys(): Promise<void> {
    this.#refreshAt = Date.now() + Math.max(this.#settings.ttlMs, REFRESH_RETRY_DELAY_MS)
    try {
      if (this.#writeVersion !== undefined) await this.loadWriteKey()
      await this.#reloadVersions([...this.#wrappedKeys.keys()].filter((version) => version !== this.#writeVersion))
    } catch (error) {
      this.#settings.onRefreshError(error)
    }
  }
}
