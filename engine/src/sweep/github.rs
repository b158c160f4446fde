//! GitHub's hook deliveries: a list of attempts, newest first, and a call for each one's payload.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, ensure};
use reqwest::header::LINK;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{Answer, Api, query_of};
use super::haul::Haul;
use crate::event::Moment;

const ACCEPT: &[(&str, &str)] = &[("accept", "application/vnd.github+json")];
/// They describe bytes that the API does not return.
const STALE_HEADERS: [&str; 4] =
    ["content-type", "content-length", "x-hub-signature", "x-hub-signature-256"];

#[derive(Deserialize)]
struct Attempt {
    id: u64,
    /// The same for all attempts at one event.
    guid: String,
    delivered_at: Moment,
    event: String,
}

#[derive(Deserialize)]
struct Delivery {
    request: Sent,
}

#[derive(Deserialize)]
struct Sent {
    headers: Option<BTreeMap<String, serde_json::Value>>,
    payload: Option<Box<RawValue>>,
}

pub async fn list(api: &Api<'_>, hook: &str, haul: &mut Haul<'_>) -> anyhow::Result<()> {
    let (path, mut missing) = (format!("{hook}/deliveries"), Vec::new());
    let listed = find_missing(api, &path, haul, &mut missing).await;
    for attempt in missing.into_iter().rev() {
        let answer = api.get(&format!("{path}/{}", attempt.id), "", ACCEPT).await?;
        let delivery: Option<Delivery> = answer.map(|answer| answer.json()).transpose()?;
        let Some(Sent { headers, payload: Some(payload) }) = delivery.map(|it| it.request) else {
            haul.count(|report| report.unavailable += 1);
            continue;
        };
        let mut headers: BTreeMap<_, _> = (headers.into_iter().flatten())
            .filter_map(|(name, value)| Some((name.to_lowercase(), value.as_str()?.to_owned())))
            .filter(|(name, _)| !STALE_HEADERS.contains(&name.as_str()))
            .collect();
        headers.insert("x-github-delivery".into(), attempt.guid);
        headers.insert("x-github-event".into(), attempt.event);
        haul.offer(headers.into_iter().collect(), payload.get()).await?;
        haul.store().await?;
    }
    listed
}

async fn find_missing(
    api: &Api<'_>,
    path: &str,
    haul: &mut Haul<'_>,
    missing: &mut Vec<Attempt>,
) -> anyhow::Result<()> {
    let (from, until) = (haul.report.from, haul.report.until);
    let (mut asked, mut seen) = (HashSet::new(), HashSet::new());
    let mut next = Some("per_page=100".to_owned());
    while let Some(query) = next {
        let answer = api.get(path, &query, ACCEPT).await?.context(
            "GitHub has no such hook, or the credential may not read it; check `hook`, and that it has read access to webhooks",
        )?;
        ensure!(asked.insert(query), "GitHub's pages lead in a circle");
        let attempts: Vec<Attempt> = answer.json()?;
        let is_last = attempts.last().is_some_and(|oldest| oldest.delivered_at < from);
        next = next_page(&answer).filter(|_| !is_last);
        for attempt in attempts {
            if !(from..=until).contains(&attempt.delivered_at) || !seen.insert(attempt.guid.clone())
            {
                continue;
            }
            if haul.has(&attempt.guid).await? {
                haul.count(|report| report.known += 1);
            } else {
                missing.push(attempt);
            }
        }
    }
    Ok(())
}

fn next_page(answer: &Answer) -> Option<String> {
    let headers = answer.headers.get_all(LINK).iter().filter_map(|header| header.to_str().ok());
    let mut links =
        headers.flat_map(|header| header.split('<')).filter_map(|it| it.split_once('>'));
    let (url, _) = links.find(|(_, rest)| rest.replace('"', "").contains("rel=next"))?;
    Some(query_of(url))
}
