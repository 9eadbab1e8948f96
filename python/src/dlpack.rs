//! Vectors to and from other libraries' arrays, with no copy. Streams wait for each other, and the host for neither.

use std::{
    ffi::{CStr, c_void},
    ptr,
    sync::Arc,
};

use pyo3::{
    exceptions::{PyBufferError, PyTypeError, PyValueError},
    ffi,
    prelude::*,
    types::PyDict,
};

use crate::{
    call::{Owned, check},
    context::Device,
    sys,
    vector::{Element, Source, Vector},
    view::View,
};

// DLPack's numbers for devices, types and flags, and its structs.
const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const ROCM: i32 = 10;
const ROCM_HOST: i32 = 11;
/// The codes of real and of complex numbers.
const TYPE_CODES: [u8; 2] = [2, 5];
const READ_ONLY: u64 = 1;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    dimensions: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

type Deleter = Option<unsafe extern "C" fn(*mut c_void)>;

#[repr(C)]
struct Plain {
    tensor: Tensor,
    manager: *mut c_void,
    deleter: Deleter,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: Deleter,
    flags: u64,
    tensor: Tensor,
}

/// The names of a capsule with each struct, before and after a consumer has taken it.
const NAMES: [[&CStr; 2]; 2] = [[c"dltensor", c"used_dltensor"], [c"dltensor_versioned", c"used_dltensor_versioned"]];

/// A simulated device shares its host side.
pub fn device_of(device: &Device) -> PyResult<(i32, i32)> {
    Ok(match device.query("device")?.split_once(':') {
        Some(("cuda", index)) => (CUDA, index.parse()?),
        Some(("hip", index)) => (ROCM, index.parse()?),
        _ => (CPU, 0),
    })
}

/// Another library's array, which this gives back.
pub struct Imported {
    managed: *mut c_void,
    deleter: Deleter,
    pub is_on_gpu: bool,
}

// SAFETY: DLPack lets any thread call the deleter.
unsafe impl Send for Imported {}
// SAFETY: as above.
unsafe impl Sync for Imported {}

impl Drop for Imported {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter {
            // SAFETY: the struct is ours, and nothing uses its memory any more.
            unsafe { deleter(self.managed) };
        }
    }
}

/// The array's capsule, whose memory is ready for work on our stream.
fn capsule_of<'py>(device: &Device, array: &Bound<'py, PyAny>, is_on_gpu: bool) -> PyResult<Bound<'py, PyAny>> {
    let arguments = PyDict::new(array.py());
    if is_on_gpu {
        let mut stream = ptr::null_mut();
        // SAFETY: it gets a queue, and a place for the stream.
        check(unsafe { sys::ambivec_queue_stream(device.queue(), &raw mut stream) })?;
        arguments.set_item("stream", stream as usize)?;
    }
    arguments.set_item("max_version", (1, 0))?;
    match array.call_method("__dlpack__", (), Some(&arguments)) {
        // The protocol's way to find a producer from before its version 1.
        Err(error) if error.is_instance_of::<PyTypeError>(array.py()) => {
            arguments.del_item("max_version")?;
            array.call_method("__dlpack__", (), Some(&arguments))
        }
        capsule => capsule,
    }
}

pub fn import(device: &Arc<Device>, array: &Bound<'_, PyAny>) -> PyResult<Vector> {
    let py = array.py();
    let place: (i32, i32) = array.call_method0("__dlpack_device__")?.extract()?;
    let is_on_gpu = !matches!(place.0, CPU | CUDA_HOST | ROCM_HOST);
    if is_on_gpu && place != device_of(device)? {
        let own = device.query("device")?;
        return Err(PyValueError::new_err(format!(
            "the array is on DLPack's device {place:?}, and the context on {own}"
        )));
    }
    let capsule = capsule_of(device, array, is_on_gpu)?;
    // SAFETY: this thread is attached. A capsule of either name holds that struct, which becomes ours with the
    // renaming.
    let (imported, tensor, flags) = unsafe {
        let is_versioned = ffi::PyCapsule_IsValid(capsule.as_ptr(), NAMES[1][0].as_ptr()) != 0;
        let [name, used] = NAMES[usize::from(is_versioned)];
        let managed = ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr());
        if managed.is_null() {
            return Err(PyErr::fetch(py));
        }
        let (deleter, tensor, flags) = if !is_versioned {
            let plain = &*managed.cast::<Plain>();
            (plain.deleter, &plain.tensor, 0)
        } else if *managed.cast::<u32>() == 1 {
            let versioned = &*managed.cast::<Versioned>();
            (versioned.deleter, &versioned.tensor, versioned.flags)
        } else {
            return Err(PyBufferError::new_err("the array has a later version of DLPack than 1"));
        };
        ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr());
        (Imported { managed, deleter, is_on_gpu }, tensor, flags)
    };
    let fits = |element: &Element| {
        (tensor.type_code, usize::from(tensor.bits), tensor.lanes)
            == (TYPE_CODES[usize::from(element.is_complex)], 8 * element.bytes, 1)
    };
    let element = Element::ALL
        .into_iter()
        .find(fits)
        .ok_or_else(|| PyTypeError::new_err("the array must hold float64, float32, complex128 or complex64"))?;
    // SAFETY: with one dimension it has a length, and a stride unless that pointer is null.
    let shape =
        (tensor.dimensions == 1).then(|| unsafe { (*tensor.shape, tensor.strides.as_ref().copied().unwrap_or(1)) });
    let Some((length, _)) = shape.filter(|&(length, stride)| length <= 1 || stride == 1) else {
        return Err(PyValueError::new_err("the array must have one dimension, and be contiguous"));
    };
    let (like, at) =
        (Vector::zeros(py, device, element, length)?, tensor.data.wrapping_byte_add(tensor.byte_offset as usize));
    let side = if is_on_gpu { sys::AMBIVEC_DEVICE } else { sys::AMBIVEC_HOST };
    let access = if flags & READ_ONLY == 0 { sys::AMBIVEC_READ_WRITE } else { sys::AMBIVEC_READ };
    // SAFETY: the memory has that many entries, and is held until the vector and all its parts are gone.
    Vector::create(py, device, Source::Imported(imported), |place| unsafe {
        sys::ambivec_vector_wrap(like.handle(), side, access, at, place)
    })
}

