//! How commands name the jobs that they act on.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ids::JobId;
use super::tasks::TaskRange;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub jobs: Vec<JobTasks>,
    /// Whose jobs names are matched against; by themselves, all their jobs.
    pub users: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobTasks {
    pub job: JobName,
    pub tasks: Option<TaskRange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobName {
    Number(JobId),
    Pattern(String),
}

impl From<&str> for JobName {
    fn from(text: &str) -> JobName {
        text.parse().map_or_else(|_| JobName::Pattern(text.to_owned()), JobName::Number)
    }
}

impl From<JobId> for Selection {
    fn from(job: JobId) -> Selection {
        Selection { jobs: vec![JobTasks { job: JobName::Number(job), tasks: None }], users: Vec::new() }
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            JobName::Number(id) => id.fmt(f),
            JobName::Pattern(pattern) => pattern.fmt(f),
        }
    }
}
