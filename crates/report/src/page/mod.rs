//! Pages that need no other file, no network and no script. `maud` escapes all that goes into them.

mod axis;
pub mod search;

use maud::{DOCTYPE, Markup, PreEscaped, html};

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
