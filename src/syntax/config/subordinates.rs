//! A queue's `subordinate_list`: `QUEUE[=SLOTS],...`, or slot-wise `slots=N(QUEUE[:SEQUENCE[:sr|lr]],...)`.

use std::fmt;

use crate::model::queue::{Subordinate, Subordinates};
use crate::syntax::{items, join};

pub fn parse(text: &str) -> Result<Subordinates, String> {
    let count = |text: &str| text.trim().parse::<u32>().map_err(|_| format!("\"{text}\" is not a whole number"));
    let Some((head, list)) = text.split_once('(') else {
        let entry = |item: &str| {
            item.split_once('=')
                .map_or(Ok((item.to_owned(), None)), |(queue, slots)| Ok((queue.to_owned(), Some(count(slots)?))))
        };
        return items(text)
            .filter(|item| !crate::syntax::is_none(item))
            .map(entry)
            .collect::<Result<_, String>>()
            .map(Subordinates::Whole);
    };
    let malformed = || format!("\"{text}\" is not of the form slots=N(queue:sequence:sr|lr,...)");
    let (slots, list) = head.strip_prefix("slots=").zip(list.trim_end().strip_suffix(')')).ok_or_else(malformed)?;
    let entry = |item: &str| match item.split(':').chain(["", ""]).collect::<Vec<_>>()[..] {
        [queue, sequence, victim @ ("" | "sr" | "lr"), ref rest @ ..] if rest.concat().is_empty() => Ok(Subordinate {
            queue: queue.to_owned(),
            sequence: if sequence.is_empty() { 0 } else { count(sequence)? },
            longest_first: victim == "lr",
        }),
        _ => Err(malformed()),
    };
    Ok(Subordinates::BySlot { slots: count(slots)?, queues: items(list).map(entry).collect::<Result<_, _>>()? })
}

impl fmt::Display for Subordinates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Subordinates::Whole(queues) if queues.is_empty() => f.write_str("NONE"),
            Subordinates::Whole(queues) => f.write_str(&join(
                queues.iter().map(|(queue, slots)| slots.map_or(queue.clone(), |slots| format!("{queue}={slots}"))),
                ", ",
            )),
            Subordinates::BySlot { slots, queues } => {
                let entry = |entry: &Subordinate| {
                    format!("{}:{}:{}", entry.queue, entry.sequence, if entry.longest_first { "lr" } else { "sr" })
                };
                write!(f, "slots={slots}({})", join(queues.iter().map(entry), ", "))
            }
        }
    }
}
