//! Constant tables, from lists and NumPy arrays.

use alluvion_ir::analysis::Effects;
use alluvion_ir::limits::MAX_RANK;
use alluvion_ir::{ArrayType, Element, Function, Global, Kind, Scalar, Value};
use alluvion_numeric::bulk;
use rustc_hash::FxHashSet;

use crate::function::Lowering;
use crate::typing::common_type;
use crate::view::View;
use crate::{Annotation, Compiled, Meaning, Term};

/// A nested list or an array, laid flat.
enum Elements {
    Terms(Vec<Term>),
    Slots(Scalar, Vec<u8>),
}

impl Lowering<'_, '_> {
    pub fn is_table(&mut self, term: &Term) -> bool {
        match term {
            Term::List(_) | Term::Tuple(_) => term.is_constant(),
            _ => matches!(self.meaning(term), Some(Meaning::Table | Meaning::Sequence)),
        }
    }

    /// The items of a list, a tuple or a NumPy array.
    pub fn sequence(&mut self, term: &Term) -> Compiled<Option<Vec<Term>>> {
        Ok(match term {
            Term::List(items) | Term::Tuple(items) => Some(items.clone()),
            Term::Object(object) if self.is_table(term) => {
                Some(self.compiler.host.items(*object).map_err(|problem| self.python_error(problem))?)
            }
            _ => None,
        })
    }

    fn flatten(&mut self, term: &Term) -> Compiled<(Vec<usize>, Elements)> {
        if let (Term::Object(object), Some(Meaning::Table)) = (term, self.meaning(term))
            && let Some((array, bytes)) =
                self.compiler.host.table(*object).map_err(|problem| self.python_error(problem))?
        {
            return Ok((array.shape, Elements::Slots(array.element, bytes)));
        }
        let (mut shape, mut level) = (Vec::new(), vec![term.clone()]);
        loop {
            let rows = level.iter().map(|row| self.sequence(row)).collect::<Compiled<Vec<_>>>()?;
            let length = rows.first().and_then(|first| first.as_ref().map(Vec::len));
            if rows.iter().any(|row| row.as_ref().map(Vec::len) != length)
                || length == Some(0)
                || shape.len() > MAX_RANK
            {
                return Err(self.error(
                    "shape-mismatch",
                    "the rows of this list must all have one length, of at least 1",
                ));
            }
            match length {
                Some(length) => shape.push(length),
                None => return Ok((shape, Elements::Terms(level))),
            }
            level = rows.into_iter().flatten().flatten().collect();
        }
    }

    pub fn table_shape(&mut self, table: &Term) -> Compiled<Vec<usize>> {
        self.flatten(table).map(|(shape, _)| shape)
    }

    fn slots(&mut self, elements: Elements, element: &Element) -> Compiled<Vec<u8>> {
        let target = element.scalar;
        match elements {
            Elements::Terms(terms) => Ok(target.pack(
                terms
                    .into_iter()
                    .map(|term| self.constant_raw(term, element))
                    .collect::<Compiled<Vec<_>>>()?,
            )),
            Elements::Slots(source, bytes) if source == target => Ok(bytes),
            Elements::Slots(source, bytes) => {
                let mut converted = vec![0; bytes.len() / source.storage_bytes() * target.storage_bytes()];
                // A table wraps and truncates as an assignment does, which the quick way refuses to.
                match bulk::convert(source, &bytes, target, &mut converted) {
                    Ok(()) => Ok(converted),
                    Err(_) => self.slots(
                        Elements::Terms(source.unpack(&bytes).map(|raw| Term::Typed(source, raw)).collect()),
                        element,
                    ),
                }
            }
        }
    }

