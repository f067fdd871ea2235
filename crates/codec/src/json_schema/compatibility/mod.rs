//! Confluent's compatibility rules for JSON Schema.
//!
//! The rules compare the structure of two schemas, and are not an exact test that one accepts all values of the other.
//! They ignore some keywords, such as `format` and `if`, and reject some changes that are safe.

mod combinations;
mod containers;
mod scalars;
mod view;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::sources::{Dialect, Sources};
use crate::bail_schema;
use crate::compatibility::{CompatibilityPolicy, Incompatibility};
use crate::error::SchemaError;
use crate::schema::SchemaBundle;
use view::{Kind, View, ViewKey};

const MAX_INCOMPATIBILITIES: usize = 100;
/// The maximum number of nested pairs of subschemas, counted through references. The comparison is recursive.
const MAX_DEPTH: usize = 400;
const MAX_COMPARISONS: usize = 2_000_000;

pub fn find_incompatibilities(
    reader: &SchemaBundle,
    writer: &SchemaBundle,
    policy: CompatibilityPolicy,
) -> Result<Vec<Incompatibility>, SchemaError> {
    let (reader, writer) = (Sources::parse(reader, Dialect::Confluent)?, Sources::parse(writer, Dialect::Confluent)?);
    let (reader_registry, writer_registry) = (reader.create_registry()?, writer.create_registry()?);
    let [reader, writer] =
        [(&reader, &reader_registry), (&writer, &writer_registry)].map(|(sources, (registry, base))| {
            let (resolver, draft) = sources.resolve_root(registry, base)?;
            View::new(&sources.root, resolver, draft)
        });
    let (reader, writer, mut comparator) = (reader?, writer?, Comparator { policy, ..Comparator::default() });
    // A cycle is assumed to be compatible. If a pair in the cycle proves not to be, the results that relied on the
    // assumption are wrong, so the comparison repeats with the incompatible pairs known.
    loop {
        let known_count = comparator.results.len();
        comparator.has_cycle = false;
        let result = comparator.compare_schemas(&writer, &reader)?;
        comparator.results.retain(|_, result| result.as_ref().is_some_and(|report| !report.is_compatible()));
        if !result.is_compatible() || !comparator.has_cycle || comparator.results.len() == known_count {
            return Ok(result.0.clone());
        }
    }
}

/// The incompatibilities of one pair of subschemas, with paths that are relative to the pair.
#[derive(Default)]
struct Report(Vec<Incompatibility>);

impl Report {
    fn is_compatible(&self) -> bool {
        self.0.is_empty()
    }

    fn add_reason(&mut self, path: impl Into<String>, reason: impl Into<String>) {
        if self.0.len() < MAX_INCOMPATIBILITIES {
            self.0.push(Incompatibility { path: path.into(), reason: reason.into() });
        }
    }

    fn add_nested(&mut self, path: &str, nested: &Self) {
        nested.0.iter().for_each(|inner| self.add_reason(format!("{path}{}", inner.path), &inner.reason));
    }
}

#[derive(Default)]
struct Comparator {
    policy: CompatibilityPolicy,
    /// `None` while the pair is being compared.
    results: FxHashMap<(ViewKey, ViewKey), Option<Rc<Report>>>,
    has_cycle: bool,
    depth: usize,
    comparison_count: usize,
}

/// In every method, the data was written with `writer` and must be readable with `reader`.
impl Comparator {
    fn compare_schemas(&mut self, writer: &View, reader: &View) -> Result<Rc<Report>, SchemaError> {
        self.comparison_count += 1;
        if self.comparison_count > MAX_COMPARISONS || self.depth == MAX_DEPTH {
            bail_schema!(
                "the comparison exceeds the limit of {MAX_COMPARISONS} pairs of subschemas or {MAX_DEPTH} levels"
            );
        }
        let key = (writer.get_key(), reader.get_key());
        if let Some(result) = self.results.get(&key) {
            self.has_cycle |= result.is_none();
            return Ok(result.clone().unwrap_or_default());
        }
        self.results.insert(key, None);
        self.depth += 1;
        let mut report = Report::default();
        self.compare_kinds(writer, reader, &mut report)?;
        self.depth -= 1;
        let report = Rc::new(report);
        self.results.insert(key, Some(report.clone()));
        Ok(report)
    }

    /// Adds the incompatibilities of two subschemas at `path` to `report`.
    fn compare_nested(
        &mut self,
        path: &str,
        writer: &View,
        reader: &View,
        report: &mut Report,
    ) -> Result<(), SchemaError> {
        self.compare_schemas(writer, reader).map(|nested| report.add_nested(path, &nested))
    }

    fn compare_kinds(&mut self, writer: &View, reader: &View, report: &mut Report) -> Result<(), SchemaError> {
        let family = writer.kind.to_family();
        if family != reader.kind.to_family() {
            // Kafka Connect has written a decimal both as a number and as a string.
            let is_connect_bytes = [writer, reader].iter().all(|view| view.is_connect_bytes());
            if writer.kind == Kind::False || reader.accepts_everything() || is_connect_bytes {
                return Ok(());
            }
            return self.compare_different_kinds(writer, reader, report);
        }
        match family {
            Kind::String => scalars::compare_strings(writer, reader, report),
            Kind::Number => scalars::compare_numbers(writer, reader, report),
            Kind::Enum => scalars::compare_literals(writer, reader, report),
            Kind::Object => self.compare_objects(writer, reader, report)?,
            Kind::Array => self.compare_arrays(writer, reader, report)?,
            Kind::Conjunction => self.compare_combinations(writer, reader, report)?,
            Kind::Not => {
                if let (Some(writer), Some(reader)) = (writer.load_keyword("not")?, reader.load_keyword("not")?)
                    && !self.compare_schemas(&reader, &writer)?.is_compatible()
                {
                    report.add_reason("/not", "the reader's `not` excludes values that the writer allows");
                }
            }
            _ => {}
        }
        Ok(())
    }
}
