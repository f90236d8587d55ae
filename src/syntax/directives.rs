//! Options in files: a script's `#$` lines, default files and `-@` files.

use bstr::{BString, ByteSlice};

use super::options::{OptionError, Stop, Table, Words};
use crate::model::demand::Scope;
use crate::model::limits;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{error} (line {line})")]
pub struct DirectiveError {
    pub line: usize,
    pub error: OptionError,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ScriptError {
    #[error("it begins with a UTF-16 byte-order mark; save it as UTF-8")]
    WideText,
    #[error("it has old Mac line ends; save it with Unix line ends")]
    MacLineEnds,
}

/// A script as a shell can read it: without a byte-order mark or Windows line ends.
pub fn runnable_script(script: &[u8]) -> Result<BString, ScriptError> {
    if script.starts_with(b"\xff\xfe") || script.starts_with(b"\xfe\xff") {
        return Err(ScriptError::WideText);
    }
    let script = script.strip_prefix(b"\xef\xbb\xbf").unwrap_or(script);
    let Some(first) = script.find_byte(b'\r') else { return Ok(script.into()) };
    let (windows_ends, all_ends) = (script.find_iter("\r\n").count(), script.find_iter("\n").count());
    if windows_ends == all_ends && all_ends > 0 {
        Ok(script.replace("\r\n", "\n").into())
    } else if script.contains(&0) {
        // In an attached archive, a carriage return is data.
        Ok(script.into())
    } else if script.get(first + 1) != Some(&b'\n')
        && !script[..first].contains(&b'\n')
        && !script[..first].contains_str("<<")
    {
        Err(ScriptError::MacLineEnds)
    } else {
        Ok(with_unix_line_ends(script))
    }
}

/// For mixed line ends. A here-document that begins in a Unix line keeps its own, which are data.
fn with_unix_line_ends(script: &[u8]) -> BString {
    let (mut converted, mut end_of_data) = (BString::default(), None);
    // A `<<` in a message looks like the beginning of one, but nothing ends it.
    let last_lines: foldhash::HashMap<&[u8], usize> = script.lines().map(<[u8]>::trim_ascii).zip(0..).collect();
    for (number, line) in script.lines_with_terminator().enumerate() {
        let windows_line = line.strip_suffix(b"\r\n");
        match end_of_data {
            Some(word) if line.trim_ascii() != word => {
                converted.extend_from_slice(line);
                continue;
            }
            None if windows_line.is_none() => {
                end_of_data = here_document(line).filter(|word| last_lines.get(word) > Some(&number))
            }
            _ => end_of_data = None,
        }
        match windows_line {
            Some(text) => converted.extend(text.iter().chain(b"\n")),
            None => converted.extend_from_slice(line),
        }
    }
    converted
}

/// The word that ends the here-document which this line begins.
fn here_document(line: &[u8]) -> Option<&[u8]> {
    let (before, rest) = line.split_once_str("<<")?;
    if before.trim_ascii_start().starts_with(b"#") || before.contains_str("((") || rest.starts_with(b"<") {
        return None;
    }
    let rest = rest.trim_start_with(|sign| " \t-'\"\\".contains(sign));
    Some(&rest[..rest.find_byteset(b" \t\n'\";|&<>)").unwrap_or(rest.len())]).filter(|word| !word.is_empty())
}

/// Reads the options on those lines of a script that begin with `prefix`.
pub fn read_script<T>(table: &Table<T>, parsed: &mut T, script: &[u8], prefix: &[u8]) -> Result<(), DirectiveError> {
    let lines = (1..).zip(script.lines()).filter_map(|(number, line)| Some((number, line.strip_prefix(prefix)?)));
    // `#$$$$$$` and `#$Id$` are decoration, while `#$-cwd` is a directive.
    let is_directive =
        |text: &[u8]| text.first().is_none_or(|sign| sign.is_ascii_whitespace() || *sign == b'-' || !sign.is_ascii());
    let mut carried = Carried::new();
    for (number, text) in lines {
        if is_directive(text) {
            read_line(table, parsed, number, text, &mut carried)?;
        }
    }
    Ok(())
}

/// Reads a file in which every line holds options.
pub fn read_file<T>(table: &Table<T>, parsed: &mut T, file: &[u8]) -> Result<(), DirectiveError> {
    let (text, mut carried) = (super::decode(file).replace("\r\n", "\n"), Carried::new());
    for (line, text) in (1..).zip(text.split(['\n', '\r'])) {
        if text.split('#').next().is_some_and(|options| options.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(DirectiveError { line, error: OptionError::Malformed("the text is not UTF-8".to_owned()) });
        }
        read_line(table, parsed, line, text.as_bytes(), &mut carried)?;
    }
    Ok(())
}

/// From one line to the next.
struct Carried {
    /// How many more bytes of options the file may have.
    room: usize,
    /// Of a `-scope` that ends its line, and so can only be meant for the following ones.
    scope: Scope,
}

impl Carried {
    fn new() -> Carried {
        Carried { room: limits::OPTION_TEXT, scope: Scope::Global }
    }
}

fn read_line<T>(
    table: &Table<T>,
    parsed: &mut T,
    line: usize,
    text: &[u8],
    Carried { room, scope }: &mut Carried,
) -> Result<(), DirectiveError> {
    let mut read = || {
        let too_much =
            || OptionError::Malformed(format!("a file may hold at most {} MiB of options", limits::OPTION_TEXT >> 20));
        *room = room.checked_sub(text.len()).ok_or_else(too_much)?;
        let mut words = Words::new(split(text)?);
        words.scope = *scope;
        let stop = table.read(parsed, &mut words)?;
        if words.option() == "-scope" {
            *scope = words.scope;
        }
        match stop {
            Stop::End => Ok(()),
            Stop::Help => Err(OptionError::Stray("-help".into())),
            Stop::Operand => Err(OptionError::Stray(words.take().unwrap_or_default())),
        }
    };
    read().map_err(|error| DirectiveError { line, error })
}

/// Quotes group words and `#` begins a comment. Unlike in a shell, nothing is expanded or escaped.
fn split(text: &[u8]) -> Result<Vec<BString>, OptionError> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<BString>, None);
    for (start, end, sign) in text.char_indices() {
        match (quote, sign) {
            (None, '#') => break,
            (None, '"' | '\'') => (quote, word) = (Some(sign), Some(word.unwrap_or_default())),
            (None, _) if sign.is_whitespace() => words.extend(word.take()),
            (None, '“' | '”' | '‘' | '’' | '–' | '—' | '−')
                if word.as_ref().is_none_or(|word| word.ends_with(b"=")) =>
            {
                return Err(OptionError::Malformed(format!(
                    "the typographic sign {sign} stands where a plain quote or dash belongs"
                )));
            }
            (Some(open), _) if open == sign => quote = None,
            _ => word.get_or_insert_default().extend_from_slice(&text[start..end]),
        }
    }
    if let Some(open) = quote {
        return Err(OptionError::Malformed(format!("a {open} is not closed")));
    }
    words.extend(word);
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_and_comments_end_a_line() {
        assert_eq!(
            split(b" -v A=\"x y\" -C '' -o 'a#b' # it's a note").unwrap(),
            ["-v", "A=x y", "-C", "", "-o", "a#b"]
        );
        assert!(split(b"-N 'open").is_err());
    }

    #[test]
    fn windows_line_ends_are_converted_unless_they_are_data() {
        assert_eq!(runnable_script(b"\xef\xbb\xbf#!/bin/sh\r\necho\r\n").unwrap(), "#!/bin/sh\necho\n");
        assert_eq!(runnable_script(b"one\ntwo\r\nthree\n"), Ok("one\ntwo\nthree\n".into()));
        assert_eq!(runnable_script(b"echo '<< a >>'\ncd\r\n"), Ok("echo '<< a >>'\ncd\n".into()));
        let with_data = runnable_script(b"cat <<-'E'\ndata\r\n\tE\r\ncat <<<x\ncat <<F\r\ntext\r\nF\n");
        assert_eq!(with_data, Ok("cat <<-'E'\ndata\r\n\tE\ncat <<<x\ncat <<F\ntext\nF\n".into()));
        assert_eq!(runnable_script(b"one\rtwo\r"), Err(ScriptError::MacLineEnds));
        assert_eq!(runnable_script(b"cat <<END\na\r\nEND\n").unwrap(), "cat <<END\na\r\nEND\n");
    }
}
