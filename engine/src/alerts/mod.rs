//! Alerts without Prometheus: a message to a Slack-compatible URL when an incident starts, and one when it ends.
//!
//! An incident is recorded only after its message has been taken, so none is lost. A crash between
//! the two repeats one.

mod conditions;
mod vitals;

use std::collections::btree_map::Entry;
use std::time::Duration;

use anyhow::ensure;
use serde_json::json;

use conditions::{Incidents, Judge, judge_inbox, spoken};
pub use vitals::{HandlerVitals, SourceVitals, Vitals};

use crate::config::{Alerts, LiveConfig};
use crate::event::Moment;
use crate::http_client;
use crate::inbox::Inbox;

const NOTE: &str = "incidents";
const LOOK_EVERY: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const POST_WITHIN: Duration = Duration::from_secs(10);

/// For the node that leads.
pub async fn run(config: &LiveConfig, inbox: &Inbox, read: impl AsyncFn() -> Vitals) {
    let (mut judge, mut pause) = (Judge::new(Moment::now()), LOOK_EVERY);
    let mut open: Incidents = loop {
        match inbox.note(NOTE).await {
            Ok(stored) => break stored.unwrap_or_default(),
            Err(_) => tokio::time::sleep(LOOK_EVERY).await,
        }
    };
    let mut saved = open.clone();
    loop {
        tokio::time::sleep(pause).await;
        let config = config.load_full();
        let Some(alerts) = &config.alerts else { continue };
        let found = judge.judge(&read().await, alerts, &open, Moment::now());
        pause = announce(alerts, &mut open, found, pause).await;
        // A full disk must not stop its own alert, so memory is what counts until this works.
        if saved != open && inbox.set_note(NOTE, &open).await.is_ok() {
            saved.clone_from(&open);
        }
    }
}

/// For every node, since none leads while the inbox is away. Nor can this incident be recorded there.
pub async fn watch_inbox(config: &LiveConfig, inbox: &Inbox) {
    let (mut open, mut pause, mut last_writable) = (Incidents::new(), LOOK_EVERY, Moment::now());
    loop {
        tokio::time::sleep(pause).await;
        let (config, now) = (config.load_full(), Moment::now());
        if inbox.problem().is_none() {
            last_writable = now;
        }
        if let Some(alerts) = &config.alerts {
            let found = judge_inbox(config.fixed.node.name.as_deref(), last_writable, &open, now);
            pause = announce(alerts, &mut open, found, pause).await;
        }
    }
}

/// Returns the next pause, which grows while posts fail.
async fn announce(
    alerts: &Alerts,
    open: &mut Incidents,
    found: Incidents,
    pause: Duration,
) -> Duration {
    let Err(error) = tell(alerts, open, found).await else { return LOOK_EVERY };
    let reason = format!("{error:#}");
    tracing::error!(reason, "cannot post an alert; check the `url` of [alerts]");
    (pause * 2).min(LONGEST_PAUSE)
}

/// Posts the difference between what is open and what has been found, and makes them the same.
async fn tell(alerts: &Alerts, open: &mut Incidents, found: Incidents) -> anyhow::Result<()> {
    let ended: Vec<_> = open.keys().filter(|name| !found.contains_key(*name)).cloned().collect();
    for (name, incident) in found {
        if let Entry::Vacant(slot) = open.entry(name) {
            post(alerts, "Alert", &incident.problem).await?;
            slot.insert(incident);
        }
    }
    for name in ended {
        let lasted = spoken(Moment::now().since(open[&name].since));
        post(alerts, "Resolved", &format!("{}, after {lasted}.", open[&name].all_clear)).await?;
        open.remove(&name);
    }
    Ok(())
}

async fn post(alerts: &Alerts, heading: &str, news: &str) -> anyhow::Result<()> {
    let sender = alerts.name.as_deref().unwrap_or("Hookmoor");
    // Slack reads these three as markup.
    let text = format!("[{sender}] {heading}: {news}")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let client = http_client::to(&alerts.url).timeout(POST_WITHIN).build()?;
    let answer = client.post(alerts.url.clone()).json(&json!({ "text": text })).send().await;
    let status = answer.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "it answered {status}");
    tracing::info!(text, "posted an alert");
    Ok(())
}
