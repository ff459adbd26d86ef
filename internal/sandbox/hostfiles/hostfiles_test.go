package hostfiles

import (
	"os"
	"slices"
	"testing"
)

func TestAnIDIsFoundOnlyInItsOwnField(t *testing.T) {
	const table = "root:x:0:0:root:/root:/bin/sh\ndev:x:1000:100::/home/dev:/bin/sh\n"
	if !hasID(table, 1000) || hasID(table, 100) || hasID("", 0) {
		t.Error("want 1000, and neither its group nor anything in an empty table")
	}
}

func TestIncludesAreReadAsSSHReadsThem(t *testing.T) {
	got := includesIn("Host *\n  include a/*.conf ~/b\r\nInclude=\"/c\"\n# Include d\n")
	if !slices.Equal(got, []string{"a/*.conf", "~/b", "/c"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyRootsFilesOutsideHomeGetStandIns(t *testing.T) {
	home := t.TempDir()
	config := home + "/config"
	if err := os.WriteFile(config, []byte("Include config /etc/passw[d] missing\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	search := &sshSearch{home: home, seen: map[string]bool{}}
	search.follow(config, home, true)
	if len(search.found) != 1 || search.found[0].Path != "/etc/passwd" || search.found[0].Content == "" {
		t.Errorf("got %v", search.found)
	}
}
