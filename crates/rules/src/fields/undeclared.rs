//! Finds the JSON properties that `metadata.tags` tags although the schema does not declare them. Other clients visit
//! only declared properties, so they would not decrypt such a property.

use std::collections::BTreeMap;

use regex::bytes::Regex;

use super::SelectedField;
use super::wildcard::convert_to_regex;
use crate::message::{Handle, JsonMessage, Message, MessageReader, TokenKind};
use crate::rule::RuleError;

struct PathPattern {
    key: String,
    /// The text that the name of a matching property ends with.
    name_suffix: Vec<u8>,
    regex: Regex,
}

pub struct UndeclaredPropertyFinder {
    patterns: Vec<PathPattern>,
}

impl UndeclaredPropertyFinder {
    /// `None` if no key of `metadata_tags` has one of `rule_tags`.
    pub fn compile_finder(
        metadata_tags: &BTreeMap<String, Vec<String>>,
        rule_tags: &[String],
    ) -> Result<Option<Self>, String> {
        let mut patterns = Vec::new();
        for (key, _) in metadata_tags.iter().filter(|(_, tags)| tags.iter().any(|tag| rule_tags.contains(tag))) {
            let (source, name_suffix) = convert_to_regex(key);
            let regex = Regex::new(&source).map_err(|_| format!("the key '{key}' of metadata.tags is too long"))?;
            patterns.push(PathPattern { key: key.clone(), name_suffix: name_suffix.into(), regex });
        }
        Ok((!patterns.is_empty()).then_some(Self { patterns }))
    }

    /// Fails for the first tagged value that is not among the `selected` fields.
    pub fn check_message(&self, message: &dyn Message, selected: &[SelectedField]) -> Result<(), RuleError> {
        let Some(message) = message.as_json() else { return Ok(()) };
        let mut search = Search { patterns: &self.patterns, message, selected, ancestor_keys: Vec::new() };
        let Some((value, key)) = search.visit_value(message.get_root().index, false) else { return Ok(()) };
        let reason = format!(
            "the key '{key}' of metadata.tags matches a property that the schema does not declare, and rules apply only to declared properties; declare the property"
        );
        Err(RuleError::from(reason).at_field(value))
    }
}

struct Search<'p, 'm> {
    patterns: &'p [PathPattern],
    message: &'m JsonMessage<'m>,
    /// The selected fields that have not been visited.
    selected: &'m [SelectedField],
    /// The token indexes of the property names that lead to the current value.
    ancestor_keys: Vec<u32>,
}

impl<'p> Search<'p, '_> {
    /// `may_match` is whether the name of the value's property has the suffix of a pattern.
    fn visit_value(&mut self, index: u32, may_match: bool) -> Option<(Handle, &'p str)> {
        let token = self.message.get_token(index);
        let mut children = token.first_child..token.first_child + token.child_count;
        if token.kind == TokenKind::Array {
            return children.find_map(|item| self.visit_value(item, may_match));
        }
        if let Some((_, rest)) = self.selected.split_first().filter(|(field, _)| field.value.index == index) {
            self.selected = rest;
        } else if may_match
            && token.kind != TokenKind::Null
            && let Some(key) = self.match_path()
        {
            return Some((Handle { index, type_id: 0 }, key));
        }
        children.step_by(2).find_map(|key| {
            let (name, _) = self.message.get_string(key);
            let may_match = self.patterns.iter().any(|PathPattern { name_suffix, .. }| {
                name_suffix.is_empty() || name.last() == name_suffix.last() && name.ends_with(name_suffix)
            });
            let is_selected = self.selected.first().is_some_and(|field| field.value.index == key + 1);
            if !may_match && !is_selected && self.message.get_token(key + 1).child_count == 0 {
                return None;
            }
            self.ancestor_keys.push(key);
            let found = self.visit_value(key + 1, may_match);
            self.ancestor_keys.pop();
            found
        })
    }

    #[cold]
    fn match_path(&self) -> Option<&'p str> {
        let mut path = b"$".to_vec();
        for &key in &self.ancestor_keys {
            path.push(b'.');
            path.extend_from_slice(&self.message.get_string(key).0);
        }
        self.patterns.iter().find(|pattern| pattern.regex.is_match(&path)).map(|pattern| pattern.key.as_str())
    }
}
