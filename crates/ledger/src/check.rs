use crate::{Account, Credits, Refusal};

/// The check before a call. It only compares: nothing is taken until the call has ended.
pub fn check(account: &Account, price: Credits) -> Result<(), Refusal> {
    let balance = account.balance();
    if balance < price { Err(Refusal::InsufficientCredits { price, balance }) } else { Ok(()) }
}
