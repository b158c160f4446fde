//! The config as a test on fixtures needs it: one handler and its source, and none of their secrets.

use std::path::{Path, PathBuf};

use super::error::Document;
use super::{ConfigError, ConfigFile, Handler, Source};

impl ConfigFile {
    /// For a module that no config names. Its database is `DATABASE_URL`.
    pub fn for_module(path: &Path, provider: &str) -> Result<Self, ConfigError> {
        let provider = toml::Value::from(provider);
        let text = format!(
            "databases.default.url.env = 'DATABASE_URL'
             sources.fixtures.provider = {provider}
             handlers.test = {{ source = 'fixtures', events = '*', module = '' }}"
        );
        Self::parse(path, text)
    }

    /// Each handler, and the file that it names as its module.
    pub fn handler_files(&self) -> impl Iterator<Item = (&str, Option<PathBuf>)> {
        let handlers = self.root.handlers.iter();
        handlers.map(|(name, table)| (&*name.get_ref().0, table.module_file(&self.document)))
    }

    /// The source verifies nothing, and the handler's credentials are made up.
    pub fn for_fixtures(&self, handler: &str) -> Result<(Handler, Source), ConfigError> {
        let document = Document { without_secrets: true, ..self.document.clone() };
        let (name, table) = self.find("handler", &self.root.handlers, handler)?;
        let handler = table.resolve(name, &self.source_names(), &self.databases()?, &document)?;
        let source = self.source_in(&handler.source, &document)?;
        Ok((handler, source))
    }
}
