import { readFileSync } from 'node:fs'
import { serveLoopback } from '../../support/aws.mjs'

/**
 * Serves packages to `npm install --registry` on loopback, as the public registry would after a release.
 * `downloads` names those whose tarball was asked for.
 *
 * @param {{ manifest: object, tarball?: string }[]} packages
 */
export async function serveNpmRegistry(packages) {
  const downloads = []
  const server = await serveLoopback((request) => {
    const [, name, file] = request.url.split('/')
    const { manifest, tarball } = packages.find((entry) => entry.manifest.name === name) ?? {}
    if (file) downloads.push(name)
    if (!manifest || (file && !tarball)) return { status: 404, body: '{}' }
    if (file) return { body: readFileSync(tarball) }
    const versions = { [manifest.version]: { ...manifest, dist: { tarball: `${server.url}/${name}/package.tgz` } } }
    return { body: JSON.stringify({ name, versions, 'dist-tags': { latest: manifest.version } }) }
  })
  return { ...server, downloads }
}
