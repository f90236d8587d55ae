//! Warnings in words: what lenient mode has changed, and likely mistakes.

use crate::protocol::{Notice, Unknown, Warning};

impl From<Warning> for Notice {
    fn from(warning: Warning) -> Notice {
        Notice::Warning(match warning {
            Warning::Dropped(what) => format!("dropped the unknown {}", unknown(&what)),
            Warning::DroppedOption(option) => format!("dropped the option {option}, which this job cannot have here"),
            Warning::SmpInsteadOf(name) => format!("using \"smp\" for the unknown parallel environment \"{name}\""),
            Warning::Reread { request, number } => format!("read {request} as {}={number:.0}", request.name),
            Warning::FewerSlots { asked, given } => {
                format!("asking for {given} slots in place of {asked}, since there are no more")
            }
            Warning::LessMemory { asked, given } => {
                format!("asking for {}={given} in place of {}, since no host has that much", asked.name, asked.value)
            }
            Warning::HostDrained(host) => format!("{host} is drained until `qspool host resume {host}`"),
            Warning::OnlyManagersApply => "only a manager, on an administrative host, could apply this".to_owned(),
            Warning::NoHostMeets(request) => format!("dropped {request}, which no host meets"),
            Warning::Renamed { asked, given } => format!("calling the job \"{given}\" in place of {asked:?}"),
            Warning::ColonInPath(path) => {
                format!("taking all of {path} as a path, since it begins with no host's name")
            }
            Warning::NoPredecessorMatches(name) => {
                format!("no job matches \"{name}\", so this job will not wait for it")
            }
            Warning::CanNeverRun(obstacle) => can_never_run(&obstacle),
            Warning::PrivilegesNotCopied => {
                "the priority and tickets that only an operator can give were not copied".to_owned()
            }
            Warning::SubmitHostWithoutWay(host) => {
                format!("commands on {host} reach this spool only after `qspool host add {host} --via ssh --login`")
            }
            Warning::MakeLeftOut => {
                "left \"make\" out of pe_list, since there is no such parallel environment".to_owned()
            }
        })
    }
}

pub(super) fn can_never_run(obstacle: &Option<String>) -> String {
    format!(
        "no queue can ever run this job{}",
        obstacle.as_ref().map_or(String::new(), |first| format!(": it {first}"))
    )
}

fn unknown(what: &Unknown) -> String {
    match what {
        Unknown::Resource(name) => format!("resource \"{name}\""),
        Unknown::Host(name) => format!("host \"{name}\""),
        Unknown::Queues(names) => format!("queue \"{}\"", names.join(",")),
        Unknown::Environment(name) => format!("parallel environment \"{name}\""),
        Unknown::Project(name) => format!("project \"{name}\""),
        Unknown::Reservation(id) => format!("advance reservation {id}"),
    }
}
