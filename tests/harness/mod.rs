//! What the tests share: a real engine, a real Postgres, and senders that know nothing of either.

mod authority;
mod engine;
mod http;
pub mod load;
mod look;
mod mock;
mod pooler;
mod postgres;
mod project;
mod proxy;
pub mod script;
pub mod store;
mod webhook;

use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use authority::Authority;
pub use engine::Engine;
pub use http::{Connection, Response};
pub use mock::{Asked, Mock, Reply};
pub use pooler::PgBouncer;
pub use postgres::Postgres;
pub use project::Project;
pub use proxy::{Cut, Proxy};
pub use webhook::{GITHUB_SECRET, STRIPE_SECRET, Webhook, hmac_hex, unix_now};

/// Far longer than anything takes. It is there so that a hang fails, not to time anything.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Asks until `probe` has an answer.
#[track_caller]
pub fn until_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        // A long wait is for work that needs the CPU more than we need news of it.
        let (shortest, longest) = (Duration::from_millis(10), Duration::from_millis(250));
        std::thread::sleep((started.elapsed() / 10).clamp(shortest, longest));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}

/// Below the range that outgoing connections use, so that it stays free across a restart. No two
/// tests get the same. It is tried by connecting, since a listener could live on in a forked child.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(10_000..28_000).into());
    let mut candidates = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    candidates.find(|&port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err()).unwrap()
}

/// Whether this is the run in which projects keep their inboxes in their databases.
pub fn inbox_is_postgres() -> bool {
    std::env::var("HOOKMOOR_INBOX").is_ok_and(|inbox| inbox == "postgres")
}

/// `HOOKMOOR_BINARY` names another, such as a release build, by its full path.
pub fn binary() -> String {
    std::env::var("HOOKMOOR_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_hookmoor").to_owned())
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// A module from `handlers/`, or the tests' own `guest`.
pub fn module(name: &str) -> Vec<u8> {
    let path =
        repository().join(format!("target/handlers/wasm32-unknown-unknown/release/{name}.wasm"));
    std::fs::read(path).expect("run scripts/build-handlers first, as scripts/test does")
}

/// The guest, reporting another version.
pub fn guest_version(letter: char) -> Vec<u8> {
    let mut wasm = module("guest");
    let at = memchr::memmem::find(&wasm, b"guest-version-a").unwrap();
    wasm[at + "guest-version-".len()] = letter as u8;
    wasm
}

/// A path among the public vectors and payloads, which are kept beside the repository.
pub fn shared(path: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(path);
    if !path.exists() {
        // Past the test runner's capture, so that a passing run shows it.
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            b"skipped: ../shared is not beside this clone\n",
        );
    }
    path.exists().then_some(path)
}

/// The `.json` files in each folder of `folder`, with that folder's name.
pub fn payloads(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = |folder: &Path| {
        std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
    };
    let mut files: Vec<_> = entries(folder).flat_map(|folder| entries(&folder)).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    let folder_of =
        |file: &Path| file.parent().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    files.iter().map(|file| (folder_of(file), std::fs::read(file).unwrap())).collect()
}
