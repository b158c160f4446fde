# shellcheck shell=bash
# What the scripts share: each `need_` function gets one thing if it is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/target/tools
# Root runs Postgres as `nobody`, who may not be able to reach the checkout.
programs=$tools
[ "$(id -u)" != 0 ] || programs=/var/cache/hookmoor
cd "$root" || exit

die() {
    echo "error: $*" >&2
    exit 1
}

has() { command -v "$1" >/dev/null; }

# Unpacks Debian packages, and whatever they lack, without installing them. So it needs no
# privileges, and starts no service.
apt_unpack() {
    has apt-get || return 1
    echo "Fetching $* into $programs" >&2
    local apt=$programs/apt
    local options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o Debug::NoLocking=1)
    (
        umask 022
        mkdir -p "$apt/lists/partial" "$apt/cache/archives/partial"
        apt-get "${options[@]}" update &&
            apt-get "${options[@]}" install -y --download-only --no-install-recommends "$@" >/dev/null &&
            find "$apt/cache/archives" -name '*.deb' -exec dpkg -x {} "$programs/debian" \;
    ) && use_unpacked
}

use_unpacked() {
    local dir
    for dir in "$programs"/debian/usr/{lib/postgresql/*/bin,bin,sbin} "$programs/conda/bin"; do
        [ ! -d "$dir" ] || PATH=$PATH:$dir
    done
    for dir in "$programs"/debian/{usr/,}lib/*-linux-gnu; do
        [ ! -d "$dir" ] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$dir
    done
}

# need_program PROGRAM PACKAGE
need_program() {
    has "$1" || { apt_unpack "$2" && has "$1"; } || die "$1 is missing; install $2 and run this again"
}

# Installs Debian packages for real. Compilers and browsers work only where they were meant to be.
apt_install() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    echo "Installing $*" >&2
    "${as_root[@]}" apt-get update -qq && "${as_root[@]}" apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# need_installed PROGRAM PACKAGE...
need_installed() {
    has "$1" || apt_install "${@:2}" || die "$1 is missing; install ${*:2} and run this again"
}

need_node() {
    need_installed npm nodejs npm
    node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' ||
        die "Node.js is too old; install version 20 or later"
}

# What `hookmoor handler build` needs, beside Rust and Node.js.
need_languages() {
    need_installed make make
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv ||
        die "Python is missing; install 3.11 or later, with its venv module"
    mkdir -p "$tools"
    clang --target=wasm32-wasi -mexec-model=reactor -x c /dev/null -o "$tools/probe.wasm" 2>/dev/null ||
        apt_install clang lld wasi-libc libclang-rt-dev-wasm32 ||
        die "there is no clang that can link for WASI; install it with wasi-libc"
}

need_rust() {
    has cargo || die "cargo is missing; install Rust 1.95 or later from https://rustup.rs"
    need_installed cc build-essential
}

# Puts Postgres's programs on the PATH. Debian keeps them off it.
find_postgres() {
    local dir
    for dir in "$(pg_config --bindir 2>/dev/null)" /usr/lib/postgresql/*/bin; do
        has initdb || [ ! -x "$dir/initdb" ] || PATH=$PATH:$dir
    done
    has initdb
}

need_postgres() {
    find_postgres || { apt_unpack postgresql && has initdb; } ||
        { has micromamba && micromamba create -qy -p "$programs/conda" -c conda-forge postgresql && use_unpacked; } ||
        die "Postgres is missing; install it, and put its initdb on the PATH"
}

# Runs cargo with a toolchain that can build for WASM.
wasm_cargo() {
    local target=wasm32-unknown-unknown path=$PATH
    if [ -d "$(rustc --print target-libdir --target $target)" ]; then
        :
    elif [ -x "$tools/wasm/bin/cargo" ] || has micromamba; then
        [ -x "$tools/wasm/bin/cargo" ] || micromamba create -qy -p "$tools/wasm" -c conda-forge \
            rust=1.96.0 rust-std-$target=1.96.0 >&2
        path=$tools/wasm/bin:$PATH
    else
        rustup target add $target || die "install Rust's $target target and run this again"
    fi
    # Panic messages name source files, which should not show where they were built.
    local registry flags=--remap-path-prefix=$root=.
    for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
        flags+=$'\x1f'--remap-path-prefix=$registry=crates
    done
    PATH=$path CARGO_ENCODED_RUSTFLAGS=$flags cargo "$@" --target $target
}

PATH=$PATH:/usr/sbin:${CARGO_HOME:-$HOME/.cargo}/bin
use_unpacked
