//! Decides which logical types are converted, and describes them to the converters in `js/engine/logical`.

use serde_json::{Value, json};

use super::{Conversion, JsTypeMapping, Kind};
use schemawire_codec::model::{Logical, TimeUnit, Type, TypeId, WellKnown};
use schemawire_codec::schema::Format;

impl JsTypeMapping<'_> {
    pub fn get_conversion(&self, base: TypeId, logical: &Logical) -> Conversion {
        let is_enabled = match logical {
            Logical::Connect(_) => true,
            // The `format` keyword of JSON Schema is only an annotation.
            _ if self.format == Format::Json && !matches!(logical, Logical::Other(_)) => false,
            _ if self.options.custom_logical_types.contains(&logical.format_name()) => return Conversion::Custom,
            _ => self.options.logical_types,
        };
        match self.get_converted_kind(&self.model[base], logical.get_inner()) {
            Some(kind) if is_enabled => Conversion::BuiltIn(kind),
            _ => Conversion::None,
        }
    }

    fn get_converted_kind(&self, base: &Type, logical: &Logical) -> Option<Kind> {
        let temporal = self.options.temporal;
        Some(match logical {
            Logical::Date if temporal => Kind::PlainDate,
            Logical::Time(_) if temporal => Kind::PlainTime,
            Logical::Timestamp(_) | Logical::WellKnown(WellKnown::Timestamp) if temporal => Kind::Instant,
            Logical::LocalTimestamp(_) if temporal => Kind::PlainDateTime,
            Logical::Duration | Logical::WellKnown(WellKnown::Duration) if temporal => Kind::Duration,
            Logical::Timestamp(_) | Logical::Uuid if matches!(base, Type::String) => return None,
            Logical::Date | Logical::Timestamp(TimeUnit::Millis) => Kind::Date,
            Logical::Timestamp(_) | Logical::LocalTimestamp(_) | Logical::Decimal { .. } | Logical::Uuid => {
                Kind::String
            }
            Logical::WellKnown(WellKnown::Timestamp | WellKnown::Duration | WellKnown::Decimal) => Kind::String,
            Logical::WellKnown(WellKnown::Struct) => Kind::Object,
            Logical::WellKnown(WellKnown::ListValue) => Kind::Array,
            Logical::WellKnown(WellKnown::Value | WellKnown::Wrapper) | Logical::Json => Kind::Unknown,
            Logical::Time(_) | Logical::Duration | Logical::Other(_) | Logical::Connect(_) => return None,
        })
    }

    /// Whether encoding accepts the converted value of `logical`. For most types, the options do not matter.
    pub fn accepts_converted(&self, logical: &Logical) -> bool {
        match logical {
            Logical::Connect(_) | Logical::WellKnown(WellKnown::Timestamp | WellKnown::Duration) => true,
            Logical::WellKnown(_) => self.options.logical_types,
            Logical::Other(_) => false,
            _ => self.format != Format::Json,
        }
    }

    /// Whether values of `logical` pass through a converter before they are encoded.
    pub(super) fn has_encoder(&self, base: TypeId, logical: &Logical) -> bool {
        self.accepts_converted(logical) || self.get_conversion(base, logical) == Conversion::Custom
    }

    /// Returns the `LogicalTypeDescription` of the type `id`.
    pub(super) fn describe_logical_type(&self, id: TypeId, base: TypeId, logical: &Logical) -> Value {
        let mut description = json!({ "name": logical.format_name(), "isTemporal": self.options.temporal });
        let inner = logical.get_inner();
        let is_decimal = matches!(inner, Logical::Decimal { .. } | Logical::WellKnown(WellKnown::Decimal));
        match self.model[base] {
            _ if is_decimal && self.format == Format::Json => description["base"] = json!("base64"),
            Type::Fixed { size, .. } => description["size"] = json!(size),
            Type::String => description["base"] = json!("string"),
            Type::Record(_) => description["base"] = json!("record"),
            _ => {}
        }
        if let Logical::Decimal { precision, scale } = inner {
            (description["precision"], description["scale"]) = (json!(precision), json!(scale));
        }
        if self.get_conversion(base, logical) == Conversion::Custom {
            description["attributes"] = Value::Object(self.model.attributes.get(&id).cloned().unwrap_or_default());
        }
        description
    }
}
