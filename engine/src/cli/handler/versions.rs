//! `handler deploy`, `list` and `rollback`.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::trial::{module_at, read};
use crate::admin::handlers::{Deploy, Handler, Rollback};
use crate::admin::{Client, api};
use crate::cli::output::{Output, ago, word};
use crate::cli::repair::handler_path;
use crate::text::suggest;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Swap a handler's module while it runs. A broken one is refused
    #[command(after_help = "Example: hookmoor handler deploy refunds refunds.wasm")]
    Deploy {
        /// The handler's name in the config
        name: String,
        /// The .wasm file, or its folder
        file: PathBuf,
    },
    /// List handlers and their live versions, or all of one handler's versions
    #[command(after_help = "Example: hookmoor handler list refunds")]
    List {
        /// The handler's name in the config
        name: Option<String>,
    },
    /// Bring back the module from before the last deploy. Run it again to go further back
    #[command(after_help = "Example: hookmoor handler rollback refunds")]
    Rollback {
        /// The handler's name in the config
        name: String,
        /// This version instead; its first digits will do
        #[arg(long, value_name = "VERSION")]
        to: Option<String>,
    },
}

pub async fn run(command: Command, client: &Client, output: Output) -> anyhow::Result<()> {
    match command {
        Command::Deploy { name, file } => deploy(client, &name, &file, output).await,
        Command::List { name } => {
            list(&client.get::<Vec<Handler>>("handlers", &()).await?, name, output)
        }
        Command::Rollback { name, to } => {
            let handler: Handler =
                client.post(&handler_path(&name, "rollback"), &Rollback { to }).await?;
            let version = handler.version.as_deref().unwrap_or_default();
            output.say(&handler, format!("{name} is back on version {version}"))
        }
    }
}

async fn deploy(client: &Client, handler: &str, file: &Path, output: Output) -> anyhow::Result<()> {
    let wasm = read(&module_at(file))?;
    let done: api::Deployed = client.put(&handler_path(handler, "module"), wasm).await?;
    output.say(&done, format!("{} now runs version {}", done.handler, done.version))
}

fn list(handlers: &[Handler], name: Option<String>, output: Output) -> anyhow::Result<()> {
    let Some(name) = name else {
        let row = |handler: &Handler| {
            [
                handler.name.to_string(),
                handler.source.to_string(),
                handler.version.clone().unwrap_or_else(|| "compiling".to_owned()),
                handler.versions.first().map(|deploy| ago(deploy.at)).unwrap_or_default(),
                handler.previous.clone().unwrap_or_default(),
                if handler.paused { "paused" } else { "running" }.to_owned(),
            ]
        };
        let head = ["HANDLER", "SOURCE", "VERSION", "DEPLOYED", "PREVIOUS", "STATE"];
        return output.list(handlers, head, row, "the config has no handlers");
    };
    let handler = handlers.iter().find(|handler| *handler.name == *name).with_context(|| {
        format!(
            "there is no handler `{name}`; {}",
            suggest(&name, handlers.iter().map(|it| &*it.name))
        )
    })?;
    let row = |deploy: &Deploy| {
        let live = std::ptr::eq(deploy, &raw const handler.versions[0]);
        [
            deploy.version.clone(),
            deploy.at.to_string(),
            word(deploy.origin),
            if live { "yes" } else { "" }.to_owned(),
        ]
    };
    output.list(
        &handler.versions,
        ["VERSION", "DEPLOYED", "BY", "LIVE"],
        row,
        "its module is compiling",
    )
}
