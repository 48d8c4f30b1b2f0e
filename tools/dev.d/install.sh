# shellcheck shell=bash
# Installs what is missing, and says so.

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    sudo "$@"
  fi
}

# Elsewhere than on Debian the packages have other names, and CMake says what it cannot find.
need_packages() {
  command -v dpkg-query >/dev/null || return 0
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    die "there is no sudo; as root, run: apt-get update && apt-get install ${missing[*]}"
  fi
  say "installing ${missing[*]}"
  # One source that cannot be reached does not matter, so long as the packages can.
  as_root apt-get -qq update || say "some package lists could not be updated"
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# Unpacks a package into a folder, for one that conflicts with an installed package.
need_unpacked() {
  local package=$1 folder=$2
  [[ ! -d $folder/usr ]] || return 0
  say "unpacking $package into $folder"
  mkdir -p "$folder"
  (cd "$folder" && { apt-get -qq download "$package" ||
    { as_root apt-get -qq update && apt-get -qq download "$package"; }; })
  dpkg-deb --extract "$folder/$package"_*.deb "$folder"
}

need_python_tools() {
  local folder=$1 requirements=${2:-tools/dev.d/requirements.txt}
  ! cmp --silent "$requirements" "$folder/requirements.txt" || return 0
  need_packages python3-venv ca-certificates
  say "installing $(xargs <"$requirements") into $folder"
  python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
  cp "$requirements" "$folder"
}
