package reftable

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ws/ws/internal/testing/testenv"
)

// repo is a real repository that keeps its refs in a stack.
type repo struct {
	t       *testing.T
	dir     string
	date    string
	commits []string
}

func withEachHash(t *testing.T, test func(*repo)) {
	if !testenv.GitConvertsLogs(t) {
		t.Skip("needs git 2.48 or later")
	}
	for _, hash := range []string{"sha1", "sha256"} {
		t.Run(hash, func(t *testing.T) {
			r := &repo{t: t, dir: t.TempDir(), date: "1700000000 -0330"}
			r.git("init", "--ref-format=reftable", "--object-format="+hash, "-b", "main")
			for at := range 3 {
				r.git("commit", "--allow-empty", "-m", fmt.Sprint("commit ", at))
				r.commits = append(r.commits, r.git("rev-parse", "HEAD"))
			}
			test(r)
		})
	}
}

func (r *repo) command(args ...string) *exec.Cmd {
	cmd := exec.Command("git", append([]string{"-c", "maintenance.auto=false", "-c", "core.fsync=none"}, args...)...)
	cmd.Dir = r.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_AUTHOR_DATE=" + r.date,
		"GIT_COMMITTER_NAME=C", "GIT_COMMITTER_EMAIL=c@example.com", "GIT_COMMITTER_DATE=" + r.date,
	}
	return cmd
}

func (r *repo) git(args ...string) string {
	r.t.Helper()
	return r.gitWithInput("", args...)
}

// gitWithInput fails the test on a warning too.
func (r *repo) gitWithInput(input string, args ...string) string {
	r.t.Helper()
	var complaints bytes.Buffer
	cmd := r.command(args...)
	cmd.Stdin = strings.NewReader(input)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil || complaints.Len() > 0 {
		r.t.Fatalf("git %s: %v\n%s", args, err, &complaints)
	}
	return strings.TrimSpace(string(out))
}

func (r *repo) write(path string, data []byte) {
	if err := os.WriteFile(filepath.Join(r.dir, path), data, 0o666); err != nil {
		r.t.Fatal(err)
	}
}

func (r *repo) read(path string) []byte { return must(os.ReadFile(filepath.Join(r.dir, path))) }

func (r *repo) stack() *Stack {
	var tables [][]byte
	for _, name := range must(Names(r.read(".git/reftable/tables.list"))) {
		tables = append(tables, r.read(".git/reftable/"+name))
	}
	return must(Read(tables))
}

func (r *repo) append(u Update) {
	list := r.read(".git/reftable/tables.list")
	for _, added := range must(r.stack().Append(u)) {
		r.write(".git/reftable/"+added.Name, added.Data)
		list = append(list, added.Name+"\n"...)
	}
	r.write(".git/reftable/tables.list", list)
}

func (r *repo) refsByGit() map[string]string {
	const format = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
	refs := map[string]string{}
	for line := range strings.SplitSeq(r.git("for-each-ref", "--include-root-refs", format), "\n") {
		name, value, _ := strings.Cut(line, " ")
		refs[name] = value
	}
	return refs
}

// logsByGit has git convert the logs to files, in a directory of their own.
func (r *repo) logsByGit() map[string]string {
	report := r.git("refs", "migrate", "--ref-format=files", "--dry-run")
	converted := filepath.Join(r.dir, ".git", filepath.Base(strings.Split(report, "'")[1]))
	defer os.RemoveAll(converted)
	files := os.DirFS(filepath.Join(converted, "logs"))
	logs := map[string]string{}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			logs[name] = string(must(fs.ReadFile(files, name)))
		}
		return err
	})
	if err != nil {
		r.t.Fatal(err)
	}
	return logs
}

// expect checks that git and this package both find want.
func (r *repo) expect(want content) {
	r.t.Helper()
	content{refs: r.refsByGit(), logs: r.logsByGit()}.expect(r.t, want)
	contentOf(r.stack()).expect(r.t, want)
}

func (r *repo) verify() {
	r.t.Helper()
	r.git("refs", "verify", "--strict")
	r.git("fsck", "--no-dangling")
}

// changeByGit lets git make some change of its own.
func (r *repo) changeByGit(random *rand.Rand) {
	r.date = fmt.Sprint(1700000000+random.IntN(1000), pick(random, " +0000", " -0330", " +0545"))
	branch := fmt.Sprint("refs/heads/b", random.IntN(6))
	r.git("update-ref", "-m", "by git", branch, pick(random, r.commits...))
	r.git(pick(random,
		[]string{"commit", "--allow-empty", "-m", "later"},
		[]string{"update-ref", "-d", branch},
		[]string{"reflog", "expire", "--expire=all", branch},
		[]string{"branch", "-M", filepath.Base(branch), "renamed"},
		[]string{"symbolic-ref", "refs/remotes/origin/HEAD", "refs/heads/main"},
		[]string{"pack-refs"},
	)...)
}

func TestGitReftableTakesTurnsWithAppend(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	withEachHash(t, func(r *repo) {
		for range 12 {
			r.git("config", "reftable.blockSize", pick(random, "400", "4096"))
			r.changeByGit(random)
			want := contentOf(r.stack())
			r.expect(want)
			for range 1 + random.IntN(2) {
				u := randomUpdate(random, want, r.commits, pick(random, 3, 3, 20))
				r.append(u)
				want.apply(u)
			}
			r.expect(want)
		}
		r.verify()
	})
}

