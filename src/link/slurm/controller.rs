//! What Slurm's controller has last said. Its commands run in threads, so that none holds up the link or another.

use std::time::{Duration, Instant};

use flume::{Receiver, Sender};
use foldhash::HashMap;

use super::listing::{Job, Marks};
use super::submitter::{SubmitOutcome, Submitter};
use super::tools::Tools;
use crate::link::Event;
use crate::model::contact::Contact;
use crate::model::credentials::Credentials;
use crate::model::load::Sample;
use crate::sys::{threads, user};

/// How often `squeue` is asked while there are runs: usually, and at most once an answer is awaited.
pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(5);
const HURRIED_POLL: Duration = Duration::from_millis(100);
const SURVEY_INTERVAL: Duration = Duration::from_secs(60);
const MOST_CANCELS_AT_ONCE: usize = 8;

enum Answer {
    /// With when it was asked for.
    Jobs(Instant, Result<Vec<Job>, String>),
    Survey(Result<Sample, String>),
    Submitted(SubmitOutcome),
    TurnOver,
    Cancelled,
}

/// A question that is asked again and again, one at a time.
#[derive(Default)]
struct Routine {
    last_asked: Option<Instant>,
    is_busy: bool,
}

impl Routine {
    fn is_due(&self, interval: Duration) -> bool {
        !self.is_busy && self.last_asked.is_none_or(|asked| asked.elapsed() >= interval)
    }
}

/// The last that `squeue` has given.
#[derive(Default)]
pub(super) struct Listing {
    pub asked: Option<Instant>,
    pub by_id: HashMap<String, Job>,
    /// The ids of the jobs that name each run.
    pub by_run: HashMap<String, Vec<String>>,
}

pub(super) struct Controller {
    pub tools: Tools,
    is_shared: bool,
    waker: Sender<Event>,
    answers: (Sender<Answer>, Receiver<Answer>),
    pub listing: Listing,
    /// Why `squeue` has failed since.
    outage: Option<String>,
    survey: Option<Result<Sample, String>>,
    polls: Routine,
    surveys: Routine,
    poll_after: Duration,
    cancels: usize,
    /// Some job of ours may be missing from a listing of before then.
    expected: Instant,
}

impl Controller {
    pub fn new(tools: Tools, is_shared: bool, waker: Sender<Event>) -> Controller {
        let (listing, polls, surveys) = Default::default();
        let (answers, poll_after) = (flume::unbounded(), Duration::ZERO);
        Controller {
            tools,
            is_shared,
            waker,
            answers,
            listing,
            outage: None,
            survey: None,
            polls,
            surveys,
            poll_after,
            cancels: 0,
            expected: Instant::now(),
        }
    }

    /// Returns whether there was a thread for it.
    fn start(&self, work: impl FnOnce() -> Answer + Send + 'static) -> bool {
        let (answers, waker) = (self.answers.0.clone(), self.waker.clone());
        threads::spawn(move || (answers.send(work()).is_ok(), waker.send(Event::Woken).is_ok())).is_ok()
    }

    pub fn hurry(&mut self) {
        self.poll_after = self.poll_after.min(HURRIED_POLL);
    }

    pub fn ask_what_is_due(&mut self, marks: &Marks, is_idle: bool, submitter: &mut Submitter) {
        if self.polls.is_due(if is_idle && self.outage.is_none() { SURVEY_INTERVAL } else { self.poll_after }) {
            let (tools, marks, of_all_users, now) = (self.tools.clone(), marks.clone(), self.is_shared, Instant::now());
            let is_busy = self.start(move || Answer::Jobs(now, tools.jobs(&marks, of_all_users)));
            self.polls = Routine { last_asked: Some(now), is_busy };
            self.poll_after = (self.poll_after * 2).clamp(HURRIED_POLL, POLL_INTERVAL);
        }
        if self.surveys.is_due(if matches!(self.survey, Some(Ok(_))) { SURVEY_INTERVAL } else { POLL_INTERVAL }) {
            let tools = self.tools.clone();
            let is_busy = self.start(move || Answer::Survey(tools.survey().map(|(sample, _)| sample)));
            self.surveys = Routine { last_asked: Some(Instant::now()), is_busy };
        }
        if let Some(turn) = submitter.next_turn(&self.tools) {
            let answers = self.answers.0.clone();
            submitter.is_busy = self.start(move || {
                turn(&|outcome| drop(answers.send(Answer::Submitted(outcome))));
                Answer::TurnOver
            });
        }
    }

