//! Parses schema text into the model.
//!
//! Registries store schemas that violate the specification: invalid defaults, hyphens in names, duplicate definitions.
//! Their messages can still be decoded, so the parser rejects only a schema whose wire format is ambiguous.

use std::borrow::Cow;
use std::io::Read;

use json_comments::CommentSettings;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Number, Value};

use super::{AvroSchema, NULL};
use crate::error::SchemaError;
use crate::model::{
    CONNECT_NAME, Enum, Field, Logical, Omitted, Record, TimeUnit, Type, TypeId, TypeTags, parse_integer,
};
use crate::schema::SchemaBundle;
use crate::{bail_schema, json_text};

type Object = Map<String, Value>;

const PRIMITIVES: [(&str, Type); 8] = [
    ("null", Type::Null),
    ("boolean", Type::Boolean),
    ("int", Type::Int32),
    ("long", Type::Int64),
    ("float", Type::Float),
    ("double", Type::Double),
    ("string", Type::String),
    ("bytes", Type::Bytes),
];
const STRING: TypeId = 6;
const TAGS: &str = "confluent:tags";
/// Generated code repeats names and symbols at each use, so unbounded lengths would cost quadratic memory.
const MAX_NAME_BYTES: usize = 1024;

pub fn parse_bundle(bundle: &SchemaBundle) -> Result<AvroSchema, SchemaError> {
    let mut parser = Parser::new();
    for dependency in &bundle.dependencies {
        let root = parser
            .parse_complete_document(&dependency.schema)
            .map_err(|error| SchemaError(format!("in the reference {}: {error}", dependency.name)))?;
        parser.names.entry(dependency.name.clone()).or_insert(root);
    }
    parser.schema.model.root = parser.parse_complete_document(&bundle.schema)?;
    let mut schema = parser.schema;
    mark_zero_width_records(&mut schema);
    mark_valid_defaults(&mut schema);
    Ok(schema)
}

/// Returns the full names that `text` defines, the root's first, and the full names that it uses without defining them.
pub fn local_names(text: &str) -> Result<(Vec<String>, Vec<String>), SchemaError> {
    let mut parser = Parser::new();
    let root = parser.parse_document(text)?;
    let undefined = parser.list_undefined().into_iter().map(|(name, _)| name.clone()).collect();
    let mut defined: Vec<_> = parser.names.into_iter().map(|(name, id)| (id != root, name)).collect();
    defined.sort();
    Ok((defined.into_iter().map(|(_, name)| name).collect(), undefined))
}

/// Returns `text` without a byte order mark, and with the comments that Java's parser allows replaced by spaces.
/// Line and column numbers do not change. Text with an unterminated comment is left for the JSON parser to reject.
pub fn strip_comments(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut bytes = Vec::new();
    // The newline ends a line comment on the last line.
    let mut reader = CommentSettings::c_style().strip_comments(text.as_bytes().chain(&b"\n"[..]));
    if !text.contains('/') || reader.read_to_end(&mut bytes).is_err() {
        return text.into();
    }
    let with_newlines = text.bytes().zip(bytes).map(|(original, byte)| if original == b'\n' { original } else { byte });
    String::from_utf8(with_newlines.collect()).map_or(text.into(), Cow::Owned)
}

/// Finds the records that occupy no bytes. A record is resolved after the records that it contains, in any order of definition.
fn mark_zero_width_records(schema: &mut AvroSchema) {
    let (mut unresolved_counts, mut containers) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
    let mut resolved = Vec::new();
    for (id, ty) in schema.model.types.iter().enumerate() {
        let Type::Record(record) = ty else { continue };
        let field_types = record.fields.iter().map(|field| schema.model.get_base_type(field.ty));
        let count = field_types
            .filter(|&ty| !schema.is_zero_width(ty))
            .map(|ty| containers.entry(ty).or_default().push(id))
            .count();
        unresolved_counts.insert(id, count);
        resolved.extend((count == 0).then_some(id));
    }
    while let Some(id) = resolved.pop() {
        schema.zero_width_records.insert(id);
        for container in containers.remove(&id).unwrap_or_default() {
            let count = unresolved_counts.entry(container).or_default();
            *count -= 1;
            resolved.extend((*count == 0).then_some(container));
        }
    }
}

