#!/usr/bin/env bash
# Build the Dockerfile and run both levels in the image: as a user that it does not know, with no network and
# a read-only home and input.
#
#   scripts/check_image.sh docker     needs a Docker engine; leaves the image tagged tsbids
#   scripts/check_image.sh buildah    as root, with no engine or image registry: the base is made by debootstrap
set -euo pipefail

repository=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=scripts/small_study.sh
source "$repository/scripts/small_study.sh"

engine=${1:-docker}
[[ $engine == docker || $engine == buildah ]] || fail "usage: $0 [docker|buildah]"
max_megabytes=1000
user=4321:4321
work=$(mktemp -d)
buildah=(buildah --storage-driver vfs --root "$work/storage" --runroot "$work/state")

clean_up() {
    # Only the container's user can remove its own files.
    [[ $engine != docker || ! -d $work/out ]] || run rw find /bids /out -mindepth 1 -delete || true
    rm -rf "$work"
}
trap clean_up EXIT

build_docker() {
    docker build --tag tsbids "$repository"
}

build_buildah() {
    local base root certificates=/etc/ssl/certs/ca-certificates.crt
    base=$("${buildah[@]}" from scratch)
    root=$("${buildah[@]}" mount "$base")
    # Debian 14 is the first with Python 3.14.
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates forky "$root" "" sid > /dev/null
    # What Debian's slim images leave out too.
    rm -rf "$root"/var/{cache/apt,lib/apt/lists}/* "$root"/usr/share/{doc,info,locale,man}/*
    # pip in the image then trusts what this machine trusts, such as a proxy.
    cp "${SSL_CERT_FILE:-$certificates}" "$root$certificates"
    "${buildah[@]}" config --env PIP_CERT=$certificates --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$base"
    "${buildah[@]}" commit --quiet --rm "$base" base
    "${buildah[@]}" build --isolation chroot --pull-never --build-arg BASE_IMAGE=base --tag tsbids "$repository"
    container=$("${buildah[@]}" from --pull-never tsbids)
}

# run ro|rw COMMAND...: the first argument is how the input is mounted.
run() {
    local options=(--user "$user" --env HOME=/ --volume "$work/bids:/bids:$1" --volume "$work/out:/out")
    shift
    if [[ $engine == docker ]]; then
        docker run --rm --network none --read-only --tmpfs /tmp "${options[@]}" --entrypoint "$1" tsbids "${@:2}"
    else
        unshare --net "${buildah[@]}" run --isolation chroot "${options[@]}" "$container" -- "$@"
    fi
}

kernels() {
    find "$work/out/.cache" -name '*.nbc' -printf '%p %T@\n' | sort
}

"build_$engine"
install -d -m 777 "$work/bids" "$work/out"
write_small_settings "$work/out/study.toml"

megabytes=$(user=0 run ro du --summarize --one-file-system --block-size=MB / | tr -dc 0-9)
((megabytes < max_megabytes)) || fail "the image takes $megabytes MB"

run rw tsbids-simulate /bids "${SMALL_COHORT[@]}"
tsbids=(run ro tsbids --config-file /out/study.toml /bids /out)
"${tsbids[@]}" participant --participant-label 01
compiled=$(kernels)
[[ -n $compiled ]] || fail "no compiled kernel was kept in the output folder"
"${tsbids[@]}" participant
[[ $(kernels) == "$compiled" ]] || fail "later subjects compiled kernels again"
"${tsbids[@]}" group
require_results "$work/out"

echo "Passed: the image takes $megabytes MB, ran both levels as $user and compiled its kernels once."
