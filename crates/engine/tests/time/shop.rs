//! An engine with one customer.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use paystile_engine::*;
use paystile_ledger::{Allowance, Credits, Day, GrantKind, Moment, Period, Price, Terms};
use tempfile::TempDir;

pub fn at(time: &str) -> Moment {
    time.parse().unwrap()
}

fn rules() -> Rules {
    let plan = |name: &str, allowance: Option<(u64, Period, &str)>| {
        let allowance = allowance.map(|(credits, every, zone)| Allowance {
            on_upgrade: Default::default(),
            credits: Credits::new(credits).unwrap(),
            every,
            time_zone: TimeZone::get(zone).unwrap(),
        });
        (name.to_owned(), PlanRules { terms: Terms { allowance, ..Terms::DEFAULT }, ..PlanRules::default() })
    };
    let plans = [
        plan("default", None),
        plan("tokyo-daily", Some((100, Period::Day, "Asia/Tokyo"))),
        plan("new-york-daily", Some((40, Period::Day, "America/New_York"))),
        plan("monthly", Some((1000, Period::Month, "UTC"))),
        plan("small-monthly", Some((50, Period::Month, "UTC"))),
    ];
    Rules { plans: plans.into(), currency: "KRW".parse().ok(), ..Rules::default() }
}

fn database(directory: &TempDir) -> Database {
    Database::Sqlite(directory.path().join("paystile.db"))
}

async fn start(directory: &TempDir, clock: &Arc<AtomicI64>) -> Engine {
    let hands = Arc::clone(clock);
    let books = BookSettings {
        destinations: Vec::new(),
        database: database(directory),
        connections: 8,
        durability: Durability::Process,
        node_lease: Duration::from_secs(15),
        rules: rules(),
        clock: Arc::new(move || Moment(hands.load(Ordering::SeqCst))),
    };
    Engine::open(Settings { books, redis: None }).await.unwrap()
}

pub struct Shop {
    pub engine: Engine,
    pub customer: CustomerId,
    pub key: IssuedKey,
    clock: Arc<AtomicI64>,
    directory: TempDir,
}

impl Shop {
    pub async fn open(plan: &str, time: &str) -> Self {
        let (clock, directory) = (Arc::new(AtomicI64::new(at(time).0)), TempDir::new().unwrap());
        let engine = start(&directory, &clock).await;
        let new = NewCustomer { name: "Acme".into(), plan: Some(plan.into()), ..NewCustomer::default() };
        let customer = engine.customers().create(new).await.unwrap().id;
        let key = engine.keys().issue(customer, NewKey::default()).await.unwrap();
        Self { engine, customer, key, clock, directory }
    }

    /// Stops, and starts again with the clock at `time`.
    pub async fn restart_at(self, time: Moment) -> Self {
        self.engine.close().await;
        self.go_to(time);
        let Self { engine, customer, key, clock, directory } = self;
        drop(engine);
        Self { engine: start(&directory, &clock).await, customer, key, clock, directory }
    }

    /// Starts at `time` on what a crash would leave now.
    pub async fn crash_and_restart_at(self, time: Moment) -> Self {
        let (clock, directory) = (Arc::new(AtomicI64::new(time.0)), TempDir::new().unwrap());
        let [from, to] = [&self.directory, &directory].map(|directory| directory.path().join("paystile.db"));
        back_up(&from, &to).await.unwrap();
        Self { engine: start(&directory, &clock).await, clock, directory, ..self }
    }

    pub async fn move_to_zone(&self, zone: &str) {
        self.engine.set_rules(Rules { time_zone: TimeZone::get(zone).ok(), ..rules() }).await.unwrap();
    }

    pub fn go_to(&self, time: Moment) {
        self.clock.store(time.0, Ordering::SeqCst);
    }

    pub async fn caller(&self, key: &IssuedKey) -> Result<Caller, Code> {
        let secret = key.key.as_ref().unwrap().as_bytes();
        self.engine
            .calls()
            .authenticate(secret, Instant::now(), |_| true)
            .await
            .map_err(|problem| problem.code())
    }

