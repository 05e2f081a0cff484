//! The contract between a host and anything that runs a module.

use std::sync::Arc;

use crate::analysis::Effects;
use crate::encoding::ImageType;
use crate::{ArrayType, BigInt, Diagnostic, Key, Module, Record, Scalar, Span, Type, ValueData};
use alluvion_numeric::Named;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum FaultKind {
    Index,
    ZeroDivision,
    Assertion,
    Value,
    Memory,
    Deadlock,
    Race,
    /// The environment asked the run to stop, and knows why.
    Interrupted,
}

/// Why a run ended early.
#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub diagnostic: Diagnostic,
}

impl Fault {
    pub const DIVISION_BY_ZERO: &str = "division by zero";

    pub fn new(kind: FaultKind, message: impl Into<String>, span: &Span) -> Self {
        Self { kind, diagnostic: Diagnostic::new(kind.name(), message, span) }
    }

    pub fn interrupted() -> Self {
        Self::new(FaultKind::Interrupted, "the run was interrupted", &Span::default())
    }

    /// Whether the run leaves its state half changed. How far it got differs from one back end to the next,
    /// so all of them start afresh. Being stopped is how a design with host pipes ordinarily ends.
    pub fn spoils_state(&self, has_host_pipes: bool) -> bool {
        self.kind != FaultKind::Interrupted || !has_host_pipes
    }

    pub fn out_of_memory(bytes: usize, span: &Span) -> Self {
        Self::new(FaultKind::Memory, format!("no memory for an array of {bytes} bytes"), span)
    }

    /// The pieces of the message for a subscript out of range; the index and the size go between.
    pub fn out_of_range(array: &str, axis: usize) -> Vec<String> {
        let array = if array.is_empty() { "the array".to_owned() } else { format!("`{array}`") };
        vec![
            "index ".into(),
            format!(" is out of range for axis {axis} of {array}, which has size "),
            String::new(),
        ]
    }
}

/// The pieces of a `Print` or an `Assert` with values between them, shown as Python would.
pub fn fill_template(pieces: &[String], values: impl IntoIterator<Item = (Scalar, BigInt)>) -> String {
    let mut values = values.into_iter();
    let mut text = String::new();
    for piece in pieces {
        text += piece;
        text.extend(values.next().map(|(scalar, raw)| match scalar {
            Scalar::BOOL => if raw == BigInt::ZERO { "False" } else { "True" }.to_owned(),
            Scalar::FLOAT32 => python_float(format!("{:?}", scalar.to_f64(&raw) as f32)),
            _ if scalar.is_integer() => raw.to_string(),
            _ => python_float(format!("{:?}", scalar.to_f64(&raw))),
        }));
    }
    text
}

/// Rust and Python agree on the digits, but Python gives an exponent a sign and two digits.
fn python_float(text: String) -> String {
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text.to_lowercase(),
    }
}

/// One parameter or result of the top function, as the host sees it. A scalar has no dimensions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub array: ArrayType,
    pub record: Option<Arc<Record>>,
    /// Whether the program may store to it.
    pub written: bool,
    /// For an encoded array: what the words of `array` stand for, and how to pack them.
    pub image: Option<Arc<ImageType>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<Port>,
    pub results: Vec<Port>,
    /// See [`crate::Function::returned_parameters`].
    pub returned_parameters: Vec<Option<usize>>,
}

impl Signature {
    pub fn of(module: &Module) -> Result<Self, Diagnostic> {
        module.refuse_partly_lowered()?;
        let top = module.top();
        let effects = Effects::new(module);
        let port = |data: &ValueData, default_name: String, written, position| {
            let name = data.name.clone().unwrap_or(default_name);
            if let Type::Stream(_) = data.value_type {
                return Err(Diagnostic::new(
                    "stream-argument",
                    format!("the host cannot pass the stream `{name}`"),
                    &top.span,
                ));
            }
            let array = ArrayType::new(data.value_type.element(), data.value_type.shape());
            let image = top.attributes.get(Key::PORT_IMAGE.at(position)).map(|attribute| {
                let fits = |image: &ImageType| {
                    [&image.map, &image.map.narrowed()].iter().any(|map| map.words() == array)
                };
                let message = format!("the image of `{name}` does not match its type");
                let image = ImageType::from_attribute(attribute).filter(fits);
                image.map(Arc::new).ok_or_else(|| Diagnostic::new("encoding", message, &top.span))
            });
            Ok(Port { image: image.transpose()?, name, array, record: data.record.clone(), written })
        };
        let parameters = top.parameters.iter().enumerate().map(|(position, value)| {
            port(
                &top.values[*value],
                format!("arg{position}"),
                effects.of(&top.name).parameters[position].written,
                position,
            )
        });
        let results = top.results.iter().enumerate().map(|(position, data)| {
            port(data, format!("result{position}"), true, top.parameters.len() + position)
        });
        Ok(Self {
            name: top.name.clone(),
            returned_parameters: top.returned_parameters(),
            parameters: parameters.collect::<Result<_, _>>()?,
            results: results.collect::<Result<_, _>>()?,
        })
    }

    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.parameters.iter().chain(&self.results)
    }
}

/// The slots of one port's elements, each in range for its type and aligned to its size (up to 8).
pub enum Argument<'memory> {
    Read(&'memory [u8]),
    Write(&'memory mut [u8]),
}

impl Argument<'_> {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Read(bytes) => bytes,
            Self::Write(bytes) => bytes,
        }
    }
}

/// What a running program may ask of its host. False from either call stops the run.
pub trait Environment {
    /// Called now and then during a long run, so that the host can interrupt it.
    fn poll(&mut self) -> bool;
    fn print(&mut self, text: &str) -> bool;
    /// Reports something that is allowed, but likely a mistake.
    fn warn(&mut self, text: &str) -> bool {
        self.print(&format!("warning: {text}\n"))
    }
    /// Only a board has the other ends of a program's host pipes.
    fn take_host_link(&mut self) -> Option<Box<dyn crate::HostLink>> {
        None
    }
}

pub trait Executable: Send + Sync {
    fn signature(&self) -> &Signature;

    fn host_pipes(&self) -> &[crate::HostPipe] {
        &[]
    }

    /// Whether every run is over in microseconds, and never calls its environment.
    fn is_brief(&self) -> bool {
        false
    }

    /// Whether one run can change what the next one gives, through `Stateful` variables or a C++
    /// function's `static` ones.
    fn has_state(&self) -> bool {
        false
    }

    /// Gives that state its first values again. A run that [spoils](Fault::spoils_state) it does so itself.
    fn reset_state(&self) {}

    /// Runs the top function on one argument for each port: the parameters, then room for the
    /// results. A written port needs [`Argument::Write`].
    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault>;
}
