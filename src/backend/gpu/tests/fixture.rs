//! A back end of the mock with one stream, and a few kernels to try on it.

use std::sync::Arc;

use super::harness::Mock;
use crate::{
    BlasPolicy, Result,
    backend::{
        Address, Backend, CopyKind, DriverStream, Executable, Launch, Memory, UserKernel,
        gpu::{self, Vendor},
    },
    element::Dtype,
    host::Threads,
    ir::{Arith, Blas, Fold, Input, Kernel, Mailbox, Node, Output, Pass, Reduction, Sink, Step, Store},
    site::{Origin, Site},
};

pub struct Fixture {
    pub gpu: Arc<dyn Backend>,
    pub stream: Box<dyn DriverStream>,
}

pub fn threads() -> Arc<Threads> {
    Threads::new(Some(2)).unwrap()
}

pub fn vendor(mock: &Mock) -> Vendor {
    if mock.is_cuda() { Vendor::Cuda } else { Vendor::Hip }
}

#[track_caller]
pub fn origin(what: &'static str) -> Origin {
    Origin { what, site: Site::caller() }
}

/// Host memory of the fixture's, which is never freed.
pub fn host(at: Address, words: usize) -> &'static mut [u64] {
    // SAFETY: the tests pass memory that the host may touch, and use one such slice at a time.
    unsafe { std::slice::from_raw_parts_mut(at as *mut u64, words) }
}

impl Fixture {
    pub fn new(mock: &Mock, blas: BlasPolicy) -> Self {
        // Not the device that a thread starts with.
        let gpu = gpu::open(vendor(mock), 1, blas, threads()).unwrap();
        Self { stream: gpu.stream(0).unwrap(), gpu }
    }

    pub fn pinned(&self, words: &[u64]) -> Address {
        let at = self.gpu.allocate(Memory::Pinned, size_of_val(words)).unwrap();
        host(at, words.len()).copy_from_slice(words);
        at
    }

    pub fn copy(&self, to: Address, from: Address, words: usize, kind: CopyKind) {
        // SAFETY: the tests pass ranges of their own allocations.
        unsafe { self.stream.copy(to, from, 8 * words, kind, origin("copy")).unwrap() }
    }

    pub fn upload(&self, words: &[u64]) -> u64 {
        let at = self.gpu.allocate(Memory::Device, size_of_val(words)).unwrap();
        self.copy(at, self.pinned(words), words.len(), CopyKind::Up);
        at as u64
    }

    pub fn download(&self, at: u64, words: usize) -> Vec<u64> {
        let staged = self.pinned(&vec![0; words]);
        self.copy(staged, at as Address, words, CopyKind::Down);
        self.finish().unwrap();
        host(staged, words).to_vec()
    }

    pub fn finish(&self) -> Result<()> {
        let event = self.gpu.event(false)?;
        self.stream.record(&*event)?;
        event.wait()
    }

    #[track_caller]
    pub fn launch(&self, executable: &Arc<dyn Executable>, words: &[u64]) -> Result<()> {
        // SAFETY: the tests pass their own allocations, and the mock catches a deliberate bad address.
        unsafe { self.stream.launch(Launch { executable, words, touches: &[], origin: origin("trial") }) }
    }

    /// Runs a kernel on device copies of the buffers that its words point to, and brings them back.
    pub fn run(&self, kernel: &Arc<Kernel>, words: &[u64], buffers: &mut [Vec<u64>]) {
        let moves: Vec<_> = buffers.iter().map(|buffer| (buffer.as_ptr() as u64, self.upload(buffer))).collect();
        let moved = |&word: &u64| moves.iter().find(|(from, _)| *from == word && word > 1 << 32).map_or(word, |m| m.1);
        self.launch(&self.gpu.compile(kernel).unwrap(), &words.iter().map(moved).collect::<Vec<_>>()).unwrap();
        for (buffer, (_, at)) in buffers.iter_mut().zip(moves) {
            let words = self.download(at, buffer.len());
            buffer.copy_from_slice(&words);
        }
    }
}

/// Takes the words: length, x, y, the coefficient's cell and its value.
pub fn axpy(ty: Dtype) -> Arc<Kernel> {
    let loads = [1, 2].map(|at| Node::Load { at, ty });
    let nodes = [Node::Scalar([0; 2]), loads[0], loads[1], Node::Apply(Arith::Fma, [0, 1, 2])].into();
    let pass = Pass { ty, len: 0, nodes, stores: vec![Store { at: 2, ty, value: 3 }], reductions: vec![] };
    Arc::new(Kernel {
        name: "axpy",
        words: 5,
        vars: 1,
        inputs: vec![Input { var: 0, cell: 3, value: 4 }],
        steps: vec![Step::Pass(pass)],
        blas: Some(Blas::Axpy { x: 1, y: 2 }),
        ..Kernel::default()
    })
}

/// A norm, or the dot product of x with itself. Takes the words: length, x, cell, mailbox and tag.
pub fn reduction(ty: Dtype, fold: Fold) -> Arc<Kernel> {
    let reductions = vec![Reduction { fold, terms: [0, 0], sink: Sink::Var(0) }];
    let pass = Pass { ty, len: 0, nodes: vec![Node::Load { at: 1, ty }], stores: vec![], reductions };
    Arc::new(Kernel {
        name: "reduction",
        words: 5,
        vars: 1,
        steps: vec![Step::Pass(pass)],
        outputs: vec![Output { var: 0, cell: 2, mailbox: Some(Mailbox { at: 3, tag: 4 }) }],
        blas: Some(if fold == Fold::Norm { Blas::Norm { x: 1 } } else { Blas::Dot { x: 1, y: 1, conjugates: true } }),
        ..Kernel::default()
    })
}

/// A user's kernel of 64 threads, whose one parameter is `double* x`.
pub fn users(body: &str) -> UserKernel {
    let source = format!("__device__ void mine(double* x) {{\n{body}\n}}").into();
    UserKernel {
        name: "mine".into(),
        source,
        parameters: vec!["double*"],
        block: [64, 1, 1],
        on_host: None,
        exact: false,
    }
}

pub fn doubles(values: &[f64]) -> Vec<u64> {
    bytemuck::pod_collect_to_vec(values)
}
