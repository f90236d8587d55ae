//! `qstat`'s listing as text.

use super::rows::{self, Line, Part, Repeated};
use super::{Sink, Style, pass_on_if_long, put, put_blanks};
use crate::model::ids::InstanceName;
use crate::model::job::{DependencyKind, Phase};
use crate::protocol::{InstanceView, Listing, RequestsView, Row, StandingView};
use crate::syntax::{format, join};

/// Returns what the sink has not got.
pub fn render<'a>(listing: &Listing, style: &'a Style, sink: Sink<'a>) -> String {
    let mut page = Page { text: String::new(), sink, style, repeated: Repeated::new(format::listing_time) };
    let finished = rows::finished(&listing.finished);
    let others = rows::waiting(&listing.rows).chain(&finished);
    if !style.by_instance {
        let all = listing.rows.iter().filter(|row| row.run.is_some()).chain(others);
        for (at, row) in all.enumerate() {
            if at == 0 {
                page.header();
            }
            page.row(row, None);
        }
        return page.text;
    }
    let running = rows::by_instance(&listing.rows);
    for (at, instance) in listing
        .instances
        .iter()
        .filter(|instance| !style.hide_empty || running.contains_key(&instance.name))
        .enumerate()
    {
        page.instance(instance, at == 0);
        for row in running.get(&instance.name).into_iter().flatten() {
            page.row(row, Some(&instance.name));
        }
    }
    let mut part = None;
    for row in others {
        let is_finished = row.state.phase == Phase::Finished;
        if part.replace(is_finished) != Some(is_finished) {
            page.banner(is_finished);
        }
        page.row(row, None);
    }
    page.text
}

struct Page<'a> {
    text: String,
    sink: Sink<'a>,
    style: &'a Style,
    repeated: Repeated,
}

