//! The types that a schema's values can have, for TypeScript types and table columns.
//!
//! A model may allow more than its schema does, never less: what it cannot express becomes [`Type::Any`].

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::graph::{Graph, NameId, Node, NodeId};
use crate::bail_schema;
use crate::error::SchemaError;
use crate::model::{CONNECT_NAME, Field, Logical, Model, NamedRoot, Omitted, Record, TimeUnit, Type, TypeId};

const ANY: TypeId = 0;
const NULL: TypeId = 1;
/// The maximum nesting of arrays, maps and unions with no record between them.
const MAX_DEPTH: usize = 64;
const TYPE_NAMES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

pub fn build_model(graph: &Graph) -> Result<Model, SchemaError> {
    let mut builder = ModelBuilder {
        graph,
        model: Model { types: vec![Type::Any, Type::Null], root: ANY, ..Model::default() },
        ids: FxHashMap::default(),
        names: FxHashMap::default(),
        pending: Vec::new(),
        work: 0,
    };
    builder.model.root = builder.resolve_type(&[Graph::ROOT], "Value", 0);
    builder.model.named_json_roots = builder.list_named_roots().unwrap_or_default();
    let mut filled = 0;
    while let Some((id, conjuncts)) = builder.pending.get(filled).cloned() {
        builder.fill_record(id, &conjuncts);
        filled += 1;
    }
    if builder.is_exhausted() {
        bail_schema!("the schema's subschemas combine in too many ways to be described as types");
    }
    Ok(builder.model)
}

struct ModelBuilder<'a> {
    graph: &'a Graph,
    model: Model,
    ids: FxHashMap<Vec<NodeId>, TypeId>,
    /// The number of records that have requested each name.
    names: FxHashMap<String, usize>,
    /// Records whose fields are not built yet, with their subschemas. Deferring the fields ends recursion at records.
    pending: Vec<(TypeId, Vec<NodeId>)>,
    work: usize,
}

impl<'a> ModelBuilder<'a> {
    fn is_exhausted(&self) -> bool {
        self.work > 1_000_000 + 64 * self.graph.nodes.len()
    }

    /// Returns `None` unless every value of the root, except null, is an object of a type with a unique name.
    fn list_named_roots(&mut self) -> Option<Vec<NamedRoot>> {
        let is_object = |model: &Model, id| matches!(model[id], Type::Record(_) | Type::Map { .. });
        let root = &self.graph.nodes[Graph::ROOT];
        let ty = if let Type::Optional(inner) = self.model[self.model.root] { inner } else { self.model.root };
        let (keyword, branches) =
            if root.one_of.is_empty() { ("anyOf", &root.any_of) } else { ("oneOf", &root.one_of) };
        if is_object(&self.model, ty) && (branches.is_empty() || !root.properties.is_empty()) {
            return Some(vec![NamedRoot { ty, name: root.title.clone()?, pointer: None }]);
        }
        let members = if let Type::Union(members) = &self.model[ty] { members.clone() } else { vec![ty] };
        let (mut roots, mut names) = (Vec::new(), FxHashSet::default());
        for (index, &branch) in branches.iter().enumerate() {
            let ty = self.resolve_type(&[branch], "Value", 0);
            if ty == NULL {
                continue;
            }
            // The title of a base type in `allOf` does not name the branch.
            let mut chain = std::iter::successors(Some(&self.graph[branch]), |node| match node.all_of[..] {
                [target] => Some(&self.graph[target]),
                _ => None,
            })
            .take(MAX_DEPTH);
            let name = chain
                .clone()
                .find_map(|node| node.title.clone())
                .or_else(|| chain.find_map(|node| node.alias.clone()))?;
            if !is_object(&self.model, ty) || !members.contains(&ty) || !names.insert(name.clone()) {
                return None;
            }
            roots.push(NamedRoot { ty, name, pointer: Some(format!("/{keyword}/{index}")) });
        }
        Some(roots)
    }

