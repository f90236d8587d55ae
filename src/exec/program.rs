//! The command line that starts a job: which interpreter, and whether as a login shell.

use std::io;
use std::process::Command;

use bstr::{BString, ByteSlice};

use super::shepherd;
use crate::model::collections::InsertAll;
use crate::model::launch::{BOURNE_SHELLS, Body, Launch, Placeholders, Program, base_name, user_and_program};
use crate::model::queue::StartMode;
use crate::model::run::{Cause, Fault};
use crate::sys::confinement::Confinement;
use crate::sys::layout::Layout;
use crate::sys::spawn::Invocation;
use crate::sys::tree::Identity;
use crate::sys::{self};

const C_SHELLS: [&str; 2] = ["csh", "tcsh"];

/// It looks at files that the job names, so it is called as the job's owner.
pub fn command(launch: &Launch, layout: &Layout) -> Invocation {
    let program = &launch.program;
    let interpreter = Interpreter::for_program(program);
    let script = sys::bytes(layout.job_script(launch.run));
    let whole_line =
        |command: &BString| BString::from(bstr::join(" ", [command].into_iter().chain(&program.arguments)));
    if let Some(starter) = &launch.methods.starter
        && !matches!(program.body, Body::Login)
    {
        let (mut command, _) = site_program(starter, launch, &launch.placeholders);
        let first = if let Body::ShellCommand(name) | Body::Direct(name) = &program.body { name } else { &script };
        command.args([first]).args(&program.arguments);
        command
            .env("SGE_STARTER_SHELL_PATH", &interpreter.path)
            .env("SGE_STARTER_USE_LOGIN_SHELL", interpreter.is_login.to_string());
        command.env(
            "SGE_STARTER_SHELL_START_MODE",
            if program.start_mode == StartMode::Unix { "unix_behavior" } else { "posix_compliant" },
        );
        return command;
    }
    let mut command = match &program.body {
        Body::Direct(name) => in_job(name, launch),
        Body::ShellCommand(name) => return interpreter.command(launch, layout, Task::Line(whole_line(name))),
        Body::Login => return interpreter.command(launch, layout, Task::Converse),
        Body::Script(_) if reads_script_from_input(launch) => interpreter.command(launch, layout, Task::Input),
        Body::Script(_) => interpreter.command(launch, layout, Task::Script(script)),
    };
    command.args(&program.arguments);
    command
}

pub fn reads_script_from_input(launch: &Launch) -> bool {
    matches!(launch.program.body, Body::Script(_))
        && launch.program.start_mode == StartMode::FromInput
        && launch.methods.starter.is_none()
}

pub fn not_started(command: &Invocation, launch: &Launch, error: &io::Error) -> Fault {
    let what = if sys::is_shortage(error)
        || matches!(launch.program.body, Body::Direct(_))
        || launch.methods.starter.is_some()
    {
        "unable to execute"
    } else {
        "unable to find shell"
    };
    super::fault(Cause::Shell, format_args!("{what} \"{}\"", command.program), error)
}

/// Adds what is known only on the job's host. It is called as the job's owner.
pub fn complete_environment(launch: &mut Launch, scratch: BString, shepherd: Identity, layout: &Layout) {
    let mark = shepherd::mark(shepherd, launch.run).into();
    let facts = [("TMPDIR", scratch.clone()), ("TMP", scratch), (shepherd::MARK, mark)];
    launch.facts.extend(facts.map(|(name, value)| (name.into(), value)));
    // A `PATH` that was given stays as it is, unless it lacks our commands.
    if let Some(path) = launch.environment.get_mut(b"PATH".as_bstr())
        && !std::env::split_paths(sys::os_str(path)).any(|folder| folder.join("qsub").exists())
    {
        *path = bstr::join(":", [&*path, &sys::bytes(layout.programs())]).into();
    }
}

