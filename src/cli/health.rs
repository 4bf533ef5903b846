use super::Outcome;
use super::places::ServerFlags;

pub fn run(server: &ServerFlags) -> Outcome {
    server.client()?.impatient().stream("/readyz")?;
    Ok(())
}
