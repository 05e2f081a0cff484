//! The C++ spelling of types and constants.

use alluvion_ir::{BigInt, Diagnostic, Module, Scalar, Value, walk};
use alluvion_numeric::{FixedFormat, Overflow, Rounding};
use num_traits::ToPrimitive;

use crate::options::Options;
use crate::support::{Need, Support};

/// `ap_int.h` allows no more.
const MAX_WIDTH: u32 = 32768;
/// Vitis HLS allows no more, in a number or in an item of a stream.
pub const VITIS_MAX_WIDTH: u32 = 4096;

/// The width that no type in the C++ may pass: Vitis's, unless the design's own types pass that
/// and the target can take them.
pub fn width_limit(module: &Module, options: &Options) -> Result<u32, Diagnostic> {
    let mut widest = (0, &module.top().span);
    for function in module.functions.values() {
        let mut measure = |values: &[Value], span| {
            let width = values.iter().map(|value| function.values.scalar(*value).width()).max().unwrap_or(0);
            if width > widest.0 {
                widest = (width, span);
            }
        };
        measure(&function.parameters, &function.span);
        walk(&function.body, &mut |operation| measure(&operation.results, &operation.span));
    }
    let (width, span) = widest;
    let (tool, limit) =
        if options.needs_vitis() { ("Vitis HLS", VITIS_MAX_WIDTH) } else { ("HLS C++", MAX_WIDTH) };
    if width > limit {
        let problem = format!("{tool} allows at most {limit} bits, and this has {width}");
        return Err(
            Diagnostic::new("too-wide", problem, span).help("hold the number in an array of narrower ones")
        );
    }
    Ok(if width <= VITIS_MAX_WIDTH { VITIS_MAX_WIDTH } else { MAX_WIDTH })
}

/// Whether C++ has the type without the `ap_types` headers.
pub fn is_native(scalar: Scalar) -> bool {
    match scalar {
        Scalar::Integer { width, .. } => matches!(width, 8 | 16 | 32 | 64) || scalar == Scalar::BOOL,
        other => matches!(other, Scalar::Index | Scalar::FLOAT16 | Scalar::FLOAT32 | Scalar::FLOAT64),
    }
}

/// The template arguments after the sizes, if `ap_fixed` has modes that mean the same.
pub fn fixed_modes(format: FixedFormat) -> Option<String> {
    let rounding = match format.rounding {
        Rounding::Floor => "AP_TRN",
        Rounding::TowardZero => "AP_TRN_ZERO",
        Rounding::NearestEven => "AP_RND_CONV",
        Rounding::NearestAway => "AP_RND_INF",
        Rounding::NearestTowardZero => "AP_RND_ZERO",
        Rounding::NearestUp => "AP_RND",
        Rounding::NearestDown => "AP_RND_MIN_INF",
        Rounding::Ceiling => return None,
    };
    match format.overflow {
        Overflow::Wrap if format.rounding == Rounding::Floor => Some(String::new()),
        Overflow::Wrap => Some(format!(", {rounding}")),
        Overflow::Saturate => Some(format!(", {rounding}, AP_SAT")),
        Overflow::Zero => Some(format!(", {rounding}, AP_SAT_ZERO")),
        // These can change a value that is merely copied.
        _ => None,
    }
}

impl Support {
    fn ac_type_name(&mut self, scalar: Scalar) -> String {
        let (width, signed, integer) = (scalar.width(), scalar.is_signed(), self.need(Need::ApInt));
        let Scalar::Fixed(format) = scalar else { return format!("{integer}<{width}, {signed}>") };
        let modes = fixed_modes(format).unwrap_or_default().replace("AP_", self.dialect.mode_prefix);
        let whole = i64::from(width) - i64::from(format.fraction);
        format!("{}<{width}, {whole}, {signed}{modes}>", self.need(Need::ApFixed))
    }

    /// Whether the vendor's fixed point takes each value of the format from a `double`.
    fn takes_doubles(&self, format: FixedFormat) -> bool {
        let (width, fraction) = (format.width as i32, format.fraction);
        let fits = fraction <= self.dialect.double_bits && width - fraction < self.dialect.double_bits;
        width <= 53 && (0..=width).contains(&fraction) && fits
    }

    /// The vendor's own unsigned type, even for a width that C++ has.
    pub fn bits_type(&mut self, width: u32) -> String {
        self.need(Need::ApInt);
        if self.dialect.is_amd {
            format!("ap_uint<{width}>")
        } else {
            self.ac_type_name(Scalar::unsigned(width))
        }
    }

