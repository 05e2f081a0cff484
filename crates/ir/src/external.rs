//! Functions that stand for a user's own C++.
//!
//! Such a function's body reads and writes whatever the C++ may, so that analyses need not know of
//! it, and starts with a fault, so that a back end that cannot call C++ says so.

use crate::{Attribute, FaultKind, Function, Key, Scalar};

pub struct External<'text> {
    /// Its name in C++.
    pub name: &'text str,
    /// The name under which the program that serves its calls is known to this process.
    pub symbol: &'text str,
    pub path: &'text str,
    pub includes: Vec<&'text str>,
}

impl<'text> External<'text> {
    pub fn of(function: &'text Function) -> Option<Self> {
        // IR text may hold anything here, and only a plain word may reach generated code.
        let is_plain = |word: &&str| word.chars().all(|each| each.is_ascii_alphanumeric() || each == '_');
        let word = |name| function.attributes.get(name).filter(is_plain);
        let Some(Attribute::List(includes)) = function.attributes.get(Key::EXTERNAL_INCLUDES) else {
            return None;
        };
        let text = |each: &'text Attribute| {
            if let Attribute::Text(text) = each { Some(text.as_str()) } else { None }
        };
        Some(Self {
            name: word(Key::EXTERNAL)?,
            symbol: word(Key::EXTERNAL_SYMBOL).filter(|symbol| symbol.starts_with("alluvion_ip_"))?,
            path: function.attributes.get(Key::EXTERNAL_PATH)?,
            includes: includes.iter().filter_map(text).collect(),
        })
    }

    pub fn mark(&self, function: &mut Function) {
        for (name, text) in
            [(Key::EXTERNAL, self.name), (Key::EXTERNAL_SYMBOL, self.symbol), (Key::EXTERNAL_PATH, self.path)]
        {
            function.attributes.set(name, text);
        }
        function.attributes.set(
            Key::EXTERNAL_INCLUDES,
            Attribute::List(self.includes.iter().map(|each| (*each).into()).collect()),
        );
        let message =
            format!("`{}` is C++, which this target cannot run; build for llvm or for HLS", self.name);
        function.rebuild(|builder, body| {
            let never = builder.constant(Scalar::BOOL, 0);
            builder.check(never, FaultKind::Value, &message, &[]);
            builder.block.extend(body);
        });
    }
}
