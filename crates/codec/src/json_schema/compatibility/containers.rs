//! The compatibility of objects and arrays.

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::scalars::compare_bounds;
use super::view::{Kind, View};
use super::{Comparator, Report};
use crate::compatibility::CompatibilityPolicy;
use crate::error::SchemaError;
use crate::json_schema::graph::as_list;
use crate::json_schema::pattern::Pattern;
use crate::json_schema::repair::to_pointer_segment;

/// What a container allows for a property or a tuple item that it does not declare.
enum ContentModel<'r> {
    Open,
    Closed,
    /// Only the values that match a subschema.
    Partial(View<'r>),
}

/// The subschemas for undeclared content: `additional…` and `unevaluated…`. `additional` is `None` if it is `true`.
struct Remainder<'r> {
    additional: Option<View<'r>>,
    unevaluated: Option<View<'r>>,
}

impl<'r> Remainder<'r> {
    fn from_view(
        view: &View<'r>,
        additional: Option<&'r Value>,
        unevaluated_keyword: &str,
    ) -> Result<Self, SchemaError> {
        let additional =
            additional.filter(|schema| **schema != true).map(|schema| view.load_child(schema)).transpose()?;
        Ok(Self { additional, unevaluated: view.load_keyword(unevaluated_keyword)? })
    }

    fn get_content_model(&self) -> ContentModel<'r> {
        match self.additional.as_ref().or(self.unevaluated.as_ref().filter(|view| !view.accepts_everything())) {
            None => ContentModel::Open,
            Some(view) if view.kind == Kind::False => ContentModel::Closed,
            Some(view) => ContentModel::Partial(view.clone()),
        }
    }
}

fn list_entries<'r>(view: &View<'r>, keyword: &str) -> impl Iterator<Item = (&'r String, &'r Value)> + use<'r> {
    view.get_keyword(keyword).and_then(Value::as_object).into_iter().flatten()
}

fn list_names(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.map(as_list).unwrap_or_default().iter().filter_map(Value::as_str)
}

struct ObjectView<'a, 'r> {
    view: &'a View<'r>,
    required: FxHashSet<&'r str>,
    patterns: Vec<(std::sync::Arc<Pattern>, &'r Value)>,
    remainder: Remainder<'r>,
}

impl<'a, 'r> ObjectView<'a, 'r> {
    fn from_view(view: &'a View<'r>) -> Result<Self, SchemaError> {
        let patterns =
            list_entries(view, "patternProperties").map(|(source, schema)| Ok((Pattern::compile(source)?, schema)));
        Ok(Self {
            view,
            required: list_names(view.get_keyword("required")).collect(),
            patterns: patterns.collect::<Result<_, SchemaError>>()?,
            remainder: Remainder::from_view(view, view.get_keyword("additionalProperties"), "unevaluatedProperties")?,
        })
    }

    fn load_property(&self, name: &str) -> Result<Option<View<'r>>, SchemaError> {
        self.view.schema["properties"].get(name).map(|schema| self.view.load_child(schema)).transpose()
    }

    /// With `patternProperties`, Confluent treats a name that matches no pattern as not allowed.
    fn get_content_model(&self, name: &str) -> Result<ContentModel<'r>, SchemaError> {
        let matching = self.patterns.iter().find(|(pattern, _)| pattern.search_inline(name) == Some(true));
        Ok(match (matching, self.remainder.get_content_model()) {
            (Some((_, schema)), _) => ContentModel::Partial(self.view.load_child(schema)?),
            (None, ContentModel::Open) if !self.patterns.is_empty() => ContentModel::Closed,
            (None, model) => model,
        })
    }
}

struct ArrayView<'r> {
    /// The subschema for all items, if the array is not a tuple.
    items: Option<View<'r>>,
    tuple_keyword: &'static str,
    tuple: &'r [Value],
    remainder_keyword: &'static str,
    remainder: Remainder<'r>,
}

