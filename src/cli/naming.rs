//! Which jobs the words after `qspool wait`, `why`, `logs` and `list` mean.

use std::collections::BTreeSet;

use anyhow::Result;

use super::console::Exit;
use crate::client::Client;
use crate::model::collections::InsertAll;
use crate::model::ids::JobId;
use crate::model::pattern;
use crate::model::selection::{JobName, JobTasks};
use crate::model::tasks::TaskRange;
use crate::protocol::Listing;
use crate::syntax::job_list::job_tasks;

/// `-terse` prints an array as `7.1-9:1`, so a range may follow a number.
pub fn parse(words: &[String]) -> Result<Vec<JobTasks>> {
    Ok(words
        .iter()
        .flat_map(|word| word.split([',', ' ', '\n']))
        .filter(|name| !name.is_empty())
        .map(job_tasks)
        .collect::<Result<_, _>>()?)
}

pub fn tasks_in(word: &str) -> Result<Option<TaskRange>> {
    Ok(parse(&[word.to_owned()])?.pop().and_then(|named| named.tasks))
}

pub fn ids_in(listing: &Listing) -> BTreeSet<JobId> {
    listing.rows.iter().map(|row| row.job).chain(listing.finished.iter().map(|ending| ending.job)).insert_all()
}

fn jobs_called<'a>(wanted: &'a str, listing: &'a Listing) -> impl Iterator<Item = JobId> {
    let live = listing.rows.iter().map(|row| (row.job, row.name.as_str()));
    let ended = listing.finished.iter().map(|ending| (ending.job, ending.name.as_str()));
    live.chain(ended).filter(|(_, name)| pattern::matches(wanted, name)).map(|(job, _)| job)
}

/// With each pattern replaced by the listing's jobs that it matches.
pub fn numbered(named: &[JobTasks], listing: &Listing) -> Vec<(JobId, Option<TaskRange>)> {
    let jobs = |name: &JobName| match name {
        JobName::Number(id) => BTreeSet::from([*id]),
        JobName::Pattern(wanted) => jobs_called(wanted, listing).collect(),
    };
    named.iter().flat_map(|named| jobs(&named.job).into_iter().map(|job| (job, named.tasks))).collect()
}

/// The first of the names that nothing in the listing has.
fn unknown<'a>(names: &'a [JobName], listing: &Listing) -> Option<&'a JobName> {
    let ids = ids_in(listing);
    names.iter().find(|name| match name {
        JobName::Number(id) => !ids.contains(id),
        JobName::Pattern(wanted) => jobs_called(wanted, listing).next().is_none(),
    })
}

pub fn find_all(client: &mut Client, words: &[String]) -> Result<Listing> {
    let names: Vec<_> = parse(words)?.into_iter().map(|named| named.job).collect();
    if names.is_empty() {
        return Err(Exit::with(2, "error: no job is named").into());
    }
    find_known(client, &names)
}

fn find_known(client: &mut Client, names: &[JobName]) -> Result<Listing> {
    let listing = client.find(names.to_vec())?;
    unknown(names, &listing)
        .map_or(Ok(listing), |name| Err(Exit::with(2, format!("error: there is no job {name}")).into()))
}

/// For a listing that filters may have narrowed. A pattern need not match anything.
pub fn require_known(client: &mut Client, named: &[JobTasks], listing: &Listing) -> Result<()> {
    let is_exact = |name: &&JobName| !matches!(name, JobName::Pattern(text) if pattern::is_pattern(text));
    let names = Vec::from_iter(named.iter().map(|named| &named.job).filter(is_exact).cloned());
    if unknown(&names, listing).is_some() { find_known(client, &names).map(drop) } else { Ok(()) }
}

/// Of several jobs with one name, the latest.
pub fn find_one(client: &mut Client, word: &str) -> Result<JobId> {
    if parse(&[word.to_owned()])?.len() > 1 {
        return Err(Exit::with(2, "error: name only one job").into());
    }

    Ok(ids_in(&find_all(client, &[word.to_owned()])?).pop_last().unwrap_or_default())
}
