//! The WASI calls that the tests need, which `std` does not make on `wasm32-unknown-unknown`.

use wasip2::cli::{environment, stdout};
use wasip2::clocks::monotonic_clock;
use wasip2::filesystem::preopens;

pub fn print(text: &str) {
    stdout::get_stdout().blocking_write_and_flush(text.as_bytes()).unwrap();
}

pub fn sleep_for_an_hour() {
    monotonic_clock::subscribe_duration(3_600_000_000_000).block();
}

pub fn surroundings() -> String {
    let (variables, arguments) = (environment::get_environment(), environment::get_arguments());
    format!("{variables:?} {arguments:?} {:?}", preopens::get_directories())
}
