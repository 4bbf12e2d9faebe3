//! `paystile verify`

use anyhow::ensure;
use paystile_engine::Verification;

use super::{ConfigFile, database};
use crate::output;

pub async fn run(choice: &database::Choice, file: &ConfigFile) -> anyhow::Result<()> {
    report(&paystile_engine::verify(&choice.resolve(file)?).await?)
}

/// Returns an error if a stored balance differs from the recomputed one.
pub fn report(verification: &Verification) -> anyhow::Result<()> {
    for difference in &verification.differences {
        output::print(output::printable(difference))?;
    }
    let customers = output::count(verification.customers, "customer");
    let differences = output::count(verification.differences.len(), "difference");
    ensure!(verification.differences.is_empty(), "the books do not add up: {differences} among {customers}");
    output::print(format!("The books add up: {customers}, no difference."))
}
