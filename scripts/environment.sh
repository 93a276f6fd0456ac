# Sourced by the other scripts: makes a Python environment in the checkout, once, and puts it on PATH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

new_enough_python() {
    local candidate
    for candidate in "${PYTHON:-python3}" python python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "RS Caption needs Python 3.11 or later. Install one, or name it in PYTHON." >&2
    return 1
}

# use_environment FOLDER PIP_ARGUMENT...
use_environment() {
    local folder=$root/$1 python wanted
    shift
    wanted="$* $(cksum <"$root/pyproject.toml")"
    PATH=$folder/bin:$folder/Scripts:$PATH
    if [[ $(cat "$folder/installed" 2>/dev/null) != "$wanted" ]]; then
        echo "Setting up $folder. This happens once." >&2
        python=$(new_enough_python)
        [[ -e $folder/bin/pip || -e $folder/Scripts/pip.exe ]] || "$python" -m venv "$folder"
        hash -r
        python -m pip install --quiet --disable-pip-version-check "$@" >&2
        echo "$wanted" >"$folder/installed"
    fi
}

use_development_environment() {
    use_environment .venv --constraint "$root/scripts/constraints.txt" --editable "$root[dev]"
}
