//! The check before a charge for work that was measured after its call.

use crate::decide::caught_up;
use crate::{Account, Credits, Hold, Holds, Moment, Refusal, Terms};

/// Such a charge is paid whole or refused, and leaves running calls what they hold. Its own hold is added to
/// `holds`, so that no call starts on its credits before it is stored.
pub fn hold_later_charge(
    account: &Account,
    terms: &Terms,
    price: Credits,
    holds: &mut Holds,
    now: Moment,
) -> Result<Option<Hold>, Refusal> {
    if !terms.enforce {
        return Ok(None);
    }
    let (balance, held) =
        (caught_up(account, terms, now, &mut Default::default()).standing().available(), holds.on_balance);
    if balance.saturating_sub(held) < price {
        return Err(Refusal::CannotPay { price, balance, held });
    }
    let hold = Hold { on_balance: price, cap: None, on_cap: Credits::ZERO };
    holds.add(hold);
    Ok(Some(hold))
}
