//! Times rivals in turns, so that a drift in the machine's speed falls on all of them alike.

use std::time::Instant;

use ambivec::Result;

const SAMPLES: usize = 7;

/// Does its work, waits for it, and says how many operations or iterations that was.
pub type Contender<'a> = Box<dyn FnMut() -> Result<u64> + 'a>;

/// The median microseconds for each operation of each contender, after one run to warm up.
pub fn race(contenders: &mut [Contender<'_>]) -> Result<Vec<f64>> {
    let mut samples: Vec<Vec<f64>> = vec![Vec::new(); contenders.len()];
    for _ in 0..=SAMPLES {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            let start = Instant::now();
            let operations = contender()?;
            samples.push(start.elapsed().as_secs_f64() * 1e6 / operations.max(1) as f64);
        }
    }
    let median = |mut samples: Vec<f64>| {
        samples[1..].sort_by(f64::total_cmp);
        samples[1 + SAMPLES / 2]
    };
    Ok(samples.into_iter().map(median).collect())
}
