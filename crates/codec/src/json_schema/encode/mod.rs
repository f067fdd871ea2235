//! Tape → JSON text. [`printer`] prints the entries of the tape, and checks the constraints in the same pass.
//!
//! [`super::tags`] describes the tape layout.

mod names;
mod printer;

use std::cell::RefCell;
use std::sync::Arc;

use super::plan::Plan;
use super::precision;
use super::validate::FullValidator;
use crate::error::{CodecError, ErrorKind};
use crate::json_text::document::Names;
use crate::options::Int64;
use crate::schema::Encode;
use crate::tape::{Output, Slot, TapeReader};
use names::Name;
use printer::Printer;

pub struct Encoder {
    plan: Arc<Plan>,
    /// The schema's names, and then those that JavaScript has added.
    names: RefCell<Vec<Name>>,
    validator: Option<FullValidator>,
    /// Whether large integers decode to strings. Such a string must encode as an integer again.
    reads_digit_strings: bool,
    utf8_buffer: RefCell<Vec<u8>>,
}

impl Encoder {
    pub(super) fn new(plan: Arc<Plan>, names: &[String], validator: Option<FullValidator>, int64: Int64) -> Self {
        let names = RefCell::new(names.iter().map(|name| Name::new(name)).collect());
        let reads_digit_strings = int64 == Int64::String;
        Self { plan, names, validator, reads_digit_strings, utf8_buffer: RefCell::default() }
    }

    /// Assigns a number to a property `name` that the schema does not mention.
    pub fn add_name(&self, name: &str) -> u32 {
        let mut names = self.names.borrow_mut();
        names.push(Name::new(name));
        names.len() as u32
    }

    /// Prints the value at the entry `index`. Returns whether it has satisfied its constraints.
    fn print_entries(&self, index: usize, tape: &TapeReader, output: &mut Output) -> Result<bool, CodecError> {
        let (start, names, mut utf8_buffer) = (output.len(), self.names.borrow(), self.utf8_buffer.borrow_mut());
        let mut printer = Printer::new(&self.plan, &names, self.reads_digit_strings, tape, output, &mut utf8_buffer);
        printer.print_root(index);
        let Printer { passed_fast_path, may_lose_precision, mut bigint_offsets, .. } = printer;
        if may_lose_precision {
            let name_ids = names.iter().map(Name::as_str).zip(0..).collect();
            let text = &output.as_slice()[start..];
            bigint_offsets.iter_mut().for_each(|offset| *offset -= start);
            if let Some(issue) = precision::find_inexact_integer(text, &bigint_offsets, &self.plan, &name_ids) {
                return Err(CodecError::new(ErrorKind::Invalid { issues: vec![issue] }));
            }
        }
        Ok(passed_fast_path)
    }
}

impl Encode for Encoder {
    /// `slot` holds the tape index of the first entry.
    fn encode(&self, slot: Slot, tape: &TapeReader, output: &mut Output) -> Result<(), CodecError> {
        let start = output.len();
        let passed_fast_path = self.print_entries(slot.lo() as usize, tape, output)?;
        match &self.validator {
            Some(validator) if !passed_fast_path => {
                validator.validate_text(&output.as_slice()[start..], Names::Distinct)
            }
            _ => Ok(()),
        }
    }
}
