//! Adds a residual and normalizes two rows in one kernel, and then sums each row.
mod gpu;
#[allow(dead_code)]
#[path = "../generated/cuspec/ops.rs"]
mod ops;

use cudarc::driver::{CudaContext, CudaSlice, DevicePtr};
use ops::{DType, Tensor};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn tensor<'a>(memory: &CudaSlice<f32>, shape: &'a [i64]) -> Tensor<'a> {
    Tensor::dense(memory.device_ptr(memory.stream()).0, DType::F32, shape)
}

fn main() -> Outcome<()> {
    const WIDTH: usize = 100_000;
    let stream = CudaContext::new(0)?.default_stream();
    let mut gpu = gpu::Gpu::new(stream.clone())?;
    let x = stream.memcpy_stod(&[[3f32; WIDTH], [-5.0; WIDTH]].concat())?;
    let residual = stream.memcpy_stod(&vec![1f32; 2 * WIDTH])?;
    let (y, total) = (stream.alloc_zeros(2 * WIDTH)?, stream.alloc_zeros(2 * WIDTH)?);
    let sums = stream.alloc_zeros(2)?;

    let shape = [2, WIDTH as i64];
    let [x, residual, y, total] = [&x, &residual, &y, &total].map(|x| tensor(x, &shape));
    let norm = ops::add_rms_norm(&x, &residual, None, 0.0, &y, &total)?;
    let sum = ops::sum(&y, &[1], false, &tensor(&sums, &[2]))?;
    // The tensors' memory lives until main ends.
    unsafe {
        gpu.run(&norm)?;
        gpu.run(&sum)?;
    }
    println!("{:.0?}", stream.memcpy_dtov(&sums)?);
    Ok(())
}
