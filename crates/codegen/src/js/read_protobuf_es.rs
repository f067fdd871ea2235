//! The parts of a value reader that create the message objects of protobuf-es, as its `fromBinary` does.

use rustc_hash::FxHashSet;
use schemawire_codec::model::{Field, Logical, Record, Type, TypeId, WellKnown};
use schemawire_codec::protobuf::to_json_name;
use schemawire_codec::tape::layout::slot_tag::NULL;
use serde::Serialize;

use super::JsTypeMapping;
use super::protobuf::Constant;
use super::read_value::{Emitter, READ, READ_LOCALS};
use super::source::{SlotRef, is_inherited, to_literal};

/// protobuf-es appends `$` to these property names.
const RESERVED_NAMES: [&str; 4] = ["constructor", "toString", "toJSON", "valueOf"];

/// How one field is stored in a message object. This is the `ProtobufEsField` of the type table.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProtobufEsField {
    /// The index of the field's slot in its record.
    index: usize,
    property: String,
    /// For a member of the oneof `property`, its `case`.
    case_name: Option<String>,
    /// Whether the field is the first member of its oneof, which initializes `property`.
    starts_oneof: bool,
    /// Whether a null slot leaves `property` unchanged.
    is_optional: bool,
    type_id: TypeId,
    conversion: Option<FieldConversion>,
    /// The value that the message inherits from its prototype while the field is unset.
    prototype_value: Option<Constant>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
enum FieldConversion {
    /// A wrapper message becomes its `value`.
    Unwrap,
    /// A 64-bit integer becomes a string.
    String,
    /// The same, for the items of an array.
    StringItems,
}

impl JsTypeMapping<'_> {
    /// Returns the type of a decoded message. protobuf-es converts a `Struct` only if it is a field.
    pub(super) fn get_decoded_root(&self) -> TypeId {
        if self.is_protobuf_es() { self.model.get_base_type(self.model.root) } else { self.model.root }
    }

    /// Whether the logical type `logical` decodes to a JSON object, as protobuf-es has it.
    pub(super) fn is_protobuf_es_struct(&self, logical: &Logical) -> bool {
        self.is_protobuf_es() && *logical == Logical::WellKnown(WellKnown::Struct)
    }

    pub fn is_protobuf_es(&self) -> bool {
        self.is_protobuf() && self.options.protobuf_es
    }

    /// Returns protoc's JSON name of `field`, or its declared name if the JSON name also names another field.
    pub fn get_protobuf_es_name(&self, field: &Field) -> String {
        let json_name = to_json_name(&field.name);
        if self.list_accepted_names(field).any(|name| name == json_name) { json_name } else { field.name.clone() }
    }

    /// Returns the property that holds `field` of `record`. For a member of a oneof, that is the oneof's property.
    pub fn get_protobuf_es_property(&self, record: &Record, field: &Field) -> String {
        if field.oneof.is_none() {
            return escape_reserved_name(&self.get_protobuf_es_name(field));
        }
        let is_field_name =
            |name: &str| record.fields.iter().flat_map(|it| self.list_accepted_names(it)).any(|it| it == name);
        escape_reserved_name(
            field.oneof_names.iter().find(|name| !is_field_name(name)).unwrap_or(&field.oneof_names[1]),
        )
    }

    fn get_prototype_value(&self, field: &Field) -> Option<Constant> {
        if field.is_proto3 {
            return None;
        }
        let default = self.get_unset_value(field);
        let zero = match &self.model[self.get_value_type(field)] {
            Type::Int64 | Type::Uint64 => {
                let digits = field.default.as_ref().map_or_else(|| "0".into(), ToString::to_string);
                return Some(if field.is_js_string { Constant::Json(digits.into()) } else { Constant::Bigint(digits) });
            }
            Type::Bytes => {
                let text = if let Some(Constant::Buffer(text)) = default { text } else { String::new() };
                return Some(Constant::Uint8Array(text));
            }
            Type::Boolean => false.into(),
            Type::String => "".into(),
            Type::Int32 | Type::Uint32 | Type::Float | Type::Double => 0.into(),
            Type::Enum(definition) => definition.symbols.first()?.1.into(),
            _ => return None,
        };
        default.or(Some(Constant::Json(zero)))
    }

    /// Omits extensions, which are among the unknown fields.
    pub(super) fn list_protobuf_es_fields(&self, record: &Record) -> Vec<ProtobufEsField> {
        let (model, mut initialized_oneofs) = (self.model, FxHashSet::default());
        let fields = record.fields.iter().enumerate().filter(|(_, field)| !field.is_extension);
        let fields = fields.map(|(index, field)| {
            let (name, id) = (self.get_protobuf_es_name(field), self.get_value_type(field));
            let has_presence = field.default.is_some() || matches!(model[field.ty], Type::Optional(_));
            let is_js_string = |id: TypeId| field.is_js_string && matches!(model[id], Type::Int64 | Type::Uint64);
            ProtobufEsField {
                index,
                property: self.get_protobuf_es_property(record, field),
                case_name: field.oneof.and(Some(name)),
                starts_oneof: field.oneof.is_some_and(|oneof| initialized_oneofs.insert(oneof)),
                is_optional: has_presence || field.oneof.is_some(),
                type_id: if record.name == "google.protobuf.Value" { model.get_base_type(id) } else { id },
                conversion: match model[id] {
                    Type::Logical { logical: Logical::WellKnown(WellKnown::Wrapper), .. } if field.oneof.is_none() => {
                        Some(FieldConversion::Unwrap)
                    }
                    Type::Array(item) if is_js_string(item) => Some(FieldConversion::StringItems),
                    _ => is_js_string(id).then_some(FieldConversion::String),
                },
                prototype_value: self.get_prototype_value(field).filter(|_| has_presence && field.oneof.is_none()),
            }
        });
        fields.collect()
    }
}

