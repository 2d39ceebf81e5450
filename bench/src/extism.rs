//! Extism, through the C API of its own prebuilt library.

#![expect(unsafe_code, reason = "a C API")]

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use libloading::Library;

use crate::guests::{ORDER, OUTCOME, REQUEST};

type Handle = *mut c_void;

/// `ExtismVal`, of the type I64.
#[repr(C)]
struct Val {
    ty: u32,
    value: u64,
}

type HostFunction = extern "C" fn(Handle, *const Val, u64, *mut Val, u64, *const Reply);

/// What a host function answers, and the two calls that it needs to do so.
struct Reply {
    text: &'static str,
    alloc: extern "C" fn(Handle, u64) -> u64,
    memory: extern "C" fn(Handle) -> *mut u8,
}

extern "C" fn reply(
    plugin: Handle,
    _: *const Val,
    _: u64,
    output: *mut Val,
    _: u64,
    reply: *const Reply,
) {
    // SAFETY: `reply` was leaked for this function, which was declared with one output. The block
    // that `alloc` gives has room for the text.
    unsafe {
        let Reply { text, alloc, memory } = &*reply;
        let offset = alloc(plugin, text.len() as u64);
        memory(plugin).add(offset as usize).copy_from(text.as_ptr(), text.len());
        *output = Val { ty: 1, value: offset };
    }
}

pub struct Compiled {
    compiled: Handle,
    new: extern "C" fn(Handle, *mut *mut c_char) -> Handle,
    call: extern "C" fn(Handle, *const c_char, *const u8, u64) -> i32,
    output: extern "C" fn(Handle) -> *const u8,
    length: extern "C" fn(Handle) -> u64,
    free: extern "C" fn(Handle),
}

impl Compiled {
    pub fn new(library: &Path, plugin: &Path) -> Result<Self> {
        type NewFunction = extern "C" fn(
            *const c_char,
            *const u32,
            u64,
            *const u32,
            u64,
            HostFunction,
            *const Reply,
            Handle,
        ) -> Handle;
        type Compile =
            extern "C" fn(*const u8, u64, *const Handle, u64, bool, *mut *mut c_char) -> Handle;
        let wasm = std::fs::read(plugin)?;
        // SAFETY: each symbol is given the type that extism.h declares, and the library is never unloaded.
        unsafe {
            let library = Box::leak(Box::new(Library::new(library)?));
            let (alloc, memory) = (
                *library.get("extism_current_plugin_memory_alloc")?,
                *library.get("extism_current_plugin_memory")?,
            );
            let (new_function, types) =
                (*library.get::<NewFunction>("extism_function_new")?, [1u32; 2]);
            let functions = [(c"query", ORDER), (c"propose", OUTCOME)].map(|(name, text)| {
                let data = Box::leak(Box::new(Reply { text, alloc, memory }));
                new_function(
                    name.as_ptr(),
                    types.as_ptr(),
                    2,
                    types.as_ptr(),
                    1,
                    reply,
                    data,
                    null_mut(),
                )
            });
            let compile = *library.get::<Compile>("extism_compiled_plugin_new")?;
            let compiled = compile(
                wasm.as_ptr(),
                wasm.len() as u64,
                functions.as_ptr(),
                2,
                false,
                &mut null_mut(),
            );
            ensure!(!compiled.is_null(), "Extism cannot compile {}", plugin.display());
            Ok(Self {
                compiled,
                new: *library.get("extism_plugin_new_from_compiled")?,
                call: *library.get("extism_plugin_call")?,
                output: *library.get("extism_plugin_output_data")?,
                length: *library.get("extism_plugin_output_length")?,
                free: *library.get("extism_plugin_free")?,
            })
        }
    }

    pub fn run(&self) -> Result<String> {
        let plugin = (self.new)(self.compiled, &mut null_mut());
        ensure!(!plugin.is_null(), "Extism cannot make the plug-in");
        ensure!(
            (self.call)(plugin, c"run".as_ptr(), REQUEST.as_ptr(), REQUEST.len() as u64) == 0,
            "the plug-in failed"
        );
        // SAFETY: the output of a call that succeeded lasts until its plug-in is freed.
        let output = unsafe {
            std::slice::from_raw_parts((self.output)(plugin), (self.length)(plugin) as usize)
        };
        let output = String::from_utf8(output.to_vec());
        (self.free)(plugin);
        Ok(output?)
    }
}
