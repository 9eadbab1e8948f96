//! Seeded random programs on 4 threads, which share 4 queues on each of 2 devices, against plain `Vec`s.
//!
//! Each vector is cut in two, and each half has a lock and a model. The locks order only the calls: what the
//! calls queue is ordered by the library or not at all. `AMBIVEC_TEST_SCHEDULES` sets the number of programs.

use std::{sync::RwLock, thread};

use ambivec::{
    Context, HostBuffer, Placement, Queue, Result, Transfer, Vector, VectorMut, VectorRef,
    kernel::{Kernel, Read, ReadWrite},
};
use fastrand::Rng;

use crate::{block_on, named_devices};

const AT_ONCE: usize = 8;
const THREADS: u64 = 4;
const QUEUES: i32 = 4;
const STEPS: usize = 16;
const HALF: usize = 48;

type Reverse = (Read<f64>, ReadWrite<f64>, usize);

pub struct Device {
    context: Context,
    queues: Vec<Queue>,
    reverse: Kernel<Reverse>,
}

impl Device {
    pub fn open(name: &str, placement: Option<Placement>) -> Result<Self> {
        let source = "__device__ void reverse(const double* x, double* y, unsigned long long n) {
            if (threadIdx.x < n) y[threadIdx.x] -= x[n - 1 - threadIdx.x];
        }";
        let builder = Context::builder().device(name);
        let context = placement.into_iter().fold(builder, |builder, forced| builder.placement(forced)).open()?;
        let queues = (0..QUEUES).map(|level| context.new_queue_with_priority(level - 1)).collect::<Result<_>>()?;
        let reverse = Kernel::<Reverse>::builder("reverse", source)
            .block([64, 1, 1])
            .on_host(|(x, y, _)| y.iter_mut().zip(x.iter().rev()).for_each(|(y, x)| *y -= x))
            .compile(&context)?;
        Ok(Self { context, queues, reverse })
    }
}

/// Half of a vector, and what it should hold.
type Slot<'a> = RwLock<(VectorMut<'a, f64>, Vec<f64>)>;
/// Ends a transfer, and checks what it brought.
type Later = Box<dyn FnOnce() -> Result<()>>;

struct Worker<'a> {
    rng: Rng,
    later: Vec<Later>,
    label: &'a str,
}

