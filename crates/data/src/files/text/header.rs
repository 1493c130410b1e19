//! Finds the delimiter and the header of a CSV file in its first lines.

use std::collections::{HashMap, HashSet};

use super::csv::{Cell, Dialect, Record, Table};
use super::options::TextOptions;
use super::piece::{Flaw, count_lines, next_line};
use super::sniff::Format;
use super::spelling::{Decimal, Presence, Spelling};
use crate::{Error, Result};

/// Commas turn up in other files' values far more often than the others do, so they lose a tie.
const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];
const SAMPLE_ROWS: usize = 64;
const TITLE_ROWS_MAX: usize = 32;

/// A record that is not blank.
struct Line {
    start: usize,
    end: usize,
    cells: Vec<String>,
    is_all_quoted: bool,
    follows_blank: bool,
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Without the empty cells at its end.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn has_number(&self) -> bool {
        self.cells.iter().any(|cell| is_number(cell))
    }

    /// Names throughout, except perhaps above an index.
    fn could_be_header(&self) -> bool {
        self.width() > 1
            && !self.has_number()
            && !self.cells[1..self.width()].contains(&String::new())
    }
}

fn is_number(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit())
        && cell.replacen(',', ".", 1).parse::<f64>().is_ok()
}

/// The first records as one delimiter splits them.
struct Reading {
    dialect: Dialect,
    lines: Vec<Line>,
    /// What stopped the splitting.
    flaw: Option<Flaw>,
}

impl Reading {
    fn new(text: &str, mut at: usize, dialect: Dialect, options: &TextOptions) -> Self {
        let mut reading = Self { dialect, lines: Vec::new(), flaw: None };
        let (mut record, mut follows_blank) = (Record::default(), false);
        while at < text.len() && reading.lines.len() < SAMPLE_ROWS {
            match record.split(dialect, text, at) {
                Ok(end) => at = end,
                Err(flaw) => {
                    reading.flaw = Some(flaw);
                    break;
                }
            }
            let cells = record.cells(text).map(|cell| cell.text.trim().to_owned()).collect();
            // An empty last field is what a delimiter at the end of the line leaves.
            let is_all_quoted = record.cells(text).enumerate().all(|(position, cell)| {
                cell.is_quoted
                    || (cell.text.is_empty()
                        && position + 1 == record.len()
                        && reading.ends_empty())
            });
            let line = Line { start: record.start, end: at, cells, is_all_quoted, follows_blank };
            follows_blank = line.filled() == 0;
            if !follows_blank {
                reading.lines.push(line);
            }
        }
        if options.skip_lines.is_none() && options.header != Some(false) {
            reading.lines.drain(..title_lines(&reading.lines));
        }
        reading
    }

    fn ends_empty(&self) -> bool {
        self.lines.first().is_none_or(|first| first.width() < first.cells.len())
    }

    /// How many lines are as wide as the first, if that has several fields.
    fn agreement(&self) -> usize {
        let Some(first) = self.lines.first().filter(|first| first.cells.len() > 1) else {
            return 0;
        };
        let agrees = |line: &&Line| {
            line.cells.len() >= first.width().max(2) && line.width() <= first.cells.len()
        };
        self.lines.iter().filter(agrees).count()
    }
}

/// How many lines are clearly a title or notes above the header.
fn title_lines(lines: &[Line]) -> usize {
    let is_note = |line: &Line| line.cells[0].starts_with('#');
    for (position, header) in lines.iter().enumerate().take(TITLE_ROWS_MAX).skip(1) {
        let (above, below) = (&lines[..position], &lines[position + 1..]);
        let heads_a_table = header.could_be_header()
            && below.first().is_some_and(|row| row.cells.len() >= header.width())
            && below.iter().all(|row| row.width() <= header.cells.len());
        let is_narrower = |line: &Line, most: usize| {
            line.width() <= most.min(header.width() - 1)
                || (is_note(line) && line.cells.len() != header.cells.len())
        };
        if !heads_a_table {
            continue;
        }
        // Without a gap, `name` above `Smith, John` would pass for a title, so numbers must follow.
        let is_set_apart = header.follows_blank && above.iter().all(|line| is_narrower(line, 3));
        let is_caption = above.iter().all(|line| is_narrower(line, 1))
            && (above.iter().all(is_note) || below.iter().take(4).all(Line::has_number));
        if is_set_apart || is_caption {
            return position;
        }
    }
    0
}

