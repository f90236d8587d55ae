//! Changing one field of an object: `qconf -aattr`, `-mattr`, `-dattr`, `-rattr` and `-purge`.

use super::quota;
use super::schema::Schema;
use super::shape::{PerHost, Shape, key};
use crate::model::config::{Edit, Kind, Object};
use crate::syntax::{is_none, items, join};

/// `part` is a queue's host or host group, or a quota set's rule. Returns remarks on what was left as it was.
pub fn edit(
    kind: Kind,
    object: &mut Object,
    part: Option<&str>,
    edit: Edit,
    field: &str,
    value: &str,
) -> Result<Vec<String>, String> {
    let schema = Schema::of(kind);
    // Grid Engine names some objects only by their kind.
    let owner = match kind {
        Kind::HostGroup => "hostgroup",
        Kind::Environment => "pe",
        Kind::Host => "exechost",
        _ => &object.name,
    };
    let mut editor = Editor { edit, field, owner: owner.to_owned(), remarks: Vec::new() };
    if kind == Kind::QuotaSet && (part.is_some() || field == "limit") {
        edit_rule(object, part, &mut editor, value)?;
    } else if kind == Kind::QuotaSet && field == "description" && !matches!(edit, Edit::Delete | Edit::Purge) {
        quota::describe(object, value)?;
    } else if edit == Edit::Purge {
        purge(&schema, object, part.ok_or("name the host or host group: QUEUE@HOST")?, field)?;
    } else if schema.varies_by_host(field) {
        let shape = schema.field(field)?.2;
        let mut values = PerHost::parse(schema.value(object, field))?;
        // The value may itself name hosts: `[node1=4]` or `2,[node1=4]`.
        let given = PerHost::parse(&if value.starts_with('[') { format!(",{value}") } else { value.to_owned() })?;
        // Before hosts' entries, NONE only fills the place of the default, unless the whole value is replaced.
        let is_filler =
            given.default.is_empty() || (is_none(&given.default) && shape.is_list() && edit != Edit::Replace);
        let own = (!is_filler || given.overrides.is_empty()).then_some((part, &given.default));
        for (place, value) in
            own.into_iter().chain(given.overrides.iter().map(|(place, value)| (Some(place.as_str()), value)))
        {
            editor.change_for(&mut values, place, shape, value)?;
        }
        schema.assign(object, field, &values.to_string())?;
    } else {
        let changed = editor.changed(schema.field(field)?.2, schema.value(object, field), value)?;
        schema.assign(object, field, &changed)?;
    }
    Ok(editor.remarks)
}

struct Editor<'a> {
    edit: Edit,
    field: &'a str,
    owner: String,
    remarks: Vec<String>,
}

impl Editor<'_> {
    fn change_for(
        &mut self,
        values: &mut PerHost,
        place: Option<&str>,
        shape: Shape,
        value: &str,
    ) -> Result<(), String> {
        let Some(place) = place else {
            return self.changed(shape, &values.default, value).map(|new| values.default = new);
        };
        match values.overrides.iter().position(|(known, _)| known == place) {
            Some(at) if self.edit == Edit::Delete && !shape.is_list() => drop(values.overrides.remove(at)),
            Some(at) => values.overrides[at].1 = self.changed(shape, &values.overrides[at].1, value)?,
            None if self.edit == Edit::Delete => {}
            None => values.overrides.push((place.to_owned(), self.changed(shape, "NONE", value)?)),
        }
        Ok(())
    }

    fn changed(&mut self, shape: Shape, old: &str, given: &str) -> Result<String, String> {
        // Subordinates are a list too, unless they are written slot-wise.
        let is_plain_list = shape == Shape::Subordinates && !old.contains('(') && !given.contains('(');
        let shape = if is_plain_list { Shape::Names } else { shape };
        match (self.edit, shape.is_list()) {
            (Edit::Delete, false) => {
                return Err(format!("\"{}\" is no list, so nothing can be deleted from it", self.field));
            }
            (Edit::Replace, _) | (_, false) => return Ok(given.to_owned()),
            // Its words make up one value.
            (Edit::Modify, _) if self.field == "qtype" => return Ok(given.to_owned()),
            _ => {}
        }
        let mut entries = shape.split(old)?;
        let given = if self.edit == Edit::Delete { Shape::Names.split(given)? } else { shape.split(given)? };
        let list = format!("\"{}\" of \"{}\"", self.field, self.owner);
        if self.edit == Edit::Modify && given.is_empty() {
            entries.clear();
        }
        for entry in given {
            let name = key(&entry);
            match (self.edit, entries.iter().position(|known| key(known) == name)) {
                (Edit::Add, Some(_)) => {
                    self.remarks.push(format!("No modification because \"{name}\" already exists in {list}"))
                }
                (Edit::Delete, Some(at)) => drop(entries.remove(at)),
                (Edit::Delete, None) => self.remarks.push(format!("\"{name}\" does not exist in {list}")),
                (_, Some(at)) => entries[at] = entry,
                (Edit::Modify, None) if self.remarks.is_empty() => {
                    self.remarks.push(match entries.is_empty() {
                        true => format!("{list} is empty - Adding new element(s)."),
                        false => format!("Unable to find \"{name}\" in {list} - Adding new element."),
                    });
                    entries.push(entry);
                }
                (_, None) => entries.push(entry),
            }
        }
        Ok(shape.join(entries))
    }
}

fn purge(schema: &Schema, queue: &mut Object, place: &str, fields: &str) -> Result<(), String> {
    let all = || schema.fields.iter().map(|field| field.0).collect();
    let mut purged = false;
    for field in if fields == "*" { all() } else { items(fields).collect::<Vec<_>>() } {
        let old = schema.value(queue, schema.field(field)?.0);
        let new = if schema.varies_by_host(field) {
            let mut values = PerHost::parse(old)?;
            values.overrides.retain(|(known, _)| known != place);
            values.to_string()
        } else {
            Shape::Names.join(items(old).filter(|host| *host != place).map(str::to_owned).collect())
        };
        purged |= new != old;
        queue.set(field, new);
    }
    if purged { Ok(()) } else { Err(format!("\"{fields}\" has no value of its own for \"{place}\"")) }
}

fn edit_rule(set: &mut Object, which: Option<&str>, editor: &mut Editor<'_>, value: &str) -> Result<(), String> {
    let mut rules = quota::rules(set)?;
    let which = which.ok_or("name the rule: SET/NUMBER or SET/NAME")?;
    let at = quota::find_rule(&rules, which).ok_or_else(|| format!("there is no rule \"{which}\""))?;
    match editor.field {
        "name" => rules[at].name = Some(value.to_owned()),
        "limit" => {
            let old = join(rules[at].limits.iter().map(|(name, limit)| format!("{name}={limit}")), ",");
            rules[at].limits = quota::parse_limits(&editor.changed(Shape::Pairs, &old, value)?)?;
        }
        other => return Err(format!("a rule has no attribute \"{other}\", only name and limit")),
    }
    quota::set_rules(set, &rules);
    Ok(())
}
