//! From YAML to a configuration that has been checked as a whole.

use serde_yaml::Value;

use super::{CHILDREN, OVERRIDES, REMOVED, RULES, SECTIONS, SHARES, is_list_of_names, locate, section};
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::share_tree::Node;
use crate::syntax::config::object::check_name;
use crate::syntax::config::schema::{Schema, VIA};
use crate::syntax::config::shape::Shape;
use crate::syntax::config::{TextError, automatic_users, fresh, quota, share_tree};
use crate::syntax::resolve::{ConfigError, check_parameters, resolve};
use crate::syntax::{decode, join};

type Read<T = ()> = Result<T, TextError>;

const QUOTE_IT: &str = "text that begins with *, @, !, & or { needs quotes";

/// `present` is the spool's configuration, whose automatically added users stay.
pub fn read(file: &[u8], present: &Config) -> Read<Config> {
    let text = &*decode(file);
    let unreadable = |error: serde_yaml::Error| TextError {
        line: error.location().map(|location| location.line()),
        problem: match error.to_string() {
            problem if problem.contains("duplicate entry") => problem,
            problem => format!("{problem} ({QUOTE_IT})"),
        },
    };
    let mut value: Value = serde_yaml::from_str(text).map_err(unreadable)?;
    value.apply_merge().map_err(unreadable)?;
    let document = Located { text, path: Vec::new(), value: &value };
    let mut config: Config =
        [Kind::Settings, Kind::Scheduler, Kind::Host].into_iter().map(|kind| (kind, Object::named(GLOBAL))).collect();
    let kept = present.all(Kind::Complex).filter(|complex| fresh::is_reserved_memory(complex)).cloned();
    for complex in fresh::standard_complexes().into_iter().chain(kept) {
        config.put(Kind::Complex, complex);
    }
    let sections = Some(document.entries()?)
        .filter(|sections| !sections.is_empty())
        .ok_or("the file holds no configuration".to_owned())?;
    for (name, place) in sections {
        let known = SECTIONS.iter().find(|(known, _)| *known == name);
        read_section(
            known
                .ok_or_else(|| {
                    place.error(format!("\"{name}\" is none of {}", join(SECTIONS.map(|(name, _)| name), ", ")))
                })?
                .1,
            &place,
            &mut config,
        )?;
    }
    for user in present
        .all(Kind::User)
        .filter(|user| automatic_users::is_automatic(present, user) && config.get(Kind::User, &user.name).is_none())
        .collect::<Vec<_>>()
    {
        config.put(
            Kind::User,
            automatic_users::automatic_user(&config, &user.name, Schema::of(Kind::User).value(user, "delete_time")),
        );
    }
    share_tree::follow_projects(&mut config);
    resolve(&config).and_then(|_| check_parameters(present, &config)).map_err(|error| {
        let path = override_at_fault(&value, &error).unwrap_or_else(|| path_of(&error));
        TextError { line: locate::line(text, &path), problem: error.to_string() }
    })?;
    Ok(config)
}

/// The path of a queue's override, if the error quotes its host or a word of its value.
fn override_at_fault(document: &Value, error: &ConfigError) -> Option<Vec<String>> {
    let (field, message) = (error.field?, error.to_string());
    let is_quoted = |value: &Value| {
        let text = serde_yaml::to_string(value).unwrap_or_default();
        text.split([' ', '\n', ',', ':', '=', '\'']).any(|word| message.contains(&format!("\"{word}\"")))
    };
    let overrides = document.get(section(error.kind))?.get(&error.name)?.get(OVERRIDES)?.as_mapping()?;
    let (host, _) =
        overrides.iter().find(|(host, own)| own.get(field).is_some_and(|value| is_quoted(value) || is_quoted(host)))?;
    Some([section(error.kind), &error.name, OVERRIDES, host.as_str()?, field].map(str::to_owned).to_vec())
}

fn path_of(ConfigError { kind, name, field, .. }: &ConfigError) -> Vec<String> {
    let steps = match kind {
        Kind::Settings if name != GLOBAL => vec![OVERRIDES, name],
        Kind::Settings | Kind::Scheduler | Kind::ShareTree => Vec::new(),
        _ => vec![name.as_str()],
    };
    let field = field.map(|field| if field == "limit" { RULES } else { field });
    [section(*kind)].into_iter().chain(steps).chain(field).map(str::to_owned).collect()
}

