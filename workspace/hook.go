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

	"github.com/ws/ws/internal/fsx"
	"golang.org/x/sys/unix"
)

// hookBlock goes at the top of a shell hook, which then goes on as before and
// under its own name: many hook managers look at that.
const hookBlock = `# >>> ws gate >>>
command -v ws >/dev/null 2>&1 || { echo "pre-commit: ws is not on PATH, so the commit is refused; install it, or skip the gate with git commit --no-verify" >&2; exit 1; }
ws gate || exit
# <<< ws gate <<<
`

// A hook that can't take the block is moved aside, and run by one that does.
const (
	asideSuffix = ".before-ws"
	ownHook     = "#!/bin/sh\n" + hookBlock + `if [ -x "$0` + asideSuffix + `" ]; then exec "$0` + asideSuffix + `" "$@"; fi` + "\n"
)

// hookPath returns the pre-commit hook, and whether husky runs it.
func (p *Project) hookPath(ctx context.Context) (path string, husky bool, _ error) {
	repo, err := p.needRepo()
	if err != nil {
		return "", false, err
	}
	dir, err := repo.Git().Line(ctx, "rev-parse", "--git-path", "hooks")
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(repo.Top, dir)
	}
	// Husky rewrites its own directory on every install, and runs the scripts above it.
	if husky = filepath.Base(dir) == "_" && fsx.Probe(dir+"/h").Exists(); husky {
		dir = filepath.Dir(dir)
	}
	return resolve(dir) + "/pre-commit", husky, err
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
	shebang := regexp.MustCompile(`^#!.*\b(ba|da|z|k|a)?sh\b.*\n`).FindString(script)
	switch {
	case strings.Contains(script, hookBlock):
		return path, nil
	case !st.Exists():
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return "", err
		}
	case st.IsRegular() && (husky || shebang != "" && st.Mode&0o100 != 0):
		return path, replaceFile(path, shebang+hookBlock+script[len(shebang):], st.Mode)
	default:
		if err := fsx.Disk.Rename(path, path+asideSuffix, unix.RENAME_NOREPLACE); err != nil {
			return "", err
		}
	}
	return path, replaceFile(path, ownHook, 0o755)
}

// UninstallHook leaves the hook as it was before InstallHook, and returns its
// path; "" if the gate was not installed.
func (p *Project) UninstallHook(ctx context.Context) (string, error) {
	path, _, err := p.hookPath(ctx)
	data, _ := os.ReadFile(path)
	switch script := string(data); {
	case err != nil || !strings.Contains(script, hookBlock):
		return "", err
	case script != ownHook:
		return path, replaceFile(path, strings.Replace(script, hookBlock, "", 1), fsx.Probe(path).Mode)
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
