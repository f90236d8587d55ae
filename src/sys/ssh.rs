//! A qspool on another machine, by the system's `ssh`.

use std::io;
use std::process::Command;

use super::conduit::Conduit;

/// The first value of an option counts, so no configuration overrides these.
const FIXED: [&str; 3] = ["BatchMode=yes", "ControlMaster=no", "ClearAllForwardings=yes"];
/// It is fixed too, but OpenSSH before 7.6 refuses it.
const NO_REMOTE_COMMAND: &str = "RemoteCommand=none";
const USUAL: [&str; 3] = ["ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"];

/// `ssh` gives the program with its variables. `options` override the usual ones, and never the fixed ones.
pub fn start(ssh: impl Fn() -> Command, options: &[&str], address: &str, command: &[&str]) -> io::Result<Conduit> {
    // `-V` ends it as soon as the options before it have been read.
    let has_remote_command = ssh().args(["-o", NO_REMOTE_COMMAND, "-V"]).output()?.status.success();
    Conduit::through(ssh().args(arguments(options, address, command, has_remote_command)))
}

fn arguments(options: &[&str], address: &str, command: &[&str], has_remote_command: bool) -> Vec<String> {
    let option = |text| ["-o", text];
    // A shell on the other side splits the command again.
    let command = shell_words::join(command);
    // No terminal, and neither the display nor the keys are forwarded.
    let mut words = vec!["-T", "-x", "-a"];
    words.extend(FIXED.into_iter().flat_map(option));
    if has_remote_command {
        words.extend(option(NO_REMOTE_COMMAND));
    }
    words.extend(options);
    words.extend(USUAL.into_iter().flat_map(option));
    words.extend(["--", address, &command]);
    words.into_iter().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_options_override_the_usual_ones_and_never_the_fixed_ones() {
        let words = arguments(&["-p22"], "-node", &["/my bin/qspool", "__agent", "/runs"], true);
        let order = ["BatchMode=yes", NO_REMOTE_COMMAND, "-p22", "ConnectTimeout=10"];
        assert!(order.map(|wanted| words.iter().position(|word| word == wanted).unwrap()).is_sorted(), "{words:?}");
        assert_eq!(words[words.len() - 3..], ["--", "-node", "'/my bin/qspool' __agent /runs"]);
        assert!(!arguments(&[], "node", &[], false).contains(&NO_REMOTE_COMMAND.to_owned()));
    }
}
