// Assigns numbers to the property names of one encoder, and finds the number of a key.
//
// The key sequences that recur are kept in prefix trees, in which a key is usually found with one comparison. All nodes
// are in one array, because cache misses dominate the time of a process that uses many schemas.

import type { NativePlan } from '../../native/addon.js'
import { JsonEntryTag } from '../../native/generated/layout.js'
import { internKey } from '../read.js'

/** The offsets of the fields of a node. A node is the index of its first field. */
export const enum NodeField {
  Key,
  /** The key's part of an entry's `hi`. */
  Bits,
  FirstChild,
  NextSibling,
}

/** Ends each list of siblings. It also stands for a key sequence that is in no tree, whose keys are then hashed. */
export const enum Node {
  Null,
}

const enum Limit {
  AddedNames = 1024,
  NameLength = 128,
  /** The total length of `nodes`. */
  NodeFields = 65536,
  /** A tree with more key sequences is dropped, because searching it takes longer than hashing the keys. */
  BranchesPerTree = 48,
}

/** The prefix tree for the objects at one location in a value. */
export interface KeyTree {
  /** Negative before the first object. */
  root: number
  branchCount: number
}

export class PropertyNames {
  readonly nodes: (string | number)[] = ['', 0, Node.Null, Node.Null]
  private readonly bitsByName = new Map<string, number>()
  /** Indexed by the low byte of the length of a name. */
  private readonly isDeclaredLength = new Uint8Array(256)
  private remainingNames: number = Limit.AddedNames

  /** `declaredNames` are the property names that the schema mentions. */
  constructor(
    declaredNames: string[],
    private readonly plan: NativePlan,
  ) {
    for (const [index, name] of declaredNames.entries()) {
      this.bitsByName.set(internKey(name), (index + 1) << JsonEntryTag.Bits)
      this.isDeclaredLength[name.length & 255] = 1
    }
  }

  /** Rust takes a name with no number to be undeclared, so a name must be looked up unless this returns false. */
  mayBeDeclared(name: string): boolean {
    return this.isDeclaredLength[name.length & 255] === 1
  }

  /** Returns the part of an entry's `hi` for `name`, or 0 if `name` has no number and cannot get one. */
  getBits(name: string): number {
    return this.bitsByName.get(name) ?? (this.remainingNames === 0 ? 0 : this.addName(name))
  }

  private addName(name: string): number {
    if (name.length > Limit.NameLength || !name.isWellFormed()) return 0
    this.remainingNames--
    const bits = this.plan.addJsonName(name) << JsonEntryTag.Bits
    this.bitsByName.set(name, bits)
    return bits
  }

  createRoot(tree: KeyTree): number {
    tree.root = this.createNode('', 0)
    return tree.root
  }

  /** Returns a new node with no children, or `Node.Null` if the limit is reached. */
  private createNode(key: string, bits: number): number {
    const { nodes } = this
    const node = nodes.length
    if (node >= Limit.NodeFields) return Node.Null
    nodes.push(key, bits, Node.Null, Node.Null)
    return node
  }

  /** Adds a last child to the node `parent` of `tree`. Returns the child, or `Node.Null` if it was not added. */
  addChild(tree: KeyTree, parent: number, key: string, bits: number): number {
    const nodes = this.nodes as number[]
    let link = parent + NodeField.FirstChild
    if (nodes[link] !== Node.Null && ++tree.branchCount > Limit.BranchesPerTree) tree.root = Node.Null
    if (tree.root === Node.Null || bits === 0) return Node.Null
    while (nodes[link] !== Node.Null) link = nodes[link] + NodeField.NextSibling
    nodes[link] = this.createNode(key, bits)
    return nodes[link]
  }
}
