//! The names of types and scalar operations in MLIR text.

use std::fmt::Write;

use alluvion_numeric::{FixedFormat, FloatFormat, Named, VariantArray};
use rustc_hash::FxHashMap;

use crate::math::MathFunction;
use crate::statics::Lazy;
use crate::{Binary, DYNAMIC, Predicate, Scalar, StreamAction, Type, Unary};

pub const BUILTIN_FLOATS: [(&str, Scalar); 4] = [
    ("f16", Scalar::FLOAT16),
    ("bf16", Scalar::BFLOAT16),
    ("f32", Scalar::FLOAT32),
    ("f64", Scalar::FLOAT64),
];

/// In the order of MLIR's numbering.
pub const INTEGER_PREDICATES: [(&str, Option<Predicate>); 10] = {
    use Predicate::*;
    [
        ("eq", Some(Equal)),
        ("ne", Some(NotEqual)),
        ("slt", Some(Less)),
        ("sle", Some(LessEqual)),
        ("sgt", Some(Greater)),
        ("sge", Some(GreaterEqual)),
        ("ult", Some(Less)),
        ("ule", Some(LessEqual)),
        ("ugt", Some(Greater)),
        ("uge", Some(GreaterEqual)),
    ]
};

/// In the order of MLIR's numbering. Those that no Python comparison gives have no meaning here.
pub const FLOAT_PREDICATES: [(&str, Option<Predicate>); 14] = {
    use Predicate::*;
    [
        ("false", None),
        ("oeq", Some(Equal)),
        ("ogt", Some(Greater)),
        ("oge", Some(GreaterEqual)),
        ("olt", Some(Less)),
        ("ole", Some(LessEqual)),
        ("one", None),
        ("ord", None),
        ("ueq", None),
        ("ugt", None),
        ("uge", None),
        ("ult", None),
        ("ule", None),
        ("une", Some(NotEqual)),
    ]
};

pub const STREAM_ACTIONS: [(&str, StreamAction); 12] = [
    ("allo.stream_get", StreamAction::Get),
    ("allo.stream_put", StreamAction::Put),
    ("allo.stream_try_get", StreamAction::TryGet),
    ("allo.stream_try_put", StreamAction::TryPut),
    ("allo.stream_empty", StreamAction::Empty),
    ("allo.stream_full", StreamAction::Full),
    ("allo.stream_element", StreamAction::Element),
    ("allo.stream_roomy", StreamAction::Roomy),
    ("allo.stream_await_items", StreamAction::AwaitItems),
    ("allo.stream_await_room", StreamAction::AwaitRoom),
    ("allo.stream_release", StreamAction::Release),
    ("allo.stream_publish", StreamAction::Publish),
];

/// They are printed between passes, and never read.
pub const INTERNAL_OPERATIONS: [&str; 8] = [
    "allo.banks",
    "allo.signal",
    "allo.step",
    "allo.stream_await_items",
    "allo.stream_await_room",
    "allo.stream_publish",
    "allo.stream_release",
    "allo.stream_roomy",
];

pub fn predicates(operation: &str) -> &'static [(&'static str, Option<Predicate>)] {
    if matches!(operation, "arith.cmpf" | "allo.cmp_bfloat") {
        &FLOAT_PREDICATES
    } else {
        &INTEGER_PREDICATES
    }
}

/// Whether MLIR itself has the type.
pub fn is_builtin(scalar: Scalar) -> bool {
    scalar.is_integer() || BUILTIN_FLOATS.iter().any(|(_, builtin)| *builtin == scalar)
}

pub fn scalar_name(scalar: Scalar) -> String {
    let mut options = String::new();
    let mut option = |name: &str, value: &dyn ToString, differs: bool| {
        if differs {
            let _ = write!(options, ", {name} = {}", value.to_string());
        }
    };
    match scalar {
        Scalar::Integer { width, .. } => format!("i{width}"),
        Scalar::Index => "index".into(),
        Scalar::Fixed(format) => {
            let plain = FixedFormat::new(format.width, format.fraction, format.signed);
            option("rounding", &format.rounding.name(), format.rounding != plain.rounding);
            option("overflow", &format.overflow.name(), format.overflow != plain.overflow);
            format!(
                "!allo.{}Fixed<{}, {}{options}>",
                if format.signed { "" } else { "U" },
                format.width,
                format.fraction
            )
        }
        Scalar::Float(format) => {
            if let Some((name, _)) = BUILTIN_FLOATS.iter().find(|(_, builtin)| *builtin == scalar) {
                return (*name).into();
            }
            let plain = FloatFormat::ieee(format.exponent_bits, format.mantissa_bits);
            option("bias", &format.bias, format.bias != plain.bias);
            option("specials", &format.specials.name(), format.specials != plain.specials);
            option("rounding", &format.rounding.name(), format.rounding != plain.rounding);
            option("saturate", &true, format.saturate);
            option("flush_subnormals", &true, format.flush_subnormals);
            format!("!allo.BFloat<{}, {}{options}>", format.exponent_bits, format.mantissa_bits)
        }
    }
}

