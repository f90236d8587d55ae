//! `qspool logs`, and the ends of jobs' output for other commands.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::{Result, bail};
use bstr::{BString, ByteSlice};
use clap::Args;
use indexmap::IndexMap;

use super::console::{self};
use super::naming::find_one;
use crate::client::Client;
use crate::exec::file_of;
use crate::model::ids::TaskId;
use crate::model::streams::Streams;
use crate::protocol::{Log, request};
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
    /// Only this many lines from the end of each file
    #[arg(long, short = 'n', value_name = "COUNT")]
    lines: Option<u64>,
}

/// Where the file's last lines begin.
fn start_of_last(lines: u64, file: &File) -> io::Result<u64> {
    let (length, mut buffer) = (file.metadata()?.len(), vec![0; 1 << 16]);
    // The last byte belongs to the last line, whatever it is.
    let (mut end, mut left) = (length.saturating_sub(1), lines);
    while end > 0 && left > 0 {
        let start = end.saturating_sub(buffer.len() as u64);
        let block = &mut buffer[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        for at in block.rfind_iter("\n") {
            left -= 1;
            if left == 0 {
                return Ok(start + at as u64 + 1);
            }
        }
        end = start;
    }
    Ok(if lines == 0 { length } else { 0 })
}

/// Errors go to standard error. With several tasks, each file's part gets a heading there too.
pub fn main(client: &mut Client, Logs { job: word, follow, lines }: &Logs) -> Result<()> {
    let (job, range) = find_one(client, word)?;
    let is_meant = |task: Option<TaskId>| range.zip(task).is_none_or(|(range, task)| range.position_of(task).is_some());
    let (mut shown, mut last) = (IndexMap::<BString, u64>::new(), None);
    let watch = || super::wait::give_up_when_stuck(client.layout.clone(), &[(job, range)]);
    let _stop = if *follow { Some(watch()?) } else { None };
    let (mut unread, mut lines) = (None, *lines);
    loop {
        let look = |client: &mut Client| {
            // It is asked first, so that nothing written before the end is missed.
            let rows = client.live_rows(job)?;
            Ok((rows, client.ask(request::Logs(job))?))
        };
        let (rows, mut logs) = if *follow { client.outlasting_absence(look)? } else { look(client)? };
        let is_live = rows.iter().any(|row| {
            row.tasks.as_ref().is_none_or(|(all, tasks)| tasks.numbers().any(|at| is_meant(Some(all.task_at(at)))))
        });
        let has_file = |log: &Log| files(log).into_iter().flatten().any(|path| sys::path(&path).exists());
        logs.retain(|log| is_meant(log.task.task) && (!log.is_earlier || has_file(log)));
        let has_headings =
            logs.iter().any(|log| log.task.task.is_some()) && range.is_none_or(|range| range.count() > 1);
        for (path, is_errors) in logs.iter().filter_map(files).flat_map(|paths| paths.into_iter().zip([false, true])) {
            let start = || lines.and_then(|lines| start_of_last(lines, &open(&path).ok()??).ok()).unwrap_or(0);
            let position = shown.entry(path.clone()).or_insert_with(start);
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
        // A file that appears later is all new.
        lines = None;
        match (*follow && is_live, logs.is_empty()) {
            (true, _) => {
                std::thread::sleep(FOLLOWING_INTERVAL);
                client.check_spool_remains()?;
            }
            (false, true) => bail!("job {word} has not run; `qspool why {job}` says why"),
            (false, false) => return unread.map_or(Ok(()), |error| Err(error.into())),
        }
    }
}
