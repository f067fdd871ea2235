//! Compiles the subschemas of a JSON Schema into the states of a field selector.

use rustc_hash::{FxHashMap, FxHashSet};
use schemawire_codec::json_schema::graph::{Graph, Node, NodeId};

use super::{BranchTest, State, StateId};
use crate::fields::wildcard::MatchState;
use crate::fields::{FieldSite, SelectorRequest, SiteKind, SiteList, UnfollowedKeywords, merge_tags};

const MAX_STATE_COUNT: usize = 200_000;

/// Returns the states that the root reaches, the root's first, and adds their sites to `sites`.
pub(super) fn build_states(
    graph: &Graph,
    request: &SelectorRequest,
    sites: &mut SiteList,
) -> Result<Vec<State>, String> {
    let mut builder = Builder { graph, request, ids: FxHashMap::default(), keys: Vec::new() };
    let root = StateKey {
        node: Some(Graph::ROOT),
        match_state: request.patterns.match_prefix("$"),
        field: None,
        indexed_match_state: request.patterns.match_prefix("$"),
        tag_source: TagSource::Indirect,
        keyword: Some("root"),
        role: Role::Describes,
    };
    builder.add_state(root, "$");
    let mut states = Vec::new();
    while let Some((key, path)) = builder.keys.get(states.len()).cloned() {
        if states.len() == MAX_STATE_COUNT {
            return Err(format!("resolving the schema's tags takes more than {MAX_STATE_COUNT} states"));
        }
        states.push(builder.compile_state(key, &path, sites)?);
    }
    builder.report_unvisited_nodes(sites)?;
    Ok(states)
}

/// How a subschema relates to a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Describes,
    /// The subschema describes the value, but other clients do not reach it. Used only for ciphertext.
    Unfollowed(UnfollowedKeywords),
    /// The subschema is under `if`, `not`, `contains` or `unevaluatedItems`.
    Tests,
    /// The subschema tests each item of the value.
    TestsItems,
}

/// Where a property gets a tag of the rule. Confluent's Java client selects the property only for `Direct`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TagSource {
    /// The property's own schema, a key of `metadata.tags`, or the enclosing object.
    Direct,
    /// A key of `metadata.tags` that matches the path only without its array indexes.
    UnindexedPath,
    /// The target of a `$ref` or a branch, if the property has such a tag at all.
    Indirect,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct StateKey {
    /// `None` for the items of an array whose schema does not describe them.
    node: Option<NodeId>,
    match_state: MatchState,
    /// The state for the path with array indexes, which Confluent's Java client matches.
    indexed_match_state: MatchState,
    /// The name and the tags of the declared property that the value belongs to.
    field: Option<(String, Vec<String>)>,
    tag_source: TagSource,
    /// The keyword that leads to the node, unless the node describes the property itself.
    keyword: Option<&'static str>,
    role: Role,
}

impl StateKey {
    /// Only inline tags count in a subschema that tests a value, so the key has no state of `metadata.tags`.
    fn for_test(node: NodeId, name: &str, role: Role) -> Self {
        let field = Some((name.to_owned(), Vec::new()));
        Self {
            node: Some(node),
            match_state: MatchState::new(),
            indexed_match_state: MatchState::new(),
            field,
            tag_source: TagSource::Indirect,
            keyword: None,
            role,
        }
    }
}

struct Builder<'a> {
    graph: &'a Graph,
    request: &'a SelectorRequest<'a>,
    ids: FxHashMap<StateKey, StateId>,
    /// By state: its key, and the first path that reaches it.
    keys: Vec<(StateKey, String)>,
}

