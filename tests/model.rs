//! The built-in problem is the finite-element system that it claims to be.

#[path = "../src/bin/ambivec/model.rs"]
mod model;

use std::f64::consts::PI;

#[test]
fn the_matrix_is_exactly_symmetric_and_has_no_zeros() {
    let a = model::diffusion(5).unwrap();
    for i in 0..a.rows() {
        assert!(a.row(i).all(|(j, value)| value != 0.0 && a.row(j).any(|mirror| mirror == (i, value))));
    }
    assert_eq!([0, 1].map(|n| model::diffusion(n).unwrap().nonzeros()), [0, 1]);
}

/// `u . A u` tends to the integral of `k |grad u|^2`, which splits into one integral for each axis here.
#[test]
fn the_energy_of_a_wave_converges_at_second_order() {
    let (sides, frequencies) = ([1.0, 0.9, 0.8], [7.0, 5.0, 3.0]);
    let integral = |weight: &dyn Fn(usize, f64) -> f64| -> f64 {
        let along = |axis: usize, derived: bool| -> f64 {
            let u = |t: f64| if derived { PI / sides[axis] * (PI * t).cos() } else { (PI * t).sin() };
            (0..2000)
                .map(|i| (f64::from(i) + 0.5) / 2e3)
                .map(|t| weight(axis, t) * u(t).powi(2) * sides[axis] / 2e3)
                .sum()
        };
        (0..3).map(|derived| (0..3).map(|axis| along(axis, axis == derived)).product::<f64>()).sum()
    };
    let exact = integral(&|_, _| 1.0) + 0.9 * integral(&|axis, t| (frequencies[axis] * t).sin());
    let [coarse, fine] = [11, 23].map(|n: usize| {
        let wave = |i: usize| (PI * (i + 1) as f64 / (n + 1) as f64).sin();
        let (a, u) = (model::diffusion(n).unwrap(), |i: usize| wave(i % n) * wave(i / n % n) * wave(i / n / n));
        (0..a.rows()).map(|i| u(i) * a.row(i).map(|(j, value)| value * u(j)).sum::<f64>()).sum::<f64>() / exact - 1.0
    });
    assert!(fine.abs() < 0.01 && (coarse / fine - 4.0).abs() < 0.1, "errors of {coarse} and {fine}");
}