/// A program that starts in the job's environment.
pub fn in_job(program: &[u8], launch: &Launch) -> Invocation {
    let variables = launch.environment.iter().chain(&launch.facts);
    Invocation::new(program, variables.map(|(name, value)| (name.clone(), value.clone())).insert_all())
}

/// As the job's owner, in the job's folder.
fn confinement(launch: &Launch) -> Confinement {
    Confinement { user: launch.owner.clone(), directory: Some(launch.directory.clone()), ..Confinement::default() }
}

/// The same, within the job's limits.
pub fn bounds(launch: &Launch, terminal: Option<i32>) -> Confinement {
    Confinement {
        limits: launch.limits.clone(),
        process_limits: launch.process_limits.clone(),
        nice: launch.nice,
        umask: launch.umask,
        threads: launch.threads.clone(),
        terminal,
        ..confinement(launch)
    }
}

/// Also returns the user that `user@/path` names. Placeholders are filled in after the words are split, so a
/// job's name stays one word.
fn site_program(line: &str, launch: &Launch, placeholders: &Placeholders) -> (Invocation, Option<String>) {
    let words = shell_words::split(line).unwrap_or_default();
    let (user, program) = user_and_program(words.first().map_or("", String::as_str));
    let mut command = in_job(&placeholders.fill_in(program.as_bytes()), launch);
    command.args(words.iter().skip(1).map(|word| placeholders.fill_in(word.as_bytes())));
    (command, user.map(str::to_owned))
}

/// A hook or method, ready to start. Only a shared spool has other users to run it as.
pub fn site_command(line: &str, launch: &Launch, placeholders: &Placeholders) -> io::Result<Command> {
    let (mut invocation, user) = site_program(line, launch, placeholders);
    let bounds = match user {
        Some(name) if launch.owner.is_some() => {
            // With a variable such as `LD_PRELOAD`, or its folder, the job's owner would become that user.
            invocation.environment.clone_from(&launch.facts);
            invocation.env("PATH", super::SYSTEM_PATH);
            super::as_site_user(&name)?
        }
        _ => confinement(launch),
    };
    let mut command = invocation.command();
    bounds.impose_on(&mut command).map(|()| command)
}

/// What an interpreter is to do.
enum Task {
    Script(BString),
    Line(BString),
    Input,
    Converse,
}

#[derive(Debug, PartialEq)]
struct Interpreter {
    path: BString,
    options: Vec<BString>,
    is_login: bool,
}

impl Interpreter {
    fn for_program(program: &Program) -> Interpreter {
        let line = program.interpreter();
        let is_one_path = sys::path(line).is_file();
        let mut words: Vec<&[u8]> = if is_one_path {
            vec![line]
        } else {
            line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect()
        };
        let is_shell = |word: &[u8]| BOURNE_SHELLS.contains(&base_name(word)) || C_SHELLS.contains(&base_name(word));
        if let [env, b"-S", shell, ..] | [env, shell, ..] = words[..]
            && base_name(env) == "env"
            && is_shell(shell)
        {
            words.drain(..words.iter().position(|word| *word == shell).unwrap_or(0));
        }
        let path = words.first().copied().unwrap_or_default();
        let options = match words.len() {
            0 | 1 => Vec::new(),
            // The kernel passes all that follows the interpreter on a `#!` line as one argument.
            _ if program.chosen_shell.is_none() && !is_shell(path) => vec![line[path.len()..].trim_ascii().into()],
            _ => words[1..]
                .iter()
                .filter(|word| !matches!(**word, b"-" | b"--"))
                .map(|word| BString::from(*word))
                .collect(),
        };
        Interpreter {
            is_login: program.login_shells.iter().any(|shell| shell == base_name(path)),
            path: path.into(),
            options,
        }
    }

