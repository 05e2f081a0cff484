//! Tells Python code of two moments at which CPython knows something about a kernel that it later forgets.
//!
//! These hooks run for all code in the process, so they are here, where passing over an event takes
//! nanoseconds. `unsafe` because they are C callbacks, which the stable ABI does not declare.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::ffi::{self, PyObject};
use pyo3::intern;
use pyo3::prelude::*;

type AuditHook = unsafe extern "C" fn(*const c_char, *mut PyObject, *mut c_void) -> c_int;
type FunctionWatcher = unsafe extern "C" fn(c_int, *mut PyObject, *mut PyObject) -> c_int;
/// `PyFunction_EVENT_CREATE`.
const CREATED: c_int = 0;

unsafe extern "C" {
    fn PySys_AddAuditHook(hook: AuditHook, data: *mut c_void) -> c_int;
}

/// With the address of its interpreter, since an audit hook serves all of them.
static ON_EXEC: OnceLock<(Py<PyAny>, usize)> = OnceLock::new();
static ON_ANNOTATED_DEF: OnceLock<Py<PyAny>> = OnceLock::new();
thread_local!(static LAST_ANNOTATE: Cell<Option<Py<PyAny>>> = const { Cell::new(None) });

/// A function watcher cannot raise an exception, so a Ctrl-C that arrives in it is sent again.
fn notify(callback: &Py<PyAny>, argument: &Bound<PyAny>) {
    let python = argument.py();
    if callback
        .call1(python, (argument,))
        .is_err_and(|error| error.is_instance_of::<PyKeyboardInterrupt>(python))
    {
        // SAFETY: it may be called at any time.
        unsafe { ffi::PyErr_SetInterrupt() };
    }
}

unsafe extern "C" fn audit(event: *const c_char, arguments: *mut PyObject, _: *mut c_void) -> c_int {
    // SAFETY: CPython calls it attached, with a name and a tuple.
    unsafe {
        if CStr::from_ptr(event) == c"exec"
            && let Some((callback, interpreter)) = ON_EXEC.get()
            && ffi::PyInterpreterState_Get().addr() == *interpreter
            && let Ok(code) = Bound::from_borrowed_ptr(Python::assume_attached(), arguments).get_item(0)
            && let Err(error) = callback.call1(code.py(), (&code,))
        {
            // A signal's handler may have raised it, as a timeout does.
            error.restore(code.py());
            return -1;
        }
    }
    0
}

/// A `def` makes its `__annotate__` function, gives that its closure, and then makes the function itself.
unsafe extern "C" fn watch_functions(event: c_int, function: *mut PyObject, _: *mut PyObject) -> c_int {
    // SAFETY: CPython calls it attached, and a function that has just been made is whole.
    let function = unsafe {
        if event != CREATED || !ffi::PyErr_Occurred().is_null() {
            return 0;
        }
        Bound::from_borrowed_ptr(Python::assume_attached(), function)
    };
    let python = function.py();
    // The thread's own variables may be gone, as it ends.
    _ = LAST_ANNOTATE.try_with(|last| {
        if let (Some(annotate), Some(callback)) = (last.take(), ON_ANNOTATED_DEF.get()) {
            notify(callback, &annotate.into_bound(python));
        }
        let name = function.getattr(intern!(python, "__name__"));
        if name.is_ok_and(|name| name.is(intern!(python, "__annotate__"))) {
            last.set(Some(function.unbind()));
        }
    });
    0
}

/// From now on, calls `callback` with the code of each module or script that is about to run.
#[pyfunction]
pub fn on_exec(callback: Bound<PyAny>) -> PyResult<()> {
    let python = callback.py();
    // SAFETY: this thread is attached, and an extension is never unloaded.
    unsafe {
        let is_first = ON_EXEC.set((callback.unbind(), ffi::PyInterpreterState_Get().addr())).is_ok();
        if is_first && PySys_AddAuditHook(audit, null_mut()) < 0 {
            return Err(PyErr::fetch(python));
        }
    }
    Ok(())
}

/// From now on, calls `callback` with the `__annotate__` function of each `def` that runs. Needs Python 3.14.
#[pyfunction]
pub fn on_annotated_def(callback: Bound<PyAny>) -> PyResult<()> {
    let python = callback.py();
    // SAFETY: as above, and this is the function's type. It is found by name because Python 3.11 lacks it.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"PyFunction_AddWatcher".as_ptr());
        let add_watcher: Option<unsafe extern "C" fn(FunctionWatcher) -> c_int> =
            std::mem::transmute(address);
        let add_watcher =
            add_watcher.ok_or_else(|| PyRuntimeError::new_err("this Python has no function watchers"))?;
        if ON_ANNOTATED_DEF.set(callback.unbind()).is_ok() && add_watcher(watch_functions) < 0 {
            return Err(PyErr::fetch(python));
        }
    }
    Ok(())
}
