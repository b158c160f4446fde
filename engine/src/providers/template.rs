//! Templates: text with placeholders, such as `{header:x-event}.{/action}`.
//!
//! `{a|b}` takes the first field that has a value, and `{a?}` may have none. Otherwise a
//! missing value fails the pattern, and the next one is tried if the template is a list.

use std::{borrow::Cow, fmt};

use serde::de::{self, Deserialize, Deserializer};
use utoipa::openapi::{ArrayBuilder, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Pointer(String),
    Header(String),
    Query(String),
    /// A `name=value` entry of the signature header.
    Part(String),
    Body,
    /// The first element of a batch.
    First,
    Method,
    Url,
    Timestamp,
    EndpointId,
    /// The signed text, where that is not the body.
    Signed,
    /// The MAC that a handshake asks for.
    Mac,
}

const NAMED: [(&str, Field); 8] = [
    ("body", Field::Body),
    ("first", Field::First),
    ("method", Field::Method),
    ("url", Field::Url),
    ("timestamp", Field::Timestamp),
    ("endpoint_id", Field::EndpointId),
    ("signed", Field::Signed),
    ("mac", Field::Mac),
];

impl Field {
    fn parse(text: &str) -> Result<Self, String> {
        if text.starts_with('/') {
            return Ok(Self::Pointer(text.into()));
        }
        match text.split_once(':').filter(|(_, name)| !name.is_empty()) {
            Some(("header", name)) => Ok(Self::Header(name.trim().to_ascii_lowercase())),
            Some(("query", name)) => Ok(Self::Query(name.into())),
            Some(("part", name)) => Ok(Self::Part(name.into())),
            _ => NAMED
                .into_iter()
                .find_map(|(name, field)| (name == text).then_some(field))
                .ok_or_else(|| {
                    let named = NAMED.map(|(name, _)| name).join(", ");
                    format!(
                        "`{{{text}}}` is not a field; use a JSON pointer such as `{{/data/id}}`, \
                         header:NAME, query:NAME, part:NAME, {named}"
                    )
                }),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Piece {
    Text(String),
    Value { fields: Vec<Field>, optional: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Template {
    pub(super) patterns: Vec<Vec<Piece>>,
    source: Vec<String>,
}

impl Template {
    /// Parses patterns, each a fallback for the one before.
    pub fn parse<S: AsRef<str>>(patterns: &[S]) -> Result<Self, String> {
        if patterns.is_empty() {
            return Err("a template needs at least one pattern, such as \"{/id}\"".into());
        }
        let source: Vec<String> = patterns.iter().map(|text| text.as_ref().into()).collect();
        let patterns = source.iter().map(|text| pieces(text));
        Ok(Self { patterns: patterns.collect::<Result<_, _>>()?, source })
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.patterns.iter().flatten().flat_map(Piece::fields)
    }

    pub(super) fn uses(&self, field: &Field) -> bool {
        self.fields().any(|used| used == field)
    }

    /// The first pattern that has all its values, as parts, so that a body is never copied.
    pub(super) fn parts<'a>(
        &'a self,
        value: impl Fn(&Field) -> Option<Cow<'a, [u8]>>,
    ) -> Option<Vec<Cow<'a, [u8]>>> {
        self.patterns.iter().find_map(|pattern| {
            let parts = pattern.iter();
            parts.map(|piece| piece.fill(str::as_bytes, &value)).collect()
        })
    }

    /// The first pattern that has all its values, as text.
    pub(super) fn render<'a>(
        &'a self,
        value: impl Fn(&Field) -> Option<Cow<'a, str>>,
    ) -> Option<Cow<'a, str>> {
        let fill = |piece: &'a Piece| piece.fill(|text| text, &value);
        self.patterns.iter().find_map(|pattern| match &pattern[..] {
            [only] => fill(only),
            pieces => pieces.iter().map(fill).collect::<Option<String>>().map(Cow::Owned),
        })
    }
}

impl Piece {
    pub fn fields(&self) -> &[Field] {
        match self {
            Self::Text(_) => &[],
            Self::Value { fields, .. } => fields,
        }
    }

    fn fill<'a, T: ToOwned + ?Sized>(
        &'a self,
        literal: impl Fn(&'a str) -> &'a T,
        value: impl Fn(&Field) -> Option<Cow<'a, T>>,
    ) -> Option<Cow<'a, T>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(literal(text))),
            Self::Value { fields, optional } => fields
                .iter()
                .find_map(value)
                .or_else(|| optional.then(|| Cow::Borrowed(literal("")))),
        }
    }
}

fn pieces(pattern: &str) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    let mut rest = pattern;
    while !rest.is_empty() {
        let (piece, length) = match rest.find(['{', '}']).unwrap_or(rest.len()) {
            0 if rest.starts_with("{{") || rest.starts_with("}}") => {
                (Piece::Text(rest[..1].into()), 2)
            }
            0 => {
                let end = rest.find('}').filter(|end| *end > 0).ok_or_else(|| {
                    format!("`{pattern}` has an unmatched brace; double it to mean the character")
                })?;
                let inner = rest[1..end].trim();
                let names = inner.trim_end_matches('?').split('|').map(str::trim);
                let fields = names.map(Field::parse).collect::<Result<_, _>>()?;
                let optional = inner.ends_with('?');
                (Piece::Value { fields, optional }, end + 1)
            }
            brace => (Piece::Text(rest[..brace].into()), brace),
        };
        pieces.push(piece);
        rest = &rest[length..];
    }
    Ok(pieces)
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.source.join("`, else `"))
    }
}

impl PartialSchema for Template {
    fn schema() -> RefOr<Schema> {
        let about = "Text with placeholders, such as `\"{header:x-event}.{/action}\"`, or a list of which \
            the first that has its values is used. The page on providers has the fields.";
        ArrayBuilder::new().items(String::schema()).description(Some(about)).into()
    }
}

impl ToSchema for Template {
    fn name() -> Cow<'static, str> {
        "template".into()
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany;

        impl<'de> de::Visitor<'de> for OneOrMany {
            type Value = Template;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a template such as \"{/id}\", or a list of them to try in turn")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Template, E> {
                Template::parse(&[text]).map_err(E::custom)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Template, A::Error> {
                let list = Vec::<String>::deserialize(de::value::SeqAccessDeserializer::new(list))?;
                Template::parse(&list).map_err(de::Error::custom)
            }
        }

        deserializer.deserialize_any(OneOrMany)
    }
}
