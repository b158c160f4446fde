//! Running a language's tools, and getting those that are missing.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process_group};

/// One run of a program, in a project's folder.
pub struct Tool {
    command: std::process::Command,
    /// What to do if it is missing.
    advice: &'static str,
}

impl Tool {
    pub fn new(program: impl AsRef<OsStr>, folder: &Path) -> Self {
        let mut command = std::process::Command::new(program);
        // Standard output is for our own results. In a group, it can be ended with its children.
        command.current_dir(folder).stdin(Stdio::null()).stdout(io::stderr()).process_group(0);
        Self { command, advice: "install it, and put it on the PATH" }
    }

    pub fn or_else(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub async fn run(self) -> anyhow::Result<()> {
        self.finish().await.map(drop)
    }

    /// Runs it, and returns its standard output.
    pub async fn output(mut self) -> anyhow::Result<String> {
        self.command.stdout(Stdio::piped());
        self.finish().await
    }

    /// As `output`, for a question whose answer may well be no.
    pub async fn ask(mut self) -> Option<String> {
        self.command.stderr(Stdio::null());
        self.output().await.ok()
    }

    async fn finish(self) -> anyhow::Result<String> {
        let program = Path::new(self.command.get_program());
        let name = program.file_name().unwrap_or_default().display().to_string();
        let child =
            tokio::process::Command::from(self.command).spawn().map_err(|error| {
                match error.kind() {
                    io::ErrorKind::NotFound => anyhow!("`{name}` is missing; {}", self.advice),
                    _ => anyhow!("cannot run `{name}`: {error}"),
                }
            })?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let output = child.wait_with_output().await?;
        group.0 = None;
        ensure!(output.status.success(), "`{name}` failed; its messages are above");
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Ends a tool that nobody waits for any more.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::TERM);
        }
    }
}

/// Waits until no other process holds the folder.
pub async fn lock(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
            // Some network file systems have no locks.
            _ => return Ok(file),
        }
    }
}

/// Runs `install`, unless the `inputs` are as they were when it last filled `target`.
pub async fn install_once(
    target: &Path,
    inputs: &[PathBuf],
    install: impl AsyncFnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let contents = || inputs.iter().flat_map(|path| fs::read(path).unwrap_or_default()).collect();
    let (record, wanted): (_, Vec<u8>) = (target.join(".hookmoor-installed"), contents());
    if fs::read(&record).ok() != Some(wanted) {
        install().await?;
        // An install may have rewritten its lock file.
        fs::write(record, contents())?;
    }
    Ok(())
}

/// The `bin` folder of conda-forge packages, which are fetched the first time. None without micromamba.
pub async fn from_conda(name: &str, packages: &[&str]) -> anyhow::Result<Option<PathBuf>> {
    let tools = tools_folder().context("there is no home folder; set HOOKMOOR_TOOLS")?;
    let prefix = std::path::absolute(tools.join(name))?;
    // It is written last, so an install that was cut short lacks it.
    let is_whole = || fs::metadata(prefix.join("conda-meta/history")).is_ok_and(|it| it.len() > 0);
    let micromamba = || Tool::new("micromamba", Path::new("."));
    if !is_whole() {
        if micromamba().args(["--version"]).ask().await.is_none() {
            return Ok(None);
        }
        fs::create_dir_all(&tools).with_context(|| format!("cannot make {}", tools.display()))?;
        let _turn = lock(&tools).await?;
        if !is_whole() {
            eprintln!("Fetching {} into {}, once", packages.join(" and "), prefix.display());
            let create = micromamba().args(["create", "-qy", "-c", "conda-forge", "-p"]);
            create.args([&prefix]).args(packages).run().await?;
        }
    }
    Ok(Some(prefix.join("bin")))
}

fn tools_folder() -> Option<PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = || set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    set("HOOKMOOR_TOOLS").or_else(|| Some(cache()?.join("hookmoor")))
}
