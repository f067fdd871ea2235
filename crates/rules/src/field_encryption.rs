//! The ENCRYPT rule type. On write, every tagged value is either encrypted or refused.

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::cipher::{Cipher, CipherError};
use crate::fields::{
    FieldSelector, FieldSite, SchemaView, SelectedField, Selection, SelectorRequest, SiteKind, TagPatterns,
    UndeclaredPropertyFinder, list_followed_names,
};
use crate::message::{Edits, FieldBytes, Message};
use crate::rule::{Direction, Rule, RuleError, RuleType};

const REDACTED: &[u8] = b"<REDACTED>";
/// The length of an authentication tag, which every ciphertext has.
const MIN_CIPHERTEXT_BYTES: usize = 16;

enum Operation {
    Encrypt(Rc<dyn Cipher>),
    Decrypt(Rc<dyn Cipher>),
    Redact,
}

pub struct FieldEncryptionRule {
    operation: Operation,
    pub selector: FieldSelector,
    pub sites: Vec<FieldSite>,
    /// Set for writing JSON, if `metadata.tags` has a tag of the rule.
    pub undeclared_properties: Option<UndeclaredPropertyFinder>,
}

/// Buffers for one field.
#[derive(Default)]
pub struct CipherBuffers {
    binary: Vec<u8>,
    text: Vec<u8>,
}

impl CipherBuffers {
    pub fn get_capacity(&self) -> usize {
        self.binary.capacity() + self.text.capacity()
    }
}

impl FieldEncryptionRule {
    pub fn compile_rule(
        rule: &Rule,
        direction: Direction,
        schema: &SchemaView,
        patterns: &TagPatterns,
    ) -> Result<Self, String> {
        let get_cipher = || rule.cipher.clone().ok_or("the rule has no cipher");
        let operation = match (rule.rule_type, direction) {
            (RuleType::Redact, _) => Operation::Redact,
            (_, Direction::Write) => Operation::Encrypt(get_cipher()?),
            (_, Direction::Read) => Operation::Decrypt(get_cipher()?),
        };
        let selects_ciphertext = !matches!(operation, Operation::Redact);
        let request = SelectorRequest { selects_ciphertext, ..SelectorRequest::new(&rule.tags, patterns) };
        let is_decrypting = matches!(operation, Operation::Decrypt(_));
        if let SchemaView::Typed(layout) = schema
            && let Some(tagged) =
                layout.model.type_tags.iter().find(|tagged| !is_decrypting && request.shares_tag(&tagged.tags))
        {
            return Err(format!(
                "cannot encrypt {}: its tag is on the type; move confluent:tags to the field",
                if tagged.field_name.is_empty() { "the root type" } else { &tagged.field_name }
            ));
        }
        let mut filter_site = |site: &FieldSite| {
            if is_decrypting { Ok(is_decryptable(site)) } else { check_encryptable(site).map(|()| true) }
        };
        let (selector, sites) = FieldSelector::compile_selector(schema, &request, &mut filter_site)?;
        // Whether a property of the same name covers an unfollowed value depends on the branches that the message takes.
        let names = list_followed_names(&sites);
        for site in sites.iter().filter(|site| !is_decrypting && !names.contains(&site.name)) {
            if let Some(reason) = site.get_unfollowed_reason() {
                return Err(format!("cannot encrypt {}: {reason}", site.full_name));
            }
        }
        Ok(Self { operation, selector, sites, undeclared_properties: None })
    }

    pub fn has_fields(&self) -> bool {
        !self.sites.is_empty()
    }

    pub fn apply_rule(
        &self,
        message: &dyn Message,
        selection: &mut Selection,
        buffers: &mut CipherBuffers,
        edits: &mut Edits,
    ) -> Result<(), RuleError> {
        message.select_fields(&self.selector, selection);
        if let Some(finder) = &self.undeclared_properties {
            finder.check_message(message, &selection.fields)?;
        }
        selection.fields.iter().try_for_each(|field| {
            let site = &self.sites[field.site_index as usize];
            self.apply_to_field(message, field, site, buffers, edits).map_err(|error| error.at_field(field.value))
        })
    }

