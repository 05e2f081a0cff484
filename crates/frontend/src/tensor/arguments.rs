//! The arguments of one tensor operation, bound to its parameters and checked.

use alluvion_ir::{Diagnostic, Element};

use crate::function::Lowering;
use crate::view::View;
use crate::{Compiled, Meaning, Term};

pub struct Arguments<'call> {
    pub function: &'call str,
    /// The name of the operation's main nest of loops.
    pub nest: String,
    given: Vec<(&'static str, &'call Term)>,
}

impl<'call> Arguments<'call> {
    pub fn bind(
        lowering: &mut Lowering,
        function: &'call str,
        parameters: &'static str,
        positional: &'call [Term],
        keywords: &'call [(String, Term)],
    ) -> Compiled<Self> {
        let names = || parameters.split(' ').map(|name| name.trim_end_matches('?'));
        let mut given: Vec<_> = names().take_while(|name| *name != "*").zip(positional).collect();
        if given.len() < positional.len() {
            let problem = format!(
                "`{function}` takes at most {} arguments by position, not {}",
                given.len(),
                positional.len()
            );
            return Err(lowering.error("arguments", problem).help("give the options by name"));
        }
        for (keyword, value) in keywords {
            let is_open = |name: &&str| name == keyword && given.iter().all(|(taken, _)| taken != name);
            let name = names().find(is_open).ok_or_else(|| {
                let problem = format!("`{function}` has no other parameter `{keyword}`");
                lowering.error("arguments", problem).suggest(keyword, names())
            })?;
            given.push((name, value));
        }
        given.retain(|(_, value)| !matches!(value, Term::None));
        let mut call = Self { function, nest: String::new(), given };
        let is_missing = |name: &&str| !name.ends_with(['?', '*']) && call.get(name).is_none();
        if let Some(name) = parameters.split(' ').find(is_missing) {
            return Err(lowering.error("arguments", format!("this call gives `{function}` no `{name}`")));
        }
        call.nest = lowering.nest_name(function, call.get("name"))?;
        Ok(call)
    }

    /// `None` if it was left out, or given as `None`.
    pub fn get(&self, parameter: &str) -> Option<&'call Term> {
        self.given.iter().find(|(name, _)| *name == parameter).map(|(_, value)| *value)
    }

    pub fn term(&self, parameter: &str) -> Term {
        self.get(parameter).cloned().unwrap_or(Term::None)
    }

    /// The name of a nest that prepares for the main one, or finishes it.
    pub fn step(&self, step: &str) -> String {
        format!("{}_{step}", self.nest)
    }

    pub fn refuse(&self, lowering: &mut Lowering, parameter: &str, wanted: &str) -> Diagnostic {
        let found = lowering.describe(&self.term(parameter));
        lowering
            .error("arguments", format!("`{parameter}` of `{}` must be {wanted}, not {found}", self.function))
    }

    pub fn shape_error(&self, lowering: &Lowering, problem: String) -> Diagnostic {
        lowering.error("shape-mismatch", format!("`{}` {problem}", self.function))
    }

    pub fn array(&self, lowering: &mut Lowering, parameter: &str) -> Compiled<View> {
        let view = lowering.as_view(&self.term(parameter))?;
        let view = view.ok_or_else(|| self.refuse(lowering, parameter, "an array"))?;
        lowering.check_sized(&view.shape()).map(|()| view)
    }

    /// An array that will be read many times over, so its subscripts should be simple.
    pub fn plain_array(&self, lowering: &mut Lowering, parameter: &str) -> Compiled<View> {
        let view = self.array(lowering, parameter)?;
        if view.is_reshaped() { lowering.copied(&view) } else { Ok(view) }
    }

    /// One number for each of `count` outputs, if it was given.
    pub fn bias(&self, lowering: &mut Lowering, count: usize) -> Compiled<Option<View>> {
        match self.get("bias").map(|_| self.array(lowering, "bias")).transpose()? {
            Some(bias) if bias.shape() != [count] => Err(self.shape_error(
                lowering,
                format!("has {count} outputs, so its bias cannot have shape {:?}", bias.shape()),
            )),
            bias => Ok(bias),
        }
    }

    pub fn dtype(&self, lowering: &mut Lowering) -> Compiled<Option<Element>> {
        match self.get("dtype").map(|dtype| lowering.meaning(dtype)) {
            None => Ok(None),
            Some(Some(Meaning::Type(dtype))) if dtype.shape.is_empty() && dtype.element.record.is_none() => {
                Ok(Some(dtype.element))
            }
            Some(_) => Err(self.refuse(lowering, "dtype", "a number's type, such as `float32`")),
        }
    }

    pub fn flag(&self, lowering: &mut Lowering, parameter: &str) -> Compiled<bool> {
        match self.term(parameter) {
            constant if constant.is_constant() => lowering.constant_truth(constant),
            _ => Err(self.refuse(lowering, parameter, "a constant")),
        }
    }

    pub fn integer(&self, lowering: &mut Lowering, parameter: &str, default: i64) -> Compiled<i64> {
        let integer = self.get(parameter).map_or(Some(default), small_integer);
        integer.ok_or_else(|| self.refuse(lowering, parameter, "a constant integer"))
    }

    /// The integers of a tuple or a list, or one alone.
    pub fn integers(&self, lowering: &mut Lowering, parameter: &str) -> Compiled<Option<Vec<i64>>> {
        let Some(term) = self.get(parameter) else { return Ok(None) };
        let integers = integers(lowering, term)?;
        integers.map(Some).ok_or_else(|| self.refuse(lowering, parameter, "made of constant integers"))
    }

    /// An axis of an array of this rank. A negative one counts from the last.
    pub fn axis(&self, lowering: &Lowering, axis: i64, rank: usize) -> Compiled<usize> {
        match (-(rank as i64)..rank as i64).contains(&axis) {
            true => Ok(axis.rem_euclid(rank as i64) as usize),
            false => {
                Err(self
                    .shape_error(lowering, format!("finds no axis {axis} in an array of {rank} dimensions")))
            }
        }
    }

    /// Several different axes, if they were given.
    pub fn axes(
        &self,
        lowering: &mut Lowering,
        parameter: &str,
        rank: usize,
    ) -> Compiled<Option<Vec<usize>>> {
        let Some(given) = self.integers(lowering, parameter)? else { return Ok(None) };
        let axes = given.iter().map(|axis| self.axis(lowering, *axis, rank)).collect::<Compiled<Vec<_>>>()?;
        match (1..axes.len()).any(|position| axes[..position].contains(&axes[position])) {
            true => Err(self.shape_error(lowering, format!("is given an axis twice in {given:?}"))),
            false => Ok(Some(axes)),
        }
    }
}

/// A constant beyond any array's size is refused, so that sums of these cannot overflow.
fn small_integer(term: &Term) -> Option<i64> {
    term.as_i64().filter(|integer| integer.unsigned_abs() < 1 << 40)
}

pub fn integers(lowering: &mut Lowering, term: &Term) -> Compiled<Option<Vec<i64>>> {
    let items = lowering.sequence(term)?.unwrap_or_else(|| vec![term.clone()]);
    Ok(items.iter().map(small_integer).collect())
}
