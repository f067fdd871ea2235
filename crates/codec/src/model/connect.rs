//! Recognizes the types of Kafka Connect and Debezium, in the output of the Avro, Protobuf and JSON Schema converters.

use rustc_hash::FxHashSet;
use serde_json::{Map, Value};

use super::TimeUnit::{Micros, Millis, Nanos};
use super::{Logical, Model, Record, Type, TypeId, WellKnown, get_simple_name};
use crate::options::Options;
use crate::schema::Format;

/// The attribute with the name of a Connect schema. The JSON Schema converter writes the name as `title`.
pub const CONNECT_NAME: &str = "connect.name";
/// The precision of a Connect decimal that declares none: the digit limit of the decimal converter.
const DEFAULT_PRECISION: u32 = 10_000;

impl Model {
    /// Makes a logical type of each Connect type that `options` convert, with `connect_types` or a user's converter.
    ///
    /// Type ids and the tape layout do not change, so the result describes the same tapes as `self`.
    pub fn apply_options(mut self, format: Format, options: &Options) -> Self {
        if !options.connect_types && options.custom_logical_types.is_empty() {
            return self;
        }
        let type_count = self.types.len();
        if format == Format::Json {
            self.replace_ambiguous_branches(options);
        }
        let bases: FxHashSet<_> =
            (0..self.types.len()).filter_map(|id| Some(self.get_base_type(id)).filter(|&base| base != id)).collect();
        for id in (0..type_count).filter(|id| !bases.contains(id)) {
            let Some(logical) = self.select_logical_type(id, format, options) else { continue };
            let base = match self[id] {
                Type::Logical { base, .. } => base,
                _ => self.add_type(self[id].clone()),
            };
            self.types[id] = Type::Logical { base, logical };
        }
        self
    }

    /// A user's converter for the `connect.name` comes first, then one for the `logicalType`, then `connect_types`.
    fn select_logical_type(&self, id: TypeId, format: Format, options: &Options) -> Option<Logical> {
        let attributes = self.attributes.get(&id);
        let name = attributes.and_then(|attributes| attributes.get(CONNECT_NAME)?.as_str());
        let has_converter = |name: &str| options.custom_logical_types.iter().any(|custom| custom == name);
        if let Some(name) = name.filter(|name| has_converter(name)) {
            return Some(Logical::Other(name.to_owned()));
        }
        let logical = match (&self[id], format) {
            _ if !options.connect_types => return None,
            (Type::Logical { logical, .. }, Format::Avro | Format::Protobuf)
                if has_converter(&logical.format_name()) =>
            {
                return None;
            }
            (
                Type::Logical {
                    logical: logical @ Logical::WellKnown(WellKnown::Timestamp | WellKnown::Decimal), ..
                },
                _,
            ) => logical.clone(),
            (Type::Record(record), Format::Protobuf) => self.recognize_message(record)?,
            _ => self.recognize_name(name?, &self[self.get_base_type(id)], attributes?, format)?,
        };
        Some(Logical::Connect(Box::new(logical)))
    }

    fn recognize_name(
        &self,
        name: &str,
        base: &Type,
        attributes: &Map<String, Value>,
        format: Format,
    ) -> Option<Logical> {
        let is_integer = matches!(base, Type::Int32 | Type::Int64);
        let is_string = matches!(base, Type::String);
        let (logical, is_valid) = match name {
            "org.apache.kafka.connect.data.Date" | "io.debezium.time.Date" => {
                (Logical::Date, matches!((base, format), (Type::Int32, _) | (Type::Int64, Format::Json)))
            }
            "org.apache.kafka.connect.data.Time" | "io.debezium.time.Time" => (Logical::Time(Millis), is_integer),
            "io.debezium.time.MicroTime" => (Logical::Time(Micros), is_integer),
            "io.debezium.time.NanoTime" => (Logical::Time(Nanos), is_integer),
            "org.apache.kafka.connect.data.Timestamp" => (Logical::Timestamp(Millis), is_integer),
            // Debezium uses these for columns without a time zone.
            "io.debezium.time.Timestamp" => (Logical::LocalTimestamp(Millis), is_integer),
            "io.debezium.time.MicroTimestamp" => (Logical::LocalTimestamp(Micros), is_integer),
            "io.debezium.time.NanoTimestamp" => (Logical::LocalTimestamp(Nanos), is_integer),
            "io.debezium.time.ZonedTimestamp" => (Logical::Timestamp(Nanos), is_string),
            "io.debezium.data.Json" => (Logical::Json, is_string),
            "io.debezium.data.VariableScaleDecimal" => (
                Logical::WellKnown(WellKnown::Decimal),
                matches!(base, Type::Record(record) if self.is_variable_decimal(record)),
            ),
            "org.apache.kafka.connect.data.Decimal" => {
                let get = |key, parameter| {
                    parse_integer(attributes.get(key).or_else(|| attributes.get("connect.parameters")?.get(parameter))?)
                };
                let precision =
                    get("precision", "connect.decimal.precision").and_then(|precision| precision.try_into().ok());
                let logical = Logical::Decimal {
                    precision: precision.unwrap_or(DEFAULT_PRECISION),
                    scale: get("scale", "scale")?,
                };
                (logical, format == Format::Json || matches!(base, Type::Bytes | Type::Fixed { .. }))
            }
            _ => return None,
        };
        is_valid.then_some(logical)
    }

