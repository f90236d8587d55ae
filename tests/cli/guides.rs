//! The examples in the README and the guides work as they are written, and so do their links.

use std::fs;
use std::path::Path;

use crate::cell::Cell;

/// Runs a page's `sh` blocks in order.
pub fn follow(cell: &Cell, page: &str) -> String {
    let blocks = page.split("```sh\n").skip(1);
    cell.ok(&blocks.filter_map(|block| block.split("```").next()).collect::<String>())
}

#[test]
fn the_readme() {
    let said = follow(&Cell::with_slots(2), include_str!("../../README.md"));
    assert!(said.contains("It waits for job 1 (squares)") && said.contains("1\n4\n9\n"), "{said}");
}

#[test]
fn the_users_guide() {
    let said = follow(&Cell::with_slots(2), include_str!("../../docs/jobs.md"));
    assert!(said.contains("Tasks 2: failed with exit status 1.") && said.contains("Resumed task 2 of job 1"), "{said}");
}

#[test]
fn the_pipeline_tutorial() {
    let cell = Cell::with_slots(2);
    let said = follow(&cell, include_str!("../../docs/pipelines.md"));
    assert!(said.contains("unexpected end of file") && said.contains("Resumed job 3"), "{said}");
    let counts = [("ant", 1000), ("bee", 1000), ("cow", 1_000_000), ("dog", 1000)];
    assert_eq!(
        cell.read("report.txt"),
        counts.map(|(sample, count)| format!("work/{sample}.count:{count}\n")).concat()
    );

    let tasks = |job: u32, status: &str| {
        let select = format!("$1 == \"taskid\" {{ task = $2 }} $1 == \"exit_status\" && $2 {status} {{ print task }}");
        cell.ok(&format!("qacct -j {job} | awk '{select}' | sort | xargs"))
    };
    assert_eq!([1, 2, 3].map(|job| tasks(job, "== 0")), ["1 2 3 4\n", "1 2 3 4\n", "undefined\n"]);
    assert!(tasks(1, "!= 0") == "4\n" && tasks(2, "!= 0").starts_with('3'));

    let next_time = cell.json("qspool efficiency --json unpack")[0]["suggestion"].as_str().unwrap().to_owned();
    assert!(said.contains(&next_time), "{said}");
    cell.ok(&format!(
        "sed -i 's/-l h_vmem=1G,h_rt=2:00:00/{next_time}/' pipeline.sh; sh pipeline.sh; qspool wait 4 5 6"
    ));
    let asked =
        |job: u32, what: &str| cell.json(&format!("qspool efficiency --json {job}"))[0][what]["requested"].as_f64();
    assert!(["memory", "time"].iter().all(|what| asked(4, what).is_some() && asked(4, what) < asked(1, what)));
}

#[test]
fn the_notices_in_the_users_guide() {
    let cell = Cell::with_slots(1);
    for tool in ["jq", "curl", "notify-send"] {
        cell.write(
            &format!("bin/{tool}"),
            format!("#!/bin/bash\nIFS='|'; echo \"$*|$DBUS_SESSION_BUS_ADDRESS\" >{tool}\n"),
        );
    }
    cell.ok("chmod +x bin/{jq,curl,notify-send}; echo ADDRESS >home/.chat-url");
    let is_notice = |line: &&str| line.starts_with("    -") && line.contains("-on_end");
    for line in include_str!("../../docs/jobs.md").lines().filter(is_notice) {
        cell.write("home/.sge_request", line);
        cell.ok("DBUS_SESSION_BUS_ADDRESS=bus qsub -N 'a$(b)' -cwd -o /dev/null -j y -b y true");
    }
    assert_eq!(cell.written("jq"), r#"-n|{text: (env.JOB_NAME + " is " + env.QSPOOL_STATUS)}|"#);
    assert!(cell.written("curl").ends_with("|ADDRESS|"));
    assert_eq!(cell.written("notify-send"), "--|a$(b) is done|1 of 1 tasks done|bus");
}

/// As GitHub makes them of a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |sign: &char| sign.is_alphanumeric() || " -_".contains(*sign);
    headings.map(|text| String::from_iter(text.to_lowercase().chars().filter(is_kept)).replace(' ', "-")).collect()
}

#[test]
fn the_readme_lists_each_page_and_each_link_leads_somewhere() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = fs::read_dir(project.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|extension| extension == "md")));
    for page in &pages {
        let link = format!("](docs/{})", page.file_name().unwrap().display());
        assert!(include_str!("../../README.md").contains(&link), "the README lacks {link}");
    }
    for page in pages.iter().chain([&project.join("README.md")]) {
        let text = fs::read_to_string(page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let leads_somewhere = |text: String| anchor.is_empty() || anchors(&text).iter().any(|own| own == anchor);
            assert!(fs::read_to_string(target).is_ok_and(leads_somewhere), "{}: {link}", page.display());
        }
    }
}
