#!/bin/sh
# Prints the path of the Python whose version, such as 3.11, is the argument.
version=$1

case $version in
3.10 | 3.11) ;;
*)
    echo "Covey needs Python 3.10 or 3.11: pass PYTHON_VERSION=3.11 or 3.10, not $version." >&2
    exit 1
    ;;
esac

pyenv_root=$(pyenv root 2>/dev/null) || pyenv_root=${PYENV_ROOT:-$HOME/.pyenv}

# Each candidate is run, because a pyenv shim is on the PATH even when it leads nowhere.
for candidate in "python$version" python3 "$pyenv_root/versions/$version".*/bin/python; do
    if "$candidate" -c "
import sys
if '%d.%d' % sys.version_info[:2] != '$version':
    sys.exit(1)
print(sys.executable)" 2>/dev/null; then
        exit 0
    fi
done

echo "Python $version is neither on the PATH nor among pyenv's versions." >&2
echo "Install it, for example with: pyenv install $version" >&2
echo "Covey runs on PYTHON_VERSION=3.11 and on PYTHON_VERSION=3.10; Launchpad needs 3.10." >&2
exit 1
