//! Subscripts and slices of arrays. A view exists only here: the IR sees the elements it names.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Affine, Atom, Binary, DYNAMIC, Element, Fault, Scalar, Value};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use crate::function::Lowering;
use crate::{Compiled, Term};

#[derive(Clone, Debug, PartialEq)]
struct Axis {
    /// The dimension of the array that it moves along.
    dimension: usize,
    step: i64,
    extent: usize,
}

#[derive(Clone, Debug)]
pub struct View {
    pub array: Value,
    pub element: Element,
    /// The subscripts of its first element.
    origin: Vec<Affine>,
    axes: Vec<Axis>,
    /// After a reshape, it sees the array as one row-major dimension.
    reshaped: bool,
}

impl View {
    pub fn whole(array: Value, element: Element, shape: &[usize]) -> Self {
        let axes = shape
            .iter()
            .enumerate()
            .map(|(dimension, &extent)| Axis { dimension, step: 1, extent })
            .collect();
        Self { array, element, origin: vec![0.into(); shape.len()], axes, reshaped: false }
    }

    pub fn rank(&self) -> usize {
        self.axes.len()
    }

    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.extent).collect()
    }

    /// Whether both name the same elements in the same order.
    pub fn same_as(&self, other: &Self) -> bool {
        self.array == other.array
            && self.origin == other.origin
            && self.axes == other.axes
            && self.reshaped == other.reshaped
    }

    /// The sub-array at one position of the first axis, which must be in range.
    pub fn at(mut self, position: Affine) -> Self {
        self.advance(0, position);
        self.axes.remove(0);
        self
    }

    /// The element at a position of a larger shape that this view is broadcast to.
    pub fn broadcast_at(&self, position: &[Affine]) -> Self {
        position[position.len() - self.rank()..].iter().fold(self.clone(), |view, index| {
            let index = if view.axes[0].extent == 1 { 0.into() } else { index.clone() };
            view.at(index)
        })
    }

    /// Axis `n` of the result is axis `order[n]` of this view.
    pub fn permuted(mut self, order: impl IntoIterator<Item = usize>) -> Self {
        self.axes = order.into_iter().map(|axis| self.axes[axis].clone()).collect();
        self
    }

    /// `extent` positions of one axis, from `start` by `step`.
    pub fn sliced(mut self, axis: usize, start: Affine, step: i64, extent: usize) -> Self {
        self.advance(axis, start);
        (self.axes[axis].step, self.axes[axis].extent) = (self.axes[axis].step.saturating_mul(step), extent);
        self
    }

    fn advance(&mut self, axis: usize, distance: Affine) {
        let Axis { dimension, step, .. } = self.axes[axis];
        self.origin[dimension] = std::mem::take(&mut self.origin[dimension]) + distance * step;
    }

    pub fn is_reshaped(&self) -> bool {
        self.reshaped
    }
}

impl Lowering<'_, '_> {
    /// The subscripts of the view's first element in its array.
    pub fn subscripts(&self, view: &View) -> Vec<Affine> {
        if !view.reshaped {
            return view.origin.clone();
        }
        self.unravel(view.origin[0].clone(), &self.builder.values.array(view.array).strides())
    }

    /// The subscripts of the element at a row-major offset.
    pub fn unravel(&self, mut offset: Affine, strides: &[usize]) -> Vec<Affine> {
        let subscript = |&stride: &usize| {
            let (whole, rest) = std::mem::take(&mut offset).split_multiples(stride as i64);
            if self.ranges.of_affine(&rest).is_below(stride) {
                offset = rest;
                return whole;
            }
            offset = rest.clone().modulo(stride as i64);
            whole + rest.floor_divide(stride as i64)
        };
        strides.iter().map(subscript).collect()
    }

