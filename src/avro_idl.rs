//! Compiles Avro IDL (`.avdl`) files.

use avdl::{Idl, Idl2Schemata};
use napi::{Error, Result};
use napi_derive::napi;
use serde_json::Value;

/// Returns the JSON text of the file's `schema` declaration, or else of each named type in declaration order.
/// Each text is self-contained. Imports are searched for beside the file, then in `import_directories`.
#[napi(catch_unwind)]
pub fn compile_avro_idl(path: String, import_directories: Vec<String>) -> Result<Vec<String>> {
    let (mut converter, mut extractor) = (Idl::new(), Idl2Schemata::new());
    for directory in &import_directories {
        converter.import_dir(directory);
        extractor.import_dir(directory);
    }
    // `convert` fails for a file with only type declarations, and `extract` reports any other error again.
    if let Ok(output) = converter.convert(&path)
        && output.json.get("protocol").is_none()
    {
        return Ok(vec![to_schema_text(output.json)]);
    }
    let output = extractor.extract(&path).map_err(|report| {
        let span =
            report.labels().and_then(|mut labels| report.source_code()?.read_span(labels.next()?.inner(), 0, 0).ok());
        let location = span.map_or_else(String::new, |span| {
            let name = span.name().filter(|name| std::fs::canonicalize(name).ok() != std::fs::canonicalize(&path).ok());
            match name {
                Some(name) => format!(" ({name}:{}:{})", span.line() + 1, span.column() + 1),
                None => format!(" at line {} column {}", span.line() + 1, span.column() + 1),
            }
        });
        let reason = report.chain().find_map(|cause| explain_byte_order_mark(&cause.to_string()));
        Error::from_reason(reason.unwrap_or_else(|| format!("{report:#}")) + &location)
    })?;
    Ok(output.schemas.into_iter().map(|named| to_schema_text(named.schema)).collect())
}

/// Returns a replacement for the error `message` if it is about the byte order mark of an imported JSON file. The
/// `avdl` crate reads such a file itself, so the mark cannot be removed first.
fn explain_byte_order_mark(message: &str) -> Option<String> {
    let (path, _) = message.strip_prefix("invalid JSON in ")?.rsplit_once(": ")?;
    let has_mark = std::fs::read_to_string(path).ok()?.starts_with('\u{feff}');
    has_mark.then(|| format!("the imported file {path} must be saved as UTF-8 without a byte order mark"))
}

fn to_schema_text(mut schema: Value) -> String {
    normalize_docs(&mut schema);
    schema.to_string()
}

/// Registries compare doc strings, so the line endings of a checkout must not create a new version.
fn normalize_docs(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(normalize_docs),
        Value::Object(object) => {
            for (key, value) in object {
                match (key.as_str(), value) {
                    ("doc", Value::String(doc)) => *doc = doc.replace("\r\n", "\n"),
                    ("default", _) => {}
                    (_, value) => normalize_docs(value),
                }
            }
        }
        _ => {}
    }
}
