//! `init`: a project that works as it is written.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::json;

use super::output::Output;
use crate::builtin;
use crate::config::json_schema;
use crate::data_dir::{random_token, write_private};

pub const PAYMENT: &str = include_str!("../../templates/payment.json");

const FILES: &[(&str, &str)] = &[
    ("migrations/0001_stripe.sql", builtin::STRIPE_SCHEMA),
    ("migrations/0002_github.sql", builtin::GITHUB_SCHEMA),
    ("events/payment.json", PAYMENT),
    ("events/pull-request.json", include_str!("../../templates/pull-request.json")),
    // In the folders themselves, so that a project's own .gitignore needs no edit.
    ("secrets/.gitignore", "*\n"),
    ("data/.gitignore", "*\n"),
];

pub fn run(config: &Path, output: Output) -> anyhow::Result<()> {
    ensure!(
        !config.exists(),
        "{} exists already; run `init` in another folder, or remove it first",
        config.display()
    );
    let folder = config.parent().unwrap_or(Path::new(""));
    // `dev` would apply an application's own migrations a second time.
    let mut migrations = fs::read_dir(folder.join("migrations")).into_iter().flatten().flatten();
    ensure!(
        migrations.all(|entry| FILES.iter().any(|(name, _)| entry.path().ends_with(name))),
        "migrations/ holds another tool's files; run `init` in a folder of its own"
    );
    let secrets = [
        ("secrets/stripe", format!("whsec_{}\n", random_token())),
        ("secrets/github", random_token() + "\n"),
    ];

    let schema = format!("{:#}\n", json_schema());
    let files = FILES.iter().copied().chain([("hookmoor.schema.json", &*schema)]);
    let files = files.map(|(name, text)| (folder.join(name), text, false));
    let secrets = secrets.iter().map(|(name, text)| (folder.join(name), text.as_str(), true));
    let config = (config.to_owned(), include_str!("../../templates/hookmoor.toml"), false);
    for (path, text, private) in files.chain(secrets).chain([config]) {
        let kept = path.exists();
        if !kept {
            let write = || {
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                if private { write_private(&path, text.as_bytes()) } else { fs::write(&path, text) }
            };
            write().with_context(|| format!("cannot write {}", path.display()))?;
        }
        output.say(
            &json!({ "file": path, "written": !kept }),
            format!("{} {}", if kept { "kept " } else { "wrote" }, path.display()),
        )?;
    }
    output.note("")?;
    output.note(
        "Run `hookmoor dev`. Then, in another terminal: `hookmoor send stripe events/payment.json`",
    )
}
