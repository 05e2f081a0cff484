//! Convolutions and pools, over arrays of shape `[batch, channels, ...]`.

use alluvion_ir::{Affine, BigInt, Binary, Scalar};
use alluvion_numeric::Specials;

use super::arguments::{Arguments, integers};
use super::layers::Precision;
use super::reductions;
use crate::function::Lowering;
use crate::view::View;
use crate::{Annotation, Compiled, Meaning, Term};

/// How a window moves along one axis.
struct Slide {
    stride: i64,
    dilation: i64,
    padding: [usize; 2],
    /// How many places it takes.
    count: usize,
}

/// A positive setting for each axis, given once for all or for each.
fn per_axis(lowering: &mut Lowering, call: &Arguments, parameter: &str, axes: usize) -> Compiled<Vec<i64>> {
    match call.integers(lowering, parameter)?.as_deref().unwrap_or(&[1]) {
        [one @ (1..)] => Ok(vec![*one; axes]),
        each if each.len() == axes && each.iter().all(|setting| *setting > 0) => Ok(each.to_vec()),
        _ => Err(call.refuse(lowering, parameter, &format!("a positive integer, or {axes} of them"))),
    }
}

/// What goes before and after each axis. `None` is "same", which depends on the window.
fn paddings(lowering: &mut Lowering, call: &Arguments, axes: usize) -> Compiled<Option<Vec<[usize; 2]>>> {
    let each = match call.term("padding") {
        Term::Text(text) if text == "same" => return Ok(None),
        Term::Text(text) if text == "valid" => vec![Term::integer(0); axes],
        Term::None => vec![Term::integer(0); axes],
        given => lowering.sequence(&given)?.unwrap_or_else(|| vec![given; axes]),
    };
    let sides = |padding: &Term| {
        Ok(match integers(lowering, padding)?.as_deref() {
            Some(&[both @ (0..)]) => Some([both as usize; 2]),
            Some(&[before @ (0..), after @ (0..)]) => Some([before as usize, after as usize]),
            _ => None,
        })
    };
    let wanted = format!("\"same\", \"valid\", a count, or {axes} counts or (before, after) pairs");
    let found = each.iter().map(sides).collect::<Compiled<Option<Vec<_>>>>()?;
    found
        .filter(|found| found.len() == axes)
        .map(Some)
        .ok_or_else(|| call.refuse(lowering, "padding", &wanted))
}

fn slides(lowering: &mut Lowering, call: &Arguments, input: &View, window: &[usize]) -> Compiled<Vec<Slide>> {
    let strides = per_axis(lowering, call, "stride", window.len())?;
    let dilations = per_axis(lowering, call, "dilation", window.len())?;
    let paddings = paddings(lowering, call, window.len())?;
    let slide = |axis: usize| {
        let (extent, stride, dilation) = (input.shape()[axis + 2], strides[axis], dilations[axis]);
        let reach = (window[axis] - 1).saturating_mul(dilation as usize).min(1 << 48) + 1;
        let same = ((extent - 1) / stride as usize * stride as usize + reach).saturating_sub(extent);
        let padding = paddings.as_ref().map_or([same / 2, same - same / 2], |paddings| paddings[axis]);
        let padded = extent + padding[0] + padding[1];
        match padded.checked_sub(reach) {
            Some(room) => Ok(Slide { stride, dilation, padding, count: room / stride as usize + 1 }),
            None => Err(call.shape_error(
                lowering,
                format!(
                    "has a window that spans {reach}, but axis {} has only {padded} with its padding",
                    axis + 2
                ),
            )),
        }
    };
    (0..window.len()).map(slide).collect()
}

/// The input with `border` around it. A copy keeps every test out of the main nest.
fn padded(
    lowering: &mut Lowering,
    call: &Arguments,
    input: View,
    slides: &[Slide],
    border: Term,
) -> Compiled<View> {
    let mut shape = input.shape();
    for (extent, slide) in shape[2..].iter_mut().zip(slides) {
        *extent += slide.padding[0] + slide.padding[1];
    }
    if shape == input.shape() {
        return Ok(input);
    }
    let whole = lowering.local(None, &Annotation::new(input.element.clone(), shape), Some(border))?;
    let middle = (2..).zip(slides).fold(whole.clone(), |view, (axis, slide)| {
        view.sliced(axis, (slide.padding[0] as i64).into(), 1, input.shape()[axis])
    });
    lowering.nest_called(&call.step("pad"), |lowering| lowering.write_view(&middle, Term::Array(input)))?;
    Ok(whole)
}

fn output_shape(input: &View, channels: usize, slides: &[Slide]) -> Vec<usize> {
    [input.shape()[0], channels].into_iter().chain(slides.iter().map(|slide| slide.count)).collect()
}

/// The position in the input of one tap of the window for the output at `position`.
fn tap(slides: &[Slide], position: &[Affine], channel: Affine, offset: &[Affine]) -> Vec<Affine> {
    let along = slides.iter().zip(&position[2..]).zip(offset);
    let along =
        along.map(|((slide, place), offset)| place.clone() * slide.stride + offset.clone() * slide.dilation);
    [position[0].clone(), channel].into_iter().chain(along).collect()
}

