//! Upkeep: retention, erasure, backup and compaction, all while intake goes on.

use crate::config::LiveConfig;
use crate::inbox::Inbox;

pub struct Upkeep {
    config: LiveConfig,
    inbox: Inbox,
}

impl Upkeep {
    pub fn new(config: LiveConfig, inbox: Inbox) -> Self {
        Self { config, inbox }
    }

    /// Runs as long as the engine does.
    pub async fn run(&self) {}
}
