//! Writing XML in Grid Engine's layout, which scripts read line by line.

use std::fmt::Display;

use super::put;

pub const SCHEMAS: &str = "http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas";

pub struct Xml {
    text: String,
    step: usize,
    depth: usize,
}

impl Xml {
    /// `step` is the indent for each level.
    pub fn new(step: usize) -> Xml {
        Xml { text: "<?xml version='1.0'?>\n".to_owned(), step, depth: 0 }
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

    /// Markup that is already escaped.
    pub fn line(&mut self, markup: impl Display) {
        put!(self.text, "{:indent$}{markup}\n", "", indent = self.step * self.depth);
    }

    /// `tag` is a name, with any attributes behind it.
    pub fn element(&mut self, tag: &str, content: impl FnOnce(&mut Xml)) {
        self.line(format_args!("<{tag}>"));
        self.depth += 1;
        content(self);
        self.depth -= 1;
        self.line(format_args!("</{}>", name_of(tag)));
    }

    pub fn value(&mut self, tag: &str, value: impl Display) {
        self.line(format_args!("<{tag}>{}</{}>", escape(&value.to_string()), name_of(tag)));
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
    tag.split(' ').next().unwrap_or(tag)
}

/// Characters that XML cannot hold at all become U+FFFD.
pub fn escape(text: &str) -> String {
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
    escaped
}
