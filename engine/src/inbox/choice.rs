//! Which of a handler's deliveries run next.
//!
//! One with an ordering key runs only while no lease holds that key, and after every earlier one that
//! holds the key up. A batch runs in the order of arrival, so several of one key can share it.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use super::lease::Held;
use super::queues::{Place, Queue};
use super::{Ask, Replay, Result};
use crate::event::{Moment, Seq};

/// How many loners to look past for deliveries that can share a batch.
const MOST_LONERS_PASSED: usize = 4_096;
/// Once this many wait for their keys, they move to [`Queue::Behind`], where a claim passes all those
/// of one key in a step.
pub const MOST_IN_THE_WAY: usize = if cfg!(test) { 8 } else { 1_024 };
/// A replay's batches are short, since live events may come to wait for their keys and rows.
const MOST_REPLAYED: usize = 256;

/// One snapshot of an inbox's queues.
pub trait Queues {
    /// What comes with a delivery that is chosen.
    type Event;

    fn places(&self, range: RangeInclusive<Place>) -> Result<impl Iterator<Item = Result<Place>>>;
    /// A delivery that stands in a queue. `None` leaves it for a later claim.
    fn waiting(&self, handler: &str, seq: Seq) -> Result<Option<Waiting<Self::Event>>>;
    fn running_replay(&self, handler: &str) -> Result<Option<Replay>>;
    /// An event that a replay has made due. `None` if it can no longer run.
    fn replayed(&self, seq: Seq) -> Result<Option<Waiting<Self::Event>>>;
}

pub struct Waiting<E> {
    pub seq: Seq,
    pub key: Option<u64>,
    pub alone: bool,
    pub event: E,
}

pub struct Choice<E> {
    /// In the order of arrival.
    pub chosen: Vec<Waiting<E>>,
    pub next_due: Option<Moment>,
    /// The replay that they all belong to.
    pub replay: Option<u32>,
    pub in_the_way: Vec<Seq>,
}

impl<E> Default for Choice<E> {
    fn default() -> Self {
        Self { chosen: Vec::new(), next_due: None, replay: None, in_the_way: Vec::new() }
    }
}

pub fn choose<Q: Queues>(
    queues: &Q,
    handler: &str,
    held: &Held,
    ask: Ask,
) -> Result<Choice<Q::Event>> {
    let mut chooser = Chooser::new(queues, handler, held, ask)?;
    // Timers leave half the batch to arrivals, so that mass retries do not hold up live events.
    let share = if ask.timers_first { ask.count.div_ceil(2) } else { ask.count / 2 };
    chooser.take_timers(share)?;
    chooser.take_behind()?;
    chooser.take_arrivals()?;
    if chooser.timers_left {
        chooser.take_timers(ask.count)?;
    }
    if ask.replay {
        chooser.take_replayed()?;
    }
    chooser.finish()
}

struct Chooser<'a, Q: Queues> {
    queues: &'a Q,
    handler: &'a str,
    held: &'a Held,
    ask: Ask,
    /// The queues whose deliveries hold up their keys. Empty ones are left out, which is usually all.
    holders: Vec<Queue>,
    /// Chosen or passed.
    seen: HashSet<Seq>,
    /// For each key, the latest that is chosen.
    latest: HashMap<u64, Seq>,
    /// For each key, the earliest that must wait.
    earliest_passed: HashMap<u64, Seq>,
    loners_passed: usize,
    timers_left: bool,
    choice: Choice<Q::Event>,
}

impl<'a, Q: Queues> Chooser<'a, Q> {
    fn new(queues: &'a Q, handler: &'a str, held: &'a Held, ask: Ask) -> Result<Self> {
        let mut holders = Vec::new();
        let strictly = ask.strict_order.then_some(Queue::Retrying);
        for queue in [Queue::Behind, Queue::Interrupted].into_iter().chain(strictly) {
            if queues.places(queue.from(handler, 0, 0))?.next().is_some() {
                holders.push(queue);
            }
        }
        let (seen, latest, earliest_passed, choice) = Default::default();
        Ok(Self {
            queues,
            handler,
            held,
            ask,
            holders,
            seen,
            latest,
            earliest_passed,
            loners_passed: 0,
            timers_left: false,
            choice,
        })
    }

    fn take_timers(&mut self, share: usize) -> Result<()> {
        self.timers_left = false;
        for entry in self.queues.places(Queue::Timers.from(self.handler, 0, 0))? {
            let (_, _, due, seq) = entry?;
            let due = Moment::from_millis(due);
            if due > self.ask.now {
                self.look_again(due);
                break;
            }
            if !self.is_free(seq) {
                continue;
            }
            if self.choice.chosen.len() >= share || self.is_full() {
                self.timers_left = true;
                break;
            }
            self.offer_queued(seq)?;
            if self.loners_passed >= MOST_LONERS_PASSED {
                break;
            }
        }
        Ok(())
    }

    fn take_behind(&mut self) -> Result<()> {
        let mut from = self.holders.contains(&Queue::Behind).then_some((0, 0));
        while let Some((key, seq)) = from {
            let mut places = self.queues.places(Queue::Behind.from(self.handler, key, seq))?;
            let Some(entry) = places.next() else { break };
            let (_, _, key, seq) = entry?;
            if self.must_stop() {
                break;
            }
            let free = self.is_free(seq) && self.may_run(key, seq)?;
            let waiting = if free { self.queues.waiting(self.handler, seq)? } else { None };
            let taken = waiting.map_or(Ok(false), |waiting| self.offer(waiting))?;
            from = if taken { Some((key, seq + 1)) } else { key.checked_add(1).zip(Some(0)) };
        }
        Ok(())
    }

