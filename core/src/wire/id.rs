/// The JSON-RPC id of a request of ours. Later ones compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestId(pub(crate) u64);

impl RequestId {
    /// Reads the JSON of an id, if it could be one of ours. `"7"` and `7.0` are 7.
    #[inline]
    pub(crate) fn parse(json: &str) -> Option<Self> {
        let generously = || json.trim_matches('"').trim_end_matches(".0").parse().ok();
        json.parse().ok().or_else(generously).map(Self)
    }
}