/// Sets [`Omitted::Default`] on each field whose default is valid. An invalid default is ignored.
fn mark_valid_defaults(schema: &mut AvroSchema) {
    let valid: Vec<_> =
        super::defaults::parse_valid_defaults(schema).map(|(record, field, _)| (record, field)).collect();
    for (id, field) in valid {
        if let Type::Record(record) = &mut schema.model.types[id] {
            record.fields[field].omitted = Omitted::Default;
        }
    }
}

struct Parser {
    schema: AvroSchema,
    names: FxHashMap<String, TypeId>,
    /// Interned optional types. Wide records repeat a few of them, and sharing keeps generated code small.
    optionals: FxHashMap<(TypeId, bool), TypeId>,
    /// The names that were used before their definition, each with its reserved id and the field that first used it.
    undefined: FxHashMap<String, (TypeId, String)>,
    /// The full name of the field being parsed.
    field_name: String,
}

impl Parser {
    fn new() -> Self {
        let mut schema = AvroSchema::default();
        schema.model.types.extend(PRIMITIVES.map(|(_, ty)| ty));
        Self {
            schema,
            names: FxHashMap::default(),
            optionals: FxHashMap::default(),
            undefined: FxHashMap::default(),
            field_name: String::new(),
        }
    }

    /// Returns the names that are still undefined, in order of first use, each with the field that uses it.
    fn list_undefined(&self) -> Vec<(&String, &String)> {
        let mut undefined: Vec<_> = self.undefined.iter().collect();
        undefined.sort_by_key(|(_, (id, _))| id);
        undefined.into_iter().map(|(name, (_, field_name))| (name, field_name)).collect()
    }

    fn parse_complete_document(&mut self, text: &str) -> Result<TypeId, SchemaError> {
        let root = self.parse_document(text)?;
        let Some(&(name, field_name)) = self.list_undefined().first() else { return Ok(root) };
        let location = if field_name.is_empty() { String::new() } else { format!("in {field_name}: ") };
        bail_schema!("{location}the type {name} is defined neither in the schema nor in its references")
    }

    fn parse_document(&mut self, text: &str) -> Result<TypeId, SchemaError> {
        let text = &*strip_comments(text);
        // Java writes a primitive's name without quotes in some APIs.
        if let Some(id) = find_primitive(text.trim()) {
            return Ok(id);
        }
        let json = json_text::parse(text)
            .map_err(|error| SchemaError(format!("the text cannot be parsed as JSON: {error}")))?;
        self.parse_type(&json, "")
    }

    fn parse_type(&mut self, json: &Value, namespace: &str) -> Result<TypeId, SchemaError> {
        match json {
            Value::String(name) => Ok(self.resolve_name(name, namespace)),
            Value::Array(branches) => self.parse_union(branches, namespace),
            Value::Object(object) => self.parse_object(object, namespace),
            _ => bail_schema!("a type must be a name, an object or an array, not {json}"),
        }
    }

    /// Returns the id of the type `name`. For a name that is not defined yet, reserves an id for its definition.
    fn resolve_name(&mut self, name: &str, namespace: &str) -> TypeId {
        let full_name = qualify_name(name, namespace);
        let find_defined = || self.names.get(&full_name).or_else(|| self.names.get(name)).copied();
        find_primitive(name).or_else(find_defined).unwrap_or_else(|| {
            // `Any` marks a reserved id. No Avro type is `Any` once parsing has succeeded.
            let reserve = || (self.schema.model.add_type(Type::Any), self.field_name.clone());
            self.undefined.entry(full_name).or_insert_with(reserve).0
        })
    }

