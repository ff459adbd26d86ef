package index

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	gogit "github.com/go-git/go-git/v5/plumbing/format/index"

	"github.com/ws/ws/internal/testing/testenv"
)

// samples are scripts that leave an index of each kind.
var samples = map[string]string{
	"plain":      "",
	"version 4":  "git update-index --index-version 4",
	"extended":   "touch later; git add -N later; git update-index --skip-worktree a",
	"split":      "git update-index --split-index; git rm -q d/b; echo 2 > a; touch new; git add .",
	"sparse":     "git sparse-checkout set --sparse-index elsewhere",
	"conflicted": conflict,
	"resolved":   conflict + "; git add a",
}

const conflict = "git switch -qc side; echo 2 > a; git commit -qam side; git switch -q -; " +
	"echo 3 > a; git commit -qam main; git merge side || true"

func run(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func sampleRepo(t testing.TB, format, script string) (top string) {
	t.Helper()
	dir := t.TempDir()
	run(t, dir, "git init -q --object-format="+format+"; echo '"+testenv.GitConfig+"' >> .git/config\n"+
		"mkdir d; echo 1 > a; echo 1 > d/b; git add .; git commit -qm first\n"+script)
	return dir
}

func TestGitReadsWhatItWroteFromOurEncoding(t *testing.T) {
	const listing = "git ls-files --sparse -s -t --resolve-undo"
	for name, script := range samples {
		for _, format := range []string{"sha1", "sha256"} {
			top := sampleRepo(t, format, script)
			want := run(t, top, listing)
			read := func(name string) ([]byte, error) { return os.ReadFile(top + "/.git/" + name) }
			data, _ := read("index")
			if !HasChecksum(data) || HasChecksum(data[:len(data)-1]) {
				t.Errorf("%s, %s: the checksum is misjudged", name, format)
			}
			index, err := Parse(data, read)
			if err == nil {
				err = os.WriteFile(top+"/.git/index", index.Encode(), 0o644)
			}
			if got := run(t, top, listing); err != nil || got != want {
				t.Errorf("%s, %s: %v\n%s\nwant:\n%s", name, format, err, got, want)
			}
		}
	}
}

// go-git is a second opinion, which also checks the checksum. It reads only SHA-1, and no sparse index.
func TestGoGitReadsOurEncoding(t *testing.T) {
	for name, script := range samples {
		if name == "sparse" {
			continue
		}
		top := sampleRepo(t, "sha1", script)
		read := func(name string) ([]byte, error) { return os.ReadFile(top + "/.git/" + name) }
		data, _ := read("index")
		ours, err := Parse(data, read)
		var theirs gogit.Index
		if err := cmp.Or(err, gogit.NewDecoder(bytes.NewReader(ours.Encode())).Decode(&theirs)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		same := func(a Entry, b *gogit.Entry) bool {
			return a.Name == b.Name && a.Hex() == b.Hash.String() && uint32(a.Mode()) == uint32(b.Mode) &&
				a.Size() == int64(b.Size) && a.Stage() == int(b.Stage) &&
				a.IsIntended() == b.IntentToAdd && a.SkipsWorktree() == b.SkipWorktree
		}
		if !slices.EqualFunc(ours.Entries, theirs.Entries, same) {
			t.Errorf("%s: go-git reads\n%s", name, &theirs)
		}
	}
}

// No bytes make the parser panic, and what it accepts survives being written again.
func FuzzParseIndex(f *testing.F) {
	for _, script := range samples {
		top := sampleRepo(f, "sha1", script)
		own, _ := os.ReadFile(top + "/.git/index")
		var shared []byte
		if halves, _ := filepath.Glob(top + "/.git/sharedindex.*"); len(halves) > 0 {
			shared, _ = os.ReadFile(halves[0])
		}
		f.Add(own, shared)
	}
	f.Fuzz(func(t *testing.T, own, shared []byte) {
		sibling := func(string) ([]byte, error) { return shared, nil }
		first, err := Parse(own, sibling)
		if err != nil {
			return
		}
		second, err := Parse(first.Encode(), sibling)
		if err != nil || len(Differences(first, second)) > 0 {
			t.Fatalf("%+v became %+v, %v", first, second, err)
		}
		if len(first.resolved) > 0 && !reflect.DeepEqual(first.resolved, second.resolved) {
			t.Errorf("the records %v became %v", first.resolved, second.resolved)
		}
	})
}
