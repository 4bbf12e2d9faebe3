//! Changes to the daily totals, gathered for one statement.

use compact_str::CompactString;
use foldhash::HashMap;
use paystile_ledger::{Calendar, Credits, Day, Moment, Movement, Outcome, Repayment, RepaymentKind};

use super::sql::{Bulk, INT, Sql, TEXT, in_order, values};
use crate::model::{CustomerId, RowWrite, Totals, UsageRow};

static ADD: Bulk = Bulk {
    text: "INSERT INTO usage_daily {rows} ON CONFLICT (day, customer_id, route) DO UPDATE SET
           calls = usage_daily.calls + excluded.calls, errors = usage_daily.errors + excluded.errors,
           duration_ms = usage_daily.duration_ms + excluded.duration_ms,
           charged = usage_daily.charged + excluded.charged, borrowed = usage_daily.borrowed + excluded.borrowed,
           earned = usage_daily.earned + excluded.earned, refunded = usage_daily.refunded + excluded.refunded,
           forgiven = CASE WHEN usage_daily.forgiven + excluded.forgiven < 9007199254740991
               THEN usage_daily.forgiven + excluded.forgiven ELSE 9007199254740991 END,
           cost = CASE WHEN usage_daily.cost + excluded.cost < 9007199254740991
               THEN usage_daily.cost + excluded.cost ELSE 9007199254740991 END",
    columns: &[
        ("day", INT),
        ("customer_id", INT),
        ("route", TEXT),
        ("calls", INT),
        ("errors", INT),
        ("duration_ms", INT),
        ("charged", INT),
        ("borrowed", INT),
        ("earned", INT),
        ("refunded", INT),
        ("forgiven", INT),
        ("cost", INT),
    ],
};

#[derive(Default)]
pub(crate) struct DailyChanges {
    calendar: Calendar,
    days: HashMap<(Day, CustomerId, CompactString), Change>,
}

#[derive(Default)]
struct Change {
    calls: i64,
    errors: i64,
    duration_ms: u64,
    charged: u64,
    borrowed: u64,
    earned: u64,
    refunded: u64,
    forgiven: Credits,
    cost: Credits,
}

impl DailyChanges {
    pub fn new(calendar: Calendar) -> Self {
        Self { calendar, days: HashMap::default() }
    }

    /// A call counts on the day that it arrived, and its charge on the day of `at`.
    pub fn add_call(&mut self, row: &UsageRow, write: RowWrite, movements: &[Movement], at: Moment) {
        let (calls, was_error, counted_ms) = match write {
            RowWrite::Insert | RowWrite::CountOnly => (1, false, 0),
            RowWrite::Amend { was_error, duration_ms } => (0, was_error, duration_ms),
            RowWrite::Instalment(booked) => (0, false, booked.duration_ms),
        };
        let booked = write.booked();
        let (charged, forgiven) =
            (row.charged.saturating_sub(booked.charged), row.forgiven.saturating_sub(booked.forgiven));
        let (arrived, charged_on) = (self.calendar.day(row.time), self.calendar.day(at));
        let is_served = row.outcome == Outcome::Served || write.is_instalment();
        let cost = if is_served { row.own_cost.saturating_sub(booked.own_cost) } else { Credits::ZERO };
        let mut day = self.of(arrived, row.customer_id, &row.route);
        day.calls += calls;
        day.errors += i64::from(row.is_error()) - i64::from(was_error);
        day.duration_ms += row.duration_ms.saturating_sub(counted_ms);
        if charged_on != arrived && [charged, forgiven, cost] != [Credits::ZERO; 3] {
            day = self.of(charged_on, row.customer_id, &row.route);
        }
        day.charged += charged.get();
        day.forgiven = day.forgiven.saturating_add(forgiven);
        day.cost = day.cost.saturating_add(cost);
        for movement in movements {
            match movement {
                Movement::Earned { amount, .. } => day.earned += amount.get(),
                Movement::Borrowed { credits } => day.borrowed += credits.get(),
                _ => {}
            }
        }
    }

    pub fn add_refund(&mut self, customer: CustomerId, route: &str, credits: Credits, at: Moment) {
        self.of(self.calendar.day(at), customer, route).refunded += credits.get();
    }

    /// Its money belongs to no route, so it counts under a name that no route can have.
    pub fn add_repayment(&mut self, customer: CustomerId, repayment: &Repayment, at: Moment) {
        let route = if repayment.kind == RepaymentKind::Subscription {
            Totals::SUBSCRIPTIONS
        } else {
            Totals::REPAYMENTS
        };
        if let Some(amount) = repayment.amount {
            self.of(self.calendar.day(at), customer, route).earned += amount.get();
        }
    }

    fn of(&mut self, day: Day, customer: CustomerId, route: &str) -> &mut Change {
        self.days.entry((day, customer, route.into())).or_default()
    }

    pub fn statement(&self) -> Sql<'_> {
        ADD.of(in_order(&self.days).map(|((day, customer, route), add)| {
            let Change { calls, errors, duration_ms, charged, borrowed, earned, refunded, forgiven, cost } =
                *add;
            values![
                *day,
                *customer,
                route.as_str(),
                calls,
                errors,
                duration_ms,
                charged,
                borrowed,
                earned,
                refunded,
                forgiven,
                cost
            ]
        }))
    }
}
