//! The WASM sandbox. A module gets the contract's functions, clocks, randomness and the hosts that its
//! handler lists, and nothing else.

mod host;
mod instance;
mod limits;
mod output;
mod wasi;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine};

use host::Host;
pub use instance::{Instance, Ran, Stop};

use super::contract::{Webhook, WebhookPre};
use super::network::Network;
use crate::event::{Name, Version};

/// How often running guests check their deadline.
const TICK: Duration = Duration::from_millis(50);

pub struct Sandbox {
    engine: Engine,
    linker: Linker<Host>,
}

/// Compiled and linked, so an instance takes microseconds.
#[derive(Clone)]
pub struct Module {
    pub version: Version,
    linked: WebhookPre<Host>,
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
    /// The cache holds native code, so it belongs in a private folder.
    pub fn new(cache: Option<PathBuf>) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true);
        if let Some(folder) = cache {
            let mut cache = CacheConfig::new();
            cache.with_directory(std::path::absolute(folder)?);
            config.cache(Some(Cache::new(cache)?));
        }
        let engine = Engine::new(&config)?;

        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        Webhook::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;

        let ticking = engine.weak();
        std::thread::Builder::new().name("epoch".into()).spawn(move || {
            while ticking.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        })?;
        Ok(Self { engine, linker })
    }

    /// Takes a component, or a core module with WIT metadata. It can take seconds.
    pub fn compile(&self, wasm: &[u8]) -> anyhow::Result<Module> {
        let invalid = |error| {
            anyhow::Error::from(error).context("it is not valid WebAssembly; build it again")
        };
        let component = match wasm {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
                // The encoder panics on a file that has been cut short.
                wasmtime::Module::validate(&self.engine, wasm).map_err(invalid)?;
                Component::new(&self.engine, wrap(wasm)?)
            }
            [0, b'a', b's', b'm', ..] => Component::new(&self.engine, wasm),
            _ => bail!("it is not a WebAssembly file; give the .wasm that the build made"),
        };
        let component = component.map_err(invalid)?;
        let linked = (self.linker.instantiate_pre(&component).and_then(WebhookPre::new))
            .map_err(anyhow::Error::from)
            .context("it does not implement the world `hookmoor:handler/webhook`; build it with a Hookmoor SDK")?;
        Ok(Module { version: Version::of(wasm), linked })
    }
}

fn wrap(core: &[u8]) -> anyhow::Result<Vec<u8>> {
    let encoder = wit_component::ComponentEncoder::default().module(core);
    encoder.and_then(|mut encoder| encoder.encode()).context(
        "it was not built with a Hookmoor SDK for wasm32-unknown-unknown or wasm32-wasip2; build it again",
    )
}
