//! `paystile user`

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::customer;
use super::remote::{Admin, Page, parse_id};

const FIELDS: &[&str] = &["id", "email", "role", "created_at", "accepted_at"];

#[derive(Subcommand)]
pub enum Command {
    /// Mail someone an invitation to a customer's team
    Invite {
        #[command(flatten)]
        customer: customer::Id,
        #[command(flatten)]
        user: New,
    },
    /// List a customer's users
    List {
        #[command(flatten)]
        customer: customer::Id,
        #[command(flatten)]
        page: Page,
    },
    /// End a user's links and sessions
    Remove {
        /// The user's id, as `user list` shows it
        #[arg(value_name = "USER_ID", value_parser = parse_id)]
        id: String,
        /// Also revoke the keys that the user made
        #[arg(long)]
        revoke_keys: bool,
    },
}

#[derive(Args, Serialize)]
pub struct New {
    /// The address that they sign in with
    email: String,
    /// An owner manages the users and every key [default: developer]
    #[arg(long, value_parser = ["owner", "developer"])]
    role: Option<String>,
    /// The invitation's language [default: that of mail.language]
    #[arg(long, value_parser = ["en", "ko"])]
    language: Option<String>,
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Invite { customer, user } => {
            admin.show(&admin.api.post(&["customers", &customer.id, "users"], &user).await?, FIELDS)
        }
        Command::List { customer, page } => {
            admin.list(&["customers", &customer.id, "users"], &page, FIELDS).await
        }
        Command::Remove { id, revoke_keys } => {
            admin.api.delete_with(&["users", &id], &json!({"revoke_keys": revoke_keys})).await?;
            admin.show(&json!({"id": id, "removed": true}), &["id"])
        }
    }
}
