//! Writing back what the rules did to a [`Workset`]. Keys, queues and tallies follow from the events.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::load::key_columns;
use super::rows::{bound, column, owner, signed};
use super::search::{handler_bit, state_bit};
use super::session::{Query, Session};
use super::workset::{Draft, Workset};
use crate::event::{Event, Name, Seq, State};
use crate::inbox::encoding::encode;
use crate::inbox::keys::{Key, keys_of};
use crate::inbox::queues::{Place, Queue, is_quarantined, ordering_key, places};
use crate::inbox::{CauseId, HandlerRecord, ReplayState, Result, Standing};

/// The `queue` under which events themselves are tallied.
pub const EVENTS: i16 = -1;

const INSERT_EVENTS: &str = "
    INSERT INTO events SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[], $5::int8[], $6::int2[], $7::bytea[], $8::bytea[])";
/// Each is there, and locked. Unlike an UPDATE, this needs no join to find it.
const UPDATE_EVENTS: &str = "
    INSERT INTO events SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[], $5::int8[], $6::int2[], $7::bytea[], $8::bytea[])
    ON CONFLICT (seq) DO UPDATE SET (received_at, source, ordering_key, handlers, states, kind, record) = (
        excluded.received_at, excluded.source, excluded.ordering_key, excluded.handlers, excluded.states, excluded.kind, excluded.record)";

/// A row of `queues`: a place, and what a claim or a count needs to know without reading the event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub place: Place,
    key: Option<u64>,
    cause: Option<u64>,
    alone: bool,
}

pub fn entries(seq: Seq, event: &Event) -> Vec<Entry> {
    let key = ordering_key(event);
    let deliveries = event.deliveries.iter().flat_map(|delivery| {
        let alone = matches!(&delivery.state, State::Pending(pending) if pending.alone);
        let cause = CauseId::of(delivery).map(|cause| cause.0);
        places(seq, key, delivery).map(move |place| Entry { place, key, cause, alone })
    });
    let quarantine = is_quarantined(event).then(|| Queue::Quarantined.place("", 0, seq));
    deliveries
        .chain(quarantine.map(|place| Entry { place, key, cause: None, alone: false }))
        .collect()
}

