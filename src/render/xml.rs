//! Writing XML in Grid Engine's layout, which scripts read line by line.

use std::borrow::Cow;
use std::fmt::Display;

use super::{Sink, pass_on_if_long, put, put_blanks};

pub const SCHEMAS: &str = "http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas";

pub struct Xml {
    text: String,
    step: usize,
    depth: usize,
    /// For a value on its way to being escaped.
    scratch: String,
}

impl Xml {
    /// `step` is the indent for each level.
    pub fn new(step: usize) -> Xml {
        Xml { text: "<?xml version='1.0'?>\n".to_owned(), step, depth: 0, scratch: String::new() }
    }

    /// One of `qstat`'s documents.
    pub fn document(root: &str, schema: &str, content: impl FnOnce(&mut Xml)) -> String {
        let mut xml = Xml::new(2);
        xml.element(&format!("{root}  xmlns:xsd=\"{SCHEMAS}/qstat/{schema}.xsd\""), content);
        xml.finish()
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn pass_on_if_long(&mut self, sink: Sink<'_>) {
        pass_on_if_long(&mut self.text, sink);
    }

    /// Markup that is already escaped.
    pub fn line(&mut self, markup: impl Display) {
        put_blanks(&mut self.text, self.step * self.depth);
        put!(self.text, "{markup}\n");
    }

    /// `tag` is a name, with any attributes behind it.
    pub fn element(&mut self, tag: &str, content: impl FnOnce(&mut Xml)) {
        self.parts(["<", tag, ">\n"]);
        self.depth += 1;
        content(self);
        self.depth -= 1;
        self.parts(["</", name_of(tag), ">\n"]);
    }

    pub fn value(&mut self, tag: &str, value: impl Display) {
        self.displayed(tag, &value);
    }

    /// Quicker than `value`.
    pub fn number(&mut self, tag: &str, number: u32) {
        self.text(tag, itoa::Buffer::new().format(number));
    }

    fn displayed(&mut self, tag: &str, value: &dyn Display) {
        let mut scratch = std::mem::take(&mut self.scratch);
        scratch.clear();
        put!(scratch, "{value}");
        self.text(tag, &scratch);
        self.scratch = scratch;
    }

    #[inline]
    pub fn text(&mut self, tag: &str, text: &str) {
        put_blanks(&mut self.text, self.step * self.depth);
        // One by one, so that the signs are copied as constants. Listings spend most of their time here.
        self.text.push('<');
        self.text.push_str(tag);
        self.text.push('>');
        self.text.push_str(&escape(text));
        self.text.push_str("</");
        self.text.push_str(name_of(tag));
        self.text.push_str(">\n");
    }

    fn parts<const N: usize>(&mut self, parts: [&str; N]) {
        put_blanks(&mut self.text, self.step * self.depth);
        self.text.extend(parts);
    }

    /// Nothing at all for an empty list.
    pub fn list<T>(
        &mut self,
        tag: &str,
        item_tag: &str,
        items: impl IntoIterator<Item = T>,
        mut item: impl FnMut(&mut Xml, T),
    ) {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.element(tag, |xml| items.for_each(|value| xml.element(item_tag, |xml| item(xml, value))));
        }
    }
}

fn name_of(tag: &str) -> &str {
    tag.bytes().position(|byte| byte == b' ').map_or(tag, |end| &tag[..end])
}

/// Characters that XML cannot hold at all become U+FFFD.
pub fn escape(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'<' | b'>' | b'&' | b'"' | b'\'')) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for sign in text.chars() {
        match sign {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&apos;",
            '\t' | '\n' | '\r' => put!(escaped, "&#{};", u32::from(sign)),
            ..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(sign),
        }
    }
    escaped.into()
}
