#!/bin/bash
# Name this file in ACTIONS_RUNNER_CONTAINER_HOOKS, and GitHub's runner uses Baton's sandboxes.
exec baton hook --executor "${BATON_HOOK_EXECUTOR:-docker}"
