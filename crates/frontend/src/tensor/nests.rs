//! What the operations are built from: named nests of loops, and the types in which they add.

use alluvion_ir::{Affine, Binary, Element, Key, Kind, Operation, Scalar, TensorLoop};

use crate::function::Lowering;
use crate::syntax::Operator;
use crate::typing::{common_type, exact_result_type, widened};
use crate::view::View;
use crate::{Annotation, Compiled, Term};

impl Lowering<'_, '_> {
    /// The name that the user gave a nest, or else `matmul_0`, `matmul_1` and so on.
    pub fn nest_name(&mut self, function: &str, given: Option<&Term>) -> Compiled<String> {
        match given {
            Some(Term::Text(name)) => Ok(name.clone()),
            None | Some(Term::None) => {
                let count = self.operation_counts.entry(function.to_owned()).or_default();
                *count += 1;
                Ok(format!("{function}_{}", *count - 1))
            }
            Some(other) => Err(self.mismatch("a string as the operation's `name`", other)),
        }
    }

    /// Names the last nest that `build` emits, if it emits any, and its loops `L_0`, `L_1` and so on.
    pub fn named_nest<T>(
        &mut self,
        name: impl FnOnce(&mut Self) -> Compiled<String>,
        build: impl FnOnce(&mut Self) -> Compiled<T>,
    ) -> Compiled<T> {
        let start = self.builder.block.len();
        let built = build(self)?;
        let Some(offset) = self.builder.block[start..].iter().rposition(|nest| nest.as_loop().is_some())
        else {
            return Ok(built);
        };
        let name = name(self)?;
        let nest = &mut self.builder.block[start + offset];
        nest.attributes.set(Key::NEST_NAME, name.as_str());
        let (mut next, mut depth) = (Some(nest), 0);
        while let Some(Operation { kind: Kind::For(level), attributes, .. }) = next {
            attributes.set(Key::TENSOR_LOOP, TensorLoop::AsGenerated);
            self.builder.values[level.counter].name = Some(format!("L_{depth}"));
            next = level.body.iter_mut().find(|inner| inner.as_loop().is_some());
            depth += 1;
        }
        Ok(built)
    }

    pub(super) fn nest_called<T>(
        &mut self,
        name: &str,
        build: impl FnOnce(&mut Self) -> Compiled<T>,
    ) -> Compiled<T> {
        self.named_nest(|_| Ok(name.to_owned()), build)
    }

    /// [`Self::elementwise`], as a named nest.
    pub(super) fn map<const COUNT: usize>(
        &mut self,
        name: &str,
        operands: [Term; COUNT],
        operation: impl FnOnce(&mut Self, [Term; COUNT]) -> Compiled<Term>,
    ) -> Compiled<Term> {
        self.nest_called(name, |lowering| {
            lowering.elementwise(operands.into(), |lowering, elements| {
                operation(lowering, elements.try_into().expect("one element for each operand"))
            })
        })
    }

    /// As [`Self::map`], for an operator. The nest is named after its function, as `add_0` is.
    pub fn operator_on_arrays<const COUNT: usize>(
        &mut self,
        function: &str,
        operands: [Term; COUNT],
        operation: impl FnOnce(&mut Self, [Term; COUNT]) -> Compiled<Term>,
    ) -> Compiled<Term> {
        let name = self.nest_name(function.trim_end_matches('_'), None)?;
        self.map(&name, operands, operation)
    }

    pub(super) fn zeros(&mut self, element: Element, shape: Vec<usize>) -> Compiled<View> {
        self.local(None, &Annotation::new(element, shape), None)
    }

    /// Gives each element of `result` a new value at every position of `inner`, in row-major order.
    /// `step` takes the element's position, the inner position and the value so far.
    pub(super) fn accumulate(
        &mut self,
        name: &str,
        result: &View,
        inner: &[usize],
        step: impl FnOnce(&mut Self, &[Affine], &[Affine], Term) -> Compiled<Term>,
    ) -> Compiled<()> {
        self.nest_called(name, |lowering| {
            lowering.for_each_position(&[&result.shape(), inner].concat(), |lowering, position| {
                let (outer, inner) = position.split_at(result.rank());
                let cell = result.broadcast_at(outer);
                let so_far = lowering.read_view(cell.clone());
                let next = step(lowering, outer, inner, so_far)?;
                lowering.write_view(&cell, next)
            })
        })
    }

    pub(super) fn element_at(&mut self, view: &View, position: &[Affine]) -> Term {
        self.read_view(view.broadcast_at(position))
    }

    /// The type of a sum of `count` terms and a bias: exact, unless it is a float.
    pub(super) fn sum_type(&self, term: Scalar, count: usize, bias: Option<&View>) -> Compiled<Element> {
        let grown = |left: Scalar, right: Scalar, extra: u32| match left.is_float() || right.is_float() {
            true => common_type(left, right),
            false => widened(left, right, extra.into(), false),
        };
        let sum = grown(term, term, count.next_power_of_two().ilog2());
        self.checked_width(bias.map_or(sum, |bias| grown(sum, bias.element.scalar, 1))).map(Element::from)
    }

    /// As [`Self::sum_type`], for products of two arrays' elements.
    pub(super) fn product_sum_type(
        &self,
        factors: [&View; 2],
        count: usize,
        bias: Option<&View>,
    ) -> Compiled<Element> {
        let [left, right] = factors.map(|factor| factor.element.scalar);
        let exact = !left.is_float() && !right.is_float();
        let product = exact.then(|| exact_result_type(Binary::Multiply, left, right)).flatten();
        self.sum_type(self.checked_width(product.unwrap_or_else(|| common_type(left, right)))?, count, bias)
    }

    /// `total + left * right`. A float total also sets the least format of the product.
    pub(super) fn add_product(&mut self, total: Term, mut left: Term, right: Term) -> Compiled<Term> {
        let (wanted, own) = (self.natural_type(&total)?, self.natural_type(&left)?);
        if wanted.is_float() {
            left = Term::Scalar(self.convert(left, common_type(wanted, own))?);
        }
        let product = self.scalar_binary(Operator::Multiply, left, right)?;
        self.scalar_binary(Operator::Add, total, product)
    }

    /// Adds one number to everything at each position of `axis`.
    pub(super) fn add_bias(&mut self, name: &str, result: &View, bias: &View, axis: usize) -> Compiled<()> {
        self.accumulate(name, result, &[], |lowering, position, _, total| {
            let bias = lowering.element_at(bias, &position[axis..=axis]);
            lowering.scalar_binary(Operator::Add, total, bias)
        })
    }
}