pub fn dimensions(shape: &[usize]) -> String {
    shape
        .iter()
        .map(|extent| if *extent == DYNAMIC { "?x".to_owned() } else { format!("{extent}x") })
        .collect()
}

/// MLIR refuses a `memref` of a type that it does not know, so the generic form has its own name.
pub fn type_name(value_type: &Type, generic: bool) -> String {
    match value_type {
        Type::Scalar(scalar) => scalar_name(*scalar),
        Type::Array(array) => {
            let prefix = if generic && !is_builtin(array.element) { "!allo." } else { "" };
            format!("{prefix}memref<{}{}>", dimensions(&array.shape), scalar_name(array.element))
        }
        Type::Stream(stream) => {
            let shape = if stream.shape.is_empty() { String::new() } else { format!(", {:?}", stream.shape) };
            format!("!allo.stream<{}, {}{shape}>", type_name(&stream.item, generic), stream.depth)
        }
    }
}

/// An operation whose operands and result are all of one family of types.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Unary(Unary),
    Binary(Binary),
    Math(MathFunction),
    FusedMultiplyAdd,
    Compare,
}

pub fn arithmetic_name(arithmetic: Arithmetic, scalar: Scalar) -> String {
    use Binary::*;
    // Our own stem, the builtin name for floats, and those for signed and unsigned integers.
    let (stem, float, signed, unsigned) = match arithmetic {
        Arithmetic::Binary(Add) => ("add", "arith.addf", "arith.addi", "arith.addi"),
        Arithmetic::Binary(Subtract) => ("sub", "arith.subf", "arith.subi", "arith.subi"),
        Arithmetic::Binary(Multiply) => ("mul", "arith.mulf", "arith.muli", "arith.muli"),
        Arithmetic::Binary(Divide) => ("div", "arith.divf", "arith.divsi", "arith.divui"),
        Arithmetic::Binary(Remainder) => ("", "", "arith.remsi", "arith.remui"),
        Arithmetic::Binary(FloorDivide) => ("", "", "arith.floordivsi", "allo.floordivui"),
        Arithmetic::Binary(Modulo) => ("", "", "allo.modsi", "allo.modui"),
        Arithmetic::Binary(And) => ("", "", "arith.andi", "arith.andi"),
        Arithmetic::Binary(Or) => ("", "", "arith.ori", "arith.ori"),
        Arithmetic::Binary(Xor) => ("", "", "arith.xori", "arith.xori"),
        Arithmetic::Binary(ShiftLeft) => ("", "", "arith.shli", "arith.shli"),
        Arithmetic::Binary(ShiftRight) => ("", "", "arith.shrsi", "arith.shrui"),
        Arithmetic::Binary(Minimum) => ("min", "allo.minf", "arith.minsi", "arith.minui"),
        Arithmetic::Binary(Maximum) => ("max", "allo.maxf", "arith.maxsi", "arith.maxui"),
        Arithmetic::Compare => ("cmp", "arith.cmpf", "arith.cmpi", "arith.cmpi"),
        Arithmetic::Unary(Unary::ReverseBits) => ("", "", "allo.bit_reverse", "allo.bit_reverse"),
        Arithmetic::Unary(Unary::Negate) => ("neg", "arith.negf", "", ""),
        Arithmetic::Unary(Unary::Absolute) => ("abs", "math.absf", "", ""),
        Arithmetic::Unary(Unary::SquareRoot) => ("sqrt", "math.sqrt", "", ""),
        Arithmetic::Unary(Unary::Floor) => ("floor", "math.floor", "", ""),
        Arithmetic::Unary(Unary::Ceiling) => ("ceil", "math.ceil", "", ""),
        Arithmetic::Unary(Unary::Truncate) => ("trunc", "math.trunc", "", ""),
        Arithmetic::Unary(Unary::RoundEven) => ("roundeven", "math.roundeven", "", ""),
        Arithmetic::FusedMultiplyAdd => ("fma", "math.fma", "", ""),
        Arithmetic::Math(MathFunction::Power) => ("pow", "math.powf", "", ""),
        Arithmetic::Math(MathFunction::Modulo) => ("mod", "allo.modf", "", ""),
        Arithmetic::Math(MathFunction::FloorDivide) => ("floordiv", "allo.floordivf", "", ""),
        Arithmetic::Math(function) if !function.takes_floats() && !scalar.is_fixed() => return String::new(),
        Arithmetic::Math(MathFunction::Sigmoid) => ("sigmoid", "allo.sigmoid", "", ""),
        Arithmetic::Math(MathFunction::Gelu) => ("gelu", "allo.gelu", "", ""),
        Arithmetic::Math(MathFunction::GeluTanh) => ("gelu_tanh", "allo.gelu_tanh", "", ""),
        Arithmetic::Math(function) if is_builtin(scalar) => return format!("math.{}", function.name()),
        Arithmetic::Math(function) => (function.name(), "", "", ""),
    };
    match scalar {
        Scalar::Fixed(_) => format!("allo.{stem}_fixed"),
        Scalar::Float(_) if is_builtin(scalar) => float.into(),
        Scalar::Float(_) => format!("allo.{stem}_bfloat"),
        _ if scalar.is_signed() => signed.into(),
        _ => unsigned.into(),
    }
}