    fn parse_union(&mut self, branches: &[Value], namespace: &str) -> Result<TypeId, SchemaError> {
        let branches: Vec<_> =
            branches.iter().map(|json| self.parse_type(json, namespace)).collect::<Result<_, _>>()?;
        if branches.iter().any(|&branch| matches!(self.schema.model[branch], Type::Union(_) | Type::Optional(_))) {
            bail_schema!("a union cannot directly contain another union");
        }
        let (inner, null_last) = match branches[..] {
            [NULL, inner] if inner != NULL => (inner, false),
            [inner, NULL] if inner != NULL => (inner, true),
            _ => return Ok(self.schema.model.add_type(Type::Union(branches))),
        };
        let model = &mut self.schema.model;
        let id = *self.optionals.entry((inner, null_last)).or_insert_with(|| model.add_type(Type::Optional(inner)));
        if null_last {
            self.schema.null_last.insert(id);
        }
        Ok(id)
    }

    fn parse_object(&mut self, object: &Object, namespace: &str) -> Result<TypeId, SchemaError> {
        let kind = require_attribute(object, "type", "a type")?;
        object.get("logicalType").and_then(Value::as_str).map_or(Ok(()), check_name_length)?;
        if let Some(tags) = object.get(TAGS) {
            self.schema.model.type_tags.push(TypeTags { field_name: self.field_name.clone(), tags: parse_tags(tags) });
        }
        let base = match kind.as_str() {
            Some("record" | "error") => return self.parse_record(object, namespace),
            Some("enum") => return self.parse_enum(object, namespace),
            Some("fixed") => return self.parse_fixed(object, namespace),
            Some("array") => {
                let items = self.parse_type(require_attribute(object, "items", "an array")?, namespace)?;
                self.schema.model.add_type(Type::Array(items))
            }
            Some("map") => {
                let value = self.parse_type(require_attribute(object, "values", "a map")?, namespace)?;
                self.schema.model.add_type(Type::Map { key: STRING, value })
            }
            _ => self.parse_type(kind, namespace)?,
        };
        Ok(self.add_logical_type(base, object))
    }

    /// Adds a named type. Returns its id, and the id that `name` resolves to, which differs for a logical type.
    fn define_type(&mut self, name: &str, ty: Type, object: &Object) -> (TypeId, TypeId) {
        let model = &mut self.schema.model;
        model.aliases.extend(object.get("aliases").map(|aliases| (name.to_owned(), parse_strings(Some(aliases)))));
        let id = self.undefined.remove(name).map_or_else(|| model.add_type(Type::Any), |(id, _)| id);
        let logical = parse_logical_type(&ty, object);
        let base = if logical.is_some() { model.add_type(Type::Any) } else { id };
        if let Some(logical) = logical {
            model.types[id] = Type::Logical { base, logical };
        }
        model.types[base] = ty;
        model.attributes.extend(collect_attributes(object).map(|attributes| (id, attributes)));
        self.names.insert(name.to_owned(), id);
        (base, id)
    }

    fn parse_record(&mut self, object: &Object, namespace: &str) -> Result<TypeId, SchemaError> {
        let name = parse_full_name(object, namespace, "a record")?;
        let Some(Value::Array(field_list)) = object.get("fields") else {
            bail_schema!("the record {name} needs an array of \"fields\"");
        };
        let (base, id) = self.define_type(&name, Type::Record(Record::default()), object);
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let (mut fields, mut seen) = (Vec::new(), FxHashSet::default());
        for json in field_list {
            let (Some(field), Some(ty)) = (json["name"].as_str(), json.get("type")) else {
                bail_schema!("every field of {name} needs a \"name\" and a \"type\"");
            };
            if !seen.insert(field) {
                bail_schema!("the record {name} has two fields named {field}");
            }
            let outer_field_name = std::mem::replace(&mut self.field_name, format!("{name}.{field}"));
            let ty =
                self.parse_type(ty, namespace).map_err(|error| SchemaError(format!("in {name}.{field}: {error}")))?;
            self.field_name = outer_field_name;
            let aliases = parse_strings(json.get("aliases"));
            let base_type = &self.schema.model[self.schema.model.get_base_type(ty)];
            let default = json
                .get("default")
                .map(|default| coerce_default(base_type, default).unwrap_or_else(|| default.clone()));
            fields.push(Field {
                name: field.to_owned(),
                ty,
                doc: parse_string(json.get("doc")),
                aliases,
                default,
                tags: json.get(TAGS).map(parse_tags).unwrap_or_default(),
                ..Field::default()
            });
        }
        self.schema.model.types[base] =
            Type::Record(Record { name, doc: parse_string(object.get("doc")), fields, rest: None });
        Ok(id)
    }