#[derive(Default)]
struct Changes<'w> {
    inserted: Vec<(Seq, &'w Event)>,
    updated: Vec<(Seq, &'w Event)>,
    deleted: Vec<Seq>,
    /// Sorted, since two writers that insert the same keys in opposite orders deadlock.
    new_keys: BTreeMap<Key, Seq>,
    old_keys: BTreeSet<Key>,
    new_entries: Vec<Entry>,
    old_entries: Vec<Entry>,
    tallies: BTreeMap<(u64, i16), i64>,
    /// The handlers of the new entries. One that has never been deployed gets its row here.
    owners: BTreeSet<&'w str>,
    woken: HashSet<Name>,
}

impl<'w> Changes<'w> {
    fn note(&mut self, seq: Seq, Draft { was, now }: &'w Draft<Event>) {
        match (was, now) {
            (was, now) if was == now => return,
            (None, Some(event)) => self.inserted.push((seq, event)),
            (Some(_), Some(event)) => self.updated.push((seq, event)),
            (_, None) => self.deleted.push(seq),
        }
        *self.tallies.entry((0, EVENTS)).or_default() +=
            i64::from(now.is_some()) - i64::from(was.is_some());

        // An event that is still stored only ever gains keys.
        let keys =
            |event: &'w Option<Event>| event.iter().flat_map(move |event| keys_of(seq, event));
        if now.is_none() {
            self.old_keys.extend(keys(was));
        } else if was.as_ref().map(|it| it.aliases.len()) != now.as_ref().map(|it| it.aliases.len())
        {
            self.new_keys.extend(
                keys(now).filter(|&key| !keys(was).any(|old| old == key)).map(|key| (key, seq)),
            );
        }

        let [old, new] =
            [was, now].map(|it| it.as_ref().map(|it| entries(seq, it)).unwrap_or_default());
        for (from, unless, into, change) in
            [(&old, &new, &mut self.old_entries, -1), (&new, &old, &mut self.new_entries, 1)]
        {
            for entry in from.iter().filter(|entry| !unless.contains(entry)) {
                *self.tallies.entry((entry.place.0, entry.place.1.into())).or_default() += change;
                into.push(*entry);
            }
        }
        for delivery in now.iter().flat_map(|it| &it.deliveries).filter(|_| old != new) {
            if delivery.is_unfinished() {
                self.owners.insert(&delivery.handler);
            }
            if matches!(delivery.state, State::Pending(_)) {
                self.woken.insert(delivery.handler.clone());
            }
        }
    }
}

impl Session {
    /// Returns the handlers that may have gained work.
    pub async fn save(&mut self, workset: &Workset) -> Result<HashSet<Name>> {
        let mut changes = Changes::default();
        for (&seq, draft) in &workset.events {
            changes.note(seq, draft);
        }
        // Keys go first, so that a writer that loses a race for one has done little else.
        let statements = [
            key_statements(&changes),
            event_statements(&changes),
            queue_statements(&changes),
            other_statements(workset),
        ];
        let requests = workset.requests.values().filter_map(|request| request.packed.as_ref());
        self.allow_time_for(requests.map(|packed| packed.0.len()).sum()).await?;
        for statement in statements.into_iter().flatten() {
            self.fetch(statement).await?;
        }
        Ok(changes.woken)
    }
}

fn key_statements(changes: &Changes) -> Vec<Query<'static>> {
    let mut statements = Vec::new();
    if !changes.old_keys.is_empty() {
        let [high, low, scope] = key_columns(changes.old_keys.iter().copied());
        let sql = "DELETE FROM keys WHERE ctid = ANY (ARRAY(
                       SELECT (SELECT ctid FROM keys WHERE (high, low, scope) = (h, l, s))
                       FROM unnest($1::int8[], $2::int8[], $3::int8[]) AS old (h, l, s)))";
        statements.push(sqlx::query(sql).bind(high).bind(low).bind(scope));
    }
    if !changes.new_keys.is_empty() {
        let [high, low, scope] = key_columns(changes.new_keys.keys().copied());
        let query = sqlx::query(
            "INSERT INTO keys SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[])",
        );
        statements.push(
            query.bind(high).bind(low).bind(scope).bind(signed(changes.new_keys.values().copied())),
        );
    }
    statements
}

fn event_statements(changes: &Changes) -> Vec<Query<'static>> {
    let mut statements = Vec::new();
    for (sql, rows) in [(INSERT_EVENTS, &changes.inserted), (UPDATE_EVENTS, &changes.updated)] {
        let events = || rows.iter().map(|row| row.1);
        let handlers = |event: &Event| {
            event.deliveries.iter().fold(0, |bits, it| bits | handler_bit(&it.handler))
        };
        let states = |event: &Event| {
            let each = event.deliveries.iter().map(Standing::of_delivery);
            each.fold(state_bit(Standing::of(event)), |bits, standing| bits | state_bit(standing))
        };
        statements.extend((!rows.is_empty()).then(|| {
            (sqlx::query(sql).bind(signed(rows.iter().map(|row| row.0))))
                .bind(signed(events().map(|event| event.received_at.millis())))
                .bind(column(events().map(|event| owner(&event.source))))
                .bind(column(events().map(|event| ordering_key(event).map(u64::cast_signed))))
                .bind(column(events().map(handlers)))
                .bind(column(events().map(states)))
                .bind(column(events().map(|event| event.kind.to_lowercase().into_bytes())))
                .bind(column(events().map(encode)))
        }));
    }
    let deleted = || {
        sqlx::query("DELETE FROM events WHERE seq = ANY ($1)").bind(signed(changes.deleted.clone()))
    };
    statements.extend((!changes.deleted.is_empty()).then(deleted));
    statements
}

