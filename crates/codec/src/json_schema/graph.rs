//! The graph of a schema's subschemas with references resolved. The constraints and the model are built from it.

use std::ops::Index;
use std::sync::Arc;

use jsonschema::Draft;
use referencing::Resolver;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value};

use super::pattern::Pattern;
use super::repair::{ANNOTATIONS, DEFERRED_ERROR, is_listed};
use super::sources::{INDEX_QUERY, Sources};
use crate::bail_schema;
use crate::error::SchemaError;

pub type NodeId = usize;
/// An index into [`Graph::names`].
pub type NameId = u32;

/// The maximum length of a chain of subschemas that apply to one value. Each uses stack in the full validator.
const MAX_CHAIN: usize = 200;
const TAGGABLE_APPLICATORS: &str = "properties patternProperties additionalProperties unevaluatedProperties items \
    prefixItems allOf anyOf oneOf then else dependentSchemas";

#[derive(Debug, Default)]
pub struct Node {
    /// Set for the schema `false`.
    pub is_never: bool,
    /// Set for the schemas `true` and `{}`.
    pub is_empty: bool,
    pub draft: Draft,
    pub title: Option<String>,
    pub description: Option<String>,
    /// `confluent:tags`, which data contract rules select fields by.
    pub tags: Vec<String>,
    /// The last segment of a `$ref` to this node.
    pub alias: Option<String>,
    /// The keywords that hold plain values, such as `type` and `minimum`.
    pub keywords: Map<String, Value>,
    /// The names of the less common keywords that hold subschemas or property names, such as `not`.
    pub other_applicators: Vec<String>,
    /// `allOf` and `$ref`.
    pub all_of: Vec<NodeId>,
    pub any_of: Vec<NodeId>,
    pub one_of: Vec<NodeId>,
    /// `then`, `else` and dependent schemas.
    pub conditional: Vec<NodeId>,
    /// `if`, and its `then` and `else`.
    pub condition: Option<NodeId>,
    pub outcomes: [Option<NodeId>; 2],
    /// `not`.
    pub negation: Option<NodeId>,
    /// The properties and subschemas that the presence of a property requires.
    pub dependent_names: Vec<(NameId, Vec<NameId>)>,
    pub dependent_schemas: Vec<(NameId, NodeId)>,
    pub properties: Vec<(NameId, NodeId)>,
    pub required: Vec<NameId>,
    pub pattern_properties: Vec<NodeId>,
    /// The pattern of each of `pattern_properties`.
    pub patterns: Vec<Arc<Pattern>>,
    /// The compiled `pattern` keyword.
    pub pattern: Option<Arc<Pattern>>,
    pub property_names: Option<NodeId>,
    pub additional_properties: Option<NodeId>,
    pub unevaluated_properties: Option<NodeId>,
    pub prefix_items: Vec<NodeId>,
    /// The items after the prefix.
    pub items: Option<NodeId>,
    /// `contains` and `unevaluatedItems`.
    pub other_items: Vec<NodeId>,
}

impl Node {
    /// The names in `type`, if there is one.
    pub fn get_types(&self) -> Option<Vec<&str>> {
        Some(as_list(self.keywords.get("type")?).iter().filter_map(Value::as_str).collect())
    }

    /// Whether the node has a reference whose target depends on the dynamic scope.
    pub fn is_dynamic(&self) -> bool {
        self.other_applicators.iter().any(|keyword| matches!(keyword.as_str(), "$dynamicRef" | "$recursiveRef"))
    }

    /// Whether Kafka Connect holds the value as bytes. A number with this attribute is a decimal.
    pub fn is_connect_bytes(&self) -> bool {
        self.keywords.get("connect.type").is_some_and(|name| name == "bytes")
    }

    /// The values of `const`, or else of `enum`.
    pub fn get_literals(&self) -> Option<&[Value]> {
        self.keywords.get("const").map(std::slice::from_ref).or_else(|| self.keywords.get("enum").map(as_list))
    }
}

