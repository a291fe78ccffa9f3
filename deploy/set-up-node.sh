#!/usr/bin/env bash
# Install thinslice on a node of cluster.yaml.
set -euo pipefail
cd ~/thinslice

if ! command -v make >/dev/null || ! python3 -c 'import ensurepip' 2>/dev/null; then
  sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq make python3-venv
fi

make install  # constraints.txt gives every node the same versions

line='[ ! -f ~/thinslice/environment ] || . ~/thinslice/environment'
grep -qsxF "$line" ~/.bashrc || echo "$line" >> ~/.bashrc