    fn parse_enum(&mut self, object: &Object, namespace: &str) -> Result<TypeId, SchemaError> {
        let name = parse_full_name(object, namespace, "an enum")?;
        let symbols = parse_strings(object.get("symbols"));
        symbols.iter().try_for_each(|symbol| check_name_length(symbol))?;
        let distinct = symbols.iter().collect::<FxHashSet<_>>().len();
        if object.get("symbols").and_then(Value::as_array).map(Vec::len) != Some(distinct) {
            bail_schema!("the enum {name} needs \"symbols\": an array of distinct strings");
        }
        let fallback = parse_string(object.get("default"))
            .and_then(|default| symbols.iter().position(|symbol| *symbol == default));
        let symbols = symbols.into_iter().zip(0..).collect();
        let ty =
            Enum { name: name.clone(), doc: parse_string(object.get("doc")), symbols, fallback, ..Enum::default() };
        Ok(self.define_type(&name, Type::Enum(ty), object).1)
    }

    fn parse_fixed(&mut self, object: &Object, namespace: &str) -> Result<TypeId, SchemaError> {
        let name = parse_full_name(object, namespace, "a fixed")?;
        let Some(size) = object.get("size").and_then(parse_integer).filter(|&size| size >= 0) else {
            bail_schema!("the fixed {name} needs a \"size\": a non-negative integer");
        };
        Ok(self.define_type(&name, Type::Fixed { name: name.clone(), size: size as usize }, object).1)
    }

    /// Returns the id of the unnamed type `base` with the logical type and the attributes of `object`.
    fn add_logical_type(&mut self, base: TypeId, object: &Object) -> TypeId {
        let Some(attributes) = collect_attributes(object) else { return base };
        let model = &mut self.schema.model;
        let id = match parse_logical_type(&model[base], object) {
            Some(logical) => model.add_type(Type::Logical { base, logical }),
            // Primitive types are shared, so one with attributes needs its own id.
            None if base != NULL && base < PRIMITIVES.len() => model.add_type(model[base].clone()),
            None if matches!(model[base], Type::Array(_) | Type::Map { .. }) => base,
            None => return base,
        };
        model.attributes.insert(id, attributes);
        id
    }
}

/// Returns the value that Java reads for a `default` that is invalid for the field type `ty`: the number in a quoted
/// float, and no items for a collection whose default is null or has no items. Otherwise returns `None`.
fn coerce_default(ty: &Type, default: &Value) -> Option<Value> {
    match (ty, default) {
        (Type::Float | Type::Double, Value::String(text)) => Number::from_f64(text.parse().ok()?).map(Value::Number),
        (_, Value::Array(items)) if !items.is_empty() => None,
        (_, Value::Object(entries)) if !entries.is_empty() => None,
        (Type::Array(_), _) => Some(Value::Array(Vec::new())),
        (Type::Map { .. }, _) => Some(Value::Object(Map::new())),
        _ => None,
    }
}