pub(super) fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[derive(Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// Every property name that the schema mentions.
    pub names: Vec<String>,
    /// Whether a custom meta-schema may change the meaning of keywords.
    pub has_custom_dialect: bool,
    /// Whether a subschema uses a keyword, or a sibling of `$ref`, that draft 7 would ignore.
    pub differs_from_draft7: bool,
    /// The `confluent:tags` under keywords that do not apply: those of a later draft, or beside a `$ref` up to draft 7.
    pub ignored_tags: Vec<String>,
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Graph {
    /// Returns `set` and the subschemas that it includes through `allOf` and `$ref`, outermost first, and the number of
    /// steps that the search took.
    pub fn collect_conjuncts(&self, set: &[NodeId]) -> (Vec<NodeId>, usize) {
        let (mut conjuncts, mut seen, mut step_count) = (Vec::new(), FxHashSet::default(), 0);
        let mut pending: Vec<_> = set.iter().rev().copied().collect();
        while let Some(id) = pending.pop() {
            step_count += 1;
            if seen.insert(id) {
                conjuncts.push(id);
                pending.extend(self[id].all_of.iter().rev());
            }
        }
        (conjuncts, step_count)
    }

    pub const ROOT: NodeId = 0;

    pub fn resolve(sources: &Sources) -> Result<Self, SchemaError> {
        let graph = Self::build_nodes(sources, false)?;
        let mut lengths = vec![None; graph.nodes.len()];
        if (0..graph.nodes.len()).any(|id| graph.measure_chain(id, 0, &mut lengths) > MAX_CHAIN) {
            bail_schema!("more than {MAX_CHAIN} subschemas apply to one value through a chain of references");
        }
        Ok(graph)
    }

    /// Returns the first error in a definition that the root schema does not use.
    pub(super) fn find_unused_error(sources: &Sources) -> Option<SchemaError> {
        Self::build_nodes(sources, true).err()
    }

    fn build_nodes(sources: &Sources, visits_definitions: bool) -> Result<Self, SchemaError> {
        let (registry, base) = sources.create_registry()?;
        let (resolver, draft) = sources.resolve_root(&registry, &base)?;
        let mut builder = GraphBuilder { visits_definitions, ..GraphBuilder::default() };
        builder.enqueue_schema(&sources.root, resolver, draft);
        while let Some((id, schema, resolver)) = builder.pending.pop() {
            builder.visit_schema(id, schema, &resolver)?;
        }
        Ok(builder.graph)
    }

    fn measure_chain(&self, id: NodeId, depth: usize, lengths: &mut [Option<usize>]) -> usize {
        if let Some(length) = lengths[id] {
            return length;
        }
        if depth > MAX_CHAIN {
            return depth;
        }
        lengths[id] = Some(0);
        let node = &self[id];
        let next = [&node.all_of, &node.any_of, &node.one_of, &node.conditional].into_iter().flatten();
        let next = next.chain(&node.condition).chain(&node.negation);
        let length = 1 + next.map(|&next| self.measure_chain(next, depth + 1, lengths)).max().unwrap_or(0);
        lengths[id] = Some(length);
        length
    }
}

/// Appends the `confluent:tags` at any depth of `value` to `tags`.
fn collect_tags(value: &Value, tags: &mut Vec<String>) {
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        let own_tags = value.get("confluent:tags").map(as_list).unwrap_or_default();
        tags.extend(own_tags.iter().filter_map(Value::as_str).map(str::to_owned));
        pending.extend(value.as_array().into_iter().flatten());
        pending.extend(value.as_object().into_iter().flat_map(Map::values));
    }
}

fn get_deferred_error(keywords: &Map<String, Value>) -> Option<SchemaError> {
    Some(SchemaError(keywords.get(DEFERRED_ERROR)?.as_str()?.into()))
}

#[derive(Default)]
struct GraphBuilder<'r> {
    graph: Graph,
    /// Whether to visit definitions that no reference points to.
    visits_definitions: bool,
    ids: FxHashMap<*const Value, NodeId>,
    name_ids: FxHashMap<&'r str, NameId>,
    pending: Vec<(NodeId, &'r Value, Resolver<'r>)>,
}

