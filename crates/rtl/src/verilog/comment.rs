//! Users' text in comments. Tools take some comments for directives, so none begins with a user's word.

use std::path::Path;

use alluvion_ir::Span;

const MAX_LENGTH: usize = 160;

/// Text for a one-line comment. It ends before anything that a tool might act on: a line break, a macro, a
/// string, a block comment, or the directives that hide code from synthesis.
pub fn plain(text: &str) -> &str {
    let is_plain = |letter: char| letter.is_alphanumeric() || " _.,:;=+-*/%&|^~<>!@()[]".contains(letter);
    let text = &text[..text.floor_char_boundary(MAX_LENGTH)];
    let lowered = text.to_ascii_lowercase();
    let ends = ["/*", "*/", "translate_o"].into_iter().filter_map(|marker| lowered.find(marker));
    text[..ends.chain(text.find(|letter| !is_plain(letter))).min().unwrap_or(text.len())].trim_end()
}

/// Quotes each line of the user's source before the first text that comes from it.
#[derive(Default)]
pub struct Sources<'netlist> {
    waiting: Option<&'netlist Span>,
    last_shown: Option<(&'netlist str, usize)>,
}

impl<'netlist> Sources<'netlist> {
    pub fn offer(&mut self, span: &'netlist Span) {
        self.waiting = Some(span);
    }

    /// Such as `At blur.py:12: total += A[i]`, unless that line was just shown.
    pub fn take(&mut self) -> Option<String> {
        let span = self.waiting.take()?;
        let (path, number, _) = span.position()?;
        if self.last_shown.replace((path, number)) == Some((path, number)) {
            return None;
        }
        let (text, start) = (&span.source()?.text, span.range().start);
        let line = text[text[..start].rfind('\n').map_or(0, |end| end + 1)..].lines().next()?;
        // The folders would make the text differ from one machine to the next.
        let file = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
        Some(format!("At {}:{number}: {}", plain(&file), plain(line.trim())).trim_end().to_owned())
    }
}
