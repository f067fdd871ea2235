//! Lists subjects. Apicurio before 3.2 lists only those among its oldest `ccompat.max-subjects` artifacts, and does not
//! report the truncation, so its list is completed from its own API.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use serde_json::Value;

use super::{Confluent, create_get_request};
use crate::apicurio::wire::{ArtifactSummary, DEFAULT_GROUP, ListResponse, parse_format};
use crate::http::{Error, Request, ignore_not_found, ignore_statuses, parse_body};
use crate::paging::{Page, fetch_all_pages};
use crate::subject::{DEFAULT_CONTEXT, matches_prefix};

/// The `limit` of a listing. Without that parameter, Apicurio returns only its first 1,000 subjects.
const MAX_SUBJECT_COUNT: usize = 1_000_000;
/// The default of Apicurio's `ccompat.max-subjects`.
const APICURIO_MAX_SUBJECTS: usize = 1000;
/// Selects the group that Apicurio's compatibility API serves.
const APICURIO_GROUP_HEADER: &str = "x-registry-groupid";

impl Confluent {
    pub(super) async fn list_subjects(
        &self,
        prefix: Option<&str>,
        include_deleted: bool,
    ) -> Result<Vec<String>, Error> {
        self.list_subject_page(prefix, include_deleted, Page::default()).await
    }

    /// Lists are paged and filtered in the client, because some servers ignore those query parameters.
    pub(super) async fn list_subject_page(
        &self,
        prefix: Option<&str>,
        include_deleted: bool,
        page: Page,
    ) -> Result<Vec<String>, Error> {
        // A server without contexts would match nothing against the default context's prefix.
        let query_prefix = prefix.filter(|prefix| *prefix != ":.:" || self.base_context != DEFAULT_CONTEXT);
        let request = create_get_request(&["subjects"])
            .add_optional_query("subjectPrefix", query_prefix)
            .add_flag("deleted", include_deleted);
        let listed: Vec<String> = self.http.fetch_json(&request.clone().add_query("limit", MAX_SUBJECT_COUNT)).await?;
        let has_prefix = |subject: &String| matches_prefix(subject, prefix.unwrap_or_default());
        let mut subjects: Vec<_> = listed.iter().filter(|subject| has_prefix(subject)).cloned().collect();
        if subjects.len() < page.offset.saturating_add(page.limit) {
            let mut candidates = self.list_unlisted_artifacts(request, &listed).await?;
            candidates.retain(has_prefix);
            // Only the compatibility API reports whether a subject is soft-deleted.
            subjects.extend(self.filter_subjects(candidates, include_deleted, |versions| !versions.is_empty()).await?);
        }
        Ok(page.slice_items(subjects))
    }

    /// Callers purge the result, so it does not depend on the `deletedOnly` parameter, which Karapace ignores.
    pub(super) async fn list_deleted_subjects(&self, prefix: Option<&str>) -> Result<Vec<String>, Error> {
        let mut subjects = self.list_subjects(prefix, true).await?;
        let live_subjects: HashSet<_> = self.list_subjects(prefix, false).await?.into_iter().collect();
        subjects.retain(|subject| !live_subjects.contains(subject));
        // A server may truncate its list of live subjects, so each remaining subject is checked individually.
        self.filter_subjects(subjects, false, <[_]>::is_empty).await
    }

    /// Returns the `subjects` whose version numbers satisfy `predicate`. An unknown subject has no versions.
    async fn filter_subjects(
        &self,
        subjects: Vec<String>,
        include_deleted: bool,
        predicate: fn(&[i64]) -> bool,
    ) -> Result<Vec<String>, Error> {
        let checks = subjects.into_iter().map(|subject| async move {
            let versions = ignore_not_found(self.list_versions(&subject, include_deleted).await)?.unwrap_or_default();
            Ok::<_, Error>(predicate(&versions).then_some(subject))
        });
        Ok(try_join_all(checks).await?.into_iter().flatten().collect())
    }

