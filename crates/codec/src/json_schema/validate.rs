//! The full validator: runs the `jsonschema` crate on a message that the fast path did not accept.

use std::sync::{Arc, OnceLock};

use jsonschema::json::Node;
use jsonschema::paths::Location;
use jsonschema::{
    Draft, Keyword, PatternOptions, PatternSyntax, Retrieve, ValidationError, ValidationOptions, Validator, formats,
};
use serde_json::{Map, Value, json};

use super::budget::{self, BudgetExceeded};
use super::constraints::Leaf;
use super::graph::Graph;
use super::issues::{self, IssueCollector};
use super::match_cache;
use super::name_patterns::NamePatterns;
use super::pattern::Pattern;
use super::repair::{DEFERRED_ERROR, describe_violation};
use super::representation::{Instance, Representation, ValidationContext};
use super::sources::{DEFAULT_BASE, Dialect, Sources};
use super::wide_integers;
use crate::error::{CodecError, ErrorKind, SchemaError};
use crate::json_text::document::{Document, Names};
use crate::options::JsonOptions;
use crate::schema::SchemaBundle;

type Format = (&'static str, fn(&str) -> bool);

/// The formats that the crate knows only from the draft that added them. Schemas use them in any draft.
const LATER_FORMATS: [Format; 8] = [
    ("duration", formats::is_valid_duration),
    ("iri", formats::is_valid_iri),
    ("iri-reference", formats::is_valid_iri_reference),
    ("json-pointer", formats::is_valid_json_pointer),
    ("relative-json-pointer", formats::is_valid_relative_json_pointer),
    ("uri-reference", formats::is_valid_uri_reference),
    ("uri-template", formats::is_valid_uri_template),
    ("uuid", formats::is_valid_uuid),
];

type BuildResult = Result<Validator<Representation>, SchemaError>;
pub type KeywordResult<'a> = Result<Box<dyn for<'i> Keyword<'i, Representation>>, ValidationError<'a>>;

/// One schema's validators, each built on first use.
pub struct Validators {
    bundle: Arc<SchemaBundle>,
    dialect: Dialect,
    /// The result of [`wide_integers::annotate_bundle`].
    annotated_bundle: OnceLock<Option<SchemaBundle>>,
    pub sources: Sources,
    /// `sources` with its name patterns rewritten, if it has any.
    rewritten_sources: Option<Sources>,
    name_patterns: NamePatterns,
    /// The property names from which `name_patterns` was built.
    pattern_names: Vec<String>,
    subschema_count: usize,
    /// Indexed by the `validateFormats` option, and by whether large numbers are compared exactly.
    validators: [[OnceLock<BuildResult>; 2]; 2],
}

impl Validators {
    pub fn new(
        bundle: Arc<SchemaBundle>,
        dialect: Dialect,
        sources: Sources,
        graph: &Graph,
    ) -> Result<Self, SchemaError> {
        let mut rewritten_sources = sources.has_name_patterns.then(|| sources.clone());
        let name_patterns = match &mut rewritten_sources {
            Some(sources) => NamePatterns::rewrite_sources(sources, &graph.names)?,
            None => NamePatterns::default(),
        };
        let pattern_names = if sources.has_name_patterns { graph.names.clone() } else { Vec::new() };
        let subschema_count = graph.nodes.len();
        let validators = Self {
            bundle,
            dialect,
            annotated_bundle: OnceLock::new(),
            sources,
            rewritten_sources,
            name_patterns,
            pattern_names,
            subschema_count,
            validators: Default::default(),
        };
        validators.get_validator(false, false).as_ref().map_err(Clone::clone)?;
        Ok(validators)
    }

    fn get_annotated_bundle(&self) -> Option<&SchemaBundle> {
        self.annotated_bundle.get_or_init(|| wide_integers::annotate_bundle(&self.bundle)).as_ref()
    }

    /// Whether the crate may round the JSON `number`, or a limit that is close to `number`.
    #[inline]
    fn needs_exact_keywords(&self, number: &str) -> bool {
        wide_integers::is_large_number(number)
            && (wide_integers::is_read_as_double(number) || self.get_annotated_bundle().is_some())
    }

    fn get_validator(&self, checks_formats: bool, is_exact: bool) -> &BuildResult {
        self.validators[usize::from(checks_formats)][usize::from(is_exact)].get_or_init(|| {
            let (mut sources, mut annotated) = (self.rewritten_sources.as_ref().unwrap_or(&self.sources), None);
            if is_exact && let Some(bundle) = self.get_annotated_bundle() {
                let annotated = annotated.insert(Sources::parse(bundle, self.dialect)?);
                if annotated.has_name_patterns {
                    NamePatterns::rewrite_sources(annotated, &self.pattern_names)?;
                }
                sources = annotated;
            }
            let mut options = create_options(checks_formats).with_retriever(sources.create_retriever());
            if is_exact {
                for (keyword, _) in wide_integers::KEYWORDS {
                    options = options.with_keyword(keyword, move |parent, limit, _| {
                        wide_integers::compile_keyword(keyword, parent, limit)
                    });
                }
            }
            let to_schema_error =
                |error| SchemaError(format!("at #{}", describe_violation(&error).replace(DEFAULT_BASE, "")));
            if !checks_formats {
                return options.build(&sources.root).map_err(to_schema_error);
            }
            // The crate would check the root's own formats too, and reject the patterns that are not ECMAScript.
            let (registry, base) = sources.create_registry()?;
            let wrapper = json!({ "$id": "urn:schemawire:root", "$ref": base });
            options.with_registry(&registry).build(&wrapper).map_err(to_schema_error)
        })
    }
}

/// Compiles a validator for a single keyword, with `format` checks enabled. Its patterns must be linear.
pub fn compile_keyword(draft: Draft, keyword: &str, value: &Value) -> Option<Leaf> {
    create_options(true).with_draft(draft).build(&json!({ keyword: value })).ok().map(Arc::new)
}

fn create_options(checks_formats: bool) -> ValidationOptions<'static, Arc<dyn Retrieve>, Representation> {
    let options = jsonschema::options_for()
        .offline()
        .should_validate_formats(checks_formats)
        .with_keyword("pattern", compile_pattern)
        .with_keyword(DEFERRED_ERROR, report_deferred_error)
        .with_pattern_options(PatternOptions::regex().syntax(PatternSyntax::Engine).size_limit(usize::MAX));
    let options = LATER_FORMATS.into_iter().fold(options, |options, (name, check)| options.with_format(name, check));
    // The content keywords are annotations, as in AJV.
    ["base16", "base32", "base32hex", "base64", "base64url"]
        .into_iter()
        .fold(options, ValidationOptions::without_content_encoding_support)
        .without_content_media_type_support("application/json")
}

