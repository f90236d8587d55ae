//! The arguments of the options that Univa Grid Engine and Open Cluster Scheduler have added.

use super::options::{Parsed, Words};
use crate::model::binding::Unit;
use crate::model::demand::{Allocation, Scope, Strength};
use crate::model::details::MailEvents;
use crate::model::job::DependencyKind;
use crate::model::list_edit::{Attribute, ListName};
use crate::model::setting::{AmountPart, Setting};

fn list_named(name: &str) -> Option<ListName> {
    Some(match name {
        "ac" => ListName::Context,
        "e" => ListName::Errors,
        "hold_jid" => ListName::Dependency(DependencyKind::End),
        "hold_jid_ad" => ListName::Dependency(DependencyKind::EachTask),
        "i" => ListName::Input,
        "l_hard" => ListName::Resources(Strength::Hard),
        "l_soft" => ListName::Resources(Strength::Soft),
        "M" => ListName::MailTo,
        "masterl" => ListName::MasterResources,
        "masterq" => ListName::MasterQueues,
        "o" => ListName::Output,
        "q_hard" => ListName::Queues(Strength::Hard),
        "q_soft" => ListName::Queues(Strength::Soft),
        "S" => ListName::Shell,
        "v" => ListName::Variables,
        _ => return None,
    })
}

/// `None` for a list that jobs do not have here.
pub fn put_entry(words: &mut Words) -> Parsed<Option<Setting>> {
    let (list, key, value) = (list_named(&words.text()?), words.bytes()?, Some(words.bytes()?));
    if key.is_empty() && matches!(list, Some(ListName::Context | ListName::Variables | ListName::MailTo)) {
        return Err(words.invalid(key, "the key is empty"));
    }
    Ok(list.map(|list| Setting::Entry { list, key, value }))
}

pub fn removed_entry(words: &mut Words) -> Parsed<Option<Setting>> {
    let (list, key) = (list_named(&words.text()?), words.bytes()?);
    Ok(list.map(|list| Setting::Entry { list, key, value: None }))
}

pub fn cleared(attribute: &str) -> Option<Setting> {
    Some(match attribute {
        "a" => Setting::Cleared(Attribute::StartAfter),
        "A" => Setting::Account(String::new()),
        "ar" => Setting::Reservation(Default::default()),
        "binding" => Setting::Binding(None),
        "CMDARG" => Setting::Arguments(Vec::new()),
        "cwd" | "wd" => Setting::Cleared(Attribute::Directory),
        "dept" => Setting::Department(String::new()),
        "dl" => Setting::Cleared(Attribute::Deadline),
        "j" => Setting::Merge(false),
        "js" => Setting::Share(0),
        "m" => Setting::MailEvents(MailEvents::NEVER),
        "notify" => Setting::Cleared(Attribute::Notify),
        "p" => Setting::Priority(0),
        "P" => Setting::Project(String::new()),
        "par" => Setting::Allocation(None),
        "pe" | "pe_name" => Setting::Cleared(Attribute::Parallel),
        "r" => Setting::Cleared(Attribute::Rerun),
        "R" => Setting::Reserve(false),
        "tc" => Setting::MaxRunning(0),
        "tcon" => Setting::Concurrent(false),
        "umask" => Setting::Umask(None),
        _ => Setting::Cleared(Attribute::List(list_named(attribute)?)),
    })
}

pub fn scope(text: &str) -> Result<Scope, String> {
    match text {
        "global" => Ok(Scope::Global),
        "master" => Ok(Scope::Master),
        "slave" => Ok(Scope::Slave),
        _ => Err("it takes global, master or slave".to_owned()),
    }
}

pub fn allocation(words: &mut Words) -> Parsed<Setting> {
    let expected = "it takes $pe_slots, $fill_up, $round_robin or a number of slots; a shell needs quotes around the $";
    let rule = Some(words.parsed(|text| Allocation::parse(text).ok_or(expected.to_owned()))?);
    Ok(if words.scope == Scope::Master { Setting::MasterAllocation(rule) } else { Setting::Allocation(rule) })
}

pub fn binding_unit(text: &str) -> Result<Setting, String> {
    let unit = match text {
        "T" => Unit::Thread,
        "C" => Unit::Core,
        "S" => Unit::Socket,
        _ => return Err("it takes T, C or S".to_owned()),
    };
    Ok(Setting::BindingAmount(AmountPart::Unit(unit)))
}

pub fn binding_type(text: &str) -> Result<Setting, String> {
    match text {
        "slot" | "host" => Ok(Setting::BindingAmount(AmountPart::IsPerHost(text == "host"))),
        _ => Err("it takes slot or host".to_owned()),
    }
}

pub fn umask(text: &str) -> Result<Setting, String> {
    let mask = u32::from_str_radix(text, 8).ok().filter(|mask| *mask <= 0o777);
    Ok(Setting::Umask(Some(mask.ok_or("it takes an octal number up to 777")?)))
}
