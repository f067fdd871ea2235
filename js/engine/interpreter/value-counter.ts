/** Counts the values that the interpreter reads and writes. The caller resets it, and reads it after each message. */
export const valueCounter = { count: 0 }
