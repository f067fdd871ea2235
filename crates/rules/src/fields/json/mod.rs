//! Field selection for JSON Schema. Several subschemas can apply to one value, so the selector tracks a set of states,
//! and visits each value once.

mod builder;
mod state_sets;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use schemawire_codec::json_schema::graph::Graph;
use schemawire_codec::json_schema::pattern::Pattern;

use super::{SelectedField, Selection, SelectorRequest, SiteList, find_ancestors, list_followed_names};
use crate::message::{Handle, JsonMessage, MessageReader, TokenKind};
use crate::value::Value;

pub use state_sets::StateSet;

type StateId = u32;

/// One subschema at the paths that have the same tags.
#[derive(Default)]
struct State {
    site_index: Option<u32>,
    /// Whether the site is a [`SiteKind::JsonUnfollowed`] or a [`SiteKind::JsonUntyped`].
    is_unfollowed: bool,
    /// `None` for a declared property below which nothing is selected.
    properties: FxHashMap<Box<[u8]>, Option<StateId>>,
    /// If a pattern reaches its step limit on a name, both its state and `additional_properties` apply.
    pattern_properties: Vec<(Arc<Pattern>, Option<StateId>)>,
    additional_properties: Vec<StateId>,
    prefix_items: Vec<Option<StateId>>,
    items: Option<StateId>,
    /// The subschemas that always apply to the same value.
    conjuncts: Vec<StateId>,
    /// The branches of `anyOf`, and those of `oneOf`.
    alternatives: Vec<Vec<(BranchTest, Option<StateId>)>>,
}

impl State {
    fn iter_children(&self) -> impl Iterator<Item = StateId> {
        let optional = (self.properties.values().chain(&self.prefix_items).chain([&self.items]))
            .chain(self.pattern_properties.iter().map(|(_, state)| state))
            .chain(self.alternatives.iter().flatten().map(|(_, state)| state));
        optional.flatten().chain(&self.additional_properties).chain(&self.conjuncts).copied()
    }

    fn retain_children(&mut self, is_live: impl Fn(&StateId) -> bool + Copy) {
        let optional = (self.properties.values_mut().chain(&mut self.prefix_items).chain([&mut self.items]))
            .chain(self.pattern_properties.iter_mut().map(|(_, state)| state))
            .chain(self.alternatives.iter_mut().flatten().map(|(_, state)| state));
        optional.for_each(|state| *state = state.filter(is_live));
        self.additional_properties.retain(is_live);
        self.conjuncts.retain(is_live);
        self.alternatives.retain(|branches| branches.iter().any(|(_, state)| state.is_some()));
        if self.additional_properties.is_empty() {
            self.properties.retain(|_, state| state.is_some());
            self.pattern_properties.retain(|(_, state)| state.is_some());
        }
    }
}

/// The constraints of a branch that encryption cannot change: a value that fails them does not match the branch.
#[derive(Default)]
struct BranchTest {
    excludes_objects: bool,
    required: Vec<String>,
    /// For each `additionalProperties: false` without `patternProperties`: the declared names.
    allowed_names: Vec<FxHashSet<Box<[u8]>>>,
    /// The `const` or `enum` of properties.
    discriminators: Vec<(String, Vec<serde_json::Value>)>,
}

impl BranchTest {
    fn may_match(&self, message: &JsonMessage, index: u32) -> bool {
        let token = message.get_token(index);
        let matches_literals = |(name, literals): &(String, Vec<serde_json::Value>)| match message
            .get_field(Handle { index, type_id: 0 }, name)
        {
            Some(Value::String(text)) => literals.iter().any(|literal| literal.as_str() == Some(&text)),
            Some(Value::Bool(flag)) => literals.iter().any(|literal| *literal == flag),
            Some(other) if let Some(number) = other.as_double() => {
                literals.iter().any(|literal| literal.as_f64() == Some(number))
            }
            _ => true,
        };
        let has_only_names = |names: &FxHashSet<Box<[u8]>>| {
            let keys = token.first_child..token.first_child + token.child_count;
            keys.step_by(2).all(|key| names.contains(&*message.get_string(key).0))
        };
        token.kind != TokenKind::Object
            || !self.excludes_objects
                && self.required.iter().all(|name| message.find_property(token, name).is_some())
                && self.discriminators.iter().all(matches_literals)
                && self.allowed_names.iter().all(has_only_names)
    }
}

pub struct JsonSelector {
    states: Vec<State>,
    /// A tagged property is selected even if its value is an object, so that encryption can refuse the value.
    selects_objects: bool,
    tracks_full_names: bool,
}

impl JsonSelector {
    pub(super) fn compile_selector(
        graph: &Graph,
        request: &SelectorRequest,
        sites: &mut SiteList,
    ) -> Result<Self, String> {
        let mut states = builder::build_states(graph, request, sites)?;
        let children = states.iter().map(|state| state.iter_children().map(|child| child as usize).collect());
        let reaches_site = find_ancestors(children, |state| states[state].site_index.is_some());
        let selected_names = list_followed_names(&sites.sites);
        for state in &mut states {
            state.retain_children(|&child| reaches_site[child as usize]);
            // The rule may change a selected property, and the reverse rule must still choose the same branches.
            for (test, _) in state.alternatives.iter_mut().flatten() {
                test.discriminators.retain(|(name, _)| !selected_names.contains(name));
            }
            // The only branch that an object can match applies whatever its property names are.
            for branches in &mut state.alternatives {
                if branches.iter().filter(|(test, _)| !test.excludes_objects).count() == 1 {
                    branches.iter_mut().for_each(|(test, _)| test.allowed_names.clear());
                }
            }
        }
        Ok(Self { states, selects_objects: !request.tags.is_empty(), tracks_full_names: request.tracks_full_names })
    }

