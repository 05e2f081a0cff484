//! Names: blocks inside the kernel first, then whatever Python can see.

use alluvion_ir::{Diagnostic, Element, Span, Value};
use indexmap::IndexMap;

use crate::function::Lowering;
use crate::view::View;
use crate::{Compiled, Term};

#[derive(Clone, Debug)]
pub enum Binding {
    /// It cannot be assigned; the text says what it is.
    Fixed(Term, &'static str),
    /// `guessed` marks an integer whose type came from its first value.
    Variable {
        cell: Value,
        element: Element,
        guessed: bool,
    },
    Array(View),
}

#[derive(Clone, Debug)]
struct Entry {
    binding: Binding,
    /// An inner block reused the name here. Python would now see that other variable's value.
    hidden_by: Option<Span>,
    /// It is a second name for a part of an array, such as a row.
    borrowed: bool,
    /// Its first value gave it its type.
    inferred: bool,
    span: Span,
}

#[derive(Default)]
pub struct Scopes {
    blocks: Vec<IndexMap<String, Entry>>,
    /// Names whose blocks have ended.
    ended: IndexMap<String, Span>,
}

impl Scopes {
    pub fn open(&mut self) {
        self.blocks.push(IndexMap::new());
    }

    pub fn close(&mut self) {
        for (name, entry) in self.blocks.pop().unwrap_or_default() {
            match self.entry_mut(&name) {
                Some(outer) => outer.hidden_by = Some(entry.span),
                None => drop(self.ended.insert(name, entry.span)),
            }
        }
    }

    pub fn bind(&mut self, name: &str, binding: Binding, span: &Span) {
        let block = self.blocks.last_mut().expect("a function opens a block");
        block.insert(
            name.to_owned(),
            Entry { binding, hidden_by: None, borrowed: false, inferred: false, span: span.clone() },
        );
    }

    /// Binds a name to elements that already belong to another.
    pub fn bind_borrowed(&mut self, name: &str, view: View, span: &Span) {
        self.bind(name, Binding::Array(view), span);
        if let Some(entry) = self.entry_mut(name) {
            entry.borrowed = true;
        }
    }

    pub fn bind_inferred(&mut self, name: &str, binding: Binding, span: &Span) {
        self.bind(name, binding, span);
        if let Some(entry) = self.entry_mut(name) {
            entry.inferred = true;
        }
    }

    /// The array of a name that the current block started without an annotation.
    pub fn inferred_array(&self, name: &str) -> Option<&View> {
        match self.blocks.last()?.get(name)? {
            Entry { binding: Binding::Array(view), inferred: true, .. } => Some(view),
            _ => None,
        }
    }

    pub fn is_borrowed(&self, name: &str) -> bool {
        self.blocks.iter().rev().find_map(|block| block.get(name)).is_some_and(|entry| entry.borrowed)
    }

    pub fn get(&self, name: &str) -> Option<&Binding> {
        self.blocks.iter().rev().find_map(|block| block.get(name)).map(|entry| &entry.binding)
    }

    /// The binding, if it belongs to a block around the current one.
    pub fn get_outer(&self, name: &str) -> Option<&Binding> {
        self.get(name).filter(|_| self.blocks.last().is_some_and(|block| !block.contains_key(name)))
    }

    /// An assignment leaves no doubt about the variable's value.
    pub fn mark_assigned(&mut self, name: &str) {
        if let Some(entry) = self.entry_mut(name) {
            entry.hidden_by = None;
        }
    }

    fn entry_mut(&mut self, name: &str) -> Option<&mut Entry> {
        self.blocks.iter_mut().rev().find_map(|block| block.get_mut(name))
    }
}

impl Lowering<'_, '_> {
    pub fn in_block<T>(&mut self, build: impl FnOnce(&mut Self) -> Compiled<T>) -> Compiled<T> {
        self.scopes.open();
        let built = build(self);
        self.scopes.close();
        built
    }

    /// The binding of a name that is about to be read, if the kernel has one.
    pub fn binding(&mut self, name: &str, span: &Span) -> Compiled<Option<Binding>> {
        match self.scopes.entry_mut(name) {
            Some(Entry { hidden_by: Some(inner), .. }) => Err(Diagnostic::new(
                "ambiguous-name",
                format!("`{name}` was reused by an inner block, so it is unclear which value is meant"),
                span,
            )
            .note(inner, format!("this starts another `{name}`"))
            .help("give one of the two another name")),
            Some(entry) => Ok(Some(entry.binding.clone())),
            None => Ok(None),
        }
    }

    pub fn read_name(&mut self, name: &str, span: &Span) -> Compiled<Term> {
        match self.binding(name, span)? {
            Some(binding) => Ok(self.read_binding(binding)),
            None => self.outer_name(name, span),
        }
    }

    pub fn read_binding(&mut self, binding: Binding) -> Term {
        match binding {
            Binding::Fixed(term, _) => term,
            Binding::Array(view) => Term::Array(view),
            Binding::Variable { cell, element, .. } => {
                let value = self.once_per_subscript(cell, |lowering| lowering.builder.load(cell, Vec::new()));
                self.note_load(cell, value);
                self.load_origin(cell, value);
                Self::element_term(value, &element)
            }
        }
    }

    fn outer_name(&mut self, name: &str, span: &Span) -> Compiled<Term> {
        if let Some(declared) = self.scopes.ended.get(name) {
            return Err(Diagnostic::new("out-of-scope", format!("`{name}` is not visible here"), span)
                .note(declared, "it lasts only to the end of this block")
                .help(format!("declare it before the block, as in `{name}: int32 = 0`")));
        }
        self.compiler.host.lookup(self.scope, name).ok_or_else(|| {
            let local = self.scopes.blocks.iter().flat_map(|block| block.keys().cloned());
            let known: Vec<_> = local.chain(self.compiler.host.names(self.scope)).collect();
            Diagnostic::new("unknown-name", format!("`{name}` is not defined"), span).suggest(name, known)
        })
    }
}
