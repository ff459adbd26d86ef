package gitrepo

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
)

func TestLooseBlobsAgreeWithGit(t *testing.T) {
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		t.Setenv("TMPDIR", t.TempDir())
		dir, _ := gitcmd.NewScratch(hashSize)
		git := func(input string, args ...string) string {
			out, err := gitcmd.In(dir, nil, "GIT_DIR="+dir).Run(t.Context(), []byte(input), args...)
			if err != nil {
				t.Fatal(err)
			}
			return strings.TrimSpace(out)
		}
		object := git("one", "hash-object", "-w", "--stdin")
		if empty := git("", "hash-object", "-t", "tree", "--stdin"); EmptyTreeLike(object) != empty {
			t.Errorf("the empty tree is %s", empty)
		}
		names := []BlobName{{object, fsx.Regular | 0o644}}
		if blobs, ok := ReadLoose(names, dir+"/objects"); !ok || string(blobs[0].Source.Data) != "one" {
			t.Errorf("got %v, %t", blobs, ok)
		}
		good := EncodeLoose([]byte("one"))
		for _, stored := range [][]byte{nil, good[:len(good)-5], EncodeLoose([]byte("two")), good} {
			file := LoosePath(dir+"/objects", object)
			if err := errors.Join(os.Remove(file), os.WriteFile(file, stored, 0o600)); err != nil {
				t.Fatal(err)
			}
			if _, ok := ReadLoose(names, dir+"/objects"); ok != bytes.Equal(stored, good) {
				t.Errorf("%q was taken for the blob: %t", stored, ok)
			}
		}
		if got := git("", "cat-file", "blob", object); got != "one" {
			t.Errorf("git reads %q", got)
		}
	}
}
