//! `--chunk`: a task that has several lines runs its program once for each, in one shell.

use bstr::{BString, ByteSlice};

use crate::model::launch::{BOURNE_SHELLS, Body, Program, base_name};
use crate::model::lines::Lines;

/// A turn has a subshell, so that `exit` and `cd` end with it. It is on the second line, since shells number the lines
/// of an `eval` from where that stands.
const TURN: &str = r#"qspool_turn() (case $qspool_flags in *e*) set -e ;; esac; eval "$qspool_text")"#;

/// The task's status is that of its first failed line.
const LOOP: [&str; 2] = [
    "\nqspool_flags=$-; set +e; qspool_status=0\nfor QSPOOL_LINE in ",
    r#"; do
    export QSPOOL_LINE
    qspool_turn "$@"
    qspool_last=$?
    [ $qspool_status != 0 ] || qspool_status=$qspool_last
done
exit $qspool_status
"#,
];

fn quoted(text: &[u8]) -> Vec<u8> {
    [b"'", &text.replace("'", r"'\''")[..], b"'"].concat()
}

pub(super) fn once_for_each(mut program: Program, lines: Option<&Lines>) -> Program {
    let Some(lines) = lines.filter(|lines| lines.iter().nth(1).is_some()) else { return program };
    let interpreter = BString::from(program.interpreter());
    let words = || interpreter.fields_with(|sign| sign.is_ascii_whitespace());
    let shell = words().find(|word| base_name(word) != "env" && !word.starts_with(b"-"));
    let is_bourne = shell.is_some_and(|shell| BOURNE_SHELLS.contains(&base_name(shell)));
    let start = bstr::join(" ", words().map(quoted));
    let mut script = [b"#!", &interpreter[..], b"\n", TURN.as_bytes(), b"\n"].concat();
    let turn = match &program.body {
        Body::Script(text) if is_bourne => match text.split_once_str("\n") {
            Some((first, rest)) if first.starts_with(b"#") => rest.to_vec(),
            _ => text.to_vec(),
        },
        Body::Script(text) => {
            script.extend([b"printf %s ", &quoted(text)[..], b" >\"$TMPDIR/job_script\"\n"].concat());
            [b"exec ", &start[..], br#" "$TMPDIR/job_script" "$@""#].concat()
        }
        Body::ShellCommand(command) => {
            let line = bstr::join(" ", [command].into_iter().chain(&std::mem::take(&mut program.arguments)));
            if is_bourne { line } else { [b"exec ", &start[..], b" -c ", &quoted(&line)].concat() }
        }
        Body::Direct(command) => [b"exec ", &quoted(command)[..], br#" "$@""#].concat(),
        Body::Login => return program,
    };
    let all = bstr::join(" ", lines.iter().map(quoted));
    script.extend([b"qspool_text=", &quoted(&turn)[..], LOOP[0].as_bytes(), &all, LOOP[1].as_bytes()].concat());
    let chosen_shell = if is_bourne { program.chosen_shell } else { Some("/bin/sh".into()) };
    Program { body: Body::Script(script.into()), chosen_shell, ..program }
}
