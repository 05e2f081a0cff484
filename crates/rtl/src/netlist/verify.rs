//! Checks that widths agree, that each port is connected, and that each signal has one driver.

use cranelift_entity::SecondaryMap;

use super::{Arithmetic, Direction, Expression, Form, Item, Module, Signal, SignalId};

/// Gives the first rule that the module or one below it breaks.
pub fn verify(top: &Module) -> Result<(), String> {
    for module in top.hierarchy().into_iter().filter(|module| !module.items().is_empty()) {
        verify_module(module).map_err(|problem| format!("in the module `{}`, {problem}", module.name))?;
    }
    Ok(())
}

fn verify_module(module: &Module) -> Result<(), String> {
    let mut drivers = SecondaryMap::<SignalId, u32>::new();
    for item in module.items() {
        let (driven, fits): (Vec<Signal>, bool) = match item {
            Item::Heading(_) | Item::Source(_) | Item::Declare(_) => continue,
            Item::Wire(signal, value) | Item::Assign(signal, value) => {
                (vec![*signal], has_width(value, signal.width))
            }
            Item::Multiplexer { output, options, .. } => {
                (vec![*output], options.iter().all(|option| has_width(option, output.width)))
            }
            Item::Register(register) => {
                (vec![register.signal], are_options(&register.loads, register.signal.width))
            }
            Item::Instance(instance) => {
                let fits = instance.connections.iter().all(|(port, value)| has_width(value, port.width));
                if !fits
                    || instance.inputs().count() + instance.outputs().count() != instance.module.ports.len()
                {
                    return Err(format!("`{}` is not connected as its module needs", instance.name));
                }
                (instance.outputs().map(|(_, signal)| signal).collect(), true)
            }
        };
        for signal in driven {
            if !fits || signal.width != module.signals[signal.id].width {
                return Err(format!("the widths that drive `{}` do not agree", module.name_of(signal)));
            }
            drivers[signal.id] += 1;
        }
    }
    for (id, declaration) in &module.signals {
        if drivers[id] != u32::from(declaration.direction != Direction::Input) {
            return Err(format!("`{}` has {} drivers", declaration.name, drivers[id]));
        }
    }
    Ok(())
}

fn are_options(options: &[(Expression, Expression)], width: u32) -> bool {
    options.iter().all(|(condition, value)| has_width(condition, 1) && has_width(value, width))
}

fn has_width(expression: &Expression, width: u32) -> bool {
    let is_sound = |inner: &Expression| has_width(inner, inner.width);
    let operands_fit = match &expression.form {
        Form::Constant(_) | Form::Bits(_) | Form::Repeat(_) | Form::AnyBit(_) => true,
        Form::Not(inner) => has_width(inner, width),
        Form::Bitwise(_, terms) => terms.iter().all(|term| has_width(term, width)),
        Form::Concatenation(parts) => parts.iter().all(is_sound),
        Form::Arithmetic { operator, operands, .. } => {
            let is_shift = matches!(operator, Arithmetic::ShiftLeft | Arithmetic::ShiftRight);
            operands.iter().all(is_sound) && (is_shift || operands[0].width == operands[1].width)
        }
        Form::Priority(options, last) => are_options(options, width) && has_width(last, width),
    };
    width > 0 && expression.width == width && operands_fit
}
