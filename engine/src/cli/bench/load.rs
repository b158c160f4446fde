//! Many senders at once, timed from the first request to the last row.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use futures_util::future::try_join_all;

use super::figures::{Figures, Waits};
use super::{Rig, STALL};

pub async fn measure(rig: &Rig<'_>) -> anyhow::Result<Figures> {
    let (events, connections) = (rig.args.events(), rig.args.connections.get());
    let (mut table, added) = (rig.table().await?, rig.args.rows.unwrap_or(events));
    let mut rows = table.count().await?;
    let wanted = rows + i64::from(added);

    let (started, sent) = (Instant::now(), Cell::new(0));
    let senders = (0..connections).map(|_| keep_sending(rig, started, &sent));
    let acks = Waits::new(try_join_all(senders).await?.concat());
    let (sending, mut grew) = (started.elapsed(), Instant::now());
    let applied = loop {
        let (asked, found) = (Instant::now(), table.count().await?);
        ensure!(found <= wanted || added == 0, "there are more rows than events");
        if found >= wanted {
            break asked - started;
        } else if found > rows {
            (rows, grew) = (found, asked);
        } else if grew.elapsed() > STALL {
            bail!("{} acknowledged events never became rows", wanted - found);
        }
        // Counting must not take much of the CPU that is being measured.
        tokio::time::sleep(3 * asked.elapsed()).await;
    };

    let per_second = |count, time: Duration| Some(f64::from(count) / time.as_secs_f64());
    Ok(Figures {
        acks_per_second: per_second(events, sending),
        rows_per_second: per_second(added, applied),
        ..Figures::of(rig, connections, &acks)
    })
}

/// One connection's share. Returns every wait for an answer.
async fn keep_sending(
    rig: &Rig<'_>,
    started: Instant,
    sent: &Cell<u32>,
) -> anyhow::Result<Vec<Duration>> {
    let (mut kept, mut waits, mut buffer) = (None, Vec::new(), Vec::new());
    while sent.get() < rig.args.events() {
        let number = sent.replace(sent.get() + 1);
        let due =
            rig.args.rate.map(|rate| started + Duration::from_secs(number.into()) / rate.get());
        // One that is late has waited since it was due, for want of a free connection.
        let late = due.filter(|&due| due <= Instant::now());
        if let (Some(due), None) = (due, late) {
            tokio::time::sleep_until(due.into()).await;
        }
        rig.requests.write(number, &mut buffer)?;
        let since = late.unwrap_or_else(Instant::now);
        let mut wire =
            if let Some(wire) = kept.take() { wire } else { rig.receiver.connect().await? };
        wire.exchange(&mut buffer).await?;
        waits.push(since.elapsed());
        kept = (!rig.args.reconnect).then_some(wire);
    }
    Ok(waits)
}
