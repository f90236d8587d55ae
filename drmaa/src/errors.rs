//! DRMAA's error numbers.

use std::ffi::CStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Communication = 2,
    Authorisation = 3,
    Argument = 4,
    NoSession = 5,
    AlreadyActive = 11,
    AttributeValue = 14,
    Denied = 17,
    InvalidJob = 18,
    Resume = 19,
    Suspend = 20,
    Timeout = 23,
    NoMoreElements = 25,
}

pub struct Failure(pub Code, pub String);

impl From<Code> for Failure {
    fn from(code: Code) -> Failure {
        Failure(code, TEXTS[code as usize].to_string_lossy().into_owned())
    }
}

pub type Outcome<T = ()> = Result<T, Failure>;

/// By number.
pub const TEXTS: [&CStr; 26] = [
    c"success",
    c"an internal error",
    c"the spool cannot be reached",
    c"the user may not do this",
    c"an argument is not valid",
    c"there is no session",
    c"there is no memory left",
    c"the contact string is not valid",
    c"the default contact string does not work",
    c"no contact string is chosen",
    c"the session could not begin",
    c"there is a session already",
    c"the session could not end",
    c"an attribute has the wrong form",
    c"an attribute's value is not valid",
    c"attributes contradict each other",
    c"try again later",
    c"the job is refused",
    c"there is no such job",
    c"the job is not suspended",
    c"the job is not running",
    c"the job cannot be held",
    c"the job is not held",
    c"the time is up",
    c"there is no record of usage",
    c"there are no more elements",
];