    fn wide_constant(&mut self, scalar: Scalar, raw: &BigInt) -> String {
        let name = self.type_name(scalar);
        if self.dialect.is_amd {
            return format!("{name}(\"{raw:#x}\", 16)");
        }
        let (_, words) = Scalar::unsigned(scalar.width()).wrap(raw.clone()).to_u64_digits();
        let words = words.iter().rev().map(|word| format!("{name}({word:#X}ULL)"));
        words.reduce(|high, low| format!("{name}(({high} << 64) | {low})")).unwrap_or_default()
    }

    pub fn type_name(&mut self, scalar: Scalar) -> String {
        let unsigned = if scalar.is_signed() { "" } else { "u" };
        if !is_native(scalar) {
            self.need(if scalar.is_fixed() { Need::ApFixed } else { Need::ApInt });
            self.widest = self.widest.max(scalar.width());
            if !self.dialect.is_amd {
                return self.ac_type_name(scalar);
            }
        }
        match scalar {
            Scalar::BOOL => "bool".into(),
            Scalar::FLOAT16 => self.need(Need::Half).into(),
            Scalar::FLOAT32 => "float".into(),
            Scalar::FLOAT64 => "double".into(),
            Scalar::Fixed(format) => {
                let whole = i64::from(format.width) - i64::from(format.fraction);
                format!(
                    "ap_{unsigned}fixed<{}, {whole}{}>",
                    format.width,
                    fixed_modes(format).unwrap_or_default()
                )
            }
            _ if is_native(scalar) => format!("{unsigned}int{}_t", scalar.width()),
            _ => format!("ap_{unsigned}int<{}>", scalar.width()),
        }
    }

    /// A constant that converts to the type without loss, as in an initialiser.
    pub fn constant(&mut self, scalar: Scalar, raw: &BigInt) -> String {
        match scalar {
            Scalar::BOOL => (*raw != BigInt::ZERO).to_string(),
            Scalar::Float(_) => self.float_constant(scalar, raw),
            Scalar::Fixed(format) if self.takes_doubles(format) => {
                format!("{:?}", scalar.to_f64(raw))
            }
            Scalar::Fixed(_) => format!(
                "{}<{}>({})",
                self.need(Need::FromBits),
                self.type_name(scalar),
                self.constant(scalar.raw(), raw)
            ),
            _ => integer_literal(raw).map_or_else(|| self.wide_constant(scalar, raw), |(text, _)| text),
        }
    }

    fn float_constant(&mut self, scalar: Scalar, raw: &BigInt) -> String {
        let value = scalar.to_f64(raw);
        match scalar {
            _ if !value.is_finite() => {
                let bits = self.type_name(scalar.raw());
                format!("{}<{}, {bits}>({raw:#x}u)", self.need(Need::BitCast), self.type_name(scalar))
            }
            Scalar::FLOAT64 => format!("{value:?}"),
            Scalar::FLOAT32 => format!("{:?}f", value as f32),
            _ => format!("{}({:?}f)", self.type_name(scalar), value as f32),
        }
    }
}

/// A literal and the type that C++ gives it, for a value that fits in 64 bits.
pub fn integer_literal(value: &BigInt) -> Option<(String, Scalar)> {
    // A mask reads better in hexadecimal.
    let is_mask = |value: u64| {
        value > 0xFFFF
            && [value.count_ones(), (value + 1).count_ones(), value.trailing_zeros() / 8].contains(&1)
    };
    Some(match (value.to_i64(), value.to_u64()) {
        // C++ reads a minus sign as an operator, on a number that would not fit.
        (Some(i64::MIN), _) => ("INT64_MIN".into(), Scalar::INT64),
        (Some(-0x8000_0000), _) => ("INT32_MIN".into(), Scalar::INT32),
        (_, Some(small @ ..=0x7FFF_FFFF)) if is_mask(small) => (format!("{small:#X}"), Scalar::INT32),
        (Some(small), _) if i32::try_from(small).is_ok() => (small.to_string(), Scalar::INT32),
        (_, Some(word @ ..=0xFFFF_FFFF)) => (format!("{word:#X}u"), Scalar::unsigned(32)),
        (Some(long), _) => (format!("{long}LL"), Scalar::INT64),
        (_, Some(long)) => (format!("{long:#X}ULL"), Scalar::unsigned(64)),
        _ => return None,
    })
}

/// A C++ string literal. Octal escapes end after three digits, so no later character joins one.
pub fn string_literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'\n' => "\\n".to_owned(),
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
