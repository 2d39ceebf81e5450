fn main() -> std::process::ExitCode {
    proviso::__main()
}
