/// What became of a request. Whether it may be sent again, and what
/// [`Error::may_have_run`](super::Error::may_have_run) says, follow from this alone.
///
/// Of several attempts, the greatest counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    /// It never left, or no connection could be made.
    #[default]
    Unsent,
    /// It was turned away before it ran, in a way that a tool has no means to imitate.
    Refused,
    /// It has its answer. An error is one too, and may be the tool's own, whatever it says.
    Answered,
    /// Nothing that can be relied on came back.
    Unknown,
}

impl Fate {
    pub(crate) fn may_have_run(self) -> bool {
        self > Self::Refused
    }

    /// `repeatable` says that running the request twice does no harm.
    pub(crate) fn allows_resend(self, repeatable: bool) -> bool {
        repeatable || !self.may_have_run()
    }
}