fn read_section(kind: Kind, place: &Located<'_>, config: &mut Config) -> Read {
    match kind {
        _ if is_list_of_names(kind) => {
            for item in place.items()? {
                if kind == Kind::SubmitHost && item.value.is_mapping() {
                    for (name, entry) in item.entries()? {
                        config.put(kind, object(kind, entry.named(kind, &name)?, &entry)?);
                    }
                } else {
                    config.put(kind, item.named(kind, &item.scalar()?)?);
                }
            }
        }
        Kind::Settings | Kind::Scheduler => {
            config.put(kind, object(kind, Object::named(GLOBAL), place)?);
            for (_, hosts) in place.entries()?.iter().filter(|(key, _)| key == OVERRIDES && kind == Kind::Settings) {
                for (host, own) in hosts.entries()? {
                    config.put(kind, object(kind, own.named(kind, &host)?, &own)?);
                }
            }
        }
        Kind::ShareTree => match &nodes(place, 0)?[..] {
            [] => {}
            [root] => config.put(kind, share_tree::object(root)),
            _ => return Err(place.error("a share tree has one root")),
        },
        _ => {
            for (name, entry) in place.entries()? {
                let standard = if kind == Kind::Complex { config.get(kind, &name).cloned() } else { None };
                let start = match (kind, standard, entry.value.as_str()) {
                    (_, Some(_), Some(REMOVED)) => {
                        config.remove(kind, &name);
                        continue;
                    }
                    (Kind::Complex, None, Some(REMOVED)) => {
                        return Err(entry.error(format!("\"{name}\" is no standard complex")));
                    }
                    (_, Some(standard), _) => standard,
                    (Kind::QuotaSet, ..) => entry.named(kind, &name)?.with("enabled", "TRUE"),
                    _ => entry.named(kind, &name)?,
                };
                config.put(kind, object(kind, start, &entry)?);
            }
        }
    }
    Ok(())
}

fn nodes(place: &Located<'_>, depth: usize) -> Read<Vec<Node>> {
    let shares = |place: &Located<'_>| place.scalar()?.parse().map_err(|_| place.error("shares are a whole number"));
    let node = |(name, entry): (String, Located<'_>)| {
        let mut node = Node { name, ..Node::default() };
        if !entry.value.is_mapping() {
            return Ok(Node { shares: shares(&entry)?, ..node });
        }
        for (key, part) in entry.entries()? {
            match key.as_str() {
                SHARES => node.shares = shares(&part)?,
                CHILDREN if depth < share_tree::MAX_DEPTH => node.children = nodes(&part, depth + 1)?,
                _ => {
                    return Err(part.error(format!(
                        "a node has only {SHARES} and {CHILDREN}, to a depth of {}",
                        share_tree::MAX_DEPTH
                    )));
                }
            }
        }
        Ok(node)
    };
    place.entries()?.into_iter().map(node).collect()
}

fn object(kind: Kind, mut object: Object, place: &Located<'_>) -> Read<Object> {
    let (schema, entries) = (Schema::of(kind), place.entries()?);
    let text_of =
        |key: &str, entry: &Located<'_>| entry.text(schema.field(key).map_err(|problem| entry.error(problem))?.2);
    for (key, entry) in &entries {
        match (kind, key.as_str()) {
            (Kind::Queue | Kind::Settings, OVERRIDES) => {}
            (Kind::Host | Kind::SubmitHost, VIA) => {
                let text = entry.scalar()?;
                crate::syntax::route::parse(&text).map_err(|problem| entry.error(problem))?;
                object.set(VIA, text);
            }
            (Kind::QuotaSet, RULES) => {
                let rule =
                    |item: &Located<'_>| quota::parse_rule(&item.scalar()?).map_err(|problem| item.error(problem));
                quota::set_rules(&mut object, &entry.items()?.iter().map(rule).collect::<Read<Vec<_>>>()?);
            }
            _ => schema.assign(&mut object, key, &text_of(key, entry)?).map_err(|problem| entry.error(problem))?,
        }
    }
    for (_, overrides) in entries.iter().filter(|(key, _)| kind == Kind::Queue && key == OVERRIDES) {
        for (host, own) in overrides.entries()? {
            for (key, entry) in own.entries()? {
                let value = format!("{},[{host}={}]", schema.value(&object, &key), text_of(&key, &entry)?);
                schema.assign(&mut object, &key, &value).map_err(|problem| entry.error(problem))?;
            }
        }
    }
    Ok(object)
}

