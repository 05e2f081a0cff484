//! Whole arrays as operands: broadcasting, copying and assignment, all as plain loops.

use alluvion_ir::{Affine, DYNAMIC, Element, Kind, Loop, Scalar};

use crate::function::Lowering;
use crate::view::View;
use crate::{Annotation, Compiled, Term};

/// The shape that NumPy's rules give two operands.
pub fn broadcast(left: &[usize], right: &[usize]) -> Option<Vec<usize>> {
    let rank = left.len().max(right.len());
    let padded =
        |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
    let extent = |axis| match (padded(left, axis), padded(right, axis)) {
        (1, extent) | (extent, 1) => Some(extent),
        (left, right) => (left == right).then_some(left),
    };
    (0..rank).map(extent).collect()
}

impl Lowering<'_, '_> {
    pub fn check_sized(&self, shape: &[usize]) -> Compiled<()> {
        match shape.contains(&DYNAMIC) {
            true => Err(self
                .error("array-size", "an array of open size cannot be used whole")
                .help("loop over `range(len(array))`")),
            false => Ok(()),
        }
    }

    /// Loops over every position of a shape.
    pub fn for_each_position<T>(
        &mut self,
        shape: &[usize],
        body: impl FnOnce(&mut Self, &[Affine]) -> Compiled<T>,
    ) -> Compiled<T> {
        self.check_sized(shape)?;
        let counters = self.builder.counters_for(shape);
        for (counter, extent) in counters.iter().zip(shape) {
            self.ranges.record_counter(*counter, &[0.into()], &[(*extent as i64).into()], 1);
        }
        let position: Vec<_> = counters.iter().copied().map(Affine::from).collect();
        let (block, built) = self.nested(|lowering| body(lowering, &position))?;
        self.builder.push_nest(&counters, shape, block);
        Ok(built)
    }

    /// Whether any operand is an array, so that [`Self::elementwise`] has work to do.
    pub fn any_array(&mut self, operands: &[&Term]) -> bool {
        operands
            .iter()
            .any(|operand| matches!(operand, Term::Array(_) | Term::List(_)) || self.is_table(operand))
    }

    /// Applies a scalar operation to operands that may be arrays, giving a new array if any is.
    pub fn elementwise(
        &mut self,
        operands: Vec<Term>,
        operation: impl FnOnce(&mut Self, Vec<Term>) -> Compiled<Term>,
    ) -> Compiled<Term> {
        let views = operands.iter().map(|operand| self.as_view(operand)).collect::<Compiled<Vec<_>>>()?;
        let mut shape = Vec::new();
        for view in views.iter().flatten() {
            let mismatch = || {
                self.error(
                    "shape-mismatch",
                    format!("the shapes {shape:?} and {:?} do not broadcast together", view.shape()),
                )
            };
            shape = broadcast(&shape, &view.shape()).ok_or_else(mismatch)?;
        }
        if shape.is_empty() {
            return operation(self, operands);
        }
        // The result's type is known only once the loop's body is built, so it is allocated last.
        let (nest, (result, allocation)) = self.nested(|lowering| {
            lowering.for_each_position(&shape, |lowering, position| {
                let elements = operands.into_iter().zip(views).map(|(operand, view)| {
                    view.map_or(operand, |view| lowering.read_view(view.broadcast_at(position)))
                });
                let elements = elements.collect();
                let term = operation(lowering, elements)?;
                let element = match &term {
                    Term::Record(value, record) => {
                        Element { record: Some(record.clone()), ..lowering.builder.scalar(*value).into() }
                    }
                    number => {
                        let scalar = lowering.natural_type(number)?;
                        Element { truth: scalar == Scalar::BOOL, ..scalar.into() }
                    }
                };
                let (allocation, result) = lowering.nested(|lowering| {
                    lowering.local(None, &Annotation::new(element, shape.clone()), None)
                })?;
                lowering.write_view(&result.broadcast_at(position), term)?;
                Ok((result, allocation))
            })
        })?;
        self.builder.block.extend(allocation.into_iter().chain(nest));
        Ok(Term::Array(result))
    }

