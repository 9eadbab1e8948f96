//! Each operation against plain loops.

use fastrand::Rng;

use super::{Finding, ensure, expect_entries, expect_equal, expect_near};
use crate::{
    Context, Element, IndexSet, MultiVector, Number, Result, Scalar, SparseMatrix, Vector,
    element::{Wide, is_single},
};

/// Around the edges of a wavefront, a block and a tile, and enough for many blocks.
pub(super) const LENGTHS: [usize; 6] = [0, 1, 33, 1023, 2049, 20_011];

/// Multiples of 1/8 and never zero: products are exact in either type.
pub(super) fn eighths<T: Number>(rng: &mut Rng, len: usize) -> Vec<T> {
    let mut part = || f64::from(rng.i32(1..40) * [-1, 1][rng.usize(..2)]) / 8.0;
    (0..len).map(|_| T::from_f64_parts(part(), part())).collect()
}

/// Numbers whose long sums of products are exact too.
fn summable<T: Number>(rng: &mut Rng, len: usize) -> Vec<T::Wide> {
    let mut part = || f64::from(rng.i32(-2..=2));
    if is_single::<T>() { (0..len).map(|_| Wide::compose(part(), part())).collect() } else { eighths(rng, len) }
}

fn narrowed<T: Number>(numbers: impl IntoIterator<Item = T::Wide>) -> Vec<T> {
    numbers.into_iter().map(T::narrow).collect()
}

/// A scalar that is on the device.
fn on_device<T: Element>(context: &Context, number: f64) -> Result<Scalar<T>> {
    context.vector_from(&[T::narrow(number)])?.sum()
}

pub(super) fn elementwise<T: Element>(context: &Context, _: u64) -> Result<Finding> {
    type Run<'a, T> = &'a dyn Fn(&mut Vector<T>, &Vector<T>, &Vector<T>) -> Result<()>;
    type Case<'a, T> = (&'a str, Run<'a, T>, fn(f64, f64, f64) -> f64);
    let a = T::narrow(1.5);
    let b = on_device::<T>(context, -2.0)?;
    let cases: [Case<'_, T>; 15] = [
        ("fill", &|w, _, _| w.fill(&b), |_, _, _| -2.0),
        ("copy", &|w, x, _| w.copy_from(x), |_, x, _| x),
        ("scale", &|w, _, _| w.scale(a), |w, _, _| 1.5 * w),
        ("axpy", &|w, x, _| w.axpy(a, x), |w, x, _| 1.5 * x + w),
        ("axpy by a lazy scalar", &|w, x, _| w.axpy(-(&b / T::narrow(4.0)), x), |w, x, _| 0.5 * x + w),
        ("axpby", &|w, x, _| w.axpby(a, x, &b), |w, x, _| 1.5 * x - 2.0 * w),
        ("waxpby", &|w, x, y| w.waxpby(&b, x, a, y), |_, x, y| -2.0 * x + 1.5 * y),
        ("multiply", &|w, x, y| w.multiply(x, y), |_, x, y| x * y),
        ("divide", &|w, x, y| w.divide(x, y), |_, x, y| x / y),
        ("multiply_by", &|w, x, _| w.multiply_by(x), |w, x, _| w * x),
        ("divide_by", &|w, x, _| w.divide_by(x), |w, x, _| w / x),
        ("reciprocal", &|w, _, _| w.reciprocal(), |w, _, _| 1.0 / w),
        ("sqrt", &|w, x, _| w.assign(x.expr().abs().sqrt()), |_, x, _| x.abs().sqrt()),
        (
            "expression",
            &|w, x, y| w.update(|w| x.expr().less(y).select(w.clone().min(x), (-y).max(w) * a)),
            |w, x, y| if x < y { w.min(x) } else { (-y).max(w) * 1.5 },
        ),
        (
            "conversion",
            &|w, x, _| {
                let (mut narrow, mut wide) = (x.zeros_like::<f32>()?, x.zeros_like::<f64>()?);
                narrow.copy_from(x).and(wide.copy_from(&narrow)).and(w.copy_from(&wide))
            },
            |_, x, _| x,
        ),
    ];
    let mut rng = Rng::with_seed(1);
    for len in LENGTHS {
        let [w, x, y] = [(); 3].map(|()| eighths::<T>(&mut rng, len));
        let (on_x, on_y) = (context.vector_from(&x)?, context.vector_from(&y)?);
        for (name, run, model) in cases {
            let mut on_w = context.vector_from(&w)?;
            run(&mut on_w, &on_x, &on_y)?;
            let wanted: Vec<T> = (0..len).map(|i| T::narrow(model(w[i].widen(), x[i].widen(), y[i].widen()))).collect();
            expect_entries(name, on_w.host()?, &wanted)?;
        }
    }
    // Libraries differ in the last bits of these.
    let x = context.vector_from(&[0.25, 1.0, 3.0].map(T::narrow))?;
    let mut y = x.zeros_like::<T>()?;
    y.assign(x.expr().exp() + x.expr().log() * x.expr().pow(a))?;
    let error = |(x, y): (&T, &T)| y.widen() / (x.widen().exp() + x.widen().ln() * x.widen().powf(1.5)) - 1.0;
    let are_close =
        x.host()?.iter().zip(y.host()?).map(|pair| error(pair).abs() < 16.0 * crate::element::epsilon::<T>());
    expect_entries("exp, log and pow", &Vec::from_iter(are_close.map(f64::from)), &[1.0; 3])?;
    Ok(Finding::Passed)
}

