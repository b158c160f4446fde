//! `handler new` and `handler build`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, bail};
use bytesize::ByteSize;
use serde_json::json;

use crate::cli::output::Output;
use crate::cli::scratch::interrupted;
use crate::event::Version;
use crate::toolchain::{Language, Project};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a working handler, with a fixture and a test
    #[command(after_help = "Example: hookmoor handler new refunds --lang typescript")]
    New {
        /// A folder that is new or empty
        dir: PathBuf,
        /// The language to write it in
        #[arg(long, ignore_case = true)]
        lang: Language,
    },
    /// Build a handler into DIR/handler.wasm, fetching what it depends on
    #[command(after_help = "Example: hookmoor handler build refunds")]
    Build {
        /// A folder that `handler new` wrote
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
}

pub async fn run(command: Command, output: Output) -> anyhow::Result<()> {
    match command {
        Command::New { dir, lang } => new(&dir, lang, output),
        Command::Build { dir } => build(&dir, output).await,
    }
}

fn new(folder: &Path, language: Language, output: Output) -> anyhow::Result<()> {
    let project = Project::create(folder, language)?;
    let (source, module) = (folder.join(language.facts().source), project.module());
    output.say(
        &json!({ "folder": folder, "language": language, "source": source, "module": module }),
        format!("wrote a {} handler: {}", language.facts().name, source.display()),
    )?;
    let advice = [
        String::new(),
        format!("Build it with `hookmoor handler build {}`.", folder.display()),
        "Or add this to hookmoor.toml, and `hookmoor dev` builds it each time you save:".into(),
        String::new(),
        format!("[handlers.{}]", project.name()),
        "source = \"stripe\"".into(),
        "events = [\"*\"]".into(),
        format!("module = {}", toml::Value::from(module.display().to_string())),
    ];
    advice.iter().try_for_each(|line| output.note(line))
}

/// A folder stands for its sources, so an old module must not answer for them. A file is taken as it is.
pub async fn build_if_stale(given: &Path, module: &Path, output: Output) -> anyhow::Result<()> {
    match Project::of_module(module).filter(|project| given != module && project.is_stale()) {
        Some(project) => build(&project.folder, output).await,
        None => Ok(()),
    }
}

async fn build(folder: &Path, output: Output) -> anyhow::Result<()> {
    let project = Project::at(folder).with_context(|| {
        format!("{} holds no handler; write one with `hookmoor handler new`", folder.display())
    })?;
    let (started, interrupted) = (Instant::now(), interrupted()?);
    tokio::select! {
        built = project.build() => built.with_context(|| format!("cannot build {}", folder.display()))?,
        () = interrupted => bail!("interrupted"),
    }
    let (module, seconds) = (project.module(), started.elapsed().as_secs_f64());
    let wasm = std::fs::read(&module)?;
    let (version, bytes) = (Version::of(&wasm).to_string(), wasm.len() as u64);
    output.say(
        &json!({ "module": module, "version": version, "bytes": bytes, "seconds": seconds }),
        format!(
            "built {} in {seconds:.1} s: version {version}, {}",
            module.display(),
            ByteSize(bytes)
        ),
    )
}
