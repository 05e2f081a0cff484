//! The running Python interpreter as the front end's host. `alluvion._host` does the looking up.

use std::rc::Rc;

use alluvion_frontend::{Annotation, Callable, Host, HostResult, Meaning, Object, Recorded, Term};
use alluvion_ir::{ArrayType, DYNAMIC, Element, Source};
use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PySlice, PyString, PyTuple};
use rustc_hash::FxHashMap;

use crate::numbers::{from_raw, helper, scalar_of, to_raw};
use crate::syntax::Converter;
use crate::types::PyScalar;

pub struct PythonHost<'python> {
    /// An `alluvion._host.Namespace`.
    namespace: Bound<'python, PyAny>,
    objects: Vec<Bound<'python, PyAny>>,
    numbers: FxHashMap<usize, Object>,
    meanings: FxHashMap<Object, Meaning>,
    functions: FxHashMap<Object, Callable>,
    names: FxHashMap<(Object, String), Term>,
    /// Such as Ctrl-C inside a user's helper. It is raised in place of the diagnostic.
    pub interruption: Option<PyErr>,
}

impl<'python> PythonHost<'python> {
    pub fn new(namespace: Bound<'python, PyAny>) -> Self {
        let (numbers, meanings, functions, names) = Default::default();
        Self { namespace, objects: Vec::new(), numbers, meanings, functions, names, interruption: None }
    }

    pub fn object(&mut self, object: &Bound<'python, PyAny>) -> Object {
        *self.numbers.entry(object.as_ptr() as usize).or_insert_with(|| {
            self.objects.push(object.clone());
            Object(self.objects.len() - 1)
        })
    }

    pub fn term(&mut self, object: &Bound<'python, PyAny>) -> PyResult<Term> {
        Ok(if object.is_none() {
            Term::None
        } else if object.is_instance_of::<PyBool>() {
            Term::Bool(object.extract()?)
        } else if object.is_instance_of::<PyInt>() {
            Term::Integer(object.extract()?)
        } else if object.is_instance_of::<PyFloat>() {
            Term::Float(object.extract()?)
        } else if let Ok(text) = object.cast::<PyString>() {
            Term::Text(text.to_string_lossy().into_owned())
        } else if object.is_instance(helper!(object.py(), "NumPyScalar"))? {
            // NumPy's floats keep their format. Its integers are counts and sizes, like Python's.
            match scalar_of(&object.getattr("dtype")?)?.filter(|scalar| scalar.is_float()) {
                Some(scalar) => Term::Typed(scalar, to_raw(object, &scalar.into())?.unwrap_or_default()),
                None => match object.call_method0("item")? {
                    plain if plain.is_instance(helper!(object.py(), "NumPyScalar"))? => {
                        Term::Object(self.object(object))
                    }
                    plain => self.term(&plain)?,
                },
            }
        } else {
            Term::Object(self.object(object))
        })
    }

    fn values(&self, terms: &[Term]) -> PyResult<Bound<'python, PyTuple>> {
        PyTuple::new(
            self.namespace.py(),
            terms.iter().map(|term| self.value(term)).collect::<PyResult<Vec<_>>>()?,
        )
    }

    fn dictionary(&self, entries: &[(String, Term)]) -> PyResult<Bound<'python, PyDict>> {
        let dictionary = PyDict::new(self.namespace.py());
        entries.iter().try_for_each(|(name, term)| dictionary.set_item(name, self.value(term)?))?;
        Ok(dictionary)
    }

    pub fn value(&self, term: &Term) -> PyResult<Bound<'python, PyAny>> {
        let python = self.namespace.py();
        Ok(match term {
            Term::None => python.None().into_bound(python),
            Term::Bool(truth) => PyBool::new(python, *truth).to_owned().into_any(),
            Term::Integer(integer) => integer.into_pyobject(python)?.into_any(),
            Term::Float(float) => PyFloat::new(python, *float).into_any(),
            Term::Typed(scalar, raw) => from_raw(python, raw, &Element::from(*scalar))?,
            Term::Text(text) => PyString::new(python, text).into_any(),
            Term::Tuple(items) => self.values(items)?.into_any(),
            Term::List(items) => self.values(items)?.to_list().into_any(),
            Term::Slice(parts) => python.get_type::<PySlice>().call1(self.values(&parts[..])?)?,
            Term::Dictionary(entries) => {
                let pairs = entries
                    .iter()
                    .map(|(key, value)| Ok((self.value(key)?, self.value(value)?)))
                    .collect::<PyResult<Vec<_>>>()?;
                PyDict::from_sequence(PyList::new(python, pairs)?.as_any())?.into_any()
            }
            Term::Object(object) => self.objects[object.0].clone(),
            _ => return Err(PyTypeError::new_err("a run-time value cannot be given to Python")),
        })
    }

    /// Runs Python code, giving any exception as text.
    fn attempt<T>(&mut self, job: impl FnOnce(&mut Self) -> PyResult<T>) -> HostResult<T> {
        let python = self.namespace.py();
        python.check_signals().and_then(|()| job(self)).map_err(|error| {
            let text = error.to_string();
            let class =
                python.import("alluvion.errors").and_then(|errors| errors.getattr("SourceChangedError"));
            let has_changed = class.is_ok_and(|class| error.is_instance(python, &class));
            if has_changed || !error.is_instance_of::<PyException>(python) {
                self.interruption = Some(error);
            }
            text
        })
    }

    fn classify(&mut self, object: Object) -> PyResult<Meaning> {
        let found = self
            .namespace
            .call_method1(intern!(self.namespace.py(), "classify"), (&self.objects[object.0],))?;
        Ok(match found.get_item(0)?.extract::<String>()?.as_str() {
            "type" => {
                let (_, scalar, shape, stateful, constant, builtin, markers): (
                    String,
                    PyScalar,
                    Vec<Option<usize>>,
                    _,
                    _,
                    _,
                    Vec<Bound<PyAny>>,
                ) = found.extract()?;
                let shape = shape.into_iter().map(|extent| extent.unwrap_or(DYNAMIC)).collect();
                let markers = markers.iter().map(|marker| self.object(marker)).collect();
                Meaning::Type(Annotation {
                    stream: None,
                    stateful,
                    constant,
                    builtin,
                    markers,
                    ..Annotation::new(scalar.0, shape)
                })
            }
            "library" => Meaning::Library {
                module: found.get_item(1)?.extract()?,
                name: found.get_item(2)?.extract()?,
            },
            "function" => Meaning::Function,
            "table" => Meaning::Table,
            "sequence" => Meaning::Sequence,
            _ => Meaning::Opaque,
        })
    }
}

