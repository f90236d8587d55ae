//! Imports point down the layers that `docs/architecture.md` lists, and never go round in a circle.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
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

fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// Appends each path that the start of `code` names: one, or several for `a::{b, c::d}`. Returns the rest.
fn read_paths<'a>(code: &'a str, prefix: &str, paths: &mut Vec<String>) -> &'a str {
    if let Some(mut rest) = code.strip_prefix('{') {
        loop {
            rest = read_paths(rest.trim_start(), prefix, paths);
            let end = rest.find([',', '}']).unwrap();
            if rest[end..].starts_with('}') {
                return &rest[end + 1..];
            }
            rest = &rest[end + 1..];
        }
    }
    let rest = code.trim_start_matches(|sign: char| sign.is_alphanumeric() || sign == '_');
    let path = match &code[..code.len() - rest.len()] {
        "" | "self" => prefix.to_owned(),
        "crate" => String::new(),
        "super" => prefix.rsplit_once("::").unwrap().0.to_owned(),
        name => format!("{prefix}::{name}"),
    };
    if let Some(rest) = rest.strip_prefix("::") {
        return read_paths(rest, &path, paths);
    }
    paths.push(path);
    rest
}

/// The paths in a module's code, outside its tests. All begin at the crate's root, as `::cli::console::Exit` does.
fn paths_in(module: &str, text: &str) -> Vec<String> {
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let (mut rest, mut paths) = (code.as_str(), Vec::new());
    while let Some(at) = rest.find("::") {
        let start = rest[..at].trim_end_matches(|sign: char| sign.is_alphanumeric() || sign == '_').len();
        rest = read_paths(&rest[start..], module, &mut paths);
    }
    paths
}

/// The shortest circle through each module that is on one. `texts` has each file's code, by the path of its module.
fn circles(texts: &BTreeMap<String, String>) -> BTreeSet<Vec<&str>> {
    let paths = BTreeMap::from_iter(texts.iter().map(|(module, text)| (module.as_str(), paths_in(module, text))));
    let owner = |mut path: &str| loop {
        match texts.get_key_value(path) {
            Some((module, _)) => return Some(module.as_str()),
            None => path = path.rsplit_once("::")?.0,
        }
    };
    // What a `mod.rs` only passes on is still its child's.
    let source = |path: &str| {
        let module = owner(path)?;
        let Some(item) = path[module.len()..].split("::").nth(1) else { return Some(module) };
        let children = paths[module].iter().filter_map(|path| Some((owner(path)?, path)));
        let mut children = children.filter(|(child, _)| *child != module && is_within(child, module));
        let is_defined_here = texts[module].contains(&format!("fn {item}("));
        let passed = children.find(|(child, path)| !is_defined_here && **path == format!("{child}::{item}"));
        Some(passed.map_or(module, |(child, _)| child))
    };
    let imports = BTreeMap::from_iter(paths.iter().map(|(module, paths)| {
        let used = paths.iter().filter_map(|path| source(path));
        (*module, BTreeSet::from_iter(used.filter(|used| !is_within(module, used))))
    }));
    let mut circles = BTreeSet::new();
    for start in imports.keys() {
        let (mut trails, mut seen) = (VecDeque::from([vec![*start]]), BTreeSet::new());
        while let Some(mut trail) = trails.pop_front() {
            let next = &imports[trail.last().unwrap()];
            if next.contains(start) {
                let first = (0..trail.len()).min_by_key(|at| trail[*at]).unwrap();
                trail.rotate_left(first);
                circles.insert(trail);
                break;
            }
            trails.extend(next.iter().filter(|used| seen.insert(**used)).map(|used| [&trail[..], &[*used]].concat()));
        }
    }
    circles
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut texts = BTreeMap::new();
    for path in sources(&root).iter().filter(|path| path.extension().is_some_and(|ending| ending == "rs")) {
        let name = path.strip_prefix(&root).unwrap().with_extension("").to_string_lossy().into_owned();
        if name.contains('/') && !name.contains("/tests") {
            let module = format!("::{}", name.trim_end_matches("/mod").replace('/', "::"));
            texts.insert(module, fs::read_to_string(path).unwrap());
        }
    }
    let circles = circles(&texts);
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let has_circle = |parent: &str, second: &str| {
        let texts = [("::m", parent), ("::m::a", "use super::b::B;"), ("::m::b", second)];
        !circles(&texts.map(|(module, text)| (module.to_owned(), text.to_owned())).into()).is_empty()
    };
    for import in ["use super::a;", "use super::{Own, a::{self, A}};", "use crate::m::a::A;", "x.map(super::a::f)"] {
        assert!(has_circle("", import), "{import}");
    }
    assert!(has_circle("pub use a::{A, Other};", "use super::A;"));
    assert!(!has_circle("pub use a::A; struct Own;", "use super::Own;\n// super::a"));
}
