# Sourced by the checked builds. Compiles a temporary copy of the working tree and enters it,
# so that the checkout keeps its fast kernels. $PYTHON must have the test extra's packages.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PYTHON=${PYTHON:-$PWD/.venv/bin/python}
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$copy"
cd "$copy"
"$PYTHON" -m pip install -q --no-deps --target build/installed .
cp build/installed/gdfast/kernels/*.so gdfast/kernels
export PYTHONPATH=$copy  # for the processes that tests start
