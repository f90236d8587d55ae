//! `qspool top`. Threads talk to the spool, so keys never wait for it.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use flume::{Receiver, Sender};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};

use super::{submission, why};
use crate::client::Client;
use crate::model::holds::Holds;
use crate::model::ids::{JobId, TaskId, TaskName};
use crate::model::job::{Phase, Suspension};
use crate::model::selection::{JobName, JobTasks, Selection};
use crate::model::tasks::TaskRange;
use crate::protocol::{Action, Amendments, Command, Finished, Listing, Query, QuotaQuery, States, Subject, request};
use crate::render::form::Form;
use crate::render::notices;
use crate::render::top::{self, Entry, Pane, Screen, Snapshot};
use crate::syntax::join;
use crate::sys::threads;

const REFRESH: Duration = Duration::from_secs(1);

enum News {
    Key(Event),
    Snapshot(Box<Snapshot>),
    Detail(Pane, String),
    Message(String),
}

/// A running task by itself, or else a whole job.
type Target = (JobId, Option<TaskId>);

/// For a new snapshot at once, and from now on with or without finished jobs, if it says so.
type Nudge = Option<bool>;

enum Instruction {
    Show(Pane, Target),
    Hold(Target),
    Release(Target),
    Delete(Target),
    Control(Action, Target),
    Retry(JobId),
    /// Whether finished jobs are listed from now on.
    ListFinished(bool),
}

fn target(Entry { row, .. }: &Entry) -> Target {
    match &row.run {
        Some(run) if row.tasks.is_some() => (row.job, Some(run.task)),
        _ => (row.job, None),
    }
}

pub fn main(mut client: Client) -> Result<()> {
    if !std::io::stdout().is_terminal() || !std::io::stdin().is_terminal() {
        bail!("top needs a terminal; `qspool list` prints the jobs once");
    }
    let screen = Screen::new(snapshot(&mut client, false)?);
    let ((news, inbox), (instructions, instructed), (nudge, nudged)) =
        (flume::unbounded(), flume::unbounded(), flume::unbounded());
    let (watching, serving, mut watcher) = (news.clone(), news.clone(), Client::of_existing(client.layout.clone()));
    threads::spawn(move || watch(&mut watcher, &watching, &nudged))?;
    threads::spawn(move || serve(&mut client, &serving, &instructed, &nudge))?;
    let mut terminal = ratatui::try_init()?;
    let keys = threads::spawn(move || while event::read().is_ok_and(|event| news.send(News::Key(event)).is_ok()) {});
    let outcome = keys
        .map_err(Into::into)
        .and_then(|keys| converse(&mut terminal, screen, &inbox, &instructions, || keys.is_finished()));
    ratatui::restore();
    outcome
}

fn snapshot(client: &mut Client, with_finished: bool) -> Result<Snapshot> {
    let everyone = vec!["*".to_owned()];
    let states = States { finished: if with_finished { Finished::Recent } else { Finished::None }, ..States::live() };
    let query = Query { users: everyone, states, with_instances: true, with_progress: true, ..Query::default() };
    let Listing { instances, rows, finished, .. } = client.list(query)?;
    Ok(Snapshot {
        instances,
        jobs: Entry::all_of(rows, finished),
        gpus: client.ask(request::Gpus)?,
        workers: client.ask(request::Workers)?.workers,
        quotas: client.ask(request::Quotas(QuotaQuery::of_everyone()))?,
        statistics: *client.ask(request::Statistics { is_scrape: true })?,
    })
}

/// A long list is fetched more seldom, so that watching takes a small part of the dispatcher's time.
fn watch(client: &mut Client, news: &Sender<News>, nudged: &Receiver<Nudge>) {
    let (mut pause, mut with_finished) = (REFRESH, false);
    loop {
        let first = nudged.recv_timeout(pause);
        if first == Err(flume::RecvTimeoutError::Disconnected) {
            return;
        }
        with_finished = first.into_iter().chain(nudged.drain()).flatten().last().unwrap_or(with_finished);
        let began = Instant::now();
        let taken = snapshot(client, with_finished);
        pause = if taken.is_ok() { REFRESH.max(began.elapsed() * 10) } else { REFRESH };
        let _ = news
            .send(taken.map_or_else(|error| News::Message(error.to_string()), |taken| News::Snapshot(Box::new(taken))));
    }
}

