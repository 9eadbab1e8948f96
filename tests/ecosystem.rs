//! Views and matrices of faer, ndarray, nalgebra and sprs.

use ambivec::{Context, CsrMatrix, Result};
use faer::sparse::{SparseColMat, SparseRowMat, Triplet};

#[test]
fn each_view_is_the_host_side_and_its_writes_reach_the_device() -> Result<()> {
    for device in ["cpu", "sim:discrete", "sim:apu"] {
        let mut x = Context::open(device)?.vector_from(&[1.0, 2.0, 3.0])?;
        x.host_faer_mut()?[0] += 10.0;
        x.scale(2.0)?;
        x.host_ndarray_mut()?[1] += 100.0;
        x.scale(2.0)?;
        x.range_mut(2..)?.host_nalgebra_mut()?[0] += 1000.0;
        assert_eq!(x.sum()?.get()?, 44.0 + 208.0 + 1012.0);
        let (faer, ndarray, nalgebra) = (x.host_faer()?, x.host_ndarray()?, x.host_nalgebra()?);
        assert_eq!([faer[0], ndarray[1], nalgebra[2]], [44.0, 208.0, 1012.0]);
        assert_eq!([faer.as_ptr(), ndarray.as_ptr(), nalgebra.as_ptr()], [x.host()?.as_ptr(); 3]);
        let empty = x.range(..0)?;
        assert_eq!([empty.host_faer()?.nrows(), empty.host_ndarray()?.len(), empty.host_nalgebra()?.len()], [0; 3]);
    }
    Ok(())
}

#[test]
fn matrices_convert_from_rows_and_from_columns() -> Result<()> {
    let entries = [(0, 2, 1.0), (1, 0, 2.0), (0, 0, 3.0)];
    let expected = CsrMatrix::from_triplets(2, 3, entries)?;

    let triplets = entries.map(|(row, column, value)| Triplet::new(row as u32, column as u32, value));
    let by_columns = SparseColMat::<u32, f64>::try_new_from_triplets(2, 3, &triplets).unwrap();
    let by_rows = SparseRowMat::<u32, f64>::try_new_from_triplets(2, 3, &triplets).unwrap();
    assert_eq!(CsrMatrix::try_from(by_columns.as_ref())?, expected);
    assert_eq!(CsrMatrix::try_from(by_rows.as_ref())?, expected);

    let mut list = sprs::TriMat::new((2, 3));
    entries.into_iter().for_each(|(row, column, value)| list.add_triplet(row, column, value));
    assert_eq!(CsrMatrix::try_from(list.to_csr::<usize>().view())?, expected);
    assert_eq!(CsrMatrix::try_from(list.to_csc::<usize>().view())?, expected);
    Ok(())
}