    /// The same elements in another shape, unless constant steps cannot reach them in that order.
    /// NumPy shares memory in the same cases.
    pub fn reshaped(&self, view: &View, shape: &[usize]) -> Option<View> {
        if shape == view.shape() {
            return Some(view.clone());
        }
        let strides = if view.reshaped { vec![1] } else { self.builder.values.array(view.array).strides() };
        // Runs of equally spaced elements, as (step, count), with the innermost last.
        let mut runs: Vec<(i64, usize)> = Vec::new();
        for axis in view.axes.iter().filter(|axis| axis.extent > 1) {
            let step = axis.step * strides[axis.dimension] as i64;
            match runs.last_mut() {
                Some(run) if run.0 == step * axis.extent as i64 => *run = (step, run.1 * axis.extent),
                _ => runs.push((step, axis.extent)),
            }
        }
        let mut axes = Vec::new();
        for &extent in shape.iter().rev() {
            let (step, count) = runs.pop().unwrap_or((1, 1));
            if count % extent != 0 {
                return None;
            }
            runs.extend((count > extent).then_some((step * extent as i64, count / extent)));
            axes.insert(0, Axis { dimension: 0, step, extent });
        }
        let offsets = view.origin.iter().zip(strides).map(|(index, stride)| index.clone() * stride as i64);
        let origin = vec![offsets.fold(Affine::from(0), |sum, offset| sum + offset)];
        Some(View { origin, axes, reshaped: true, ..view.clone() })
    }

    pub fn is_whole(&self, view: &View) -> bool {
        view.same_as(&View::whole(
            view.array,
            view.element.clone(),
            self.builder.values[view.array].value_type.shape(),
        ))
    }

    pub fn extent(&mut self, view: &View, axis: usize) -> Affine {
        match view.axes[axis].extent {
            DYNAMIC => {
                let length = self.builder.extent(view.array, 0);
                length.for_each_value(&mut |length| self.ranges.set(length, Interval::new(0, 1u64 << 48)));
                length
            }
            extent => (extent as i64).into(),
        }
    }

    /// The element, for a view with no axes left.
    pub fn read_view(&mut self, view: View) -> Term {
        if view.rank() > 0 {
            return Term::Array(view);
        }
        let value = self.builder.load(view.array, self.subscripts(&view));
        self.load_origin(view.array, value);
        Self::element_term(value, &view.element)
    }

    /// Evaluates subscripts or bounds, where integer arithmetic is kept affine if it can be.
    pub fn in_subscript<T>(&mut self, build: impl FnOnce(&mut Self) -> Compiled<T>) -> Compiled<T> {
        let outer = self.subscript.replace(FxHashMap::default());
        let built = self.with_destination(None, build);
        self.subscript = outer;
        built
    }

    /// Within one subscript, gives the same value for the same key, so that `k:k + 4` has a size.
    pub fn once_per_subscript(&mut self, key: Value, build: impl FnOnce(&mut Self) -> Value) -> Value {
        if let Some(known) = self.subscript.as_ref().and_then(|known| known.get(&key)) {
            return *known;
        }
        let value = build(self);
        for known in self.subscript.iter_mut() {
            known.insert(key, value);
        }
        value
    }

    /// An affine expression as an int32, or as an int64 if it may need that.
    pub fn index_term(&self, expression: Affine) -> Term {
        let narrow = self.ranges.of_affine(&expression).fits(Scalar::INT32);
        Term::Index(expression, if narrow { Scalar::INT32 } else { Scalar::INT64 })
    }

    /// An integer as a subscript or a bound.
    pub fn index(&mut self, term: Term) -> Compiled<Affine> {
        if let Some(integer) = term.as_integer() {
            return integer.to_i64().map(Affine::from).ok_or_else(|| {
                self.error("index", format!("{integer} is too large for a subscript or a loop bound"))
            });
        }
        match term {
            Term::Index(expression, _) => Ok(expression),
            Term::Scalar(value) if self.builder.scalar(value).is_integer() => Ok(self.index_of(value)),
            other => {
                let problem = format!("expected an integer, found {}", self.describe(&other));
                Err(self
                    .error("type-mismatch", problem)
                    .help("`int(x)` converts a number, and `//` divides to a whole one"))
            }
        }
    }

