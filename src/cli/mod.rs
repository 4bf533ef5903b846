//! The command line: one file a command.

mod demo;
mod keygen;
mod serve;

use std::process::ExitCode;

use clap::Parser;

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run the server
    Serve(serve::Arguments),
    /// Write a new key to a file, for use as a master key or an API key
    Keygen(keygen::Arguments),
    /// Search a sample in each privacy mode on a temporary server, and show what each leaks
    Demo,
}

pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Keygen(arguments) => keygen::run(&arguments),
        Command::Demo => demo::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("nearveil: {error}");
            ExitCode::FAILURE
        }
    }
}
