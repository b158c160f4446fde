//! `handler test` and `handler rehearse`.

mod fixtures;
mod print;
mod rows;
mod subject;

use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::{bail, ensure};
use futures_util::TryStreamExt;
use reqwest::Method;

use print::{Rehearsal, Results};
use subject::Subject;
pub(super) use subject::{module_at, read};

use super::project::build_if_stale;
use crate::admin::Client;
use crate::admin::trial::{Choice, Extras};
use crate::cli::output::Output;
use crate::cli::repair::handler_path;
use crate::cli::scratch::interrupted;
use crate::config::ConfigFile;
use crate::trial::{self, Line};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a module on fixtures or stored events, show the rows that it would change, and roll back
    #[command(after_help = "Examples:\n  hookmoor handler test refunds --shuffle --duplicate\n  \
                            hookmoor handler test payments events/payment.json\n  \
                            hookmoor handler test refunds --dead")]
    Test(Test),
    /// Show where a candidate's outcomes and writes differ from the live version's. Nothing commits
    #[command(
        after_help = "Example: hookmoor handler rehearse refunds refunds/handler.wasm --last 500"
    )]
    Rehearse {
        /// The handler's name in the config
        name: String,
        /// The candidate's .wasm file, or its folder
        file: PathBuf,
        #[command(flatten)]
        choice: Choice,
    },
}

#[derive(clap::Args)]
pub struct Test {
    /// A handler's folder, a .wasm file, or a handler's name in the config
    target: String,
    /// Payload files, or folders of them [default: fixtures/*.json beside the module]
    #[arg(value_name = "FIXTURE", conflicts_with_all = ["last", "dead", "event"])]
    fixtures: Vec<PathBuf>,
    /// Whose settings, source and database to use [default: the handler that has this module]
    #[arg(long, value_name = "NAME")]
    handler: Option<String>,
    /// How to read fixtures for a module that no handler has
    #[arg(long, value_name = "NAME", default_value = "stripe", conflicts_with = "handler")]
    provider: String,
    /// The fixtures' type, where it is not in the payload [default: from each file's name]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    extras: Extras,
}

pub async fn run(command: Command, config: &Path, output: Output) -> anyhow::Result<()> {
    match command {
        Command::Test(test) => {
            let subject = Subject::find(&test, config)?;
            if let Some(module) = &subject.module {
                build_if_stale(Path::new(&test.target), module, output).await?;
            }
            let Choice { last, dead, event } = &test.choice;
            let mut results = Results::new(output);
            if last.is_some() || *dead || event.is_some() {
                test_stored(&test, &subject, &mut results).await?;
            } else {
                // So that Ctrl-C stops the private Postgres too.
                let interrupted = interrupted()?;
                tokio::select! {
                    tested = test_fixtures(&test, subject, config, &mut results) => tested?,
                    () = interrupted => bail!("interrupted"),
                }
            }
            results.conclude()
        }
        Command::Rehearse { name, file, choice } => {
            let client = Client::new(&ConfigFile::read(config)?.fixed().data_dir)?;
            build_if_stale(&file, &module_at(&file), output).await?;
            let request = client.request(Method::POST, &handler_path(&name, "rehearsal"));
            let request = request.query(&choice).body(read(&module_at(&file))?);
            let (mut lines, mut rehearsal) = (client.lines(request).await?, Rehearsal::new(output));
            while let Some(line) = lines.next().await? {
                rehearsal.add(line)?;
            }
            rehearsal.conclude()
        }
    }
}

async fn test_stored(test: &Test, subject: &Subject, results: &mut Results) -> anyhow::Result<()> {
    let (Some(file), Some(handler)) = (&subject.file, &subject.handler) else {
        bail!("stored events belong to a handler in the config; name it with `--handler`");
    };
    let client = Client::new(&file.fixed().data_dir)?;
    let wasm = subject.module.as_deref().map(read).transpose()?.unwrap_or_default();
    let request = client.request(Method::POST, &handler_path(handler, "test"));
    let request = request.query(&test.choice).query(&test.extras).body(wasm);
    let mut lines = client.lines::<Line>(request).await?;
    while let Some(line) = lines.next().await? {
        results.add(line)?;
    }
    Ok(())
}

async fn test_fixtures(
    test: &Test,
    subject: Subject,
    config: &Path,
    results: &mut Results,
) -> anyhow::Result<()> {
    let setting = subject.set_up(test, config)?;
    let given =
        if test.fixtures.is_empty() { setting.usual_fixtures()? } else { test.fixtures.clone() };
    let cases = fixtures::read(&given, &setting.source, test.kind.as_deref())?;
    ensure!(
        !cases.is_empty(),
        "there is no .json file in {}; put a payload there",
        given[0].display()
    );
    for case in cases.iter().filter(|case| !setting.handler.wants(&case.event.kind)) {
        results.warn(&format!(
            "the `events` of handler `{}` leave out `{}`, so the engine would not run {}",
            setting.handler.name,
            case.event.kind,
            case.name()
        ))?;
    }

    let (handler, program, _postgres) = setting.ready().await?;
    let checks = test.extras.into();
    let mut lines = pin!(trial::start(async move |reporter| {
        trial::test(&handler, &program, &cases, checks, reporter).await
    })?);
    while let Some(line) = lines.try_next().await? {
        results.add(line)?;
    }
    Ok(())
}
