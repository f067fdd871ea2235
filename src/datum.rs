//! The envelope of a datum that another codec encodes or decodes.

use napi::bindgen_prelude::{Buffer, Either, Result};
use napi_derive::napi;

use schemawire_codec::envelope;
use schemawire_codec::error::ErrorKind;

use crate::schema::{NativeSchema, from_js, to_napi_error};

#[napi(object, object_from_js = false)]
pub struct UnwrappedDatum {
    pub message_type_index: u32,
    pub datum: Buffer,
}

#[napi(object, object_from_js = false)]
pub struct MalformedEnvelope {
    pub reason: String,
    pub offset: u32,
}

#[napi]
impl NativeSchema {
    #[napi(catch_unwind)]
    pub fn wrap_datum(&self, envelope: String, message_type_index: u32, datum: &[u8]) -> Result<Buffer> {
        let body = envelope::wrap_datum(&*self.schema, from_js(envelope)?, message_type_index as usize, datum);
        Ok(body.map_err(to_napi_error)?.into())
    }

    #[napi(catch_unwind)]
    pub fn unwrap_datum(
        &self,
        envelope: String,
        message_type_index: u32,
        payload: &[u8],
        start: u32,
    ) -> Result<Either<UnwrappedDatum, MalformedEnvelope>> {
        let (envelope, start) = (from_js(envelope)?, payload.len().min(start as usize));
        let root = message_type_index as usize;
        Ok(match envelope::unwrap_datum(&*self.schema, envelope, root, payload, start, &self.options.limits) {
            Ok((root, datum)) => Either::A(UnwrappedDatum { message_type_index: root as u32, datum: datum.into() }),
            Err(error) => Either::B(match error.get_kind() {
                ErrorKind::Malformed { message, offset } => {
                    MalformedEnvelope { reason: message.clone(), offset: *offset as u32 }
                }
                other => MalformedEnvelope { reason: format!("{other:?}"), offset: start as u32 },
            }),
        })
    }
}
