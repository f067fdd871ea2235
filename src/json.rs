//! The native calls that the JavaScript side of the JSON codec makes outside the hot path.

use std::any::Any;

use napi::bindgen_prelude::{Error, Result};
use napi_derive::napi;

use super::ffi::NativePlan;
use super::schema::NativeSchema;
use schemawire_codec::json_schema::{Decoder, Encoder, JsonSchema};

#[napi]
impl NativeSchema {
    #[napi(catch_unwind)]
    pub fn json_property_names(&self) -> Result<Vec<String>> {
        Ok(self.as_json_schema()?.property_names().to_vec())
    }

    #[napi(catch_unwind)]
    pub fn json_document(&self, reference: Option<String>) -> Result<Option<String>> {
        Ok(self.as_json_schema()?.find_document(reference.as_deref()).map(ToString::to_string))
    }

    #[napi(catch_unwind)]
    pub fn list_json_warnings(&self) -> Result<Vec<String>> {
        Ok(self.as_json_schema()?.list_warnings())
    }

    #[napi(catch_unwind)]
    pub fn is_json_draft_ambiguous(&self) -> Result<bool> {
        Ok(self.as_json_schema()?.is_draft_ambiguous())
    }

    #[napi(catch_unwind)]
    pub fn accepts_json(&self, text: String) -> Result<bool> {
        Ok(self.as_json_schema()?.accepts_text(&text))
    }

    fn as_json_schema(&self) -> Result<&JsonSchema> {
        (&*self.schema as &dyn Any).downcast_ref().ok_or_else(|| Error::from_reason("the schema is not a JSON Schema"))
    }
}

#[napi]
impl NativePlan {
    #[napi(catch_unwind)]
    pub fn json_key(&self, id: u32) -> Result<String> {
        self.with_plan(|decoder: &Decoder| decoder.get_key_name(id)).ok_or_else(create_lookup_error)
    }

    #[napi(catch_unwind)]
    pub fn json_layout(&self, id: u32) -> Result<Vec<u32>> {
        self.with_plan(|decoder: &Decoder| decoder.get_layout_keys(id)).ok_or_else(create_lookup_error)
    }

    #[napi(catch_unwind)]
    pub fn add_json_name(&self, name: String) -> Result<u32> {
        self.with_plan(|encoder: &Encoder| Some(encoder.add_name(&name))).ok_or_else(create_lookup_error)
    }
}

fn create_lookup_error() -> Error {
    Error::from_reason("internal error: the plan is not a JSON plan, or has no key or layout with that id")
}
