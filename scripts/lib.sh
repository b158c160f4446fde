# shellcheck shell=bash
# What the scripts share: each `need_` function gets one thing if it is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/target/tools
cd "$root" || exit

die() {
    echo "error: $*" >&2
    exit 1
}

has() { command -v "$1" >/dev/null; }

# Installs Debian packages, as root or through sudo, without starting their services.
apt_install() {
    has apt-get || return 1
    local as_root=()
    if [ "$(id -u)" != 0 ]; then
        has sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; } || return 1
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 \
            apt-get install -y -qq --no-install-recommends "$@"
}

# Unpacks Debian packages and what they lack into target/tools, which needs no privileges.
apt_unpack() {
    has apt-get || return 1
    local apt=$tools/apt
    local options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o Debug::NoLocking=1)
    mkdir -p "$apt/lists/partial" "$apt/cache/archives/partial"
    apt-get "${options[@]}" update &&
        apt-get "${options[@]}" install -y --download-only --no-install-recommends "$@" &&
        find "$apt/cache/archives" -name '*.deb' -exec dpkg -x {} "$tools/debian" \; &&
        use_unpacked
}

use_unpacked() {
    local dir
    for dir in "$tools"/debian/usr/{bin,sbin,lib/postgresql/*/bin} "$tools/postgres/bin"; do
        [ ! -d "$dir" ] || PATH=$PATH:$dir
    done
    for dir in "$tools"/debian/usr/lib/*-linux-gnu; do
        [ ! -d "$dir" ] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$dir
    done
}

# need_program PROGRAM PACKAGE
need_program() {
    has "$1" || { has brew && brew install "$2"; } || apt_install "$2" || apt_unpack "$2" ||
        die "$1 is missing; install $2 and run this again"
}

need_rust() {
    has cargo || die "cargo is missing; install Rust 1.95 or later from https://rustup.rs"
    has cc || apt_install build-essential || die "a C compiler is missing; install one"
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
    find_postgres && return
    echo "Postgres is missing, so installing it" >&2
    { has brew && brew install postgresql; } || apt_install postgresql || apt_unpack postgresql ||
        { has micromamba && micromamba create -qy -p "$tools/postgres" -c conda-forge postgresql; }
    use_unpacked
    find_postgres || die "could not install Postgres; put its initdb on the PATH"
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
