// Makes the release build for this machine, installing the dev dependencies first when they are missing.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { buildAddon, npm, ROOT, readManifest, run } from './project.mjs'

const MODULES = join(ROOT, 'node_modules')

const isInstalled = (name) => existsSync(join(MODULES, name, 'package.json'))
const isInstalling = process.env.SCHEMAWIRE_INSTALLING !== undefined

// `npm ci` ends by running `prepare`, which is this script again; the outer run does the build.
if (!isInstalling) {
  if (!Object.keys(readManifest(ROOT).devDependencies).every(isInstalled)) {
    process.env.SCHEMAWIRE_INSTALLING = '1'
    npm(['ci', '--include=dev', '--no-dry-run', '--no-audit', '--no-fund'])
  }
  buildAddon(['build'], ROOT)
  run(process.execPath, [join(ROOT, 'scripts', 'build-js.mjs')])
}
