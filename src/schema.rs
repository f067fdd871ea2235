//! The JavaScript class of a compiled schema.

use std::ops::Deref;
use std::sync::Arc;

use napi::bindgen_prelude::{Buffer, Env, Error, Result};
use napi_derive::napi;

use crate::memory::ExternalMemory;
use schemawire_codec::error::SchemaError;
use schemawire_codec::model::Model;
use schemawire_codec::options::Options;
use schemawire_codec::schema::{Dependency, Format, Schema, SchemaBundle};
use schemawire_codec::{avro, envelope, protobuf};
use schemawire_codegen::js::{self, JsTypeMapping};
use schemawire_rules::EncryptedFields;

pub fn to_napi_error(error: SchemaError) -> Error {
    Error::from_reason(error.0)
}

/// Deserializes a plain JavaScript value, such as the name of an enum variant.
pub fn from_js<T: serde::de::DeserializeOwned>(value: impl Into<serde_json::Value>) -> Result<T> {
    Ok(serde_json::from_value(value.into())?)
}

#[napi(object)]
pub struct NativeDependency {
    pub name: String,
    pub schema: String,
}

fn create_bundle(format: String, schema: String, dependencies: Vec<NativeDependency>) -> Result<SchemaBundle> {
    let dependencies = dependencies.into_iter().map(|NativeDependency { name, schema }| Dependency { name, schema });
    Ok(SchemaBundle { format: from_js(format)?, schema, dependencies: dependencies.collect() })
}

/// A compiled schema, until [`NativeSchema::dispose`]. JavaScript compiles a new one instead of using a disposed one.
pub struct SchemaHandle(Option<(Arc<dyn Schema>, ExternalMemory)>);

impl SchemaHandle {
    pub fn as_arc(&self) -> &Arc<dyn Schema> {
        &self.0.as_ref().expect("the schema has not been disposed").0
    }
}

impl Deref for SchemaHandle {
    type Target = dyn Schema;

    fn deref(&self) -> &Self::Target {
        &**self.as_arc()
    }
}

#[napi]
pub struct NativeSchema {
    pub(super) schema: SchemaHandle,
    pub(super) format: Format,
    pub(super) options: Options,
    encrypted_fields: Option<EncryptedFields>,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaOptions {
    #[serde(flatten)]
    options: Options,
    /// Set for a schema whose values pass between an ENCRYPT rule and a user's executor.
    encrypted_fields: Option<EncryptedFields>,
}

#[napi]
impl NativeSchema {
    /// `options` is JSON.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        format: String,
        schema: String,
        dependencies: Vec<NativeDependency>,
        options: String,
    ) -> Result<Self> {
        let SchemaOptions { options, encrypted_fields } = serde_json::from_str(&options)?;
        let bundle = create_bundle(format, schema, dependencies)?;
        let compile =
            || schemawire_codec::schema::compile_schema_with_options(&bundle, &options).map_err(to_napi_error);
        Ok(Self {
            schema: SchemaHandle(Some(ExternalMemory::measure(env, compile)?)),
            format: bundle.format,
            options,
            encrypted_fields,
        })
    }

    /// Frees the compiled schema without waiting for garbage collection. Every other method then throws.
    #[napi(catch_unwind)]
    pub fn dispose(&mut self) {
        self.schema.0 = None;
    }

    #[napi(catch_unwind)]
    pub fn get_record_name(&self) -> Option<String> {
        self.schema.record_name()
    }

    #[napi(catch_unwind)]
    pub fn get_message_types(&self) -> Vec<String> {
        self.schema.message_types().iter().map(|ty| ty.full_name.clone()).collect()
    }

    #[napi(catch_unwind)]
    pub fn encode_message_indexes(&self, message_type_index: u32) -> Result<Buffer> {
        let indexes = self
            .schema
            .message_types()
            .get(message_type_index as usize)
            .map(envelope::encode_confluent_indexes)
            .transpose()
            .map_err(to_napi_error)?;
        Ok(indexes.unwrap_or_default().into())
    }

    #[napi(catch_unwind)]
    pub fn generate_value_reader(&self, message_type_index: u32) -> Result<String> {
        self.with_type_mapping(message_type_index, js::generate_value_reader)
    }

    /// `polymorphic_ids` lists the record types whose values have many hidden classes.
    #[napi(catch_unwind)]
    pub fn generate_value_writer(&self, message_type_index: u32, polymorphic_ids: Vec<u32>) -> Result<String> {
        let ids: Vec<_> = polymorphic_ids.into_iter().map(|id| id as usize).collect();
        self.with_type_mapping(message_type_index, |mapping| js::generate_value_writer(mapping, &ids))
    }

    /// Returns the JSON of the table that the interpreter reads.
    #[napi(catch_unwind)]
    pub fn build_type_table(&self, message_type_index: u32) -> Result<String> {
        self.with_type_mapping(message_type_index, js::build_type_table)
    }

    /// Returns null if the options convert no type of this JSON Schema.
    #[napi(catch_unwind)]
    pub fn generate_json_conversions(&self) -> Option<String> {
        let has_connect_converter = self.options.custom_logical_types.iter().any(|name| name.contains('.'));
        if !self.options.connect_types && !has_connect_converter {
            return None;
        }
        // A schema that is too complex for a model is not the output of Kafka Connect.
        self.with_type_mapping(0, js::generate_json_conversions).ok()?
    }

    pub(super) fn build_model(&self, message_type_index: u32) -> Result<Model> {
        self.schema.build_model(message_type_index as usize).map_err(to_napi_error)
    }

    pub(super) fn with_type_mapping<T>(
        &self,
        message_type_index: u32,
        callback: impl FnOnce(JsTypeMapping) -> T,
    ) -> Result<T> {
        let mut model = self.build_model(message_type_index)?.apply_options(self.format, &self.options);
        if let Some(fields) = &self.encrypted_fields {
            fields.remove_conversions(&mut model, &*self.schema, message_type_index as usize).map_err(to_napi_error)?;
        }
        Ok(callback(JsTypeMapping::new(&model, self.format, &self.options)))
    }
}

/// Returns the text of an Avro schema as plain JSON: without a byte order mark, and with spaces in place of comments.
#[napi(catch_unwind)]
pub fn strip_avro_comments(schema: String) -> String {
    avro::strip_comments(&schema).into_owned()
}

/// Describes how a schema violates its format's specification, if it does.
#[napi(catch_unwind)]
pub fn find_specification_violation(
    format: String,
    schema: String,
    dependencies: Vec<NativeDependency>,
) -> Result<Option<String>> {
    let bundle = create_bundle(format, schema, dependencies)?;
    let result = match bundle.format {
        Format::Avro => avro::check_strictly(&bundle),
        Format::Protobuf => protobuf::check_strictly(&bundle),
        Format::Json => Ok(()),
    };
    Ok(result.err().map(|error| error.0))
}
