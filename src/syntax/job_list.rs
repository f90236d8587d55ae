//! Lists of jobs and tasks: `12`, `12.3-5`, `12 -t 3-5`, `name`, `map_*`.

use super::arguments::{task_range, task_ranges};
use super::options::{OptionError, Parsed, Words};
use crate::model::ids::JobId;
use crate::model::selection::{JobName, JobTasks, Selection};
use crate::model::tasks::TaskRange;

#[derive(Debug, Default)]
pub struct JobList {
    pub selection: Selection,
    /// Even an empty one, as from a script's unset variable.
    pub has_operand: bool,
}

impl JobList {
    pub fn is_empty(&self) -> bool {
        self.selection.jobs.is_empty() && self.selection.users.is_empty()
    }

    pub fn read_jobs(&mut self, words: &mut Words) -> Parsed {
        self.has_operand = true;
        for item in words.text()?.split([',', ' ', '\n']).filter(|item| !item.is_empty()) {
            self.selection.jobs.push(job_tasks(item)?);
        }
        Ok(())
    }

    pub fn read_tasks(&mut self, words: &mut Words) -> Parsed {
        let mut ranges = words.checked(task_ranges)?;
        if let [_, _, ..] = ranges[..]
            && let Some(whole) = TaskRange::union(&ranges)
        {
            ranges = vec![whole];
        }
        let jobs = &mut self.selection.jobs;
        let job = jobs.last().map(|last| last.job.clone());
        let job = job.ok_or_else(|| OptionError::Malformed("-t must follow the job that it is for".to_owned()))?;
        jobs.pop_if(|last| last.tasks.is_none());
        jobs.extend(ranges.into_iter().map(|range| JobTasks { job: job.clone(), tasks: Some(range) }));
        Ok(())
    }

    pub fn read_users(&mut self, words: &mut Words) -> Parsed {
        self.selection.users.extend(words.list()?);
        Ok(())
    }
}

/// Names never begin with a digit, so whatever does must be a number with an optional range.
pub fn job_tasks(text: &str) -> Parsed<JobTasks> {
    if !text.starts_with(|sign: char| sign.is_ascii_digit()) {
        return Ok(JobTasks { job: JobName::Pattern(text.to_owned()), tasks: None });
    }
    let (number, range) = text.split_once('.').map_or((text, None), |(number, range)| (number, Some(range)));
    match (number.parse(), range.map(task_range).transpose()) {
        (Ok(id @ JobId(1..)), Ok(tasks)) => Ok(JobTasks { job: JobName::Number(id), tasks }),
        _ => Err(OptionError::Malformed(format!("\"{text}\" is an invalid job-task identifier"))),
    }
}
