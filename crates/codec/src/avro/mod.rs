//! Avro: the schema parser, and the plans that convert between its binary encoding and the tape.

mod decode;
mod defaults;
mod encode;
mod parse;
mod resolve;
mod short_values;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::borrow::Cow;

use rustc_hash::FxHashSet;

pub use parse::{local_names, strip_comments};

use self::resolve::Purpose;
use crate::compatibility::{Incompatibility, format_mismatch};
use crate::error::SchemaError;
use crate::model::{Model, Type, TypeId};
use crate::options::Options;
use crate::schema::{Decode, Encode, Format, Schema, SchemaBundle};
use crate::{bail_schema, json_text};

/// The model, plus the details that only Avro's binary encoding needs.
#[derive(Debug, Clone, Default)]
pub struct AvroSchema {
    model: Model,
    /// The records whose encoding has no bytes.
    zero_width_records: FxHashSet<TypeId>,
    /// The optional types whose union has null as its second branch.
    null_last: FxHashSet<TypeId>,
}

/// The id of the null type in every Avro model.
const NULL: TypeId = 0;

impl AvroSchema {
    pub fn new(bundle: &SchemaBundle) -> Result<Self, SchemaError> {
        parse::parse_bundle(bundle)
    }

    fn with_connect_types(&self) -> Self {
        let (schema, options) = (self.clone(), Options { connect_types: true, ..Options::default() });
        Self { model: schema.model.apply_options(Format::Avro, &options), ..schema }
    }

    /// Returns the branches of the union `id` in wire order, or `None` for any other type.
    fn get_branches(&self, id: TypeId) -> Option<Cow<'_, [TypeId]>> {
        match &self.model[id] {
            Type::Optional(inner) if self.null_last.contains(&id) => Some(vec![*inner, NULL].into()),
            Type::Optional(inner) => Some(vec![NULL, *inner].into()),
            Type::Union(branches) => Some(branches.into()),
            _ => None,
        }
    }

    fn is_zero_width(&self, id: TypeId) -> bool {
        let id = self.model.get_base_type(id);
        match self.model[id] {
            Type::Null | Type::Fixed { size: 0, .. } => true,
            Type::Record(_) => self.zero_width_records.contains(&id),
            _ => false,
        }
    }
}

impl Schema for AvroSchema {
    fn record_name(&self) -> Option<String> {
        match &self.model[self.model.get_base_type(self.model.root)] {
            Type::Record(record) => Some(record.name.clone()),
            _ => None,
        }
    }

    fn is_root_bytes(&self) -> bool {
        matches!(self.model[self.model.get_base_type(self.model.root)], Type::Bytes)
    }

    fn build_model(&self, _root: usize) -> Result<Model, SchemaError> {
        Ok(self.model.clone())
    }

    fn create_decoder(&self, reader: Option<&dyn Schema>, options: &Options) -> Result<Box<dyn Decode>, SchemaError> {
        let Some(reader) = reader.map_or(Some(self), downcast_to_avro) else {
            bail_schema!("the reader schema of an Avro message must be an Avro schema");
        };
        let plan = if options.connect_types && !std::ptr::eq(self, reader) {
            // Two Connect types with one base type, such as milliseconds and microseconds, must not match either.
            let [writer, reader] = [self, reader].map(Self::with_connect_types);
            resolve::compile_plan(&writer, &reader, Purpose::Decoding)
        } else {
            resolve::compile_plan(self, reader, Purpose::Decoding)
        };
        Ok(Box::new(decode::Plan { allow_trailing_bytes: options.allow_trailing_bytes, ..plan }))
    }

    fn create_encoder(&self, _root: usize, options: &Options) -> Result<Box<dyn Encode>, SchemaError> {
        Ok(Box::new(encode::Plan::new(self, options.limits.message_bytes)))
    }

    fn find_incompatibilities(&self, writer: &dyn Schema) -> Result<Vec<Incompatibility>, SchemaError> {
        let Some(writer) = downcast_to_avro(writer) else { return Ok(vec![format_mismatch()]) };
        Ok(resolve::compile_plan(writer, self, Purpose::CompatibilityCheck).mismatches)
    }
}

fn downcast_to_avro(schema: &dyn Schema) -> Option<&AvroSchema> {
    (schema as &dyn Any).downcast_ref()
}

/// Validates `bundle` against the Avro specification, which is stricter than registries and [`AvroSchema::new`].
pub fn check_strictly(bundle: &SchemaBundle) -> Result<(), SchemaError> {
    let dependencies: Vec<_> =
        bundle.dependencies.iter().map(|dependency| strip_comments(&dependency.schema)).collect();
    let dependencies = dependencies.iter().map(|text| &**text);
    let root = &*strip_comments(&bundle.schema);
    let is_too_deep =
        |text| serde_json::from_str::<serde_json::Value>(text).is_err_and(|error| json_text::is_too_deep(&error));
    // apache-avro cannot parse a schema of this depth, so validation is left to the registry.
    if dependencies.clone().chain([root]).any(is_too_deep) {
        return Ok(());
    }
    apache_avro::Schema::parse_str_with_list(root, dependencies)
        .map(drop)
        .map_err(|error| SchemaError(error.to_string()))
}
