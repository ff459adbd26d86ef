package importing

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/config"
	"github.com/ws/ws/internal/git/gitcmd"
)

// An image is not trusted, but the user's git, and the git that ws runs outside any sandbox, obey the project's .git.
// So an imported repository must be complete in itself, and must run no program. A clone has those properties too.

// asideSuffix ends the name under which the image's own hooks or configuration are kept.
const asideSuffix = ".from-image"

// disarming makes the repositories of a stage safe to run git in.
type disarming struct {
	stage    string
	git      gitcmd.Git
	setAside []string // what has been turned off, for the user
}

// disarm turns off the hooks and the risky settings of each repository in the stage, and returns what it has turned
// off. It refuses a repository that would lead git to files of this machine.
func disarm(ctx context.Context, stage string, env []string) (setAside []string, err error) {
	d := &disarming{stage: stage, git: gitcmd.In("/", env)}
	if top := fsx.Probe(stage + "/.git"); top.Exists() && !top.IsDir() {
		return nil, d.leadsElsewhere(stage + "/.git")
	}
	if alternates := stage + "/.git/objects/info/alternates"; fsx.Probe(alternates).Size > 0 {
		return nil, d.leadsElsewhere(alternates)
	}
	var dirs []string
	err = fsx.Walk(stage, func(at string, st fsx.Stat) bool {
		if fsx.Base(at) == ".git" {
			dirs = append(dirs, gitDirOf(at, st))
		}
		return true
	})
	for _, dir := range dirs {
		if err == nil && fsx.Within(dir, stage) && fsx.Probe(dir).IsDir() {
			err = d.disarmAll(ctx, dir)
		}
	}
	return d.setAside, err
}

// gitDirOf returns the directory that an entry named .git stands for, with links resolved; "" if there is none.
func gitDirOf(entry string, st fsx.Stat) string {
	if st.IsRegular() {
		pointer, _ := os.ReadFile(entry) // then git can't follow it either
		named := strings.TrimSpace(strings.TrimPrefix(string(pointer), "gitdir:"))
		entry = path.Dir(entry) + "/" + named
	}
	dir, _ := filepath.EvalSymlinks(entry)
	return dir
}

func (d *disarming) leadsElsewhere(at string) error {
	return fault.New(fault.Usage, "%s leads git out of the directory", text.Path(d.name(at))).
		Next("import a directory that holds its whole repository, or one beneath it")
}

func (d *disarming) name(at string) string { return strings.TrimPrefix(at, d.stage+"/") }

// disarmAll disarms a git directory, with those of its submodules and worktrees.
func (d *disarming) disarmAll(ctx context.Context, top string) (err error) {
	walkErr := fsx.Walk(top, func(at string, st fsx.Stat) bool {
		name := fsx.Base(at)
		isInGitDir := fsx.Probe(fsx.Parent(at) + "/HEAD").Exists()
		switch {
		case err != nil || strings.HasSuffix(name, asideSuffix):
			return false
		case isInGitDir && name == "hooks":
			err = d.disarmHooks(at, st)
			return false
		case st.IsLink(), isInGitDir && name == "commondir" && !isOfWorktree(at):
			err = d.leadsElsewhere(at)
		case isInGitDir && st.IsRegular() && (name == "config" || name == "config.worktree"):
			err = d.disarmConfig(ctx, at)
		}
		return true
	})
	return cmp.Or(err, walkErr)
}

// isOfWorktree reports whether a commondir file is as git writes it for a linked worktree, so that it leads to a git
// directory above.
func isOfWorktree(commondir string) bool {
	named, _ := os.ReadFile(commondir) // then it is not
	worktrees := fsx.Parent(fsx.Parent(commondir))
	return string(named) == "../..\n" && fsx.Base(worktrees) == "worktrees" && strings.Contains(worktrees, "/.git/")
}

func (d *disarming) disarmHooks(hooks string, st fsx.Stat) error {
	names, _ := fsx.Disk.ReadDir(hooks) // a link counts as having hooks
	isHook := func(name string) bool { return !strings.HasSuffix(name, ".sample") }
	if !st.IsLink() && !slices.ContainsFunc(names, isHook) {
		return nil
	}
	d.setAside = append(d.setAside, text.Path(d.name(hooks)))
	return os.Rename(hooks, hooks+asideSuffix)
}

func (d *disarming) disarmConfig(ctx context.Context, file string) error {
	isSubmodule := strings.Contains(d.name(file), ".git/modules/")
	original, err := os.ReadFile(file)
	risky := config.RiskySettings(nil, original, isSubmodule)
	if err != nil || len(risky) == 0 {
		return err
	}
	if err := fsx.ReplaceFile(file+asideSuffix, original, 0o644, false); err != nil {
		return err
	}
	slices.Sort(risky)
	for _, name := range slices.Compact(risky) {
		if _, err := d.git.Run(ctx, nil, "config", "--file", file, "--unset-all", "--", name); err != nil {
			return fault.New(fault.Failed, "%s may make git run a program, by %s, which can't be turned off: %w",
				text.Path(d.name(file)), text.Line(name), err).Next("mend that file in the image")
		}
		d.setAside = append(d.setAside, text.Line(name))
	}
	return nil
}