/// The operation of that name, and the sign of its integers where the name decides it.
pub fn arithmetic_named(name: &str) -> Option<(Arithmetic, Option<bool>)> {
    static TABLE: Lazy<FxHashMap<String, (Arithmetic, Option<bool>)>> = Lazy::new(|| {
        let all = (Binary::VARIANTS.iter().copied().map(Arithmetic::Binary))
            .chain(Unary::VARIANTS.iter().copied().map(Arithmetic::Unary))
            .chain(MathFunction::VARIANTS.iter().copied().map(Arithmetic::Math))
            .chain([Arithmetic::FusedMultiplyAdd, Arithmetic::Compare]);
        let others = [
            Scalar::FLOAT32,
            Scalar::Float(FloatFormat::ieee(4, 3)),
            Scalar::Fixed(FixedFormat::new(8, 4, true)),
        ];
        let mut table = FxHashMap::default();
        for arithmetic in all {
            table.extend(others.map(|scalar| (arithmetic_name(arithmetic, scalar), (arithmetic, None))));
            let [unsigned, signed] =
                [false, true].map(|signed| arithmetic_name(arithmetic, Scalar::integer(8, signed)));
            let decides = unsigned != signed;
            table.extend([
                (unsigned, (arithmetic, decides.then_some(false))),
                (signed, (arithmetic, decides.then_some(true))),
            ]);
        }
        table
    });
    TABLE.get(name).copied().filter(|_| !name.is_empty())
}

pub fn cast_name(source: Scalar, target: Scalar) -> String {
    let by_sign = |scalar: Scalar, signed: &str, unsigned: &str| {
        if scalar.is_signed() { signed } else { unsigned }.to_owned()
    };
    let family = |scalar: Scalar| match scalar {
        Scalar::Fixed(_) => "fixed",
        Scalar::Float(_) if is_builtin(scalar) => "float",
        Scalar::Float(_) => "bfloat",
        _ => "int",
    };
    match (family(source), family(target), target.width().cmp(&source.width())) {
        _ if [source, target].contains(&Scalar::Index) => {
            by_sign(source, "arith.index_cast", "arith.index_castui")
        }
        ("int", "int", std::cmp::Ordering::Greater) => by_sign(source, "arith.extsi", "arith.extui"),
        ("int", "int", std::cmp::Ordering::Less) => "arith.trunci".into(),
        ("int", "int", _) => "arith.bitcast".into(),
        ("int", "float", _) => by_sign(source, "arith.sitofp", "arith.uitofp"),
        ("float", "int", _) => by_sign(target, "arith.fptosi", "arith.fptoui"),
        ("float", "float", std::cmp::Ordering::Greater) => "arith.extf".into(),
        ("float", "float", std::cmp::Ordering::Less) => "arith.truncf".into(),
        (source, target, _) => format!("allo.{source}_to_{target}"),
    }
}

/// For the name of a cast, the signs that it gives its operand and its result.
pub fn cast_named(name: &str) -> Option<(Option<bool>, Option<bool>)> {
    match name {
        "arith.extsi" | "arith.sitofp" | "arith.index_cast" => Some((Some(true), None)),
        "arith.extui" | "arith.uitofp" | "arith.index_castui" => Some((Some(false), None)),
        "arith.fptosi" => Some((None, Some(true))),
        "arith.fptoui" => Some((None, Some(false))),
        "arith.trunci" | "arith.extf" | "arith.truncf" => Some((None, None)),
        _ => {
            let (source, target) = name.strip_prefix("allo.")?.split_once("_to_")?;
            [source, target]
                .iter()
                .all(|family| ["int", "fixed", "float", "bfloat"].contains(family))
                .then_some((None, None))
        }
    }
}

/// On a user's own loop whose name would make it a loop of a tensor operation.
pub const USER_LOOP: &str = "user_loop";

/// Text marks the loops of tensor operations by their names: `L_0`, or `L_0.outer` after a schedule.
pub fn tensor_loop(name: &str) -> Option<crate::TensorLoop> {
    let is_number = name.strip_prefix("L_")?.parse::<u32>().is_ok();
    Some(if is_number { crate::TensorLoop::AsGenerated } else { crate::TensorLoop::Reshaped })
}
