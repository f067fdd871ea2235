//! Generates the JavaScript that creates a value from the tape. It is independent of the format and validates nothing.

use super::source::{FIELDS_PER_FUNCTION, Program, SlotRef, is_inherited, to_literal, to_literal_key};
use super::{Conversion, JsTypeMapping};
use schemawire_codec::model::{Enum, EnumNumbers, Field, Record, Type, TypeId};
use schemawire_codec::options::Int64;
use schemawire_codec::tape::layout::chunk_layout::{OFFSET_BITS, OFFSET_MASK};
use schemawire_codec::tape::layout::slot_tag::{INT64, NULL};

pub(super) const READ: &str = "read";
pub(super) const READ_LOCALS: &str = "let lo;const ints=tape.ints,doubles=tape.doubles";
/// V8's strings are shorter than this. The mask tells V8 that a length is not negative.
const LENGTH_MASK: u32 = (1 << 29) - 1;
const IMPORTS: &str = "tape,BOOLEANS,substr,readString,readMapKey,readBytes,readInt64,readUint64,defineOwnProperty,createDictionaryObject";

/// Returns source code that evaluates to `(chunks, index) => value`.
pub fn generate_value_reader(mapping: JsTypeMapping) -> String {
    let mut emitter = Emitter { mapping, program: Program::default(), has_few_strings: mapping.inlines_strings() };
    let root = emitter.emit_value(mapping.get_decoded_root(), SlotRef(0));
    while let Some((_, id)) = emitter.program.pending.pop() {
        let function = emitter.emit_function(id);
        emitter.program.code += &function;
    }
    emitter.program.finish(IMPORTS, &format!("function(chunks,index){{{READ_LOCALS},word=index<<1;return {root}}}"))
}

pub(super) struct Emitter<'a> {
    pub mapping: JsTypeMapping<'a>,
    pub program: Program,
    has_few_strings: bool,
}

