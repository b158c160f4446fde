//! Ends a trial's transaction when another session is kept waiting by its locks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::AssertSqlSafe;

use crate::runner::postgres::{Connection, Fault};

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// It watches from a task of its own, since a guest that computes does not yield.
pub struct Guard(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    watched: Option<Watched>,
    gave_way: bool,
    broken: Option<Fault>,
}

#[derive(Clone, Copy)]
struct Watched {
    backend: (i32, i64),
    tolerance: Duration,
}

impl Guard {
    pub fn start(mut connection: Connection) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        tokio::spawn(async move {
            let watched = keep_watch(&mut connection, &shared).await;
            shared.lock().broken = watched.err();
            connection.close().await;
        });
        Self(state)
    }

    pub fn watch(&self, backend: (i32, i64), tolerance: Duration) -> Result<(), Fault> {
        let mut state = self.0.lock();
        (state.watched, state.gave_way) = (Some(Watched { backend, tolerance }), false);
        state.broken.clone().map_or(Ok(()), Err)
    }

    /// Says whether it ended the transaction.
    pub fn release(&self) -> bool {
        let mut state = self.0.lock();
        state.watched = None;
        std::mem::take(&mut state.gave_way)
    }
}

async fn keep_watch(connection: &mut Connection, state: &Arc<Mutex<State>>) -> Result<(), Fault> {
    // The transaction that has been in another's way, and since when.
    let mut in_the_way = None;
    while Arc::strong_count(state) > 1 {
        tokio::time::sleep(LOOK_EVERY).await;
        let Some(Watched { backend: (pid, xid), tolerance }) = state.lock().watched else {
            continue;
        };
        let sql = format!(
            "SELECT FROM pg_catalog.pg_locks WHERE NOT granted AND {pid} = ANY (pg_blocking_pids(pid))"
        );
        if connection.script(AssertSqlSafe(sql)).await?.is_empty() {
            continue;
        }
        in_the_way.take_if(|(other, _)| *other != xid);
        if in_the_way.get_or_insert((xid, Instant::now())).1.elapsed() >= tolerance {
            state.lock().gave_way = true;
            let sql = format!(
                "SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity
                 WHERE pid = {pid} AND backend_xid::text = '{}'",
                xid % (1 << 32)
            );
            connection.script(AssertSqlSafe(sql)).await?;
        }
    }
    Ok(())
}
