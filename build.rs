//! Compiles the stand-in driver of dry runs, which is built into the program.

use std::env;
use std::error::Error;
use std::path::PathBuf;

/// Each under the name by which programs open the real one.
const LIBRARIES: [(&str, &[&str]); 2] =
    [("libcuda.so.1", &["device", "memory", "work", "cublas", "cudnn"]), ("libnvidia-ml.so.1", &["nvml"])];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=driver");
    println!("cargo::rustc-check-cfg=cfg(has_dry_run)");
    if env::var("TARGET")? != "x86_64-unknown-linux-gnu" {
        return Ok(());
    }
    println!("cargo::rustc-cfg=has_dry_run");
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    for (name, sources) in LIBRARIES {
        let mut compiler =
            cc::Build::new().opt_level(2).debug(false).warnings(false).get_compiler().to_command();
        compiler
            .args(["-shared", "-pthread", "-Wall", &format!("-Wl,-soname,{name}"), "-o"])
            .arg(folder.join(name));
        if !compiler
            .args(sources.iter().map(|source| format!("driver/{source}.c")))
            .arg("-ldl")
            .status()?
            .success()
        {
            return Err(format!("cannot compile {name}").into());
        }
    }
    Ok(())
}
