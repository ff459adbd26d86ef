//go:build linux

package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"golang.org/x/sys/unix"
)

// A hook that can't take a block is moved aside, and run by one that does.
const (
	asideSuffix = ".before-ws"
	ownHook     = "#!/bin/sh\n" + `if [ -x "$0` + asideSuffix + `" ]; then exec "$0` + asideSuffix + `" "$@"; fi` + "\n"
)

// hookBlock returns the lines that go at the top of a shell hook, which then goes
// on as before and under its own name: many hook managers look at that. Each
// project in a repository has a block of its own. The user may edit it, so it
// is found again by its first and last lines.
func (p *Project) hookBlock() (block string, pattern *regexp.Regexp) {
	title, command := "ws gate", "ws gate || exit"
	if top := p.repo().Top; fsx.Beneath(p.root, top) {
		name := p.root[len(top)+1:]
		dir := "'./" + strings.ReplaceAll(name, "'", `'\''`) + "'"
		title, command = title+" in "+text.Path(name), "if [ -d "+dir+" ]; then ws gate --project "+dir+" || exit; fi"
	}
	first, last := "# >>> "+title+" >>>\n", "# <<< "+title+" <<<\n"
	const needWS = `command -v ws >/dev/null 2>&1 || { echo "pre-commit: ws is not on PATH, so the commit is refused; install it, or skip the gate with git commit --no-verify" >&2; exit 1; }`
	return first + needWS + "\n" + command + "\n" + last, regexp.MustCompile("(?s)" + regexp.QuoteMeta(first) + ".*?" + regexp.QuoteMeta(last))
}

// hookPath returns the pre-commit hook, and whether husky runs it.
func (p *Project) hookPath(ctx context.Context) (path string, husky bool, _ error) {
	repo, err := p.needRepo()
	if err != nil {
		return "", false, err
	}
	dir, err := repo.Git().Line(ctx, "rev-parse", "--git-path", "hooks")
	if err != nil {
		return "", false, err
	} else if !filepath.IsAbs(dir) {
		dir = filepath.Join(repo.Top, dir)
	}
	if st := fsx.Probe(resolve(dir)); st.Exists() && !st.IsDir() {
		return "", false, fault.New(fault.Usage, "git looks for hooks in %s, which is not a directory", text.Path(dir)).Next("unset core.hooksPath, or point it at one")
	}
	// Husky rewrites its own directory on every install, and runs the scripts above it.
	if husky = filepath.Base(dir) == "_" && fsx.Probe(dir+"/h").Exists(); husky {
		dir = filepath.Dir(dir)
	}
	return resolve(dir) + "/pre-commit", husky, nil
}

// InstallHook makes git run the gate before each commit, and returns the hook's
// path. A hook that is there already runs after the gate.
func (p *Project) InstallHook(ctx context.Context) (string, error) {
	path, husky, err := p.hookPath(ctx)
	if err != nil {
		return "", err
	}
	st := fsx.Probe(path)
	data, _ := os.ReadFile(path)
	script := string(data)
	shebang := regexp.MustCompile(`^#!(.*[/ ])?(ba|da|z|k|a)?sh( .*)?\n`).FindString(script)
	block, installed := p.hookBlock()
	if scope, _ := p.repo().Git().Line(ctx, "config", "--show-scope", "core.hooksPath"); !fsx.Within(path, p.repo().Top) &&
		(strings.HasPrefix(scope, "global") || strings.HasPrefix(scope, "system")) {
		p.notify("core.hooksPath is set for all your repositories, so the gate will run in them all")
	}
	switch {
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
		return path, replaceFile(path, shebang+block+script[len(shebang):], st.Mode)
	default:
		if err := fsx.Disk.Rename(path, path+asideSuffix, unix.RENAME_NOREPLACE); err != nil {
			return "", err
		}
	}
	return path, replaceFile(path, strings.Replace(ownHook, "\n", "\n"+block, 1), 0o755)
}

// UninstallHook leaves the hook as it was before InstallHook, and returns its
// path; "" if the gate was not installed.
func (p *Project) UninstallHook(ctx context.Context) (string, error) {
	path, _, err := p.hookPath(ctx)
	data, _ := os.ReadFile(path)
	_, installed := p.hookBlock()
	switch rest := installed.ReplaceAllString(string(data), ""); {
	case err != nil || rest == string(data):
		return "", err
	case rest != ownHook:
		return path, replaceFile(resolve(path), rest, fsx.Probe(resolve(path)).Mode)
	}
	if err := os.Rename(path+asideSuffix, path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	return path, os.Remove(path)
}

func replaceFile(path, content string, mode fsx.Mode) error {
	fresh := path + ".ws-new"
	defer os.Remove(fresh)
	if err := errors.Join(fsx.WriteFile(fsx.Disk, fresh, []byte(content), true), fsx.Disk.Chmod(fresh, mode)); err != nil {
		return err
	}
	return os.Rename(fresh, path)
}
