//! `rejections`.

use super::output::Output;
use crate::admin::Client;
use crate::admin::api::Rejection;

pub async fn run(
    client: &Client,
    source: Option<String>,
    limit: usize,
    output: Output,
) -> anyhow::Result<()> {
    let mut rejections: Vec<Rejection> = client.get("rejections", &()).await?;
    rejections
        .retain(|rejection| source.is_none() || source.as_deref() == rejection.source.as_deref());
    rejections.truncate(limit);
    let row = |rejection: &Rejection| {
        let Rejection { at, source, status, reason, detail, peer, path, ids } = rejection;
        let to = source.as_deref().or(path.as_deref()).unwrap_or_default().to_owned();
        let from = peer.map(|peer| peer.to_string()).unwrap_or_default();
        let claimed = ids.first().cloned().unwrap_or_default();
        [at.to_string(), to, from, claimed, format!("{status} {reason}"), detail.clone()]
    };
    output.list(
        &rejections,
        ["AT", "TO", "FROM", "CLAIMED ID", "ANSWER", "WHY"],
        row,
        "no request has been refused since the engine started",
    )
}
