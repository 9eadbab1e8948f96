//! Users' kernels.

use ambivec::{
    Context, ErrorKind, IndexSet, Result,
    kernel::{Grid, Indices, Kernel, Read, ReadWrite, Write},
};

use crate::contexts;

type Pick = (Read<f64>, Indices, ReadWrite<f64>, f64, usize);

/// `y[k] += a * x[at[k]]`.
fn pick(context: &Context) -> Result<Kernel<Pick>> {
    let source =
        "__device__ void pick(const double* x, const unsigned* at, double* y, double a, unsigned long long n) {
        unsigned long long k = blockIdx.x * blockDim.x + threadIdx.x;
        if (k < n) y[k] += a * x[at[k]];
    }";
    Kernel::<Pick>::builder("pick", source)
        .block([64, 1, 1])
        .on_host(|(x, at, y, a, n)| (0..n).for_each(|k| y[k] += a * x[at[k] as usize]))
        .compile(context)
}

#[test]
fn launches_are_ordered_across_queues_and_recorded() -> Result<()> {
    for context in contexts() {
        let (kernel, side) = (pick(&context)?, context.new_queue()?);
        let at = IndexSet::new(&context, &[2, 0], 3)?;
        for recorded in [false, true] {
            let (mut x, mut y) = (context.vector_from(&[1.0, 2.0, 3.0])?, context.zeros::<f64>(3)?);
            let mut steps = || {
                x.scale(10.0)?;
                // SAFETY: both positions lie in x, and the view of y has two entries.
                unsafe { kernel.launch(&side, kernel.grid_for(2), (x.view(), &at, y.range_mut(1..)?, 0.5, 2))? };
                x.fill(1.0)?;
                y.axpy(1.0, &x)
            };
            if recorded { context.queue().record(steps) } else { steps() }?;
            assert_eq!(y.host()?, [1.0, 16.0, 6.0], "{context:?}, recorded: {recorded}");
        }
        assert!(context.queue().last_plan().is_some_and(|plan| plan.to_string().contains("pick")));
    }
    Ok(())
}

#[test]
fn numbers_of_each_type_and_shared_memory_arrive() -> Result<()> {
    let source = "__device__ void numbers(float* out, float a, double b, int c, unsigned d, long long e,
                                          unsigned long long f, const float* empty) {
        extern __shared__ float staged[];
        staged[0] = a; staged[1] = b; staged[2] = c; staged[3] = d; staged[4] = e; staged[5] = f;
        staged[6] = empty ? 1 : 0;
        for (int k = 0; k < 7; k++) out[k] = staged[k];
    }";
    for context in contexts() {
        let kernel = Kernel::<(Write<f32>, (f32, f64), i32, u32, i64, u64, Read<f32>)>::builder("numbers", source)
            .block([1, 1, 1])
            .on_host(|(out, (a, b), c, d, e, f, empty)| {
                out.copy_from_slice(&[a, b as f32, c as f32, d as f32, e as f32, f as f32, empty.len() as f32]);
            })
            .compile(&context)?;
        let (mut out, empty) = (context.zeros(7)?, context.zeros(0)?);
        let arguments = (out.view_mut(), (0.5, -1.5), -2, 1 << 31, -1 << 40, 1 << 63, empty.view());
        // SAFETY: the kernel sets all seven entries, by way of 28 bytes of shared memory.
        unsafe { kernel.launch(context.queue(), Grid::new([1; 3]).shared_bytes(28), arguments)? };
        assert_eq!(out.host()?, [0.5, -1.5, -2.0, 2f32.powi(31), -2f32.powi(40), 2f32.powi(63), 0.0]);
    }
    Ok(())
}

#[test]
fn bad_kernels_and_arguments_are_refused() -> Result<()> {
    for context in contexts() {
        let builder = |name| Kernel::<(u32,)>::builder(name, "this is not C++");
        for name in ["", "1st", "f(); g", "naïve"] {
            assert!(builder(name).compile(&context).unwrap_err().to_string().contains("identifier"));
        }
        for block in [[0, 1, 1], [33, 32, 1], [u32::MAX; 3]] {
            assert!(builder("f").block(block).compile(&context).unwrap_err().to_string().contains("1024"));
        }
        assert_eq!(builder("f").compile(&context).unwrap_err().kind(), ErrorKind::Compile);

        let (kernel, at) = (pick(&context)?, IndexSet::new(&context, &[0], 1)?);
        let (stranger, mut y) = (Context::open("cpu")?.zeros(1)?, context.zeros(1)?);
        // SAFETY: the position lies in both vectors.
        let mixed =
            unsafe { kernel.launch(context.queue(), kernel.grid_for(1), (stranger.view(), &at, y.view_mut(), 1.0, 1)) };
        assert_eq!(mixed.unwrap_err().kind(), ErrorKind::Mismatch);
    }
    Ok(())
}
