//! What `bench` can be asked for.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use url::Url;

const ANOTHER: &str = "A receiver that is already running";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// How many requests to send [default: 100000, or 500 with --lone]
    #[arg(long, value_name = "N")]
    pub events: Option<NonZeroU32>,
    /// How many connections send them
    #[arg(long, value_name = "N", default_value = "64")]
    pub connections: NonZeroU16,
    /// Send this many a second, however slow the answers, so that a stall counts in full
    #[arg(long, value_name = "N")]
    pub rate: Option<NonZeroU32>,
    /// Time one event at a time, to its ack and to its row, beside a bare commit to this disk
    #[arg(long, conflicts_with_all = ["rate", "connections"])]
    pub lone: bool,
    /// Open a new connection for each request
    #[arg(long)]
    pub reconnect: bool,
    /// A Stripe event to copy with new ids. Each run of 20 `#` is also drawn anew. Several take
    /// turns [default: a built-in one]
    #[arg(long, value_name = "FILE")]
    pub payload: Vec<PathBuf>,
    /// The handler to measure. It must fill `payment_events`
    #[arg(
        long,
        value_name = "MODULE",
        default_value = "builtin:stripe",
        conflicts_with = "against"
    )]
    pub module: String,
    /// Keep the inbox in the same Postgres, as several nodes would
    #[arg(long, conflicts_with = "against")]
    pub shared_inbox: bool,

    /// Send to this URL. Its secret must be `WEBHOOK_SECRET`, and it must fill `payment_events` in
    /// `DATABASE_URL`. Several paths on one host take turns
    #[arg(long, value_name = "URL", help_heading = ANOTHER)]
    pub against: Vec<Url>,
    /// Sign as this provider does
    #[arg(long, value_name = "NAME", default_value = "stripe", requires = "against", help_heading = ANOTHER)]
    pub provider: String,
    /// How many rows to wait for [default: one for each request]
    #[arg(long, value_name = "N", requires = "against", conflicts_with = "lone", help_heading = ANOTHER)]
    pub rows: Option<u32>,
    /// The PEM certificate to trust for an https URL
    #[arg(long, value_name = "FILE", requires = "against", help_heading = ANOTHER)]
    pub root_certificate: Option<PathBuf>,
}

impl Args {
    pub fn events(&self) -> u32 {
        self.events.map_or(if self.lone { 500 } else { 100_000 }, NonZeroU32::get)
    }
}
