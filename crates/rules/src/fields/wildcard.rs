//! The keys of `metadata.tags`: `*` and `?` stay within one dot-separated part of a name, and `**` crosses dots.
//!
//! Patterns match incrementally, because a recursive JSON Schema has infinitely many paths but few match states.

use std::collections::BTreeMap;

/// Stands for the `[0]` that follows the name of an array in the JSON paths of Confluent's Java client.
const INDEX: char = '\0';

enum Element {
    Literal(char),
    AnyCharacter,
    AnyPart,
    AnyText,
    /// `[*]`, which matches an [`INDEX`] or no text.
    AnyIndex,
    /// The end of a pattern, with its tags.
    End(Vec<String>),
}

/// The sorted indexes of the elements that can match next.
pub type MatchState = Vec<usize>;

fn parse_pattern(pattern: &str) -> Vec<Element> {
    let pattern = pattern.replace("[*]", &INDEX.to_string());
    let (mut characters, mut elements) = (pattern.chars().peekable(), Vec::new());
    while let Some(character) = characters.next() {
        elements.push(match character {
            '*' if characters.next_if_eq(&'*').is_some() => Element::AnyText,
            '*' => Element::AnyPart,
            '?' => Element::AnyCharacter,
            INDEX => Element::AnyIndex,
            '\\' => Element::Literal(characters.next().unwrap_or('\\')),
            _ => Element::Literal(character),
        });
    }
    elements
}

/// Returns `pattern` as a regular expression, and the literal text after its last wildcard or dot.
pub(super) fn convert_to_regex(pattern: &str) -> (String, String) {
    let (mut source, mut suffix) = (String::new(), String::new());
    for element in parse_pattern(pattern) {
        match element {
            Element::Literal(character) if character != '.' => suffix.push(character),
            Element::AnyIndex => {}
            _ => suffix.clear(),
        }
        source += &match element {
            Element::Literal(character) => regex::escape(&character.to_string()),
            Element::AnyIndex => String::new(),
            Element::AnyCharacter => "[^.]".into(),
            Element::AnyPart => "(?-u:[^.])*".into(),
            Element::AnyText | Element::End(_) => "(?s-u:.)*".into(),
        };
    }
    (format!(r"\A{source}\z"), suffix)
}

pub struct TagPatterns {
    elements: Vec<Element>,
    starts: Vec<usize>,
}

impl TagPatterns {
    pub fn new(tags_by_pattern: &BTreeMap<String, Vec<String>>) -> Self {
        let (mut elements, mut starts) = (Vec::new(), Vec::new());
        for (pattern, tags) in tags_by_pattern {
            starts.push(elements.len());
            elements.extend(parse_pattern(pattern));
            elements.push(Element::End(tags.clone()));
        }
        Self { elements, starts }
    }

    pub fn match_prefix(&self, text: &str) -> MatchState {
        self.advance_state(&self.expand_wildcards(self.starts.iter().copied()), text)
    }

    pub fn advance_state(&self, state: &[usize], text: &str) -> MatchState {
        text.chars().fold(state.to_vec(), |state, character| {
            self.expand_wildcards(state.into_iter().filter_map(|index| match self.elements[index] {
                Element::Literal(literal) => (literal == character).then_some(index + 1),
                Element::AnyCharacter => (character != '.').then_some(index + 1),
                Element::AnyPart => (character != '.').then_some(index),
                Element::AnyText => Some(index),
                Element::AnyIndex => (character == INDEX).then_some(index + 1),
                Element::End(_) => None,
            }))
        })
    }

    /// Advances `state` over an array index.
    pub fn advance_over_index(&self, state: &[usize]) -> MatchState {
        self.advance_state(state, &INDEX.to_string())
    }

    /// The tags of the patterns that match completely in `state`.
    pub fn iter_tags(&self, state: &[usize]) -> impl Iterator<Item = &String> {
        state
            .iter()
            .flat_map(|&index| if let Element::End(tags) = &self.elements[index] { tags.as_slice() } else { &[] })
    }

    /// Adds the elements that follow a wildcard which matches no text.
    fn expand_wildcards(&self, indexes: impl Iterator<Item = usize>) -> MatchState {
        let skip_wildcard = |&index: &usize| {
            matches!(self.elements[index], Element::AnyPart | Element::AnyText | Element::AnyIndex).then_some(index + 1)
        };
        let mut state: Vec<_> = indexes.flat_map(|index| std::iter::successors(Some(index), skip_wildcard)).collect();
        state.sort_unstable();
        state.dedup();
        state
    }
}
