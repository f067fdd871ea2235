//! A subschema as Confluent's rules classify it: one type, or a combination of parts that each have one type.

use jsonschema::Draft;
use referencing::Resolver;
use serde_json::Value;

use crate::bail_schema;
use crate::error::SchemaError;
use crate::json_schema::graph::as_list;
use crate::json_schema::repair::is_listed;

/// The keywords that imply a type in a subschema that does not declare it.
const IMPLYING_KEYWORDS: [(Kind, &str); 5] = [
    (Kind::Array, "items prefixItems additionalItems unevaluatedItems minItems maxItems uniqueItems contains"),
    (
        Kind::Object,
        "properties patternProperties additionalProperties unevaluatedProperties required minProperties \
         maxProperties propertyNames dependencies dependentRequired dependentSchemas",
    ),
    (Kind::Number, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
    (Kind::String, "minLength maxLength pattern format"),
    (Kind::Conditional, "if then else"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    True,
    False,
    /// An object with no validating keyword.
    Empty,
    Null,
    Boolean,
    String,
    Integer,
    Number,
    Array,
    Object,
    Const,
    Enum,
    Not,
    Conditional,
    /// A `$ref` that has sibling keywords. It only occurs as a part, and is replaced with its target.
    Reference,
    AllOf,
    AnyOf,
    OneOf,
    /// A `type` list: any of its types, each with the keywords for that type.
    TypeList,
    /// A subschema that has keywords of several kinds: all of those kinds.
    Conjunction,
}

impl Kind {
    fn from_type_name(name: &Value) -> Option<Self> {
        Some(match name.as_str()? {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "string" => Self::String,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "array" => Self::Array,
            _ => Self::Object,
        })
    }

    /// Maps the kinds that are compared with each other to one value.
    pub fn to_family(self) -> Self {
        match self {
            Self::Integer => Self::Number,
            Self::Const => Self::Enum,
            _ if self.get_combinator().is_some() => Self::Conjunction,
            _ => self,
        }
    }

    /// Returns `AllOf`, `AnyOf` or `OneOf` if the kind is a combination.
    pub fn get_combinator(self) -> Option<Self> {
        match self {
            Self::AllOf | Self::Conjunction => Some(Self::AllOf),
            Self::AnyOf | Self::TypeList => Some(Self::AnyOf),
            Self::OneOf => Some(Self::OneOf),
            _ => None,
        }
    }

    pub fn get_name(self) -> String {
        let name = format!("{self:?}");
        match self {
            Self::TypeList => "a list of types".into(),
            Self::Conjunction => "a combination of keywords".into(),
            Self::Empty => "any value".into(),
            _ => name[..1].to_lowercase() + &name[1..],
        }
    }
}

#[derive(Clone)]
pub struct View<'r> {
    pub schema: &'r Value,
    pub kind: Kind,
    /// Whether the subschema has a `default`, before its `$ref` is followed.
    pub has_default: bool,
    resolver: Resolver<'r>,
    draft: Draft,
}

pub type ViewKey = (*const Value, Kind);

impl<'r> View<'r> {
    /// Classifies `schema`, or the target of its `$ref` if it has nothing else.
    pub fn new(schema: &'r Value, resolver: Resolver<'r>, draft: Draft) -> Result<Self, SchemaError> {
        let view = Self { schema, kind: Kind::Empty, has_default: schema.get("default").is_some(), resolver, draft };
        let kind = view.classify_keywords();
        view.with_kind(kind)
    }

    fn with_kind(mut self, kind: Kind) -> Result<Self, SchemaError> {
        const MAX_REFERENCE_CHAIN: usize = 200;
        self.kind = kind;
        for _ in 0..=MAX_REFERENCE_CHAIN {
            if self.kind != Kind::Reference {
                return Ok(self);
            }
            (self.schema, self.resolver, self.draft) =
                self.resolver.lookup(self.schema["$ref"].as_str().unwrap_or_default())?.into_inner();
            self.draft = self.draft.detect(self.schema);
            self.kind = self.classify_keywords();
        }
        bail_schema!("a $ref leads only to other references, in a cycle")
    }

    pub fn get_key(&self) -> ViewKey {
        (self.schema, self.kind)
    }

    pub fn is_legacy_draft(&self) -> bool {
        self.draft <= Draft::Draft7
    }

    /// Returns the value of `keyword` if the subschema's draft has that keyword.
    pub fn get_keyword(&self, keyword: &str) -> Option<&'r Value> {
        self.schema.get(keyword).filter(|_| self.draft.is_known_keyword(keyword) || self.draft == Draft::Unknown)
    }

    pub fn accepts_everything(&self) -> bool {
        matches!(self.kind, Kind::True | Kind::Empty)
    }

    /// Whether `connect.type` is `bytes`. The attribute does not apply to the parts of its subschema, such as `null`.
    pub fn is_connect_bytes(&self) -> bool {
        self.schema["connect.type"] == "bytes" && self.kind == self.classify_keywords()
    }

    /// Classifies `schema`, which is a direct child of this subschema.
    pub fn load_child(&self, schema: &'r Value) -> Result<Self, SchemaError> {
        let draft = self.draft.detect(schema);
        Self::new(schema, self.resolver.in_subresource(draft.create_resource_ref(schema))?, draft)
    }

    /// Classifies the subschema under `keyword`, if there is one.
    pub fn load_keyword(&self, keyword: &str) -> Result<Option<Self>, SchemaError> {
        self.get_keyword(keyword).map(|schema| self.load_child(schema)).transpose()
    }

    fn classify_keywords(&self) -> Kind {
        match (self.schema, &self.list_kinds()[..]) {
            (Value::Bool(true), _) => Kind::True,
            (Value::Bool(false), _) => Kind::False,
            (_, []) => Kind::Empty,
            (_, &[only]) => only,
            _ => Kind::Conjunction,
        }
    }

    fn list_types(&self) -> Vec<Kind> {
        self.get_keyword("type").map(as_list).unwrap_or_default().iter().filter_map(Kind::from_type_name).collect()
    }

    /// Lists the kinds of keyword that the subschema has.
    fn list_kinds(&self) -> Vec<Kind> {
        let has_keyword = |keyword: &str| self.get_keyword(keyword).is_some();
        if self.is_legacy_draft() && has_keyword("$ref") {
            return vec![Kind::Reference];
        }
        let own_kinds = [
            ("$ref", Kind::Reference),
            ("enum", Kind::Enum),
            ("const", Kind::Const),
            ("allOf", Kind::AllOf),
            ("anyOf", Kind::AnyOf),
            ("oneOf", Kind::OneOf),
            ("not", Kind::Not),
        ];
        let mut kinds: Vec<_> =
            own_kinds.iter().filter(|(keyword, _)| has_keyword(keyword)).map(|(_, kind)| *kind).collect();
        let types = self.list_types();
        kinds.extend(if self.schema["type"].is_array() { Some(Kind::TypeList) } else { types.first().copied() });
        for (kind, keywords) in IMPLYING_KEYWORDS {
            // From 2019-09 on, `format` is an annotation.
            let is_assertion =
                |keyword: &&String| (*keyword != "format" || self.is_legacy_draft()) && has_keyword(keyword);
            let mut present = self.schema.as_object().into_iter().flat_map(|object| object.keys()).filter(is_assertion);
            let is_declared = types.iter().any(|declared| declared.to_family() == kind);
            kinds.extend((!is_declared && present.any(|keyword| is_listed(keywords, keyword))).then_some(kind));
        }
        kinds
    }

    /// Lists the distinct parts of a combination, each with its JSON Pointer relative to this subschema.
    pub fn list_parts(&self) -> Result<Vec<(String, Self)>, SchemaError> {
        let create_part = |kind| Ok((String::new(), self.clone().with_kind(kind)?));
        match self.kind {
            Kind::TypeList => self.list_types().into_iter().map(create_part).collect(),
            Kind::Conjunction => self.list_kinds().into_iter().map(create_part).collect(),
            kind => {
                let keyword = kind.get_name();
                let branches = as_list(&self.schema[&keyword]);
                let mut seen = rustc_hash::FxHashSet::default();
                let distinct = branches.iter().enumerate().filter(|(_, branch)| seen.insert(*branch));
                distinct.map(|(index, branch)| Ok((format!("/{keyword}/{index}"), self.load_child(branch)?))).collect()
            }
        }
    }

    /// Like [`Self::list_parts`]. From 2019-09 on, Confluent replaces an inline branch that has keywords of several
    /// kinds, such as `type` and `enum`, with its parts. It does so even in `anyOf` and `oneOf`.
    pub fn list_flattened_parts(&self) -> Result<Vec<(String, Self)>, SchemaError> {
        let mut parts = Vec::new();
        for (path, part) in self.list_parts()? {
            let is_inline = || self.schema.pointer(&path).is_some_and(|branch| std::ptr::eq(branch, part.schema));
            if part.kind == Kind::Conjunction && !self.is_legacy_draft() && is_inline() {
                parts.extend(part.list_parts()?.into_iter().map(|(_, inner)| (path.clone(), inner)));
            } else {
                parts.push((path, part));
            }
        }
        Ok(parts)
    }
}
