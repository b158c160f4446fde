//! The commands and their flags. The doc comments are the `--help`.

#![expect(clippy::doc_markdown, reason = "help text is not Markdown")]

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{handler, replay, sweep, upkeep};
use crate::admin::api::Standing;

/// Receives webhooks, stores them, and applies each to Postgres exactly once.
#[derive(Parser)]
#[command(
    name = "hookmoor",
    version,
    after_help = "Start with `hookmoor demo`, or `hookmoor init` and `hookmoor dev`."
)]
pub struct Args {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", default_value = "hookmoor.toml")]
    pub config: PathBuf,
    /// Print a JSON object on each line
    #[arg(long, global = true)]
    pub json: bool,
    /// Do not ask before acting
    #[arg(long, short, global = true)]
    pub yes: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the whole story in a temporary folder, with a private Postgres unless DATABASE_URL is set
    Demo,
    /// Write a working project, with Stripe and GitHub sources, in the current folder
    Init,
    /// Test the config, secrets, modules, databases and disk
    Check,
    /// Apply the files in migrations/ that have not been applied
    Migrate {
        /// Which of the config's databases, if it has several and none is `default`
        #[arg(long, value_name = "NAME")]
        database: Option<String>,
    },
    /// Run the engine until SIGTERM
    Serve,
    /// Run the engine, rebuild handlers on save and print each event; with migrations applied, and
    /// a private Postgres if none is set
    Dev,
    /// Sign a payload as the provider would, and post it
    #[command(
        after_help = "Example: hookmoor send github events/pull-request.json --type pull_request"
    )]
    Send(Send),
    /// Show intake, databases, secrets and each handler's backlog
    Status,
    /// List stored events, newest first
    #[command(
        after_help = "Example: hookmoor events --source stripe --type 'invoice.*' --state pending"
    )]
    Events(Events),
    /// Show all that happened to an event
    #[command(after_help = "Example: hookmoor show evt_123 --raw")]
    Show(Show),
    /// List the latest refused requests, and why each was refused
    Rejections {
        /// Only this source's
        #[arg(long, value_name = "NAME")]
        source: Option<String>,
        /// How many to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// List dead deliveries, newest first
    Dead {
        /// Only this handler's
        #[arg(long, value_name = "NAME")]
        handler: Option<String>,
        /// How many events to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// Run dead deliveries again. It can never apply one twice
    #[command(after_help = "Example: hookmoor retry --all --handler payments")]
    Retry {
        #[command(flatten)]
        which: Which,
        /// Only this handler's
        #[arg(long, value_name = "NAME")]
        handler: Option<String>,
    },
    /// Check quarantined events against today's schemas, and route those that pass
    #[command(after_help = "Example: hookmoor release --all --source stripe")]
    Release {
        #[command(flatten)]
        which: Which,
        /// Only this source's
        #[arg(long, value_name = "NAME")]
        source: Option<String>,
        /// Route them even if they still fail, for when it is the handler that was fixed
        #[arg(long)]
        force: bool,
    },
    /// Stop running a handler. Its events are still stored
    Pause { handler: String },
    /// Run a paused handler again
    Resume { handler: String },
    #[command(flatten)]
    Replay(replay::Command),
    /// Write, build, test and deploy handlers
    #[command(subcommand)]
    Handler(handler::Command),
    #[command(flatten)]
    Sweep(sweep::Command),
    #[command(flatten)]
    Upkeep(upkeep::Command),
    /// Read the config and secret files again, as SIGHUP does
    Reload,
    /// Measure this machine, from request to row, in a temporary project
    #[command(after_help = "Example: hookmoor bench --events 200000 --connections 64")]
    Bench(Bench),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// The provider's id for the event
    pub id: Option<String>,
    /// All of them
    #[arg(long)]
    pub all: bool,
}

#[derive(clap::Args)]
pub struct Send {
    /// The source's name in the config
    pub source: String,
    /// The payload, or - for standard input
    pub file: PathBuf,
    /// The event's type, for providers that send it in a header
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: Option<String>,
    /// The event's id, for providers that send it in a header [default: random]
    #[arg(long)]
    pub id: Option<String>,
    /// The body's media type [default: application/json]
    #[arg(long, value_name = "TYPE")]
    pub content_type: Option<String>,
}

#[derive(clap::Args)]
pub struct Events {
    /// Only this source's
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Only these types; * matches anything
    #[arg(long = "type", value_name = "PATTERN")]
    pub kind: Option<String>,
    /// Only those with a delivery for this handler
    #[arg(long, value_name = "NAME")]
    pub handler: Option<String>,
    /// Only those in this state
    #[arg(long, ignore_case = true)]
    pub state: Option<Standing>,
    /// Only those whose JSON has this value, such as /api_version=2025-*
    #[arg(long = "where", value_name = "POINTER=PATTERN")]
    pub field: Option<String>,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub limit: usize,
}

#[derive(clap::Args)]
pub struct Show {
    /// The provider's id for the event
    pub id: String,
    /// Only this source's, where several have the id
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Print the stored body, byte for byte, and nothing else
    #[arg(long)]
    pub raw: bool,
    /// With --raw: the Nth later copy whose content differed, from 1
    #[arg(long, value_name = "N", requires = "raw")]
    pub clash: Option<std::num::NonZeroUsize>,
}

#[derive(clap::Args)]
pub struct Bench {
    /// How many events to send
    #[arg(long, value_name = "N", default_value = "100000")]
    pub events: std::num::NonZeroU32,
    /// How many connections send them
    #[arg(long, value_name = "N", default_value = "64")]
    pub connections: std::num::NonZeroU16,
    /// A payment_intent.succeeded event to copy; each copy gets new ids [default: a built-in one]
    #[arg(long, value_name = "FILE")]
    pub payload: Option<PathBuf>,
    /// The handler to measure. It must fill payment_events
    #[arg(
        long,
        value_name = "MODULE",
        default_value = "builtin:stripe",
        conflicts_with = "against"
    )]
    pub module: String,
    /// Measure another receiver instead. It must use STRIPE_WEBHOOK_SECRET, and fill
    /// payment_events in DATABASE_URL
    #[arg(long, value_name = "ADDRESS")]
    pub against: Option<std::net::SocketAddr>,
}