/// The table and where its rows start, or `None` if `text` ends before its first line.
pub(super) fn find_table(
    text: &str,
    start: usize,
    is_all: bool,
    format: Option<Format>,
    options: &TextOptions,
) -> Result<Option<(Table, usize)>> {
    let (announced, start) = match text.as_bytes()[start..] {
        [b's', b'e', b'p', b'=', delimiter @ (b'\t' | b' '..=b'~'), b'\r' | b'\n', ..] => {
            (Some(delimiter), next_line(text.as_bytes(), start).unwrap_or(start))
        }
        _ => (None, start),
    };
    let read = |delimiter| {
        let (quotes, trim) = (options.quotes.unwrap_or(true), options.trim.unwrap_or(true));
        Reading::new(text, start, Dialect { delimiter, quotes, trim }, options)
    };
    let given = options.delimiter.or(announced);
    let reading = given.map(read).unwrap_or_else(|| {
        let best = DELIMITERS.into_iter().map(read).max_by_key(Reading::agreement);
        let usual = if format == Some(Format::Tsv) { b'\t' } else { b',' };
        // Commas in a `.tsv` of one column are part of its values, unless every line has as many.
        let convinces = |best: &Reading| {
            best.agreement() > 0
                && (usual == b','
                    || best.dialect.delimiter == usual
                    || best.agreement() == best.lines.len())
        };
        best.filter(convinces).unwrap_or_else(|| read(usual))
    });
    let rows = reading.lines.len();
    if format.is_none() && given.is_none() && (rows < 2 || reading.agreement() * 10 < rows * 9) {
        return Err(Error::refused(
            "it is not Parquet, Arrow, JSON or a table of text; use a glob that leaves it out, or set the text option format=csv",
        ));
    }
    let [first, rest @ ..] = &reading.lines[..] else {
        return match reading.flaw {
            Some(flaw) => Err(Error::failed(flaw.describe(text, 1))),
            None => Ok(is_all.then(|| (table(&reading, Vec::new(), 0, options), text.len()))),
        };
    };
    if options.header == Some(false) {
        let names = vec![String::new(); first.cells.len()];
        return Ok(Some((table(&reading, names, first.cells.len(), options), first.start)));
    }
    if let Some(problem) = doubt_about_header(text, first, rest, options) {
        return Err(Error::refused(Flaw::new(first.start, problem).describe(text, 1)));
    }
    if let Some(units) =
        row_of_units(rest).filter(|_| options.header.is_none() && options.nulls.is_none())
    {
        let problem = "it seems to hold units or more names, which would turn the numbers below into text; remove it, or set the text option nulls if they stand for no value, or header=true to read it as data";
        return Err(Error::refused(Flaw::new(units.start, problem).describe(text, 1)));
    }
    // Some programs end every row with a delimiter, but not the header.
    let mut names = first.cells.clone();
    if let Some(row) = rest.first()
        && row.cells.len() > names.len()
        && rest
            .iter()
            .all(|other| other.cells.len() == row.cells.len() && other.width() <= names.len())
    {
        names.resize(row.cells.len(), String::new());
    }
    Ok(Some((table(&reading, names, first.width(), options), first.end)))
}

