package fsx

import (
	"errors"
	"os"
	"testing"
)

func TestReclaimableCountsOnlyFilesThatLoseEveryName(t *testing.T) {
	dir, elsewhere, content := t.TempDir(), t.TempDir(), []byte("content")
	err := errors.Join(
		os.WriteFile(dir+"/twice", content, 0o600), os.Link(dir+"/twice", dir+"/again"),
		os.WriteFile(dir+"/shared", content, 0o600), os.Link(dir+"/shared", elsewhere+"/shared"),
	)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := Reclaimable(dir), Usage(dir)-2*Probe(dir+"/twice").Used; got != want {
		t.Errorf("got %d bytes, want %d", got, want)
	}
}
