type Method = (...args: unknown[]) => unknown

/** By producer or transaction. Each promise resolves when its send has reached the client or failed. */
const pendingSendsByTarget = new WeakMap<object, Set<Promise<void>>>()

/**
 * Delays the calls of a producer's `close` or a transaction's `commit` until `dispatched` resolves. The client does not
 * count a send whose hook waits, so it would close or commit without that send.
 */
export function delayMethod(target: object, methodName: 'close' | 'commit', dispatched: Promise<void>): void {
  const pendingSends = pendingSendsByTarget.getOrInsertComputed(target, () => interceptMethod(target, methodName))
  pendingSends.add(dispatched)
  void dispatched.then(() => pendingSends.delete(dispatched))
}

function interceptMethod(target: object, methodName: string): Set<Promise<void>> {
  const pendingSends = new Set<Promise<void>>()
  const method: Method = Reflect.get(target, methodName)
  Reflect.set(target, methodName, (...args: unknown[]) => {
    if (pendingSends.size === 0) return method.apply(target, args)
    // Waiting for later sends too would never end during an outage.
    const result = Promise.all(pendingSends).then(() => method.apply(target, args))
    return typeof args.at(-1) === 'function' ? undefined : result
  })
  return pendingSends
}