pub fn convolution(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let (input, filter) = (call.plain_array(lowering, "inp")?, call.plain_array(lowering, "filter")?);
    let (shape, filter_shape) = (input.shape(), filter.shape());
    let axes = match call.function {
        "conv1d" => "length",
        "conv2d" => "height, width",
        _ => "depth, height, width",
    };
    if [shape.len(), filter_shape.len()] != [axes.split(',').count() + 2; 2] {
        return Err(call.shape_error(
            lowering,
            format!(
                "takes an input [batch, channels, {axes}] and a filter [outputs, channels, {axes}], \
                 not {shape:?} and {filter_shape:?}"
            ),
        ));
    }
    let groups = usize::try_from(call.integer(lowering, "groups", 1)?).unwrap_or(0);
    let (outputs, channels) = (filter_shape[0], filter_shape[1]);
    if !outputs.is_multiple_of(groups) {
        return Err(call.refuse(lowering, "groups", &format!("a divisor of the filter's {outputs} outputs")));
    }
    if channels.checked_mul(groups) != Some(shape[1]) {
        let each = if groups > 1 { format!(" in each of {groups} groups") } else { String::new() };
        let problem = format!("has an input of {} channels, but a filter for {channels}{each}", shape[1]);
        return Err(call.shape_error(lowering, problem));
    }
    let (slides, bias) = (slides(lowering, call, &input, &filter_shape[2..])?, call.bias(lowering, outputs)?);
    let input = padded(lowering, call, input, &slides, Term::integer(0))?;
    let element = match call.dtype(lowering)? {
        Some(element) => element,
        None => {
            lowering.product_sum_type([&input, &filter], filter_shape[1..].iter().product(), bias.as_ref())?
        }
    };
    let result = lowering.zeros(element, output_shape(&input, outputs, &slides))?;
    lowering.accumulate(&call.nest, &result, &filter_shape[1..], |lowering, position, within, total| {
        let group =
            if groups > 1 { position[1].clone().floor_divide((outputs / groups) as i64) } else { 0.into() };
        let channel = group * channels as i64 + within[0].clone();
        let sample = lowering.element_at(&input, &tap(&slides, position, channel, &within[1..]));
        let weight = lowering.element_at(&filter, &[&position[1..2], within].concat());
        lowering.add_product(total, sample, weight)
    })?;
    if let Some(bias) = bias {
        lowering.add_bias(&call.step("bias"), &result, &bias, 1)?;
    }
    Ok(Term::Array(result))
}

/// The value that no other is below.
fn lowest(scalar: Scalar) -> Term {
    let raw = match scalar {
        Scalar::Float(format) => BigInt::from(
            format.sign_bit() | (format.max_finite_bits() + u128::from(format.specials == Specials::Ieee)),
        ),
        _ => scalar.min_raw(),
    };
    Term::Typed(scalar, raw)
}

pub fn pool(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let input = call.plain_array(lowering, "inp")?;
    let shape = input.shape();
    let filter = call.term("filter");
    // As in Allo, an array stands for a window of its shape.
    let window = match (&filter, lowering.meaning(&filter)) {
        _ if shape.len() < 3 => Vec::new(),
        (Term::Array(_), _) | (_, Some(Meaning::Table)) => call.array(lowering, "filter")?.shape(),
        _ => per_axis(lowering, call, "filter", shape.len() - 2)?
            .into_iter()
            .map(|size| size as usize)
            .collect(),
    };
    if window.is_empty() || window.len() + 2 != shape.len() {
        let problem = format!(
            "takes an input [batch, channels, ...] with an axis for each of the window's, not {shape:?}"
        );
        return Err(call.shape_error(lowering, problem));
    }
    let slides = slides(lowering, call, &input, &window)?;
    let start = if call.function == "maxpool" { lowest(input.element.scalar) } else { Term::integer(0) };
    let input = padded(lowering, call, input, &slides, start.clone())?;
    let (count, shape) = (window.iter().product(), output_shape(&input, shape[1], &slides));
    let sample = |lowering: &mut Lowering, position: &[Affine], offset: &[Affine]| {
        Ok(lowering.element_at(&input, &tap(&slides, position, position[1].clone(), offset)))
    };
    let add = |lowering: &mut Lowering, element| {
        let result = lowering.zeros(element, shape.clone())?;
        lowering.add_up(&call.nest, &result, &window, false, &sample).map(|()| Term::Array(result))
    };
    match call.function {
        "sumpool" => reductions::total(lowering, call, input.element.scalar, count, add),
        "avgpool" => {
            let precision = Precision::of(lowering, call, &[&Term::Array(input.clone())])?;
            let sums = add(lowering, precision.working.into())?;
            precision.divide(lowering, &call.step("divide"), sums, Term::integer(count))
        }
        _ => {
            let result =
                lowering.local(None, &Annotation::new(input.element.clone(), shape.clone()), Some(start))?;
            lowering.accumulate(&call.nest, &result, &window, |lowering, position, offset, greatest| {
                let sample = sample(lowering, position, offset)?;
                lowering.extreme_or_nan(Binary::Maximum, greatest, sample)
            })?;
            Ok(Term::Array(result))
        }
    }
}
