//! Writing records: fields, oneofs, and the detection of unknown properties.

use super::{Emitter, Operand, PARAMETER, RETURN_FALSE, WRITE, WRITE_BY_NAME, emit_call};
use crate::js::protobuf::{GeneratedMessageLayout, list_oneofs};
use crate::js::source::{FIELDS_PER_FUNCTION, SlotRef, is_inherited, to_literal};
use schemawire_codec::model::{Field, Omitted, Record, Type, TypeId};
use schemawire_codec::tape::layout::slot_tag::{ABSENT, NULL};

/// Up to this many fields, `for…in` counts properties faster than `Object.keys`.
const MAX_ENUMERATED_FIELDS: usize = 16;

/// Up to this many fields, comparing a key with each name is faster than a Map.
const MAX_COMPARED_FIELDS: usize = 32;

/// Where the statements of a field get its value.
#[derive(Clone, Copy, PartialEq)]
enum FieldSource {
    /// A property of `value`.
    Property,
    /// The property that the variable `key{index}` names, unless that variable is undefined.
    EnumeratedKey,
}

impl Emitter<'_> {
    /// With many hidden classes, each load by name is a lookup in a global cache, which absent fields soon overflow.
    /// This code finds the present keys with `for…in`, and a load with a variable key needs no such cache. Each value is
    /// loaded just before it is written, because a getter may change the bytes of an earlier field.
    ///
    /// A value goes to the function that loads by name unless its properties are all enumerable, own and known.
    pub(super) fn emit_polymorphic_record(&mut self, id: TypeId, record: &Record) -> String {
        let fallback = format!("return {WRITE_BY_NAME}{id}(value,index,depth,strings);");
        let is_compared = record.fields.len() <= MAX_COMPARED_FIELDS;
        let selector = match is_compared {
            true => "key".into(),
            false => format!("{}.get(key)", self.program.import_type_property(id, "fieldIndexes")),
        };
        let (mut variables, mut cases) = (String::new(), String::new());
        for (index, field) in record.fields.iter().enumerate() {
            variables += &format!(",key{index}");
            let names = self.mapping.list_accepted_names(field);
            cases += &match is_compared {
                true => names.map(|name| format!("case {}:", to_literal(name))).collect(),
                false => format!("case {index}:"),
            };
            cases += &format!("if(key{index}!==undefined)break;key{index}=key;continue;");
        }
        let unknown_fields = if self.mapping.is_protobuf() { self.emit_unknown_fields() } else { String::new() };
        format!(
            "if(!runtime.hasObjectPrototype(value)){fallback}let count=0,child{variables};\
             for(const key in value){{count++;switch({selector}){{{cases}}}{fallback}}}\
             if(count!==Object.getOwnPropertyNames(value).length){fallback}if(--depth<0)throwDepthExceeded();\
             const initialIndex=index;index=beginContainer(index,{},0);{unknown_fields}{}{}",
            record.fields.len(),
            self.emit_fields(id, record, 0, FieldSource::EnumeratedKey),
            emit_oneof_checks(record)
        )
    }

    /// Rejects an object that cannot be a record, and declares `isPlain`, because each property load is slow if the
    /// objects have many hidden classes. An instance of the last checked class counts as plain if it has a field.
    ///
    /// Also declares `hasNullPrototype`, because V8 calls into its runtime for each lookup of a null prototype.
    pub(super) fn emit_class_check(&mut self, id: TypeId, record: &Record) -> String {
        let fields = self.program.import_type_property(id, "fieldIndexes");
        let layout = self.mapping.is_protobuf().then(|| GeneratedMessageLayout::new(self.mapping, record));
        let markers: Vec<_> = layout.iter().flat_map(|layout| layout.list_marker_names()).map(to_literal).collect();
        let initial_state = format!("{{prototype:{{}},markerNames:[{}]}}", markers.join(","));
        let known = self.program.declare_constant(format!("knownClass{id}"), |_| initial_state);
        let mut names = record.fields.iter().map(|field| self.mapping.get_property_name(field));
        let has_field =
            names.find(|name| !is_inherited(name)).map_or("false".into(), |name| to_literal(name) + " in value");
        format!(
            "let isPlain=value.constructor===Object,hasNullPrototype=false;\
             if(!isPlain){{const prototype=Object.getPrototypeOf(value);hasNullPrototype=prototype===null;\
             if((hasNullPrototype||prototype==={known}.prototype)&&{has_field})isPlain=!hasNullPrototype;\
             else if(!checkInstance(value,{fields},{known}))return false}}"
        )
    }

    /// Unknown properties are detected by comparing counts, which costs far less than a lookup of each property.
    ///
    /// Loading an absent property is slow, so alternate field names are read from plain objects only after one object
    /// has used them. That object sets `alternateNames.seen` and is written again.
    pub(super) fn emit_record(&mut self, id: TypeId, record: &Record) -> String {
        let layout = self.mapping.is_protobuf().then(|| GeneratedMessageLayout::new(self.mapping, record));
        let (mut code, mut locals) = (String::new(), "let count=0,child;".to_owned());
        let reads_messages_in_place = layout.as_ref().is_some_and(|it| it.has_plain_properties(self.mapping, record));
        if let Some(layout) = &layout {
            let state = self.program.declare_constant(format!("alternateNames{id}"), |_| "{seen:false}".into());
            locals += &format!("const readsAlternates={state}.seen===true||!isPlain;");
            code += "const initialStrings=strings,initialIndex=index;";
            if reads_messages_in_place {
                // A message with another prototype inherits the defaults of its unset fields.
                code += &format!(
                    "const isMessage={state}.seen===true&&value.$typeName==={}&&value.$unknown===undefined\
                     &&Object.getPrototypeOf(value)===Object.prototype;if(!isMessage)",
                    to_literal(&record.name)
                );
            }
            code += &self.emit_message_conversion(id, layout);
        }
        let is_wide = record.fields.len() > MAX_ENUMERATED_FIELDS;
        if is_wide {
            // Directly after a property load, V8 knows the hidden class and needs no call for the prototype.
            code += "const mayInherit=value.constructor!==Object?!hasNullPrototype:Object.getPrototypeOf(value)!==Object.prototype;";
        }
        code += &format!("index=beginContainer(index,{},0);{locals}", record.fields.len());
        if layout.is_some() {
            code += &self.emit_unknown_fields();
        }
        if record.fields.len() <= FIELDS_PER_FUNCTION {
            code += &self.emit_fields(id, record, 0, FieldSource::Property);
        } else {
            for first in (0..record.fields.len()).step_by(FIELDS_PER_FUNCTION) {
                let (name, fields) =
                    (format!("{WRITE}{id}_{first}"), self.emit_fields(id, record, first, FieldSource::Property));
                self.declare_function(
                    &name,
                    &format!("const isPlain=value.constructor===Object;{locals}{fields}tape.fieldCount=count;"),
                );
                code += &emit_call(&name, Operand { slot: SlotRef(first), ..PARAMETER }, RETURN_FALSE);
                code += "count+=tape.fieldCount;";
            }
        }
        code += &emit_oneof_checks(record);
        if reads_messages_in_place {
            code += "if(isMessage)count++;";
        }
        let is_strict = !self.mapping.options.drop_unknown;
        if !is_strict && layout.is_none() {
            return code;
        }
        let fields = self.program.import_type_property(id, "fieldIndexes");
        // A wide object, or one with no prototype, is in dictionary mode, in which `for…in` looks up each key again.
        // `for…in` also counts inherited properties, except those that a class defines.
        code += &match is_wide {
            true => format!("if(count!==Object.keys(value).length||mayInherit&&inheritsField(value,{fields})){{"),
            false => format!(
                "if(isPlain)for(child in value)count=count-1|0;\
                 else count=hasNullPrototype?Object.keys(value).length-count:countSurplus(value,{fields},count);\
                 if(count!==0){{"
            ),
        };
        // The label lets a retry skip the other checks without returning, because this code may be inlined.
        code += "checks:{";
        if reads_messages_in_place {
            let conversion = self.emit_conversion_call(id);
            let retry = self.emit_retry(id, &conversion);
            code += &format!("if(isMessage){{{retry}}}");
        }
        if let Some(layout) = &layout {
            let names = record.fields.iter().flat_map(|field| self.mapping.list_accepted_names(field).skip(1));
            let names = names.chain(layout.list_marker_names()).map(to_literal).collect::<Vec<_>>().join(",");
            let retry = self.emit_retry(id, "value");
            code += &format!(
                "if(!readsAlternates&&hasAnyProperty(value,[{names}])){{alternateNames{id}.seen=true;{retry}}}"
            );
        }
        if is_strict {
            code += &format!("if(!hasOnlyFields(value,{fields}))return false");
        }
        code + "}}"
    }

    /// Returns statements that write `value` in place of the record of type `id` that has just been written.
    fn emit_retry(&mut self, id: TypeId, value: &str) -> String {
        let function = self.program.request_function(WRITE, id);
        format!(
            "if((result={function}({value},initialIndex,depth+1,initialStrings))===false)return false;\
             strings=result;break checks"
        )
    }

    /// Replaces `value` with a plain object if it is a message of protobuf-es or has a oneof object.
    fn emit_message_conversion(&mut self, id: TypeId, layout: &GeneratedMessageLayout) -> String {
        let has_marker = layout.list_marker_names().map(|name| format!("{}!==undefined", emit_property_load(name)));
        let is_protobufjs = "!isPlain&&!hasNullPrototype&&runtime.isProtobufjsMessage(value)".to_owned();
        let mut condition = has_marker.chain([is_protobufjs]).collect::<Vec<_>>().join("||");
        if !layout.needs_early_check() {
            condition = format!("(alternateNames{id}.seen===true||!isPlain)&&({condition})");
        }
        format!(
            "if({condition}){{value={};\
             if(value instanceof runtime.ConversionError)return false;isPlain=value.constructor===Object}}",
            self.emit_conversion_call(id)
        )
    }

    fn emit_conversion_call(&mut self, id: TypeId) -> String {
        let [layout, fields] = ["layout", "fieldIndexes"].map(|name| self.program.import_type_property(id, name));
        format!("runtime.convertGeneratedMessage(value,{layout},{fields})")
    }

    fn emit_unknown_fields(&mut self) -> String {
        let key = self.program.declare_constant("unknownFields".into(), |_| "runtime.UNKNOWN_FIELDS".into());
        format!("if((child=value[{key}])!==undefined&&!runtime.writeUnknownFields(child,initialIndex))return false;")
    }

    /// Emits up to `FIELDS_PER_FUNCTION` fields, from index `first`.
    fn emit_fields(&mut self, id: TypeId, record: &Record, first: usize, source: FieldSource) -> String {
        let (mut code, mut required_count) = ("const word=index<<1;".to_owned(), 0);
        for (index, field) in record.fields[first..].iter().take(FIELDS_PER_FUNCTION).enumerate() {
            let property = self.mapping.get_property_name(field);
            let hi = SlotRef(index).hi();
            code += &match source {
                FieldSource::Property => format!("child={};", emit_property_load(property)),
                FieldSource::EnumeratedKey => format!("child=key{index}===undefined?undefined:value[key{index}];"),
            };
            for alternate in self.mapping.list_accepted_names(field).skip(1).filter(|_| source == FieldSource::Property)
            {
                let condition = if field.omitted == Omitted::Required { "" } else { "readsAlternates===true&&" };
                code += &format!("if({condition}child===undefined)child={};", emit_property_load(alternate));
            }
            let is_required = self.mapping.is_required(field);
            let write = self.emit_field(id, (first + index, field), SlotRef(index));
            // The type check rejects undefined, unless a converter receives the value first.
            if is_required && !matches!(self.mapping.model[field.ty], Type::Logical { .. } | Type::Union(_)) {
                code += &write;
                required_count += 1;
                continue;
            }
            let on_omitted = match field.omitted {
                Omitted::Default => format!("{hi}={ABSENT};"),
                _ if is_required => RETURN_FALSE.into(),
                _ => format!("{hi}={NULL};"),
            };
            code += &format!("if(child===undefined){{{on_omitted}}}else{{count++;{write}}}");
        }
        code + &format!("count+={required_count};")
    }

    /// Returns a statement that writes the variable `child` as `field` of the record type `id`.
    fn emit_field(&mut self, id: TypeId, (field_index, field): (usize, &Field), slot: SlotRef) -> String {
        let operand = Operand { value: "child", slot };
        if field.omitted != Omitted::Unset {
            return self.emit_write(field.ty, operand);
        }
        let is_unset = self.emit_is_unset(id, field_index, field);
        format!(
            "if({is_unset}){}={NULL};else {}",
            slot.hi(),
            self.emit_write(self.mapping.get_value_type(field), operand)
        )
    }

    /// Returns a condition that holds if the variable `child`, which is the property of `field`, leaves it unset.
    fn emit_is_unset(&mut self, id: TypeId, field_index: usize, field: &Field) -> String {
        if self.mapping.get_unset_value(field).is_none() {
            return "child===null".into();
        }
        let name = to_literal(self.mapping.get_property_name(field));
        let is_accessor = format!("runtime.isUnsetProperty(value,{name})");
        let mut import = |property| self.program.import_field_property(id, field_index, property);
        match (self.mapping.is_null_a_value(field), field.oneof) {
            (true, None) => format!("child===null&&{is_accessor}"),
            (true, Some(_)) => {
                let members = import("oneofMembers");
                format!("child===null&&({is_accessor}||runtime.isOtherMemberSet(value,{members},{name}))")
            }
            _ if matches!(self.mapping.model[field.ty], Type::Bytes) => format!("child===null||{is_accessor}"),
            _ => format!("child===null||Object.is(child,{})&&{is_accessor}", import("unsetValue")),
        }
    }
}

/// Rejects a oneof in which more than one field has a non-null slot.
fn emit_oneof_checks(record: &Record) -> String {
    let checks = list_oneofs(record).into_iter().map(|members| {
        let counts = members.iter().map(|index| format!("(ints[(index<<1)+{}]!=={NULL}?1:0)", 2 * index + 1));
        format!("if({}>1)return false;", counts.collect::<Vec<_>>().join("+"))
    });
    checks.collect()
}

fn emit_property_load(name: &str) -> String {
    let literal = to_literal(name);
    if is_inherited(name) { format!("getOwnProperty(value,{literal})") } else { format!("value[{literal}]") }
}
