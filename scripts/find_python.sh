#!/bin/sh
# Prints a Python that can run labkit (the argument, if one is given), or says why there is none.

laptop="Take the course on a Linux PC instead: with LABKIT_BOARD set (tk1, nano, tx2...), its virtual GPU
behaves like this board. See docs/jetson.md."

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

case "$(uname -s)" in
Linux) ;;
Darwin) fail "NVIDIA ships no CUDA compilers for macOS, and even the virtual GPU needs them." \
    "Use a Linux container or Google Colab; docs/install.md shows both." ;;
*) fail "This set-up needs Linux. On Windows, run it inside WSL 2; see docs/install.md." ;;
esac

case "$(uname -m)" in
x86_64 | aarch64) ;;
*) fail "NVIDIA's compilers need a 64-bit x86 or Arm system, and this one is $(uname -m)." "$laptop" ;;
esac

# JetPack 4 has glibc 2.27, whichever Python is added to it.
glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null)
case "$glibc" in
"glibc 2."[0-9] | "glibc 2.1"[0-9] | "glibc 2.2"[0-7])
    [ "$(uname -m)" = aarch64 ] || laptop="Use a newer distribution, or a container; see docs/install.md."
    fail "labkit's packages need glibc 2.28 or later. This system has $glibc, as Ubuntu 18.04 and JetPack 4 do." \
        "$laptop"
    ;;
esac

[ -n "${1:-}" ] || set -- python3 python3.13 python3.12 python3.11 python3.10
for python in "$@"; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
        printf '%s\n' "$python"
        exit 0
    fi
done
fail "labkit needs Python 3.10 or later, and found none among: $*." \
    "Install one (Miniforge has it for Ubuntu 20.04 and JetPack 5), then: make setup PYTHON=/path/to/python"
