//! The examples in the README and the guides work as they are written.

use crate::cell::Cell;

/// Runs a page's `sh` blocks in order.
fn follow(page: &str) -> String {
    let (cell, blocks) = (Cell::with_slots(2), page.split("```sh\n").skip(1));
    cell.ok(&blocks.filter_map(|block| block.split("```").next()).collect::<String>())
}

#[test]
fn the_readme() {
    let said = follow(include_str!("../../README.md"));
    assert!(said.contains("It waits for job 1 (squares)") && said.contains("1\n4\n9\n"), "{said}");
}

#[test]
fn the_users_guide() {
    let said = follow(include_str!("../../docs/jobs.md"));
    assert!(
        said.contains("Tasks 2: failed with exit status 1.") && said.contains("It has only the tasks that failed: 2"),
        "{said}"
    );
}
