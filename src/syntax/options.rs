//! Grid Engine's command-line grammar: single-dash words, each of which takes its own arguments.
//!
//! A command's options are rows of one table, which feeds its parser and its `-help`.

use std::collections::VecDeque;
use std::fmt::Write;
use std::str::FromStr;

use bstr::{BString, ByteSlice};

use crate::model::collections::SortIndirectly;
use crate::model::demand::{Scope, Strength};
use crate::model::dialect::Dialect;
use crate::model::value::parse_scaled;

const NO_COUNT: &str = "it takes a whole number, not below zero";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OptionError {
    #[error("invalid option argument \"{0}\"")]
    Unknown(BString),
    #[error("{0} option must have argument")]
    Missing(&'static str),
    #[error("invalid option argument \"{option} {value}\": {why}")]
    Invalid { option: &'static str, value: BString, why: String },
    /// It has the right form, and Grid Engine leaves the refusal to its master, with another exit status.
    #[error("invalid option argument \"{option} {value}\": {why}")]
    Impossible { option: &'static str, value: BString, why: String },
    #[error("Unknown option \"{0}\"")]
    Stray(BString),
    #[error("{option} is not supported: {why}")]
    Unsupported { option: &'static str, why: &'static str },
    #[error("{0}")]
    Malformed(String),
}

/// What is wrong with an option's argument.
#[derive(Debug, PartialEq)]
pub enum Flaw {
    Invalid(String),
    Impossible(String),
}

impl From<String> for Flaw {
    fn from(why: String) -> Flaw {
        Flaw::Invalid(why)
    }
}

impl From<&str> for Flaw {
    fn from(why: &str) -> Flaw {
        Flaw::Invalid(why.to_owned())
    }
}

pub type Parsed<T = ()> = Result<T, OptionError>;

/// One option of a command whose parsed form is `T`.
pub struct Opt<T> {
    pub row: Row,
    pub read: fn(&mut T, &mut Words) -> Parsed,
}

/// An option as the help, the manual and the completions show it.
#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub takes: &'static str,
    pub help: &'static str,
    /// It is known only so that the refusal can say why.
    pub is_refused: bool,
}

pub const fn opt<T>(
    name: &'static str,
    takes: &'static str,
    help: &'static str,
    read: fn(&mut T, &mut Words) -> Parsed,
) -> Opt<T> {
    Opt { row: Row { name, takes, help, is_refused: false }, read }
}

pub const fn refused<T>(
    name: &'static str,
    takes: &'static str,
    help: &'static str,
    read: fn(&mut T, &mut Words) -> Parsed,
) -> Opt<T> {
    Opt { row: Row { name, takes, help, is_refused: true }, read }
}

/// Stores an option's value; with it, most rows fit on one line.
pub fn set<V>(place: &mut V, value: V) -> Parsed {
    *place = value;
    Ok(())
}

pub fn push<V>(list: &mut Vec<V>, values: impl IntoIterator<Item = V>) -> Parsed {
    list.extend(values);
    Ok(())
}

pub struct Table<T: 'static> {
    pub command: &'static str,
    pub operands: &'static str,
    /// In groups, so that related commands can share rows.
    pub options: &'static [&'static [Opt<T>]],
}

/// A table without its parsers.
pub struct Outline {
    pub operands: &'static str,
    pub rows: Vec<Row>,
}

/// Where a run of options ended.
#[derive(Debug, PartialEq)]
pub enum Stop {
    End,
    /// The next word is no option.
    Operand,
    Help,
}

impl<T> Table<T> {
    fn all_options(&self) -> impl Iterator<Item = &'static Opt<T>> {
        self.options.iter().copied().flatten()
    }

    fn rows(&self) -> impl Iterator<Item = Row> {
        self.all_options().map(|option| option.row)
    }

    /// Reads options up to the first word that is none, which stays in `words`.
    pub fn read(&self, parsed: &mut T, words: &mut Words) -> Parsed<Stop> {
        while words.next_is_option() {
            if words.peek().is_some_and(|word| word == "--") && self.rows().all(|row| row.name != "--") {
                break;
            }
            let mut name = words.take().unwrap_or_default();
            if name.starts_with(b"--")
                && let Some((long, value)) = name.clone().split_once_str("=")
                && self.rows().any(|row| !row.takes.is_empty() && row.name.as_bytes() == long)
            {
                words.rest.push_front(value.into());
                name = long.into();
            }
            if name == "-help" || name == "--help" {
                return Ok(Stop::Help);
            }
            let option = self.all_options().find(|option| name == option.row.name).ok_or(OptionError::Unknown(name))?;
            words.option = option.row.name;
            (option.read)(parsed, words)?;
        }
        Ok(if words.rest.is_empty() { Stop::End } else { Stop::Operand })
    }

    pub fn outline(&self) -> Outline {
        Outline::new(self.operands, self.rows().collect())
    }

    pub fn help(&self, dialect: Dialect) -> String {
        format!("{}\n{}", dialect.version_line(), self.outline().help(self.command))
    }
}

