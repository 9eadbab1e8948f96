//! The command line, through the real binary.
//!
//! `AMBIVEC_TEST_DEVICES` replaces the devices (a comma list), `AMBIVEC_TEST_BINARY` the binary, and
//! `AMBIVEC_TEST_DATA` names a folder with `reference.json` and the real matrices that it describes.

mod common;

use std::{fs, io::Write, process::Stdio};

use common::{Run, Scratch, devices, number};
use serde_json::Value;

const SOLVERS: [&str; 4] = ["cg", "minres", "bicgstab", "gmres"];
const DIAGONAL: &str = "coordinate real general|2 2 2|1 1 2|2 2 4";

fn devices_and_solvers() -> impl Iterator<Item = String> {
    devices().into_iter().flat_map(|device| SOLVERS.map(|solver| format!("--device {device} --solver {solver}")))
}

impl Scratch {
    /// A folder with the real matrices on it, and their reference results.
    fn with_data() -> Option<(Self, Vec<Value>)> {
        let (data, reference) = common::data()?;
        let (scratch, cases) = (Self::new(), reference["matrices"].as_array().unwrap().clone());
        fs::create_dir(scratch.path("matrices")).unwrap();
        for file in cases.iter().map(|case| case["file"].as_str().unwrap()) {
            fs::copy(data.join(file), scratch.path(file)).unwrap();
        }
        Some((scratch, cases))
    }

    /// Writes a file from the end of its banner and its body, with `|` for line ends.
    fn with(self, name: &str, text: &str) -> Self {
        fs::write(self.path(name), format!("%%MatrixMarket matrix {}\n", text.replace('|', "\n"))).unwrap();
        self
    }

    fn vector(&self, name: &str) -> Vec<f64> {
        ambivec::io::read_vector(self.path(name)).unwrap()
    }
}

#[test]
fn the_built_in_problem_is_solved_and_reported_in_full() {
    let scratch = Scratch::new();
    for flags in devices_and_solvers() {
        let report = scratch.run(&format!("solve --size 5 --json {flags}")).solved();
        assert!(flags.contains(report["device"].as_str().unwrap()) && report["placement"].is_string());
        assert_eq!(["ranks", "rows", "nonzeros"].map(|key| number(&report[key])), [1.0, 125.0, 2197.0]);
        assert!((number(&report["solution_norm"]) - 125f64.sqrt()).abs() < 1e-6);
        assert!(number(&report["solve_seconds"]) > 0.0 && number(&report["ledger"]["launches"]) > 0.0);
        for key in ["host_waits", "bytes_to_host", "bytes_to_device", "allocations"] {
            assert!(report["ledger"][key].is_u64(), "{key}");
        }
    }
    scratch.run("solve --size 5 --json --precond chebyshev --device cpu").solved();
}

#[test]
fn without_a_subcommand_it_solves_and_admits_to_the_cpu() {
    let run = Scratch::new().run("--size 4 --json");
    assert_eq!(run.solved()["device"] == "cpu", run.stderr.contains("using the CPU"), "{run:?}");
    let quiet = Scratch::new().run("--size 4 --device cpu");
    assert!(quiet.ends(0, "").stderr.is_empty() && quiet.stdout.contains("converged in"), "{quiet:?}");
}

#[test]
fn reproducible_runs_give_the_same_bits_everywhere() {
    let scratch = Scratch::new();
    let solution = |flags: &str| {
        scratch.run(&format!("solve --size 6 --reproducible --json --out x {flags}")).solved();
        fs::read_to_string(scratch.path("x")).unwrap()
    };
    let expected = solution("--device cpu --threads 1");
    devices().iter().for_each(|device| assert_eq!(solution(&format!("--device {device}")), expected, "{device}"));
}

