// Gives ops.rs the interface of ops.h, so that one test drives both. The test appends the functions.
#![deny(warnings)]
use std::ffi::{c_char, c_void, CString};
use std::slice::from_raw_parts;

pub mod ops;
use ops::DType::*;

type OnLaunch = extern "C" fn(*const c_char, u32, u32, u32, *mut *mut c_void) -> i32;

#[no_mangle]
#[allow(non_upper_case_globals)]
pub static mut on_launch: Option<OnLaunch> = None;

#[repr(C)]
pub struct Tensor(u64, [i32; 2], i32, [u8; 4], *const i64, *const i64, u64);
#[repr(C)]
pub struct List(*const i64, i64);
#[repr(C)]
pub struct Context(u64, u64, usize, *mut usize);
#[repr(C)]
pub struct Status(i32, [u8; 252]);

unsafe fn view(tensor: Option<&Tensor>) -> Option<ops::Tensor<'_>> {
    let &Tensor(data, _, rank, [code, bits, ..], shape, strides, offset) = tensor?;
    let axes = |values| from_raw_parts(values, rank as usize);
    let strides = (!strides.is_null()).then(|| axes(strides));
    Some(ops::Tensor { address: data + offset, dtype: dtype(code, bits), shape: axes(shape), strides })
}

// Whether an op requires a tensor shows only in its parameter's type.
trait Given<'a> {
    fn of(tensor: &'a Option<ops::Tensor<'a>>) -> Self;
}

impl<'a> Given<'a> for &'a ops::Tensor<'a> {
    fn of(tensor: &'a Option<ops::Tensor<'a>>) -> Self {
        tensor.as_ref().unwrap()
    }
}

impl<'a> Given<'a> for Option<&'a ops::Tensor<'a>> {
    fn of(tensor: &'a Option<ops::Tensor<'a>>) -> Self {
        tensor.as_ref()
    }
}

struct Test;

impl ops::Device for Test {
    type Error = ops::Error;

    unsafe fn zero(&mut self, address: u64, bytes: usize) -> Result<(), ops::Error> {
        Ok(std::ptr::write_bytes(address as *mut u8, 0, bytes))
    }

    unsafe fn launch(&mut self, x: &ops::Launch, arguments: &mut [*mut c_void]) -> Result<(), ops::Error> {
        let name = CString::new(x.kernel).unwrap();
        on_launch.unwrap()(name.as_ptr(), x.blocks, x.threads, x.cluster, arguments.as_mut_ptr());
        Ok(())
    }
}

unsafe fn finish(context: &Context, plan: Result<ops::Plan, ops::Error>) -> Status {
    let &Context(_, workspace, bytes, needed) = context;
    let outcome = plan.and_then(|plan| match needed.as_mut() {
        Some(needed) => Ok(*needed = plan.workspace_bytes()),
        None => plan.run(&mut Test, workspace, bytes),
    });
    let mut status = Status(0, [0; 252]);
    if let Err(error) = outcome {
        status.0 = error.reason as i32;
        status.1[..error.message.len()].copy_from_slice(error.message.as_bytes());
    }
    status
}
