//! Arrays in a device's layout: `sizeof`, `encode` and `decode`, and their part in a call.

use alluvion_ir::encoding::{ImageType, Location};
use alluvion_ir::{Port, Signature, closest_name};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;

use crate::arguments::{Held, Passage};
use crate::errors::compiler_stage;
use crate::memory::{self, Array, Slots};
use crate::module::PyIrModule;
use crate::numbers::helper;

/// As many as a kernel may use. A bad setting is reported when a kernel needs it.
fn threads() -> usize {
    alluvion_cpu::pool::thread_count().unwrap_or(1)
}

fn zeros(python: Python, bytes: usize) -> PyResult<Slots> {
    Ok(Slots::new(helper!(python, "zero_bytes").call1((bytes,))?.cast_into()?, 1))
}

impl Passage {
    /// A port with no encoding has the image of row-major order.
    fn image_type(&self) -> PyResult<ImageType> {
        let plain = || ImageType::new(&self.port.array, &[]);
        let image = self.port.image.as_deref().cloned().map_or_else(plain, Ok);
        image.map_err(|reason| PyValueError::new_err(format!("{} has no image: {reason}", self.describe())))
    }

    /// The words of an image, once its size, its layout and its words are known to be right.
    pub fn accept_image<'python>(
        &self,
        object: &Bound<'python, PyAny>,
        written: bool,
    ) -> PyResult<Slots<'python>> {
        let wanted = self.image_type()?;
        let facts = (object, self.describe(), wanted.to_string(), wanted.bytes, wanted.map.bytes(), written);
        let words = Slots::new(helper!(object.py(), "image_words").call1(facts)?.cast_into()?, 1);
        wanted.check_words(words.bytes()).map_err(|word| {
            let (subject, scalar) = (self.describe(), wanted.map.word);
            PyValueError::new_err(format!(
                "word {word} of the image for {subject} is not a value of {scalar}"
            ))
        })?;
        Ok(words)
    }

    /// For an encoded port whose slots are held: the words that the program runs on instead.
    pub fn stage<'python>(
        &self,
        python: Python<'python>,
        held: &Held,
        fill: bool,
    ) -> PyResult<Option<Slots<'python>>> {
        let (Some(image), Held::Direct(slots) | Held::Converted(slots, _)) = (&self.port.image, held) else {
            return Ok(None);
        };
        let mut words = zeros(python, image.map.bytes())?;
        // The slots were checked as they were accepted.
        _ = fill && image.encode(slots.bytes(), words.bytes_mut(), threads());
        Ok(Some(words))
    }

    /// Lets the held slots show what the program wrote to the words.
    pub fn unstage(&self, words: &Slots, held: &mut Held) {
        if let (Some(image), true, Held::Direct(slots) | Held::Converted(slots, _)) =
            (&self.port.image, self.port.written, held)
        {
            image.decode(words.bytes(), slots.bytes_mut(), threads());
        }
    }
}

/// The parameters and results of a module's top function, by name.
#[pyclass(module = "alluvion._native", frozen)]
pub struct Ports(Vec<Passage>);

impl Ports {
    pub fn of(python: Python, signature: &Signature) -> PyResult<Self> {
        // Encoding only reads the array, whatever the kernel does.
        let read = |port: &Port| Passage::new(python, &Port { written: false, ..port.clone() });
        signature.ports().map(read).collect::<PyResult<_>>().map(Self)
    }

    fn find(&self, name: &str) -> PyResult<&Passage> {
        let names = || self.0.iter().map(|passage| passage.port.name.as_str());
        self.0.iter().find(|passage| passage.port.name == name).ok_or_else(|| {
            let hint = match closest_name(name, names()) {
                Some(closest) => format!("did you mean `{closest}`?"),
                None => format!("there are {}", names().collect::<Vec<_>>().join(", ")),
            };
            PyValueError::new_err(format!("there is no argument or result `{name}`; {hint}"))
        })
    }
}

#[pymethods]
impl Ports {
    #[new]
    fn new(python: Python, module: &PyIrModule) -> PyResult<Self> {
        let signature = compiler_stage(|| Signature::of(&module.0))?;
        Self::of(python, &signature)
    }

    fn sizeof(&self, name: &str) -> PyResult<usize> {
        Ok(self.find(name)?.image_type()?.bytes)
    }

    fn layout(&self, name: &str) -> PyResult<String> {
        Ok(self.find(name)?.image_type()?.to_string())
    }

    /// The number of banks, the words in each, and the bits and the bytes of a word.
    fn geometry(&self, name: &str) -> PyResult<(usize, usize, u32, usize)> {
        let map = self.find(name)?.image_type()?.map;
        Ok((map.banks, map.depth, map.word.width(), map.word.storage_bytes()))
    }

    fn locate(&self, name: &str, index: Vec<i64>) -> PyResult<(i64, i64, i64)> {
        let ImageType { array, map, .. } = self.find(name)?.image_type()?;
        let inside = |(subscript, extent): (&i64, &usize)| (0..*extent as i64).contains(subscript);
        if index.len() != array.shape.len() || !index.iter().zip(&array.shape).all(inside) {
            return Err(PyIndexError::new_err(format!("`{name}: {array}` has no element {index:?}")));
        }
        let Location { bank, word, bit } = map.locate(&index);
        Ok((bank, word, bit))
    }

    fn encode<'python>(&self, name: &str, array: &Bound<'python, PyAny>) -> PyResult<Array<'python>> {
        let (python, passage) = (array.py(), self.find(name)?);
        let image_type = passage.image_type()?;
        let mut image = zeros(python, image_type.bytes)?;
        let mut encode = |slots: &Slots| {
            let (slots, image) = (slots.bytes(), image.bytes_mut());
            python.detach(|| image_type.admits(slots) && image_type.encode(slots, image, threads()))
        };
        // Packing checks the range as it goes, which saves a pass over the array.
        let plain = array.cast_exact::<PyUntypedArray>().ok().filter(|array| {
            passage.is_direct(array) && memory::is_plain(array) && array.shape() == passage.port.array.shape
        });
        if !plain.is_some_and(|plain| encode(&Slots::of(plain.clone()))) {
            match passage.accept(array)? {
                Held::Direct(slots) | Held::Converted(slots, _) => _ = encode(&slots),
                _ => return Err(PyValueError::new_err(format!("`{name}` was given an image, not an array"))),
            }
        }
        Ok(image.array().clone())
    }

    fn decode<'python>(&self, name: &str, image: &Bound<'python, PyAny>) -> PyResult<Bound<'python, PyAny>> {
        let (python, passage) = (image.py(), self.find(name)?);
        let (image_type, words) = (passage.image_type()?, passage.accept_image(image, false)?);
        let mut held = passage.room_for_result(python)?;
        if let Held::Direct(slots) | Held::Converted(slots, _) = &mut held {
            let (words, slots) = (words.bytes(), slots.bytes_mut());
            python.detach(|| image_type.decode(words, slots, threads()));
        }
        passage.result(python, &held)
    }
}
