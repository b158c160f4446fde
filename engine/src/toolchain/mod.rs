//! Handlers' projects: writing a new one, and building it with its language's tools.
//!
//! A build replaces `handler.wasm` whole or not at all, so a failed one leaves the old module serving.

mod c;
mod files;
mod python;
mod rust;
mod tool;
mod typescript;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use walkdir::{DirEntry, WalkDir};

const MODULE: &str = "handler.wasm";

/// What builds write or do not read, and what an engine writes. Hidden names are left out too.
const NOT_SOURCES: &[&str] = &[
    files::SDK,
    "target",
    "node_modules",
    "package-lock.json",
    "venv",
    "fixtures",
    "addresses.json",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    #[value(alias = "rs")]
    Rust,
    #[value(alias = "ts")]
    Typescript,
    #[value(alias = "py")]
    Python,
    C,
}

/// What there is to know of a language, other than how to build it.
pub struct Facts {
    pub name: &'static str,
    /// The handler's own file.
    pub source: &'static str,
    /// A file that names Hookmoor in such a project, and in no other.
    marker: &'static str,
    test: &'static str,
    /// Of the files whose change calls for a build.
    extensions: &'static [&'static str],
}

impl Language {
    pub fn facts(self) -> Facts {
        let (name, source, marker, test) = match self {
            Self::Rust => ("Rust", "src/lib.rs", "Cargo.toml", "cargo test"),
            Self::Typescript => ("TypeScript", "src/handler.ts", "package.json", "npm test"),
            Self::Python => ("Python", "handler.py", "handler.py", ".venv/bin/pytest"),
            Self::C => ("C", "handler.c", "handler.c", "make test"),
        };
        let extensions: &[_] = match self {
            Self::Rust => &["rs", "toml", "sql"],
            Self::Typescript => &["ts", "mts", "js", "mjs", "json"],
            Self::Python => &["py", "txt", "sql", "json"],
            Self::C => &["c", "h"],
        };
        Facts { name, source, marker, test, extensions }
    }
}

#[derive(Clone)]
pub struct Project {
    /// As the user gave it.
    pub folder: PathBuf,
    pub language: Language,
}

/// The state of a project's sources.
#[derive(Clone, Copy, PartialEq)]
pub struct Sources {
    fingerprint: u64,
    pub newest: Option<SystemTime>,
}

impl Project {
    pub fn create(folder: &Path, language: Language) -> anyhow::Result<Self> {
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        ensure!(
            entries.all(|entry| entry.file_name() == ".git"),
            "{} is not empty; name a new folder",
            folder.display()
        );
        let project = Self { folder: folder.to_owned(), language };
        files::write_project(&project)?;
        Ok(project)
    }

    pub fn at(folder: &Path) -> Option<Self> {
        let marked = |language: &&Language| {
            let Facts { source, marker, .. } = language.facts();
            let marker = fs::read(folder.join(marker)).unwrap_or_default();
            // Either may be missing: the SDK in a fresh clone, and the name in the midst of an edit.
            let is_ours = files::has_sdk(folder, **language)
                || memchr::memmem::find(&marker, b"hookmoor").is_some();
            is_ours && folder.join(source).exists()
        };
        let language = *Language::value_variants().iter().find(marked)?;
        Some(Self { folder: folder.to_owned(), language })
    }

    /// The project whose build writes that file, if there is one.
    pub fn of_module(module: &Path) -> Option<Self> {
        let folder = module.parent().filter(|_| module.ends_with(MODULE))?;
        Self::at(if folder.as_os_str().is_empty() { Path::new(".") } else { folder })
    }

    /// Its folder's, made fit for a handler and for a crate. Crates of one name that share a target
    /// folder would get each other's module.
    pub fn name(&self) -> String {
        let folder = std::path::absolute(&self.folder).unwrap_or_default();
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        if words.is_empty() { "mine".to_owned() } else { words.join("_") }
    }

    pub fn module(&self) -> PathBuf {
        self.folder.join(MODULE)
    }

    /// The tools print to standard error. Dropping the future ends them.
    pub async fn build(&self) -> anyhow::Result<()> {
        let folder = self.folder.canonicalize()?;
        // `dev` and a build by hand would otherwise install into one folder at once.
        let _turn = tool::lock(&folder).await?;
        files::write_sdk(self)?;
        let work = tempfile::Builder::new().prefix(".build-").tempdir_in(&folder)?;
        let built = work.path().join(MODULE);
        match self.language {
            Language::Rust => rust::build(&folder, &built).await,
            Language::Typescript => typescript::build(&folder, &built).await,
            Language::Python => python::build(&folder, &built).await,
            Language::C => c::build(&folder, &built).await,
        }?;
        fs::rename(built, self.module()).context("cannot write handler.wasm")
    }

    /// Whether its module is missing, or older than a source.
    pub fn is_stale(&self) -> bool {
        self.module().metadata().and_then(|module| module.modified()).ok() < self.sources().newest
    }

    pub fn sources(&self) -> Sources {
        let is_source = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || NOT_SOURCES.contains(&&*name))
        };
        let extensions = self.language.facts().extensions;
        let walk = WalkDir::new(&self.folder).follow_links(true).sort_by_file_name();
        let (mut hasher, mut newest) = (DefaultHasher::new(), None);
        for entry in walk.into_iter().filter_entry(is_source).flatten() {
            let extension = entry.path().extension().and_then(|it| it.to_str());
            if extension.is_some_and(|it| extensions.contains(&it))
                && let Ok(file) = entry.metadata()
            {
                (entry.path(), file.len(), file.modified().ok()).hash(&mut hasher);
                newest = newest.max(file.modified().ok());
            }
        }
        Sources { fingerprint: hasher.finish(), newest }
    }
}
