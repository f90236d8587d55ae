//! The C interface of DRMAA 1.0.
//!
//! Safety, for every function here: a pointer is null or valid as that interface describes it. A string ends in a zero, a
//! buffer has the length given with it, and a template or list came from this library and has not been released.
#![allow(clippy::missing_safety_doc, reason = "it is said once, above")]
#![allow(unsafe_op_in_unsafe_fn, reason = "each function only follows its caller's pointers")]

mod child;
mod errors;
mod session;

use std::ffi::{CStr, c_char, c_int, c_long, c_uint};

use errors::{Code, Failure, Outcome};
use session::Template;

const SINGLE: [&str; 14] = [
    "drmaa_block_email",
    "drmaa_error_path",
    "drmaa_input_path",
    "drmaa_job_category",
    "drmaa_job_name",
    "drmaa_join_files",
    "drmaa_js_state",
    "drmaa_native_specification",
    "drmaa_output_path",
    "drmaa_remote_command",
    "drmaa_start_time",
    "drmaa_wct_hlimit",
    "drmaa_wct_slimit",
    "drmaa_wd",
];
const VECTORS: [&str; 3] = ["drmaa_v_argv", "drmaa_v_email", "drmaa_v_env"];
const STATES: [(&str, c_int); 9] = [
    ("queued", 0x10),
    ("system_on_hold", 0x11),
    ("user_on_hold", 0x12),
    ("user_system_on_hold", 0x13),
    ("running", 0x20),
    ("system_suspended", 0x21),
    ("user_suspended", 0x22),
    ("done", 0x30),
    ("failed", 0x40),
];
/// A wait's `stat` has one of these, with the exit status or the signal above them. With neither, the job never ran.
const EXITED: c_int = 1;
const SIGNALLED: c_int = 2;
/// Besides: it was deleted while it ran.
const DELETED: c_int = 4;
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN \
                       TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// Job ids, names or values, and how many have been read.
pub struct List(Vec<String>, usize);

type Text = *const c_char;
type Buffer = *mut c_char;

unsafe fn text(pointer: Text) -> Outcome<String> {
    let text = (!pointer.is_null()).then(|| CStr::from_ptr(pointer)).ok_or(Code::Argument)?;
    text.to_str().map(str::to_owned).map_err(|_| Failure(Code::Argument, format!("{text:?} is not UTF-8")))
}

unsafe fn texts(array: *const Text) -> Outcome<Vec<String>> {
    array.as_ref().ok_or(Code::Argument)?;
    (0..).map(|at| *array.add(at)).take_while(|entry| !entry.is_null()).map(|entry| text(entry)).collect()
}

/// Cuts the text to fit.
unsafe fn fill(buffer: Buffer, length: usize, text: &str) {
    if let Some(room) = length.checked_sub(1).filter(|_| !buffer.is_null()) {
        let end = (0..=room.min(text.len())).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0);
        buffer.copy_from_nonoverlapping(text.as_ptr().cast(), end);
        buffer.add(end).write(0);
    }
}

unsafe fn put<T>(place: *mut T, value: T) -> Outcome {
    Ok((!place.is_null()).then(|| place.write(value)).ok_or(Code::Argument)?)
}

unsafe fn put_list(place: *mut *mut List, items: impl IntoIterator<Item = impl ToString>) -> Outcome {
    place.as_ref().ok_or(Code::Argument)?;
    put(place, Box::into_raw(Box::new(List(items.into_iter().map(|item| item.to_string()).collect(), 0))))
}

fn known(name: String, names: &[&str]) -> Outcome<String> {
    if names.contains(&name.as_str()) {
        Ok(name)
    } else {
        Err(Failure(Code::Argument, format!("there is no attribute {name}")))
    }
}

fn check(name: &str, value: &str) -> Outcome {
    let choices: &[&str] = match name {
        "drmaa_block_email" => &["0", "1"],
        "drmaa_join_files" => &["y", "n"],
        "drmaa_js_state" => &["drmaa_active", "drmaa_hold"],
        "drmaa_job_category" => &[""],
        _ => return Ok(()),
    };
    if choices.contains(&value) {
        Ok(())
    } else {
        Err(Failure(Code::AttributeValue, format!("{name} takes one of {choices:?}")))
    }
}

/// Each gets the two further parameters for the error's text.
macro_rules! export {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($parameter: $type,)* diagnosis: Buffer, room: usize) -> c_int {
            let attempt = || -> Outcome { $body };
            attempt().map_or_else(|Failure(code, why)| { fill(diagnosis, room, &why); code as c_int }, |()| 0)
        }
    )*};
}