    /// Takes in all answers, and returns those of `sbatch`.
    pub fn hear(&mut self, submitter: &mut Submitter) -> Vec<SubmitOutcome> {
        let mut submitted = Vec::new();
        while let Ok(answer) = self.answers.1.try_recv() {
            match answer {
                Answer::Jobs(asked, jobs) => {
                    self.polls.is_busy = false;
                    self.outage = jobs.map(|jobs| self.listing = Listing::of(jobs, asked)).err();
                }
                Answer::Survey(survey) => (self.survey, self.surveys.is_busy) = (Some(survey), false),
                Answer::Submitted((run, outcome, when)) => {
                    submitter.hear(run, &outcome);
                    if outcome.is_ok() {
                        self.poll_after = self.poll_after.min(Duration::from_secs(1));
                    }
                    submitted.push((run, outcome, when));
                }
                Answer::TurnOver => submitter.is_busy = false,
                Answer::Cancelled => {
                    self.cancels -= 1;
                    self.hurry();
                }
            }
        }
        submitted
    }

    /// `None` until Slurm has answered.
    pub fn contact(&self) -> Option<Contact> {
        match (&self.outage, &self.survey) {
            (Some(why), _) | (_, Some(Err(why))) => Some(Contact::Down(why.clone())),
            (None, Some(Ok(sample))) => {
                self.listing.asked.map(|_| Contact::Up { boot: String::new(), sample: sample.clone(), findings: None })
            }
            (None, None) => None,
        }
    }

    /// A job was submitted at that moment, and only a listing will tell of it.
    pub fn expect_job(&mut self, submitted: Instant) {
        self.expected = submitted;
        self.hurry();
    }

    /// Whether the last listing has all our jobs, or none can be had.
    pub fn is_settled(&self) -> bool {
        self.cancels == 0 && (self.listing.is_later_than(self.expected) || self.outage.is_some())
    }

    /// Whoever still finds them there must ask again.
    pub fn cancel(&mut self, jobs: &[Job]) {
        let mut by_user = HashMap::<u32, Vec<String>>::default();
        for job in jobs.iter().filter(|job| !job.is_over() && job.state != "COMPLETING") {
            by_user.entry(job.uid).or_default().push(job.id.clone());
        }
        if by_user.is_empty() || self.cancels >= MOST_CANCELS_AT_ONCE {
            return;
        }
        let (tools, is_shared) = (self.tools.clone(), self.is_shared);
        self.cancels += usize::from(self.start(move || {
            for (uid, ids) in by_user {
                tools.cancel(is_shared.then(|| Credentials::new(uid, user::NOBODY.gid)), &ids);
            }
            Answer::Cancelled
        }));
    }
}

impl Listing {
    pub fn of(jobs: Vec<Job>, asked: Instant) -> Listing {
        let mut listing = Listing { asked: Some(asked), ..Listing::default() };
        for job in jobs {
            if let Some(run) = &job.run {
                listing.by_run.entry(run.clone()).or_default().push(job.id.clone());
            }
            listing.by_id.insert(job.id.clone(), job);
        }
        listing
    }

    pub fn is_later_than(&self, moment: Instant) -> bool {
        self.asked.is_some_and(|asked| asked > moment)
    }

    pub fn naming(&self, run: &str) -> impl Iterator<Item = &Job> {
        self.by_run.get(run).into_iter().flatten().filter_map(|id| self.by_id.get(id))
    }
}
