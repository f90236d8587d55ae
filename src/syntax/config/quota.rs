//! Quota sets and their rules.

use std::fmt;

use super::schema::Schema;
use super::shape::Shape;
use super::{Loaded, TextError, key_and_value};
use crate::model::config::{Kind, Object};
use crate::model::quota::{Filter, Rule};
use crate::syntax::{is_none, join};

const RULES: &str = "limit";
/// The field is there if the description was written without quotes, and so is shown without them.
const UNQUOTED: &str = "unquoted";
pub const FILTERS: [&str; 5] = ["users", "projects", "pes", "queues", "hosts"];

pub fn rule_texts(set: &Object) -> impl Iterator<Item = &str> {
    set.fields.get(RULES).into_iter().flat_map(|rules| rules.lines())
}

pub fn rules(set: &Object) -> Result<Vec<Rule>, String> {
    rule_texts(set).map(parse_rule).collect()
}

pub fn set_rules(set: &mut Object, rules: &[Rule]) {
    set.set(RULES, join(rules, "\n"));
}

/// Finds a rule by its name or its number, counted from one.
pub fn find_rule(rules: &[Rule], wanted: &str) -> Option<usize> {
    let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < rules.len());
    rules.iter().position(|rule| rule.name.as_deref() == Some(wanted)).or_else(by_number)
}

/// `[name N] [users F] [projects F] [pes F] [queues F] [hosts F] to RESOURCE=LIMIT,...`
pub fn parse_rule(text: &str) -> Result<Rule, String> {
    let in_rule = |problem: String| format!("{problem}, in the rule \"{text}\"");
    let mut words = tight_words(text).into_iter().peekable();
    words.next_if(|word| word == RULES);
    let mut rule = Rule::default();
    loop {
        let keyword = words.next().ok_or_else(|| in_rule("\"to\" and the limits are missing".to_owned()))?;
        let slot = match keyword.as_str() {
            "to" => break,
            "name" if rule.name.is_none() => {
                rule.name = words.next();
                continue;
            }
            "users" => &mut rule.users,
            "projects" => &mut rule.projects,
            "pes" => &mut rule.environments,
            "queues" => &mut rule.queues,
            "hosts" => &mut rule.hosts,
            _ => {
                return Err(in_rule(format!(
                    "\"{keyword}\" stands where \"to\" or one of {} belongs",
                    FILTERS.join(", ")
                )));
            }
        };
        let filter = parse_filter(&words.next().filter(|word| word != "to").unwrap_or_default());
        if slot.replace(filter.map_err(|problem| in_rule(format!("{keyword}: {problem}")))?).is_some() {
            return Err(in_rule(format!("\"{keyword}\" is given twice")));
        }
    }
    rule.limits = parse_limits(&join(words, ",")).map_err(in_rule)?;
    if rule.limits.is_empty() { Err(in_rule("no limit follows \"to\"".to_owned())) } else { Ok(rule) }
}

pub fn parse_limits(text: &str) -> Result<Vec<(String, String)>, String> {
    let pairs = Shape::Pairs.split(text)?;
    Ok(pairs
        .iter()
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, limit)| (name.to_owned(), limit.to_owned()))
        .collect())
}

/// Splits at blanks, except at those that people put around commas, braces and equals signs.
fn tight_words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match words.last_mut().filter(|last| last.ends_with([',', '{', '=']) || word.starts_with([',', '}', '='])) {
            Some(last) => *last += word,
            None => words.push(word.to_owned()),
        }
    }
    words
}

fn parse_filter(text: &str) -> Result<Filter, String> {
    let braced = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let mut filter = Filter { each: braced.is_some(), ..Filter::default() };
    for entry in braced.unwrap_or(text).split(',') {
        let (list, name) =
            entry.strip_prefix('!').map_or((&mut filter.included, entry), |name| (&mut filter.excluded, name));
        if name.is_empty() || name.contains(['{', '}', '=']) {
            return Err(format!("\"{text}\" is not a list of names, with or without braces around it"));
        }
        list.push(name.to_owned());
    }
    Ok(filter)
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries =
            join(self.included.iter().cloned().chain(self.excluded.iter().map(|name| format!("!{name}"))), ",");
        if self.each { write!(f, "{{{entries}}}") } else { f.write_str(&entries) }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "name {name} ")?;
        }
        for (keyword, filter) in FILTERS.iter().zip(self.filters()) {
            if let Some(filter) = filter {
                write!(f, "{keyword} {filter} ")?;
            }
        }
        write!(f, "to {}", join(self.limits.iter().map(|(name, limit)| format!("{name}={limit}")), ","))
    }
}