impl Emitter<'_> {
    /// Returns an expression for the value in `slot`, if the type `id` has its own representation in protobuf-es.
    pub(super) fn emit_protobuf_es_value(&mut self, id: TypeId, slot: SlotRef) -> Option<String> {
        match self.mapping.model[id] {
            _ if !self.mapping.is_protobuf_es() => None,
            Type::Bytes => Some(format!("runtime.readUint8Array(chunks,{},{})", slot.lo(), slot.hi())),
            Type::Logical { base, ref logical } if self.mapping.is_protobuf_es_struct(logical) => {
                Some(format!("runtime.convertStructToJson({})", self.emit_value(base, slot)))
            }
            _ => None,
        }
    }

    /// Declares the function for the record type `id`.
    pub(super) fn emit_protobuf_es_message(&mut self, id: TypeId, record: &Record) -> String {
        let mut stores = String::new();
        for field in self.mapping.list_protobuf_es_fields(record) {
            let slot = SlotRef(field.index);
            let mut value = self.emit_value(field.type_id, slot);
            value = match field.conversion {
                None => value,
                Some(FieldConversion::Unwrap) => format!("{value}.value"),
                Some(FieldConversion::String) => format!("String({value})"),
                Some(FieldConversion::StringItems) => format!("({value}).map(String)"),
            };
            if let Some(case_name) = &field.case_name {
                value = format!("{{case:{},value:{value}}}", to_literal(case_name));
            }
            if field.starts_oneof {
                stores += &emit_store(&field.property, "{case:undefined}");
            }
            if field.is_optional {
                stores += &format!("if({}!=={NULL})", slot.hi());
            }
            stores += &emit_store(&field.property, &value);
        }
        format!(
            "function Record{id}(){{this.$typeName={}}}Record{id}.prototype=types[{id}].prototype;\n\
             function {READ}{id}(chunks,index,unknown){{{READ_LOCALS},word=index<<1,record=new Record{id}();{stores}\
             if(unknown!==0)record.$unknown=runtime.readUnknownFields(chunks,unknown-1);return record}}\n",
            to_literal(&record.name)
        )
    }
}

fn escape_reserved_name(name: &str) -> String {
    if RESERVED_NAMES.contains(&name) { format!("{name}$") } else { name.to_owned() }
}

/// Returns a statement that sets the own property `name` of the variable `record` to the expression `value`.
fn emit_store(name: &str, value: &str) -> String {
    match is_inherited(name) {
        true => format!("defineOwnProperty(record,{},{value});", to_literal(name)),
        false => format!("record[{}]={value};", to_literal(name)),
    }
}
