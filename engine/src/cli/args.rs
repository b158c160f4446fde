//! The commands and their flags. The doc comments are the `--help`.

#![expect(clippy::doc_markdown, reason = "help text is not Markdown")]

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{handler, replay, sweep, upkeep};
use crate::admin::api::Filters;
use crate::event::Rate;

const GLOBAL: &str = "Options for every command";

/// Receives webhooks, stores them, and applies each to Postgres exactly once.
#[derive(Parser)]
#[command(
    name = "hookmoor",
    version,
    after_help = "Example: hookmoor init && hookmoor dev\n\n\
                  A command exits with 0 if it did its work, 1 if it did not, and 2 if it is malformed."
)]
pub struct Args {
    /// The config file
    #[arg(long, global = true, help_heading = GLOBAL, value_name = "FILE")]
    #[arg(default_value = "hookmoor.toml", env = "HOOKMOOR_CONFIG", hide_env_values = true)]
    pub config: PathBuf,
    /// Print a JSON object on each line
    #[arg(long, global = true, help_heading = GLOBAL)]
    pub json: bool,
    /// Do not ask before acting
    #[arg(long, short, global = true, help_heading = GLOBAL)]
    pub yes: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the whole story in a temporary folder, with a private Postgres unless DATABASE_URL is set
    #[command(after_help = "Example: hookmoor demo")]
    Demo,
    /// Write a working project, with Stripe and GitHub sources, in the current folder
    #[command(after_help = "Example: mkdir hooks && cd hooks && hookmoor init")]
    Init,
    /// Test the config, secrets, modules, databases and disk
    #[command(after_help = "Example: hookmoor check --config /etc/hookmoor/hookmoor.toml")]
    Check,
    /// Apply the files in migrations/ that have not been applied
    #[command(after_help = "Example: hookmoor migrate --database billing")]
    Migrate {
        /// Which of the config's databases, if it has several and none is `default`
        #[arg(long, value_name = "NAME")]
        database: Option<String>,
    },
    /// Run the engine until SIGTERM
    #[command(after_help = "Example: hookmoor serve --config /etc/hookmoor/hookmoor.toml")]
    Serve,
    /// Run the engine with migrations applied, a private Postgres if none is set, and handlers
    /// rebuilt on save
    #[command(after_help = "Example: hookmoor dev")]
    Dev,
    /// Sign a payload as the provider would, and post it
    #[command(
        after_help = "Example: hookmoor send github events/pull-request.json --type pull_request"
    )]
    Send(Send),
    /// Show intake, disk, databases, secrets, each handler's backlog, and when the engine was away
    #[command(after_help = "Example: hookmoor status --json | jq .pending")]
    Status,
    /// Print a link that signs in to the dashboard for 12 hours
    #[command(after_help = "Example: hookmoor dashboard --read-only")]
    Dashboard {
        /// A link that changes nothing, and shows no body, header or error text
        #[arg(long)]
        read_only: bool,
    },
    /// List stored events, newest first
    #[command(
        after_help = "Example: hookmoor events --source stripe --type 'invoice.*' --since 2h --containing cus_123"
    )]
    Events(Events),
    /// Say whether an event came, and all that happened to it
    #[command(after_help = "Example: hookmoor show evt_123 --raw")]
    Show(Show),
    /// List the latest refused requests, and why each was refused
    #[command(after_help = "Example: hookmoor rejections --source stripe")]
    Rejections {
        /// Only this source's
        #[arg(long, value_name = "NAME")]
        source: Option<String>,
        /// How many to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// List the latest dead deliveries, and all of them by cause
    #[command(after_help = "Example: hookmoor dead --handler payments --since 2h")]
    Dead(Dead),
    /// Run dead deliveries again. It can never apply one twice
    #[command(after_help = "Example: hookmoor retry --handler payments --since 2h --rate 50/s")]
    Retry {
        /// Spread them out, oldest first: 50/s, 600/m or 1000/h
        #[arg(long)]
        rate: Option<Rate>,
        #[command(flatten)]
        which: Mend,
    },
    /// Let dead deliveries go. `retry --state dismissed` brings them back, until they expire
    #[command(after_help = "Example: hookmoor dismiss --cause 3fa85f6457b2")]
    Dismiss(Mend),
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
    #[command(after_help = "Example: hookmoor pause payments")]
    Pause {
        /// Its name in the config
        handler: String,
    },
    /// Run a paused handler again
    #[command(after_help = "Example: hookmoor resume payments")]
    Resume {
        /// Its name in the config
        handler: String,
    },
    #[command(flatten)]
    Replay(replay::Command),
    /// Write, build, test and deploy handlers
    #[command(subcommand, after_help = "Example: hookmoor handler new refunds --lang rust")]
    Handler(handler::Command),
    #[command(flatten)]
    Sweep(sweep::Command),
    #[command(flatten)]
    Upkeep(upkeep::Command),
    /// Read the config and secret files again, as SIGHUP does
    #[command(after_help = "Example: hookmoor check && hookmoor reload")]
    Reload,
    /// Print a script that completes commands and flags in your shell
    #[command(after_help = "Example: source <(hookmoor completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the JSON Schema of hookmoor.toml, for your editor. `init` writes it too
    #[command(after_help = "Example: hookmoor config-schema > hookmoor.schema.json")]
    ConfigSchema,
    /// Measure this machine, from request to row, in a temporary project
    #[command(after_help = "Example: hookmoor bench --events 200000 --connections 64")]
    Bench(super::bench::Args),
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
    /// How many to list [default: 50, or 10 before following]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Keep printing events as they arrive, or as they reach the state asked for
    #[arg(long, short)]
    pub follow: bool,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(clap::Args)]
pub struct Dead {
    /// List only the causes, also under --json
    #[arg(long)]
    pub by_cause: bool,
    /// How many events, and how many causes, to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub limit: usize,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(clap::Args)]
pub struct Mend {
    /// The provider's id for one event. Give it, --all, or any filters
    #[arg(required_unless_present_any = ["all", "Filters"], conflicts_with = "all")]
    pub id: Option<String>,
    /// All that pass the filters
    #[arg(long)]
    pub all: bool,
    /// Only count them
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub filters: Filters,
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
