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
/// More lines of `key,value` are more likely a table.
const KEYS_MAX: usize = 12;

/// A record that is not blank.
struct Line {
    start: usize,
    end: usize,
    cells: Vec<String>,
    is_all_quoted: bool,
    follows_blank: bool,
    /// Whether a space follows a delimiter, as in prose.
    is_spaced: bool,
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

    /// Whether it differs from the rows below as names differ from values.
    fn stands_out(&self, rows: &[Line]) -> bool {
        let names = || self.cells.iter().enumerate().filter(|(_, name)| !name.is_empty());
        let has_digit = |text: &str| text.bytes().any(|byte| byte.is_ascii_digit());
        let is_lower = |text: &str| text.starts_with(char::is_lowercase);
        let are_lower = names().all(|(_, name)| is_lower(name));
        let differs = |(position, name): (usize, &String)| {
            let cells = rows.iter().filter_map(|row| row.cells.get(position));
            let values: Vec<&String> = cells.filter(|cell| is_value(cell)).collect();
            // A few values can be alike by chance.
            let all = |least: usize, holds: &dyn Fn(&str) -> bool| {
                values.len() >= least && !holds(name) && values.iter().all(|value| holds(value))
            };
            all(3, &has_digit)
                || (are_lower && all(3, &|text| !is_lower(text)))
                || all(8, &|text| text.len() == values[0].len())
        };
        names().all(|(_, name)| is_value(name))
            && (rows.iter().take(4).all(Line::has_number)
                || (!self.is_spaced && names().any(differs)))
    }
}

fn is_value(text: &str) -> bool {
    Spelling::default().presence(Cell { text, is_quoted: false }) == Presence::Value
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
            let start = record.start;
            let is_spaced =
                text.as_bytes()[start..at].windows(2).any(|pair| pair == [dialect.delimiter, b' ']);
            let line = Line { start, end: at, cells, is_all_quoted, follows_blank, is_spaced };
            follows_blank = line.filled() == 0;
            if !follows_blank {
                reading.lines.push(line);
            }
        }
        if options.skip_lines.is_none() && options.header != Some(false) {
            reading.lines.drain(..first_below(&reading.lines, &Above::Title).unwrap_or(0));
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

/// What the lines above a possible header are.
#[derive(PartialEq, Eq)]
enum Above {
    Title,
    /// A title or the start of the table.
    Unclear,
    Table,
}

/// The first line that has such lines above it.
fn first_below(lines: &[Line], wanted: &Above) -> Option<usize> {
    (1..lines.len().min(TITLE_ROWS_MAX)).find(|&position| {
        judge(&lines[..position], &lines[position], &lines[position + 1..]) == *wanted
    })
}

fn judge(above: &[Line], header: &Line, below: &[Line]) -> Above {
    let heads_a_table = header.could_be_header()
        && below.first().is_some_and(|row| row.cells.len() >= header.width())
        && below.iter().all(|row| row.width() <= header.cells.len());
    if !heads_a_table {
        return Above::Table;
    }
    let is_note = |line: &&Line| {
        line.cells[0].starts_with('#')
            && (line.width() == 1 || line.cells.len() != header.cells.len())
    };
    let above: Vec<&Line> = above.iter().filter(|line| !is_note(line)).collect();
    let Some((first, rest)) = above.split_first() else { return Above::Title };
    let widest = above.iter().map(|line| line.width()).max().unwrap_or(0);
    // In a double-spaced file a gap says nothing.
    let has_gap = header.follows_blank && !below[0].follows_blank;
    let stands_out = header.stands_out(below);
    if widest >= header.width() {
        // As in `Sales, 2024`.
        let is_prose = first.is_spaced && !header.is_spaced;
        return match rest.is_empty() && has_gap && stands_out {
            true if is_prose => Above::Title,
            true if first.has_number() => Above::Unclear,
            _ => Above::Table,
        };
    }
    // A spreadsheet pads all lines alike, so a remark beside one row makes that row look wider.
    let is_padded = first.cells.len() >= header.width();
    if is_padded && 2 * below.iter().filter(|row| row.width() > widest).count() < below.len() {
        return Above::Table;
    }
    let is_title = match (widest, rest) {
        (1, []) => has_gap || stands_out,
        (1, _) => stands_out,
        (2 | 3, []) => has_gap && (stands_out || first.has_number()),
        (2 | 3, _) if first.width() == 1 => has_gap && stands_out,
        // Keys with their values, unless they have a header of their own.
        (2, _) => {
            let is_headed = !first.has_number() && rest.iter().all(|line| line.has_number());
            has_gap && stands_out && !is_headed && header.width() >= 4 && rest.len() < KEYS_MAX
        }
        _ => false,
    };
    match is_title {
        true => Above::Title,
        false if has_gap || (is_padded && widest == 1) => Above::Unclear,
        false => Above::Table,
    }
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
        // An unclear title hides the delimiter, and the file would pass for one column.
        let has_title = |reading: &Reading| {
            options.header.is_none()
                && options.skip_lines.is_none()
                && first_below(&reading.lines, &Above::Unclear).is_some()
        };
        best.filter(convinces)
            .or_else(|| DELIMITERS.into_iter().map(read).find(has_title))
            .unwrap_or_else(|| read(usual))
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
    if let Some(problem) = doubt_about_header(text, &reading.lines, options) {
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

fn doubt_about_header(text: &str, lines: &[Line], options: &TextOptions) -> Option<String> {
    let (first, rest) = lines.split_first().filter(|_| options.header.is_none())?;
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
    let fuller = lines.iter().take(9).position(|line| line.filled() > first.filled() + 1);
    let heads_numbers = |&position: &usize| {
        lines[position].could_be_header() && lines.get(position + 1).is_some_and(Line::has_number)
    };
    let other = fuller.filter(heads_numbers).or_else(|| first_below(lines, &Above::Unclear));
    other.filter(|_| options.skip_lines.is_none()).map(|position| {
        let above = count_lines(&text.as_bytes()[..lines[position].start]);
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