fn serve(client: &mut Client, news: &Sender<News>, instructions: &Receiver<Instruction>, nudge: &Sender<Nudge>) {
    while let Ok(first) = instructions.recv() {
        let mut waiting: Vec<_> = [first].into_iter().chain(instructions.try_iter()).collect();
        // Of the jobs that the cursor has passed over, only the last is still of interest.
        let shown = waiting.extract_if(.., |instruction| matches!(instruction, Instruction::Show(..))).last();
        for instruction in waiting.into_iter().chain(shown) {
            let next_look = match instruction {
                Instruction::Show(..) => None,
                Instruction::ListFinished(is_listed) => Some(Some(is_listed)),
                _ => Some(None),
            };
            let _ = news.send(fulfil(client, instruction).unwrap_or_else(|error| News::Message(error.to_string())));
            let _ = next_look.map(|look| nudge.send(look));
        }
    }
}

fn fulfil(client: &mut Client, instruction: Instruction) -> Result<News> {
    let selection = |(job, task): Target| {
        let tasks = task.and_then(|task| TaskRange::new(task.0, task.0, 1).ok());
        Selection { jobs: vec![JobTasks { job: JobName::Number(job), tasks }], users: Vec::new() }
    };
    let holds = |target, set, release| request::Alter::holds(selection(target), set, release);
    let report = match instruction {
        Instruction::Show(Pane::Why, (job, _)) => {
            return Ok(News::Detail(Pane::Why, why::explain(client, job, None, Form::Plain)?));
        }
        Instruction::Show(Pane::Output, (job, task)) => {
            let log = client.ask(request::Logs(job))?.into_iter().rfind(|log| task.is_none() || log.task.task == task);
            let mut files = log.as_ref().and_then(super::logs::files).map_or(Vec::new(), Vec::from);
            files.dedup();
            let text = join(files.iter().flat_map(|path| super::logs::tail(path, 50)), "\n");
            return Ok(News::Detail(
                Pane::Output,
                if text.is_empty() { "There is no output yet, or none that you may read.".to_owned() } else { text },
            ));
        }
        Instruction::Hold(target) => client.ask(holds(target, Holds::USER, Holds::empty()))?,
        Instruction::Release(target) => client.ask(holds(target, Holds::empty(), Holds::USER))?,
        Instruction::Delete(target) => client.ask(request::Delete { jobs: selection(target), force: false })?,
        Instruction::Control(action, (job, task)) => {
            let command = Command { action, subject: Subject::Jobs, names: vec![TaskName { job, task }.to_string()] };
            client.ask(request::Control { commands: vec![command], force: false })?
        }
        Instruction::Retry(job) => {
            let changes = Box::new(Amendments { checks: submission::checks(), ..Amendments::default() });
            client.ask(request::Resume { jobs: vec![(job, None)], changes, is_dry_run: false })?
        }
        Instruction::ListFinished(is_listed) => {
            return Ok(News::Message(format!("Finished jobs are {}.", if is_listed { "shown" } else { "hidden" })));
        }
    };
    let lines = join(report.notices.iter().take(2).map(|notice| notices::line(notice, &report)), "\n");
    Ok(News::Message(if lines.is_empty() { "Nothing needed changing.".to_owned() } else { lines }))
}

fn converse(
    terminal: &mut DefaultTerminal,
    screen: Screen,
    inbox: &Receiver<News>,
    instructions: &Sender<Instruction>,
    has_hung_up: impl Fn() -> bool,
) -> Result<()> {
    let mut state = State { screen, pane: None, to_delete: None, is_typing_filter: false, lists_finished: false };
    while !has_hung_up() {
        terminal.draw(|frame| top::draw(frame, &mut state.screen))?;
        for news in inbox.recv_timeout(REFRESH).into_iter().chain(inbox.try_iter()) {
            match news {
                News::Key(Event::Key(key))
                    if (key.code == KeyCode::Char('q') && !state.is_typing_filter)
                        || (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL) =>
                {
                    return Ok(());
                }
                News::Key(Event::Key(key)) => {
                    state.press(key).and_then(|instruction| instructions.send(instruction).ok())
                }
                News::Snapshot(snapshot) => {
                    state.refresh(*snapshot).and_then(|instruction| instructions.send(instruction).ok())
                }
                News::Detail(pane, text) if state.pane == Some(pane) => {
                    state.screen.detail.replace((pane, text)).map(drop)
                }
                News::Message(text) if state.to_delete.is_none() && !state.is_typing_filter => {
                    state.screen.message.replace(text).map(drop)
                }
                News::Key(_) | News::Detail(..) | News::Message(_) => None,
            };
        }
    }
    Ok(())
}

