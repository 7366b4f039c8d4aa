#!/bin/sh
# Prints a Python that can run labkit (the argument, if one is given), or says why there is none.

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
*) fail "NVIDIA's compilers need a 64-bit x86 or Arm system, and this one is $(uname -m)." \
    "Take the course on a Linux PC, where LABKIT_BOARD=tk1 stands in for a TK1. See docs/jetson.md." ;;
esac

[ -n "${1:-}" ] || set -- python3 python3.13 python3.12 python3.11 python3.10
for python in "$@"; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
        printf '%s\n' "$python"
        exit 0
    fi
done
fail "labkit needs Python 3.10 or later, and found none among: $*." \
    "Install one, from Miniforge for example, and run: make setup PYTHON=/path/to/python" \
    "JetPack 4 and 5 come with an older Python. With a newer one they run the course on the virtual GPU," \
    "but not on their own: that takes JetPack 6.1 or later. See docs/jetson.md."
