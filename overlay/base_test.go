package overlay

import (
	"os"
	"testing"
	"time"
)

func TestABaseIsKeptThoughTheUserSavesWhileAStepIsSealed(t *testing.T) {
	dir := t.TempDir()
	s := Store{Dir: dir + "/state", Project: dir + "/project"}
	writeFiles(t, s.Project, "base\n", "a")
	writeFiles(t, dir+"/upper", "task\n", "a")
	roots := []Root{{Path: s.Project, Upper: dir + "/upper"}}
	scanner := &Scanner{Store: s, Roots: roots, Start: time.Now().Add(time.Hour).UnixNano()}
	layer, _, err := scanner.Seal(NewID(), func(entries []Entry) ([]Entry, error) {
		return entries, os.WriteFile(s.Project+"/a", []byte("mine\n"), 0o644)
	})
	must(t, err)
	entries, err := s.Fold(Stack{layer})
	must(t, err)
	if base, err := Find(entries, s.Project+"/a").Before.Read(); string(base) != "base\n" {
		t.Errorf("the base is %q, %v", base, err)
	}
}
