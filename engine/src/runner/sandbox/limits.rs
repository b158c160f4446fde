//! A bound on all of an instance's memory. wasmtime's own is for each memory, of which there can be many.

use bytesize::ByteSize;
use wasmtime::{ResourceLimiter, Result};

pub struct MemoryLimit {
    pub limit: usize,
    pub used: usize,
}

impl MemoryLimit {
    /// Traps rather than returning false, so that the reason is ours and not the guest's bare abort.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limit {
            let limit = ByteSize(self.limit as u64);
            wasmtime::bail!(
                "it needed more than {limit} of memory; use less, or raise the handler's `memory`"
            );
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        200
    }

    fn tables(&self) -> usize {
        200
    }

    /// Each reserves 4 GiB of address space.
    fn memories(&self) -> usize {
        8
    }
}
