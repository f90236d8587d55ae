//! Responses as text. For the q* commands it is Grid Engine's, to the byte.

pub mod accounting;
pub mod advice;
pub mod alterations;
mod arrays;
pub mod asker;
pub mod cache;
pub mod changes;
pub mod denials;
pub mod doctor;
pub mod efficiency;
pub mod ends;
pub mod events;
pub mod findings;
pub mod form;
pub mod gpus;
pub mod hosts;
pub mod job;
pub mod job_xml;
pub mod json;
pub mod listing;
pub mod listing_xml;
pub mod log;
pub mod mail;
pub mod maintenance;
pub mod native;
pub mod native_jobs;
pub mod notices;
pub mod plot;
pub mod quotas;
pub mod reasons;
pub mod replay;
pub mod reservations;
mod rows;
pub mod statistics;
pub mod summary;
pub mod top;
pub mod usage;
pub mod waiting;
mod warnings;
pub mod why;
pub mod workers;
mod xml;

use crate::model::dialect::Dialect;
use crate::model::queue::Condition;

/// Appends formatted text to a `String`, which cannot fail.
macro_rules! put {
    ($text:expr, $($format:tt)*) => {{
        let _ = std::fmt::Write::write_fmt(&mut $text, format_args!($($format)*));
    }};
}
use put;

/// Takes the beginning of a long text while the rest is still being made. That spares memory, and the reader starts sooner.
pub type Sink<'a> = &'a mut dyn FnMut(&str);

fn pass_on_if_long(text: &mut String, sink: Sink<'_>) {
    /// Half of what a pipe holds.
    const PIECE: usize = 32 << 10;
    if text.len() >= PIECE {
        sink(text);
        text.clear();
    }
}

/// Much quicker than a width in `put!`, which adds one blank at a time.
fn put_blanks(text: &mut String, mut count: usize) {
    const BLANKS: &str = "                                ";
    while count > 0 {
        let piece = &BLANKS[..count.min(BLANKS.len())];
        text.push_str(piece);
        count -= piece.len();
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Markup {
    #[default]
    Text,
    Xml,
    Json,
}

/// What `qstat`'s options ask to be shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// Jobs under their queue instances (`-f`).
    pub by_instance: bool,
    pub hide_empty: bool,
    pub each_task: bool,
    pub each_slot: bool,
    pub task_columns: bool,
    pub extended: bool,
    pub urgency: bool,
    pub priority: bool,
    pub no_binding: bool,
    pub explain: Condition,
    /// The width of the queue column, which is 30 unless `SGE_LONG_QNAMES` says otherwise.
    pub queue_width: usize,
    /// That of the name column, which is 10 unless `SGE_LONG_JOB_NAMES` says otherwise.
    pub name_width: usize,
    pub no_environment: bool,
    pub dialect: Dialect,
}

impl Style {
    /// `-ext` has no room for it, unless another option adds columns too.
    fn shows_time(&self) -> bool {
        !self.extended || self.urgency || self.priority || self.task_columns
    }
}
