//! What a guest can run out of, and the accounting of its memory.

use wasmtime::ResourceLimiter;

use super::Limits;

pub(super) const MAX_INSTANCES: usize = 64;
pub(super) const MAX_MEMORIES: usize = 4;
pub(super) const MAX_TABLES: usize = 8;
pub(super) const MAX_TABLE_ELEMENTS: usize = 100_000;
pub(super) const MAX_HANDLES: usize = 1_000;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a limit was exceeded: {self:?}")]
pub(super) enum Exceeded {
    Fuel,
    Time,
    Memory,
    Table,
    Stack,
    Handles,
    Reads,
    Log,
    Message,
}

impl Exceeded {
    pub fn explain(self, limits: &Limits) -> String {
        match self {
            Self::Fuel => {
                format!("the agent ran out of fuel after {} units (`limits.fuel`)", limits.fuel)
            }
            Self::Time => format!("the agent ran for more than {:?} (`limits.time`)", limits.time),
            Self::Memory => format!(
                "the agent asked for more than {} bytes of memory (`limits.memory`)",
                limits.memory
            ),
            Self::Table => {
                format!("the agent asked for a table of more than {MAX_TABLE_ELEMENTS} elements")
            }
            Self::Stack => "the agent overflowed its stack".to_owned(),
            Self::Handles => format!("the agent held more than {MAX_HANDLES} WASI handles"),
            Self::Reads => {
                format!("the agent made more than {} reads (`limits.reads`)", limits.reads)
            }
            Self::Log => format!("the agent logged more than {} bytes (`limits.log`)", limits.log),
            Self::Message => format!(
                "the agent passed a message of more than {} bytes (`limits.message`)",
                limits.message
            ),
        }
    }
}

/// Wasmtime's own limiter counts each memory alone. This one adds them up.
pub(super) struct Limiter {
    pub memory_left: usize,
}

impl ResourceLimiter for Limiter {
    /// Ends the run, where a refusal would surface as some allocator's obscure trap.
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let left = self
            .memory_left
            .checked_sub(desired.saturating_sub(current))
            .ok_or(Exceeded::Memory)?;
        let allowed = maximum.is_none_or(|maximum| desired <= maximum);
        if allowed {
            self.memory_left = left;
        }
        Ok(allowed)
    }

    fn table_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS { Err(Exceeded::Table.into()) } else { Ok(true) }
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
