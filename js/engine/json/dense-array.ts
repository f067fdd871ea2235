/** V8 turns an array with a large gap into a hash table. */
export function setDense<T>(list: (T | undefined)[], itemIndex: number, item: T): void {
  while (list.length < itemIndex) list.push(undefined)
  list[itemIndex] = item
}
