//! Plans the checks of numbers and strings.

use jsonschema::Draft;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::cases::has_only_keywords;
use super::{Planner, narrow_range};
use crate::json_schema::constraints::{Constraint, Leaf, kind};
use crate::json_schema::graph::{Node, NodeId, as_list};
use crate::json_schema::validate;
use crate::tape::MAX_SAFE_INTEGER;

const STRING_KEYWORDS: [&str; 7] = ["type", "const", "enum", "minLength", "maxLength", "pattern", "format"];
/// The maximum number of subschemas in one leaf. References may be cyclic.
const MAX_LEAF_SUBSCHEMAS: usize = 64;

impl<'a> Planner<'a> {
    fn get_leaf(&mut self, node: &Node, keyword: &str, value: &Value) -> Option<Leaf> {
        let leaf = self.leaves.entry(format!("{:?} {keyword} {value}", node.draft));
        leaf.or_insert_with(|| validate::compile_keyword(node.draft, keyword, value)).clone()
    }

    /// Adds a leaf for `keyword` if `node` has the keyword. Returns false if the leaf cannot be compiled.
    fn add_leaf(&mut self, node: &Node, keyword: &str, leaves: &mut Vec<Leaf>) -> bool {
        let Some(value) = node.keywords.get(keyword) else { return true };
        self.get_leaf(node, keyword, value).map(|leaf| leaves.push(leaf)).is_some()
    }

    pub(super) fn plan_numbers(&mut self, nodes: &[&Node], constraint: &mut Constraint) -> bool {
        let mut is_inline = true;
        for node in nodes {
            let types = node.get_types().unwrap_or_default();
            constraint.declares_number |= types.contains(&"number");
            constraint.keeps_decimal_digits |= self.converts_connect_types && node.is_connect_bytes();
            constraint.is_integer |= types.contains(&"integer") && !types.contains(&"number");
            let bound = |keyword| node.keywords.get(keyword).and_then(Value::as_f64);
            // In draft 4 the exclusive keywords are flags on the inclusive ones.
            let exclusive = |keyword, inclusive| {
                if node.keywords.get(keyword) == Some(&Value::Bool(true)) { bound(inclusive) } else { bound(keyword) }
            };
            let minimums = [bound("minimum"), exclusive("exclusiveMinimum", "minimum").map(f64::next_up)];
            let maximums = [bound("maximum"), exclusive("exclusiveMaximum", "maximum").map(f64::next_down)];
            constraint.minimum = minimums.into_iter().flatten().fold(constraint.minimum, f64::max);
            constraint.maximum = maximums.into_iter().flatten().fold(constraint.maximum, f64::min);
            for keyword in ["multipleOf", "enum", "const"] {
                let is_relevant =
                    keyword == "multipleOf" || node.get_literals().is_some_and(|all| all.iter().any(Value::is_number));
                is_inline &= !is_relevant || self.add_leaf(node, keyword, &mut constraint.number_leaves);
            }
            // A leaf has the double of a large limit, so the full validator checks the large values.
            let safe_bound = MAX_SAFE_INTEGER as f64;
            let limits = ["multipleOf", "enum", "const"].into_iter().filter_map(|keyword| node.keywords.get(keyword));
            if limits
                .flat_map(as_list)
                .any(|limit| limit.is_f64() && limit.as_f64().is_some_and(|it| it.abs() > safe_bound))
            {
                constraint.minimum = constraint.minimum.max(-safe_bound);
                constraint.maximum = constraint.maximum.min(safe_bound);
            }
        }
        constraint.declares_number &= !constraint.is_integer;
        is_inline
    }

