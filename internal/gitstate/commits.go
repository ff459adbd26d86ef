//go:build linux

package gitstate

import (
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
)

// IsObjectName reports whether a ref's value names an object rather than another ref.
func IsObjectName(value string) bool {
	return (len(value) == 40 || len(value) == 64) && strings.Trim(value, "0123456789abcdef") == ""
}

// Commits lists, newest first, up to limit commits that to has and from lacks;
// with no from, those that no real ref of dir has. layers are the workspace's
// copies of dir. Git runs in an empty repository that borrows their objects, so
// it reads no configuration that a task wrote.
func Commits(ctx context.Context, dir string, layers []string, from, to string, limit int) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // an object may be a FIFO
	defer cancel()
	scratch, err := os.MkdirTemp("", "ws-git-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	config := "[core]\nbare = true\ncommitGraph = false\nmultiPackIndex = false\n"
	if len(to) == 2*sha256.Size {
		config += "repositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"
	}
	var stores []string
	var shallow []byte
	for _, at := range append(layers, dir) {
		if common := follow(at, at+"/commondir", ""); at == dir && common != "" {
			at = common
		}
		if fsx.Probe(at + "/objects").IsDir() {
			stores = append(stores, `"`+strings.Trim(text.Path(at+"/objects"), `"`)+`"`)
		}
		if data, err := fsx.ReadFile(fsx.Disk, at+"/shallow"); err == nil && shallow == nil {
			shallow = data
		}
	}
	err = errors.Join(os.Mkdir(scratch+"/objects", 0o700), os.Mkdir(scratch+"/refs", 0o700), os.WriteFile(scratch+"/shallow", shallow, 0o600),
		os.WriteFile(scratch+"/HEAD", []byte("ref: refs/heads/none\n"), 0o600), os.WriteFile(scratch+"/config", []byte(config), 0o600))
	if err != nil {
		return nil, err
	}
	known := "^" + from + "\n"
	if !IsObjectName(from) {
		known = ""
		if fsx.Probe(dir + "/HEAD").Exists() {
			known, _ = Git{Dir: scratch}.Run(ctx, nil, "--git-dir", dir, "for-each-ref", "--format=^%(objectname)")
		}
	}
	git := Git{scratch, []string{"GIT_DIR=" + scratch, "LC_ALL=C", "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + strings.Join(stores, ":")}}
	out, err := git.Run(ctx, []byte(to+"\n"+known), "log", "--no-show-signature", "--no-color", "--format=%h %s", "-z", "-n", strconv.Itoa(limit), "--stdin")
	commits := strings.Split(out, "\x00")
	return commits[:len(commits)-1], err
}
