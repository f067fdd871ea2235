//! Encoding rules, which transform the encoded body. The schema id and the Protobuf message indexes stay unchanged.

use std::borrow::Cow;

use schemawire_codec::error::CodecError;

use crate::program::NO_EXECUTOR;
use crate::rule::{Direction, OutcomeLog, Rule, RuleError, RuleType};

/// Runs `rules` on `bytes[body_start..]`. The result starts with the same `body_start` bytes.
pub fn run_payload_rules<'a>(
    rules: &[Rule],
    direction: Direction,
    mut bytes: Cow<'a, [u8]>,
    body_start: usize,
    log: &OutcomeLog,
) -> Result<Cow<'a, [u8]>, CodecError> {
    const MAX_CIPHER_OVERHEAD_BYTES: usize = 33;
    for rule in rules {
        let (head, body) = bytes.split_at(body_start);
        let mut output = Vec::with_capacity(bytes.len() + MAX_CIPHER_OVERHEAD_BYTES);
        output.extend_from_slice(head);
        if rule.rule_type == RuleType::Custom {
            output.append(&mut log.call_executor(rule, || body.to_vec())?);
            bytes = output.into();
            continue;
        }
        let result = match (&rule.cipher, direction) {
            (Some(cipher), Direction::Write) => cipher.encrypt_bytes(body, &mut output).map_err(RuleError::from),
            (Some(cipher), Direction::Read) => cipher.decrypt_bytes(body, &mut output).map_err(RuleError::from),
            (None, _) => Err(NO_EXECUTOR.into()),
        };
        if result.is_ok() {
            bytes = output.into();
        }
        log.record_result(rule, result, |_| None)?;
    }
    Ok(bytes)
}
