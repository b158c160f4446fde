//! The templates and the SDKs, as the binary carries them.
//!
//! Each template links to its SDK. A name that `cargo package` or git would act on ends in `.in`.

use std::fs;
use std::path::Path;

use anyhow::Context;
use include_dir::{Dir, include_dir};

use super::{Facts, Language, Project};

/// The SDK's folder in a project.
pub const SDK: &str = "hookmoor";

const README: &str = include_str!("../../templates/handlers/README.md.in");
static RUST: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/handlers/rust");
static TYPESCRIPT: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/handlers/typescript");
static PYTHON: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/handlers/python");
static C: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/handlers/c");

fn template(language: Language) -> &'static Dir<'static> {
    match language {
        Language::Rust => &RUST,
        Language::Typescript => &TYPESCRIPT,
        Language::Python => &PYTHON,
        Language::C => &C,
    }
}

pub fn write_project(project: &Project) -> anyhow::Result<()> {
    let Facts { name, source, test, .. } = project.language.facts();
    let readme = (README.replace("{language}", name).replace("{source}", source))
        .replace("{test}", &format!("{test:27}"));
    write(&project.folder.join("README.md"), &readme)?;
    write_all(project, template(project.language))
}

pub fn write_sdk(project: &Project) -> anyhow::Result<()> {
    write_all(project, sdk(project.language))
}

pub fn has_sdk(folder: &Path, language: Language) -> bool {
    sdk(language).entries().iter().any(|entry| folder.join(entry.path()).exists())
}

fn sdk(language: Language) -> &'static Dir<'static> {
    template(language).get_dir(SDK).expect("each template has it")
}

fn write_all(project: &Project, from: &Dir) -> anyhow::Result<()> {
    for file in from.files() {
        let mut path = project.folder.join(file.path());
        if path.extension().is_some_and(|extension| extension == "in") {
            path.set_extension("");
        }
        let mut text = String::from_utf8_lossy(file.contents());
        if path.ends_with("Cargo.toml") {
            text = outside_our_workspace(&text).replace("{name}", &project.name()).into();
        }
        write(&path, &text)?;
    }
    let mut folders = from.dirs().filter(|inner| !inner.path().ends_with("__pycache__"));
    folders.try_for_each(|inner| write_all(project, inner))
}

fn outside_our_workspace(manifest: &str) -> String {
    manifest.split_inclusive('\n').filter(|line| !line.starts_with("workspace = ")).collect()
}

/// Leaves a file alone that is right already, so that the language's tools see no change.
fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    (path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text)))
        .with_context(|| format!("cannot write {}", path.display()))
}
