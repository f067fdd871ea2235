//! Resolves the types and features of every message that a frame can reach.
//!
//! Declarations that no frame can reach are not checked, so they may use types from imports that have no reference.

use prost_reflect::prost_types::field_descriptor_proto::Label as DeclaredLabel;
use prost_reflect::prost_types::field_options::JsType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::descriptor::{ConfluentMeta, EnumDecl, FeatureSet, FieldDecl, MessageDecl, SourceInfo};
use super::literals::parse_default;
use super::symbols::{Declaration, Extension, Scope, Symbol, SymbolTable};
use super::{FileSet, features, list_message_types};
use crate::error::SchemaError;
use crate::model::{Enum, EnumNumbers};
use crate::protobuf::declarations::{Declarations, Field, Label, Message};
use crate::protobuf::names::{join_names, remove_ambiguous_names, to_camel_case, to_json_name, to_lower_first};
use crate::protobuf::wire::{Kind, MAX_FIELD_NUMBER};
use crate::schema::{MessageType, SchemaBundle};

/// Returns the message types of the schema in `bundle`, and declarations whose first messages are those types.
pub fn link_declarations(bundle: &SchemaBundle) -> Result<(Vec<MessageType>, Declarations), SchemaError> {
    let file_set = FileSet::load_bundle(bundle)?;
    let table = SymbolTable::new(&file_set)?;
    let mut linker = Linker::new(&table);
    let file_index = file_set.get_indexed_file();
    for (id, symbol) in table.symbols.iter().enumerate().filter(|(_, it)| it.scope.file_index == file_index) {
        linker.get_type_index(id, symbol)?;
    }
    let mut messages = Vec::new();
    while let Some(&(id, declaration)) = linker.reached_messages.get(messages.len()) {
        messages.push(linker.link_message(id, declaration)?);
    }
    let (file, mut message_types) = (&file_set.files[file_index].file, Vec::new());
    list_message_types(&file.messages, &file.package, None, &mut message_types);
    Ok((message_types, Declarations { package: file.package.clone(), messages, enums: linker.enums }))
}

struct Linker<'a> {
    table: &'a SymbolTable<'a>,
    /// By the symbol id of the extended message.
    extensions: FxHashMap<usize, Vec<&'a Extension<'a>>>,
    /// The index in `reached_messages` or `enums`, by symbol id.
    type_indexes: FxHashMap<usize, usize>,
    reached_messages: Vec<(usize, &'a MessageDecl)>,
    enums: Vec<Enum>,
}

fn get_doc(source: &Option<SourceInfo>) -> Option<String> {
    source.as_ref()?.doc.clone()
}

fn get_tags(meta: Option<&ConfluentMeta>) -> Vec<String> {
    meta.map(|meta| meta.tags.clone()).unwrap_or_default()
}

impl<'a> Linker<'a> {
    fn new(table: &'a SymbolTable<'a>) -> Self {
        let mut extensions = FxHashMap::<_, Vec<_>>::default();
        for extension in &table.extensions {
            let Some(id) = table.resolve_type(&extension.field.extendee, extension.scope) else { continue };
            let extendee = &table.symbols[id].full_name;
            // Option definitions often use types from imports that have no reference.
            if !(extendee.starts_with("google.protobuf.") && extendee.ends_with("Options")) {
                extensions.entry(id).or_default().push(extension);
            }
        }
        Self { table, extensions, type_indexes: FxHashMap::default(), reached_messages: Vec::new(), enums: Vec::new() }
    }

    /// Returns the index of `symbol` among the messages or the enums, and adds it on its first use.
    fn get_type_index(&mut self, id: usize, symbol: &Symbol<'a>) -> Result<usize, SchemaError> {
        if let Some(&index) = self.type_indexes.get(&id) {
            return Ok(index);
        }
        let count = match symbol.declaration {
            Declaration::Message(message) => {
                self.reached_messages.push((id, message));
                self.reached_messages.len()
            }
            Declaration::Enum(declaration) => {
                self.enums.push(self.link_enum(symbol, declaration)?);
                self.enums.len()
            }
        };
        self.type_indexes.insert(id, count - 1);
        Ok(count - 1)
    }

