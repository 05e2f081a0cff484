//! What the front end needs from the Python interpreter that defined the kernel.

use std::rc::Rc;

use alluvion_ir::{ArrayType, Element, StreamType};

use crate::Term;
use crate::syntax::Definition;

/// A Python object that the host keeps alive. One object always has the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Object(pub usize);

/// The error is the text of Python's exception.
pub type HostResult<T> = Result<T, String>;

/// A type as the user wrote it.
#[derive(Clone, Debug)]
pub struct Annotation {
    pub element: Element,
    pub shape: Vec<usize>,
    pub stateful: bool,
    /// A `ConstExpr`.
    pub constant: bool,
    /// Python's own `int`, `float` or `bool`.
    pub builtin: bool,
    /// The other objects that follow an `@`.
    pub markers: Vec<Object>,
    /// For a stream, whose items the element and the shape then describe.
    pub stream: Option<StreamType>,
    /// For a `HostPipe`, whether it is a register.
    pub host_pipe: Option<bool>,
}

impl Annotation {
    pub fn new(element: Element, shape: Vec<usize>) -> Self {
        Self {
            element,
            shape,
            stateful: false,
            constant: false,
            builtin: false,
            markers: Vec::new(),
            stream: None,
            host_pipe: None,
        }
    }

    pub fn array(&self) -> ArrayType {
        ArrayType::new(self.element.scalar, self.shape.clone())
    }
}

#[derive(Clone, Debug)]
pub enum Meaning {
    Type(Annotation),
    /// A function of `builtins`, `math`, `numpy` or `alluvion`, found by identity.
    Library {
        module: String,
        name: String,
    },
    /// A function written in Python.
    Function,
    /// A NumPy array.
    Table,
    /// A list, a tuple or a range.
    Sequence,
    Opaque,
}

/// A function's syntax, and the object through which its outer names are looked up.
#[derive(Clone, Debug)]
pub struct Callable {
    pub definition: Rc<Definition>,
    pub scope: Object,
}

/// What running a `def` stored about one parameter, or about `return`.
#[derive(Default)]
pub struct Recorded {
    pub annotation: Option<Term>,
    pub default: Option<Term>,
    /// The function that ran the `def` has returned, so its variables can no longer be read.
    pub outlived: bool,
}

/// Terms that pass through here hold no run-time values.
pub trait Host {
    fn lookup(&mut self, scope: Object, name: &str) -> Option<Term>;
    /// The names that `lookup` knows, for suggestions.
    fn names(&mut self, scope: Object) -> Vec<String>;
    fn recorded(&mut self, scope: Object, parameter: &str) -> Recorded;
    fn meaning(&mut self, object: Object) -> Meaning;
    fn function(&mut self, object: Object) -> HostResult<Callable>;
    /// Applies a function of Python's `operator` module, or else a built-in one.
    fn apply(&mut self, function: &str, operands: &[Term]) -> HostResult<Term>;
    fn call(&mut self, callee: Object, arguments: &[Term], keywords: &[(String, Term)]) -> HostResult<Term>;
    fn evaluate(&mut self, scope: Object, source: &str, bindings: &[(String, Term)]) -> HostResult<Term>;
    fn items(&mut self, iterable: Object) -> HostResult<Vec<Term>>;
    /// The type and slots of a NumPy array, or `None` for one that holds Python objects.
    fn table(&mut self, array: Object) -> HostResult<Option<(ArrayType, Vec<u8>)>>;
    /// Whether a template's argument satisfies the bound that was written after its parameter.
    fn satisfies(&mut self, argument: &Term, bound: &Term) -> bool;
}
