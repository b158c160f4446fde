//! Config errors. They never quote the file, whose line may hold a secret.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::text::suggest;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("there is no {}; run `hookmoor init`, or name the file with `--config`", .0.display())]
    Missing(PathBuf),
    #[error("cannot read {}: {cause}; it must be readable, and saved as UTF-8", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{place}: {message}")]
    Invalid { place: String, message: String },
}

/// The text of the file, to turn a position into a line.
#[derive(Clone)]
pub(super) struct Document {
    pub path: PathBuf,
    pub text: String,
    /// For a test on fixtures, which verifies nothing and calls nobody.
    pub without_secrets: bool,
}

impl Document {
    pub fn place(&self, span: &Range<usize>) -> String {
        let line = 1 + memchr::memchr_iter(
            b'\n',
            &self.text.as_bytes()[..span.start.min(self.text.len())],
        )
        .count();
        format!("{}, line {line}", self.path.display())
    }

    pub fn error(&self, span: &Range<usize>, message: impl Into<String>) -> ConfigError {
        ConfigError::Invalid { place: self.place(span), message: message.into() }
    }

    pub fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        self.error(&error.span().unwrap_or_default(), reword(error.message()))
    }

    /// Paths are relative to the file.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// Turns serde's messages into advice.
fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if let Some(kind) = ["field", "variant"]
        .into_iter()
        .find(|kind| message.starts_with(&format!("unknown {kind}")))
    {
        let (what, unknown) =
            (if kind == "field" { "key" } else { "value" }, quoted.next().unwrap_or_default());
        return format!("unknown {what} `{unknown}`; {}", suggest(unknown, quoted));
    }
    if message.starts_with("missing field") {
        return format!("this table needs `{}`; add it", quoted.next().unwrap_or_default());
    }
    match message.rsplit_once(", expected ") {
        // What was found instead may be a secret.
        Some((_, expected))
            if message.starts_with("invalid type") || message.starts_with("invalid value") =>
        {
            let plain = match expected {
                "a sequence" => "a list in square brackets",
                "u32" | "usize" => "a whole number without quotes",
                "a boolean" => "true or false without quotes",
                _ if expected == "a map" || expected.starts_with("struct") => "a table",
                _ => expected,
            };
            format!("this value must be {plain}")
        }
        _ => message.to_owned(),
    }
}