    fn index_of(&mut self, integer: Value) -> Affine {
        if let Some(constant) = self.builder.known(integer).and_then(ToPrimitive::to_i64) {
            return constant.into();
        }
        let range = self.ranges.of(integer, &self.builder.values);
        if !range.fits(Scalar::Index) {
            // A value beyond 64 bits must not wrap back into range.
            let below = self.builder.binary_with(Binary::Minimum, integer, i64::MAX);
            let clamped = if range.is_non_negative() {
                below
            } else {
                self.builder.binary_with(Binary::Maximum, below, i64::MIN)
            };
            return self.builder.index(clamped);
        }
        let index = match self.parameter_indices.get(&integer).copied() {
            Some(known) => {
                let index =
                    known.unwrap_or_else(|| self.in_prologue(|builder| builder.cast(integer, Scalar::Index)));
                self.parameter_indices.insert(integer, Some(index));
                index
            }
            None => {
                self.once_per_subscript(integer, |lowering| lowering.builder.cast(integer, Scalar::Index))
            }
        };
        self.ranges.set(index, range);
        index.into()
    }

    /// A subscript, where a negative constant counts back from `end`.
    pub fn index_from_end(&mut self, term: Term, end: Affine) -> Compiled<Affine> {
        let from_end = term.as_i64().is_some_and(|constant| constant < 0);
        self.index(term).map(|index| if from_end { index + end } else { index })
    }

    /// If every run makes the expression negative here, the counters' values when it does.
    pub fn certainly_negative(&self, expression: &Affine) -> Option<impl Fn(Value) -> i64 + use<>> {
        let worst = |(atom, coefficient): &(Atom, i64)| match atom {
            // Only loop counters have names, and their ranges are exact while `certain` holds.
            Atom::Value(counter) if self.certain && self.builder.values[*counter].name.is_some() => {
                let range = self.ranges.of_affine(&(*counter).into());
                Some((*counter, if *coefficient > 0 { range.low } else { range.high }.to_i64()?))
            }
            _ => None,
        };
        let counters: FxHashMap<_, _> = expression.terms().iter().map(worst).collect::<Option<_>>()?;
        (!self.ranges.of_affine(expression).is_non_negative())
            .then_some(move |counter| counters.get(&counter).copied().unwrap_or(0))
    }

    /// `view[key]`
    pub fn select(&mut self, mut view: View, key: Term) -> Compiled<View> {
        let mut keys = key.into_items();
        let everything = Term::Slice(Box::new([Term::None, Term::None, Term::None]));
        let is_ellipsis = |lowering: &mut Self, key: &Term| {
            matches!(key, Term::Object(_)) && lowering.describe(key) == "`Ellipsis`"
        };
        if let Some(position) = keys.iter().position(|key| is_ellipsis(self, key)) {
            let count = (view.rank() + 1).saturating_sub(keys.len());
            keys.splice(position..=position, vec![everything; count]);
        }
        if keys.len() > view.rank() {
            let name = self.builder.values.name(view.array);
            return Err(self.error(
                "subscript",
                format!(
                    "{} subscripts are too many: `{name}` has {} dimensions here",
                    keys.len(),
                    view.rank()
                ),
            ));
        }
        let mut axis = 0;
        for key in keys {
            if let Term::Slice(parts) = key {
                view = self.slice(view, axis, *parts)?;
                axis += 1;
            } else {
                let extent = self.extent(&view, axis);
                let written = key.as_i64();
                let index = self.index_from_end(key, extent.clone())?;
                self.check_subscript(
                    &view,
                    axis,
                    &index,
                    written.map_or(index.clone(), Affine::from),
                    extent,
                )?;
                view.advance(axis, index);
                view.axes.remove(axis);
            }
        }
        Ok(view)
    }

