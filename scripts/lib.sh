# shellcheck shell=bash
# What the scripts share: each `need_` function gets one thing if it is missing. None uses sudo.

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
            apt-get "${options[@]}" install -y --download-only --reinstall --no-install-recommends "$@" >/dev/null &&
            find "$apt/cache/archives" -name '*.deb' -exec dpkg -x {} "$programs/debian" \; -delete &&
            adapt_unpacked
    ) && use_unpacked
}

# Tells the programs that expect to be in /usr where their files are.
adapt_unpacked() {
    local debian=$programs/debian link
    find "$debian" -type l -lname '/*' | while read -r link; do
        [ ! -e "$debian$(readlink "$link")" ] || ln -sfn "$debian$(readlink "$link")" "$link"
    done
    if [ -d "$debian/usr/include/wasm32-wasi" ]; then
        wrap clang "$debian/usr/bin/clang" "--sysroot=$debian/usr"
        wrap clang-tidy /usr/bin/clang-tidy "--extra-arg=--sysroot=$debian/usr"
        wrap clang-tidy "$debian/usr/bin/clang-tidy" "--extra-arg=--sysroot=$debian/usr"
    fi
    wrap chromium "$debian/usr/lib/chromium/chromium"
}

# wrap NAME PROGRAM OPTION...
wrap() {
    [ -x "$2" ] || return 0
    mkdir -p "$programs/bin"
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$programs/bin/$1"
    chmod +x "$programs/bin/$1"
}

from_conda() {
    local action=create
    [ ! -d "$programs/conda/conda-meta" ] || action=install
    has micromamba && micromamba $action -qy -p "$programs/conda" -c conda-forge "$@" >&2 && use_unpacked
}

use_unpacked() {
    local dir
    # These stand in for programs that the system has, but that will not do.
    for dir in "$programs"/{bin,conda/bin}; do
        [ ! -d "$dir" ] || PATH=$dir:$PATH
    done
    for dir in "$programs"/debian/usr/{lib/postgresql/*/bin,bin,sbin}; do
        [ ! -d "$dir" ] || PATH=$PATH:$dir
    done
    for dir in "$programs"/debian/{usr/,}lib/*-linux-gnu{,/pulseaudio,/systemd}; do
        [ ! -d "$dir" ] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$dir
    done
    if [ -d "$programs/debian/usr/share/fonts" ]; then
        export XDG_DATA_HOME=$programs/debian/usr/share
        [ -d /etc/fonts ] || export FONTCONFIG_PATH=$programs/debian/etc/fonts
    fi
}

# need_program PROGRAM PACKAGE...
need_program() {
    has "$1" || { apt_unpack "${@:2}" && has "$1"; } || die "$1 is missing; install ${*:2} and run this again"
}

# Installs Debian packages for real, which only root can.
apt_install() {
    { [ "$(id -u)" = 0 ] && has apt-get; } || return 1
    echo "Installing $*" >&2
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# For compilers and browsers, which are best where they were meant to be: need_installed PROGRAM PACKAGE...
need_installed() {
    has "$1" || apt_install "${@:2}" || need_program "$@"
}

# Unpacked, it would not find the system's headers and libraries.
need_compiler() {
    has "$1" || apt_install build-essential || die "$1 is missing; install build-essential and run this again"
}

need_rust() {
    has cargo || die "cargo is missing; install Rust 1.95 or later from https://rustup.rs"
    # rustup looks for its toolchains in the home folder, which need not be the one that it is in.
    local beside
    beside=$(dirname "$(command -v cargo)")/../../.rustup
    [ -d "${RUSTUP_HOME:-$HOME/.rustup}/toolchains" ] || [ ! -d "$beside" ] || export RUSTUP_HOME=$beside
    need_compiler cc
}

has_node() { has npm && node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)'; }

need_node() {
    has_node || from_conda nodejs=22 || { apt_install nodejs npm && has_node; } ||
        die "Node.js is missing or too old; install version 20 or later from https://nodejs.org"
}

has_python() { python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

need_python() {
    has_python || { apt_install python3 python3-venv && has_python; } || from_conda python=3.12 ||
        die "Python is missing or too old; install 3.11 or later, with its venv module"
}

has_wasi_clang() {
    mkdir -p "$tools"
    clang --target=wasm32-wasi -mexec-model=reactor -x c /dev/null -o "$tools/probe.wasm" 2>/dev/null
}

# It looks for its parts beside itself, so those that the system has are unpacked too.
unpack_clang() {
    apt_unpack "$@" || return
    local major
    major=$(clang -dumpversion | cut -d. -f1)
    apt_unpack {clang,lld}-"$major" "libclang-common-$major-dev" "libclang-rt-$major-dev-wasm32"
}

# What `hookmoor handler build` needs, beside Rust and Node.js.
need_languages() {
    local packages=(clang lld wasi-libc libclang-rt-dev-wasm32)
    need_installed make make
    need_python
    has_wasi_clang || apt_install "${packages[@]}" || { unpack_clang "${packages[@]}" && has_wasi_clang; } ||
        die "there is no clang that can link for WASI; install ${packages[*]} and run this again"
}

# `npm ci`, unless the lock file is as it was the last time.
npm_install() {
    cmp -s package-lock.json node_modules/.installed ||
        { npm ci --no-audit --no-fund --loglevel=error && cp package-lock.json node_modules/.installed; }
}

# Fills a virtual environment, unless the lists are as they were the last time: pip_install FOLDER LIST...
pip_install() {
    local lists=("${@:2}") wanted
    # Its programs name its path, so it is no good once the checkout has moved.
    wanted=$(echo "$root" && cat "${lists[@]}")
    cmp -s - "$1/.installed" <<<"$wanted" || {
        python3 -m venv --clear "$1" &&
            "$1/bin/pip" install --quiet --disable-pip-version-check "${lists[@]/#/--requirement=}" &&
            echo "$wanted" >"$1/.installed"
    }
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
    find_postgres || { apt_unpack postgresql && has initdb; } || from_conda postgresql ||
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
