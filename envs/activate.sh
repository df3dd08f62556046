# shellcheck shell=bash
# pixi runs this for every named environment. It must never fail: pixi would print every variable, secrets included.

_pcdet_current=$PIXI_PROJECT_ROOT/${PCDET_ENV_LINK:-.pcdet-env}/$PIXI_ENVIRONMENT_NAME/current
if [ -f "$_pcdet_current/etc/pcdet-env/env.sh" ]; then
    _pcdet_by_pixi=yes
    . "$_pcdet_current/etc/pcdet-env/env.sh"
    if ! (cd "$PIXI_PROJECT_ROOT" && sha256sum --status -c "$PCDET_ENV_PREFIX/etc/pcdet-env/inputs.sha256") 2>/dev/null; then
        export PCDET_ENV_NOTICE="${PCDET_ENV_NOTICE:+$PCDET_ENV_NOTICE }note: the lock or a recipe of $PIXI_ENVIRONMENT_NAME has changed. This is its last good build; \`pixi run build-all $PIXI_ENVIRONMENT_NAME\` makes a new one."
        echo "$PCDET_ENV_NOTICE" >&2
    fi
else
    # Without these, the system's python, gcc and nvcc would pass for the environment's.
    export PATH="$PIXI_PROJECT_ROOT/envs/unbuilt:$PATH"
    "$PIXI_PROJECT_ROOT/envs/unbuilt/python" || true
fi
unset _pcdet_current _pcdet_by_pixi
