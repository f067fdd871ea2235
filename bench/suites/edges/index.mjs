// The cases in which a codec that is tuned to the main suite could still be slower than a peer.

import { CORPUS } from '../../workloads/corpus.mjs'
import { EDGE_CASE_WORKLOADS } from '../../workloads/edge-cases.mjs'
import { FORMATS, WORKLOADS } from '../../workloads/index.mjs'
import { PUBLIC_WORKLOADS } from '../../workloads/public-schemas.mjs'
import { compareWithPlatformatic } from '../hooks.mjs'
import { prepareInterleaved } from '../many-schemas.mjs'
import { compareWithCodecs, createCells, createFixture, DIRECTIONS } from '../setup.mjs'
import { measureCommand } from './command.mjs'
import {
  prepareGrouped,
  prepareHalfFailing,
  prepareKeptKeys,
  prepareRetained,
  prepareStringified,
} from './consumer-patterns.mjs'
import { measureNewIdKeys } from './new-id-keys.mjs'

// Platformatic's registry has neither root strings nor Protobuf imports.
const NOT_IN_HOOKS = ['root-string', 'prometheus', 'storage']

const messageCells = Object.entries({ ...(CORPUS && PUBLIC_WORKLOADS), ...EDGE_CASE_WORKLOADS }).flatMap(
  ([name, workload]) => {
    const { formats, create, group } = workload
    const bare = (kind) =>
      createCells(name, kind, formats, DIRECTIONS, (format, direction) => ({
        group: kind === 'sync' ? group : undefined,
        prepare: async () => compareWithCodecs(await createFixture(create(format)), kind, direction),
      }))
    const hooks = createCells(
      name,
      'hooks',
      NOT_IN_HOOKS.includes(name) ? [] : formats,
      DIRECTIONS,
      (format, direction) => ({
        prepare: () => compareWithPlatformatic(create(format), direction),
      }),
    )
    return [...bare('sync'), ...bare('batch'), ...hooks]
  },
)

const createOrderDecodeCells = (name, kind, formats, prepare) =>
  createCells(name, kind, formats, ['decode'], (format) => ({
    prepare: async () => prepare(await createFixture(WORKLOADS.nested.create(format))),
  }))

export const cells = [
  ...messageCells,
  ...createCells('new-id-keys', 'sync', FORMATS, DIRECTIONS, (format, direction) => ({
    group: 'strings',
    measure: (settings) => measureNewIdKeys(format, direction, settings),
  })),
  ...createCells('200-schemas-warm', 'sync', FORMATS, DIRECTIONS, (format, direction) => ({
    prepare: async () => ({ ...(await prepareInterleaved(format, direction)), schedule: { warmupRounds: 300 } }),
  })),
  ...createOrderDecodeCells('half-failing', 'batch', FORMATS, prepareHalfFailing),
  ...createOrderDecodeCells('retained', 'sync', FORMATS, prepareRetained),
  ...createOrderDecodeCells('stringified', 'sync', FORMATS, prepareStringified),
  ...createOrderDecodeCells('grouped-by-id', 'sync', FORMATS, prepareGrouped),
  ...createOrderDecodeCells('kept-keys', 'sync', FORMATS, prepareKeptKeys),
  ...createCells('100000-lines', 'command', FORMATS, DIRECTIONS, (format, direction) => ({
    measure: (settings) => measureCommand(format, direction, settings),
  })),
]
