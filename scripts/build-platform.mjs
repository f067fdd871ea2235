// Builds the addon of one platform package into npm/<platform>.
// Linux builds link with zig (see zig-requirements.txt), which can target an old glibc, musl and other CPUs.
import { join } from 'node:path'
import { buildAddon, PLATFORMS, ROOT } from './project.mjs'

const platform = process.argv[2]
if (!Object.hasOwn(PLATFORMS, platform)) {
  console.error(`Usage: npm run build:platform -- <${Object.keys(PLATFORMS).join(' | ')}>`)
  process.exit(2)
}

const command = platform.startsWith('linux') ? 'zigbuild' : 'build'
buildAddon([command, '--target', PLATFORMS[platform]], join(ROOT, 'npm', platform))
