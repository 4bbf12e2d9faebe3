//! The ledger against a model that keeps one entry for every single credit.

use paystile_ledger::*;
use proptest::prelude::*;

#[derive(Clone, Debug)]
enum Step {
    Grant(u64),
    Settle(u64, Outcome),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        (0..40_u64).prop_map(Step::Grant),
        (0..30_u64).prop_map(|price| Step::Settle(price, Outcome::Served)),
        (0..30_u64, proptest::sample::select(Outcome::ALL)).prop_map(|(price, end)| Step::Settle(price, end)),
    ]
}

fn grant(credits: Credits) -> Command {
    Command::Grant(NewGrant {
        kind: GrantKind::Manual,
        credits,
        reason: None,
        reference: None,
        expires_at: None,
    })
}

proptest! {
    #[test]
    fn the_ledger_agrees_with_the_model(steps in proptest::collection::vec(step(), 1..60)) {
        let mut account = Account::default();
        let (mut coins, mut grants) = (Vec::<u32>::new(), 0);
        for step in steps {
            match step {
                Step::Grant(credits) => {
                    let decided = decide(&account, &Terms::DEFAULT, grant(Credits::new(credits).unwrap()), Moment(0));
                    prop_assert_eq!(decided.is_ok(), credits > 0);
                    if let Ok(changes) = decided {
                        account.apply(&changes.movements);
                        grants += 1;
                        coins.extend((0..credits).map(|_| grants));
                    }
                }
                Step::Settle(price, outcome) => {
                    let due = if outcome == Outcome::Served { price as usize } else { 0 };
                    let price = Credits::new(price).unwrap();
                    prop_assert_eq!(check(&account, &Terms::DEFAULT, Quote { price, metered_max: None, cap: None }, &Holds::default(), Moment(0)).is_ok(), coins.len() as u64 >= price.get());
                    let changes = decide(&account, &Terms::DEFAULT, Command::Settle { price, outcome, cap: None }, Moment(0)).unwrap();
                    account.apply(&changes.movements);
                    let paid = coins.drain(..due.min(coins.len())).count();
                    prop_assert_eq!((changes.charged.get(), changes.forgiven.get()), (paid as u64, (due - paid) as u64));
                    prop_assert_eq!(changes.balance.get(), coins.len() as u64);
                }
            }
            let open = account.open_grants().iter().flat_map(|open| (0..open.remaining.get()).map(|_| open.number));
            prop_assert_eq!(&open.collect::<Vec<_>>(), &coins);
        }
    }
}

#[test]
fn a_balance_never_passes_the_largest_credit() {
    let mut account = Account::default();
    account.apply(&decide(&account, &Terms::DEFAULT, grant(Credits::MAX), Moment(0)).unwrap().movements);
    assert!(decide(&account, &Terms::DEFAULT, grant(Credits::ONE), Moment(0)).is_err());
}