impl Outline {
    fn new(operands: &'static str, mut rows: Vec<Row>) -> Outline {
        rows.push(Row { name: "-help", takes: "", help: "show this list", is_refused: false });
        rows.sort_indirectly_by_key(|row| (row.name.to_ascii_lowercase(), std::cmp::Reverse(row.name)));
        Outline { operands, rows }
    }

    fn help(self, command: &str) -> String {
        let mut text = format!("usage: {command} [options] {}", self.operands).trim_end().to_owned() + "\n";
        for Row { name, takes, help, .. } in self.rows {
            let _ = writeln!(text, "   {:<40} {help}", format!("[{}]", format!("{name} {takes}").trim_end()));
        }
        text
    }
}

/// The words that are left to read.
#[derive(Debug, Default)]
pub struct Words {
    /// Set by `-soft`, whose reach ends with its line.
    pub strength: Strength,
    /// Set by `-scope`, likewise.
    pub scope: Scope,
    rest: VecDeque<BString>,
    /// The option whose arguments come next, for messages.
    option: &'static str,
}

impl Words {
    pub fn new(words: impl IntoIterator<Item = BString>) -> Words {
        Words { rest: words.into_iter().collect(), ..Words::default() }
    }

    pub fn option(&self) -> &'static str {
        self.option
    }

    pub fn peek(&self) -> Option<&BString> {
        self.rest.front()
    }

    pub fn iter(&self) -> impl Iterator<Item = &BString> {
        self.rest.iter()
    }

    pub fn take(&mut self) -> Option<BString> {
        self.rest.pop_front()
    }

    pub fn take_all(&mut self) -> Vec<BString> {
        self.rest.drain(..).collect()
    }

    fn next_is_option(&self) -> bool {
        self.peek().is_some_and(|word| word.len() > 1 && word.starts_with(b"-"))
    }

    pub fn invalid(&self, value: impl Into<BString>, flaw: impl Into<Flaw>) -> OptionError {
        let (option, value) = (self.option, value.into());
        match flaw.into() {
            Flaw::Invalid(why) => OptionError::Invalid { option, value, why },
            Flaw::Impossible(why) => OptionError::Impossible { option, value, why },
        }
    }

    pub fn unsupported<T>(&self, why: &'static str) -> Parsed<T> {
        Err(OptionError::Unsupported { option: self.option, why })
    }

    pub fn bytes(&mut self) -> Parsed<BString> {
        self.take().ok_or(OptionError::Missing(self.option))
    }

    pub fn text(&mut self) -> Parsed<String> {
        let word = self.bytes()?;
        word.to_str().map(str::to_owned).map_err(|_| self.invalid(word.clone(), "it is not UTF-8"))
    }

    /// The next word, unless it is an option.
    pub fn optional(&mut self) -> Parsed<Option<String>> {
        if self.rest.is_empty() || self.next_is_option() { Ok(None) } else { self.text().map(Some) }
    }

    pub fn parsed<V>(&mut self, parse: impl FnOnce(&str) -> Result<V, String>) -> Parsed<V> {
        let text = self.text()?;
        parse(&text).map_err(|why| self.invalid(text, why))
    }

    /// As `parsed`, where not every flaw is one of form.
    pub fn checked<V>(&mut self, parse: impl FnOnce(&str) -> Result<V, Flaw>) -> Parsed<V> {
        let text = self.text()?;
        parse(&text).map_err(|flaw| self.invalid(text, flaw))
    }

    pub fn number<V: FromStr>(&mut self) -> Parsed<V> {
        self.parsed(|text| text.trim().parse().map_err(|_| NO_COUNT.to_owned()))
    }

    /// Grid Engine reads shares and tickets as it reads a resource's amount, and drops the fraction.
    pub fn amount(&mut self) -> Parsed<u32> {
        let fits = |amount: &f64| (0.0..=f64::from(u32::MAX)).contains(amount);
        self.parsed(|text| {
            parse_scaled(text.trim()).filter(fits).map(|amount| amount as u32).ok_or(NO_COUNT.to_owned())
        })
    }

    pub fn yes_or_no(&mut self) -> Parsed<bool> {
        self.parsed(|text| match text.to_ascii_lowercase().as_str() {
            "y" | "yes" => Ok(true),
            "n" | "no" => Ok(false),
            _ => Err("it takes y or n".to_owned()),
        })
    }

    /// One word, split at commas and blanks.
    pub fn list(&mut self) -> Parsed<Vec<String>> {
        self.parsed(|text| match text.trim() {
            "" => Err("the list is empty; NONE says so on purpose".to_owned()),
            _ => Ok(super::items(text).map(str::to_owned).collect()),
        })
    }

    /// All words up to the next option, split at commas and blanks.
    pub fn optional_lists(&mut self) -> Parsed<Vec<String>> {
        let mut all = Vec::new();
        while let Some(word) = self.optional()? {
            all.extend(word.split([',', ' ']).filter(|item| !item.is_empty()).map(str::to_owned));
        }
        Ok(all)
    }

    pub fn lists(&mut self) -> Parsed<Vec<String>> {
        Some(self.optional_lists()?).filter(|all| !all.is_empty()).ok_or(OptionError::Missing(self.option))
    }
}
