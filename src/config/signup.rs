//! `[signup]`

use paystile_engine::SignupTerms;

use super::ConfigError;
use super::table::Table;
use super::value::Value;

const KEYS: &[&str] = &["plan", "credits", "credits_expire_after", "per_address"];
const DEFAULT_PER_ADDRESS: u32 = 5;

pub fn read(root: &Table<'_>, plans: &[&str]) -> Result<Option<SignupTerms>, ConfigError> {
    let Some(table) = root.optional("signup", |value| value.table(KEYS))? else { return Ok(None) };
    if root.get("mail").is_none() {
        return Err(root.error("signup", "needs `[mail]` and `server.public_url`, to confirm addresses"));
    }
    let plan = table.optional("plan", |value| Ok(plans[value.one_of("plan", plans)?]))?;
    Ok(Some(SignupTerms {
        plan: plan.unwrap_or("default").to_owned(),
        credits: table.optional("credits", Value::credits)?.unwrap_or_default(),
        credits_expire_after: table.optional("credits_expire_after", Value::positive_duration)?,
        per_address: table
            .optional("per_address", |value| value.integer(1..=10_000))?
            .unwrap_or(DEFAULT_PER_ADDRESS),
    }))
}
