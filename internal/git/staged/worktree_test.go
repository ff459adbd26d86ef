package staged

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/testing/testenv"
)

// The files are older than the index, so that git's stat data can vouch for them.
const baseRepository = `git init -q
	mkdir -p d/e only/deep sub; echo 'ignored*' > .gitignore; : > empty; ln -s a link
	for f in a d-b d.c d/a d/e/a d/z only/deep/a '*' ':x'; do echo one > "$f"; done
	find . -name .git -prune -o -exec touch -h -d 2020-01-01 {} +
	git add -A
	git update-index --add --cacheinfo "160000,$(git hash-object a),sub"
	git -c user.name=A -c user.email=a@example.com -c maintenance.auto=false commit -qm first
`

func TestWorkingTreeIsAsGitSaysOfTheWholeTree(t *testing.T) {
	for name, script := range map[string]string{
		"edited":               "echo two > d/e/a; echo two > '*'; echo two > :x",
		"same size and mtime":  "echo two > d/a; touch -d 2020-01-01 d/a",
		"resized":              "echo more >> d/a; : > a; echo more > empty; echo two > d/z",
		"resized and assumed":  "git update-index --assume-unchanged a; echo more >> a",
		"deleted":              "rm .gitignore d/a d/z link",
		"directory deleted":    "rm -r only d/e sub",
		"untracked":            "mkdir -p new/deep hollow; touch new/deep/a d/b only/b d/zz '?' ignored d/ignored",
		"one untracked":        "touch only/deep/b",
		"in ignored directory": "echo d >> .git/info/exclude; touch d/e/b",
		"many":                 "for n in $(seq 50); do touch u$n; done",
		"file to directory":    "rm a link; mkdir a link; touch a/b link/b",
		"directory to file":    "rm -r only sub; touch only sub",
		"directory to link":    "mv only ignored; ln -s ignored only; touch ignored/deep/b",
		"mode":                 "chmod +x d/a",
		"staged mode":          "git update-index --chmod=+x d/a",
		"staged blob":          `git update-index --cacheinfo "100644,$(git hash-object a),empty"`,
		"intended":             "touch d/new; git add -N d/new",
		"assumed":              "git update-index --assume-unchanged a; git update-index --skip-worktree d/a; rm a d/a",
		"nested repository":    "git init -q d/nested; touch d/nested/a",
		"tracked repository":   "git init -q d/e; touch d/e/b sub/a",
		"sparse":               "git sparse-checkout set --sparse-index d; echo two > d/a; touch d/b",
		"nothing tracked":      "git rm -qr --cached .",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := readAfter(t, script)
			got, err := c.readWorkingTree(t.Context(), Reading{})
			if err != nil {
				t.Fatal(err)
			}
			var want workingTree
			err = c.askIfEdited(t.Context(), []string{""}, &want)
			if err != nil || !slices.Equal(got.edited, want.edited) || !slices.Equal(got.intended, want.intended) {
				t.Errorf("got %q, want the edited %q and intended %q (%v)", got, want.edited, want.intended, err)
			}
			untracked, err := c.git.List(t.Context(), "ls-files", "-z", "--others", "--exclude-standard")
			if err != nil || !slices.Equal(got.untracked, untracked) {
				t.Errorf("untracked: got %q, want %q (%v)", got.untracked, untracked, err)
			}
		})
	}
}

func TestCleanTreeHasNoSuspects(t *testing.T) {
	c := readAfter(t, "")
	dirs := directoriesOf(c.Index)
	if suspects := append(c.findUnknown(dirs), c.probeTracked(dirs).suspects...); len(suspects) > 0 {
		t.Errorf("git would be asked about %q", suspects)
	}
}

// readAfter reads a new repository in which a script has run.
func readAfter(t *testing.T, script string) *Commit {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	env := append(testenv.GitFormats(), "PATH="+os.Getenv("PATH"), "HOME="+t.TempDir(), "GIT_CONFIG_NOSYSTEM=1")
	cmd := exec.Command("sh", "-ec", baseRepository+script)
	cmd.Dir = top
	cmd.Env = env
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c, err := Read(t.Context(), gitrepo.Around(top, "", env), Reading{Index: top + "/.git/index", Scratch: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	return c
}
