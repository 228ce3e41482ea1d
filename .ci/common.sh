# Sourced by each script in .ci/checks. It moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Toolchains and environments live here, outside the checkout.
cache=$HOME/.cache/rushlight

# Installs Debian packages, unless all of them are there.
install_packages() {
    local installed as_root=()
    installed=$(dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed || true)
    ((installed < $#)) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

# Puts on the PATH a Python that has the package, built for release, and all that its tests need.
install_python_package() {
    install_packages gcc libc6-dev python3 python3-venv
    [[ -x $cache/python/bin/pip ]] || python3 -m venv "$cache/python"
    export PATH=$cache/python/bin:$PATH PYTHONDONTWRITEBYTECODE=1
    pip install --quiet -r python/requirements.txt
    pip install --quiet --no-build-isolation --no-deps --force-reinstall .
}
