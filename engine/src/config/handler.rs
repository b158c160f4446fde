//! `[handlers.NAME]`: a subscription with a module.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use toml::Spanned;
use utoipa::ToSchema;
use wildmatch::WildMatch;

use super::ConfigError;
use super::credentials::CredentialTable;
use super::error::Document;
use super::filter::{Conditions, Filter};
use super::values::{Label, Size, Span};
use crate::builtin;
use crate::event::{Name, Rate};
use crate::list::List;
use crate::runner::{Database, Network, Origin};
use crate::text::suggest;

const RETRY: Retry =
    Retry { attempts: 25, first: Duration::from_secs(2), max: Duration::from_hours(1) };
const TIMEOUT: Duration = Duration::from_secs(10);
/// Enough to parse the largest body into a tree.
const MEMORY: usize = 512 << 20;
const CONCURRENCY: usize = 4;
const MOST_CONCURRENCY: usize = 64;
const LONGEST_TIMEOUT: Duration = Duration::from_hours(1);

/// A module, and the events that it runs for. Its name is an identity: the ledger records it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct HandlerTable {
    /// A source's name.
    #[schema(value_type = String)]
    source: Spanned<String>,
    /// The types that it wants, in any letter case. `*` matches anything, dots included. GitHub's
    /// are like `pull_request.closed`, or `push` where there is no action.
    #[schema(value_type = Vec<String>)]
    events: Spanned<List<String>>,
    /// A built-in such as `builtin:table`, or the path of a `.wasm` file.
    #[schema(value_type = String)]
    module: Spanned<String>,
    /// A database's name, or `false` for none. By default it is `"default"`, and for
    /// `builtin:forward` none.
    #[schema(value_type = Option<Value>)]
    database: Option<Spanned<toml::Value>>,
    /// For the module to read.
    #[serde(default)]
    #[schema(value_type = Object)]
    settings: toml::Table,
    #[serde(default)]
    retry: RetryTable,
    /// For one event, its SQL and its calls included. At most an hour.
    #[schema(value_type = Option<Span>, default = json!(Span(TIMEOUT)))]
    timeout: Option<Spanned<Span>>,
    /// For one instance of the module.
    #[schema(default = json!(Size(MEMORY)))]
    memory: Option<Size>,
    /// The most transactions at once, each with a connection and an instance. At most 64.
    #[schema(value_type = Option<usize>, default = json!(CONCURRENCY))]
    concurrency: Option<Spanned<usize>>,
    /// The most attempts, evenly spaced, such as `"10/s"`, `"600/m"` or `"1000/h"`.
    #[schema(value_type = Option<String>)]
    rate: Option<Rate>,
    /// Whether a waiting retry holds up later events with its ordering key.
    #[serde(default)]
    #[schema(default = json!(false))]
    strict_order: bool,
    /// The hosts that it may call, such as `"api.example.com"`, `"*.example.com"` or
    /// `"http://search:7700"`.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    allow_hosts: List<Origin>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, CredentialTable>)]
    credentials: BTreeMap<Spanned<Origin>, CredentialTable>,
    /// It gets no event that fails any of these.
    #[serde(default)]
    filter: Conditions,
    /// It gets no event that meets any of these.
    #[serde(default)]
    exclude: Conditions,
}

/// The wait doubles from `first` to `max`, less up to half for jitter.
#[derive(Deserialize, Default, ToSchema)]
#[serde(deny_unknown_fields)]
struct RetryTable {
    /// How many a delivery gets before it is dead, the first included.
    #[schema(value_type = Option<u32>, default = json!(RETRY.attempts))]
    attempts: Option<Spanned<u32>>,
    /// The wait after the first attempt.
    #[schema(default = json!(Span(RETRY.first)))]
    first: Option<Span>,
    /// The longest wait.
    #[schema(default = json!(Span(RETRY.max)))]
    max: Option<Span>,
}

pub struct Handler {
    pub name: Name,
    pub source: Name,
    events: Vec<WildMatch>,
    pub filter: Filter,
    pub module: ModuleSource,
    pub database: Option<Arc<Database>>,
    pub network: Arc<Network>,
    /// A JSON object.
    pub settings: Arc<str>,
    pub retry: Retry,
    pub timeout: Duration,
    pub memory: usize,
    pub concurrency: usize,
    pub rate: Option<Rate>,
    pub strict_order: bool,
    /// The file and line of its `module`.
    place: String,
}

#[derive(Debug, Clone, Copy)]
pub struct Retry {
    pub attempts: u32,
    pub first: Duration,
    pub max: Duration,
}

pub enum ModuleSource {
    Builtin(&'static [u8]),
    File(PathBuf),
}

impl ModuleSource {
    pub fn read(&self) -> anyhow::Result<Arc<[u8]>> {
        match self {
            Self::Builtin(wasm) => Ok((*wasm).into()),
            Self::File(path) => (std::fs::read(path).map(Into::into)).with_context(|| {
                format!("cannot read {}; build it, or correct `module`", path.display())
            }),
        }
    }
}

impl Handler {
    pub fn wants(&self, kind: &str) -> bool {
        self.events.iter().any(|pattern| pattern.matches(kind))
    }

    /// One that calls out must not keep other events' rows locked while it waits, nor repeat their calls.
    pub fn runs_singly(&self) -> bool {
        self.database.is_none() || self.network.is_granted()
    }

