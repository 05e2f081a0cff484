//! One function: its frame, and the walk over its operations.

use alluvion_ir::analysis::Ranges;
use alluvion_ir::{Diagnostic, FaultKind, Function, Key, Kind, Operation, Scalar, Type, Value};
use alluvion_native::{ContextField, Site};
use cranelift_entity::SecondaryMap;

use super::lanes::{Lanes, carrier};
use super::{Unit, compute, instruction, type_name};
use crate::pieces::PIECE;

pub struct Emitter<'unit, 'module> {
    pub unit: &'unit mut Unit<'module>,
    pub function: &'module Function,
    pub ranges: Ranges,
    /// How each value is written as an operand.
    pub operands: SecondaryMap<Value, String>,
    pub allocas: String,
    pub body: String,
    /// The positions of the storage that this function is passed.
    pub storage: Vec<usize>,
    /// For each enclosing loop, where `continue` and `break` go.
    pub jump_targets: Vec<(String, String)>,
    /// The lockstep loop around what is being emitted.
    pub lanes: Option<Lanes>,
    /// The number of lanes, while the instructions being emitted are vectors.
    pub width: Option<usize>,
    /// Whether the next loop is to be kept from LLVM's unroller and vectoriser.
    pub shaped: bool,
    /// In a loop that threads share, how much of each thread's scratch memory is taken.
    pub scratch_bytes: Option<usize>,
    /// The position of the storage for the wide integers that do not fit on the stack.
    pub wide_storage: Option<usize>,
    names_made: usize,
}

impl<'unit, 'module> Emitter<'unit, 'module> {
    pub fn new(unit: &'unit mut Unit<'module>, function: &'module Function) -> Self {
        let (ranges, operands, allocas, body, storage, jump_targets) = Default::default();
        let (lanes, width, shaped, scratch_bytes, names_made) = Default::default();
        Self {
            unit,
            function,
            ranges,
            operands,
            allocas,
            body,
            storage,
            jump_targets,
            lanes,
            width,
            shaped,
            scratch_bytes,
            wide_storage: None,
            names_made,
        }
    }

    pub fn fresh(&mut self, stem: &str) -> String {
        self.names_made += 1;
        format!("{stem}{}", self.names_made)
    }

    /// The type in which the instruction being emitted holds a value.
    pub fn scalar(&self, value: Value) -> Scalar {
        let scalar = self.function.values.scalar(value);
        if self.width.is_some() { carrier(scalar) } else { scalar }
    }

    /// A value with its type, as an argument. An array of open size is followed by its length.
    fn typed(&self, value: Value, wanted: &Type) -> String {
        match wanted {
            Type::Scalar(scalar) => format!("{} {}", type_name(*scalar), self.operands[value]),
            Type::Array(array) if array.is_dynamic() => {
                format!("ptr {}, i64 {}", self.operands[value], self.length(value))
            }
            _ => format!("ptr {}", self.operands[value]),
        }
    }

    pub fn function(mut self) -> Result<(), Diagnostic> {
        let function = self.function;
        self.ranges = Ranges::new(function);
        self.unit.costs.add(function, &self.ranges);
        if function.attributes.has(Key::PROCESS) {
            return self.process();
        }
        for parameter in function.parameters.iter() {
            self.operands[*parameter] = format!("%{parameter}");
        }
        let parameters = function
            .parameters
            .iter()
            .map(|parameter| self.typed(*parameter, &function.values[*parameter].value_type));
        let parameters =
            ["ptr %context".to_owned()].into_iter().chain(parameters).collect::<Vec<_>>().join(", ");
        if let Some(external) = alluvion_ir::External::of(function) {
            self.external(&external, function, &function.parameters, &Default::default());
            instruction!(self, "ret i32 0");
        } else if alluvion_dataflow::is_region(function) {
            self.region()?
        } else {
            self.block(&function.body)?
        }
        let mut symbol = self.unit.symbol(&function.name);
        let mut all_parameters = parameters.clone();
        let body = std::mem::take(&mut self.body);
        if !self.storage.is_empty() {
            self.fetch_storage();
            for position in &self.storage {
                all_parameters += &format!(", ptr align 64 %storage{position}");
            }
            let status = compute!(self, "call i32 {symbol}.body({all_parameters})");
            self.unit.text += &format!(
                "define internal i32 {symbol}({parameters}) nounwind {{\n{}  ret i32 {status}\n}}\n",
                self.body
            );
            symbol += ".body";
        }
        // Inlining a long function into its wrapper would have LLVM optimise it twice.
        let long =
            body.len() > 2000 && (!self.storage.is_empty() || function.name == self.unit.module.top().name);
        let inlining = if long || function.attributes.has(PIECE) { " noinline" } else { "" };
        let all_parameters = all_parameters.replace("ptr ", "ptr noalias ");
        self.unit.text += &format!(
            "define internal i32 {symbol}({all_parameters}) nounwind{inlining} {{\n{}{body}  unreachable\n}}\n",
            self.allocas
        );
        Ok(())
    }