impl<'r> GraphBuilder<'r> {
    fn enqueue_schema(&mut self, schema: &'r Value, resolver: Resolver<'r>, draft: Draft) -> NodeId {
        *self.ids.entry(schema).or_insert_with(|| {
            self.graph.has_custom_dialect |= draft == Draft::Unknown;
            let draft = if draft == Draft::Unknown { Draft::default() } else { draft };
            self.graph.nodes.push(Node {
                draft,
                is_never: *schema == false,
                is_empty: *schema == true,
                ..Node::default()
            });
            self.pending.push((self.graph.nodes.len() - 1, schema, resolver));
            self.graph.nodes.len() - 1
        })
    }

    fn enqueue_all(
        &mut self,
        schemas: impl IntoIterator<Item = &'r Value>,
        resolver: &Resolver<'r>,
        draft: Draft,
    ) -> Result<Vec<NodeId>, SchemaError> {
        let child = |schema| {
            let draft = draft.detect(schema);
            Ok(self.enqueue_schema(schema, resolver.in_subresource(draft.create_resource_ref(schema))?, draft))
        };
        schemas.into_iter().map(child).collect()
    }

    fn intern_name(&mut self, name: &'r str) -> NameId {
        *self.name_ids.entry(name).or_insert_with(|| {
            self.graph.names.push(name.to_owned());
            self.graph.names.len() as NameId - 1
        })
    }

    fn intern_names(&mut self, list: &'r Value) -> Vec<NameId> {
        as_list(list).iter().filter_map(|name| Some(self.intern_name(name.as_str()?))).collect()
    }

    fn follow_reference(&mut self, reference: &str, resolver: &Resolver<'r>) -> Result<NodeId, SchemaError> {
        let resolved = resolver.lookup(reference).map_err(|error| {
            // A missing reference is retrieved as a document that has only an error.
            let document = resolver.lookup(reference.split('#').next().unwrap_or_default()).ok();
            let only_error = document.and_then(|document| document.contents().as_object()).filter(|it| it.len() == 1);
            only_error.and_then(get_deferred_error).unwrap_or_else(|| error.into())
        });
        let (target, resolver, draft) = resolved?.into_inner();
        let id = self.enqueue_schema(target, resolver, draft.detect(target));
        let alias = reference.rsplit(['/', '#']).find(|part| !part.is_empty());
        let alias = alias.and_then(|alias| alias.split(INDEX_QUERY).next());
        self.graph.nodes[id].alias = alias.map(|alias| alias.trim_end_matches(".json").to_owned());
        Ok(id)
    }

