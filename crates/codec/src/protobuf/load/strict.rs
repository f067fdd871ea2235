//! Checks a schema against the language specification, which registries and the loader do not enforce.

use protox::Compiler;
use protox::file::{File, FileResolver};
use rustc_hash::FxHashMap;

use super::source::MAIN_FILE_NAME;
use super::{FileSet, builtin};
use crate::error::SchemaError;
use crate::schema::SchemaBundle;

/// The text of each file, by name.
struct BundleResolver(FxHashMap<String, String>);

impl FileResolver for BundleResolver {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match self.0.get(name).cloned().or_else(|| builtin::get_text(name)) {
            Some(text) => File::from_source(name, &text),
            None => protox::file::GoogleFileResolver::new().open_file(name),
        }
    }
}

/// Returns the first error that protox finds in `bundle`. protox reads only proto2 and proto3 text, so a bundle with
/// an edition or a descriptor passes.
pub fn check_strictly(bundle: &SchemaBundle) -> Result<(), SchemaError> {
    // Loading first enforces the limits on nesting, which protox lacks for option values.
    let file_set = FileSet::load_bundle(bundle)?;
    let mut texts = FxHashMap::default();
    for source in &file_set.files {
        match source.text {
            _ if source.is_builtin => {}
            Some(text) if source.file.syntax != "editions" => _ = texts.insert(source.file.name.clone(), text.into()),
            _ => return Ok(()),
        }
    }
    let mut compiler = Compiler::with_file_resolver(BundleResolver(texts));
    let Err(error) = compiler.open_file(MAIN_FILE_NAME) else { return Ok(()) };
    // Only the debug format, `file:line:column: message`, has the position.
    let description = format!("{error:?}");
    let message = match description.splitn(4, ':').collect::<Vec<_>>()[..] {
        [MAIN_FILE_NAME, line, column, _] if line.parse::<u32>().is_ok() => {
            format!("{error} at line {line}, column {column}")
        }
        _ => description,
    };
    Err(SchemaError(format!("the schema is not valid by the Protobuf specification: {message}")))
}
