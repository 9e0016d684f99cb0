fn main() -> std::process::ExitCode {
    hooktel::run()
}
