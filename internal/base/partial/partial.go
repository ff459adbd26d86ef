// Package partial replaces a file in a sandbox whole or not at all.
//
// A shell script writes the new content to a partial file beside the target, and then renames that over the target.
// SIGKILL can end the script at any point, and O_TMPFILE works neither under gVisor nor on an overlay before Linux
// 6.10. So a partial file has a name of a reserved form, and sealing leaves such a file out of every step.
//
// For example, a write of src/a.go fills src/.ws-write-RANDOM, checks its length, and renames it to src/a.go. If the
// script is killed before the rename, src/a.go is as it was, and no review shows the partial file.
package partial

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"strings"
)

const (
	prefix       = ".ws-write-"
	randomLength = 26
	alphabet     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567" // of rand.Text
)

// Is reports whether a path is that of a partial file.
func Is(path string) bool {
	random, hasPrefix := strings.CutPrefix(path[strings.LastIndexByte(path, '/')+1:], prefix)
	return hasPrefix && len(random) == randomLength && strings.Trim(random, alphabet) == ""
}

// findPartial is the start of a script. It sets $target to the file that $1 is or links to, and $partial to the name %s
// beside the target. The x protects a newline at the end of a name.
const findPartial = `target=$1
	if [ -L "$1" ]; then target=$(readlink -f "$1" && echo x) || exit; target=${target%%?x}; fi
	dir=${target%%/*}/
	partial=$dir%s
	`

// replaceTarget follows findPartial. It gives the target the mode %s, if that is not empty, and its input as content.
// The input also ends if ws dies, so only its length, %d, tells that it is whole.
const replaceTarget = `mode=%s
	case $target in */) echo "it names a directory" >&2; exit 1 ;; esac
	if [ -e "$target" ]; then
		[ -f "$target" ] || { echo "it is not a regular file" >&2; exit 1; }
		[ -w "$target" ] || { echo "it is read-only" >&2; exit 1; }
		[ "$mode" ] || mode=$(stat -c %%a "$target") || exit
	fi
	[ -d "$dir" ] || mkdir -p "$dir" || exit
	[ -z "$mode" ] || umask 077
	cat >"$partial" && [ $(wc -c <"$partial") -eq %d ] && { [ -z "$mode" ] || chmod "$mode" "$partial"; } &&
		mv -f "$partial" "$target" && exit
	rm -f "$partial"
	exit 1`

// Scripts returns two scripts for sh, whose $1 is a path with a slash in it. write creates or replaces that file, with
// its directories, from an input of size bytes. If mode is nil, a file keeps its permissions. cleanUp is for after
// write was killed, and takes the partial file out of a sandbox that goes on.
func Scripts(size int64, mode *fs.FileMode) (write, cleanUp string) {
	octal := ""
	if mode != nil {
		octal = fmt.Sprintf("%o", uint32(*mode))
	}
	find := fmt.Sprintf(findPartial, prefix+rand.Text()[:randomLength])
	return find + fmt.Sprintf(replaceTarget, octal, size), find + `exec rm -f "$partial"`
}
