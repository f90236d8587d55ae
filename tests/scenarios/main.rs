//! The cache estimator against simulated rows. The whole table is a benchmark:
//!
//!     QSPOOL=target/release/qspool cargo test --test scenarios -- --ignored --nocapture

mod generator;

use std::ops::RangeInclusive;
use std::process::Command;
use std::time::Instant;

use generator::{PAIRS, Random, Scenario};
use serde_json::Value;

const EVENTS: [&str; 2] = ["occupancy_mib", "bandwidth_mbs"];

/// By class, and the seconds that it took.
fn fit(scenario: &Scenario, seed: u64) -> (Vec<Value>, f64) {
    fit_under(&["env"], scenario, seed)
}

fn fit_under(wrapper: &[&str], scenario: &Scenario, seed: u64) -> (Vec<Value>, f64) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, scenario.csv(seed)).unwrap();
    let mut command = Command::new(wrapper[0]);
    command
        .args(&wrapper[1..])
        .stderr(std::process::Stdio::inherit())
        .arg(std::env::var("QSPOOL").unwrap_or(env!("CARGO_BIN_EXE_qspool").to_owned()));
    let began = Instant::now();
    let output =
        command.args(["cache", "fit", "--json", "--cache-mib", &scenario.cache.to_string()]).arg(file.path()).output();
    (serde_json::from_slice(&output.unwrap().stdout).unwrap(), began.elapsed().as_secs_f64())
}

/// The median error and the intervals' coverage, in percent.
fn score(scenario: &Scenario, classes: &[Value], event: usize) -> [f64; 2] {
    let (mut errors, mut covered, mut intervals) = (Vec::new(), 0.0, 0.0);
    for (class, found) in classes.iter().enumerate() {
        let (truth, number) = (scenario.truth(class)[event], |key: &str| found[EVENTS[event]][key].as_f64());
        errors.push((number("estimate").expect("a class is few or confounded") - truth).abs() / truth);
        // A saturated class has no interval, and counts as a miss.
        covered +=
            f64::from(number("low").zip(number("high")).is_some_and(|(low, high)| (low..=high).contains(&truth)));
        intervals += 1.0;
    }
    errors.sort_by(f64::total_cmp);
    [50.0 * (errors[(errors.len() - 1) / 2] + errors[errors.len() / 2]), 100.0 * covered / intervals]
}

/// `limits` has the most error and the coverage, for occupancy and perhaps for bandwidth.
fn check(title: &str, scenario: Scenario, seeds: u64, limits: &[(f64, RangeInclusive<f64>)]) {
    let fits: Vec<_> = (1..=seeds).map(|seed| fit(&scenario, seed)).collect();
    let slowest = fits.iter().map(|(_, seconds)| *seconds).fold(0.0, f64::max);
    for (event, (most_error, coverages)) in limits.iter().enumerate() {
        let mean = |at: usize| {
            fits.iter().map(|(classes, _)| score(&scenario, classes, event)[at]).sum::<f64>() / seeds as f64
        };
        println!(
            "{title:12}{:15} error {:.2}%  coverage {:.1}%  slowest fit {slowest:.2} s",
            EVENTS[event],
            mean(0),
            mean(1)
        );
        assert!(mean(0) <= *most_error && coverages.contains(&mean(1)));
    }
}

#[test]
fn the_first_seed_gives_the_known_rows_and_fit() {
    let mut random = Random(1);
    assert_eq!(format!("{:.6} {:.6}", random.uniform(), random.uniform()), "0.566562 0.745782");
    let text = PAIRS.csv(1);
    let first: Vec<f64> = text
        .lines()
        .skip(1)
        .take(2)
        .flat_map(|line| line.split(',').skip(2))
        .map(|field| field.parse().unwrap())
        .collect();
    assert_eq!(
        format!("{} {} {:.4} {:.4} {:.4} {:.2}", first[0], first[4], first[1], first[5], first[2], first[3]),
        "113 175 0.7966 0.6185 13.1534 745.52"
    );
    let (classes, _) = fit(&PAIRS, 1);
    for (class, runs, estimate, margin) in [(0, 57, 0.896, 0.32), (199, 61, 15.683, 0.62)] {
        let number = |key: &str| classes[class]["occupancy_mib"][key].as_f64().unwrap();
        assert!(classes[class]["runs"] == runs && (number("estimate") - estimate).abs() < 1e-3, "{}", classes[class]);
        assert!((number("high") - estimate - margin).abs() < 0.05, "{}", classes[class]);
    }
}

#[test]
fn long_runs_and_a_full_cache_keep_their_coverage() {
    // One trial's coverage strays by up to five points.
    check("long runs", Scenario { blocks: 3000, length: 8, ..PAIRS }, 1, &[(3.0, 89.0..=99.0)]);
    check("full cache", Scenario { cache: 16.0, ..PAIRS }, 1, &[(4.5, 85.0..=99.0)]);
}

#[test]
fn classes_that_cannot_be_told_apart_get_no_number() {
    let without_number = |scenario: Scenario| {
        let (classes, _) = fit(&Scenario { classes: 20, blocks: 600, ..scenario }, 1);
        let is_confounded = |at: &usize| {
            classes[*at]["occupancy_mib"]["status"] == "confounded"
                && classes[*at]["occupancy_mib"]["estimate"].is_null()
        };
        (0..classes.len()).filter(is_confounded).collect::<Vec<_>>()
    };
    assert_eq!(without_number(Scenario { has_companion: true, ..PAIRS }), [0, 20]);
    assert_eq!(without_number(Scenario { is_always_busy: true, cache: 64.0, ..PAIRS }).len(), 20);
    assert_eq!(fit(&Scenario { classes: 2, blocks: 3, ..PAIRS }, 1).0[0]["bandwidth_mbs"]["status"], "few");
}

#[test]
#[ignore = "a benchmark"]
fn the_whole_table() {
    check("pairs", PAIRS, 20, &[(4.0, 93.0..=97.0), (5.0, 93.0..=97.0)]);
    check("long runs", Scenario { blocks: 3000, length: 8, ..PAIRS }, 20, &[(3.0, 92.0..=97.0)]);
    check("opposite", Scenario { is_opposite: true, ..PAIRS }, 20, &[(4.0, 93.0..=97.0)]);
    check("full cache", Scenario { cache: 16.0, ..PAIRS }, 20, &[(4.5, 87.0..=100.0)]);
    check(
        "large",
        Scenario { classes: 10_000, blocks: 300_000, ..PAIRS },
        3,
        &[(3.5, 94.0..=96.0), (4.3, 94.0..=96.0)],
    );
    fit_under(
        &["/usr/bin/time", "-f", "the large fit's memory: %M kB"],
        &Scenario { classes: 10_000, blocks: 300_000, ..PAIRS },
        1,
    );
}
