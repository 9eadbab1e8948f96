//! Distributed vectors, matrices and solves. Each test starts itself again under `mpirun`.

mod algebra;
mod blocks;
mod columns;
mod command;
mod complex;
mod exchange;
mod failure;
#[path = "../common/grids.rs"]
mod grids;
mod ilu;
mod launch;
mod multigrid;
mod partition;
mod replay;
mod selftest;
mod solve;
mod sums;

const COUNTS: &[usize] = &[1, 2, 3, 4, 7];

/// One launch for each count, since starting MPI takes longer than most checks.
#[test]
fn any_number_of_ranks_gives_the_serial_result() {
    let Some(_universe) = launch::on(COUNTS, "any_number_of_ranks_gives_the_serial_result") else { return };
    for ranks in launch::every_route() {
        exchange::random_maps_match_a_model(&ranks);
        exchange::a_loop_with_a_periodic_halo_matches_a_model(&ranks);
        solve::products_match(&ranks);
        solve::banded_products_match(&ranks);
    }
    for device in launch::devices() {
        let (plain, reproducible) = (launch::open(&device, false), launch::open(&device, true));
        sums::span_all_ranks(&plain);
        sums::of_a_field_span_all_ranks(&plain);
        sums::span_all_ranks(&reproducible);
        solve::every_method_converges(&plain);
        solve::more_ranks_than_rows(&plain);
        solve::reproducible_bits_are_serial(&reproducible);
        replay::a_cycle_gives_the_bits_of_its_steps(&reproducible);
        if let Some((plain, reproducible)) = launch::over_nccl(&plain).zip(launch::over_nccl(&reproducible)) {
            [&plain, &reproducible].into_iter().for_each(sums::span_all_ranks);
            solve::every_method_converges(&plain);
            solve::gmres_over_nccl_waits_only_for_batches(&plain);
            solve::more_ranks_than_rows(&plain);
            solve::reproducible_bits_are_serial(&reproducible);
            replay::a_cycle_gives_the_bits_of_its_steps(&reproducible);
        }
    }
}

#[test]
fn a_multigrid_solve_is_replayed_on_every_transport() {
    let Some(_universe) = launch::on(&[3], "a_multigrid_solve_is_replayed_on_every_transport") else { return };
    let expected = replay::multigrid_is_replayed(&launch::open("cpu", true));
    for ranks in launch::devices().iter().filter(|device| *device != "cpu").map(|device| launch::open(device, true)) {
        for ranks in launch::over_nccl(&ranks).iter().chain([&ranks]) {
            assert!(replay::multigrid_is_replayed(ranks) == expected, "{ranks:?} {:?}", ranks.routes());
        }
    }
}

#[test]
fn two_ranks_wait_for_just_what_they_need() {
    let Some(universe) = launch::on(&[2], "two_ranks_wait_for_just_what_they_need") else { return };
    for ranks in launch::every_route() {
        exchange::a_send_waits_for_its_data_alone(&ranks);
        exchange::a_receive_waits_for_older_readers(&ranks);
        exchange::messages_keep_apart(&ranks, &universe.world());
        exchange::views_are_refused_in_flight(&ranks);
        exchange::own_calls_take_views(&ranks, &universe.world());
        exchange::a_stopped_loop_leaves_ghosts_alone(&ranks);
        sums::a_stopped_loop_projects_nothing(&ranks);
        sums::one_rank_may_read_alone(&ranks);
        solve::cg_waits_as_seldom_as_it_can(&ranks);
        replay::a_stop_spares_the_later_messages(&ranks);
        replay::a_body_may_call_mpi_itself(&ranks, &universe.world());
        replay::ranks_that_stop_apart_get_an_error(&ranks);
    }
    exchange::a_long_message_arrives_whole(&launch::open("cpu", false));
    sums::a_fortran_handle_names_the_same_ranks(&universe.world());
    // Each rank on another kind of device.
    let devices = launch::devices();
    let rank = launch::open("cpu", false).rank();
    let mixed = |reproducible| launch::open(if rank == 0 { "cpu" } else { &devices[devices.len() - 1] }, reproducible);
    solve::every_method_converges(&mixed(false));
    solve::reproducible_bits_are_serial(&mixed(true));
    replay::a_cycle_gives_the_bits_of_its_steps(&mixed(true));
}
