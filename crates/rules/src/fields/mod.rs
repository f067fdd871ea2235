//! Selects the fields that a rule applies to. Tags are resolved once, into a graph that visits only those fields.

mod json;
pub mod references;
mod typed;
mod undeclared;
mod wildcard;

use rustc_hash::FxHashSet;
use schemawire_codec::json_schema::graph::{Graph, NodeId};

use crate::message::{Handle, Layout};
pub use json::{JsonSelector, StateSet};
use typed::TypedSelector;
pub use undeclared::UndeclaredPropertyFinder;
pub use wildcard::TagPatterns;

/// What rules need to know of a schema.
pub enum SchemaView<'a> {
    Typed(&'a Layout),
    Json(&'a Graph),
}

/// A field of the schema with one of its value types. Array items and map values belong to their field.
#[derive(Debug, Clone)]
pub struct FieldSite {
    pub name: String,
    /// For JSON, the first path that reaches the property.
    pub full_name: String,
    pub tags: Vec<String>,
    pub kind: SiteKind,
    /// Whether the field may hold another type instead.
    pub is_in_union: bool,
    /// Whether this is a Protobuf field without presence, which has its zero value when it is absent.
    pub is_implicit: bool,
    /// Whether Confluent's Java client writes the values as plaintext, while its JavaScript client may encrypt them. The
    /// latter resolves each `$ref` before it reads the tags, and has no array indexes in its JSON paths.
    pub has_optional_encryption: bool,
    /// For JSON, the subschema that describes the value.
    pub subschema: Option<NodeId>,
}

impl FieldSite {
    fn new(name: &str, full_name: String, tags: Vec<String>, kind: SiteKind) -> Self {
        Self {
            name: name.to_owned(),
            full_name,
            tags,
            kind,
            is_in_union: false,
            is_implicit: false,
            has_optional_encryption: false,
            subschema: None,
        }
    }

    /// Why a transform refuses the site's values, if it is a [`SiteKind::JsonUnfollowed`].
    pub fn get_unfollowed_reason(&self) -> Option<&'static str> {
        let SiteKind::JsonUnfollowed(keywords) = self.kind else { return None };
        Some(match keywords {
            UnfollowedKeywords::Tests => {
                "the value is tagged only through if, not or contains, whose tags other clients ignore; tag the property under properties too"
            }
            UnfollowedKeywords::Subschemas => {
                "the tag is only in the target of a $ref or in a branch of allOf, anyOf or oneOf, where Confluent's Java client ignores it; put confluent:tags in the property's own schema, beside that keyword"
            }
            UnfollowedKeywords::Conditionals => {
                "the value is tagged only through then, else or a dependent schema, which other clients do not follow; declare and tag the property under properties, or in a branch of oneOf"
            }
            UnfollowedKeywords::Containers => {
                "the value is tagged only through additionalProperties, patternProperties, unevaluatedProperties, a tuple or an array without items, which other clients do not follow; use an array with one items schema, or ENCRYPT_PAYLOAD"
            }
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SiteKind {
    /// A scalar, by its `typeName` in CEL_FIELD.
    Scalar(&'static str),
    /// A value of a Protobuf map, by its `typeName`.
    ProtobufMapValue(&'static str),
    /// A type that field rules do not process, such as a record or an enum.
    Opaque(&'static str),
    /// A JSON property, whose type depends on the message. `is_double` means that its schema has the type `number`.
    Json { is_double: bool },
    /// A JSON property whose subschema gives its value no type, so that other clients neither encrypt nor decrypt it. The
    /// value has this site only if it has no [`SiteKind::Json`].
    JsonUntyped,
    /// A JSON subschema whose tags other clients ignore, by its keyword.
    JsonSubschema(&'static str),
    /// A JSON subschema under a keyword that the schema's draft ignores.
    JsonIgnored,
    /// A JSON value that is tagged under one of these keywords, which other clients do not follow. The value has this
    /// site only if it has no other one.
    JsonUnfollowed(UnfollowedKeywords),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum UnfollowedKeywords {
    /// `if`, `not`, `contains` and `unevaluatedItems`, which only test a value.
    Tests,
    /// `$ref`, `allOf`, `anyOf` and `oneOf` between a property and its tag. Java follows them to other properties, but
    /// reads the tags only of the property's own schema.
    Subschemas,
    /// `then`, `else` and dependent schemas.
    Conditionals,
    /// `additionalProperties`, `patternProperties`, `unevaluatedProperties` and the items of an array that has no single
    /// `items` schema.
    Containers,
}

/// Decides at compile time whether a rule applies to a site with a matching tag. An error refuses the schema.
pub type SiteFilter<'a> = dyn FnMut(&FieldSite) -> Result<bool, String> + 'a;

pub struct SelectorRequest<'a> {
    /// An empty list selects every field.
    pub tags: &'a [String],
    pub patterns: &'a TagPatterns,
    /// Whether a [`Selection`] must list the JSON path of each field.
    pub tracks_full_names: bool,
    /// Whether the fields are ciphertext, on which all clients must agree. A JSON value that Confluent's clients do not
    /// visit is then a [`SiteKind::JsonUnfollowed`].
    pub selects_ciphertext: bool,
}

impl<'a> SelectorRequest<'a> {
    pub fn new(tags: &'a [String], patterns: &'a TagPatterns) -> Self {
        Self { tags, patterns, tracks_full_names: false, selects_ciphertext: false }
    }

    /// Whether `tags` and the rule share a tag.
    pub fn shares_tag(&self, tags: &[String]) -> bool {
        self.tags.iter().any(|tag| tags.contains(tag))
    }

    fn selects_tags(&self, tags: &[String]) -> bool {
        self.tags.is_empty() || self.shares_tag(tags)
    }
}

pub enum FieldSelector {
    Typed(TypedSelector),
    Json(JsonSelector),
}

impl FieldSelector {
    /// Returns the selector and its sites, in the order in which `filter` accepted them.
    pub fn compile_selector(
        schema: &SchemaView,
        request: &SelectorRequest,
        filter: &mut SiteFilter,
    ) -> Result<(Self, Vec<FieldSite>), String> {
        let mut sites = SiteList { sites: Vec::new(), filter };
        let selector = match schema {
            SchemaView::Typed(layout) => Self::Typed(TypedSelector::compile_selector(layout, request, &mut sites)?),
            SchemaView::Json(graph) => Self::Json(JsonSelector::compile_selector(graph, request, &mut sites)?),
        };
        Ok((selector, sites.sites))
    }
}

/// Removes the patterns in `keys`, which are keys of `metadata.tags`, that match a field of `schema`.
pub fn remove_matched_keys(keys: &mut Vec<String>, schema: &SchemaView) {
    if keys.is_empty() {
        return;
    }
    // Each key is its own tag, so the tags of a site name the keys that match it.
    let tags = keys.clone();
    let patterns = TagPatterns::new(&tags.iter().map(|key| (key.clone(), vec![key.clone()])).collect());
    let request = SelectorRequest::new(&tags, &patterns);
    _ = FieldSelector::compile_selector(schema, &request, &mut |site: &FieldSite| {
        keys.retain(|key| !site.tags.contains(key));
        Ok(false)
    });
}

/// The names of the `sites` that are not a [`SiteKind::JsonUnfollowed`].
pub fn list_followed_names(sites: &[FieldSite]) -> FxHashSet<&String> {
    sites.iter().filter(|site| site.get_unfollowed_reason().is_none()).map(|site| &site.name).collect()
}

struct SiteList<'a, 'f> {
    sites: Vec<FieldSite>,
    filter: &'a mut SiteFilter<'f>,
}

impl SiteList<'_, '_> {
    /// Returns the index of `site`, unless the filter rejects it.
    fn add_site(&mut self, site: FieldSite) -> Result<Option<u32>, String> {
        Ok((self.filter)(&site)?.then(|| {
            self.sites.push(site);
            self.sites.len() as u32 - 1
        }))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct SelectedField {
    pub value: Handle,
    /// The record or object that has the field.
    pub parent: Handle,
    pub site_index: u32,
    /// The number of other JSON subschemas that declare and select the value.
    pub duplicate_count: u32,
}

/// The selected fields of one message that are not null, in message order.
#[derive(Default)]
pub struct Selection {
    pub fields: Vec<SelectedField>,
    /// Parallel to `fields`, if the selector tracks full names. Otherwise empty.
    pub full_names: Vec<String>,
    /// The JSON selector's stack of active states.
    state_stack: Vec<u32>,
}

impl Selection {
    pub fn clear(&mut self) {
        self.fields.clear();
        self.full_names.clear();
    }
}

/// For each node of a graph, given by the `children` of each node: whether it reaches a node for which `is_target` holds.
pub fn find_ancestors(
    children: impl ExactSizeIterator<Item = Vec<usize>>,
    is_target: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let mut parents = vec![Vec::new(); children.len()];
    for (parent, children) in children.enumerate() {
        children.into_iter().for_each(|child| parents[child].push(parent));
    }
    let mut is_ancestor = vec![false; parents.len()];
    let mut pending: Vec<_> = (0..parents.len()).filter(|&node| is_target(node)).collect();
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut is_ancestor[node], true) {
            pending.extend(&parents[node]);
        }
    }
    is_ancestor
}

fn merge_tags<'a>(tags: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut merged: Vec<_> = tags.into_iter().cloned().collect();
    merged.sort();
    merged.dedup();
    merged
}
