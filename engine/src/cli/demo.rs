//! `demo`: the promises, each acted out against the real engine and checked.

use std::fs;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::init::PAYMENT;
use super::output::Output;
use super::scratch::{self, Scratch, until};
use super::send::post;
use crate::admin::Client;
use crate::admin::api::{self, Standing};
use crate::builtin;
use crate::config::Source;
use crate::providers::{Draft, Signed};

const MODULE: &str = "payments.wasm";

pub async fn run(output: Output) -> anyhow::Result<()> {
    output.note("Starting Postgres and Hookmoor in a temporary folder.")?;
    scratch::within(async |scratch| {
        fs::write(scratch.path(MODULE), builtin::DEMO)?;
        let (client, source) = scratch.start(MODULE).await?;
        let mut demo = Demo { scratch, client, source, output, step: "" };
        demo.signed_event().await?;
        demo.duplicate().await?;
        demo.forgery().await?;
        demo.dead_letter().await?;
        demo.outage().await
    })
    .await?;
    output.note("")?;
    output.heading(
        "Every step held. For a project of your own: `hookmoor init`, then `hookmoor dev`.",
    )
}

struct Demo<'a> {
    scratch: &'a mut Scratch,
    client: Client,
    source: Source,
    output: Output,
    step: &'static str,
}

impl Demo<'_> {
    async fn signed_event(&mut self) -> anyhow::Result<()> {
        self.begin("1. A signed event becomes a row")?;
        self.post(self.payment("evt_1", Some("cus_1"))?, 200, "evt_1, signed").await?;
        self.until("evt_1", Standing::Done).await?;
        self.expect_rows(&["evt_1"]).await
    }

    async fn duplicate(&mut self) -> anyhow::Result<()> {
        self.begin("2. A duplicate changes nothing")?;
        self.post(self.payment("evt_1", Some("cus_1"))?, 200, "evt_1 again").await?;
        let event = self.until("evt_1", Standing::Done).await?;
        ensure!(
            event.duplicates == 1 && event.deliveries[0].attempts.len() == 1,
            "the duplicate was not recognised"
        );
        self.saw("the inbox noted the resend, and the handler did not run again")?;
        self.expect_rows(&["evt_1"]).await
    }

    async fn forgery(&mut self) -> anyhow::Result<()> {
        self.begin("3. A forgery is refused")?;
        let forged = Signed {
            body: self.payment("evt_forged", Some("cus_1"))?.body,
            ..self.payment("evt_1", Some("cus_1"))?
        };
        self.post(forged, 401, "evt_forged, with evt_1's signature").await?;
        let rejections: Vec<api::Rejection> = self.client.get("rejections", &()).await?;
        self.saw(format!(
            "the operator is told: {}",
            rejections.first().context("no rejection was kept")?.detail
        ))
    }

    async fn dead_letter(&mut self) -> anyhow::Result<()> {
        self.begin("4. A dead letter is retried after a hot swap")?;
        self.post(self.payment("evt_2", None)?, 200, "evt_2, from a guest with no customer id")
            .await?;
        let failed =
            self.until("evt_2", Standing::Dead).await?.deliveries.remove(0).attempts.remove(0);
        self.saw(format!(
            "version {} has a bug, so it is dead: {}",
            failed.version, failed.detail
        ))?;

        fs::write(self.scratch.path(MODULE), builtin::STRIPE)?;
        let version = until("the new module", async || {
            Ok(self
                .status()
                .await?
                .handlers
                .remove(0)
                .version
                .filter(|version| *version != failed.version))
        });
        self.saw(format!(
            "replaced {MODULE}, and version {} is live with no restart",
            version.await?
        ))?;
        let retry = api::Mend { id: Some("evt_2".into()), ..api::Mend::default() };
        self.client.post::<api::Retried>("retry", &retry).await?;
        self.until("evt_2", Standing::Done).await?;
        self.saw("hookmoor retry evt_2")?;
        self.expect_rows(&["evt_1", "evt_2"]).await
    }

    async fn outage(&mut self) -> anyhow::Result<()> {
        self.begin("5. A Postgres outage loses nothing")?;
        self.scratch.set_database_up(false).await?;
        self.post(self.payment("evt_3", Some("cus_1"))?, 200, "evt_3, with Postgres away").await?;
        let reason = until("the outage to show", async || {
            Ok(self.status().await?.databases.remove(0).reason)
        })
        .await?;
        self.saw(format!("it waits on disk: {reason}"))?;

        self.scratch.set_database_up(true).await?;
        let event = self.until("evt_3", Standing::Done).await?;
        ensure!(event.deliveries[0].attempts.len() == 1, "the outage spent an attempt");
        self.saw("Postgres is back, and evt_3 went through unaided, on its first attempt")?;
        self.expect_rows(&["evt_1", "evt_2", "evt_3"]).await
    }

    fn begin(&mut self, step: &'static str) -> anyhow::Result<()> {
        self.step = step;
        self.output.note("")?;
        self.output.heading(step)
    }

    fn saw(&self, what: impl AsRef<str>) -> anyhow::Result<()> {
        self.output.say(
            &json!({ "step": self.step, "saw": what.as_ref() }),
            format!("   {}", what.as_ref()),
        )
    }

    fn payment(&self, id: &str, customer: Option<&str>) -> anyhow::Result<Signed> {
        let mut event: Value = serde_json::from_str(PAYMENT)?;
        event["id"] = id.into();
        event["data"]["object"]["customer"] = customer.into();
        let draft = Draft { body: serde_json::to_vec(&event)?, ..Draft::default() };
        Ok(self.source.endpoint.sign(draft, Timestamp::now())?)
    }

    async fn post(&self, signed: Signed, expected: u16, what: &str) -> anyhow::Result<()> {
        let path = &self.source.paths[0];
        let status = post(self.client.addresses.intake, false, path, signed).await?;
        ensure!(status == expected, "{what}: expected {expected}, and got {status}");
        self.saw(format!("POST {path} ({what}): {status}"))
    }

    async fn status(&self) -> anyhow::Result<api::Status> {
        self.client.get("status", &()).await
    }

    async fn until(&self, id: &str, state: Standing) -> anyhow::Result<api::Event> {
        let look = async || {
            let events: Vec<api::Event> =
                self.client.get("event", &api::EventId { id: id.to_owned() }).await?;
            Ok(events.into_iter().find(|event| event.state == state))
        };
        until(&format!("{id} to be {state:?}"), look).await
    }

    async fn expect_rows(&self, expected: &[&str]) -> anyhow::Result<()> {
        let ids = self.scratch.sql("SELECT event_id FROM payment_events ORDER BY 1").await?;
        ensure!(ids == expected, "expected the rows {expected:?}, and found {ids:?}");
        self.saw(format!("payment_events holds {}", ids.join(", ")))
    }
}
