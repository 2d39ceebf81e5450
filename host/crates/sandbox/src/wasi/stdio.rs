//! Standard input is empty. Standard output and error go to the bounded log.

use async_trait::async_trait;
use bytes::Bytes;
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::cli::{stderr, stdin, stdout};
use wasmtime_wasi::p2::pipe::ClosedInputStream;
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, OutputStream, Pollable, StreamError, StreamResult,
};

use super::Inert;
use crate::log::Log;

struct LogStream(Log, &'static str);

#[async_trait]
impl Pollable for LogStream {
    async fn ready(&mut self) {}
}

impl OutputStream for LogStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.stream(self.1, &bytes).map_err(|exceeded| StreamError::Trap(exceeded.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(16 << 10)
    }
}

impl Inert {
    fn output(&mut self, name: &'static str) -> Result<Resource<DynOutputStream>> {
        Ok(self.table.push::<DynOutputStream>(Box::new(LogStream(self.log.clone(), name)))?)
    }
}

impl stdin::Host for Inert {
    fn get_stdin(&mut self) -> Result<Resource<DynInputStream>> {
        Ok(self.table.push::<DynInputStream>(Box::new(ClosedInputStream))?)
    }
}

impl stdout::Host for Inert {
    fn get_stdout(&mut self) -> Result<Resource<DynOutputStream>> {
        self.output("stdout")
    }
}

impl stderr::Host for Inert {
    fn get_stderr(&mut self) -> Result<Resource<DynOutputStream>> {
        self.output("stderr")
    }
}