    /// A new array with the view's elements.
    pub fn copied(&mut self, view: &View) -> Compiled<View> {
        if view.shape().contains(&DYNAMIC) {
            return Err(self.error("array-size", "an array of open size cannot be copied"));
        }
        self.local(
            None,
            &Annotation::new(view.element.clone(), view.shape()),
            Some(Term::Array(view.clone())),
        )
    }

    pub fn check_not_chosen(&self, written: &View) -> Compiled<()> {
        match self.chosen_arrays.contains(&written.array) {
            true => Err(self
                .error("immutable", "an array chosen by `if ... else` is a copy, so this write would be lost")
                .help("write in each branch of an `if` statement, or take a `.copy()` of the choice")),
            false => Ok(()),
        }
    }

    /// `target[...] = term`, converting and broadcasting.
    pub fn write_view(&mut self, target: &View, mut term: Term) -> Compiled<()> {
        self.check_not_chosen(target)?;
        let shape = target.shape();
        if term.is_number() {
            self.note_inflow(target.array, &term);
            self.store_origin(&term, target.array);
        } else if self.is_literal_variable(target.array) && self.is_table(&term) {
            // Converted here and now, its numbers could not widen the variable.
            term = self.as_view(&term)?.map_or(term, Term::Array);
        }
        if shape.is_empty() {
            let value = self.convert_element(term, &target.element)?;
            self.builder.store(value, target.array, self.subscripts(target));
            return Ok(());
        }
        let mut source = match term {
            table if self.is_table(&table) => {
                let declared = Annotation::new(target.element.clone(), self.table_shape(&table)?);
                self.local_table(None, &declared, &table)?
            }
            Term::List(items) | Term::Tuple(items) => return self.write_rows(target, items),
            Term::Array(source) if source.same_as(target) => return Ok(()),
            // The two may overlap, and Python reads all of the source first.
            Term::Array(source) if source.array == target.array => self.copied(&source)?,
            Term::Array(source) => source,
            scalar => {
                let value =
                    Self::element_term(self.convert_element(scalar, &target.element)?, &target.element);
                return self.fill(target, value);
            }
        };
        while source.rank() > shape.len() && source.shape()[0] == 1 {
            source = source.at(0.into());
        }
        if broadcast(&shape, &source.shape()).as_ref() != Some(&shape) {
            return Err(self.error(
                "shape-mismatch",
                format!("an array of shape {:?} cannot fill one of shape {shape:?}", source.shape()),
            ));
        }
        self.for_each_position(&shape, |lowering, position| {
            let element = lowering.read_view(source.broadcast_at(position));
            lowering.write_view(&target.broadcast_at(position), element)
        })
    }

    fn write_rows(&mut self, target: &View, rows: Vec<Term>) -> Compiled<()> {
        if rows.len() != target.shape()[0] {
            return Err(self.error(
                "shape-mismatch",
                format!("{} items cannot fill an array of shape {:?}", rows.len(), target.shape()),
            ));
        }
        let rows = rows.into_iter().map(|row| match row {
            Term::Array(view) if view.array == target.array => self.copied(&view).map(Term::Array),
            other => Ok(other),
        });
        let rows = rows.collect::<Compiled<Vec<_>>>()?;
        rows.into_iter().enumerate().try_for_each(|(position, row)| {
            self.write_view(&target.clone().at((position as i64).into()), row)
        })
    }

    fn fill(&mut self, target: &View, value: Term) -> Compiled<()> {
        if target.shape()[0] != DYNAMIC {
            return self.for_each_position(&target.shape(), |lowering, position| {
                lowering.write_view(&target.broadcast_at(position), value)
            });
        }
        let (counter, length) = (self.builder.values.add(Scalar::Index), self.extent(target, 0));
        let (body, ()) =
            self.nested(|lowering| lowering.write_view(&target.clone().at(counter.into()), value))?;
        self.builder.effect(Kind::For(Loop {
            counter,
            lower: vec![0.into()],
            upper: vec![length],
            step: 1,
            body,
        }));
        Ok(())
    }
}
