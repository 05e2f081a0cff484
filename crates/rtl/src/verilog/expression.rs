//! Expressions, with only the parentheses that they need.

use std::fmt::{Result, Write};

use alluvion_ir::BigInt;
use num_traits::One;

use super::Printer;
use crate::netlist::{Arithmetic, Bitwise, Expression, Form, Signal};

/// A list of terms goes on to a new line from this column.
const LINE_LENGTH: usize = 90;
/// Simulators limit the length of one number.
const LONGEST_LITERAL: u32 = 2048;

/// How tightly a form binds (IEEE 1800-2017, table 11-2). Shifts and comparisons are taken as one level.
fn precedence(form: &Form) -> u8 {
    match form {
        Form::Priority(..) => 0,
        Form::Bitwise(Bitwise::Or, _) => 1,
        Form::Bitwise(Bitwise::Xor, _) => 2,
        Form::Bitwise(Bitwise::And, _) => 3,
        Form::Arithmetic { .. } => 4,
        Form::Not(_) | Form::AnyBit(_) => 5,
        Form::Constant(_) | Form::Bits(_) | Form::Repeat(_) | Form::Concatenation(_) => 6,
    }
}

impl Printer<'_> {
    pub(super) fn signal(&mut self, signal: Signal) -> Result {
        self.read[signal.id].push(signal);
        self.text += self.module.name_of(signal);
        if signal.width == self.module.signals[signal.id].width {
            Ok(())
        } else if signal.width == 1 {
            write!(self.text, "[{}]", signal.low)
        } else {
            write!(self.text, "[{}:{}]", signal.low + signal.width - 1, signal.low)
        }
    }

    pub(super) fn literal(&mut self, bits: &BigInt, width: u32) -> Result {
        if width > LONGEST_LITERAL {
            self.text += "{";
            self.literal(&(bits >> LONGEST_LITERAL), width - LONGEST_LITERAL)?;
            self.text += ", ";
            self.literal(&(bits % (BigInt::one() << LONGEST_LITERAL)), LONGEST_LITERAL)?;
            write!(self.text, "}}")
        } else if width == 1 {
            write!(self.text, "1'b{bits}")
        } else if bits.bits() <= 16 {
            write!(self.text, "{width}'d{bits}")
        } else {
            write!(self.text, "{width}'h{bits:x}")
        }
    }

    pub(super) fn expression(&mut self, expression: &Expression) -> Result {
        let outer = &expression.form;
        match outer {
            Form::Constant(bits) => self.literal(bits, expression.width),
            Form::Bits(signal) => self.signal(*signal),
            Form::Repeat(bit) => {
                write!(self.text, "{{{}{{", expression.width)?;
                self.signal(*bit)?;
                write!(self.text, "}}}}")
            }
            Form::AnyBit(signal) => {
                self.text += "|";
                self.signal(*signal)
            }
            Form::Not(inner) => {
                self.text += "~";
                self.operand(inner, outer)
            }
            Form::Bitwise(operator, terms) => {
                let symbol = match operator {
                    Bitwise::And => " &",
                    Bitwise::Or => " |",
                    Bitwise::Xor => " ^",
                };
                self.list(terms, symbol, |this, term| this.operand(term, outer))
            }
            Form::Concatenation(parts) => {
                self.text += "{";
                self.list(parts, ",", Self::expression)?;
                write!(self.text, "}}")
            }
            Form::Arithmetic { operator, is_signed, operands } => {
                let symbol = match operator {
                    Arithmetic::Add => " +",
                    Arithmetic::Subtract => " -",
                    Arithmetic::Multiply => " *",
                    Arithmetic::ShiftLeft => " <<",
                    Arithmetic::ShiftRight if *is_signed => " >>>",
                    Arithmetic::ShiftRight => " >>",
                    Arithmetic::Equal => " ==",
                    Arithmetic::Less => " <",
                };
                for (position, operand) in operands.iter().enumerate() {
                    let is_count = position == 1 && *operator == Arithmetic::ShiftRight;
                    if position == 1 {
                        self.separator(symbol);
                    }
                    if *is_signed && !is_count {
                        self.text += "$signed(";
                        self.expression(operand)?;
                        self.text += ")";
                    } else {
                        self.operand(operand, outer)?;
                    }
                }
                Ok(())
            }
            Form::Priority(options, last) => {
                for (condition, value) in options {
                    self.operand(condition, outer)?;
                    self.text += " ? ";
                    self.operand(value, outer)?;
                    self.separator(" :");
                }
                self.operand(last, outer)
            }
        }
    }

    fn operand(&mut self, operand: &Expression, outer: &Form) -> Result {
        let (open, close) = match operand.form {
            // Beside an unsigned operand it would lose its sign. Braces shield it.
            Form::Arithmetic { is_signed: true, .. } => ("{", "}"),
            _ if precedence(&operand.form) <= precedence(outer) => ("(", ")"),
            _ => ("", ""),
        };
        self.text += open;
        self.expression(operand)?;
        write!(self.text, "{close}")
    }

    fn list(
        &mut self,
        terms: &[Expression],
        symbol: &str,
        print: impl Fn(&mut Self, &Expression) -> Result,
    ) -> Result {
        for (position, term) in terms.iter().enumerate() {
            if position > 0 {
                self.separator(symbol);
            }
            print(self, term)?;
        }
        Ok(())
    }

    fn separator(&mut self, symbol: &str) {
        self.text += symbol;
        let column = self.text.len() - self.text.rfind('\n').unwrap_or(0);
        self.text += if column > LINE_LENGTH { "\n      " } else { " " };
    }
}