    /// The IR checks a subscript against its array; a slice's narrower range is checked here.
    fn check_subscript(
        &mut self,
        view: &View,
        axis: usize,
        index: &Affine,
        shown: Affine,
        extent: Affine,
    ) -> Compiled<()> {
        let margins = [index.clone(), extent.clone() - index.clone() - 1];
        let Axis { dimension, step, extent: size } = view.axes[axis];
        let spans_array = !view.reshaped
            && step == 1
            && size == self.builder.values[view.array].value_type.shape()[dimension]
            && view.origin[dimension] == 0.into();
        if spans_array && margins.iter().all(|margin| self.certainly_negative(margin).is_none()) {
            return Ok(());
        }
        let dimension = if view.reshaped { axis } else { dimension };
        let message = Fault::out_of_range(self.builder.values.name(view.array), dimension).join("{}");
        self.require_non_negative(&margins, &message, &[shown, extent])
    }

    fn slice(&mut self, view: View, axis: usize, [start, stop, step]: [Term; 3]) -> Compiled<View> {
        let step = if matches!(step, Term::None) {
            Some(1)
        } else {
            step.as_i64().filter(|step| *step != 0 && *step != i64::MIN)
        };
        let step = step.ok_or_else(|| {
            self.error("subscript", "the step of a slice must be a constant other than zero")
        })?;
        if matches!((&start, &stop, step), (Term::None, Term::None, 1)) {
            return Ok(view);
        }
        let extent = self.extent(&view, axis);
        let (first, last) =
            if step > 0 { (0.into(), extent.clone()) } else { (Affine::from(-1), extent.clone() - 1) };
        let mut bound = |term: Term, default: &Affine| -> Compiled<Affine> {
            let bound = if matches!(term, Term::None) {
                default.clone()
            } else {
                self.index_from_end(term, extent.clone())?
            };
            // As in Python, a constant bound past either end stops at the end.
            Ok(bound
                .as_constant()
                .zip(last.as_constant())
                .map_or(bound, |(bound, last)| bound.clamp(first.constant, last).into()))
        };
        let (start, stop) = if step > 0 {
            (bound(start, &first)?, bound(stop, &last)?)
        } else {
            (bound(start, &last)?, bound(stop, &first)?)
        };
        let count = match ((stop - start.clone()) * step.signum()).ceiling_divide(step.abs()).as_constant() {
            Some(count @ 1..) => count,
            Some(_) => return Err(self.error("subscript", "this slice is empty")),
            None => {
                return Err(self
                    .error("subscript", "a slice needs a constant size")
                    .help("write it as `start:start + 4`, or use a loop"));
            }
        };
        for end in [start.clone(), start.clone() + (count - 1) * step] {
            self.check_subscript(&view, axis, &end, end.clone(), extent.clone())?;
        }
        Ok(view.sliced(axis, start, step, count as usize))
    }

    /// Whether two views of one array provably share no element.
    pub fn are_disjoint(&self, first: &View, second: &View) -> bool {
        let ends = |view: &View, dimension: usize| {
            let axis = view.axes.iter().find(|axis| axis.dimension == dimension);
            let reach = axis.map_or(0, |axis| axis.step.saturating_mul(axis.extent.min(1 << 48) as i64 - 1));
            (view.origin[dimension].clone() + reach.min(0), view.origin[dimension].clone() + reach.max(0))
        };
        !first.reshaped
            && !second.reshaped
            && (0..first.origin.len()).any(|dimension| {
                let ((low, high), (other_low, other_high)) =
                    (ends(first, dimension), ends(second, dimension));
                [other_low - high, low - other_high]
                    .into_iter()
                    .any(|gap| self.ranges.of_affine(&(gap - 1)).is_non_negative())
            })
    }
}
