//! `schema` and `schemas`: the JSON Schemas that a source's events must fit.

use std::path::Path;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use wildmatch::WildMatch;

use super::Subject;
use crate::text::{Mend, clip, mend_json};

#[derive(Default)]
pub struct Schemas(Vec<Schema>);

struct Schema {
    kinds: WildMatch,
    file: String,
    validator: Validator,
}

impl Schemas {
    /// The library is built without its resolvers, so a `$ref` can fetch nothing.
    pub(super) fn add(&mut self, kinds: &str, path: &Path) -> Result<(), String> {
        let shown = path.display();
        let text = std::fs::read_to_string(path)
            .map_err(|error| format!("cannot read the schema {shown}: {error}"))?;
        let json = serde_json::from_str(text.trim_start_matches('\u{FEFF}'))
            .map_err(|error| format!("the schema {shown} is not JSON: {error}"))?;
        let validator = jsonschema::validator_for(&json).map_err(|error| match error.kind() {
            ValidationErrorKind::Referencing(_) => format!(
                "{shown} refers to something outside itself, and nothing is fetched; \
                 copy that into its `$defs`, or correct its `$ref` or `$schema`: {error}"
            ),
            _ => format!("{shown} is not a JSON Schema: at {}, {error}", place(&error)),
        })?;
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.0.push(Schema { kinds: WildMatch::new_case_insensitive(kinds), file, validator });
        Ok(())
    }

    /// Where the event fails a schema for its type, if it does. It quotes no value.
    pub fn mismatch(&self, kind: &str, subject: &Subject) -> Option<String> {
        let mut schemas = self.0.iter().filter(|schema| schema.kinds.matches(kind)).peekable();
        let first = &schemas.peek()?.file;
        let Some(json) = subject.json() else {
            return Some(format!("{first}: the body is not JSON"));
        };
        let value: serde_json::Value =
            match serde_json::from_str(&mend_json(json, Mend::LoneSurrogates)) {
                Ok(value) => value,
                Err(error) => return Some(format!("{first}: the body cannot be checked: {error}")),
            };
        schemas.find_map(|schema| {
            let error = schema.validator.validate(&value).err()?;
            let path = place(&error);
            Some(clip(&format!("{}: at {path}, {}", schema.file, error.masked()), 500).into_owned())
        })
    }
}

fn place<'a>(error: &'a ValidationError<'_>) -> &'a str {
    Some(error.instance_path().as_str()).filter(|path| !path.is_empty()).unwrap_or("the top level")
}
