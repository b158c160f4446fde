//! The few WASI calls that the tests need, which `wasm32-unknown-unknown` has no library for.

#[allow(unsafe_code, clippy::pedantic)]
mod bindings {
    wit_bindgen::generate!({
        generate_all,
        inline: "
            package test:guest;
            world calls {
                import wasi:cli/environment@0.2.0;
                import wasi:cli/stdout@0.2.0;
                import wasi:clocks/monotonic-clock@0.2.0;
                import wasi:filesystem/preopens@0.2.0;
            }
            package wasi:io@0.2.0 {
                interface error { resource error; }
                interface poll { resource pollable { block: func(); } }
                interface streams {
                    use error.{error};
                    variant stream-error { last-operation-failed(error), closed }
                    resource output-stream {
                        blocking-write-and-flush: func(contents: list<u8>) -> result<_, stream-error>;
                    }
                }
            }
            package wasi:clocks@0.2.0 {
                interface monotonic-clock {
                    use wasi:io/poll@0.2.0.{pollable};
                    subscribe-duration: func(when: u64) -> pollable;
                }
            }
            package wasi:filesystem@0.2.0 {
                interface types { resource descriptor; }
                interface preopens {
                    use types.{descriptor};
                    get-directories: func() -> list<tuple<descriptor, string>>;
                }
            }
            package wasi:cli@0.2.0 {
                interface environment {
                    get-environment: func() -> list<tuple<string, string>>;
                    get-arguments: func() -> list<string>;
                }
                interface stdout {
                    use wasi:io/streams@0.2.0.{output-stream};
                    get-stdout: func() -> output-stream;
                }
            }
        ",
    });
}

use bindings::wasi::cli::{environment, stdout};
use bindings::wasi::clocks::monotonic_clock;
use bindings::wasi::filesystem::preopens;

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
