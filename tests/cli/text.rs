//! Users' text stays text, wherever it is written.

use crate::cell::{Cell, until};

const NAME: &str = r#"a<b>&"c'd"#;

/// In bash's notation, and as a reader should get it back.
const VALUE: (&str, &str) = (r#"$'</x>&amp;"\':\n~!id\n\xff\x01'"#, "</x>&amp;\"':\n~!id\n");

#[test]
fn markup_line_ends_and_stray_bytes_stay_text_in_xml_and_json() {
    let cell = Cell::new();
    cell.write("name", NAME);
    let (value, expected) = VALUE;
    cell.ok(&format!("qsub -h -N \"$(cat name)\" -ac key={value} -v KEY={value} -o /{value} -b y echo {value}"));
    for (command, wanted) in [("qstat -xml -r", NAME), ("qstat -f -xml", NAME), ("qstat -j 1 -xml", expected)] {
        let xml = String::from_utf8(cell.command(command).output().unwrap().stdout).unwrap();
        let document = roxmltree::Document::parse(&xml).unwrap();
        assert!(document.descendants().any(|node| node.text().is_some_and(|text| text.starts_with(wanted))), "{xml}");
    }
    assert_eq!(cell.json("qspool list --json")[0]["name"], NAME);
}

#[test]
fn a_job_cannot_add_lines_to_mail_or_fields_to_the_accounting_file() {
    let cell = Cell::new();
    cell.write("name", NAME);
    cell.write(
        "mailer",
        format!("#!/bin/sh\ncd '{}'; {{ printf '%s\\n' \"$@\"; cat; }} >new; mv new mail", cell.path("").display()),
    );
    cell.ok("qconf -sconf | sed \"s|^mailer.*|mailer $PWD/mailer|\" >global; qconf -Mconf global");
    cell.ok(&format!("qsub -N \"$(cat name)\" -m a -M me -o /none/{} -soft -l arch=$'a:b\\nc' -b y true", VALUE.0));
    let mail = cell.written("mail");
    assert!(mail.starts_with(&format!("-s\nJob 1 ({NAME}) Set in error state\nme\n")), "{mail}");
    assert!(mail.contains("~!id") && mail.lines().skip(4).all(|line| line.starts_with(' ')), "{mail}");
    until("it is accounted for", || cell.states() == "1=Eqw");
    assert_eq!(
        cell.ok("grep -av '^#' root/default/common/accounting | awk -F: '{ print NF, $5 }'"),
        format!("45 {NAME}\n")
    );
    assert_eq!(cell.json("qspool list --json")[0]["state"], "Eqw");
}

#[test]
fn names_that_would_break_a_record_are_refused() {
    let cell = Cell::new();
    for option in ["-N a:b", r"-N $'a\nb'", r"-N $'a\xff'", "-A a:b", r"-A $'a\nb'", r"-M $'a\x01b'", r"-P $'a\nb'"] {
        assert_ne!(cell.run(&format!("qsub {option} -b y true")).status, 0, "{option}");
    }
    assert_eq!(cell.states(), "");
}
