/// Why an exchange cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the response is not valid HTTP")]
    Malformed,
    #[error("the connection or the upload ended too soon")]
    CutOff,
}
