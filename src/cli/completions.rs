//! `paystile completions`

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use crate::output;

#[derive(Args)]
pub struct Options {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    // Buffered, since the generator panics if its reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut Cli::command(), "paystile", &mut script);
    output::write(&script).map(drop)
}