/// What a consumer holds. The view stays open until it lets go.
struct Exported {
    plain: Plain,
    versioned: Versioned,
    /// The length and the stride.
    shape: [i64; 2],
    _view: View,
}

unsafe extern "C" fn delete_plain(managed: *mut c_void) {
    // SAFETY: `export` made the manager from a box, and a consumer calls this once.
    drop(unsafe { Box::from_raw((*managed.cast::<Plain>()).manager.cast::<Exported>()) });
}

unsafe extern "C" fn delete_versioned(managed: *mut c_void) {
    // SAFETY: as above.
    drop(unsafe { Box::from_raw((*managed.cast::<Versioned>()).manager.cast::<Exported>()) });
}

/// Frees what no consumer has taken.
unsafe extern "C" fn delete_capsule(capsule: *mut ffi::PyObject) {
    for ([name, _], delete) in NAMES.into_iter().zip([delete_plain, delete_versioned]) {
        // SAFETY: Python calls this attached, with a capsule. While that has its first name, the struct is its own.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0 {
                delete(ffi::PyCapsule_GetPointer(capsule, name.as_ptr()));
            }
        }
    }
}

/// `stream` is the consumer's, in DLPack's numbering.
pub fn export<'py>(
    py: Python<'py>,
    vector: &Vector,
    stream: Option<isize>,
    is_versioned: bool,
    wanted: Option<(i32, i32)>,
) -> PyResult<Bound<'py, PyAny>> {
    vector.expect_lasting()?;
    let entries = &*vector.0;
    let own = device_of(&entries.device)?;
    let place = wanted.unwrap_or(own);
    if place != own && place != (CPU, 0) {
        return Err(PyBufferError::new_err(format!("the vector is on DLPack's device {own:?}, not {place:?}")));
    }
    let stream = match stream {
        _ if place.0 == CPU => None,
        // The consumer orders its work itself.
        Some(-1) => None,
        None | Some(1) => Some(ptr::null_mut()),
        Some(stream) => Some(stream as *mut c_void),
    };
    let context = entries.device.context.get();
    let wrap = |stream| {
        // SAFETY: the consumer names a stream of this device, and keeps it for as long as its array.
        Owned::new(py, sys::ambivec_queue_destroy, |place| unsafe { sys::ambivec_queue_wrap(context, stream, place) })
    };
    let queue = stream.map(wrap).transpose()?;
    let side = if place.0 == CPU { sys::AMBIVEC_HOST } else { sys::AMBIVEC_DEVICE };
    let view = View::open(py, vector, queue.as_ref(), side, true)?;
    let (data, bits) = (view.at as *mut c_void, 8 * entries.element.bytes as u8);
    let (none, device) = (ptr::null_mut(), place.into());
    let tensor = || Tensor {
        data,
        device,
        dimensions: 1,
        type_code: TYPE_CODES[usize::from(entries.element.is_complex)],
        bits,
        lanes: 1,
        shape: none,
        strides: none,
        byte_offset: 0,
    };
    let exported = Box::into_raw(Box::new(Exported {
        plain: Plain { tensor: tensor(), manager: ptr::null_mut(), deleter: Some(delete_plain) },
        versioned: Versioned {
            version: [1, 0],
            manager: ptr::null_mut(),
            deleter: Some(delete_versioned),
            flags: 0,
            tensor: tensor(),
        },
        shape: [entries.length as i64, 1],
        _view: view,
    }));
    // SAFETY: the box is ours until the capsule has it, and this thread is attached.
    unsafe {
        let Exported { plain, versioned, shape, .. } = &mut *exported;
        for (tensor, manager) in
            [(&mut plain.tensor, &mut plain.manager), (&mut versioned.tensor, &mut versioned.manager)]
        {
            (tensor.shape, tensor.strides, *manager) = (&raw mut shape[0], &raw mut shape[1], exported.cast());
        }
        let managed = if is_versioned { ptr::from_mut(versioned).cast() } else { ptr::from_mut(plain).cast() };
        let capsule = ffi::PyCapsule_New(managed, NAMES[usize::from(is_versioned)][0].as_ptr(), Some(delete_capsule));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| drop(Box::from_raw(exported)))
    }
}