    /// The start of an error about its configured module.
    pub fn refusal(&self) -> String {
        format!("{}: the module of handler `{}` cannot be used", self.place, self.name)
    }
}

impl HandlerTable {
    pub fn module_file(&self, document: &Document) -> Option<PathBuf> {
        let module = self.module.get_ref();
        (!module.starts_with("builtin:")).then(|| document.resolve(module))
    }

    pub fn resolve(
        &self,
        label: &Spanned<Label>,
        sources: &[Name],
        databases: &BTreeMap<Name, Arc<Database>>,
        document: &Document,
    ) -> Result<Handler, ConfigError> {
        let name = label.get_ref().0.clone();
        let error =
            |span, advice: &str| document.error(&span, format!("handler `{name}`: {advice}"));

        let wanted = self.source.get_ref();
        let source = sources.iter().find(|name| ***name == **wanted).ok_or_else(|| {
            let advice = suggest(wanted, sources.iter().map(|name| &**name));
            error(self.source.span(), &format!("there is no source `{wanted}`; {advice}"))
        })?;
        let database =
            self.database(label, databases).map_err(|(span, advice)| error(span, &advice))?;
        let mut network = Network::new(name.clone());
        for (origin, table) in &self.credentials {
            let credentials =
                table.read(document).map_err(|advice| error(origin.span(), &advice))?;
            network.allow(origin.get_ref().clone(), credentials);
        }
        for origin in &self.allow_hosts.0 {
            network.allow(origin.clone(), Vec::new());
        }
        let module = match self.module.get_ref().strip_prefix("builtin:") {
            None => ModuleSource::File(document.resolve(self.module.get_ref())),
            Some(wanted) => {
                let found =
                    builtin::MODULES.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
                let advice = || {
                    format!(
                        "there is no built-in `{wanted}`; {}",
                        suggest(wanted, builtin::MODULES.iter().map(|it| it.0))
                    )
                };
                ModuleSource::Builtin(found.ok_or_else(|| error(self.module.span(), &advice()))?.1)
            }
        };
        if let Some((span, advice)) = self.out_of_range() {
            return Err(error(span, advice));
        }

        let RetryTable { attempts, first, max } = &self.retry;
        let first = first.as_ref().map_or(RETRY.first, |span| span.0);
        Ok(Handler {
            source: source.clone(),
            events: self
                .events
                .get_ref()
                .0
                .iter()
                .map(|pattern| WildMatch::new_case_insensitive(pattern))
                .collect(),
            filter: Filter::new(&self.filter, &self.exclude),
            module,
            database,
            network: Arc::new(network),
            settings: json(&toml::Value::Table(self.settings.clone())).to_string().into(),
            retry: Retry {
                attempts: attempts.as_ref().map_or(RETRY.attempts, |count| *count.get_ref()),
                first,
                max: max.as_ref().map_or(RETRY.max.max(first), |span| span.0),
            },
            timeout: self.timeout.as_ref().map_or(TIMEOUT, |span| span.get_ref().0),
            memory: self.memory.as_ref().map_or(MEMORY, |size| size.0),
            concurrency: self.concurrency.as_ref().map_or(CONCURRENCY, |count| *count.get_ref()),
            rate: self.rate,
            strict_order: self.strict_order,
            place: document.place(&self.module.span()),
            name,
        })
    }

    fn database(
        &self,
        label: &Spanned<Label>,
        databases: &BTreeMap<Name, Arc<Database>>,
    ) -> Result<Option<Arc<Database>>, (std::ops::Range<usize>, String)> {
        let (wanted, span) = match self.database.as_ref().map(|it| (it.get_ref(), it.span())) {
            None if self.module.get_ref().eq_ignore_ascii_case("builtin:forward") => {
                return Ok(None);
            }
            None => ("default", label.span()),
            Some((toml::Value::Boolean(false), _)) => return Ok(None),
            Some((toml::Value::String(name), span)) => (name.as_str(), span),
            Some((_, span)) => {
                return Err((span, "`database` is a database's name, or false for none".into()));
            }
        };
        databases.get(wanted).cloned().map(Some).ok_or_else(|| {
            let advice = format!("there is no database `{wanted}`; add [databases.{wanted}] with a `url`, or set `database` to another or to false");
            (span, advice)
        })
    }

    fn out_of_range(&self) -> Option<(std::ops::Range<usize>, &'static str)> {
        fn unless<T>(
            value: Option<&Spanned<T>>,
            fits: impl Fn(&T) -> bool,
            advice: &'static str,
        ) -> Option<(std::ops::Range<usize>, &'static str)> {
            value.filter(|value| !fits(value.get_ref())).map(|value| (value.span(), advice))
        }
        unless(
            Some(&self.events),
            |events| !events.0.is_empty(),
            "`events` is empty; list some types, or \"*\" for all",
        )
        .or(unless(
            self.retry.attempts.as_ref(),
            |&count| count > 0,
            "`attempts` counts the first one, so it must be 1 or more",
        ))
        .or(unless(
            self.concurrency.as_ref(),
            |count| (1..=MOST_CONCURRENCY).contains(count),
            "`concurrency` must be from 1 to 64",
        ))
        .or(unless(
            self.timeout.as_ref(),
            |span| span.0 <= LONGEST_TIMEOUT,
            "`timeout` can be at most \"1h\"",
        ))
    }
}

/// serde would write a TOML date as an object with a private key.
fn json(value: &toml::Value) -> serde_json::Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.iter().map(json).collect(),
        toml::Value::Table(table) => {
            table.iter().map(|(key, value)| (key.clone(), json(value))).collect()
        }
        plain => serde_json::to_value(plain).unwrap_or_default(),
    }
}