    pub async fn begin(&self, price: u64) -> Authenticated<'_> {
        let request = LoggedRequest {
            route: "any".into(),
            method: "GET".into(),
            path: "/".into(),
            query: None,
            client_ip: "127.0.0.1".into(),
        };
        let price = Price { fixed: Credits::new(price).unwrap(), ..Price::default() };
        self.engine.calls().begin(self.caller(&self.key).await.unwrap(), request, price, Instant::now())
    }

    pub async fn admit(&self, call: Authenticated<'_>) -> Result<Admitted, Code> {
        match async { call.accept(|_| Ok(())).await?.admit(Duration::ZERO).await }.await {
            Ok(call) => Ok(call),
            Err(Refused { call, problem }) => {
                call.finish(&mut head()).await.unwrap();
                Err(problem.code())
            }
        }
    }

    /// Checks and ends the call, and returns the balance on its receipt.
    pub async fn finish(&self, call: Authenticated<'_>) -> Result<u64, Code> {
        Ok(serve(self.admit(call).await?).await.1.standing.balance.get())
    }

    pub async fn served(&self, price: u64) -> UsageId {
        serve(self.admit(self.begin(price).await).await.unwrap()).await.0
    }

    pub async fn stream(&self, price: u64) -> (UsageId, Streaming) {
        let call = self.admit(self.begin(price).await).await.unwrap();
        (id_of(&call), call.start_stream(&mut head(), Report::PLAIN).await.unwrap())
    }

    pub async fn call(&self, price: u64) -> Result<u64, Code> {
        self.finish(self.begin(price).await).await
    }

    pub async fn grant(&self, credits: u64, expires_at: Option<Moment>) -> GrantId {
        let request =
            GrantRequest { credits: Credits::new(credits).unwrap(), expires_at, ..Default::default() };
        self.engine.grants().create(self.customer, request).await.unwrap().grant.id
    }

    /// Returns the balance.
    pub async fn change_plan(&self, plan: &str) -> u64 {
        let change = CustomerChange { plan: Some(plan.into()), ..CustomerChange::default() };
        self.engine.customers().change(self.customer, change).await.unwrap().balance.get()
    }

    pub async fn balance(&self) -> u64 {
        self.engine.customers().get(self.customer).await.unwrap().balance.get()
    }

    /// The credits of each allowance so far, oldest first.
    pub async fn allowances(&self) -> Vec<u64> {
        let filter = GrantFilter {
            customer: Some(self.customer.to_string()),
            kind: Some(GrantKind::Allowance),
            ..GrantFilter::default()
        };
        let grants = self.engine.grants().list(filter, Paging::new(None, None).unwrap()).await.unwrap();
        grants.items.iter().rev().map(|grant| grant.credits.get()).collect()
    }

    pub async fn statement(&self, from: Day, to: Day) -> Statement {
        let filter = StatementFilter { customer: None, from: Some(from), to: Some(to) };
        self.engine
            .usage()
            .statements(filter, Paging::new(None, None).unwrap())
            .await
            .unwrap()
            .items
            .remove(0)
    }

    pub async fn close_and_verify(self) {
        self.engine.close().await;
        let audit = verify(&database(&self.directory)).await.unwrap();
        assert_eq!((audit.customers, audit.differences), (1, Vec::new()));
    }
}

fn head() -> http::response::Parts {
    http::Response::new(()).into_parts().0
}

fn id_of(call: &Admitted) -> UsageId {
    call.transaction_id().to_str().unwrap().parse().unwrap()
}

pub async fn serve(call: Admitted) -> (UsageId, Receipt) {
    (id_of(&call), call.finish(&mut head(), &[], Report::PLAIN).await.unwrap())
}

/// Returns the credits charged and remaining.
pub async fn end(stream: Streaming) -> (u64, u64) {
    struct Empty;

    impl BodySource for Empty {
        async fn next(&mut self) -> Next {
            Next::End(None)
        }

        fn max_stall(&self) -> Duration {
            Duration::ZERO
        }
    }

    let mut receipt = None;
    stream.relay(Empty, |stored| receipt = Some(stored)).1.await;
    let receipt = receipt.unwrap();
    (receipt.charged.get(), receipt.standing.balance.get())
}