func TestGitReftableWithThousandsOfRefs(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	withEachHash(t, func(r *repo) {
		r.git("config", "reftable.blockSize", "400") // for several levels of index
		var commands strings.Builder
		for at := range 2000 {
			fmt.Fprintf(&commands, "create refs/tags/t%d %s\n", at, pick(random, r.commits...))
		}
		r.gitWithInput(commands.String(), "update-ref", "--stdin")
		want := contentOf(r.stack())
		u := randomUpdate(random, want, r.commits, 300)
		u.Refs = map[string]string{}
		for name := range u.Logs {
			u.Refs[name] = r.commits[0]
		}
		for at := range 2000 {
			u.Refs[fmt.Sprint("refs/tags/t", 1000+at)] = pick(random, "", r.commits[1], r.commits[2])
		}
		r.append(u)
		want.apply(u)
		r.expect(want)

		// Listing scans the blocks. Only asking for a name goes through the index.
		var names, objects []string
		for name, object := range want.refs {
			if name != "HEAD" {
				names = append(names, name)
				objects = append(objects, object)
			}
		}
		found := r.gitWithInput(strings.Join(names, "\n"), "cat-file", "--batch-check=%(objectname)")
		if found != strings.Join(objects, "\n") {
			r.t.Error("git does not find every ref by its name")
		}
		r.verify()
		r.git("pack-refs")
		r.expect(want)
	})
}

func TestGitReftablePeelsTags(t *testing.T) {
	withEachHash(t, func(r *repo) {
		r.git("tag", "-m", "one", "one")
		tag := r.git("rev-parse", "one")
		if r.stack().peeled[tag] != r.commits[2] || r.stack().peeled[r.commits[2]] != "" {
			r.t.Error("a tag, and only a tag, should be peeled")
		}
		text := "object " + r.commits[0] + "\ntype commit\ntag two\ntagger A <a@example.com> 1 +0000\n\ntwo\n"
		other := r.gitWithInput(text, "mktag")
		r.append(Update{
			Refs:   map[string]string{"refs/tags/one": "", "refs/tags/same": tag, "refs/tags/two": other},
			Peeled: map[string]string{other: r.commits[0]},
		})
		want := fmt.Sprintf("%s refs/tags/same\n%s refs/tags/same^{}\n%s refs/tags/two\n%s refs/tags/two^{}",
			tag, r.commits[2], other, r.commits[0])
		got := r.git("show-ref", "-d", "--tags")
		if got != want {
			r.t.Errorf("got\n%s\nand not\n%s", got, want)
		}
		r.verify()
	})
}

func TestGitReftableUsesARewrittenStash(t *testing.T) {
	withEachHash(t, func(r *repo) {
		for _, name := range []string{"a", "b", "c", "d"} {
			r.write(name, []byte(name))
			r.git("stash", "-u", "-m", name)
		}
		lines := strings.SplitAfter(must(r.stack().Logs())["refs/stash"], "\n")
		r.append(Update{Logs: map[string]string{"refs/stash": lines[0] + lines[2] + lines[3]}})
		list := r.git("stash", "list", "--format=%gs")
		if list != "On main: d\nOn main: c\nOn main: a" {
			r.t.Fatalf("the stash holds\n%s", list)
		}
		r.git("stash", "drop", "stash@{1}")
		r.git("stash", "pop")
		r.git("stash", "pop")
		status := r.git("status", "--short")
		if status != "?? a\n?? d" || r.git("stash", "list") != "" {
			r.t.Errorf("popping the stash gave\n%s", status)
		}
		r.verify()
	})
}

func TestGitReftableCompactsLongRecords(t *testing.T) {
	withEachHash(t, func(r *repo) {
		start := r.commits[2] + " " + r.commits[2] + " A <a> 1 +0000\t"
		u := Update{
			Refs: map[string]string{},
			Logs: map[string]string{"HEAD": start + strings.Repeat("m", 2*defaultBlockSize) + "\n"},
		}
		for _, letter := range []string{"a", "b", "c"} {
			u.Refs["refs/tags/"+strings.Repeat(letter, 3000)] = r.commits[0]
		}
		want := r.refsByGit()
		maps.Copy(want, u.Refs)
		r.append(u)
		expectSame(r.t, "refs", r.refsByGit(), want)
		r.git("pack-refs")
		expectSame(r.t, "compacted refs", r.stack().Refs(), want)
		if must(r.stack().Logs())["HEAD"] != start+strings.Repeat("m", defaultBlockSize/2)+"\n" {
			r.t.Error("the message should be cut at half a block")
		}
	})
}

func TestGitReftableEmptyLogIsDeletedWithItsMarker(t *testing.T) {
	withEachHash(t, func(r *repo) {
		r.git("reflog", "expire", "--expire=all", "refs/heads/main")
		text, exists := must(r.stack().Logs())["refs/heads/main"]
		if text != "" || !exists {
			r.t.Errorf("an empty log is %q, %v", text, exists)
		}
		r.append(Update{Logs: map[string]string{"refs/heads/main": ""}})
		if r.git("reflog", "list") != "HEAD" {
			r.t.Error("git still has the log")
		}
	})
}
