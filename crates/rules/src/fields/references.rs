//! Finds the fields that only the `metadata.tags` of a referenced schema tag. Other clients ignore those tags, so they
//! would not decrypt such a field.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{FieldSelector, FieldSite, SchemaView, SelectorRequest, TagPatterns};

/// The tag that `list_fields` gives to every field.
const ANY_FIELD: &str = "\0";

type MetadataTags = BTreeMap<String, Vec<String>>;

struct DeclaredField {
    /// The same in every schema that contains the field's declaration.
    identity: String,
    full_name: String,
    has_rule_tag: bool,
}

fn list_fields(
    schema: &SchemaView,
    metadata_tags: &MetadataTags,
    rule_tags: &[String],
) -> Result<Vec<DeclaredField>, String> {
    let (mut metadata_tags, tags) = (metadata_tags.clone(), [ANY_FIELD.to_owned()]);
    metadata_tags.entry("**".into()).or_default().push(ANY_FIELD.into());
    let patterns = TagPatterns::new(&metadata_tags);
    let request = SelectorRequest::new(&tags, &patterns);
    // A JSON path depends on the referring schema, so a property is identified by its name and its siblings' names.
    let mut json_identities = BTreeMap::new();
    if let SchemaView::Json(graph) = schema {
        for object in &graph.nodes {
            let get_name = |property: &(u32, _)| graph.names[property.0 as usize].as_str();
            let siblings = hash_names(object.properties.iter().map(get_name));
            json_identities.extend(object.properties.iter().map(|it| (it.1, format!("{siblings} {}", get_name(it)))));
        }
    }
    let mut fields = Vec::new();
    FieldSelector::compile_selector(schema, &request, &mut |site: &FieldSite| {
        let identity = match schema {
            SchemaView::Typed(_) => Some(&site.full_name),
            SchemaView::Json(_) => site.subschema.and_then(|subschema| json_identities.get(&subschema)),
        };
        fields.push(DeclaredField {
            identity: identity.cloned().unwrap_or_default(),
            full_name: site.full_name.clone(),
            has_rule_tag: site.tags.iter().any(|tag| rule_tags.contains(tag)),
        });
        Ok(false)
    })?;
    Ok(fields)
}

fn hash_names<'a>(names: impl Iterator<Item = &'a str>) -> u64 {
    std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, names.collect::<Vec<_>>())
}

/// Returns the identities of the fields of `schema` that have one of `rule_tags` only through `metadata_tags`.
pub fn list_fields_tagged_by_metadata(
    schema: &SchemaView,
    metadata_tags: &MetadataTags,
    rule_tags: &[String],
) -> Result<FxHashSet<String>, String> {
    let list_tagged = |metadata_tags| {
        let fields = list_fields(schema, metadata_tags, rule_tags)?.into_iter();
        Ok::<FxHashSet<_>, String>(fields.filter(|field| field.has_rule_tag).map(|field| field.identity).collect())
    };
    let no_tags = MetadataTags::new();
    let mut identities = &list_tagged(metadata_tags)? - &list_tagged(&no_tags)?;
    identities.remove("");
    Ok(identities)
}

/// Returns the full name of a field of `schema` that is among `identities` and has none of `rule_tags`.
pub fn find_untagged_field(
    schema: &SchemaView,
    metadata_tags: &MetadataTags,
    rule_tags: &[String],
    identities: &FxHashSet<String>,
) -> Result<Option<String>, String> {
    let fields = list_fields(schema, metadata_tags, rule_tags)?;
    let tagged: FxHashSet<_> = fields.iter().filter(|field| field.has_rule_tag).map(|field| &field.full_name).collect();
    let untagged =
        fields.iter().find(|field| identities.contains(&field.identity) && !tagged.contains(&field.full_name));
    Ok(untagged.map(|field| field.full_name.clone()))
}