export! {
    fn drmaa_init(contact: Text) { session::begin(&if contact.is_null() { String::new() } else { text(contact)? }) }
    fn drmaa_exit() { session::end() }

    fn drmaa_allocate_job_template(place: *mut *mut Template) {
        session::require().and_then(|()| put(place, Box::into_raw(Box::default())))
    }
    fn drmaa_delete_job_template(template: *mut Template) {
        template.as_ref().ok_or(Code::Argument)?;
        drop(Box::from_raw(template));
        Ok(())
    }
    fn drmaa_set_attribute(template: *mut Template, name: Text, value: Text) {
        let (name, value) = (known(text(name)?, &SINGLE)?, text(value)?);
        check(&name, &value)?;
        template.as_mut().ok_or(Code::Argument)?.insert(name, vec![value]);
        Ok(())
    }
    fn drmaa_get_attribute(template: *mut Template, name: Text, value: Buffer, length: usize) {
        let found = template.as_ref().ok_or(Code::Argument)?.get(&known(text(name)?, &SINGLE)?);
        fill(value, length, &found.map_or(String::new(), |values| values.concat()));
        Ok(())
    }
    fn drmaa_set_vector_attribute(template: *mut Template, name: Text, values: *const Text) {
        template.as_mut().ok_or(Code::Argument)?.insert(known(text(name)?, &VECTORS)?, texts(values)?);
        Ok(())
    }
    fn drmaa_get_vector_attribute(template: *mut Template, name: Text, values: *mut *mut List) {
        put_list(values, template.as_ref().ok_or(Code::Argument)?.get(&known(text(name)?, &VECTORS)?).into_iter().flatten())
    }
    fn drmaa_get_attribute_names(names: *mut *mut List) { put_list(names, SINGLE) }
    fn drmaa_get_vector_attribute_names(names: *mut *mut List) { put_list(names, VECTORS) }

    fn drmaa_run_job(job: Buffer, length: usize, template: *const Template) {
        fill(job, length, &session::submit(template.as_ref().ok_or(Code::Argument)?, None)?.concat());
        Ok(())
    }
    fn drmaa_run_bulk_jobs(jobs: *mut *mut List, template: *const Template, first: c_int, last: c_int, step: c_int) {
        let range = (1 <= first && first <= last && step >= 1 && !jobs.is_null()).then_some([first, last, step]);
        let range = range.ok_or(Code::Argument)?.map(c_int::unsigned_abs);
        put_list(jobs, session::submit(template.as_ref().ok_or(Code::Argument)?, Some(range))?)
    }
    fn drmaa_control(job: Text, action: c_int) {
        let action = ["suspend", "resume", "hold", "release", "terminate"].get(action as usize).ok_or(Code::Argument)?;
        session::control(&text(job)?, action)
    }
    fn drmaa_job_ps(job: Text, state: *mut c_int) {
        let found = session::status(&text(job)?)?;
        put(state, STATES.iter().find(|(name, _)| found == *name).map_or(0, |(_, number)| *number))
    }
    fn drmaa_synchronize(jobs: *const Text, timeout: c_long, dispose: c_int) {
        session::synchronize(&texts(jobs)?, timeout.try_into().ok(), dispose != 0)
    }
    fn drmaa_wait(job: Text, ended: Buffer, length: usize, stat: *mut c_int, timeout: c_long, usage: *mut *mut List) {
        let (job, result) = session::wait(&text(job)?, timeout.try_into().ok())?;
        let flagged = |key: &str, flag| result[key].as_u64().map(|number| (number as c_int) << 8 | flag);
        fill(ended, length, &job);
        // The caller need not want these.
        let deleted = if result["aborted"] == true { DELETED } else { 0 };
        let _ = put(stat, flagged("code", EXITED).or(flagged("signal", SIGNALLED)).unwrap_or(0) | deleted);
        let _ = put_list(usage, session::strings(&result["usage"]));
        Ok(())
    }

    fn drmaa_wifexited(answer: *mut c_int, stat: c_int) { put(answer, (stat & EXITED != 0).into()) }
    fn drmaa_wexitstatus(answer: *mut c_int, stat: c_int) { put(answer, if stat & EXITED != 0 { stat >> 8 } else { 0 }) }
    fn drmaa_wifsignaled(answer: *mut c_int, stat: c_int) { put(answer, (stat & SIGNALLED != 0).into()) }
    fn drmaa_wcoredump(answer: *mut c_int, _stat: c_int) { put(answer, 0) }
    fn drmaa_wifaborted(answer: *mut c_int, stat: c_int) { put(answer, (stat & (EXITED | SIGNALLED) == 0 || stat & DELETED != 0).into()) }
    fn drmaa_wtermsig(signal: Buffer, length: usize, stat: c_int) {
        let name = SIGNALS.split_whitespace().zip(1..).find(|(_, number)| stat & SIGNALLED != 0 && *number == stat >> 8);
        fill(signal, length, &name.map_or(String::new(), |(name, _)| format!("SIG{name}")));
        Ok(())
    }

    fn drmaa_version(major: *mut c_uint, minor: *mut c_uint) { put(major, 1).and(put(minor, 0)) }
    fn drmaa_get_contact(contact: Buffer, length: usize) {
        fill(contact, length, &session::contact());
        Ok(())
    }
    // Tools choose their dialect by these words.
    fn drmaa_get_DRM_system(system: Buffer, length: usize) {
        fill(system, length, "SGE 8.1.9");
        Ok(())
    }
    fn drmaa_get_DRMAA_implementation(name: Buffer, length: usize) {
        fill(name, length, concat!("SGE 8.1.9, by qspool ", env!("CARGO_PKG_VERSION")));
        Ok(())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn drmaa_strerror(number: c_int) -> Text {
    errors::TEXTS.get(number as usize).map_or(std::ptr::null(), |text| text.as_ptr())
}

macro_rules! export_list {
    ($($next:ident $count:ident $release:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $next(list: *mut List, value: Buffer, length: usize) -> c_int {
            let Some(List(items, read)) = list.as_mut() else { return Code::Argument as c_int };
            let Some(item) = items.get(*read) else { return Code::NoMoreElements as c_int };
            fill(value, length, item);
            *read += 1;
            0
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $count(list: *mut List, count: *mut c_int) -> c_int {
            list.as_ref().and_then(|List(items, _)| put(count, items.len() as c_int).ok()).map_or(Code::Argument as c_int, |()| 0)
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $release(list: *mut List) {
            drop((!list.is_null()).then(|| Box::from_raw(list)));
        }
    )*};
}

export_list! {
    drmaa_get_next_attr_name drmaa_get_num_attr_names drmaa_release_attr_names
    drmaa_get_next_attr_value drmaa_get_num_attr_values drmaa_release_attr_values
    drmaa_get_next_job_id drmaa_get_num_job_ids drmaa_release_job_ids
}