    pub fn fetch_storage(&mut self) {
        let table = self.context_field(ContextField::Storage, "ptr");
        for position in self.storage.clone() {
            let address = compute!(self, "getelementptr inbounds ptr, ptr {table}, i64 {position}");
            instruction!(self, "%storage{position} = load ptr, ptr {address}");
        }
    }

    pub fn context_address(&mut self, field: ContextField) -> String {
        compute!(self, "getelementptr inbounds i64, ptr %context, i64 {}", field as usize)
    }

    pub fn context_field(&mut self, field: ContextField, field_type: &str) -> String {
        let address = self.context_address(field);
        compute!(self, "load {field_type}, ptr {address}")
    }

    pub fn block(&mut self, block: &'module [Operation]) -> Result<(), Diagnostic> {
        block.iter().try_for_each(|operation| self.operation(operation))
    }

    fn operation(&mut self, operation: &'module Operation) -> Result<(), Diagnostic> {
        alluvion_ir::interrupt::checkpoint();
        if self.lanes.is_some() && self.in_lanes(operation)? {
            return Ok(());
        }
        match &operation.kind {
            Kind::Allocate { zeroed } => self.allocate(operation, *zeroed),
            Kind::Global(name) => self.global(operation, name),
            Kind::Load { array, indices } => {
                let address = self.address(*array, indices);
                self.operands[operation.result()] = self.load_slot(self.scalar(*array), &address);
            }
            Kind::Store { value, array, indices } => {
                let address = self.address(*array, indices);
                self.store_slot(*value, &address, self.scalar(*array).storage_bytes());
            }
            Kind::Directive { .. } | Kind::Step(_) => {}
            Kind::For(counted) => self.counted_loop(operation, counted)?,
            Kind::While { test, condition, body } => self.while_loop(test, *condition, body)?,
            Kind::If { condition, then, otherwise } => self.branch(*condition, then, otherwise)?,
            Kind::Break | Kind::Continue | Kind::Return(_) => self.jump(&operation.kind),
            Kind::Call { callee, arguments } => {
                let function = &self.unit.module.functions[callee];
                if let Some(external) = alluvion_ir::External::of(function) {
                    self.external(&external, function, arguments, &operation.span);
                    return Ok(());
                }
                let arguments = arguments.iter().zip(&function.parameters).map(|(argument, parameter)| {
                    self.typed(*argument, &function.values[*parameter].value_type)
                });
                let arguments: String = arguments.map(|argument| format!(", {argument}")).collect();
                // Inside a coroutine, a loop would reload its values from the frame, and not vectorise.
                let apart =
                    self.function.attributes.has(Key::PROCESS) && self.unit.costs.of_function(callee) > 100;
                let (symbol, hint) = (self.unit.symbol(callee), if apart { " noinline" } else { "" });
                let status = compute!(self, "call i32 {symbol}(ptr %context{arguments}){hint}");
                self.return_if_failed(&status);
            }
            Kind::Assert { condition, fault, message, details } => {
                let holds = self.operands[*condition].clone();
                self.unless_likely(&holds, |emitter| {
                    let site = emitter.site(Some(*fault), message, details, operation);
                    instruction!(emitter, "ret i32 {site}");
                });
            }
            Kind::Print { pieces, values } => self.tell_host(pieces, values, operation),
            Kind::Signal(values) => self.tell_host(&[], values, operation),
            Kind::Stream { .. } if self.function.attributes.has(Key::PROCESS) => self.stream(operation),
            Kind::StreamConstruct | Kind::Stream { .. } => {
                return Err(Diagnostic::new(
                    "unsupported",
                    "streams need a dataflow region",
                    &operation.span,
                ));
            }
            _ => self.operands[operation.result()] = self.expression(operation),
        }
        Ok(())
    }

    fn tell_host(&mut self, pieces: &[String], values: &[Value], operation: &Operation) {
        self.unit.image.brief = false;
        let site = self.site(None, pieces, values, operation);
        let print = self.context_field(ContextField::Print, "ptr");
        let status = compute!(self, "call i32 {print}(ptr %context, i32 {site})");
        self.return_if_failed(&status);
    }

    /// Leaves the values in the context's details, and gives the number of a new site for them.
    fn site(
        &mut self,
        fault: Option<FaultKind>,
        pieces: &[String],
        values: &[Value],
        operation: &Operation,
    ) -> usize {
        let site = Site {
            fault,
            signals: matches!(operation.kind, Kind::Signal(_)),
            pieces: pieces.to_vec(),
            details: values.iter().map(|value| self.scalar(*value)).collect(),
            span: operation.span.clone(),
        };
        for (value, offset) in values.iter().zip(site.offsets()) {
            let details = self.context_field(ContextField::Details, "ptr");
            let address = compute!(self, "getelementptr inbounds i8, ptr {details}, i64 {offset}");
            self.store_slot(*value, &address, 1);
        }
        self.unit.image.sites.push(site);
        self.unit.image.sites.len()
    }
}
