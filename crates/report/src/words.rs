//! Numbers, lists and places as people read them.

use alluvion_ir::Span;

/// Names given before the rest are only counted.
const LISTED: usize = 4;

/// Such as `1,024`.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Such as `1 cycle` or `2 cycles`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// Such as `2` or `2–8`.
pub fn range(values: impl Iterator<Item = u64> + Clone) -> String {
    let [least, most] = [values.clone().min(), values.max()].map(|end| grouped(end.unwrap_or(0)));
    if least == most { least } else { format!("{least}–{most}") }
}

pub fn share(part: u64, whole: u64) -> f64 {
    (part as f64 / whole.max(1) as f64).min(1.0)
}

/// Only nothing is 0%, and only everything is 100%.
pub fn percent(share: f64) -> String {
    match share {
        0.0 => "0%".into(),
        ..0.005 => "<1%".into(),
        0.99..1.0 => "99%".into(),
        _ => format!("{:.0}%", share * 100.0),
    }
}

pub fn duration(microseconds: f64) -> String {
    let (unit, size) = match microseconds {
        ..1.0 => ("ns", 1e-3),
        ..1e3 => ("µs", 1.0),
        ..1e6 => ("ms", 1e3),
        _ => ("s", 1e6),
    };
    format!("{} {unit}", (microseconds / size * 10.0).round() / 10.0)
}

/// Such as `a, b and c`.
pub fn listed(names: impl IntoIterator<Item = String>) -> String {
    let mut names: Vec<_> = names.into_iter().collect();
    if names.len() > LISTED + 1 {
        let rest = names.split_off(LISTED).len();
        names.push(format!("{} more", grouped(rest as u64)));
    }
    match names.split_last() {
        Some((last, before @ [_, ..])) => format!("{} and {last}", before.join(", ")),
        _ => names.concat(),
    }
}

pub fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// A sentence that goes on after a colon.
pub fn continued(sentence: &str) -> String {
    let mut letters = sentence.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}

/// Such as ` at line 12`, or nothing.
pub fn at_line(span: &Span) -> String {
    span.position().map_or(String::new(), |(_, line, _)| format!(" at line {line}"))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The lines around the one at which a span starts, each with its number, less the indent that they share.
pub fn excerpt(span: &Span, around: usize) -> Vec<(usize, &str)> {
    let (Some(source), Some((_, line, _))) = (span.source(), span.position()) else { return Vec::new() };
    let near =
        (source.first_line..).zip(source.text.lines()).filter(|(each, _)| each.abs_diff(line) <= around);
    let mut lines: Vec<_> = near.map(|(number, text)| (number, text.trim_end())).collect();
    let written = |(_, text): &(usize, &str)| !text.is_empty();
    lines.truncate(lines.iter().rposition(written).map_or(0, |last| last + 1));
    lines.drain(..lines.iter().position(written).unwrap_or(0));
    let indent = |(_, text): &(usize, &str)| text.len() - text.trim_start_matches([' ', '\t']).len();
    let shared = lines.iter().filter(|line| written(line)).map(indent).min().unwrap_or(0);
    lines.into_iter().map(|(number, text)| (number, text.get(shared..).unwrap_or(""))).collect()
}
