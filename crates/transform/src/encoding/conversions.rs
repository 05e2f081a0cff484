//! Explicit copies, wherever an array is handed to something that wants another layout.

use alluvion_ir::encoding::{Choices, Encoding, ImageType, Layout};
use alluvion_ir::{Attribute, Builder, Diagnostic, DirectiveKind, Key, Kind, Operation, Value};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{describe, problem};

/// One layout for each possible target. An array in row-major order has none.
pub type Layouts = Vec<Layout>;

/// A copy of an array in another layout.
struct Converted {
    copy: Value,
    written: bool,
}

/// The layouts of one function's arrays, and the copies that its calls work on.
#[derive(Default)]
pub struct Conversions {
    pub layouts: FxHashMap<Value, Layouts>,
    /// Copies that have yet to be written back.
    open: IndexMap<(Value, Layouts), Converted>,
    /// Arrays that the calls take as they are, and whether one writes them.
    direct: FxHashMap<Value, bool>,
}

impl Conversions {
    pub fn of(&self, array: Value) -> Layouts {
        self.layouts.get(&array).cloned().unwrap_or_default()
    }

    /// Appends the directive that shows an array's layouts and size.
    pub fn declare(&self, builder: &mut Builder, array: Value) {
        let layouts = self.of(array);
        if !layouts.is_empty()
            && let Ok(image) = ImageType::new(builder.values.array(array), &layouts)
        {
            let attributes =
                &mut builder.effect(Kind::Directive { kind: DirectiveKind::Encoding, array }).attributes;
            attributes.set(Key::ENCODING, Encoding::Resolved(layouts).to_attribute());
            attributes.set(Key::ENCODED_BYTES, image.bytes as i64);
        }
    }

    /// The array itself if it has the layouts, and otherwise a copy that has them.
    pub fn convert(&mut self, builder: &mut Builder, array: Value, wanted: &Layouts, written: bool) -> Value {
        if self.of(array) == *wanted {
            *self.direct.entry(array).or_default() |= written;
            return array;
        }
        if let Some(known) = self.open.get_mut(&(array, wanted.clone())) {
            known.written |= written;
            return known.copy;
        }
        let mut data = builder.values[array].clone();
        data.name = data.name.map(|name| format!("{name}_converted"));
        let copy = builder.values.add_like(data);
        builder.push(Operation::new(Kind::Allocate { zeroed: true }, &[copy], &builder.span));
        self.layouts.insert(copy, wanted.clone());
        self.declare(builder, copy);
        self.copy(builder, array, copy);
        self.open.insert((array, wanted.clone()), Converted { copy, written });
        copy
    }

    /// Copies back what was written. The calls since the last time may have run at once.
    pub fn finish(&mut self, builder: &mut Builder) -> Result<(), Diagnostic> {
        let (open, mut users) = (std::mem::take(&mut self.open), std::mem::take(&mut self.direct));
        for ((array, layouts), converted) in open {
            if users.insert(array, converted.written).is_some_and(|written| written || converted.written) {
                let array = describe(builder.values.name(array), builder.values.array(array));
                let message = format!(
                    "kernels that run at once write {array}, but only some of them want it as {}",
                    Choices(&layouts)
                );
                return Err(problem(message, &builder.span)
                    .help("give it one encoding, and place the kernels that share it on one device"));
            }
            if converted.written {
                self.copy(builder, converted.copy, array);
            }
        }
        Ok(())
    }

    fn copy(&self, builder: &mut Builder, source: Value, target: Value) {
        builder.copy(source, target);
        let ends = [source, target].map(|array| Attribute::Text(Choices(&self.of(array)).to_string()));
        let nest = builder.block.last_mut().expect("a copy is a loop nest");
        nest.attributes.set(Key::CONVERT, Attribute::List(ends.into()));
    }
}
