use ambivec::Expr;

use crate::contexts;

#[test]
fn the_argument_of_update_stands_for_no_other_vector() {
    for context in contexts() {
        let (mut y, mut z) = (context.vector_from(&[1.0]).unwrap(), context.vector_from(&[10.0]).unwrap());
        let updated = y.update(|y| {
            assert!(z.update(|z| z + y.clone()).unwrap_err().to_string().contains("another vector"));
            y + 1.0
        });
        assert_eq!((updated.unwrap(), y.host().unwrap()[0], z.host().unwrap()[0]), ((), 2.0, 10.0));
    }
}

#[test]
fn every_term_may_be_a_long_lazy_scalar() {
    for context in contexts() {
        let (x, mut y) = (context.vector_from(&[1.0]).unwrap(), context.zeros::<f64>(1).unwrap());
        let eight = (0..7).fold(x.sum().unwrap(), |sum, _| sum + 1.0);
        let sum = (0..63).fold(x.expr(), |sum: Expr<'_, f64>, _| sum + &eight);
        assert_eq!(sum.sum().unwrap().get().unwrap(), 505.0);
        y.assign(sum).unwrap();
        assert_eq!(y.host().unwrap(), [505.0]);
    }
}