    fn take_arrivals(&mut self) -> Result<()> {
        for entry in self.queues.places(Queue::Arrivals.from(self.handler, 0, 0))? {
            let (.., seq) = entry?;
            if self.is_free(seq) {
                if self.must_stop() {
                    break;
                }
                self.offer_queued(seq)?;
            }
        }
        Ok(())
    }

    /// A replay gets only the batches that nothing else wants.
    fn take_replayed(&mut self) -> Result<()> {
        let Some(replay) = self.queues.running_replay(self.handler)? else { return Ok(()) };
        let wanted_by_others = !self.choice.chosen.is_empty();
        self.ask.count = self.ask.count.min(MOST_REPLAYED);
        for &seq in &replay.due {
            if !self.is_free(seq) {
                continue;
            }
            if wanted_by_others || self.choice.chosen.len() == self.ask.count {
                self.look_again(self.ask.now);
                break;
            }
            if let Some(waiting) = self.queues.replayed(seq)?
                && self.offer(waiting)?
            {
                self.choice.replay = Some(replay.id);
            }
        }
        Ok(())
    }

    fn offer_queued(&mut self, seq: Seq) -> Result<()> {
        let Some(waiting) = self.queues.waiting(self.handler, seq)? else { return Ok(()) };
        let keyed = waiting.key.is_some();
        if !self.offer(waiting)? && keyed {
            self.choice.in_the_way.push(seq);
        }
        Ok(())
    }

    /// Takes it if it can run now. Whatever keeps it from running wakes the handler when it ends.
    fn offer(&mut self, it: Waiting<Q::Event>) -> Result<bool> {
        self.seen.insert(it.seq);
        let mut taken = it.key.map_or(Ok(true), |key| self.may_run(key, it.seq))?;
        if taken && it.alone {
            taken = self.ask.loner && self.choice.chosen.is_empty();
            self.loners_passed += usize::from(!taken);
            if taken {
                self.ask.count = 1;
            } else if self.ask.loner {
                self.look_again(self.ask.now);
            }
        }
        if let Some(key) = it.key {
            if taken {
                self.latest.entry(key).and_modify(|seq| *seq = it.seq.max(*seq)).or_insert(it.seq);
            } else {
                let earliest = self.earliest_passed.entry(key).or_insert(it.seq);
                *earliest = it.seq.min(*earliest);
            }
        }
        self.choice.chosen.extend(taken.then_some(it));
        Ok(taken)
    }

    fn may_run(&self, key: u64, seq: Seq) -> Result<bool> {
        if self.held.has_key(key)
            || self.earliest_passed.get(&key).is_some_and(|&first| first < seq)
        {
            return Ok(false);
        }
        // Nothing before the latest chosen is in the way, or it would not have been chosen.
        let from = self.latest.get(&key).map_or(0, |latest| latest + 1).min(seq);
        for queue in &self.holders {
            let mut places = self.queues.places(queue.from(self.handler, key, from))?;
            if places
                .next()
                .transpose()?
                .is_some_and(|first| first < queue.place(self.handler, key, seq))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_free(&self, seq: Seq) -> bool {
        !self.held.has(seq) && !self.seen.contains(&seq)
    }

    fn is_full(&self) -> bool {
        self.choice.chosen.len() >= self.ask.count
            || self.choice.in_the_way.len() >= MOST_IN_THE_WAY
    }

    /// For when there is more to look at.
    fn must_stop(&mut self) -> bool {
        if self.is_full() {
            self.look_again(self.ask.now);
        }
        self.is_full()
    }

    fn look_again(&mut self, at: Moment) {
        self.choice.next_due = Some(self.choice.next_due.map_or(at, |due| due.min(at)));
    }

    fn finish(mut self) -> Result<Choice<Q::Event>> {
        if self.timers_left {
            self.look_again(self.ask.now);
        }
        if self.choice.in_the_way.len() < MOST_IN_THE_WAY {
            self.choice.in_the_way.clear();
        }
        // Those that they wait for move too, or one whose run came to nothing would be overtaken.
        let last = self.choice.in_the_way.iter().copied().max().unwrap_or(0);
        for entry in self.queues.places(Queue::Arrivals.from(self.handler, 0, 0))? {
            let (.., seq) = entry?;
            if seq >= last {
                break;
            }
            let key = self.queues.waiting(self.handler, seq)?.and_then(|waiting| waiting.key);
            let first_passed = key.and_then(|key| self.earliest_passed.get(&key));
            self.choice.in_the_way.extend(first_passed.filter(|&&first| seq < first).map(|_| seq));
        }
        self.choice.chosen.sort_unstable_by_key(|it| it.seq);
        Ok(self.choice)
    }
}

/// Whether an earlier delivery with its ordering key is running, or keeps a delivery waiting.
pub fn waits_for_key(
    queues: &impl Queues,
    handler: &str,
    held: &Held,
    (seq, key): (Seq, u64),
    strict_order: bool,
) -> Result<bool> {
    let ask = Ask { strict_order, ..Ask::default() };
    Ok(!held.has(seq) && !Chooser::new(queues, handler, held, ask)?.may_run(key, seq)?)
}