impl<'r> ArrayView<'r> {
    fn from_view(view: &View<'r>) -> Result<Self, SchemaError> {
        let items = view.get_keyword("items");
        let is_remainder = view.get_keyword("prefixItems").is_some()
            || !view.is_legacy_draft() && items.is_some_and(Value::is_boolean);
        let (tuple_keyword, remainder_keyword) =
            if is_remainder { ("prefixItems", "items") } else { ("items", "additionalItems") };
        Ok(Self {
            items: items
                .filter(|items| !is_remainder && !items.is_array())
                .map(|items| view.load_child(items))
                .transpose()?,
            tuple_keyword,
            tuple: view.get_keyword(tuple_keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice),
            remainder_keyword,
            remainder: Remainder::from_view(view, view.get_keyword(remainder_keyword), "unevaluatedItems")?,
        })
    }
}

impl Comparator {
    pub(super) fn compare_objects(
        &mut self,
        writer: &View,
        reader: &View,
        report: &mut Report,
    ) -> Result<(), SchemaError> {
        let (old, new) = (ObjectView::from_view(writer)?, ObjectView::from_view(reader)?);
        let is_lenient = self.policy == CompatibilityPolicy::Lenient;
        for name in list_names(reader.get_keyword("required")) {
            let is_unchanged = old.required.contains(name);
            let (old_property, new_property) = (old.load_property(name)?, new.load_property(name)?);
            // Declaring a required property that a closed or partially open writer does not declare counts as adding it.
            let is_added = old_property.is_none()
                && new_property.is_some()
                && !matches!(old.get_content_model(name)?, ContentModel::Open);
            if (!is_unchanged || is_added) && !new_property.is_some_and(|property| property.has_default) {
                report.add_reason(
                    "/required",
                    format!("the reader requires the property {name:?} with no default, and the writer may omit it"),
                );
            }
        }
        for (name, schema) in list_entries(writer, "properties") {
            let (path, property) = (format!("/properties{}", to_pointer_segment(name)), writer.load_child(schema)?);
            match new.load_property(name)? {
                Some(counterpart) => self.compare_nested(&path, &property, &counterpart, report)?,
                None => match new.get_content_model(name)? {
                    ContentModel::Closed if is_lenient => {}
                    model => self.compare_removed(&path, &property, model, report)?,
                },
            }
        }
        for (name, schema) in
            list_entries(reader, "properties").filter(|(name, _)| writer.schema["properties"].get(name).is_none())
        {
            let (path, model) = (format!("/properties{}", to_pointer_segment(name)), old.get_content_model(name)?);
            let (property, is_required) = (reader.load_child(schema)?, new.required.contains(name.as_str()));
            if is_lenient && matches!(model, ContentModel::Open) && (!is_required || property.has_default) {
                continue;
            }
            let is_newly_required = is_required && !old.required.contains(name.as_str());
            self.compare_added(&path, model, &property, is_newly_required, report)?;
        }
        self.compare_dependencies(writer, reader, report)?;
        let keywords = ["additionalProperties", "unevaluatedProperties"];
        self.compare_remainders(keywords, &old.remainder, &new.remainder, is_lenient, report)?;
        compare_bounds(&["minProperties", "maxProperties"], writer, reader, report);
        Ok(())
    }

    fn compare_dependencies(&mut self, writer: &View, reader: &View, report: &mut Report) -> Result<(), SchemaError> {
        const KEYWORDS: [&str; 3] = ["dependencies", "dependentRequired", "dependentSchemas"];
        for keyword in KEYWORDS {
            for (name, new) in list_entries(reader, keyword) {
                let path = format!("/{keyword}{}", to_pointer_segment(name));
                let mut counterparts = KEYWORDS.iter().filter_map(|keyword| writer.get_keyword(keyword)?.get(name));
                let old = counterparts.find(|old| old.is_array() == new.is_array());
                let old_names: FxHashSet<_> = list_names(old).collect();
                match old {
                    Some(old) if !new.is_array() => {
                        self.compare_nested(&path, &writer.load_child(old)?, &reader.load_child(new)?, report)?
                    }
                    _ if new.is_array() && list_names(Some(new)).all(|name| old_names.contains(name)) => {}
                    _ => report.add_reason(
                        path,
                        format!("the reader has a requirement that depends on {name:?}, and the writer does not"),
                    ),
                }
            }
        }
        Ok(())
    }

