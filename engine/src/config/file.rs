//! The file as written, and the way from it to a [`Config`].

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;
use utoipa::ToSchema;

use super::error::Document;
use super::handler::HandlerTable;
use super::monitoring::{AlertsTable, TracesTable};
use super::node::{InboxTable, Node};
use super::secret::Secret;
use super::source::SourceTable;
use super::values::{Address, Label, Network, Size, Span};
use super::{Config, ConfigError, Fixed, Handler, Source, Tls};
use crate::data_dir::DataDir;
use crate::event::Name;
use crate::list::List;
use crate::providers::{self, Provider};
use crate::runner::Database;
use crate::text::suggest;

/// Longer than the usual load balancer's, which would otherwise reuse a connection as we close it.
const KEEP_ALIVE: Duration = Duration::from_secs(620);
const LISTEN: Address = Address(SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080));
const ADMIN_LISTEN: Address = Address(SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8081));
const DATA_DIR: &str = "data";

type Tables<T> = BTreeMap<Spanned<Label>, T>;

/// Hookmoor's config. Paths are relative to the file.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Root {
    /// Where providers post. Only a restart changes it.
    #[schema(default = json!(LISTEN))]
    listen: Option<Address>,
    /// The folder for the inbox, the tokens and compiled modules. It is made private to its owner.
    /// Only a restart changes it.
    #[schema(value_type = Option<String>, default = json!(DATA_DIR))]
    data_dir: Option<PathBuf>,
    /// How long an idle connection stays open. Keep it above your load balancer's idle timeout, or
    /// that will send requests into closing connections. Only a restart changes it.
    #[schema(default = json!(Span(KEEP_ALIVE)))]
    keep_alive: Option<Span>,
    /// With less than this free, senders get 503, so that outcomes can still be written. By default
    /// it is 256 MiB, or a tenth of a smaller disk.
    disk_reserve: Option<Size>,
    /// The proxies whose `X-Forwarded-For` is believed.
    #[serde(default)]
    #[schema(value_type = Vec<Network>)]
    trusted_proxies: List<Network>,
    tls: Option<Tls>,
    admin: Option<Admin>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, DatabaseTable>)]
    databases: Tables<DatabaseTable>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Provider>)]
    providers: Tables<Provider>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, SourceTable>)]
    pub sources: Tables<SourceTable>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, HandlerTable>)]
    pub handlers: Tables<HandlerTable>,
    #[serde(default)]
    pub inbox: InboxTable,
    #[serde(default)]
    pub node: Node,
    pub alerts: Option<AlertsTable>,
    pub traces: Option<TracesTable>,
}

/// The port for metrics, health checks, the API and the dashboard. It speaks plain HTTP.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Admin {
    /// Where it listens. Only a restart changes it.
    #[schema(default = json!(ADMIN_LISTEN))]
    listen: Option<Address>,
}

/// A Postgres, of version 15 or later, that handlers write to.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DatabaseTable {
    /// Such as `postgres://app@db/shop?sslmode=verify-full`.
    #[schema(value_type = Secret)]
    url: Spanned<Secret>,
    /// The most connections that its handlers hold together, on each node. By default it is 32, or
    /// what the largest `concurrency` needs.
    #[schema(value_type = Option<u16>, minimum = 1)]
    max_connections: Option<NonZeroU16>,
}

