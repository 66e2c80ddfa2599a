//! The buffers of a ureq connection. They begin small, where ureq's own would take 192 KiB of each idle client.

use crate::net::HEAD_BYTES;
use ureq::unversioned::transport::Buffers;

const FIRST_BYTES: usize = 8 << 10;

pub(super) struct Growing {
    input: Vec<u8>,
    /// The part of `input` that has been read and is not yet used.
    start: usize,
    end: usize,
    /// The last look at the input used some of it.
    has_progressed: bool,
    output: Vec<u8>,
}

impl Growing {
    pub(super) fn new() -> Self {
        Self {
            input: vec![0; FIRST_BYTES],
            start: 0,
            end: 0,
            has_progressed: false,
            output: vec![0; FIRST_BYTES],
        }
    }

    /// ureq writes a line of a request's head whole or not at all.
    pub(super) fn reserve_output(&mut self, bytes: usize) {
        if bytes > self.output.len() {
            self.output.resize(bytes, 0);
        }
    }
}

impl Buffers for Growing {
    fn output(&mut self) -> &mut [u8] {
        &mut self.output
    }

    fn input(&self) -> &[u8] {
        &self.input[self.start..self.end]
    }

    fn input_append_buf(&mut self) -> &mut [u8] {
        self.input.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        &mut self.input[self.end..]
    }

    fn input_appended(&mut self, amount: usize) {
        self.end += amount;
        if self.end == self.input.len() && self.end < 2 * HEAD_BYTES {
            self.input.resize(2 * self.end, 0);
        }
    }

    fn input_consume(&mut self, amount: usize) {
        (self.start, self.has_progressed) = (self.start + amount, amount > 0);
    }

    fn tmp_and_output(&mut self) -> (&mut [u8], &mut [u8]) {
        self.input_append_buf();
        (&mut self.input[self.end..], &mut self.output)
    }

    fn can_use_input(&self) -> bool {
        self.start < self.end && self.has_progressed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_grows_while_reads_fill_it_up_to_a_bound_and_loses_nothing() {
        let mut buffers = Growing::new();
        for round in 0..10 {
            let room = buffers.input_append_buf();
            room.fill(round);
            let filled = room.len();
            buffers.input_appended(filled);
            assert_eq!(buffers.input()[0], round.saturating_sub(1));
            buffers.input_consume(buffers.input().len() - 1);
        }
        assert_eq!(
            (buffers.input.len(), buffers.input()),
            (2 * HEAD_BYTES, &[9][..])
        );
    }
}