    fn link_enum(&self, symbol: &Symbol, declaration: &EnumDecl) -> Result<Enum, SchemaError> {
        let (name, mut value_names) = (symbol.full_name.clone(), FxHashSet::default());
        let create_error = |message: String| self.table.create_error(symbol.scope, &declaration.source, &message);
        if declaration.values.is_empty() {
            return Err(create_error(format!("the enum '{name}' has no values")));
        }
        if let Some(duplicate) = declaration.values.iter().find(|value| !value_names.insert(&value.name)) {
            return Err(create_error(format!("the enum '{name}' declares the value '{}' twice", duplicate.name)));
        }
        let is_closed = symbol.scope.features.enum_type == features::CLOSED;
        Ok(Enum {
            name,
            doc: get_doc(&declaration.source),
            symbols: declaration.values.iter().map(|value| (value.name.clone(), value.number)).collect(),
            numbers: if is_closed { EnumNumbers::Closed } else { EnumNumbers::Open },
            ..Enum::default()
        })
    }

    fn link_message(&mut self, id: usize, declaration: &'a MessageDecl) -> Result<Message, SchemaError> {
        let table = self.table;
        let Symbol { full_name, scope, .. } = &table.symbols[id];
        let mut message = Message {
            name: full_name.clone(),
            package_length: table.file_set.files[scope.file_index].file.package.len(),
            doc: get_doc(&declaration.source),
            tags: get_tags(declaration.options.as_ref().and_then(|options| options.meta.as_ref())),
            is_map_entry: declaration.is_map_entry(),
            is_message_set: declaration.is_message_set(),
            ..Message::default()
        };
        let own_fields = declaration.fields.iter().map(|field| (field, *scope, None));
        let extensions = self.extensions.remove(&id).unwrap_or_default().into_iter();
        let extensions = extensions.map(|it| (it.field, it.scope, Some(it.scope_name.as_str())));
        let (mut indexes_by_number, mut names) = (FxHashMap::default(), FxHashSet::default());
        let mut oneof_indexes = FxHashMap::default();
        for (declared, mut scope, extension_scope) in own_fields.chain(extensions) {
            let create_error = move |message: String| Err(table.create_error(scope, &declared.source, &message));
            let mut oneof_index = None;
            if let Some(index) = declared.oneof_index.filter(|_| !declared.proto3_optional && extension_scope.is_none())
            {
                let Some(oneof) = declaration.oneofs.get(index as usize) else {
                    return create_error(format!("the field '{}' has the invalid oneof index {index}", declared.name));
                };
                scope.features = scope.features.apply_overrides(oneof.options.as_ref().and_then(|it| it.features));
                oneof_index = Some(*oneof_indexes.entry(index).or_insert_with(|| {
                    message.oneof_names.push(oneof.name.clone());
                    message.oneof_names.len() - 1
                }));
            }
            let mut field = self.link_field(declared, scope, oneof_index, message.is_map_entry)?;
            if let Some(scope_name) = extension_scope {
                convert_to_extension(&mut field, scope_name);
            }
            let Field { name, number, .. } = &field;
            let is_set_item = message.is_message_set && field.kind == Kind::Message && field.label == Label::Optional;
            let max_number = if is_set_item { i32::MAX as u32 } else { MAX_FIELD_NUMBER };
            if message.is_message_set && !(is_set_item && field.is_extension) {
                return create_error(format!("'{name}' in the MessageSet '{full_name}' is not a message extension"));
            } else if !(1..=max_number).contains(number) {
                return create_error(format!("the number {} of '{name}' is outside 1..={max_number}", declared.number));
            } else if let Some(index) = indexes_by_number.insert(*number, message.fields.len()) {
                let other = &message.fields[index].name;
                return create_error(format!("'{other}' and '{name}' both have the number {number} in '{full_name}'"));
            } else if !names.insert((extension_scope, &declared.name)) {
                return create_error(format!("the field '{name}' is declared twice in '{full_name}'"));
            }
            message.fields.push(field);
        }
        if message.is_map_entry {
            message.fields.sort_by_key(|field| field.number);
            if !is_valid_map_entry(&message.fields) {
                let requirement = "an integer, boolean or string field 1, a singular field 2, and no other field";
                let error_message = format!("the map entry '{full_name}' must have {requirement}");
                return Err(table.create_error(*scope, &declaration.source, &error_message));
            }
        }
        remove_ambiguous_names(&mut message.fields);
        Ok(message)
    }

