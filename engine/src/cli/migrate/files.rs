//! The files in `migrations/`, which may have been written for another tool. No undo is ever run.

use std::fs;
use std::path::Path;

use anyhow::Context;

/// The comments that start a file's undo: for dbmate, goose, sql-migrate, node-pg-migrate and tern.
const UNDO_MARKS: [&str; 5] =
    ["migrate:down", "+goose down", "+migrate down", "down migration", "create above / drop below"];

pub struct Migration {
    pub name: String,
    pub text: String,
}

impl Migration {
    /// Its text, up to any undo.
    pub fn up(&self) -> &str {
        let starts_undo = |line: &str| {
            let comment = line.trim_start().strip_prefix("--").unwrap_or_default();
            let comment = comment.trim_start_matches(['-', ' ', '\t']).to_lowercase();
            UNDO_MARKS.iter().any(|mark| comment.starts_with(mark))
        };
        let lines = self.text.split_inclusive('\n').take_while(|line| !starts_undo(line));
        &self.text[..lines.map(str::len).sum()]
    }
}

/// In the order that they are applied.
pub fn read(folder: &Path) -> anyhow::Result<Vec<Migration>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().display().to_string()));
    let read = |name: String| {
        let path = folder.join(&name);
        let text = fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}; save it as UTF-8", path.display()))?;
        // So that a checkout on Windows is the same migration.
        Ok(Migration { name, text: text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n") })
    };
    chosen(names.collect::<std::io::Result<_>>()?).into_iter().map(read).collect()
}

fn chosen(mut names: Vec<String>) -> Vec<String> {
    let all: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
    let is_undo = |stem: &str| {
        let has_twin = |start: &str| all.contains(&format!("{start}up.sql"));
        // Flyway's is U2__name.
        stem.starts_with('u') && stem.contains("__") && !version(&stem[1..]).is_empty()
            || stem
                .strip_suffix("down")
                .is_some_and(|start| start.ends_with('.') || has_twin(start))
    };
    names.retain(|name| {
        let name = name.to_lowercase();
        !name.starts_with('.') && name.strip_suffix(".sql").is_some_and(|stem| !is_undo(stem))
    });
    names.sort_by_cached_key(|name| {
        let version = version(name.trim_start_matches(['V', 'v']));
        (version.is_empty(), version, name.clone())
    });
    names
}

/// The numbers that a name starts with: `2_a`, `1.10_a` or `2027-01-02-a`.
fn version(name: &str) -> Vec<u128> {
    let start = name.split(|c: char| !c.is_ascii_digit() && !"._-".contains(c)).next();
    start.unwrap_or_default().split(['.', '_', '-']).map_while(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_go_by_their_numbers_and_undos_are_left_out() {
        let applied = |names: &str| chosen(names.split(' ').map(str::to_owned).collect()).join(" ");
        assert_eq!(
            applied("z.sql 10_b.SQL 9_a.sql 9_a.down.sql .8.sql a.txt"),
            "9_a.sql 10_b.SQL z.sql"
        );
        assert_eq!(applied("V1.10__b.sql U1.2__a.sql V1.2__a.sql"), "V1.2__a.sql V1.10__b.sql");
        assert_eq!(
            applied("1_a_down.sql 1_a_up.sql 2_scale_down.sql"),
            "1_a_up.sql 2_scale_down.sql"
        );
    }

    #[test]
    fn an_undo_in_the_same_file_is_not_run() {
        for mark in ["-- migrate:down", "-- +goose Down", "---- create above / drop below ----"] {
            let text = format!("-- up\nCREATE TABLE a ();\n{mark}\nDROP TABLE a;");
            assert_eq!(Migration { name: String::new(), text }.up(), "-- up\nCREATE TABLE a ();\n");
        }
    }
}