impl Page<'_> {
    /// Cut or filled to the width, with a blank behind it.
    fn column(&mut self, text: &str, width: usize) {
        let (length, end) = if text.is_ascii() {
            (text.len().min(width), text.len().min(width))
        } else {
            (text.chars().count().min(width), text.char_indices().nth(width).map_or(text.len(), |(at, _)| at))
        };
        self.text += &text[..end];
        put_blanks(&mut self.text, width + 1 - length);
    }

    fn number(&mut self, number: u32, width: usize) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(number);
        put_blanks(&mut self.text, width.saturating_sub(digits.len()));
        self.column(digits, digits.len());
    }

    fn header(&mut self) {
        let Style { extended, urgency, priority, each_slot, task_columns, queue_width, name_width, .. } = *self.style;
        let name = format!("{:<name_width$} user         ", "name");
        let queue = format!("{:<queue_width$} ", "queue");
        let titles = [
            (true, "job-ID  prior   "),
            (urgency || priority, "nurg    "),
            (priority, "npprior "),
            (extended || priority, "ntckts  "),
            (urgency, "urg      rrcontr  wtcontr  dlcontr  "),
            (priority, " ppri "),
            (true, &name),
            (extended, "project          department "),
            (true, "state "),
            (self.style.shows_time(), "submit/start at     "),
            (urgency, " deadline           "),
            (extended, "cpu        mem     io      tckts ovrts otckt ftckt stckt share "),
            (true, &queue),
            (true, if each_slot { "master ja-task-ID " } else { "slots ja-task-ID " }),
            (task_columns, "task-ID state cpu        mem     io      stat failed "),
        ];
        self.text.extend(titles.iter().filter(|(shown, _)| *shown).map(|(_, title)| *title));
        let extras = [(each_slot, 1), (extended, 79), (urgency, 64), (priority, 35), (task_columns, 53)];
        put!(
            self.text,
            "\n{}\n",
            "-".repeat(
                73 + name_width
                    + queue_width
                    + extras.iter().filter(|(shown, _)| *shown).map(|(_, width)| width).sum::<usize>()
            )
        );
    }

    fn instance(&mut self, instance: &InstanceView, is_first: bool) {
        let width = self.style.queue_width;
        if is_first {
            put!(self.text, "{:<width$} qtype resv/used/tot. load_avg arch          states\n", "queuename");
        }
        put!(self.text, "{}\n", "-".repeat(51 + width + if self.style.extended { 108 } else { 0 }));
        let slots = format!("{}/{}/{}", instance.reserved, instance.used, instance.slots);
        let load = instance.load.map_or("-NA-".to_owned(), |load| format!("{load:.2}"));
        let (name, arch) = (instance.name.to_string(), instance.arch.as_deref().unwrap_or("-NA-"));
        put!(
            self.text,
            "{name:<width$.width$} {:<5} {slots:<14.14} {load:<8.8} {arch:<13.13} {}\n",
            instance.types,
            instance.condition.letters()
        );
        for (_, explanation) in
            instance.explanations.iter().filter(|(condition, _)| self.style.explain.intersects(*condition))
        {
            put!(self.text, "\t{explanation}\n");
        }
        for offer in &instance.resources {
            put!(self.text, "\t{}:{}={}\n", offer.origin, offer.name, offer.text);
        }
    }

    fn banner(&mut self, is_finished: bool) {
        let rule = "#".repeat(if self.style.extended { 186 } else { 76 });
        let title = if is_finished {
            " --  FINISHED JOBS  -  FINISHED JOBS  -  FINISHED JOBS  -  FINISHED JOBS  --  ".to_owned()
        } else {
            " - PENDING JOBS".repeat(5)
        };
        put!(self.text, "\n{rule}\n{title}\n{rule}\n");
    }

    fn row(&mut self, row: &Row, instance: Option<&InstanceName>) {
        let is_here = |name: &InstanceName| Some(name) == instance;
        let mut job_columns = 0..0;
        for line in rows::lines(row, self.style, instance.map(|_| &is_here as _)) {
            if line.is_repeat {
                let width = self.text[job_columns.clone()].chars().count();
                put_blanks(&mut self.text, width);
            } else {
                let start = self.text.len();
                self.job_columns(&line);
                job_columns = start..self.text.len();
            }
            if !self.style.by_instance {
                self.column(&line.instance.map_or(String::new(), ToString::to_string), self.style.queue_width);
            }
            match self.style.each_slot {
                true => put!(self.text, "{:<7}", line.part.map_or("", Part::word)),
                false => self.number(line.slots, 5),
            }
            self.text.extend([line.tasks.as_deref().unwrap_or("       "), "\n"]);
            if !line.is_repeat
                && let Some(requests) = &row.requests
            {
                self.requests(row, requests);
            }
        }
        pass_on_if_long(&mut self.text, self.sink);
    }

    fn job_columns(&mut self, line: &Line<'_>) {
        let (Style { extended, urgency, priority, .. }, row) = (*self.style, line.row);
        let StandingView { standing, demand, department } = rows::standing(row);
        self.number(row.job.0, 7);
        self.text.extend([self.repeated.priority(row.priority), " "]);
        let relative = [
            (urgency || priority, standing.relative_urgency),
            (priority, standing.relative_posix),
            (extended || priority, standing.relative_tickets),
        ];
        for (_, figure) in relative.iter().filter(|(shown, _)| *shown) {
            put!(self.text, "{figure:7.5} ");
        }
        if urgency {
            let parts = standing.urgency;
            for part in [parts.total(), parts.resources, parts.waiting, parts.deadline] {
                put!(self.text, "{part:8.0} ");
            }
        }
        if priority {
            put!(self.text, "{:5} ", demand.priority);
        }
        self.column(&row.name, self.style.name_width);
        self.column(&row.owner, 12);
        if extended {
            put!(self.text, "{:<16.16} {department:<10.10} ", demand.project.as_deref().unwrap_or("NA"));
        }
        self.column(&row.state.letters(), 5);
        if self.style.shows_time() {
            self.text.extend([self.repeated.time(line.time()), " "]);
        }
        if urgency {
            put!(self.text, "{:19} ", demand.deadline.map_or(String::new(), format::listing_time));
        }
        if extended {
            match row.run.as_ref().map(|run| run.usage) {
                Some(Some(usage)) => {
                    let (days, rest) = ((usage.cpu() / 86_400.0).floor(), format::clock(usage.cpu() % 86_400.0));
                    put!(
                        self.text,
                        "{days}:{rest} {:.5} {:.5} ",
                        usage.byte_seconds / format::GIBIBYTE,
                        usage.transferred / format::GIBIBYTE
                    );
                }
                Some(None) => self.text += "NA         NA      NA      ",
                None => put!(self.text, "{:27}", ""),
            }
            let tickets = standing.tickets;
            let counts = [
                tickets.total(),
                demand.override_tickets.into(),
                tickets.overriding,
                tickets.functional,
                tickets.share_tree,
            ];
            for count in &counts {
                put!(self.text, "{:5} ", *count as u64);
            }
            put!(self.text, "{:<5.2} ", standing.share);
        }
    }

    fn requests(&mut self, row: &Row, RequestsView { demand, contributions, dependencies, binding }: &RequestsView) {
        const CONTINUED: &str = "\n                         ";
        let mut fact = |label: &str, value: String| put!(self.text, "       {label:<17} {value}\n");
        fact("Full jobname:", row.name.to_string());
        if let Some(run) = &row.run {
            fact("Master Queue:", run.grant.master.instance.to_string());
        }
        if let Some(parallel) = &demand.parallel {
            fact("Requested PE:", format!("{} {}", parallel.environment, parallel.slots));
        }
        if let Some(name) = row.run.as_ref().and_then(|run| run.grant.environment.as_ref()) {
            fact("Granted PE:", format!("{name} {}", row.slots));
        }
        fact(
            "Hard Resources:",
            join(
                demand
                    .hard
                    .resources
                    .iter()
                    .zip(contributions)
                    .map(|(request, urgency)| format!("{request} ({urgency:.6})")),
                CONTINUED,
            ),
        );
        fact("Soft Resources:", join(&demand.soft.resources, CONTINUED));
        let mut list = |label: &str, items: String| {
            if !items.is_empty() {
                fact(label, items)
            }
        };
        list("Hard requested queues:", demand.hard.queues.join(", "));
        list("Soft requested queues:", demand.soft.queues.join(", "));
        list("Master task hard requested queues:", demand.master_queues.join(", "));
        for (kind, label) in [
            (DependencyKind::End, "Predecessor Jobs"),
            (DependencyKind::Success, "Predecessor Jobs"),
            (DependencyKind::EachTask, "Predecessor Array Jobs"),
            (DependencyKind::EachTaskSuccess, "Predecessor Array Jobs"),
        ] {
            for dependency in dependencies.iter().filter(|dependency| dependency.kind == kind) {
                list(&format!("{label} (request):"), dependency.asked.join(", "));
                list(&format!("{label}:"), join(&dependency.jobs, ", "));
            }
        }
        if !self.style.no_binding {
            fact("Binding:", binding.clone().unwrap_or("NONE".to_owned()));
        }
    }
}
