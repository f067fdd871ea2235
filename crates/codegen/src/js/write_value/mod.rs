//! Generates the JavaScript that validates a value and writes it to the tape.
//!
//! Each generated function has the parameters `value`, `index` (of the value's slot), `depth` (the nesting levels that
//! remain) and `strings` (the string buffer). It returns false at the first error, and otherwise the extended buffer,
//! because storing the buffer in a long-lived object would cost a write barrier for each string.
//!
//! `js/engine/interpreter/write-value.ts` must accept the same values and write the same slots. It also reports errors.

mod inlining;
mod records;
mod unions;

use rustc_hash::FxHashSet;

use self::inlining::InliningState;
use super::JsTypeMapping;
use super::source::{FIELDS_PER_FUNCTION, Program, SlotRef, to_literal};
use schemawire_codec::model::{Enum, EnumNumbers, Model, Type, TypeId};
use schemawire_codec::tape::layout::{slot_tag::NULL, threshold::LARGE_STRING_UNITS};

const WRITE: &str = "write";
/// The prefix of a record's function that loads each field by name, if `WRITE` enumerates the properties.
const WRITE_BY_NAME: &str = "writeByName";
const RETURN_FALSE: &str = "return false;";
const CHECK_OBJECT: &str = "if(typeof value!=='object'||value===null)return false;";
const CHECK_DEPTH: &str = "if(--depth<0)throwDepthExceeded();";
const IMPORTS: &str = "tape,writeInlineString,writeLargeString,writeBytes,writeBase64,writeInt64,beginContainer,isRecord,\
    hasHiddenState,checkInstance,countSurplus,readProperty,\
    getOwnProperty,hasOwn,parseMapKey,inheritsField,hasOnlyFields,hasAnyProperty,writeUnion,throwDepthExceeded,\
    throwSizeExceeded";
/// A value with at most this many strings writes short ones inline, which avoids the fixed cost of the string buffer.
const MAX_INLINE_STRINGS: usize = 3;
/// Up to this many symbols, sequential comparisons are faster than a Map.
const MAX_COMPARED_SYMBOLS: usize = 8;
/// The smallest double that rounds to infinity as a float.
const FLOAT_OVERFLOW: &str = "3.4028235677973366e38";

/// Returns source code that evaluates to `(value, index, depth) => isValid`.
///
/// `polymorphic_ids` lists the record types whose values have many hidden classes.
pub fn generate_value_writer(mapping: JsTypeMapping, polymorphic_ids: &[TypeId]) -> String {
    let mut emitter = Emitter {
        mapping,
        program: Program::default(),
        inlines_strings: mapping.inlines_strings(),
        polymorphic_ids: polymorphic_ids.iter().copied().collect(),
        inlining: InliningState::default(),
    };
    let root = emitter.program.request_function(WRITE, mapping.model.root);
    while let Some((_, id)) = emitter.program.pending.pop() {
        emitter.inlining.begin_function(id);
        let body = emitter.emit_body(id);
        match &mapping.model[id] {
            Type::Record(record)
                if emitter.polymorphic_ids.contains(&id) && record.fields.len() <= FIELDS_PER_FUNCTION =>
            {
                emitter.declare_function(&format!("{WRITE_BY_NAME}{id}"), &body);
                emitter.inlining.begin_function(id);
                let body = emitter.emit_polymorphic_record(id, record);
                emitter.declare_function(&format!("{WRITE}{id}"), &body);
            }
            _ => emitter.declare_function(&format!("{WRITE}{id}"), &body),
        }
    }
    let writer = format!(
        "function(value,index,depth){{const strings={root}(value,index,depth,tape.stringBuffer);\
         if(strings===false)return false;tape.stringBuffer=strings;return true}}"
    );
    emitter.program.finish(IMPORTS, &writer)
}

impl JsTypeMapping<'_> {
    /// Whether short strings are written to the tape, and not to the string buffer.
    pub(super) fn inlines_strings(&self) -> bool {
        count_max_strings(self.model, self.model.root, 4) <= MAX_INLINE_STRINGS
    }

    /// Whether the loop over the array or map type `id` checks the length of the string buffer, so that the loop stops
    /// before the buffer can exceed V8's maximum string length.
    pub(super) fn checks_string_buffer(&self, id: TypeId) -> bool {
        self.model.list_children(id).into_iter().any(|child| count_max_strings(self.model, child, 2) > 0)
    }
}

/// Returns an upper bound on the strings in a value of type `id`, or a count above `MAX_INLINE_STRINGS` if there is
/// no bound within `depth` levels.
fn count_max_strings(model: &Model, id: TypeId, depth: u32) -> usize {
    const UNBOUNDED: usize = MAX_INLINE_STRINGS + 1;
    let Some(depth) = depth.checked_sub(1) else { return UNBOUNDED };
    let count_in = |id: &TypeId| count_max_strings(model, *id, depth);
    match &model[id] {
        Type::String => 1,
        Type::Optional(inner) | Type::Logical { base: inner, .. } => count_in(inner),
        Type::Array(item) => UNBOUNDED * count_in(item).min(1),
        Type::Record(record) if record.fields.len() <= 16 => {
            record.fields.iter().map(|field| count_in(&field.ty)).sum()
        }
        Type::Record(_) | Type::Map { .. } | Type::Union(_) => UNBOUNDED,
        _ => 0,
    }
}

