//! Pruning each database's ledger, once a day.

use std::sync::Arc;
use std::time::Duration;

use super::now;
use crate::config::LiveConfig;
use crate::event::Moment;
use crate::runner::{Database, Fault};

/// Not at once, since a start has a backlog to get through.
const FIRST_AFTER: Duration = Duration::from_mins(10);
const EVERY: Duration = Duration::from_hours(24);

pub async fn keep_pruning(config: &LiveConfig) {
    let mut due = Moment::now() + FIRST_AFTER;
    loop {
        // The wall clock decides, since a timer stands still while the machine sleeps.
        while now() < due {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        due = now() + EVERY;
        for (name, database) in &config.load_full().databases {
            let database = (&**name, prune(database).await);
            match database {
                (_, Ok(0)) => {}
                (database, Ok(rows)) => tracing::info!(database, rows, "pruned the ledger"),
                (database, Err(fault)) => {
                    tracing::warn!(database, %fault, "the ledger was not pruned; it will be tomorrow");
                }
            }
        }
    }
}

async fn prune(database: &Arc<Database>) -> Result<u64, Fault> {
    let mut connection = database.connect("upkeep").await?;
    let pruned = connection.prune_ledger().await;
    connection.close().await;
    pruned
}