    /// Returns one of `names` whose value decides which branches of a `oneOf` or an `anyOf` have selected fields.
    pub fn find_discriminator(&self, names: &FxHashSet<&String>) -> Option<&String> {
        let branches = self.states.iter().flat_map(|state| state.alternatives.iter().flatten());
        let tests = branches.filter_map(|(test, state)| state.and(Some(test)));
        tests.flat_map(|test| &test.discriminators).map(|(name, _)| name).find(|name| names.contains(name))
    }

    pub fn select_fields(&self, message: &JsonMessage, selection: &mut Selection) {
        let root = message.get_root();
        selection.state_stack.clear();
        selection.state_stack.push(0);
        let full_name = if self.tracks_full_names { "$".into() } else { String::new() };
        Traversal { selector: self, message, selection, full_name }.visit_value(root.index, root, 0);
    }
}

struct Traversal<'a> {
    selector: &'a JsonSelector,
    message: &'a JsonMessage<'a>,
    selection: &'a mut Selection,
    full_name: String,
}

impl<'a> Traversal<'a> {
    fn get_state(&self, stack_index: usize) -> &'a State {
        &self.selector.states[self.selection.state_stack[stack_index] as usize]
    }

    /// Adds `state` to the set that starts at `first` on the stack.
    #[inline]
    fn push_state(&mut self, first: usize, state: Option<StateId>) {
        let stack = &mut self.selection.state_stack;
        if let Some(state) = state.filter(|state| !stack[first..].contains(state)) {
            stack.push(state);
        }
    }

    /// Visits the value at `index` with the states from `first` on the stack, and pops them.
    fn visit_value(&mut self, index: u32, parent: Handle, first: usize) {
        let (message, handle) = (self.message, Handle { index, type_id: 0 });
        let token = message.get_token(index);
        let (mut end, mut site_index, mut is_unfollowed) = (first, None, false);
        let mut duplicate_count = 0;
        while end < self.selection.state_stack.len() {
            let state = self.get_state(end);
            if state.site_index.is_some() && (site_index.is_none() || is_unfollowed) {
                (site_index, is_unfollowed) = (state.site_index, state.is_unfollowed);
            } else if state.site_index.is_some() && !state.is_unfollowed {
                duplicate_count += 1;
            }
            state.conjuncts.iter().for_each(|&conjunct| self.push_state(first, Some(conjunct)));
            for branches in &state.alternatives {
                // An invalid value matches no branch, and gets the tags of all of them.
                let has_match = branches.iter().any(|(test, _)| test.may_match(message, index));
                let matching = branches
                    .iter()
                    .filter(|(test, state)| state.is_some() && (!has_match || test.may_match(message, index)));
                matching.for_each(|&(_, state)| self.push_state(first, state));
            }
            end += 1;
        }

        let is_object = token.kind == TokenKind::Object;
        let is_selectable =
            !matches!(token.kind, TokenKind::Null | TokenKind::Array) && (!is_object || self.selector.selects_objects);
        if let Some(site_index) = site_index.filter(|_| is_selectable) {
            self.selection.fields.push(SelectedField { value: handle, parent, site_index, duplicate_count });
            self.selection.full_names.extend(self.selector.tracks_full_names.then(|| self.full_name.clone()));
        }
        let children = token.first_child..token.first_child + token.child_count;
        if is_object {
            children.step_by(2).for_each(|key| self.visit_property(key, handle, first, end));
        } else {
            for (position, item) in children.enumerate() {
                for stack_index in first..end {
                    let state = self.get_state(stack_index);
                    self.push_state(end, *state.prefix_items.get(position).unwrap_or(&state.items));
                }
                if self.selection.state_stack.len() > end {
                    self.visit_value(item, parent, end);
                }
            }
        }
        self.selection.state_stack.truncate(first);
    }

    /// The states of `object` are at `first..end` on the stack.
    #[inline]
    fn visit_property(&mut self, key: u32, object: Handle, first: usize, end: usize) {
        let (name, _) = self.message.get_string(key);
        for stack_index in first..end {
            let state = self.get_state(stack_index);
            let declared = state.properties.get(&*name);
            let mut is_additional = declared.is_none();
            self.push_state(end, declared.copied().flatten());
            for (pattern, child) in &state.pattern_properties {
                let is_match = pattern.search_inline(&String::from_utf8_lossy(&name));
                if is_match != Some(false) {
                    is_additional &= is_match.is_none();
                    self.push_state(end, *child);
                }
            }
            if is_additional {
                state.additional_properties.iter().for_each(|&child| self.push_state(end, Some(child)));
            }
        }
        if self.selection.state_stack.len() > end {
            let parent_length = self.full_name.len();
            if self.selector.tracks_full_names {
                self.full_name.extend([".", &String::from_utf8_lossy(&name)]);
            }
            self.visit_value(key + 1, object, end);
            self.full_name.truncate(parent_length);
        }
    }
}
