//! A test: events in order in one transaction, and then in other orders or with repeats.

use std::collections::BTreeSet;

use super::compare::{Subject, compare};
use super::{Case, Check, Finding, Line, Reporter, Run, Verdict};
use crate::config::Handler;
use crate::event::Moment;
use crate::runner::{Change, Program, Stage, Take};

/// Every other order of four events.
const MOST_ORDERS: usize = 23;

#[derive(Debug, Clone, Copy)]
pub struct Checks {
    pub shuffle: bool,
    pub duplicate: bool,
}

pub async fn test(
    handler: &Handler,
    program: &Program,
    cases: &[Case],
    checks: Checks,
    reporter: &Reporter,
) -> anyhow::Result<()> {
    let stage = Stage::open(handler.database.clone()).await?;
    let mut test = Test { stage, program, attempts: handler.retry.attempts, cases };
    let given: Vec<usize> = (0..cases.len()).collect();
    let turn =
        |&case: &usize| Turn { case, attempt: 1, received_at: cases[case].event.received_at };
    let (runs, rows) = test.play(given.iter().map(turn).collect()).await?;
    for run in runs {
        reporter.say(Line::Ran(run)).await;
    }
    if checks.shuffle {
        let finding = test.check(Check::Shuffle, &given, &rows, other_orders(&given)).await?;
        reporter.say(Line::Checked(finding)).await;
    }
    if checks.duplicate {
        let finding = test.check(Check::Duplicate, &given, &rows, with_repeats(&given)).await?;
        reporter.say(Line::Checked(finding)).await;
    }
    test.stage.close().await;
    Ok(())
}

struct Test<'a> {
    stage: Stage,
    program: &'a Program,
    attempts: u32,
    cases: &'a [Case],
}

/// An event's turn to run.
#[derive(Clone, Copy)]
struct Turn {
    case: usize,
    attempt: u32,
    received_at: Moment,
}

impl Test<'_> {
    /// Returns each attempt, and the final rows. As in the engine, an event that fails is retried,
    /// but only while others have been done since, which is all that could help it here.
    async fn play(&mut self, turns: Vec<Turn>) -> anyhow::Result<(Vec<Run>, Vec<Change>)> {
        let (cases, handler, attempts) = (self.cases, &self.program.handler, self.attempts);
        let scene = async |take: &mut Take<'_>| {
            let (mut runs, mut due): (Vec<Run>, _) = (Vec::new(), turns.clone());
            // Each retry, and which run it follows.
            let mut waiting = Vec::new();
            while !due.is_empty() {
                for turn in due.drain(..) {
                    let run =
                        cases[turn.case].run(take, handler, turn.attempt, turn.received_at).await?;
                    if run.outcome == Verdict::Failed && turn.attempt < attempts {
                        waiting.push((Turn { attempt: turn.attempt + 1, ..turn }, runs.len()));
                    }
                    runs.push(run);
                }
                let last_done = runs.iter().rposition(|run| run.outcome == Verdict::Done);
                for (retry, after) in waiting.extract_if(.., |(_, after)| Some(*after) < last_done)
                {
                    runs[after].retried = true;
                    due.push(retry);
                }
            }
            Ok((runs, take.net()))
        };
        self.stage.take(self.program, scene).await
    }

    /// The final rows if the events arrived now, in this order. A guard on their time of arrival
    /// would pass if they kept their own.
    async fn rows_after(&mut self, order: &[usize]) -> anyhow::Result<Vec<Change>> {
        let times = (Moment::now().millis()..).map(Moment::from_millis);
        let turn = |(&case, received_at)| Turn { case, attempt: 1, received_at };
        Ok(self.play(order.iter().zip(times).map(turn).collect()).await?.1)
    }

    async fn check(
        &mut self,
        check: Check,
        given: &[usize],
        rows: &[Change],
        orders: Vec<Vec<usize>>,
    ) -> anyhow::Result<Finding> {
        let (mut expected, mut ignored, mut tried) = (vec![rows.to_vec()], BTreeSet::new(), 0);
        let (mut differences, mut names) = (Vec::new(), Vec::new());
        for order in orders {
            tried += 1;
            let mut found = vec![self.rows_after(&order).await?];
            let mut compared = compare(&expected, &found, Subject::FinalRows);
            if !compared.differences.is_empty() {
                expected.push(self.rows_after(given).await?);
                found.push(self.rows_after(&order).await?);
                compared = compare(&expected, &found, Subject::FinalRows);
            }
            ignored.extend(compared.ignored);
            differences = compared.differences;
            if !differences.is_empty() {
                names = order.iter().map(|&case| self.cases[case].name()).collect();
                break;
            }
        }
        let ignored = ignored.into_iter().collect();
        Ok(Finding { check, ok: differences.is_empty(), tried, order: names, differences, ignored })
    }
}

/// The reverse, which swaps every pair, and then others. They are the same on every run.
fn other_orders(given: &[usize]) -> Vec<Vec<usize>> {
    let possible = (1..=given.len().min(5)).product::<usize>() - 1;
    let (mut random, mut orders) = (fastrand::Rng::with_seed(1), Vec::new());
    let mut order: Vec<_> = given.iter().rev().copied().collect();
    while orders.len() < possible.min(MOST_ORDERS) {
        if order != given && !orders.contains(&order) {
            orders.push(order.clone());
        }
        random.shuffle(&mut order);
    }
    orders
}

/// Each event again at once, and each again after all the later ones.
fn with_repeats(given: &[usize]) -> Vec<Vec<usize>> {
    let at_once = given.iter().flat_map(|&case| [case, case]).collect();
    let late = given.iter().chain(given.iter().rev()).copied().collect();
    let mut orders = vec![at_once, late];
    orders.dedup();
    orders
}
