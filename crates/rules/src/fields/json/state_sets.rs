//! Follows a selector along a path without a message. Every branch of `anyOf` and `oneOf` counts as matching.

use std::collections::BTreeSet;

use super::{JsonSelector, State, StateId};

/// The states that may apply to the value at one path.
pub type StateSet = BTreeSet<StateId>;

impl JsonSelector {
    pub fn list_root_states(&self) -> StateSet {
        self.expand_states(vec![0])
    }

    pub fn selects_value(&self, states: &StateSet) -> bool {
        self.iter_states(states).any(|state| state.site_index.is_some())
    }

    pub fn list_item_states(&self, array: &StateSet) -> StateSet {
        let items = self.iter_states(array).flat_map(|state| state.prefix_items.iter().chain([&state.items]));
        self.expand_states(items.flatten().copied().collect())
    }

    /// A `name` of `None` stands for every property.
    pub fn list_property_states(&self, object: &StateSet, name: Option<&str>) -> StateSet {
        let mut children: Vec<StateId> = Vec::new();
        for state in self.iter_states(object) {
            let declared = name.and_then(|name| state.properties.get(name.as_bytes()));
            match (name, declared) {
                (_, Some(child)) => children.extend(child),
                (Some(_), None) => children.extend(&state.additional_properties),
                (None, None) => {
                    children.extend(state.properties.values().flatten().chain(&state.additional_properties))
                }
            }
            for (pattern, child) in &state.pattern_properties {
                children.extend(child.filter(|_| name.is_none_or(|name| pattern.search_inline(name) != Some(false))));
            }
        }
        self.expand_states(children)
    }

    fn iter_states(&self, states: &StateSet) -> impl Iterator<Item = &State> {
        states.iter().map(|&id| &self.states[id as usize])
    }

    /// The states in `pending`, and those that may apply to the same value.
    fn expand_states(&self, mut pending: Vec<StateId>) -> StateSet {
        let mut states = StateSet::new();
        while let Some(id) = pending.pop() {
            if states.insert(id) {
                let state = &self.states[id as usize];
                pending.extend(&state.conjuncts);
                pending.extend(state.alternatives.iter().flatten().filter_map(|&(_, branch)| branch));
            }
        }
        states
    }
}
