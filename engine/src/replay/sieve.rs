//! Which stored events a replay runs: those in its scope that today's config routes to its handler.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use wildmatch::WildMatch;

use crate::config::{Config, Handler, Source, Subject};
use crate::event::{Delivery, Event, Hold, Request, Seq, State};
use crate::inbox::{self, Inbox, InboxError, Scope};
use crate::verifier::{fan_out, route};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Run,
    /// It is about to run anyway, so the replay leaves it alone.
    Pending,
    /// Retention or an erasure has removed its body.
    Gone,
}

pub struct Sieve<'a> {
    source: &'a Source,
    handler: &'a Arc<Handler>,
    scope: &'a Scope,
    kind: Option<WildMatch>,
}

impl<'a> Sieve<'a> {
    pub fn new(config: &'a Config, handler: &str, scope: &'a Scope) -> Option<Self> {
        let handler = config.handlers.get(handler)?;
        let kind = scope.kind.as_deref().map(WildMatch::new_case_insensitive);
        Some(Self { source: config.sources.get(&handler.source)?, handler, scope, kind })
    }

    pub fn concurrency(&self) -> usize {
        self.handler.concurrency
    }

    /// Judges the first page of a range, and says where the next one starts.
    pub async fn page(
        &self,
        inbox: &Inbox,
        range: Range<Seq>,
    ) -> inbox::Result<(Vec<(Seq, Verdict)>, Seq)> {
        let excerpt = inbox.excerpt(range.clone(), |_, _| false).await?;
        Ok((self.judge(inbox, &excerpt.events).await?, excerpt.next.unwrap_or(range.end)))
    }

    /// Leaves out those that are none of the replay's business.
    pub async fn judge(
        &self,
        inbox: &Inbox,
        events: &[(Seq, Event)],
    ) -> inbox::Result<Vec<(Seq, Verdict)>> {
        let (mut verdicts, mut loaded) = (Vec::new(), None);
        for (seq, event) in events.iter().filter(|(_, event)| self.in_scope(event)) {
            let verdict = match event.delivery(&self.handler.name).map(|delivery| &delivery.state) {
                _ if event.gone.is_some() => Verdict::Gone,
                Some(State::Pending(_)) => Verdict::Pending,
                _ if self.passes_filters(inbox, event, &mut loaded).await? => Verdict::Run,
                _ => continue,
            };
            verdicts.push((*seq, verdict));
        }
        Ok(verdicts)
    }

    fn in_scope(&self, event: &Event) -> bool {
        let Scope { since, until, version, backfill, .. } = self.scope;
        let delivery = event.delivery(&self.handler.name);
        let ran_on = |start: &str| {
            let last = delivery.and_then(|delivery| delivery.attempts.last());
            last.is_some_and(|attempt| attempt.version.to_string().starts_with(start))
        };
        event.source == self.source.name
            && delivery.map_or(*backfill, |delivery| delivery.state != State::Dismissed)
            && !matches!(event.hold, Some(Hold::Quarantined(_)))
            && since.is_none_or(|since| event.received_at >= since)
            && until.is_none_or(|until| event.received_at < until)
            && self.handler.wants(&event.kind)
            && self.kind.as_ref().is_none_or(|kind| kind.matches(&event.kind))
            && version.as_deref().is_none_or(ran_on)
    }

    /// `loaded` keeps the last request, which the events of a batch share.
    async fn passes_filters(
        &self,
        inbox: &Inbox,
        event: &Event,
        loaded: &mut Option<(u64, Request)>,
    ) -> inbox::Result<bool> {
        if event.hold.is_none() && self.handler.filter.is_empty() {
            return Ok(true);
        }
        let id = event.content.request;
        let (_, request) = match loaded {
            Some(last) if last.0 == id => last,
            _ => match inbox.request(id).await {
                Err(InboxError::NoSuchRequest) => return Ok(false),
                request => loaded.insert((id, request?)),
            },
        };
        let headers: Vec<_> =
            request.headers.iter().map(|(name, value)| (name.as_str(), &value[..])).collect();
        let subject = Subject {
            headers: &headers,
            at: &event.content.json,
            body: &request.body,
            derived: &request.derived,
            json: OnceCell::new(),
        };
        // One that was never held has passed the source's own filter and schemas already.
        let route = if event.hold.is_some() { route } else { fan_out };
        let is_ours = |delivery: &Delivery| delivery.handler == self.handler.name;
        Ok(route(self.source, &event.kind, &subject).deliveries.iter().any(is_ours))
    }
}
