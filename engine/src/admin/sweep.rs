//! Sweeping on demand.

use actix_web::web::{Data, Json};
use actix_web::{HttpResponse, get, post};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Admin, Failure, Result, lines, parse_time};
use crate::event::Moment;
use crate::sweep;
pub use crate::sweep::{Report, Status};
use crate::text::suggest;

/// Progress goes out once for this many events.
const PROGRESS_EVERY: u64 = 100;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[schema(as = SweepOrder)]
pub struct Order {
    /// Only this source
    pub source: Option<String>,
    /// From this time, such as 3d or 2027-01-02, even if the source is newer [default: the last sweep]
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Report what is missing, and store nothing
    #[arg(long)]
    pub dry_run: bool,
}

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(list_sweeps).service(start_sweep);
}

/// The last sweep of each source that is swept.
#[utoipa::path(responses((status = OK, body = Vec<Status>)))]
#[get("/sweeps")]
async fn list_sweeps(admin: Data<Admin>) -> Result<Json<Vec<Status>>> {
    Ok(Json(admin.sweeper.statuses().await?))
}

/// Asks providers for missed events. Each source's last line has `finished_at`.
#[utoipa::path(responses((status = OK, body = Report, content_type = "application/jsonl")))]
#[post("/sweeps")]
async fn start_sweep(admin: Data<Admin>, order: Json<Order>) -> Result<HttpResponse> {
    let config = admin.config.load_full();
    let sources: Vec<_> = match &order.source {
        None => config.sources.values().filter(|it| it.sweep.is_some()).cloned().collect(),
        Some(name) => vec![config.sources.get(&**name).cloned().ok_or_else(|| {
            let advice = suggest(name, config.sources.keys().map(|name| &**name));
            Failure::not_found(format!("there is no source `{name}`; {advice}"))
        })?],
    };
    if sources.is_empty() {
        return Err(Failure::bad_request(
            "no source has an API credential; add [sources.NAME.sweep] with Stripe's `api_key`, or GitHub's `token` and `hook`",
        ));
    }
    let since = order.since.as_deref().map(|text| parse_time(text, Moment::now())).transpose();
    let since = since.map_err(Failure::bad_request)?;
    let order = sweep::Order { since, dry_run: order.dry_run, ..sweep::Order::default() };

    let (sender, mut receiver) = mpsc::channel(4);
    let work = async move {
        let progress = |report: &Report| {
            if report.listed.is_multiple_of(PROGRESS_EVERY) {
                let _ = sender.try_send(Ok(report.clone()));
            }
        };
        for source in sources {
            let _ = sender.send(admin.sweeper.sweep(&source, order, &progress).await).await;
        }
        None
    };
    let reports = stream::poll_fn(move |context| receiver.poll_recv(context));
    Ok(lines::respond(stream::select(reports, stream::once(work).filter_map(std::future::ready))))
}