    pub(super) fn compare_arrays(
        &mut self,
        writer: &View,
        reader: &View,
        report: &mut Report,
    ) -> Result<(), SchemaError> {
        let (old, new) = (ArrayView::from_view(writer)?, ArrayView::from_view(reader)?);
        match (&old.items, &new.items) {
            (Some(old), Some(new)) => self.compare_nested("/items", old, new, report)?,
            (None, Some(_)) => {
                report.add_reason("/items", "the reader has a schema for all items and the writer has none")
            }
            (_, None) => {}
        }
        for index in 0..old.tuple.len().max(new.tuple.len()) {
            let path = format!("/{}/{index}", new.tuple_keyword);
            let old_item = old.tuple.get(index).map(|schema| writer.load_child(schema)).transpose()?;
            match (old_item, new.tuple.get(index).map(|schema| reader.load_child(schema)).transpose()?) {
                (Some(old_item), Some(new_item)) => self.compare_nested(&path, &old_item, &new_item, report)?,
                (Some(item), None) => self.compare_removed(&path, &item, new.remainder.get_content_model(), report)?,
                (None, Some(item)) => {
                    self.compare_added(&path, old.remainder.get_content_model(), &item, false, report)?
                }
                (None, None) => {}
            }
        }
        self.compare_remainders(
            [new.remainder_keyword, "unevaluatedItems"],
            &old.remainder,
            &new.remainder,
            false,
            report,
        )?;
        compare_bounds(&["minItems", "maxItems"], writer, reader, report);
        if reader.schema["uniqueItems"] == true && writer.schema["uniqueItems"] != true {
            report.add_reason("/uniqueItems", "the reader requires unique items and the writer does not");
        }
        if !reader.is_legacy_draft() && reader.get_keyword("contains").is_some() {
            compare_bounds(&["maxContains"], writer, reader, report);
            let get_minimum = |view: &View| view.get_keyword("minContains").and_then(Value::as_f64).unwrap_or(1.0);
            if writer.is_legacy_draft()
                || writer.get_keyword("contains").is_none()
                || get_minimum(reader) > get_minimum(writer)
            {
                report.add_reason("/minContains", format!("the reader raises minContains to {}", get_minimum(reader)));
            }
        }
        Ok(())
    }

    /// Compares a property or a tuple item that only the writer declares with the reader's content `model`.
    fn compare_removed(
        &mut self,
        path: &str,
        removed: &View,
        model: ContentModel,
        report: &mut Report,
    ) -> Result<(), SchemaError> {
        match model {
            ContentModel::Partial(remainder) => self.compare_nested(path, removed, &remainder, report)?,
            ContentModel::Closed if removed.kind != Kind::False => {
                report.add_reason(path, "only the writer declares this, and the reader's content model is closed");
            }
            _ => {}
        }
        Ok(())
    }

    /// Compares a property or a tuple item that only the reader declares with the writer's content `model`.
    fn compare_added(
        &mut self,
        path: &str,
        model: ContentModel,
        added: &View,
        is_newly_required: bool,
        report: &mut Report,
    ) -> Result<(), SchemaError> {
        match model {
            ContentModel::Partial(remainder) => self.compare_nested(path, &remainder, added, report)?,
            ContentModel::Open if is_newly_required || !added.accepts_everything() => {
                let advice = "an open content model, such as an object without additionalProperties: false";
                report.add_reason(
                    path,
                    format!("only the reader declares this, and the writer allows any value here: it has {advice}"),
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn compare_remainders(
        &mut self,
        keywords: [&str; 2],
        writer: &Remainder,
        reader: &Remainder,
        allows_restriction: bool,
        report: &mut Report,
    ) -> Result<(), SchemaError> {
        let pairs = [(&writer.additional, &reader.additional), (&writer.unevaluated, &reader.unevaluated)];
        for (keyword, pair) in keywords.into_iter().zip(pairs) {
            let path = format!("/{keyword}");
            match pair {
                (_, None) => {}
                (Some(old), _) if allows_restriction && keyword == keywords[1] && old.accepts_everything() => {}
                (Some(old), Some(new)) if new.kind != Kind::False => self.compare_nested(&path, old, new, report)?,
                _ if allows_restriction => {}
                (Some(old), Some(_)) if old.kind == Kind::False => {}
                _ => report.add_reason(path, format!("the reader's {keyword} is more restrictive than the writer's")),
            }
        }
        Ok(())
    }
}
