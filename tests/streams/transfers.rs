//! Uploads, downloads and copies between contexts.

use ambivec::{
    Context, ErrorKind, Placement, Result,
    ledger::{self, Activity},
};

use crate::{
    accelerators, block_on, contexts,
    harness::{Mock, on_mock},
    programs,
};

/// Several chunks of staging, and a short last one.
const LONG: usize = (9 << 20) / 8 + 3;
/// More chunks than staging holds at once, and a short last one.
const LONGEST: usize = (41 << 20) / 8 + 3;

fn ramp(len: usize) -> Vec<f64> {
    (0..len).map(|index| index as f64).collect()
}

#[test]
fn a_round_trip_is_queued_whole_without_a_wait() -> Result<()> {
    for (context, len) in contexts().flat_map(|context| [0, 1, LONG, LONGEST].map(|len| (context.clone(), len))) {
        let (mut x, pinned, values) = (context.zeros::<f64>(len)?, context.pinned(len)?, ramp(len));
        let (place, before) = (values.as_ptr(), context.ledger());
        let (up, down, pinned_down) = ledger::strict(|| -> Result<_> {
            let up = x.upload(values)?;
            x.range_mut(..len.min(1))?.fill(-1.0)?;
            let downs = (x.download(vec![0.0; len])?, x.download(pinned)?);
            x.range_mut(len.saturating_sub(1)..)?.fill(-2.0)?;
            Ok((up, downs.0, downs.1))
        })?;
        let totals = context.ledger().since(&before).totals();
        let bytes = if context.placement() == Placement::HostOnly { 0 } else { 8 * len as u64 };
        assert_eq!((totals.host_waits, totals.bytes_to_device, totals.bytes_to_host), (0, bytes, 2 * bytes));

        let (down, pinned_down, mut wanted) = (block_on(down)?, pinned_down.wait()?, up.wait()?);
        assert_eq!(wanted.as_ptr(), place);
        wanted.iter_mut().take(1).for_each(|first| *first = -1.0);
        assert!(down == wanted && *pinned_down == wanted, "{len} entries");
    }
    Ok(())
}

#[test]
fn a_copy_longer_than_all_staging_chunks_arrives_whole() -> Result<()> {
    let values = ramp(LONGEST);
    for context in accelerators() {
        let mut x = context.vector_from(&values)?;
        assert!(x.download(vec![0.0; values.len()])?.wait()? == values);
        let reversed = x.upload(values.iter().rev().copied().collect::<Vec<_>>())?.wait()?;
        assert!(x.to_vec()? == reversed);
    }
    Ok(())
}

#[test]
fn a_dropped_or_forgotten_handle_keeps_its_source_until_it_is_read() -> Result<()> {
    for context in contexts() {
        for forget in [false, true] {
            let (mut x, mut y, mut pinned) = (context.zeros(99)?, context.zeros(99)?, context.pinned::<f64>(99)?);
            pinned.fill(2.0);
            let handles = (x.upload(vec![1.0; 99])?, y.upload(pinned)?);
            if forget {
                std::mem::forget(handles)
            } else {
                drop(handles)
            }
            // These would take over both buffers, had they been freed.
            let (mut next, _filler) = (context.pinned::<f64>(99)?, std::hint::black_box(vec![f64::NAN; 99]));
            assert!(next.iter().all(|entry| *entry == 0.0));
            next.fill(f64::NAN);
            assert_eq!(x.dot(&y)?.get()?, 198.0);
        }
    }
    Ok(())
}

#[test]
fn a_finished_prefetch_spares_the_view_its_wait_even_for_pageable_memory() -> Result<()> {
    for context in accelerators() {
        for mut x in [context.adopt(vec![0.0; 1000])?, context.zeros(1000)?] {
            x.host_mut()?.fill(2.0);
            let before = context.ledger();
            x.prefetch_device()?;
            x.scale(3.0)?;
            let prefetch = x.prefetch_host()?;
            assert_eq!(context.ledger().since(&before).totals().host_waits, 0);
            while !prefetch.is_done()? {}
            assert_eq!(ledger::strict(|| x.host())?, [6.0; 1000]);
        }
    }
    Ok(())
}

