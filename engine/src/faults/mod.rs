//! Faults that the tests inject. Without the `faults` feature, every function here is empty.
//!
//! A fault is on while a file of its name is in the folder that `HOOKMOOR_FAULTS` names.

#[cfg(feature = "faults")]
mod disk;
#[cfg(feature = "faults")]
mod switches;

#[cfg(feature = "faults")]
pub use self::{
    disk::disk,
    switches::{is_on, number, point},
};

#[cfg(not(feature = "faults"))]
pub fn point(_name: &str) {}

#[cfg(not(feature = "faults"))]
pub fn is_on(_name: &str) -> bool {
    false
}

#[cfg(not(feature = "faults"))]
pub fn number(_name: &str) -> Option<u64> {
    None
}

#[cfg(not(feature = "faults"))]
pub fn disk(file: std::fs::File) -> impl redb::StorageBackend {
    redb::backends::FileBackend::new(file)
}
