//! The responses to a batch go out together (2025-03-26, "Batching").

use sansmcp::model::Json;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(u64);

#[derive(Default)]
pub struct Batches {
    /// How many responses each is owed, and those that it has.
    open: BTreeMap<BatchId, (usize, Vec<Json>)>,
    begun: u64,
}

impl Batches {
    pub fn begin(&mut self, owed: usize) -> BatchId {
        self.begun += 1;
        self.open.insert(BatchId(self.begun), (owed, Vec::new()));
        BatchId(self.begun)
    }

    /// One member has ended, with or without a response. Gives all of them once that was the last.
    pub fn settle(&mut self, batch: BatchId, response: Option<Json>) -> Option<Vec<Json>> {
        let (owed, responses) = self.open.get_mut(&batch)?;
        responses.extend(response);
        *owed -= 1;
        let (_, responses) = (*owed == 0).then(|| self.open.remove(&batch))??;
        (!responses.is_empty()).then_some(responses)
    }
}