    pub(super) fn plan_strings(&mut self, nodes: &[&Node], constraint: &mut Constraint) -> bool {
        let mut is_inline = true;
        for node in nodes {
            narrow_range(&mut constraint.length, node, "minLength", "maxLength");
            let own = node.get_literals().map(|literals| literals.iter().filter_map(Value::as_str).collect());
            for texts in [own, self.get_enumerated_strings(&node.any_of), self.get_enumerated_strings(&node.one_of)]
                .into_iter()
                .flatten()
            {
                self.charge_budget(texts.len());
                let is_kept = |text: &&[u8]| constraint.strings.as_ref().is_none_or(|strings| strings.contains(*text));
                constraint.strings =
                    Some(texts.into_iter().map(str::as_bytes).filter(is_kept).map(Box::from).collect());
            }
            constraint.patterns.extend(node.pattern.clone());
            is_inline &= self.budget > 0
                && (!self.checks_formats || self.add_leaf(node, "format", &mut constraint.string_leaves));
        }
        constraint.inspects_strings = constraint.length != (0..=usize::MAX)
            || constraint.strings.is_some()
            || !constraint.string_leaves.is_empty()
            || !constraint.patterns.is_empty();
        is_inline
    }

    /// Returns the strings that match exactly one of `branches`, if every branch has only `const` or `enum`.
    pub(super) fn get_enumerated_strings(&mut self, branches: &[NodeId]) -> Option<Vec<&'a str>> {
        let mut counts = FxHashMap::<_, usize>::default();
        for &branch in branches {
            let node = &self.graph.nodes[branch];
            if self.get_kinds(branch) & kind::STRING == 0 {
                continue;
            }
            let only_lists =
                ["const", "enum"].into_iter().any(|keyword| has_only_keywords(node, &["string"], &[keyword]));
            let literals = node.get_literals().filter(|_| only_lists && node.all_of.is_empty())?;
            self.charge_budget(literals.len())?;
            literals.iter().filter_map(Value::as_str).for_each(|text| *counts.entry(text).or_default() += 1);
        }
        (!counts.is_empty())
            .then(|| counts.into_iter().filter(|(_, count)| *count == 1).map(|(text, _)| text).collect())
    }

    /// Compiles the string keywords of `set` into one leaf, for overlapping alternatives. Returns false on failure.
    pub(super) fn plan_string_alternatives(&mut self, set: &[NodeId], constraint: &mut Constraint) -> bool {
        let (first, mut capacity) = (&self.graph[set[0]], MAX_LEAF_SUBSCHEMAS);
        let conjuncts: Option<Value> =
            set.iter().map(|&id| self.extract_string_schema(id, first.draft, &mut capacity)).collect();
        constraint.string_leaves.extend(conjuncts.and_then(|conjuncts| self.get_leaf(first, "allOf", &conjuncts)));
        constraint.inspects_strings = true;
        !constraint.string_leaves.is_empty()
    }

    /// Returns the subschema `id` with references inlined, and only the keywords that apply to strings.
    fn extract_string_schema(&mut self, id: NodeId, draft: Draft, capacity: &mut usize) -> Option<Value> {
        let node = &self.graph.nodes[id];
        *capacity = capacity.checked_sub(1)?;
        if self.get_kinds(id) & kind::STRING == 0 {
            return Some(json!({ "not": {} }));
        }
        // A leaf has no way to report that a pattern reached its step limit.
        let backtracks = node.pattern.as_ref().is_some_and(|pattern| !pattern.is_linear());
        if backtracks || node.draft != draft || node.is_dynamic() {
            return None;
        }
        self.charge_budget(1 + node.keywords.get("enum").and_then(Value::as_array).map_or(0, Vec::len))?;
        let mut schema = Map::new();
        for keyword in STRING_KEYWORDS.into_iter().filter(|&keyword| keyword != "format" || self.checks_formats) {
            schema.extend(node.keywords.get(keyword).map(|value| (keyword.to_owned(), value.clone())));
        }
        for (keyword, ids) in [("allOf", &node.all_of), ("anyOf", &node.any_of), ("oneOf", &node.one_of)] {
            if !ids.is_empty() {
                let conjuncts = ids.iter().map(|&id| self.extract_string_schema(id, draft, capacity));
                schema.insert(keyword.into(), conjuncts.collect::<Option<_>>()?);
            }
        }
        let [then, otherwise] = node.outcomes;
        for (keyword, id) in [("not", node.negation), ("if", node.condition), ("then", then), ("else", otherwise)] {
            if let Some(id) = id {
                schema.insert(keyword.into(), self.extract_string_schema(id, draft, capacity)?);
            }
        }
        Some(schema.into())
    }
}
