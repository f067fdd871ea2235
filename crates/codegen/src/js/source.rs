//! A generated program under construction, and the escaping of schema text for it.

use rustc_hash::FxHashSet;

use super::JsTypeMapping;
use schemawire_codec::model::{Logical, TypeId};

/// The code for a record with more fields is split, because V8 optimizes a very large function late or never.
pub const FIELDS_PER_FUNCTION: usize = 100;

/// All schema text enters generated code through this function. A JSON string is a JavaScript string literal.
pub fn to_literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Returns `name` as a key of an object literal, in which a plain `"__proto__"` would set the prototype.
pub fn to_literal_key(name: &str) -> String {
    if name == "__proto__" { format!("[{}]", to_literal(name)) } else { to_literal(name) }
}

/// Whether `Object.prototype` has the property `name`.
pub fn is_inherited(name: &str) -> bool {
    const METHODS: [&str; 7] = [
        "constructor",
        "hasOwnProperty",
        "isPrototypeOf",
        "propertyIsEnumerable",
        "toLocaleString",
        "toString",
        "valueOf",
    ];
    const LEGACY: [&str; 5] =
        ["__proto__", "__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"];
    METHODS.contains(&name) || LEGACY.contains(&name)
}

/// The slot at a constant offset from the generated variable `index`. The variable `word` is `2 * index`.
#[derive(Clone, Copy)]
pub struct SlotRef(pub usize);

impl SlotRef {
    pub fn index(self) -> String {
        add_offset("index", self.0)
    }

    pub fn lo(self) -> String {
        format!("ints[{}]", add_offset("word", 2 * self.0))
    }

    pub fn hi(self) -> String {
        format!("ints[{}]", add_offset("word", 2 * self.0 + 1))
    }

    pub fn double(self) -> String {
        format!("doubles[{}]", self.index())
    }
}

fn add_offset(base: &str, offset: usize) -> String {
    if offset == 0 { base.to_owned() } else { format!("{base}+{offset}") }
}

/// Functions are requested by type and emitted from a queue, so the generators do not recurse on nested records.
#[derive(Default)]
pub struct Program {
    pub code: String,
    declared: FxHashSet<String>,
    pub pending: Vec<(&'static str, TypeId)>,
}

impl Program {
    /// Returns the function name `{prefix}{id}`, and queues the function on the first request.
    pub fn request_function(&mut self, prefix: &'static str, id: TypeId) -> String {
        let name = format!("{prefix}{id}");
        if self.declared.insert(name.clone()) {
            self.pending.push((prefix, id));
        }
        name
    }

    /// Declares the constant `name` unless it exists, and returns `name`.
    pub fn declare_constant(&mut self, name: String, emit_value: impl FnOnce(&mut Self) -> String) -> String {
        if self.declared.insert(name.clone()) {
            let value = emit_value(self);
            self.code += &format!("const {name}={value};\n");
        }
        name
    }

    /// Declares the converter of a logical type, and returns its name.
    pub fn declare_converter(&mut self, mapping: JsTypeMapping, id: TypeId, base: TypeId, logical: &Logical) -> String {
        self.declare_constant(format!("converter{id}"), |_| {
            // In an object literal, an attribute named `__proto__` would set the prototype.
            let description = mapping.describe_logical_type(id, base, logical).to_string();
            format!("createConverter(JSON.parse({}))", to_literal(&description))
        })
    }

    /// Declares a constant with the property `property` of the `TypeNode` of type `id`, and returns its name.
    pub fn import_type_property(&mut self, id: TypeId, property: &str) -> String {
        self.declare_constant(format!("{property}{id}"), |_| format!("types[{id}].{property}"))
    }

    /// Like [`Self::import_type_property`], for the `FieldNode` at `field_index` of the record type `id`.
    pub fn import_field_property(&mut self, id: TypeId, field_index: usize, property: &str) -> String {
        let name = format!("{property}{id}_{field_index}");
        self.declare_constant(name, |_| format!("types[{id}].fields[{field_index}].{property}"))
    }

    /// Returns the body of a function with the parameters `runtime`, `createConverter` and `types`, which holds
    /// the `TypeNode` of each type id. See `js/engine/interpreter/type-table.ts`.
    pub fn finish(self, imports: &str, result: &str) -> String {
        format!("'use strict';const {{{imports}}}=runtime;\n{}return {result}", self.code)
    }
}
