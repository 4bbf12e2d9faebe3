//! A few weeks of sample calls, made through the real engine under a clock that starts in the past.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use paystile_engine::{
    CustomerId, Engine, GrantRequest, LoggedRequest, NewCustomer, NewKey, Refused, RepaymentRequest, Report,
    system_clock,
};
use paystile_ledger::{Credits, Moment, Money};

use crate::app;
use crate::config::Config;
use crate::routing::Route;

const DAYS: i64 = 28;
const MILLIS_A_DAY: i64 = 86_400_000;
const CALLS_A_DAY: i64 = 60;

/// The API has a bad day, so that the charts have something to show.
const BAD_DAY: i64 = 19;

/// On this day the invoiced customer pays what it owes.
const INVOICE_DAY: i64 = 7;

/// The list value of a credit, as in the demo's config.
const WON_A_CREDIT: u64 = 10;

/// Name, plan, credits bought and credit limit. The earlier ones call more.
const CUSTOMERS: [(&str, &str, u64, u64); 4] = [
    ("Sample Cold Chain", "pro", 5000, 0),
    ("Sample Smart Farms", "default", 2500, 0),
    ("Sample Parking", "default", 0, 3000),
    ("Sample Kiosks", "default", 250, 0),
];

pub const INVITE_CODE: &str = "1234";

/// Returns the busiest customer, who has the invite code.
pub async fn write(config: &Config) -> anyhow::Result<CustomerId> {
    let start = system_clock()().0 - DAYS * MILLIS_A_DAY;
    let now = Arc::new(AtomicI64::new(start));
    let clock = Arc::clone(&now);
    let mut settings = app::settings(config);
    settings.books.clock = Arc::new(move || Moment(clock.load(Ordering::Relaxed)));
    let engine = Engine::open(settings).await?;

    let mut keys = Vec::new();
    for (name, plan, credits, credit_limit) in CUSTOMERS {
        let customer = engine.customers().create(NewCustomer {
            name: name.to_owned(),
            email: Some(format!("ops@{}.example", name.to_lowercase().replace(' ', "-"))),
            plan: Some(plan.to_owned()),
            invite_code: Some(if keys.is_empty() { INVITE_CODE } else { "auto" }.to_owned()),
            credit_limit: Some(Credits::new(credit_limit)?),
            ..NewCustomer::default()
        });
        let id = customer.await?.id;
        if credits > 0 {
            let purchase = GrantRequest {
                credits: Credits::new(credits)?,
                amount: Some(Money::new(credits * WON_A_CREDIT)?),
                reason: Some("Bank transfer".to_owned()),
                ..GrantRequest::default()
            };
            engine.grants().create(id, purchase).await?;
        }
        let key = NewKey { name: Some("production".to_owned()), ..NewKey::default() };
        keys.push(engine.keys().issue(id, key).await?);
    }

    let mut random = fastrand::Rng::with_seed(1);
    // The history has no requests to count units in.
    let routes = Vec::from_iter(config.routes.all().iter().filter(|route| route.price.tariff.is_none()));
    for day in 0..DAYS {
        let calls = (CALLS_A_DAY + 2 * day + random.i64(0..20)) * if day % 7 < 5 { 3 } else { 2 } / 3;
        for call in 0..calls {
            now.store(
                start + day * MILLIS_A_DAY + call * MILLIS_A_DAY / calls + random.i64(0..60_000),
                Ordering::Relaxed,
            );
            let key = &keys[random.usize(..keys.len()).min(random.usize(..keys.len()))];
            let route = routes[random.usize(..routes.len()).min(random.usize(..routes.len()))];
            let (fails, slowness) =
                if day == BAD_DAY { (random.u8(..8) == 0, 3) } else { (random.u8(..60) == 0, 1) };
            let took = Duration::from_millis(random.u64(15..120) * slowness);
            make_call(
                &engine,
                key.key.as_deref().unwrap_or_default(),
                route,
                if fails { 500 } else { 200 },
                took,
            )
            .await?;
        }
        if day == INVOICE_DAY {
            for (id, credits) in engine.repayments().debts(CUSTOMERS.len()).await?.largest {
                let amount = Some(Money::new(credits.get() * WON_A_CREDIT)?);
                let repayment = RepaymentRequest { credits, amount, reference: "INV-0001".to_owned() };
                engine.repayments().create(id, repayment).await?;
            }
        }
    }
    engine.close().await;
    keys.first().map(|key| key.details.customer_id).context("there is no sample customer")
}

async fn make_call(
    engine: &Engine,
    key: &str,
    route: &Route,
    status: u16,
    took: Duration,
) -> anyhow::Result<()> {
    let caller = engine.calls().authenticate(key.as_bytes(), Instant::now(), |_| true).await?;
    let request = LoggedRequest {
        route: route.name.clone(),
        method: route.method.clone().unwrap_or_default().as_str().into(),
        path: route.path.replace("{id}", "freezer-2").into(),
        query: None,
        client_ip: "192.0.2.10".into(),
    };
    let (price, started) = (route.price_for(caller.plan(), None), Instant::now().checked_sub(took));
    let call = engine.calls().begin(caller, request, price, started.unwrap_or_else(Instant::now));
    let head = |status| anyhow::Ok(http::Response::builder().status(status).body(())?.into_parts().0);
    match async { call.accept(|_| Ok(())).await?.admit(Duration::ZERO).await }.await {
        Ok(call) => call.finish(&mut head(status)?, &[], Report::PLAIN).await?,
        Err(Refused { call, problem }) => call.finish(&mut head(problem.code().status().as_u16())?).await?,
    };
    Ok(())
}
