//! Pages that need no other file, no network and no script. `maud` escapes all that goes into them.

mod axis;
mod graph;
mod run;
pub mod search;
mod tables;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// Rows that a long list shows before it is opened.
const SHOWN: usize = 12;

fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { (body) } }
        }
    };
    page.into_string()
}

/// A coordinate, short enough to keep a page small.
fn short(number: f64) -> f64 {
    (number * 10.0).round() / 10.0
}

/// Text with code between backticks.
fn prose(text: &str) -> Markup {
    html! { @for (number, part) in text.split('`').enumerate() { @if number % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn legend(entries: &[(&str, &str)]) -> Markup {
    html! { p.legend { @for (class, meaning) in entries { span { i class=(class) {} (meaning) } } } }
}

/// A share of a cell's width.
fn bar(class: &str, share: f64) -> Markup {
    html! { div.bar { i class=(class) style={ "width:" (short(100.0 * share)) "%" } {} } }
}

/// The first rows, and the others behind a fold.
fn folded(rows: &[Markup], frame: impl Fn(Markup) -> Markup) -> Markup {
    let (first, rest) = rows.split_at(if rows.len() > SHOWN + 4 { SHOWN } else { rows.len() });
    let framed = |rows: &[Markup]| frame(html! { @for row in rows { (row) } });
    html! {
        (framed(first))
        @if !rest.is_empty() { details { summary { (rest.len()) " more" } (framed(rest)) } }
    }
}