impl Emitter<'_> {
    /// Returns an expression for the value of type `id` in `slot`.
    pub fn emit_value(&mut self, id: TypeId, slot: SlotRef) -> String {
        if let Some(value) = self.emit_protobuf_es_value(id, slot) {
            return value;
        }
        let (lo, hi) = (slot.lo(), slot.hi());
        let mut emit_call =
            |arguments: &str| format!("{}(chunks,{arguments})", self.program.request_function(READ, id));
        match &self.mapping.model[id] {
            Type::Null | Type::Any | Type::Literals(_) => "null".into(),
            // A comparison would compile to an unpredictable branch.
            Type::Boolean => format!("BOOLEANS[{lo}]"),
            Type::Int32 => lo,
            Type::Uint32 => format!("{lo}>>>0"),
            Type::Int64 => self.emit_int64("readInt64", slot),
            Type::Uint64 => self.emit_int64("readUint64", slot),
            Type::Float | Type::Double => slot.double(),
            // `readString` returns a chunk that holds a single string without a call, but V8 inlines only a few of its calls.
            Type::String if self.has_few_strings => format!("readString(chunks,{lo},{hi})"),
            Type::String => {
                format!("substr.call(chunks[(lo={lo})>>>{OFFSET_BITS}],lo&{OFFSET_MASK},{hi}&{LENGTH_MASK})")
            }
            Type::Bytes | Type::Fixed { .. } => format!("readBytes(chunks,{lo},{hi})"),
            Type::Enum(definition) => self.emit_symbol(id, definition, &lo),
            Type::Record(_) if self.mapping.is_protobuf() => emit_call(&format!("{lo},{hi}")),
            Type::Record(_) => emit_call(&lo),
            Type::Array(_) => format!("{hi}===0?[]:{}", emit_call(&format!("{lo},{hi}"))),
            Type::Map { .. } | Type::Union(_) => emit_call(&format!("{lo},{hi}")),
            Type::Optional(inner) => format!("{hi}==={NULL}?null:{}", self.emit_value(*inner, slot)),
            Type::Logical { base, logical } => {
                let value = self.emit_value(*base, slot);
                match self.mapping.get_conversion(*base, logical) {
                    Conversion::None => value,
                    _ => {
                        format!("{}.decode({value})", self.program.declare_converter(self.mapping, id, *base, logical))
                    }
                }
            }
        }
    }

    fn emit_int64(&self, read_bigint: &str, slot: SlotRef) -> String {
        let value = format!("{}==={INT64}?{read_bigint}({}):{}", slot.hi(), slot.lo(), slot.double());
        match if self.mapping.is_protobuf_es() { Int64::BigInt } else { self.mapping.options.int64 } {
            Int64::Auto => value,
            Int64::BigInt => format!("BigInt({value})"),
            Int64::String => format!("''+({value})"),
        }
    }

    fn emit_symbol(&mut self, id: TypeId, definition: &Enum, number: &str) -> String {
        if !self.mapping.decodes_names(definition.numbers) {
            return number.to_owned();
        }
        match definition.numbers {
            EnumNumbers::Hidden => format!("{}[{number}]", self.program.import_type_property(id, "symbols")),
            _ => format!("({}.get({number})??{number})", self.program.import_type_property(id, "symbolNames")),
        }
    }

    fn emit_function(&mut self, id: TypeId) -> String {
        let (parameter, body) = match &self.mapping.model[id] {
            Type::Record(record) if self.mapping.is_protobuf_es() => return self.emit_protobuf_es_message(id, record),
            Type::Record(record) if record.fields.len() > FIELDS_PER_FUNCTION => {
                return self.emit_wide_record(id, record);
            }
            Type::Record(record) => return self.emit_record(id, record),
            Type::Array(item) => ("count", self.emit_array(*item)),
            Type::Map { key, value } => ("count", self.emit_map(*key, *value)),
            Type::Union(branches) => ("branch", self.emit_union(branches)),
            _ => unreachable!("type {id} is emitted as an expression"),
        };
        format!("function {READ}{id}(chunks,index,{parameter}){{{READ_LOCALS};{body}}}\n")
    }

    /// Returns an expression for the value of `field`, and a statement that stores the variable `variable` in `target`.
    ///
    /// The value is undefined for an unset field that has a default. The statement then sets the variable `hasUnset`.
    fn emit_field(
        &mut self,
        id: TypeId,
        (field_index, field): (usize, &Field),
        slot: SlotRef,
        target: &str,
        variable: &str,
    ) -> (String, String) {
        let (property, value) = (self.mapping.get_property_name(field), self.emit_value(field.ty, slot));
        let name = to_literal(property);
        let store = match is_inherited(property) {
            true => format!("defineOwnProperty({target},{name},{variable});"),
            false => format!("{target}[{name}]={variable};"),
        };
        if self.mapping.get_unset_value(field).is_none() {
            return (value, store);
        }
        let descriptor = self.program.import_field_property(id, field_index, "unsetProperty");
        (
            format!("{}==={NULL}?undefined:{value}", slot.hi()),
            format!(
                "if({variable}===undefined){{Object.defineProperty({target},{name},{descriptor});hasUnset=true}}else {store}"
            ),
        )
    }

    /// Wraps the statements `stores` of `fields`, which write to `target`.
    fn emit_stores(&self, fields: &[Field], target: &str, stores: String) -> String {
        if fields.iter().all(|field| self.mapping.get_unset_value(field).is_none()) {
            return stores;
        }
        format!("let hasUnset=false;{stores}if(hasUnset)runtime.addUnsetState({target});")
    }

    /// Declares the function for the record type `id`. The statements `body` declare the constant `record`.
    fn emit_record_function(&self, id: TypeId, body: &str) -> String {
        let (parameter, attach) = match self.mapping.is_protobuf() {
            true => (",unknown", "if(unknown!==0)runtime.attachUnknownFields(record,chunks,unknown-1);"),
            false => ("", ""),
        };
        format!("function {READ}{id}(chunks,index{parameter}){{{body}{attach}return record}}\n")
    }

    /// Uses a constructor, because V8 permanently pretenures the objects of a literal once a consumer retains a backlog.
    fn emit_record(&mut self, id: TypeId, record: &Record) -> String {
        let parameters: Vec<_> = (0..record.fields.len()).map(|index| format!("field{index}")).collect();
        let (values, stores): (Vec<_>, String) = (record.fields.iter().zip(&parameters).enumerate())
            .map(|(index, (field, parameter))| self.emit_field(id, (index, field), SlotRef(index), "this", parameter))
            .unzip();
        let (parameters, stores) = (parameters.join(","), self.emit_stores(&record.fields, "this", stores));
        let body = format!("{READ_LOCALS},word=index<<1,record=new Record{id}({});", values.join(","));
        format!("function Record{id}({parameters}){{{stores}}}Record{id}.prototype=Object.prototype;\n")
            + &self.emit_record_function(id, &body)
    }

    /// Uses a literal, which allocates all properties at once. A constructor would grow the object repeatedly.
    fn emit_wide_record(&mut self, id: TypeId, record: &Record) -> String {
        let (mut functions, mut keys, mut calls) = (String::new(), String::new(), String::new());
        for (part, fields) in record.fields.chunks(FIELDS_PER_FUNCTION).enumerate() {
            let mut stores = String::new();
            for (index, field) in fields.iter().enumerate() {
                keys += &format!("{}:null,", to_literal_key(self.mapping.get_property_name(field)));
                let variable = format!("field{part}_{index}");
                let indexed_field = (part * FIELDS_PER_FUNCTION + index, field);
                let (value, store) = self.emit_field(id, indexed_field, SlotRef(index), "record", &variable);
                stores += &format!("{{const {variable}={value};{store}}}");
            }
            let stores = self.emit_stores(fields, "record", stores);
            functions +=
                &format!("function {READ}{id}_{part}(chunks,index,record){{{READ_LOCALS},word=index<<1;{stores}}}\n");
            calls += &format!("{READ}{id}_{part}(chunks,index+{},record);", part * FIELDS_PER_FUNCTION);
        }
        functions + &self.emit_record_function(id, &format!("const record={{{keys}}};{calls}"))
    }

    fn emit_array(&mut self, item: TypeId) -> String {
        let item = self.emit_value(item, SlotRef(0));
        format!(
            "const array=new Array(count);\
             for(let i=0;i<count;i++,index++){{const word=index<<1;array[i]={item}}}return array"
        )
    }

    fn emit_map(&mut self, key: TypeId, value: TypeId) -> String {
        // If the first and last keys are not cached, the keys are probably ids. Each would create a hidden class.
        let (empty, key, store) = match self.mapping.model[key] {
            Type::String => (
                "count>1&&ints[(index<<1)+1]>=0&&ints[(index+2*(count-1)<<1)+1]>=0?createDictionaryObject():{}",
                "readMapKey(chunks,ints[word],ints[word+1])".into(),
                "if(key==='__proto__')defineOwnProperty(map,key,value);else map[key]=value",
            ),
            _ => ("{}", self.emit_value(key, SlotRef(0)), "map[key]=value"),
        };
        let value = self.emit_value(value, SlotRef(1));
        format!(
            "const map={empty};\
             for(;count>0;count--,index+=2){{const word=index<<1,key={key},value={value};{store}}}return map"
        )
    }

    fn emit_union(&mut self, branches: &[TypeId]) -> String {
        let is_wrapped = self.mapping.is_wrapped(branches);
        let mut cases = String::new();
        for (index, (&branch, name)) in branches.iter().zip(self.mapping.get_branch_names(branches)).enumerate() {
            if !matches!(self.mapping.model[branch], Type::Null) {
                let value = self.emit_value(branch, SlotRef(0));
                let value = if is_wrapped { format!("{{{}:{value}}}", to_literal_key(&name)) } else { value };
                cases += &format!("case {index}:return {value};");
            }
        }
        format!("const word=index<<1;switch(branch){{{cases}}}return null")
    }
}
