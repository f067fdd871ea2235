//! The compatibility of `allOf`, `anyOf` and `oneOf`, which also covers `type` lists and mixed keywords.

use super::view::{Kind, View};
use super::{Comparator, Report};
use crate::error::SchemaError;

impl Comparator {
    /// Two subschemas of different kinds are compatible if one is a combination with a part that can replace it.
    pub(super) fn compare_different_kinds(
        &mut self,
        writer: &View,
        reader: &View,
        report: &mut Report,
    ) -> Result<(), SchemaError> {
        let mut candidates = Vec::new();
        if let Some(combinator) = reader.kind.get_combinator() {
            let parts = reader.list_parts()?;
            let is_sufficient = parts.len() == 1 || combinator != Kind::AllOf;
            candidates.extend(parts.into_iter().filter(|_| is_sufficient).map(|(_, part)| (writer.clone(), part)));
        } else if let Some(combinator) = writer.kind.get_combinator() {
            let parts = writer.list_parts()?;
            let is_sufficient = parts.len() == 1 || combinator == Kind::AllOf;
            candidates.extend(parts.into_iter().filter(|_| is_sufficient).map(|(_, part)| (part, reader.clone())));
        }
        let mut closest = None;
        for (writer, reader) in &candidates {
            let result = self.compare_schemas(writer, reader)?;
            if result.is_compatible() {
                return Ok(());
            }
            closest = closest.or((writer.kind.to_family() == reader.kind.to_family()).then_some(result));
        }
        match closest {
            Some(result) => report.add_nested("", &result),
            None => report.add_reason(
                "",
                format!("the writer has {} and the reader has {}", describe_view(writer)?, describe_view(reader)?),
            ),
        }
        Ok(())
    }

    pub(super) fn compare_combinations(
        &mut self,
        writer: &View,
        reader: &View,
        report: &mut Report,
    ) -> Result<(), SchemaError> {
        let (writer_parts, reader_parts) = (writer.list_flattened_parts()?, reader.list_flattened_parts()?);
        let (writer_count, reader_count) = (writer_parts.len(), reader_parts.len());
        let is_combinator_compatible = match (writer.kind.get_combinator(), reader.kind.get_combinator()) {
            (from, to) if from == to || to == Some(Kind::AnyOf) => true,
            (from, to) => {
                writer_count == 1 && (reader_count == 1 || to == Some(Kind::OneOf))
                    || reader_count == 1 && from == Some(Kind::AllOf)
            }
        };
        let is_narrowed = match writer_count.cmp(&reader_count) {
            std::cmp::Ordering::Less => reader.kind.get_combinator() == Some(Kind::AllOf),
            std::cmp::Ordering::Greater => writer.kind.get_combinator() != Some(Kind::AllOf),
            std::cmp::Ordering::Equal => false,
        };
        if !is_combinator_compatible || is_narrowed {
            report.add_reason(
                "",
                format!("the writer has {} and the reader has {}", describe_view(writer)?, describe_view(reader)?),
            );
            return Ok(());
        }

        let mut edges = vec![Vec::new(); writer_count];
        for ((_, writer_part), compatible) in writer_parts.iter().zip(&mut edges) {
            for (index, (_, reader_part)) in reader_parts.iter().enumerate() {
                compatible.extend(self.compare_schemas(writer_part, reader_part)?.is_compatible().then_some(index));
            }
        }
        // Each part of the shorter list needs its own counterpart.
        let mut owners = vec![None; reader_count];
        let unmatched: Vec<_> = (0..writer_count)
            .filter(|&index| !assign_part(index, &edges, &mut owners, &mut vec![false; reader_count]))
            .collect();
        if writer_count - unmatched.len() == writer_count.min(reader_count) {
            let is_flattened_union =
                reader.kind.get_combinator() != Some(Kind::AllOf) && reader.list_parts()?.len() < reader_count;
            return if is_flattened_union { self.compare_whole_branches(writer, reader, report) } else { Ok(()) };
        }
        for (path, writer_part) in unmatched.iter().map(|&index| &writer_parts[index]) {
            let mut closest = Vec::new();
            for ((_, reader_part), _) in reader_parts.iter().zip(&owners).filter(|(_, owner)| owner.is_none()) {
                if reader_part.kind.to_family() == writer_part.kind.to_family() {
                    closest.push(self.compare_schemas(writer_part, reader_part)?);
                }
            }
            match closest.iter().min_by_key(|result| result.0.len()) {
                Some(result) => report.add_nested(path, result),
                None => report.add_reason(
                    path,
                    format!("the writer has {} and the reader has no counterpart", writer_part.kind.get_name()),
                ),
            }
        }
        Ok(())
    }

    /// Requires one of the reader's branches, with all of its keywords, for each of the writer's alternatives. Among
    /// flattened parts, a new restriction such as an `enum` would count as one more alternative.
    fn compare_whole_branches(&mut self, writer: &View, reader: &View, report: &mut Report) -> Result<(), SchemaError> {
        let is_union = writer.kind.get_combinator() != Some(Kind::AllOf);
        let alternatives = if is_union { writer.list_parts()? } else { vec![(String::new(), writer.clone())] };
        let branches = reader.list_parts()?;
        'alternatives: for (path, alternative) in alternatives {
            for (_, branch) in &branches {
                if self.compare_schemas(&alternative, branch)?.is_compatible() {
                    continue 'alternatives;
                }
            }
            let description = describe_view(&alternative)?;
            report.add_reason(
                path,
                format!("the writer has {description} and no branch of the reader accepts all of it"),
            );
        }
        Ok(())
    }
}

/// Finds an augmenting path from the writer's part `index`, for a maximum bipartite matching.
fn assign_part(index: usize, edges: &[Vec<usize>], owners: &mut [Option<usize>], visited: &mut [bool]) -> bool {
    let free = edges[index].iter().copied().find(|&candidate| owners[candidate].is_none());
    let assigned = free.or_else(|| {
        edges[index].iter().copied().find(|&candidate| {
            !std::mem::replace(&mut visited[candidate], true)
                && owners[candidate].is_some_and(|owner| assign_part(owner, edges, owners, visited))
        })
    });
    assigned.map(|candidate| owners[candidate] = Some(index)).is_some()
}

/// Describes `view` as `string` or `anyOf(string, null)`.
fn describe_view(view: &View) -> Result<String, SchemaError> {
    const MAX_LISTED_PARTS: usize = 10;
    let Some(combinator) = view.kind.get_combinator() else { return Ok(view.kind.get_name()) };
    let parts = view.list_parts()?;
    let mut names: Vec<_> = parts.iter().take(MAX_LISTED_PARTS).map(|(_, part)| part.kind.get_name()).collect();
    names.extend((parts.len() > MAX_LISTED_PARTS).then(|| format!("{} more", parts.len() - MAX_LISTED_PARTS)));
    Ok(format!("{}({})", combinator.get_name(), names.join(", ")))
}
