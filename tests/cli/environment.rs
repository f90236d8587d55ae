//! The shell and the surroundings in which a job runs.

use std::path::Path;

use crate::cell::Cell;

#[test]
fn the_first_line_chooses_the_interpreter_and_the_default_is_bash() {
    let cell = Cell::new();
    assert_eq!(cell.output_of("qsub -V", "#!/bin/cat\ntext\n"), "#!/bin/cat\ntext\n");
    assert_eq!(cell.output_of("qsub -V", "words=(a b); echo ${words[1]}"), "b\n");
    assert_eq!(cell.output_of("qsub -V -S '/usr/bin/env bash'", "#!/bin/cat\necho ${BASH##*/}"), "bash\n");
}

#[test]
fn a_login_shell_unless_the_environment_is_exported() {
    let cell = Cell::new();
    let script = "#!/usr/bin/env bash\nshopt -q login_shell && echo login; echo $PATH; type -t mine || true\n";
    assert!(cell.output_of("qsub", script).contains("login\n"));
    let exported = cell.output_of("mine() { :; }; export -f mine; qsub -V", script);
    assert_eq!(exported, format!("{}:/usr/bin:/bin\nfunction\n", cell.path("bin").display()));
    assert_eq!(cell.output_of("A=exported qsub -v A=given -V", "echo $A"), "given\n");
}

#[test]
fn a_job_finds_qsub_in_every_kind_of_shell() {
    let cell = Cell::new();
    for options in ["", "-S /bin/sh", "-V", "-v PATH=/usr/bin:/bin"] {
        let output =
            cell.output_of(&format!("PATH=/usr/bin:/bin bin/qsub {options}"), "qstat -j $JOB_ID | grep -c ^job_number");
        assert!(output.ends_with("1\n"), "{options}: {output}");
    }
}

#[test]
fn options_on_the_first_line_hold_for_the_script_alone() {
    let cell = Cell::new();
    cell.write("strict.sh", "#!/bin/bash -eu\necho before\necho $UNSET\necho after\n");
    assert_eq!(cell.run("qsub -sync y -cwd -o out -e /dev/null strict.sh").status, 1);
    assert!(cell.read("out").ends_with("before\n"));
}

#[test]
fn the_users_own_bash_env_is_still_read() {
    let cell = Cell::new();
    cell.write("start.sh", "GREETING=hello");
    assert_eq!(cell.output_of("BASH_ENV=$PWD/start.sh qsub -V", "echo $GREETING ${BASH_ENV##*/}"), "hello start.sh\n");
}

#[test]
fn module_load_works_with_and_without_exporting() {
    const PROFILE: &str = "/etc/profile.d/modules.sh";
    if !Path::new(PROFILE).exists() {
        assert!(std::env::var_os("CI").is_none(), "CI must have Debian's environment-modules");
        return eprintln!("skipped: environment-modules is not installed");
    }
    let cell = Cell::new();
    cell.write("modules/tool/1.0", "#%Module\nsetenv TOOL loaded\n");
    for options in ["", "-S /bin/sh", "-V", "-V -S /bin/sh"] {
        let output = cell.output_of(
            &format!(". {PROFILE}; qsub {options}"),
            "module use $PWD/modules; module load tool; echo $TOOL",
        );
        assert!(output.ends_with("loaded\n"), "{options}: {output}");
    }
}

/// As in a real installation, the program refuses to activate and only the shell function can.
#[test]
fn conda_activate_works_with_and_without_exporting() {
    let cell = Cell::new();
    cell.write("conda/bin/conda", "#!/bin/sh\necho \"Run 'conda init' first\"; exit 1\n");
    cell.write("conda/etc/profile.d/conda.sh", "conda() { export CONDA_DEFAULT_ENV=$2; }\n");
    for prefix in [
        "CONDA_EXE=$PWD/conda/bin/conda qsub",
        "CONDA_EXE=$PWD/conda/bin/conda qsub -S /bin/sh",
        "PATH=$PWD/conda/bin:$PATH qsub -V",
    ] {
        assert!(cell.output_of(prefix, "conda activate lab; echo $CONDA_DEFAULT_ENV").ends_with("lab\n"), "{prefix}");
    }
}