    fn visit_schema(&mut self, id: NodeId, schema: &'r Value, resolver: &Resolver<'r>) -> Result<(), SchemaError> {
        let Some(keywords) = schema.as_object() else { return Ok(()) };
        let draft = self.graph[id].draft;
        let text = |keyword| keywords.get(keyword).and_then(Value::as_str).map(str::to_owned);
        let mut node = Node { draft, title: text("title"), description: text("description"), ..Node::default() };
        node.is_empty = keywords.is_empty();
        let tags = keywords.get("confluent:tags").map(as_list).unwrap_or_default();
        node.tags = tags.iter().filter_map(Value::as_str).map(str::to_owned).collect();
        let ignores_siblings = draft <= Draft::Draft7 && keywords.contains_key("$ref");
        if let Some(error) = get_deferred_error(keywords).filter(|_| !ignores_siblings) {
            return Err(error);
        }
        for (keyword, value) in keywords {
            if matches!(&**keyword, "$defs" | "definitions") {
                // A `$dynamicRef` can reach a definition that no reference points to.
                let visits_all = self.visits_definitions;
                let definitions = value.as_object().into_iter().flat_map(Map::values);
                self.enqueue_all(
                    definitions.filter(|it| visits_all || it.get("$dynamicAnchor").is_some()),
                    resolver,
                    draft,
                )?;
            }
            if matches!(&**keyword, "connect.type" | "connect.parameters") {
                node.keywords.insert(keyword.clone(), value.clone());
            }
            // The validator honours these two in the drafts that dropped them.
            let is_known = draft.is_known_keyword(keyword) || matches!(&**keyword, "dependencies" | "additionalItems");
            if !is_known || ignores_siblings && keyword != "$ref" {
                if is_listed(TAGGABLE_APPLICATORS, keyword) {
                    collect_tags(value, &mut self.graph.ignored_tags);
                }
                continue;
            }
            let is_assertion = !keyword.starts_with('$') && !is_listed(ANNOTATIONS, keyword) && keyword != "default";
            let is_ignored_by_draft7 = keywords.contains_key("$ref") || !Draft::Draft7.is_known_keyword(keyword);
            self.graph.differs_from_draft7 |= draft > Draft::Draft7 && is_assertion && is_ignored_by_draft7;
            let entries = || value.as_object().into_iter().flatten();
            let mut children = || self.enqueue_all(as_list(value), resolver, draft);
            match keyword.as_str() {
                "allOf" => node.all_of.extend(children()?),
                "anyOf" => node.any_of = children()?,
                "oneOf" => node.one_of = children()?,
                "additionalProperties" => node.additional_properties = children()?.pop(),
                "prefixItems" => node.prefix_items = children()?,
                "items" if value.is_array() => node.prefix_items = children()?,
                "items" => node.items = children()?.pop(),
                "additionalItems" if keywords.get("items").is_some_and(Value::is_array) => {
                    node.items = children()?.pop()
                }
                "$ref" => node.all_of.push(self.follow_reference(value.as_str().unwrap_or_default(), resolver)?),
                "required" => node.required = self.intern_names(value),
                "properties" => {
                    let schemas = self.enqueue_all(entries().map(|(_, schema)| schema), resolver, draft)?;
                    node.properties = entries().map(|(name, _)| self.intern_name(name)).zip(schemas).collect();
                }
                "$defs" | "definitions" | "default" | "examples" | "additionalItems" | "contentSchema" => {}
                _ if self.visit_other_applicator(&mut node, keyword, value, resolver)? => {
                    node.other_applicators.push(keyword.clone())
                }
                _ => {
                    if let Some(source) = value.as_str().filter(|_| keyword == "pattern") {
                        node.pattern = Some(Pattern::compile(source)?);
                    }
                    node.keywords.insert(keyword.clone(), value.clone());
                }
            }
        }
        node.alias = self.graph.nodes[id].alias.take();
        self.graph.nodes[id] = node;
        Ok(())
    }

    /// Visits a less common keyword that holds subschemas or property names. Returns false for any other `keyword`.
    fn visit_other_applicator(
        &mut self,
        node: &mut Node,
        keyword: &str,
        value: &'r Value,
        resolver: &Resolver<'r>,
    ) -> Result<bool, SchemaError> {
        let entries = || value.as_object().into_iter().flatten();
        let mut child = || self.enqueue_all([value], resolver, node.draft);
        match keyword {
            "not" => node.negation = child()?.pop(),
            "if" => node.condition = child()?.pop(),
            "then" | "else" => {
                let outcome = child()?.pop();
                node.outcomes[usize::from(keyword == "else")] = outcome;
                node.conditional.extend(outcome);
            }
            "propertyNames" => node.property_names = child()?.pop(),
            "unevaluatedProperties" => node.unevaluated_properties = child()?.pop(),
            "contains" | "unevaluatedItems" => node.other_items.extend(child()?),
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                for (name, dependent) in entries() {
                    let name = self.intern_name(name);
                    if dependent.is_array() {
                        node.dependent_names.push((name, self.intern_names(dependent)));
                    } else if let Some(schema) = self.enqueue_all([dependent], resolver, node.draft)?.pop() {
                        node.dependent_schemas.push((name, schema));
                        node.conditional.push(schema);
                    }
                }
            }
            "patternProperties" => {
                node.patterns = entries().map(|(source, _)| Pattern::compile(source)).collect::<Result<_, _>>()?;
                node.pattern_properties =
                    self.enqueue_all(entries().map(|(_, schema)| schema), resolver, node.draft)?;
            }
            "$dynamicRef" | "$recursiveRef" => {
                node.conditional.push(self.follow_reference(value.as_str().unwrap_or_default(), resolver)?);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
