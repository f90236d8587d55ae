//! What must be said of each request, and the macro that makes its type and its variant from that.

use super::denial::Denial;

/// What a request does to the spool, which decides how it is sent and repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It carries a token, and a repetition gets the first answer.
    Change,
    /// It can be repeated as it is.
    Query,
    /// A query whose answer may take any time.
    SlowQuery,
}

/// Who may ask at all. What depends on the jobs or queues that a request names is its operation's to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Anyone,
    Operator,
    Manager,
    /// A manager, since it is about everybody's jobs.
    AllJobs,
    /// A manager, or a member of `arusers`.
    Reservations,
    /// The user whose process holds the spool.
    SpoolOwner,
    /// The same, on the spool's own machine: a link, or a command that wants the lock.
    OwnProcess,
}

pub type Checked = Result<(), Denial>;

/// Each entry is `Name FIELDS -> REPLY: |it| CLASS, ACCESS, SIZE CHECK;`, where `it` stands for the request.
macro_rules! requests {
    ($(
        $(#[$doc:meta])*
        $name:ident $({ $($fields:tt)* })? $(( $($items:tt)* ))? -> $reply:ty: |$it:pat_param| $class:expr, $access:expr, $size:expr;
    )*) => {
        $(
            requests!(@type $(#[$doc])* $name $({ $($fields)* })? $(( $($items)* ))?);

            impl Ask for $name {
                type Reply = $reply;
            }

            impl From<$name> for Request {
                fn from(request: $name) -> Request {
                    Request::$name(request)
                }
            }
        )*

        #[derive(Debug, Serialize, Deserialize)]
        pub enum Request {
            $($name($name),)*
        }

        #[allow(unused_variables)]
        impl Request {
            #[cfg(test)]
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            pub fn class(&self) -> Class {
                match self { $(Request::$name($it) => $class,)* }
            }

            pub fn access(&self) -> Access {
                match self { $(Request::$name($it) => $access,)* }
            }

            /// Refuses what is too large, or what no command of ours would send, before any work is spent on it.
            pub fn check_size(&self) -> Checked {
                match self { $(Request::$name($it) => $size,)* }
            }
        }
    };
    (@type $(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Serialize, Deserialize)]
        pub struct $name { $($(#[$note])* pub $field: $type),* }
    };
    (@type $(#[$doc:meta])* $name:ident ($($type:ty),*)) => {
        $(#[$doc])*
        #[derive(Debug, Serialize, Deserialize)]
        pub struct $name($(pub $type),*);
    };
    (@type $(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Serialize, Deserialize)]
        pub struct $name;
    };
}
pub(super) use requests;