    /// The slots of an array that starts as a constant, repeated over leading dimensions.
    /// `None` is all zeros.
    pub fn table_bytes(&mut self, term: &Term, declared: &Annotation) -> Compiled<Option<Vec<u8>>> {
        let (shape, elements) = self.flatten(term)?;
        let significant =
            |shape: &[usize]| shape.iter().copied().skip_while(|extent| *extent == 1).collect::<Vec<_>>();
        if !declared.shape.ends_with(&significant(&shape)) {
            return Err(self.error(
                "shape-mismatch",
                format!("a table of shape {shape:?} cannot fill a `{}`", declared.array()),
            ));
        }
        let bytes = self.slots(elements, &declared.element)?;
        Ok(bytes.iter().any(|byte| *byte != 0).then(|| bytes.repeat(declared.array().bytes() / bytes.len())))
    }

    /// A local array that starts as a table. It stays the table itself unless something writes it.
    pub fn local_table(&mut self, name: Option<&str>, declared: &Annotation, table: &Term) -> Compiled<View> {
        let global = Global {
            array: declared.array(),
            initial: self.table_bytes(table, declared)?.map(Into::into),
            constant: true,
        };
        let view = self.global(name.unwrap_or("table"), name, global, &declared.element);
        self.tables.insert(view.array);
        Ok(view)
    }

    /// Gives a table from outside the kernel the name by which it is first subscripted, for reports and schedules.
    pub fn name_outer_table(&mut self, table: &Term, name: &str) {
        let Term::Object(object) = table else { return };
        if let Some(view) =
            self.outer_tables.get(&(*object, self.destination.filter(|scalar| scalar.is_float())))
        {
            self.builder.values[view.array].name.get_or_insert_with(|| name.to_owned());
        }
    }

    /// The type of a table or a list that has no annotation, if it holds numbers.
    fn natural_array(&mut self, term: &Term) -> Compiled<Option<ArrayType>> {
        let (shape, elements) = self.flatten(term)?;
        let element = match elements {
            Elements::Slots(scalar, _) => scalar,
            Elements::Terms(terms) if terms.iter().all(Term::is_number) => {
                let types = terms.iter().map(|term| self.natural_type(term)).collect::<Compiled<Vec<_>>>()?;
                types.into_iter().reduce(common_type).expect("a list has an item")
            }
            Elements::Terms(_) => return Ok(None),
        };
        Ok(Some(ArrayType::new(element, shape)))
    }

    pub fn list_as_array(&mut self, name: Option<&str>, list: &Term) -> Compiled<Option<View>> {
        let Some(array) = self.natural_array(list)? else { return Ok(None) };
        self.local(name, &Annotation::new(array.element.into(), array.shape), Some(list.clone())).map(Some)
    }

    /// The term as an array, if it is one or is a table of numbers.
    pub fn as_view(&mut self, term: &Term) -> Compiled<Option<View>> {
        match term {
            Term::Array(view) => Ok(Some(view.clone())),
            Term::List(_) | Term::Tuple(_) => self.list_as_array(None, term),
            Term::Object(object) if self.is_table(term) => {
                let key = (*object, self.destination.filter(|scalar| scalar.is_float()));
                if !self.outer_tables.contains_key(&key) {
                    std::mem::swap(&mut self.builder.block, &mut self.prologue);
                    let view = self.list_as_array(None, term);
                    std::mem::swap(&mut self.builder.block, &mut self.prologue);
                    self.outer_tables.extend(view?.map(|view| (key, view)));
                }
                Ok(self.outer_tables.get(&key).cloned())
            }
            _ => Ok(None),
        }
    }
}

/// Gives each table that the function writes to a fresh copy on every call.
pub fn copy_written_tables(function: &mut Function, tables: &FxHashSet<Value>, effects: &Effects) {
    if tables.is_empty() {
        return;
    }
    let usage = effects.usage(&function.body, &function.values);
    function.rewrite(|builder, mut operation| {
        let Some(&array) = operation
            .results
            .first()
            .filter(|array| tables.contains(array) && usage.get(array).is_some_and(|usage| usage.written))
        else {
            return builder.push(operation);
        };
        let table = builder.value(
            std::mem::replace(&mut operation.kind, Kind::Allocate { zeroed: true }),
            builder.values.array(array).clone(),
        );
        builder.push(operation);
        builder.copy(table, array);
    });
}
