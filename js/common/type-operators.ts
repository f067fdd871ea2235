// Type operators that derive types from those of a Kafka client, so that this package need not import the client.

export type Replace<T, Properties> = T extends unknown ? Omit<T, keyof Properties> & Properties : never
export type Property<T, Name extends string> = T extends { [name in Name]?: infer P } ? NonNullable<P> : never
export type Item<List> = List extends readonly (infer I)[] ? I : never
/** The first parameter of a function. For an overloaded function, TypeScript uses the last signature. */
export type Argument<F> = F extends (argument: infer A, ...rest: never[]) => unknown ? NonNullable<A> : never
export type Result<F> = F extends (...args: never[]) => infer R ? R : never