    fn get_nodes(&self, conjuncts: &[NodeId]) -> Vec<&'a Node> {
        conjuncts.iter().map(|&id| &self.graph.nodes[id]).collect()
    }

    /// Returns the type of a value that matches all of `set`. `name` is the default name for a record.
    fn resolve_type(&mut self, set: &[NodeId], name: &str, depth: usize) -> TypeId {
        if depth > MAX_DEPTH || self.is_exhausted() {
            return ANY;
        }
        let (mut conjuncts, step_count) = self.graph.collect_conjuncts(set);
        self.work += step_count;
        // A `$ref` without sibling keywords has the type and the name of its target.
        let root_title = self.graph[Graph::ROOT].title.as_deref().filter(|_| set == [Graph::ROOT]);
        let is_composed = set.iter().any(|&id| self.graph[id].all_of.len() > 1);
        let own_name = |node: &'a Node| node.title.as_deref().or(node.alias.as_deref());
        let outer_name =
            if is_composed { Some(own_name(&self.graph.nodes[set[0]]).unwrap_or(name)) } else { root_title };
        conjuncts.retain(|&id| affects_type(&self.graph[id]));
        if let Some(&id) = self.ids.get(&conjuncts) {
            return id;
        }
        // A cycle that passes through no record resolves to `ANY`.
        self.ids.insert(conjuncts.clone(), ANY);
        let name = outer_name.or_else(|| own_name(&self.graph.nodes[*conjuncts.first()?])).unwrap_or(name);
        let id = self.build_type(&conjuncts, name, depth + 1);
        self.ids.insert(conjuncts, id);
        id
    }

    fn build_type(&mut self, conjuncts: &[NodeId], name: &str, depth: usize) -> TypeId {
        let nodes = self.get_nodes(conjuncts);
        if nodes.iter().any(|node| node.is_never) {
            return self.build_union(Vec::new());
        }
        if let Some(literals) =
            nodes.iter().filter_map(|node| node.get_literals()).min_by_key(|literals| literals.len())
        {
            let (nulls, others): (Vec<_>, Vec<_>) = literals.iter().cloned().partition(Value::is_null);
            let others = (!others.is_empty()).then(|| self.model.add_type(Type::Literals(others)));
            return self.build_union(others.into_iter().chain(nulls.first().map(|_| NULL)).collect());
        }
        let has_properties = nodes.iter().any(|node| !node.properties.is_empty());
        let choice = nodes.iter().flat_map(|node| [&node.one_of, &node.any_of]).find(|branches| !branches.is_empty());
        if let Some(branches) = choice.filter(|_| !has_properties) {
            let mut members: Vec<_> =
                branches.iter().map(|&branch| self.resolve_type(&[branch], name, depth)).collect();
            if !members.contains(&ANY) {
                // A branch with an inferred type also accepts the null that the enclosing `type` declares.
                let declares_null = intersect_type_names(&nodes).is_some_and(|names| names.contains(&"null"));
                let accepts_null = declares_null && branches.iter().any(|&branch| self.has_inferred_type(branch));
                members.extend(accepts_null.then_some(NULL));
                return self.build_union(members);
            }
        }
        let member = |type_name| match type_name {
            "null" => NULL,
            "object" if has_properties => self.build_record(conjuncts, name),
            "object" => {
                let value = self.build_rest_type(&nodes, name, depth).unwrap_or_else(|| self.build_union(Vec::new()));
                let key = self.model.add_type(Type::String);
                self.model.add_type(Type::Map { key, value })
            }
            "array" => self.build_array(&nodes, name, depth),
            scalar => self.build_scalar(scalar, &nodes),
        };
        let Some(type_names) = intersect_type_names(&nodes) else { return ANY };
        let members: Vec<_> = type_names.into_iter().map(member).collect();
        self.add_connect_attributes(&members, &nodes);
        self.build_union(members)
    }

    fn has_inferred_type(&mut self, id: NodeId) -> bool {
        let (conjuncts, step_count) = self.graph.collect_conjuncts(&[id]);
        self.work += step_count;
        self.get_nodes(&conjuncts).iter().all(|node| node.get_types().is_none() && node.get_literals().is_none())
    }

    /// Kafka Connect writes the qualified name of a schema as its `title`.
    fn add_connect_attributes(&mut self, types: &[TypeId], nodes: &[&Node]) {
        let Some(node) = nodes.iter().find(|node| node.title.as_ref().is_some_and(|title| title.contains('.'))) else {
            return;
        };
        let mut attributes = node.keywords.clone();
        attributes.insert(CONNECT_NAME.into(), node.title.clone().into());
        self.model.attributes.extend(types.iter().filter(|&&id| id != NULL).map(|&id| (id, attributes.clone())));
    }

    fn build_scalar(&mut self, type_name: &str, nodes: &[&Node]) -> TypeId {
        let values = |keyword: &'static str| nodes.iter().filter_map(move |node| node.keywords.get(keyword));
        let format = values("format").find_map(Value::as_str).unwrap_or_default();
        let is_small = |keyword| values(keyword).filter_map(Value::as_i64).any(|bound| i32::try_from(bound).is_ok());
        let base = self.model.add_type(match (type_name, format) {
            ("boolean", _) => Type::Boolean,
            ("integer", "int32") => Type::Int32,
            ("integer", _) if format != "int64" && is_small("minimum") && is_small("maximum") => Type::Int32,
            ("integer", _) => Type::Int64,
            ("number", "float") => Type::Float,
            ("number", _) => Type::Double,
            _ => Type::String,
        });
        let logical = match (type_name, format) {
            ("string", "date") => Logical::Date,
            ("string", "time") => Logical::Time(TimeUnit::Millis),
            ("string", "date-time") => Logical::Timestamp(TimeUnit::Millis),
            ("string", "uuid") => Logical::Uuid,
            _ => return base,
        };
        self.model.add_type(Type::Logical { base, logical })
    }

    fn build_array(&mut self, nodes: &[&Node], name: &str, depth: usize) -> TypeId {
        let name = format!("{name}_item");
        let members = match nodes.iter().find(|node| !node.prefix_items.is_empty()) {
            Some(tuple) => {
                let sets = tuple.prefix_items.iter().map(std::slice::from_ref).chain([tuple.items.as_slice()]);
                sets.map(|set| self.resolve_type(set, &name, depth)).collect()
            }
            None => {
                vec![self.resolve_type(&nodes.iter().filter_map(|node| node.items).collect::<Vec<_>>(), &name, depth)]
            }
        };
        let item = self.build_union(members);
        self.model.add_type(Type::Array(item))
    }

    /// Returns the type of undeclared properties, or `None` if the schema forbids them.
    fn build_rest_type(&mut self, nodes: &[&Node], name: &str, depth: usize) -> Option<TypeId> {
        let is_unconditional =
            nodes.iter().all(|node| [&node.any_of, &node.one_of, &node.conditional].iter().all(|ids| ids.is_empty()));
        let additional = nodes.iter().find_map(|node| node.additional_properties);
        let unevaluated = || nodes.iter().find_map(|node| node.unevaluated_properties).filter(|_| is_unconditional);
        let Some(others) = additional.or_else(unevaluated) else { return Some(ANY) };
        let schemas = nodes.iter().flat_map(|node| &node.pattern_properties).copied().chain([others]);
        let schemas: Vec<_> = schemas.filter(|&id| !self.graph[id].is_never).collect();
        let members: Vec<_> =
            schemas.iter().map(|&id| self.resolve_type(&[id], &format!("{name}_value"), depth)).collect();
        (!members.is_empty()).then(|| self.build_union(members))
    }

    fn build_record(&mut self, conjuncts: &[NodeId], name: &str) -> TypeId {
        const MAX_NAME_LENGTH: usize = 100;
        let mut name: String = name.chars().take(MAX_NAME_LENGTH).collect();
        // A numbered name can equal the name of another record, such as that of the property `address2`.
        while let uses @ 2.. = *self.names.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
            name = format!("{name}{uses}");
        }
        let doc = conjuncts.iter().find_map(|&id| self.graph[id].description.clone());
        let id = self.model.add_type(Type::Record(Record { name, doc, ..Record::default() }));
        self.pending.push((id, conjuncts.to_vec()));
        id
    }

    fn fill_record(&mut self, id: TypeId, conjuncts: &[NodeId]) {
        let (Type::Record(mut record), nodes) = (self.model[id].clone(), self.get_nodes(conjuncts)) else { return };
        let mut order = Vec::new();
        let mut schemas = FxHashMap::<NameId, Vec<NodeId>>::default();
        for &(name, schema) in nodes.iter().flat_map(|node| &node.properties) {
            let set = schemas.entry(name).or_default();
            order.extend(set.is_empty().then_some(name));
            set.push(schema);
        }
        let required: FxHashSet<_> = nodes.iter().flat_map(|node| &node.required).collect();
        for name_id in order {
            let (name, set) = (&self.graph.names[name_id as usize], &schemas[&name_id]);
            if self.is_exhausted() || set.iter().any(|&schema| self.graph[schema].is_never) {
                continue;
            }
            record.fields.push(Field {
                name: name.clone(),
                ty: self.resolve_type(set, &format!("{}_{name}", record.name), 0),
                doc: set.iter().find_map(|&schema| self.graph[schema].description.clone()),
                omitted: if required.contains(&name_id) { Omitted::Required } else { Omitted::Missing },
                ..Field::default()
            });
        }
        record.rest = self.build_rest_type(&nodes, &record.name, 0);
        self.model.types[id] = Type::Record(record);
    }

    fn build_union(&mut self, members: Vec<TypeId>) -> TypeId {
        let flatten = |member: TypeId| match &self.model[member] {
            Type::Union(inner) => inner.clone(),
            &Type::Optional(inner) => vec![inner, NULL],
            Type::Literals(literals) if literals.is_empty() => Vec::new(),
            _ => vec![member],
        };
        if let [only] = members[..] {
            return only;
        }
        let mut members: Vec<_> = members.into_iter().flat_map(flatten).collect();
        self.work += members.len();
        let mut seen = FxHashSet::default();
        members.retain(|&member| seen.insert(member));
        match members[..] {
            _ if members.contains(&ANY) => ANY,
            [] => self.model.add_type(Type::Literals(Vec::new())),
            [only] => only,
            [NULL, other] | [other, NULL] => self.model.add_type(Type::Optional(other)),
            _ => self.model.add_type(Type::Union(members)),
        }
    }
}

