#!/bin/sh
# Numba reads a cache only from a folder that it can also write to, and the pods' root is read-only.
set -e
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$(dirname "$0")/kernels/." "$NUMBA_CACHE_DIR"
exec "$@"
