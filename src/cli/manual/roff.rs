//! The markup of manual pages.

use super::source::Block;

/// So that none of it is taken for markup.
fn escaped(plain: &str) -> String {
    plain.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq").replace('`', "\\(ga")
}

pub fn line(plain: &str) -> String {
    format!("\\&{}\n", escaped(plain.trim()))
}

pub fn title(name: &str, summary: &str) -> String {
    format!("{name} \\- {}\n", escaped(summary))
}

pub fn paragraph(plain: &str) -> String {
    format!(".PP\n{}", line(plain))
}

pub fn entry(term: &str, meaning: &str) -> String {
    format!(".TP\n.B {}{}", line(term).replace('"', "\\(dq"), line(meaning))
}

pub fn subheading(plain: &str) -> String {
    format!(".SS {}", line(plain))
}

pub fn indented(markup: &str) -> String {
    if markup.is_empty() { String::new() } else { format!(".RS\n{markup}.RE\n") }
}

/// Nothing, if it has no body.
pub fn section(heading: &str, body: &str) -> String {
    if body.is_empty() {
        String::new()
    } else {
        format!(".SH {heading}\n{}", body.strip_prefix(".PP\n").unwrap_or(body))
    }
}

pub fn blocks(blocks: impl Iterator<Item = Block>) -> String {
    let (blocks, mut markup) = (Vec::from_iter(blocks), String::new());
    for run in blocks.chunk_by(|one, next| std::mem::discriminant(one) == std::mem::discriminant(next)) {
        let mut verbatim = String::new();
        for block in run {
            match block {
                Block::Paragraph(text) => markup += &paragraph(text),
                Block::Entry { term, meaning } => markup += &entry(term, meaning),
                Block::Sample(text) | Block::Example(text) => verbatim += &format!("\\&{}\n", escaped(text)),
            }
        }
        if !verbatim.is_empty() {
            markup += &format!(".PP\n.RS 4\n.nf\n{verbatim}.fi\n.RE\n");
        }
    }
    markup
}