fn unquoted(value: &str) -> &str {
    Some(value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value))
        .filter(|bare| !bare.is_empty())
        .unwrap_or("NONE")
}

pub(super) fn describe(set: &mut Object, value: &str) -> Result<(), String> {
    set.fields.remove(UNQUOTED);
    if unquoted(value) == value && !is_none(value) {
        set.set(UNQUOTED, "TRUE");
    }
    Schema::of(Kind::QuotaSet).assign(set, "description", unquoted(value))
}

pub(super) fn parse_sets(lines: &[(usize, String)]) -> Result<Loaded, TextError> {
    let mut sets: Vec<Object> = Vec::new();
    let mut open: Option<(Object, Vec<Rule>)> = None;
    for (number, line) in lines {
        let mut read = || match (key_and_value(line), &mut open) {
            (("{", ""), None) => {
                open = Some(Default::default());
                Ok(())
            }
            (("}", ""), Some((set, rules))) => {
                if set.name.is_empty() {
                    return Err("the set has no name".to_owned());
                } else if sets.iter().any(|earlier| earlier.name == set.name) {
                    return Err(format!("the set \"{}\" is given twice", set.name));
                }
                set_rules(set, rules);
                sets.extend(open.take().map(|(set, _)| set));
                Ok(())
            }
            ((RULES, rule), Some((_, rules))) => parse_rule(rule).map(|rule| rules.push(rule)),
            (("name", name), Some((set, _))) => {
                set.name = name.to_owned();
                Ok(())
            }
            (("description", value), Some((set, _))) => describe(set, value),
            ((key, value), Some((set, _))) => Schema::of(Kind::QuotaSet).assign(set, key, unquoted(value)),
            (_, None) => Err(format!("\"{line}\" stands where a line with only {{ belongs")),
        };
        read().map_err(TextError::at(*number))?;
    }
    if open.is_some() {
        Err("the last set lacks its closing }".to_owned().into())
    } else {
        Ok(Loaded { objects: sets, dropped: Vec::new() })
    }
}

pub(super) fn print_set(set: &Object) -> String {
    let schema = Schema::of(Kind::QuotaSet);
    let description = schema.value(set, "description");
    let is_bare = is_none(description) || set.fields.contains_key(UNQUOTED);
    let description = if is_bare { description.to_owned() } else { format!("\"{description}\"") };
    let head = [("name", set.name.as_str()), ("description", &description), ("enabled", schema.value(set, "enabled"))];
    let lines = head.into_iter().chain(rule_texts(set).map(|rule| (RULES, rule)));
    format!(
        "{{\n{}}}\n",
        lines.map(|(key, value)| format!("   {key:<width$}{value}\n", width = schema.column)).collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_printed_in_normal_form() {
        let rule = parse_rule("limit hosts { @big, !node3 } name top users a, b to slots = 2, lic=1").unwrap();
        assert_eq!(rule.to_string(), "name top users a,b hosts {@big,!node3} to slots=2,lic=1");
    }

    #[test]
    fn a_faulty_rule_says_what_is_wrong() {
        for (rule, cause) in [
            ("users {*}", "\"to\" and the limits are missing"),
            ("users {*} slots=2", "\"slots=2\" stands where"),
            ("users {* to slots=2", "\"{*\" is not a list"),
            ("users a users b to slots=2", "given twice"),
            ("to slots", "name=value"),
            ("users * to", "no limit"),
        ] {
            assert!(parse_rule(rule).unwrap_err().contains(cause), "{rule}");
        }
    }
}
