package gitrepo

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/overlay"
)

const ignoreFile = "/.gitignore"

// IgnoreFiles returns the entries that change a .gitignore.
func IgnoreFiles(entries []overlay.Entry) (rules []overlay.Entry) {
	for _, e := range entries {
		if strings.HasSuffix(e.Path, ignoreFile) && !e.Unchanged() {
			rules = append(rules, e)
		}
	}
	return rules
}

// IgnoredWith returns the paths of the candidates that the .gitignore files would ignore once the entries in rules are
// applied, whether or not a candidate is tracked. Without a repository, root counts as the top of the working tree. If
// git can't say, nothing is ignored.
func (r Repo) IgnoredWith(
	ctx context.Context, root string, rules []overlay.Entry, candidates []Candidate,
) map[string]bool {
	ignored := map[string]bool{}
	if len(candidates) == 0 {
		return ignored
	}
	scratch, err := gitcmd.NewScratch(0)
	if err != nil {
		return ignored
	}
	defer os.RemoveAll(scratch)
	top := cmp.Or(r.Top, root)
	tree := ruleTree{top: top, copy: scratch + "/tree", rules: rules, seen: map[string]bool{}}
	var names []string
	for _, c := range candidates {
		tree.add(fsx.Parent(c.Path))
		name := "." + c.Path[len(top):]
		if c.IsDir {
			name += "/"
		}
		names = append(names, name)
		if c.IsDir && ignoresAll(tree.read(c.Path)) {
			ignored[c.Path] = true
		}
	}
	_ = os.MkdirAll(tree.copy, 0o700) // or git fails
	git := r.GitIn(tree.copy, "GIT_DIR="+scratch, "GIT_WORK_TREE="+tree.copy, "GIT_FLUSH=0",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=core.excludesFile", "GIT_CONFIG_VALUE_0="+os.DevNull)
	for _, name := range ignoredBy(ctx, git, names) {
		ignored[top+name] = true
	}
	return ignored
}

// ignoresAll reports whether a .gitignore ignores its whole directory, as that of a Python environment does.
func ignoresAll(content []byte) bool {
	patterns := slices.DeleteFunc(strings.Split(string(content), "\n"), func(line string) bool {
		return line == "" || line[0] == '#'
	})
	return slices.Equal(patterns, []string{"*"})
}

// ruleTree is a working tree that holds nothing but .gitignore files.
type ruleTree struct {
	top, copy string
	rules     []overlay.Entry
	seen      map[string]bool
}

// add copies the .gitignore files of a directory and of its parents. A file that can't be copied ignores nothing.
func (t ruleTree) add(dir string) {
	for ; fsx.Within(dir, t.top) && !t.seen[dir]; dir = fsx.Parent(dir) {
		t.seen[dir] = true
		if content := t.read(dir); len(content) > 0 {
			at := t.copy + dir[len(t.top):]
			_ = os.MkdirAll(at, 0o700)
			_ = os.WriteFile(at+ignoreFile, content, 0o600)
		}
	}
}

func (t ruleTree) read(dir string) []byte {
	v, _, _ := overlay.Real(dir+ignoreFile, overlay.Version{})
	if e := overlay.Find(t.rules, dir+ignoreFile); e != nil {
		v = e.After
	}
	if !v.Mode.IsRegular() {
		return nil
	}
	content, _, _ := v.Text()
	return content
}
