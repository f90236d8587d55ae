//! Wildcards (`*`, `?`, `[a-z]`) and expressions that combine them with `|`, `&`, `!` and brackets.

use std::iter::Peekable;
use std::str::Chars;

/// How deeply an expression may nest.
pub const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PatternError {
    #[error("\"{0}\" is not a valid expression")]
    Malformed(String),
    #[error("an expression may nest at most {MAX_DEPTH} deep")]
    TooDeep,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Pattern {
    Wildcard(String),
    Not(Box<Pattern>),
    All(Vec<Pattern>),
    Any(Vec<Pattern>),
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Pattern, PatternError> {
        if !text.contains(['|', '&', '!', '(', ')']) {
            return Ok(Pattern::Wildcard(text.to_owned()));
        }
        let mut parser = Parser { text, rest: text.chars().peekable() };
        let pattern = parser.any(0)?;
        if parser.rest.next().is_some() { Err(parser.malformed()) } else { Ok(pattern) }
    }

    pub fn matches(&self, text: &str) -> bool {
        self.holds(&|wildcard| wildcard_matches(wildcard, text))
    }

    pub fn matches_ignoring_case(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.holds(&|wildcard| wildcard_matches(&wildcard.to_lowercase(), &text))
    }

    /// Evaluates the expression with the caller's meaning of a single wildcard.
    pub fn holds(&self, test: &dyn Fn(&str) -> bool) -> bool {
        match self {
            Pattern::Wildcard(wildcard) => test(wildcard),
            Pattern::Not(inner) => !inner.holds(test),
            Pattern::All(parts) => parts.iter().all(|part| part.holds(test)),
            Pattern::Any(parts) => parts.iter().any(|part| part.holds(test)),
        }
    }
}

/// Whether `text` matches the expression; one that is malformed matches only itself.
pub fn matches(expression: &str, text: &str) -> bool {
    expression == text || Pattern::parse(expression).is_ok_and(|pattern| pattern.matches(text))
}

/// What every text that matches the expression begins with.
pub fn beginning(expression: &str) -> &str {
    if expression.contains(['|', '&', '!', '(', ')']) {
        ""
    } else {
        expression.split(['*', '?', '[']).next().unwrap_or_default()
    }
}

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '|', '&', '!', '('])
}

struct Parser<'a> {
    text: &'a str,
    rest: Peekable<Chars<'a>>,
}

impl Parser<'_> {
    fn malformed(&self) -> PatternError {
        PatternError::Malformed(self.text.to_owned())
    }

    fn skip(&mut self, sign: char) -> bool {
        while self.rest.next_if_eq(&' ').is_some() {}
        self.rest.next_if_eq(&sign).is_some()
    }

    fn any(&mut self, depth: usize) -> Result<Pattern, PatternError> {
        let mut parts = vec![self.all(depth)?];
        while self.skip('|') {
            parts.push(self.all(depth)?);
        }
        Ok(Pattern::Any(parts))
    }

    fn all(&mut self, depth: usize) -> Result<Pattern, PatternError> {
        let mut parts = vec![self.operand(depth)?];
        while self.skip('&') {
            parts.push(self.operand(depth)?);
        }
        Ok(Pattern::All(parts))
    }

    fn operand(&mut self, depth: usize) -> Result<Pattern, PatternError> {
        if depth > MAX_DEPTH {
            return Err(PatternError::TooDeep);
        }
        if self.skip('!') {
            return Ok(Pattern::Not(Box::new(self.operand(depth + 1)?)));
        }
        if self.skip('(') {
            let inner = self.any(depth + 1)?;
            return if self.skip(')') { Ok(inner) } else { Err(self.malformed()) };
        }
        let mut wildcard = String::new();
        while let Some(sign) = self.rest.next_if(|&sign| !"|&!() ".contains(sign) || wildcard.ends_with('[')) {
            wildcard.push(sign);
        }
        if wildcard.is_empty() { Err(self.malformed()) } else { Ok(Pattern::Wildcard(wildcard)) }
    }
}

/// The shell's wildcards. Only the latest `*` is ever retried, so the time stays quadratic.
pub fn wildcard_matches(wildcard: &str, text: &str) -> bool {
    let (mut wildcard, mut text) = (wildcard, text);
    let mut after_star = None;
    loop {
        if let Some(rest) = wildcard.strip_prefix('*') {
            (wildcard, after_star) = (rest, Some((rest, text)));
            continue;
        }
        let Some((sign, later)) = split_first(text) else { return wildcard.is_empty() };
        if let Some(rest) = match_one(wildcard, sign) {
            (wildcard, text) = (rest, later);
        } else if let Some((rest, tried)) = after_star {
            (wildcard, text) = (rest, split_first(tried).map_or("", |(_, later)| later));
            after_star = Some((wildcard, text));
        } else {
            return false;
        }
    }
}

fn split_first(text: &str) -> Option<(char, &str)> {
    let mut signs = text.chars();
    Some((signs.next()?, signs.as_str()))
}

/// What is left of the wildcard once its first element has matched `sign`.
fn match_one(wildcard: &str, sign: char) -> Option<&str> {
    let (first, rest) = split_first(wildcard)?;
    let class = if first == '[' { rest.split_once(']') } else { None };
    let Some((class, rest)) = class else { return (first == '?' || first == sign).then_some(rest) };
    let members: Vec<char> = class.strip_prefix(['!', '^']).unwrap_or(class).chars().collect();
    let mut members = &members[..];
    let mut found = false;
    while let [low, '-', high, later @ ..] | [low @ high, later @ ..] = members {
        found |= (*low..=*high).contains(&sign);
        members = later;
    }
    (found != class.starts_with(['!', '^'])).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_and_operators_combine() {
        for yes in ["cent*", "*7", "c?ntos[6-8]", "deb*|centos7", "!deb*", "(deb*|cent*)&*7", "centos[!8]", "*t*7*"] {
            assert!(matches(yes, "centos7"), "{yes}");
        }
        for no in ["cent", "?", "centos[8-9]", "centos?&!*7", "Centos7", "(centos7", "*8"] {
            assert!(!matches(no, "centos7"), "{no}");
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert_eq!(Pattern::parse(&"(".repeat(100_000)), Err(PatternError::TooDeep));
        assert_eq!(Pattern::parse(&"!".repeat(100_000)), Err(PatternError::TooDeep));
    }
}