pub(super) fn reductions<T: Element<Real = T>>(context: &Context, _: u64) -> Result<Finding> {
    let mut rng = Rng::with_seed(2);
    for len in LENGTHS {
        // From entry 1, so that the addresses are not aligned.
        let [x, y] = [(); 2].map(|()| eighths::<T>(&mut rng, len + 1));
        let (whole_x, whole_y) = (context.vector_from(&x)?, context.vector_from(&y)?);
        let (on_x, on_y) = (whole_x.range(1..)?, whole_y.range(1..)?);
        let terms = |term: fn(f64, f64) -> f64| x.iter().zip(&y).skip(1).map(move |(x, y)| term(x.widen(), y.widen()));
        let dots = on_x.dots(&[on_y, on_x, on_y])?;
        let cases = [
            ("dot", on_x.dot(&on_y)?, terms(|x, y| x * y).sum()),
            ("second of several dots", dots[1].clone(), terms(|x, _| x * x).sum()),
            ("third of several dots", dots[2].clone(), terms(|x, y| x * y).sum()),
            ("sum", on_x.sum()?, terms(|x, _| x).sum()),
            ("norm_1", on_x.norm_1()?, terms(|x, _| x.abs()).sum()),
            ("norm", on_x.norm()?, terms(|x, _| x * x).sum::<f64>().sqrt()),
            ("norm_max", on_x.norm_max()?, terms(|x, _| x.abs()).fold(0.0, f64::max)),
            ("norm_weighted", on_x.norm_weighted(&on_y)?, terms(|x, y| (x * y).powi(2)).sum::<f64>().sqrt()),
            ("min", on_x.min()?, terms(|x, _| x).fold(f64::INFINITY, f64::min)),
            ("max", on_x.max()?, terms(|x, _| x).fold(f64::NEG_INFINITY, f64::max)),
        ];
        let rounding = if size_of::<T>() == 4 { 1e-5 } else { 1e-14 };
        for (name, found, wanted) in cases {
            let tolerance = rounding * wanted.abs().min(1e9);
            expect_near(&format!("{name} of {len} entries"), found.get()?.widen(), wanted, tolerance)?;
        }
    }
    Ok(Finding::Passed)
}

