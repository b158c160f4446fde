//! A rehearsal: each stored event through the live module and a candidate, a transaction for each run.

use std::sync::Arc;

use super::compare::{Comparison, Subject, compare};
use super::{Case, Line, Rehearsed, Reporter, Run};
use crate::config::Handler;
use crate::event::Event;
use crate::inbox::Inbox;
use crate::runner::{Program, Stage, Take};

pub async fn rehearse(
    handler: &Handler,
    [live, candidate]: [&Program; 2],
    events: Vec<Event>,
    inbox: &Inbox,
    reporter: &Reporter,
) -> anyhow::Result<()> {
    let mut stage = Stage::open(handler.database.clone()).await?;
    let opening = Line::Rehearsing {
        events: events.len() as u64,
        live: live.module.version.to_string(),
        candidate: candidate.module.version.to_string(),
    };
    reporter.say(opening).await;
    for event in events {
        let request = Arc::new(inbox.request(event.content.request).await?);
        let case = Case { event, request, file: None };
        let mut run = async |program: &Program| {
            let scene = async |take: &mut Take<'_>| {
                case.run(take, &handler.name, 1, case.event.received_at).await
            };
            stage.take(program, scene).await
        };
        let mut runs = [vec![run(live).await?], vec![run(candidate).await?]];
        let mut compared = compare_writes(&runs);
        if !compared.differences.is_empty() {
            runs[0].push(run(live).await?);
            runs[1].push(run(candidate).await?);
            compared = compare_writes(&runs);
        }
        let [live, candidate] = runs.map(|mut runs| runs.swap_remove(0));
        let rehearsed = Rehearsed {
            id: case.event.id,
            same: live.outcome == candidate.outcome && compared.differences.is_empty(),
            cut_short: live.met_a_row && candidate.met_a_row,
            live,
            candidate,
            differences: compared.differences,
            ignored: compared.ignored.into_iter().collect(),
        };
        reporter.say(Line::Rehearsed(Box::new(rehearsed))).await;
    }
    stage.close().await;
    Ok(())
}

fn compare_writes(runs: &[Vec<Run>; 2]) -> Comparison {
    let writes = |run: &Run| [&run.changes[..], &run.no_effect].concat();
    let [live, candidate] = runs.each_ref().map(|runs| runs.iter().map(writes).collect::<Vec<_>>());
    compare(&live, &candidate, Subject::Writes)
}