    fn link_field(
        &mut self,
        declared: &FieldDecl,
        scope: Scope,
        oneof_index: Option<usize>,
        is_in_map_entry: bool,
    ) -> Result<Field, SchemaError> {
        let options = declared.options.as_ref();
        let features = scope.features.apply_overrides(options.and_then(|options| options.features));
        let (mut kind, type_index, message) = self.resolve_field_type(declared, scope)?;
        let is_repeated = declared.label == DeclaredLabel::Repeated as i32;
        let is_map = is_repeated && kind == Kind::Message && message.is_some_and(MessageDecl::is_map_entry);
        if kind == Kind::Message && features.message_encoding == features::DELIMITED && !is_map && !is_in_map_entry {
            kind = Kind::Group;
        } else if kind == Kind::String && features.utf8_validation == features::NONE {
            kind = Kind::UnverifiedString;
        }

        let enum_type = (kind == Kind::Enum).then(|| &self.enums[type_index]);
        let default = match &declared.default_value {
            None => None,
            Some(literal) => {
                Some(parse_default(literal, kind, enum_type).filter(|_| !is_repeated).ok_or_else(|| {
                    let message = format!("the default of the field '{}' is not a value of its type", declared.name);
                    self.table.create_error(scope, &declared.source, &message)
                })?)
            }
        };
        let label = match (oneof_index, default) {
            _ if is_map => Label::Map,
            _ if is_repeated => Label::Repeated { is_packed: kind.is_packable() && is_packed(declared, features) },
            _ if is_in_map_entry && !kind.is_message() => Label::MapEntry,
            (Some(index), _) => Label::Oneof(index),
            _ if declared.label == DeclaredLabel::Required as i32 => Label::Required,
            _ if features.field_presence == features::LEGACY_REQUIRED => Label::Required,
            (_, Some(default)) => Label::Defaulted(default),
            _ if declared.proto3_optional || kind.is_message() => Label::Optional,
            _ if features.field_presence == features::IMPLICIT => Label::Implicit,
            _ => Label::Optional,
        };
        let camel_name = match message {
            Some(group) if kind == Kind::Group && group.name.to_lowercase() == declared.name => {
                to_lower_first(&group.name)
            }
            _ => to_camel_case(&declared.name),
        };
        let syntax = &self.table.file_set.files[scope.file_index].file.syntax;
        let is_proto2 = syntax.is_empty();
        Ok(Field {
            name: declared.name.clone(),
            camel_name: Some(camel_name).filter(|name| *name != declared.name),
            json_names: std::iter::once(to_json_name(&declared.name)).chain(declared.json_name.clone()).collect(),
            json_name: declared.json_name.clone().unwrap_or_else(|| to_json_name(&declared.name)),
            doc: get_doc(&declared.source),
            tags: get_tags(options.and_then(|options| options.meta.as_ref())),
            number: declared.number as u32,
            kind,
            type_index,
            has_label_keyword: is_repeated || declared.proto3_optional || (is_proto2 && oneof_index.is_none()),
            is_extension: false,
            is_proto3: syntax == "proto3",
            is_js_string: options.and_then(|options| options.jstype) == Some(JsType::JsString.into()),
            label,
        })
    }

    /// Returns the kind of the field `declared`, the index of its message or enum, and its message.
    fn resolve_field_type(
        &mut self,
        declared: &FieldDecl,
        scope: Scope,
    ) -> Result<(Kind, usize, Option<&'a MessageDecl>), SchemaError> {
        let declared_kind = Kind::from_type_code(declared.type_code);
        if let Some(kind) = declared_kind.filter(|&kind| !kind.is_message() && kind != Kind::Enum) {
            return Ok((kind, 0, None));
        }
        let table = self.table;
        let Some(id) = table.resolve_type(&declared.type_name, scope) else {
            return Err(table.create_undefined_type_error(declared, scope));
        };
        let type_index = self.get_type_index(id, &table.symbols[id])?;
        Ok(match table.symbols[id].declaration {
            Declaration::Enum(_) => (Kind::Enum, type_index, None),
            Declaration::Message(it) if declared_kind == Some(Kind::Group) => (Kind::Group, type_index, Some(it)),
            Declaration::Message(it) => (Kind::Message, type_index, Some(it)),
        })
    }
}

fn is_packed(field: &FieldDecl, features: FeatureSet) -> bool {
    let packed_option = field.options.as_ref().and_then(|options| options.packed);
    packed_option.unwrap_or(features.repeated_field_encoding == features::PACKED)
}

/// Qualifies the names of `field` with `scope_name`, as protobufjs does, because a simple name may equal a field's.
fn convert_to_extension(field: &mut Field, scope_name: &str) {
    for name in std::iter::once(&mut field.name).chain(&mut field.camel_name) {
        *name = format!(".{}", join_names(scope_name, name));
    }
    (field.json_names, field.is_extension) = (Vec::new(), true);
    if field.label == Label::Implicit {
        field.label = Label::Optional;
    }
}

fn is_valid_map_entry(fields: &[Field]) -> bool {
    let [key, value] = fields else { return false };
    (key.number, value.number) == (1, 2)
        && matches!((&key.label, &value.label), (Label::MapEntry, Label::MapEntry | Label::Optional))
        && !matches!(key.kind, Kind::Enum | Kind::Float | Kind::Double | Kind::Bytes)
}
