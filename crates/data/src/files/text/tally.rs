//! [`Tally`]: what a stretch of one file shows about its columns.

use arrow::datatypes::DataType;

use super::csv::{Cell, Record, Table};
use super::file::Layout;
use super::json::Objects;
use super::piece::{Flaw, Piece};
use super::spelling::{Decimal, Mark, Presence, Spelling};
use crate::text::{Cells, Kind, Survey};

#[derive(Default)]
pub(super) struct Tally {
    pub(super) rows: u64,
    /// Of JSON.
    objects: Survey,
    /// Of CSV.
    columns: Vec<Column>,
    /// How many rows are labelled as totals, and what to say if the last is one.
    totals: u64,
    last_total: Option<String>,
}

#[derive(Debug, Clone, Default)]
struct Column {
    cells: Cells,
    /// Whether it has points, and whether it has commas.
    has_mark: [bool; 2],
    /// The same, of those that cannot be grouping thousands.
    has_clear_mark: [bool; 2],
    has_ambiguous_mark: bool,
    /// Whether a value is other than two capitals.
    has_non_code: bool,
}

impl Tally {
    /// Without `infers`, it checks the rows and gathers only what reading them takes.
    pub(super) fn of(piece: &Piece, layout: &Layout, infers: bool) -> Result<Self, Flaw> {
        let mut tally = Self::default();
        let Layout::Table(table) = layout else {
            let mut objects = Objects::new(*layout == Layout::Array);
            while objects.advance(piece)? {
                tally.rows += 1;
                if infers {
                    let observed = tally.objects.observe(objects.row(piece));
                    observed.map_err(|problem| Flaw::new(objects.start, problem))?;
                }
            }
            return Ok(tally);
        };
        let mut column = Column::default();
        if !infers && table.spelling.decimal != Decimal::Either {
            column.cells.evidence.settle_on_text();
        }
        tally.columns = vec![column; table.names.len()];
        let (mut at, mut record, mut scratch) = (0, Record::default(), String::new());
        let mut last_total = None;
        while table.next_row(piece, &mut at, &mut record)? {
            tally.rows += 1;
            last_total = record.is_total(&piece.text).then_some(record.start);
            tally.totals += u64::from(last_total.is_some());
            for (column, cell) in tally.columns.iter_mut().zip(record.cells(&piece.text)) {
                column.observe(cell, &table.spelling, &mut scratch);
            }
        }
        let problem = "it seems to sum up the rows above; set the text option totals=skip, or totals=keep to read it as data";
        tally.last_total =
            last_total.map(|at| Flaw::new(at, problem).describe(&piece.text, piece.first_line));
        Ok(tally)
    }

    pub(super) fn merge(&mut self, later: Self) -> Result<(), String> {
        self.rows += later.rows;
        self.totals += later.totals;
        if later.rows > 0 {
            self.last_total = later.last_total;
        }
        self.columns.resize(later.columns.len(), Column::default());
        for (column, later) in self.columns.iter_mut().zip(later.columns) {
            column.merge(&later);
        }
        self.objects.merge(later.objects)
    }

    /// Notes in `layout` what only the whole file could show.
    pub(super) fn finish(mut self, layout: &mut Layout) -> Result<Survey, String> {
        let Layout::Table(table) = layout else { return Ok(self.objects) };
        if table.spelling.decimal == Decimal::Either {
            self.settle_decimal(table);
        }
        let holds_codes = |column: &Column| column.cells.values > 0 && !column.has_non_code;
        if table.spelling.nulls.is_none() {
            table.codes =
                (0..self.columns.len()).filter(|&at| holds_codes(&self.columns[at])).collect();
        }
        // Delimiters at the ends of lines leave columns with neither a name nor a value.
        let last_used = self.columns.iter().rposition(|column| column.cells.bytes > 0);
        let count = table.required.max(last_used.map_or(0, |last| last + 1));
        let columns = table.names.iter().zip(&self.columns).take(count);
        Survey::of_cells(self.rows, columns.map(|(name, column)| (name.as_str(), column.cells)))
    }

    /// The error for a file whose last row, and no other, is labelled as a total.
    pub(super) fn doubt_about_total(&self) -> Option<&String> {
        self.last_total.as_ref().filter(|_| self.totals == 1 && self.rows > 2)
    }

    /// Columns with another mark than the one that is settled on stay text.
    fn settle_decimal(&mut self, table: &mut Table) {
        let is_float = |column: &Column| column.cells.evidence.data_type() == DataType::Float64;
        let [points, commas] = [0, 1].map(|mark| {
            self.columns
                .iter()
                .filter(|column| is_float(column) && column.has_clear_mark[mark])
                .count()
        });
        table.spelling.decimal = match [points > 0, commas > 0] {
            [false, true] => Decimal::Comma,
            // Beside points, `3,12` in a TSV is often a list, so commas must be the usual mark.
            [true, true] if commas > points => Decimal::Unclear,
            [false, false] | [true, true] if table.dialect.delimiter == b';' => Decimal::Unclear,
            _ => Decimal::Point,
        };
        for (position, column) in self.columns.iter_mut().enumerate() {
            let decimal = match (table.spelling.decimal, column.has_clear_mark) {
                (Decimal::Unclear, [true, false]) if is_float(column) => Decimal::Point,
                (Decimal::Unclear, [false, true]) if is_float(column) => Decimal::Comma,
                (decimal, _) => decimal,
            };
            let [has_point, has_comma] = column.has_mark;
            let is_readable = match decimal {
                Decimal::Point => !has_comma,
                Decimal::Comma => !has_point,
                _ => !column.has_ambiguous_mark,
            };
            if !is_readable {
                column.cells.evidence.settle_on_text();
            } else if decimal != table.spelling.decimal {
                table.marks.push((position, decimal));
            }
        }
    }
}

impl Column {
    #[inline]
    fn observe(&mut self, cell: Cell<'_>, spelling: &Spelling, scratch: &mut String) {
        self.cells.bytes += cell.text.len() as u64;
        match spelling.presence(cell) {
            Presence::Null => return,
            Presence::Word => return self.cells.words += u64::from(!cell.text.is_empty()),
            Presence::Value => self.cells.values += 1,
        }
        self.has_non_code |= !matches!(cell.text.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z']);
        if self.cells.evidence.is_settled() {
            return;
        }
        // The points of a date say nothing about numbers.
        if spelling.decimal == Decimal::Either
            && let Some(mark) = Mark::of(cell.text)
            && (spelling.dates.is_none() || cell.text.matches('.').count() < 2)
        {
            self.has_mark[usize::from(mark.is_comma)] = true;
            self.has_clear_mark[usize::from(mark.is_comma)] |= !mark.is_ambiguous;
            self.has_ambiguous_mark |= mark.is_ambiguous;
        }
        self.cells.evidence.observe(Kind::Cell, spelling.standard(cell.text, scratch));
    }

    fn merge(&mut self, later: &Self) {
        self.cells.evidence.merge(later.cells.evidence);
        self.cells.values += later.cells.values;
        self.cells.words += later.cells.words;
        self.cells.bytes += later.cells.bytes;
        self.has_non_code |= later.has_non_code;
        self.has_ambiguous_mark |= later.has_ambiguous_mark;
        for mark in 0..2 {
            self.has_mark[mark] |= later.has_mark[mark];
            self.has_clear_mark[mark] |= later.has_clear_mark[mark];
        }
    }
}