/// Returns the bytes that went straight from peer to peer.
fn copies_between(from: &Context, to: &Context, len: usize) -> Result<u64> {
    let (mut x, mut y) = (from.vector_from(&ramp(len))?, to.zeros::<f64>(len + 2)?);
    let (before, receiver) = (from.ledger(), to.ledger());
    x.range_mut(..1)?.fill(-1.0)?;
    let transfer = y.range_mut(1..=len)?.transfer_from(&x)?;
    x.range_mut(len - 1..)?.fill(-2.0)?;
    if ![from, to].iter().any(|context| context.placement() == Placement::HostOnly) {
        let waits = from.ledger().since(&before).totals().host_waits + to.ledger().since(&receiver).totals().host_waits;
        assert_eq!(waits, 0, "{from:?} to {to:?}");
    }
    block_on(transfer)?;
    let (found, wanted) = (y.to_vec()?, [&[0.0, -1.0], &ramp(len)[1..], &[0.0]].concat());
    assert!(found == wanted, "{from:?} to {to:?}");
    let direct = to.ledger().since(&receiver);
    Ok(direct.entries().filter(|entry| entry.activity == Activity::CopyFromPeer).map(|entry| entry.bytes).sum())
}

#[test]
fn any_context_copies_to_any_other() -> Result<()> {
    for from in contexts() {
        copies_between(&from, &from, 1000)?;
        for to in contexts().chain([Context::open("sim:discrete")?]) {
            copies_between(&from, &to, LONG / 2)?;
        }
    }
    Ok(())
}

fn copies_across_vendors(mock: &Mock, peers: bool) {
    let (names, len) = (["cuda:0", "cuda:1", "hip:0", "hip:1"], 1000);
    let all = names.map(|name| Context::open(name).unwrap());
    for (from, to) in all.iter().flat_map(|from| all.iter().map(move |to| (from, to))) {
        let direct = peers && from.device() != to.device() && from.device()[..3] == to.device()[..3];
        assert_eq!(
            copies_between(from, to, len).unwrap(),
            if direct { 8 * len as u64 } else { 0 },
            "{from:?} to {to:?}"
        );
    }
    assert_eq!((mock.count("device_syncs"), mock.count("pageable_copies")), (0, 0));
}

#[test]
fn gpus_of_one_vendor_copy_directly_and_those_of_two_through_the_host() {
    on_mock(&["mi300a", "h100"], &[], |mock| copies_across_vendors(mock, true));
}

#[test]
fn gpus_that_cannot_reach_each_other_copy_through_the_host() {
    on_mock(&["mi300x"], &[("MOCK_NO_PEERS", "1")], |mock| copies_across_vendors(mock, false));
}

#[test]
fn random_programs_run_on_peers_and_across_vendors() {
    on_mock(&["mi300a", "mi300x"], &[], |_| {
        let [amd, peer, nvidia] = ["hip:0", "hip:1", "cuda:0"].map(|name| programs::Device::open(name, None).unwrap());
        (0..20).for_each(|seed| programs::run([&amd, if seed % 2 == 0 { &peer } else { &nvidia }], seed));
    });
}

#[test]
fn a_loan_does_not_end_before_a_copy_into_it() -> Result<()> {
    for context in contexts() {
        let (x, mut mine) = (Context::open("sim:discrete")?.vector_from(&[1.0, 2.0])?, [0.0; 2]);
        context.borrow_mut(&mut mine, |mut y| y.transfer_from(&x))?;
        assert_eq!(mine, [1.0, 2.0]);
    }
    Ok(())
}

#[test]
fn mismatches_are_named() -> Result<()> {
    for context in contexts() {
        let (mut x, other) = (context.zeros::<f64>(3)?, Context::open("sim:apu")?);
        let errors = [
            (x.upload(vec![0.0; 4]).unwrap_err(), "length 3 with length 4"),
            (x.download(vec![0.0; 2]).unwrap_err(), "length 3 with length 2"),
            (x.transfer_from(&other.zeros(5)?).unwrap_err(), "length 3 with length 5"),
            (x.upload(other.pinned(3)?).unwrap_err(), "sim:apu"),
            (x.copy_from(&other.zeros::<f64>(3)?).unwrap_err(), "transfer_from"),
        ];
        for (error, part) in errors {
            assert!(error.kind() == ErrorKind::Mismatch && error.to_string().contains(part), "{error:?}");
        }
        assert_eq!(context.pinned::<f64>(usize::MAX).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
    Ok(())
}