    fn apply_to_field(
        &self,
        message: &dyn Message,
        &SelectedField { value: field, duplicate_count, .. }: &SelectedField,
        site: &FieldSite,
        CipherBuffers { binary, text }: &mut CipherBuffers,
        edits: &mut Edits,
    ) -> Result<(), RuleError> {
        binary.clear();
        text.clear();
        let result: &[u8] = match (&self.operation, message.get_field_bytes(field)?) {
            // Confluent's clients leave the other types of a union unencrypted.
            (Operation::Decrypt(_), None) => return Ok(()),
            (Operation::Decrypt(cipher), Some(FieldBytes { bytes, .. })) if site.has_optional_encryption => {
                text.extend_from_slice(&bytes);
                // Encoding encrypts such a site, so a value in the form of a ciphertext must be authentic.
                let requires_authentic = matches!(site.kind, SiteKind::Json { .. });
                if !decrypt_layers(&**cipher, 1 + duplicate_count, requires_authentic, binary, text)? {
                    return Ok(());
                }
                validate_string(text)?
            }
            _ if let Some(reason) = site.get_unfollowed_reason() => return Err(reason.into()),
            (_, None) => {
                let type_name = message.read_value(field).get_type_name();
                return Err(format!(
                    "cannot encrypt a value of type {type_name}: only strings and bytes can be encrypted"
                )
                .into());
            }
            _ if site.kind == SiteKind::JsonUntyped => {
                return Err("cannot encrypt a property whose schema has no type, because other clients do not decrypt it; declare the type string".into());
            }
            (Operation::Redact, _) => REDACTED,
            (Operation::Encrypt(cipher), Some(FieldBytes { bytes, is_string })) => {
                cipher.encrypt_bytes(&bytes, binary)?;
                if is_string {
                    text.resize(binary.len().div_ceil(3) * 4, 0);
                    BASE64_STANDARD.encode_slice(&*binary, text).expect("the buffer has the encoded length");
                }
                if is_string { text } else { binary }
            }
            // The field is absent.
            (Operation::Decrypt(_), Some(FieldBytes { bytes, .. })) if site.is_implicit && bytes.is_empty() => {
                return Ok(());
            }
            (Operation::Decrypt(cipher), Some(FieldBytes { bytes, is_string: false })) => {
                cipher.decrypt_bytes(&bytes, binary)?;
                binary
            }
            (Operation::Decrypt(cipher), Some(FieldBytes { bytes, is_string: true })) => {
                BASE64_STANDARD
                    .decode_vec(&bytes, binary)
                    .map_err(|_| "the field is not base64, so it is not a ciphertext")?;
                cipher.decrypt_bytes(binary, text)?;
                // Confluent's clients encrypt a JSON property once for each subschema that declares it.
                if duplicate_count > 0 {
                    decrypt_layers(&**cipher, duplicate_count, false, binary, text)?;
                }
                validate_string(text)?
            }
        };
        message.stage_bytes(field, result, edits);
        Ok(())
    }
}

/// Replaces `text` with its plaintext while it is an authentic ciphertext in base64, at most `max_count` times. Returns
/// whether `text` has changed. With `requires_authentic`, an outermost layer that fails authentication is an error.
fn decrypt_layers(
    cipher: &dyn Cipher,
    max_count: u32,
    requires_authentic: bool,
    binary: &mut Vec<u8>,
    text: &mut Vec<u8>,
) -> Result<bool, CipherError> {
    for count in 0..max_count {
        let length = text.len();
        binary.clear();
        if BASE64_STANDARD.decode_vec(&text, binary).is_err() || binary.len() < MIN_CIPHERTEXT_BYTES {
            return Ok(count > 0);
        }
        match cipher.decrypt_bytes(binary, text) {
            Err(error @ CipherError::Unauthenticated) if requires_authentic && count == 0 => return Err(error),
            Err(CipherError::Malformed(_) | CipherError::Unauthenticated) => return Ok(count > 0),
            result => result?,
        }
        text.drain(..length);
    }
    Ok(true)
}

#[inline]
fn validate_string(plaintext: &[u8]) -> Result<&[u8], &'static str> {
    simdutf8::basic::from_utf8(plaintext).map(str::as_bytes).map_err(|_| "the decrypted string is not valid UTF-8")
}

pub fn is_decryptable(site: &FieldSite) -> bool {
    matches!(site.kind, SiteKind::Scalar("STRING" | "BYTES") | SiteKind::Json { .. }) || site.has_optional_encryption
}

/// Refuses a site that other clients would leave as plaintext or could not decrypt. In a union, only a value is refused.
fn check_encryptable(site: &FieldSite) -> Result<(), String> {
    let reason = match site.kind {
        _ if is_decryptable(site) => return Ok(()),
        SiteKind::Opaque(kind @ ("record" | "object")) => {
            format!("its type is {kind}; tag its string and bytes fields instead")
        }
        _ if site.is_in_union => return Ok(()),
        SiteKind::Scalar(kind) | SiteKind::Opaque(kind) => {
            format!("its type is {}, and only strings and bytes can be encrypted", kind.to_lowercase())
        }
        SiteKind::ProtobufMapValue(_) => "it is a map of scalars; use a map of messages with a tagged field".into(),
        SiteKind::JsonSubschema(keyword) => {
            format!("the tag is on its {keyword} schema; move confluent:tags to a property")
        }
        SiteKind::JsonIgnored => {
            "a tag is under a keyword that the schema's draft ignores; use allOf beside a $ref, or a later $schema"
                .into()
        }
        SiteKind::Json { .. } | SiteKind::JsonUntyped | SiteKind::JsonUnfollowed(_) => return Ok(()),
    };
    Err(format!("cannot encrypt {}: {reason}", site.full_name))
}
