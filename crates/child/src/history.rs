//! The requests that brought a server to its state.
//!
//! A simulator's registers and a C++ function's `static` variables cannot be read or set from outside.
//! So a forked process gets its own copy of them by sending the same requests to a new server.

/// A long run must not use up the memory for the sake of a fork that may never come.
pub const MOST_MEBIBYTES: usize = 256;

#[derive(Default)]
pub struct History {
    requests: Vec<u8>,
    /// The bytes of each request and of its reply.
    sizes: Vec<(usize, usize)>,
    has_overflowed: bool,
}

impl History {
    pub fn record(&mut self, request: &[u8], reply_bytes: usize) {
        let bytes = self.requests.len() + size_of_val(&self.sizes[..]) + request.len();
        if self.has_overflowed || bytes > MOST_MEBIBYTES << 20 {
            *self = Self { has_overflowed: true, ..Self::default() };
        } else {
            self.requests.extend(request);
            self.sizes.push((request.len(), reply_bytes));
        }
    }

    /// Each request with the size of its reply, unless they were too many to keep.
    pub fn exchanges(&self) -> Option<impl ExactSizeIterator<Item = (&[u8], usize)>> {
        let mut start = 0;
        let exchanges = self.sizes.iter().map(move |&(request_bytes, reply_bytes)| {
            start += request_bytes;
            (&self.requests[start - request_bytes..start], reply_bytes)
        });
        (!self.has_overflowed).then_some(exchanges)
    }
}