    /// Returns the subject names of the Apicurio artifacts that are not in `listed`, which is the response to `request`.
    /// Fails if `listed` appears truncated and the artifacts cannot be read.
    async fn list_unlisted_artifacts(&self, request: Request, listed: &[String]) -> Result<Vec<String>, Error> {
        let is_apicurio = (self.http.iter_base_urls())
            .all(|url| url.path().trim_end_matches('/').rsplit('/').nth(1) == Some("ccompat"));
        let has_default_maximum = listed.len() == APICURIO_MAX_SUBJECTS;
        if !is_apicurio && !has_default_maximum || listed.len() > 1 && self.applies_limit(request).await? {
            return Ok(Vec::new());
        }
        if is_apicurio && let Some(artifacts) = self.fetch_artifacts().await? {
            let group = self.http.find_header(APICURIO_GROUP_HEADER).await?;
            return Ok(list_unlisted_names(&artifacts, group.as_deref().unwrap_or(DEFAULT_GROUP), listed));
        }
        // Karapace also ignores `limit`, but lists every subject. Unlike Apicurio, it implements `/schemas`.
        if has_default_maximum && !self.has_schema_listing().await? {
            return Err(Error::new_user_error(format!(
                "The registry ignores the limit parameter and listed exactly {APICURIO_MAX_SUBJECTS} subjects, so the list is \
                 probably truncated. Allow requests to Apicurio's /apis/registry/v2/search/artifacts, or upgrade to Apicurio 3.2"
            )));
        }
        Ok(Vec::new())
    }

    /// Whether the server applies `limit` to the listing `request`, which has at least two subjects.
    async fn applies_limit(&self, request: Request) -> Result<bool, Error> {
        Ok(self.http.fetch_json::<Vec<String>>(&request.add_query("limit", 1)).await?.len() <= 1)
    }

    async fn has_schema_listing(&self) -> Result<bool, Error> {
        let request = create_get_request(&["schemas"]).add_flag("latestOnly", true).add_query("limit", 1);
        match self.fetch_schema_page(request).await {
            Err(Error::UnsupportedRoute { .. }) => Ok(false),
            result => result.map(|_| true),
        }
    }

    /// Fetches the artifacts of all groups, oldest first, from version 2 of Apicurio's API, which release 3 also serves.
    /// Returns `None` if that API is not routed or is denied.
    async fn fetch_artifacts(&self) -> Result<Option<Vec<ArtifactSummary>>, Error> {
        let fetch_page = |offset| async move {
            // The order of artifacts with equal timestamps can differ between requests, so one page is requested.
            let request = Request::new_get(&["registry", "v2", "search", "artifacts"])
                .replace_base_segments(2)
                .add_query("orderby", "createdOn")
                .add_query("offset", offset)
                .add_query("limit", MAX_SUBJECT_COUNT);
            let ListResponse { items, count } = parse_body(self.fetch_optional_route(request).await?)?;
            Ok((items, Some(count)))
        };
        match fetch_all_pages(usize::MAX, fetch_page).await {
            Err(Error::UnsupportedRoute { .. }) => Ok(None),
            result => ignore_statuses(&[401, 403], result)?.map(|items| parse_body(Value::from(items))).transpose(),
        }
    }
}

/// Returns the subject names of the schemas among `artifacts` that are not in `listed`. A name is the id of an artifact of
/// `group`. With `ccompat.group-concat.enabled`, it is any group, a separator and the id, which `listed` then shows.
fn list_unlisted_names(artifacts: &[ArtifactSummary], group: &str, listed: &[String]) -> Vec<String> {
    let schemas = artifacts.iter().filter(|artifact| parse_format(&artifact.artifact_type).is_ok());
    let ids = schemas.filter_map(|artifact| Some((artifact.group_id.as_deref(), artifact.artifact_id.as_deref()?)));
    let list_ids = |group: &str| -> Vec<_> {
        let in_group = ids.clone().filter(|(group_id, _)| group_id.unwrap_or(DEFAULT_GROUP) == group);
        in_group.map(|(_, id)| id.to_owned()).collect()
    };
    let (mut names, default_ids) = (list_ids(group), list_ids(DEFAULT_GROUP));
    match listed.first() {
        // Version 6 of the compatibility API ignores the group header, and lists the default group.
        Some(first) if default_ids.contains(first) => names.extend(default_ids),
        Some(first) if !names.contains(first) => {
            let ids = ids.map(|(group_id, id)| (group_id.unwrap_or_default(), id));
            let separators = ids.clone().filter_map(|(group_id, id)| first.strip_prefix(group_id)?.strip_suffix(id));
            if let Some(separator) = separators.min_by_key(|separator| separator.len()) {
                names = ids.map(|(group_id, id)| [group_id, separator, id].concat()).collect();
            }
        }
        _ => {}
    }
    let mut seen: HashSet<_> = listed.iter().cloned().collect();
    names.retain(|name| seen.insert(name.clone()));
    names
}