/// A value to write: the variable that holds it, and its slot.
#[derive(Clone, Copy)]
struct Operand<'a> {
    value: &'a str,
    slot: SlotRef,
}

/// The parameters of the generated function.
const PARAMETER: Operand = Operand { value: "value", slot: SlotRef(0) };

struct Emitter<'a> {
    mapping: JsTypeMapping<'a>,
    program: Program,
    inlines_strings: bool,
    polymorphic_ids: FxHashSet<TypeId>,
    inlining: InliningState,
}

impl Emitter<'_> {
    fn declare_function(&mut self, name: &str, body: &str) {
        self.program.code += &format!(
            "function {name}(value,index,depth,strings){{const ints=tape.ints,doubles=tape.doubles;let result;{body}return strings}}\n"
        );
    }

    /// Returns a statement that writes `operand` as type `id`.
    fn emit_write(&mut self, id: TypeId, operand: Operand) -> String {
        self.emit_write_or(id, operand, RETURN_FALSE)
    }

    /// Like [`Self::emit_write`], with the statement `on_failure` for a value that does not match the type.
    fn emit_write_or(&mut self, id: TypeId, operand: Operand, on_failure: &str) -> String {
        let Operand { value, slot } = operand;
        let (index, lo, hi, double) = (slot.index(), slot.lo(), slot.hi(), slot.double());
        let emit_check = |call: String| format!("if({call}===false){{{on_failure}}}");
        let emit_store = |condition: String, store: String| format!("if({condition}){{{store}}}else{{{on_failure}}}");
        let emit_int = |number: &str| format!("{lo}={number};{hi}=0");
        let is_number = format!("typeof {value}==='number'");
        // A NaN with a payload could equal a slot tag. With a conditional expression, V8 would box the double.
        let store_double = format!("if({value}==={value}){double}={value};else {double}=NaN");
        match &self.mapping.model[id] {
            Type::Null => emit_store(format!("{value}===null||{value}===undefined"), format!("{hi}={NULL}")),
            Type::Boolean => emit_store(
                // This form has no branch on the value, which is unpredictable.
                format!("(+({value}===true)|+({value}===false))!==0"),
                emit_int(&format!("+({value}===true)")),
            ),
            Type::Int32 => emit_store(format!("{is_number}&&({value}|0)==={value}"), emit_int(value)),
            Type::Uint32 => emit_store(format!("{is_number}&&{value}>>>0==={value}"), emit_int(value)),
            ty @ (Type::Int64 | Type::Uint64) => {
                let is_unsigned = matches!(ty, Type::Uint64);
                let sign_check = if is_unsigned { format!("&&{value}>=0") } else { String::new() };
                let write_bigint = emit_check(format!("writeInt64({value},{index},{is_unsigned})"));
                format!("if(Number.isSafeInteger({value}){sign_check}){double}={value};else {write_bigint}")
            }
            Type::Float => emit_store(
                format!("{is_number}&&(Math.abs({value})<{FLOAT_OVERFLOW}||!Number.isFinite({value}))"),
                store_double,
            ),
            Type::Double => emit_store(is_number, store_double),
            Type::String => {
                let inline = self.inlines_strings.then(|| format!("else if(writeInlineString({value},{index})){{}}"));
                // `js/engine/string-length.ts` gives the reason for `''+`.
                format!(
                    "if(typeof {value}!=='string'){{{on_failure}}}{}else if((result=(''+{value}).length)<{LARGE_STRING_UNITS})\
                     {{{lo}=(''+strings).length;{hi}=result;strings+={value}}}else {}",
                    inline.unwrap_or_default(),
                    emit_check(format!("writeLargeString({value},{index})"))
                )
            }
            Type::Bytes if self.mapping.accepts_base64() => {
                emit_check(format!("(writeBytes({value},{index},undefined)||writeBase64({value},{index}))"))
            }
            Type::Bytes => emit_check(format!("writeBytes({value},{index},undefined)")),
            Type::Fixed { size, .. } => emit_check(format!("writeBytes({value},{index},{size})")),
            Type::Enum(definition) => {
                let store = emit_store("number!==undefined".into(), emit_int("number"));
                format!("{{const number={};{store}}}", self.emit_symbol_number(id, definition, value))
            }
            Type::Optional(inner) => self.emit_optional(id, *inner, operand),
            Type::Logical { base, logical } => {
                if !self.mapping.has_encoder(*base, logical) {
                    return self.emit_write_or(*base, operand, on_failure);
                }
                let converter = self.program.import_type_property(id, "converter");
                let write_base = self.emit_write_or(*base, Operand { value: "base", ..operand }, on_failure);
                format!(
                    "{{const base={converter}.encode({value});\
                     if(base instanceof runtime.ConversionError){{{on_failure}}}else {write_base}}}"
                )
            }
            Type::Any | Type::Literals(_) => on_failure.to_owned(),
            Type::Record(record)
                if on_failure == RETURN_FALSE
                    && let Some(block) = self.emit_inlined(id, record, operand) =>
            {
                block
            }
            Type::Array(_) => format!(
                "if(Array.isArray({value})&&{value}.length===0&&depth>0){{{}}}else {}",
                emit_int("0"),
                emit_call(&self.program.request_function(WRITE, id), operand, on_failure)
            ),
            Type::Record(_) | Type::Map { .. } | Type::Union(_) => {
                emit_call(&self.program.request_function(WRITE, id), operand, on_failure)
            }
        }
    }

    /// Returns an expression for the number of the symbol in `value`, which is undefined for an unknown symbol.
    fn emit_symbol_number(&mut self, id: TypeId, Enum { symbols, numbers, .. }: &Enum, value: &str) -> String {
        let lookup = if symbols.len() <= MAX_COMPARED_SYMBOLS && *numbers == EnumNumbers::Hidden {
            let comparisons = symbols.iter().map(|(name, number)| format!("{value}==={}?{number}:", to_literal(name)));
            comparisons.collect::<String>() + "undefined"
        } else {
            format!("{}.get({value})", self.program.import_type_property(id, "symbolNumbers"))
        };
        match numbers {
            EnumNumbers::Open => format!("typeof {value}==='number'&&({value}|0)==={value}?{value}:{lookup}"),
            _ => lookup,
        }
    }

    /// Returns the statements of the function for type `id`.
    fn emit_body(&mut self, id: TypeId) -> String {
        match &self.mapping.model[id] {
            Type::Record(record) => {
                format!(
                    "{CHECK_OBJECT}{}{CHECK_DEPTH}{}",
                    self.emit_class_check(id, record),
                    self.emit_record(id, record)
                )
            }
            Type::Array(item) => format!(
                "if(!Array.isArray(value))return false;{CHECK_DEPTH}\
                 const count=value.length;index=beginContainer(index,count,count);\
                 for(let i=0;i<count;i++,index++){{const word=index<<1,child=value[i];{}{}}}",
                self.emit_item(*item),
                self.emit_size_check(id)
            ),
            Type::Map { key, value } => format!(
                "{CHECK_OBJECT}if(value.constructor!==Object&&(!isRecord(value)||hasHiddenState(value)))return false;\
                 {CHECK_DEPTH}{}",
                self.emit_map(id, *key, *value)
            ),
            Type::Union(branches) => self.emit_union(id, branches),
            _ => format!("const word=index<<1;{}", self.emit_write(id, PARAMETER)),
        }
    }

    /// Encoders do not test the items of a numeric array for slot tags, so `hi` and NaN need no normalization.
    fn emit_item(&mut self, id: TypeId) -> String {
        match self.mapping.model[id] {
            Type::Double => "if(typeof child!=='number')return false;doubles[index]=child;".into(),
            Type::Int32 => "if(typeof child!=='number'||(child|0)!==child)return false;ints[word]=child;".into(),
            _ => self.emit_write(id, Operand { value: "child", slot: SlotRef(0) }),
        }
    }

    fn emit_size_check(&self, id: TypeId) -> &'static str {
        let is_checked = self.mapping.checks_string_buffer(id);
        if is_checked { "if((''+strings).length>tape.stringBufferLimit)throwSizeExceeded();" } else { "" }
    }

    fn emit_map(&mut self, id: TypeId, key: TypeId, value: TypeId) -> String {
        let parse_key = match self.mapping.model[key] {
            Type::Int32 | Type::Uint32 | Type::Boolean => "parseMapKey(name)",
            _ => "name",
        };
        let size_check = self.emit_size_check(id);
        let write_key = self.emit_write(key, Operand { value: "key", slot: SlotRef(0) });
        let write_value = self.emit_write(value, Operand { value: "child", slot: SlotRef(1) });
        // In `for…in`, V8 loads values by index. Only a Proxy can have more keys in the second loop.
        format!(
            "let capacity=0,count=0;for(result in value)capacity++;\
             const countWord=(index<<1)+1;index=beginContainer(index,2*capacity,0);\
             for(const name in value){{if(!hasOwn.call(value,name))continue;\
             const word=index<<1,key={parse_key},child=readProperty(value,name);if(child===undefined)continue;\
             if(count++===capacity)return false;{write_key}{write_value}{size_check}index+=2}}ints[countWord]=count;"
        )
    }
}

/// Returns a statement that calls the generated function `function`.
fn emit_call(function: &str, Operand { value, slot }: Operand, on_failure: &str) -> String {
    let call = format!("{function}({value},{},depth,strings)", slot.index());
    format!("if((result={call})===false){{{on_failure}}}else strings=result;")
}
