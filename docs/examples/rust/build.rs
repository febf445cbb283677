// Compiles each generated .cu file to PTX, and lists them in ptx.rs.
use std::{env, error::Error, fs, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    for name in ["NVCC", "CUDA_ARCH"] {
        println!("cargo:rerun-if-env-changed={name}");
    }
    println!("cargo:rerun-if-changed=generated");
    let nvcc = env::var("NVCC").unwrap_or("nvcc".into());
    let arch = env::var("CUDA_ARCH").unwrap_or("native".into());
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut list = String::new();
    for entry in fs::read_dir("generated")? {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy().into_owned();
        if !file.ends_with(".cu") {
            continue;
        }
        let ptx = out.join(&file).with_extension("ptx");
        let mut command = Command::new(&nvcc);
        command.args(["-std=c++17", "-ptx", "-arch", &arch]).arg(entry.path()).arg("-o").arg(&ptx);
        assert!(command.status()?.success(), "nvcc failed on {file}");
        list += &format!("({file:?}, include_str!({ptx:?})),\n");
    }
    Ok(fs::write(out.join("ptx.rs"), format!("&[{list}]"))?)
}
