//! The reference: it runs IR as it stands, before any lowering. Simple and obviously right, not fast.

mod frame;
mod memory;
mod region;

use alluvion_child::PerProcess;
use alluvion_dataflow::{Networks, elaborate, guard_shared_arrays};
use alluvion_ir::{
    Argument, BigInt, Diagnostic, Environment, Executable, Fault, Module, Signature, Span, Type,
};
use rustc_hash::FxHashMap;

use frame::{Datum, Machine};
use memory::Array;

pub struct Interpreter {
    module: Module,
    networks: Networks,
    signature: Signature,
    /// Tables and state by name, each set up on its first use.
    globals: PerProcess<FxHashMap<String, Array>>,
}

impl Interpreter {
    /// `module` must be verified.
    pub fn new(mut module: Module) -> Result<Self, Diagnostic> {
        module.refuse_partly_lowered()?;
        let networks = elaborate(&mut module)?;
        guard_shared_arrays(&mut module, &networks)?;
        Ok(Self { signature: Signature::of(&module)?, module, networks, globals: PerProcess::default() })
    }
}

/// A top function from numbers to one number, which cannot fail or print, on each of some lists of raw arguments.
pub fn evaluate(module: &Module, arguments: impl Iterator<Item = Vec<BigInt>>) -> Vec<BigInt> {
    struct Unattended;
    impl Environment for Unattended {
        fn poll(&mut self) -> bool {
            true
        }

        fn print(&mut self, _: &str) -> bool {
            true
        }
    }
    let (networks, mut globals) = Default::default();
    let environment = &mut Unattended;
    let mut machine = Machine::new(module, &networks, &mut globals, environment);
    let call = |arguments: Vec<_>| match machine
        .call(module.top(), arguments.into_iter().map(Datum::Scalar).collect())
        .as_deref()
    {
        Ok([Datum::Scalar(result)]) => result.clone(),
        _ => unreachable!("it gives one number"),
    };
    arguments.map(call).collect()
}

impl Executable for Interpreter {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn has_state(&self) -> bool {
        self.module.globals.values().any(|global| !global.constant)
    }

    fn reset_state(&self) {
        self.globals.lock().clear();
    }

    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        let top = self.module.top();
        let mut inputs = Vec::new();
        for ((parameter, port), argument) in
            top.parameters.iter().zip(&self.signature.parameters).zip(&*arguments)
        {
            inputs.push(match top.values[*parameter].value_type {
                Type::Scalar(scalar) => Datum::Scalar(scalar.read(argument.bytes())),
                _ => Datum::Array(Array::holding(&port.array, argument.bytes(), &Span::default())?),
            });
        }
        let mut globals = self.globals.lock();
        let mut machine = Machine::new(&self.module, &self.networks, &mut globals, environment);
        let outcome = alluvion_ir::limits::with_deep_stack(|| machine.call(top, inputs.clone()));
        if outcome.is_err() {
            globals.clear();
        }
        // What a failed run stored in its arguments stays stored, as in Python.
        let outputs = inputs.iter().chain(outcome.iter().flatten());
        for ((datum, port), argument) in outputs.zip(self.signature.ports()).zip(arguments) {
            match (datum, argument) {
                (Datum::Array(array), Argument::Write(bytes)) => bytes.copy_from_slice(&array.bytes()),
                (Datum::Scalar(raw), Argument::Write(bytes)) => port.array.element.write(raw, bytes),
                _ => {}
            }
        }
        outcome.map(drop)
    }
}
