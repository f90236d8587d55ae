//! The manual's text, which is kept in the `.txt` files beside this one.
//!
//! | A line that begins with | Is |
//! | --- | --- |
//! | `== NAME.SECTION summary` | The start of a page. Its text goes under DESCRIPTION until a heading comes |
//! | `-- HEADING` | The start of a section |
//! | `* TERM: ` | An entry of a list |
//! | `\|` | A line of a sample, shown as it is |
//! | `$ ` | An example, which the command's help shows too |
//! | `see: ` | The related pages |
//!
//! Any other line is a paragraph. What stands before a file's first page is added to each of its pages, except for the
//! entries whose term the page has itself.

const FILES: [&str; 3] = [include_str!("native.txt"), include_str!("grid_engine.txt"), include_str!("formats.txt")];

pub const DESCRIPTION: &str = "DESCRIPTION";
pub const EXAMPLES: &str = "EXAMPLES";
pub const SEE_ALSO: &str = "SEE ALSO";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Block {
    Paragraph(&'static str),
    Entry { term: &'static str, meaning: &'static str },
    Sample(&'static str),
    Example(&'static str),
}

pub struct Page {
    pub name: &'static str,
    /// The manual's section: 1 for commands, and 5 for formats.
    pub number: &'static str,
    /// Empty for a subcommand of `qspool`, whose grammar has one.
    pub summary: &'static str,
    /// Each under its heading.
    pub blocks: Vec<(&'static str, Block)>,
}

impl Page {
    fn read(text: &'static str, common: &'static str) -> Page {
        let (head, body) = text.split_once('\n').unwrap_or((text, ""));
        let (file, summary) = head.split_once(' ').unwrap_or((head, ""));
        let (name, number) = file.rsplit_once('.').unwrap_or((file, "1"));
        let mut blocks = read_blocks(common);
        for (heading, block) in read_blocks(body) {
            let is_replaced = |(other_heading, other): &(&str, Block)| match (block, other) {
                (Block::Entry { term, .. }, Block::Entry { term: other, .. }) => {
                    heading == *other_heading && term == *other
                }
                _ => false,
            };
            match blocks.iter().position(is_replaced) {
                Some(place) => blocks[place].1 = block,
                None => blocks.push((heading, block)),
            }
        }
        Page { name, number, summary, blocks }
    }

    /// `command` is as it is typed: `qsub`, or `qspool why`.
    pub fn of_command(command: &str) -> Option<Page> {
        pages().find(|page| page.number == "1" && page.name == command.replace(' ', "-"))
    }

    pub fn under(&self, heading: &str) -> impl Iterator<Item = Block> {
        self.blocks.iter().filter(move |(own, _)| *own == heading).map(|(_, block)| *block)
    }

    pub fn examples(&self) -> impl Iterator<Item = &'static str> {
        self.under(EXAMPLES).filter_map(|block| match block {
            Block::Example(line) => Some(line),
            _ => None,
        })
    }
}

pub fn pages() -> impl Iterator<Item = Page> {
    FILES.into_iter().flat_map(|file| {
        let mut parts = file.split("\n== ");
        let common = parts.next().unwrap_or_default();
        parts.map(move |text| Page::read(text, common))
    })
}

fn read_blocks(text: &'static str) -> Vec<(&'static str, Block)> {
    let (mut heading, mut blocks) = (DESCRIPTION, Vec::new());
    for line in text.lines().filter(|line| !line.is_empty()) {
        if let Some(next) = line.strip_prefix("-- ") {
            heading = next;
        } else if let Some(example) = line.strip_prefix("$ ") {
            blocks.push((EXAMPLES, Block::Example(example)));
        } else if let Some(names) = line.strip_prefix("see: ") {
            blocks.push((SEE_ALSO, Block::Paragraph(names)));
        } else if let Some(sample) = line.strip_prefix('|') {
            blocks.push((heading, Block::Sample(sample.strip_prefix(' ').unwrap_or(sample))));
        } else if let Some((term, meaning)) = line.strip_prefix("* ").and_then(|entry| entry.split_once(": ")) {
            blocks.push((heading, Block::Entry { term, meaning }));
        } else {
            blocks.push((heading, Block::Paragraph(line)));
        }
    }
    blocks
}
