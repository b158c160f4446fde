#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // In milliseconds. With its own second, a stream of large bodies doubles what is resident.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    hookmoor::main()
}
