#!/usr/bin/env bash
# Install thinslice on a node of cluster.yaml.
set -euo pipefail
cd ~/thinslice

if ! command -v make >/dev/null || ! python3 -c 'import ensurepip' 2>/dev/null; then
  sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq make python3-venv
fi

# The head lists what it installed in a folder that Ray copies to each worker, so all nodes get the same versions.
if [ -f deploy/versions.txt ]; then export UV_CONSTRAINT=$PWD/deploy/versions.txt; fi
make install
[ -f deploy/versions.txt ] || .tools/uv/bin/uv pip freeze --quiet --python .venv/bin/python --exclude-editable > deploy/versions.txt

line='[ ! -f ~/thinslice/environment ] || . ~/thinslice/environment'
grep -qsxF "$line" ~/.bashrc || echo "$line" >> ~/.bashrc
