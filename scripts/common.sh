# shellcheck shell=bash
# Shared by the scripts in this folder.

# The Python environment of the tests. It lies outside the checkout, so that checkouts share it.
# shellcheck disable=SC2034
oracle=${BERTH_ORACLE:-${XDG_CACHE_HOME:-~/.cache}/berth/oracle}

announce() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# CMake would mix an active conda environment's compilers, protoc and libraries with the system's.
leave_conda() {
  local name folder folders prefix kept=() prefixes=()
  IFS=: read -ra folders <<<"$PATH"
  for folder in "${folders[@]}"; do
    prefix=${folder%/bin}
    if [[ -d $prefix/conda-meta ]]; then prefixes+=("$prefix"); else kept+=("$folder"); fi
  done
  ((${#prefixes[@]} > 0)) || return 0
  PATH=$(IFS=: && echo "${kept[*]}")
  # Its compilers' activation sets these.
  unset CONDA_PREFIX CONDA_BUILD_SYSROOT CC CXX AR LD NM RANLIB STRIP CFLAGS CXXFLAGS CPPFLAGS \
    LDFLAGS CMAKE_ARGS CUDAHOSTCXX NVCC_PREPEND_FLAGS
  for name in CMAKE_PREFIX_PATH PKG_CONFIG_PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH; do
    for prefix in "${prefixes[@]}"; do
      [[ ${!name:-} != *"$prefix"* ]] || unset "$name"
    done
  done
}
leave_conda
