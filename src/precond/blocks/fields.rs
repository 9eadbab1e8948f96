//! Which unknowns belong to which field.

use std::{fmt, ops::Range, sync::Arc};

use crate::{
    Error, IndexSet, Number, Readable, Result, VectorBase,
    engine::Layout,
    host::{TryCollect, TryGrow, zeros},
    ir::Fold,
    ledger,
    site::Site,
};

/// A division of a system's unknowns into fields, such as velocities and pressures. Clones are the same division.
#[derive(Clone)]
pub struct Fields(Arc<Division>);

struct Division {
    /// The unknowns, field after field.
    order: Vec<u32>,
    /// Each field's part of `order`.
    parts: Vec<Range<usize>>,
    /// That order and its inverse, unless the unknowns have it already.
    permutations: Option<[IndexSet; 2]>,
    layout: Layout,
}

/// What can be wrong with an unknown.
const FAULTS: [&str; 4] = [
    "is past the end of its rank's vector",
    "follows a greater one in its field, whose indices must ascend",
    "is given twice",
    "is in no field",
];

impl Fields {
    /// From the indices of each field, as a range or a list, in vectors such as `like`. They ascend in each field, and
    /// every unknown is in just one. Fields that are ranges, in their order, are used in place.
    ///
    /// If `like` is distributed, this is collective. Each rank names its own entries, from zero, and may have none of a
    /// field.
    #[track_caller]
    pub fn new<T: Number>(
        like: &VectorBase<T, impl Readable>,
        fields: impl IntoIterator<Item = impl IntoIterator<Item = usize>>,
    ) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        let (len, layout) = (like.len(), like.parts().layout.clone());
        let mut order = Vec::new();
        let mut parts = Vec::new();
        let mut places = zeros::<usize>(len)?;
        let mut is_taken = zeros::<bool>(len)?;
        let mut fault = None;
        for field in fields {
            let start = order.len();
            for index in field {
                let descends = order.len() > start && order.last() > Some(&index);
                let faults = [index >= len, descends, is_taken.get(index) == Some(&true)];
                if let Some(kind) = faults.iter().position(|is_so| *is_so) {
                    fault.get_or_insert((index, kind));
                    break;
                }
                (is_taken[index], places[index]) = (true, order.len());
                order.try_push(index)?;
            }
            parts.push(start..order.len());
        }

        // All ranks name the first fault of any.
        let fault = fault.or_else(|| Some((is_taken.iter().position(|is_taken| !is_taken)?, 3)));
        let code = |(index, kind)| (like.first_index() as f64 + index as f64) * FAULTS.len() as f64 + kind as f64;
        let count = parts.len() as f64;
        let least = layout.fold_numbers(Fold::Min, &[fault.map_or(f64::INFINITY, code), count, -count])?;
        if least[1] != -least[2] {
            return Err(Error::mismatch(format!("some ranks give {} fields, and others {}", least[1], -least[2])));
        }
        if least[0].is_finite() {
            let (index, kind) = ((least[0] / FAULTS.len() as f64) as u64, least[0] % FAULTS.len() as f64);
            return Err(Error::invalid(format!("the unknown with index {index} {}", FAULTS[kind as usize])));
        }
        if parts.is_empty() || len > u32::MAX as usize {
            return Err(Error::invalid(format!("there must be a field, and at most {} unknowns on a rank", u32::MAX)));
        }

        let set = |positions| ledger::expected(|| IndexSet::new(&like.queue().context(), positions, len));
        let permutations = if order.is_sorted() { None } else { Some([set(&order)?, set(&places)?]) };
        let order = order.iter().map(|&index| index as u32).try_vec()?;
        Ok(Self(Arc::new(Division { order, parts, permutations, layout })))
    }

    /// The number of fields.
    pub fn count(&self) -> usize {
        self.0.parts.len()
    }

    /// This rank's unknowns.
    pub(super) fn len(&self) -> usize {
        self.0.order.len()
    }

    /// Where a field lies, once the unknowns are sorted by field.
    pub(super) fn part(&self, field: usize) -> Range<usize> {
        self.0.parts[field].clone()
    }

    pub(super) fn indices(&self, field: usize) -> &[u32] {
        &self.0.order[self.part(field)]
    }

    /// Gathering by the first sorts a vector by field, and by the second undoes that.
    pub(super) fn permutations(&self) -> Option<&[IndexSet; 2]> {
        self.0.permutations.as_ref()
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    pub(super) fn expect_field(&self, field: usize) -> Result<()> {
        let count = self.count();
        let absent = || Error::invalid(format!("there is no field {field} among {count}; they count from 0"));
        (field < count).then_some(()).ok_or_else(absent)
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fields").field(&self.0.parts.iter().map(Range::len).collect::<Vec<_>>()).finish()
    }
}
