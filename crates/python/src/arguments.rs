//! One argument or result, between a Python object and the slots that a program runs on.

use alluvion_ir::{Argument, ArrayType, DYNAMIC, Element, Port, Scalar};
use alluvion_numeric::bulk;
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList};

use crate::conversion;
use crate::memory::{self, Array, Slots};
use crate::numbers::{from_raw, helper, scalar_of, to_raw};
use crate::types::PyScalar;

/// The array with its elements aligned, in order and in this machine's byte order.
pub fn contiguous<'python>(array: &Bound<'python, PyAny>) -> PyResult<Array<'python>> {
    Ok(helper!(array.py(), "contiguous").call1((array,))?.cast_into()?)
}

/// A value for a message, or its type if it is long.
fn brief(value: &Bound<PyAny>) -> String {
    let text = if value.is_instance_of::<pyo3::types::PyString>() { value.repr() } else { value.str() };
    let text = text.ok().map(|text| text.to_string()).filter(|text| text.len() <= 200);
    text.unwrap_or_else(|| format!("of {}", value.get_type()))
}

/// Whether a dtype's elements can serve as slots of `element`, once their range is checked.
fn shares_slots(host: Scalar, element: Scalar) -> bool {
    // A long double may be laid out in its own way.
    host == element && !(host.is_float() && host.width() > 64)
        || host.is_integer()
            && element.is_integer()
            && host.storage_bytes() == element.storage_bytes()
            && host.is_signed() == element.is_signed()
}

/// A port with the dtype that suits it.
pub struct Passage {
    pub port: Port,
    element: Element,
    dtype: Py<PyArrayDescr>,
    /// What the dtype's elements are, unless they are Python objects or structs.
    host: Option<Scalar>,
    /// Whether arrays of the dtype need no conversion.
    direct: bool,
    /// The size in bytes, if such an array needs no check of its values either.
    unchecked_bytes: Option<usize>,
}

/// The slots for one port during a call.
pub enum Held<'python> {
    Scalar(Word),
    /// The caller's own memory, or a result's.
    Direct(Slots<'python>),
    /// A converted copy, and the array that it stands for.
    Converted(Slots<'python>, Option<Array<'python>>),
    /// The words of the caller's image.
    Image(Slots<'python>),
}

#[derive(Default)]
#[repr(align(8))]
pub struct Word([u8; 8]);

impl<'python> Held<'python> {
    #[inline]
    pub fn argument(&mut self, port: &Port) -> Argument<'_> {
        match self {
            Self::Scalar(word) => Argument::Write(&mut word.0[..port.array.element.storage_bytes()]),
            Self::Direct(slots) | Self::Converted(slots, _) | Self::Image(slots) => {
                slots.argument(port.written)
            }
        }
    }

    /// The caller's array.
    pub fn original(&self) -> Option<&Array<'python>> {
        match self {
            Self::Scalar(_) => None,
            Self::Direct(slots) | Self::Image(slots) => Some(slots.array()),
            Self::Converted(_, original) => original.as_ref(),
        }
    }

    #[inline]
    pub fn addresses(&self) -> std::ops::Range<usize> {
        match self {
            Self::Direct(slots) => {
                let range = slots.bytes().as_ptr_range();
                range.start.addr()..range.end.addr()
            }
            _ => self.original().map_or(0..0, memory::addresses),
        }
    }
}

impl Passage {
    pub fn new(python: Python, port: &Port) -> PyResult<Self> {
        // The caller passes the array that was declared, not the words that stand for it.
        let array = port.image.as_ref().map_or(&port.array, |image| &image.array).clone();
        let port = Port { array, ..port.clone() };
        let element = Element { record: port.record.clone(), ..port.array.element.into() };
        let dtype = helper!(python, "dtype_for").call1((PyScalar(element.clone()),))?;
        // A struct of small fields has the dtype of a wide integer's bytes, but is packed tighter.
        let host = scalar_of(&dtype)?.filter(|_| element.record.is_none());
        let direct = host.is_some_and(|host| shares_slots(host, element.scalar));
        let unchecked_bytes = (direct && host == Some(element.scalar) && !port.array.shape.is_empty())
            .then(|| port.array.bytes());
        Ok(Self { port, element, dtype: dtype.cast_into()?.unbind(), host, direct, unchecked_bytes })
    }

    /// For an array of open size, the same with that size filled in.
    pub fn with_rows(&self, python: Python, rows: usize) -> Self {
        let mut port = self.port.clone();
        port.array.shape[0] = rows;
        Self { port, element: self.element.clone(), dtype: self.dtype.clone_ref(python), ..*self }
    }

