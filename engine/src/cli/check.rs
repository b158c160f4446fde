//! `check`: tries everything that `serve` needs, and says how to fix each thing that fails.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use serde::Serialize;

use super::output::{Output, count};
use super::{migrate, serve};
use crate::config::{ConfigFile, Handler};
use crate::data_dir::DataDir;
use crate::deploy::vet;
use crate::event::Moment;
use crate::ingress::Identity;
use crate::runner::{Database, Sandbox};

#[derive(Serialize)]
struct Finding {
    check: String,
    ok: bool,
    detail: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, check: impl Into<String>, result: anyhow::Result<String>) {
        let (ok, detail) = (result.is_ok(), result.unwrap_or_else(|error| format!("{error:#}")));
        self.0.push(Finding { check: check.into(), ok, detail });
    }
}

pub async fn run(path: &Path, output: Output) -> anyhow::Result<()> {
    let mut findings = Findings::default();
    match ConfigFile::read(path) {
        Ok(file) => examine(serve::beside_dev(file), &mut findings).await?,
        Err(error) => findings.add("config", Err(error.into())),
    }
    let row = |finding: &Finding| {
        [
            if finding.ok { "ok" } else { "FAILED" }.to_owned(),
            finding.check.clone(),
            finding.detail.clone(),
        ]
    };
    output.list(&findings.0, ["RESULT", "CHECK", "DETAIL"], row, "")?;
    let failed = findings.0.iter().filter(|finding| !finding.ok).count() as u64;
    ensure!(failed == 0, "{} failed", count(failed, "check", "checks"));
    Ok(())
}

async fn examine(mut file: ConfigFile, findings: &mut Findings) -> anyhow::Result<()> {
    for name in file.source_names() {
        findings.add(format!("source {name}"), source(&file, &name));
    }
    findings.add(
        "paths",
        file.shared_path()
            .map_or(Ok("each leads to one source".to_owned()), |error| Err(error.into())),
    );
    for name in file.database_names() {
        findings.add(format!("database {name}"), database(&file, &name).await);
    }
    if let Some(database) = file.inbox().transpose() {
        findings.add("inbox", async { inbox(database?).await }.await);
    }
    // An unset URL has been reported, and is no reason to leave the modules untried.
    file.fallback_url.get_or_insert_with(|| "postgres://".to_owned());
    let sandbox = Arc::new(Sandbox::new(None)?);
    match file.databases().and_then(|databases| file.handlers(&databases)) {
        Ok(handlers) => {
            for (name, handler) in handlers {
                findings.add(format!("handler {name}"), module(sandbox.clone(), handler).await);
            }
        }
        Err(error) => findings.add("handlers", Err(error.into())),
    }
    let fixed = file.fixed();
    if let Some(tls) = &fixed.tls {
        findings.add("tls", Identity::load(tls).map(|_| "the key fits the certificate".to_owned()));
    }
    let urls = [
        ("alerts", file.alerts().map(|alerts| alerts.map(|it| it.url))),
        ("traces", file.traces().map(|traces| traces.map(|it| it.url))),
    ];
    for (check, url) in urls.into_iter().filter_map(|(check, url)| Some((check, url.transpose()?)))
    {
        let host = url.map(|url| format!("they go to {}", url.host_str().unwrap_or_default()));
        findings.add(check, host.map_err(Into::into));
    }
    findings.add("disk", disk(&fixed.data_dir, file.disk_reserve()));
    Ok(())
}

fn source(file: &ConfigFile, name: &str) -> anyhow::Result<String> {
    let source = file.source(name)?;
    let live = source
        .secrets
        .iter()
        .filter(|secret| secret.expires.is_none_or(|at| at > Moment::now()))
        .count();
    ensure!(
        live > 0 || source.secrets.is_empty(),
        "every secret has expired; add a current one to `secrets`"
    );
    let swept = file
        .sweep(name)?
        .map(|it| format!(", swept every {}", humantime::format_duration(it.every)));
    let secrets = count(live as u64, "secret", "secrets");
    Ok(format!("{}, with {secrets}{}", source.provider, swept.unwrap_or_default()))
}

async fn database(file: &ConfigFile, name: &str) -> anyhow::Result<String> {
    let database = Arc::new(file.database(name)?);
    let mut connection = migrate::connect(&database).await?;
    database.connect("check").await?.check(&[]).await?;
    if name == migrate::main_database(file) && file.migrations().is_dir() {
        let pending = migrate::pending(&mut connection, &file.migrations()).await?;
        let names: Vec<_> = pending.iter().map(|migration| migration.name.as_str()).collect();
        ensure!(names.is_empty(), "not yet applied: {}; run `hookmoor migrate`", names.join(", "));
    }
    Ok("it takes writes, and has a ledger".to_owned())
}

async fn inbox(database: Arc<Database>) -> anyhow::Result<String> {
    crate::inbox::try_shared(database).await?;
    Ok("it takes writes, and its schema is up to date".to_owned())
}

async fn module(sandbox: Arc<Sandbox>, handler: Arc<Handler>) -> anyhow::Result<String> {
    let vetted = async { vet(sandbox, handler.clone(), handler.module.read()?, None).await };
    Ok(format!(
        "version {} passes its check",
        vetted.await.with_context(|| handler.refusal())?.module.version
    ))
}

fn disk(data_dir: &DataDir, reserve: Option<u64>) -> anyhow::Result<String> {
    let path = std::path::absolute(&data_dir.0)?;
    let folder = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
    let probe = tempfile::tempfile_in(folder).and_then(|file| file.sync_all());
    probe.with_context(|| {
        format!(
            "cannot write in {}; make this user its owner, or change `data_dir`",
            folder.display()
        )
    })?;
    let space = DataDir(folder.to_owned()).space(reserve)?;
    let (free, reserve) = (ByteSize(space.free), ByteSize(space.reserve));
    ensure!(
        space.fits(0),
        "{free} is free, under the reserve of {reserve}, so intake would answer 503; free some space"
    );
    Ok(format!("{free} free"))
}
