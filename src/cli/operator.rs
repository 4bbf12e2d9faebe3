//! `paystile operator`

use clap::Subcommand;
use clap::builder::PossibleValuesParser;
use paystile_engine::Role;
use serde_json::json;

use super::remote::{Admin, Page, parse_id};
use crate::{output, token};

const FIELDS: &[&str] = &["id", "name", "role", "created_at"];

#[derive(Subcommand)]
pub enum Command {
    /// Add an operator, whose token is shown only this once
    Create {
        /// The name that the audit log shows
        name: String,
        /// What the operator may do
        #[arg(long, value_parser = PossibleValuesParser::new(Role::ALL.iter().map(|role| role.as_str())))]
        role: String,
    },
    /// List the operators, other than root
    List(Page),
    /// End an operator's token and sessions
    Remove {
        /// The operator's id
        #[arg(value_parser = parse_id)]
        id: String,
    },
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Create { name, role } => {
            admin
                .show(&admin.api.post(&["operators"], &json!({"name": name, "role": role})).await?, FIELDS)?;
            output::note(format!(
                "Keep this token now: only its hash is stored. It goes in {}.",
                token::VARIABLE
            ));
            Ok(())
        }
        Command::List(page) => admin.list(&["operators"], &page, FIELDS).await,
        Command::Remove { id } => {
            admin.api.delete(&["operators", &id]).await?;
            admin.show(&json!({"id": id, "removed": true}), &["id"])
        }
    }
}