    /// The dtype whose elements are this port's slots, if there is one.
    pub fn slots_dtype(&self) -> Option<&Py<PyArrayDescr>> {
        self.direct.then_some(&self.dtype)
    }

    pub fn summary(&self, python: Python) -> (String, Py<PyAny>, Vec<Option<usize>>) {
        let shape =
            self.port.array.shape.iter().map(|extent| Some(*extent).filter(|extent| *extent != DYNAMIC));
        (self.port.name.clone(), self.dtype.clone_ref(python).into_any(), shape.collect())
    }

    pub fn describe(&self) -> String {
        format!("the argument `{}: {}`", self.port.name, self.port.array)
    }

    fn cannot_hold(&self, value: &Bound<PyAny>, position: &str) -> PyErr {
        PyValueError::new_err(format!("{} cannot hold the value {}{position}", self.describe(), brief(value)))
    }

    fn refuse_element(&self, array: &Array, position: usize) -> PyErr {
        let found = element_at(array, position);
        found.map_or_else(
            |failure| failure,
            |(value, place)| self.cannot_hold(&value, &format!(" at {place}")),
        )
    }

    fn buffer<'python>(&self, python: Python<'python>, count: usize) -> PyResult<Slots<'python>> {
        memory::empty(&[count * self.element.scalar.storage_bytes()], &numpy::dtype::<u8>(python))
            .map(|bytes| Slots::new(bytes, 1))
    }

    /// Slots for one scalar.
    fn cell<'python>(&self, python: Python<'python>) -> PyResult<Held<'python>> {
        Ok(if self.element.scalar.width() <= 64 {
            Held::Scalar(Word::default())
        } else {
            Held::Converted(self.buffer(python, 1)?, None)
        })
    }

    /// The usual case: an array that the program can use as it is.
    #[inline]
    pub fn accept_as_it_is<'python>(&self, object: &Bound<'python, PyAny>) -> Option<Held<'python>> {
        let slots = Slots::matching(object, &self.dtype, &self.port.array.shape, self.unchecked_bytes?)?;
        (!self.port.written || memory::is_writeable(slots.array())).then_some(Held::Direct(slots))
    }

    pub fn accept<'python>(&self, object: &Bound<'python, PyAny>) -> PyResult<Held<'python>> {
        if self.port.array.shape.is_empty() && !self.port.written {
            return self.accept_scalar(object);
        }
        if let Ok(array) = object.cast_exact::<PyUntypedArray>()
            && self.is_direct(array)
            && memory::is_plain(array)
        {
            self.check_array(array)?;
            return self.in_place(array.clone(), self.host.unwrap_or(self.element.scalar));
        }
        if helper!(object.py(), "is_image").call1((object, self.port.image.is_some()))?.is_truthy()? {
            return self.accept_image(object, self.port.written).map(Held::Image);
        }
        self.accept_other(object)
    }

    /// Whether the array's elements need no conversion.
    pub fn is_direct(&self, array: &Array) -> bool {
        self.direct && memory::has_dtype(array, &self.dtype)
    }

    fn accept_scalar<'python>(&self, object: &Bound<'python, PyAny>) -> PyResult<Held<'python>> {
        let scalar = self.element.scalar;
        let word = |bits: u64| Ok(Held::Scalar(Word(bits.to_le_bytes())));
        // A NumPy scalar of the port's own dtype converts exactly.
        let is_own = || self.direct && object.get_type().is(self.dtype.bind(object.py()).typeobj());
        let float = match object.cast::<PyFloat>() {
            Ok(float) => Some(float.value()),
            Err(_) => (scalar == Scalar::FLOAT32 && is_own()).then(|| object.extract()).transpose()?,
        };
        match (scalar, float) {
            (Scalar::FLOAT64, Some(float)) => return word(float.to_bits()),
            (Scalar::FLOAT32, Some(float)) => return word((float as f32).to_bits().into()),
            (Scalar::Integer { width: width @ ..=64, signed }, _)
                if (object.is_instance_of::<PyInt>() || is_own()) && self.element.record.is_none() =>
            {
                let fits = |integer: &i64| {
                    if signed {
                        matches!(integer >> (width - 1), 0 | -1)
                    } else {
                        integer >> width.min(63) == 0
                    }
                };
                if let Some(integer) = object.extract().ok().filter(fits) {
                    return word(integer as u64);
                }
            }
            _ => {}
        }
        let number = helper!(object.py(), "single_number").call1((object,))?;
        let raw = to_raw(&number, &self.element).map_err(|_| {
            let wanted = self.element.record.as_ref().map_or("one number".into(), |record| {
                let names: Vec<_> = record.fields.iter().map(|(name, _)| name.as_str()).collect();
                format!("a dictionary of numbers with the keys {names:?}")
            });
            PyTypeError::new_err(format!(
                "{} needs {wanted}, not the value {}",
                self.describe(),
                brief(object)
            ))
        })?;
        let mut held = self.cell(object.py())?;
        let slot = match &mut held {
            Held::Scalar(word) => &mut word.0[..],
            Held::Direct(slots) | Held::Converted(slots, _) | Held::Image(slots) => slots.bytes_mut(),
        };
        scalar.write(&raw.ok_or_else(|| self.cannot_hold(object, ""))?, slot);
        Ok(held)
    }

    fn check_array(&self, array: &Array) -> PyResult<()> {
        let wanted = &self.port.array.shape;
        if array.ndim() != wanted.len()
            || array.shape().iter().zip(wanted).any(|(extent, wanted)| extent != wanted && *wanted != DYNAMIC)
        {
            return Err(PyValueError::new_err(format!(
                "{} was given an array of shape {}",
                self.describe(),
                array.getattr("shape")?
            )));
        }
        if self.port.written && !memory::is_writeable(array) {
            return Err(PyValueError::new_err(format!(
                "the kernel writes {}, but the array is read-only",
                self.describe()
            )));
        }
        Ok(())
    }

    fn in_place<'python>(&self, array: Array<'python>, host: Scalar) -> PyResult<Held<'python>> {
        let slots = Slots::new(array, host.storage_bytes());
        if host != self.element.scalar {
            bulk::check_range(host, slots.bytes(), self.element.scalar)
                .map_err(|position| self.refuse_element(slots.array(), position))?;
        }
        Ok(Held::Direct(slots))
    }

    /// What a dtype's elements are to this port. A struct of bytes is a wide integer's bits.
    fn host_scalar(&self, dtype: &Bound<PyArrayDescr>) -> PyResult<Option<Scalar>> {
        if self.element.record.is_some() {
            return Ok(None);
        }
        let scalar = scalar_of(dtype)?;
        Ok(if dtype.has_fields() {
            scalar.map(|bits| Scalar::integer(bits.width(), self.element.scalar.is_signed()))
        } else {
            scalar
        })
    }

    fn accept_other<'python>(&self, object: &Bound<'python, PyAny>) -> PyResult<Held<'python>> {
        let (python, scalar) = (object.py(), self.element.scalar);
        let original: Array =
            helper!(python, "as_array").call1((object, self.port.written, self.describe()))?.cast_into()?;
        self.check_array(&original)?;
        let plain = contiguous(&original)?;
        let host = self.host_scalar(&plain.dtype())?;
        let takes_writes = match host {
            Some(host) => bulk::holds_every_value(host, scalar),
            None => {
                plain.dtype().has_object() && !plain.dtype().has_fields()
                    || plain.dtype().is_equiv_to(self.dtype.bind(python))
            }
        };
        if self.port.written && !takes_writes {
            let problem = format!(
                "the kernel writes {}, whose values an array of {} cannot hold",
                self.describe(),
                original.dtype()
            );
            return Err(PyTypeError::new_err(format!("{problem}; pass an array of {}", self.dtype)));
        }
        if let Some(host) = host.filter(|host| shares_slots(*host, scalar) && plain.is(&original)) {
            return self.in_place(plain, host);
        }
        let mut buffer = self.buffer(python, plain.len())?;
        match host {
            Some(host) => conversion::convert(host, Slots::of(plain).bytes(), scalar, buffer.bytes_mut())
                .map_err(|position| self.refuse_element(&original, position))?,
            None => {
                let slots = buffer.bytes_mut().chunks_exact_mut(scalar.storage_bytes());
                for (position, (item, slot)) in plain.getattr("flat")?.try_iter()?.zip(slots).enumerate() {
                    let raw = to_raw(&item?, &self.element).ok().flatten();
                    scalar.write(&raw.ok_or_else(|| self.refuse_element(&original, position))?, slot);
                }
            }
        }
        Ok(Held::Converted(buffer, Some(original)))
    }

    /// Lets the caller see what the kernel wrote to a converted copy.
    #[inline]
    pub fn write_back(&self, held: &Held) -> PyResult<()> {
        match held {
            Held::Converted(slots, Some(original)) if self.port.written => {
                if let Some(host) = self.writable_in_place(original)? {
                    let mut array = Slots::of(original.clone());
                    conversion::cast(self.element.scalar, slots.bytes(), host, array.bytes_mut());
                    return Ok(());
                }
                let dtype = original.dtype().call_method1("newbyteorder", ("=",))?.cast_into()?;
                original.set_item(
                    original.py().Ellipsis(),
                    self.to_array(slots, original.shape(), &dtype, self.host_scalar(&dtype)?)?,
                )
            }
            _ => Ok(()),
        }
    }

    /// What the array's elements are, if a conversion can write straight into them.
    fn writable_in_place(&self, array: &Array) -> PyResult<Option<Scalar>> {
        let dtype = array.dtype();
        let is_plain = memory::is_plain(array)
            && memory::is_writeable(array)
            && dtype.is_native_byteorder() != Some(false)
            && !dtype.has_fields();
        Ok(if is_plain { self.host_scalar(&dtype)?.filter(|host| host.width() <= 64) } else { None })
    }

    fn to_array<'python>(
        &self,
        slots: &Slots<'python>,
        shape: &[usize],
        dtype: &Bound<'python, PyArrayDescr>,
        host: Option<Scalar>,
    ) -> PyResult<Bound<'python, PyAny>> {
        let (python, scalar) = (dtype.py(), self.element.scalar);
        let Some(host) = host else {
            let items = scalar
                .unpack(slots.bytes())
                .map(|raw| from_raw(python, &raw, &self.element))
                .collect::<PyResult<Vec<_>>>()?;
            return helper!(python, "from_items").call1((PyList::new(python, items)?, dtype, shape));
        };
        let mut array = Slots::of(memory::empty(shape, dtype)?);
        conversion::cast(scalar, slots.bytes(), host, array.bytes_mut());
        if host.width() > 64 {
            helper!(python, "finished").call1((array.array(),))
        } else {
            Ok(array.array().clone().into_any())
        }
    }

    /// Whether the array has the dtype and shape in which this result comes back.
    pub fn would_give(&self, array: &Array) -> bool {
        memory::has_dtype(array, &self.dtype) && array.shape() == self.port.array.shape
    }

    pub fn room_for_result<'python>(&self, python: Python<'python>) -> PyResult<Held<'python>> {
        let ArrayType { element, shape } = &self.port.array;
        Ok(match shape[..] {
            [] => self.cell(python)?,
            _ if self.direct => Held::Direct(Slots::new(
                memory::empty(shape, self.dtype.bind(python))?,
                element.storage_bytes(),
            )),
            _ => Held::Converted(self.buffer(python, self.port.array.count())?, None),
        })
    }

    /// A caller who passes wide integers as structs of bytes, as Allo's do, gets them back so.
    pub fn result_like<'python>(
        &self,
        python: Python<'python>,
        held: &Held<'python>,
        arguments: &[Held<'python>],
    ) -> PyResult<Bound<'python, PyAny>> {
        let ArrayType { element, shape } = &self.port.array;
        if let Held::Converted(slots, _) = held
            && element.is_integer()
            && element.width() > 64
            && !shape.is_empty()
        {
            for dtype in arguments.iter().filter_map(Held::original).map(|array| array.dtype()) {
                let host = self.host_scalar(&dtype)?;
                if host.is_some_and(|host| shares_slots(host, *element)) {
                    return self.to_array(slots, shape, &dtype, host);
                }
            }
        }
        self.result(python, held)
    }

    pub fn result<'python>(
        &self,
        python: Python<'python>,
        held: &Held<'python>,
    ) -> PyResult<Bound<'python, PyAny>> {
        let ArrayType { element, shape } = &self.port.array;
        match held {
            Held::Direct(slots) | Held::Image(slots) => Ok(slots.array().clone().into_any()),
            Held::Converted(slots, _) if shape.is_empty() => {
                from_raw(python, &element.read(slots.bytes()), &self.element)
            }
            Held::Converted(slots, _) => self.to_array(slots, shape, self.dtype.bind(python), self.host),
            Held::Scalar(Word(bytes)) => {
                let bits = u64::from_le_bytes(*bytes);
                match *element {
                    Scalar::FLOAT64 => Ok(PyFloat::new(python, f64::from_bits(bits)).into_any()),
                    Scalar::FLOAT32 => {
                        Ok(PyFloat::new(python, f32::from_bits(bits as u32).into()).into_any())
                    }
                    Scalar::Integer { width, signed: false } if self.element.record.is_none() => {
                        Ok(PyInt::new(python, bits << (64 - width) >> (64 - width)).into_any())
                    }
                    Scalar::Integer { width, signed: true } => {
                        Ok(PyInt::new(python, (bits as i64) << (64 - width) >> (64 - width)).into_any())
                    }
                    _ => from_raw(python, &element.read(&bytes[..element.storage_bytes()]), &self.element),
                }
            }
        }
    }
}

/// The value at a flat position, and its subscripts.
fn element_at<'python>(array: &Array<'python>, position: usize) -> PyResult<(Bound<'python, PyAny>, String)> {
    helper!(array.py(), "element_at").call1((array, position))?.extract()
}
