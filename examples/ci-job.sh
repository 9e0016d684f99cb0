#!/usr/bin/env bash
# An unattended run on a machine that ends with the job. The backend comes from OTEL_EXPORTER_OTLP_*.
#
#   examples/ci-job.sh report.md claude -p "Write report.md"
set -euo pipefail
deliverable=$1
shift

# Every job shares one Loki stream instead of opening its own. OTEL_RESOURCE_ATTRIBUTES can tag the run.
HOOKTEL_INSTANCE_ID=ci hooktel init --agent claude-code
trap 'hooktel flush --final --timeout 2m || exit' EXIT

"$@"
hooktel flush --final --timeout 2m
hooktel audit --expect-file "$deliverable"
