#!/usr/bin/env bash
# Install thinslice on a node of cluster.yaml.
set -euo pipefail
cd ~/thinslice

if ! command -v make >/dev/null || ! python3 -c 'import ensurepip' 2>/dev/null; then
  sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq make python3-venv
fi

# The head lists what it installed in a folder that Ray copies to each worker, so all nodes get the same versions.
versions=$PWD/deploy/versions-$(sha256sum pyproject.toml | cut -c1-12).txt
if [ -f "$versions" ]; then
  UV_CONSTRAINT=$versions make install
else
  make install
  listed=$(.tools/uv/bin/uv pip freeze --quiet --python .venv/bin/python --exclude-editable)
  echo "$listed" > "$versions"
fi

line='[ ! -f ~/thinslice/environment ] || . ~/thinslice/environment'
grep -qsxF "$line" ~/.bashrc || echo "$line" >> ~/.bashrc
