//! How fast each HMAC provider is acknowledged, beside Stripe. `docs/providers.md` has the command.

use std::collections::BTreeMap;
use std::time::Instant;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::samples::{SAMPLES, SIZE, provider, request, secret};
use super::support::*;
use crate::harness::*;

const CONNECTIONS: u32 = 64;
const EACH: u32 = 64;
const ROUNDS: usize = 11;
/// Every ratio is to Stripe, so it runs more often.
const STRIPE_RUNS: usize = 5;

fn sources() -> String {
    let sources = SAMPLES.iter().map(|(name, _)| {
        source(name, provider(name), &format!("public_url = '{PUBLIC_URL}'"))
            .replace(SECRET, &secret(provider(name)))
    });
    sources.collect()
}

/// Every event gets a delivery, but the handlers are paused so that only intake is measured.
fn start(db: &Postgres) -> Engine {
    let handlers: String = SAMPLES.iter().map(|(name, _)| recorder(name, name)).collect();
    let project = Project::new(&db.url(), &(sources() + &handlers));
    let mut serve = project.command(&["serve"]);
    serve.env_remove("HOOKMOOR_FAULTS");
    let engine = project.launch_with(serve);
    engine.until_live();
    for (name, _) in SAMPLES {
        engine.cli(&["pause", name]);
    }
    engine
}

async fn acks_per_second(engine: &Engine, (name, shape): (&str, &str)) -> f64 {
    let mut senders = Vec::new();
    for _ in 0..CONNECTIONS {
        let requests: Vec<_> = (0..EACH).map(|_| request(name, shape).bytes()).collect();
        let mut stream = TcpStream::connect(engine.intake).await.unwrap();
        senders.push(async move {
            let mut answer = [0; 512];
            for request in requests {
                stream.write_all(&request).await.unwrap();
                let length = stream.read(&mut answer).await.unwrap();
                assert!(answer[..length].starts_with(b"HTTP/1.1 200"), "{name}");
            }
        });
    }
    let started = Instant::now();
    join_all(senders).await;
    f64::from(CONNECTIONS * EACH) / started.elapsed().as_secs_f64()
}

#[test]
fn every_sample_is_the_same_size_and_is_accepted_as_a_new_event() {
    let engine = project(&sources()).start();
    for (name, shape) in SAMPLES.iter().chain(SAMPLES) {
        let request = request(name, shape);
        assert_eq!((request.body.len(), engine.post(&request)), (SIZE, 200), "{name}");
    }
    let stored = engine.json(&["events", "--limit", "100"]);
    assert_eq!(stored.len(), 2 * SAMPLES.len());
    assert!(!column(&stored, "type").contains(&"unknown"));
}

#[test]
#[ignore = "a measurement, which needs a release build and an idle machine"]
fn the_rate_of_each_hmac_provider_is_printed_beside_stripes() {
    let db = Postgres::start();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let mut order = [&[SAMPLES[0]; STRIPE_RUNS - 1][..], SAMPLES].concat();
    let mut rates = BTreeMap::<_, Vec<f64>>::new();
    for _ in 0..ROUNDS {
        let engine = start(&db);
        runtime.block_on(acks_per_second(&engine, SAMPLES[0]));
        fastrand::shuffle(&mut order);
        for &sample in &order {
            let rate = runtime.block_on(acks_per_second(&engine, sample));
            rates.entry(sample.0).or_default().push(rate);
        }
        assert_eq!(engine.status()["pending"], (order.len() + 1) * (CONNECTIONS * EACH) as usize);
    }

    for rates in rates.values_mut() {
        rates.sort_by(f64::total_cmp);
    }
    let quartile = |rates: &[f64], which| rates[rates.len() * which / 4];
    let stripe = quartile(&rates["stripe"], 2);
    println!("{:18} {:>7} {:>9} {:>15}", "provider", "acks/s", "of Stripe", "quartiles");
    for (name, rates) in &rates {
        let [low, median, high] = [1, 2, 3].map(|which| quartile(rates, which));
        println!("{name:18} {median:7.0} {:8.0}% {low:7.0} {high:7.0}", 100.0 * median / stripe);
    }
}
