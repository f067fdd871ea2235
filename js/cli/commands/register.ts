import { Registrar } from '../../serde/registrar.js'
import { defineCommand } from '../command.js'
import { CONNECTION_FLAGS, createRegistry } from '../connection.js'
import { fetchSubject, fetchTopicSubject, NORMALIZE_FLAG, SUBJECT_FLAGS } from '../options.js'
import { printLines } from '../output.js'
import { FILE_FLAGS, SchemaFiles } from '../schema-files.js'

export const register = defineCommand({
  summary: 'Register schema files, each after those that it uses',
  operands: { usage: 'FILE|DIRECTORY...', min: 1, max: Number.POSITIVE_INFINITY },
  details: `Prints the subject, version and id of each, separated by tabs. --subject is for the file that uses the others.
A file named TOPIC-value or TOPIC-key has that topic's subject. Any other subject is an Avro type's full name, or a
file's path below its include directory.`,
  options: { ...CONNECTION_FLAGS, ...SUBJECT_FLAGS, ...NORMALIZE_FLAG, ...FILE_FLAGS },
  async run(paths, values) {
    const registry = createRegistry(values)
    const files = new SchemaFiles(paths, values)
    files.printWarnings()
    const subject = await fetchSubject(registry, values)
    for (const file of files.all) {
      if (file.topicPayload === undefined || (subject !== undefined && file === files.root)) continue
      file.subject = await fetchTopicSubject(registry, file.topicPayload.topic, file.topicPayload.isKey)
    }
    files.assignSubjects(subject)
    const registrations = await new Registrar(registry, files.all, values.normalize ?? false).registerAll(files.all)
    await printLines(registrations.map(({ subject, version, id }) => [subject, version, id].join('\t')))
  },
})
