//! Options in files: a script's `#$` lines, default files and `-@` files.

use bstr::{BString, ByteSlice};

use super::options::{OptionError, Stop, Table, Words};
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
    #[error("its line ends are mixed, or are old Mac line ends (line {0}); save it with Unix line ends")]
    LineEnds(usize),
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
        return Ok(script.replace("\r\n", "\n").into());
    }
    // In a here-document or an attached archive, a carriage return is data.
    let before = &script[..first];
    let is_data = before.contains_str("<<") || script.contains(&0) || (windows_ends == 0 && before.contains(&b'\n'));
    if is_data { Ok(script.into()) } else { Err(ScriptError::LineEnds(before.find_iter("\n").count() + 1)) }
}

/// Reads the options on those lines of a script that begin with `prefix`.
pub fn read_script<T>(table: &Table<T>, parsed: &mut T, script: &[u8], prefix: &[u8]) -> Result<(), DirectiveError> {
    let lines = (1..).zip(script.lines()).filter_map(|(number, line)| Some((number, line.strip_prefix(prefix)?)));
    // `#$$$$$$` and `#$Id$` are decoration, while `#$-cwd` is a directive.
    let is_directive =
        |text: &[u8]| text.first().is_none_or(|sign| sign.is_ascii_whitespace() || *sign == b'-' || !sign.is_ascii());
    let mut room = limits::OPTION_TEXT;
    for (number, text) in lines {
        if is_directive(text) {
            read_line(table, parsed, number, text, &mut room)?;
        }
    }
    Ok(())
}

/// Reads a file in which every line holds options.
pub fn read_file<T>(table: &Table<T>, parsed: &mut T, file: &[u8]) -> Result<(), DirectiveError> {
    let (text, mut room) = (super::decode(file).replace("\r\n", "\n"), limits::OPTION_TEXT);
    for (line, text) in (1..).zip(text.split(['\n', '\r'])) {
        if text.split('#').next().is_some_and(|options| options.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(DirectiveError { line, error: OptionError::Malformed("the text is not UTF-8".to_owned()) });
        }
        read_line(table, parsed, line, text.as_bytes(), &mut room)?;
    }
    Ok(())
}

/// `room` is how many more bytes of options the file may have.
fn read_line<T>(
    table: &Table<T>,
    parsed: &mut T,
    line: usize,
    text: &[u8],
    room: &mut usize,
) -> Result<(), DirectiveError> {
    let mut read = || {
        let too_much =
            || OptionError::Malformed(format!("a file may hold at most {} MiB of options", limits::OPTION_TEXT >> 20));
        *room = room.checked_sub(text.len()).ok_or_else(too_much)?;
        let mut words = Words::new(split(text)?);
        match table.read(parsed, &mut words)? {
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
    fn windows_scripts_are_converted_and_mixed_ones_refused() {
        assert_eq!(runnable_script(b"\xef\xbb\xbf#!/bin/sh\r\necho\r\n").unwrap(), "#!/bin/sh\necho\n");
        assert_eq!(runnable_script(b"one\ntwo\r\nthree\n"), Err(ScriptError::LineEnds(2)));
        assert_eq!(runnable_script(b"one\rtwo\r"), Err(ScriptError::LineEnds(1)));
        assert_eq!(runnable_script(b"cat <<END\na\r\nEND\n").unwrap(), "cat <<END\na\r\nEND\n");
    }
}