#[test]
fn bytes_that_are_not_text_reach_the_job() {
    let cell = Cell::new();
    cell.write("bytes.sh", b"printf '%s%s\xfd' \"$1\" \"$V\"");
    cell.ok(r"V=$'\xfe' qsub -sync y -V -cwd -o $'out\xfc' bytes.sh $'\xff'; cat out? >copy");
    assert_eq!(std::fs::read(cell.path("copy")).unwrap(), b"\xff\xfe\xfd");
}

#[test]
fn a_script_saved_on_windows_runs_right_or_says_why_not() {
    let cell = Cell::new();
    assert_eq!(cell.output_of("qsub -V", "\u{feff}#!/bin/sh\r\n#$ -N saved\r\necho $JOB_NAME\r\n"), "saved\n");
    cell.refused(r"printf 'one\rtwo\r' | qsub", "line ends");
    cell.refused(r"printf '\xff\xfee\0' | qsub", "byte-order mark");
}

#[test]
fn a_name_from_a_script_is_made_valid() {
    let cell = Cell::new();
    cell.write("01 align.sh", "true");
    assert!(cell.ok("qsub -h '01 align.sh'").contains("(\"_01_align.sh\")"));
}

#[test]
fn binding_pins_a_job_to_its_core() {
    let cell = Cell::new();
    let output = cell.output_of(
        "qsub -V -binding linear:1",
        "echo $SGE_BINDING | wc -w; nproc; echo ${SGE_BINDING%% *}; grep Cpus_allowed_list /proc/self/status",
    );
    let lines: Vec<_> = output.lines().collect();
    assert!(lines[0] == lines[1] && lines[3].split(['\t', ',', '-']).nth(1) == Some(lines[2]), "{output}");
}

#[test]
fn mail_goes_to_the_mailer_and_a_missing_one_fails_no_job() {
    let cell = Cell::new();
    cell.write(
        "mailer",
        format!("#!/bin/sh\necho \"$2 $3 $(grep 'Exit Status')\" >>{}\n", cell.path("mail").display()),
    );
    let submit = |mailer: &str| {
        cell.ok(&format!("qconf -sconf | sed \"s|^mailer .*|mailer {mailer}|\" >global; qconf -Mconf global; qsub -sync y -m e -M me@example.org $QUIET true"))
    };
    submit("/no/such/mailer");
    submit("$PWD/mailer");
    assert_eq!(cell.written("mail"), "Job 2 (true) Complete me@example.org  Exit Status      = 0");
}

#[test]
fn a_shells_flags_apply_to_the_job_and_not_to_the_profile() {
    let cell = Cell::new();
    cell.write("home/.profile", "false; echo $NOT_SET >/dev/null; export FROM_PROFILE=yes\n");
    for shell in ["/bin/sh -eu", "/bin/bash -eu", "/bin/bash --posix -eu"] {
        let script = format!("#!{shell}\ncase $- in *e*u* | *u*e*) echo $FROM_PROFILE ;; esac\n");
        assert_eq!(cell.output_of("qsub -v HOME", script), "yes\n", "{shell}");
    }
}

#[test]
fn an_array_keeps_the_end_that_it_was_given() {
    let cell = Cell::new();
    assert_eq!(cell.output_of("qsub -t 1-4:2", "echo $SGE_TASK_LAST"), "4\n4\n");
    cell.ok("qsub -sync y -cwd -j y -o 'log.$TASK_ID' -b y true; test -e log.0");
}

#[test]
fn the_stack_is_as_large_as_the_machine_allows() {
    let cell = Cell::new();
    assert_eq!(cell.output_of("qsub", "ulimit -s"), cell.ok("ulimit -Hs"));
}

#[test]
fn soft_reaches_to_the_end_of_its_line() {
    let cell = Cell::new();
    cell.write("job.sh", "#$ -soft -l h_rt=5\n#$ -l h_cpu=6\n");
    let shown = cell.ok("qsub -h job.sh; qstat -j 1 | tr -s ' '");
    assert!(shown.contains("hard resource_list: h_cpu=6") && shown.contains("soft resource_list: h_rt=5"), "{shown}");
}
