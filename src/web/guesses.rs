//! Rate-limits what a stranger may try on one page, such as guessing invite codes. Each node counts separately.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use paystile_engine::{Code, Problem};

const WRONG_GUESSES: usize = 20;
const WINDOW: Duration = Duration::from_mins(1);
const MOST_ADDRESSES: usize = 10_000;

/// When each address guessed wrong, oldest first.
#[derive(Default)]
pub struct Guesses(Mutex<HashMap<IpAddr, VecDeque<Instant>>>);

/// IPv6 addresses are grouped by /64, since one subscriber usually has all of it.
pub fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

pub fn too_many(wait: Duration) -> Problem {
    Problem::new(Code::RateLimited, "Too many tries. Try again in a minute.").retry_after(wait)
}

impl Guesses {
    /// Counts a guess as wrong before it is looked up, so that racing guesses cannot slip by. The error is how
    /// long to wait.
    pub fn count(&self, address: IpAddr, now: Instant) -> Result<(), Duration> {
        let (mut guesses, address) = (self.0.lock(), network(address));
        if guesses.len() >= MOST_ADDRESSES && !guesses.contains_key(&address) {
            guesses.retain(|_, times| times.back().is_some_and(|&last| now - last < WINDOW));
            if guesses.len() >= MOST_ADDRESSES {
                return Err(WINDOW);
            }
        }
        let times = guesses.entry(address).or_default();
        times.retain(|&time| now - time < WINDOW);
        match times.front() {
            Some(&oldest) if times.len() >= WRONG_GUESSES => Err(WINDOW.saturating_sub(now - oldest)),
            _ => {
                times.push_back(now);
                Ok(())
            }
        }
    }

    /// For a guess that turned out not to be wrong.
    pub fn take_back(&self, address: IpAddr) {
        self.0.lock().get_mut(&network(address)).and_then(VecDeque::pop_back);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_waits_out_its_minute() {
        let (guesses, start) = (Guesses::default(), Instant::now());
        let guess = |address: &str, seconds| {
            guesses.count(address.parse().unwrap(), start + Duration::from_secs(seconds))
        };
        assert!((0..20).all(|host| guess(&format!("2001:db8::{host}"), 0).is_ok()));
        assert_eq!(guess("2001:db8::ff", 45), Err(Duration::from_secs(15)));
        assert_eq!((guess("2001:db8:1::1", 45), guess("2001:db8::ff", 60)), (Ok(()), Ok(())));
    }
}
