//! Random bytes from the run's seed. The ledger has the seed, so the stream is part of its
//! format: block `n` is the SHA-256 of the seed and `n` as eight big-endian bytes.

use sha2::{Digest, Sha256};
use wasmtime::Result;
use wasmtime_wasi::p2::bindings::random::{insecure, insecure_seed, random};

const MAX_BYTES: usize = 1 << 20;

pub(super) struct Seeded {
    seed: [u8; 32],
    blocks: u64,
}

impl Seeded {
    pub fn new(seed: [u8; 32]) -> Self {
        Self { seed, blocks: 0 }
    }

    fn block(&mut self) -> [u8; 32] {
        self.blocks += 1;
        Sha256::new()
            .chain_update(self.seed)
            .chain_update(self.blocks.to_be_bytes())
            .finalize()
            .into()
    }

    fn bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        match usize::try_from(length) {
            Ok(length @ ..=MAX_BYTES) => {
                Ok(std::iter::repeat_with(|| self.block()).flatten().take(length).collect())
            }
            _ => wasmtime::bail!("the agent asked for more than {MAX_BYTES} random bytes at once"),
        }
    }

    fn number(&mut self) -> u64 {
        self.block().into_iter().take(8).fold(0, |number, byte| number << 8 | u64::from(byte))
    }
}

impl random::Host for Seeded {
    fn get_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        self.bytes(length)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        Ok(self.number())
    }
}

impl insecure::Host for Seeded {
    fn get_insecure_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        self.bytes(length)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        Ok(self.number())
    }
}

impl insecure_seed::Host for Seeded {
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        Ok((self.number(), self.number()))
    }
}
