//! The real binary, running: starting it, stopping it and posting to it.

use std::fs::{self, File};
use std::ops::Deref;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::load::cpu_time;
use super::{Connection, Project, Response, Webhook, until, until_some};

impl Project {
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

    pub fn cpu_time(&self) -> Duration {
        cpu_time(self.child.as_ref().unwrap().id())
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