#[test]
fn real_matrices_match_their_reference() {
    let Some((mut scratch, cases)) = Scratch::with_data() else { return };
    for case in cases {
        let [file, solver, precond] = ["file", "solver", "precond"].map(|key| case[key].as_str().unwrap());
        let rows = number(&case["rows"]) as usize;
        scratch = scratch.with("ones", &format!("array real general|{rows} 1{}", "|1".repeat(rows)));
        let check = |device: &str| {
            let line = format!("solve {file} --solver {solver} --precond {precond} --device {device} --json");
            let report = scratch.run(&line).solved();
            assert_eq!([&report["rows"], &report["nonzeros"]], [&case["rows"], &case["nonzeros"]], "{line}");
            let ratio = number(&report["iterations"]) / number(&case["iterations"]);
            assert!((0.8..1.25).contains(&ratio), "{line}: {report}");
            // With b of ones, rounding keeps the residual of the worst matrix above 1e-8.
            let tolerance = (1e-16 * number(&case["condition"])).max(1e-8);
            let report = scratch.run(&format!("{line} --rhs ones --rtol {tolerance}")).ends(0, "").json();
            let error = number(&report["solution_norm"]) / number(&case["solution_norm_for_ones_rhs"]) - 1.0;
            assert!(error.abs() < 1e-5, "{line}: {report}");
        };
        std::thread::scope(|scope| devices().into_iter().for_each(|device| drop(scope.spawn(move || check(&device)))));
    }
}

#[test]
fn real_matrices_that_defeat_a_solver_say_so() {
    let Some((scratch, _)) = Scratch::with_data() else { return };
    for device in devices() {
        let run = |line: &str| scratch.run(&format!("solve matrices/{line} --json --device {device}"));
        run("e05r0000.mtx.gz --solver minres").ends(2, "--precond none");
        run("e05r0000.mtx.gz --precond none").ends(1, "--solver minres");
        run("pde900.mtx --max-iters 300").ends(1, "--solver gmres");
        let bicgstab = run("jpwh_991.mtx --solver bicgstab --precond none");
        if bicgstab.status == Some(0) {
            bicgstab.solved();
        } else {
            bicgstab.ends(1, "breakdown");
        }
    }
}

#[test]
fn a_zero_right_hand_side_takes_no_iteration() {
    let scratch = Scratch::new().with("a", DIAGONAL).with("zero", "coordinate real general|2 1 0");
    let scratch = scratch.with("singular", "array real symmetric|2 2|1|-1|1");
    for flags in devices_and_solvers() {
        for system in ["a --rhs zero", "singular"] {
            let report = scratch.run(&format!("solve {system} --json {flags}")).solved();
            assert_eq!(["iterations", "relative_residual", "solution_norm"].map(|key| number(&report[key])), [0.0; 3]);
        }
    }
}

#[test]
fn an_early_exact_answer_is_kept() {
    let scratch = Scratch::new().with("a", DIAGONAL).with("one", "array real general|1 1|3");
    for flags in devices_and_solvers() {
        for (matrix, rows) in [("a", 2), ("one", 1)] {
            assert_eq!(scratch.run(&format!("solve {matrix} --out x --json {flags}")).solved()["iterations"], 1);
            assert!(scratch.vector("x").len() == rows && scratch.vector("x").iter().all(|x| (x - 1.0).abs() < 1e-14));
        }
    }
}

#[test]
fn huge_rows_do_not_hide_the_others() {
    let scratch =
        Scratch::new().with("penalised", "coordinate real symmetric|3 3 5|1 1 1e30|2 1 -1|2 2 2|3 2 -1|3 3 1");
    for flags in devices_and_solvers() {
        scratch.run(&format!("solve penalised --out x --json {flags}")).solved();
        assert!(scratch.vector("x").iter().all(|x| (x - 1.0).abs() < 1e-5), "{flags}: {:?}", scratch.vector("x"));
    }
    scratch.run("solve penalised --max-iters 1").ends(0, "far from solved");
}

