//! How arrays lie in a device's memory.
//!
//! An [`Encoding`] starts as a [`Request`] and becomes [`Layout`]s once the program is placed. A
//! layout and an array's type give a [`LayoutMap`], from which every size and address follows.
//! None of this changes a result, so an `allo.encoding` directive carries it beside the array's
//! type, and only the passes that act on it need to know.

mod image;
mod layout;
mod map;
mod reorder;

use std::fmt;

use crate::Attribute;

pub use image::ImageType;
pub use layout::Layout;
pub use map::{LayoutMap, Location, Subscript};

/// What an array is for. The device decides what follows from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    Any,
    /// Operand 0 is M x K, operand 1 is K x N, and operand 2 is the M x N result.
    Matmul {
        operand: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Requested(Request),
    /// One layout for each distinct answer of the possible targets. Code is built for the first.
    Resolved(Vec<Layout>),
}

impl Encoding {
    /// The encoding with its request, which nothing later needs, swapped for the layouts.
    pub fn clone_with_layouts(&self, layouts: impl IntoIterator<Item = Layout>) -> Self {
        Self::Resolved(layouts.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect())
    }

    /// None until it is resolved.
    pub fn layouts(&self) -> &[Layout] {
        if let Self::Resolved(layouts) = self { layouts } else { &[] }
    }

    pub fn to_attribute(&self) -> Attribute {
        match self {
            Self::Requested(Request::Any) => Attribute::tagged("any", []),
            Self::Requested(Request::Matmul { operand }) => Attribute::numbers("matmul", [*operand]),
            Self::Resolved(layouts) => Attribute::tagged("layouts", layouts.iter().map(Layout::to_attribute)),
        }
    }

    pub fn from_attribute(attribute: &Attribute) -> Option<Self> {
        Some(match attribute.as_tagged()? {
            ("any", []) => Self::Requested(Request::Any),
            ("matmul", [Attribute::Integer(operand @ 0..=2)]) => {
                Self::Requested(Request::Matmul { operand: *operand as usize })
            }
            ("layouts", layouts @ [_, ..]) => {
                Self::Resolved(layouts.iter().map(Layout::from_attribute).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

/// Each layout, with "or" between them.
pub struct Choices<'layouts>(pub &'layouts [Layout]);

impl fmt::Display for Choices<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            [] => Layout::default().fmt(formatter),
            layouts => layouts.iter().map(Layout::to_string).collect::<Vec<_>>().join(" or ").fmt(formatter),
        }
    }
}
