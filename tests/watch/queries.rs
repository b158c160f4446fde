//! The rules, the Grafana dashboard and the docs, against the metrics that an engine really exports.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::harness::script::*;
use crate::harness::*;

const KEYWORDS: &str =
    "sum min max topk by without and rate increase clamp_min histogram_quantile label_values up";
/// Prometheus adds them.
const TARGET_LABELS: [&str; 2] = ["job", "instance"];

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

/// The names in a piece of `PromQL` or of a scrape, outside quotes and ranges.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let outside = text.split(['"', '[', ']']).step_by(2);
    let words = outside.flat_map(|part| part.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.filter(|word| word.starts_with(|c: char| c.is_ascii_lowercase()))
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("monitoring/grafana.json")).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let targets = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    let queries = targets.map(|target| {
        let legend = text(&target["legendFormat"]);
        let labels: Vec<_> =
            legend.split("{{").skip(1).map(|it| it.split("}}").next().unwrap()).collect();
        format!("{} {}", text(&target["expr"]), labels.join(" "))
    });
    let variables =
        list(&dashboard["templating"]["list"]).into_iter().filter(|it| it["type"] == "query");
    queries.chain(variables.map(|variable| text(&variable["query"]))).collect()
}

fn rule_queries() -> Vec<String> {
    let rules = read("monitoring/alerts.yml");
    let query =
        |rule: &str| rule.split("labels:").next().unwrap().split("for:").next().unwrap().to_owned();
    rules.split("expr:").skip(1).map(query).collect()
}

#[test]
fn every_query_names_metrics_and_labels_that_exist_and_every_metric_is_documented() {
    let db = Postgres::start();
    let api = Mock::serve(|_| Reply::new(200, r#"{"data": []}"#));
    let config = format!(
        "{GUEST}\n[sources.stripe]\nprovider = 'stripe'\nsecrets = '{STRIPE_SECRET}'\nmax_silence = '1h'
         sweep = {{ api_key = 'k', api_url = '{}' }}",
        api.url()
    );
    let engine = Engine::start(&db.url(), &config);
    engine.accept([plain("evt_1"), plain("evt_1")]);
    assert_eq!(engine.post(&Webhook::unsigned("/webhooks/stripe", "{}")), 400);
    engine.cli(&["sweep"]);
    engine.until_idle();

    let (scrape, docs) = (engine.metrics(), read("docs/reference/metrics.md"));
    let mut exported: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for line in scrape.lines().filter(|line| line.starts_with("webhook")) {
        exported.entry(names(line).next().unwrap()).or_default().extend(names(line).skip(1));
    }
    let queries = [dashboard_queries(), rule_queries()].concat();
    assert!(queries.len() > 30);
    for query in &queries {
        let (metrics, others): (Vec<_>, Vec<_>) =
            names(query).partition(|name| name.starts_with("webhook"));
        let labels = others
            .iter()
            .filter(|name| !KEYWORDS.split(' ').chain(TARGET_LABELS).any(|it| it == **name));
        for metric in metrics {
            let has = exported.get(metric).unwrap_or_else(|| panic!("no {metric}, for {query}"));
            assert!(
                labels.clone().all(|label| has.contains(label)),
                "{metric} has {has:?}, for {query}"
            );
        }
    }
    for line in scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        let metric = names(line).next().unwrap();
        let row = docs.lines().find(|row| row.starts_with(&format!("| `{metric}` |")));
        let row = row.unwrap_or_else(|| panic!("{metric} is not documented"));
        let labels = exported.get(metric).or_else(|| exported.get(&*format!("{metric}_count")));
        for label in labels.unwrap() {
            assert_contains(row.split('|').nth(3).unwrap(), &format!("`{label}`"));
        }
    }
}
