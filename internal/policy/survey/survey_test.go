package survey_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ws/ws/internal/policy/survey"
	"github.com/ws/ws/internal/state/project/projecttest"
)

func TestALaterSearchListsOnlyWhatChangedAndMissesNothing(t *testing.T) {
	f := projecttest.New(t)
	root := f.Project.Root
	var judged []string
	search := func(key string) string {
		judged = nil
		s := survey.Search{Root: root, Key: key, Memo: f.Project.Home + "/memo"}
		s.Judge = func(path string, isDir bool) survey.Verdict {
			judged = append(judged, path[len(root):])
			if isDir {
				return survey.Enter
			}
			if strings.HasSuffix(path, key) {
				return survey.Report
			}
			return survey.Pass
		}
		found, _ := s.Run()
		slices.Sort(found)
		return strings.ReplaceAll(strings.Join(found, " "), root, "")
	}
	// A directory is remembered only once the clock has moved on from its last change.
	settle := func() {
		for deadline := time.Now().Add(time.Minute); search(".key") != "" && len(judged) > 0; {
			if time.Now().After(deadline) {
				t.Fatalf("it keeps listing %q", judged)
			}
		}
	}
	want := func(script, found string) {
		t.Helper()
		f.Sh(script)
		if got := search(".key"); got != found {
			t.Errorf("after %s: got %q, want %q", script, got, found)
		}
	}
	want("mkdir -p a/b c; touch a/b/x.key c/plain", "/a/b/x.key")
	settle()
	want("touch a/b/y.key", "/a/b/x.key /a/b/y.key")
	if slices.Contains(judged, "/c/plain") {
		t.Error("a directory that did not change was listed")
	}
	settle()
	want("mv a t; mv c a; mv t c", "/c/b/x.key /c/b/y.key")
	settle()
	want("rm c/b/x.key; truncate -s -3 ~/memo/*", "/c/b/y.key")
	if got := search("plain"); got != "/a/plain" {
		t.Errorf("with another key: %q", got)
	}
	if memos, _ := os.ReadDir(f.Project.Home + "/memo"); len(memos) > 2 {
		t.Errorf("%d memos", len(memos))
	}
}
