//! Emits the code of a small record inside the function of its parent.
//!
//! V8 inlines no function with more than a few fields' checks, and a call costs as much as writing two or three fields.
//!
//! An array or a map keeps its own function. V8 optimizes a long loop during its first call, and if code that has not
//! run yet follows the loop, every call then deoptimizes.

use super::{Emitter, Operand};
use schemawire_codec::model::{Record, TypeId};

/// The cost of a record's own checks, as a number of fields.
const RECORD_COST: usize = 3;
/// V8 optimizes a larger function later, and again after each branch that runs for the first time.
const MAX_FUNCTION_COST: usize = 28;
/// Inlining repeats the code of a type for each use, so this limit bounds the growth of a large schema's code.
const MAX_PROGRAM_COST: usize = 512;

#[derive(Default)]
pub(super) struct InliningState {
    /// The type of the current function, followed by the inlined types that enclose the current statement.
    enclosing_ids: Vec<TypeId>,
    function_cost: usize,
    program_cost: usize,
}

impl InliningState {
    pub fn begin_function(&mut self, id: TypeId) {
        (self.enclosing_ids, self.function_cost) = (vec![id], 0);
    }
}

impl Emitter<'_> {
    /// Returns a block that writes `operand` as `record`, whose type id is `id`, and that returns false on failure.
    /// Returns `None` if the record needs its own function.
    pub(super) fn emit_inlined(&mut self, id: TypeId, record: &Record, operand: Operand) -> Option<String> {
        let (state, cost) = (&mut self.inlining, RECORD_COST + record.fields.len());
        if state.function_cost + cost > MAX_FUNCTION_COST
            || state.program_cost + cost > MAX_PROGRAM_COST
            || state.enclosing_ids.contains(&id)
            || self.polymorphic_ids.contains(&id)
        {
            return None;
        }
        state.function_cost += cost;
        state.program_cost += cost;
        state.enclosing_ids.push(id);
        let body = self.emit_body(id);
        self.inlining.enclosing_ids.pop();
        Some(format!(
            "{{const innerValue={},innerIndex={},innerDepth=depth;\
             {{let value=innerValue,index=innerIndex,depth=innerDepth;{body}}}}}",
            operand.value,
            operand.slot.index()
        ))
    }
}