#[test]
fn minres_takes_a_negative_definite_matrix_with_any_preconditioner() {
    let scratch = Scratch::new().with("negative", "array real symmetric|2 2|-3|1|-2");
    for precond in ["jacobi", "chebyshev", "amg"] {
        scratch.run(&format!("solve negative --solver minres --precond {precond} --json")).solved();
    }
}

/// A strip of bars, 2 nodes high and held at one end, with its coordinates and its rigid-body modes.
fn strip(nodes: usize) -> Scratch {
    let position = |node: usize| [(node / 2) as f64, (node % 2) as f64];
    let mut entries: Vec<String> = (1..=4).map(|row| format!("{row} {row} 1")).collect();
    for (i, j) in
        (0..nodes).flat_map(|i| (i / 2 * 2..nodes.min(i / 2 * 2 + 4)).filter(move |&j| j > i).map(move |j| (i, j)))
    {
        let bar = [0, 1].map(|axis| position(j)[axis] - position(i)[axis]);
        for (k, l, sign) in [(i, i, 1.0), (j, j, 1.0), (i, j, -1.0), (j, i, -1.0)] {
            entries
                .extend((0..4).map(|n| {
                    format!("{} {} {}", 2 * k + n / 2 + 1, 2 * l + n % 2 + 1, sign * bar[n / 2] * bar[n % 2])
                }));
        }
    }
    let column = |of: &dyn Fn(usize) -> String| (0..nodes).map(of).collect::<Vec<_>>().join("|");
    let [x, y] = [0, 1].map(|axis| column(&|node| position(node)[axis].to_string()));
    let turn = column(&|node| format!("{}|{}", -position(node)[1], position(node)[0]));
    let [along, across] = ["1|0", "0|1"].map(|pair| column(&|_| pair.into()));
    let rows = 2 * nodes;
    Scratch::new()
        .with("a", &format!("coordinate real general|{rows} {rows} {}|{}", entries.len(), entries.join("|")))
        .with("xy", &format!("array real general|{nodes} 2|{x}|{y}"))
        .with("modes", &format!("array real general|{rows} 3|{along}|{across}|{turn}"))
}

#[test]
fn multigrid_takes_blocks_coordinates_modes_and_options() {
    let scratch = strip(200);
    for device in devices() {
        let solve =
            |flags: &str| scratch.run(&format!("solve a --precond amg --json --device {device} {flags}")).solved();
        let [blocks, coordinates, modes] =
            ["--block-size 2", "--coordinates xy", "--block-size 2 --near-null modes"].map(solve);
        let iterations = |report: &Value| number(&report["iterations"]) - number(&report["correction_iterations"]);
        assert!(iterations(&coordinates) <= 25.0 && iterations(&modes) <= 25.0, "{coordinates} {modes}");
        assert!(iterations(&blocks) > iterations(&coordinates), "{blocks}");
        assert_eq!(coordinates["multigrid"]["levels"][0]["rows"], 400);
        let double = solve("--coordinates xy --amg-precision double");
        assert!(number(&double["multigrid"]["bytes"]) > number(&coordinates["multigrid"]["bytes"]));
        let weak = solve("--coordinates xy --amg-smoother jacobi --amg-steps 1 --amg-threshold 0");
        assert!(iterations(&weak) > iterations(&coordinates), "{weak}");
    }
    assert!(scratch.run("solve a --precond amg --coordinates xy").stdout.contains("operator complexity"));
    assert_eq!(scratch.run("solve a --coordinates xy --json").json()["warnings"][0]["kind"], "unused_option");

    let scratch =
        scratch.with("nan", "array real general|1 2|0|nan").with("zero", "coordinate real general|400 2 1|1 1 1");
    for (flags, says) in [
        ("--block-size 3", "does not divide the matrix's 400 rows"),
        ("--block-size 0", "--block-size"),
        ("--coordinates modes", "modes: the coordinates are 400 by 3"),
        ("--coordinates xy --block-size 4", "need the block size 2"),
        ("--coordinates nan", "nan: line 4"),
        ("--coordinates xy --near-null modes", "cannot be used with"),
        ("--near-null xy", "xy: the near-null vectors are 200 by 2"),
        ("--near-null zero", "column 2"),
        ("--amg-threshold -1", "from 0 to 1"),
        ("--coordinates xy --out xy", "xy"),
    ] {
        scratch.run(&format!("solve a --precond amg {flags}")).ends(2, says);
    }
}