pub(super) fn special_values(context: &Context, _: u64) -> Result<Finding> {
    for size in [1e200, 1e-200, 1e-320] {
        let norm = context.vector_from(&[size; 4])?.norm()?.get()?;
        expect_near("a norm of extreme entries", norm, 2.0 * size, 1e-15 * size)?;
    }
    for size in [1e30_f32, 1e-30] {
        let norm = context.vector_from(&[size; 4])?.norm()?.get()?;
        expect_near("an f32 norm of extreme entries", norm.into(), (2.0 * size).into(), 1e-6 * f64::from(size))?;
    }
    for (len, place) in [(2, 0), (2, 1), (5000, 4321)] {
        let mut values = vec![0.0; len];
        values[place] = f64::NAN;
        let x = context.vector_from(&values)?;
        let results = [x.norm()?, x.norm_1()?, x.norm_max()?, x.min()?, x.max()?, x.sum()?];
        let found = results.iter().map(Scalar::get).collect::<Result<Vec<_>>>()?;
        expect_entries("reductions over a NaN", &found, &[f64::NAN; 6])?;
    }

    let x = context.vector_from(&[1.0, 2.0])?;
    let identity = SparseMatrix::from_triplets(context, 2, 2, [(0, 0, 1.0), (1, 1, 1.0)])?;
    let spoilt = || context.vector_from(&[f64::NAN, f64::INFINITY]);
    for zero in [Scalar::from(0.0), on_device(context, 0.0)?] {
        let [mut plain, mut merged, mut product, mut scaled] = [spoilt()?, spoilt()?, spoilt()?, spoilt()?];
        plain.axpby(3.0, &x, &zero)?;
        context.queue().record(|| merged.axpby(2.0, &x, &zero).and(merged.axpy(1.0, &x)))?;
        identity.multiply_add(3.0, &x, &zero, &mut product)?;
        scaled.scale(&zero).and(scaled.axpy(3.0, &x))?;
        for y in [plain, merged, product, scaled] {
            expect_entries("a zero coefficient on the output", y.host()?, &[3.0, 6.0])?;
        }
        let mut y = x.duplicate()?;
        y.axpy(&zero, &spoilt()?)?;
        expect_entries("a zero coefficient on a NaN input", y.host()?, &[f64::NAN; 2])?;
    }
    Ok(Finding::Passed)
}

pub(super) fn indexed<T: Number>(context: &Context, _: u64) -> Result<Finding> {
    let mut rng = Rng::with_seed(3);
    let upload = |numbers: &[T::Wide]| context.vector_from(&narrowed::<T>(numbers.iter().copied()));
    for (bound, len) in [(1, 0), (7, 500), (3000, 2000)] {
        let positions: Vec<usize> = (0..len).map(|_| rng.usize(..bound)).collect();
        let set = IndexSet::new(context, &positions, bound)?;
        let (mut whole, listed) = (summable::<T>(&mut rng, bound), summable::<T>(&mut rng, len));
        let (mut on_whole, on_listed) = (upload(&whole)?, upload(&listed)?);
        on_whole.scatter_add(&on_listed, &set)?;
        positions.iter().zip(&listed).for_each(|(&position, value)| whole[position] += *value);
        let mut gathered = on_listed.zeros_like()?;
        gathered.gather(&on_whole, &set)?;
        let wanted = narrowed(positions.iter().map(|&at| whole[at]));
        expect_entries("scatter_add, gather", gathered.host()?, &wanted)?;
        on_whole.scatter(&on_listed, &set)?;
        positions.iter().zip(&listed).for_each(|(&position, value)| whole[position] = *value);
        expect_entries("scatter", on_whole.host()?, &narrowed(whole))?;
    }
    for (rows, count) in [(0, 2), (5, 0), (1500, 3), (700, 70)] {
        let columns: Vec<_> = (0..count).map(|_| summable::<T>(&mut rng, rows)).collect();
        let x = summable::<T>(&mut rng, rows);
        let mut basis = MultiVector::<T>::zeros(context, rows, count)?;
        for (column, values) in basis.columns_mut()?.iter_mut().zip(&columns) {
            column.copy_from_slice(&narrowed(values.iter().copied()))?;
        }
        let mut on_x = upload(&x)?;
        let mut on_h = context.zeros::<T>(count)?;
        basis.columns(..)?.project(&on_x, &mut on_h)?;
        basis.columns(..)?.combine(T::of_real(-1.0), &on_h, T::of_real(2.0), &mut on_x)?;
        let dot =
            |column: &Vec<T::Wide>| column.iter().zip(&x).fold(T::Wide::default(), |sum, (a, b)| sum + a.conj() * *b);
        let h: Vec<_> = columns.iter().map(dot).collect();
        expect_entries("project", on_h.host()?, &narrowed(h.clone()))?;
        let combined = |i: usize| columns.iter().zip(&h).fold(x[i] * 2.0, |sum, (column, h)| sum - column[i] * *h);
        expect_entries("combine", on_x.host()?, &narrowed((0..rows).map(combined)))?;
    }
    Ok(Finding::Passed)
}

