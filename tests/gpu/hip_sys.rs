//! A code that uses `hip-sys` shares its stream and its memory.

use std::ptr;

use ambivec::{Context, ErrorKind};
use hip_sys::hiprt::{
    hipError_t::hipSuccess, hipFree, hipMalloc, hipMemcpyAsync, hipMemcpyKind::hipMemcpyDefault,
    hipStreamCreateWithPriority, hipStreamDestroy, hipStreamNonBlocking,
};

use crate::harness::on_mock;

#[test]
fn streams_and_pointers_pass_both_ways() {
    on_mock(&["mi300a", "mi300x"], &[], |_| {
        let context = Context::open("hip:0").unwrap();
        let (mut stream, mut memory) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the stream and the 16 bytes outlive all that uses them, and each copy is of 16 bytes.
        unsafe {
            assert_eq!(hipStreamCreateWithPriority(&mut stream, hipStreamNonBlocking, 0), hipSuccess);
            assert_eq!(hipMalloc(&mut memory, 16), hipSuccess);
            let copy =
                |to, from, stream| assert_eq!(hipMemcpyAsync(to, from, 16, hipMemcpyDefault, stream), hipSuccess);
            let queue = context.adopt_hip_stream(stream).unwrap();
            assert_eq!(queue.hip_stream().unwrap(), stream);

            let mut ours = context.vector_from(&[1.0, 2.0]).unwrap();
            ours.with_hip(&queue, |from, stream| copy(memory, from, stream)).unwrap();
            let mut theirs = queue.adopt_hip_memory::<f64>(memory, 2).unwrap();
            theirs.scale(3.0).unwrap();
            theirs.release_device().unwrap();
            ours.with_hip_mut(&queue, |to, stream| copy(to, memory, stream)).unwrap();
            assert_eq!(ours.host().unwrap(), [3.0, 6.0]);

            drop(queue);
            assert_eq!([hipStreamDestroy(stream), hipFree(memory)], [hipSuccess; 2]);
        }
        assert_eq!(Context::open("cpu").unwrap().queue().hip_stream().unwrap_err().kind(), ErrorKind::Mismatch);
    });
}
