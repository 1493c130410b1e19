//! Random tables in random dialects.

use fastrand::Rng;

use super::*;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn random_text(rng: &mut Rng) -> String {
    let parts = ["x", "é ", "\"", ",", ";", "\t", "\n", "\r\n", "\r", "}\n{", "\\", " \"", "|"];
    let middle: String = (0..rng.usize(..6)).map(|_| pick(rng, &parts)).collect();
    format!("t{middle}t")
}

/// Rows of a number and a text, and how [`describe`] shows them.
fn random_table(rng: &mut Rng) -> (Vec<(String, String)>, String) {
    let count = rng.usize(4..40);
    let mut rows: Vec<_> =
        (0..count).map(|_| (rng.i32(..).to_string(), random_text(rng))).collect();
    let (odd, data_type) =
        pick(rng, &[("7", "Int64"), ("0.5", "Float64"), ("12345678901234567890", "Utf8")]);
    rows[rng.usize(..count)].0 = odd.to_owned();
    let point = |number: &str| if data_type == "Float64" && number != odd { ".0" } else { "" };
    let numbers: Vec<_> =
        rows.iter().map(|(number, _)| format!("{number}{}", point(number))).collect();
    let texts: Vec<_> = rows.iter().map(|(_, text)| text.as_str()).collect();
    let shown = format!("n {data_type}: {} | s Utf8: {}", numbers.join(", "), texts.join(", "));
    (rows, shown)
}

/// Checks the text of `records`, and then that with a `bad` one among them.
fn check_records(rng: &mut Rng, name: &str, mut records: Vec<String>, bad: &str, expected: &str) {
    let form = rng.usize(..10);
    check(&[(name, &stored_forms(&records.concat())[form])], "", None, expected);
    let at = rng.usize(3..records.len() - 1);
    let line = records[..at].concat().replace("\r\n", "\n").matches(['\r', '\n']).count() + 1;
    records.insert(records.len() - 1, bad.to_owned());
    records.insert(at, bad.to_owned());
    check(
        &[(name, &stored_forms(&records.concat())[form])],
        "",
        None,
        &format!("error: line {line} "),
    );
}

#[test]
fn csv_keeps_its_values_and_lines_wherever_it_is_cut() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let (rows, expected) = random_table(rng);
        let (delimiter, end) =
            (pick(rng, &[',', ';', '\t', '|']), pick(rng, &["\n", "\r\n", "\r"]));
        let gap = pick(rng, &["", " "]);
        let mut records = vec![format!("n{delimiter}s{end}")];
        for (number, text) in rows {
            let number = if delimiter == ';' { number.replace('.', ",") } else { number };
            let is_quoted = text.contains([delimiter, '\r', '\n']) || rng.bool();
            let text = if is_quoted { format!("\"{}\"", text.replace('"', "\"\"")) } else { text };
            records.push(format!("{number}{delimiter}{gap}{text}{}", end.repeat(rng.usize(1..3))));
        }
        check_records(rng, "t.csv", records, &format!("1{delimiter}2{delimiter}3{end}"), &expected);
    }
}

#[test]
fn json_keeps_its_values_and_lines_wherever_it_is_cut() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (rows, expected) = random_table(rng);
        let (is_array, gap) = (rng.bool(), pick(rng, &["", "\n  ", "\r\n"]));
        let between =
            format!("{}{}", if is_array { "," } else { "" }, pick(rng, &["", "\n", "\r\n", "\r"]));
        let mut records = vec![if is_array { "[" } else { "" }.to_owned()];
        for (number, text) in rows {
            let text = serde_json::to_string(&text).unwrap();
            records.push(format!("{{{gap}\"n\":{number},{gap}\"s\":{text}{gap}}}{between}"));
        }
        records.push(if is_array { "]" } else { "" }.to_owned());
        check_records(rng, "t.json", records, &format!("{{\"n\":}}{between}"), &expected);
    }
}

#[test]
fn noise_never_panics_and_reads_the_same_however_it_is_cut() {
    let parts = [
        "a", "1", ",", ",", ";", "\"", "\n", "\n", "\r", " ", "é", "#", ".", "{\"a\":", "}", "[",
        "]",
    ];
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let text: String = (0..rng.usize(..16)).map(|_| pick(rng, &parts)).collect();
        let files = [(pick(rng, &["t.csv", "t.csv", "t.json"]), text.as_bytes())];
        let whole = describe(load(&files, "", None, ONE_PASS, 1));
        assert!(!whole.contains("not supported"), "{text:?}: {whole}");
        let expected = whole
            .strip_prefix("error: line ")
            .map(|rest| format!("error: line {}", rest.split([' ', ':']).next().unwrap()));
        check(&files, "", None, &expected.unwrap_or(whole));
    }
}

#[test]
fn floats_are_those_of_the_standard_parser() {
    let mut rng = Rng::with_seed(0);
    for _ in 0..20_000 {
        let places = rng.usize(1..12);
        let text = format!(
            "{}.{:0places$}",
            rng.i32(-99_999..99_999),
            rng.u64(..10u64.pow(places as u32))
        );
        assert_eq!(crate::text::parse_f64(&text), text.parse().ok(), "{text}");
    }
}
