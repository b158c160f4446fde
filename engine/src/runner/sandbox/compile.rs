//! From a module's bytes to native code.

use anyhow::{Context, bail};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmtime::component::Component;
use wasmtime::{Config, Engine, OptLevel, RegallocAlgorithm};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::runner::priority;

pub const NO_HANDLER: &str =
    "it does not implement the world `hookmoor:handler/webhook`; start from `hookmoor handler new`";
/// A module over this holds an interpreter, and keeps every core busy for seconds.
const LARGE: usize = 2 << 20;
/// Hasty code has far larger frames. Only the pages that it touches take memory.
const HASTY_STACK: usize = 64 << 20;

/// Halves the time that an interpreter takes to compile, at the price of slower code.
pub fn in_haste(config: &mut Config) {
    config.cranelift_opt_level(OptLevel::None);
    config.cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass);
    config.max_wasm_stack(HASTY_STACK).async_stack_size(HASTY_STACK + (2 << 20));
}

pub fn compile(engine: &Engine, wasm: &[u8]) -> anyhow::Result<Component> {
    if wasm.len() <= LARGE {
        return component(engine, wasm);
    }
    // Cranelift spreads its work over the pool that it is called in.
    let pool = rayon::ThreadPoolBuilder::new()
        .thread_name(|_| "compile".into())
        .start_handler(|_| priority::demote())
        .build()?;
    pool.install(|| component(engine, wasm))
}

fn component(engine: &Engine, wasm: &[u8]) -> anyhow::Result<Component> {
    let invalid =
        |error| anyhow::Error::from(error).context("it is not valid WebAssembly; build it again");
    match wasm {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            // The encoder panics on a file that has been cut short.
            wasmtime::Module::validate(engine, wasm).map_err(invalid)?;
            let wrapped = wrap(wasm).context(NO_HANDLER)?;
            Component::new(engine, wrapped).map_err(invalid)
        }
        [0, b'a', b's', b'm', ..] => Component::new(engine, wasm).map_err(invalid),
        _ => bail!("it is not a WebAssembly file; give the .wasm that the build made"),
    }
}

/// Makes a component of a core module. One that names no world of its own is taken to be of ours,
/// so a plain compiler is toolchain enough. The adapter is left out unless it imports WASI p1.
fn wrap(core: &[u8]) -> anyhow::Result<Vec<u8>> {
    let mut core = core.to_vec();
    if wit_component::metadata::decode(&core)?.0.is_none() {
        let mut resolve = wit_parser::Resolve::default();
        let package = resolve.push_str("handler.wit", include_str!("../../../wit/handler.wit"))?;
        let world = resolve.select_world(&[package], Some("webhook"))?;
        wit_component::embed_component_metadata(&mut core, &resolve, world, StringEncoding::UTF8)?;
    }
    ComponentEncoder::default()
        .module(&core)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()
}