#[test]
fn no_convergence_is_status_1_with_a_report_and_advice() {
    let scratch = Scratch::new().with("indefinite", "array real symmetric|2 2|1|3|-2");
    let scratch = scratch.with("skewed", "array real general|3 3|2|9|0|-9|2|7|0|-7|2");
    let scratch = scratch.with("tiny", "array real general|1 1|1e-300").with("huge", "array real general|1 1|1e300");
    let scratch = scratch.with("floating", "coordinate real symmetric|3 3 5|1 1 .1|2 1 -.1|2 2 .3|3 2 -.2|3 3 .2");
    let scratch = scratch.with("load", "array real general|3 1|1|0|0");
    for (line, advice) in [
        ("floating --rhs load --max-iters 50", "each row sums to zero"),
        ("--size 5 --max-iters 2", "--max-iters"),
        ("indefinite --precond none", "--solver minres"),
        ("skewed --max-iters 50", "--solver gmres"),
        ("tiny --rhs huge --out x", "not finite"),
    ] {
        for device in devices() {
            let report = scratch.run(&format!("solve {line} --json --device {device}")).ends(1, advice).json();
            assert_eq!(report["converged"], false);
        }
    }
}

#[test]
fn bad_input_is_status_2_and_names_the_cause() {
    let scratch = Scratch::new()
        .with("a", DIAGONAL)
        .with("skew", "array real skew-symmetric|2 2|0|1|-1|0")
        .with("short", "coordinate real general|2 2 3|1 1 1|2 2 1")
        .with("wide", "array real general|1 3|1|2|3")
        .with("hollow", "coordinate real symmetric|2 2 1|2 1 1")
        .with("vast", "coordinate real general|4000000000 4000000000 1|1 1 1");
    for (line, says) in [
        ("solve skew", "skew: line 4: the header calls for 1 entry, but the file has 4"),
        ("solve short", "short: line 4: the header calls for 3 entries, but the file has 2"),
        ("solve vast", "vast: line 2"),
        ("solve absent", "absent"),
        ("solve .", "directory"),
        ("solve wide", "1 by 3"),
        ("solve a --rhs wide", "3 entries, but the matrix has 2 rows"),
        ("solve hollow", "--precond none"),
        ("solve a --out nowhere/x", "nowhere"),
        ("solve a --out new/", "directory"),
        ("solve a --out ./a", "it is an input"),
        ("solve a --plot -", "name of a file"),
        ("solve a --plot /proc/plot.svg", "plot.svg"),
        ("solve a --json --trace /proc/trace.json", "trace.json"),
        ("poisson --cells 2 --out u.vtk", ".vtu"),
        ("solve a --size 3", "--size"),
        ("--size 3 devices", "--size"),
        ("solve --size 100000", "100000"),
        ("solve a --rtol nan", "--rtol"),
        ("solve a --rtol -1", "--rtol"),
        ("solve a --solver lu", "bicgstab"),
        ("solve a --threads 0", "--threads"),
        ("solve a --device abacus", "abacus"),
        ("slove", "solve"),
    ] {
        assert_eq!(scratch.run(line).ends(2, says).stdout, "");
    }
}

#[test]
fn a_device_asked_for_by_name_never_falls_back() {
    let scratch = Scratch::new();
    scratch.run("--size 2 --device cuda:99").ends(3, "cuda");
    Run::of(scratch.command("--size 2").env("AMBIVEC_DEVICE", "hip:99")).ends(3, "hip");
}

