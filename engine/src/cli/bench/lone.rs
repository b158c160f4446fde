//! One event at a time, in turn with a bare commit of the same bytes, which is what the disk allows.

use std::time::{Duration, Instant};

use anyhow::ensure;
use redb::TableDefinition;
use redb::backends::FileBackend;

use super::figures::{Figures, Waits};
use super::{Rig, STALL};

const BARE: TableDefinition<u32, &[u8]> = TableDefinition::new("bare");
/// So that each finds the machine at rest.
const PAUSE: Duration = Duration::from_millis(3);

pub async fn measure(rig: &Rig<'_>) -> anyhow::Result<Figures> {
    let (mut table, mut wire) = (rig.table().await?, rig.receiver.connect().await?);
    let file = redb::Builder::new().create_with_backend(FileBackend::new(tempfile::tempfile()?))?;
    let (mut bare, mut acks, mut rows, mut buffer) = (vec![], vec![], vec![], vec![]);
    for number in 0..rig.args.events() {
        let before = table.count().await?;
        rig.requests.write(number, &mut buffer)?;

        tokio::time::sleep(PAUSE).await;
        let (started, transaction) = (Instant::now(), file.begin_write()?);
        transaction.open_table(BARE)?.insert(number, &buffer[..])?;
        transaction.commit()?;
        bare.push(started.elapsed());

        tokio::time::sleep(PAUSE).await;
        let started = Instant::now();
        wire.exchange(&mut buffer).await?;
        acks.push(started.elapsed());
        while table.count().await? == before {
            ensure!(started.elapsed() < STALL, "an acknowledged event never became a row");
        }
        rows.push(started.elapsed());
    }
    Ok(Figures {
        row_p50_ms: Some(Waits::new(rows).milliseconds(50)),
        bare_commit_p50_ms: Some(Waits::new(bare).milliseconds(50)),
        ..Figures::of(rig, 1, &Waits::new(acks))
    })
}
