#!/bin/bash
exec python "$(dirname "$0")/run.py" "$@"
