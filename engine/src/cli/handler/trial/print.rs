//! A trial's report, for people. `--json` has every row and value whole.

use std::collections::BTreeSet;

use anyhow::ensure;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;

use super::rows::{self, Sides};
use crate::cli::output::{Output, count, style, word};
use crate::trial::{Check, Finding, Line, Rehearsed, Run};

/// Differing events that are shown in full.
const MOST_SHOWN: u64 = 20;
const MOST_NAMED: usize = 12;

/// Of a test.
pub struct Results {
    output: Output,
    passed: u64,
    failed: u64,
    findings: u64,
}

impl Results {
    pub fn new(output: Output) -> Self {
        Self { output, passed: 0, failed: 0, findings: 0 }
    }

    pub fn warn(&self, warning: &str) -> anyhow::Result<()> {
        self.output.note(format!("note: {warning}"))
    }

    pub fn add(&mut self, line: Line) -> anyhow::Result<()> {
        match line {
            Line::Ran(run) => {
                self.passed += u64::from(run.outcome.passes());
                self.failed += u64::from(!run.outcome.passes() && !run.retried);
                self.print_run(&run)
            }
            Line::Checked(finding) => {
                self.findings += u64::from(!finding.ok);
                self.print_finding(&finding)
            }
            _ => Ok(()),
        }
    }

    pub fn conclude(self) -> anyhow::Result<()> {
        let Self { output, passed, failed, findings } = self;
        output.note("")?;
        output.note(format!("{passed} passed, {failed} failed. Nothing was committed."))?;
        ensure!(failed == 0, "{} did not get through", count(failed, "event", "events"));
        ensure!(findings == 0, "the final rows depend on how the events arrive");
        Ok(())
    }

    fn print_run(&self, run: &Run) -> anyhow::Result<()> {
        let file = run.file.as_ref().map(|file| format!("  ({file})")).unwrap_or_default();
        let attempt =
            if run.attempt > 1 { format!(", attempt {}", run.attempt) } else { String::new() };
        let heading = format!("{:<8} {} {}{attempt}{file}", word(run.outcome), run.kind, run.id);
        self.output.say_in(verdict(run.outcome.passes()), run, heading)?;
        let mut lines: Vec<_> = run.printed.iter().map(|line| format!("printed: {line}")).collect();
        lines.extend(run.reason.iter().flat_map(|reason| reason.lines()).map(str::to_owned));
        lines.extend(run.retried.then(|| "it is retried after the others".to_owned()));
        lines.extend(rows::changes(&[&run.changes[..], &run.no_effect].concat()));
        if run.reason.is_none() && run.changes.is_empty() && run.no_effect.is_empty() {
            lines.push("no rows change".to_owned());
        }
        indent(self.output, lines)
    }

    fn print_finding(&self, finding: &Finding) -> anyhow::Result<()> {
        let others = count(finding.tried, "other order", "other orders");
        let (heading, sides) = match (finding.check, finding.ok) {
            (Check::Shuffle, true) if finding.tried == 0 => {
                ("shuffle: one event has no other order".into(), None)
            }
            (Check::Shuffle, true) => {
                (format!("shuffle: the final rows are the same in {others}"), None)
            }
            (Check::Duplicate, true) => {
                ("duplicate: repeats leave the final rows the same".into(), None)
            }
            (Check::Shuffle, false) => (
                "shuffle: the final rows depend on the order".into(),
                Some(["as given", "shuffled"]),
            ),
            (Check::Duplicate, false) => (
                "duplicate: a repeat changes the final rows, so a replay would".into(),
                Some(["once", "repeated"]),
            ),
        };
        self.output.note("")?;
        self.output.say_in(verdict(finding.ok), finding, heading)?;
        let mut lines = Vec::new();
        if let Some(sides) = sides {
            let more = if finding.order.len() > MOST_NAMED { ", …" } else { "" };
            let named = &finding.order[..finding.order.len().min(MOST_NAMED)];
            lines.push(format!("in the order {}{more}", named.join(", ")));
            lines.extend(rows::differences(&finding.differences, sides));
        }
        lines.extend(ignored(&finding.ignored));
        indent(self.output, lines)
    }
}

