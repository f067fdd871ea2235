//! JSON Schema. The data alone determines how a message is read and written; the schema is used for validation.
//!
//! The fast path checks [`constraints`] while a message is parsed or printed, and can only accept the message. Any
//! other message goes to the full validator, the `jsonschema` crate, which decides and reports the issues.

mod base_uris;
mod budget;
mod compatibility;
mod constraints;
mod decode;
mod encode;
pub mod graph;
mod issues;
mod key_table;
mod layouts;
mod lookahead;
mod match_cache;
mod model;
mod name_patterns;
mod normalize;
pub mod pattern;
mod plan;
mod precision;
mod presence;
mod repair;
mod representation;
mod sources;
pub mod tags;
#[cfg(test)]
mod tests;
mod validate;
mod wide_integers;

use std::any::Any;
use std::sync::{Arc, OnceLock};

pub use decode::Decoder;
pub use encode::Encoder;
pub use normalize::{DATA_KEYWORDS, NAMED_SCHEMAS};
pub use repair::to_pointer_segment;

use crate::bail_schema;
use crate::compatibility::{CompatibilityPolicy, Incompatibility, format_mismatch};
use crate::error::SchemaError;
use crate::json_text::document::Names;
use crate::model::Model;
use crate::options::{JsonDraft, JsonOptions, Options};
use crate::schema::{Decode, Encode, Schema, SchemaBundle};
use graph::Graph;
use plan::Plan;
use sources::{Dialect, Sources};
use validate::{FullValidator, Validators};

pub struct JsonSchema {
    /// The original text, which a compatibility check reads in another dialect.
    bundle: Arc<SchemaBundle>,
    graph: Graph,
    validators: Arc<Validators>,
    /// Indexed by the options `validateFormats` and `connectTypes`.
    plans: [[OnceLock<Arc<Plan>>; 2]; 2],
}

impl JsonSchema {
    pub fn compile(bundle: &SchemaBundle, default_draft: JsonDraft) -> Result<Self, SchemaError> {
        let sources = Sources::parse(bundle, Dialect::Codec(default_draft))?;
        let graph = Graph::resolve(&sources)?;
        let bundle = Arc::new(bundle.clone());
        let validators = Arc::new(Validators::new(bundle.clone(), Dialect::Codec(default_draft), sources, &graph)?);
        Ok(Self { bundle, graph, validators, plans: Default::default() })
    }

    /// Lists the violations of the specification that did not prevent the schema from loading.
    pub fn list_warnings(&self) -> Vec<String> {
        let sources = &self.validators.sources;
        let unused_error = Graph::find_unused_error(sources).filter(|error| !sources.warnings.contains(&error.0));
        sources
            .warnings
            .iter()
            .cloned()
            .chain(unused_error.map(|error| format!("in an unused definition: {error}")))
            .collect()
    }

    /// Whether the schema has no `$schema`, and validates differently under Java's default, draft 7.
    pub fn is_draft_ambiguous(&self) -> bool {
        !self.validators.sources.declares_draft && self.graph.differs_from_draft7
    }

    pub fn get_graph(&self) -> &Graph {
        &self.graph
    }

    /// The property names that the encoder's tape refers to by number, starting at 1.
    pub fn property_names(&self) -> &[String] {
        &self.graph.names
    }

    /// Returns the root document, or the document that `reference` resolves to, with an explicit `$schema`.
    pub fn find_document(&self, reference: Option<&str>) -> Option<&serde_json::Value> {
        self.validators.sources.find_document(reference)
    }

    /// Whether `text`, which must be well-formed JSON, is valid under the schema, including `format`.
    pub fn accepts_text(&self, text: &str) -> bool {
        let options = JsonOptions { validate_formats: true, all_errors: false, ..JsonOptions::default() };
        FullValidator::new(self.validators.clone(), options).validate_text(text.as_bytes(), Names::MayRepeat).is_ok()
    }

    fn get_plan(&self, options: &Options) -> Arc<Plan> {
        let (formats, connect_types) = (options.json.validate_formats, options.connect_types);
        let plan = &self.plans[usize::from(formats)][usize::from(connect_types)];
        plan.get_or_init(|| Arc::new(Plan::new(&self.graph, formats, connect_types))).clone()
    }

    fn create_validator(&self, is_enabled: bool, options: &Options) -> Option<FullValidator> {
        is_enabled.then(|| FullValidator::new(self.validators.clone(), options.json))
    }
}

impl Schema for JsonSchema {
    fn record_name(&self) -> Option<String> {
        self.graph[Graph::ROOT].title.clone()
    }

    fn build_model(&self, _root: usize) -> Result<Model, SchemaError> {
        model::build_model(&self.graph)
    }

    fn find_incompatibilities(&self, writer: &dyn Schema) -> Result<Vec<Incompatibility>, SchemaError> {
        self.find_incompatibilities_with_policy(writer, CompatibilityPolicy::Strict)
    }

    fn find_incompatibilities_with_policy(
        &self,
        writer: &dyn Schema,
        policy: CompatibilityPolicy,
    ) -> Result<Vec<Incompatibility>, SchemaError> {
        match (writer as &dyn Any).downcast_ref::<Self>() {
            Some(writer) => compatibility::find_incompatibilities(&self.bundle, &writer.bundle, policy),
            None => Ok(vec![format_mismatch()]),
        }
    }

    fn create_decoder(&self, reader: Option<&dyn Schema>, options: &Options) -> Result<Box<dyn Decode>, SchemaError> {
        if reader.is_some() {
            bail_schema!("JSON messages are read without a reader schema");
        }
        let validator = self.create_validator(options.json.validate_receive, options);
        Ok(Box::new(Decoder::new(&self.get_plan(options), &self.graph.names, validator)))
    }

    fn create_encoder(&self, _root: usize, options: &Options) -> Result<Box<dyn Encode>, SchemaError> {
        let validator = self.create_validator(options.json.validate_send, options);
        Ok(Box::new(Encoder::new(self.get_plan(options), &self.graph.names, validator, options.int64)))
    }
}
