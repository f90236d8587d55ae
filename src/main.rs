//! qspool: Grid Engine's commands as one binary over a spool directory. See `docs/architecture.md`.

#![deny(unsafe_code)]

mod cli;
mod client;
mod dispatcher;
mod estimate;
mod exec;
mod link;
mod model;
mod msgpack;
#[cfg(test)]
mod mutation;
mod ops;
mod protocol;
mod render;
mod replay;
mod sched;
mod state;
mod store;
mod syntax;
#[allow(unsafe_code)]
mod sys;

fn main() -> std::process::ExitCode {
    cli::main()
}
