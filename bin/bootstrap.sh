# For bin/pixi and bin/install-tools, which must reach conda-forge before there is a Python to read settings.
# It knows only the usual lines of a .condarc. If they lead nowhere, the callers go on without them.

# The files' lines, from the file that conda prefers to the last, with comments gone and variables filled in.
condarc_lines() {
    local line name
    sed -sE 's/^\xef\xbb\xbf//; s/(^|\s)#.*//; $a\' /dev/null "${MAMBARC-}" "${CONDARC-}" ~/.{mamba,conda}rc \
        {~/.conda,"${XDG_CONFIG_HOME:-$HOME/.config}/conda"}/{.,}condarc "${MAMBA_ROOT_PREFIX-}"/.{mamba,conda}rc \
        "$(dirname "${CONDA_EXE:-/}")/../.condarc" /etc/conda/{.,}condarc 2>/dev/null |
        while IFS= read -r line; do
            for name in $(grep -oE '\$\{?[A-Za-z_]\w*' <<<"$line" | tr -d '${'); do
                [[ ! -v $name ]] || line=${line//"\${$name}"/"${!name}"} line=${line//"\$$name"/"${!name}"}
            done
            printf '%s\n' "$line"
        done || true # most of the files do not exist
}

# For each list item or `key: value` that matches a pattern, prints the pattern's first group.
condarc_values() {
    local split_brackets='/: +[[{]/ s/[][{},]/\n/g'
    local trim="s/^\s*(- +)?[\"']?//; s/[\"']?: +[\"']?/: /; s/[\"']?\s*$//"
    condarc_lines | sed -E "$split_brackets" | sed -nE "$trim; s#^$1\$#\1#p"
}

condarc_mirror() {
    {
        [[ -z ${CONDA_CHANNEL_ALIAS-} ]] || printf '%s\n' "$CONDA_CHANNEL_ALIAS"
        condarc_values 'conda-forge: (https?://.*)'
        condarc_values 'channel_alias: (https?://.*)'
        condarc_values '(https?://.*)/conda-forge/?'
    } | sed -nE '1 s#/*$#/conda-forge#p'
}

# Installers quote the URLs that fail. This hides everything up to a line's last @, and tokens.
hide_secrets() {
    sed -E 's#://.*@#://***@#; s#/t/[^/]+#/t/***#g'
}
