#!/bin/sh
# The steps of scatterd.service. The daemon's user cannot read token and TLS files that only root may
# read, and systemd does not renew its own credentials on a reload. So root makes copies for it.
set -eu

# Not in the daemon's own folder, where it could put links in root's way.
copies=$RUNTIME_DIRECTORY-secrets
variables='SCATTERD_TOKEN_FILE SCATTERD_ACCESS_FILE SCATTERD_TLS_CERT SCATTERD_TLS_KEY
    SCATTERD_FOLLOW_TOKEN_FILE SCATTERD_FOLLOW_CA_FILE'

case $1 in
copy) # as root
    group=$(stat --format=%g "$RUNTIME_DIRECTORY")
    install --directory --mode=0750 --group="$group" "$copies"
    for variable in $variables; do
        if file=$(printenv "$variable") && [ -n "$file" ]; then
            install --mode=0440 --group="$group" -- "$file" "$copies/next"
            mv "$copies/next" "$copies/$variable"
        fi
    done
    ;;
run)
    for variable in $variables; do
        if [ -e "$copies/$variable" ] && [ -n "$(printenv "$variable")" ]; then
            export "$variable=$copies/$variable"
        fi
    done
    exec scatterd
    ;;
signal)
    kill -HUP "$MAINPID"
    ;;
remove) # as root, before systemd gives the group to another service
    rm -rf "$copies"
    ;;
*)
    echo "usage: $0 copy|run|signal|remove" >&2
    exit 2
    ;;
esac
