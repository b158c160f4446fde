//! Makes a worker whose handler hogs the CPU give way to intake and to other handlers.
//!
//! Only root can raise a thread's priority again, so a worker that has behaved for a while is replaced.

use std::cell::Cell;
use std::time::{Duration, Instant};

const PROBATION: Duration = Duration::from_secs(5);

thread_local! {
    static LAST_OFFENCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Leaves this thread about a tenth of another's share, and all of an idle core.
pub fn demote() {
    if LAST_OFFENCE.replace(Some(Instant::now())).is_none() {
        // Elsewhere the call would lower the whole process.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
    }
}

pub fn is_demoted() -> bool {
    LAST_OFFENCE.get().is_some()
}

pub fn deserves_restoring() -> bool {
    LAST_OFFENCE.get().is_some_and(|last| last.elapsed() > PROBATION)
}
