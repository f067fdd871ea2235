//! Protobuf: `.proto` text or a descriptor → declarations → a model, and plans for decoding and encoding.

mod compatibility;
mod declarations;
mod decode;
mod encode;
mod load;
mod model;
mod names;
mod scan;
#[cfg(test)]
mod tests;
mod wire;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use declarations::{Declarations, Field};
pub use load::{check_strictly, list_imports, to_base64_descriptor};
pub use names::{to_json_name, to_map_entry_name};
use rustc_hash::FxHashMap;

use crate::bail_schema;
use crate::compatibility::{Incompatibility, format_mismatch};
use crate::error::SchemaError;
use crate::model::{Model, TypeId};
use crate::options::Options;
use crate::schema::{Decode, Encode, MessageType, Schema, SchemaBundle};

/// A `.proto` file with its imports resolved.
pub struct ProtobufSchema {
    message_types: Vec<MessageType>,
    /// Its first messages are those of `message_types`, in the same order.
    declarations: Arc<Declarations>,
    /// The encoders of all message types share one plan.
    encode_plan: OnceLock<Arc<encode::EncodePlan>>,
}

impl ProtobufSchema {
    /// Each text of `bundle` is `.proto` source or a base64 `FileDescriptorProto`.
    pub fn new(bundle: &SchemaBundle) -> Result<Self, SchemaError> {
        let (message_types, declarations) = load::link_declarations(bundle)?;
        Ok(Self { message_types, declarations: Arc::new(declarations), encode_plan: OnceLock::new() })
    }

    fn check_root(&self, root: usize) -> Result<(), SchemaError> {
        if root >= self.message_types.len() {
            bail_schema!("the schema declares no message");
        }
        Ok(())
    }

    /// protobuf-es holds extensions as unknown fields, which no rule reads. A rule must not be skipped silently.
    fn check_extension_rules(&self, options: &Options) -> Result<(), SchemaError> {
        let mut fields = self.declarations.messages.iter().flat_map(|message| &message.fields);
        let may_have_rule = |field: &&Field| {
            field.is_extension && (!field.tags.is_empty() || options.has_encrypted_fields && !field.kind.is_packable())
        };
        if options.protobuf_es
            && let Some(Field { name, .. }) = fields.find(may_have_rule)
        {
            bail_schema!(
                "protobufObjects: 'protobuf-es' leaves the extension '{name}' encoded, so rules cannot run on it"
            );
        }
        Ok(())
    }

    /// For each message type of `self`, returns the index of the type with the same name in `reader`. The packages of
    /// the two schemas may differ.
    fn match_message_types(&self, reader: &Self) -> Vec<Option<usize>> {
        let reader_names = reader.declarations.messages.iter().map(|message| message.get_local_name());
        let reader_indexes: FxHashMap<_, _> = reader_names.zip(0..reader.message_types.len()).collect();
        let messages = &self.declarations.messages[..self.message_types.len()];
        messages.iter().map(|message| reader_indexes.get(message.get_local_name()).copied()).collect()
    }
}

impl Schema for ProtobufSchema {
    fn record_name(&self) -> Option<String> {
        self.message_types.first().map(|message| message.full_name.clone())
    }

    fn message_types(&self) -> &[MessageType] {
        &self.message_types
    }

    fn build_model(&self, root: usize) -> Result<Model, SchemaError> {
        self.check_root(root)?;
        Ok(model::build_model(&self.declarations, root..root + 1).0)
    }

    fn build_complete_model(&self) -> Result<(Model, Vec<TypeId>), SchemaError> {
        Ok(model::build_model(&self.declarations, 0..self.message_types.len()))
    }

    fn create_decoder(&self, reader: Option<&dyn Schema>, options: &Options) -> Result<Box<dyn Decode>, SchemaError> {
        self.check_root(0)?;
        let Some(reader) = reader else {
            self.check_extension_rules(options)?;
            return Ok(Box::new(decode::Decoder::new(&self.declarations, options)));
        };
        let Some(reader) = (reader as &dyn Any).downcast_ref::<Self>() else {
            bail_schema!("the readerSchema of a Protobuf message must be a Protobuf schema");
        };
        reader.check_extension_rules(options)?;
        let (writer, reader_roots) = (self.declarations.clone(), self.match_message_types(reader));
        Ok(Box::new(decode::ResolvingDecoder::new(writer, &reader.declarations, reader_roots, options)))
    }

    fn create_encoder(&self, root: usize, options: &Options) -> Result<Box<dyn Encode>, SchemaError> {
        self.check_root(root)?;
        let plan = self.encode_plan.get_or_init(|| Arc::new(encode::EncodePlan::new(self.declarations.clone())));
        Ok(Box::new(encode::Encoder::new(plan.clone(), root, options)))
    }

    fn find_incompatibilities(&self, writer: &dyn Schema) -> Result<Vec<Incompatibility>, SchemaError> {
        Ok(match (writer as &dyn Any).downcast_ref() {
            Some(writer) => compatibility::find_incompatibilities(self, writer),
            None => vec![format_mismatch()],
        })
    }
}
