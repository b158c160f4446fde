//! The files that turn faults on.

use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::process::{Signal, getpid, kill_process};

static FOLDER: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("HOOKMOOR_FAULTS").map(PathBuf::from));

pub fn is_on(name: &str) -> bool {
    FOLDER.as_ref().is_some_and(|folder| folder.join(name).exists())
}

/// The number in a fault's file.
pub fn number(name: &str) -> Option<u64> {
    std::fs::read_to_string(FOLDER.as_ref()?.join(name)).ok()?.parse().ok()
}

/// Obeys `kill-NAME` and `panic-NAME` once, removing the file, and `always-panic-NAME` every time.
/// Under `hold-NAME` it makes `held-NAME`, and waits for the first to go.
pub fn point(name: &str) {
    let Some(folder) = &*FOLDER else { return };
    while is_on(&format!("hold-{name}")) {
        let _ = std::fs::write(folder.join(format!("held-{name}")), "");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let take = |action: &str| std::fs::remove_file(folder.join(format!("{action}-{name}"))).is_ok();
    if take("kill") {
        kill_process(getpid(), Signal::KILL).expect("a process may kill itself");
    }
    assert!(
        !take("panic") && !is_on(&format!("always-panic-{name}")),
        "a fault injected at {name}"
    );
}
