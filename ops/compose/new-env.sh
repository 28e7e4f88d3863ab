#!/bin/sh
# Writes .env, with new passwords, into the current folder: the one that holds docker-compose.yml.
set -eu

if [ -e .env ]; then
    echo ".env is already there, and PostgreSQL may hold its password. Edit it, or move it away." >&2
    exit 1
fi

umask 077
{
    for service in POSTGRES REDIS FLOWER GRAFANA; do
        echo "${service}_PASSWORD=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
    done
    echo "OPENAI_API_KEY="
} > .env
echo "Wrote .env. Put your OPENAI_API_KEY in it." >&2
