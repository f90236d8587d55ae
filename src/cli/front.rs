//! `qspool front`.

use anyhow::{Result, ensure};

use super::change::change;
use super::naming::parse;
use crate::client::Client;
use crate::model::selection::Selection;
use crate::protocol::request;

pub fn main(client: &mut Client, words: &[String]) -> Result<u8> {
    let jobs = parse(client, words)?;
    // No names would stand for all of one's jobs.
    ensure!(!jobs.is_empty(), "no job is named");
    change(client, request::Front(Selection { jobs, users: Vec::new() }))
}