pub struct ConfigFile {
    pub(super) document: Document,
    pub(super) root: Root,
    /// Stands in for database URLs whose variable is unset. `dev` gives its private Postgres.
    pub fallback_url: Option<String>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        match std::fs::read_to_string(path) {
            Ok(text) => Self::parse(path, text),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(ConfigError::Missing(path.to_owned()))
            }
            Err(cause) => Err(ConfigError::Unreadable { path: path.to_owned(), cause }),
        }
    }

    pub fn parse(path: &Path, text: String) -> Result<Self, ConfigError> {
        let document = Document { path: path.to_owned(), text, without_secrets: false };
        let root = toml::from_str(&document.text).map_err(|error| document.syntax_error(&error))?;
        Ok(Self { document, root, fallback_url: None })
    }

    /// The same file, as it is now.
    pub fn reread(&self) -> Result<Self, ConfigError> {
        Ok(Self { fallback_url: self.fallback_url.clone(), ..Self::read(&self.document.path)? })
    }

    pub fn migrations(&self) -> PathBuf {
        self.document.resolve("migrations")
    }

    pub fn fixed(&self) -> Fixed {
        let Root { listen, data_dir, keep_alive, tls, admin, .. } = &self.root;
        let admin_listen = admin.as_ref().and_then(|admin| admin.listen.as_ref());
        let resolve = |path| self.document.resolve(path);
        Fixed {
            listen: listen.as_ref().unwrap_or(&LISTEN).0,
            admin_listen: admin_listen.unwrap_or(&ADMIN_LISTEN).0,
            data_dir: DataDir(resolve(data_dir.as_deref().unwrap_or(Path::new(DATA_DIR)))),
            node: self.root.node.clone(),
            keep_alive: keep_alive.as_ref().map_or(KEEP_ALIVE, |span| span.0),
            tls: tls
                .as_ref()
                .map(|tls| Tls { certificate: resolve(&tls.certificate), key: resolve(&tls.key) }),
        }
    }

    pub fn disk_reserve(&self) -> Option<u64> {
        self.root.disk_reserve.as_ref().map(|size| size.0 as u64)
    }

    pub fn database_names(&self) -> Vec<Name> {
        names(&self.root.databases).map(Name::from).collect()
    }

    pub fn source_names(&self) -> Vec<Name> {
        names(&self.root.sources).map(Name::from).collect()
    }

    /// The files that handlers name as their modules.
    pub fn module_files(&self) -> Vec<PathBuf> {
        self.root.handlers.values().filter_map(|table| table.module_file(&self.document)).collect()
    }

    pub fn lacks_database_url(&self) -> bool {
        self.root.databases.values().any(|table| table.url.get_ref().is_unset_variable())
    }

    pub fn database(&self, name: &str) -> Result<Database, ConfigError> {
        let (name, DatabaseTable { url, .. }) =
            self.find("database", &self.root.databases, name)?;
        let name = &name.get_ref().0;
        self.database_at(name, url, &format!("database `{name}`"))
    }

    pub(super) fn database_at(
        &self,
        name: &Name,
        url: &Spanned<Secret>,
        what: &str,
    ) -> Result<Database, ConfigError> {
        let text = match &self.fallback_url {
            Some(fallback) if url.get_ref().is_unset_variable() => Ok(fallback.clone()),
            _ => url.get_ref().read(&self.document),
        };
        (text.and_then(|text| Database::new(name.clone(), &text))).map_err(|advice| {
            self.document.error(&url.span(), format!("the URL of {what}: {advice}"))
        })
    }

    /// A source without its handlers. It reads no secrets but its own.
    pub fn source(&self, name: &str) -> Result<Source, ConfigError> {
        self.source_in(name, &self.document)
    }

    pub(super) fn source_in(&self, name: &str, document: &Document) -> Result<Source, ConfigError> {
        let (name, table) = self.find("source", &self.root.sources, name)?;
        let wanted = table.provider.get_ref();
        let own = self.root.providers.iter().find(|(name, _)| *name.get_ref().0 == **wanted);
        let provider = own
            .map(|(_, provider)| provider.clone())
            .or_else(|| providers::preset(&wanted.to_lowercase()));
        let provider = provider.ok_or_else(|| {
            let known = providers::preset_names()
                .map(|name| name as &str)
                .chain(names(&self.root.providers));
            self.document.error(
                &table.provider.span(),
                format!("unknown provider `{wanted}`; {}", suggest(wanted, known)),
            )
        })?;
        table.resolve(name, &provider, document)
    }

    pub fn resolve(&self) -> Result<Config, ConfigError> {
        if let Some(error) = self.shared_path() {
            return Err(error);
        }
        let databases = self.databases()?;
        let handlers = self.handlers(&databases)?;
        let (mut sources, mut paths) = (BTreeMap::new(), HashMap::new());
        for name in names(&self.root.sources) {
            let mut source = self.source(name)?;
            source.sweep = self.sweep(name)?;
            source.handlers = handlers
                .values()
                .filter(|handler| handler.source == source.name)
                .cloned()
                .collect();
            let source = Arc::new(source);
            paths.extend(
                source
                    .paths
                    .iter()
                    .map(|path| (path.trim_end_matches('/').to_owned(), source.clone())),
            );
            sources.insert(source.name.clone(), source);
        }
        let trusted_proxies = self.root.trusted_proxies.0.iter().map(|network| network.0).collect();
        Ok(Config {
            fixed: self.fixed(),
            disk_reserve: self.disk_reserve(),
            trusted_proxies,
            inbox: self.inbox()?,
            fingerprint: self.fingerprint(&sources),
            max_connections: self.max_connections(&handlers),
            databases,
            sources,
            handlers,
            alerts: self.alerts()?,
            traces: self.traces()?,
            paths,
        })
    }

    /// An error if two sources claim one path.
    pub fn shared_path(&self) -> Option<ConfigError> {
        let mut owners = HashMap::new();
        self.root.sources.iter().find_map(|(label, table)| {
            let name = &label.get_ref().0;
            let mut paths = table.paths(name).into_iter();
            let other = paths.find_map(|path| {
                owners
                    .insert(path.trim_end_matches('/').to_owned(), name)
                    .filter(|&other| other != name)
            })?;
            Some(self.document.error(
                &label.span(),
                format!("sources `{other}` and `{name}` share a path; change the `paths` of one"),
            ))
        })
    }

    fn max_connections(&self, handlers: &BTreeMap<Name, Arc<Handler>>) -> BTreeMap<Name, usize> {
        const USUALLY: usize = 32;
        let of = |name: &Name, table: &DatabaseTable| {
            let users = handlers
                .values()
                .filter(|it| it.database.as_ref().is_some_and(|it| it.name == *name));
            // A quarter is kept for the other handlers.
            let needed = users.map(|handler| handler.concurrency * 4 / 3).fold(USUALLY, usize::max);
            table.max_connections.map_or(needed, |given| given.get().into())
        };
        let tables = self.root.databases.iter().map(|(label, table)| (&label.get_ref().0, table));
        tables.map(|(name, table)| (name.clone(), of(name, table))).collect()
    }

    pub fn databases(&self) -> Result<BTreeMap<Name, Arc<Database>>, ConfigError> {
        names(&self.root.databases)
            .map(|name| Ok((name.into(), Arc::new(self.database(name)?))))
            .collect()
    }

    pub fn handlers(
        &self,
        databases: &BTreeMap<Name, Arc<Database>>,
    ) -> Result<BTreeMap<Name, Arc<Handler>>, ConfigError> {
        let sources = self.source_names();
        let handlers = self.root.handlers.iter().map(|(name, table)| {
            let handler = table.resolve(name, &sources, databases, &self.document)?;
            Ok((handler.name.clone(), Arc::new(handler)))
        });
        handlers.collect()
    }

    pub(super) fn find<'a, T>(
        &self,
        what: &str,
        tables: &'a Tables<T>,
        name: &str,
    ) -> Result<(&'a Spanned<Label>, &'a T), ConfigError> {
        tables.iter().find(|(label, _)| *label.get_ref().0 == *name).ok_or_else(|| {
            ConfigError::Invalid {
                place: self.document.path.display().to_string(),
                message: format!("there is no {what} `{name}`; {}", suggest(name, names(tables))),
            }
        })
    }
}

fn names<T>(tables: &Tables<T>) -> impl Iterator<Item = &str> {
    tables.keys().map(|name| &*name.get_ref().0)
}