/// Returns the attributes that converters receive: all but the nested types. `None` if no converter can apply.
fn collect_attributes(object: &Object) -> Option<Object> {
    let attributes = object.iter().filter(|(key, _)| !matches!(key.as_str(), "type" | "fields" | "items" | "values"));
    (object.contains_key("logicalType") || object.contains_key(CONNECT_NAME))
        .then(|| attributes.map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// Returns `None` for a logical type that is invalid for `base`, which the specification tells readers to ignore.
fn parse_logical_type(base: &Type, object: &Object) -> Option<Logical> {
    use TimeUnit::{Micros, Millis, Nanos};
    let name = object.get("logicalType")?.as_str()?;
    let (is_int, is_long) = (matches!(base, Type::Int32), matches!(base, Type::Int64));
    let (logical, is_valid) = match name {
        "date" => (Logical::Date, is_int),
        "time-millis" => (Logical::Time(Millis), is_int),
        "time-micros" => (Logical::Time(Micros), is_long),
        "timestamp-millis" => (Logical::Timestamp(Millis), is_long),
        "timestamp-micros" => (Logical::Timestamp(Micros), is_long),
        "timestamp-nanos" => (Logical::Timestamp(Nanos), is_long),
        "local-timestamp-millis" => (Logical::LocalTimestamp(Millis), is_long),
        "local-timestamp-micros" => (Logical::LocalTimestamp(Micros), is_long),
        "local-timestamp-nanos" => (Logical::LocalTimestamp(Nanos), is_long),
        "uuid" => (Logical::Uuid, matches!(base, Type::String | Type::Fixed { size: 16, .. })),
        "decimal" => {
            let precision = parse_integer(object.get("precision")?)?;
            // The specification forbids a negative scale, but Kafka Connect writes one for `NUMBER(6, -1)` columns.
            let scale = object.get("scale").map_or(Some(0), parse_integer)?;
            let is_valid = matches!(base, Type::Bytes | Type::Fixed { .. }) && precision > 0 && scale <= precision;
            (Logical::Decimal { precision: precision as u32, scale }, is_valid)
        }
        "duration" if matches!(base, Type::Fixed { size: 12, .. }) => (Logical::Duration, true),
        _ => {
            let is_invalid =
                matches!(base, Type::Any | Type::Null | Type::Union(_) | Type::Optional(_) | Type::Logical { .. });
            (Logical::Other(name.to_owned()), !is_invalid)
        }
    };
    is_valid.then_some(logical)
}

fn find_primitive(name: &str) -> Option<TypeId> {
    PRIMITIVES.iter().position(|(primitive, _)| *primitive == name)
}

fn require_attribute<'a>(object: &'a Object, key: &str, owner: &str) -> Result<&'a Value, SchemaError> {
    object.get(key).ok_or_else(|| SchemaError(format!("{owner} needs \"{key}\"")))
}

fn parse_full_name(object: &Object, enclosing: &str, kind: &str) -> Result<String, SchemaError> {
    let Some(name) = object.get("name").and_then(Value::as_str).filter(|name| !name.is_empty()) else {
        bail_schema!("{kind} needs a \"name\"");
    };
    let name = qualify_name(name, object.get("namespace").and_then(Value::as_str).unwrap_or(enclosing));
    check_name_length(&name).map(|()| name)
}

fn check_name_length(name: &str) -> Result<(), SchemaError> {
    if name.len() > MAX_NAME_BYTES {
        bail_schema!(
            "a full name, symbol or logical type name is longer than {MAX_NAME_BYTES} bytes: {} bytes",
            name.len()
        );
    }
    Ok(())
}

fn qualify_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        return name.strip_prefix('.').unwrap_or(name).to_owned();
    }
    format!("{namespace}.{name}")
}

fn parse_string(json: Option<&Value>) -> Option<String> {
    json?.as_str().map(str::to_owned)
}

/// A single tag may lack its list. Ignoring that tag would leave its field unencrypted.
fn parse_tags(json: &Value) -> Vec<String> {
    json.as_str().map_or_else(|| parse_strings(Some(json)), |tag| vec![tag.to_owned()])
}

fn parse_strings(json: Option<&Value>) -> Vec<String> {
    json.and_then(Value::as_array).into_iter().flatten().filter_map(|item| parse_string(Some(item))).collect()
}
