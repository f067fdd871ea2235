//! Converts the validator's errors to AJV's issue format. An issue names limits and properties, but never a value.

use std::fmt::Display;

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::json::Node;
use serde_json::{Value, json};

use super::name_patterns::NamePatterns;
use super::representation::{Children, Instance};
use super::wide_integers::KEYWORDS;
use crate::error::Issue;

const MAX_ISSUES: usize = 100;

/// The issue for an invalid message when collecting its errors exceeds the budget.
pub fn create_generic_issue() -> Issue {
    Issue {
        instance_path: String::new(),
        schema_path: "#".into(),
        keyword: "schema".into(),
        params: json!({}),
        message: "must match the schema".into(),
    }
}

pub struct IssueCollector<'a> {
    root: Instance<'a>,
    name_patterns: &'a NamePatterns,
    issues: Vec<Issue>,
}

impl<'a> IssueCollector<'a> {
    pub fn new(root: Instance<'a>, name_patterns: &'a NamePatterns) -> Self {
        Self { root, name_patterns, issues: Vec::new() }
    }

    pub fn collect_all<'e>(mut self, errors: impl IntoIterator<Item = ValidationError<'e>>) -> Vec<Issue> {
        errors.into_iter().for_each(|error| self.add_error(&error));
        self.issues
    }

    /// AJV stops at the first property that is not allowed, and the validator lists them all in one error.
    pub fn collect_first(self, error: Option<ValidationError>) -> Vec<Issue> {
        let mut issues = self.collect_all(error);
        issues.dedup_by(|next, kept| next.schema_path == kept.schema_path && next.instance_path == kept.instance_path);
        issues
    }

    fn get_instance_path(&self, error: &ValidationError) -> String {
        self.name_patterns.restore_pointer(error.instance_path().as_str())
    }

    fn add_error(&mut self, error: &ValidationError) {
        if self.issues.len() >= MAX_ISSUES {
            return;
        }
        // As in AJV, the failures inside a keyword come before its own.
        match error.kind() {
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
                context.iter().flatten().for_each(|inner| self.add_error(inner))
            }
            Kind::PropertyNames { error } => self.add_error(error),
            _ => {}
        }
        let mut schema_path = format!("#{}", self.name_patterns.restore_pointer(error.schema_path().as_str()));
        let keyword = match error.kind() {
            Kind::FalseSchema => "false schema",
            Kind::Required { .. } if schema_path.contains("/dependentRequired") => "dependentRequired",
            Kind::Required { .. } if !schema_path.ends_with("/required") && schema_path.contains("/dependencies") => {
                "dependencies"
            }
            kind => kind.keyword(),
        };
        match error.kind() {
            Kind::FalseSchema => schema_path.push_str("/false schema"),
            Kind::PropertyNames { .. } => schema_path.truncate(
                schema_path.rfind("/propertyNames").map_or(usize::MAX, |offset| offset + "/propertyNames".len()),
            ),
            _ => {}
        }
        let capacity = MAX_ISSUES - self.issues.len();
        for (params, message) in self.describe_error(error).into_iter().take(capacity) {
            let (instance_path, schema_path) = (self.get_instance_path(error), schema_path.clone());
            self.issues.push(Issue { instance_path, schema_path, keyword: keyword.into(), params, message });
        }
    }

    /// Returns the `params` and `message` of each issue that `error` represents.
    fn describe_error(&self, error: &ValidationError) -> Vec<(Value, String)> {
        let bound = |comparison: &str, limit: &Value| {
            (json!({ "comparison": comparison, "limit": limit }), format!("must be {comparison} {limit}"))
        };
        let multiple = |divisor: &Value, text: &dyn Display| {
            (json!({ "multipleOf": divisor }), format!("must be multiple of {text}"))
        };
        let constant = |value: &Value| (json!({ "allowedValue": value }), "must be equal to constant".into());
        let enumeration =
            |values: &Value| (json!({ "allowedValues": values }), "must be equal to one of the allowed values".into());
        let count = |side: &str, limit: &u64, unit: &str| {
            (json!({ "limit": limit }), format!("must NOT have {side} than {limit} {unit}"))
        };
        let each = |names: &[String], adjective: &str| {
            let message = format!("must NOT have {adjective} properties");
            names
                .iter()
                .take(MAX_ISSUES)
                .map(|name| {
                    (json!({ format!("{adjective}Property"): self.name_patterns.remove_tag(name) }), message.clone())
                })
                .collect()
        };
        let plain = |message: &str| (json!({}), message.to_owned());
        vec![match error.kind() {
            Kind::AdditionalProperties { unexpected } => return each(unexpected, "additional"),
            Kind::UnevaluatedProperties { unexpected } => return each(unexpected, "unevaluated"),
            Kind::Minimum { limit } => bound(">=", limit),
            Kind::Maximum { limit } => bound("<=", limit),
            Kind::ExclusiveMinimum { limit } => bound(">", limit),
            Kind::ExclusiveMaximum { limit } => bound("<", limit),
            Kind::MinLength { limit } => count("fewer", limit, "characters"),
            Kind::MaxLength { limit } => count("more", limit, "characters"),
            Kind::MinItems { limit } => count("fewer", limit, "items"),
            Kind::MaxItems { limit } => count("more", limit, "items"),
            Kind::AdditionalItems { limit } => count("more", &(*limit as u64), "items"),
            Kind::MinProperties { limit } => count("fewer", limit, "properties"),
            Kind::MaxProperties { limit } => count("more", limit, "properties"),
            Kind::Type { kind } => {
                let mut names: Vec<_> = match kind {
                    TypeKind::Single(single) => vec![single.to_string()],
                    TypeKind::Multiple(set) => set.iter().map(|each| each.to_string()).collect(),
                };
                // The validator does not preserve the order, and most schemas list null last.
                names.sort_by_key(|name| name == "null");
                let types = if let [name] = &names[..] { json!(name) } else { json!(names) };
                (json!({ "type": types }), format!("must be {}", names.join(",")))
            }
            Kind::Required { property } => (
                json!({ "missingProperty": property }),
                format!("must have required property '{}'", property.as_str().unwrap_or_default()),
            ),
            Kind::Constant { expected_value } => constant(expected_value),
            Kind::Enum { options } => enumeration(options),
            Kind::Format { format } => (json!({ "format": format }), format!("must match format \"{format}\"")),
            Kind::Custom { keyword, message } if KEYWORDS.iter().any(|(name, _)| name == keyword) => {
                let (comparison, limit): (String, Value) = serde_json::from_str(message).unwrap_or_default();
                match keyword.as_str() {
                    "const" => constant(&limit),
                    "enum" => enumeration(&limit),
                    "multipleOf" => multiple(&limit, &limit),
                    _ => bound(&comparison, &limit),
                }
            }
            Kind::Custom { message: pattern, .. } => {
                (json!({ "pattern": pattern }), format!("must match pattern \"{pattern}\""))
            }
            Kind::MultipleOf { multiple_of } => multiple(&json!(multiple_of), multiple_of),
            Kind::Contains => (json!({ "minContains": 1 }), "must contain at least 1 valid item(s)".into()),
            Kind::MinContains { limit } => {
                (json!({ "minContains": limit }), format!("must contain at least {limit} valid item(s)"))
            }
            Kind::MaxContains { limit } => {
                (json!({ "maxContains": limit }), format!("must contain no more than {limit} valid item(s)"))
            }
            Kind::UniqueItems => {
                let array =
                    self.root.resolve_pointer(&self.get_instance_path(error)).and_then(|value| value.as_array());
                let (j, i) = array.and_then(Children::find_duplicates).unwrap_or_default();
                (
                    json!({ "i": i, "j": j }),
                    format!("must NOT have duplicate items (items ## {j} and {i} are identical)"),
                )
            }
            Kind::AnyOf { .. } => plain("must match a schema in anyOf"),
            Kind::OneOfNotValid { context } | Kind::OneOfMultipleValid { context } => {
                let passing: Vec<_> = (0..context.len()).filter(|&branch| context[branch].is_empty()).collect();
                let passing = Some(passing).filter(|passing| !passing.is_empty());
                (json!({ "passingSchemas": passing }), "must match exactly one schema in oneOf".into())
            }
            Kind::PropertyNames { error } => {
                (json!({ "propertyName": error.instance() }), "property name must be valid".into())
            }
            Kind::UnevaluatedItems { .. } => plain("must NOT have unevaluated items"),
            Kind::Not { .. } => plain("must NOT be valid"),
            Kind::FalseSchema => plain("boolean schema is false"),
            kind => plain(&format!("must pass \"{}\" keyword validation", kind.keyword())),
        }]
    }
}
