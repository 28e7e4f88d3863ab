# Lets the analyst's container make the Python sandbox, at the cost of Docker's own filters.
# Read "The Python sandbox" in docs/deployment.md first.
#
#   docker compose -f docker-compose.yml -f ops/compose/sandbox.yml up -d --wait
services:
  analyst:
    security_opt: ["seccomp:unconfined", "apparmor:unconfined"]
