# Runs the code of each page of the manual against an installed Tegula, and follows its links.
# CONTRIBUTING.md says what the words after a fence mean.
. "$(dirname "$0")/../command/common.sh"

exits 0 cmake --install "$build" --prefix "$scratch/prefix"
mkdir prefix/libexec && ln -s "$build/libexec/tegula" prefix/libexec
PKG_CONFIG_PATH=$(dirname "$(find "$scratch/prefix" -name tegula.pc)")
export PKG_CONFIG_PATH CMAKE_PREFIX_PATH=$scratch/prefix PATH=$scratch/prefix/bin:$PATH

# Each command is shown as the page shows it, followed by what it prints here.
replay() {
    local line command
    while IFS= read -r line; do
        [[ $line == '$ '* ]] || continue
        command=${line#'$ '}
        while [[ $command == *\\ ]] && IFS= read -r line; do command+=$'\n'$line; done
        printf '$ %s\n' "$command"
        bash -c "$command" 2>&1 </dev/null || true
    done
}

use_block() {
    case $1:$2 in
    console:) replay <block >replayed && exits 0 diff block replayed ;;
    sh:run) exits 0 bash -e block ;;
    sh:tileiras) if has_assembler; then exits 0 bash -e block; else echo "skipped: no tileiras"; fi ;;
    c: | python: | cmake:) fail "a block of $1 names no file, so nothing runs it" ;;
    c:* | python:* | cmake:*) cat block >>"$2" ;;
    esac
}

use_blocks() {
    local line language name
    while IFS= read -r line <&3; do
        [[ $line == '```'* ]] || continue
        read -r language name <<<"${line#'```'}"
        while IFS= read -r line <&3 && [ "$line" != '```' ]; do printf '%s\n' "$line"; done >block
        use_block "$language" "$name"
    done 3<"$1"
}

anchors() {
    sed -En 's/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

follow_links() {
    local link file
    for link in $(sed '/^```/,/^```/d; s/`[^`]*`//g' "$1" | grep -oP '\]\(\K(?!https?:)[^)]+'); do
        file=$(dirname "$1")/${link%%#*}
        [[ $link != '#'* ]] || file=$1
        [ -e "$file" ] || fail "the link to $link leads nowhere"
        [[ $link != *'#'* ]] || anchors "$file" | grep -qx -- "${link#*#}" ||
            fail "the link to $link names no heading"
    done
}

# fragments/PAGE.c includes the blocks that are not whole programs, and checks what they do.
run_fragments() {
    local source=$fragments/$1.c launchers=
    if grep -q __TEGULA__ "$source"; then
        exits 0 tegula gen "$source" -I . -I "$examples" -o .
        launchers=$1.tile.c
    fi
    compile program -I . -I "$examples" "$source" $launchers -ltegula_kernels
    exits 0 ./program
}

fragments=$root/tests/docs/fragments
for page in "$root"/*.md "$root"/docs/*.md; do
    name=$(basename "$page" .md)
    echo "$name"
    mkdir "$scratch/page_$name" && cd "$scratch/page_$name"
    ln -s "$examples" examples && touch stdout stderr
    follow_links "$page"
    use_blocks "$page"
    [ ! -e "$fragments/$name.c" ] || run_fragments "$name"
    [ ! -e "$fragments/$name.sh" ] || . "$fragments/$name.sh"
done