/// A value, and where it is in the text.
struct Located<'a> {
    text: &'a str,
    path: Vec<String>,
    value: &'a Value,
}

impl<'a> Located<'a> {
    fn error(&self, problem: impl Into<String>) -> TextError {
        TextError { line: locate::line(self.text, &self.path), problem: problem.into() }
    }

    fn unexpected(&self, expected: &str) -> TextError {
        match self.value {
            Value::Tagged(tagged) => self.error(format!("YAML takes {} for a tag; {QUOTE_IT}", tagged.tag)),
            _ => self
                .error(format!("{}: {expected} is expected here", self.path.last().map_or("the file", String::as_str))),
        }
    }

    fn within(&self, step: String, value: &'a Value) -> Located<'a> {
        Located { text: self.text, path: self.path.iter().cloned().chain([step]).collect(), value }
    }

    fn named(&self, kind: Kind, name: &str) -> Read<Object> {
        check_name(kind, name).map(|()| Object::named(name)).map_err(|problem| self.error(problem))
    }

    fn entries(&self) -> Read<Vec<(String, Located<'a>)>> {
        let entry = |(key, value): (&'a Value, &'a Value)| match key {
            Value::String(key) => Ok((key.clone(), self.within(key.clone(), value))),
            Value::Number(number) if !number.is_f64() => {
                Ok((number.to_string(), self.within(number.to_string(), value)))
            }
            _ => Err(self.error(format!("a key here is not plain text; {QUOTE_IT}"))),
        };
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Mapping(mapping) => mapping.iter().map(entry).collect(),
            _ => Err(self.unexpected("a mapping of keys to values")),
        }
    }

    fn items(&self) -> Read<Vec<Located<'a>>> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Sequence(items) => {
                Ok(items.iter().enumerate().map(|(at, item)| self.within(at.to_string(), item)).collect())
            }
            _ => Err(self.unexpected("a list")),
        }
    }

    fn scalar(&self) -> Read<String> {
        match self.value {
            Value::String(text) => Ok(text.trim().to_owned()),
            Value::Bool(truth) => Ok(truth.to_string()),
            Value::Number(number) => Ok(number
                .is_f64()
                .then(|| locate::spelling(self.text, &self.path))
                .flatten()
                .unwrap_or(number.to_string())),
            _ => Err(self.unexpected("a single value")),
        }
    }

    /// As `qconf` would be given it.
    fn text(&self, shape: Shape) -> Read<String> {
        let entries = match (self.value, shape) {
            (Value::Bool(truth), Shape::Choice(choices)) if choices.contains(&"YES") => {
                return Ok(if *truth { "YES" } else { "NO" }.to_owned());
            }
            // Older YAML's words for the two truths.
            (Value::String(word), Shape::Bool) if ["yes", "on"].contains(&&*word.to_lowercase()) => {
                return Ok("TRUE".to_owned());
            }
            (Value::String(word), Shape::Bool) if ["no", "off"].contains(&&*word.to_lowercase()) => {
                return Ok("FALSE".to_owned());
            }
            (Value::Null, _) if shape.is_list() => Vec::new(),
            (Value::Sequence(_), _) if shape.is_list() || shape == Shape::Subordinates => {
                self.items()?.iter().map(Located::scalar).collect::<Read<_>>()?
            }
            (Value::Mapping(_), Shape::Pairs) => self
                .entries()?
                .iter()
                .map(|(name, value)| Ok(format!("{name}={}", value.scalar()?)))
                .collect::<Read<_>>()?,
            _ => return self.scalar(),
        };
        Ok(shape.join(entries))
    }
}