/// Binds their owners, queues, ranks and numbers.
pub fn with_places(sql: &'static str, entries: &[Entry]) -> Query<'static> {
    (sqlx::query(sql).bind(signed(entries.iter().map(|it| it.place.0))))
        .bind(column(entries.iter().map(|it| i16::from(it.place.1))))
        .bind(signed(entries.iter().map(|it| it.place.2)))
        .bind(signed(entries.iter().map(|it| it.place.3)))
}

fn queue_statements(changes: &Changes) -> Vec<Query<'static>> {
    let (mut statements, new) = (Vec::new(), &changes.new_entries);
    if !changes.old_entries.is_empty() {
        let sql = "DELETE FROM queues WHERE ctid = ANY (ARRAY(
                       SELECT (SELECT ctid FROM queues WHERE (owner, queue, rank, seq) = (o, q, r, s))
                       FROM unnest($1::int8[], $2::int2[], $3::int8[], $4::int8[]) AS old (o, q, r, s)))";
        statements.push(with_places(sql, &changes.old_entries));
    }
    let tallies = || changes.tallies.iter().filter(|(_, change)| **change != 0);
    if !new.is_empty() || tallies().next().is_some() {
        let sql = "
            WITH tallied AS (INSERT INTO tallies (owner, queue, change) SELECT * FROM unnest($8::int8[], $9::int2[], $10::int8[])),
            named AS (
                INSERT INTO handlers (owner, name, record) SELECT o, n, $13 FROM unnest($11::int8[], $12::text[]) AS new (o, n)
                WHERE NOT EXISTS (SELECT FROM handlers WHERE owner = o) ON CONFLICT DO NOTHING)
            INSERT INTO queues (owner, queue, rank, seq, ordering_key, cause, alone)
            SELECT * FROM unnest($1::int8[], $2::int2[], $3::int8[], $4::int8[], $5::int8[], $6::int8[], $7::bool[])";
        statements.push(
            (with_places(sql, new).bind(column(new.iter().map(|it| it.key.map(u64::cast_signed)))))
                .bind(column(new.iter().map(|it| it.cause.map(u64::cast_signed))))
                .bind(column(new.iter().map(|it| it.alone)))
                .bind(signed(tallies().map(|(key, _)| key.0)))
                .bind(column(tallies().map(|(key, _)| key.1)))
                .bind(column(tallies().map(|(_, &change)| change)))
                .bind(column(changes.owners.iter().map(|name| owner(name))))
                .bind(column(changes.owners.iter().copied()))
                .bind(encode(&HandlerRecord::default())),
        );
    }
    statements
}

fn other_statements(workset: &Workset) -> Vec<Query<'static>> {
    let mut statements = Vec::new();
    if !workset.removed_requests.is_empty() {
        let query = sqlx::query("DELETE FROM requests WHERE id = ANY ($1)");
        statements.push(query.bind(signed(workset.removed_requests.clone())));
    }
    let requests: BTreeMap<_, _> =
        workset.requests.iter().filter(|(_, request)| request.changed).collect();
    if !requests.is_empty() {
        // An array of arrays must be square, so each list travels as text.
        let sql = "INSERT INTO requests SELECT id, holders::int8[], packed
                   FROM unnest($1::int8[], $2::text[], $3::bytea[]) AS new (id, holders, packed)";
        let list =
            |seqs: &[Seq]| format!("{{{}}}", column(seqs.iter().map(Seq::to_string)).join(","));
        statements.push(
            (sqlx::query(sql).bind(signed(requests.keys().map(|&&id| id))))
                .bind(column(requests.values().map(|request| list(&request.holders))))
                .bind(column(
                    requests.values().filter_map(|it| it.packed.as_ref()).map(|it| &it.0[..]),
                )),
        );
    }
    if let Some((name, Draft { was, now: Some(record) })) = &workset.handler
        && was.as_ref() != Some(record)
    {
        let query = sqlx::query("UPDATE handlers SET record = $2 WHERE owner = $1");
        statements.push(query.bind(owner(name)).bind(encode(record)));
    }
    for ((handler, id), Draft { now, .. }) in
        workset.replays.iter().filter(|(_, it)| it.was != it.now)
    {
        let keyed = |sql: &'static str| sqlx::query(sql).bind(owner(handler)).bind(i64::from(*id));
        statements.push(match now {
            None => keyed("DELETE FROM replays WHERE owner = $1 AND id = $2"),
            Some(replay) => keyed("INSERT INTO replays VALUES ($1, $2, $3, $4) ON CONFLICT (owner, id) DO UPDATE SET running = $3, record = $4")
                .bind(replay.state == ReplayState::Running)
                .bind(encode(replay)),
        });
    }
    if let Some(until) = workset.forgotten_until {
        let query = sqlx::query("UPDATE head SET forgotten_until = greatest(forgotten_until, $1)");
        statements.push(query.bind(bound(until.millis())));
    }
    statements
}
