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
use crate::syntax::arguments::task_range;
use crate::syntax::job_list::job_tasks;

/// `-terse` prints an array as `7.1-9:1`, so a range may follow a number.
pub fn parse(client: &mut Client, words: &[String]) -> Result<Vec<JobTasks>> {
    let names = words.iter().flat_map(|word| word.split([',', ' ', '\n'])).filter(|name| !name.is_empty());
    with_tasks_of_names(client, names.map(job_tasks).collect::<Result<_, _>>()?)
}

/// Takes `align.3` for task 3 of `align`, unless there is a job with that very name.
pub fn with_tasks_of_names(client: &mut Client, mut named: Vec<JobTasks>) -> Result<Vec<JobTasks>> {
    for named in named.iter_mut().filter(|named| named.tasks.is_none()) {
        if let JobName::Pattern(text) = &named.job
            && let Some((name, Ok(tasks))) = text.rsplit_once('.').map(|(name, range)| (name, task_range(range)))
            && ids_in(&client.find(vec![named.job.clone()])?).is_empty()
        {
            let job = JobName::Pattern(name.to_owned());
            if !ids_in(&client.find(vec![job.clone()])?).is_empty() {
                *named = JobTasks { job, tasks: Some(tasks) };
            }
        }
    }
    Ok(named)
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

pub fn find_named(client: &mut Client, named: &[JobTasks]) -> Result<Listing> {
    let names: Vec<_> = named.iter().map(|named| named.job.clone()).collect();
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

pub fn has_wildcards(named: &JobTasks) -> bool {
    matches!(&named.job, JobName::Pattern(text) if pattern::is_pattern(text))
}

/// For a listing that filters may have narrowed. A pattern need not match anything.
pub fn require_known(client: &mut Client, named: &[JobTasks], listing: &Listing) -> Result<()> {
    let names = Vec::from_iter(named.iter().filter(|named| !has_wildcards(named)).map(|named| named.job.clone()));
    if unknown(&names, listing).is_some() { find_known(client, &names).map(drop) } else { Ok(()) }
}

/// Of several jobs with one name, the latest.
pub fn find_one(client: &mut Client, word: &str) -> Result<(JobId, Option<TaskRange>)> {
    let named = parse(client, &[word.to_owned()])?;
    if named.len() > 1 {
        return Err(Exit::with(2, "error: name only one job").into());
    }
    let job = ids_in(&find_named(client, &named)?).pop_last().unwrap_or_default();
    Ok((job, named.first().and_then(|named| named.tasks)))
}
