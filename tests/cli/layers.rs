//! Imports point down the layers that `docs/architecture.md` lists.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

#[test]
fn each_module_uses_only_those_before_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let manual = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows = manual
        .lines()
        .filter(|line| line.starts_with("| ") && line[2..].starts_with(|sign: char| sign.is_ascii_digit()));
    let order: Vec<_> = rows.flat_map(|row| row.split('|').nth(2).unwrap().split('`').skip(1).step_by(2)).collect();
    let mut upward = Vec::new();
    for folder in
        fs::read_dir(root.join("src")).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        let own = order.iter().position(|name| folder.ends_with(name)).expect("the manual lists each module");
        for path in sources(&folder)
            .iter()
            .filter(|path| !path.to_string_lossy().trim_start_matches(&*root.to_string_lossy()).contains("/tests"))
        {
            let text = fs::read_to_string(path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            assert!(!code.contains("crate::{"), "{path:?} hides its imports from this test");
            let used = order[own + 1..]
                .iter()
                .filter(|name| [":", ";"].iter().any(|end| code.contains(&format!("crate::{name}{end}"))));
            upward.extend(used.map(|name| format!("{} uses {name}", path.display())));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}
