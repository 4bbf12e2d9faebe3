//! Calls that the database rejects however often it is asked, such as by a constraint. They are set aside, so that
//! the others can be stored, and tried again now and then as free calls.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::committer::{Job, commit};
use crate::books::Books;
use crate::model::{CustomerId, StoreError};
use crate::store::accounts::Locking;

const RETRY_EVERY: Duration = Duration::from_secs(1);

/// Each of them reached the upstream and could not be charged, so past these, new calls are refused.
const MOST_A_CUSTOMER: usize = 100;
const MOST: usize = 10_000;

pub(super) struct Rejected {
    jobs: VecDeque<Job>,
    pub next_try: Instant,
}

/// Whose new calls are refused.
#[derive(Default)]
pub(super) struct Blocked {
    pub customers: HashSet<CustomerId>,
    pub everyone: bool,
}

impl Rejected {
    pub fn new() -> Self {
        Self { jobs: VecDeque::new(), next_try: Instant::now() }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Stores a rejected batch in ever smaller parts, until each job is stored or fails alone.
    pub async fn sort_out(
        &mut self,
        books: &Books,
        jobs: &mut Vec<Job>,
        locking: Locking,
    ) -> Result<(), StoreError> {
        let mut parts = vec![std::mem::take(jobs)];
        while let Some(mut part) = parts.pop() {
            match commit(books, &mut part, locking).await {
                Ok(()) => jobs.append(&mut part),
                Err(error) if !error.is_rejection() => {
                    jobs.extend(part.into_iter().chain(parts.into_iter().rev().flatten()));
                    return Err(error);
                }
                Err(_) if part.len() > 1 => {
                    let later = part.split_off(part.len() / 2);
                    parts.extend([later, part]);
                }
                Err(error) => {
                    books.committer.count_rejection();
                    self.jobs.extend(part.into_iter().filter_map(|job| job.reject(&error)));
                    books.committer.block(self.blocked());
                }
            }
        }
        Ok(())
    }

    /// Tries the one that has waited longest, if it is time. One success brings the next try at once.
    pub async fn retry_one(&mut self, books: &Books) {
        let Some(job) = self.jobs.pop_front_if(|_| Instant::now() >= self.next_try) else { return };
        let mut alone = vec![job];
        if commit(books, &mut alone, Locking::Skip).await.is_ok() && alone.is_empty() {
            books.committer.block(self.blocked());
        } else {
            self.jobs.extend(alone);
            self.next_try = Instant::now() + RETRY_EVERY;
        }
    }

    fn blocked(&self) -> Blocked {
        let mut counts: HashMap<CustomerId, usize> = HashMap::default();
        self.jobs.iter().for_each(|job| *counts.entry(job.customer()).or_default() += 1);
        let customers = counts.into_iter().filter(|&(_, count)| count >= MOST_A_CUSTOMER).map(|(id, _)| id);
        Blocked { customers: customers.collect(), everyone: self.jobs.len() >= MOST }
    }
}
