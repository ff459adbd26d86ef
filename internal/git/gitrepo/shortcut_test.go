package gitrepo

import (
	"os"
	"os/exec"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
)

// history makes the packed commits base and users, and then a task's commits, whose objects are in ../layer. It prints
// the names of those two commits, and of the task's first, second and merge.
const history = `git init -q --object-format=$1 project; cd project
save() { git add -A; git commit -qm "$1" -m body; git rev-parse HEAD; }
mkdir -p a/deep; echo 1 | tee a/deep/x a.b mode link > file; save base
echo 2 > a.b; save users; git repack -adq; git checkout -q --detach HEAD^; users=$(git rev-parse @{-1})
mkdir -p ../layer/objects
export GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects GIT_OBJECT_DIRECTORY=$PWD/../layer/objects
rm -r a file link; echo 3 > a; mkdir file; echo 4 > file/y; ln -s a link; chmod +x mode; save first
echo 5 > file/y; save second
git merge -q -m merge $users; git rev-parse HEAD; git checkout -q $users`

func TestShortcutAgreesWithGit(t *testing.T) {
	for _, hash := range []string{"sha1", "sha256"} {
		t.Run(hash, func(t *testing.T) { compareWithGit(t, hash) })
	}
}

func compareWithGit(t *testing.T, hash string) {
	dir := t.TempDir()
	script := exec.Command("sh", "-ec", history, "sh", hash)
	script.Dir = dir
	script.Stderr = t.Output()
	script.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "EMAIL=t@example.com",
		"GIT_AUTHOR_NAME=t", "GIT_COMMITTER_NAME=t"}
	out, err := script.Output()
	if err != nil {
		t.Fatal(err)
	}
	commits := strings.Fields(string(out))
	second, merge := commits[3], commits[4]
	repo := Around(dir+"/project", dir, script.Env)
	objects := Borrowed{Repo: repo, Dir: repo.Common, Layers: []string{dir + "/layer"}}
	git, remove, err := objects.open(merge)
	if err != nil {
		t.Fatal(err)
	}
	defer remove()
	ctx, end := repo.WithBatch(t.Context())
	defer end()
	s := objects.shortcut(ctx)

	for _, from := range commits[:4] {
		for _, to := range commits[:4] {
			same := func(what string, got, want any, ok bool) {
				if !ok || !reflect.DeepEqual(got, want) {
					t.Errorf("%s of %.7s and %.7s: got %v (%t), want %v", what, from, to, got, ok, want)
				}
			}
			want, _ := git.Line(ctx, "merge-base", from, to)
			common, ok := s.MergeBase(from, to)
			same("merge base", common, want, ok)
			want, _ = git.Line(ctx, "rev-list", "--count", from+".."+to)
			count, ok := s.Count(from, to)
			same("count", strconv.Itoa(count), want, ok)
			want, _ = git.Run(ctx, nil, "diff-tree", "-r", "-z", "--no-abbrev", from, to)
			changes, ok := s.Between(from, to)
			same("changes", changes, ParseRawDiff(want), ok)
		}
	}
	for _, span := range []Span{{To: second}, {From: commits[0], To: commits[1]}, {From: commits[1], To: second}} {
		want, _ := objects.Commits(t.Context(), span, -1, true)
		if got, ok := s.commits(span, -1, true); !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("commits of %v: got %v (%t), want %v", span, got, ok, want)
		}
	}
	if _, ok := s.Count(second, merge); ok {
		t.Error("a merge of the task's should be left to git")
	}

	if !s.AreWhole([]string{second}) {
		t.Error("the task's commit should be whole")
	}
	blob, _ := git.Line(ctx, "rev-parse", second+"^:file/y")
	if err := fsx.Disk.Remove(LoosePath(dir+"/layer/objects", blob)); err != nil {
		t.Fatal(err)
	}
	if s.AreWhole([]string{second}) {
		t.Error("a commit whose parent lacks a blob should not be whole")
	}
}
