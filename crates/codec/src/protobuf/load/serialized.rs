//! Serializes a schema as a registry serves it with `format=serialized`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message;
use prost_reflect::DescriptorPool;

use super::descriptor::{EnumDecl, FieldDecl, File, MessageDecl};
use super::symbols::{Declaration, Scope, SymbolTable};
use super::{FileSet, link_declarations};
use crate::error::SchemaError;
use crate::protobuf::names::to_json_name;
use crate::protobuf::wire::Kind;
use crate::schema::SchemaBundle;

/// Returns the base64 `FileDescriptorProto` of the schema in `bundle`.
///
/// prost-reflect interprets the options. If it rejects a file, the options that do not affect the codec stay
/// uninterpreted.
pub fn to_base64_descriptor(bundle: &SchemaBundle) -> Result<String, SchemaError> {
    link_declarations(bundle)?;
    let file_set = FileSet::load_bundle(bundle)?;
    if file_set.files[0].text.is_none() {
        return Ok(bundle.schema.trim().to_owned());
    }
    let table = SymbolTable::new(&file_set)?;
    let files: Vec<_> = table.file_scopes.iter().map(|&scope| create_resolved_file(&table, scope)).collect();
    let mut descriptor_set = Vec::new();
    prost::encoding::message::encode_repeated(1, &files, &mut descriptor_set);
    // prost-reflect panics on the syntax "editions".
    let has_editions = files.iter().any(|file| file.syntax == "editions");
    let pool = (!has_editions).then(|| DescriptorPool::decode(&descriptor_set[..]).ok()).flatten();
    let interpreted = pool.and_then(|pool| pool.get_file_by_name(&files[0].name));
    Ok(BASE64_STANDARD.encode(interpreted.map_or_else(|| files[0].encode_to_vec(), |file| file.encode_to_vec())))
}

/// Returns a copy of the file of `scope` with fully qualified type names, and without the imports that are missing.
fn create_resolved_file(table: &SymbolTable, scope: Scope) -> File {
    let original = &table.file_set.files[scope.file_index].file;
    let mut file = File { imports: Vec::new(), public_imports: Vec::new(), ..original.clone() };
    let public_indexes: rustc_hash::FxHashSet<_> = original.public_imports.iter().collect();
    for (index, name) in (0..).zip(&original.imports).filter(|it| table.file_set.indexes_by_name.contains_key(it.1)) {
        file.public_imports.extend(public_indexes.contains(&index).then_some(file.imports.len() as i32));
        file.imports.push(name.clone());
    }
    resolve_members(table, scope, &mut file.messages, &mut file.enums, &mut file.extensions);
    for service in &mut file.services {
        service.methods.retain_mut(|method| {
            qualify_name(table, scope, &mut method.input_type)
                .and(qualify_name(table, scope, &mut method.output_type))
                .is_some()
        });
    }
    file
}

fn resolve_members(
    table: &SymbolTable,
    scope: Scope,
    messages: &mut [MessageDecl],
    enums: &mut [EnumDecl],
    extensions: &mut Vec<FieldDecl>,
) {
    enums.iter_mut().for_each(|declaration| declaration.source = None);
    extensions
        .retain_mut(|it| qualify_name(table, scope, &mut it.extendee).is_some() && resolve_field(table, scope, it));
    // Generated messages go last, so that each declared message keeps the index that it has in the text.
    messages.sort_by_key(MessageDecl::is_generated);
    for message in messages {
        let Some(id) = table.resolve_type(&message.name, scope) else { continue };
        let scope = table.symbols[id].scope;
        message.source = None;
        message.fields.retain_mut(|field| resolve_field(table, scope, field));
        resolve_members(table, scope, &mut message.messages, &mut message.enums, &mut message.extensions);
    }
}

/// Completes `field` as protoc does. Returns false if its type is undefined, which no frame can then reach.
fn resolve_field(table: &SymbolTable, scope: Scope, field: &mut FieldDecl) -> bool {
    field.source = None;
    field.json_name.get_or_insert_with(|| to_json_name(&field.name));
    match qualify_name(table, scope, &mut field.type_name) {
        Some(Declaration::Enum(_)) => field.type_code = Kind::Enum as i32,
        Some(Declaration::Message(_)) if field.type_code == 0 => field.type_code = Kind::Message as i32,
        Some(Declaration::Message(_)) => {}
        None => return field.type_name.is_empty(),
    }
    true
}

/// Replaces `type_name` with its fully qualified form, and returns its declaration.
fn qualify_name<'a>(table: &SymbolTable<'a>, scope: Scope, type_name: &mut String) -> Option<Declaration<'a>> {
    let symbol = &table.symbols[table.resolve_type(type_name, scope)?];
    *type_name = format!(".{}", symbol.full_name);
    Some(symbol.declaration)
}
