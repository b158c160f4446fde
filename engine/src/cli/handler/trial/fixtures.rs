//! Fixtures: payload files, made into events as their source would make them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use serde::de::IgnoredAny;

use crate::config::Source;
use crate::event::{Moment, Request};
use crate::providers::{Draft, UNKNOWN_KIND};
use crate::trial::Case;
use crate::verifier::examine_trusted;

/// A folder stands for its .json files, in the order of their names.
pub fn read(paths: &[PathBuf], source: &Source, kind: Option<&str>) -> anyhow::Result<Vec<Case>> {
    let mut cases = Vec::new();
    for path in paths {
        let mut files = vec![path.clone()];
        if path.is_dir() {
            files = fs::read_dir(path)?
                .map(|entry| Ok(entry?.path()))
                .collect::<std::io::Result<_>>()?;
            files.retain(|file| is_json(file) && !stem(file).starts_with('.'));
            files.sort_by_key(|file| (split_number(&stem(file)).0, file.clone()));
        }
        for file in files {
            let found = events_in(&file, source, kind);
            cases.extend(
                found.with_context(|| format!("cannot use the fixture {}", file.display()))?,
            );
        }
    }
    Ok(cases)
}

fn events_in(file: &Path, source: &Source, kind: Option<&str>) -> anyhow::Result<Vec<Case>> {
    let body = fs::read(file)?;
    if is_json(file) {
        let text = str::from_utf8(&body).context("save it as UTF-8")?;
        serde_json::from_str::<IgnoredAny>(text.trim_start_matches('\u{FEFF}'))
            .context("it is not JSON")?;
    }
    let name = stem(file);
    let kind = match (kind, split_number(&name).1) {
        // GitHub has no type with a hyphen, and many file names have one.
        (None, named) if &*source.provider == "github" => named.replace('-', "_"),
        (given, named) => given.unwrap_or(named).to_owned(),
    };
    let draft = Draft {
        path: source.paths[0].clone(),
        body,
        kind: Some(kind.clone()),
        id: Some(name),
        content_type: (!is_json(file)).then(|| "application/x-www-form-urlencoded".into()),
    };
    let sent = source.endpoint.sign(draft, Timestamp::now())?;
    let arrival = examine_trusted(source, &sent.headers, &sent.body, Moment::now());
    let request = Arc::new(Request::unpack(&arrival.request.0).expect("it has just been packed"));
    let cases = arrival.events.into_iter().map(|mut event| {
        if event.kind == UNKNOWN_KIND {
            event.kind.clone_from(&kind);
        }
        Case { event, request: request.clone(), file: Some(file.display().to_string()) }
    });
    Ok(cases.collect())
}

fn is_json(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// `2-push` is the second fixture, and a `push`.
fn split_number(name: &str) -> (u64, &str) {
    let numbered =
        name.split_once(['-', '_']).and_then(|(number, rest)| Some((number.parse().ok()?, rest)));
    numbered.unwrap_or((u64::MAX, name))
}
