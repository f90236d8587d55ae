//! Asking the spool for somebody else.

use crate::client::{Client, ClientError, Patience};
use crate::model::credentials::Credentials;
use crate::protocol::{self, Envelope, Refused, Response};
use crate::sys::layout::Layout;
use crate::sys::{machine, user};

/// Who is at a stream's other end.
pub(super) struct Caller {
    /// `None` in a personal spool.
    pub user: Option<Credentials>,
    /// `None` on this machine.
    pub host: Option<String>,
}

/// Whose streams come over a connection.
pub(super) enum Callers {
    /// The agent names each one's user.
    Named,
    /// The other side is a process of this user's, whose word on that would be worth nothing.
    Only(Option<Credentials>),
}

impl Caller {
    /// Returns the encoded answer. Its thread takes the caller's ids, so the kernel names the caller to the dispatcher.
    pub fn ask(&self, layout: &Layout, envelope: Envelope, patience: Patience) -> Vec<u8> {
        // Whatever the command has said of its host does not count.
        let frame = protocol::encode(&Envelope { host: self.host.clone(), ..envelope });
        let exchange = || {
            let envelope = protocol::decode(&frame).map_err(|_| ClientError::Unreadable)?;
            Client::of_local(layout.clone()).with_patience(patience).exchange(envelope)
        };
        match user::act_as(self.user.as_ref(), exchange) {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => {
                let refused = Refused::because(format!("error: on the master \"{}\": {error}", machine::host_name()));
                protocol::encode(&Response::Refused(Refused { is_absence: error.is_absence(), ..refused }))
            }
            Err(error) => protocol::encode_refusal(error),
        }
    }
}
