//! The real binary, in a project folder of its own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    Connection, GITHUB_SECRET, Response, STRIPE_SECRET, Webhook, free_port, inbox_is_postgres,
    module, until, until_some,
};

/// A folder to run commands in.
pub struct Project {
    folder: TempDir,
    pub intake: SocketAddr,
    pub env: Vec<(String, String)>,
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
        };
        fs::create_dir(project.path("faults")).unwrap();
        project
    }

    /// With `guest.wasm`, and the config that [`Self::configure`] writes.
    pub fn new(database_url: &str, config: &str) -> Self {
        let mut project = Self::empty();
        project.env.push(("DATABASE_URL".into(), database_url.into()));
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
        if inbox_is_postgres() && !config.contains("inbox") {
            parts.insert(1, "inbox.url = { env = 'DATABASE_URL' }".to_owned());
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

    /// Sets a fault that strikes once, and waits until it has.
    pub fn strike(&self, name: &str, provoke: impl FnOnce()) {
        self.fault(name, true);
        provoke();
        until(name, || !self.path("faults").join(name).exists());
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_hookmoor"), args)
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

    /// Runs `serve`, and returns once its handlers are live.
    pub fn start(self) -> Engine {
        let engine = self.launch(&["serve"]);
        engine.until_live();
        engine
    }

    /// Returns once it listens.
    pub fn launch(self, args: &[&str]) -> Engine {
        let command = self.command(args);
        self.launch_with(command)
    }

    pub fn launch_with(self, command: Command) -> Engine {
        let mut engine = Engine { child: None, project: self };
        engine.spawn(command);
        engine
    }
}

/// A project whose engine is running. It is killed when dropped.
pub struct Engine {
    child: Option<Child>,
    pub project: Project,
}

impl Deref for Engine {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Engine {
    pub fn start(database_url: &str, config: &str) -> Self {
        Project::new(database_url, config).start()
    }

    /// Returns once it listens.
    pub fn spawn(&mut self, mut command: Command) {
        let addresses = self.path("data/addresses.json");
        let _ = fs::remove_file(&addresses);
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.child = Some(command.stdout(Stdio::null()).stderr(log).spawn().unwrap());
        until("the engine to listen", || {
            assert!(self.exited().is_none(), "the engine exited");
            addresses.exists()
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.as_mut().unwrap().try_wait().unwrap()
    }

    pub fn wait(&mut self) -> ExitStatus {
        until_some("the engine to exit", || self.exited())
    }

    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success());
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Kills it, if it is running, and starts it again.
    pub fn restart(&mut self) {
        self.kill();
        self.spawn(self.command(&["serve"]));
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.intake).unwrap()
    }

    pub fn send(&self, webhook: &Webhook) -> Response {
        self.connect().send(webhook).unwrap()
    }

    pub fn post(&self, webhook: &Webhook) -> u16 {
        self.send(webhook).status
    }

    /// Posts them in order, and requires a 200 for each.
    #[track_caller]
    pub fn accept(&self, webhooks: impl IntoIterator<Item = Webhook>) {
        let mut connection = self.connect();
        for webhook in webhooks {
            assert_eq!(connection.send(&webhook).unwrap().status, 200);
        }
    }

    /// Stores them all before the handler sees any, so that they share batches, then waits for their end.
    #[track_caller]
    pub fn run_together(&self, handler: &str, webhooks: impl IntoIterator<Item = Webhook>) {
        self.cli(&["pause", handler]);
        self.accept(webhooks);
        self.cli(&["resume", handler]);
        self.until_idle();
    }

    pub fn admin(&self, request: &Webhook) -> Response {
        self.connect_to_admin().send(request).unwrap()
    }

    /// A request to the admin API, with the token.
    pub fn api(&self, request: Webhook) -> Response {
        self.admin(&request.with("authorization", &self.bearer()))
    }

    /// Gets paths under `/api/`, all on one connection.
    pub fn api_session(&self) -> impl FnMut(&str) -> Vec<u8> + use<> {
        let (mut connection, bearer) = (self.connect_to_admin(), self.bearer());
        move |path| {
            connection
                .send(&Webhook::get(&format!("/api/{path}")).with("authorization", &bearer))
                .unwrap()
                .body
        }
    }

    pub fn admin_address(&self) -> SocketAddr {
        let addresses: Value =
            serde_json::from_slice(&fs::read(self.path("data/addresses.json")).unwrap()).unwrap();
        addresses["admin"].as_str().unwrap().parse().unwrap()
    }

    fn connect_to_admin(&self) -> Connection {
        Connection::open(self.admin_address()).unwrap()
    }

    fn bearer(&self) -> String {
        format!("Bearer {}", fs::read_to_string(self.path("data/admin-token")).unwrap())
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.json(&["status"]).remove(0)
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Value {
        self.json(&["show", id]).remove(0)
    }

    /// The attempts of an event's first delivery.
    #[track_caller]
    pub fn attempts(&self, id: &str) -> Vec<Value> {
        self.show(id)["deliveries"][0]["attempts"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn until_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until_some(what, || Some(self.status()).filter(&holds))
    }

    /// Waits for as long as the backlog keeps shrinking.
    #[track_caller]
    pub fn until_idle(&self) -> Value {
        let mut pending = u64::MAX;
        loop {
            let status = self.until_status("the backlog to drain", |status| {
                status["pending"].as_u64() < Some(pending)
            });
            pending = status["pending"].as_u64().unwrap();
            if pending == 0 {
                return status;
            }
            // A large backlog needs the CPU more than we need news of it.
            std::thread::sleep(std::time::Duration::from_millis((pending / 50).clamp(10, 500)));
        }
    }

    #[track_caller]
    pub fn until_live(&self) {
        let live = |handler: &Value| handler["source"].is_null() || handler["version"].is_string();
        self.until_status("the handlers to go live", |status| {
            status["handlers"].as_array().unwrap().iter().all(live)
        });
    }

    pub fn metrics(&self) -> String {
        self.admin(&Webhook::get("/metrics")).text()
    }

    /// The sum of a metric's series that have all these labels, each written `name="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> u64 {
        let metrics = self.metrics();
        let series = metrics.lines().filter(|line| line.starts_with(&format!("{name}{{")));
        let series = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap()).into_owned()
    }

    /// The first log line that has all these parts.
    #[track_caller]
    pub fn until_logged(&self, parts: &[&str]) -> Value {
        until_some(&format!("a log line with {parts:?}"), || {
            let log = self.log();
            serde_json::from_str(
                log.lines().find(|line| parts.iter().all(|part| line.contains(part)))?,
            )
            .ok()
        })
    }

    /// The most memory that it has held, in MiB, where the system tells.
    pub fn peak_memory(&self) -> Option<u64> {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.child.as_ref()?.id())).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? / 1024)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log
                .lines()
                .rev()
                .take(25)
                .map(|line| &line[..line.floor_char_boundary(400)])
                .collect();
            eprintln!("the engine's last log lines, newest first:\n{}", last.join("\n"));
        }
    }
}
