//! Makes the program start sooner on Linux, since an agent starts it for every event.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting =
        |name: &str| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if setting("OS") != "linux" || setting("ENV") != "gnu" {
        return;
    }
    if setting("FEATURE").contains("crt-static") {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/hook-together.ld");
        println!("cargo::rerun-if-changed={script}");
        println!("cargo::rustc-link-arg-bins=-T{script}");
    } else {
        // At a fixed address, the loader has no pointers to relocate.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // With the unwinder linked in, it has one library less to load.
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,-lgcc_eh,--no-whole-archive");
    }
}
