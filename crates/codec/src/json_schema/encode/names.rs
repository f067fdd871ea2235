//! The property names that the encoder's tape refers to by number.

use std::cell::Cell;

use crate::json_schema::constraints::{ANY, ConstraintId, Property, PropertyCounts, kind};
use crate::json_schema::graph::NameId;
use crate::json_schema::plan::Plan;
use crate::json_schema::presence::PresenceMask;

/// The size of the fixed-length copy that writes a property name before its value.
pub const PREFIX_BYTES: usize = 32;

/// A numbered property name. The first cache line has all that the printer usually reads.
#[repr(C, align(64))]
pub struct Name {
    /// The start of [`Self::get_whole_prefix`], whose length is `prefix_length`.
    pub prefix: [u8; PREFIX_BYTES],
    pub prefix_length: usize,
    /// The last lookups of this name, newest first. A name often occurs in several objects, such as a row before and
    /// after a change.
    lookups: [Cell<CachedLookup>; 3],
    /// The whole prefix, followed by the name. One field for both keeps a `Name` within two cache lines.
    text: Box<str>,
}

/// What the constraint `owner` requires of a property. A copy, so that most values are printed without reading their
/// own constraint.
#[derive(Clone, Copy)]
pub struct CachedLookup {
    owner: ConstraintId,
    pub constraint: ConstraintId,
    pub mask: PresenceMask,
    pub unchecked_kinds: u8,
    pub is_required: bool,
}

impl Name {
    pub fn new(name: &str) -> Self {
        let (text, mut prefix) = (format!(",{}:", serde_json::Value::from(name)), [0; PREFIX_BYTES]);
        prefix.iter_mut().zip(text.bytes()).for_each(|(target, byte)| *target = byte);
        let unchecked_kinds = kind::ALL | kind::INTEGER;
        let lookup = CachedLookup { owner: ANY, constraint: ANY, mask: 0, unchecked_kinds, is_required: false };
        let lookups = [lookup; _].map(Cell::new);
        Self { prefix, prefix_length: text.len(), lookups, text: (text + name).into() }
    }

    /// Returns a comma, the name in quotes and a colon.
    pub fn get_whole_prefix(&self) -> &[u8] {
        &self.text.as_bytes()[..self.prefix_length]
    }

    pub fn as_str(&self) -> &str {
        &self.text[self.prefix_length..]
    }

    /// Looks up this name, whose id is `name_id`, in the constraint `owner` of `plan`.
    #[inline(always)]
    pub fn lookup_property(&self, name_id: NameId, owner: ConstraintId, plan: &Plan) -> CachedLookup {
        let cached = self.lookups.iter().find(|lookup| lookup.get().owner == owner);
        cached.unwrap_or_else(|| self.cache_lookup(name_id, owner, plan)).get()
    }

    #[cold]
    #[inline(never)]
    fn cache_lookup(&self, name_id: NameId, owner: ConstraintId, plan: &Plan) -> &Cell<CachedLookup> {
        let object = &plan.constraints[owner as usize];
        let get_undeclared = || Property::undeclared(object.get_undeclared_constraint(|| self.as_str().into()));
        let Property { constraint, counts: PropertyCounts { required, mask } } =
            object.properties.get(&name_id).copied().unwrap_or_else(get_undeclared);
        let unchecked_kinds = plan.constraints[constraint as usize].unchecked_kinds;
        let lookup = CachedLookup { owner, constraint, mask, unchecked_kinds, is_required: required > 0 };
        self.lookups.iter().fold(lookup, |newer, cell| cell.replace(newer));
        &self.lookups[0]
    }
}
