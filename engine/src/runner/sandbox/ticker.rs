//! The thread that makes running guests check their deadlines. It sleeps while there are none.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

pub const TICK: Duration = Duration::from_millis(50);
/// It wakes this often to end with its engine.
const WHEN_IDLE: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Ticker {
    guests: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticker going until it is dropped.
pub struct Ticking(Arc<AtomicUsize>);

impl Ticker {
    pub fn start(engine: &Engine) -> io::Result<Self> {
        let (engine, guests) = (engine.weak(), Arc::<AtomicUsize>::default());
        let counted = guests.clone();
        let tick = move || {
            while engine.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                if counted.load(Ordering::SeqCst) == 0 {
                    thread::park_timeout(WHEN_IDLE);
                }
                thread::sleep(TICK);
            }
        };
        let thread = thread::Builder::new().name("epoch".into()).spawn(tick)?.thread().clone();
        Ok(Self { guests, thread })
    }

    pub fn keep_going(&self) -> Ticking {
        self.guests.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        Ticking(self.guests.clone())
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}