struct State {
    screen: Screen,
    pane: Option<Pane>,
    /// What the question on the screen is about.
    to_delete: Option<Target>,
    is_typing_filter: bool,
    lists_finished: bool,
}

impl State {
    fn target(&self) -> Option<Target> {
        self.screen.selected_entry().map(target)
    }

    fn show(&self) -> Option<Instruction> {
        Some(Instruction::Show(self.pane?, self.target()?))
    }

    /// The cursor stays with its job.
    fn refresh(&mut self, snapshot: Snapshot) -> Option<Instruction> {
        let (before, screen) = (self.target(), &mut self.screen);
        screen.snapshot = snapshot;
        screen.apply_filter();
        if screen.selected_entry().map(target) != before {
            let of_same_job = || screen.entries().position(|entry| before.is_some_and(|(job, _)| job == entry.row.job));
            let moved = screen.entries().position(|entry| Some(target(entry)) == before).or_else(of_same_job);
            screen.selected = moved.unwrap_or(screen.selected);
        }
        self.show()
    }

    /// Without a key, the typing begins.
    fn type_filter(&mut self, key: Option<KeyCode>) {
        self.is_typing_filter = !matches!(key, Some(KeyCode::Enter | KeyCode::Esc));
        match key {
            Some(KeyCode::Char(sign)) => self.screen.filter.push(sign),
            Some(KeyCode::Backspace) => _ = self.screen.filter.pop(),
            Some(KeyCode::Esc) => self.screen.filter.clear(),
            _ => {}
        }
        self.screen.apply_filter();
        let prompt = format!("Filter: {}_\nEnter keeps it, and Esc drops it", self.screen.filter);
        self.screen.message = self.is_typing_filter.then_some(prompt);
    }

    fn press(&mut self, key: KeyEvent) -> Option<Instruction> {
        self.screen.message = None;
        if let Some(target) = self.to_delete.take() {
            return (key.code == KeyCode::Char('y')).then_some(Instruction::Delete(target));
        } else if self.is_typing_filter {
            self.type_filter(Some(key.code));
            return self.show();
        }
        let (selected, page, last) =
            (self.screen.selected, self.screen.page, self.screen.entries().len().saturating_sub(1));
        let toggled = |pane| if self.pane == Some(pane) { None } else { Some(pane) };
        match key.code {
            KeyCode::Up | KeyCode::Char('k') => self.screen.selected = selected.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.screen.selected = last.min(selected + 1),
            KeyCode::PageUp => self.screen.selected = selected.saturating_sub(page),
            KeyCode::PageDown => self.screen.selected = last.min(selected + page),
            KeyCode::Home | KeyCode::Char('g') => self.screen.selected = 0,
            KeyCode::End | KeyCode::Char('G') => self.screen.selected = last,
            KeyCode::Enter | KeyCode::Char('w') => self.pane = toggled(Pane::Why),
            KeyCode::Char('o') => self.pane = toggled(Pane::Output),
            KeyCode::Esc if self.pane.is_some() => self.pane = None,
            KeyCode::Esc => self.type_filter(Some(KeyCode::Esc)),
            KeyCode::Char('h') => return self.target().map(Instruction::Hold),
            KeyCode::Char('r') => return self.target().map(Instruction::Release),
            KeyCode::Char('s') => {
                let is_suspended = self.screen.selected_entry()?.row.state.phase == Phase::Suspended(Suspension::Job);
                let action = if is_suspended { Action::Unsuspend } else { Action::Suspend };
                return Some(Instruction::Control(action, self.target()?));
            }
            KeyCode::Char('R') => return Some(Instruction::Retry(self.target()?.0)),
            KeyCode::Char('f') => {
                self.lists_finished = !self.lists_finished;
                return Some(Instruction::ListFinished(self.lists_finished));
            }
            KeyCode::Char('/') => self.type_filter(None),
            KeyCode::Char('d') => {
                self.to_delete = self.target();
                let name = |(job, task)| TaskName { job, task };
                let is_array = self
                    .screen
                    .selected_entry()
                    .is_some_and(|Entry { row, .. }| row.tasks.is_some() && row.run.is_none());
                let extent = if is_array { " with all its tasks, running ones too" } else { "" };
                self.screen.message = self.to_delete.map(|target| format!("Delete job {}{extent}? y/n", name(target)));
            }
            _ => {}
        }
        self.screen.detail.take_if(|_| self.pane.is_none());
        self.show()
    }
}
