//! The time zone and the currency, which the books keep beside the config because past figures depend on them.

use std::sync::Arc;

use paystile_ledger::{Calendar, Day, Moment};

use crate::books::Books;
use crate::model::{Rules, StoreError};
use crate::store::{Connection, meta};

/// Stores what `rules` change, and returns them with the books' calendar.
pub(super) async fn adopt(
    connection: &mut Connection,
    rules: Rules,
    now: Moment,
) -> Result<Rules, StoreError> {
    connection.begin().await?;
    let mut settings = meta::lock_settings(connection).await?;
    let before = (settings.calendar.clone(), settings.currency.clone());
    let code = rules.currency.map(|currency| currency.code().to_owned());
    if let Some(booked) = settings.currency.clone()
        && settings.currency != code
        && (code.is_some() || rules.time_zone.is_some())
        && meta::has_money(connection).await?
    {
        return Err(StoreError::CurrencyChanged(booked));
    }
    settings.currency = code.or(settings.currency);
    if let Some(zone) = &rules.time_zone {
        settings.calendar = match meta::has_days(connection).await? {
            true => settings.calendar.moved_to(zone.clone(), now),
            false => Calendar::of(zone.clone()),
        };
    }
    if (&settings.calendar, &settings.currency) != (&before.0, &before.1) {
        meta::save_settings(connection, &settings).await?;
    }
    connection.commit().await?;
    Ok(rules.with_calendar(settings.calendar))
}

impl Books {
    pub fn calendar(&self) -> Calendar {
        self.rules.load().calendar.clone()
    }

    pub fn today(&self) -> Day {
        self.calendar().day(self.now())
    }

    /// Follows a change of time zone that another node has stored.
    pub(super) async fn reread_calendar(&self, connection: &mut Connection) -> Result<(), StoreError> {
        let stored = meta::calendar(connection).await?;
        if stored != self.calendar() {
            self.rules.rcu(|rules| Arc::new(Rules::clone(rules).with_calendar(stored.clone())));
        }
        Ok(())
    }
}
