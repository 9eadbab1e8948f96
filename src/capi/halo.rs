//! MPI
//!
//! These calls need a library installed with --mpi, and otherwise return AMBIVEC_UNAVAILABLE. A communicator is
//! passed as its MPI_Fint, from MPI_Comm_c2f. The library works on duplicates of it, and neither starts nor ends MPI.
//! After MPI_Finalize a collective call is an error, and destroying is quiet. All ranks make the collective calls,
//! reductions and solves included, in the same order.

#![cfg_attr(not(feature = "mpi"), allow(unused))]

use std::ffi::c_void;

use super::{
    argument::{In, Mut, Slot, Text, size},
    context::{Body, CContext, CQueue, builder, run},
    indices::{Combine, Numbering},
    matrix::{Layout, Rows, places},
    operator::{COperator, Typed},
    options::{COptions, Settings},
    status::{Status, as_error, call},
    stored::Stored,
    vector::{CVector, Type, element_type},
};
use crate::{Number, Result, handle::VectorHandle, site::Origin};
#[cfg(feature = "mpi")]
use {
    super::exchange::combination,
    crate::dist::{self, Comm, DistAssembly, DistCsr, DistDeviceCsr, DistMatrix, IndexMap, Ranks, Route},
};

/// Who owns which entries, and which of other ranks' entries each rank keeps copies of, as its ghosts.
pub struct CMap {
    #[cfg(feature = "mpi")]
    pub(super) map: IndexMap,
}

/// Selects, on this thread, the GPU that ambivec_context_create_mpi will take with these arguments. Call it before
/// MPI_Init: Open MPI turns its transport between a node's GPUs off if none is selected then. A device that cannot be
/// opened is left for ambivec_context_create_mpi to report, on all ranks.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_select_device(device: Text, options: In<COptions>) -> Status {
    call(|| with_mpi!(builder(&device, &options).map(|builder| dist::select_device(&builder))))
}

/// Collective. As ambivec_context_create, except that the ranks of a node take its GPUs in turn and share its
/// cores, unless `device` names a number or the options name the threads.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_context_create_mpi(
    communicator: i32,
    device: Text,
    options: In<COptions>,
    context: Slot<CContext>,
) -> Status {
    call(|| {
        context.create_together(|place| {
            with_mpi!({
                // SAFETY: the header asks for a communicator's handle.
                let comm = unsafe { Comm::from_fortran(communicator)? };
                let builder = as_error(place.and_then(|()| builder(&device, &options)));
                Ok(CContext::new(Ranks::open_on(comm, builder)?.context().clone()))
            })
        })
    })
}

/// Collective, and fails on all ranks or on none. Rank 0 owns the first `owned` entries, rank 1 the next, and so on.
/// This rank's ghosts are the global entries `ghosts`, which have the type `index` and count from `base`, 0 or 1.
///
/// Options: block_size, by which `owned` and `ghosts` count blocks of entries; route (in-place, staged, device, nccl).
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_map_create(
    queue: In<CQueue>,
    communicator: i32,
    owned: i64,
    index: Type,
    base: i32,
    ghost_count: i64,
    ghosts: *const c_void,
    options: In<COptions>,
    map: Slot<CMap>,
) -> Status {
    call(|| {
        map.create_together(|place| {
            with_mpi!({
                // SAFETY: the header asks for a communicator's handle.
                let comm = unsafe { Comm::from_fortran(communicator)? };
                let ranks = Ranks::join(comm, as_error(place.and(queue.get("queue"))).map(|queue| queue.0.context()))?;
                let checked = Settings::read(&options, |settings| {
                    let route = settings.value::<Route>("route")?;
                    let routed = route.map_or(Ok(ranks.clone()), |route| ranks.with_route(route))?;
                    let count = size(ghost_count, "ghost_count")?;
                    // SAFETY: the header asks for `ghost_count` ghosts.
                    let ghosts = unsafe { Numbering(index, base).read(ghosts, count, "ghosts")? };
                    Ok((routed, size(owned, "owned")?, ghosts, settings.value("block_size")?.unwrap_or(1)))
                });
                let (ranks, owned, ghosts, block_size) = ranks.agree(as_error(checked))?;
                Ok(CMap { map: IndexMap::with_block_size(&ranks, owned, &ghosts, block_size)? })
            })
        })
    })
}

/// Makes a handle to the first entries of `local`, as many as this rank owns, whose reductions span all ranks. A
/// solver takes it as it is. `local` may go on with the ghosts, and ambivec_vector_part gives those.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_map_owned(map: In<CMap>, local: In<CVector>, owned: Slot<CVector>) -> Status {
    call(|| {
        owned.create(|| {
            with_mpi!({
                let map = &map.get("map")?.map;
                let local = local.get("local")?;
                map.ranks().context().queue().device().expect_same(local.queue.device(), Origin::here("the map"))?;
                Ok(VectorHandle { layout: map.layout().clone(), ..local.part(0, map.owned_len())? }.into())
            })
        })
    })
}

/// Collective. Sets the ghosts from their owners' entries. The host waits for the packing alone.
///
/// If `interior` is not null it is called meanwhile, to queue work that needs no ghost. It may read `owned`.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_map_forward(
    map: In<CMap>,
    owned: In<CVector>,
    ghosts: Mut<CVector>,
    interior: Body,
    data: *mut c_void,
) -> Status {
    call(|| {
        with_mpi!({
            // A clone, since `interior` could destroy the handle.
            let map = map.get("map")?.map.clone();
            let owned = owned.get("owned")?;
            let mut ghosts = ghosts.get("ghosts")?.write("ghosts")?;
            let owned = ghosts.0.vector.operand(owned, "owned")?;
            Ok(typed!(owned.vector.dtype, T => match interior {
                Some(_) => map.forward_while(&owned.view::<T>(), &mut ghosts.view(), run(interior, data)?),
                None => map.forward(&owned.view::<T>(), &mut ghosts.view()),
            })?)
        })
    })
}