impl Builder<'_> {
    fn add_state(&mut self, key: StateKey, path: &str) -> StateId {
        *self.ids.entry(key).or_insert_with_key(|key| {
            self.keys.push((key.clone(), path.to_owned()));
            self.keys.len() as StateId - 1
        })
    }

    fn create_site(&self, key: &StateKey, path: &str) -> Option<FieldSite> {
        let node = key.node.map(|node| &self.graph[node]);
        let has_type = |name| node.and_then(|node| node.get_types()).is_some_and(|types| types.contains(&name));
        let (tags, kind) = match (&key.field, key.keyword, node) {
            (Some((_, tags)), ..) if key.role == Role::Tests => (
                Some(tags).filter(|tags| self.request.shares_tag(tags))?,
                SiteKind::JsonUnfollowed(UnfollowedKeywords::Tests),
            ),
            (Some((_, tags)), ..) if self.request.shares_tag(tags) && has_type("object") && !has_type("string") => {
                (tags, SiteKind::Opaque("object"))
            }
            (Some((_, tags)), ..) if self.request.selects_tags(tags) => match key.role {
                Role::Unfollowed(keywords) => (tags, SiteKind::JsonUnfollowed(keywords)),
                _ if self.request.selects_ciphertext && key.tag_source == TagSource::Indirect => {
                    (tags, SiteKind::JsonUnfollowed(UnfollowedKeywords::Subschemas))
                }
                _ if self.request.selects_ciphertext && node.is_some_and(is_untyped) => (tags, SiteKind::JsonUntyped),
                _ => (tags, SiteKind::Json { is_double: has_type("number") }),
            },
            (_, Some(keyword), Some(node)) if self.request.shares_tag(&node.tags) => {
                (&node.tags, SiteKind::JsonSubschema(keyword))
            }
            _ => return None,
        };
        let name = key.field.as_ref().map_or("", |(name, _)| name);
        let has_optional_encryption = key.tag_source != TagSource::Direct
            && matches!(kind, SiteKind::Json { .. } | SiteKind::JsonUnfollowed(UnfollowedKeywords::Subschemas));
        Some(FieldSite {
            subschema: key.node,
            has_optional_encryption,
            ..FieldSite::new(name, path.to_owned(), tags.clone(), kind)
        })
    }

    fn compile_state(&mut self, mut key: StateKey, path: &str, sites: &mut SiteList) -> Result<State, String> {
        let (graph, request) = (self.graph, self.request);
        if key.role == Role::TestsItems {
            let items = Some(self.add_state(StateKey { role: Role::Tests, ..key }, path));
            return Ok(State { items, ..State::default() });
        }
        let (node, is_tested) = (key.node.map(|node| &graph[node]), key.role == Role::Tests);
        if let (Some((_, tags)), Some(node)) = (&mut key.field, node.filter(|_| is_tested || key.keyword.is_none())) {
            *tags = merge_tags(tags.iter().chain(&node.tags));
        }
        let site_index = self.create_site(&key, path).map(|site| sites.add_site(site)).transpose()?.flatten();
        let is_unfollowed = site_index.is_some_and(|index| {
            matches!(sites.sites[index as usize].kind, SiteKind::JsonUntyped | SiteKind::JsonUnfollowed(_))
        });
        let mut state = State { site_index, is_unfollowed, ..State::default() };

        // Confluent's clients follow only `properties`, `$ref`, `allOf`, `anyOf`, `oneOf` and the `items` of a non-tuple.
        let get_role_under = |keywords| match key.role {
            Role::Describes if request.selects_ciphertext => Role::Unfollowed(keywords),
            role => role,
        };
        let container_role = get_role_under(UnfollowedKeywords::Containers);
        let is_tuple = node.is_some_and(|node| !node.prefix_items.is_empty());
        let items = node.and_then(|node| node.items);
        let item_role = if is_tuple || items.is_none() { container_role } else { key.role };
        let create_item_key = |node| StateKey {
            node,
            indexed_match_state: request.patterns.advance_over_index(&key.indexed_match_state),
            keyword: Some("items"),
            role: item_role,
            ..key.clone()
        };
        if items.is_some() || site_index.is_some() {
            state.items = Some(self.add_state(create_item_key(items), path));
        }
        let Some(node) = node else { return Ok(state) };
        state.prefix_items =
            node.prefix_items.iter().map(|&item| Some(self.add_state(create_item_key(Some(item)), path))).collect();

        let mut add_same_value =
            |node: NodeId, role| self.add_state(StateKey { node: Some(node), role, ..key.clone() }, path);
        state.conjuncts = node.all_of.iter().map(|&conjunct| add_same_value(conjunct, key.role)).collect();
        for &child in &node.conditional {
            // The remaining subschemas are the targets of dynamic references.
            let is_conditional =
                node.outcomes.contains(&Some(child)) || node.dependent_schemas.iter().any(|&(_, id)| id == child);
            let role = if is_conditional { get_role_under(UnfollowedKeywords::Conditionals) } else { key.role };
            state.conjuncts.push(add_same_value(child, role));
        }
        for branches in [&node.any_of, &node.one_of] {
            state.alternatives.push(
                branches
                    .iter()
                    .map(|&branch| (create_branch_test(graph, branch), Some(add_same_value(branch, key.role))))
                    .collect(),
            );
        }

        let tests = node.condition.iter().chain(&node.negation).map(|&test| (test, Role::Tests));
        for (test, role) in tests.chain(node.other_items.iter().map(|&test| (test, Role::TestsItems))) {
            let name = key.field.as_ref().map_or("", |(name, _)| name);
            state
                .conjuncts
                .extend((!request.tags.is_empty()).then(|| self.add_state(StateKey::for_test(test, name, role), path)));
        }

        let mut add_property = |node: NodeId, name: &str, keyword: Option<&'static str>| {
            if is_tested {
                return self.add_state(StateKey::for_test(node, name, Role::Tests), &format!("{path}.{name}"));
            }
            let [match_state, indexed_match_state] = [&key.match_state, &key.indexed_match_state]
                .map(|state| request.patterns.advance_state(state, &format!(".{name}")));
            // In Java, the scalar and `$ref` properties directly inside a tagged object inherit its tags.
            let parent =
                key.field.iter().filter(|_| key.tag_source == TagSource::Direct && inherits_tags(graph, &graph[node]));
            let inherited_tags = parent.flat_map(|(_, tags)| tags).filter(|tag| request.tags.contains(tag));
            let tags = merge_tags(request.patterns.iter_tags(&match_state).chain(inherited_tags.clone()));
            let direct_tags = merge_tags(
                request.patterns.iter_tags(&indexed_match_state).chain(inherited_tags).chain(&graph[node].tags),
            );
            let tag_source = match keyword {
                None if request.selects_tags(&direct_tags) => TagSource::Direct,
                None if request.shares_tag(&tags) => TagSource::UnindexedPath,
                _ => TagSource::Indirect,
            };
            let field = keyword.is_none().then(|| (name.to_owned(), tags));
            let role = if keyword.is_some() { container_role } else { key.role };
            self.add_state(
                StateKey { node: Some(node), match_state, indexed_match_state, field, tag_source, keyword, role },
                &format!("{path}.{name}"),
            )
        };
        for &(name, child) in &node.properties {
            let name = &graph.names[name as usize];
            state.properties.insert(name.as_bytes().into(), Some(add_property(child, name, None)));
        }
        for (pattern, &child) in node.patterns.iter().zip(&node.pattern_properties) {
            state.pattern_properties.push((pattern.clone(), Some(add_property(child, "*", Some("patternProperties")))));
        }
        for &child in node.additional_properties.iter().chain(&node.unevaluated_properties) {
            state.additional_properties.push(add_property(child, "*", Some("additionalProperties")));
        }
        Ok(state)
    }

    /// The selector follows a dynamic reference to its static target. Offers the other possible targets to the filter.
    fn report_dynamic_targets(&self, sites: &mut SiteList) -> Result<(), String> {
        let nodes = &self.graph.nodes;
        let list_anchors =
            |id: NodeId| ["$dynamicAnchor", "$recursiveAnchor"].map(|keyword| nodes[id].keywords.get(keyword));
        let static_targets: FxHashSet<_> =
            nodes.iter().filter(|node| node.is_dynamic()).flat_map(|node| node.conditional.clone()).collect();
        for target in static_targets.into_iter().filter(|&id| list_anchors(id) != [None; 2]) {
            let followed = list_descendants(self.graph, vec![target]);
            let others = (0..nodes.len()).filter(|&id| list_anchors(id) == list_anchors(target)).collect();
            for &id in list_descendants(self.graph, others).difference(&followed) {
                if self.request.shares_tag(&nodes[id].tags) {
                    let kind = SiteKind::JsonSubschema("dynamically referenced");
                    sites.add_site(FieldSite::new("", "$".into(), nodes[id].tags.clone(), kind))?;
                }
            }
        }
        Ok(())
    }

    /// Offers the tagged subschemas that the selector does not follow, such as those under `contains`, to the filter.
    fn report_unvisited_nodes(&self, sites: &mut SiteList) -> Result<(), String> {
        let mut visited: FxHashSet<_> = self.keys.iter().filter_map(|(key, _)| key.node).collect();
        if self.request.shares_tag(&self.graph.ignored_tags) {
            sites.add_site(FieldSite::new("", "$".into(), self.graph.ignored_tags.clone(), SiteKind::JsonIgnored))?;
        }
        let nodes = &self.graph.nodes;
        // A subschema of `contains` can share its `$ref` target with a property that the selector does follow.
        for node in nodes.iter().filter(|node| !node.other_items.is_empty()) {
            let hidden = list_descendants(self.graph, node.other_items.clone());
            for item in node.prefix_items.iter().copied().map(Some).chain([node.items]) {
                for id in hidden.difference(&list_descendants(self.graph, item.into_iter().collect())) {
                    visited.remove(id);
                }
            }
        }
        // The same holds for `propertyNames`, whose values cannot be selected.
        for id in list_descendants(self.graph, nodes.iter().filter_map(|node| node.property_names).collect()) {
            visited.remove(&id);
        }
        self.report_dynamic_targets(sites)?;
        for (id, node) in nodes.iter().enumerate() {
            if !visited.contains(&id) && self.request.shares_tag(&node.tags) {
                let kind = SiteKind::JsonSubschema("contains, unevaluatedItems or propertyNames");
                sites.add_site(FieldSite::new("", "$".into(), node.tags.clone(), kind))?;
            }
        }
        Ok(())
    }
}

