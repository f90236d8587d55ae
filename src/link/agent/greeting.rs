//! An agent's first lines. The last is the same in every release, since links of the first one compare it whole.

use crate::protocol;
use crate::sys::{machine, user};

const MACHINE: &str = "qspool machine ";
const USER: &str = "qspool uid ";
const AGENT: &str = "qspool agent ";
const FIRST_RELEASE: &str = "0.1.0";

#[derive(Debug, PartialEq)]
pub struct Greeting {
    pub processors: u32,
    /// Its `machine::identity`. An agent of the first release does not say.
    pub machine: Option<String>,
    /// The uid that the SSH login has led to. An agent of the first release does not send it.
    pub uid: Option<u32>,
}

impl Greeting {
    /// Whether it does more than run batch jobs.
    pub fn is_full(&self) -> bool {
        self.machine.is_some()
    }
}

fn version() -> String {
    format!("{FIRST_RELEASE} (protocol {})", protocol::AGENT_VERSION)
}

pub(in crate::link) fn own() -> String {
    format!("{MACHINE}{}\n{USER}{}\n{AGENT}{} {}\n", machine::identity(), user::uid(), machine::processors(), version())
}

/// It is given one line after another, and answers at the greeting's last. Profiles may print anything first.
pub(in crate::link) fn greeting_reader() -> impl FnMut(&str) -> Option<Result<Greeting, String>> {
    let (mut machine, mut uid) = (None, None);
    move |line| {
        if let Some((_, identity)) = line.split_once(MACHINE) {
            machine = Some(identity.to_owned());
        } else if let Some((_, number)) = line.split_once(USER) {
            uid = number.parse().ok();
        }
        let (processors, theirs) = line.split_once(AGENT)?.1.split_once(' ')?;
        Some(match processors.parse() {
            Ok(processors) if theirs == version() => Ok(Greeting { processors, machine: machine.take(), uid }),
            _ => Err(format!("qspool there is {theirs}, and here {}; install the same on both", version())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_of_this_release_and_of_the_first_are_told_apart_and_others_are_refused() {
        for (text, is_full) in [
            (format!("a profile's words {}", own()), Some(Some(true))),
            ("Last login: today\nqspool agent 8 0.1.0 (protocol 2)".to_owned(), Some(Some(false))),
            ("qspool agent 8 0.0.1 (protocol 1)".to_owned(), Some(None)),
            (format!("qspool agent many {}", version()), Some(None)),
            ("Last login: today".to_owned(), None),
        ] {
            let greeting = text.lines().find_map(greeting_reader());
            assert_eq!(greeting.map(|read| read.ok().map(|greeting| greeting.is_full())), is_full, "{text}");
        }
    }
}