fn report_deferred_error<'a>(_: &'a Map<String, Value>, message: &'a Value, _: Location) -> KeywordResult<'a> {
    Err(ValidationError::custom(message.as_str().unwrap_or_default()))
}

fn compile_pattern<'a>(_: &'a Map<String, Value>, source: &'a Value, _: Location) -> KeywordResult<'a> {
    let source = source.as_str().ok_or_else(|| ValidationError::custom("the pattern is not a string"))?;
    Ok(Box::new(PatternKeyword(Pattern::compile(source).map_err(|error| ValidationError::custom(error.0))?)))
}

struct PatternKeyword(Arc<Pattern>);

impl<'i> Keyword<'i, Representation> for PatternKeyword {
    /// The message of the error is the source of the pattern.
    fn validate(&self, instance: Instance<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom(self.0.as_str())) }
    }

    fn is_valid(&self, instance: Instance<'i>) -> bool {
        match instance {
            // A property name, or a value that a leaf checks.
            Instance::String(text) => match_cache::match_recurring_text(&self.0, text),
            _ => instance.as_string().is_none_or(|text| budget::match_pattern(&self.0, &text)),
        }
    }
}

/// Validates whole messages under one set of options.
pub struct FullValidator {
    validators: Arc<Validators>,
    options: JsonOptions,
}

impl FullValidator {
    pub fn new(validators: Arc<Validators>, options: JsonOptions) -> Self {
        Self { validators, options }
    }

    /// `text` must be well-formed JSON.
    pub fn validate_text(&self, text: &[u8], names: Names) -> Result<(), CodecError> {
        let (document, name_patterns) = (Document::parse_text(text, names)?, &self.validators.name_patterns);
        let is_exact =
            document.large_number_candidates.iter().any(|number| self.validators.needs_exact_keywords(number));
        let validator = self.validators.get_validator(self.options.validate_formats, is_exact);
        let validator = validator.as_ref().map_err(|error| CodecError::new_malformed(error.to_string(), 0))?;
        budget::reset_pattern_steps(text.len());
        let is_valid = self.run_validator(&document, |root| validator.is_valid(root)).map_err(|reason| {
            CodecError::new_malformed(format!("validation was stopped: on {} bytes the schema {reason}", text.len()), 0)
        })?;
        if is_valid {
            return Ok(());
        }
        let mut issues = Err(BudgetExceeded::Errors);
        if self.options.all_errors {
            issues = self.run_validator(&document, |root| {
                IssueCollector::new(root, name_patterns).collect_all(validator.iter_errors(root))
            });
        }
        if issues.is_err() {
            issues = self.run_validator(&document, |root| {
                IssueCollector::new(root, name_patterns).collect_first(validator.validate(root).err())
            });
        }
        let issues =
            issues.ok().filter(|issues| !issues.is_empty()).unwrap_or_else(|| vec![issues::create_generic_issue()]);
        Err(CodecError::new(ErrorKind::Invalid { issues }))
    }

    fn run_validator<T>(&self, document: &Document, work: impl FnOnce(Instance) -> T) -> Result<T, BudgetExceeded> {
        let context = ValidationContext::new(document, self.validators.subschema_count, &self.validators.name_patterns);
        budget::run_with_budget(|| work(Instance::Token(&context, 0)))
    }
}