pub(super) fn products<T: Number>(context: &Context, _: u64) -> Result<Finding> {
    type Pattern = fn(&mut Rng, usize, usize) -> Vec<usize>;
    let banded: Pattern = |_, row, width| {
        [40, 17, 1, 0]
            .iter()
            .flat_map(|d| [row.wrapping_sub(*d), row + d])
            .filter(|c| *c < width && (c + row) % 19 > 0)
            .collect()
    };
    let patterns: [(&str, usize, usize, Pattern); 6] = [
        ("no entries", 40, 0, |_, _, _| Vec::new()),
        ("banded", 300, 300, banded),
        ("symmetric", 1001, 1001, banded),
        ("ragged", 333, 900, |rng, _, width| (0..rng.usize(..40)).map(|_| rng.usize(..width)).collect()),
        ("far columns", 70, 150_000, |rng, _, width| (0..rng.usize(..12)).map(|_| rng.usize(..width)).collect()),
        ("long rows", 100, 9000, |rng, row, width| {
            (0..[width, 300, 2, 2, 0][row.min(2 + row % 3)]).map(|k| (k + rng.usize(..2)) % width).collect()
        }),
    ];
    let mut rng = Rng::with_seed(4);
    for (name, rows, width, pattern) in patterns {
        let mut triplets = Vec::new();
        for row in 0..rows {
            let columns = pattern(&mut rng, row, width);
            let values = summable::<T>(&mut rng, columns.len());
            triplets.extend(columns.into_iter().zip(values).map(|(column, value)| (row, column, value)));
        }
        if name == "symmetric" {
            triplets.iter_mut().for_each(|(row, column, value)| {
                *value = Wide::compose((*row * *column % 23) as f64, ((*row + *column) % 5) as f64)
            });
        }
        let mut x = summable::<T>(&mut rng, width);
        let mut wanted = vec![T::Wide::default(); rows];
        // A NaN in one entry of x must reach only the rows that have an entry in its column.
        x.iter_mut().skip(5).take(1).for_each(|entry| *entry = T::Wide::of_real(f64::NAN));
        triplets.iter().for_each(|&(row, column, value)| wanted[row] += value * x[column]);
        let matrix = SparseMatrix::from_triplets(
            context,
            rows,
            width,
            triplets.into_iter().map(|(row, column, value)| (row, column, T::narrow(value))),
        )?;
        let on_x = context.vector_from(&narrowed::<T>(x))?;
        let mut on_y = context.zeros::<T>(rows)?;
        matrix.multiply(&on_x, &mut on_y)?;
        expect_entries(name, on_y.host()?, &narrowed(wanted.clone()))?;
        matrix.multiply_add(T::of_real(3.0), &on_x, T::of_real(-1.0), &mut on_y)?;
        expect_entries(name, on_y.host()?, &narrowed(wanted.iter().map(|y| *y * 2.0)))?;
        let refused = matrix.multiply(&on_y, &mut on_x.zeros_like()?).is_err();
        ensure(refused || rows == width, || "a wrong size was taken".into())?;
    }
    let single = SparseMatrix::from_triplets(context, 2, 2, [(0, 1, 2.0_f32), (1, 0, 3.0), (1, 0, 1.0)])?;
    let mut y = context.zeros::<f32>(2)?;
    single.multiply(&context.vector_from(&[1.0, 5.0])?, &mut y)?;
    expect_equal("an f32 product", y.to_vec()?, vec![10.0, 4.0])?;
    Ok(Finding::Passed)
}