    fn command(&self, launch: &Launch, layout: &Layout, task: Task) -> Invocation {
        let (name, prelude) = (base_name(&self.path), layout.shell_prelude());
        let mut command = in_job(&self.path, launch);
        let reads_bash_env = name == "bash"
            && !self.options.iter().any(|option| ["--posix", "posix", "-p"].iter().any(|mode| option == mode));
        let has_prelude = BOURNE_SHELLS.contains(&name)
            && !matches!(task, Task::Converse)
            && (reads_bash_env || !matches!(task, Task::Input));
        if has_prelude {
            command.env("QSPOOL_PRELUDE", sys::bytes(prelude));
            if self.is_login {
                command.env("QSPOOL_PATH", &launch.program.path_front);
            }
        }
        if has_prelude && reads_bash_env {
            // Bash reads `BASH_ENV` by itself, so the script is run and not sourced.
            let own = launch.environment.get(b"BASH_ENV".as_bstr()).map_or(&b""[..], |path| path);
            command.env("QSPOOL_BASH_ENV", own).env("BASH_ENV", "$QSPOOL_PRELUDE");
        }
        if has_prelude && self.is_login && name == "bash" {
            // The prelude reads the profiles, since one of them may point `BASH_ENV` elsewhere. At the first
            // level, Debian's logout script clears the console and may spoil the exit status.
            command.args(["--noprofile", "--login"]).env("QSPOOL_PROFILE", "1").env("SHLVL", "1");
        } else if has_prelude && self.is_login {
            command.args(["-l"]);
        } else if self.is_login || matches!(task, Task::Converse) {
            command.arguments[0] = format!("-{name}").into();
        }
        let sources_prelude = has_prelude && !reads_bash_env;
        // Flags such as `-eu` are meant for the job, and a profile would trip over them.
        let is_for_later = |option: &&BString| {
            sources_prelude
                && matches!(&option[..], [b'-', flags @ ..] if flags.iter().all(|flag| b"aefuvxC".contains(flag)))
        };
        let (later, now): (Vec<_>, Vec<_>) = self.options.iter().partition(is_for_later);
        command.args(now);
        let flags = later.into_iter().flat_map(|option| [b"set ", &option[..], b"; "].concat()).collect::<Vec<u8>>();
        let sourced = |line: &[u8]| [b". \"$QSPOOL_PRELUDE\"; ", &flags[..], line].concat();
        match (task, sources_prelude) {
            (Task::Script(path), true) => command.args(["-c"]).args([sourced(b". \"$0\"")]).args([path]),
            (Task::Script(path), false) => command.args([path]),
            (Task::Line(line), true) => command.args(["-c"]).args([sourced(&line)]),
            (Task::Line(line), false) => command.args(["-c"]).args([line]),
            (Task::Input, _) => command.args(["-s"]),
            (Task::Converse, _) => &mut command,
        };
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interpreter(script: &str, chosen: Option<&str>) -> (String, bool) {
        let found = Interpreter::for_program(&Program {
            body: Body::Script(script.into()),
            arguments: Vec::new(),
            chosen_shell: chosen.map(BString::from),
            queue_shell: "/bin/sh".into(),
            start_mode: StartMode::Unix,
            login_shells: vec!["bash".to_owned()],
            path_front: BString::default(),
        });
        (crate::syntax::join([&found.path].into_iter().chain(&found.options), "|"), found.is_login)
    }

    #[test]
    fn a_shell_is_a_login_shell_however_it_was_chosen() {
        assert_eq!(interpreter("#!/usr/bin/env bash\n", None), ("bash".into(), true));
        assert_eq!(interpreter("#! /bin/bash -e -u\n", None), ("/bin/bash|-e|-u".into(), true));
        assert_eq!(interpreter("#!/bin/false\n", Some("/usr/bin/env bash")), ("bash".into(), true));
    }

    #[test]
    fn other_interpreters_get_what_the_kernel_would_give_them() {
        assert_eq!(interpreter("#!/usr/bin/env -S python3 -u\n", None), ("/usr/bin/env|-S python3 -u".into(), false));
        assert_eq!(interpreter("echo\n", None), ("/bin/sh".into(), false));
    }
}