fn doubt_about_header(
    text: &str,
    first: &Line,
    rest: &[Line],
    options: &TextOptions,
) -> Option<String> {
    if options.header.is_some() {
        return None;
    }
    let numbers: Vec<&String> = first.cells.iter().filter(|cell| is_number(cell)).collect();
    let is_label = |(position, cell): (usize, &&String)| {
        cell.parse().is_ok_and(|label: usize| label == position || (1800..=2200).contains(&label))
    };
    let are_labels = numbers.iter().enumerate().all(is_label)
        && numbers.is_sorted_by(|a, b| (a.len(), a) < (b.len(), b));
    let is_like_first = |row: &Line| {
        first
            .cells
            .iter()
            .zip(&row.cells)
            .all(|(name, cell)| name.is_empty() || is_number(name) || !is_number(cell))
    };
    // A lone 0 or year is as likely a value, where the rows below have the same.
    let is_lone = numbers.len() == 1
        && first.cells.len() > 1
        && !first.cells[0].is_empty()
        && rest.first().is_some_and(|row| {
            row.cells.iter().any(|cell| {
                cell.parse().is_ok_and(|next: i64| {
                    numbers[0].parse().is_ok_and(|label: i64| next.abs_diff(label) <= 1)
                })
            })
        });
    if (!are_labels || is_lone) && rest.iter().take(4).all(is_like_first) {
        return Some(
            "it seems to be data and not the names of columns; set the text option header=false, or header=true".to_owned(),
        );
    }
    // Group names or notes, padded with delimiters to the width of the table.
    let (position, fuller) =
        rest.iter().enumerate().take(8).find(|(_, line)| line.filled() > first.filled() + 1)?;
    let heads_numbers = rest.get(position + 1).is_some_and(Line::has_number);
    (options.skip_lines.is_none() && fuller.could_be_header() && heads_numbers).then(|| {
        let above = count_lines(&text.as_bytes()[..fuller.start]);
        format!(
            "the names of the columns seem to be on line {}; set the text option skip_lines={above}, or header=true if they are here",
            above + 1
        )
    })
}

/// The first row, if it has no number, and has words above numbers: several, or nothing else.
fn row_of_units(rows: &[Line]) -> Option<&Line> {
    let (first, below) =
        rows.split_first().filter(|(first, below)| below.len() >= 3 && !first.has_number())?;
    let spelling = Spelling::default();
    let is_value =
        |text: &str| spelling.presence(Cell { text, is_quoted: false }) == Presence::Value;
    let is_unit = |&(position, cell): &(usize, &String)| {
        let mut values = below
            .iter()
            .filter_map(|row| row.cells.get(position))
            .filter(|cell| is_value(cell))
            .peekable();
        is_value(cell)
            && cell.parse::<f64>().is_err()
            && values.peek().is_some()
            && values.all(|cell| is_number(cell))
    };
    let units = first.cells.iter().enumerate().filter(is_unit).count();
    let is_alone = first.filled() == 1 && first.cells.len() > 2;
    (units > 1 || (units == 1 && is_alone)).then_some(first)
}

fn table(reading: &Reading, names: Vec<String>, required: usize, options: &TextOptions) -> Table {
    let usual = if reading.dialect.delimiter == b',' { Decimal::Point } else { Decimal::Either };
    let spelling = Spelling {
        quotes_all: reading.lines.iter().all(|line| line.is_all_quoted),
        nulls: options.nulls.clone(),
        decimal: options.decimal.unwrap_or(usual),
        has_groups: options.decimal.is_some(),
        dates: options.dates,
    };
    Table {
        dialect: reading.dialect,
        spelling,
        names: distinct(&names),
        required,
        codes: Vec::new(),
        marks: Vec::new(),
        skips_totals: options.skips_totals == Some(true),
    }
}

/// Gives each column a name of its own, without taking one that the header gives to another.
fn distinct(names: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut counts = HashMap::new();
    let named = names.iter().enumerate().map(|(position, name)| {
        let stem = if name.is_empty() { format!("column_{}", position + 1) } else { name.clone() };
        let count: &mut usize = counts.entry(name).or_default();
        *count += 1;
        let is_free = if name.is_empty() { taken.insert(stem.clone()) } else { *count == 1 };
        if is_free {
            return stem;
        }
        let mut numbered = ((*count).max(2)..).map(|number| format!("{stem}_{number}"));
        numbered.find(|name| taken.insert(name.clone())).unwrap_or_default()
    });
    named.collect()
}