#[test]
fn devices_are_listed_with_their_placement() {
    let scratch = Scratch::new();
    let (text, listing) = (scratch.run("devices").ends(0, "").stdout.clone(), scratch.run("devices --json").json());
    for device in devices() {
        let found = listing["devices"].as_array().unwrap().iter().find(|found| found["id"] == *device).unwrap();
        assert!(text.contains(&device) && text.contains(found["placement_reason"].as_str().unwrap()), "{text}");
    }
}

#[test]
fn the_ledger_is_shown_on_request() {
    let scratch = Scratch::new();
    scratch.run("--ledger solve --size 3 --device sim:discrete").ends(0, "host wait");
    let report = scratch.run("solve --size 3 --device sim:discrete --placement aliased --ledger --json").solved();
    assert_eq!((&report["placement"], &report["ledger"]["bytes_to_host"]), (&"aliased".into(), &0.into()));
    assert!(report["ledger"]["entries"].as_array().unwrap().iter().any(|entry| entry["activity"] == "launch"));
}

#[test]
fn the_self_test_passes() {
    let device = &devices()[0];
    let report = Scratch::new().run(&format!("selftest --json --device {device}")).ends(0, "").json();
    assert!(report["passed"] == true && report["device"]["id"] == **device, "{report}");
    assert!(report["checks"].as_array().unwrap().iter().any(|check| check["verdict"] == "passed"), "{report}");
}

#[cfg(unix)]
#[test]
fn pipes_work_at_both_ends() {
    let scratch = Scratch::new().with("a", DIAGONAL);
    for [input, output] in [["-", "-"], ["/dev/stdin", "/dev/stdout"]] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b" %matrixmarket MATRIX Array Real General\r\n\r\n1 1\r\n2D0\r\n").unwrap();
        drop(writer);
        let mut command = scratch.command(&format!("solve {input} --out {output} --device cpu"));
        Run::of(command.stdin(reader).stdout(fs::File::create(scratch.path("x")).unwrap())).ends(0, "converged");
        assert_eq!(scratch.vector("x"), [1.0]);
    }
    for line in ["devices", "solve a --json", "solve a --ledger", "--help"] {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        Run::of(scratch.command(line).stdout(closed()).stderr(closed())).ends(0, "");
    }
}

#[test]
fn complex_files_mix_with_real_ones() {
    let scratch = Scratch::new()
        .with("real", DIAGONAL)
        .with("hermitian", "coordinate complex hermitian|2 2 3|1 1 2 0|2 1 0 1|2 2 1 0")
        .with("symmetric", "array complex symmetric|2 2|1 1|1 0|0 -1")
        .with("ones", "array integer general|2 1|1|1")
        .with("load", "array complex general|2 1|2 2|0 4");
    for device in devices() {
        for (files, solvers, expected) in [
            ("hermitian --rhs ones", "auto cg minres", [(1.0, 1.0), (2.0, -1.0)]),
            ("symmetric --rhs load", "auto cocg bicgstab gmres", [(6.0, 2.0), (-2.0, -6.0)]),
            ("real --rhs load", "auto cg", [(1.0, 1.0), (0.0, 1.0)]),
        ] {
            for solver in solvers.split(' ') {
                scratch.run(&format!("solve {files} --solver {solver} --device {device} --out x --json")).solved();
                let x: Vec<ambivec::Complex<f64>> = ambivec::io::read_vector(scratch.path("x")).unwrap();
                let is_near = |(x, (re, im)): (&ambivec::Complex<f64>, (f64, f64))| (x.re - re).hypot(x.im - im) < 1e-7;
                assert!(x.iter().zip(expected).all(is_near), "{files} {solver}: {x:?}");
            }
        }
    }
    scratch.run("solve symmetric --precond schur --device cpu").ends(2, "needs a real matrix");
    assert!(scratch.run("bench cg --files symmetric --device cpu").ends(0, "").stdout.contains("symmetric"));
}
