//! A project folder, and the commands that run in it.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::postgres::new_database_beside;
use super::{GITHUB_SECRET, STRIPE_SECRET, binary, free_port, inbox_is_postgres, module, until};

/// A folder to run commands in.
pub struct Project {
    folder: TempDir,
    pub intake: SocketAddr,
    pub env: Vec<(String, String)>,
    /// Its URL, in the pass that keeps inboxes in Postgres.
    pub shared_inbox: Option<String>,
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Project {
    pub fn empty() -> Self {
        let project = Self {
            folder: tempfile::tempdir().unwrap(),
            intake: (Ipv4Addr::LOCALHOST, free_port()).into(),
            env: Vec::new(),
            shared_inbox: None,
        };
        fs::create_dir(project.path("faults")).unwrap();
        project
    }

    /// With `guest.wasm`, and the config that [`Self::configure`] writes.
    pub fn new(database_url: &str, config: &str) -> Self {
        let mut project = Self::empty();
        project.env.push(("DATABASE_URL".into(), database_url.into()));
        // A test that says where its inbox is, or that has no database, is the same in both passes.
        if inbox_is_postgres() && !config.contains("inbox") && !database_url.ends_with("/none") {
            project.shared_inbox = Some(new_database_beside(database_url));
        }
        project.write("guest.wasm", module("guest"));
        project.configure(config);
        project
    }

    /// Writes `config` with the addresses, a database, and the sources `stripe` and `github` unless it has its own.
    pub fn configure(&self, config: &str) {
        let mut parts = vec![
            format!("listen = '{}'\nadmin.listen = '127.0.0.1:0'", self.intake),
            config.to_owned(),
        ];
        if let Some(url) = &self.shared_inbox {
            parts.insert(1, format!("inbox.url = '{url}'"));
        }
        let usual = [
            ("[databases.default]", "url = { env = 'DATABASE_URL' }".to_owned()),
            ("[sources.stripe]", format!("provider = 'stripe'\nsecrets = ['{STRIPE_SECRET}']")),
            ("[sources.github]", format!("provider = 'github'\nsecrets = ['{GITHUB_SECRET}']")),
        ];
        parts.extend(
            usual
                .iter()
                .filter(|(table, _)| !config.contains(table))
                .map(|(table, keys)| format!("{table}\n{keys}")),
        );
        self.write("hookmoor.toml", parts.join("\n"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Turns one of `engine/src/faults` on or off.
    pub fn fault(&self, name: &str, on: bool) {
        let path = self.path("faults").join(name);
        if on { fs::write(path, "") } else { fs::remove_file(path) }.unwrap();
    }

    /// Makes retention act as if so many days had passed.
    pub fn days_later(&self, days: u64) {
        self.write("days", days.to_string());
        fs::rename(self.path("days"), self.path("faults/days-later")).unwrap();
    }

    /// Sets a fault that strikes once, and waits until it has.
    pub fn strike(&self, name: &str, provoke: impl FnOnce()) {
        self.fault(name, true);
        provoke();
        until(name, || !self.path("faults").join(name).exists());
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(&binary(), args)
    }

    /// Any program, in the project's folder and environment.
    pub fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.folder).stdin(Stdio::null());
        command
            .env_remove("DATABASE_URL")
            .env_remove("RUST_LOG")
            .env("HOOKMOOR_FAULTS", self.path("faults"));
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn try_cli(&self, args: &[&str]) -> Finished {
        let output = self.command(args).output().unwrap();
        Finished {
            code: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn cli_bytes(&self, args: &[&str]) -> Vec<u8> {
        let finished = self.try_cli(args);
        assert_eq!(finished.code, Some(0), "{args:?}: {}", finished.stderr);
        finished.stdout
    }

    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> String {
        String::from_utf8(self.cli_bytes(args)).unwrap()
    }

    /// The error of a command that must fail.
    #[track_caller]
    pub fn cli_error(&self, args: &[&str]) -> String {
        let finished = self.try_cli(args);
        assert_eq!(finished.code, Some(1), "{args:?}: {}", finished.stderr);
        finished.stderr
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Vec<Value> {
        self.cli(&[args, &["--json"]].concat())
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
