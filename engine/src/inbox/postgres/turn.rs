//! The turn at erasing or compacting, which one node has at a time.
//!
//! It is a lease, so a node that dies or freezes loses it. It lists the events that are being erased.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::Shared;
use super::Token;
use super::heartbeat::LEASE;
use super::rows::owner;
use super::session::Sync;
use crate::event::Seq;
use crate::inbox::Result;
use crate::inbox::encoding::encode;
use crate::inbox::lease::Leased;

/// The lease's owner. No handler can have this name.
pub const TURN: &str = "(upkeep)";
const LOOK_EVERY: Duration = Duration::from_millis(10);

const UNAWARE: &str = "
    SELECT FROM nodes
    WHERE id <> $1 AND processes AND NOT signed_off AND seen_at > now() - make_interval(secs => $2) AND heard IS DISTINCT FROM $3
      AND EXISTS (SELECT FROM leases WHERE owner = $4 AND until > now() AND deliveries = $5)";

/// Of a list of events. A node's heartbeat names the last that it has read.
pub fn digest(encoded: &[u8]) -> i64 {
    xxh3_64(encoded).cast_signed()
}

impl Shared {
    /// `None` while some node has it.
    pub async fn try_turn(&self) -> Result<Option<Token>> {
        let mut session = self.node.session().await?;
        session.begin(Sync::Skip).await?;
        session.script("SELECT pg_advisory_xact_lock(hashtext('hookmoor'), 7)").await?;
        let mut turn = None;
        if session.leases(owner(TURN)).await?.1.is_empty() {
            turn = Some(self.lease(&mut session, &TURN.into(), 0, None, &[]).await?);
        }
        session.commit().await.map(|()| turn)
    }

    /// For the turn's holder. It returns once every node that could be running these events knows.
    pub async fn announce_erasure(&self, seqs: &[Seq]) -> Result<()> {
        let listed = encode(&seqs.iter().map(|&seq| (seq, None)).collect::<Vec<Leased>>());
        let mut session = self.node.session().await?;
        let query = sqlx::query("UPDATE leases SET deliveries = $2 WHERE owner = $1");
        session.fetch(query.bind(owner(TURN)).bind(&listed)).await?;
        self.announce_change();
        let unaware = || {
            (sqlx::query(UNAWARE).bind(self.node.id).bind(LEASE.as_secs_f64()))
                .bind(digest(&listed))
                .bind(owner(TURN))
                .bind(&listed)
        };
        while !session.fetch(unaware()).await?.is_empty() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Ok(())
    }
}
