use std::error::Error;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the unique constraint {0} refused the change")]
    Conflict(String),
    /// The database works, and will not take this change or cannot give this value.
    #[error("{0}")]
    Rejected(String),
    #[error("another transaction kept a lock for too long")]
    Locked,
    #[error("{} is in use by another Paystile process. Stop that first; several nodes need PostgreSQL", .0.display())]
    InUse(PathBuf),
    #[error(
        "the database is at schema version {found}, and this Paystile knows up to {known}; upgrade Paystile"
    )]
    TooNew { found: i64, known: i64 },
    #[error(
        "the database needs a migration from schema version {found} to {known}, but is in use by {nodes} {} of an \
         older Paystile. Stop every older node, then start this one again. A node that was killed counts until its \
         `server.node_lease` has passed. Nothing was changed",
        if *nodes == 1 { "node" } else { "nodes" }
    )]
    OlderNodes { nodes: u64, found: i64, known: i64 },
    #[error("customers are on the plan {0:?}, which the config does not have; add [plans.{0}]")]
    PlanMissing(String),
    #[error("money is booked in {0}, so `books.currency` cannot change; set it to \"{0}\"")]
    CurrencyChanged(String),
    #[error(
        "the journal {} {why}. Put back the right file. Or, to do without the last charges, move the files that end \
         in .charges-a and .charges-b away, and put empty files in their place",
        path.display()
    )]
    Journal { path: PathBuf, why: String },
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    /// Whether the fault lies in the data, so that trying again changes nothing.
    pub(crate) fn is_rejection(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::Rejected(_))
    }

    /// Keeps the causes too: drivers put what matters there.
    pub(crate) fn other(error: impl Error) -> Self {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Self::Other(text)
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}