/// Collective. Combines the ghosts into their owners' entries, and leaves them as they are.
///
/// If `interior` is not null it is called meanwhile. It may change `owned`, and the ghosts are combined into that.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_map_reverse(
    map: In<CMap>,
    ghosts: In<CVector>,
    owned: Mut<CVector>,
    combine: Combine,
    interior: Body,
    data: *mut c_void,
) -> Status {
    call(|| {
        let (map, ghosts, owned) = (map.get("map")?, ghosts.get("ghosts")?, owned.get("owned")?);
        with_mpi!({
            let how = combination(combine)?;
            let map = map.map.clone();
            let mut owned = owned.write("owned")?;
            let ghosts = owned.0.vector.operand(ghosts, "ghosts")?;
            let loan = owned.0.reborrow();
            let interior = interior.map(|_| run(interior, data)).transpose()?;
            let work = || interior.map_or(Ok(()), |interior| loan.during(interior));
            Ok(typed!(ghosts.vector.dtype, T => {
                map.reverse_while(&ghosts.view::<T>(), &mut owned.view(), how, |_lent| work())
            })?)
        })
    })
}

/// Collective.
#[cfg(feature = "mpi")]
fn distribute<T: Number>(ranks: &Ranks, rows: &Rows<'_, T, u64>, layout: Layout) -> Result<Stored<T>> {
    let Layout { is_compressed, is_refillable, block_size } = layout;
    let all = ranks.comm().all_gather([
        usize::from(is_compressed),
        is_refillable.into(),
        block_size,
        rows.ascends().into(),
    ])?;
    if let Some(rank) = all.iter().position(|other| other[..3] != all[0][..3]) {
        return Err(crate::Error::mismatch(format!("ranks 0 and {rank} give the matrix different options")));
    }
    let is_unsorted = all.iter().any(|[.., ascends]| *ascends == 0);
    let count = rows.starts.len() - 1;
    if is_refillable && (is_unsorted || !is_compressed) {
        let first: usize = ranks.comm().all_gather(count)?[..ranks.rank()].iter().sum();
        let places = ranks.agree(rows.places(|row| (first + row) as u64))?;
        let mut assembly = DistAssembly::new(ranks, count, count, &places)?;
        assembly.refill(&ranks.agree(ranks.context().vector_from(rows.values))?)?;
        return Ok(Stored::DistAssembled(assembly));
    }
    let csr = DistCsr::new(ranks, &rows.starts, &rows.columns, rows.values)?;
    if !is_compressed {
        return DistMatrix::new(&csr).map(Stored::DistSliced);
    }
    let plain = DistDeviceCsr::new(&csr)?;
    let matrix = if block_size == 1 { plain } else { plain.with_block_size(block_size)? };
    Ok(Stored::DistCompressed(matrix))
}

/// Collective. As ambivec_matrix_create, for a square matrix with a row for each entry that the map gives this rank,
/// and with global column indices. It applies to owned entries, and finds and exchanges its own ghosts.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_matrix_create_mpi(
    map: In<CMap>,
    element: Type,
    index: Type,
    base: i32,
    row_starts: *const c_void,
    column_indices: *const c_void,
    values: *const c_void,
    options: In<COptions>,
    matrix: Slot<COperator>,
) -> Status {
    call(|| {
        matrix.create_together(|place| {
            let map = map.get("map")?;
            let arrays = [row_starts, column_indices, values];
            with_mpi!({
                let ranks = map.map.ranks();
                let checked = Settings::read(&options, |settings| {
                    Ok((place.and(element_type(element))?, Layout::read(settings)?))
                });
                let (dtype, layout) = ranks.agree(as_error(checked))?;
                typed!(dtype, T => {
                    // SAFETY: the header asks for arrays of these lengths.
                    let rows = unsafe { Rows::<T, u64>::read(Numbering(index, base), map.map.owned_len(), arrays) };
                    let rows = ranks.agree(as_error(rows))?;
                    let given = layout.is_refillable.then_some(rows.values.len());
                    Ok(Typed::matrix(distribute(ranks, &rows, layout)?, given).erase())
                })
            })
        })
    })
}

/// Collective. As ambivec_matrix_create_triplets, for a square matrix with the map's rows, and with global indices.
/// A triplet may lie in any rank's row.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_matrix_create_triplets_mpi(
    map: In<CMap>,
    element: Type,
    index: Type,
    base: i32,
    count: i64,
    row_indices: *const c_void,
    column_indices: *const c_void,
    matrix: Slot<COperator>,
) -> Status {
    call(|| {
        matrix.create_together(|place| {
            let map = map.get("map")?;
            with_mpi!({
                let (ranks, rows) = (map.map.ranks(), map.map.owned_len());
                // SAFETY: the header asks for `count` of each.
                let places = unsafe { places(Numbering(index, base), count, [row_indices, column_indices]) };
                let checked = place.and_then(|()| Ok((element_type(element)?, places?)));
                let (dtype, places) = ranks.agree(as_error(checked))?;
                typed!(dtype, T => {
                    let assembly = DistAssembly::<T>::new(ranks, rows, rows, &places)?;
                    Ok(Typed::matrix(Stored::DistAssembled(assembly), Some(places.len())).erase())
                })
            })
        })
    })
}

/// Frees the handle. The distribution lives on in its vectors and matrices.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_map_destroy(map: Slot<CMap>) -> Status {
    call(|| map.destroy())
}