impl Worker<'_> {
    fn values(&mut self, len: usize) -> Vec<f64> {
        (0..len).map(|_| f64::from(self.rng.i8(..))).collect()
    }

    /// Drops the transfer, or ends it later in one of three ways.
    fn settle<B: HostBuffer<f64> + 'static>(&mut self, transfer: Transfer<B>, wanted: &[f64]) {
        let (way, wanted, label) = (self.rng.u8(..8), wanted.to_vec(), self.label.to_owned());
        if way < 2 {
            return;
        }
        self.later.push(Box::new(move || {
            while way == 2 && !transfer.is_done()? {
                thread::yield_now();
            }
            let buffer = if way == 3 { block_on(transfer) } else { transfer.wait() }?;
            assert_eq!(*buffer, wanted, "a transfer's buffer in {label}");
            Ok(())
        }));
    }

    fn read(&mut self, device: &Device, x: VectorRef<'_, f64>, model: &[f64]) -> Result<()> {
        let label = self.label;
        match self.rng.u8(..8) {
            0 => assert_eq!(x.host()?, model, "a host view in {label}"),
            1 => assert_eq!(x.to_vec()?, model, "a copy in {label}"),
            2 => assert_eq!(x.max()?.get()?, model.iter().copied().fold(f64::NEG_INFINITY, f64::max), "in {label}"),
            3 => self.settle(x.download(vec![f64::NAN; x.len()])?, model),
            4 => self.settle(x.download(device.context.pinned(x.len())?)?, model),
            5 => drop(x.prefetch_host()?),
            6 => drop(x.prefetch_device()?),
            _ => self.later.pop().map_or(Ok(()), |later| later())?,
        }
        Ok(())
    }

    fn write(&mut self, device: &Device, mut y: VectorMut<'_, f64>, model: &mut [f64]) -> Result<()> {
        let values = self.values(y.len());
        match self.rng.u8(..6) {
            0 => y.host_write()?.copy_from_slice(&values),
            1 => y.copy_from_slice(&values)?,
            2 => self.settle(y.upload(values.clone())?, &values),
            3 => {
                let mut pinned = device.context.pinned(y.len())?;
                pinned.copy_from_slice(&values);
                self.settle(y.upload(pinned)?, &values);
            }
            4 => {
                y.host_mut()?.iter_mut().chain(model).for_each(|y| *y += 1.0);
                return Ok(());
            }
            _ => {
                model.fill(7.0);
                return y.fill(7.0);
            }
        }
        model.copy_from_slice(&values);
        Ok(())
    }

    /// Each sum rounds once, so the model's result is the only right one.
    fn combine(
        &mut self,
        device: &Device,
        (mut y, model): (VectorMut<'_, f64>, &mut [f64]),
        (x, source): (VectorRef<'_, f64>, &[f64]),
    ) -> Result<()> {
        let (queue, len, mut source) = (y.queue().clone(), y.len(), source.to_vec());
        match self.rng.u8(..4) {
            0 => y.axpy(-1.0, &x)?,
            // The temporary's memory goes back to the pool while two queues still use it.
            1 => y.axpy(-1.0, &x.duplicate()?)?,
            2 => queue.record(|| y.axpy(-1.0, &x.duplicate()?))?,
            _ => {
                source.reverse();
                // SAFETY: both views have `len` entries, which is less than a block.
                unsafe { device.reverse.launch(&queue, device.reverse.grid_for(len), (x, y, len))? };
            }
        }
        model.iter_mut().zip(source).for_each(|(y, x)| *y -= x);
        Ok(())
    }

    fn step(&mut self, devices: [&Device; 2], slots: &[Slot<'_>]) -> Result<()> {
        let (to, len) = (self.rng.usize(..slots.len()), [HALF, HALF, 32, 16][self.rng.usize(..4)]);
        let from = (to + self.rng.usize(1..slots.len())) % slots.len();
        let [(device, queue, range), (other, other_queue, other_range)] = [to, from].map(|slot| {
            let (device, start) = (devices[slot * 2 / slots.len()], 16 * self.rng.usize(..=(HALF - len) / 16));
            (device, &device.queues[self.rng.usize(..device.queues.len())], start..start + len)
        });
        // Locks are taken in the order of their slots.
        let early = (from < to).then(|| slots[from].read().unwrap());
        let (mut target, source) = (slots[to].write().unwrap(), early.unwrap_or_else(|| slots[from].read().unwrap()));
        let (x, x_model) = (source.0.on(other_queue).into_range(other_range.clone())?, &source.1[other_range]);
        let kind = self.rng.u8(..10);
        if kind < 3 {
            drop(target);
            return self.read(other, x, x_model);
        }
        let (y, model) = &mut *target;
        let (mut y, model) = (y.on_mut(queue).into_range(range.clone())?, &mut model[range]);
        match kind {
            3..5 => self.write(device, y, model),
            5..9 if std::ptr::eq(device, other) => self.combine(device, (y, model), (x, x_model)),
            _ => {
                model.copy_from_slice(x_model);
                let transfer = y.transfer_from(&x)?;
                if self.rng.u8(..4) == 0 {
                    self.later.push(Box::new(|| transfer.wait()));
                }
                Ok(())
            }
        }
    }
}

pub fn run(devices: [&Device; 2], seed: u64) {
    let label = &format!("program {seed} on {:?} and {:?}", devices[0].context, devices[1].context);
    let program = || -> Result<()> {
        let mut vectors: Vec<Vector<f64>> = Vec::new();
        for Device { context, .. } in devices {
            vectors.push(context.zeros(2 * HALF)?);
            vectors.push(if seed.is_multiple_of(3) {
                context.adopt(vec![0.0; 2 * HALF])
            } else {
                context.zeros(2 * HALF)
            }?);
        }
        let mut slots: Vec<Slot<'_>> = Vec::new();
        for vector in &mut vectors {
            slots.extend(<[_; 2]>::from(vector.split_at_mut(HALF)?).map(|half| RwLock::new((half, vec![0.0; HALF]))));
        }
        let work = |thread| {
            let mut worker = Worker { rng: Rng::with_seed(seed * THREADS + thread), later: Vec::new(), label };
            for _ in 0..STEPS {
                worker.step(devices, &slots)?;
                // Without this, a short program is over before the next thread starts.
                if worker.rng.u8(..4) == 0 {
                    thread::yield_now();
                }
            }
            worker.later.into_iter().try_for_each(|later| later())
        };
        thread::scope(|scope| {
            let others: Vec<_> = (1..THREADS).map(|thread| scope.spawn(move || work(thread))).collect();
            others.into_iter().fold(work(0), |all, other| all.and(other.join().unwrap()))
        })?;
        for (half, model) in slots.into_iter().map(|slot| slot.into_inner().unwrap()) {
            assert_eq!(half.host()?, model, "the end of {label}");
        }
        // A simulated device keeps a race that no call has reported yet.
        drop(vectors);
        devices.iter().try_for_each(|device| device.context.synchronize_device())
    };
    program().unwrap_or_else(|error| panic!("{label}: {error}"));
}

#[test]
fn random_programs_have_no_race_and_give_the_models_result() -> Result<()> {
    let count: u64 = std::env::var("AMBIVEC_TEST_SCHEDULES").map_or(400, |count| count.parse().unwrap());
    let Some(names) = named_devices() else {
        let kinds = [("discrete", None), ("apu", None), ("discrete", None), ("discrete", Some(Placement::Aliased))];
        let simulate = |seed: u64| {
            let [a, b] = [seed % 4, seed / 4 % 4].map(|kind| kinds[kind as usize]);
            let [a, b] = [a, b].map(|(model, placement)| Device::open(&format!("sim:{model}:{seed}"), placement));
            run([&a?, &b?], seed);
            Ok(())
        };
        // A program mostly waits for its own threads, so several run at once.
        return thread::scope(|scope| {
            let share = |first| scope.spawn(move || (first..count).step_by(AT_ONCE).try_for_each(simulate));
            let shares: Vec<_> = (0..AT_ONCE as u64).map(share).collect();
            shares.into_iter().try_for_each(|share| share.join().unwrap())
        });
    };
    // A second context on one GPU is its peer. The others go by way of the host.
    for name in names {
        let first = Device::open(&name, None)?;
        let partners = [(&*name, None), (&name, Some(Placement::Aliased)), ("sim:discrete:1", None), ("cpu", None)];
        for (index, (partner, placement)) in partners.into_iter().enumerate() {
            let second = Device::open(partner, placement)?;
            (index as u64..count).step_by(partners.len()).for_each(|seed| run([&first, &second], seed));
        }
    }
    Ok(())
}
