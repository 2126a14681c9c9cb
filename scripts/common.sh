# Sourced by the other scripts: moves to the repository's root, and defines `need`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PATH=$PWD/.venv/bin:$PATH

# need PACKAGE...: installs those of the Debian or Ubuntu packages that are missing.
need() {
  local package missing=() as_root=()
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}"
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# PoCL runs the OpenCL tests, whose time is nearly all in its compiler. These settings halve it: no
# vectorizing, and a short header for the long one. Its options cannot hold a space.
export POCL_CACHE_DIR=$PWD/build/pocl POCL_WORK_GROUP_METHOD=loops
[[ $PWD == *' '* ]] ||
  export POCL_EXTRA_BUILD_FLAGS="-D_OPENCL_H_ -DBUILTINS=<$PWD/tests/devices/opencl_builtins.h>"
# It would otherwise hide an integer division by zero.
export POCL_SIGFPE_HANDLER=0
