//! A Postgres of our own, on a free loopback port, for `dev`, `demo`, `bench` and the tests.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::data_dir::{random_token, write_private};

/// Postgres refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65_534;
const START_WITHIN: Duration = Duration::from_mins(1);

/// A Postgres server on a free loopback port. It stops when dropped.
pub struct PrivatePostgres {
    programs: PathBuf,
    /// Holds the cluster, its password and its log.
    home: PathBuf,
    password: String,
    port: u16,
    server: Option<Child>,
    /// Removed after the server has stopped.
    temporary: Option<tempfile::TempDir>,
}

impl PrivatePostgres {
    /// One that leaves nothing behind.
    pub fn temporary() -> anyhow::Result<Self> {
        let home = if geteuid().is_root() { folder_for_nobody()? } else { tempfile::tempdir()? };
        let mut postgres = Self::at(home.path())?;
        postgres.temporary = Some(home);
        Ok(postgres)
    }

    /// One that keeps its data in `home`.
    pub fn lasting(home: &Path) -> anyhow::Result<Self> {
        if !home.exists() && geteuid().is_root() {
            let _ = fs::remove_file(home);
            symlink(folder_for_nobody()?.keep(), home)?;
        }
        fs::create_dir_all(home)?;
        Self::at(&home.canonicalize()?)
    }

    fn at(home: &Path) -> anyhow::Result<Self> {
        let port = |wanted| {
            Some(TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).ok()?.local_addr().ok()?.port())
        };
        let last = fs::read_to_string(home.join("port")).ok().and_then(|text| text.parse().ok());
        let mut postgres = Self {
            programs: programs()?,
            home: home.to_owned(),
            password: fs::read_to_string(home.join("password"))
                .unwrap_or_else(|_| random_token()[..32].to_owned()),
            port: 0,
            server: None,
            temporary: None,
        };
        // A `dev` that was killed leaves its server running.
        if last.is_some_and(|last| port(last).is_none())
            && postgres.cluster().join("postmaster.pid").exists()
        {
            postgres.command("pg_ctl").arg("stop").output()?;
        }
        // The last run's port, so that a saved URL keeps working. Or else one below the range that
        // outgoing connections use, since one of those could take it during a restart.
        let mut candidates =
            last.into_iter().chain((0..100).map(|_| fastrand::u16(10_000..32_000)));
        postgres.port = candidates.find_map(port).context("no port is free")?;
        fs::write(home.join("port"), postgres.port.to_string())?;
        if !postgres.cluster().join("PG_VERSION").exists() {
            postgres.initialise()?;
        }
        postgres.start()?;
        Ok(postgres)
    }

    /// Its superuser's, with the password.
    pub fn url(&self) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/postgres", self.password, self.port)
    }

    /// Its data directory.
    pub fn cluster(&self) -> PathBuf {
        self.home.join("cluster")
    }

    /// Returns once it takes connections.
    pub fn start(&mut self) -> anyhow::Result<()> {
        let log = self.home.join("log");
        let mut command = self.command("postgres");
        command.args([
            "-p",
            &self.port.to_string(),
            "-c",
            "listen_addresses=127.0.0.1",
            "-c",
            "unix_socket_directories=",
        ]);
        // In a group of its own, so that Ctrl-C lets the engine drain before Postgres goes.
        let server =
            command.stdout(Stdio::null()).stderr(File::create(&log)?).process_group(0).spawn()?;
        let (pid_file, started) = (self.cluster().join("postmaster.pid"), Instant::now());
        let server = self.server.insert(server);
        let is_ready = |status: String, pid: u32| {
            status.starts_with(&format!("{pid}\n")) && status.trim_end().ends_with("ready")
        };
        while !fs::read_to_string(&pid_file).is_ok_and(|status| is_ready(status, server.id())) {
            if server.try_wait()?.is_some() || started.elapsed() > START_WITHIN {
                bail!("the private Postgres did not start: {}", fs::read_to_string(log)?.trim());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// A fast shutdown, which cuts its clients off.
    pub fn stop(&mut self) {
        let Some(mut server) = self.server.take() else {
            return;
        };
        if matches!(server.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&server), Signal::INT);
            let _ = server.wait();
        }
    }

    fn initialise(&self) -> anyhow::Result<()> {
        let password = self.home.join("password");
        write_private(&password, self.password.as_bytes())?;
        if geteuid().is_root() {
            chown(&password, Some(NOBODY), Some(NOBODY))?;
        }
        let mut command = self.command("initdb");
        command.args([
            "--username=postgres",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
            "--pwfile",
        ]);
        let output = command.arg(password).output().context("cannot run initdb")?;
        ensure!(
            output.status.success(),
            "initdb failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.arg("-D").arg(self.cluster()).current_dir(&self.home).stdin(Stdio::null());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for PrivatePostgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Root's own folders, and often its `TMPDIR`, are closed to `nobody`.
fn folder_for_nobody() -> anyhow::Result<tempfile::TempDir> {
    let folder = tempfile::Builder::new().prefix("hookmoor-postgres-").tempdir_in("/var/tmp")?;
    chown(&folder, Some(NOBODY), Some(NOBODY))?;
    Ok(folder)
}

/// The folder that has `initdb`. Debian and Red Hat keep it off the PATH.
fn programs() -> anyhow::Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let versions = (12..30).rev().flat_map(|major| {
        [format!("/usr/lib/postgresql/{major}/bin"), format!("/usr/pgsql-{major}/bin")]
    });
    let mut folders = std::env::split_paths(&path).chain(versions.map(PathBuf::from));
    let initdb = folders.find_map(|folder| folder.join("initdb").canonicalize().ok());
    initdb.as_deref().and_then(Path::parent).map(Path::to_owned).context(
        "Postgres is not installed; install it (`apt install postgresql`, `brew install postgresql`), or set DATABASE_URL",
    )
}
