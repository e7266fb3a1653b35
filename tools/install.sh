#!/usr/bin/env bash
# Installs what is missing on Debian or Ubuntu. The Makefile calls it.
#
#   install.sh build         the compiler and the libraries
#   install.sh webgpu DIR    wgpu-native, into DIR, and a Vulkan driver if there is none
#   install.sh test VENV     those, and the tools of the tests and the linters, in or linked from VENV
#   install.sh fuzz          Clang, with libFuzzer and the sanitizers
#   install.sh peers VENV    PyTorch, JAX and transformers, into VENV
set -euo pipefail
tools=$(dirname "$0")

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

update_lists() {
  [ -n "${updated:-}" ] || as_root apt-get update -qq
  updated=yes
}

apt_install() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Assuming that you have the equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) = installed* ]] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}"
  if ! { update_lists && as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"; }; then
    echo "The packages could not be installed." >&2
    echo "Fix: as root, run: apt-get update && apt-get install ${missing[*]}" >&2
    exit 1
  fi
}

pip_install() { "$venv/bin/python" -m pip install -q --disable-pip-version-check "$@"; }

# Other versions format and warn differently.
install_clang_tool() {
  if ! command -v "$1-22" >/dev/null && command -v apt-cache >/dev/null; then
    update_lists
    if apt-cache show "$1-22" >/dev/null 2>&1; then apt_install "$1-22"; fi
  fi
  if command -v "$1-22" >/dev/null; then
    ln -sf "$(command -v "$1-22")" "$venv/bin/$1"
  else
    pip_install "$1==22.*"
  fi
}

# The tests assemble the generated PTX, which needs no GPU.
install_ptxas() {
  [ ! -x "$venv/bin/ptxas" ] || return 0
  local program
  if ! program=$(command -v ptxas); then
    pip_install nvidia-cuda-nvcc-cu12==12.9.86
    program=$(find "$(realpath "$venv")/lib" -type f -name ptxas -print -quit)
  fi
  ln -sf "$program" "$venv/bin/ptxas"
}

# The wgpu package is the one place where pip or apt has wgpu-native.
install_wgpu() {
  [ ! -e "$1/libwgpu_native.so" ] || return 0
  python3 -m pip --version >/dev/null 2>&1 || apt_install python3-pip
  python3 -m pip install -q --disable-pip-version-check --no-deps --upgrade --target "$1/wgpu" \
    "$(grep '^wgpu=' "$tools/requirements.txt")"
  ln -sf wgpu/wgpu/resources/libwgpu_native-release.so "$1/libwgpu_native.so"
}

libraries=(g++ cmake ninja-build libasmjit-dev libcli11-dev libfmt-dev libprotozero-dev libxxhash-dev
  nlohmann-json3-dev)

case ${1:-} in
  build)
    apt_install "${libraries[@]}"
    ;;
  webgpu)
    apt_install libvulkan1
    compgen -G '/usr/share/vulkan/icd.d/*.json' >/dev/null || compgen -G '/etc/vulkan/icd.d/*.json' >/dev/null ||
      apt_install mesa-vulkan-drivers
    install_wgpu "$2"
    ;;
  test)
    venv=$2
    apt_install "${libraries[@]}" chromium libgmock-dev libgtest-dev libisl-dev libmpfr-dev \
      mesa-vulkan-drivers mpich python3-dev python3-venv spin
    [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
    pip_install -r "$tools/requirements.txt"
    install_clang_tool clang-format
    install_clang_tool clang-tidy
    install_ptxas
    ;;
  fuzz)
    apt_install clang-22 libclang-rt-22-dev
    ;;
  peers)
    venv=$2
    extras=()
    if nvidia-smi >/dev/null 2>&1; then extras=('jax[cuda13]'); fi
    pip_install -r "$tools/requirements.txt" -r "$tools/requirements-peers.txt" "${extras[@]}"
    ;;
  *)
    sed -n '4,8s/^# *//p' "$0" >&2
    exit 2
    ;;
esac
