//! The commands and the config that pages show.

use std::fs;
use std::path::Path;

use clap::Parser as _;
use clap::error::ErrorKind;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use toml::{Table, Value};

use super::{assert_no_faults, pages, repository};
use crate::cli::Args;
use crate::config::{ConfigFile, json_schema};

/// What an example may take for granted.
const AROUND: &str = "
    databases.default.url.env = 'DATABASE_URL'
    inbox.url.env = 'INBOX_URL'
    sources.stripe = { provider = 'stripe', secrets.env = 'SECRET' }
    sources.github = { provider = 'github', secrets.env = 'SECRET' }
";

/// Each piece of code with its language, which is empty within a sentence.
fn code(page: &str) -> Vec<(String, String)> {
    let (mut pieces, mut block) = (Vec::new(), None);
    for event in Parser::new_ext(page, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                let language = info.split_whitespace().next().unwrap_or("text");
                block = Some((language.to_owned(), String::new()));
            }
            Event::Text(text) => block.iter_mut().for_each(|(_, code)| *code += &text),
            Event::End(TagEnd::CodeBlock) => pieces.extend(block.take()),
            Event::Code(text) => pieces.push((String::new(), text.into_string())),
            _ => {}
        }
    }
    pieces
}

/// What is wrong with the calls of `hookmoor` in a line of shell.
pub fn command_faults(line: &str) -> Vec<clap::Error> {
    let words = shlex::split(&line.replace(['(', ')'], " ; ")).unwrap_or_default();
    let commands = words.split(|word| ["$", "&", "&&", ";", "|", "<", ">"].contains(&&**word));
    let ours = commands.filter(|words| words.first().is_some_and(|word| word == "hookmoor"));
    ours.filter_map(|words| Args::try_parse_from(words).err()).collect()
}

#[test]
fn every_command_and_flag_that_a_page_names_exists() {
    let (mut faults, mut lines) = (Vec::new(), 0);
    for (path, page) in pages() {
        let shell = code(&page).into_iter().filter(|it| ["", "sh", "console"].contains(&&*it.0));
        for (_, code) in shell {
            lines += code.matches("hookmoor ").count();
            // Pages leave values out, or put names in their place.
            let unknown = code.lines().flat_map(command_faults).filter(|fault| {
                matches!(fault.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand)
            });
            faults.extend(unknown.map(|fault| format!("{}: {code}: {fault}", path.display())));
        }
    }
    assert!(lines > 100);
    assert_no_faults(faults);
}

#[test]
fn every_example_of_config_loads_and_fits_the_json_schema() {
    let mut examples = Vec::new();
    for (path, page) in pages() {
        let toml = code(&page).into_iter().filter(|(language, _)| language == "toml");
        examples.extend(toml.map(|(_, text)| (path.clone(), text)));
    }
    examples.retain(|(_, text)| !text.contains("[dependencies]"));
    for file in ["engine/templates", "packaging/docker", "packaging/systemd"] {
        let path = repository().join(file).join("hookmoor.toml");
        examples.push((path.clone(), fs::read_to_string(path).unwrap()));
    }
    assert!(examples.len() > 20);

    let schema = jsonschema::validator_for(&json_schema()).unwrap();
    assert_no_faults(examples.iter().filter_map(|(path, text)| {
        // A fragment with no table may be a source's.
        let as_a_sources = || load(&format!("[sources.stripe]\n{text}"), &schema);
        let fault = load(text, &schema).or_else(|fault| as_a_sources().map_err(|_| fault)).err()?;
        Some(format!("{}: {fault}\n{text}", path.display()))
    }));
}

#[test]
fn the_json_schema_refuses_what_the_engine_would() {
    let schema = jsonschema::validator_for(&json_schema()).unwrap();
    for text in [
        "lisen = '127.0.0.1:1'",
        "node.role = 'send'",
        "sources.shop.secrets = 'text'",
        "providers.acme.auth = [{ scheme = 'md5' }]",
        "sources.shop = { provider = 'stripe', secrets = [{ evn = 'A' }] }",
        "handlers.a = { source = 's', events = '*', module = 'm', retry.attempts = '3' }",
    ] {
        assert!(!schema.is_valid(&toml::from_str(text).unwrap()), "{text}");
        assert!(ConfigFile::parse(Path::new("hookmoor.toml"), text.to_owned()).is_err(), "{text}");
    }
}

fn load(text: &str, schema: &jsonschema::Validator) -> anyhow::Result<()> {
    let mut config: Table = AROUND.parse()?;
    merge(&mut config, text.parse()?);
    let mut config = Value::Table(config);
    schema.validate(&serde_json::to_value(&config)?).map_err(|it| anyhow::anyhow!("{it}"))?;
    let folder = tempfile::tempdir()?;
    provide(&mut config, "", folder.path());
    ConfigFile::parse(&folder.path().join("hookmoor.toml"), toml::to_string(&config)?)?
        .resolve()?;
    Ok(())
}

fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(Value::Table(into)), Value::Table(from)) if key != "url" && key != "secrets" => {
                merge(into, from);
            }
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

/// Makes up the secrets and the event schemas that the value at `path` names.
fn provide(value: &mut Value, path: &str, folder: &Path) {
    match value {
        Value::Table(table) if table.contains_key("env") || table.contains_key("file") => {
            let text = match path.rsplit('.').next().unwrap() {
                _ if path == ".alerts.url" => "https://chat.example.com/hook",
                "url" => "postgres://app@localhost/shop",
                "basic" => "user:password",
                _ => "YW4gZXhhbXBsZSdzIHNlY3JldCBpcyBtYWRlIHVw",
            };
            table.retain(|key, _| key == "expires");
            table.insert("text".into(), text.into());
        }
        Value::Table(table) => {
            for (key, value) in table.iter_mut().filter(|(key, _)| *key != "settings") {
                provide(value, &format!("{path}.{key}"), folder);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| provide(item, path, folder)),
        Value::String(file) if path.contains(".schema") => {
            fs::write(folder.join(file), "{}").unwrap();
        }
        _ => {}
    }
}
