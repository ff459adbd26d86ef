//go:build unix

package gitstate

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/fsx"
)

// IsObjectName reports whether a ref's value names an object rather than another ref.
func IsObjectName(value string) bool {
	return (len(value) == 40 || len(value) == 64) && strings.Trim(value, "0123456789abcdef") == ""
}

// Commits lists, newest first, up to limit commits that to has and from lacks;
// with no from, those that no real ref of dir has. layers are the workspace's
// copies of dir. Git runs in an empty repository that borrows their objects.
func (r Repo) Commits(ctx context.Context, dir string, layers []string, from, to string, limit int) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // an object may be a FIFO
	defer cancel()
	scratch, err := newScratch(len(to) / 2)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	var stores []string
	var shallow []byte
	for _, at := range append(layers, r.storeOf(dir)) {
		if fsx.Probe(at + "/objects").IsDir() {
			stores = append(stores, at+"/objects")
		}
		if data, err := fsx.ReadFile(fsx.Disk, at+"/shallow"); err == nil && shallow == nil {
			shallow = data
		}
	}
	if err := os.WriteFile(scratch+"/shallow", shallow, 0o600); err != nil {
		return nil, err
	}
	known := "^" + from + "\n"
	if !IsObjectName(from) {
		// If there is no real repository yet, all commits are new.
		known, _ = r.gitIn(scratch, "GIT_DIR="+dir).Run(ctx, nil, "for-each-ref", "--format=^%(objectname)")
	}
	git := r.gitIn(scratch, "GIT_DIR="+scratch, "LC_ALL=C", borrowing(stores...))
	return git.log(ctx, to+"\n"+known, "-n", strconv.Itoa(limit))
}

// log lists the commits that revisions, one a line, stand for: each as its short name and subject.
func (g Git) log(ctx context.Context, revisions string, options ...string) ([]string, error) {
	args := []string{"log", "--no-show-signature", "--no-color", "--format=%h %s", "-z"}
	args = append(args, options...)
	args = append(args, "--stdin")
	out, err := g.Run(ctx, []byte(revisions), args...)
	commits := strings.Split(out, "\x00")
	return commits[:len(commits)-1], err
}
