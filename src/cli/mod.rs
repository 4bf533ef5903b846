//! The command line: one file a command.

mod audit;
mod collections;
mod compare;
mod dedup;
mod demo;
mod display;
mod duplicates;
mod export;
mod format;
mod health;
mod import;
mod inference;
mod input;
mod jobs;
mod keygen;
mod lines;
mod link;
mod places;
mod query;
mod rotate_key;
mod secret;
mod serve;
mod settings;
mod sketch;
mod verify;

use std::process::ExitCode;

use clap::Parser;

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Outcome = Result<(), Failure>;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run the server
    Serve(serve::Arguments),
    /// Write a new key to a file, for use as a master, API or collection key, or a client's secret
    Keygen(keygen::Arguments),
    /// Replace the master key of a stopped server
    RotateKey(rotate_key::Arguments),
    /// Check the data folder of a stopped server, a database or a snapshot, and change nothing
    Verify(verify::Arguments),
    /// Exit with 0 if a server is ready, as a container's health check
    Health(places::ServerFlags),
    /// Create a collection
    Create(collections::Create),
    /// List a server's collections
    List(collections::List),
    /// Erase a collection, with all its items
    Drop(places::Remote),
    /// Store the records of a file in a collection, going on from where an earlier run stopped
    Import(import::Arguments),
    /// Write a collection's items to a file
    Export(export::Arguments),
    /// Search a collection, sketching here if it needs that
    Query(query::Arguments),
    /// Show who can still learn what from a collection
    Leakage(collections::Leakage),
    /// Sketch items on this machine, so that the server sees neither them nor the secret
    Sketch(sketch::Arguments),
    /// Print a file without its near-duplicate lines. Needs no server
    Dedup(dedup::Arguments),
    /// Print the near-duplicates in a collection, and delete them if asked to
    Duplicates(duplicates::Arguments),
    /// Find the pairs of items that two collections have in common
    Link(link::Arguments),
    /// Learn how alike your set and a server's are, with neither side seeing the other's
    Compare(compare::Arguments),
    /// Measure what a setting leaks on a file of records, or choose one. Needs no server
    Audit(audit::Arguments),
    /// Search a sample in each privacy mode on a temporary server, and show what each leaks
    Demo,
}

pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Keygen(arguments) => keygen::run(&arguments),
        Command::RotateKey(arguments) => rotate_key::run(&arguments),
        Command::Verify(arguments) => verify::run(&arguments),
        Command::Health(server) => health::run(&server),
        Command::Create(arguments) => collections::create(&arguments),
        Command::List(arguments) => collections::list_all(&arguments),
        Command::Drop(remote) => collections::erase(&remote),
        Command::Duplicates(arguments) => duplicates::run(&arguments),
        Command::Leakage(arguments) => collections::leakage(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Import(arguments) => import::run(&arguments),
        Command::Query(arguments) => query::run(&arguments),
        Command::Sketch(arguments) => sketch::run(&arguments),
        Command::Dedup(arguments) => dedup::run(&arguments),
        Command::Link(arguments) => link::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Audit(arguments) => audit::run(&arguments),
        Command::Demo => demo::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // It may quote a file's column names, or a server.
            eprintln!("nearveil: {}", display::cell(&error.to_string().into()));
            ExitCode::FAILURE
        }
    }
}