fn affects_type(node: &Node) -> bool {
    let has_subschemas = [&node.any_of, &node.one_of, &node.conditional].iter().any(|ids| !ids.is_empty());
    let is_shaped =
        ["type", "enum", "const", "format", "minimum", "maximum"].iter().any(|&it| node.keywords.contains_key(it));
    node.is_never || has_subschemas || is_shaped || !node.required.is_empty() || infer_type(node).is_some()
}

/// Infers the type of a subschema without `type` from its object or array keywords.
fn infer_type(node: &Node) -> Option<&'static str> {
    let has_rest = node.additional_properties.or(node.unevaluated_properties).is_some();
    if has_rest || !node.properties.is_empty() || !node.pattern_properties.is_empty() {
        return Some("object");
    }
    (node.items.is_some() || !node.prefix_items.is_empty()).then_some("array")
}

/// Returns the type names that all of `nodes` allow, or `None` if no node restricts the type.
fn intersect_type_names(nodes: &[&Node]) -> Option<Vec<&'static str>> {
    let mut lists: Vec<_> = nodes.iter().filter_map(|node| node.get_types()).collect();
    // A Connect decimal is one logical type, whether a message has it as a number or as base64.
    if nodes.iter().any(|node| node.is_connect_bytes()) {
        lists.iter_mut().filter(|list| list.contains(&"number")).for_each(|list| list.retain(|&name| name != "string"));
    }
    if lists.is_empty() {
        return nodes.iter().find_map(|node| infer_type(node)).map(|name| vec![name]);
    }
    let allows = |name| lists.iter().all(|list| list.contains(&name) || name == "integer" && list.contains(&"number"));
    Some(TYPE_NAMES.into_iter().filter(|&name| allows(name) && !(name == "integer" && allows("number"))).collect())
}
