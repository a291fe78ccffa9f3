#!/usr/bin/env bash
# Runs one of jobs/ on a Ray cluster inside a Slurm allocation. Submit it with thinslice's environment active:
#
#   sbatch [--nodes 2 --gpus-per-node 1 --partition NAME ...] deploy/slurm.sh jobs/train_joint.py labels.csv
#
# Options to sbatch overrule those below. docs/slurm.md has the rest.
#SBATCH --job-name=thinslice
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail
command -v thinslice >/dev/null || { echo "Activate thinslice's environment, and submit again." >&2; exit 2; }
exec python -m thinslice.cluster.slurm "$@"