impl Host for PythonHost<'_> {
    fn lookup(&mut self, scope: Object, name: &str) -> Option<Term> {
        let key = (scope, name.to_owned());
        if !self.names.contains_key(&key) {
            let found = self.attempt(|host| {
                host.term(&host.namespace.call_method1("lookup", (&host.objects[scope.0], name))?)
            });
            self.names.insert(key.clone(), found.ok()?);
        }
        self.names.get(&key).cloned()
    }

    fn names(&mut self, scope: Object) -> Vec<String> {
        self.attempt(|host| host.namespace.call_method1("names", (&host.objects[scope.0],))?.extract())
            .unwrap_or_default()
    }

    fn recorded(&mut self, scope: Object, parameter: &str) -> Recorded {
        let recorded = self.attempt(|host| {
            let found = host.namespace.call_method1("recorded", (&host.objects[scope.0], parameter))?;
            let mut optional = |position: usize| {
                found
                    .get_item(position)
                    .and_then(|item| if item.is_none() { Ok(None) } else { host.term(&item).map(Some) })
            };
            Ok(Recorded {
                annotation: optional(0)?,
                default: optional(1)?,
                outlived: found.get_item(2)?.extract()?,
            })
        });
        recorded.unwrap_or_default()
    }

    fn meaning(&mut self, object: Object) -> Meaning {
        if !self.meanings.contains_key(&object) {
            let meaning = self.attempt(|host| host.classify(object)).unwrap_or(Meaning::Opaque);
            self.meanings.insert(object, meaning);
        }
        self.meanings[&object].clone()
    }

    fn function(&mut self, object: Object) -> HostResult<Callable> {
        if !self.functions.contains_key(&object) {
            let definition = self.attempt(|host| {
                let parsed = host
                    .namespace
                    .py()
                    .import("alluvion._source")?
                    .call_method1("parse_function", (&host.objects[object.0],))?;
                let (node, path, first_line, text, extra_lines): (Bound<PyAny>, _, _, _, _) =
                    parsed.extract()?;
                Converter::new(host, Source { path, first_line, text }, extra_lines).definition(node)
            })?;
            self.functions.insert(object, Callable { definition: Rc::new(definition), scope: object });
        }
        Ok(self.functions[&object].clone())
    }

    fn apply(&mut self, function: &str, operands: &[Term]) -> HostResult<Term> {
        self.attempt(|host| {
            let function =
                host.namespace.getattr(intern!(host.namespace.py(), "operators"))?.get_item(function)?;
            host.term(&function.call1(host.values(operands)?)?)
        })
    }

    fn call(&mut self, callee: Object, arguments: &[Term], keywords: &[(String, Term)]) -> HostResult<Term> {
        self.attempt(|host| {
            host.term(
                &host.objects[callee.0].call(host.values(arguments)?, Some(&host.dictionary(keywords)?))?,
            )
        })
    }

    fn evaluate(&mut self, scope: Object, source: &str, bindings: &[(String, Term)]) -> HostResult<Term> {
        self.attempt(|host| {
            host.term(
                &host
                    .namespace
                    .call_method1("evaluate", (&host.objects[scope.0], source, host.dictionary(bindings)?))?,
            )
        })
    }

    fn items(&mut self, iterable: Object) -> HostResult<Vec<Term>> {
        self.attempt(|host| {
            let iterable = host.objects[iterable.0].clone();
            if iterable.len()? > 16 * alluvion_ir::limits::MAX_OPERATIONS {
                return Err(PyTypeError::new_err(
                    "this sequence is too long for a kernel; use a NumPy array",
                ));
            }
            iterable.try_iter()?.map(|item| host.term(&item?)).collect()
        })
    }

    fn table(&mut self, array: Object) -> HostResult<Option<(ArrayType, Vec<u8>)>> {
        self.attempt(|host| {
            let array = crate::arguments::contiguous(&host.objects[array.0])?;
            let scalar = scalar_of(array.dtype().as_any())?.filter(|_| !array.is_empty());
            Ok(scalar.map(|scalar| {
                (
                    ArrayType::new(scalar, array.shape()),
                    crate::memory::Slots::of(array.clone()).bytes().to_vec(),
                )
            }))
        })
    }

    fn satisfies(&mut self, argument: &Term, bound: &Term) -> bool {
        self.attempt(|host| {
            host.namespace.call_method1("satisfies", (host.value(argument)?, host.value(bound)?))?.extract()
        })
        .unwrap_or(false)
    }
}