    /// The Protobuf converter writes no Connect names, so only types that have their own message are recognizable.
    fn recognize_message(&self, record: &Record) -> Option<Logical> {
        let has_int_fields = |names: &[&str]| {
            record.fields.iter().map(|field| &field.name).eq(names)
                && record.fields.iter().all(|field| matches!(self[field.ty], Type::Int32))
        };
        match record.name.as_str() {
            "google.type.Date" if has_int_fields(&["year", "month", "day"]) => Some(Logical::Date),
            "google.type.TimeOfDay" if has_int_fields(&["hours", "minutes", "seconds", "nanos"]) => {
                Some(Logical::Time(Nanos))
            }
            name if get_simple_name(name) == "VariableScaleDecimal" && self.is_variable_decimal(record) => {
                Some(Logical::WellKnown(WellKnown::Decimal))
            }
            _ => None,
        }
    }

    fn is_variable_decimal(&self, record: &Record) -> bool {
        record.fields.len() == 2
            && record.fields.iter().all(|field| {
                matches!(
                    (field.name.as_str(), &self[field.ty]),
                    ("scale", Type::Int32 | Type::Int64) | ("value", Type::Bytes | Type::String)
                )
            })
    }

    /// Whether the JSON type `id` is a Connect decimal, which a message holds as a number or as a base64 string.
    pub fn is_base64_number(&self, id: TypeId) -> bool {
        matches!(self[self.get_base_type(id)], Type::Double)
            && self
                .attributes
                .get(&id)
                .and_then(|attributes| attributes.get("connect.type"))
                .is_some_and(|name| name == "bytes")
    }

    /// A JSON value does not name its branch of a union. So a branch is converted only if no other branch has the same
    /// JSON type, before or after conversion. Any other branch is replaced with a copy that is not converted.
    fn replace_ambiguous_branches(&mut self, options: &Options) {
        for id in 0..self.types.len() {
            let Type::Union(mut branches) = self[id].clone() else { continue };
            let conversions: Vec<_> =
                branches.iter().map(|&branch| self.select_logical_type(branch, Format::Json, options)).collect();
            let kinds: Vec<_> = std::iter::zip(&branches, &conversions)
                .map(|(&branch, logical)| self.get_scalar_kinds(branch, logical.as_ref(), options))
                .collect();
            let is_shared = [0, 1].map(|kind| kinds.iter().filter(|kinds| kinds[kind]).count() > 1);
            for ((branch, logical), kinds) in branches.iter_mut().zip(&conversions).zip(kinds) {
                let Some(logical) = logical else { continue };
                let converts_to_any = matches!(logical.get_inner(), Logical::Json | Logical::Other(_));
                if converts_to_any || (0..2).any(|kind| kinds[kind] && is_shared[kind]) {
                    let copy = self.add_type(self[*branch].clone());
                    self.attributes.insert(copy, self.attributes[branch].clone());
                    *branch = copy;
                }
            }
            self.types[id] = Type::Union(branches);
        }
    }

    /// Returns whether a value of the JSON type `id` can be a number and a string, before or after its conversion.
    fn get_scalar_kinds(&self, id: TypeId, conversion: Option<&Logical>, options: &Options) -> [bool; 2] {
        let converts_to_string = match conversion.map(Logical::get_inner) {
            Some(Logical::Decimal { .. } | Logical::WellKnown(WellKnown::Decimal)) => true,
            Some(Logical::Timestamp(Micros | Nanos) | Logical::LocalTimestamp(_)) => !options.temporal,
            _ => false,
        };
        let [is_number, is_string] = match &self[self.get_base_type(id)] {
            Type::Int32 | Type::Int64 | Type::Float | Type::Double => [true, self.is_base64_number(id)],
            Type::String => [false, true],
            Type::Literals(values) => [values.iter().any(Value::is_number), values.iter().any(Value::is_string)],
            _ => [false, false],
        };
        [is_number, is_string || converts_to_string]
    }
}

/// Parses an integer attribute. Accepts `"2"` and `2.0` too, which some producers write.
pub fn parse_integer(json: &Value) -> Option<i32> {
    let number = json.as_f64().or_else(|| json.as_str()?.parse().ok())?;
    Some(number as i32).filter(|&integer| f64::from(integer) == number)
}