pub struct Rehearsal {
    output: Output,
    bar: ProgressBar,
    summary: Summary,
    ignored: BTreeSet<String>,
}

#[derive(Default, Clone, Copy, Serialize)]
struct Summary {
    same: u64,
    different: u64,
    /// Only the live version gets them through.
    broken: u64,
    /// Only the candidate does.
    mended: u64,
    /// Neither does, since both stop at a row that exists.
    cut_short: u64,
    /// Neither does, for another reason.
    failing: u64,
}

impl Rehearsal {
    const SIDES: Sides = ["live", "candidate"];

    pub fn new(output: Output) -> Self {
        let (summary, ignored) = Default::default();
        Self { output, bar: ProgressBar::hidden(), summary, ignored }
    }

    pub fn add(&mut self, line: Line) -> anyhow::Result<()> {
        match line {
            Line::Rehearsing { events, live, candidate } => {
                let all = count(events, "event", "events");
                self.output.note(format!(
                    "{all}, through the live version {live} and the candidate {candidate}"
                ))?;
                self.bar = self.output.progress("rehearsing", events);
            }
            Line::Rehearsed(event) => {
                let summary = &mut self.summary;
                let passes = (event.live.outcome.passes(), event.candidate.outcome.passes());
                *(if event.same { &mut summary.same } else { &mut summary.different }) += 1;
                summary.cut_short += u64::from(event.cut_short);
                summary.broken += u64::from(passes == (true, false));
                summary.mended += u64::from(passes == (false, true));
                summary.failing += u64::from(passes == (false, false) && !event.cut_short);
                self.ignored.extend(event.ignored.iter().cloned());
                self.bar.inc(1);
                // What a deploy would break is never left out.
                if self.output.json
                    || !event.same && summary.different <= MOST_SHOWN
                    || passes == (true, false) && summary.broken <= MOST_SHOWN
                {
                    self.bar.suspend(|| self.print(&event))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn conclude(self) -> anyhow::Result<()> {
        let Self { output, bar, summary, .. } = self;
        let Summary { same, different, broken, mended, cut_short, failing } = summary;
        bar.finish_and_clear();
        output.note("")?;
        output.say(
            &json!({ "summary": summary }),
            format!("{same} the same, {different} different. Nothing was committed."),
        )?;
        let notes = [
            (different > MOST_SHOWN).then(|| "`--json` has all the differences".to_owned()),
            (mended > 0).then(|| format!("{mended} would get through only with the candidate")),
            (failing > 0).then(|| format!("{failing} failed in both versions; `hookmoor handler test --event ID` shows why")),
            (cut_short > 0).then(|| {
                format!("{cut_short} stopped in both versions at a row that exists, and were compared up to there")
            }),
            ignored(&self.ignored.into_iter().collect::<Vec<_>>()),
        ];
        indent(output, notes.into_iter().flatten())?;
        ensure!(
            broken == 0,
            "the candidate fails {} that the live version handles",
            count(broken, "event", "events")
        );
        Ok(())
    }

    fn print(&self, event: &Rehearsed) -> anyhow::Result<()> {
        self.output.note("")?;
        self.output.say(event, format!("{} {}", event.live.kind, event.id))?;
        let mut lines = Vec::new();
        if event.live.outcome != event.candidate.outcome {
            for (side, run) in Self::SIDES.into_iter().zip([&event.live, &event.candidate]) {
                let reason = run.reason.as_deref().and_then(|reason| reason.lines().next());
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                lines.push(rows::labelled(side, &format!("{}{reason}", word(run.outcome))));
            }
        }
        lines.extend(rows::differences(&event.differences, Self::SIDES));
        indent(self.output, lines)
    }
}

fn verdict(passed: bool) -> anstyle::Style {
    if passed { style::GOOD } else { style::BAD }
}

fn ignored(columns: &[String]) -> Option<String> {
    (!columns.is_empty())
        .then(|| format!("not compared, since they differ on every run: {}", columns.join(", ")))
}

fn indent(output: Output, lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    lines.into_iter().try_for_each(|line| output.note(format!("    {line}")))
}