/// Whether Confluent's Java client finds no type other than null in `node`. It infers a string from the string keywords.
fn is_untyped(node: &Node) -> bool {
    match node.get_types() {
        Some(types) => types.iter().all(|&name| name == "null"),
        None => ["minLength", "maxLength", "pattern", "format"].iter().all(|&name| node.keywords.get(name).is_none()),
    }
}

/// Whether Confluent's Java client treats the property `node` as a primitive: a `$ref`, or one scalar type.
fn inherits_tags(graph: &Graph, node: &Node) -> bool {
    let has_scalar_type = match node.keywords.get("type") {
        Some(name) => matches!(name.as_str(), Some("string" | "integer" | "number" | "boolean")),
        None => !is_untyped(node),
    };
    let is_combined = node.get_literals().is_some()
        || node.condition.or(node.negation).is_some()
        || !node.any_of.is_empty()
        || !node.one_of.is_empty();
    !is_combined
        && match node.all_of[..] {
            [] => has_scalar_type,
            [target] => graph[target].alias.is_some() && !node.keywords.contains_key("type"),
            _ => false,
        }
}

/// The nodes in `pending`, and the subschemas that describe their values or the children of those values.
fn list_descendants(graph: &Graph, mut pending: Vec<NodeId>) -> FxHashSet<NodeId> {
    let mut descendants = FxHashSet::default();
    while let Some(id) = pending.pop() {
        if descendants.insert(id) {
            let node = &graph[id];
            pending.extend([&node.all_of, &node.any_of, &node.one_of, &node.conditional].into_iter().flatten());
            pending.extend(node.pattern_properties.iter().chain(&node.prefix_items));
            pending.extend([node.items, node.additional_properties, node.unevaluated_properties].into_iter().flatten());
            pending.extend(node.properties.iter().map(|&(_, child)| child));
        }
    }
    descendants
}

fn create_branch_test(graph: &Graph, branch: NodeId) -> BranchTest {
    let mut test = BranchTest::default();
    let get_name = |name: u32| graph.names[name as usize].clone();
    for node in graph.collect_conjuncts(&[branch]).0.into_iter().map(|node| &graph[node]) {
        test.excludes_objects |= node.get_types().is_some_and(|types| !types.contains(&"object"));
        test.required.extend(node.required.iter().copied().map(get_name));
        if node.additional_properties.is_some_and(|id| graph[id].is_never) && node.patterns.is_empty() {
            test.allowed_names
                .push(node.properties.iter().map(|&(name, _)| get_name(name).into_bytes().into()).collect());
        }
        for &(name, property) in &node.properties {
            let literals =
                graph.collect_conjuncts(&[property]).0.into_iter().filter_map(|node| graph[node].get_literals());
            test.discriminators.extend(literals.map(|literals| (get_name(name), literals.to_vec())));
        }
    }
    test
}
