//! The WASM sandbox. A module gets the contract's functions, clocks, randomness and the hosts that its
//! handler lists, and nothing else.

mod backtrace;
mod cache;
mod compile;
mod host;
mod instance;
mod limits;
mod output;
mod ticker;
mod wasi;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine};

use cache::{Cache, Pin};
use host::Host;
pub use instance::{Instance, Ran, Stop};
use ticker::Ticker;

use super::contract::{Webhook, WebhookPre};
use super::network::Network;
use crate::event::{Name, Version};

pub struct Sandbox {
    engine: Engine,
    linker: Linker<Host>,
    ticker: Ticker,
    cache: Option<Cache>,
}

/// Compiled and linked, so an instance takes microseconds.
#[derive(Clone)]
pub struct Module {
    pub version: Version,
    linked: WebhookPre<Host>,
    ticker: Ticker,
    _pin: Option<Arc<Pin>>,
}

/// A module with all that its instances need.
#[derive(Clone)]
pub struct Program {
    pub handler: Name,
    pub module: Module,
    /// A JSON object.
    pub settings: Arc<str>,
    pub network: Arc<Network>,
    pub memory: usize,
    pub timeout: Duration,
}

impl Sandbox {
    /// The cache holds native code, so it belongs in a private folder. With none, the code serves
    /// one command, and is compiled in haste.
    pub fn new(cache: Option<PathBuf>) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true);
        if cache.is_none() {
            compile::in_haste(&mut config);
        }
        let engine = Engine::new(&config)?;

        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        Webhook::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;

        let ticker = Ticker::start(&engine)?;
        let cache = cache.map(|folder| Cache::new(folder, engine.clone()));
        Ok(Self { engine, linker, ticker, cache })
    }

    /// Takes a component or a core module. It can take seconds, unless the cache has it.
    pub fn compile(&self, wasm: &[u8]) -> anyhow::Result<Module> {
        let version = Version::of(wasm);
        let module = |linked, pin: Option<Pin>| Module {
            version,
            linked,
            ticker: self.ticker.clone(),
            _pin: pin.map(Arc::new),
        };
        let cache = self.cache.as_ref().map(|cache| (cache, cache.path(wasm)));
        if let Some((component, pin)) = cache.as_ref().and_then(|(cache, path)| cache.load(path)) {
            return Ok(module(self.link(&component)?, Some(pin)));
        }

        let started = Instant::now();
        let component = compile::compile(&self.engine, wasm)?;
        let linked = self.link(&component)?;
        tracing::info!(%version, took = format!("{:.1?}", started.elapsed()), "compiled a module");
        let stored = cache.map(|(cache, path)| cache.store(&path, &component)).transpose();
        let pin = stored.unwrap_or_else(|error| {
            let reason = format!("{error:#}");
            tracing::warn!(reason, "cannot cache a module, so the next start compiles it again");
            None
        });
        Ok(module(linked, pin))
    }

    fn link(&self, component: &Component) -> anyhow::Result<WebhookPre<Host>> {
        (self.linker.instantiate_pre(component).and_then(WebhookPre::new))
            .map_err(anyhow::Error::from)
            .context(compile::NO_HANDLER)
    }
}
