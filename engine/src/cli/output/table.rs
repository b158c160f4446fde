//! Aligned columns.

use std::io::{BufWriter, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::style;
use crate::text::printable;

const GAP: usize = 2;

type Row = Vec<(Style, String)>;

/// Its rows may come a few at a time, so its columns only ever widen.
pub struct Table {
    head: Vec<String>,
    /// Empty until the first row has been printed.
    widths: Vec<usize>,
}

/// Prints rows that each start with their label.
pub fn table(rows: impl IntoIterator<Item = impl AsRef<[String]>>) -> anyhow::Result<()> {
    let styled = |row: &[String]| {
        let cells = row.iter().enumerate();
        let style = |at, cell| if at == 0 { style::HEADING } else { style::of_cell(&row[0], cell) };
        cells.map(|(at, cell)| (style(at, cell), printable(cell).into_owned())).collect()
    };
    let rows: Vec<Row> = rows.into_iter().map(|row| styled(row.as_ref())).collect();
    Table::new(&[]).write(&rows)
}

impl Table {
    pub fn new(head: &[&str]) -> Self {
        Self { head: head.iter().map(ToString::to_string).collect(), widths: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.widths.is_empty()
    }

    /// The head is printed with the first row.
    pub fn print(
        &mut self,
        rows: impl IntoIterator<Item = impl AsRef<[String]>>,
    ) -> anyhow::Result<()> {
        let styled = |row: &[String]| {
            let cells = self.head.iter().zip(row);
            cells
                .map(|(label, cell)| (style::of_cell(label, cell), printable(cell).into_owned()))
                .collect()
        };
        let mut rows: Vec<Row> = rows.into_iter().map(|row| styled(row.as_ref())).collect();
        if self.is_empty() && !rows.is_empty() {
            rows.insert(0, self.head.iter().map(|label| (style::HEADING, label.clone())).collect());
        }
        self.write(&rows)
    }

    fn write(&mut self, rows: &[Row]) -> anyhow::Result<()> {
        for row in rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, (_, cell)) in self.widths.iter_mut().zip(row) {
                *width = cell.width().max(*width);
            }
        }
        let mut out = BufWriter::new(anstream::stdout().lock());
        for row in rows {
            // Padding waits for a cell to follow, so that no line ends in spaces.
            let mut padding = 0;
            for (width, (style, cell)) in self.widths.iter().zip(row) {
                if !cell.is_empty() {
                    write!(out, "{:padding$}{style}{cell}{style:#}", "")?;
                    padding = 0;
                }
                padding += width - cell.width() + GAP;
            }
            writeln!(out)?;
        }
        Ok(out.flush()?)
    }
}
