package gate

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/state/project"
)

// asideSuffix is added to the name of an existing hook into which no block of shell can be inserted. ownHook then takes
// the hook's place, and runs it.
const asideSuffix = ".before-ws"

const ownHook = `#!/bin/sh
[ -x "$0.before-ws" ] || exit 0
# The earlier hook may go by its name, and by what is around it. So it runs from a twin of this directory.
hooks=$(cd "${0%/*}" && pwd -P) && twin=$(mktemp -d "$hooks.XXXXXX") || exit
trap 'for f in "$twin"/*; do [ -L "$f" ] || mv "$f" "$hooks"; done; rm -rf "$twin"' EXIT
trap 'exit 1' HUP INT TERM
echo '*' >"$twin/.gitignore"
ln -s "$hooks"/* "$hooks"/.[!.]* "$twin" 2>/dev/null
ln -sf "$hooks/pre-commit.before-ws" "$twin/pre-commit" || exit
"$twin/pre-commit" "$@"
`

// firstOwnHook is the hook that the first releases wrote instead of ownHook, and that a repository may still have. It
// runs the earlier hook under the wrong name, so InstallHook replaces it.
const firstOwnHook = "#!/bin/sh\n" + `if [ -x "$0.before-ws" ]; then exec "$0.before-ws" "$@"; fi` + "\n"

const needWS = `command -v ws >/dev/null 2>&1 || { echo "pre-commit: ws is not on PATH, so the commit is refused; ` +
	`install it, or skip the gate with git commit --no-verify" >&2; exit 1; }`

// hookBlock returns the lines that run the gate, and a pattern that finds them again. The block goes at the top of a
// shell hook, so that the rest of the hook runs as before and under its own name, which many hook managers depend on.
// Each project in a repository has its own block. The user may edit the block, so the pattern matches only its first
// and last lines.
func hookBlock(p *project.Project) (block string, pattern *regexp.Regexp) {
	title := "ws gate"
	command := "ws gate || exit"
	if top := p.Repo().Top; fsx.Beneath(p.Root, top) {
		name := p.Root[len(top)+1:]
		dir := "'./" + strings.ReplaceAll(name, "'", `'\''`) + "'"
		title += " in " + text.Path(name)
		command = "if [ -d " + dir + " ]; then ws gate --project " + dir + " || exit; fi"
	}
	first := "# >>> " + title + " >>>\n"
	last := "# <<< " + title + " <<<\n"
	block = first + needWS + "\n" + command + "\n" + last
	return block, regexp.MustCompile("(?s)" + regexp.QuoteMeta(first) + ".*?" + regexp.QuoteMeta(last))
}

// hookPath returns the path of the pre-commit hook, and whether the hook manager husky runs that file.
func hookPath(ctx context.Context, p *project.Project) (path string, husky bool, _ error) {
	repo, err := p.NeedRepo()
	if err != nil {
		return "", false, err
	}
	dir, err := repo.Git().Line(ctx, "rev-parse", "--git-path", "hooks")
	if err != nil {
		return "", false, err
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(repo.Top, dir)
	}
	st := fsx.Probe(project.Resolve(dir))
	if st.Exists() && !st.IsDir() {
		return "", false, fault.New(fault.Usage, "git looks for hooks in %s, which is not a directory", text.Path(dir)).
			Next("unset core.hooksPath, or point it at one")
	}
	// Husky rewrites its own directory on every install, and runs the scripts above it.
	husky = filepath.Base(dir) == "_" && fsx.Probe(dir+"/h").Exists()
	if husky {
		dir = filepath.Dir(dir)
	}
	return project.Resolve(dir) + "/pre-commit", husky, nil
}

// isForAllRepositories reports whether the hook at path runs in every repository of the user's.
func isForAllRepositories(ctx context.Context, repo gitrepo.Repo, path string) bool {
	scope, _ := repo.Git().Line(ctx, "config", "--show-scope", "core.hooksPath") // it fails if that is not set
	isShared := strings.HasPrefix(scope, "global") || strings.HasPrefix(scope, "system")
	return isShared && !fsx.Within(path, repo.Top)
}

// InstallHook makes git run the gate before each commit, and returns the hook's
// path. A hook that is there already runs after the gate.
func InstallHook(ctx context.Context, p *project.Project) (string, error) {
	p, err := p.AsGitNames(ctx)
	if err != nil {
		return "", err
	}
	path, husky, err := hookPath(ctx, p)
	if err != nil {
		return "", err
	}
	st := fsx.Probe(path)
	data, _ := os.ReadFile(path)
	script := string(data)
	shebang := regexp.MustCompile(`^#!(.*[/ ])?(ba|da|z|k|a)?sh( .*)?\n`).FindString(script)
	block, installed := hookBlock(p)
	if isForAllRepositories(ctx, p.Repo(), path) {
		p.Notify("core.hooksPath is set for all your repositories, so the gate will run in them all")
	}
	switch {
	case st.IsRegular() && installed.ReplaceAllString(script, "") == firstOwnHook:
		block = cmp.Or(installed.FindString(script), block)
	case installed.MatchString(script):
		if !husky && st.IsRegular() && st.Mode&0o100 == 0 {
			return path, fsx.Disk.Chmod(path, st.Mode|0o100) // or git would skip it
		}
		return path, nil
	case !st.Exists():
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return "", err
		}
	case st.IsRegular() && (husky || shebang != "" && st.Mode&0o100 != 0):
		return path, fsx.ReplaceFile(path, []byte(shebang+block+script[len(shebang):]), st.Mode, true)
	default:
		if err := fsx.Disk.Rename(path, path+asideSuffix, fsx.NoReplace); err != nil {
			return "", err
		}
	}
	return path, fsx.ReplaceFile(path, []byte(strings.Replace(ownHook, "\n", "\n"+block, 1)), 0o755, true)
}

// UninstallHook restores the pre-commit hook to what it was before InstallHook, and returns its path. It returns "" if
// the gate was not installed.
func UninstallHook(ctx context.Context, p *project.Project) (string, error) {
	p, err := p.AsGitNames(ctx)
	if err != nil {
		return "", err
	}
	path, _, err := hookPath(ctx, p)
	if err != nil {
		return "", err
	}
	data, _ := os.ReadFile(path) // a hook that can't be read has no block of ours
	_, installed := hookBlock(p)
	rest := installed.ReplaceAllString(string(data), "")
	if rest == string(data) {
		return "", nil
	}
	if rest != ownHook && rest != firstOwnHook {
		target := project.Resolve(path)
		return path, fsx.ReplaceFile(target, []byte(rest), fsx.Probe(target).Mode, true)
	}
	err = os.Rename(path+asideSuffix, path)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.Remove(path)
	}
	return path, err
}
