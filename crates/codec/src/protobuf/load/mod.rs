//! Loads the files of a bundle: text or descriptors → symbol table → [`Declarations`](super::declarations).

mod builtin;
mod descriptor;
mod features;
mod link;
mod literals;
mod parser;
mod serialized;
mod source;
mod strict;
mod symbols;

use descriptor::MessageDecl;
pub use link::link_declarations;
use rustc_hash::FxHashMap;
pub use serialized::to_base64_descriptor;
use source::{MAIN_FILE_NAME, SourceFile};
pub use strict::check_strictly;

use super::names::join_names;
use crate::error::SchemaError;
use crate::schema::{MessageType, SchemaBundle};

/// Every message and enum stores its full name, so a long package name would multiply the size of a schema.
const MAX_NAME_BYTES: usize = 1024;

/// Returns the imports of `schema` that a registry needs a reference for.
pub fn list_imports(schema: &str) -> Result<Vec<String>, SchemaError> {
    let file = SourceFile::parse_schema(MAIN_FILE_NAME, schema)?.file;
    Ok(file.imports.into_iter().chain(file.option_imports).filter(|name| !builtin::is_known(name)).collect())
}

/// A schema and the files that it imports at any depth. The schema has index 0.
///
/// An import that is neither a reference nor built in is left out. It is an error only if a type is then undefined.
pub struct FileSet<'a> {
    files: Vec<SourceFile<'a>>,
    indexes_by_name: FxHashMap<String, usize>,
}

impl<'a> FileSet<'a> {
    pub fn load_bundle(bundle: &'a SchemaBundle) -> Result<Self, SchemaError> {
        let references: FxHashMap<_, _> = bundle.dependencies.iter().map(|it| (&it.name, &it.schema)).collect();
        let mut files = vec![SourceFile::parse_schema(MAIN_FILE_NAME, &bundle.schema)?];
        let mut indexes_by_name = FxHashMap::<String, usize>::default();
        // A depth-first search. Each entry is a file index and the index of the file's next import.
        let (mut stack, mut is_on_stack) = (vec![(0, 0)], vec![true]);
        while let Some((file_index, import_index)) = stack.pop() {
            let importer = &files[file_index];
            let Some(name) = importer.file.imports.get(import_index) else {
                is_on_stack[file_index] = false;
                continue;
            };
            stack.push((file_index, import_index + 1));
            let imported = match (indexes_by_name.get(name), references.get(name)) {
                (Some(&index), _) if is_on_stack[index] => {
                    return Err(importer.create_error(None, &format!("the import of \"{name}\" is circular")));
                }
                (Some(_), _) => None,
                (None, Some(schema)) => Some(SourceFile::parse_schema(name, schema)?),
                (None, None) => builtin::open_file(name),
            };
            if let Some(imported) = imported {
                indexes_by_name.insert(name.clone(), files.len());
                stack.push((files.len(), 0));
                is_on_stack.push(true);
                files.push(imported);
            }
        }
        Ok(Self { files, indexes_by_name })
    }

    /// Returns the indexes of the files that the file at `file_index` imports publicly.
    fn iter_public_imports(&self, file_index: usize) -> impl Iterator<Item = usize> {
        let file = &self.files[file_index].file;
        let names = file.public_imports.iter().filter_map(|&index| file.imports.get(index as usize));
        names.filter_map(|name| self.indexes_by_name.get(name).copied())
    }

    /// Returns the index of the file whose messages a frame can name. A file that contains nothing but one
    /// `import public` is indexed as the imported file.
    fn get_indexed_file(&self) -> usize {
        let mut file_index = 0;
        while let file = &self.files[file_index].file
            && (file.messages.len(), file.enums.len(), file.public_imports.len()) == (0, 0, 1)
            && let Some(imported_index) = self.iter_public_imports(file_index).next()
        {
            file_index = imported_index;
        }
        file_index
    }
}

/// Appends `messages` and their nested messages to `message_types`, in depth-first order.
///
/// Confluent's indexes count only the messages that the text declares with the keyword `message`. `parent` is `None`
/// at the top level of a file.
fn list_message_types(
    messages: &[MessageDecl],
    package: &str,
    parent: Option<&MessageType>,
    message_types: &mut Vec<MessageType>,
) {
    let (mut indexes, mut indexes_with_groups) = (0.., 0..);
    let extend_path = |parent_path: Option<&Vec<u32>>, index: Option<u32>| match (parent_path, index) {
        (None, Some(index)) => vec![index],
        (Some(path), Some(index)) if !path.is_empty() => [&path[..], &[index]].concat(),
        _ => Vec::new(),
    };
    for message in messages {
        let index = (!message.is_generated()).then(|| indexes.next()).flatten();
        let is_generated_entry = message.is_generated() && message.is_map_entry();
        let index_with_groups = (!is_generated_entry).then(|| indexes_with_groups.next()).flatten();
        let message_type = MessageType {
            full_name: join_names(parent.map_or(package, |parent| &parent.full_name), &message.name),
            path: extend_path(parent.map(|parent| &parent.path), index),
            path_with_groups: extend_path(parent.map(|parent| &parent.path_with_groups), index_with_groups),
        };
        message_types.push(message_type.clone());
        list_message_types(&message.messages, package, Some(&message_type), message_types);
    }
}
