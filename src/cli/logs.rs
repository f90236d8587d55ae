//! `qspool logs`, and the ends of jobs' output for other commands.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use anyhow::{Result, bail};
use bstr::{BString, ByteSlice};
use clap::Args;
use indexmap::IndexMap;

use super::console::{self};
use super::naming::{find_one, tasks_in};
use crate::client::Client;
use crate::exec::file_of;
use crate::model::ids::TaskId;
use crate::model::selection::JobName;
use crate::model::streams::Streams;
use crate::protocol::{Log, Query, States, request};
use crate::sys::{self, OnFile, process};

const FOLLOWING_INTERVAL: Duration = Duration::from_millis(200);

/// Output and errors, which may be one file. An interactive job has none.
pub fn files(log: &Log) -> Option<[BString; 2]> {
    let Streams::Files { output, errors, .. } = &log.streams else { return None };
    Some([output, errors.as_ref().unwrap_or(output)].map(file_of))
}

/// A job may write to a device or a pipe, which must not be read.
fn open(path: &BString) -> io::Result<Option<File>> {
    let file = process::open_without_waiting(File::options().read(true), sys::path(path))?;
    Ok(file.metadata()?.is_file().then_some(file))
}

pub fn tail(path: &BString, lines: usize) -> Vec<String> {
    let mut bytes = Vec::new();
    let mut read = |mut file: File| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(16 << 10)))?;
        file.take(16 << 10).read_to_end(&mut bytes)
    };
    if let Ok(Some(file)) = open(path) {
        let _ = read(file);
    }
    let all: Vec<_> = bytes.lines().collect();
    all[all.len().saturating_sub(lines)..].iter().map(|line| line.to_str_lossy().into_owned()).collect()
}

#[derive(Args)]
pub struct Logs {
    /// Its number or name; 7.3 is one task of an array
    job: String,
    /// Go on until the job has ended
    #[arg(long, short)]
    follow: bool,
}

/// Errors go to standard error. With several tasks, each file's part gets a heading there too.
pub fn main(client: &mut Client, Logs { job: word, follow }: &Logs) -> Result<()> {
    let (job, range) = (find_one(client, word)?, tasks_in(word)?);
    let is_meant = |task: Option<TaskId>| range.zip(task).is_none_or(|(range, task)| range.position_of(task).is_some());
    let (mut shown, mut last) = (IndexMap::<BString, u64>::new(), None);
    let watch = || super::wait::give_up_when_stuck(client.layout.clone(), &[(job, range)]);
    let _stop = if *follow { Some(watch()?) } else { None };
    let mut unread = None;
    loop {
        let look = |client: &mut Client| {
            let (users, jobs) = (vec!["*".to_owned()], vec![JobName::Number(job)]);
            // It is asked first, so that nothing written before the end is missed.
            let rows = client.list(Query { users, states: States::live(), jobs, ..Query::default() })?.rows;
            Ok((rows, client.ask(request::Logs(job))?))
        };
        let (rows, mut logs) = if *follow { client.outlasting_absence(look)? } else { look(client)? };
        let is_live = rows.iter().any(|row| {
            row.tasks.as_ref().is_none_or(|(all, tasks)| tasks.numbers().any(|at| is_meant(Some(all.task_at(at)))))
        });
        logs.retain(|log| is_meant(log.task.task));
        let has_headings =
            logs.iter().any(|log| log.task.task.is_some()) && range.is_none_or(|range| range.count() > 1);
        for (path, is_errors) in logs.iter().filter_map(files).flat_map(|paths| paths.into_iter().zip([false, true])) {
            let position = shown.entry(path.clone()).or_default();
            let mut file = match open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && is_live => continue,
                Ok(Some(file)) if file.metadata()?.len() != *position => file,
                opened => {
                    unread = unread.or(opened.on_file("read", sys::path(&path)).err());
                    continue;
                }
            };
            if has_headings && last.replace(path.clone()).as_ref() != Some(&path) {
                console::complain(format_args!("==> {path} <=="));
            }
            if file.metadata()?.len() < *position {
                console::complain(format_args!("warning: {path} has been cut, and is shown from its start"));
                *position = 0;
            }
            file.seek(SeekFrom::Start(*position))?;
            let mut buffer = vec![0; 1 << 16];
            while let read @ 1.. = file.read(&mut buffer)? {
                *position += read as u64;
                if is_errors {
                    _ = io::Write::write_all(&mut io::stderr(), &buffer[..read])
                } else {
                    console::print(&buffer[..read])?
                }
            }
        }
        match (*follow && is_live, logs.is_empty()) {
            (true, _) => std::thread::sleep(FOLLOWING_INTERVAL),
            (false, true) => bail!("job {word} has not run; `qspool why {job}` says why"),
            (false, false) => return unread.map_or(Ok(()), |error| Err(error.into())),
        }
    }
}
